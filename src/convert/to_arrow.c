/* From the tensor form to the Arrow form. */
#include "convert/to_arrow.h"

#include "column/builder.h"
#include "column/usm_kinds.h"
#include "core/integer.h"
#include "move/operation.h"
#include "run/mapper.h"
#include "type/tensor_type.h"

static bool becomes_bits(const struct work *work, const struct strided *view) {
  return dtype_equal(view->dtype, DTYPE_BOOL) && !(work->options.flags & COLXCHG_FLAG_BOOL8);
}

/* Whether the rows are adjacent, and each is a dense permutation; if so, finds its order. */
static bool find_row_order(const struct strided *view, int *order) {
  const int axes = view->rank - 1;
  for (int i = 0; i < axes; i++) order[i] = i + 1;
  if (strided_is_dense(view)) return true;
  for (int i = 1; i < axes; i++) {
    int place = i;
    for (; place > 0 && view->strides[order[place - 1]] < view->strides[i + 1]; place--)
      order[place] = order[place - 1];
    order[place] = i + 1;
  }
  int64_t stride = 1;
  for (int i = axes - 1; i >= -1; i--) {
    const int axis = i < 0 ? 0 : order[i];
    if (view->shape[axis] != 1 && view->strides[axis] != stride) return false;
    stride *= view->shape[axis];
  }
  return true;
}

/* Any copy is row-major, so only a shared tensor has a permutation. */
static colxchg_status choose_type(struct work *work, const colxchg_column *column,
                                  const struct strided *view, colxchg_device target,
                                  enum intent intent, bool *shareable, struct type **out) {
  int order[COLXCHG_MAX_RANK] = {0};
  *shareable = find_row_order(view, order);
  const bool shared = *shareable && !becomes_bits(work, view) &&
                      column_serves_as(work, column, target) && !(intent & MUST_COPY);
  return tensor_type_write(work, view, shared ? order : NULL, out);
}

colxchg_status column_arrow_type(struct work *work, colxchg_column *column, colxchg_device target,
                                 struct type **out) {
  *out = column->type;
  if (*out) return COLXCHG_OK;
  struct strided view;
  bool shareable = false;
  column_strided(column, &view);
  return choose_type(work, column, &view, target, policy_intent(work), &shareable, out);
}

static colxchg_status pack_bools(struct work *work, const colxchg_column *bytes, int64_t count,
                                 struct memory **out) {
  TRY(column_read(work, bytes));
  TRY(work_allocate(work, bytes->device, divide_up(count, 8), out));
  return map_run(work, bytes->device,
                 (struct map_task){.kind = MAP_PACK_BOOLS,
                                   .items = (*out)->size,
                                   .output = (uint8_t *)(*out)->data,
                                   .values = bytes->view.data,
                                   .end = count});
}

struct wrapping {
  struct type *type;
  int64_t count;
  bool as_bits;
};

static colxchg_status wrap(struct work *work, colxchg_column *tensor,
                           struct destination destination, void *context, colxchg_column **out) {
  const struct wrapping *wrapping = context;
  struct type *type = wrapping->type;
  struct array_parts parts = {wrapping->count, .values = tensor->view.data,
                              .memory = tensor->memory};
  if (wrapping->as_bits) {
    TRY(pack_bools(work, tensor, wrapping->count, &parts.memory));
    parts.values = parts.memory->data;
  }
  struct array *items = NULL;
  if (type->child_count) {
    TRY(build_array(work, type->children[0], parts, &items));
    parts = (struct array_parts){tensor->length, .memory = parts.memory, .children = &items};
  }
  return build_column(work, type, destination.device, parts, out);
}

static enum reads wrapping_reads(struct work *work, const colxchg_column *column,
                                 enum intent intent, const void *context) {
  (void)work, (void)column, (void)intent;
  return ((const struct wrapping *)context)->as_bits ? READS_ROWS : READS_NOTHING;
}

colxchg_status column_to_arrow(struct work *work, colxchg_column *column, colxchg_device target,
                               enum intent intent, colxchg_column **out) {
  if (column->type) return column_move(work, column, target, intent, out);
  struct strided view;
  struct type *type = NULL;
  bool shareable = false, needed = false;
  column_strided(column, &view);
  const bool as_bits = becomes_bits(work, &view) && view.count > 0;
  TRY(choose_type(work, column, &view, target, intent, &shareable, &type));
  TRY(move_announce(work, column, target, intent, &needed));
  if (!shareable)
    TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT,
                      "Arrow needs dense, adjacent rows, and the tensor of shape %s has strides %s",
                      shape_label(view.rank, view.shape).text,
                      shape_label(view.rank, view.strides).text));
  if (as_bits)
    TRY(work_may_copy(
        work, COLXCHG_REASON_BITS,
        "a tensor's bools are bytes, and Arrow's are bits; arrow.bool8 can be shared"));
  if (needed || !shareable || (as_bits && !strided_is_dense(&view)))
    TRY(tensor_copy(work, column, target, &column));
  else
    TRY(column_move(work, column, target, MAY_SHARE, &column));
  if (view.count && column->view.data != column->base && device_has_handles(target))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "memory on %s is named by a handle, to which Arrow cannot add the tensor's offset; "
                "export the whole buffer",
                device_label(target).text);
  struct wrapping wrapping = {type, view.count, as_bits};
  return operation_run_in_place(work, (struct operation){wrap, wrapping_reads, &wrapping, 1},
                                column, out);
}
