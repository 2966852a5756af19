/* Maps the row function of muon_pairs_row.h over a column, in a host loop. On a GPU,
 * colxchg_column_map_rows_nested takes the text of that header and does the same. */
#include <stdio.h>

#include <colxchg/colxchg.h>

#include "muon_pairs_row.h"

static colxchg_status run_pass(const colxchg_lookup *lookup, const colxchg_results *results,
                               colxchg_error *error) {
  int32_t fault = COLXCHG_FAULT_NONE;
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  for (int64_t row = 0; row < rows.length && !fault; row++) {
    colxchg_writer writer;
    map_row(colxchg_at(rows, row),
            colxchg_begin_row(&writer, colxchg_results_table(results), row, &fault));
    colxchg_end_row(&writer);
  }
  if (!fault) return COLXCHG_OK;
  snprintf(error->message, sizeof error->message, "the row function met the fault %d", fault);
  return COLXCHG_INVALID;
}

/* The masses, on the CPU. `schema` is that of a list of float32. `error` must not be NULL. */
colxchg_status pair_masses(colxchg_column *events, const struct ArrowSchema *schema,
                           colxchg_column **out, colxchg_error *error) {
  const colxchg_options on_host = {.size = sizeof on_host, .device = {COLXCHG_DEVICE_CPU, 0}};
  colxchg_lookup *lookup = NULL;
  colxchg_results *results = NULL;
  colxchg_status status = colxchg_lookup_from_column(events, &on_host, &lookup, error);
  if (!status) status = colxchg_results_new(lookup, schema, NULL, &results, error);
  if (!status) status = run_pass(lookup, results, error); /* counts */
  if (!status) status = colxchg_results_allocate(results, NULL, NULL, error);
  if (!status) status = run_pass(lookup, results, error); /* writes */
  if (!status) status = colxchg_results_finish(results, NULL, NULL, out, error);
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
  return status;
}
