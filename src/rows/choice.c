/* Checks indices, and finds the chunk of each. */
#include "rows/choice.h"

#include "copy/copy.h"
#include "core/integer.h"
#include "move/move.h"
#include "run/program.h"
#include "run/taker.h"

/* With more chunks than this and than picks, the chunks that no pick touches are left out. That
 * takes the picks on the host. */
enum { FEW_CHUNKS = 64 };

static colxchg_status refuse_index(struct work *work, const struct choice *choice,
                                   int64_t position) {
  const struct integers *indices = &choice->indices;
  uint8_t bytes[sizeof(int64_t)];
  TRY(work_transfer_now(work, indices->tensor->device, bytes,
                        indices->data + position * indices->stride, indices->width));
  const int64_t index = integer_at(bytes, 0, indices->width, indices->is_signed);
  const bool is_negative = indices->is_signed && index < 0;
  return FAIL(work->error, COLXCHG_OUT_OF_RANGE,
              "the index %s%" PRIu64 " at position %" PRId64
              " is out of range; the column has %" PRId64 " rows",
              is_negative ? "-" : "", is_negative ? 0 - (uint64_t)index : (uint64_t)index, position,
              choice->rows);
}

colxchg_status choice_verdict(struct work *work, const struct choice *choice) {
  if (choice->checked) TRY(choice->checked->backend->wait(NULL, choice->checked, work->error));
  return choice->fault && *choice->fault != INT64_MAX ? refuse_index(work, choice, *choice->fault)
                                                      : COLXCHG_OK;
}

static colxchg_status drop_untouched_chunks(struct work *work, int32_t *chunks,
                                            struct choice *choice) {
  const colxchg_column *column = choice->column;
  int32_t *places = work_temporary(work, column->chunk_count, sizeof *places), count = 0;
  struct array **touched = work_temporary(work, choice->picks.count + 1, sizeof(struct array *));
  if (!places || !touched) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t pick = 0; pick < choice->picks.count; pick++) places[chunks[pick]] = 1;
  /* They keep their order, which decides that of a merged dictionary. */
  places[0] |= choice->picks.count == 0;
  for (int64_t i = 0; i < column->chunk_count; i++)
    if (places[i]) touched[places[i] = count++] = column->chunks[i];
  for (int64_t pick = 0; pick < choice->picks.count; pick++) chunks[pick] = places[chunks[pick]];
  return column_of_chunks(work, column->type, column->device, count, touched, &choice->column);
}

/* One buffer is read once, so its picks may as well be the caller's indices. */
static bool reads_indices_in_place(const struct choice *choice, colxchg_device device) {
  const colxchg_column *column = choice->column;
  const struct integers *indices = &choice->indices;
  const bool is_narrowest = indices->width == sizeof(int32_t) || choice->rows > INT32_MAX;
  return device_is_cpu(device) == device_is_cpu(column->device) && column->chunk_count <= 1 &&
         (!column->type || column->type->nodes <= 2 || is_narrowest) && indices->is_signed &&
         indices->width >= (int32_t)sizeof(int32_t) && indices->stride == indices->width &&
         (uintptr_t)indices->data % indices->width == 0;
}

/* Runs the check on `device`. Unless the picks are set, it also writes them. */
static colxchg_status resolve(struct work *work, colxchg_device device, struct choice *choice,
                              int64_t *out_size) {
  const colxchg_column *column = choice->column;
  const struct integers *indices = &choice->indices;
  const int64_t count = choice->picks.count;
  struct taker *taker = NULL;
  struct take_task task = {TAKE_RESOLVE,
                           indices->width,
                           choice->picks,
                           .items = count,
                           .stride = indices->stride,
                           .length = column->chunk_count,
                           .is_signed = indices->is_signed,
                           .start_width = choice->rows > INT32_MAX ? 8 : 4};
  TRY(taker_new(work, device, &taker));
  TRY(taker_report(taker, 1, &task.fault));
  if (!choice->picks.starts) {
    if (!multiply_within_limit(count, task.start_width + (int64_t)sizeof(int32_t), out_size))
      return FAIL(work->error, COLXCHG_OUT_OF_MEMORY,
                  "the places of %" PRId64 " rows take 2^60 bytes or more; take fewer", count);
    const int64_t starts_size = count * task.start_width;
    *out_size = starts_size + (column->chunk_count > 1 ? count * (int64_t)sizeof(int32_t) : 0);
    TRY(program_scratch(work, device, *out_size, (char **)&task.starts));
    if (column->chunk_count > 1) {
      task.chunks = (int32_t *)(task.starts + starts_size);
      TRY(taker_table(taker, column->ends, column->chunk_count * (int64_t)sizeof(int64_t),
                      &task.table));
    }
    choice->picks =
        (struct picks){count, task.starts, .chunks = task.chunks, .width = task.start_width};
  }
  choice->fault = task.fault;
  TRY(taker_add(taker, task, &(struct take_source){.values = indices->data, .limit = choice->rows},
                1));
  TRY(taker_run(taker));
  if (device_is_cpu(device)) return choice_verdict(work, choice);
  return indices->tensor ? work_record(work, &work->queue, &choice->checked) : COLXCHG_OK;
}

