/* ArrowArray in. It checks all that the structs say, and reads no buffer. */
#include "arrow/import.h"

#include "arrow/schema.h"
#include "core/integer.h"
#include "move/import.h"

/* In a whole tree. Nodes that share one long list of buffers would otherwise multiply it. */
enum { MOST_BUFFERS = 4 * COLXCHG_MAX_FIELDS };

/* The one offset of an empty array that came without it. */
static const _Alignas(BLOCK_ALIGNMENT) int64_t zero_offset[BLOCK_ALIGNMENT / sizeof(int64_t)];

static colxchg_status check_counts(const struct type *type, const struct ArrowArray *source,
                                   colxchg_error *error) {
  const struct layout_facts *facts = &layouts[type->format.layout];
  int64_t bytes = 0;

  if (!source->release)
    return FAIL(error, COLXCHG_INVALID,
                "array.release is NULL, so it was released or moved; export it again");
  if (source->length < 0 || source->offset < 0 || source->length >= SIZE_LIMIT ||
      source->offset >= SIZE_LIMIT ||
      !multiply_within_limit(source->offset + source->length, larger(type->format.width, 1),
                             &bytes))
    return FAIL(error, COLXCHG_INVALID,
                "array.length is %" PRId64 " and array.offset is %" PRId64
                "; neither may be negative, nor their bytes overflow 2^60",
                source->length, source->offset);
  if (source->null_count < NULLS_UNKNOWN || source->null_count > source->length)
    return FAIL(error, COLXCHG_INVALID,
                "array.null_count is %" PRId64 "; it must be -1, or 0 to the length %" PRId64,
                source->null_count, source->length);
  int64_t most = facts->buffers;
  if (type->format.layout == LAYOUT_VIEW) most = INT64_MAX;
  /* Polars sends a bitmap slot with the null type. */
  if (type->format.layout == LAYOUT_NULL) most = 1;
  if (source->n_buffers < facts->buffers || source->n_buffers > most)
    return FAIL(error, COLXCHG_INVALID,
                "array.n_buffers is %" PRId64 "; the format \"%.80s\" needs %d%s",
                source->n_buffers, type->field.format, facts->buffers,
                type->format.layout == LAYOUT_VIEW ? ", and one for each data buffer" : "");
  if (facts->buffers && !source->buffers)
    return FAIL(error, COLXCHG_INVALID, "array.buffers is NULL; give %d pointers", facts->buffers);
  if (source->n_children != type->child_count || (source->n_children && !source->children))
    return FAIL(error, COLXCHG_INVALID,
                "array.n_children is %" PRId64 "%s; the schema needs %" PRId64 " children",
                source->n_children,
                source->n_children && !source->children ? " and array.children is NULL" : "",
                type->child_count);
  if (!source->dictionary != !type->dictionary)
    return FAIL(error, COLXCHG_INVALID,
                "array.dictionary is %s; it must be set exactly when schema.dictionary is",
                source->dictionary ? "set" : "NULL");
  return COLXCHG_OK;
}

static colxchg_status check_buffers(const struct type *type, struct array *array,
                                    colxchg_error *error) {
  const enum layout layout = type->format.layout;
  if (layout == LAYOUT_NULL)
    array->null_count = array->length;
  else if (!layout_has_validity(layout) || !array->buffers[0]) {
    if (array->null_count > 0)
      return FAIL(error, COLXCHG_INVALID,
                  "array.null_count is %" PRId64
                  ", but there is no validity bitmap; give one, or set the count to 0",
                  array->null_count);
    array->null_count = 0;
  }
  if (array->length == 0) array->null_count = 0;
  for (int i = 0; i < layouts[layout].buffers; i++) {
    const enum buffer_role role = layouts[layout].roles[i];
    if (array->buffers[i] || role == BUFFER_VALIDITY || role == BUFFER_DATA ||
        (role == BUFFER_ENTRIES && type->format.width == 0))
      continue;
    if (array->length)
      return FAIL(error, COLXCHG_INVALID,
                  "array.buffers[%d] is NULL; an array of %" PRId64 " rows needs it", i,
                  array->length);
    array->offset = array->declared_slots = 0;
    if (role == BUFFER_OFFSETS && device_is_cpu(array->memory->device))
      array->buffers[i] = zero_offset;
  }
  if (layout == LAYOUT_VIEW && array->buffer_count > FIXED_BUFFERS &&
      !array->buffers[array->buffer_count - 1])
    return FAIL(error, COLXCHG_INVALID,
                "the last of array.buffers is NULL; it must hold the sizes of the data buffers");
  /* The bytes of strings are not known without reading; this guesses as many again as their
   * offsets. */
  const int64_t entry =
      layouts[layout].buffers > 1 ? type->format.width * (layouts[layout].buffers - 1) : 0;
  array->memory->size =
      smaller(array->memory->size + array->length * entry + array->length / 8, LARGEST_ESTIMATE);
  return COLXCHG_OK;
}

