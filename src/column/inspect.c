/* What a column says about itself. */
#include "column/check.h"
#include "column/column.h"
#include "column/stage.h"

int64_t colxchg_column_length(const colxchg_column *column) { return column ? column->length : 0; }

colxchg_device colxchg_column_device(const colxchg_column *column) {
  return column ? column->device : (colxchg_device){0, 0};
}

int32_t colxchg_column_is_read_only(const colxchg_column *column) {
  return column && column->read_only;
}

const colxchg_view *colxchg_column_view(const colxchg_column *column) {
  return column && !column->type ? &column->view : NULL;
}

const char *colxchg_column_format(const colxchg_column *column) {
  return column && column->type ? column->type->field.format : NULL;
}

static const char *name_of(const struct type *type) {
  return type->field.name ? type->field.name : "";
}

const char *colxchg_column_name(const colxchg_column *column) {
  return column && column->type ? name_of(column->type) : NULL;
}

int64_t colxchg_column_chunk_count(const colxchg_column *column) {
  if (!column) return 0;
  return column->type ? column->chunk_count : 1;
}

int64_t colxchg_column_child_count(const colxchg_column *column) {
  return column && column->type ? column->type->child_count : 0;
}

const char *colxchg_column_child_name(const colxchg_column *column, int64_t index) {
  return index >= 0 && index < colxchg_column_child_count(column)
             ? name_of(column->type->children[index])
             : NULL;
}

static colxchg_status count_nulls(struct work *work, colxchg_column *column, colxchg_device target,
                                  void *context, colxchg_column **out) {
  (void)out;
  int64_t *count = context;
  *count = 0;
  struct scanner *scanner = NULL;
  int64_t tickets = 0;
  for (int64_t i = 0; i < column->chunk_count; i++) {
    const struct array *chunk = column->chunks[i];
    if (chunk->null_count != NULLS_UNKNOWN) {
      *count += chunk->null_count;
      continue;
    }
    if (!scanner) {
      TRY(column_read(work, column));
      TRY(scanner_new(work, target, &scanner));
    }
    TRY(check_nulls(scanner, chunk, 0, chunk->length, &tickets));
  }
  if (!scanner) return COLXCHG_OK;
  TRY(scanner_run(scanner));
  for (int64_t ticket = 0; ticket <= tickets; ticket++)
    *count += scanner_result(scanner, ticket)->count;
  return COLXCHG_OK;
}

colxchg_status colxchg_column_null_count(colxchg_column *column, const colxchg_options *options,
                                         int64_t *out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  struct work work;
  int64_t count = 0;
  TRY(work_begin(&work, options, error));
  TRY(work_end(&work, stage_in_place(&work, (struct stage){count_nulls, &count, 0}, MIRROR_BITMAPS,
                                     column, NULL)));
  *out = count;
  return COLXCHG_OK;
}
