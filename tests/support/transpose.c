/* A checked transpose. */
#include "transpose.h"

#include "core/error.h"

colxchg_view square_at(void *data, colxchg_device device, bool transposed) {
  static const int64_t shape[] = {TRANSPOSE_SIDE, TRANSPOSE_SIDE},
                       strides[2][2] = {{TRANSPOSE_SIDE, 1}, {1, TRANSPOSE_SIDE}};
  return (colxchg_view){data, device, 2, INT32, shape, strides[transposed]};
}

colxchg_status transpose_on(colxchg_device device, colxchg_error *cause) {
  int32_t values[TRANSPOSE_COUNT];
  for (int i = 0; i < TRANSPOSE_COUNT; i++) values[i] = i;
  const colxchg_view host = square_at(values, CPU, false);
  const colxchg_options *copied = OPTIONS(.device = device, .copy = COLXCHG_COPY_ALWAYS);
  colxchg_column *source = NULL, *result = NULL;
  TRY(colxchg_from_view(&host, NULL, NULL, copied, &source, cause));
  const colxchg_view turned = square_at(colxchg_column_view(source)->data, device, true);
  colxchg_status status = colxchg_from_view(&turned, NULL, NULL, copied, &result, cause);
  if (!status) status = colxchg_copy(&host, colxchg_column_view(result), NULL, cause);
  colxchg_column_release(result);
  colxchg_column_release(source);
  TRY(status);
  for (int i = 0; i < TRANSPOSE_COUNT; i++)
    if (values[i] != i % TRANSPOSE_SIDE * TRANSPOSE_SIDE + i / TRANSPOSE_SIDE)
      return FAIL(cause, COLXCHG_INVALID, "element %d of the transpose is %d", i, values[i]);
  return COLXCHG_OK;
}
