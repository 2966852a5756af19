/* A row of any type, as bytes. Floats count by their bits. */
#include "column/row_bytes.h"

#include <string.h>

static colxchg_status append(struct vector *bytes, const void *data, int64_t size,
                             colxchg_error *error) {
  void *added = vector_grow(bytes, 1, size, error);
  if (!added) return COLXCHG_OUT_OF_MEMORY;
  if (size) memcpy(added, data, (size_t)size);
  return COLXCHG_OK;
}

static colxchg_status encode_string(const uint8_t *data, int64_t start, int64_t size,
                                    struct vector *bytes, colxchg_error *error) {
  TRY(append(bytes, &size, sizeof size, error));
  return size ? append(bytes, data + start, size, error) : COLXCHG_OK;
}

static colxchg_status encode_list(const struct type *type, const struct array *array, int64_t start,
                                  int64_t size, struct vector *bytes, colxchg_error *error) {
  TRY(append(bytes, &size, sizeof size, error));
  for (int64_t i = 0; i < size; i++)
    TRY(value_encode(type->children[0], array->branches[0], start + i, bytes, error));
  return COLXCHG_OK;
}

colxchg_status value_encode(const struct type *type, const struct array *array, int64_t row,
                            struct vector *bytes, colxchg_error *error) {
  const int64_t slot = array->offset + row;
  const int32_t width = (int32_t)type->format.width;
  const enum layout layout = type->format.layout;
  const uint8_t *const *buffers = (const uint8_t *const *)array->buffers;
  const bool valid = layout != LAYOUT_NULL && valid_at(array_validity(type, array), slot);
  if (valid && type->dictionary)
    return value_encode(type->dictionary, array->branches[0],
                        (int64_t)unsigned_at(buffers[1], slot, width), bytes, error);
  TRY(append(bytes, &valid, sizeof valid, error));
  if (!valid) return COLXCHG_OK;
  switch (layout) {
  case LAYOUT_BOOL: return append(bytes, &(bool){bit_at(buffers[1], slot)}, sizeof(bool), error);
  case LAYOUT_FIXED: return encode_string(buffers[1], slot * width, width, bytes, error);
  case LAYOUT_BINARY:
  case LAYOUT_LIST: {
    const int64_t start = signed_at(buffers[1], slot, width),
                  size = signed_at(buffers[1], slot + 1, width) - start;
    return layout == LAYOUT_LIST ? encode_list(type, array, start, size, bytes, error)
                                 : encode_string(buffers[2], start, size, bytes, error);
  }
  case LAYOUT_VIEW: {
    const int64_t size = view_word(buffers[1], slot, VIEW_LENGTH);
    if (size <= VIEW_INLINE)
      return encode_string(buffers[1], (slot + 1) * VIEW_SIZE - VIEW_INLINE, size, bytes, error);
    return encode_string(buffers[2 + view_word(buffers[1], slot, VIEW_BUFFER)],
                         view_word(buffers[1], slot, VIEW_OFFSET), size, bytes, error);
  }
  case LAYOUT_LIST_VIEW:
    return encode_list(type, array, signed_at(buffers[1], slot, width),
                       signed_at(buffers[2], slot, width), bytes, error);
  case LAYOUT_FIXED_LIST: return encode_list(type, array, slot * width, width, bytes, error);
  case LAYOUT_SPARSE_UNION:
  case LAYOUT_DENSE_UNION: {
    const int8_t child = type->child_of_id[buffers[0][slot]];
    TRY(append(bytes, &child, sizeof child, error));
    return value_encode(type->children[child], array->branches[child],
                        layout == LAYOUT_DENSE_UNION ? signed_at(buffers[1], slot, width) : slot,
                        bytes, error);
  }
  case LAYOUT_RUNS: {
    const struct array *ends = array->branches[0];
    const int32_t end_width = (int32_t)type->children[0]->format.width;
    const int64_t run = run_at((const uint8_t *)ends->buffers[1] + ends->offset * end_width,
                               ends->length, end_width, slot);
    return value_encode(type->children[1], array->branches[1], run, bytes, error);
  }
  default:
    for (int64_t i = 0; i < type->child_count; i++)
      TRY(value_encode(type->children[i], array->branches[i], slot, bytes, error));
    return COLXCHG_OK;
  }
}
