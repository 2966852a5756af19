/* Learns each input's kind and shape from tables, plans its lesson, and finishes the encoder. */
#include "encoder/learner.h"

#include "column/slice.h"
#include "convert/child.h"
#include "convert/extension_storage.h"
#include "convert/to_arrow.h"
#include "core/integer.h"
#include "encoder/tables.h"
#include "ragged/joined.h"
#include "ragged/lists.h"

/* The rows that one work reads. It bounds the copies of lists, and of tables on oneAPI. */
enum { WINDOW_ROWS = 1 << 20 };

static bool learns_codes(const struct lesson *lesson) {
  return input_has_codes(lesson->input) && !lesson->has_categories;
}

static bool learns_moments(const struct lesson *lesson) {
  return lesson->input->state.flags & COLXCHG_INPUT_NORMALIZE && !input_has_codes(lesson->input);
}

/* A dtype that holds the values of both. Either may be zero. */
static colxchg_dtype common_dtype(colxchg_dtype a, colxchg_dtype b) {
  int32_t first = 0, second = 0;
  if (!cell_kind_of(a, &first)) return b;
  if (!cell_kind_of(b, &second) || first == second) return a;
  return cell_dtype(cell_is_float(first) || cell_is_float(second) ? CELL_FLOAT64 : CELL_INT64);
}

static colxchg_dtype own_dtype(const struct type *type, int32_t role) {
  struct matrix_source source = {0};
  if (role == COLXCHG_VALUES_NULLS) return (colxchg_dtype){0};
  if (role != COLXCHG_VALUES_NUMBERS || !matrix_read_numbers(type, false, &source))
    return cell_dtype(CELL_INT64);
  return cell_dtype(source.kind == CELL_DECIMAL ? CELL_FLOAT64
                    : source.kind == CELL_BIT   ? CELL_BOOL
                                                : source.kind);
}

static bool shows_no_value(const struct matrix_field *field) {
  return field->is_unmeasured || !field->whole->length || !field->leaf->length ||
         matrix_is_all_null(field->leaf);
}

/* Takes the kind and the shape of the lesson's field, or refuses them. `row` has the shape. */
static colxchg_status study_type(struct lesson *lesson, const struct matrix_field *row) {
  const struct matrix_field *field = lesson->plan.fields;
  struct input_state *state = &lesson->input->state;
  colxchg_error *error = lesson->plan.work->error;
  const struct type *type = field->leaf->type;
  const bool is_empty = shows_no_value(field);
  int32_t role = 0;
  TRY(reading_role_of(&lesson->plan, &field->path, type, &role));
  if (type->dictionary) type = type->dictionary;
  if (lesson->has_values && is_empty) return COLXCHG_OK;
  if (role != state->role && role != COLXCHG_VALUES_NULLS && !is_empty &&
      (lesson->has_values || (lesson->has_categories && lesson->input->vocabulary.count)))
    return FAIL_AT(error, &field->path, COLXCHG_UNSUPPORTED,
                   "it has %s, and %s had %s; read or cast them as one kind",
                   reading_role_name(role), lesson->has_values ? "earlier rows" : "its categories",
                   reading_role_name((int32_t)state->role));
  if (role >= COLXCHG_VALUES_INSTANTS && !lesson->reading.time_unit)
    return reading_refuse_time(&field->path, error);
  if (role == COLXCHG_VALUES_TEXT && !type->format.is_text) state->flags |= INPUT_BINARY;
  if (role == COLXCHG_VALUES_NULLS && lesson->has_values) return COLXCHG_OK;
  if (role != COLXCHG_VALUES_NULLS) {
    if (!lesson->input->vocabulary.count) state->role = role;
    lesson->dtype = common_dtype(lesson->has_values ? lesson->dtype : (colxchg_dtype){0},
                                 own_dtype(type, role));
  }
  if (lesson->has_values) return reading_check_shape(&lesson->reading, row, &field->path, error);
  if (row->rank > READING_RANK)
    return FAIL_AT(error, &field->path, COLXCHG_UNSUPPORTED,
                   "its values have %d axes; reshape them to %d at most", row->rank, READING_RANK);
  /* Without a row, lists of open length have no cell, and the null type has no shape. */
  const bool shows_shape =
      (row->lanes || field->whole->length) && (role != COLXCHG_VALUES_NULLS || row->rank);
  if (shows_shape || (row->rank && !(lesson->has_shape && state->rank))) {
    lesson->has_shape = shows_shape;
    state->rank = lesson->reading.rank = row->rank;
    for (int axis = 0; axis < READING_RANK; axis++)
      state->shape[axis] = lesson->reading.shape[axis] = axis < row->rank ? row->shape[axis] : 0;
  }
  lesson->has_values = !is_empty && role != COLXCHG_VALUES_NULLS;
  return COLXCHG_OK;
}

