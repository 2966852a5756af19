/* The copies that staging makes are temporaries, which the policy does not govern. It sees those
 * that the operation itself makes, and any change of device. */
#include "column/stage.h"

#include "column/move.h"
#include "column/usm.h"
#include "copy/copy.h"
#include "core/integer.h"

/* The results are only passing through, so they do not come from the caller's allocator. */
static colxchg_status run_on_host(struct work *work, struct stage stage, colxchg_column *column,
                                  colxchg_column **out) {
  const colxchg_options options = work->options;
  work->options.device = DEVICE_CPU;
  work->options.allocator = NULL;
  const colxchg_status status = stage.run(work, column, DEVICE_CPU, stage.context, out);
  work->options = options;
  return status;
}

colxchg_status stage_in_place(struct work *work, struct stage stage, enum mirror_extent extent,
                              colxchg_column *column, colxchg_column **out) {
  const colxchg_device device = column->device;
  if (!device_is_oneapi(device)) return stage.run(work, column, device, stage.context, out);
  const int32_t policy = work->options.copy;
  const bool copied = work->copied;
  const colxchg_status status = stage.run(work, column, device, stage.context, out);
  if (!status || !work->wants_host) return status;
  work->wants_host = false;
  work->options.copy = policy;
  work->copied = copied;
  struct mirror *mirror = NULL;
  TRY(mirror_new(work, extent, &column, &mirror));
  TRY(run_on_host(work, stage, column, out));
  for (int i = 0; i < stage.result_count; i++) TRY(mirror_restore(work, mirror, device, &out[i]));
  return COLXCHG_OK;
}

/* Such a tensor goes as it is, and so keeps the order of its axes. */
static bool fills_its_block(const colxchg_column *column) {
  struct strided view;
  if (column->type || !device_is_cpu(column->memory->device) || !column->memory->data) return false;
  column_strided(column, &view);
  return round_up(view.count * view.element_size, BLOCK_ALIGNMENT) == column->memory->size &&
         strided_span(&view) == view.count * view.element_size;
}

/* Any result is a copy, and so a tensor is writable. */
static colxchg_status send(struct work *work, colxchg_device target, colxchg_column **column) {
  if (!fills_its_block(*column)) return column_move(work, *column, target, false, column);
  TRY(mirror_restore(work, NULL, target, column));
  (*column)->read_only = false;
  return COLXCHG_OK;
}

/* Nothing may go on pointing into a mirror, and that is what the policy "always" sees to. */
static colxchg_status run_copying(struct work *work, struct stage stage, colxchg_column *column,
                                  colxchg_device target, colxchg_column **out) {
  const int32_t policy = work->options.copy;
  work->options.copy = COLXCHG_COPY_ALWAYS;
  work->copied = false;
  const colxchg_status status = stage.run(work, column, target, stage.context, out);
  work->options.copy = policy;
  work->copied = true;
  return status;
}

colxchg_status stage_to(struct work *work, struct stage stage, colxchg_column *column,
                        colxchg_device target, colxchg_column **out) {
  const bool from_usm = device_is_oneapi(column->device), to_usm = device_is_oneapi(target);
  if (!from_usm && !to_usm) return stage.run(work, column, target, stage.context, out);
  if (column_serves_as(work, column, target)) {
    if (to_usm) return stage_in_place(work, stage, MIRROR_ROWS, column, out);
    TRY(column_relabel(work, column, target, &column));
    return stage.run(work, column, target, stage.context, out);
  }
  bool needed = false;
  struct mirror *mirror = NULL;
  TRY(move_announce(work, column, target, &needed));
  if (from_usm) TRY(mirror_new(work, MIRROR_ROWS, &column, &mirror));
  if (!to_usm) return run_copying(work, stage, column, target, out);
  TRY(run_on_host(work, stage, column, out));
  for (int i = 0; i < stage.result_count; i++) TRY(send(work, target, &out[i]));
  return COLXCHG_OK;
}

colxchg_status stage_into(struct work *work, struct stage stage, colxchg_column *column,
                          colxchg_column **into, colxchg_column **out) {
  colxchg_column *destination = *into;
  if (!device_is_oneapi(destination->device))
    return stage_to(work, stage, column, destination->device, out);
  struct strided usm, host;
  struct memory *borrowed = NULL;
  column_strided(destination, &usm);
  column_strided(destination, &host);
  strided_make_dense(&host);
  host.device = DEVICE_CPU;
  TRY(work_scratch(work, COLXCHG_DEVICE_CPU, host.count * host.element_size, &host.data));
  TRY(work_wrap(work, DEVICE_CPU, 0, &borrowed));
  TRY(column_of_tensor(work, &host, borrowed, false, into));
  TRY(stage_to(work, stage, column, DEVICE_CPU, out));
  *out = *into = destination;
  TRY(work_write(work, destination->memory, DEVICE_CPU));
  return copy_views(work, &usm, &host);
}
