/* Chooses where a program runs, and how its tables and its output get there and back. */
#include "run/program.h"

#include <string.h>

#include "copy/copy.h"
#include "copy/staging.h"
#include "core/integer.h"
#include "core/threads.h"
#include "device/access.h"

enum { TABLE_ALIGNMENT = 16 };

colxchg_status program_run(struct work *work, colxchg_device device,
                           const struct program *program) {
  if (!device_is_cpu(device))
    return kernel_launch(work, &program->gpu.kernel, program->gpu.blocks, program->gpu.shared_bytes,
                         (void *[]){program->gpu.task});
  threads_run(program->host.blocks, program->host.bytes, program->host.block,
              program->host.context);
  return COLXCHG_OK;
}

colxchg_status program_upload(struct work *work, colxchg_device device, int count,
                              const struct program_table *tables) {
  int64_t size = 0;
  char *pinned = NULL, *uploaded = NULL;
  if (device_is_cpu(device)) return COLXCHG_OK;
  for (int i = 0; i < count; i++)
    if (*(char **)tables[i].member) size += round_up(larger(tables[i].size, 1), TABLE_ALIGNMENT);
  if (size == 0) return COLXCHG_OK;
  TRY(work_scratch(work, COLXCHG_DEVICE_CUDA_HOST, size, &pinned));
  TRY(work_scratch(work, COLXCHG_DEVICE_CUDA, size, &uploaded));
  for (int64_t i = 0, at = 0; i < count; i++) {
    char **member = (char **)tables[i].member;
    if (!*member) continue;
    memcpy(pinned + at, *member, (size_t)tables[i].size);
    *member = uploaded + at;
    at += round_up(larger(tables[i].size, 1), TABLE_ALIGNMENT);
  }
  return work_transfer(work, uploaded, pinned, size);
}

colxchg_status program_download(struct work *work, colxchg_device device, void *table,
                                const void *member, int64_t size) {
  return table == member ? COLXCHG_OK : work_transfer_now(work, device, table, member, size);
}

colxchg_status program_scratch(struct work *work, colxchg_device device, int64_t size, char **out) {
  return work_scratch(work, device_is_cpu(device) ? COLXCHG_DEVICE_CPU : COLXCHG_DEVICE_CUDA, size,
                      out);
}

struct filling {
  struct work *work;
  const struct strided *output;
  row_maker *make;
  void *context;
  int64_t window_rows, row_length;
  char *scratch; /* a window on the GPU, for a download */
};

static struct strided output_rows(const struct filling *filling, int64_t index) {
  struct strided rows = *filling->output;
  const int64_t first = index * filling->window_rows;
  rows.data += first * rows.strides[0] * rows.element_size;
  rows.shape[0] = smaller(filling->window_rows, rows.shape[0] - first);
  rows.count = rows.shape[0] * filling->row_length;
  return rows;
}

/* The same rows in a window, where they are dense in the output's order. */
static struct strided window_rows(const struct filling *filling, int64_t index, char *window) {
  struct strided rows = output_rows(filling, index);
  const bool by_columns = rows.rank == 2 && magnitude(rows.strides[1]) > magnitude(rows.strides[0]);
  rows.data = rows.base = window;
  rows.device = DEVICE_CPU;
  rows.strides[0] = by_columns ? 1 : filling->row_length;
  rows.strides[1] = by_columns ? rows.shape[0] : 1;
  return rows;
}

static colxchg_status make_window(void *context, int64_t index, char *window) {
  const struct filling *filling = context;
  const struct strided rows = window_rows(filling, index, window);
  return filling->make(filling->context, index * filling->window_rows, &rows);
}

static colxchg_status place_window(void *context, int64_t index, char *window) {
  const struct filling *filling = context;
  const struct strided to = output_rows(filling, index), from = window_rows(filling, index, window);
  return copy_views(filling->work, &to, &from);
}

static colxchg_status upload_window(void *context, int64_t index, char *window) {
  const struct filling *filling = context;
  const struct strided to = output_rows(filling, index);
  if (strided_is_dense(&to))
    return work_transfer(filling->work, to.data, window, to.count * to.element_size);
  struct strided from = window_rows(filling, index, window);
  from.device = (colxchg_device){COLXCHG_DEVICE_CUDA_HOST, filling->work->queue.id};
  return copy_views(filling->work, &to, &from);
}

static colxchg_status download_window(void *context, int64_t index, char *window) {
  const struct filling *filling = context;
  TRY(make_window(context, index, filling->scratch));
  return work_transfer(filling->work, window, filling->scratch,
                       output_rows(filling, index).count * filling->output->element_size);
}

colxchg_status program_fill(struct work *work, colxchg_device device, const struct strided *output,
                            row_maker *make, void *context) {
  if (device_is_cpu(device) == device_is_cpu(output->device)) return make(context, 0, output);
  struct filling filling = {work, output, make, context,
                            .row_length = output->rank == 2 ? output->shape[1] : 1};
  const int64_t rows = output->shape[0], row_size = filling.row_length * output->element_size;
  filling.window_rows = larger(staging_window_size(rows * row_size) / row_size, 1);
  const int64_t windows = divide_up(rows, filling.window_rows),
                size = filling.window_rows * row_size;
  if (device_is_cpu(device) && !device_needs_host(output->device))
    return staging_upload(work,
                          &(struct staging){windows, size, make_window, upload_window, &filling});
  TRY(program_scratch(work, device, size, &filling.scratch));
  if (!device_is_cpu(device))
    return staging_download(
        work, &(struct staging){windows, size, place_window, download_window, &filling});
  /* Transfers to a device that runs no programs block, so one window is enough. */
  for (int64_t index = 0; index < windows; index++) {
    TRY(make_window(&filling, index, filling.scratch));
    TRY(place_window(&filling, index, filling.scratch));
  }
  return COLXCHG_OK;
}
