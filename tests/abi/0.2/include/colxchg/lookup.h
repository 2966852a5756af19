/* The layout of a lookup's table, and accessors over it, for C99, C++, nvcc and NVRTC.
 *
 * No accessor reads outside the column's buffers. One that fails stores a COLXCHG_FAULT_ in the
 * caller's fault word, unless it already holds a fault, and gives zero, an empty range or a null
 * item. So a function may run to its end, and its caller checks the word once, afterwards.
 *
 * Names that start with colxchg_detail_ serve the accessors, and may change. */
#ifndef COLXCHG_LOOKUP_H
#define COLXCHG_LOOKUP_H

#ifdef __CUDACC_RTC__
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#else
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#endif

/* Declares an inline function for the host, the device or both, as the compiler allows. */
#if defined __CUDACC_RTC__
#define COLXCHG_FUNCTION static __device__ inline
#elif defined __CUDACC__ && defined __cplusplus
#define COLXCHG_FUNCTION static __host__ __device__ inline
#else
#define COLXCHG_FUNCTION static inline
#endif

/* colxchg_lookup_from_column gives this layout in every release. A new layout would be opt-in. */
enum { COLXCHG_LOOKUP_VERSION = 1 };

/* What a node's `values`, `extra`, `width` and `limit` mean. */
enum {
  COLXCHG_NODE_NULL = 0,
  COLXCHG_NODE_BOOL = 1,        /* bits */
  COLXCHG_NODE_INT = 2,         /* numbers of `width` bytes; dates, times and durations too */
  COLXCHG_NODE_UINT = 3,        /* the same, unsigned */
  COLXCHG_NODE_FLOAT = 4,       /* the same, in IEEE 754 */
  COLXCHG_NODE_FIXED_BYTES = 5, /* `width` bytes for each slot */
  COLXCHG_NODE_BYTES = 6, /* offsets of `width` bytes into `extra`; offsets[limit] is its size */
  COLXCHG_NODE_BYTES_VIEW = 7, /* Arrow's views; `extra` is colxchg_bytes[limit] */
  COLXCHG_NODE_LIST = 8, /* offsets of `width` bytes into a child of `limit` slots; a map too */
  COLXCHG_NODE_LIST_VIEW = 9,   /* as LIST, with each row's size in `extra` */
  COLXCHG_NODE_FIXED_LIST = 10, /* slot i is `width` slots of the child, from i * width */
  COLXCHG_NODE_STRUCT = 11,     /* slot i is slot i of each child */
  COLXCHG_NODE_DICTIONARY = 12, /* indices of `width` bytes, below `limit` when read as unsigned */
  COLXCHG_NODE_DECIMAL = 13,    /* signed integers of `width` bytes, over 10 to the power `limit` */
  COLXCHG_NODE_OTHER = 14 /* a field that cannot be read, and has no buffers or children here */
};

enum {
  COLXCHG_FAULT_NONE = 0,
  COLXCHG_FAULT_INDEX = 1,   /* an index is out of range */
  COLXCHG_FAULT_CORRUPT = 2, /* an offset, a size or a dictionary index points outside its values */
  COLXCHG_FAULT_NULL = 3,    /* a null was read as a value */
  COLXCHG_FAULT_TYPE = 4,    /* the accessor is for another type than the node's */
  COLXCHG_FAULT_VERSION = 5  /* the table has another layout than this header */
};

/* One level of a column. Arrow's offsets, its own and its parents', are already applied: `values`
 * and the sizes of a list view point at slot 0, and in bitmaps slot 0 is bit `first_bit`. */
typedef struct colxchg_node {
  const uint8_t *validity; /* NULL if no slot is null */
  const uint8_t *values;
  const uint8_t *extra;
  int64_t first_bit;
  int64_t length;
  int64_t limit;
  int32_t width;
  int32_t child; /* its children are consecutive nodes, starting at this node + `child` */
  int32_t child_count;
  int16_t kind;
  int16_t nullable; /* as the schema says */
} colxchg_node;

