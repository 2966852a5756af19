/* A column's type and first values, as text for people. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "check/validate.h"
#include "column/slice.h"
#include "core/integer.h"
#include "kernels/cell.h"
#include "move/move.h"
#include "type/tensor_type.h"

/* The items shown of a list or an axis, the bytes of a string, and the elements of a tensor. */
enum { SHOWN_ITEMS = 6, SHOWN_BYTES = 32, SHOWN_ELEMENTS = 256 };

static const char CUT[] = "...";

struct page {
  char *text;
  size_t size, used;
};

static bool is_full(const struct page *page) { return page->used >= page->size; }

__attribute__((format(printf, 2, 3))) static void put(struct page *page, const char *format, ...) {
  if (is_full(page)) return;
  va_list arguments;
  va_start(arguments, format);
  page->used +=
      (size_t)vsnprintf(page->text + page->used, page->size - page->used, format, arguments);
  va_end(arguments);
  if (is_full(page)) memcpy(page->text + page->size - sizeof CUT, CUT, sizeof CUT);
}

static colxchg_status check_room(const char *out, uint64_t size, colxchg_error *error) {
  REQUIRE(error, out);
  if (size >= sizeof CUT) return COLXCHG_OK;
  return FAIL(error, COLXCHG_INVALID, "size is %" PRIu64 "; give room for at least %zu bytes", size,
              sizeof CUT);
}

/* The dtype of a type without children; its `bits` are 0 if it has none. */
static colxchg_dtype dtype_of(const struct type *type) {
  struct tensor_type tensor;
  return !type->child_count && !tensor_type_read(type, &tensor, NULL) ? tensor.dtype
                                                                      : (colxchg_dtype){0};
}

/* Each name stands for the start of a format, whose rest is a parameter. */
static const char *const names[][2] = {{"n", "null"},
                                       {"u", "string"},
                                       {"U", "large_string"},
                                       {"z", "binary"},
                                       {"Z", "large_binary"},
                                       {"vu", "string_view"},
                                       {"vz", "binary_view"},
                                       {"w:", "fixed_binary"},
                                       {"d:", "decimal"},
                                       {"+s", "struct"},
                                       {"+l", "list"},
                                       {"+L", "large_list"},
                                       {"+m", "map"},
                                       {"+vl", "list_view"},
                                       {"+vL", "large_list_view"},
                                       {"+w:", "fixed_list"},
                                       {"+r", "runs"},
                                       {"+us:", "sparse_union"},
                                       {"+ud:", "dense_union"},
                                       {"tdD", "date32"},
                                       {"tdm", "date64"},
                                       {"tts", "time_s"},
                                       {"ttm", "time_ms"},
                                       {"ttu", "time_us"},
                                       {"ttn", "time_ns"},
                                       {"tss:", "timestamp_s"},
                                       {"tsm:", "timestamp_ms"},
                                       {"tsu:", "timestamp_us"},
                                       {"tsn:", "timestamp_ns"},
                                       {"tDs", "duration_s"},
                                       {"tDm", "duration_ms"},
                                       {"tDu", "duration_us"},
                                       {"tDn", "duration_ns"},
                                       {"tiM", "interval_months"},
                                       {"tiD", "interval_day_time"},
                                       {"tin", "interval_month_day_nano"},
                                       {"_pli128", "int128"},
                                       {"_plu128", "uint128"}};

static void put_format(struct page *page, const struct type *type) {
  const char *format = type->field.format;
  for (int i = 0; i < COUNT_OF(names); i++) {
    const size_t length = strlen(names[i][0]);
    if (strncmp(format, names[i][0], length) != 0) continue;
    put(page, "%s", names[i][1]);
    if (format[length]) put(page, "[%s]", format + length);
    return;
  }
  put(page, "%s", dtype_label(*format == 'b' ? DTYPE_BOOL : type->format.dtype).text);
}

static const char *name_of(const struct type *type) {
  return type->field.name ? type->field.name : "";
}

static void put_type(struct page *page, const struct type *type) {
  const struct extension extension = metadata_extension(type->field.metadata);
  if (extension.name.data)
    put(page, "%.*s%.*s of ", (int)extension.name.size, extension.name.data,
        (int)extension.settings.size, extension.settings.size ? extension.settings.data : "");
  if (type->dictionary) put(page, "dictionary<");
  put_format(page, type);
  for (int64_t i = 0; i < type_branch_count(type); i++) {
    put(page, i || type->dictionary ? ", " : "<");
    if (layouts[type->format.layout].children == ANY_CHILDREN)
      put(page, "%s: ", name_of(type->children[i]));
    put_type(page, type_branch(type, i));
  }
  if (type_branch_count(type)) put(page, ">");
}

