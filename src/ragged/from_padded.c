/* Padded rows as lists. */
#include "column/builder.h"
#include "convert/to_arrow.h"
#include "convert/to_tensor.h"
#include "core/integer.h"
#include "move/operation.h"
#include "ragged/padding.h"

static colxchg_status read_dense(const struct padding *padding, colxchg_column **column,
                                 struct strided *view) {
  TRY(column_to_tensor(padding->work, *column, padding->device, MAY_SHARE, column));
  column_strided(*column, view);
  if (!strided_is_dense(view)) TRY(tensor_copy(padding->work, *column, padding->device, column));
  return column_read(padding->work, *column);
}

static colxchg_status unpad(struct work *work, colxchg_column *values,
                            struct destination destination, void *context, colxchg_column **out) {
  colxchg_column *mask = context;
  struct padding padding = {.work = work, .device = destination.device};
  struct strided view, kept;
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "lists are a copy of their padded rows"));
  TRY(read_dense(&padding, &values, &view));
  TRY(read_dense(&padding, &mask, &kept));
  if (view.rank != 2 || kept.rank != 2 || view.shape[0] != kept.shape[0] ||
      view.shape[1] != kept.shape[1] || !dtype_equal(kept.dtype, DTYPE_BOOL))
    return FAIL(work->error, COLXCHG_INVALID,
                "the values have the shape %s, and the mask is %s of shape %s; pass a matrix, and "
                "bools of its shape",
                shape_label(view.rank, view.shape).text, dtype_label(kept.dtype).text,
                shape_label(kept.rank, kept.shape).text);
  TRY(padding_set_dtype(&padding, view.dtype, view.element_size));
  const int64_t rows = view.shape[0], pieces = divide_up(view.shape[1], PADDED_PIECE);
  colxchg_column *places = NULL, *items = NULL, *offsets = NULL;
  int64_t total = 0;
  padding.task.width = view.shape[1];
  padding.task.padded = values->view.data;
  padding.task.mask = mask->view.data;
  TRY(padding_count_offsets(&padding, PADDED_COUNT, rows * pieces, &total, &places));
  TRY(padding_allocate(&padding, view.dtype, total, -1, &items));
  padding.task.values = items->view.data;
  TRY(padding_run_step(&padding, PADDED_COMPACT, rows * pieces, PADDED_PIECE * view.element_size));
  /* A row starts where its first piece does. */
  column_strided(places, &view);
  view.shape[0] = view.count = rows + 1;
  view.strides[0] = pieces;
  TRY(column_of_tensor(work, &view, places->memory, true, &offsets));
  if (pieces != 1) TRY(tensor_copy(work, offsets, padding.device, &offsets));
  TRY(column_to_arrow(work, items, padding.device, MAY_SHARE, &items));
  return build_lists(work, offsets, items, out);
}

colxchg_status colxchg_from_padded(colxchg_column *values, colxchg_column *mask,
                                   const colxchg_options *options, colxchg_column **out,
                                   colxchg_error *error) {
  REQUIRE(error, values);
  REQUIRE(error, mask);
  REQUIRE(error, out);
  struct work work;
  colxchg_column *lists = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = operation_run(&work, (struct operation){unpad, NULL, mask, 1},
                                              values, requested_destination(&work, values), &lists);
  return column_deliver(&work, status, lists, out);
}
