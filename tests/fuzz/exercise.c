/* Calls on a column of any contents. */
#include "exercise.h"

#include <stdlib.h>
#include <string.h>

#include <colxchg/lookup.h>
#include <dlpack/dlpack.h>

#include "arena.h"
#include "core/integer.h"
#include "rows.h"

enum { LONGEST_CHAIN = 5, MOST_ITEMS_WALKED = 512 };

struct subject {
  colxchg_column *column;
  int64_t length;
  bool valid;
  struct rows rows; /* if it is valid */
  struct input *input;
  colxchg_options options;
};

/* Valid data may be too large or of the wrong type for a call, but is never called malformed. */
static bool worked_on(const struct subject *subject, colxchg_status status) {
  CHECK(!subject->valid || status != COLXCHG_INVALID);
  return worked(status);
}

static colxchg_column *same_rows(const struct subject *subject, colxchg_column *result) {
  CHECK(colxchg_column_length(result) == subject->length);
  if (subject->valid) rows_expect(result, &subject->rows, 0);
  return result;
}

static colxchg_column *as_valid(const struct subject *subject, colxchg_column *result) {
  if (subject->valid && result) CHECK(!colxchg_column_validate(result, NULL, &last_error));
  return result;
}

static colxchg_column *slice_of(const struct subject *subject, int64_t start, int64_t length) {
  colxchg_column *result = NULL;
  CHECK(!colxchg_column_slice(subject->column, start, length, &result, &last_error));
  CHECK(colxchg_column_length(result) == length);
  return result;
}

static colxchg_column *slice(struct subject *subject) {
  const int64_t start = smaller(take_byte(subject->input) % 16 ^ 1, subject->length);
  const int64_t length = larger(subject->length - start - take_byte(subject->input) % 16, 0);
  colxchg_column *result = slice_of(subject, start, length);
  if (subject->valid) rows_expect(result, &subject->rows, start);
  return result;
}

static colxchg_column *move(struct subject *subject) {
  colxchg_column *result = NULL;
  subject->options.copy = COLXCHG_COPY_ALWAYS;
  return worked_on(subject,
                   colxchg_column_move(subject->column, &subject->options, &result, &last_error))
             ? same_rows(subject, result)
             : NULL;
}

static colxchg_column *join(struct subject *subject) {
  colxchg_column *result = NULL;
  if (!worked_on(subject, colxchg_column_combine_chunks(subject->column, &subject->options, &result,
                                                        &last_error)))
    return NULL;
  CHECK(colxchg_column_chunk_count(result) == 1);
  return same_rows(subject, result);
}

/* Rows are hashed by their layout, which differs in cuDF's types and in a tensor's Arrow form. */
static colxchg_column *same_in_own_type(const struct subject *subject, colxchg_column *result) {
  char before[4096], after[sizeof before];
  if (!(subject->options.flags & COLXCHG_FLAG_CUDF_TYPES)) return same_rows(subject, result);
  CHECK(!colxchg_column_describe_type(subject->column, before, sizeof before, &last_error));
  CHECK(!colxchg_column_describe_type(result, after, sizeof after, &last_error));
  return (strcmp(before, after) == 0 ? same_rows : as_valid)(subject, result);
}

static colxchg_column *same_in_arrow(const struct subject *subject, colxchg_column *result) {
  return (colxchg_column_view(subject->column) ? as_valid : same_in_own_type)(subject, result);
}

static colxchg_column *cut_in_two(struct subject *subject) {
  const int64_t cut = smaller(take_byte(subject->input) % 16 ^ 1, subject->length);
  colxchg_column *result = NULL, *parts[] = {slice_of(subject, 0, cut),
                                             slice_of(subject, cut, subject->length - cut)};
  if (worked_on(subject, colxchg_from_chunks(2, parts, &subject->options, &result, &last_error)))
    same_in_arrow(subject, result);
  colxchg_column_release(parts[0]);
  colxchg_column_release(parts[1]);
  return result;
}

