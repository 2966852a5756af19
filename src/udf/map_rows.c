/* Compiles a caller's row function, and runs it over a column on a GPU. */
#include "core/integer.h"
#include "jit/kernel.h"
#include "kernels/prelude.h"
#include "kernels/rows.h"
#include "run/program.h"
#include "udf/lookup.h"

static colxchg_status report(uint64_t fault, colxchg_error *error) {
  static const char *const causes[COLXCHG_FAULT_KINDS] = {
      [COLXCHG_FAULT_INDEX] = "an index is out of range",
      [COLXCHG_FAULT_CORRUPT] = "an offset, a size or an index in the column is corrupt",
      [COLXCHG_FAULT_NULL] = "a null was read as a value; test it with colxchg_is_null",
      [COLXCHG_FAULT_TYPE] = "an accessor does not suit the type of its item",
      [COLXCHG_FAULT_VERSION] = "the lookup has another version"};
  if (fault == UINT64_MAX) return COLXCHG_OK;
  const char *cause = causes[fault % COLXCHG_FAULT_KINDS];
  return FAIL(error, COLXCHG_INVALID, "the row function failed at row %" PRIu64 ": %s",
              fault / COLXCHG_FAULT_KINDS, cause ? cause : "it set a fault of its own");
}

static colxchg_status map_rows(struct work *work, colxchg_column *column, const char *source,
                               colxchg_dtype dtype, colxchg_column **out) {
  const colxchg_device device = column_target(work, column);
  if (!device_is_cuda(device))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "source is compiled only for CUDA, and the column is on %s; set options.device, or "
                "loop over a lookup with <colxchg/lookup.h>",
                device_label(device).text);
  struct type *type = NULL;
  TRY(result_type(work, dtype, &type));
  TRY(lookup_arrange(work, column, device, false, &column));
  TRY(work_bind(work, device, device));
  const struct kernel_key key = {KERNEL_ROWS, .word = dtype.bits / 8, .variant = dtype.code};
  TRY(kernel_prepare_source(work, &key, source));

  struct array **results = work_temporary(work, column->chunk_count, sizeof(struct array *));
  if (!results) return COLXCHG_OUT_OF_MEMORY;
  uint64_t fault = UINT64_MAX, *device_fault = &fault;
  TRY(program_upload(work, device, 1, &(struct program_table){&device_fault, sizeof fault}));
  for (int64_t i = 0, row = 0; i < column->chunk_count; row += column->chunks[i++]->length) {
    const int64_t length = column->chunks[i]->length;
    colxchg_lookup *lookup = NULL;
    TRY(lookup_of_chunk(work, column, column->chunks[i], &lookup));
    TRY(result_allocate(work, type, device, length, &results[i]));
    struct colxchg_rows_task task = {colxchg_lookup_table(lookup), (void *)results[i]->buffers[1],
                                     (uint32_t *)results[i]->buffers[0], device_fault, row};
    if (length)
      TRY(kernel_launch_source(work, &key, source, divide_up(length, BLOCK_THREADS), 0,
                               (void *[]){&task}));
  }
  TRY(program_download(work, device, &fault, device_fault, sizeof fault));
  TRY(report(fault, work->error));
  return column_of_chunks(work, type, device, column->chunk_count, results, out);
}

colxchg_status colxchg_column_map_rows(colxchg_column *column, const char *source,
                                       colxchg_dtype dtype, const colxchg_options *options,
                                       colxchg_column **out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, source);
  REQUIRE(error, out);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = map_rows(&work, column, source, dtype, &result);
  return column_deliver(&work, status, result, out);
}
