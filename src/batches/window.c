#include "batches/window.h"

#include "column/slice.h"
#include "core/integer.h"
#include "encoder/apply.h"
#include "rows/take.h"
#include "run/mapper.h"
#include "run/program.h"

/* The rows that are encoded at once in the search for a bad one. Padding more could take much
 * memory. */
enum { SEARCHED_ROWS = 4096 };

struct window *window_new(const colxchg_batches *batches, colxchg_error *error) {
  const int64_t count = colxchg_encoder_result_count(batches->encoder);
  struct window *window =
      heap_allocate(sizeof *window + (size_t)count * sizeof(colxchg_column *), error);
  if (!window) return NULL;
  window->references = 1;
  window->result_count = count;
  return window;
}

static colxchg_status encode_again(struct work *work, colxchg_encoder *encoder,
                                   enum outputs outputs, colxchg_column *table, int64_t first,
                                   int64_t rows, colxchg_device device) {
  colxchg_column **results = NULL;
  TRY(column_slice(work, table, first, rows, &table));
  return encoder_apply(work, encoder, outputs, table, device, &results);
}

/* An encoder counts the rows of what it is given. So after it has refused a value, it is given the
 * window's rows again, with their numbers in the source. */
static colxchg_status blame_row(struct work *failed, colxchg_status status,
                                colxchg_encoder *encoder, enum outputs outputs,
                                colxchg_column *table, const struct window *window) {
  if (status != COLXCHG_INVALID && status != COLXCHG_UNSUPPORTED && status != COLXCHG_HAS_NULLS)
    return status;
  const colxchg_options options = {.size = sizeof options, .stream = failed->queue.stream};
  const struct origin *origin = window->origins.items;
  for (int64_t first = 0; first < window->rows; first += origin++->rows)
    for (int64_t done = 0; done < origin->rows; done += SEARCHED_ROWS) {
      struct work work;
      TRY(work_begin(&work, &options, failed->error));
      work.background = true;
      work.first_row = origin->first_row + done;
      const colxchg_status found =
          work_end(&work, encode_again(&work, encoder, outputs, table, first + done,
                                       smaller(origin->rows - done, SEARCHED_ROWS),
                                       window_device(window->target)));
      if (found && origin->block != UNKNOWN)
        error_prefix(failed->error, "block %" PRId64, origin->block);
      TRY(found);
    }
  return status;
}

colxchg_status window_load(struct work *work, const colxchg_batches *batches, colxchg_column *table,
                           struct window *window) {
  colxchg_encoder *encoder = batches->encoder;
  const colxchg_device device = window_device(window->target);
  window->rows = table->length;
  if (encoder && encoder_has(encoder, DENSE_OUTPUTS)) {
    colxchg_column **results = NULL;
    const colxchg_status status =
        encoder_apply(work, encoder, DENSE_OUTPUTS, table, device, &results);
    if (status) return blame_row(work, status, encoder, DENSE_OUTPUTS, table, window);
    for (int64_t i = 0; i < window->result_count; i++)
      colxchg_column_retain(window->results[i] = results[i]);
  }
  if (encoder && !encoder_has(encoder, LIST_OUTPUTS)) return COLXCHG_OK;
  if (encoder) TRY(table_select(work, encoder, LIST_OUTPUTS, &table));
  TRY(column_move(work, table, device, MAY_SHARE, &table));
  colxchg_column_retain(window->table = table);
  return COLXCHG_OK;
}

static colxchg_status choose_rows(struct work *work, colxchg_device device,
                                  const struct shuffle *shuffle, struct picks *picks) {
  picks->width = shuffle->count > INT32_MAX ? sizeof(int64_t) : sizeof(int32_t);
  char *rows = NULL;
  TRY(program_scratch(work, device, picks->count * picks->width, &rows));
  picks->starts = (uint8_t *)rows;
  return map_run(work, device,
                 (struct map_task){MAP_SHUFFLED, picks->width, picks->count, (uint8_t *)rows,
                                   .base = picks->first, .shuffle = *shuffle});
}

static colxchg_status take_table(struct work *work, colxchg_column *table, struct picks picks,
                                 colxchg_column **out) {
  struct selection selection = {NULL, picks.first, 1, picks.count};
  if (picks.starts) {
    struct memory *borrowed = NULL;
    struct strided rows = strided_of_bytes((char *)picks.starts, table->device, picks.count);
    rows.dtype = (colxchg_dtype){COLXCHG_DTYPE_INT, (uint8_t)(8 * picks.width), 1};
    rows.element_size = picks.width;
    TRY(work_wrap(work, table->device, 0, &borrowed));
    TRY(column_of_tensor(work, &rows, borrowed, true, &selection.indices));
  }
  return column_take(work, table, &selection, (struct destination){table->device}, out);
}

colxchg_status window_gather(struct work *work, const colxchg_batches *batches,
                             const struct window *window, const struct shuffle *shuffle,
                             int64_t first, int64_t rows, colxchg_column **out) {
  const colxchg_device device = window_device(window->target);
  struct picks picks = {rows, .first = first, .step = 1};
  colxchg_column **lists = NULL;
  if (shuffle) TRY(choose_rows(work, device, shuffle, &picks));
  if (window->table) TRY(take_table(work, window->table, picks, out));
  if (window->table && batches->encoder) {
    const colxchg_status status =
        encoder_apply(work, batches->encoder, LIST_OUTPUTS, *out, device, &lists);
    if (status)
      return blame_row(work, status, batches->encoder, LIST_OUTPUTS, window->table, window);
  }
  for (int64_t i = 0; i < window->result_count; i++) {
    if (lists) out[i] = lists[i];
    if (window->results[i]) TRY(tensor_take(work, window->results[i], picks, device, &out[i]));
  }
  for (int64_t i = 0; i < larger(window->result_count, 1); i++)
    TRY(column_move(work, out[i], window->target, MAY_SHARE, &out[i]));
  return COLXCHG_OK;
}
