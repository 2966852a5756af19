/* A program written for release 0.2. Never change it. It is built with the headers beside it, as a
 * binary of that time was, and with today's. */
#include <stdio.h>
#include <stdlib.h>

#include <colxchg/colxchg.h>
#include <colxchg/results.h>

#define EXPECT(condition) expect(condition, #condition)
#define OK(call) expect((call) == COLXCHG_OK, #call)
#define SIZED(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#define INTEGER(value) (&(colxchg_scalar){.kind = COLXCHG_SCALAR_INT, .integer = (value)})
#define HOLDS(column, type, ...)                                                                   \
  EXPECT(holds(column, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))

static const colxchg_dtype int8 = {COLXCHG_DTYPE_INT, 8, 1}, int32 = {COLXCHG_DTYPE_INT, 32, 1},
                           uint8 = {COLXCHG_DTYPE_UINT, 8, 1},
                           float32 = {COLXCHG_DTYPE_FLOAT, 32, 1};
static colxchg_error error;
static colxchg_column *made[128];
static int made_count;

static void expect(bool holds, const char *text) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", text, error.message);
  exit(1);
}

static void count_release(void *context) { ++*(int *)context; }
static colxchg_column *last(void) { return made[made_count - 1]; }

static colxchg_column **next(int count) {
  made_count += count;
  return &made[made_count - count];
}

static bool holds(colxchg_column *column, const void *values, size_t size) {
  OK(colxchg_column_to_tensor(column, (colxchg_dtype){0}, 0,
                              SIZED(colxchg_options, .fill = INTEGER(-1)), next(1), &error));
  const colxchg_view *view = colxchg_column_view(last());
  size_t bytes = view->dtype.bits / 8;
  for (int32_t axis = 0; axis < view->ndim; axis++) bytes *= (size_t)view->shape[axis];
  return bytes == size && memcmp(view->data, values, size) == 0;
}

static colxchg_column *vector(const void *data, colxchg_dtype dtype, int64_t count) {
  const colxchg_view view = {(void *)data, {COLXCHG_DEVICE_CPU, 0}, 1, dtype, &count, NULL, 0};
  OK(colxchg_from_view(&view, NULL, NULL, NULL, next(1), &error));
  return last();
}

static colxchg_column *child(colxchg_column *table, int64_t index) {
  OK(colxchg_column_child(table, index, NULL, next(1), &error));
  return last();
}

enum { MASS, WORD, LIST };
static const int32_t masses[] = {10, 30, 30, 10}, items[] = {1, 2, 3, 4, 5, 6};

/* The words are "pear", "fig", "pear" and a null; the lists [1, 2], [], [3] and [4, 5, 6]. */
static colxchg_column *build(void) {
  static const int32_t ends[] = {0, 4, 7}, codes[] = {0, 1, 0, -1}, lengths[] = {2, 0, 1, 3};
  colxchg_column *bytes = vector("pearfig", uint8, 7), *offsets = vector(ends, int32, 3),
                 *indices = vector(codes, int32, 4), *values = vector(items, int32, 6),
                 *sizes = vector(lengths, int32, 4), **words = next(1), **columns = next(3);
  OK(colxchg_from_jagged(
      bytes, SIZED(colxchg_jagged_options, .type = COLXCHG_JAGGED_STRING, .offsets = offsets), NULL,
      words, &error));
  OK(colxchg_from_codes(indices, *words, 0, NULL, &columns[WORD], &error));
  OK(colxchg_from_jagged(values, SIZED(colxchg_jagged_options, .lengths = sizes), NULL,
                         &columns[LIST], &error));
  colxchg_column_retain(columns[MASS] = vector(masses, int32, 4));
  OK(colxchg_from_children(3, columns, (const char *[]){"mass", "word", "list"}, NULL, next(1),
                           &error));
  return last();
}

static void choose_rows(colxchg_column *table) {
  static const int32_t indices[] = {-1, 1, 4}, kept[] = {1, 0, 1, 1};
  colxchg_column *two = vector(indices, int32, 2), *three = vector(indices, int32, 3),
                 *mask = vector(kept, int32, 4), *mass = child(table, MASS);
  EXPECT(colxchg_column_take(table, three, NULL, next(1), NULL) == COLXCHG_OUT_OF_RANGE);
  OK(colxchg_column_take(table, two, NULL, next(1), &error));
  colxchg_column *taken = child(last(), MASS);
  HOLDS(taken, int32_t, 10, 30);
  OK(colxchg_column_take_range(mass, 2, -2, 2, NULL, next(1), &error));
  HOLDS(last(), int32_t, 30, 10);
  OK(colxchg_column_with_validity(mass, mask, NULL, next(1), &error));
  HOLDS(last(), int32_t, 10, -1, 30, 10);
  OK(colxchg_column_select(table, 1, (int64_t[]){LIST}, NULL, next(1), &error));
  EXPECT(strcmp(colxchg_column_child_name(last(), 0), "list") == 0);
  EXPECT(!colxchg_column_has_tensor_extension(mass));
}