static colxchg_status check_child_lengths(const struct type *type, struct array *array,
                                          colxchg_error *error) {
  const bool follows = layouts[type->format.layout].children_follow_rows;
  if (follows && array->length == 0) array->offset = 0;
  for (int64_t i = 0; i < type->child_count; i++) {
    int64_t needed = follows ? (array->offset + array->length) * type_slots_per_row(type) : 0;
    if (type->format.layout == LAYOUT_RUNS)
      needed = i ? array->branches[0]->length : array->length > 0;
    if (array->branches[i]->length < needed)
      return FAIL(error, COLXCHG_INVALID,
                  "array.children[%" PRId64 "].length is %" PRId64
                  "; its parent needs at least %" PRId64,
                  i, array->branches[i]->length, needed);
  }
  return COLXCHG_OK;
}

static colxchg_status import_node(struct work *work, const struct type *type,
                                  const struct path *path, const struct ArrowArray *source,
                                  struct memory *memory, int64_t *buffers_left,
                                  struct array **out) {
  if (!source)
    return FAIL_AT(work->error, path, COLXCHG_INVALID, "array is NULL; pass a valid pointer");
  TRY(path_blame(path, check_counts(type, source, work->error), work->error));
  if ((*buffers_left -= source->n_buffers) < 0)
    return FAIL_AT(work->error, path, COLXCHG_UNSUPPORTED,
                   "array.n_buffers takes the array past its limit of %d buffers; split it into "
                   "chunks",
                   MOST_BUFFERS);
  TRY(array_new(work, type, source->length,
                type->format.layout == LAYOUT_NULL ? 0 : source->n_buffers, memory, out));
  struct array *array = *out;
  array->offset = source->offset;
  array->declared_slots = source->offset + source->length;
  array->null_count = source->null_count;
  for (int64_t i = 0; i < array->buffer_count; i++) array->buffers[i] = source->buffers[i];
  TRY(path_blame(path, check_buffers(type, array, work->error), work->error));
  for (int64_t i = 0; i < array->branch_count; i++) {
    const struct path branch_path = path_of_branch(path, type, i);
    struct array *branch = NULL;
    TRY(import_node(work, type_branch(type, i), &branch_path,
                    i < type->child_count ? source->children[i] : source->dictionary, memory,
                    buffers_left, &branch));
    array_set_branch(array, i, branch);
  }
  return path_blame(path, check_child_lengths(type, array, work->error), work->error);
}

static colxchg_status build(struct work *work, struct type *type,
                            const struct ArrowDeviceArray *source, struct memory **memory,
                            colxchg_column **out) {
  const struct path path = path_of_root(type);
  colxchg_device device;
  struct array *root = NULL;
  if (!source->array.release) return check_counts(type, &source->array, work->error);
  TRY(device_check(source->device_type, source->device_id, "array", &device, work->error));
  if (source->sync_event && device_is_cpu(device))
    return FAIL(work->error, COLXCHG_INVALID,
                "array.sync_event is set, but the CPU has no events; set it to NULL");
  TRY(work_wrap(work, device, 0, memory));
  TRY(import_node(work, type, &path, &source->array, *memory, &(int64_t){MOST_BUFFERS}, &root));
  TRY(import_readiness(work, *memory, source->sync_event, work->options.stream != NULL));
  return column_of_chunks(work, type, device, 1, &root, out);
}

static void release_moved(void *context) {
  struct ArrowArray *array = context;
  array->release(array);
  heap_free(array);
}

colxchg_status array_import(struct work *work, struct type *type, struct ArrowDeviceArray *array,
                            colxchg_column **out) {
  struct memory *memory = NULL;
  colxchg_column *column = NULL;
  struct ArrowArray *moved = heap_reserve(sizeof *moved, work->error);
  if (!moved) return work_end(work, COLXCHG_OUT_OF_MEMORY);
  *moved = array->array;
  colxchg_status status = build(work, type, array, &memory, &column);
  status = import_finish(work, status, column, memory, release_moved, moved, out);
  if (status)
    heap_free(moved);
  else
    array->array.release = NULL;
  return status;
}

colxchg_status colxchg_from_arrow_device(const struct ArrowSchema *schema,
                                         struct ArrowDeviceArray *array,
                                         const colxchg_options *options, colxchg_column **out,
                                         colxchg_error *error) {
  REQUIRE(error, array);
  REQUIRE(error, out);
  struct work work;
  struct type *type = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = schema_import(&work, schema, &type);
  return status ? work_end(&work, status) : array_import(&work, type, array, out);
}

colxchg_status colxchg_from_arrow(const struct ArrowSchema *schema, struct ArrowArray *array,
                                  const colxchg_options *options, colxchg_column **out,
                                  colxchg_error *error) {
  REQUIRE(error, array);
  struct ArrowDeviceArray on_cpu = {.array = *array, .device_type = ARROW_DEVICE_CPU};
  TRY(colxchg_from_arrow_device(schema, &on_cpu, options, out, error));
  array->release = NULL;
  return COLXCHG_OK;
}
