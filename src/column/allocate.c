/* A tensor column of new memory. */
#include "column/column.h"

colxchg_status tensor_allocate(struct work *work, struct strided *view, colxchg_device device,
                               colxchg_column **out) {
  struct memory *memory = NULL;
  strided_make_dense(view);
  if (view->count)
    TRY(work_allocate(work, device, view->count * view->element_size, &memory));
  else
    TRY(work_wrap(work, device, 0, &memory));
  view->device = device;
  view->base = view->data = memory->data;
  return column_of_tensor(work, view, memory, false, out);
}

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
