/* A cast between views of any strides, with terms that broadcast. Each element must be what a cast
 * of it alone gives, and the whole is refused exactly if one of those is. */
#include <stdlib.h>
#include <string.h>

#include "core/integer.h"
#include "exercise.h"
#include "random_column.h"

enum { RANK = 3, MOST_ELEMENTS = 160, TERMS = 2 };

struct operand {
  colxchg_view view;
  int64_t shape[RANK], strides[RANK];
};

static int64_t element_size(const colxchg_view *view) {
  return view->dtype.bits * view->dtype.lanes / 8;
}

/* Its axes lie in any order, and may have gaps or run backwards. It has the last `rank` of them. */
static void random_operand(struct arena *arena, struct input *input, const int64_t *shape,
                           int32_t rank, bool broadcasts, struct operand *out) {
  const uint8_t choice = take_byte(input);
  out->view = (colxchg_view){NULL,       {COLXCHG_DEVICE_CPU}, rank, random_number_dtype(input),
                             out->shape, out->strides};
  const int64_t size = smaller(element_size(&out->view), 16);
  int64_t span = 1, first = 0;
  for (int i = 0; i < rank; i++) {
    const int axis = (choice % 4 + (choice & 4 ? i : rank - 1 - i)) % rank;
    const uint8_t style = take_byte(input);
    out->shape[axis] = broadcasts && style & 4 ? 1 : shape[RANK - rank + axis];
    out->strides[axis] = (span + (style & 1)) * (style & 2 ? -1 : 1);
    const int64_t reach = magnitude(out->strides[axis]) * larger(out->shape[axis] - 1, 0);
    first += style & 2 ? reach : 0;
    span += reach;
  }
  char *block = arena_block(arena, span * size, choice >> 7), pattern[24];
  const int64_t period = 1 + take_below(input, sizeof pattern);
  take_bytes(input, pattern, (size_t)period);
  for (int64_t i = 0; i < span * size; i++) block[i] = pattern[i % period];
  out->view.data = block + first * size;
}

static colxchg_view element_of(const struct operand *operand, const int64_t *index) {
  colxchg_view view = operand->view;
  for (int axis = 0; axis < view.ndim; axis++)
    if (view.shape[axis] > 1)
      view.data = (char *)view.data +
                  index[RANK - view.ndim + axis] * view.strides[axis] * element_size(&view);
  view.ndim = 0;
  return view;
}

/* The terms that are tensors come from `terms`: whole, or with an `index` that element of them. */
static colxchg_status cast(const colxchg_view *to, const colxchg_view *from,
                           colxchg_cast_options options, const struct operand *terms,
                           const int64_t *index) {
  colxchg_column **tensors[] = {&options.offsets, &options.scales};
  colxchg_status status = COLXCHG_OK;
  for (int i = 0; !status && i < TERMS; i++) {
    const colxchg_view view = index ? element_of(&terms[i], index) : terms[i].view;
    if (view.data) status = colxchg_from_view(&view, NULL, NULL, NULL, tensors[i], &last_error);
  }
  if (!status) status = colxchg_cast(to, from, &options, NULL, &last_error);
  for (int i = 0; i < TERMS; i++) colxchg_column_release(*tensors[i]);
  return status;
}

static void try_cast(const struct operand *to, const struct operand *from,
                     colxchg_cast_options options, const struct operand *terms) {
  const int64_t *shape = to->shape, count = shape[0] * shape[1] * shape[2];
  const bool whole = worked(cast(&to->view, &from->view, options, terms, NULL));
  bool each = true;
  for (int64_t i = 0; each && i < count; i++) {
    const int64_t index[] = {i / shape[2] / shape[1], i / shape[2] % shape[1], i % shape[2]};
    const colxchg_view source = element_of(from, index), written = element_of(to, index);
    colxchg_view alone = written;
    alone.data = (uint64_t[2]){0};
    each = worked(cast(&alone, &source, options, terms, index));
    CHECK(!whole || !memcmp(alone.data, written.data, (size_t)element_size(&alone)));
  }
  CHECK(count == 0 || whole == each);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  struct arena *arena = arena_new();
  const uint8_t choice = take_byte(&input);
  int64_t shape[RANK];
  for (int64_t axis = 0, room = MOST_ELEMENTS; axis < RANK; room /= larger(shape[axis++], 1))
    shape[axis] = (take_byte(&input) + 1) % (room + 1);
  struct operand to, from, terms[TERMS] = {0};
  colxchg_scalar numbers[TERMS];
  colxchg_cast_options options = {sizeof options, choice >> 3 ^ 31};
  random_operand(arena, &input, shape, RANK, false, &to);
  random_operand(arena, &input, shape, RANK, false, &from);
  for (int i = 0; i < TERMS; i++)
    if (choice >> i & 1)
      random_operand(arena, &input, shape, (int32_t)take_below(&input, RANK + 1), true, &terms[i]);
    else
      *(i ? &options.scale : &options.offset) = random_number(&input, &numbers[i]);
  if (element_size(&to.view) <= 16 && element_size(&from.view) <= 16 && to.view.dtype.bits >= 8)
    try_cast(&to, &from, options, terms);
  arena_free(arena);
  expect_nothing_live();
  return 0;
}