colxchg_status colxchg_column_describe_type(const colxchg_column *column, char *out, uint64_t size,
                                            colxchg_error *error) {
  REQUIRE(error, column);
  TRY(check_room(out, size, error));
  struct page page = {out, size, 0};
  if (column->type)
    put_type(&page, column->type);
  else
    put(&page, "%s", dtype_label(column->view.dtype).text);
  return COLXCHG_OK;
}

static void put_bytes(struct page *page, const uint8_t *data, int64_t start, int64_t size,
                      bool is_text) {
  int64_t shown = smaller(size, SHOWN_BYTES);
  while (is_text && shown < size && (data[start + shown] & 0xC0) == 0x80) shown++;
  put(page, is_text ? "\"" : "0x");
  for (int64_t i = 0; i < shown; i++) {
    const uint8_t byte = data[start + i];
    if (!is_text || byte < ' ')
      put(page, "%s%02x", is_text ? "\\x" : "", byte);
    else
      put(page, "%s%c", byte == '"' || byte == '\\' ? "\\" : "", byte);
  }
  put(page, "%s%s", shown < size ? CUT : "", is_text ? "\"" : "");
}

static double real_at(const uint8_t *data, int64_t index, int32_t width, bool is_bfloat) {
  const int32_t half = is_bfloat ? CELL_BFLOAT16 : CELL_FLOAT16, kind = width == 2   ? half
                                                                        : width == 4 ? CELL_FLOAT32
                                                                                     : CELL_FLOAT64;
  return bits_double(
      cell_convert(unsigned_at(data, index, width), kind, CELL_FLOAT64, &(uint32_t){0}));
}

static void put_element(struct page *page, colxchg_dtype dtype, const uint8_t *data, int64_t index,
                        int64_t size) {
  const int32_t width = (int32_t)size;
  const int code = dtype.bits && dtype.lanes == 1 ? dtype.code : COLXCHG_DTYPE_OPAQUE;
  const bool is_word = size == 1 || size == 2 || size == 4 || size == 8;
  if (code == COLXCHG_DTYPE_BOOL)
    put(page, data[index] ? "true" : "false");
  else if (code == COLXCHG_DTYPE_INT && is_word)
    put(page, "%" PRId64, signed_at(data, index, width));
  else if (code == COLXCHG_DTYPE_UINT && is_word)
    put(page, "%" PRIu64, unsigned_at(data, index, width));
  else if ((code == COLXCHG_DTYPE_FLOAT && is_word && size > 1) ||
           (code == COLXCHG_DTYPE_BFLOAT && size == 2))
    put(page, "%g", real_at(data, index, width, code == COLXCHG_DTYPE_BFLOAT));
  else if (code == COLXCHG_DTYPE_COMPLEX && (size == 4 || size == 8 || size == 16))
    put(page, "%g%+gj", real_at(data, 2 * index, width / 2, false),
        real_at(data, 2 * index + 1, width / 2, false));
  else
    put_bytes(page, data, index * size, size, false);
}

/* Its digits and exponent, if the digits fit 64 bits. */
static bool put_decimal(struct page *page, const struct type *type, const uint8_t *value) {
  const int32_t width = (int32_t)type->format.width;
  const int64_t digits = signed_at(value, 0, (int32_t)smaller(width, 8));
  for (int32_t word = 1; word < width / 8; word++)
    if (signed_at(value, word, 8) != -(digits < 0)) return false;
  if (digits < 0 && type->format.is_unsigned) return false;
  put(page, "%" PRId64, digits);
  if (type->format.scale) put(page, "e%d", -type->format.scale);
  return true;
}

static void put_row(struct page *page, const struct type *type, const struct array *array,
                    int64_t row);

static void put_rows(struct page *page, const struct type *type, const struct array *array,
                     int64_t start, int64_t shown, int64_t count) {
  put(page, "[");
  for (int64_t i = 0; i < smaller(shown, count) && !is_full(page); i++) {
    if (i) put(page, ", ");
    put_row(page, type, array, start + i);
  }
  put(page, count > shown ? ", ...]" : "]");
}

static void put_nested(struct page *page, const struct type *type, const struct array *array,
                       int64_t slot) {
  const int32_t width = (int32_t)type->format.width;
  const enum layout layout = type->format.layout;
  if (layouts[layout].children == 1) {
    const bool fixed = layout == LAYOUT_FIXED_LIST;
    const int64_t start = fixed ? slot * width : signed_at(array->buffers[1], slot, width);
    int64_t count = width;
    if (layout == LAYOUT_LIST) count = signed_at(array->buffers[1], slot + 1, width) - start;
    if (layout == LAYOUT_LIST_VIEW) count = signed_at(array->buffers[2], slot, width);
    put_rows(page, type->children[0], array->branches[0], start, SHOWN_ITEMS, count);
  } else if (layout == LAYOUT_RUNS) {
    const struct array *ends = array->branches[0];
    put_row(page, type->children[1], array->branches[1],
            run_at(ends->buffers[1], ends->length, (int32_t)type->children[0]->format.width, slot));
  } else if (layout == LAYOUT_STRUCT) {
    put(page, "{");
    for (int64_t i = 0; i < type->child_count && !is_full(page); i++) {
      put(page, "%s%s: ", i ? ", " : "", name_of(type->children[i]));
      put_row(page, type->children[i], array->branches[i], slot);
    }
    put(page, "}");
  } else {
    const int8_t child = type->child_of_id[((const uint8_t *)array->buffers[0])[slot]];
    put_row(page, type->children[child], array->branches[child],
            layout == LAYOUT_DENSE_UNION ? signed_at(array->buffers[1], slot, width) : slot);
  }
}

