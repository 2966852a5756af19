/* Flattens a column into the table that <colxchg/lookup.h> describes. */
#include "udf/lookup.h"

#include "convert/to_arrow.h"
#include "core/integer.h"
#include "move/move.h"
#include "type/tensor_type.h"

/* The slots of an array that one node shows. */
struct level {
  const struct type *type;
  const struct array *array;
  struct path path;
  int64_t start, length;
};

/* A node has no strides, so such a row's elements would be read out of order. */
static colxchg_status refuse_permutation(const struct level *level, colxchg_error *error) {
  struct tensor_type row;
  /* Validation leaves an extension's settings alone, so bad ones do not make the column invalid. */
  if (tensor_type_read_row(level->type, &row, error))
    return path_blame(&level->path, COLXCHG_UNSUPPORTED, error);
  if (!tensor_type_is_permuted(&row)) return COLXCHG_OK;
  return FAIL_AT(error, &level->path, COLXCHG_UNSUPPORTED,
                 "a user function cannot read a tensor whose axes are stored in another order; "
                 "take a copy of its tensor form, which is row-major");
}

int16_t lookup_kind(const struct type *type) {
  static const int16_t of_layout[] = {
      [LAYOUT_NULL] = COLXCHG_NODE_NULL,           [LAYOUT_BOOL] = COLXCHG_NODE_BOOL,
      [LAYOUT_FIXED] = COLXCHG_NODE_FIXED_BYTES,   [LAYOUT_BINARY] = COLXCHG_NODE_BYTES,
      [LAYOUT_VIEW] = COLXCHG_NODE_BYTES_VIEW,     [LAYOUT_LIST] = COLXCHG_NODE_LIST,
      [LAYOUT_LIST_VIEW] = COLXCHG_NODE_LIST_VIEW, [LAYOUT_FIXED_LIST] = COLXCHG_NODE_FIXED_LIST,
      [LAYOUT_STRUCT] = COLXCHG_NODE_STRUCT};
  static const int16_t of_code[] = {[COLXCHG_DTYPE_INT] = COLXCHG_NODE_INT,
                                    [COLXCHG_DTYPE_UINT] = COLXCHG_NODE_UINT,
                                    [COLXCHG_DTYPE_FLOAT] = COLXCHG_NODE_FLOAT};
  const struct format *format = &type->format;
  if (format->layout > LAYOUT_STRUCT) return COLXCHG_NODE_OTHER;
  if (type->dictionary) return COLXCHG_NODE_DICTIONARY;
  if (format->dtype.bits) return of_code[format->dtype.code];
  if (format->layout != LAYOUT_FIXED || *type->field.format == 'w')
    return of_layout[format->layout];
  return format->is_decimal && !format->is_unsigned ? COLXCHG_NODE_DECIMAL : COLXCHG_NODE_OTHER;
}

/* A root that cannot be read is refused. A field is only marked, since it may never be touched. */
static colxchg_status choose_kind(const struct level *level, bool is_root, int16_t *out,
                                  colxchg_error *error) {
  const struct format *format = &level->type->format;
  *out = lookup_kind(level->type);
  if (!is_root) {
    if (refuse_permutation(level, NULL)) *out = COLXCHG_NODE_OTHER;
    return COLXCHG_OK;
  }
  if (*out != COLXCHG_NODE_OTHER) return refuse_permutation(level, error);
  return FAIL_AT(error, &level->path, COLXCHG_UNSUPPORTED,
                 "a user function cannot read the %s type (format \"%.80s\"); cast it",
                 format->layout > LAYOUT_STRUCT ? layouts[format->layout].name
                 : format->is_decimal           ? "unsigned 128-bit"
                                                : "interval",
                 level->type->field.format);
}

static const uint8_t *advance(const void *buffer, int64_t bytes) {
  return buffer ? (const uint8_t *)buffer + bytes : NULL;
}

static colxchg_status check_alignment(const struct level *level, const colxchg_node *node,
                                      colxchg_error *error) {
  if (node->kind == COLXCHG_NODE_FIXED_BYTES || !node->width || !node->length) return COLXCHG_OK;
  const uintptr_t unit = node->kind == COLXCHG_NODE_BYTES_VIEW || node->kind == COLXCHG_NODE_DECIMAL
                             ? 4
                             : (uintptr_t)node->width;
  const uintptr_t sizes = node->kind == COLXCHG_NODE_LIST_VIEW ? (uintptr_t)node->extra : 0;
  if (((uintptr_t)node->values | sizes) % unit == 0) return COLXCHG_OK;
  return FAIL_AT(error, &level->path, COLXCHG_UNSUPPORTED,
                 "a GPU cannot read a buffer that is not aligned to its %d-byte entries; copy the "
                 "column first",
                 (int)unit);
}

