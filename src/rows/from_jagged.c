/* Lists and strings from values, and from offsets or lengths. */
#include "check/check.h"
#include "column/builder.h"
#include "convert/to_arrow.h"
#include "core/integer.h"
#include "core/options.h"
#include "rows/vector.h"
#include "rows/with_validity.h"
#include "run/prefix_sum.h"

struct jagged {
  struct work *work;
  colxchg_jagged_options given;
  colxchg_column *values;
  struct integers offsets, lengths;
  int64_t rows;
};

static colxchg_status open_vector(const struct jagged *jagged, colxchg_column *given,
                                  const char *what, struct integers *out) {
  if (!given) return COLXCHG_OK;
  TRY(integers_open(jagged->work, given, jagged->values->device, 1, what, out));
  if (out->is_bool)
    return FAIL(jagged->work->error, COLXCHG_INVALID, "%s is bools; pass integers", what);
  return integers_make_dense(jagged->work, what, out);
}

static colxchg_status sum_lengths(struct jagged *jagged) {
  struct work *work = jagged->work;
  const colxchg_device device = jagged->values->device;
  const int64_t items = jagged->values->length;
  int64_t bad = 0, total = 0;
  TRY(integers_find_outside(work, &jagged->lengths, items, &bad));
  if (bad >= 0)
    return FAIL(work->error, COLXCHG_INVALID,
                "lengths[%" PRId64 "] is negative, or more than the %" PRId64 " values", bad,
                items);
  jagged->rows = jagged->lengths.count;
  jagged->offsets = jagged->lengths;
  TRY(integers_widen(work, 1, &jagged->offsets));
  int64_t *offsets = jagged->offsets.tensor->view.data;
  TRY(prefix_sum(work, device, offsets, jagged->rows));
  TRY(work_transfer_now(work, device, &total, offsets + jagged->rows, sizeof total));
  jagged->lengths.tensor = NULL;
  if (total == items) return COLXCHG_OK;
  return FAIL(work->error, COLXCHG_INVALID,
              "the lengths add up to %" PRId64 "%s, and there are %" PRId64
              " values; make them equal",
              total, total == SIZE_LIMIT ? " or more" : "", items);
}

/* Arrow's offsets and sizes are int32 or int64, and a list view has both of one kind. */
static colxchg_status widen_unless(struct work *work, bool fits, struct integers *integers) {
  if (fits && integers->is_signed && integers->width >= 4 && !policy_intent(work))
    return COLXCHG_OK;
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT,
                    "Arrow's offsets and sizes are all int32, or all int64"));
  return integers_widen(work, 0, integers);
}

static colxchg_status read_rows(struct jagged *jagged) {
  struct work *work = jagged->work;
  struct integers *offsets = &jagged->offsets, *lengths = &jagged->lengths;
  TRY(open_vector(jagged, jagged->given.offsets, "offsets", offsets));
  TRY(open_vector(jagged, jagged->given.lengths, "lengths", lengths));
  if (!offsets->tensor) return sum_lengths(jagged);
  jagged->rows = lengths->tensor ? lengths->count : offsets->count - 1;
  if (jagged->rows < 0 || offsets->count < jagged->rows || offsets->count > jagged->rows + 1)
    return FAIL(work->error, COLXCHG_INVALID,
                "there are %" PRId64 " offsets; pass one more than there are rows", offsets->count);
  const bool is_narrow = offsets->width == 4 && offsets->is_signed &&
                         (!lengths->tensor || (lengths->width == 4 && lengths->is_signed));
  TRY(widen_unless(work, is_narrow || offsets->width == 8, offsets));
  return lengths->tensor ? widen_unless(work, lengths->width == offsets->width, lengths)
                         : COLXCHG_OK;
}

static colxchg_status build_rows(const struct jagged *jagged, colxchg_column **out) {
  static const char *const formats[2][2] = {{"+l", "+L"}, {"+vl", "+vL"}};
  const bool is_view = jagged->lengths.tensor;
  TRY(build_lists(jagged->work, formats[is_view][jagged->offsets.width == 8], jagged->rows,
                  jagged->offsets.tensor, jagged->values, out));
  if (!is_view) return COLXCHG_OK;
  (*out)->chunks[0]->buffers[2] = jagged->lengths.data;
  array_set_last_memory((*out)->chunks[0], jagged->lengths.tensor->memory);
  return COLXCHG_OK;
}

typedef colxchg_status checker(struct scanner *, const struct type *, const struct array *, int64_t,
                               int64_t, int64_t *);

