#include "batches/reader.h"

#include <string.h>

#include "column/slice.h"
#include "convert/compose.h"
#include "core/integer.h"

enum { LANE_DEPTH = 2 };

struct lane {
  struct ahead ahead;
  const colxchg_source *source;
  struct block_walk walk;
  int32_t to_pass; /* the other lanes' blocks before its next */
  colxchg_stream *stream;
  int64_t rows_read;
  struct rows ring[LANE_DEPTH]; /* a slot without a table ends a block */
};

static colxchg_status open_block(struct lane *lane, colxchg_error *error) {
  for (int32_t i = 0; i <= lane->to_pass; i++)
    if (!block_walk_next(&lane->walk)) return COLXCHG_OK;
  lane->to_pass = lane->source->thread_count - 1;
  lane->rows_read = 0;
  colxchg_stream *stream = NULL;
  error_write(error, "source.open gave no stream, and no message");
  const colxchg_status status =
      lane->source->open(lane->source->context, lane->walk.block, &stream, error);
  if (status || !stream) {
    error->message[sizeof error->message - 1] = 0;
    return status == COLXCHG_OUT_OF_MEMORY ? status : COLXCHG_STREAM_FAILED;
  }
  lane->stream = stream;
  return COLXCHG_OK;
}

static colxchg_status read_block(struct lane *lane, struct rows *out, colxchg_error *error) {
  const int64_t promised = lane->walk.rows;
  TRY(stream_take(lane->stream, true, &out->table, error));
  out->origin =
      (struct origin){lane->walk.block, lane->rows_read, colxchg_column_length(out->table)};
  lane->rows_read += out->origin.rows;
  if (promised != UNKNOWN && (out->table ? lane->rows_read > promised : lane->rows_read < promised))
    return FAIL(error, COLXCHG_STREAM_FAILED,
                "it has %s%" PRId64 " rows, and was said to have %" PRId64
                "; give the right number, and do not change the source while it is in use",
                out->table ? "at least " : "", lane->rows_read, promised);
  if (out->table) return COLXCHG_OK;
  colxchg_stream_release(lane->stream);
  lane->stream = NULL;
  return COLXCHG_OK;
}

static colxchg_status fill_lane(void *context, int64_t slot, bool *out_filled,
                                colxchg_error *error) {
  struct lane *lane = context;
  colxchg_status status = lane->stream ? COLXCHG_OK : open_block(lane, error);
  *out_filled = lane->stream;
  if (lane->stream) status = read_block(lane, &lane->ring[slot], error);
  if (status) error_prefix(error, "block %" PRId64, lane->walk.block);
  return status;
}

colxchg_status reader_start(struct reader *reader, const colxchg_batches *batches,
                            struct block_walk walk, struct crew *crew, colxchg_error *error) {
  const int32_t count = batches->source.thread_count;
  *reader = (struct reader){batches, walk};
  if (count == 0) return COLXCHG_OK;
  if (!(reader->lanes = heap_allocate((size_t)count * sizeof *reader->lanes, error)))
    return COLXCHG_OUT_OF_MEMORY;
  while (reader->lane_count < count) {
    struct lane *lane = &reader->lanes[reader->lane_count];
    *lane = (struct lane){
        {crew, fill_lane, lane, LANE_DEPTH}, &batches->source, walk, reader->lane_count++};
    TRY(ahead_start(&lane->ahead, error));
  }
  return COLXCHG_OK;
}

static colxchg_status check_type(struct reader *reader, colxchg_column *table,
                                 colxchg_error *error) {
  if (!reader->type) reader->type = type_retain(table->type);
  if (type_matches(reader->type, table->type)) return COLXCHG_OK;
  const char *name = "";
  for (int64_t i = smaller(table->type->child_count, reader->type->child_count) - 1; i >= 0; i--)
    if (!type_matches(reader->type->children[i], table->type->children[i]))
      name = table->type->children[i]->field.name;
  return FAIL(error, COLXCHG_INVALID,
              "its type differs from that of the rows before it%s%.200s%s; cast them to one schema",
              name && *name ? ", in the column \"" : "", name ? name : "",
              name && *name ? "\"" : "");
}

/* Keeps those of the next rows that lie in the walk's range. */
static colxchg_status keep_rows(struct work *work, struct reader *reader, struct rows rows) {
  const int64_t first = reader->position, skipped = larger(reader->walk.begin - first, 0);
  reader->position += rows.origin.rows;
  rows.origin.rows = smaller(reader->position, reader->walk.end) - first - skipped;
  rows.origin.first_row += skipped;
  if (rows.origin.rows <= 0) return COLXCHG_OK;
  TRY(column_slice(work, rows.table, reader->lanes ? skipped : rows.origin.first_row,
                   rows.origin.rows, &rows.table));
  if (reader->lanes) TRY(batches_project(work, reader->batches, &rows.table));
  TRY(check_type(reader, rows.table, work->error));
  struct rows *slot = vector_grow(&reader->ready, sizeof rows, 1, work->error);
  if (!slot) return COLXCHG_OUT_OF_MEMORY;
  colxchg_column_retain(rows.table);
  *slot = rows;
  reader->ready_rows += rows.origin.rows;
  return COLXCHG_OK;
}

