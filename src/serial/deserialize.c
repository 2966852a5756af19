/* A column from a header and a block of data, neither of which is trusted. */
#include <string.h>

#include "arrow/import.h"
#include "check/validate.h"
#include "core/integer.h"
#include "move/move.h"
#include "serial/serial.h"

/* The widest alignment that a consumer's element needs. */
enum { DATA_ALIGNMENT = 16 };

struct reader {
  struct work *work;
  const char *at;
  int64_t left;
  colxchg_column *data;
};

static colxchg_status damaged(const struct reader *reader, const char *what) {
  return FAIL(reader->work->error, COLXCHG_INVALID,
              "the serialized column is damaged at its %s; serialize it again", what);
}

static colxchg_status read_bytes(struct reader *reader, const char *what, void *out, int64_t size) {
  if (size > reader->left) return damaged(reader, what);
  memcpy(out, reader->at, (size_t)size);
  reader->at += size;
  reader->left -= size;
  return COLXCHG_OK;
}

static colxchg_status read_word(struct reader *reader, const char *what, int64_t least,
                                int64_t most, int64_t *out) {
  TRY(read_bytes(reader, what, out, sizeof *out));
  return *out < least || *out > most ? damaged(reader, what) : COLXCHG_OK;
}

/* Reads a count of items that each take a word or more of the header, and makes room for them. */
static colxchg_status read_count(struct reader *reader, const char *what, int64_t *count,
                                 void *out_pointers) {
  TRY(read_word(reader, what, 0, reader->left / (int64_t)sizeof *count, count));
  void *pointers = work_temporary(reader->work, *count + 1, sizeof(void *));
  memcpy(out_pointers, &pointers, sizeof pointers);
  return pointers ? COLXCHG_OK : COLXCHG_OUT_OF_MEMORY;
}

/* Zeros follow the text, to end it, and since measuring metadata may read a length past its end. */
static colxchg_status read_text(struct reader *reader, const char *what, struct text *out) {
  TRY(read_word(reader, what, 0, reader->left, &out->size));
  char *data = work_temporary(reader->work, out->size + (int64_t)sizeof(int64_t), 1);
  out->data = data;
  return data ? read_bytes(reader, what, data, out->size) : COLXCHG_OUT_OF_MEMORY;
}

static colxchg_status read_type(struct reader *reader, int depth, struct type **out) {
  struct text format, name, metadata, measured = {NULL, 0};
  struct type **branches = NULL;
  int64_t flags = 0, children = 0, dictionaries = 0;
  if (depth > COLXCHG_MAX_DEPTH)
    return FAIL(reader->work->error, COLXCHG_INVALID,
                "the serialized column nests deeper than the limit of %d levels, so it is damaged; "
                "serialize it again",
                COLXCHG_MAX_DEPTH);
  TRY(read_text(reader, "format", &format));
  TRY(read_text(reader, "name", &name));
  TRY(read_text(reader, "metadata", &metadata));
  if (metadata.size && (metadata_measure(metadata.data, metadata.size, &measured, NULL) ||
                        measured.size != metadata.size))
    return damaged(reader, "metadata");
  TRY(read_bytes(reader, "flags", &flags, sizeof flags));
  TRY(read_count(reader, "child count", &children, (void *)&branches));
  TRY(read_word(reader, "dictionary mark", 0, 1, &dictionaries));
  for (int64_t i = 0; i < children + dictionaries; i++)
    TRY(read_type(reader, depth + 1, &branches[i]));
  return type_new(reader->work, (struct field){format.data, name.data, measured, flags}, children,
                  branches, branches[children], out);
}

static enum buffer_role role_of(const struct type *type, const struct ArrowArray *array,
                                int64_t index) {
  if (type->format.layout == LAYOUT_VIEW && index >= 2)
    return index < array->n_buffers - 1 ? BUFFER_DATA : BUFFER_NONE;
  return layouts[type->format.layout].roles[index];
}

