/* Which rows are null. Dictionaries, unions and runs keep nulls among their values. */
#include "parts/validity.h"

#include "check/check.h"
#include "run/mapper.h"
#include "run/program.h"

struct rows {
  const struct type *type;
  const struct array *array;
  struct path path;
  int64_t start, length;
};

static colxchg_status write_validity(struct scanner *scanner, const struct rows *rows,
                                     uint8_t *output);

static colxchg_status check_indirection(struct scanner *scanner, const struct rows *rows) {
  int64_t entries = NO_TICKET, reach = NO_TICKET;
  TRY(check_entries(scanner, rows->type, rows->array, rows->start, rows->length, &entries));
  TRY(check_reach(scanner, rows->type, rows->array, rows->start, rows->length, &reach));
  TRY(scanner_run(scanner));
  TRY(check_verdict(scanner, entries, &rows->path, 0));
  return check_verdict(scanner, reach, &rows->path, 0);
}

/* Finds the validity of a branch, and runs the map that picks from it. */
static colxchg_status pick_from(struct scanner *scanner, const struct rows *rows, int64_t index,
                                struct map_task task) {
  struct rows branch = {type_branch(rows->type, index), rows->array->branches[index],
                        path_of_branch(&rows->path, rows->type, index), 0,
                        rows->array->branches[index]->length};
  if (layouts[rows->type->format.layout].children_follow_rows) {
    branch.start = task.offset;
    branch.length = rows->length;
  }
  char *valid = NULL;
  TRY(program_scratch(scanner->work, scanner->device, branch.length, &valid));
  TRY(write_validity(scanner, &branch, (uint8_t *)valid));
  task.branch_valid = (const uint8_t *)valid;
  return map_run(scanner->work, scanner->device, task);
}

static colxchg_status write_validity(struct scanner *scanner, const struct rows *rows,
                                     uint8_t *output) {
  const struct type *type = rows->type;
  const struct array *array = rows->array;
  const enum layout layout = type->format.layout;
  struct map_task task = {.items = rows->length,
                          .output = output,
                          .validity = array_validity(type, array),
                          .offset = array->offset + rows->start};
  if (rows->length == 0) return COLXCHG_OK;
  if (layout == LAYOUT_NULL || (layout_has_validity(layout) && !type->dictionary)) {
    task.kind = layout == LAYOUT_NULL ? MAP_FALSE : MAP_MASK;
    task.levels = &(struct list_level){.validity = task.validity, .offset = task.offset};
    task.row_size = 1;
    return map_run(scanner->work, scanner->device, task);
  }
  TRY(check_indirection(scanner, rows));
  if (type->dictionary) {
    task.kind = MAP_INDEX_VALID;
    task.values = array->buffers[1];
    task.width = (int32_t)type->format.width;
    return pick_from(scanner, rows, 0, task);
  }
  if (layout == LAYOUT_RUNS) {
    const struct array *ends = array->branches[0];
    task.kind = MAP_RUN_VALID;
    task.width = (int32_t)type->children[0]->format.width;
    task.values = (const uint8_t *)ends->buffers[1] + ends->offset * task.width;
    task.run_count = ends->length;
    return pick_from(scanner, rows, 1, task);
  }
  task.kind = MAP_UNION_VALID;
  task.values = array->buffers[0];
  task.offsets = layout == LAYOUT_DENSE_UNION ? array->buffers[1] : NULL;
  for (task.type_id = 0; task.type_id < UNION_IDS; task.type_id++)
    if (type->child_of_id[task.type_id] >= 0)
      TRY(pick_from(scanner, rows, type->child_of_id[task.type_id], task));
  return COLXCHG_OK;
}

colxchg_status column_validity(struct work *work, colxchg_column *column, colxchg_column **out) {
  struct strided view = {
      .dtype = DTYPE_BOOL, .element_size = 1, .rank = 1, .shape = {column->length}};
  struct scanner *scanner = NULL;
  TRY(column_read(work, column));
  TRY(scanner_new(work, column->device, &scanner));
  TRY(tensor_allocate(work, &view, column->device, out));
  for (int64_t i = 0, row = 0; i < column->chunk_count && view.data;
       row += column->chunks[i++]->length)
    TRY(write_validity(scanner,
                       &(struct rows){column->type, column->chunks[i], path_of_root(column->type),
                                      0, column->chunks[i]->length},
                       (uint8_t *)view.data + row));
  return COLXCHG_OK;
}
