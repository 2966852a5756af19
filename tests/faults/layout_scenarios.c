/* Scenarios of takes, builders, casts and cuDF's form on the layouts and options that allocate in
 * ways of their own. Each makes its input. */
#include "producers.h"
#include "sweep.h"

#define FLOAT64 ((colxchg_dtype){COLXCHG_DTYPE_FLOAT, 64, 1})
#define WORDS NODE("u", 3, 3, {NONE, I32(0, 1, 2, 3), TEXT("abc")})
#define VIEWS NODE("vu", 2, 4, {NONE, I32(1, 'a', 0, 0, 13, 0, 0, 0), I32(0, 0, 0, 0), I64(16)})
#define RUNS NODE("+r", 2, 0, {NONE}, {NODE("i", 1, 2, {NONE, I32(2)}), INTS(1)})
#define PAIRS(...) NODE("+l", 2, 2, {NONE, I32(0, 1, 3)}, {__VA_ARGS__})

/* A scenario of one call on `column`, which writes `out.column`. */
#define ON_NODE(name, node, call)                                                                  \
  static void name(void) {                                                                         \
    colxchg_column *column = column_of_node(node, in.device);                                      \
    ATTEMPT(call);                                                                                 \
    colxchg_column_release(column);                                                                \
    result_is(out.column);                                                                         \
  }

static void for_cudf(const struct node *node) {
  colxchg_column *column = column_of_node(node, in.device);
  ATTEMPT(colxchg_to_arrow_device(column, OPTIONS(.flags = COLXCHG_FLAG_CUDF_TYPES), &out.schema,
                                  &out.array, &error));
  colxchg_column_release(column);
  OK(colxchg_from_arrow_device(&out.schema, &out.array, NULL, &out.column, &error));
  out.schema.release(&out.schema);
  result_is(out.column);
}

#define FOR_CUDF(name, node)                                                                       \
  static void name(void) { for_cudf(node); }

FOR_CUDF(cudf_views, VIEWS)
FOR_CUDF(cudf_runs, RUNS)
FOR_CUDF(cudf_halves, NODE("e", 2, 2, {NONE, OF(uint16_t, 0x3c00, 0)}))
FOR_CUDF(cudf_decimals, NODE("d:9,2,256", 1, 2, {NONE, I64(7, 0, 0, 0)}))
FOR_CUDF(cudf_list_views, NODE("+vl", 2, 3, {NONE, I32(1, 0), I32(2, 1)}, {INTS(3)}))
FOR_CUDF(cudf_large_lists, NODE("+L", 1, 2, {NONE, I64(0, 1, 3)}, {WORDS}, .offset = 1))
FOR_CUDF(cudf_hidden_items, NODE("+l", 2, 2, {U8(2), I32(0, 1, 3)}, {INTS(3)}, .null_count = 1))
FOR_CUDF(cudf_nulls, NODE("+s", 2, 1, {U8(1)}, {NODE("n", 2), INTS(2)}, .null_count = 1))
FOR_CUDF(cudf_tensors, TENSOR("{\"shape\":[6,4],\"permutation\":[1,0]}"))
FOR_CUDF(cudf_no_rows, NODE("+l", 0, 2, {NONE}, {INTS(1)}))

ON_NODE(take_views, VIEWS, colxchg_column_take(column, in.indices, NULL, &out.column, &error))
ON_NODE(take_runs, RUNS, colxchg_column_take(column, in.indices, NULL, &out.column, &error))
ON_NODE(take_for_the_host, NODE("c", 2, 2, {NONE, I8(2, 0)}, .dictionary = INTS(1024)),
        colxchg_column_take(column, in.indices, OPTIONS(.device = CPU), &out.column, &error))
ON_NODE(build_strings, NODE("C", 3, 2, {NONE, TEXT("abc")}),
        colxchg_from_jagged(column,
                            &(colxchg_jagged_options){sizeof(colxchg_jagged_options),
                                                      COLXCHG_JAGGED_STRING, in.lengths},
                            NULL, &out.column, &error))
ON_NODE(build_list_views, INTS(6),
        colxchg_from_jagged(column,
                            &(colxchg_jagged_options){sizeof(colxchg_jagged_options),
                                                      COLXCHG_JAGGED_LIST, in.lengths, in.lengths},
                            NULL, &out.column, &error))
ON_NODE(cast_vectors, NODE("+w:2", 2, 1, {NONE}, {INTS(4)}),
        colxchg_column_to_tensor(column, FLOAT64, 0, NULL, &out.column, &error))