static void cast(void) {
  static int releases;
  static int8_t small[4];
  const colxchg_producer producer = {.context = &releases, .release = count_release};
  colxchg_column *mass = vector(masses, int32, 4), *target = NULL;
  const colxchg_view *source = colxchg_column_view(mass);
  const colxchg_view view = {small, source->device, 1, int8, source->shape, NULL, 0};
  colxchg_cast_options terms = {.size = sizeof terms, .offset = INTEGER(9), .scale = INTEGER(10)};
  EXPECT(colxchg_cast(&view, source, &terms, NULL, NULL) == COLXCHG_UNSUPPORTED);
  terms.allow = COLXCHG_ALLOW_RANGE;
  OK(colxchg_cast(&view, source, &terms, NULL, &error));
  OK(colxchg_from_view(&view, NULL, NULL, SIZED(colxchg_options, .producer = &producer), &target,
                       &error));
  EXPECT(memcmp(small, (int8_t[]){10, 127, 127, 10}, 4) == 0);
  OK(colxchg_column_cast(
      target, mass, SIZED(colxchg_cast_options, .scales = vector(items, int32, 4)), NULL, &error));
  EXPECT(memcmp(small, (int8_t[]){10, 60, 90, 40}, 4) == 0);
  EXPECT(colxchg_column_producer(target)->context == &releases);
  colxchg_column_release(target);
  EXPECT(releases == 1);
  OK(colxchg_column_to_tensor(mass, float32, 0, NULL, next(1), &error));
  HOLDS(last(), float, 10, 30, 30, 10);
}

static void pad(colxchg_column *lists) {
  const colxchg_list_field field = {.dtype = int8, .fill = INTEGER(9)};
  colxchg_column **out = next(4);
  OK(colxchg_to_padded(lists,
                       SIZED(colxchg_padded_options, .truncate = COLXCHG_SIDE_LEFT, .max_width = 2,
                             .field_count = 1, .fields = &field, .mask_dtype = int32),
                       NULL, &out[0], &out[1], &error));
  HOLDS(out[0], int8_t, 1, 2, 9, 9, 3, 9, 5, 6);
  HOLDS(out[1], int32_t, 1, 1, 0, 0, 1, 0, 1, 1);
  OK(colxchg_to_jagged_fields(lists, 1, &field, NULL, &out[2], &out[3], &error));
  HOLDS(out[2], int8_t, 1, 2, 3, 4, 5, 6);
  HOLDS(out[3], int64_t, 0, 2, 2, 3, 6);
}

/* Its results are a matrix of the mass and the word, and the lists' items and offsets. */
static colxchg_encoder *learn(colxchg_column *table) {
  const colxchg_input inputs[] = {{.name = "mass", .flags = COLXCHG_INPUT_NORMALIZE},
                                  {.name = "word", .fill = INTEGER(0), .first_code = 1},
                                  {.name = "list"}};
  const colxchg_output outputs[] = {
      {sizeof *outputs, COLXCHG_OUTPUT_MATRIX, "dense", .input_count = 2, .inputs = inputs},
      {sizeof *outputs, COLXCHG_OUTPUT_JAGGED, "items", .input_count = 1, .inputs = inputs + LIST}};
  colxchg_learner *learner = NULL;
  colxchg_encoder *encoder = NULL;
  OK(colxchg_learner_new(2, outputs, NULL, &learner, &error));
  OK(colxchg_learner_add(learner, table, NULL, &error));
  EXPECT(colxchg_learner_needs_rows(learner, 0));
  OK(colxchg_learner_finish(learner, &encoder, &error));
  OK(colxchg_encoder_serialize(encoder, next(1), &error));
  colxchg_encoder_release(encoder);
  OK(colxchg_encoder_deserialize(colxchg_column_view(last())->data,
                                 (uint64_t)colxchg_column_length(last()), &encoder, &error));
  return encoder;
}

static void encode(colxchg_encoder *encoder, colxchg_column *table) {
  const colxchg_input_info *mass = colxchg_encoder_input_info(encoder, 0, MASS);
  EXPECT(mass->offsets[0] == 20 && mass->scales[0] == 0.1);
  EXPECT(colxchg_encoder_output_info(encoder, 0)->shape[0] == 2);
  EXPECT(colxchg_encoder_result_count(encoder) == 3);
  colxchg_column **out = next(5);
  OK(colxchg_encoder_apply(encoder, table, NULL, out, &error));
  HOLDS(out[0], float, -1, 2, 1, 1, 1, 2, -1, 0);
  HOLDS(out[1], int32_t, 1, 2, 3, 4, 5, 6);
  HOLDS(out[2], int64_t, 0, 2, 2, 3, 6);
  OK(colxchg_encoder_categories(encoder, 0, WORD, &out[3], &error));
  OK(colxchg_column_part(out[3], COLXCHG_PART_VALUES, NULL, &out[4], &error));
  EXPECT(holds(out[4], "figpear", 7));
}