static colxchg_status upload(struct work *work, int64_t size, struct picks *picks) {
  const colxchg_device gpu = {COLXCHG_DEVICE_CUDA, work->queue.id};
  char *copy = NULL;
  TRY(program_scratch(work, gpu, size, &copy));
  TRY(copy_plain(work, copy, gpu, (const char *)picks->starts, DEVICE_CPU, size));
  if (picks->chunks)
    picks->chunks = (int32_t *)(copy + ((const uint8_t *)picks->chunks - picks->starts));
  picks->starts = (uint8_t *)copy;
  return COLXCHG_OK;
}

static bool is_sparse(const colxchg_column *column, int64_t count) {
  return column->chunk_count > larger(count, FEW_CHUNKS);
}

static colxchg_status open_indices(struct work *work, colxchg_column *indices,
                                   colxchg_device *device, struct choice *choice) {
  struct integers *opened = &choice->indices;
  if (!device_is_cuda(indices->device)) *device = DEVICE_CPU;
  if (work->queue.backend)
    TRY(move_within_reach(work, &indices, (colxchg_device){COLXCHG_DEVICE_CUDA, work->queue.id}));
  TRY(integers_open(work, indices, *device, 1, "indices", opened));
  if (opened->is_bool && opened->count != choice->rows)
    return FAIL(work->error, COLXCHG_OUT_OF_RANGE,
                "the mask has %" PRId64 " entries and the column %" PRId64 " rows; make them equal",
                opened->count, choice->rows);
  if (opened->is_bool) TRY(integers_of_mask(work, opened));
  if (opened->count && choice->rows == 0) return refuse_index(work, choice, 0);
  if (is_sparse(choice->column, opened->count) && !device_is_cpu(*device))
    TRY(integers_open(work, opened->tensor, *device = DEVICE_CPU, 1, "indices", opened));
  choice->picks = (struct picks){opened->count};
  if (reads_indices_in_place(choice, *device))
    choice->picks =
        (struct picks){opened->count, opened->data, .limit = choice->rows, .width = opened->width};
  return COLXCHG_OK;
}

colxchg_status choice_make(struct work *work, colxchg_column *column,
                           const struct selection *selection, struct choice *out) {
  const bool on_gpu = !device_is_cpu(column->device);
  colxchg_device device =
      on_gpu ? (colxchg_device){COLXCHG_DEVICE_CUDA, work->queue.id} : DEVICE_CPU;
  int64_t size = 0;
  *out = (struct choice){column,
                         {selection->count, .first = selection->start, .step = selection->step},
                         column->length};
  if (selection->indices) TRY(open_indices(work, selection->indices, &device, out));
  if (!selection->indices && column->chunk_count <= 1) return COLXCHG_OK;
  if ((out->is_deferred = selection->may_defer && on_gpu && out->picks.limit)) return COLXCHG_OK;
  const bool drops_chunks = is_sparse(column, out->picks.count);
  if (drops_chunks) device = DEVICE_CPU;
  if (out->picks.count) TRY(resolve(work, device, out, &size));
  if (drops_chunks) TRY(drop_untouched_chunks(work, (int32_t *)out->picks.chunks, out));
  return on_gpu && device_is_cpu(device) && size ? upload(work, size, &out->picks) : COLXCHG_OK;
}
