#include "row_jobs.h"

#include <stdatomic.h>

#include <colxchg/results.h>

/* Enough columns for a table to sort their names, and values for a dictionary to keep its cells. */
enum { COLUMNS = 40, CATEGORIES = 1024, RESULTS = 6, BATCH = 16 };
/* The results that hold one number for each row: the others are a mask and offsets. */
static const int rising_results[] = {0, 1, 2, 4};

/* In each column a row's value, code or only item is its number. */
static struct {
  colxchg_column *numbers, *offsets, *ones, *coded, *table;
  colxchg_encoder *encoder;
  colxchg_batches *resident, *windowed;
} shared;

static atomic_int lent_blocks, producers_released;

static void *allocate(void *context, colxchg_device device, uint64_t size, void *stream) {
  (void)context, (void)device, (void)stream;
  lent_blocks++;
  return aligned_alloc(64, size);
}

static void deallocate(void *context, colxchg_device device, void *data, uint64_t size) {
  (void)context, (void)device, (void)size;
  lent_blocks--;
  free(data);
}

static const colxchg_allocator *host_allocator(void) {
  static const colxchg_allocator allocator = {NULL, allocate, deallocate};
  return place.type == CPU.type ? &allocator : NULL;
}

static colxchg_status producers_stream(void *context, colxchg_device device, void **out) {
  (void)context, (void)device;
  *out = NULL;
  return COLXCHG_OK;
}

static void release_producer(void *column) {
  colxchg_column_release(column);
  producers_released++;
}

/* Releases the column, and gives it on `place`. */
static colxchg_column *placed(colxchg_column *column) {
  colxchg_column *there = NULL;
  WORKS(colxchg_column_move(
      column, OPTIONS(.device = place, .flags = place.type == ONEAPI.type ? producers_usm : 0),
      &there, &cause));
  colxchg_column_release(column);
  return there;
}

static colxchg_column *vector_of(colxchg_dtype dtype, struct bytes bytes) {
  const int64_t count = (int64_t)bytes.size / (dtype.bits / 8);
  colxchg_column *vector = NULL;
  WORKS(colxchg_from_view(&(colxchg_view){(void *)bytes.data, CPU, 1, dtype, &count}, NULL, NULL,
                          OPTIONS(.copy = COLXCHG_COPY_ALWAYS), &vector, &cause));
  return placed(vector);
}

/* Two chunks, each with a dictionary of its own. */
static colxchg_column *make_coded(void) {
  colxchg_column *chunks[2], *coded = NULL;
  for (int i = 0; i < 2; i++)
    chunks[i] = placed(column_of_node(NODE("i", ROWS / 2, 2, {NONE, counting(ROWS)},
                                           .offset = i * ROWS / 2, .dictionary = INTS(CATEGORIES)),
                                      CPU));
  WORKS(colxchg_from_chunks(2, chunks, NULL, &coded, &cause));
  for (int i = 0; i < 2; i++) colxchg_column_release(chunks[i]);
  return coded;
}

static colxchg_column *one_each(colxchg_column *values, int32_t type, void *stream) {
  const colxchg_jagged_options rows = {sizeof rows, type, shared.offsets};
  colxchg_column *made = NULL;
  WORKS(colxchg_from_jagged(values, &rows, OPTIONS(.stream = stream), &made, &cause));
  return made;
}

static colxchg_column *make_table(void) {
  uint8_t letters[ROWS];
  char labels[COLUMNS][16];
  const char *names[COLUMNS] = {"coded", "word", "list"};
  for (int i = 0; i < ROWS; i++) letters[i] = (uint8_t)('0' + i);
  colxchg_column *table = NULL, *bytes = vector_of(BYTES(1), (struct bytes){letters, ROWS}),
                 *columns[COLUMNS] = {shared.coded, one_each(bytes, COLXCHG_JAGGED_STRING, NULL),
                                      one_each(shared.numbers, COLXCHG_JAGGED_LIST, NULL)};
  for (int i = 3; i < COLUMNS; i++) {
    snprintf(labels[i], sizeof labels[i], "%d", i);
    names[i] = labels[i];
    columns[i] = shared.numbers;
  }
  WORKS(colxchg_from_children(COLUMNS, columns, names, NULL, &table, &cause));
  colxchg_column_release(bytes);
  colxchg_column_release(columns[1]);
  colxchg_column_release(columns[2]);
  return table;
}

