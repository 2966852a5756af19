/* Measures one level of nesting at a time, for all chunks together. */
#include "convert/list_measure.h"

#include "check/check.h"
#include "core/integer.h"

struct measuring {
  struct work *work;
  const colxchg_column *column;
  enum null_policy policy;
  struct tensor_type *type;
  struct measurement *measurement;
  struct scanner *scanner; /* made on first need, since a device may not be readable */
  int depth;
  bool *needs_data; /* if set, nothing is read, and this says whether something would be */
};

static bool has_offsets(const struct measuring *measuring) {
  const enum layout layout = measuring->type->levels[measuring->depth]->format.layout;
  /* The values may be maps, which have the layout of lists. */
  return measuring->depth < measuring->type->depth &&
         (layout == LAYOUT_LIST || layout == LAYOUT_LIST_VIEW);
}

static colxchg_status note_nulls(struct measuring *measuring, struct measured_chunk *chunk) {
  chunk->dense = false;
  measuring->measurement->has_nulls = true;
  if (measuring->policy != NULLS_REFUSED) return COLXCHG_OK;
  return FAIL_AT(measuring->work->error, &measuring->type->paths[measuring->depth],
                 COLXCHG_HAS_NULLS,
                 "the data has nulls, which a tensor cannot hold; give a fill value, and take the "
                 "validity as a mask");
}

static colxchg_status ask(struct measuring *measuring, struct measured_chunk *chunk) {
  const struct type *type = measuring->type->levels[measuring->depth];
  const struct array *array = chunk->array;
  const int64_t positions = chunk->rows * measuring->measurement->row_size;
  struct list_level *level = &chunk->levels[measuring->depth];
  *level = (struct list_level){.validity = array_validity(type, array), .offset = array->offset};
  chunk->ticket = NO_TICKET;
  if (has_offsets(measuring)) {
    level->offsets = array->buffers[1];
    level->sizes = type->format.layout == LAYOUT_LIST_VIEW ? array->buffers[2] : NULL;
    level->width = (int32_t)type->format.width;
    level->child_length = array->branches[0]->length;
  } else {
    if (!level->validity || (measuring->policy != NULLS_REFUSED && !chunk->dense) ||
        (measuring->policy == NULLS_OF_LISTS && measuring->depth == measuring->type->depth))
      return COLXCHG_OK;
    const int64_t known =
        chunk->dense ? array_nulls_in(array, chunk->start, positions) : NULLS_UNKNOWN;
    if (known != NULLS_UNKNOWN) return known ? note_nulls(measuring, chunk) : COLXCHG_OK;
  }
  if (positions == 0) return COLXCHG_OK;
  if (measuring->needs_data) {
    *measuring->needs_data = true;
    return COLXCHG_OK;
  }
  if (!measuring->scanner) {
    TRY(column_read(measuring->work, measuring->column));
    TRY(scanner_new(measuring->work, measuring->column->device, &measuring->scanner));
  }
  if (!level->offsets && chunk->dense)
    return check_nulls(measuring->scanner, array, chunk->start, positions, &chunk->ticket);
  const struct scan_task task = {.kind = SCAN_MEASURE,
                                 .rows = positions,
                                 .row_size = measuring->measurement->row_size,
                                 .depth = measuring->depth,
                                 .keys = 1};
  return scanner_add(measuring->scanner, task, chunk->levels,
                     (size_t)(measuring->depth + 1) * sizeof *level, &chunk->ticket);
}

/* Padding takes one level of lists of plain numbers. */
static colxchg_status refuse_ragged(const struct measuring *measuring, struct scan_result lengths) {
  const struct tensor_type *type = measuring->type;
  const int64_t size = type->element_size;
  const bool can_pad = type->depth == 1 && type->dtype.bits && size <= 8 && !(size & (size - 1));
  return FAIL_AT(measuring->work->error, &type->paths[measuring->depth], COLXCHG_UNSUPPORTED,
                 "its lists have %" PRId64 " to %" PRId64
                 " entries, and a tensor needs one length; take its parts (offsets, values), or %s",
                 lengths.low, lengths.high,
                 can_pad ? "pad it with to_padded" : "take rows of one shape at a time");
}