/* The other nodes follow the root, breadth first. */
typedef struct colxchg_node_table {
  int64_t version;
  int64_t node_count;
  colxchg_node root;
} colxchg_node_table;

/* One slot of a node, or, if `slot` is negative, a null with no storage. */
typedef struct colxchg_item {
  const colxchg_node *node;
  int32_t *fault;
  int64_t slot;
} colxchg_item;

/* Adjacent slots of a node: the rows of a column, or the items of a list. */
typedef struct colxchg_range {
  const colxchg_node *node;
  int32_t *fault;
  int64_t start, length;
} colxchg_range;

typedef struct colxchg_bytes {
  const uint8_t *data;
  int64_t length;
} colxchg_bytes;

/* Gives `holds`, and records the fault if it is false. */
COLXCHG_FUNCTION bool colxchg_detail_require(bool holds, int32_t *fault, int32_t code) {
  if (!holds && *fault == COLXCHG_FAULT_NONE) *fault = code;
  return holds;
}

/* Host buffers may be misaligned; a lookup refuses that on a GPU. */
#ifdef __CUDA_ARCH__
#define COLXCHG_LOAD(type, to, base, index) ((to) = ((const type *)(base))[index])
#else
#define COLXCHG_LOAD(type, to, base, index)                                                        \
  memcpy(&(to), (base) + (index) * (int64_t)sizeof(type), sizeof(type))
#endif

/* Entry `index` of a buffer of signed integers. It checks nothing. */
COLXCHG_FUNCTION int64_t colxchg_detail_entry(const uint8_t *base, int32_t width, int64_t index) {
  int16_t narrow = 0;
  int32_t middle = 0;
  int64_t wide = 0;
  switch (width) {
  case 1: return (int8_t)base[index];
  case 2: COLXCHG_LOAD(int16_t, narrow, base, index); return narrow;
  case 4: COLXCHG_LOAD(int32_t, middle, base, index); return middle;
  default: COLXCHG_LOAD(int64_t, wide, base, index); return wide;
  }
}

COLXCHG_FUNCTION bool colxchg_detail_bit(const uint8_t *bits, int64_t index) {
  return bits[index >> 3] >> (index & 7) & 1;
}

/* The rows of a table. `fault` must be zero at first, and belongs to one thread. */
COLXCHG_FUNCTION colxchg_range colxchg_rows(const colxchg_node_table *table, int32_t *fault) {
  colxchg_range rows = {&table->root, fault, 0, 0};
  if (colxchg_detail_require(table->version == COLXCHG_LOOKUP_VERSION, fault,
                             COLXCHG_FAULT_VERSION))
    rows.length = table->root.length;
  return rows;
}

/* A negative index counts from the end. */
COLXCHG_FUNCTION colxchg_item colxchg_at(colxchg_range range, int64_t index) {
  colxchg_item item = {range.node, range.fault, -1};
  if (index < 0) index += range.length;
  if (colxchg_detail_require(index >= 0 && index < range.length, range.fault, COLXCHG_FAULT_INDEX))
    item.slot = range.start + index;
  return item;
}

/* `length` items from `start`, which must all exist. */
COLXCHG_FUNCTION colxchg_range colxchg_slice(colxchg_range range, int64_t start, int64_t length) {
  const bool fits =
      colxchg_detail_require(start >= 0 && length >= 0 && length <= range.length - start,
                             range.fault, COLXCHG_FAULT_INDEX);
  range.start += fits ? start : 0;
  range.length = fits ? length : 0;
  return range;
}

/* A dictionary's values may be null too; test those after colxchg_decode. */
COLXCHG_FUNCTION bool colxchg_is_null(colxchg_item item) {
  const colxchg_node *node = item.node;
  colxchg_detail_require(node->kind != COLXCHG_NODE_OTHER, item.fault, COLXCHG_FAULT_TYPE);
  return item.slot < 0 || node->kind == COLXCHG_NODE_NULL ||
         (node->validity && !colxchg_detail_bit(node->validity, node->first_bit + item.slot));
}

