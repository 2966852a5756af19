/* Compiles a caller's row function, and runs it over a column on a GPU. */
#include "arrow/schema.h"
#include "core/integer.h"
#include "jit/kernel.h"
#include "kernels/prelude.h"
#include "kernels/rows.h"
#include "run/program.h"
#include "udf/lookup.h"
#include "udf/results.h"

static colxchg_status report(uint64_t fault, colxchg_error *error) {
  static const char *const causes[COLXCHG_FAULT_KINDS] = {
      [COLXCHG_FAULT_INDEX] = "an index is out of range",
      [COLXCHG_FAULT_CORRUPT] = "an offset, a size or an index in the column is corrupt",
      [COLXCHG_FAULT_NULL] = "a null was read as a value; test it with colxchg_is_null",
      [COLXCHG_FAULT_TYPE] = "an accessor does not suit the type of its item or slot",
      [COLXCHG_FAULT_VERSION] = "the lookup has another version",
      [COLXCHG_FAULT_ORDER] =
          "it added to a list after a later one had begun, or its two runs differed"};
  if (fault == UINT64_MAX) return COLXCHG_OK;
  const char *cause = causes[fault % COLXCHG_FAULT_KINDS];
  return FAIL(error, COLXCHG_INVALID, "the row function failed at row %" PRIu64 ": %s",
              fault / COLXCHG_FAULT_KINDS, cause ? cause : "it set a fault of its own");
}

struct mapping {
  struct work *work;
  const char *source;
  struct kernel_key key;
  struct type *type;
  struct colxchg_rows_task task;
  uint64_t fault;
};

static colxchg_status launch(struct mapping *mapping, int64_t rows) {
  if (rows == 0) return COLXCHG_OK;
  return kernel_launch_source(mapping->work, &mapping->key, mapping->source,
                              divide_up(rows, BLOCK_THREADS), 0, (void *[]){&mapping->task});
}

static colxchg_status check_faults(struct mapping *mapping, colxchg_device device) {
  TRY(program_download(mapping->work, device, &mapping->fault, mapping->task.fault,
                       sizeof mapping->fault));
  return report(mapping->fault, mapping->work->error);
}

static colxchg_status map_numbers(struct mapping *mapping, colxchg_device device, int64_t rows,
                                  struct array **out) {
  TRY(result_allocate(mapping->work, mapping->type, device, rows, out));
  mapping->task.values = (void *)(*out)->buffers[1];
  mapping->task.validity = (uint32_t *)(*out)->buffers[0];
  return launch(mapping, rows);
}

static colxchg_status map_nested(struct mapping *mapping, colxchg_device device, int64_t rows,
                                 struct array **out) {
  colxchg_results *results = NULL;
  TRY(results_new(mapping->work, mapping->type, device, rows, &results));
  mapping->task.values = (void *)colxchg_results_table(results);
  if (results->host->level_count > 1) TRY(launch(mapping, rows));
  TRY(results_allocate(mapping->work, results, NULL));
  TRY(launch(mapping, rows));
  if (results->has_text) TRY(check_faults(mapping, device));
  return results_finish(mapping->work, results, NULL, out);
}

/* With a schema, the dtype is all zero. */
static colxchg_status map_rows(struct work *work, colxchg_column *column, const char *source,
                               colxchg_dtype dtype, const struct ArrowSchema *schema,
                               colxchg_column **out) {
  const colxchg_device device = column_target(work, column);
  if (!device_is_cuda(device))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "source is compiled only for CUDA, and the column is on %s; set options.device, or "
                "loop over a lookup with <colxchg/lookup.h>",
                device_label(device).text);
  struct mapping mapping = {work,
                            source,
                            {KERNEL_ROWS, .word = dtype.bits / 8, .variant = dtype.code},
                            .fault = UINT64_MAX};
  TRY(schema ? schema_import(work, schema, &mapping.type)
             : result_type(work, dtype, &mapping.type));
  TRY(lookup_arrange(work, column, device, false, &column));
  TRY(work_bind(work, device, device));
  TRY(kernel_prepare_source(work, &mapping.key, source));

  struct array **results = work_temporary(work, column->chunk_count, sizeof(struct array *));
  if (!results) return COLXCHG_OUT_OF_MEMORY;
  mapping.task.fault = &mapping.fault;
  TRY(program_upload(work, device, 1,
                     &(struct program_table){&mapping.task.fault, sizeof mapping.fault}));
  for (int64_t i = 0; i < column->chunk_count;
       mapping.task.first_row += column->chunks[i++]->length) {
    colxchg_lookup *lookup = NULL;
    TRY(lookup_of_chunk(work, column, column->chunks[i], &lookup));
    mapping.task.table = colxchg_lookup_table(lookup);
    TRY((schema ? map_nested : map_numbers)(&mapping, device, column->chunks[i]->length,
                                            &results[i]));
  }
  TRY(check_faults(&mapping, device));
  return column_of_chunks(work, mapping.type, device, column->chunk_count, results, out);
}

static colxchg_status run(colxchg_column *column, const char *source, colxchg_dtype dtype,
                          const struct ArrowSchema *schema, const colxchg_options *options,
                          colxchg_column **out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, source);
  REQUIRE(error, out);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = map_rows(&work, column, source, dtype, schema, &result);
  return column_deliver(&work, status, result, out);
}

colxchg_status colxchg_column_map_rows(colxchg_column *column, const char *source,
                                       colxchg_dtype dtype, const colxchg_options *options,
                                       colxchg_column **out, colxchg_error *error) {
  return run(column, source, dtype, NULL, options, out, error);
}

colxchg_status colxchg_column_map_rows_nested(colxchg_column *column, const char *source,
                                              const struct ArrowSchema *schema,
                                              const colxchg_options *options, colxchg_column **out,
                                              colxchg_error *error) {
  REQUIRE(error, schema);
  return run(column, source, (colxchg_dtype){0}, schema, options, out, error);
}
