/* Arrow's types as tensors, and tensors as Arrow's types. */
#include "type/tensor_type.h"

#include <stdio.h>
#include <string.h>

#include "core/integer.h"
#include "type/extension.h"

_Static_assert(LENGTH_OPEN == (int)JSON_UNKNOWN, "an extension may leave a length open");

static colxchg_status add_axes(struct tensor_type *out, int count, const int64_t *shape,
                               const int64_t *permutation, colxchg_error *error) {
  if (out->rank + count > COLXCHG_MAX_RANK)
    return FAIL(error, COLXCHG_UNSUPPORTED, "as a tensor it has more than %d axes; flatten some",
                COLXCHG_MAX_RANK);
  for (int i = 0; i < count; i++) {
    out->shape[out->rank + i] = shape[i];
    out->permutation[out->rank + i] = out->rank + (permutation ? (int)permutation[i] : i);
  }
  out->rank += count;
  return COLXCHG_OK;
}

/* Adds the axes of the list at `level`, and sets the lengths that it and its extension declare. */
static colxchg_status read_list(const struct type *type, int level, struct tensor_type *out,
                                colxchg_error *error) {
  const enum extension_kind kind = extension_kind_of(type);
  int64_t *length = &out->lengths[level];
  struct row_shape row;
  if (kind == EXTENSION_FLAT_TENSOR || kind == EXTENSION_NESTED_LISTS)
    TRY(extension_shape(type, &row, error));
  if (kind == EXTENSION_FLAT_TENSOR) {
    *length = row.size;
    return add_axes(out, row.rank, row.extents, row.permutation, error);
  }
  if (kind == EXTENSION_NESTED_LISTS)
    while (out->declared < level + row.rank) {
      out->lengths[out->declared] = row.extents[out->declared - level];
      out->declared++;
    }
  if (level >= out->declared) *length = LENGTH_OPEN;
  if (type->format.layout == LAYOUT_FIXED_LIST) *length = type->format.width;
  return add_axes(out, 1, &(int64_t){larger(*length, 0)}, NULL, error);
}

static colxchg_status read_values(const struct type *type, struct tensor_type *out,
                                  colxchg_error *error) {
  const enum extension_kind kind = extension_kind_of(type);
  const struct format *format = &type->format;
  if (type->dictionary)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "a dictionary has no tensor form; take its parts (codes, values), or decode it");
  if (kind == EXTENSION_DTYPE && format->layout != LAYOUT_FIXED)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "its extension of a dtype is stored as \"%.80s\"; cast the storage back to "
                "fixed-size binary",
                type->field.format);
  if (kind == EXTENSION_DTYPE) return extension_dtype(type, &out->dtype, &out->element_size, error);
  const bool is_bool = format->layout == LAYOUT_BOOL ||
                       (kind == EXTENSION_BOOL && format->is_integer && format->width == 1);
  out->dtype = is_bool ? DTYPE_BOOL : format->dtype;
  out->element_size = out->dtype.bits / 8;
  if (out->dtype.bits) return COLXCHG_OK;
  if (format->is_decimal)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "the type \"%.80s\" has no tensor form; convert it to a matrix, or take its parts "
                "(values, validity)",
                type->field.format);
  if (type->field.format[0] == 'w')
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "fixed-size binary (\"%.80s\") has no tensor form; take its parts (values, "
                "validity), or, if it has lost an extension such as bfloat16, take it from its "
                "whole table",
                type->field.format);
  return FAIL(error, COLXCHG_UNSUPPORTED,
              "the %s type \"%.80s\" has no tensor form; take its children or its parts (offsets, "
              "values, codes, validity), or cast it",
              format->is_map ? "map" : layouts[format->layout].name, type->field.format);
}

colxchg_status tensor_type_read_lists(const struct type *type, struct path path,
                                      struct tensor_type *out, colxchg_error *error) {
  out->rank = 1;
  out->element_size = 1;
  out->permutation[0] = out->declared = 0;
  out->dtype = (colxchg_dtype){0};
  out->paths[0] = path;
  for (out->depth = 0;; out->depth++) {
    const struct path *here = &out->paths[out->depth];
    out->levels[out->depth] = type;
    out->first_axes[out->depth] = out->rank;
    out->declared = (int)larger(out->declared, out->depth);
    if (!type_is_list(type)) return COLXCHG_OK;
    TRY(path_blame(here, read_list(type, out->depth, out, error), error));
    out->paths[out->depth + 1] = path_of_branch(here, type, 0);
    type = type->children[0];
  }
}