/* Records a fault and returns false if the item is null, or its type check `suits` failed. */
COLXCHG_FUNCTION bool colxchg_detail_readable(colxchg_item item, bool suits) {
  return colxchg_detail_require(suits, item.fault, COLXCHG_FAULT_TYPE) &&
         colxchg_detail_require(!colxchg_is_null(item), item.fault, COLXCHG_FAULT_NULL);
}

/* A field of a struct, by its position. Each field of a null struct is null. */
COLXCHG_FUNCTION colxchg_item colxchg_field(colxchg_item item, int32_t index) {
  const colxchg_node *node = item.node;
  colxchg_item field = {node, item.fault, -1};
  if (colxchg_detail_require(node->kind == COLXCHG_NODE_STRUCT, item.fault, COLXCHG_FAULT_TYPE) &&
      colxchg_detail_require(index >= 0 && index < node->child_count, item.fault,
                             COLXCHG_FAULT_INDEX)) {
    field.node = node + node->child + index;
    if (!colxchg_is_null(item)) field.slot = item.slot;
  }
  return field;
}

/* The dictionary value that the item's index refers to. A null index gives a null. */
COLXCHG_FUNCTION colxchg_item colxchg_decode(colxchg_item item) {
  const colxchg_node *node = item.node;
  colxchg_item value = {node, item.fault, -1};
  if (!colxchg_detail_require(node->kind == COLXCHG_NODE_DICTIONARY, item.fault,
                              COLXCHG_FAULT_TYPE))
    return value;
  value.node += node->child;
  if (colxchg_is_null(item)) return value;
  const uint64_t index = (uint64_t)colxchg_detail_entry(node->values, node->width, item.slot) &
                         ~(uint64_t)0 >> (64 - 8 * node->width);
  if (colxchg_detail_require(index < (uint64_t)node->limit, item.fault, COLXCHG_FAULT_CORRUPT))
    value.slot = (int64_t)index;
  return value;
}

COLXCHG_FUNCTION bool colxchg_detail_spans(colxchg_item item, int64_t start, int64_t end,
                                           int64_t limit) {
  return colxchg_detail_require(start >= 0 && start <= end && end <= limit, item.fault,
                                COLXCHG_FAULT_CORRUPT);
}

/* The items of a list of any kind. Those of a map are structs of a key and a value. */
COLXCHG_FUNCTION colxchg_range colxchg_list(colxchg_item item) {
  const colxchg_node *node = item.node;
  colxchg_range items = {node, item.fault, 0, 0};
  if (!colxchg_detail_readable(item, node->kind >= COLXCHG_NODE_LIST &&
                                         node->kind <= COLXCHG_NODE_FIXED_LIST))
    return items;
  int64_t start = item.slot * node->width, end = start + node->width;
  if (node->kind != COLXCHG_NODE_FIXED_LIST) {
    start = colxchg_detail_entry(node->values, node->width, item.slot);
    end = node->kind == COLXCHG_NODE_LIST
              ? colxchg_detail_entry(node->values, node->width, item.slot + 1)
              : (int64_t)((uint64_t)start +
                          (uint64_t)colxchg_detail_entry(node->extra, node->width, item.slot));
  }
  items.node += node->child;
  if (colxchg_detail_spans(item, start, end, node->limit)) {
    items.start = start;
    items.length = end - start;
  }
  return items;
}

