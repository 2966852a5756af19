/* Counts the nulls that a column's producer did not. */
#include "check/check.h"
#include "move/operation.h"

static colxchg_status count_nulls(struct work *work, colxchg_column *column,
                                  struct destination destination, void *context,
                                  colxchg_column **out) {
  (void)out;
  int64_t *count = context;
  *count = 0;
  struct scanner *scanner = NULL;
  int64_t tickets = 0;
  for (int64_t i = 0; i < column->chunk_count; i++) {
    const struct array *chunk = column->chunks[i];
    if (chunk->null_count != NULLS_UNKNOWN) {
      *count += chunk->null_count;
      continue;
    }
    if (!scanner) {
      TRY(column_read(work, column));
      TRY(scanner_new(work, destination.device, &scanner));
    }
    TRY(check_nulls(scanner, chunk, 0, chunk->length, &tickets));
  }
  if (!scanner) return COLXCHG_OK;
  TRY(scanner_run(scanner));
  for (int64_t ticket = 0; ticket <= tickets; ticket++)
    *count += scanner_result(scanner, ticket)->count;
  return COLXCHG_OK;
}

static enum reads count_reads(struct work *work, const colxchg_column *column, enum intent intent,
                              const void *context) {
  (void)work, (void)intent, (void)context;
  for (int64_t i = 0; i < column->chunk_count; i++)
    if (column->chunks[i]->null_count == NULLS_UNKNOWN) return READS_BITMAPS;
  return READS_NOTHING;
}

colxchg_status colxchg_column_null_count(colxchg_column *column, const colxchg_options *options,
                                         int64_t *out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  struct work work;
  int64_t count = 0;
  TRY(work_begin(&work, options, error));
  TRY(work_end(&work,
               operation_run_in_place(&work, (struct operation){count_nulls, count_reads, &count},
                                      column, NULL)));
  *out = count;
  return COLXCHG_OK;
}
