/* A short use of every public call that allocates. A sweep costs the square of a scenario's length.
 */
#include <errno.h>
#include <stdio.h>

#include <colxchg/results.h>

#include "producers.h"
#include "sweep.h"

#define COPIED_TO(place) OPTIONS(.device = (place), .copy = COLXCHG_COPY_ALWAYS)
/* A scenario of one call, which writes `out.column`. */
#define MAKES_COLUMN(name, call)                                                                   \
  static void name(void) {                                                                         \
    ATTEMPT(call);                                                                                 \
    result_is(out.column);                                                                         \
  }
/* The same, with `out.second` too. */
#define MAKES_TWO(name, call)                                                                      \
  static void name(void) {                                                                         \
    ATTEMPT(call);                                                                                 \
    result_is(out.column);                                                                         \
    result_is(out.second);                                                                         \
  }

MAKES_COLUMN(compose, colxchg_from_children(2, (colxchg_column *[]){in.nested[0], in.transposed},
                                            (const char *[]){"x", "y"}, NULL, &out.column, &error))
MAKES_COLUMN(chain, colxchg_from_chunks(2, (colxchg_column *[]){in.nested[0], in.host_table},
                                        OPTIONS(.device = in.device), &out.column, &error))
MAKES_COLUMN(slice, colxchg_column_slice(in.chunked, 1, 2, &out.column, &error))
MAKES_COLUMN(chunk, colxchg_column_chunk(in.chunked, 1, &out.column, &error))
MAKES_COLUMN(child, colxchg_column_child(in.numbers, 0, NULL, &out.column, &error))
MAKES_COLUMN(validity,
             colxchg_column_part(in.codes, COLXCHG_PART_VALIDITY, NULL, &out.column, &error))
MAKES_COLUMN(mask, colxchg_column_part(in.lists, COLXCHG_PART_MASK, NULL, &out.column, &error))
MAKES_COLUMN(bytes, colxchg_column_part(in.strings, COLXCHG_PART_VALUES, NULL, &out.column, &error))
MAKES_COLUMN(download, colxchg_column_move(in.layouts, COPIED_TO(CPU), &out.column, &error))
MAKES_COLUMN(upload, colxchg_column_move(in.host_table, COPIED_TO(in.device), &out.column, &error))
MAKES_COLUMN(move_to_managed,
             colxchg_column_move(in.host_tensor,
                                 COPIED_TO(in.device.type == CUDA.type ? MANAGED : in.device),
                                 &out.column, &error))
MAKES_COLUMN(join_dictionaries,
             colxchg_column_combine_chunks(in.chunked, NULL, &out.column, &error))
MAKES_COLUMN(join_layouts, colxchg_column_combine_chunks(in.layouts, NULL, &out.column, &error))
MAKES_COLUMN(matrix, colxchg_to_matrix(in.numbers, NULL, FILLED, &out.column, &error))
MAKES_COLUMN(tensor_matrix, colxchg_to_matrix(in.tensors, NULL, FILLED, &out.column, &error))
MAKES_COLUMN(matrix_mask,
             colxchg_to_matrix_mask(in.numbers, NULL, OPTIONS(.device = CPU), &out.column, &error))
MAKES_COLUMN(categories, colxchg_column_categories(in.codes, NULL, &out.column, &error))
MAKES_COLUMN(table, colxchg_from_matrix(in.transposed,
                                        &(colxchg_table_options){sizeof(colxchg_table_options),
                                                                 .mask = in.mask},
                                        NULL, &out.column, &error))
MAKES_COLUMN(unpad, colxchg_from_padded(in.transposed, in.mask, NULL, &out.column, &error))
MAKES_TWO(pad, colxchg_to_padded(in.lists, NULL, NULL, &out.column, &out.second, &error))
MAKES_TWO(jagged, colxchg_to_jagged(in.lists, FILLED, &out.column, &out.second, &error))

MAKES_COLUMN(take_range, colxchg_column_take_range(in.layouts, 3, -2, 2, NULL, &out.column, &error))
MAKES_COLUMN(take_tensor, colxchg_column_take(in.transposed, in.indices, OPTIONS(.device = CPU),
                                              &out.column, &error))
MAKES_COLUMN(take_by_mask, colxchg_column_take(in.lists, in.kept, NULL, &out.column, &error))
MAKES_COLUMN(pick_columns,
             colxchg_column_select(in.numbers, 2, LIST(2, 0), NULL, &out.column, &error))
