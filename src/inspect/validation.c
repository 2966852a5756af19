/* Validates a column where it lies. */
#include "check/validate.h"
#include "move/operation.h"

static colxchg_status validate_column(struct work *work, colxchg_column *column,
                                      struct destination destination, void *context,
                                      colxchg_column **out) {
  (void)context, (void)out;
  /* Import has checked all that can be checked of a tensor. */
  if (!column->type) return COLXCHG_OK;
  TRY(column_read(work, column));
  const struct path root = path_of_root(column->type);
  return validate_chunks(work, column->type, &root, destination.device, column->chunk_count,
                         column->chunks);
}

static enum reads validation_reads(struct work *work, const colxchg_column *column,
                                   enum intent intent, const void *context) {
  (void)work, (void)intent, (void)context;
  return column->type ? READS_EVERYTHING : READS_NOTHING;
}

colxchg_status colxchg_column_validate(colxchg_column *column, const colxchg_options *options,
                                       colxchg_error *error) {
  REQUIRE(error, column);
  struct work work;
  TRY(work_begin(&work, options, error));
  return work_end(
      &work, operation_run_in_place(&work, (struct operation){validate_column, validation_reads},
                                    column, NULL));
}
