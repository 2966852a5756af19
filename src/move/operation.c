/* The copies on the way through the host are temporaries, which the copy policy does not govern. It
 * sees those that the operation itself makes, and any change of device. */
#include "move/operation.h"

#include "column/usm_kinds.h"
#include "copy/copy.h"
#include "core/integer.h"

static colxchg_status run_on_host(struct work *work, struct operation operation,
                                  colxchg_column *column, enum intent intent,
                                  colxchg_column **out) {
  const bool was_on_mirror = work->on_mirror;
  work->on_mirror = true;
  const colxchg_status status =
      operation.run(work, column, (struct destination){DEVICE_CPU, intent}, operation.context, out);
  work->on_mirror = was_on_mirror;
  return status;
}

/* No runtime is needed, and nothing is transferred, unless the operation reads. */
static colxchg_status via_host_in_place(struct work *work, struct operation operation,
                                        colxchg_column *column, enum intent intent,
                                        colxchg_column **out) {
  const colxchg_device device = column->device;
  enum reads reads = work_refuses_copies(work) ? READS_NOTHING : READS_ROWS;
  if (operation.reads) reads = operation.reads(work, column, intent, operation.context);
  if (reads == READS_NOTHING)
    return operation.run(work, column, (struct destination){device, intent}, operation.context,
                         out);
  struct mirror *mirror = NULL;
  TRY(mirror_new(work, reads, &column, &mirror));
  TRY(run_on_host(work, operation, column, intent, out));
  for (int i = 0; i < operation.result_count; i++)
    TRY(mirror_restore(work, mirror, device, &out[i]));
  return COLXCHG_OK;
}

/* A tensor that fills its allocation is uploaded whole, which keeps the order of its axes. */
static bool fills_its_block(const colxchg_column *column) {
  struct strided view;
  if (column->type || !device_is_cpu(column->memory->device) || !column->memory->data) return false;
  column_strided(column, &view);
  return round_up(view.count * view.element_size, BLOCK_ALIGNMENT) == column->memory->size &&
         strided_span(&view) == view.count * view.element_size;
}

/* Any result is a copy, and so a tensor is writable. */
static colxchg_status send(struct work *work, colxchg_device target, colxchg_column **column) {
  if (!fills_its_block(*column)) return column_move(work, *column, target, MAY_SHARE, column);
  TRY(mirror_restore(work, NULL, target, column));
  (*column)->read_only = false;
  return COLXCHG_OK;
}

static colxchg_status via_host(struct work *work, struct operation operation,
                               colxchg_column *column, struct destination destination,
                               colxchg_column **out) {
  const colxchg_device target = destination.device;
  if (column_serves_as(work, column, target)) {
    if (device_needs_host(target))
      return via_host_in_place(work, operation, column, destination.intent, out);
    TRY(column_relabel(work, column, target, &column));
    return operation.run(work, column, destination, operation.context, out);
  }
  bool needed = false;
  struct mirror *mirror = NULL;
  TRY(move_announce(work, column, target, destination.intent, &needed));
  if (device_needs_host(column->device)) TRY(mirror_new(work, READS_ROWS, &column, &mirror));
  /* No result may go on pointing into the mirror. */
  if (!device_needs_host(target))
    return operation.run(work, column, (struct destination){target, MUST_COPY}, operation.context,
                         out);
  TRY(run_on_host(work, operation, column, destination.intent & MUST_COPY ? ROW_MAJOR : MAY_SHARE,
                  out));
  for (int i = 0; i < operation.result_count; i++) TRY(send(work, target, &out[i]));
  return COLXCHG_OK;
}

colxchg_status operation_run(struct work *work, struct operation operation, colxchg_column *column,
                             struct destination destination, colxchg_column **out) {
  return device_needs_host(column->device) || device_needs_host(destination.device)
             ? via_host(work, operation, column, destination, out)
             : operation.run(work, column, destination, operation.context, out);
}

colxchg_status operation_run_in_place(struct work *work, struct operation operation,
                                      colxchg_column *column, colxchg_column **out) {
  return device_needs_host(column->device)
             ? via_host_in_place(work, operation, column, MAY_SHARE, out)
             : operation.run(work, column, (struct destination){column->device}, operation.context,
                             out);
}

colxchg_status operation_run_into(struct work *work, struct operation operation,
                                  colxchg_column *column, colxchg_column **into,
                                  colxchg_column **out) {
  colxchg_column *destination = *into;
  if (!device_needs_host(destination->device))
    return operation_run(work, operation, column, (struct destination){destination->device}, out);
  struct strided usm, host;
  struct memory *borrowed = NULL;
  column_strided(destination, &usm);
  column_strided(destination, &host);
  strided_make_dense(&host);
  host.device = DEVICE_CPU;
  TRY(work_scratch(work, COLXCHG_DEVICE_CPU, host.count * host.element_size, &host.data));
  TRY(work_wrap(work, DEVICE_CPU, 0, &borrowed));
  TRY(column_of_tensor(work, &host, borrowed, false, into));
  TRY(operation_run(work, operation, column, (struct destination){DEVICE_CPU}, out));
  *out = *into = destination;
  TRY(work_write(work, destination->memory, DEVICE_CPU));
  return copy_views(work, &usm, &host);
}