colxchg_status tensor_type_read_values(struct tensor_type *type, colxchg_error *error) {
  return path_blame(&type->paths[type->depth], read_values(type->levels[type->depth], type, error),
                    error);
}

colxchg_status tensor_type_read(const struct type *type, struct tensor_type *out,
                                colxchg_error *error) {
  TRY(tensor_type_read_lists(type, path_of_root(type), out, error));
  return tensor_type_read_values(out, error);
}

colxchg_status tensor_type_read_row(const struct type *type, struct tensor_type *out,
                                    colxchg_error *error) {
  out->rank = 0;
  for (int level = 0; type->format.layout == LAYOUT_FIXED_LIST; type = type->children[0]) {
    out->declared = level;
    TRY(read_list(type, level++, out, error));
  }
  return COLXCHG_OK;
}

bool tensor_type_is_permuted(const struct tensor_type *type) {
  for (int i = 0, last = 0; i < type->rank; i++) {
    const int axis = type->permutation[i];
    if (type->shape[axis] == 1) continue;
    if (axis < last) return true;
    last = axis;
  }
  return false;
}

static colxchg_status write_values(struct work *work, const struct strided *view, const char *name,
                                   struct type **out) {
  struct field field = {format_of_dtype(view->dtype), name, {NULL, 0}, ARROW_FLAG_NULLABLE};
  char format[32], settings[64];
  if (dtype_equal(view->dtype, DTYPE_BOOL)) {
    const bool as_bytes = work->options.flags & COLXCHG_FLAG_BOOL8;
    field.format = as_bytes ? "c" : "b";
    if (as_bytes) TRY(metadata_for_extension(work, BOOL8_EXTENSION, "", &field.metadata));
  } else if (!field.format) {
    snprintf(format, sizeof format, "w:%" PRId64, view->element_size);
    snprintf(settings, sizeof settings, "{\"code\":%d,\"bits\":%d,\"lanes\":%d}", view->dtype.code,
             view->dtype.bits, view->dtype.lanes);
    field.format = format;
    TRY(metadata_for_extension(work, DTYPE_EXTENSION, settings, &field.metadata));
  }
  return type_new(work, field, 0, NULL, NULL, out);
}

colxchg_status tensor_type_metadata(struct work *work, const struct strided *view, const int *order,
                                    struct text *out) {
  enum { LONGEST_AXIS = 24 };
  char settings[LONGEST_AXIS * (COLXCHG_MAX_RANK + 2)], *at = stpcpy(settings, "{\"shape\":[");
  const int axes = view->rank - 1;
  int places[COLXCHG_MAX_RANK] = {0};
  bool permuted = false;
  for (int i = 0; i < axes; i++) {
    const int axis = order ? order[i] : i + 1;
    if (view->shape[axis] > INT32_MAX)
      return FAIL(work->error, COLXCHG_UNSUPPORTED,
                  "shape[%d] is %" PRId64 ", and Arrow's tensors stop at 2^31 - 1; reshape it",
                  axis, view->shape[axis]);
    places[axis - 1] = i;
    permuted |= axis != i + 1;
    at += snprintf(at, LONGEST_AXIS, "%s%" PRId64, i ? "," : "", view->shape[axis]);
  }
  for (int i = 0; permuted && i < axes; i++)
    at += snprintf(at, LONGEST_AXIS, "%s%d", i ? "," : "],\"permutation\":[", places[i]);
  snprintf(at, LONGEST_AXIS, "]}");
  return metadata_for_extension(work, TENSOR_EXTENSION, settings, out);
}

colxchg_status tensor_type_write(struct work *work, const struct strided *view, const int *order,
                                 struct type **out) {
  if (view->rank <= 1) return write_values(work, view, "", out);
  int64_t size = 1;
  for (int axis = 1; axis < view->rank; axis++) size *= view->shape[axis];
  if (size > INT32_MAX)
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "a row has %" PRId64
                " elements, and Arrow's fixed-size lists stop at 2^31 - 1; reshape it to more rows",
                size);
  char format[32];
  struct field field = {format, "", {NULL, 0}, ARROW_FLAG_NULLABLE};
  struct type *values = NULL;
  snprintf(format, sizeof format, "+w:%" PRId64, size);
  TRY(write_values(work, view, "item", &values));
  if (view->rank > 2) TRY(tensor_type_metadata(work, view, order, &field.metadata));
  return type_new(work, field, 1, &values, NULL, out);
}
