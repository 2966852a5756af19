/* The three entry points that the public cudf-test-harness looks up. The table is a slice of a
 * larger one, so that the export has offsets, unknown null counts and unpadded bitmaps to put
 * right. */
#include <stdio.h>
#include <string.h>

#include <colxchg/colxchg.h>

enum { ALL_ROWS = 100, SKIPPED = 3, ROWS = 90, FIRST_BATCH = 37, COLUMNS = 3 };

static colxchg_error error;
static uint8_t validity[(ALL_ROWS + 7) / 8], flags[sizeof validity];
static int32_t numbers[ALL_ROWS], offsets[ALL_ROWS + 1];
static char letters[ALL_ROWS * 3];

static int is_valid(int64_t row) { return row % 7 != 0; }

static void fill_buffers(void) {
  for (int32_t row = 0; row < ALL_ROWS; row++) {
    validity[row / 8] |= (uint8_t)(is_valid(row) << row % 8);
    flags[row / 8] |= (uint8_t)((row % 3 == 0) << row % 8);
    numbers[row] = row * row;
    offsets[row + 1] = offsets[row] + row % 4;
    memset(letters + offsets[row], 'a' + row % 26, (size_t)row % 4);
  }
}

static void forget_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void forget_array(struct ArrowArray *array) { array->release = NULL; }

static int report(colxchg_status status) {
  if (status) fprintf(stderr, "%s\n", error.message);
  return status;
}

/* The whole table, on the GPU, in memory that colxchg takes for a producer's. */
static colxchg_status make_table(colxchg_column **out) {
  static const char *const formats[] = {"i", "u", "b"}, *const names[] = {"number", "text", "flag"};
  const void *buffers[COLUMNS][3] = {
      {validity, numbers}, {validity, offsets, letters}, {NULL, flags}};
  colxchg_column *children[COLUMNS] = {NULL}, *table = NULL;
  colxchg_status status = COLXCHG_OK;
  struct ArrowSchema schema;
  struct ArrowDeviceArray moved;
  fill_buffers();
  for (int i = 0; i < COLUMNS && !status; i++) {
    struct ArrowArray array = {
        ALL_ROWS, -1, 0, i == 1 ? 3 : 2, .buffers = buffers[i], .release = forget_array};
    schema =
        (struct ArrowSchema){formats[i], .flags = ARROW_FLAG_NULLABLE, .release = forget_schema};
    status = colxchg_from_arrow(&schema, &array, NULL, &children[i], &error);
  }
  const colxchg_options on_gpu = {.size = sizeof on_gpu, .device = {COLXCHG_DEVICE_CUDA, 0}};
  if (!status) status = colxchg_from_children(COLUMNS, children, names, NULL, &table, &error);
  if (!status) status = colxchg_to_arrow_device(table, &on_gpu, &schema, &moved, &error);
  if (!status) {
    status = colxchg_from_arrow_device(&schema, &moved, NULL, out, &error);
    schema.release(&schema);
    if (status) moved.array.release(&moved.array);
  }
  for (int i = 0; i < COLUMNS; i++) colxchg_column_release(children[i]);
  colxchg_column_release(table);
  return status;
}

static const colxchg_options for_cudf = {.size = sizeof for_cudf, .flags = COLXCHG_FLAG_CUDF};

int export_array(struct ArrowSchema *schema, struct ArrowDeviceArray *array) {
  colxchg_column *table = NULL, *slice = NULL;
  colxchg_status status = make_table(&table);
  if (!status) status = colxchg_column_slice(table, SKIPPED, ROWS, &slice, &error);
  if (!status) status = colxchg_to_arrow_device(slice, &for_cudf, schema, array, &error);
  colxchg_column_release(slice);
  colxchg_column_release(table);
  return report(status);
}

int export_device_stream(struct ArrowDeviceArrayStream *out) {
  colxchg_column *table = NULL, *batches[2] = {NULL}, *chunked = NULL;
  colxchg_stream *stream = NULL;
  colxchg_status status = make_table(&table);
  if (!status) status = colxchg_column_slice(table, SKIPPED, FIRST_BATCH, &batches[0], &error);
  if (!status)
    status =
        colxchg_column_slice(table, SKIPPED + FIRST_BATCH, ROWS - FIRST_BATCH, &batches[1], &error);
  if (!status) status = colxchg_from_chunks(2, batches, NULL, &chunked, &error);
  if (!status) status = colxchg_stream_from_column(chunked, NULL, &stream, &error);
  if (!status) status = colxchg_stream_to_arrow_device(stream, &for_cudf, out, &error);
  if (status) colxchg_stream_release(stream);
  colxchg_column_release(chunked);
  for (int i = 0; i < 2; i++) colxchg_column_release(batches[i]);
  colxchg_column_release(table);
  return report(status);
}

static int bit_of(const struct ArrowArray *array, int buffer, int64_t slot) {
  const uint8_t *bits = array->buffers[buffer];
  return !bits || bits[slot / 8] >> slot % 8 & 1;
}

/* Borrows a host copy of all the rows. */
int validate_array(struct ArrowSchema *schema, struct ArrowArray *array) {
  if (schema->n_children != COLUMNS || array->n_children != COLUMNS || array->length != ROWS)
    return 1;
  const struct ArrowArray *number = array->children[0], *text = array->children[1],
                          *flag = array->children[2];
  int wrong = strcmp(schema->children[0]->format, "i") != 0 ||
              strcmp(schema->children[1]->format, "u") != 0;
  for (int64_t row = SKIPPED, i = array->offset; row < SKIPPED + ROWS && !wrong; row++, i++) {
    wrong = bit_of(number, 0, number->offset + i) != is_valid(row) ||
            bit_of(text, 0, text->offset + i) != is_valid(row) ||
            bit_of(flag, 1, flag->offset + i) != (row % 3 == 0);
    if (wrong || !is_valid(row)) continue;
    const int32_t *range = (const int32_t *)text->buffers[1] + text->offset + i;
    wrong = ((const int32_t *)number->buffers[1])[number->offset + i] != numbers[row] ||
            range[1] - range[0] != row % 4 ||
            memcmp((const char *)text->buffers[2] + range[0], letters + offsets[row],
                   (size_t)row % 4) != 0;
  }
  return wrong;
}