/* The bytes that a buffer must hold; negative if no buffer could. */
static int64_t size_of(const struct type *type, const struct ArrowArray *array, int64_t index) {
  const enum buffer_role role = role_of(type, array, index);
  const bool is_view = type->format.layout == LAYOUT_VIEW;
  const int32_t width = (int32_t)type->format.width;
  int64_t size = 0;
  switch (role) {
  case BUFFER_VALIDITY:
  case BUFFER_BITS: return divide_up(array->length, 8);
  case BUFFER_TYPE_IDS: return array->length;
  case BUFFER_NONE: return (array->n_buffers - FIXED_BUFFERS) * (int64_t)sizeof size;
  case BUFFER_DATA: {
    const uint8_t *sizes = array->buffers[is_view ? array->n_buffers - 1 : 1];
    if (!sizes) return -1;
    return is_view ? signed_at(sizes, index - 2, sizeof size)
                   : signed_at(sizes, array->length, width);
  }
  default:
    return multiply_within_limit(array->length + (role == BUFFER_OFFSETS), width, &size) ? size
                                                                                         : -1;
  }
}

static colxchg_status read_buffers(struct reader *reader, const struct type *type,
                                   struct ArrowArray *array) {
  const char *data = reader->data->view.data;
  const int64_t total = reader->data->length, least = layouts[type->format.layout].buffers;
  TRY(read_count(reader, "buffer count", &array->n_buffers, (void *)&array->buffers));
  if (array->n_buffers < least || (array->n_buffers > least && type->format.layout != LAYOUT_VIEW))
    return damaged(reader, "buffer count");
  for (int64_t i = 0, position = 0; i < array->n_buffers; i++) {
    TRY(read_word(reader, "buffer position", SERIAL_ABSENT, total, &position));
    if (position == SERIAL_ABSENT || !data) continue;
    if (position % DATA_ALIGNMENT) return damaged(reader, "buffer position");
    array->buffers[i] = data + position;
  }
  /* The sizes of data buffers are read from the others, so those are checked first. */
  for (int of_data = 0; of_data <= 1; of_data++)
    for (int64_t i = 0; i < array->n_buffers; i++) {
      if (!array->buffers[i] || (role_of(type, array, i) == BUFFER_DATA) != of_data) continue;
      const int64_t size = size_of(type, array, i);
      if (size < 0 || size > total - ((const char *)array->buffers[i] - data))
        return damaged(reader, "buffer size");
    }
  return COLXCHG_OK;
}

/* Only a root holds the data, and only its release is ever called. */
static void release_data(struct ArrowArray *array) {
  colxchg_column_release(array->private_data);
  array->release = NULL;
}

static colxchg_status read_array(struct reader *reader, const struct type *type,
                                 struct ArrowArray *out) {
  const int64_t count = type_branch_count(type);
  struct ArrowArray *branches =
      work_temporary(reader->work, count, sizeof *out + sizeof(struct ArrowArray *));
  if (!branches) return COLXCHG_OUT_OF_MEMORY;
  *out = (struct ArrowArray){.n_children = type->child_count,
                             .children = (struct ArrowArray **)(branches + count),
                             .dictionary = type->dictionary ? &branches[count - 1] : NULL,
                             .release = release_data};
  TRY(read_word(reader, "length", 0, SIZE_LIMIT - 1, &out->length));
  TRY(read_word(reader, "null count", NULLS_UNKNOWN, out->length, &out->null_count));
  TRY(read_buffers(reader, type, out));
  for (int64_t i = 0; i < count; i++)
    TRY(read_array(reader, type_branch(type, i), out->children[i] = &branches[i]));
  /* Validation covers only the rows that can be seen, but a consumer is handed the whole child. */
  for (int64_t i = 0, slots = 0; i < count && layouts[type->format.layout].children_follow_rows;
       i++)
    if (!multiply_within_limit(out->length, type_slots_per_row(type), &slots) ||
        branches[i].length != slots)
      return FAIL(reader->work->error, COLXCHG_INVALID,
                  "the header is damaged: a child's length does not suit its parent's; store the "
                  "column again");
  return COLXCHG_OK;
}

static colxchg_status read_chunk(struct reader *reader, struct type *type, struct array **out) {
  struct ArrowDeviceArray source = {.device_type = ARROW_DEVICE_CPU};
  struct work import;
  colxchg_column *chunk = NULL;
  TRY(read_array(reader, type, &source.array));
  source.array.private_data = reader->data;
  TRY(work_begin(&import, NULL, reader->work->error));
  TRY(array_import(&import, type, &source, &chunk));
  colxchg_column_retain(reader->data);
  *out = chunk->chunks[0];
  return column_keep(reader->work, chunk);
}

