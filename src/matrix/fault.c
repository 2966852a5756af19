/* The errors of a matrix's cells. */
#include "matrix/reading.h"

static colxchg_status refuse_for_encoder(const struct matrix_plan *plan, int32_t field, int64_t row,
                                         int64_t loss) {
  colxchg_error *error = plan->work->error;
  const struct path *path = &plan->fields[field].path;
  if (loss & LOSS_TYPE)
    return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                   "it was learnt as %s, and row %" PRId64
                   " has another kind of value; read or cast it as it was then",
                   reading_role_name(plan->readings[field].role), row);
  if (loss & LOSS_INDEX)
    return FAIL_AT(error, path, COLXCHG_INVALID,
                   "row %" PRId64 " reaches outside its dictionary or its bytes; fix the data at "
                   "its producer",
                   row);
  if (loss & LOSS_CATEGORY)
    return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                   "row %" PRId64 " has a value that is not among its categories; set `unknown` to "
                   "the cell for such values%s",
                   row,
                   plan->readings[field].role == COLXCHG_VALUES_NUMBERS &&
                           !plan->readings[field].nan_is_null
                       ? ", or `nan_is_null` if it is NaN"
                       : "");
  return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                 "row %" PRId64 " has a number that %s cannot hold exactly; %s, or allow \"round\"",
                 row, dtype_label(plan->dtype).text,
                 cell_is_float(plan->task.target) ? "normalize it, choose a wider dtype"
                                                  : "give it a nearer offset");
}

colxchg_status matrix_refuse_cell(const struct matrix_plan *plan, int32_t field, int64_t row,
                                  int64_t loss) {
  colxchg_error *error = plan->work->error;
  const struct path *path = &plan->fields[field].path;
  row += plan->work->first_row;
  const bool nan_is_null = plan->readings ? plan->readings[field].nan_is_null : plan->nan_is_null;
  if (loss & LOSS_NULL)
    return FAIL_AT(error, path, COLXCHG_HAS_NULLS, "row %" PRId64 " is null%s; give a fill", row,
                   plan->root    ? " or holds a null"
                   : nan_is_null ? " or NaN"
                                 : "");
  if (plan->readings && (loss & ~(LOSS_RANGE | LOSS_FRACTION)))
    return refuse_for_encoder(plan, field, row, loss);
  if (loss & LOSS_CODE)
    return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                   "the category code of row %" PRId64
                   " is outside the range that %s holds exactly; choose a wider dtype",
                   row, dtype_label(plan->dtype).text);
  if (loss & LOSS_INDEX)
    return FAIL_AT(error, path, COLXCHG_INVALID,
                   "the index in row %" PRId64
                   " lies outside the dictionary; fix the data at its producer",
                   row);
  if (loss & LOSS_CATEGORY)
    return FAIL_AT(
        error, path, COLXCHG_UNSUPPORTED,
        "row %" PRId64 " is not among the given categories; add it, or allow \"unknown\"", row);
  return FAIL_AT(error, path, COLXCHG_UNSUPPORTED,
                 "row %" PRId64 " %s %s; choose another dtype, or allow \"%s\"", row,
                 loss & LOSS_TIME    ? "is a time too large to be exact in"
                 : loss & LOSS_RANGE ? "is outside the range of"
                                     : "has a fraction, which would be lost in",
                 dtype_label(plan->dtype).text,
                 loss & LOSS_TIME    ? "time"
                 : loss & LOSS_RANGE ? "range"
                                     : "fraction");
}

colxchg_status matrix_find_fault(const struct matrix_plan *plan, int64_t *out) {
  const int64_t *fault = plan->task.fault;
  if (fault && fault != &plan->fault && plan->work->busy) TRY(work_synchronize(plan->work));
  *out = fault ? *fault : INT64_MAX;
  return COLXCHG_OK;
}

colxchg_status matrix_check(const struct matrix_plan *plan) {
  int64_t fault = 0;
  TRY(matrix_find_fault(plan, &fault));
  if (fault == INT64_MAX) return COLXCHG_OK;
  const int64_t cell = fault / LOSS_LIMIT, columns = plan->task.column_count;
  const colxchg_status status = matrix_refuse_cell(plan, plan->task.columns[cell % columns].field,
                                                   cell / columns, fault % LOSS_LIMIT);
  if (plan->is_tensor && columns > 1)
    error_prefix(plan->work->error, "column %" PRId64, cell % columns);
  return status;
}