static colxchg_encoder *learn(colxchg_column *table, void *stream) {
  static const colxchg_input inputs[] = {{"word"}, {"coded"}, {"list"}, {"list"}};
  colxchg_output outputs[4];
  colxchg_learner *learner = NULL;
  colxchg_encoder *encoder = NULL;
  for (int kind = 0; kind < 4; kind++)
    outputs[kind] = (colxchg_output){sizeof *outputs, kind, "", INT32, 0, 1, &inputs[kind]};
  WORKS(colxchg_learner_new(4, outputs, NULL, &learner, &cause));
  WORKS(colxchg_learner_add(learner, table, OPTIONS(.stream = stream), &cause));
  MUST(colxchg_learner_needs_rows(learner, 0));
  WORKS(colxchg_learner_finish(learner, &encoder, &cause));
  return encoder;
}

void row_inputs_make(void) {
  int32_t ones[ROWS];
  for (int i = 0; i < ROWS; i++) ones[i] = 1;
  colxchg_column *numbers = vector_of(INT32, counting(ROWS));
  const colxchg_producer producer = {numbers, producers_stream, NULL, release_producer};
  WORKS(colxchg_column_wait(numbers, NULL, &cause));
  WORKS(colxchg_from_view(colxchg_column_view(numbers), NULL, NULL, OPTIONS(.producer = &producer),
                          &shared.numbers, &cause));
  shared.offsets = vector_of(INT32, counting(ROWS + 1));
  shared.ones = vector_of(INT32, (struct bytes){ones, sizeof ones});
  shared.coded = make_coded();
  /* What is learnt and measured from one table is used first on another. */
  colxchg_column *sample = make_table();
  shared.encoder = learn(sample, NULL);
  shared.table = make_table();
  const colxchg_source table = {sizeof table, .table = sample},
                       blocks = {sizeof blocks, 2,    NULL, shared.table,
                                 open_table,    NULL, 3,    LIST(ROWS, ROWS, ROWS),
                                 sample};
  const colxchg_batch_options whole = {sizeof whole, 1, BATCH},
                              in_windows = {sizeof whole, 1, BATCH, .memory = 5000};
  const colxchg_options *lent = OPTIONS(.allocator = host_allocator());
  WORKS(colxchg_batches_new(&table, shared.encoder, &whole, lent, &shared.resident, &cause));
  WORKS(colxchg_batches_new(&blocks, shared.encoder, &in_windows, lent, &shared.windowed, &cause));
  colxchg_column_release(sample);
}

void row_inputs_release(void) {
  colxchg_column *const all[] = {shared.numbers, shared.offsets, shared.ones, shared.coded,
                                 shared.table};
  const int released = producers_released;
  colxchg_batches_release(shared.resident);
  colxchg_batches_release(shared.windowed);
  colxchg_encoder_release(shared.encoder);
  for (size_t i = 0; i < sizeof all / sizeof(colxchg_column *); i++) colxchg_column_release(all[i]);
  WORKS(colxchg_trim(&cause));
  MUST(lent_blocks == 0 && producers_released == released + 1);
}

/* Releases the column, whose values a matrix must find rising. */
static void expect_rising_cells(struct worker *worker, colxchg_column *column, int count) {
  const colxchg_matrix_options matrix = {sizeof matrix, INT32};
  colxchg_column *cells = NULL;
  WORKS(colxchg_to_matrix(column, &matrix, ON_ITS_STREAM(), &cells, &cause));
  colxchg_column_release(column);
  expect_rising(worker, cells, 0, count);
}

static void take_rows(struct worker *worker) {
  colxchg_column *taken = NULL, *reversed = NULL, *chosen = NULL;
  int64_t index = 0;
  WORKS(colxchg_column_take(shared.coded, shared.numbers,
                            ON_ITS_STREAM(.allocator = host_allocator()), &taken, &cause));
  expect_rising_cells(worker, taken, ROWS);
  WORKS(colxchg_column_find_child(shared.table, "coded", &index, &cause));
  WORKS(colxchg_column_take_range(shared.table, ROWS - 1, -1, ROWS, ON_ITS_STREAM(), &reversed,
                                  &cause));
  WORKS(colxchg_column_select(reversed, 1, &index, ON_ITS_STREAM(), &chosen, &cause));
  WORKS(colxchg_column_take_range(chosen, ROWS - 1, -1, ROWS, ON_ITS_STREAM(), &taken, &cause));
  colxchg_column_release(reversed);
  colxchg_column_release(chosen);
  expect_rising_cells(worker, taken, ROWS);
}