static void fill_node(const struct level *level, colxchg_node *node) {
  const struct type *type = level->type;
  const struct array *array = level->array;
  const int64_t first = array->offset + level->start, width = type->format.width;
  node->nullable = (int16_t)((type->field.flags & ARROW_FLAG_NULLABLE) != 0);
  node->length = level->length;
  if (node->kind == COLXCHG_NODE_OTHER) return;
  node->validity = array_validity(type, array);
  node->first_bit = first;
  node->width = (int32_t)width;
  node->child_count = (int32_t)type_branch_count(type);
  if (array->buffer_count > 1) node->values = advance(array->buffers[1], first * width);
  if (array->branch_count) node->limit = array->branches[0]->length;
  switch (node->kind) {
  case COLXCHG_NODE_BYTES:
    node->extra = array->buffers[2];
    node->limit = array->declared_slots - first;
    break;
  case COLXCHG_NODE_BYTES_VIEW: node->limit = array->buffer_count - FIXED_BUFFERS; break;
  case COLXCHG_NODE_LIST_VIEW: node->extra = advance(array->buffers[2], first * width); break;
  case COLXCHG_NODE_FIXED_LIST: node->limit = level->length * width; break;
  case COLXCHG_NODE_DECIMAL: node->limit = type->format.scale; break;
  case COLXCHG_NODE_STRUCT: node->limit = level->length; break;
  case COLXCHG_NODE_DICTIONARY:
    /* A negative index, read as unsigned, must not fall inside a long dictionary. */
    if (type->format.dtype.code == COLXCHG_DTYPE_INT && width < 8)
      node->limit = smaller(node->limit, INT64_C(1) << (8 * width - 1));
    break;
  default: break;
  }
}

static struct level level_of_branch(const struct level *parent, int64_t index) {
  const struct array *branch = parent->array->branches[index];
  struct level level = {type_branch(parent->type, index), branch,
                        path_of_branch(&parent->path, parent->type, index), 0, branch->length};
  if (layouts[parent->type->format.layout].children_follow_rows) {
    level.start = (parent->array->offset + parent->start) * type_slots_per_row(parent->type);
    level.length = parent->length * type_slots_per_row(parent->type);
  }
  return level;
}

static void count_entries(const struct type *type, const struct array *array, int64_t *nodes,
                          int64_t *buffers) {
  ++*nodes;
  if (type->format.layout == LAYOUT_VIEW) *buffers += array->buffer_count - FIXED_BUFFERS;
  for (int64_t i = 0; i < array->branch_count; i++)
    count_entries(type_branch(type, i), array->branches[i], nodes, buffers);
}

static colxchg_status list_buffers(struct work *work, colxchg_device device,
                                   const struct array *array, colxchg_bytes *out) {
  const int64_t count = array->buffer_count - FIXED_BUFFERS;
  int64_t *sizes = work_temporary(work, count, sizeof *sizes);
  if (!sizes) return COLXCHG_OUT_OF_MEMORY;
  TRY(work_transfer_now(work, device, sizes, array->buffers[array->buffer_count - 1],
                        count * (int64_t)sizeof *sizes));
  for (int64_t i = 0; i < count; i++)
    out[i] = (colxchg_bytes){array->buffers[2 + i], array->buffers[2 + i] ? sizes[i] : 0};
  return COLXCHG_OK;
}

/* The data buffers of string views are listed after the nodes. */
static colxchg_status fill_table(struct work *work, colxchg_lookup *lookup) {
  const colxchg_column *column = lookup->column;
  const int64_t count = lookup->host->node_count;
  struct level *levels = work_temporary(work, count, sizeof *levels);
  if (!levels) return COLXCHG_OUT_OF_MEMORY;
  levels[0] = (struct level){column->type, column->chunks[0], path_of_root(column->type), 0,
                             column->length};
  colxchg_node *node = (colxchg_node *)((char *)lookup->host + offsetof(colxchg_node_table, root));
  colxchg_bytes *buffers = (colxchg_bytes *)(node + count);
  int64_t found = 1;
  for (int64_t i = 0; i < found; i++, node++) {
    const struct level *level = &levels[i];
    TRY(choose_kind(level, i == 0, &node->kind, work->error));
    fill_node(level, node);
    if (column->device.type == COLXCHG_DEVICE_CUDA) TRY(check_alignment(level, node, work->error));
    lookup->names[i] = level->type->field.name ? level->type->field.name : "";
    if (node->child_count) node->child = (int32_t)(found - i);
    for (int32_t k = 0; k < node->child_count; k++) levels[found++] = level_of_branch(level, k);
    if (node->kind != COLXCHG_NODE_BYTES_VIEW) continue;
    TRY(list_buffers(work, column->device, level->array, buffers));
    node->extra = advance(colxchg_lookup_table(lookup), (char *)buffers - (char *)lookup->host);
    buffers += node->limit;
  }
  lookup->host->node_count = found;
  return COLXCHG_OK;
}

void colxchg_lookup_release(colxchg_lookup *lookup) {
  if (!lookup || !reference_drop(&lookup->references)) return;
  memory_release(lookup->memory);
  colxchg_column_release(lookup->column);
  heap_free(lookup);
}

static void drop_lookup(void *lookup) { colxchg_lookup_release(lookup); }