static colxchg_column *put_in_table(struct subject *subject) {
  colxchg_column *table = NULL, *child = NULL, *children[] = {cut_in_two(subject), subject->column};
  int64_t index = -1;
  if (children[0] &&
      worked_on(subject, colxchg_from_children(2, children, (const char *[]){"cut", "whole"},
                                               &subject->options, &table, &last_error))) {
    CHECK(!colxchg_column_find_child(table, "whole", &index, &last_error) && index == 1);
    CHECK(!colxchg_column_child(table, index, NULL, &child, &last_error));
    colxchg_column_release(same_in_arrow(subject, child));
  }
  colxchg_column_release(children[0]);
  return as_valid(subject, table);
}

static colxchg_column *take_child(struct subject *subject) {
  const int64_t count = colxchg_column_child_count(subject->column);
  colxchg_column *result = NULL;
  if (count)
    worked_on(subject, colxchg_column_child(subject->column, take_below(subject->input, count),
                                            &subject->options, &result, &last_error));
  return as_valid(subject, result);
}

static colxchg_column *take_part(struct subject *subject) {
  const int32_t part = 1 + (int32_t)take_below(subject->input, COLXCHG_PART_CODES);
  colxchg_column *result = NULL;
  if (worked(colxchg_column_part(subject->column, part, &subject->options, &result, &last_error)) &&
      part == COLXCHG_PART_VALIDITY)
    CHECK(colxchg_column_length(result) == subject->length);
  return as_valid(subject, result);
}

static colxchg_column *through_arrow(struct subject *subject) {
  struct ArrowSchema schema;
  struct ArrowArray array;
  colxchg_column *result = NULL;
  if (!worked_on(subject, colxchg_to_arrow(subject->column, &subject->options, &schema, &array,
                                           &last_error)))
    return NULL;
  if (worked_on(subject, colxchg_from_arrow(&schema, &array, NULL, &result, &last_error)))
    same_in_arrow(subject, result);
  else
    array.release(&array);
  schema.release(&schema);
  return result;
}

static colxchg_column *through_dlpack(struct subject *subject) {
  DLManagedTensorVersioned *tensor = NULL;
  colxchg_explanation explanation;
  colxchg_column *result = NULL;
  if (!worked(colxchg_to_dlpack_v1(subject->column, &subject->options, &tensor, &last_error)))
    return NULL;
  CHECK(!colxchg_column_explain(subject->column, COLXCHG_EXPORT_DLPACK_V1, &subject->options,
                                &explanation, &last_error));
  CHECK(!explanation.reason == !(tensor->flags & DLPACK_FLAG_BITMASK_IS_COPIED));
  CHECK(!colxchg_from_dlpack(tensor, NULL, &result, &last_error));
  CHECK(colxchg_column_length(result) == subject->length);
  return colxchg_column_view(subject->column) ? same_rows(subject, result) : result;
}

static colxchg_column *through_both(struct subject *subject) {
  const bool is_tensor = colxchg_column_view(subject->column);
  colxchg_column *arrow = is_tensor ? through_arrow(subject) : NULL, *result = NULL;
  DLManagedTensorVersioned *tensor = NULL;
  if (arrow &&
      worked_on(subject, colxchg_to_dlpack_v1(arrow, &subject->options, &tensor, &last_error))) {
    CHECK(!colxchg_from_dlpack(tensor, NULL, &result, &last_error));
    same_in_own_type(subject, result);
  }
  colxchg_column_release(arrow);
  return result;
}

static colxchg_column *through_pickle(struct subject *subject) {
  colxchg_column *header = NULL, *data = NULL, *result = NULL;
  if (worked_on(subject, colxchg_column_serialize(subject->column, &subject->options, &header,
                                                  &data, &last_error)) &&
      worked_on(subject, colxchg_column_deserialize(header, data, NULL, &result, &last_error))) {
    CHECK(!colxchg_column_validate(result, NULL, &last_error));
    same_rows(subject, result);
  }
  colxchg_column_release(header);
  colxchg_column_release(data);
  return result;
}

static colxchg_column *through_stream(struct subject *subject) {
  colxchg_stream *stream = NULL;
  struct ArrowArrayStream exported;
  colxchg_column *result = NULL;
  if (!worked_on(subject, colxchg_stream_from_column(subject->column, &subject->options, &stream,
                                                     &last_error)))
    return NULL;
  CHECK(!colxchg_stream_to_arrow(stream, NULL, &exported, &last_error));
  CHECK(!colxchg_stream_from_arrow(&exported, &stream, &last_error));
  if (worked_on(subject, colxchg_stream_collect(stream, NULL, &result, &last_error)))
    same_in_arrow(subject, result);
  colxchg_stream_release(stream);
  return result;
}