static void read_a_dictionary(struct worker *worker) {
  colxchg_column_retain(shared.coded);
  expect_rising_cells(worker, shared.coded, ROWS);
}

static void build_and_unpack(struct worker *worker) {
  const colxchg_list_field field = {.dtype = INT32};
  colxchg_column *codes = NULL, *masked = NULL, *values = NULL, *other = NULL;
  WORKS(colxchg_from_codes(shared.numbers, shared.offsets, 0, ON_ITS_STREAM(), &codes, &cause));
  WORKS(colxchg_column_with_validity(codes, shared.ones, ON_ITS_STREAM(), &masked, &cause));
  colxchg_column *lists = one_each(masked, COLXCHG_JAGGED_LIST, worker->stream);
  colxchg_column_release(codes);
  colxchg_column_release(masked);
  WORKS(colxchg_to_padded(
      lists,
      &(colxchg_padded_options){sizeof(colxchg_padded_options), .field_count = 1, .fields = &field},
      ON_ITS_STREAM(), &values, &other, &cause));
  colxchg_column_release(lists);
  colxchg_column_release(other);
  WORKS(colxchg_from_padded(values, shared.ones, ON_ITS_STREAM(), &lists, &cause));
  colxchg_column_release(values);
  WORKS(colxchg_to_jagged_fields(lists, 1, &field, ON_ITS_STREAM(), &values, &other, &cause));
  colxchg_column_release(lists);
  colxchg_column_release(other);
  expect_rising(worker, values, 0, ROWS);
}

static void cast(struct worker *worker) {
  const colxchg_cast_options terms = {sizeof terms, .scales = shared.numbers};
  colxchg_column *wide = NULL, *narrow = NULL;
  WORKS(colxchg_column_to_tensor(shared.ones, (colxchg_dtype){COLXCHG_DTYPE_FLOAT, 64, 1}, 0,
                                 ON_ITS_STREAM(), &wide, &cause));
  WORKS(
      colxchg_column_allocate(colxchg_column_view(shared.ones), ON_ITS_STREAM(), &narrow, &cause));
  WORKS(colxchg_column_cast(narrow, wide, &terms, ON_ITS_STREAM(), &cause));
  colxchg_column_release(wide);
  expect_rising(worker, narrow, 0, ROWS);
}

static void export_for_cudf(struct worker *worker) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  colxchg_column *table = NULL, *coded = NULL;
  WORKS(colxchg_to_arrow_device(shared.table, ON_ITS_STREAM(.flags = COLXCHG_FLAG_CUDF_TYPES),
                                &schema, &array, &cause));
  WORKS(colxchg_from_arrow_device(&schema, &array, ON_ITS_STREAM(), &table, &cause));
  schema.release(&schema);
  WORKS(colxchg_column_child(table, 0, ON_ITS_STREAM(), &coded, &cause));
  colxchg_column_release(table);
  expect_rising_cells(worker, coded, ROWS);
}

/* Releases the encoder. */
static void expect_encoding(struct worker *worker, colxchg_encoder *encoder) {
  colxchg_column *results[RESULTS];
  MUST(colxchg_encoder_result_count(encoder) == RESULTS);
  WORKS(colxchg_encoder_apply(encoder, shared.table, ON_ITS_STREAM(), results, &cause));
  colxchg_encoder_release(encoder);
  for (int i = 0; i < 4; i++) expect_rising(worker, results[rising_results[i]], 0, ROWS);
  colxchg_column_release(results[3]);
  colxchg_column_release(results[5]);
}

static void encode(struct worker *worker) {
  colxchg_column *made = NULL;
  colxchg_encoder *again = NULL;
  colxchg_encoder_retain(shared.encoder);
  expect_encoding(worker, shared.encoder);
  WORKS(colxchg_encoder_categories(shared.encoder, 0, 0, &made, &cause));
  MUST(colxchg_column_length(made) == ROWS);
  colxchg_column_release(made);
  WORKS(colxchg_encoder_serialize(shared.encoder, &made, &cause));
  WORKS(colxchg_encoder_deserialize(colxchg_column_view(made)->data,
                                    (uint64_t)colxchg_column_length(made), &again, &cause));
  colxchg_column_release(made);
  expect_encoding(worker, worker->index % 2 ? again : learn(shared.table, worker->stream));
  if (worker->index % 2 == 0) colxchg_encoder_release(again);
}

