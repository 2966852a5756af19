/* Arrow's types as tensors, and tensors as Arrow's types. */
#include "convert/tensor_type.h"

#include <stdio.h>

#include "convert/json.h"
#include "core/integer.h"

static const char TENSOR_EXTENSION[] = "arrow.fixed_shape_tensor",
                  BOOL8_EXTENSION[] = "arrow.bool8", DTYPE_EXTENSION[] = "colxchg.dlpack_dtype";

static colxchg_status bad_settings(struct extension extension, const char *rule,
                                   colxchg_error *error) {
  return FAIL(
      error, COLXCHG_INVALID,
      "the metadata of its extension %.*s is '%.*s'; it must be JSON with %s, within the limits of "
      "%d levels and %d axes",
      (int)extension.name.size, extension.name.data, (int)smaller(extension.settings.size, 200),
      extension.settings.size ? extension.settings.data : "", rule, JSON_DEEPEST, COLXCHG_MAX_RANK);
}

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

static colxchg_status read_list(const struct type *type, struct tensor_type *out,
                                colxchg_error *error) {
  const struct extension extension = metadata_extension(type->field.metadata);
  const int64_t size = type->format.layout == LAYOUT_FIXED_LIST ? type->format.width : 0;
  if (!text_equals(extension.name, text_of(TENSOR_EXTENSION)))
    return add_axes(out, 1, &size, NULL, error);

  struct json_member members[] = {{.key = "shape", .is_list = true},
                                  {.key = "permutation", .is_list = true}};
  const struct json_member *shape = &members[0], *permutation = &members[1];
  bool good = type->format.layout == LAYOUT_FIXED_LIST &&
              json_read(extension.settings, members, 2) && shape->found &&
              (permutation->count == 0 || permutation->count == shape->count);
  int64_t product = 1;
  uint64_t seen = 0;
  for (int i = 0; good && i < shape->count; i++)
    good = multiply_within_limit(product, shape->values[i], &product);
  for (int i = 0; good && i < permutation->count; i++) {
    good = permutation->values[i] < shape->count && !(seen >> permutation->values[i] & 1);
    if (good) seen |= UINT64_C(1) << permutation->values[i];
  }
  if (!good || product != size)
    return bad_settings(extension,
                        "a \"shape\" whose product is the size of a fixed-size list, and perhaps a "
                        "\"permutation\" of its axes",
                        error);
  return add_axes(out, shape->count, shape->values, permutation->count ? permutation->values : NULL,
                  error);
}

static colxchg_status read_dtype_extension(const struct type *type, struct extension extension,
                                           struct tensor_type *out, colxchg_error *error) {
  if (type->format.layout != LAYOUT_FIXED)
    return FAIL(
        error, COLXCHG_UNSUPPORTED,
        "its extension %s is stored as \"%.80s\"; cast the storage back to fixed-size binary",
        DTYPE_EXTENSION, type->field.format);
  struct json_member members[] = {{.key = "code"}, {.key = "bits"}, {.key = "lanes"}};
  bool good = json_read(extension.settings, members, 3);
  for (int i = 0; i < 3; i++)
    good = good && members[i].found && members[i].values[0] <= (i < 2 ? UINT8_MAX : UINT16_MAX);
  out->dtype = (colxchg_dtype){(uint8_t)members[0].values[0], (uint8_t)members[1].values[0],
                               (uint16_t)members[2].values[0]};
  /* Only the width tells whether narrow lanes are padded to bytes. */
  const bool padded = type->format.width == out->dtype.lanes;
  if (good) TRY(dtype_check(out->dtype, padded, &out->element_size, error));
  if (good && out->element_size == type->format.width) return COLXCHG_OK;
  return bad_settings(
      extension, "the \"code\", \"bits\" and \"lanes\" of a dtype as wide as its fixed-size binary",
      error);
}

static colxchg_status read_values(const struct type *type, struct tensor_type *out,
                                  colxchg_error *error) {
  const struct extension extension = metadata_extension(type->field.metadata);
  const struct format *format = &type->format;
  if (type->dictionary)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "a dictionary has no tensor form; take its parts (codes, values), or decode it");
  if (text_equals(extension.name, text_of(DTYPE_EXTENSION)))
    return read_dtype_extension(type, extension, out, error);
  const bool is_bool =
      format->layout == LAYOUT_BOOL || (text_equals(extension.name, text_of(BOOL8_EXTENSION)) &&
                                        format->is_integer && format->width == 1);
  out->dtype = is_bool ? DTYPE_BOOL : format->dtype;
  out->element_size = out->dtype.bits / 8;
  if (out->dtype.bits) return COLXCHG_OK;
  return FAIL(error, COLXCHG_UNSUPPORTED,
              "the %s type \"%.80s\" has no tensor form; take its children or its parts (offsets, "
              "values, codes, validity), or cast it",
              format->is_map ? "map" : layouts[format->layout].name, type->field.format);
}

colxchg_status tensor_type_read(const struct type *type, struct tensor_type *out,
                                colxchg_error *error) {
  out->rank = 1;
  out->permutation[0] = 0;
  out->paths[0] = path_of_root(type);
  for (out->depth = 0;; out->depth++) {
    const struct path *path = &out->paths[out->depth];
    out->levels[out->depth] = type;
    out->first_axes[out->depth] = out->rank;
    if (layouts[type->format.layout].children != 1 || type->format.is_map)
      return path_blame(path, read_values(type, out, error), error);
    TRY(path_blame(path, read_list(type, out, error), error));
    out->paths[out->depth + 1] = path_of_branch(path, type, 0);
    type = type->children[0];
  }
}

colxchg_status tensor_type_read_row(const struct type *type, struct tensor_type *out,
                                    colxchg_error *error) {
  for (out->rank = 0; type->format.layout == LAYOUT_FIXED_LIST; type = type->children[0])
    TRY(read_list(type, out, error));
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

static colxchg_status write_tensor_metadata(struct work *work, const struct strided *view,
                                            const int *order, struct text *out) {
  enum { LONGEST_AXIS = 24 };
  char settings[LONGEST_AXIS * (COLXCHG_MAX_RANK + 2)], *at = settings;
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
    at += snprintf(at, LONGEST_AXIS, "%s%" PRId64, i ? "," : "{\"shape\":[", view->shape[axis]);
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
  if (view->rank > 2) TRY(write_tensor_metadata(work, view, order, &field.metadata));
  return type_new(work, field, 1, &values, NULL, out);
}
