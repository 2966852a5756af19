/* The layout of a table of results, and the functions by which a row function writes lists, structs
 * and strings, for C99, C++, nvcc and NVRTC.
 *
 * The function runs twice for each row: first its items are only counted, and then they are stored.
 * A slot starts as zero or empty. Failures go to the fault word, as those of <colxchg/lookup.h> do,
 * and nothing is written outside the buffers.
 *
 * Every release gives this layout. Names that start with colxchg_detail_ may change. */
#ifndef COLXCHG_RESULTS_H
#define COLXCHG_RESULTS_H

#include <colxchg/lookup.h>

/* The lists and strings of a type each have a level, which numbers their items. The rows are level
 * 0, and count toward this limit. */
enum { COLXCHG_MAX_LEVELS = 64 };

/* An item was added to a list after a later one had begun, or the two runs of a row differed. */
enum { COLXCHG_FAULT_ORDER = 6 };

/* Nodes are in depth-first order. A string is COLXCHG_NODE_BYTES, and its bytes are its child. */
typedef struct colxchg_result_node {
  uint8_t *validity; /* all ones at first; NULL unless it is nullable */
  uint8_t *values;   /* numbers or offsets of `width` bytes, or bits that are all zero at first */
  int64_t length;    /* the slots that have memory */
  int32_t width;
  int32_t size;  /* the nodes of its tree, itself included */
  int32_t level; /* of its slots */
  int16_t kind;  /* a COLXCHG_NODE_ value: NULL, BOOL, INT, UINT, FLOAT, BYTES, LIST or STRUCT */
  int16_t nullable;
} colxchg_result_node;

typedef struct colxchg_result_table {
  int64_t row_count, level_count, is_counting;
  /* For each level after 0, each row's number of items; after counting, their running totals. */
  int64_t *totals;
  colxchg_result_node root; /* the other nodes follow it */
} colxchg_result_table;

/* One thread's state while it writes a row. */
typedef struct colxchg_writer {
  const colxchg_result_table *table;
  int32_t *fault;
  int64_t row;
  int64_t next[COLXCHG_MAX_LEVELS];
} colxchg_writer;

typedef struct colxchg_slot {
  colxchg_writer *writer;
  const colxchg_result_node *node;
  int64_t index;
} colxchg_slot;

COLXCHG_FUNCTION void colxchg_detail_store(const colxchg_result_node *node, int64_t index,
                                           uint64_t bits) {
  switch (node->width) {
  case 1: node->values[index] = (uint8_t)bits; break;
  case 2: ((uint16_t *)(void *)node->values)[index] = (uint16_t)bits; break;
  case 4: ((uint32_t *)(void *)node->values)[index] = (uint32_t)bits; break;
  case 8: ((uint64_t *)(void *)node->values)[index] = bits; break;
  default: break;
  }
}

/* Neighbouring rows share the words of a bitmap. On the host, one thread writes all rows. */
COLXCHG_FUNCTION void colxchg_detail_set_bit(uint8_t *bits, int64_t index, bool value) {
  uint32_t *word = (uint32_t *)(void *)bits + (index >> 5);
  const uint32_t bit = 1U << (index & 31);
#ifdef __CUDA_ARCH__
  if (value)
    atomicOr(word, bit);
  else
    atomicAnd(word, ~bit);
#else
  *word = value ? *word | bit : *word & ~bit;
#endif
}

COLXCHG_FUNCTION bool colxchg_detail_has_items(const colxchg_result_node *node) {
  return node->kind == COLXCHG_NODE_LIST || node->kind == COLXCHG_NODE_BYTES;
}

/* Rows that were never counted may start anywhere, even below zero. */
COLXCHG_FUNCTION bool colxchg_detail_has_memory(colxchg_slot slot) {
  return (uint64_t)slot.index < (uint64_t)slot.node->length;
}

/* The next node that has the same slots: a struct's first field, or what follows any other tree. */
COLXCHG_FUNCTION const colxchg_result_node *colxchg_detail_beside(const colxchg_result_node *node) {
  return node + (node->kind == COLXCHG_NODE_STRUCT ? 1 : node->size);
}

COLXCHG_FUNCTION colxchg_slot colxchg_detail_open(colxchg_writer *writer,
                                                  const colxchg_result_node *root) {
  const colxchg_slot slot = {writer, root, writer->next[root->level]++};
  for (const colxchg_result_node *node = root;
       colxchg_detail_has_memory(slot) && node < root + root->size;
       node = colxchg_detail_beside(node)) {
    const bool has_items = colxchg_detail_has_items(node);
    colxchg_detail_store(node, slot.index + has_items,
                         has_items ? (uint64_t)writer->next[node[1].level] : 0);
    if (has_items && slot.index == 0) colxchg_detail_store(node, 0, 0);
  }
  return slot;
}

COLXCHG_FUNCTION int64_t colxchg_detail_start(const colxchg_result_table *table, int64_t level,
                                              int64_t row) {
  const int64_t *totals = table->totals + (level - 1) * table->row_count;
  return table->is_counting ? 0 : totals[row] - totals[0];
}