static colxchg_status open_half(void *table, int64_t block, colxchg_stream **out,
                                colxchg_error *failure) {
  colxchg_column *half = NULL;
  colxchg_status status = colxchg_column_slice(table, 2 * block, 2, &half, failure);
  if (!status) status = colxchg_stream_from_column(half, NULL, out, failure);
  colxchg_column_release(half);
  return status;
}

static void resume(colxchg_encoder *encoder, colxchg_column *table) {
  colxchg_batches *batches = NULL;
  colxchg_epoch *epoch = NULL;
  colxchg_batch_state state;
  colxchg_column **out = next(9);
  OK(colxchg_batches_new(SIZED(colxchg_source, .context = table, .open = open_half,
                               .block_count = 2, .block_rows = (int64_t[]){2, 2}, .sample = table),
                         encoder, SIZED(colxchg_batch_options, .batch_size = 3), NULL, &batches,
                         &error));
  EXPECT(colxchg_batches_count(batches) == 2);
  OK(colxchg_batches_state(batches, 7, &state, &error));
  OK(colxchg_batches_open(batches, &state, &epoch, &error));
  OK(colxchg_epoch_next(epoch, out, &error));
  HOLDS(out[0], float, -1, 2, 1, 1, 1, 2);
  state = *colxchg_epoch_state(epoch);
  colxchg_epoch_release(epoch);
  EXPECT(state.version == 1 && state.epoch == 7 && state.batch == 1 && state.rows == 4);
  OK(colxchg_batches_check_state(batches, &state, &error));
  OK(colxchg_batches_open(batches, &state, &epoch, &error));
  OK(colxchg_epoch_next(epoch, out + 3, &error));
  HOLDS(out[4], int32_t, 4, 5, 6);
  OK(colxchg_epoch_next(epoch, out + 6, &error));
  EXPECT(!out[6]);
  state.batch_size++;
  EXPECT(colxchg_batches_check_state(batches, &state, NULL) == COLXCHG_INVALID);
  colxchg_epoch_release(epoch);
  colxchg_batches_release(batches);
}

static int32_t always(void *context) { return context == NULL; }

static void interrupt_and_unread(colxchg_column *table) {
  const colxchg_interrupt interrupt = {NULL, always};
  colxchg_stream *stream = NULL;
  OK(colxchg_stream_from_column(table, NULL, &stream, &error));
  OK(colxchg_stream_empty_batch(stream, next(1), &error));
  EXPECT(colxchg_column_length(last()) == 0 && colxchg_column_child_count(last()) == 3);
  OK(colxchg_stream_unread(stream, table, &error));
  EXPECT(colxchg_set_interrupt(&interrupt) == NULL);
  EXPECT(colxchg_set_interrupt(NULL) == &interrupt);
  OK(colxchg_stream_collect(stream, NULL, next(1), &error));
  EXPECT(colxchg_column_length(last()) == 8);
  colxchg_stream_release(stream);
}

static void keep_even_items(const colxchg_lookup *lookup, const colxchg_results *results) {
  int32_t fault = COLXCHG_FAULT_NONE;
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  for (int64_t row = 0; row < rows.length; row++) {
    colxchg_writer writer;
    const colxchg_slot out =
        colxchg_begin_row(&writer, colxchg_results_table(results), row, &fault);
    const colxchg_range list = colxchg_list(colxchg_at(rows, row));
    for (int64_t i = 0; i < list.length; i++) {
      const int32_t item = colxchg_int32(colxchg_at(list, i));
      if (item % 2 == 0) colxchg_put_int32(colxchg_append(out), item);
    }
    colxchg_end_row(&writer);
  }
  EXPECT(!fault);
}

static void map_rows(colxchg_column *lists) {
  struct ArrowSchema schema;
  colxchg_lookup *lookup = NULL;
  colxchg_results *results = NULL;
  colxchg_column **out = next(3);
  OK(colxchg_column_schema(lists, NULL, &schema, &error));
  OK(colxchg_lookup_from_column(lists, NULL, &lookup, &error));
  OK(colxchg_results_new(lookup, &schema, NULL, &results, &error));
  schema.release(&schema);
  EXPECT(colxchg_results_node(results, 1, NULL)->kind == COLXCHG_NODE_INT);
  keep_even_items(lookup, results);
  OK(colxchg_results_allocate(results, NULL, NULL, &error));
  keep_even_items(lookup, results);
  OK(colxchg_results_finish(results, NULL, NULL, out, &error));
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
  OK(colxchg_to_jagged(out[0], NULL, &out[1], &out[2], &error));
  HOLDS(out[1], int32_t, 2, 4, 6);
  HOLDS(out[2], int64_t, 0, 1, 1, 1, 3);
}

int main(void) {
  EXPECT(colxchg_version() >= 2000);
  colxchg_column *table = build(), *lists = child(table, LIST);
  choose_rows(table);
  cast();
  pad(lists);
  colxchg_encoder *encoder = learn(table);
  encode(encoder, table);
  resume(encoder, table);
  colxchg_encoder_release(encoder);
  interrupt_and_unread(table);
  map_rows(lists);
  while (made_count) colxchg_column_release(made[--made_count]);
  OK(colxchg_trim(&error));
  EXPECT(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) == 0);
  return 0;
}