MAKES_COLUMN(mask_rows, colxchg_column_with_validity(in.lists, in.kept, NULL, &out.column, &error))
MAKES_COLUMN(dictionary, colxchg_from_codes(in.indices, in.strings, 0, NULL, &out.column, &error))
MAKES_COLUMN(unpad_lengths,
             colxchg_from_padded(in.transposed, in.lengths, NULL, &out.column, &error))
MAKES_COLUMN(lists_of_lengths, colxchg_from_jagged(in.indices,
                                                   &(colxchg_jagged_options){
                                                       sizeof(colxchg_jagged_options),
                                                       .lengths = in.lengths, .mask = in.lengths},
                                                   NULL, &out.column, &error))
MAKES_TWO(jagged_cast,
          colxchg_to_jagged_fields(in.lists, 1,
                                   &(colxchg_list_field){.dtype = {COLXCHG_DTYPE_FLOAT, 64, 1}},
                                   FILLED, &out.column, &out.second, &error))

MAKES_COLUMN(cast_tensor,
             colxchg_column_to_tensor(in.transposed, (colxchg_dtype){COLXCHG_DTYPE_INT, 16, 1}, 0,
                                      NULL, &out.column, &error))
MAKES_COLUMN(cast_table, colxchg_from_matrix(in.transposed,
                                             &(colxchg_table_options){
                                                 sizeof(colxchg_table_options), .mask = in.mask,
                                                 .dtype = {COLXCHG_DTYPE_FLOAT, 64, 1}},
                                             NULL, &out.column, &error))

static void import_tensor(void) {
  DLManagedTensorVersioned *tensor =
      tensor_of((colxchg_view){NULL, CPU, 2, INT32, LIST(2, 3), LIST(1, 2)}, counting(6));
  ATTEMPT(colxchg_from_dlpack(tensor, COPIED_TO(in.device), &out.column, &error));
  result_is(out.column);
}

static void count_release(void *context) { releases += context == &in; }

static void import_view(void) {
  ATTEMPT(colxchg_from_view(colxchg_column_view(in.transposed), count_release, &in,
                            COPIED_TO(in.device), &out.column, &error));
  result_is(out.column);
}

static colxchg_status own_stream(void *context, colxchg_device device, void **stream) {
  (void)context, (void)device;
  *stream = (void *)2; /* the calling thread's default stream */
  return COLXCHG_OK;
}

static void follow_producer(void) {
  static const colxchg_producer producer = {&in, own_stream, NULL, count_release};
  ATTEMPT(colxchg_from_view(colxchg_column_view(in.transposed), NULL, NULL,
                            OPTIONS(.producer = &producer), &out.column, &error));
  ATTEMPT(colxchg_column_move(out.column, COPIED_TO(in.device), &out.second, &error));
  colxchg_column_release(out.column);
  result_is(out.second);
}

static void filled_tensor(void) {
  ATTEMPT(colxchg_to_dlpack_v1(in.lists, FILLED, &out.tensor, &error));
  ATTEMPT(colxchg_from_dlpack(out.tensor, NULL, &out.column, &error));
  result_is(out.column);
}

static void legacy_tensor(void) {
  ATTEMPT(colxchg_to_dlpack_legacy(in.transposed, COPIED_TO(CPU), &out.legacy, &error));
  ATTEMPT(colxchg_from_dlpack_legacy(out.legacy, NULL, &out.column, &error));
  result_is(out.column);
}

static void device_array(void) {
  const colxchg_options *for_cudf = OPTIONS(.flags = COLXCHG_FLAG_CUDF);
  ATTEMPT(colxchg_to_arrow_device(in.nested[0], for_cudf, &out.schema, &out.array, &error));
  ATTEMPT(colxchg_from_arrow_device(&out.schema, &out.array, COPIED_TO(CPU), &out.column, &error));
  out.schema.release(&out.schema);
  result_is(out.column);
}

static void cudf_numbers(void) {
  const colxchg_options *for_cudf = OPTIONS(.flags = COLXCHG_FLAG_CUDF_TYPES);
  ATTEMPT(colxchg_to_arrow_device(in.numbers, for_cudf, &out.schema, &out.array, &error));
  ATTEMPT(colxchg_from_arrow_device(&out.schema, &out.array, COPIED_TO(CPU), &out.column, &error));
  out.schema.release(&out.schema);
  result_is(out.column);
}