/* The slot of a row, which must exist. colxchg_end_row follows its writes. */
COLXCHG_FUNCTION colxchg_slot colxchg_begin_row(colxchg_writer *writer,
                                                const colxchg_result_table *table, int64_t row,
                                                int32_t *fault) {
  writer->table = table;
  writer->fault = fault;
  writer->row = writer->next[0] = row;
  for (int64_t level = 1; level < table->level_count; level++)
    writer->next[level] = colxchg_detail_start(table, level, row);
  return colxchg_detail_open(writer, &table->root);
}

COLXCHG_FUNCTION void colxchg_end_row(const colxchg_writer *writer) {
  const colxchg_result_table *table = writer->table;
  for (int64_t level = 1; level < table->level_count; level++)
    if (table->is_counting)
      table->totals[(level - 1) * table->row_count + writer->row] = writer->next[level];
    else
      colxchg_detail_require(writer->next[level] ==
                                 colxchg_detail_start(table, level, writer->row + 1),
                             writer->fault, COLXCHG_FAULT_ORDER);
}

/* Whether the type `suits`, and the slot has memory. */
COLXCHG_FUNCTION bool colxchg_detail_writable(colxchg_slot slot, bool suits) {
  return colxchg_detail_require(suits, slot.writer->fault, COLXCHG_FAULT_TYPE) &&
         colxchg_detail_has_memory(slot);
}

/* A field of a struct, by its position. After a fault it gives the struct. */
COLXCHG_FUNCTION colxchg_slot colxchg_member(colxchg_slot slot, int32_t index) {
  const colxchg_result_node *node = slot.node + 1, *end = slot.node + slot.node->size;
  for (; index > 0 && node < end; index--) node += node->size;
  if (colxchg_detail_require(slot.node->kind == COLXCHG_NODE_STRUCT, slot.writer->fault,
                             COLXCHG_FAULT_TYPE) &&
      colxchg_detail_require(index == 0 && node < end, slot.writer->fault, COLXCHG_FAULT_INDEX))
    slot.node = node;
  return slot;
}

/* A new last item of a list, or byte of a string. After a fault it gives the list. */
COLXCHG_FUNCTION colxchg_slot colxchg_append(colxchg_slot list) {
  colxchg_writer *writer = list.writer;
  if (!colxchg_detail_require(colxchg_detail_has_items(list.node), writer->fault,
                              COLXCHG_FAULT_TYPE) ||
      !colxchg_detail_require(list.index + 1 == writer->next[list.node->level], writer->fault,
                              COLXCHG_FAULT_ORDER))
    return list;
  const colxchg_slot item = colxchg_detail_open(writer, list.node + 1);
  if (colxchg_detail_has_memory(list))
    colxchg_detail_store(list.node, list.index + 1, (uint64_t)item.index + 1);
  return item;
}

/* The fields of a struct become null too, where they may be. */
COLXCHG_FUNCTION void colxchg_put_null(colxchg_slot slot) {
  const colxchg_result_node *root = slot.node;
  if (!colxchg_detail_writable(slot, root->nullable)) return;
  for (const colxchg_result_node *node = root; node < root + root->size;
       node = colxchg_detail_beside(node))
    if (node->validity) colxchg_detail_set_bit(node->validity, slot.index, false);
}

COLXCHG_FUNCTION void colxchg_put_bool(colxchg_slot slot, bool value) {
  if (colxchg_detail_writable(slot, slot.node->kind == COLXCHG_NODE_BOOL))
    colxchg_detail_set_bit(slot.node->values, slot.index, value);
}

/* Each of these writes exactly its own type. */
#define COLXCHG_NUMBER(name, type, node_kind)                                                      \
  COLXCHG_FUNCTION void name(colxchg_slot slot, type value) {                                      \
    if (colxchg_detail_writable(slot, slot.node->kind == (node_kind) &&                            \
                                          slot.node->width == sizeof value))                       \
      memcpy(slot.node->values + slot.index * (int64_t)sizeof value, &value, sizeof value);        \
  }
COLXCHG_NUMBER(colxchg_put_int8, int8_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_put_int16, int16_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_put_int32, int32_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_put_int64, int64_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_put_uint8, uint8_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_put_uint16, uint16_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_put_uint32, uint32_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_put_uint64, uint64_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_put_float32, float, COLXCHG_NODE_FLOAT)
COLXCHG_NUMBER(colxchg_put_float64, double, COLXCHG_NODE_FLOAT)
#undef COLXCHG_NUMBER

/* Adds bytes to the end of a string or a binary. */
COLXCHG_FUNCTION void colxchg_put_string(colxchg_slot slot, colxchg_bytes bytes) {
  if (!colxchg_detail_require(slot.node->kind == COLXCHG_NODE_BYTES, slot.writer->fault,
                              COLXCHG_FAULT_TYPE))
    return;
  for (int64_t i = 0; i < bytes.length; i++) colxchg_put_uint8(colxchg_append(slot), bytes.data[i]);
}

#endif