/* Opens the lesson's plan for the chunks of a column. Moments are taken in float64. */
static colxchg_status open_plan(struct work *work, const struct encoder_output *output,
                                struct lesson *lesson, const colxchg_column *column) {
  lesson->reading.time_unit = (int32_t)output->state.time_unit;
  lesson->reading.nan_is_null = lesson->reading.has_fill = true;
  lesson->reading.fill = ~0ULL >> 1;
  lesson->loss = 0;
  lesson->plan = (struct matrix_plan){work,
                                      column->device,
                                      cell_dtype(CELL_FLOAT64),
                                      .readings = &lesson->reading,
                                      .rules = &lesson->rule,
                                      .is_learning = true,
                                      .task.target = CELL_FLOAT64};
  return matrix_plan_open(&lesson->plan, 1, column->chunk_count, &(int64_t *){NULL});
}

static colxchg_status plan_cells(struct lesson *lesson) {
  struct matrix_reading *reading = &lesson->reading;
  const struct matrix_reading row = *reading;
  const struct matrix_field *field = lesson->plan.fields;
  reading->role = (int32_t)lesson->input->state.role;
  reading->has_codes = input_has_codes(lesson->input);
  reading->has_terms = !reading->has_codes;
  /* The elements of tensors in lists are single numbers. */
  if (!field->rank) reading->rank = 0;
  const colxchg_status status = reading_plan_field(&lesson->plan, 0, 0);
  reading->rank = row.rank;
  return status;
}

/* The items that the rows reach, and in `lists->row` their shape if the rows are tensors. */
static colxchg_status open_items(struct work *work, const struct encoder_output *output,
                                 colxchg_column *column, bool reads_cells, struct lists *lists) {
  lists->path = path_of_root(column->type);
  if (output->state.kind == COLXCHG_OUTPUT_JAGGED || !storage_has_row_shapes(column->type))
    TRY(lists_check_type(&lists->path, column->type, work->error));
  if (reads_cells) TRY(lists_compact(work, &column));
  lists->padding = (struct padding){work, column->device};
  return lists_open(lists, column, MAY_SHARE);
}

static bool needs_rows(const struct lesson *lesson) {
  return learns_codes(lesson) || learns_moments(lesson) || !lesson->has_shape ||
         lesson->input->state.role == COLXCHG_VALUES_NULLS;
}

static colxchg_status study(struct work *work, const struct encoder_output *output,
                            struct lesson *lesson, colxchg_column *table) {
  colxchg_column *column = NULL;
  struct lists *lists = work_temporary(work, 1, sizeof *lists);
  int64_t index = 0;
  if (!lists) return COLXCHG_OUT_OF_MEMORY;
  lesson->plan.sources = NULL;
  TRY(table_find_input(table, lesson->input, &index, work->error));
  TRY(column_branch(work, table, index, &column));
  if (device_needs_host(column->device))
    TRY(column_move(work, column, DEVICE_CPU, MAY_SHARE, &column));
  TRY(work_bind(work, column->device, column->device));
  TRY(column_read(work, column));
  lists->item_path = path_of_root(column->type);
  if (output_has_lists(output)) {
    const bool is_list = type_is_list(column->type) || storage_has_row_shapes(column->type);
    if (!is_list && matrix_is_all_null(column)) return COLXCHG_OK;
    TRY(open_items(work, output, column, needs_rows(lesson), lists));
    column = lists->items;
  } else if (matrix_is_table(column)) {
    return matrix_refuse_type(&(struct matrix_plan){work}, &lists->item_path, column->type);
  }
  TRY(open_plan(work, output, lesson, column));
  struct matrix_field *field = lesson->plan.fields;
  TRY(reading_find_items(work, column, &lists->item_path, field));
  if (!field->is_unmeasured) TRY(study_type(lesson, lists->row.rank ? &lists->row : field));
  if (!shows_no_value(field) && (learns_codes(lesson) || learns_moments(lesson)))
    return plan_cells(lesson);
  lesson->plan.sources = NULL;
  return COLXCHG_OK;
}

