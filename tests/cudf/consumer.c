/* Checks a harness library as cudf-test-harness would, with the CUDA runtime in place of cuDF. It
 * insists on all that cuDF assumes, and does not link colxchg. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <colxchg/arrow.h>

enum { SKIPPED_STATUS = 77, MOST_COLUMNS = 8, MOST_ROWS = 1024, MOST_TEXT = 16384, PADDING = 64 };

#define EXPECT(condition)                                                                          \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition);                                      \
      exit(1);                                                                                     \
    }                                                                                              \
  } while (0)

/* The rows of all batches so far, on the host. */
static struct table {
  int64_t rows;
  struct column {
    uint8_t validity[MOST_ROWS / 8], bits[MOST_ROWS / 8];
    int32_t words[MOST_ROWS + 1];
    char text[MOST_TEXT];
    int64_t nulls;
  } columns[MOST_COLUMNS];
} table;

static cudaStream_t stream;

static void fetch(void *to, const void *from, size_t size) {
  struct cudaPointerAttributes attributes;
  EXPECT(cudaPointerGetAttributes(&attributes, from) == cudaSuccess &&
         attributes.type == cudaMemoryTypeDevice);
  EXPECT(cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToHost, stream) == cudaSuccess);
  EXPECT(cudaStreamSynchronize(stream) == cudaSuccess);
}

/* Reads a bitmap with all its padding, and returns the number of its zeros. */
static int64_t append_bits(uint8_t *to, const struct ArrowArray *array, int buffer) {
  uint8_t bits[MOST_ROWS / 8 + PADDING];
  const int64_t bytes = (array->offset + array->length + 7) / 8;
  memset(bits, 0xff, sizeof bits);
  EXPECT((uintptr_t)array->buffers[buffer] % PADDING == 0);
  if (array->buffers[buffer])
    fetch(bits, array->buffers[buffer], (size_t)(bytes + PADDING - 1) / PADDING * PADDING);
  int64_t zeros = 0;
  for (int64_t row = table.rows, slot = array->offset; row < table.rows + array->length;
       row++, slot++) {
    const int bit = bits[slot / 8] >> slot % 8 & 1;
    to[row / 8] |= (uint8_t)(bit << row % 8);
    zeros += !bit;
  }
  return zeros;
}

static void append_column(struct column *column, const char *format,
                          const struct ArrowArray *array) {
  const size_t rows = (size_t)array->length;
  EXPECT(array->offset + array->length <= MOST_ROWS && table.rows + array->length <= MOST_ROWS);
  EXPECT(array->null_count == append_bits(column->validity, array, 0));
  column->nulls += array->null_count;
  const int32_t *words = (const int32_t *)array->buffers[1] + array->offset;
  if (*format == 'b') {
    append_bits(column->bits, array, 1);
  } else if (*format == 'i') {
    fetch(column->words + table.rows, words, rows * sizeof *words);
  } else {
    int32_t offsets[MOST_ROWS + 1], *ends = column->words + table.rows;
    EXPECT(*format == 'u');
    fetch(offsets, words, (rows + 1) * sizeof *words);
    EXPECT(*ends + offsets[rows] - offsets[0] <= MOST_TEXT);
    fetch(column->text + *ends, (const char *)array->buffers[2] + offsets[0],
          (size_t)(offsets[rows] - offsets[0]));
    for (size_t i = 1; i <= rows; i++) ends[i] = *ends + offsets[i] - offsets[0];
  }
}

static void append_batch(const struct ArrowSchema *schema, struct ArrowDeviceArray *batch) {
  const struct ArrowArray *root = &batch->array;
  EXPECT(strcmp(schema->format, "+s") == 0 && schema->n_children <= MOST_COLUMNS &&
         root->n_children == schema->n_children);
  EXPECT(batch->device_type == ARROW_DEVICE_CUDA && batch->device_id == 0 && root->offset == 0 &&
         root->null_count == 0);
  if (batch->sync_event)
    EXPECT(cudaStreamWaitEvent(stream, *(cudaEvent_t *)batch->sync_event, 0) == cudaSuccess);
  for (int64_t i = 0; i < root->n_children; i++) {
    EXPECT(schema->children[i]->name && *schema->children[i]->name &&
           root->children[i]->length == root->length);
    append_column(&table.columns[i], schema->children[i]->format, root->children[i]);
  }
  table.rows += root->length;
  batch->array.release(&batch->array);
}

/* Hands the host copy to the library, which must accept it, and must notice a changed value. */
static void validate(void *library, struct ArrowSchema *schema) {
  int (*validate_array)(struct ArrowSchema *, struct ArrowArray *) = NULL;
  EXPECT(*(void **)&validate_array = dlsym(library, "validate_array"));
  struct ArrowArray arrays[MOST_COLUMNS], *children[MOST_COLUMNS];
  const void *buffers[MOST_COLUMNS][3], *no_validity = NULL;
  for (int64_t i = 0; i < schema->n_children; i++) {
    const struct column *column = &table.columns[i];
    const char format = *schema->children[i]->format;
    buffers[i][0] = column->validity;
    buffers[i][1] = format == 'b' ? (const void *)column->bits : column->words;
    buffers[i][2] = column->text;
    arrays[i] = (struct ArrowArray){table.rows, column->nulls, 0, format == 'u' ? 3 : 2,
                                    .buffers = buffers[i]};
    children[i] = &arrays[i];
  }
  struct ArrowArray root = {table.rows, 0, 0, 1, schema->n_children, &no_validity, children};
  EXPECT(validate_array(schema, &root) == 0);
  table.columns[0].words[0]++;
  EXPECT(validate_array(schema, &root) != 0);
  schema->release(schema);
  memset(&table, 0, sizeof table);
}

int main(int argc, char **argv) {
  int gpus = 0;
  void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  int (*export_array)(struct ArrowSchema *, struct ArrowDeviceArray *) = NULL;
  int (*export_stream)(struct ArrowDeviceArrayStream *) = NULL;
  EXPECT(library);
  EXPECT(*(void **)&export_array = dlsym(library, "export_array"));
  EXPECT(*(void **)&export_stream = dlsym(library, "export_device_stream"));
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    puts("skipped: no GPU");
    return SKIPPED_STATUS;
  }
  EXPECT(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);

  struct ArrowSchema schema;
  struct ArrowDeviceArray batch;
  EXPECT(export_array(&schema, &batch) == 0);
  append_batch(&schema, &batch);
  validate(library, &schema);

  struct ArrowDeviceArrayStream batches;
  EXPECT(export_stream(&batches) == 0 && batches.device_type == ARROW_DEVICE_CUDA &&
         batches.get_schema(&batches, &schema) == 0);
  for (int ends = 0; ends < 2;) {
    EXPECT(batches.get_next(&batches, &batch) == 0 && !(ends && batch.array.release));
    if (batch.array.release)
      append_batch(&schema, &batch);
    else
      ends++;
  }
  batches.release(&batches);
  validate(library, &schema);
  EXPECT(dlclose(library) == 0);
  puts("the array and the stream are as cuDF needs them");
  return 0;
}
