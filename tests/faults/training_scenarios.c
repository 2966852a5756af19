/* Scenarios of encoders and batches. */
#include "producers.h"
#include "sweep.h"

static colxchg_column *table_of(colxchg_column *column) {
  colxchg_column *table = NULL;
  OK(colxchg_from_children(2, (colxchg_column *[]){column, column}, (const char *[]){"x", "y"},
                           NULL, &table, &error));
  return table;
}

static colxchg_column *table_of_node(const struct node *node, colxchg_device device) {
  colxchg_column *column = column_of_node(node, device), *table = table_of(column);
  colxchg_column_release(column);
  return table;
}

static void learn_output(colxchg_output output, colxchg_input input, colxchg_column *table) {
  input.name = "x";
  output.size = sizeof output;
  output.input_count = 1;
  output.inputs = &input;
  ATTEMPT(colxchg_learner_new(1, &output, NULL, &out.learner, &error));
  ATTEMPT(colxchg_learner_add(out.learner, table, NULL, &error));
  ATTEMPT(colxchg_learner_finish(out.learner, &out.encoder, &error));
}

static colxchg_column *learn(int32_t kind, colxchg_column *column, colxchg_column *categories) {
  colxchg_column *table = table_of(column);
  learn_output(
      (colxchg_output){.kind = kind},
      (colxchg_input){NULL, COLXCHG_INPUT_NORMALIZE, &nine, &nine, .categories = categories},
      table);
  return table;
}

/* Releases the table, and `out.encoder`. */
static void encode(colxchg_column *table) {
  ATTEMPT(
      colxchg_encoder_apply(out.encoder, table, OPTIONS(.device = in.device), out.results, &error));
  for (int i = 0; i < colxchg_encoder_result_count(out.encoder); i++) result_is(out.results[i]);
  colxchg_encoder_release(out.encoder);
  colxchg_column_release(table);
}

static void encode_as(int32_t kind, colxchg_column *column, colxchg_column *categories) {
  encode(learn(kind, column, categories));
}

static void encode_node(const struct node *node, colxchg_output output, colxchg_input input) {
  colxchg_column *table = table_of_node(node, in.device);
  learn_output(output, input, table);
  encode(table);
}

static void encode_strings(void) { encode_as(COLXCHG_OUTPUT_MATRIX, in.strings, NULL); }
static void encode_codes(void) { encode_as(COLXCHG_OUTPUT_TENSOR, in.codes, NULL); }
static void encode_padded(void) { encode_as(COLXCHG_OUTPUT_PADDED, in.lists, NULL); }
static void encode_jagged(void) { encode_as(COLXCHG_OUTPUT_JAGGED, in.lists, in.lengths); }

static void encode_channels(void) {
  const colxchg_scalar terms[] = {nine, nine, nine, nine};
  encode_node(TENSOR("{\"shape\":[6,4]}"),
              (colxchg_output){.kind = COLXCHG_OUTPUT_TENSOR,
                               .axis_count = 2,
                               .axes = (int32_t[]){1, 0},
                               .channel_count = 4,
                               .channel_axis = -2},
              (colxchg_input){.offset = terms});
}

static void encode_vectors(void) {
  encode_node(
      NODE("+w:2", 2, 1, {NONE}, {INTS(4)}),
      (colxchg_output){.kind = COLXCHG_OUTPUT_TENSOR, .channel_count = 2, .channel_axis = -1},
      (colxchg_input){.scale = (colxchg_scalar[]){nine, nine}});
}

static void encode_times(void) {
  encode_node(
      NODE("c", 2, 2, {NONE, I8(1, 0)}, .dictionary = NODE("tsm:", 2, 2, {NONE, I64(1000, 5000)})),
      (colxchg_output){.time_unit = COLXCHG_UNIT_SECOND},
      (colxchg_input){.flags = COLXCHG_INPUT_NORMALIZE});
}

static void encode_nans(void) {
  encode_node(NODE("+l", 2, 2, {NONE, I32(0, 1, 2)}, {NODE("f", 2, 2, {NONE, I32(0, -1)})}),
              (colxchg_output){.kind = COLXCHG_OUTPUT_PADDED},
              (colxchg_input){.flags = COLXCHG_INPUT_NAN_IS_NULL, .fill = &nine});
}

static void encode_hidden_items(void) {
  encode_node(NODE("+l", 2, 2, {U8(2), I32(0, 1, 2)}, {INTS(2)}, .null_count = 1),
              (colxchg_output){.kind = COLXCHG_OUTPUT_JAGGED}, (colxchg_input){.fill = &nine});
}

/* More words than the first table holds, and one that is too long for a slot. */
static void encode_many_words(void) {
  enum { WORDS = 18 };
  int32_t offsets[WORDS + 1];
  for (int i = 0; i <= WORDS; i++) offsets[i] = i < WORDS ? i : 2 * WORDS;
  encode_node(NODE("u", WORDS, 3,
                   {NONE, {offsets, sizeof offsets}, TEXT("abcdefghijklmnopqrstuvwxyz0123456789")}),
              (colxchg_output){0}, (colxchg_input){0});
}

static void encode_only_nulls(void) {
  colxchg_column_release(learn(COLXCHG_OUTPUT_JAGGED, in.lists, NULL));
  encode(table_of_node(NODE("n", 2), in.device));
}

static void encode_from_the_host(void) {
  colxchg_column_release(learn(COLXCHG_OUTPUT_TENSOR, in.lengths, NULL));
  encode(table_of_node(NODE("c", 2, 2, {NONE, I8(1, 0)}, .dictionary = INTS(2)), CPU));
}

