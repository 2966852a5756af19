/* Runs the steps of kernels/padded.h, and allocates their results. */
#include "ragged/padding.h"

#include "core/integer.h"
#include "run/prefix_sum.h"
#include "run/program.h"

enum { BLOCK_BYTES = 256 << 10 }; /* that a host thread takes at once */

static void fill_cells(uint8_t *to, int64_t count, int32_t size, uint64_t fill) {
  if (fill == 0 || size == 1)
    memset(to, (int)(fill & UINT8_MAX), (size_t)(count * size));
  else
    for (int64_t i = 0; i < count; i++) integer_store(to + i * size, size, fill);
}

static void pad_row(const struct padded_task *task, int64_t row) {
  int64_t lead = 0;
  const struct padded_row found = padded_fit(task, row, true, &lead);
  const int32_t size = task->size;
  const int64_t padding = task->on_left ? 0 : found.length;
  uint8_t *to = task->padded + row * task->width * size, *mask = task->mask + row * task->width;
  if (found.validity || task->holds_bits) {
    for (int64_t i = 0; i < found.length; i++)
      mask[lead + i] = padded_put(task, &found, i, size, to + (lead + i) * size);
  } else if (found.length) {
    memcpy(to + lead * size, found.items + found.first * size, (size_t)(found.length * size));
    memset(mask + lead, 1, (size_t)found.length);
  }
  fill_cells(to + padding * size, task->width - found.length, size, task->fill);
  memset(mask + padding, 0, (size_t)(task->width - found.length));
}

static void run_block(void *context, int64_t block) {
  const struct padding *padding = context;
  const struct padded_task *task = &padding->task;
  const int64_t end = smaller((block + 1) * padding->block_items, task->items);
  for (int64_t item = block * padding->block_items; item < end; item++)
    if (task->step == PADDED_PAD)
      pad_row(task, item);
    else
      padded_item(task, item, 0, 1, task->size);
}

colxchg_status padding_run_step(struct padding *padding, int32_t step, int64_t count,
                                int64_t bytes) {
  struct padded_task *task = &padding->task;
  if (count == 0) return COLXCHG_OK;
  if (step == PADDED_MEASURE) {
    count = divide_up(count, PADDED_GROUP);
    bytes *= PADDED_GROUP;
  }
  task->step = step;
  task->items = count;
  padding->block_items = divide_up(BLOCK_BYTES, bytes);
  int64_t threads = step == PADDED_GATHER ? count * PADDED_LANES : count;
  if (step == PADDED_PAD)
    threads = divide_up(count * task->width, padded_vector_cells(task->size) * PADDED_VECTORS);
  const struct program program = {
      .host = {run_block, padding, divide_up(count, padding->block_items), count * bytes},
      .gpu = {
          {.family = KERNEL_PADDED, .word = task->size}, task, divide_up(threads, BLOCK_THREADS)}};
  return program_run(padding->work, padding->device, &program);
}

colxchg_status padding_set_dtype(struct padding *padding, colxchg_dtype dtype, int64_t size) {
  padding->dtype = dtype;
  padding->task.size = (int32_t)size;
  if (size == 1 || size == 2 || size == 4 || size == 8) return COLXCHG_OK;
  return FAIL(padding->work->error, COLXCHG_UNSUPPORTED,
              "items of dtype %s cannot be padded; cast them to one of 1, 2, 4 or 8 bytes",
              dtype_label(dtype).text);
}

colxchg_status padding_allocate(const struct padding *padding, colxchg_dtype dtype, int64_t rows,
                                int64_t width, colxchg_column **out) {
  struct strided view = {.dtype = dtype,
                         .rank = width < 0 ? 1 : 2,
                         .element_size = dtype.bits * dtype.lanes / 8,
                         .shape = {rows, width}};
  int64_t size = 0;
  if (dtype_equal(dtype, padding->dtype)) view.element_size = padding->task.size;
  if (!multiply_within_limit(rows, width < 0 ? 1 : width, &size) ||
      !multiply_within_limit(size, view.element_size, &size))
    return FAIL(padding->work->error, COLXCHG_UNSUPPORTED,
                "a result of shape %s is too large; take fewer rows, or a smaller width",
                shape_label(view.rank, view.shape).text);
  return tensor_allocate(padding->work, &view, padding->device, out);
}

colxchg_status padding_count_offsets(struct padding *padding, int32_t step, int64_t count,
                                     int64_t *out_total, colxchg_column **out) {
  TRY(padding_allocate(padding, dtype_integer(sizeof *out_total), count + 1, -1, out));
  int64_t *offsets = padding->task.offsets = (*out)->view.data;
  TRY(padding_run_step(padding, step, count, PADDED_PIECE));
  TRY(prefix_sum(padding->work, padding->device, offsets, count));
  return work_transfer_now(padding->work, padding->device, out_total, offsets + count,
                           sizeof *out_total);
}