static colxchg_status read_arrow(struct reader *reader, colxchg_column **out) {
  struct type *type = NULL;
  struct array **chunks = NULL;
  int64_t count = 0;
  TRY(read_type(reader, 1, &type));
  TRY(read_count(reader, "chunk count", &count, (void *)&chunks));
  for (int64_t i = 0; i < count; i++) TRY(read_chunk(reader, type, &chunks[i]));
  TRY(column_of_chunks(reader->work, type, DEVICE_CPU, count, chunks, out));
  const struct path root = path_of_root(type);
  return validate_chunks(reader->work, type, &root, DEVICE_CPU, count, chunks);
}

static colxchg_status read_tensor(struct reader *reader, colxchg_column **out) {
  int64_t code = 0, bits = 0, lanes = 0, size = 0, read_only = 0, rank = 0, shape[COLXCHG_MAX_RANK];
  TRY(read_word(reader, "dtype", 0, UINT8_MAX, &code));
  TRY(read_word(reader, "dtype", 0, UINT8_MAX, &bits));
  TRY(read_word(reader, "dtype", 0, UINT16_MAX, &lanes));
  TRY(read_word(reader, "element size", 1, INT32_MAX, &size));
  TRY(read_word(reader, "read-only mark", 0, 1, &read_only));
  TRY(read_word(reader, "rank", 0, COLXCHG_MAX_RANK, &rank));
  TRY(read_bytes(reader, "shape", shape, rank * (int64_t)sizeof *shape));
  const colxchg_view described = {.data = reader->data->view.data,
                                  .device = DEVICE_CPU,
                                  .ndim = (int32_t)rank,
                                  .dtype = {(uint8_t)code, (uint8_t)bits, (uint16_t)lanes},
                                  .shape = shape};
  struct strided view;
  TRY(strided_from_view(&described, size * 8 != bits * lanes ? VIEW_PADDED : 0,
                        "the serialized tensor", &view, reader->work->error));
  if (view.element_size != size || view.count * size != reader->data->length)
    return damaged(reader, "data size");
  return column_of_tensor(reader->work, &view, reader->data->memory,
                          read_only || reader->data->read_only, out);
}

static colxchg_status read_column(struct reader *reader, colxchg_column **out) {
  struct work *work = reader->work;
  int64_t word = 0;
  TRY(read_word(reader, "first word", SERIAL_MAGIC, SERIAL_MAGIC, &word));
  TRY(read_word(reader, "version", 1, INT64_MAX, &word));
  if (word > SERIAL_VERSION)
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "the serialized column has format version %" PRId64
                ", and colxchg %s reads up to %d; upgrade the library",
                word, colxchg_version_string(), SERIAL_VERSION);
  enum intent intent = policy_intent(work);
  if ((uintptr_t)reader->data->view.data % DATA_ALIGNMENT) {
    TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "the data is not aligned to %d bytes",
                      DATA_ALIGNMENT));
    TRY(tensor_copy(work, reader->data, DEVICE_CPU, &reader->data));
    intent = MAY_SHARE;
  }
  TRY(read_word(reader, "form", SERIAL_TENSOR, SERIAL_ARROW, &word));
  TRY((word == SERIAL_ARROW ? read_arrow : read_tensor)(reader, out));
  TRY(read_word(reader, "data size", reader->data->length, reader->data->length, &word));
  if (reader->left) return damaged(reader, "end");
  return column_move(work, *out, column_target(work, *out), intent, out);
}

static colxchg_status check_bytes_tensor(const colxchg_column *column, const char *field,
                                         colxchg_error *error) {
  if (column && !column->type && device_is_cpu(column->device) && column->view.ndim == 1 &&
      column->element_size == 1 && (column->length <= 1 || column->view.strides[0] == 1))
    return COLXCHG_OK;
  return FAIL(error, COLXCHG_INVALID, "%s must be a dense, 1-D tensor of bytes on the CPU", field);
}

colxchg_status colxchg_column_deserialize(colxchg_column *header, colxchg_column *data,
                                          const colxchg_options *options, colxchg_column **out,
                                          colxchg_error *error) {
  TRY(check_bytes_tensor(header, "header", error));
  TRY(check_bytes_tensor(data, "data", error));
  REQUIRE(error, out);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  colxchg_status status = column_wait(&work, header, DEVICE_CPU);
  if (!status) status = column_wait(&work, data, DEVICE_CPU);
  if (!status)
    status = read_column(&(struct reader){&work, header->view.data, header->length, data}, &result);
  return column_deliver(&work, status, result, out);
}