static void learn_a_bad_value(void) {
  const colxchg_output output = {sizeof output, .input_count = 1,
                                 .inputs = &(colxchg_input){"x", COLXCHG_INPUT_CODES}};
  colxchg_column *table =
      table_of_node(NODE("f", 4, 2, {NONE, OF(float, 1, 2, 2.5F, 3)}), in.device);
  OK(colxchg_learner_new(1, &output, NULL, &out.learner, &error));
  ATTEMPT(refusal(colxchg_learner_add(out.learner, table, NULL, &error), COLXCHG_UNSUPPORTED));
  colxchg_learner_release(out.learner);
  colxchg_column_release(table);
}

static void store_encoder(void) {
  colxchg_column_release(learn(COLXCHG_OUTPUT_TENSOR, in.strings, NULL));
  ATTEMPT(colxchg_encoder_serialize(out.encoder, &out.second, &error));
  colxchg_encoder_release(out.encoder);
  ATTEMPT(colxchg_encoder_deserialize(colxchg_column_view(out.second)->data,
                                      (uint64_t)colxchg_column_length(out.second), &out.encoder,
                                      &error));
  colxchg_column_release(out.second);
  ATTEMPT(colxchg_encoder_categories(out.encoder, 0, 0, &out.column, &error));
  colxchg_encoder_release(out.encoder);
  result_is(out.column);
}

/* After a failure, an epoch is resumed from its state. */
static colxchg_epoch *resumed(colxchg_epoch **epoch, bool *has_failed) {
  if (*has_failed) {
    const colxchg_batch_state state = *colxchg_epoch_state(*epoch);
    colxchg_epoch_release(*epoch);
    OK(colxchg_batches_open(out.epochs, &state, epoch, &error));
  }
  *has_failed = true;
  return *epoch;
}

/* Releases the encoder. */
static colxchg_epoch *open_epoch(const colxchg_source *source, colxchg_encoder *encoder,
                                 int64_t memory) {
  const colxchg_batch_options options = {sizeof options, 1, 3, .memory = memory};
  colxchg_batch_state state;
  ATTEMPT(colxchg_batches_new(source, encoder, &options, OPTIONS(.device = in.device), &out.epochs,
                              &error));
  OK(colxchg_batches_state(out.epochs, 0, &state, &error));
  ATTEMPT(colxchg_batches_open(out.epochs, &state, &out.epoch, &error));
  colxchg_encoder_release(encoder);
  return out.epoch;
}

static void read_epoch(const colxchg_source *source, colxchg_encoder *encoder, int64_t memory) {
  colxchg_epoch *epoch = open_epoch(source, encoder, memory);
  for (bool has_failed = false;; has_failed = false) {
    ATTEMPT(colxchg_epoch_next(resumed(&epoch, &has_failed), out.results, &error));
    if (!out.results[0]) break;
    for (int i = 0; i == 0 || i < colxchg_encoder_result_count(encoder); i++)
      result_is(out.results[i]);
  }
  colxchg_epoch_release(epoch);
  colxchg_batches_release(out.epochs);
}

static void batch_table(void) {
  read_epoch(&(colxchg_source){sizeof(colxchg_source), .table = in.strings}, NULL, 0);
}

static colxchg_status open_table(void *table, int64_t block, colxchg_stream **stream,
                                 colxchg_error *cause) {
  (void)block;
  return colxchg_stream_from_column(table, NULL, stream, cause);
}

static void batch_blocks_as(int32_t kind, colxchg_column *column) {
  colxchg_column *table = learn(kind, column, NULL);
  read_epoch(
      &(colxchg_source){sizeof(colxchg_source), 2, NULL, table, open_table, .block_count = 2},
      out.encoder, 200);
  colxchg_column_release(table);
}

static void batch_matrices(void) { batch_blocks_as(COLXCHG_OUTPUT_MATRIX, in.lengths); }
static void batch_padded(void) { batch_blocks_as(COLXCHG_OUTPUT_PADDED, in.lists); }

static void batch_windows_of_a_table(void) {
  colxchg_column *table = learn(COLXCHG_OUTPUT_MATRIX, in.strings, NULL);
  read_epoch(&(colxchg_source){sizeof(colxchg_source), .table = table}, out.encoder, 40);
  colxchg_column_release(table);
}

static void batch_a_null(void) {
  colxchg_column *table = table_of(in.strings);
  learn_output((colxchg_output){0}, (colxchg_input){0}, table);
  colxchg_epoch *epoch =
      open_epoch(&(colxchg_source){sizeof(colxchg_source), .table = table}, out.encoder, 0);
  bool has_failed = false;
  ATTEMPT(refusal(colxchg_epoch_next(resumed(&epoch, &has_failed), out.results, &error),
                  COLXCHG_HAS_NULLS));
  colxchg_epoch_release(epoch);
  colxchg_batches_release(out.epochs);
  colxchg_column_release(table);
}

// clang-format off
const struct scenario training_scenarios[] = {
    S(encode_strings), S(encode_codes), S(encode_padded), S(encode_jagged), S(encode_channels),
    S(encode_vectors), S(encode_times), S(encode_nans), S(encode_hidden_items),
    S(encode_many_words), S(encode_only_nulls), S(encode_from_the_host), S(learn_a_bad_value),
    S(store_encoder), S(batch_table), S(batch_matrices), S(batch_padded),
    S(batch_windows_of_a_table), S(batch_a_null), {NULL, NULL}};
// clang-format on