static colxchg_status check(struct work *work, checker *add, const colxchg_column *column) {
  const struct path root = path_of_root(column->type);
  struct scanner *scanner = NULL;
  int64_t ticket = NO_TICKET;
  TRY(scanner_new(work, column->device, &scanner));
  TRY(add(scanner, column->type, column->chunks[0], 0, column->length, &ticket));
  TRY(scanner_run(scanner));
  return check_verdict(scanner, ticket, &root, 0);
}

static colxchg_status check_offsets(const struct jagged *jagged, const colxchg_column *lists) {
  int64_t bad = -1;
  if (jagged->lengths.tensor) return check(jagged->work, check_reach, lists);
  if (!jagged->given.offsets) return COLXCHG_OK;
  if (jagged->rows) return check(jagged->work, check_entries, lists);
  TRY(integers_find_outside(jagged->work, &jagged->offsets, jagged->values->length, &bad));
  return bad < 0 ? COLXCHG_OK
                 : FAIL(jagged->work->error, COLXCHG_INVALID,
                        "the one offset lies outside the values; pass 0");
}

/* The same rows, whose offsets have been checked, as strings. */
static colxchg_status make_strings(const struct jagged *jagged, colxchg_column **column) {
  static const char *const formats[2][2] = {{"z", "Z"}, {"u", "U"}};
  struct work *work = jagged->work;
  const struct type *byte = jagged->values->type;
  const struct array *lists = (*column)->chunks[0], *bytes = lists->branches[0];
  const bool is_text = jagged->given.type == COLXCHG_JAGGED_STRING;
  struct type *type = NULL;
  if (!byte->format.is_integer || byte->format.width != 1 || byte->dictionary ||
      array_validity(byte, bytes))
    return FAIL(
        work->error, COLXCHG_INVALID,
        "the values have the format \"%.80s\"%s; for strings, pass a vector of bytes without nulls",
        byte->field.format, array_validity(byte, bytes) ? " and a validity bitmap" : "");
  TRY(type_new(work,
               (struct field){formats[is_text][jagged->offsets.width == 8], "",
                              .flags = ARROW_FLAG_NULLABLE},
               0, NULL, NULL, &type));
  TRY(build_column(work, type, (*column)->device,
                   (struct array_parts){lists->length, 0, lists->null_count, lists->buffers[0],
                                        lists->buffers[1], lists->memory, lists->bitmap_memory},
                   column));
  if (bytes->length)
    (*column)->chunks[0]->buffers[2] = (const char *)bytes->buffers[1] + bytes->offset;
  array_set_last_memory((*column)->chunks[0], bytes->memory);
  TRY(column_read(work, jagged->values));
  return check(work, check_bytes, *column);
}

static colxchg_status from_jagged(struct jagged *jagged, colxchg_column **out) {
  struct work *work = jagged->work;
  const colxchg_device target = column_target(work, jagged->values);
  TRY(column_to_arrow(work, jagged->values, builder_device(target),
                      policy_intent(work) | JOIN_CHUNKS, &jagged->values));
  TRY(read_rows(jagged));
  TRY(build_rows(jagged, out));
  TRY(check_offsets(jagged, *out));
  if (jagged->given.mask) TRY(column_mask_rows(work, jagged->given.mask, out));
  if (jagged->given.type != COLXCHG_JAGGED_LIST) TRY(make_strings(jagged, out));
  return column_move(work, *out, target, MAY_SHARE, out);
}

colxchg_status colxchg_from_jagged(colxchg_column *values, const colxchg_jagged_options *rows,
                                   const colxchg_options *options, colxchg_column **out,
                                   colxchg_error *error) {
  REQUIRE(error, values);
  REQUIRE(error, rows);
  REQUIRE(error, out);
  struct work work;
  struct jagged jagged = {&work, .values = values};
  const colxchg_jagged_options *given = &jagged.given;
  colxchg_column *result = NULL;
  TRY(options_copy(rows, JAGGED_OPTIONS_FIRST_SIZE, sizeof *given, "colxchg_jagged_options",
                   &jagged.given, error));
  if ((uint32_t)given->type > COLXCHG_JAGGED_BINARY)
    return FAIL(error, COLXCHG_INVALID, "type is %d; use a COLXCHG_JAGGED_ value", given->type);
  if (given->type == COLXCHG_JAGGED_LIST ? !given->offsets && !given->lengths
                                         : !given->offsets == !given->lengths)
    return FAIL(error, COLXCHG_INVALID, "pass offsets or lengths; only lists may have both");
  TRY(work_begin(&work, options, error));
  const colxchg_status status = from_jagged(&jagged, &result);
  return column_deliver(&work, status, result, out);
}