static void take_from_many_chunks(void) {
  enum { CHUNKS = 65 };
  colxchg_column *chunks[CHUNKS], *column = NULL;
  for (int i = 0; i < CHUNKS; i++) chunks[i] = in.lengths;
  OK(colxchg_from_chunks(CHUNKS, chunks, NULL, &column, &error));
  ATTEMPT(colxchg_column_take(column, in.indices, NULL, &out.column, &error));
  colxchg_column_release(column);
  result_is(out.column);
}

static void take_out_of_range(void) {
  ATTEMPT(refusal(colxchg_column_take(in.transposed, in.lengths, NULL, &out.column, &error),
                  COLXCHG_OUT_OF_RANGE));
}

static void cast_with_a_loss(void) {
  colxchg_view prototype = *colxchg_column_view(in.transposed);
  const colxchg_cast_options terms = {sizeof terms, .offset = &nine};
  prototype.dtype = BYTES(1);
  OK(colxchg_column_allocate(&prototype, NULL, &out.column, &error));
  ATTEMPT(refusal(colxchg_column_cast(out.column, in.transposed, &terms, NULL, &error),
                  COLXCHG_UNSUPPORTED));
  colxchg_column_release(out.column);
}

static void unpack(const struct node *node, bool pads, colxchg_list_field field) {
  colxchg_column *lists = column_of_node(node, in.device);
  const colxchg_padded_options padded = {sizeof padded, .field_count = 1, .fields = &field};
  ATTEMPT(pads
              ? colxchg_to_padded(lists, &padded, NULL, &out.column, &out.second, &error)
              : colxchg_to_jagged_fields(lists, 1, &field, NULL, &out.column, &out.second, &error));
  colxchg_column_release(lists);
  result_is(out.column);
  result_is(out.second);
}

static void share_items(void) { unpack(PAIRS(INTS(3)), false, (colxchg_list_field){0}); }

static void pad_a_field_of_codes(void) {
  colxchg_column *categories = column_of_node(WORDS, CPU);
  const struct node *codes = NODE("c", 3, 2, {NONE, I8(2, 0, 1)}, .dictionary = WORDS);
  unpack(PAIRS(NODE("+s", 3, 1, {NONE}, {INTS(3), codes})), true,
         (colxchg_list_field){1, .categories = categories});
  colxchg_column_release(categories);
}

/* Its strides keep it from being written in place. */
static void pad_into_a_tensor(void) {
  colxchg_column *into = ints(in.device, 2, LIST(2, 2), LIST(1, 2));
  unpack(PAIRS(INTS(3)), true, (colxchg_list_field){.into = into});
  colxchg_column_release(into);
}

static void pad_tensors(void) {
  unpack(NODE("+s", 2, 1, {NONE},
              {NODE("+l", 2, 2, {NONE, I32(0, 2, 6)}, {INTS(6)}, .name = "data"),
               NODE("+w:2", 2, 1, {NONE}, {NODE("i", 4, 2, {NONE, I32(1, 2, 2, 2)})},
                    .name = "shape")},
              .extension = "arrow.variable_shape_tensor", .settings = ""),
         true, (colxchg_list_field){0});
}

static int lent_blocks;

static void *allocate(void *context, colxchg_device device, uint64_t size, void *stream) {
  (void)context, (void)stream;
  if (fault_strikes(device.type == CPU.type ? FAULT_HOST_MEMORY : FAULT_DEVICE_MEMORY)) return NULL;
  lent_blocks++;
  return gpu_allocate(device.type, size);
}

static void deallocate(void *context, colxchg_device device, void *data, uint64_t size) {
  (void)context, (void)size;
  lent_blocks--;
  gpu_free(device.type, data);
}

static void take_with_an_allocator(void) {
  static const colxchg_allocator allocator = {NULL, allocate, deallocate};
  if (in.device.type == ONEAPI.type) return;
  ATTEMPT(colxchg_column_take(in.lists, in.kept, OPTIONS(.allocator = &allocator), &out.column,
                              &error));
  assert_true(lent_blocks > 0);
  result_is(out.column);
  OK(colxchg_trim(&error));
  assert_int_equal(lent_blocks, 0);
}

// clang-format off
const struct scenario layout_scenarios[] = {
    S(cudf_views), S(cudf_runs), S(cudf_halves), S(cudf_decimals), S(cudf_list_views),
    S(cudf_large_lists), S(cudf_hidden_items), S(cudf_nulls), S(cudf_tensors), S(cudf_no_rows),
    S(take_views), S(take_runs), S(take_for_the_host), S(take_from_many_chunks),
    S(take_out_of_range), S(take_with_an_allocator), S(build_strings), S(build_list_views),
    S(cast_vectors), S(cast_with_a_loss), S(share_items), S(pad_a_field_of_codes),
    S(pad_into_a_tensor), S(pad_tensors), {NULL, NULL}};
// clang-format on
