/* Checking strided views. Neither ABI gives the size of an allocation, so bounds cannot be. */
#include "core/strided.h"

#include <stdio.h>

#include "core/integer.h"

static colxchg_status read_shape(const colxchg_view *view, const char *field, struct strided *out,
                                 colxchg_error *error) {
  if (view->ndim < 0 || view->ndim > COLXCHG_MAX_RANK)
    return FAIL(error, COLXCHG_INVALID, "%s.ndim is %d; it must be 0 to %d", field, view->ndim,
                COLXCHG_MAX_RANK);
  if (view->ndim > 0 && !view->shape)
    return FAIL(error, COLXCHG_INVALID, "%s.shape is NULL; pass %d extents", field, view->ndim);
  out->rank = view->ndim;
  /* An empty shape must not overflow either, since its strides are products of the rest. */
  int64_t bytes = out->element_size;
  for (int axis = 0; axis < out->rank; axis++) {
    const int64_t extent = out->shape[axis] = view->shape[axis];
    if (extent < 0)
      return FAIL(error, COLXCHG_INVALID, "%s.shape[%d] is %" PRId64 "; it must not be negative",
                  field, axis, extent);
    if (!multiply_within_limit(bytes, larger(extent, 1), &bytes))
      return FAIL(error, COLXCHG_INVALID,
                  "%s.shape %s overflows; a tensor must be under 2^60 bytes", field,
                  shape_label(view->ndim, view->shape).text);
  }
  strided_make_dense(out);
  return COLXCHG_OK;
}

static colxchg_status read_strides(const colxchg_view *view, const char *field, struct strided *out,
                                   colxchg_error *error) {
  int64_t below = 0, above = out->element_size;
  for (int axis = 0; axis < out->rank; axis++) {
    /* The stride of a single element means nothing, and producers send any value. */
    if (out->shape[axis] == 1) continue;
    if (view->strides) out->strides[axis] = view->strides[axis];
    int64_t reach = 0;
    if (!multiply_within_limit(out->strides[axis], (out->shape[axis] - 1) * out->element_size,
                               &reach) ||
        below + above + magnitude(reach) >= SIZE_LIMIT)
      return FAIL(error, COLXCHG_INVALID,
                  "%s.strides[%d] overflows; a tensor must span under 2^60 bytes", field, axis);
    *(reach < 0 ? &below : &above) += magnitude(reach);
  }
  uintptr_t first = 0, end = 0;
  if (__builtin_add_overflow((uintptr_t)view->data, view->byte_offset, &first) ||
      __builtin_add_overflow(first, (uintptr_t)above, &end) ||
      (view->data && first < (uintptr_t)below))
    return FAIL(
        error, COLXCHG_INVALID,
        "%s.byte_offset and %s.strides reach outside the address space; check them against %s.data",
        field, field, field);
  out->data = (char *)first;
  return COLXCHG_OK;
}

colxchg_status strided_from_view(const colxchg_view *view, int flags, const char *field,
                                 struct strided *out, colxchg_error *error) {
  TRY(device_check(view->device.type, view->device.id, field, &out->device, error));
  const colxchg_status status =
      dtype_check(view->dtype, flags & VIEW_PADDED, &out->element_size, error);
  if (status) {
    error_prefix(error, "%s", field);
    return status;
  }
  out->dtype = view->dtype;
  out->data = NULL;
  out->base = view->data;
  TRY(read_shape(view, field, out, error));
  if (out->count == 0) return COLXCHG_OK;
  if (!view->data && !(flags & VIEW_NO_DATA))
    return FAIL(error, COLXCHG_INVALID,
                "%s.data is NULL; only a tensor with no elements may lack memory", field);
  return read_strides(view, field, out, error);
}

void strided_make_dense(struct strided *view) {
  int64_t stride = 1;
  view->count = 1;
  for (int axis = view->rank - 1; axis >= 0; axis--) {
    view->strides[axis] = stride;
    stride *= larger(view->shape[axis], 1);
    view->count *= view->shape[axis];
  }
}

bool strided_is_dense(const struct strided *view) {
  int64_t stride = 1;
  for (int axis = view->rank - 1; axis >= 0 && view->count; axis--) {
    if (view->shape[axis] != 1 && view->strides[axis] != stride) return false;
    stride *= view->shape[axis];
  }
  return true;
}

char *strided_lowest(const struct strided *view) {
  char *lowest = view->data;
  for (int axis = 0; view->count && axis < view->rank; axis++)
    lowest += smaller(view->strides[axis], 0) * (view->shape[axis] - 1) * view->element_size;
  return lowest;
}

int64_t strided_span(const struct strided *view) {
  if (view->count == 0) return 0;
  int64_t elements = 1;
  for (int axis = 0; axis < view->rank; axis++)
    elements += (view->shape[axis] - 1) * magnitude(view->strides[axis]);
  return elements * view->element_size;
}

struct shape_label shape_label(int rank, const int64_t *values) {
  enum { LONGEST_ITEM = 28 };
  struct shape_label label = {"("};
  size_t used = 1;
  int axis = 0;
  for (; axis < rank && used + LONGEST_ITEM < sizeof label.text; axis++)
    used += (size_t)snprintf(label.text + used, LONGEST_ITEM, "%s%" PRId64, axis ? ", " : "",
                             values[axis]);
  snprintf(label.text + used, sizeof label.text - used, "%s", axis < rank ? "...)" : ")");
  return label;
}

struct strided strided_of_bytes(void *data, colxchg_device device, int64_t size) {
  return (struct strided){.data = data,
                          .device = device,
                          .dtype = DTYPE_BYTE,
                          .rank = 1,
                          .element_size = 1,
                          .count = size,
                          .shape = {size},
                          .strides = {1}};
}