static colxchg_column *describe(struct subject *subject) {
  const size_t size = 259 - take_byte(subject->input);
  char *text = exact_copy(NULL, size);
  CHECK(!colxchg_column_describe_type(subject->column, text, size, &last_error));
  CHECK(strlen(text) < size);
  if (worked_on(subject, colxchg_column_describe_values(subject->column, &subject->options, text,
                                                        size, &last_error)))
    CHECK(*text && strlen(text) < size);
  free(text);
  int64_t nulls = -1;
  CHECK(!colxchg_column_null_count(subject->column, NULL, &nulls, &last_error));
  CHECK(nulls >= 0 && nulls <= subject->length);
  return NULL;
}

static void expect_one_shape(colxchg_column *values, colxchg_column *mask, int64_t length) {
  const colxchg_view *a = colxchg_column_view(values), *b = colxchg_column_view(mask);
  CHECK(a->ndim >= 2 && b->ndim == 2 && a->shape[0] == length);
  CHECK(b->shape[0] == length && a->shape[1] == b->shape[1]);
}

static colxchg_column *to_matrix(struct subject *subject) {
  static const colxchg_dtype dtypes[] = {{2, 32, 1}, {2, 64, 1}, {2, 16, 1}, {4, 16, 1}, {0, 8, 1},
                                         {0, 64, 1}, {1, 16, 1}, {1, 64, 1}, {0, 32, 1}, {6, 8, 1}};
  const uint8_t choice = take_byte(subject->input);
  const colxchg_matrix_options matrix = {sizeof matrix,
                                         dtypes[take_below(subject->input, COUNT_OF(dtypes))],
                                         choice >> 7, ~choice & 15};
  colxchg_column *result = NULL, *mask = NULL;
  if (worked(
          colxchg_to_matrix(subject->column, &matrix, &subject->options, &result, &last_error)) &&
      worked(
          colxchg_to_matrix_mask(subject->column, &matrix, &subject->options, &mask, &last_error)))
    expect_one_shape(result, mask, subject->length);
  colxchg_column_release(mask);
  return result;
}

static colxchg_column *from_matrix(struct subject *subject) {
  const colxchg_table_options table = {sizeof table, take_byte(subject->input) & 1};
  colxchg_column *result = NULL;
  if (worked(colxchg_from_matrix(subject->column, &table, &subject->options, &result, &last_error)))
    CHECK(colxchg_column_length(result) == subject->length);
  return as_valid(subject, result);
}

static colxchg_column *categories(struct subject *subject) {
  colxchg_column *result = NULL;
  int64_t nulls = 0;
  if (worked(colxchg_column_categories(subject->column, &subject->options, &result, &last_error)))
    CHECK(!colxchg_column_null_count(result, NULL, &nulls, &last_error));
  CHECK(!subject->valid || nulls == 0);
  return as_valid(subject, result);
}

static colxchg_column *through_padding(struct subject *subject) {
  const uint8_t choice = take_byte(subject->input);
  const colxchg_padded_options padded = {sizeof padded, choice % 3, choice / 3 % 3, choice >> 7,
                                         choice >> 7 ? take_hostile(subject->input) : 0};
  colxchg_column *values = NULL, *mask = NULL, *result = NULL;
  if (worked(colxchg_to_padded(subject->column, &padded, &subject->options, &values, &mask,
                               &last_error))) {
    expect_one_shape(values, mask, subject->length);
    if (worked_on(subject,
                  colxchg_from_padded(values, mask, &subject->options, &result, &last_error)))
      CHECK(colxchg_column_length(result) == subject->length);
  }
  colxchg_column_release(values);
  colxchg_column_release(mask);
  return as_valid(subject, result);
}

static colxchg_column *to_jagged(struct subject *subject) {
  colxchg_column *values = NULL, *offsets = NULL;
  if (!worked(
          colxchg_to_jagged(subject->column, &subject->options, &values, &offsets, &last_error)))
    return NULL;
  const int64_t *entries = colxchg_column_view(offsets)->data;
  CHECK(colxchg_column_length(offsets) == subject->length + 1 && entries[0] == 0);
  CHECK(entries[subject->length] == colxchg_column_length(values));
  colxchg_column_release(offsets);
  return values;
}