colxchg_status learner_take_categories(struct work *work, const struct encoder_output *output,
                                       struct lesson *lesson, colxchg_column *categories) {
  struct encoder_input *input = lesson->input;
  const struct path path = input_path(input);
  int32_t role = 0;
  TRY(column_to_arrow(work, categories, DEVICE_CPU, MAY_SHARE, &categories));
  TRY(column_read(work, categories));
  TRY(open_plan(work, output, lesson, categories));
  TRY(reading_role_of(&lesson->plan, &path, categories->type, &role));
  TRY(matrix_field_of_table(work, categories, &path, 0, lesson->plan.fields));
  const struct type *type = categories->type;
  if (role == COLXCHG_VALUES_TEXT && !(type->dictionary ? type->dictionary : type)->format.is_text)
    input->state.flags |= INPUT_BINARY;
  input->state.role = categories->length ? role : COLXCHG_VALUES_NULLS;
  TRY(plan_cells(lesson));
  TRY(lessons_learn(work, DEVICE_CPU, 1, lesson, -1));
  lesson->has_categories = true;
  if (input->vocabulary.count == categories->length) return COLXCHG_OK;
  return FAIL_AT(work->error, &path, COLXCHG_INVALID,
                 "its categories have a null, a NaN or a repeat; give distinct values");
}

static colxchg_status learn_window(struct work *work, colxchg_learner *learner,
                                   colxchg_column *table, int64_t first, int64_t count,
                                   int64_t row) {
  const colxchg_encoder *encoder = learner->encoder;
  TRY(column_slice(work, table, first, count, &table));
  for (const struct encoder_output *output = encoder->outputs;
       output < encoder->outputs + encoder->output_count; output++)
    for (int64_t i = 0; i < output->state.input_count; i++)
      TRY(study(work, output, &learner->lessons[output->first + i], table));
  return lessons_learn(work, device_needs_host(table->device) ? DEVICE_CPU : table->device,
                       encoder->input_count, learner->lessons, row);
}

/* `row` is as for lessons_learn. */
static colxchg_status learn_rows(colxchg_learner *learner, colxchg_column *table, int64_t first,
                                 int64_t count, int64_t row, const colxchg_options *options,
                                 colxchg_error *error) {
  struct work work;
  TRY(work_begin_copy(&work, options, error));
  return work_end(&work, learn_window(&work, learner, table, first, count, row));
}

static void save(colxchg_learner *learner) {
  for (int64_t i = 0; i < learner->encoder->input_count; i++) {
    const struct encoder_input *input = &learner->encoder->inputs[i];
    learner->checkpoints[i] = (struct checkpoint){
        learner->lessons[i], input->state, input->vocabulary.count, input->vocabulary.bytes.count};
  }
}

static colxchg_status restore(colxchg_learner *learner, colxchg_status status) {
  for (int64_t i = 0; i < learner->encoder->input_count; i++) {
    const struct checkpoint *saved = &learner->checkpoints[i];
    learner->lessons[i] = saved->lesson;
    learner->encoder->inputs[i].state = saved->state;
    vocabulary_undo(&learner->encoder->inputs[i].vocabulary, saved->words, saved->bytes);
  }
  return status;
}

static bool has_bad_value(const colxchg_learner *learner) {
  for (int64_t i = 0; i < learner->encoder->input_count; i++)
    if (lesson_has_bad_value(&learner->lessons[i])) return true;
  return false;
}

/* Learns some rows as if no earlier one had added to the sums of squares. */
static colxchg_status try_rows(colxchg_learner *learner, colxchg_column *table, int64_t first,
                               int64_t count, const colxchg_options *options,
                               colxchg_error *error) {
  restore(learner, COLXCHG_OK);
  for (int64_t i = 0; i < learner->encoder->input_count; i++)
    learner->lessons[i].moments.squares = (struct long_sum){0};
  return learn_rows(learner, table, first, count, count == 1 ? learner->rows + first : -1, options,
                    error);
}

/* Cells are read in any order, so the first row with a bad value is found by bisection. */
static colxchg_status learn_bad_row(colxchg_learner *learner, colxchg_column *table, int64_t first,
                                    int64_t count, const colxchg_options *options,
                                    colxchg_error *error) {
  while (count > 1) {
    const int64_t half = count / 2;
    const colxchg_status status = try_rows(learner, table, first, half, options, error);
    if (status && !has_bad_value(learner)) return status;
    if (status) {
      count = half;
    } else {
      first += half;
      count -= half;
    }
  }
  return try_rows(learner, table, first, 1, options, error);
}