/* The array is a validated copy on the host, so it has no offset. */
static void put_row(struct page *page, const struct type *type, const struct array *array,
                    int64_t row) {
  const int32_t width = (int32_t)type->format.width;
  const enum layout layout = type->format.layout;
  const uint8_t *values = array->buffer_count > 1 ? array->buffers[1] : NULL;
  if (layout == LAYOUT_NULL || !valid_at(array_validity(type, array), row)) {
    put(page, "null");
  } else if (layouts[layout].children) {
    put_nested(page, type, array, row);
  } else if (!values) {
    put(page, "0x");
  } else if (type->dictionary) {
    put_row(page, type->dictionary, array->branches[0], (int64_t)unsigned_at(values, row, width));
  } else if (layout == LAYOUT_BOOL) {
    put(page, bit_at(values, row) ? "true" : "false");
  } else if (layout == LAYOUT_BINARY) {
    const int64_t start = signed_at(values, row, width);
    put_bytes(page, array->buffers[2], start, signed_at(values, row + 1, width) - start,
              type->format.is_text);
  } else if (layout == LAYOUT_VIEW) {
    const int64_t size = view_word(values, row, VIEW_LENGTH);
    const bool apart = size > VIEW_INLINE;
    put_bytes(page, apart ? array->buffers[2 + view_word(values, row, VIEW_BUFFER)] : values,
              apart ? view_word(values, row, VIEW_OFFSET) : (row + 1) * VIEW_SIZE - VIEW_INLINE,
              size, type->format.is_text);
  } else if (!type->format.is_decimal || !put_decimal(page, type, values + row * width)) {
    put_element(page, dtype_of(type), values, row, width);
  }
}

static colxchg_status put_arrow(struct work *work, struct page *page, colxchg_column *column) {
  const struct path root = path_of_root(column->type);
  const int64_t shown = smaller(column->length, SHOWN_ITEMS);
  colxchg_column *first = NULL;
  TRY(column_slice(work, column, 0, shown, &first));
  TRY(column_move(work, first, DEVICE_CPU, MUST_COPY | JOIN_CHUNKS, &first));
  TRY(validate_chunks(work, first->type, &root, DEVICE_CPU, 1, first->chunks));
  put_rows(page, first->type, first->chunks[0], 0, shown, column->length);
  return COLXCHG_OK;
}

/* `corner` holds the first few entries along each axis of `whole`. */
static void put_axis(struct page *page, const colxchg_column *corner, const colxchg_view *whole,
                     int axis, int64_t index) {
  const colxchg_view *view = &corner->view;
  if (axis == view->ndim) {
    put_element(page, view->dtype, view->data, index, corner->element_size);
    return;
  }
  put(page, "[");
  for (int64_t i = 0; i < view->shape[axis] && !is_full(page); i++) {
    if (i) put(page, ", ");
    put_axis(page, corner, whole, axis + 1, index + i * view->strides[axis]);
  }
  put(page, view->shape[axis] < whole->shape[axis] ? ", ...]" : "]");
}

static colxchg_status put_tensor(struct work *work, struct page *page, colxchg_column *column) {
  struct strided view;
  colxchg_column *corner = NULL;
  column_strided(column, &view);
  view.count = 1;
  for (int axis = view.rank - 1; axis >= 0; axis--) {
    const bool has_room = view.count * SHOWN_ITEMS <= SHOWN_ELEMENTS;
    view.count *= view.shape[axis] = smaller(view.shape[axis], has_room ? SHOWN_ITEMS : 1);
  }
  TRY(column_of_tensor(work, &view, column->memory, true, &corner));
  TRY(column_move(work, corner, DEVICE_CPU, MUST_COPY, &corner));
  put_axis(page, corner, &column->view, 0, 0);
  return COLXCHG_OK;
}

colxchg_status colxchg_column_describe_values(colxchg_column *column,
                                              const colxchg_options *options, char *out,
                                              uint64_t size, colxchg_error *error) {
  REQUIRE(error, column);
  TRY(check_room(out, size, error));
  struct page page = {out, size, 0};
  struct work work;
  TRY(work_begin_copy(&work, options, error));
  return work_end(&work, (column->type ? put_arrow : put_tensor)(&work, &page, column));
}