static colxchg_column *vector_of(const int64_t *values, int64_t count) {
  colxchg_column *vector = NULL;
  CHECK(!colxchg_from_view(
      &(colxchg_view){(void *)values, {COLXCHG_DEVICE_CPU}, 1, {COLXCHG_DTYPE_INT, 64, 1}, &count},
      NULL, NULL, &(colxchg_options){sizeof(colxchg_options), COLXCHG_COPY_ALWAYS}, &vector,
      &last_error));
  return vector;
}

static colxchg_column *take(struct subject *subject) {
  enum { MOST = 12 };
  int64_t indices[MOST];
  struct rows expected = {take_below(subject->input, MOST + 1)};
  const int64_t count = expected.count, length = subject->length;
  bool in_range = true;
  for (int64_t i = 0; i < count; i++) {
    indices[i] = take_byte(subject->input) % (2 * length + 2) - length;
    in_range &= indices[i] < length;
    if (in_range && subject->valid && subject->rows.count >= 0)
      expected.hashes[i] = subject->rows.hashes[(indices[i] + length) % length];
  }
  colxchg_column *vector = vector_of(indices, count), *result = NULL;
  const colxchg_status status =
      colxchg_column_take(subject->column, vector, &subject->options, &result, &last_error);
  colxchg_column_release(vector);
  CHECK(in_range ? status != COLXCHG_OUT_OF_RANGE : status != COLXCHG_OK);
  if (!in_range || !worked_on(subject, status)) return NULL;
  if (subject->valid && subject->rows.count >= 0) rows_expect(result, &expected, 0);
  return result;
}

static colxchg_column *build(struct subject *subject) {
  const int64_t numbers[] = {take_byte(subject->input) % 4 - 1, take_byte(subject->input) % 4,
                             take_hostile(subject->input)};
  const uint8_t choice = take_byte(subject->input);
  colxchg_column *vector = vector_of(numbers, 3), *result = NULL;
  const colxchg_jagged_options rows = {sizeof rows, choice / 4 % 3, choice & 1 ? vector : NULL,
                                       choice & 2 ? vector : NULL};
  worked(choice & 3
             ? colxchg_from_jagged(subject->column, &rows, &subject->options, &result, &last_error)
         : choice & 4 ? colxchg_from_codes(vector, subject->column, 0, &subject->options, &result,
                                           &last_error)
                      : colxchg_column_with_validity(subject->column, vector, &subject->options,
                                                     &result, &last_error));
  colxchg_column_release(vector);
  return as_valid(subject, result);
}

/* Keeps the compiler from dropping a read. */
static volatile int64_t sink;

static void walk_range(colxchg_range range, int *items_left);

static void walk_item(colxchg_item item, int *items_left) {
  if (--*items_left < 0 || item.node->kind == COLXCHG_NODE_OTHER || colxchg_is_null(item)) return;
  switch (item.node->kind) {
  case COLXCHG_NODE_BOOL: sink = colxchg_bool(item); break;
  case COLXCHG_NODE_INT:
  case COLXCHG_NODE_UINT:
  case COLXCHG_NODE_DECIMAL:
  case COLXCHG_NODE_FLOAT: sink = item.node->values[(item.slot + 1) * item.node->width - 1]; break;
  case COLXCHG_NODE_DICTIONARY: walk_item(colxchg_decode(item), items_left); break;
  case COLXCHG_NODE_STRUCT:
    for (int32_t i = 0; i < item.node->child_count; i++)
      walk_item(colxchg_field(item, i), items_left);
    break;
  case COLXCHG_NODE_LIST:
  case COLXCHG_NODE_LIST_VIEW:
  case COLXCHG_NODE_FIXED_LIST: walk_range(colxchg_list(item), items_left); break;
  default: {
    const colxchg_bytes bytes = colxchg_string(item);
    free(exact_copy(bytes.data, (size_t)bytes.length));
  }
  }
}

static void walk_range(colxchg_range range, int *items_left) {
  for (int64_t i = 0; i<range.length && * items_left> 0; i++)
    walk_item(colxchg_at(range, i), items_left);
}

