/* A table from its columns, and a column from its chunks. */
#include "convert/compose.h"

#include "column/builder.h"
#include "convert/to_arrow.h"
#include "core/integer.h"
#include "move/move.h"

/* Puts every input in its Arrow form, on one device. */
static colxchg_status unify(struct work *work, int64_t count, colxchg_column *const *inputs,
                            const char *field, colxchg_device *device, colxchg_column ***out) {
  if (count < 0 || (count > 0 && !inputs))
    return FAIL(work->error, COLXCHG_INVALID,
                "count is %" PRId64 " and %s is %s; pass that many columns", count, field,
                inputs ? "set" : "NULL");
  *device = work->options.device.type ? work->options.device : DEVICE_CPU;
  for (int64_t i = 0; i < count; i++) {
    if (!inputs[i])
      return FAIL(work->error, COLXCHG_INVALID, "%s[%" PRId64 "] is NULL; pass a column", field, i);
    if (i == 0) *device = column_target(work, inputs[0]);
    if (!work->options.device.type && !device_equal(inputs[i]->device, *device))
      return FAIL(work->error, COLXCHG_INVALID,
                  "%s[%" PRId64 "] is on %s and the first on %s; name one device for them all",
                  field, i, device_label(inputs[i]->device).text, device_label(*device).text);
  }
  *out = work_temporary(work, count, sizeof(colxchg_column *));
  if (!*out) return COLXCHG_OUT_OF_MEMORY;
  const enum intent intent = policy_intent(work);
  for (int64_t i = 0; i < count; i++) {
    const colxchg_status status = column_to_arrow(work, inputs[i], *device, intent, &(*out)[i]);
    if (status) error_prefix(work->error, "%s[%" PRId64 "]", field, i);
    TRY(status);
  }
  return COLXCHG_OK;
}

static colxchg_status from_children(struct work *work, int64_t count, colxchg_column *const *inputs,
                                    const char *const *names, colxchg_column **out) {
  colxchg_column **children = NULL;
  colxchg_device device;
  TRY(unify(work, count, inputs, "children", &device, &children));
  return build_table(work, device, count ? children[0]->length : 0, count, children, names, out);
}

colxchg_status columns_chain(struct work *work, struct type *type, colxchg_device device,
                             int64_t count, colxchg_column *const *columns, colxchg_column **out) {
  int64_t total = 0;
  for (int64_t i = 0; i < count; i++) total += columns[i]->chunk_count;
  struct array **chunks = work_temporary(work, total, sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0, next = 0; i < count; i++)
    for (int64_t chunk = 0; chunk < columns[i]->chunk_count; chunk++)
      chunks[next++] = columns[i]->chunks[chunk];
  return column_of_chunks(work, type, device, total, chunks, out);
}

/* A tensor's permutation is part of its Arrow type, so chunks that differ in it become row-major.
 */
static colxchg_status drop_permutations(struct work *work, int64_t count,
                                        colxchg_column *const *inputs, colxchg_device device,
                                        colxchg_column **columns) {
  bool differ = false;
  for (int64_t i = 1; i < count; i++) differ |= !type_matches(columns[0]->type, columns[i]->type);
  for (int64_t i = 0; differ && i < count; i++) {
    struct strided view;
    if (inputs[i]->type || inputs[i]->view.ndim < 3) continue;
    column_strided(inputs[i], &view);
    if (strided_is_dense(&view)) continue;
    TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT,
                      "the axes of chunks[%" PRId64 "] lie in another order than the other chunks'",
                      i));
    TRY(tensor_copy(work, inputs[i], device, &columns[i]));
    TRY(column_to_arrow(work, columns[i], device, MAY_SHARE, &columns[i]));
  }
  return COLXCHG_OK;
}

static colxchg_status from_chunks(struct work *work, int64_t count, colxchg_column *const *inputs,
                                  colxchg_column **out) {
  if (count < 1)
    return FAIL(work->error, COLXCHG_INVALID,
                "count is %" PRId64 "; pass at least one chunk, to give the type", count);
  colxchg_column **columns = NULL;
  colxchg_device device;
  TRY(unify(work, count, inputs, "chunks", &device, &columns));
  TRY(drop_permutations(work, count, inputs, device, columns));
  struct type *type = columns[0]->type;
  int64_t flags = 0;
  for (int64_t i = 0; i < count; i++) {
    if (!type_matches(type, columns[i]->type))
      return FAIL(work->error, COLXCHG_INVALID,
                  "chunks[%" PRId64 "] (format \"%.80s\") differs in type from the first "
                  "(\"%.80s\"), perhaps in a child; cast them to one type",
                  i, columns[i]->type->field.format, type->field.format);
    flags |= columns[i]->type->field.flags;
  }
  TRY(type_rename(work, type, type->field.name, flags, &type));
  return columns_chain(work, type, device, count, columns, out);
}

colxchg_status colxchg_from_children(int64_t count, colxchg_column *const *children,
                                     const char *const *names, const colxchg_options *options,
                                     colxchg_column **out, colxchg_error *error) {
  REQUIRE(error, out);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = from_children(&work, count, children, names, &result);
  return column_deliver(&work, status, result, out);
}

colxchg_status colxchg_from_chunks(int64_t count, colxchg_column *const *chunks,
                                   const colxchg_options *options, colxchg_column **out,
                                   colxchg_error *error) {
  REQUIRE(error, out);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = from_chunks(&work, count, chunks, &result);
  return column_deliver(&work, status, result, out);
}