colxchg_status lookup_arrange(struct work *work, colxchg_column *column, colxchg_device target,
                              bool join, colxchg_column **out) {
  enum intent intent = policy_intent(work);
  if (!column->type && column->view.ndim > 2) {
    struct strided view;
    column_strided(column, &view);
    if (!strided_is_dense(&view)) {
      TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT,
                        "a user function reads a row-major tensor, and this one has strides %s",
                        shape_label(view.rank, view.strides).text));
      TRY(tensor_copy(work, column, target, &column));
      intent = MAY_SHARE;
    }
  }
  return column_to_arrow(work, column, target, join ? intent | JOIN_CHUNKS : intent, out);
}

colxchg_status lookup_of_chunk(struct work *work, const colxchg_column *column, struct array *chunk,
                               colxchg_lookup **out) {
  int64_t nodes = 0, buffers = 0;
  count_entries(column->type, chunk, &nodes, &buffers);
  const size_t size = offsetof(colxchg_node_table, root) + (size_t)nodes * sizeof(colxchg_node) +
                      (size_t)buffers * sizeof(colxchg_bytes);
  colxchg_column *alone = NULL;
  TRY(column_of_chunks(work, column->type, column->device, 1, &chunk, &alone));
  TRY(column_read_to_copy(work, alone));
  colxchg_lookup *lookup =
      heap_allocate(sizeof *lookup + size + (size_t)nodes * sizeof(char *), work->error);
  if (!lookup) return COLXCHG_OUT_OF_MEMORY;
  atomic_init(&lookup->references, 1);
  colxchg_column_retain(lookup->column = alone);
  lookup->host = (colxchg_node_table *)(lookup + 1);
  lookup->names = (const char **)((char *)lookup->host + size);
  lookup->host->version = COLXCHG_LOOKUP_VERSION;
  lookup->host->node_count = nodes;
  TRY(work_keep(work, lookup, drop_lookup));
  *out = lookup;
  if (device_is_cpu(column->device)) return fill_table(work, lookup);

  struct memory *memory = NULL;
  TRY(work_allocate(work, column->device, (int64_t)size, &memory));
  lookup->memory = memory_retain(memory);
  TRY(fill_table(work, lookup));
  return work_send(work, column->device, memory->data, lookup->host, (int64_t)size);
}

colxchg_status colxchg_lookup_from_column(colxchg_column *column, const colxchg_options *options,
                                          colxchg_lookup **out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  struct work work;
  colxchg_lookup *lookup = NULL;
  TRY(work_begin(&work, options, error));
  colxchg_status status =
      lookup_arrange(&work, column, column_target(&work, column), true, &column);
  if (!status) status = lookup_of_chunk(&work, column, column->chunks[0], &lookup);
  status = work_commit(&work, status);
  if (!status && lookup) {
    column_expose(lookup->column);
    if (lookup->memory) lookup->memory->is_exposed = true;
    reference_add(&(*out = lookup)->references);
  }
  return work_end(&work, status);
}

const colxchg_node_table *colxchg_lookup_table(const colxchg_lookup *lookup) {
  if (!lookup) return NULL;
  return lookup->memory ? (const colxchg_node_table *)lookup->memory->data : lookup->host;
}

const colxchg_node *colxchg_lookup_node(const colxchg_lookup *lookup, int64_t index,
                                        const char **out_name) {
  if (!lookup || index < 0 || index >= lookup->host->node_count) return NULL;
  if (out_name) *out_name = lookup->names[index];
  return &lookup->host->root + index;
}

colxchg_status colxchg_lookup_wait(colxchg_lookup *lookup, const colxchg_options *options,
                                   colxchg_error *error) {
  REQUIRE(error, lookup);
  struct work work;
  TRY(work_begin(&work, options, error));
  const colxchg_device device = column_target(&work, lookup->column);
  colxchg_status status = column_wait(&work, lookup->column, device);
  if (!status && lookup->memory) status = work_wait(&work, lookup->memory, device);
  return work_end(&work, status);
}

/* Nothing is kept pending on oneAPI, so the host waits for the caller's kernels instead. */
static colxchg_status finish_queue(struct work *work, const colxchg_lookup *lookup) {
  struct queue *queue = NULL;
  TRY(work_check_sycl_queue(work, DEVICE_CPU));
  TRY(work_enter(work, lookup->column->device, &queue));
  return queue->backend->synchronize(queue, work->error);
}

colxchg_status colxchg_lookup_hold(colxchg_lookup *lookup, const colxchg_options *options,
                                   colxchg_error *error) {
  REQUIRE(error, lookup);
  struct work work;
  TRY(work_begin(&work, options, error));
  if (device_is_oneapi(lookup->column->device)) return work_end(&work, finish_queue(&work, lookup));
  colxchg_status status = column_read(&work, lookup->column);
  if (!status && lookup->memory) {
    status = work_read(&work, lookup->memory, lookup->column->device);
    /* The caller's kernels stand for our own. */
    work.busy = true;
  }
  return work_end(&work, status);
}
