/* DLPack in. */
#include <dlpack/dlpack.h>
#include <string.h>

#include "dlpack/export.h"
#include "move/import.h"

_Static_assert(sizeof(colxchg_view) == sizeof(DLTensor) &&
                   offsetof(colxchg_view, device) == offsetof(DLTensor, device) &&
                   offsetof(colxchg_view, ndim) == offsetof(DLTensor, ndim) &&
                   offsetof(colxchg_view, dtype) == offsetof(DLTensor, dtype) &&
                   offsetof(colxchg_view, shape) == offsetof(DLTensor, shape) &&
                   offsetof(colxchg_view, strides) == offsetof(DLTensor, strides) &&
                   offsetof(colxchg_view, byte_offset) == offsetof(DLTensor, byte_offset),
               "a view is a DLTensor");

static colxchg_view view_of(const DLTensor *tensor) {
  colxchg_view view;
  memcpy(&view, tensor, sizeof view);
  return view;
}

static void delete_versioned(void *context) {
  DLManagedTensorVersioned *tensor = context;
  if (tensor->deleter) tensor->deleter(tensor);
}

static void delete_legacy(void *context) {
  DLManagedTensor *tensor = context;
  if (tensor->deleter) tensor->deleter(tensor);
}

colxchg_status colxchg_from_dlpack(struct DLManagedTensorVersioned *tensor,
                                   const colxchg_options *options, colxchg_column **out,
                                   colxchg_error *error) {
  REQUIRE(error, tensor);
  if (tensor->version.major != DLPACK_MAJOR_VERSION)
    return FAIL(
        error, COLXCHG_UNSUPPORTED,
        "tensor.version.major is %u; call the tensor's deleter, and ask the producer for DLPack %d",
        tensor->version.major, DLPACK_MAJOR_VERSION);
  /* A flag can change the layout, so an unknown one cannot be ignored. */
  const uint64_t unknown =
      tensor->flags & ~(DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED |
                        DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
  if (unknown)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "tensor.flags has the unknown bits %#" PRIx64
                "; ask the producer for DLPack %d.%d, or upgrade the library",
                unknown, DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  const colxchg_view view = view_of(&tensor->dl_tensor);
  return import_view(&view,
                     tensor->flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED ? VIEW_PADDED : 0,
                     tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY, "tensor",
                     owner_of_versioned(tensor), delete_versioned, tensor, options, out, error);
}

colxchg_status colxchg_from_dlpack_legacy(struct DLManagedTensor *tensor,
                                          const colxchg_options *options, colxchg_column **out,
                                          colxchg_error *error) {
  REQUIRE(error, tensor);
  const colxchg_view view = view_of(&tensor->dl_tensor);
  return import_view(&view, 0, true, "tensor", owner_of_legacy(tensor), delete_legacy, tensor,
                     options, out, error);
}