static void host_array(void) {
  ATTEMPT(colxchg_to_arrow(in.mask, NULL, &out.schema, &out.array.array, &error));
  ATTEMPT(
      colxchg_from_arrow(&out.schema, &out.array.array, COPIED_TO(in.device), &out.column, &error));
  out.schema.release(&out.schema);
  result_is(out.column);
}

static void inspect(void) {
  ATTEMPT(
      colxchg_column_explain(in.lists, COLXCHG_EXPORT_DLPACK_V1, FILLED, &out.explanation, &error));
  result_is_text(out.explanation.message);
  ATTEMPT(colxchg_column_schema(in.transposed, NULL, &out.schema, &error));
  result_is_text(out.schema.format);
  out.schema.release(&out.schema);
  ATTEMPT(colxchg_column_slice(in.strings, 1, 4, &out.column, &error));
  ATTEMPT(colxchg_column_null_count(out.column, NULL, &out.count, &error));
  assert_int_equal(out.count, 2);
  ATTEMPT(colxchg_column_wait(in.transposed, NULL, &error));
  colxchg_column_release(out.column);
  ATTEMPT(colxchg_column_describe_values(in.lists, NULL, out.text, sizeof out.text, &error));
  result_is_text(out.text);
}

static void validate(void) { ATTEMPT(colxchg_column_validate(in.layouts, NULL, &error)); }

static void pickle(void) {
  ATTEMPT(colxchg_column_serialize(in.nested[0], NULL, &out.column, &out.second, &error));
  colxchg_column *header = out.column, *data = out.second;
  ATTEMPT(colxchg_column_deserialize(header, data, COPIED_TO(in.device), &out.column, &error));
  colxchg_column_release(header);
  colxchg_column_release(data);
  result_is(out.column);
}

/* The last copy overlaps, so it takes a temporary, and gives the same if it is made twice. */
static void copy(void) {
  const colxchg_view *source = colxchg_column_view(in.host_tensor);
  ATTEMPT(colxchg_column_allocate(source, OPTIONS(.device = in.device), &out.column, &error));
  const colxchg_view *whole = colxchg_column_view(out.column);
  colxchg_view first_row = *whole;
  first_row.strides = LIST(0, 1);
  ATTEMPT(colxchg_column_copy(out.column, in.host_tensor, NULL, &error));
  ATTEMPT(colxchg_column_copy(out.column, in.transposed, NULL, &error));
  ATTEMPT(colxchg_copy(whole, &first_row, NULL, &error));
  result_is(out.column);
}

static void cast(void) {
  colxchg_view prototype = *colxchg_column_view(in.host_tensor);
  prototype.dtype.bits = 16;
  const colxchg_cast_options terms = {sizeof terms, .offsets = in.transposed, .scale = &nine};
  ATTEMPT(colxchg_column_allocate(&prototype, OPTIONS(.device = in.device), &out.column, &error));
  const colxchg_view *whole = colxchg_column_view(out.column),
                     *source = colxchg_column_view(in.transposed);
  ATTEMPT(colxchg_cast(whole, source, NULL, NULL, &error));
  ATTEMPT(colxchg_column_cast(out.column, in.host_tensor, &terms, NULL, &error));
  result_is(out.column);
}

static void read_batches(void) {
  ATTEMPT(colxchg_stream_next(out.stream, NULL, &out.column, &error));
  ATTEMPT(colxchg_stream_unread(out.stream, out.column, &error));
  result_is(out.column);
  ATTEMPT(colxchg_stream_collect(out.stream, COPIED_TO(CPU), &out.column, &error));
  colxchg_stream_release(out.stream);
  result_is(out.column);
}

static void prefetch(void) {
  ATTEMPT(colxchg_stream_from_column(in.strings, OPTIONS(.device = CPU), &out.stream, &error));
  ATTEMPT(colxchg_stream_empty_batch(out.stream, &out.column, &error));
  result_is(out.column);
  ATTEMPT(colxchg_stream_prefetch(out.stream, 1, COPIED_TO(in.device), &out.stream, &error));
  read_batches();
}

/* A producer's failure is final, so the library is spared where it plays the producer. */
static struct ArrowDeviceArrayStream producer;