/* Takes the answers, and finds the one length of this level's lists. */
static colxchg_status answer(struct measuring *measuring, int64_t *extent) {
  const struct path *path = &measuring->type->paths[measuring->depth];
  struct scan_result lengths = scan_nothing();
  int64_t first_row = 0;
  for (struct measured_chunk *chunk = measuring->measurement->at;
       chunk < measuring->measurement->at + measuring->measurement->count;
       first_row += chunk++->rows) {
    if (!measuring->scanner || chunk->ticket == NO_TICKET) continue;
    TRY(check_verdict(measuring->scanner, chunk->ticket, path, first_row));
    const struct scan_result *result = scanner_result(measuring->scanner, chunk->ticket);
    if (result->count) TRY(note_nulls(measuring, chunk));
    if (!has_offsets(measuring)) continue;
    scan_bound(&lengths, result->low, result->high);
    chunk->dense &= result[1].low == result[1].high;
    chunk->start = chunk->dense ? result[1].low : 0;
  }
  if (!has_offsets(measuring)) return COLXCHG_OK;
  const int64_t declared = measuring->type->lengths[measuring->depth];
  const bool any = lengths.low <= lengths.high;
  if (any && declared != LENGTH_OPEN && (lengths.low != declared || lengths.high != declared))
    return FAIL_AT(measuring->work->error, path, COLXCHG_INVALID,
                   "a list has %" PRId64 " entries, and the shape of its extension needs %" PRId64
                   "; fix the data at its producer",
                   lengths.low != declared ? lengths.low : lengths.high, declared);
  if (lengths.low < lengths.high) return refuse_ragged(measuring, lengths);
  measuring->measurement->has_unknown_length |= !any && declared == LENGTH_OPEN &&
                                                measuring->measurement->count &&
                                                measuring->measurement->row_size;
  *extent = larger(lengths.high, 0);
  return COLXCHG_OK;
}

static colxchg_status descend(struct measuring *measuring, int64_t extent) {
  struct tensor_type *type = measuring->type;
  struct measurement *measurement = measuring->measurement;
  if (type->lengths[measuring->depth] == LENGTH_OPEN)
    type->shape[type->first_axes[measuring->depth]] = extent;
  else
    extent = type->lengths[measuring->depth];
  int64_t bytes = larger(type->shape[0], 1) * type->element_size;
  for (int axis = 1; axis < type->first_axes[measuring->depth + 1]; axis++)
    if (!multiply_within_limit(bytes, larger(type->shape[axis], 1), &bytes))
      return FAIL_AT(measuring->work->error, &type->paths[measuring->depth], COLXCHG_UNSUPPORTED,
                     "as a tensor it has 2^60 bytes or more; work on slices");
  measurement->row_size *= extent;
  for (struct measured_chunk *chunk = measurement->at; chunk < measurement->at + measurement->count;
       chunk++) {
    chunk->levels[measuring->depth].extent = extent;
    if (!has_offsets(measuring)) chunk->start = (chunk->array->offset + chunk->start) * extent;
    chunk->array = chunk->array->branches[0];
  }
  return COLXCHG_OK;
}

static colxchg_status measure(struct work *work, const colxchg_column *column,
                              enum null_policy policy, struct tensor_type *type, bool *needs_data,
                              struct measurement *out) {
  const int levels = type->depth + 1;
  int64_t bytes = 0;
  if (!multiply_within_limit(column->length, type->element_size, &bytes))
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "as a tensor the column has 2^60 bytes or more; work on slices");
  *out = (struct measurement){.row_size = 1};
  out->at =
      work_temporary(work, column->chunk_count,
                     sizeof(struct measured_chunk) + (size_t)levels * sizeof(struct list_level));
  if (!out->at) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < column->chunk_count; i++)
    if (column->chunks[i]->length)
      out->at[out->count++] = (struct measured_chunk){
          .rows = column->chunks[i]->length,
          .array = column->chunks[i],
          .dense = policy != NULLS_IGNORED,
          .levels = (struct list_level *)(out->at + column->chunk_count) + i * levels};
  type->shape[0] = column->length;

  for (struct measuring measuring = {work, column, policy, type, out, NULL, 0, needs_data};
       measuring.depth < levels; measuring.depth++) {
    int64_t extent = 0;
    for (int64_t i = 0; i < out->count; i++) TRY(ask(&measuring, &out->at[i]));
    if (needs_data && *needs_data) break;
    if (measuring.scanner) TRY(scanner_run(measuring.scanner));
    TRY(answer(&measuring, &extent));
    if (measuring.depth < type->depth) TRY(descend(&measuring, extent));
  }
  return COLXCHG_OK;
}

colxchg_status lists_measure(struct work *work, const colxchg_column *column,
                             enum null_policy policy, struct tensor_type *type,
                             struct measurement *out) {
  return measure(work, column, policy, type, NULL, out);
}

bool lists_measure_reads(struct work *work, const colxchg_column *column, enum null_policy policy,
                         struct tensor_type *type, struct measurement *out) {
  bool needs_data = false;
  const colxchg_status status = measure(work, column, policy, type, &needs_data, out);
  if (status) *out = (struct measurement){0};
  return needs_data || status == COLXCHG_OUT_OF_MEMORY;
}
