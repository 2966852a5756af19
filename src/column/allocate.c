/* A tensor column of new memory. */
#include "column/move.h"

colxchg_status colxchg_column_allocate(const colxchg_view *prototype,
                                       const colxchg_options *options, colxchg_column **out,
                                       colxchg_error *error) {
  REQUIRE(error, prototype);
  REQUIRE(error, out);
  const colxchg_view dense = {.device = prototype->device,
                              .ndim = prototype->ndim,
                              .dtype = prototype->dtype,
                              .shape = prototype->shape};
  struct strided view;
  struct work work;
  colxchg_column *result = NULL;
  TRY(strided_from_view(&dense, VIEW_NO_DATA, "prototype", &view, error));
  TRY(work_begin(&work, options, error));
  const colxchg_status status = tensor_allocate(
      &work, &view, work.options.device.type ? work.options.device : view.device, &result);
  return column_deliver(&work, status, result, out);
}
