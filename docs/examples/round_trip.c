/* Takes a transposed tensor to Arrow and back, on the GPU if there is one, and checks the result.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <colxchg/colxchg.h>
#include <dlpack/dlpack.h>

enum { ROWS = 262144, COLUMNS = 128, RUNS = 10 };

static colxchg_error error;

static void check(colxchg_status status) {
  if (status == COLXCHG_OK) return;
  fprintf(stderr, "%s: %s\n", colxchg_status_name(status), error.message);
  exit(1);
}

static double seconds(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

int main(void) {
  int32_t gpus = 0;
  if (colxchg_device_count(COLXCHG_DEVICE_CUDA, &gpus, &error)) printf("(%s)\n", error.message);
  const colxchg_options on_device = {
      .size = sizeof on_device, .device = {gpus ? COLXCHG_DEVICE_CUDA : COLXCHG_DEVICE_CPU, 0}};
  const colxchg_options on_cpu = {.size = sizeof on_cpu, .device = {COLXCHG_DEVICE_CPU, 0}};

  /* A column-major matrix, as a tensor library would hand it over. */
  int32_t *numbers = malloc(sizeof *numbers * ROWS * COLUMNS);
  if (!numbers) return 1;
  for (int32_t i = 0; i < ROWS * COLUMNS; i++) numbers[i] = i;
  int64_t stored[] = {COLUMNS, ROWS}, shape[] = {ROWS, COLUMNS}, strides[] = {1, ROWS};
  const colxchg_view view = {
      numbers, {COLXCHG_DEVICE_CPU, 0}, 2, {COLXCHG_DTYPE_INT, 32, 1}, stored};
  colxchg_column *storage = NULL, *matrix = NULL, *lists = NULL;
  DLManagedTensorVersioned *tensor = NULL;
  check(colxchg_from_view(&view, free, numbers, &on_device, &storage, &error));
  check(colxchg_to_dlpack_v1(storage, NULL, &tensor, &error));
  tensor->dl_tensor.shape = shape;
  tensor->dl_tensor.strides = strides;
  check(colxchg_from_dlpack(tensor, NULL, &matrix, &error));
  printf("tensor of %d x %d int32, column-major, on the %s\n", ROWS, COLUMNS, gpus ? "GPU" : "CPU");

  /* To Arrow. The first runs also compile the kernel and obtain the memory. */
  colxchg_explanation why;
  check(colxchg_column_explain(matrix, COLXCHG_EXPORT_ARROW_DEVICE, NULL, &why, &error));
  double best = 1e9;
  for (int run = 0; run < RUNS; run++) {
    struct ArrowSchema schema;
    struct ArrowDeviceArray array;
    colxchg_column_release(lists);
    const double start = seconds();
    check(colxchg_to_arrow_device(matrix, NULL, &schema, &array, &error));
    check(colxchg_from_arrow_device(&schema, &array, NULL, &lists, &error));
    check(colxchg_column_wait(lists, &on_cpu, &error));
    const double elapsed = seconds() - start;
    if (elapsed < best) best = elapsed;
    schema.release(&schema);
  }
  printf("to Arrow (%s): %s: %s\n", colxchg_column_format(lists), why.reason ? "copied" : "shared",
         why.message);
  printf("  %.2f ms, %.1f GB/s read and written\n", best * 1e3,
         2e-9 * sizeof *numbers * ROWS * COLUMNS / best);

  /* Back to DLPack, and then to the host to look at it. */
  check(colxchg_to_dlpack_v1(lists, NULL, &tensor, &error));
  printf("back to DLPack: %s\n",
         tensor->flags & DLPACK_FLAG_BITMASK_IS_COPIED ? "copied" : "shared");
  colxchg_column *result = NULL;
  check(colxchg_from_dlpack(tensor, &on_cpu, &result, &error));
  const int32_t *values = colxchg_column_view(result)->data;
  int wrong = 0;
  for (int32_t i = 0; i < ROWS * COLUMNS; i++)
    wrong += values[i] != i % COLUMNS * ROWS + i / COLUMNS;
  printf("%d of %d values wrong\n", wrong, ROWS * COLUMNS);

  colxchg_column_release(result);
  colxchg_column_release(lists);
  colxchg_column_release(matrix);
  colxchg_column_release(storage);
  return wrong != 0;
}