static colxchg_column *look_up(struct subject *subject) {
  colxchg_lookup *lookup = NULL;
  int32_t fault = COLXCHG_FAULT_NONE;
  if (!worked_on(subject, colxchg_lookup_from_column(subject->column, &subject->options, &lookup,
                                                     &last_error)))
    return NULL;
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  walk_range(rows, &(int){MOST_ITEMS_WALKED});
  CHECK(rows.length == subject->length && (!fault || !subject->valid));
  colxchg_lookup_release(lookup);
  return NULL;
}

/* The column is both what is learnt and what is encoded. Learning visits each row. */
static colxchg_column *encode(struct subject *subject) {
  const uint8_t choice = take_byte(subject->input);
  const colxchg_input input = {"x", choice & 7, subject->options.fill, subject->options.fill};
  const colxchg_output output = {sizeof output, choice >> 3 & 3, .input_count = 1, .inputs = &input,
                                 .time_unit = choice >> 5};
  colxchg_column *table = NULL, *results[2] = {0};
  colxchg_learner *learner = NULL;
  colxchg_encoder *encoder = NULL;
  if (subject->length <= LARGEST_RESULT &&
      worked(colxchg_from_children(1, &subject->column, (const char *[]){"x"}, &subject->options,
                                   &table, &last_error)) &&
      worked(colxchg_learner_new(1, &output, NULL, &learner, &last_error)) &&
      worked(colxchg_learner_add(learner, table, &subject->options, &last_error)) &&
      worked(colxchg_learner_finish(learner, &encoder, &last_error)) &&
      worked(colxchg_encoder_apply(encoder, table, &subject->options, results, &last_error)))
    CHECK(output.kind == COLXCHG_OUTPUT_JAGGED
              ? colxchg_column_length(results[1]) == subject->length + 1
              : colxchg_column_length(results[0]) == subject->length);
  if (!encoder) colxchg_learner_release(learner);
  colxchg_encoder_release(encoder);
  colxchg_column_release(table);
  colxchg_column_release(results[1]);
  return results[0];
}

/* Each gives a new column, or NULL. */
static colxchg_column *(*const calls[])(struct subject *) = {
    join,      slice,         move,           cut_in_two,   put_in_table,    take_child,
    take_part, through_arrow, through_dlpack, through_both, through_pickle,  through_stream,
    describe,  to_matrix,     from_matrix,    categories,   through_padding, to_jagged,
    look_up,   take,          build,          encode};

static void examine(struct subject *subject, colxchg_column *column) {
  subject->column = column;
  subject->length = colxchg_column_length(column);
  subject->valid = worked(colxchg_column_validate(column, NULL, &last_error));
  if (subject->valid) rows_read(column, &subject->rows);
}

static colxchg_column *call(struct subject *subject, int64_t index) {
  static const colxchg_scalar one = {COLXCHG_SCALAR_INT, .integer = 1};
  const uint64_t flags =
      COLXCHG_FLAG_BOOL8 | COLXCHG_FLAG_COUNT_NULLS | COLXCHG_FLAG_CUDF | COLXCHG_FLAG_PUSH_OFFSETS;
  const uint8_t choice = take_byte(subject->input);
  subject->options =
      (colxchg_options){.size = sizeof subject->options,
                        .copy = (choice & 3) % 3,
                        .flags = (choice & flags) | (choice >= 0xe0 ? COLXCHG_FLAG_CUDF_TYPES : 0),
                        .allocator = &small_allocator,
                        .fill = choice & 4 ? NULL : &one};
  return calls[index](subject);
}

void exercise(colxchg_column *column, struct input *input) {
  struct subject subject = {.input = input};
  if (!column) return;
  examine(&subject, column);
  for (int link = 0; link < LONGEST_CHAIN && (!link || input->left); link++) {
    colxchg_column *result = call(&subject, take_below(input, COUNT_OF(calls)));
    if (!result) continue;
    colxchg_column_release(subject.column);
    examine(&subject, result);
  }
  colxchg_column_release(subject.column);
}

void exercise_fully(colxchg_column *column) {
  struct subject subject = {.input = &(struct input){(const uint8_t *)"", 0}};
  if (!column) return;
  examine(&subject, column);
  for (int i = 0; i < COUNT_OF(calls); i++) colxchg_column_release(call(&subject, i));
  colxchg_column_release(column);
}

void expect_nothing_live(void) {
  CHECK(live_arenas == 0 && colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) == 0);
}