colxchg_status colxchg_learner_add(colxchg_learner *learner, colxchg_column *table,
                                   const colxchg_options *options, colxchg_error *error) {
  REQUIRE(error, learner);
  REQUIRE(error, table);
  TRY(table_check(table, error));
  save(learner);
  int64_t first = 0;
  do {
    const int64_t count = smaller(table->length - first, WINDOW_ROWS);
    const colxchg_status status = learn_rows(learner, table, first, count, -1, options, error);
    if (!status) continue;
    if (!has_bad_value(learner)) return restore(learner, status);
    /* The error stands if no row fails alone, as when only the sum of their squares overflows. */
    colxchg_error of_row;
    const colxchg_status alone = learn_bad_row(learner, table, first, count, options, &of_row);
    if (alone && error) *error = of_row;
    return restore(learner, alone ? alone : status);
  } while ((first += WINDOW_ROWS) < table->length);
  learner->has_table = true;
  learner->rows += table->length;
  return COLXCHG_OK;
}

static bool needs_types(const struct lesson *lesson) {
  const struct encoder_input *input = lesson->input;
  return !input_has_codes(input) &&
         (!lesson->has_values || (lesson->chooses_dtype && !input->state.term_count));
}

int32_t colxchg_learner_needs_rows(const colxchg_learner *learner, int32_t types_may_differ) {
  for (int64_t i = 0; learner && i < learner->encoder->input_count; i++)
    if (!learner->has_table || needs_rows(&learner->lessons[i]) ||
        (types_may_differ && needs_types(&learner->lessons[i])))
      return 1;
  return 0;
}

static colxchg_status finish_output(colxchg_learner *learner, struct encoder_output *output,
                                    colxchg_error *error) {
  colxchg_dtype dtype = {0};
  for (int64_t i = 0; i < output->state.input_count; i++) {
    const struct lesson *lesson = &learner->lessons[output->first + i];
    struct encoder_input *input = lesson->input;
    const struct path path = input_path(input);
    if (!lesson->has_shape && input->state.rank)
      return FAIL_AT(error, &path, COLXCHG_UNSUPPORTED,
                     "no row showed the length of its lists; learn from more rows, or cast it to a "
                     "fixed-size list");
    if (learns_moments(lesson) && !learner->rows)
      return FAIL_AT(error, &path, COLXCHG_INVALID,
                     "it is normalized, and the source has no row; learn from some");
    if (learns_codes(lesson)) TRY(vocabulary_sort(&input->vocabulary, error));
    if (learns_moments(lesson)) {
      input->terms[0] = lesson_term(lesson);
      input->state.term_count = 1;
    }
    dtype = common_dtype(dtype, input_has_codes(input)    ? cell_dtype(CELL_INT64)
                                : input->state.term_count ? cell_dtype(CELL_FLOAT32)
                                                          : lesson->dtype);
  }
  if (!learner->lessons[output->first].chooses_dtype) return COLXCHG_OK;
  if (!dtype.bits) dtype = cell_dtype(CELL_FLOAT32);
  output->state.dtype_code = dtype.code;
  output->state.dtype_bits = dtype.bits;
  return COLXCHG_OK;
}

static colxchg_status finish(colxchg_learner *learner, colxchg_error *error) {
  for (int64_t i = 0; i < learner->encoder->output_count; i++)
    TRY(finish_output(learner, &learner->encoder->outputs[i], error));
  return encoder_complete(learner->encoder, error);
}

colxchg_status colxchg_learner_finish(colxchg_learner *learner, colxchg_encoder **out,
                                      colxchg_error *error) {
  REQUIRE(error, learner);
  REQUIRE(error, out);
  if (!learner->has_table)
    return FAIL(error, COLXCHG_INVALID, "the learner has seen no table; add one, even of no rows");
  struct work work;
  /* The work sets the mode in which floats are rounded. */
  TRY(work_begin(&work, NULL, error));
  TRY(work_end(&work, finish(learner, error)));
  *out = learner->encoder;
  heap_free(learner);
  return COLXCHG_OK;
}

void colxchg_learner_release(colxchg_learner *learner) {
  if (learner) colxchg_encoder_release(learner->encoder);
  heap_free(learner);
}
