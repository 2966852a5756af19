/* A program written for release 0.1. Never change it. Its options carry the sizes of that release,
 * as they would in a binary compiled then. */
#include <stdio.h>
#include <stdlib.h>

#include <colxchg/colxchg.h>
#include <colxchg/lookup.h>
#include <dlpack/dlpack.h>

#define EXPECT(condition) expect(condition, #condition)
#define OK(call) expect((call) == COLXCHG_OK, #call)
#define OPTIONS(...) (&(colxchg_options){.size = 48, __VA_ARGS__})

static colxchg_error error;
static colxchg_column *made[32];
static int made_count, releases;

static void expect(bool holds, const char *text) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", text, error.message);
  exit(1);
}

static void count_release(void *context) { ++*(int *)context; }
static colxchg_column **next(void) { return &made[made_count++]; }
static colxchg_column *last(void) { return made[made_count - 1]; }

static bool holds(colxchg_column *column, const void *values, size_t size) {
  struct DLManagedTensor *tensor = NULL;
  OK(colxchg_to_dlpack_legacy(column, OPTIONS(.copy = COLXCHG_COPY_ALWAYS, .device = {1, 0}),
                              &tensor, &error));
  const bool same = memcmp(tensor->dl_tensor.data, values, size) == 0;
  tensor->deleter(tensor);
  return same;
}

static int32_t numbers[] = {0, 1, 2, 3, 4, 5};
static const int32_t transposed[] = {0, 3, 1, 4, 2, 5};
static const int64_t shape[] = {3, 2}, strides[] = {1, 3};
static const colxchg_view view = {numbers, {1, 0}, 2, {0, 32, 1}, shape, strides, 0};

static colxchg_column *exchange(colxchg_column *matrix) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  struct DLManagedTensorVersioned *tensor = NULL;
  colxchg_explanation why;
  OK(colxchg_to_dlpack_v1(matrix, NULL, &tensor, &error));
  EXPECT(tensor->dl_tensor.data == numbers && tensor->flags == 0);
  OK(colxchg_from_dlpack(tensor, OPTIONS(.flags = COLXCHG_FLAG_READ_ONLY), next(), &error));
  EXPECT(colxchg_column_is_read_only(last()));
  OK(colxchg_column_explain(matrix, COLXCHG_EXPORT_ARROW, NULL, &why, &error));
  EXPECT(why.reason == COLXCHG_REASON_LAYOUT);
  EXPECT(colxchg_to_arrow_device(matrix, OPTIONS(.copy = COLXCHG_COPY_NEVER), &schema, &array,
                                 NULL) == COLXCHG_WOULD_COPY);
  OK(colxchg_to_arrow_device(matrix, NULL, &schema, &array, &error));
  OK(colxchg_from_arrow_device(&schema, &array, NULL, next(), &error));
  schema.release(&schema);
  EXPECT(strcmp(colxchg_column_format(last()), "+w:2") == 0);
  EXPECT(holds(last(), transposed, sizeof transposed));
  return last();
}

static void copy(colxchg_column *pairs) {
  int32_t values[6];
  const colxchg_view dense = {values, view.device, 2, view.dtype, shape, NULL, 0};
  OK(colxchg_copy(&dense, &view, NULL, &error));
  EXPECT(memcmp(values, transposed, sizeof values) == 0);
  OK(colxchg_column_allocate(&dense, NULL, next(), &error));
  OK(colxchg_column_copy(last(), pairs, NULL, &error));
  EXPECT(holds(last(), transposed, sizeof transposed));
}

static void stream_and_store(colxchg_column *pairs) {
  colxchg_column *chunks[2] = {pairs, pairs};
  colxchg_stream *stream = NULL;
  struct ArrowArrayStream exported;
  OK(colxchg_column_slice(pairs, 2, 1, next(), &error));
  chunks[0] = last();
  OK(colxchg_from_chunks(2, chunks, NULL, next(), &error));
  OK(colxchg_stream_from_column(last(), NULL, &stream, &error));
  OK(colxchg_stream_to_arrow(stream, NULL, &exported, &error));
  OK(colxchg_stream_from_arrow(&exported, &stream, &error));
  OK(colxchg_stream_prefetch(stream, 1, NULL, &stream, &error));
  OK(colxchg_stream_collect(stream, NULL, next(), &error));
  colxchg_stream_release(stream);
  colxchg_column *whole = last(), **header = next(), **data = next();
  EXPECT(colxchg_column_chunk_count(whole) == 2);
  OK(colxchg_column_serialize(whole, NULL, header, data, &error));
  OK(colxchg_column_deserialize(*header, *data, NULL, next(), &error));
  OK(colxchg_column_validate(last(), NULL, &error));
  EXPECT(holds(last(), (int32_t[]){2, 5, 0, 3, 1, 4, 2, 5}, 32));
}

static void tabulate(colxchg_column *matrix) {
  const char *const names[] = {"a", "b"};
  colxchg_matrix_field field = {0};
  OK(colxchg_from_matrix(matrix,
                         &(colxchg_table_options){.size = 32, .name_count = 2, .names = names},
                         NULL, next(), &error));
  colxchg_column *table = last();
  OK(colxchg_column_find_child(table, "b", &field.index, &error));
  OK(colxchg_to_matrix(table,
                       &(colxchg_matrix_options){.size = 40, .field_count = 1, .fields = &field},
                       NULL, next(), &error));
  EXPECT(holds(last(), (float[]){3, 4, 5}, 12));
}

static void pad_and_look_up(colxchg_column *matrix) {
  static bool kept[] = {true, false, false, false, true, true};
  const colxchg_view mask = {kept, view.device, 2, {COLXCHG_DTYPE_BOOL, 8, 1}, shape, NULL, 0};
  const colxchg_scalar nine = {.kind = COLXCHG_SCALAR_INT, .integer = 9};
  OK(colxchg_from_view(&mask, NULL, NULL, NULL, next(), &error));
  colxchg_column *given = last();
  OK(colxchg_from_padded(matrix, given, NULL, next(), &error));
  colxchg_column *lists = last(), **values = next(), **valid = next();
  OK(colxchg_to_padded(lists, &(colxchg_padded_options){.size = 24, .side = COLXCHG_SIDE_LEFT},
                       OPTIONS(.fill = &nine), values, valid, &error));
  EXPECT(holds(*values, (int32_t[]){9, 0, 9, 9, 2, 5}, 24));

  colxchg_lookup *lookup = NULL;
  int32_t fault = COLXCHG_FAULT_NONE;
  OK(colxchg_lookup_from_column(lists, NULL, &lookup, &error));
  const colxchg_range rows = colxchg_rows(colxchg_lookup_table(lookup), &fault);
  EXPECT(colxchg_int32(colxchg_at(colxchg_list(colxchg_at(rows, 2)), 1)) == 5 && !fault);
  EXPECT(colxchg_is_null(colxchg_at(rows, 3)) && fault == COLXCHG_FAULT_INDEX);
  colxchg_lookup_release(lookup);
}

int main(void) {
  EXPECT(colxchg_version() >= 1000);
  OK(colxchg_from_view(&view, count_release, &releases, NULL, next(), &error));
  colxchg_column *matrix = last(), *pairs = exchange(matrix);
  copy(pairs);
  stream_and_store(pairs);
  tabulate(matrix);
  pad_and_look_up(matrix);
  while (made_count) colxchg_column_release(made[--made_count]);
  EXPECT(releases == 1 && colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) == 0);
  return 0;
}