/* The bytes of a string or a binary of any kind. They are not NUL-terminated. */
COLXCHG_FUNCTION colxchg_bytes colxchg_string(colxchg_item item) {
  const colxchg_node *node = item.node;
  colxchg_bytes found = {0, 0}, buffer = {node->values, 0};
  if (!colxchg_detail_readable(item, node->kind >= COLXCHG_NODE_FIXED_BYTES &&
                                         node->kind <= COLXCHG_NODE_BYTES_VIEW))
    return found;
  int64_t start = item.slot * node->width, end = start + node->width;
  buffer.length = end;
  if (node->kind == COLXCHG_NODE_BYTES) {
    start = colxchg_detail_entry(node->values, node->width, item.slot);
    end = colxchg_detail_entry(node->values, node->width, item.slot + 1);
    buffer.data = node->extra;
    /* Without a buffer the strings must be empty, wherever their offsets point. */
    buffer.length =
        node->extra ? colxchg_detail_entry(node->values, node->width, node->limit) : start;
  } else if (node->kind == COLXCHG_NODE_BYTES_VIEW) {
    const uint8_t *view = node->values + start;
    const int64_t size = colxchg_detail_entry(view, 4, 0), index = colxchg_detail_entry(view, 4, 2);
    start += 4;
    if (size > 12) {
      if (!colxchg_detail_spans(item, index, index + 1, node->limit)) return found;
      buffer = ((const colxchg_bytes *)(const void *)node->extra)[index];
      start = colxchg_detail_entry(view, 4, 3);
    }
    end = start + size;
  }
  if (colxchg_detail_spans(item, start, end, buffer.length) && end > start) {
    found.data = buffer.data + start;
    found.length = end - start;
  }
  return found;
}

COLXCHG_FUNCTION bool colxchg_bool(colxchg_item item) {
  return colxchg_detail_readable(item, item.node->kind == COLXCHG_NODE_BOOL) &&
         colxchg_detail_bit(item.node->values, item.node->first_bit + item.slot);
}

#ifdef __CUDA_ARCH__
#define COLXCHG_FMA fma
#else
#define COLXCHG_FMA __builtin_fma
#endif

/* A decimal, computed in about 100 bits and then rounded. On the host it needs libm. */
COLXCHG_FUNCTION double colxchg_decimal(colxchg_item item) {
  const colxchg_node *node = item.node;
  double high = 0, low = 0;
  if (!colxchg_detail_readable(item, node->kind == COLXCHG_NODE_DECIMAL)) return 0;
  for (int32_t count = node->width / 4, i = count - 1; i >= 0; i--) {
    const int64_t part = colxchg_detail_entry(node->values, 4, item.slot * count + i);
    const double added = (double)(i == count - 1 ? part : part & 0xffffffff),
                 shifted = high * 4294967296.0;
    high = shifted + added;
    low = low * 4294967296.0 + (added - (high - shifted));
  }
  /* A double holds the powers of ten up to the 22nd. Past the 700th, nothing is left to scale. */
  for (int64_t left = node->limit < 0 ? -node->limit : node->limit, steps = 32;
       left > 0 && steps > 0; left -= 22, steps--) {
    double power = 1;
    for (int64_t i = 0; i < left && i < 22; i++) power *= 10;
    const double next = node->limit < 0 ? high * power : high / power;
    if (next - next != 0) return next;
    low = node->limit < 0 ? COLXCHG_FMA(high, power, -next) + low * power
                          : (COLXCHG_FMA(-next, power, high) + low) / power;
    high = next;
  }
  return high + low;
}

/* Each of these reads exactly its own type. */
#define COLXCHG_NUMBER(name, type, node_kind)                                                      \
  COLXCHG_FUNCTION type name(colxchg_item item) {                                                  \
    type value = 0;                                                                                \
    if (colxchg_detail_readable(item, item.node->kind == (node_kind) &&                            \
                                          item.node->width == sizeof value))                       \
      COLXCHG_LOAD(type, value, item.node->values, item.slot);                                     \
    return value;                                                                                  \
  }
COLXCHG_NUMBER(colxchg_int8, int8_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_int16, int16_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_int32, int32_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_int64, int64_t, COLXCHG_NODE_INT)
COLXCHG_NUMBER(colxchg_uint8, uint8_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_uint16, uint16_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_uint32, uint32_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_uint64, uint64_t, COLXCHG_NODE_UINT)
COLXCHG_NUMBER(colxchg_float16_bits, uint16_t, COLXCHG_NODE_FLOAT)
COLXCHG_NUMBER(colxchg_float32, float, COLXCHG_NODE_FLOAT)
COLXCHG_NUMBER(colxchg_float64, double, COLXCHG_NODE_FLOAT)
#undef COLXCHG_NUMBER
#undef COLXCHG_FMA
#undef COLXCHG_LOAD

#endif