static int spared_schema(struct ArrowDeviceArrayStream *stream, struct ArrowSchema *schema) {
  const bool exposed = faults_expose(false);
  const int code = producer.get_schema(stream, schema);
  faults_expose(exposed);
  return code;
}

static int spared_next(struct ArrowDeviceArrayStream *stream, struct ArrowDeviceArray *array) {
  const bool exposed = faults_expose(false);
  const int code = producer.get_next(stream, array);
  faults_expose(exposed);
  return code;
}

static void device_stream(void) {
  OK(colxchg_stream_from_column(in.strings, NULL, &out.stream, &error));
  ATTEMPT(colxchg_stream_to_arrow_device(out.stream, NULL, &out.device_batches, &error));
  producer = out.device_batches;
  out.device_batches.get_schema = spared_schema;
  out.device_batches.get_next = spared_next;
  ATTEMPT(colxchg_stream_from_arrow_device(&out.device_batches, &out.stream, &error));
  read_batches();
}

static colxchg_status next_host_batch(void) {
  const int code = out.batches.get_next(&out.batches, &out.array.array);
  if (!code) return COLXCHG_OK;
  snprintf(error.message, sizeof error.message, "%s", out.batches.get_last_error(&out.batches));
  return code == ENOMEM ? COLXCHG_OUT_OF_MEMORY : COLXCHG_DEVICE_FAILED;
}

static int schema_of_strings(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
  (void)stream;
  arrow_of(NODE("u"), CPU, schema, NULL);
  return 0;
}

static void host_stream(void) {
  OK(colxchg_stream_from_column(in.strings, NULL, &out.stream, &error));
  ATTEMPT(colxchg_stream_schema(out.stream, &out.schema, &error));
  ATTEMPT(colxchg_stream_to_arrow(out.stream, NULL, &out.batches, &error));
  ATTEMPT(next_host_batch());
  OK(colxchg_from_arrow(&out.schema, &out.array.array, NULL, &out.column, &error));
  out.schema.release(&out.schema);
  result_is(out.column);
  out.batches.get_schema = schema_of_strings;
  ATTEMPT(colxchg_stream_from_arrow(&out.batches, &out.stream, &error));
  OK(colxchg_stream_collect(out.stream, NULL, &out.column, &error));
  colxchg_stream_release(out.stream);
  result_is(out.column);
}

static void look_up(void) {
  const colxchg_options *here = OPTIONS(.device = in.device.type == CUDA.type ? CUDA : CPU);
  ATTEMPT(colxchg_lookup_from_column(in.lists, here, &out.lookup, &error));
  ATTEMPT(colxchg_lookup_wait(out.lookup, NULL, &error));
  ATTEMPT(colxchg_lookup_allocate(out.lookup, INT32, NULL, &out.column, &out.values, &out.validity,
                                  &error));
  ATTEMPT(colxchg_lookup_hold(out.lookup, NULL, &error));
  assert_int_equal(colxchg_column_length(out.column), 4);
  colxchg_column_release(out.column);
  colxchg_lookup_release(out.lookup);
}

static void map_rows(void) {
  if (in.device.type != CUDA.type) return;
  const char *source = "COLXCHG_FUNCTION bool map_row(colxchg_item row, int32_t *out) {"
                       "if (colxchg_is_null(row)) return false;"
                       "*out = (int32_t)colxchg_list(row).length; return true; }";
  ATTEMPT(colxchg_column_map_rows(in.lists, source, INT32, NULL, &out.column, &error));
  result_is(out.column);
}

static void borrowed(struct ArrowSchema *schema) { schema->release = NULL; }

static void write_letters(const colxchg_results *results) {
  const colxchg_result_table *table = colxchg_results_table(results);
  int32_t fault = COLXCHG_FAULT_NONE;
  for (int64_t row = 0; row < table->row_count; row++) {
    colxchg_writer writer;
    colxchg_put_string(colxchg_begin_row(&writer, table, row, &fault),
                       (colxchg_bytes){(const uint8_t *)"abc", row % 4});
    colxchg_end_row(&writer);
  }
  assert_int_equal(fault, COLXCHG_FAULT_NONE);
}

