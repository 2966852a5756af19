/* Maps the row function of dimuon_row.h over a column, in a host loop. Built as a shared library,
 * it serves any runtime that holds a column. On a GPU, colxchg_column_map_rows takes the text of
 * that header and does the same. */
#include <stdio.h>

#include <colxchg/colxchg.h>

#include "dimuon_row.h"

/* The masses, on the CPU. `error` must not be NULL. */
colxchg_status dimuon_masses(colxchg_column *events, colxchg_column **out, colxchg_error *error) {
  const colxchg_options on_host = {.size = sizeof on_host, .device = {COLXCHG_DEVICE_CPU, 0}};
  const colxchg_dtype float32 = {COLXCHG_DTYPE_FLOAT, 32, 1};
  colxchg_lookup *lookup = NULL;
  colxchg_column *masses = NULL;
  void *values = NULL, *validity = NULL;
  colxchg_status status = colxchg_lookup_from_column(events, &on_host, &lookup, error);
  if (!status)
    status = colxchg_lookup_allocate(lookup, float32, NULL, &masses, &values, &validity, error);

  int32_t fault = COLXCHG_FAULT_NONE;
  if (!status) {
    const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
    memset(validity, 0, (size_t)(rows.length + 7) / 8);
    for (int64_t row = 0; row < rows.length && !fault; row++) {
      float mass = 0;
      if (map_row(colxchg_at(rows, row), &mass)) ((uint8_t *)validity)[row / 8] |= 1 << row % 8;
      ((float *)values)[row] = mass;
    }
  }
  if (fault) {
    snprintf(error->message, sizeof error->message, "the row function met the fault %d", fault);
    colxchg_column_release(masses);
    status = COLXCHG_INVALID;
  }
  colxchg_lookup_release(lookup);
  if (!status) *out = masses;
  return status;
}
