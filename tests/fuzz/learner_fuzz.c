/* An encoder of any definition, learnt from any tables. Stored and read again, it must treat a
 * table of its own type, or of another, as it did before. */
#include <stdlib.h>
#include <string.h>

#include "core/integer.h"
#include "exercise.h"
#include "random_column.h"

enum { COLUMNS = 2, MOST_AXES = 3, MOST_CHANNELS = 3, NUMBERS = 2 + 2 * MOST_CHANNELS };
static const char *const names[COLUMNS] = {"x", "y"};

static colxchg_input random_input(struct input *input, const char *name, colxchg_scalar *numbers) {
  const uint8_t choice = take_byte(input);
  colxchg_input made = {name, choice & 7};
  const colxchg_scalar **members[] = {&made.fill, &made.unknown, &made.offset, &made.scale};
  for (int i = 0; i < COUNT_OF(members); i++)
    *members[i] = random_number(input, &numbers[i < 2 ? i : 2 + (i - 2) * MOST_CHANNELS]);
  for (int i = 2; i < NUMBERS; i++)
    if ((i - 2) % MOST_CHANNELS) numbers[i] = (colxchg_scalar){COLXCHG_SCALAR_INT, .integer = i};
  if (choice & 8) made.first_code = take_hostile(input);
  if (choice >= 224) made.categories = random_column(input);
  if (is_quick_to_visit(made.categories)) return made;
  colxchg_column_release(made.categories);
  made.categories = NULL;
  return made;
}

static colxchg_learner *random_learner(struct input *input) {
  const uint8_t choice = take_byte(input), detail = take_byte(input);
  colxchg_input inputs[COLUMNS];
  colxchg_scalar numbers[COLUMNS][NUMBERS];
  int32_t axes[MOST_AXES];
  colxchg_padded_options padded;
  colxchg_output output = {sizeof output,
                           choice & 3,
                           "out",
                           random_number_dtype(input),
                           (detail & 3) | (detail & COLXCHG_ALLOW_ROUND),
                           1 + (choice >> 2 & 1),
                           inputs,
                           detail >> 5};
  if (choice & 8) {
    output.axis_count = (int32_t)take_below(input, MOST_AXES + 1);
    output.axes = axes;
    for (int i = 0; i < output.axis_count; i++) axes[i] = (int32_t)take_hostile(input);
  }
  if (choice & 16) {
    output.channel_count = (int32_t)take_below(input, MOST_CHANNELS + 1);
    output.channel_axis = (int32_t)take_hostile(input);
  }
  if (choice & 32) {
    padded = random_padding(input);
    output.padded = &padded;
  }
  for (int i = 0; i < output.input_count; i++)
    inputs[i] = random_input(input, names[i], numbers[i]);
  colxchg_learner *learner = NULL;
  worked(colxchg_learner_new(1, &output, NULL, &learner, &last_error));
  for (int i = 0; i < output.input_count; i++) colxchg_column_release(inputs[i].categories);
  return learner;
}

/* The second column may be the first again, or have its type. */
static colxchg_column *random_table(const struct ArrowSchema *schema, struct input *input) {
  colxchg_column *table = NULL,
                 *columns[COLUMNS] = {schema ? random_chunks(schema, input) : random_column(input)};
  if (!is_quick_to_visit(columns[0])) return colxchg_column_release(columns[0]), NULL;
  colxchg_column *other = take_byte(input) < 192 ? NULL : random_column(input);
  columns[1] = is_quick_to_visit(other) ? other : columns[0];
  worked(colxchg_from_children(COLUMNS, columns, names, NULL, &table, &last_error));
  colxchg_column_release(columns[0]);
  colxchg_column_release(other);
  return table;
}

static bool have_same_bytes(const colxchg_column *a, const colxchg_column *b) {
  const colxchg_view *first = colxchg_column_view(a), *second = colxchg_column_view(b);
  size_t size = first->dtype.bits / 8;
  for (int axis = 0; axis < first->ndim; axis++) {
    CHECK(first->shape[axis] == second->shape[axis]);
    size *= (size_t)first->shape[axis];
  }
  return size == 0 || !memcmp(first->data, second->data, size);
}

static void expect_same_results(colxchg_encoder *const *encoders, colxchg_column *table) {
  const colxchg_options options = {sizeof options, .allocator = &small_allocator};
  colxchg_column *results[2][2] = {0};
  colxchg_status statuses[2];
  for (int i = 0; i < 2; i++)
    worked(statuses[i] =
               colxchg_encoder_apply(encoders[i], table, &options, results[i], &last_error));
  CHECK(statuses[0] == statuses[1]);
  for (int i = 0; i < 2 && results[0][i]; i++) {
    CHECK(have_same_bytes(results[0][i], results[1][i]));
    colxchg_column_release(results[0][i]);
    colxchg_column_release(results[1][i]);
  }
}

static void try_encoder(colxchg_encoder *encoder, colxchg_column *const *tables, int count) {
  colxchg_encoder *both[] = {encoder, NULL};
  colxchg_column *stored = NULL;
  CHECK(!colxchg_encoder_serialize(encoder, &stored, &last_error));
  CHECK(!colxchg_encoder_deserialize(colxchg_column_view(stored)->data,
                                     (uint64_t)colxchg_column_length(stored), &both[1],
                                     &last_error));
  colxchg_column_release(stored);
  for (int i = 0; i < count; i++)
    if (tables[i]) expect_same_results(both, tables[i]);
  for (int i = 0; i < 2; i++) colxchg_encoder_release(both[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  colxchg_learner *learner = random_learner(&input);
  colxchg_encoder *encoder = NULL;
  colxchg_column *tables[3] = {0};
  struct arena *arena = arena_new();
  const struct ArrowSchema *schema = random_schema(arena, &input, 0);
  /* The last table is only encoded. */
  for (int i = 0; learner && i < COUNT_OF(tables); i++) {
    tables[i] = random_table(take_byte(&input) < 192 ? schema : NULL, &input);
    if (tables[i] && i + 1 < COUNT_OF(tables))
      worked(colxchg_learner_add(learner, tables[i], NULL, &last_error));
  }
  arena_free(arena);
  if (learner && worked(colxchg_learner_finish(learner, &encoder, &last_error)))
    try_encoder(encoder, tables, COUNT_OF(tables));
  else
    colxchg_learner_release(learner);
  for (int i = 0; i < COUNT_OF(tables); i++) colxchg_column_release(tables[i]);
  expect_nothing_live();
  return 0;
}