/* On a GPU the results are bools, which need no kernel of the caller's. */
static void results_by_steps(void) {
  if (in.device.type == ONEAPI.type) return;
  const bool on_host = in.device.type == CPU.type;
  const struct ArrowSchema schema = {on_host ? "u" : "b", .release = borrowed};
  OK(colxchg_lookup_from_column(in.indices, OPTIONS(.device = in.device), &out.lookup, &error));
  ATTEMPT(colxchg_results_new(out.lookup, &schema, NULL, &out.row_results, &error));
  if (on_host) write_letters(out.row_results);
  ATTEMPT(colxchg_results_allocate(out.row_results, NULL, NULL, &error));
  if (on_host) write_letters(out.row_results);
  ATTEMPT(colxchg_results_finish(out.row_results, NULL, NULL, &out.column, &error));
  colxchg_results_release(out.row_results);
  colxchg_lookup_release(out.lookup);
  result_is(out.column);
}

static void map_rows_nested(void) {
  if (in.device.type != CUDA.type) return;
  const char *source = "COLXCHG_FUNCTION void map_row(colxchg_item row, colxchg_slot out) {"
                       "colxchg_put_uint8(colxchg_append(out), 'a' + row.slot); }";
  const struct ArrowSchema schema = {"u", .release = borrowed};
  ATTEMPT(colxchg_column_map_rows_nested(in.indices, source, &schema, OPTIONS(.device = CUDA),
                                         &out.column, &error));
  result_is(out.column);
}

static void trim(void) {
  OK(colxchg_column_move(in.transposed, COPIED_TO(in.device), &out.column, &error));
  assert_non_null(colxchg_column_view(out.column));
  colxchg_column_release(out.column);
  ATTEMPT(colxchg_trim(&error));
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_HELD_BYTES), 0);
}

/* A new column each time, since its dictionary remembers the call. */
static void large_dictionary(void) {
  const bool exposed = faults_expose(false);
  colxchg_column *codes = column_of_node(
      NODE("s", 2, 2, {NONE, OF(int16_t, 1000, 7)}, .dictionary = INTS(1024)), in.device);
  faults_expose(exposed);
  ATTEMPT(colxchg_to_matrix(codes, NULL, NULL, &out.column, &error));
  colxchg_column_release(codes);
  result_is(out.column);
}

/* A column keeps its merged dictionaries, and a dictionary its copy on a GPU, so these take from
 * new ones. */
static void take_from(colxchg_column *column) {
  ATTEMPT(
      colxchg_column_take(column, in.indices, OPTIONS(.device = in.device), &out.column, &error));
  colxchg_column_release(column);
  result_is(out.column);
}

static void take_table(void) {
  colxchg_column *column = NULL;
  const bool exposed = faults_expose(false);
  OK(colxchg_from_chunks(1, &in.chunked, NULL, &column, &error));
  faults_expose(exposed);
  take_from(column);
}

static void take_codes(void) {
  const bool exposed = faults_expose(false);
  colxchg_column *codes =
      column_of_node(NODE("i", 9, 2, {NONE, counting(9)}, .dictionary = INTS(1024)), CPU);
  faults_expose(exposed);
  take_from(codes);
}

static void add_nvrtc_directory(void) { ATTEMPT(colxchg_nvrtc_add_directory("/dev/null", &error)); }

// clang-format off
const struct scenario call_scenarios[] = {
    S(compose), S(chain), S(slice), S(chunk), S(child), S(validity), S(mask), S(bytes), S(download),
    S(upload), S(move_to_managed), S(join_dictionaries), S(join_layouts), S(matrix), S(matrix_mask),
    S(categories), S(table), S(unpad), S(pad), S(jagged), S(import_tensor), S(import_view),
    S(filled_tensor), S(legacy_tensor), S(device_array), S(cudf_numbers), S(host_array),
    S(inspect), S(validate),
    S(pickle), S(copy), S(prefetch), S(device_stream), S(host_stream), S(look_up), S(map_rows),
    S(results_by_steps), S(map_rows_nested),
    S(take_range), S(take_tensor), S(take_table), S(take_by_mask), S(pick_columns), S(mask_rows),
    S(dictionary), S(unpad_lengths), S(lists_of_lengths), S(large_dictionary), S(jagged_cast),
    S(take_codes), S(cast), S(cast_tensor), S(cast_table),
    S(tensor_matrix), S(follow_producer), S(trim), S(add_nvrtc_directory), {NULL, NULL}};
// clang-format on
