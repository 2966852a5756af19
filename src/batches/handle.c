#include "batches/handle.h"

#include "encoder/tables.h"

colxchg_status batches_project(struct work *work, const colxchg_batches *batches,
                               colxchg_column **table) {
  return batches->encoder ? table_select(work, batches->encoder, ALL_OUTPUTS, table) : COLXCHG_OK;
}

void window_release(struct window *window) {
  if (!window || !reference_drop(&window->references)) return;
  for (int64_t i = 0; i < window->result_count; i++) colxchg_column_release(window->results[i]);
  colxchg_column_release(window->table);
  vector_free(&window->origins);
  heap_free(window);
}

colxchg_status batches_check_range(const char *name, int64_t value, int64_t least, int64_t most,
                                   colxchg_error *error) {
  if (least <= value && value <= most) return COLXCHG_OK;
  return FAIL(error, COLXCHG_INVALID, "%s is %" PRId64 "; it must be %" PRId64 " to %" PRId64, name,
              value, least, most);
}