static colxchg_status read_rows(struct reader *reader, colxchg_error *error) {
  const struct block_walk *walk = &reader->walk;
  struct rows rows = {reader->batches->source.table,
                      {UNKNOWN, walk->block * walk->table_block, walk->rows}};
  if (reader->lanes) {
    struct lane *lane = &reader->lanes[(reader->blocks - 1) % reader->lane_count];
    int64_t slot = 0;
    TRY(ahead_wait(&lane->ahead, &slot, error));
    rows = lane->ring[slot];
    lane->ring[slot].table = NULL;
    ahead_advance(&lane->ahead);
  }
  reader->in_block = reader->lanes && rows.table;
  if (!rows.table) return COLXCHG_OK;
  struct work work;
  TRY(work_begin(&work, NULL, error));
  const colxchg_status status = work_end(&work, keep_rows(&work, reader, rows));
  if (reader->lanes) colxchg_column_release(rows.table);
  if (status && reader->lanes) error_prefix(error, "block %" PRId64, walk->block);
  return status;
}

colxchg_status reader_fill(struct reader *reader, int64_t rows, colxchg_error *error) {
  struct block_walk *walk = &reader->walk;
  /* A block is read past its last row, to find any that it should not have. */
  while ((reader->ready_rows < rows && reader->position < walk->end) ||
         (reader->in_block && walk->rows != UNKNOWN && reader->position == walk->passed)) {
    if (!reader->in_block) {
      if (!block_walk_next(walk)) break;
      if (walk->rows != UNKNOWN) reader->position = walk->passed - walk->rows;
      reader->blocks++;
    }
    TRY(read_rows(reader, error));
  }
  return COLXCHG_OK;
}

colxchg_status reader_peek(struct work *work, const struct reader *reader, int64_t rows,
                           colxchg_column **out) {
  const struct rows *ready = reader->ready.items;
  colxchg_column **tables = work_temporary(work, reader->ready.count, sizeof(colxchg_column *));
  if (!tables) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < reader->ready.count; i++) {
    tables[i] = ready[i].table;
    if (!device_equal(tables[i]->device, tables[0]->device))
      return FAIL(work->error, COLXCHG_INVALID,
                  "the source has rows on %s and on %s; keep them on one device",
                  device_label(tables[0]->device).text, device_label(tables[i]->device).text);
  }
  TRY(columns_chain(work, reader->type, tables[0]->device, reader->ready.count, tables, out));
  return column_slice(work, *out, 0, smaller(rows, reader->ready_rows), out);
}

colxchg_status reader_take(struct work *work, struct reader *reader, int64_t rows,
                           struct vector *origins, colxchg_column **out) {
  TRY(reader_peek(work, reader, rows, out));
  struct rows *ready = reader->ready.items;
  int64_t whole = 0, left = (*out)->length;
  while (whole < reader->ready.count && ready[whole].origin.rows <= left)
    left -= ready[whole++].origin.rows;
  if ((*out)->length == 0) return COLXCHG_OK;
  struct origin *taken = vector_grow(origins, sizeof *taken, whole + (left > 0), work->error);
  if (!taken) return COLXCHG_OUT_OF_MEMORY;
  if (left) {
    struct rows *last = &ready[whole];
    colxchg_column *rest = NULL;
    TRY(column_slice(work, last->table, left, last->origin.rows - left, &rest));
    taken[whole] = (struct origin){last->origin.block, last->origin.first_row, left};
    colxchg_column_retain(rest);
    colxchg_column_release(last->table);
    *last = (struct rows){rest, {last->origin.block, last->origin.first_row + left, rest->length}};
  }
  for (int64_t i = 0; i < whole; i++) {
    taken[i] = ready[i].origin;
    colxchg_column_release(ready[i].table);
  }
  reader->ready.count -= whole;
  reader->ready_rows -= (*out)->length;
  memmove(ready, ready + whole, (size_t)reader->ready.count * sizeof *ready);
  return COLXCHG_OK;
}

void reader_close(struct reader *reader) {
  for (int32_t i = 0; i < reader->lane_count; i++) {
    struct lane *lane = &reader->lanes[i];
    ahead_join(&lane->ahead);
    for (int slot = 0; slot < LANE_DEPTH; slot++) colxchg_column_release(lane->ring[slot].table);
    colxchg_stream_release(lane->stream);
  }
  const struct rows *ready = reader->ready.items;
  for (int64_t i = 0; i < reader->ready.count; i++) colxchg_column_release(ready[i].table);
  vector_free(&reader->ready);
  type_release(reader->type);
  heap_free(reader->lanes);
}