static int32_t now_and_then(void *polls) { return ++*(int *)polls % 2; }

/* An interrupted wait is made again. Each row must come so many times. */
static void read_epoch(struct worker *worker, colxchg_batches *batches, int times) {
  int seen[ROWS] = {0}, polls = 0;
  const colxchg_interrupt interrupt = {&polls, now_and_then};
  colxchg_batch_state state;
  colxchg_epoch *epoch = NULL;
  WORKS(colxchg_batches_state(batches, worker->index, &state, &cause));
  MUST((state.window_rows == COLXCHG_RESIDENT) == (times == 1));
  WORKS(colxchg_batches_open(batches, &state, &epoch, &cause));
  while (colxchg_epoch_state(epoch)->batch < colxchg_batches_count(batches)) {
    colxchg_column *results[RESULTS];
    struct ArrowArray items;
    colxchg_set_interrupt(&interrupt);
    const colxchg_status status = colxchg_epoch_next(epoch, results, &cause);
    MUST(colxchg_set_interrupt(NULL) == &interrupt);
    if (status == COLXCHG_INTERRUPTED) continue;
    WORKS(status);
    WORKS(colxchg_to_arrow(results[4], ON_ITS_STREAM(), NULL, &items, &cause));
    for (int i = 0; i < items.length; i++) seen[((const int32_t *)items.buffers[1])[i]]++;
    items.release(&items);
    for (int i = 0; i < RESULTS; i++) colxchg_column_release(results[i]);
  }
  colxchg_epoch_release(epoch);
  for (int i = 0; i < ROWS; i++) MUST(seen[i] == times);
}

static void read_resident_rows(struct worker *worker) { read_epoch(worker, shared.resident, 1); }
static void read_windows(struct worker *worker) { read_epoch(worker, shared.windowed, 3); }

static void write_rows(const colxchg_results *results) {
  int32_t fault = COLXCHG_FAULT_NONE;
  for (int32_t row = 0; row < ROWS; row++) {
    colxchg_writer writer;
    colxchg_slot out = colxchg_begin_row(&writer, colxchg_results_table(results), row, &fault);
    colxchg_put_int32(colxchg_append(out), row);
    colxchg_end_row(&writer);
  }
  MUST(fault == COLXCHG_FAULT_NONE);
}

static void map_rows_to_lists(struct worker *worker) {
  static const char source[] = "COLXCHG_FUNCTION void map_row(colxchg_item row, colxchg_slot out) {"
                               "colxchg_put_int32(colxchg_append(out), colxchg_int32(row)); }";
  struct ArrowSchema schema;
  colxchg_column *lists = one_each(shared.numbers, COLXCHG_JAGGED_LIST, worker->stream);
  colxchg_lookup *lookup = NULL;
  colxchg_results *results = NULL;
  WORKS(colxchg_column_schema(lists, NULL, &schema, &cause));
  colxchg_column_release(lists);
  if (place.type == CUDA.type) {
    WORKS(colxchg_column_map_rows_nested(shared.numbers, source, &schema, ON_ITS_STREAM(), &lists,
                                         &cause));
  } else {
    WORKS(colxchg_lookup_from_column(shared.numbers, OPTIONS(.device = CPU), &lookup, &cause));
    WORKS(colxchg_results_new(lookup, &schema, NULL, &results, &cause));
    write_rows(results);
    WORKS(colxchg_results_allocate(results, NULL, NULL, &cause));
    write_rows(results);
    WORKS(colxchg_results_finish(results, NULL, NULL, &lists, &cause));
  }
  colxchg_results_release(results);
  colxchg_lookup_release(lookup);
  schema.release(&schema);
  expect_rising(worker, lists, 0, ROWS);
}

void (*const row_jobs[])(struct worker *) = {
    take_rows,          read_a_dictionary, build_and_unpack,  cast, export_for_cudf, encode,
    read_resident_rows, read_windows,      map_rows_to_lists, NULL};
