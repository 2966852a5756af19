/* Walks a tree one level at a time, so that however wide a table is, its scans share a launch. */
#include "cudf/conform.h"

#include "cudf/conform_job.h"
#include "cudf/cudf_type.h"
#include "move/gather.h"
#include "move/operation.h"
#include "run/mapper.h"

colxchg_status conform_read(struct conform *conform) {
  if (conform->scanner) return COLXCHG_OK;
  TRY(column_read(conform->work, conform->column));
  return scanner_new(conform->work, conform->column->device, &conform->scanner);
}

colxchg_status conform_may_copy(struct conform *conform, const struct conform_job *job,
                                int32_t reason, const char *wants) {
  const colxchg_status status = work_may_copy(conform->work, reason, "cuDF needs %s", wants);
  TRY(path_blame(&job->path, status, conform->work->error));
  return conform_read(conform);
}

colxchg_status conform_map(struct conform *conform, struct map_task task, int64_t width,
                           struct memory **out) {
  TRY(work_allocate(conform->work, conform->column->device, task.items * width, out));
  task.output = (uint8_t *)(*out)->data;
  return map_run(conform->work, conform->column->device, task);
}

void conform_set_values(struct conform_job *job, struct memory *memory) {
  struct array *array = job->array;
  if (array->buffers[0] && !array->bitmap_memory) array_set_bitmap_memory(array, array->memory);
  if (array->buffer_count > 2 && !array->last_memory) array_set_last_memory(array, array->memory);
  array_set_memory(array, memory);
  array->buffers[1] = memory->data;
}

colxchg_status conform_queue(struct conform *conform, struct conform_job job,
                             struct conform_job **out) {
  if (!(*out = work_temporary(conform->work, 1, sizeof job))) return COLXCHG_OUT_OF_MEMORY;
  job.reach = job.null_spans = job.sizes = job.null_values = NO_TICKET;
  **out = job;
  *conform->end = *out;
  conform->end = &(*out)->next;
  return COLXCHG_OK;
}

colxchg_status conform_gather(struct conform *conform, const struct conform_job *job,
                              const struct type *as, const struct memory *picks,
                              struct array **out) {
  const colxchg_device device = conform->column->device;
  struct array *rows = job->array;
  return gather_rows(conform->work,
                     &(struct gathering){job->type, as, &job->path, device, device, 1, &rows,
                                         .picks = {.count = rows->length,
                                                   .starts = picks ? (uint8_t *)picks->data : NULL,
                                                   .step = 1,
                                                   .width = sizeof(int32_t)}},
                     out);
}

/* Replaces a job's rows by a new node for them, at offset 0. */
static colxchg_status rebase(struct conform *conform, struct conform_job *job) {
  TRY(array_copy_node(conform->work, job->array, 0, job->array->length, &job->array));
  if (job->array->buffer_count) TRY(conform_bitmaps(conform, job));
  return array_advance(conform->work, job->type, job->array, job->array->offset);
}

/* The value of each row of runs or of a dictionary. That of a null index is arbitrary. */
static colxchg_status decode(struct conform *conform, const struct conform_job *job,
                             struct array **out) {
  struct type *values = type_branch(job->type, type_branch_count(job->type) - 1), *list = NULL;
  TRY(type_new(conform->work, (struct field){.format = "+L"}, 1, &values, NULL, &list));
  TRY(conform_gather(conform, job, list, NULL, out));
  *out = (*out)->branches[0];
  return COLXCHG_OK;
}

static colxchg_status finish_as_nulls(struct conform *conform, struct conform_job *job) {
  job->is_finished = true;
  TRY(job->array->length ? conform_may_copy(conform, job, COLXCHG_REASON_NULLS, "a bitmap of nulls")
                         : conform_read(conform));
  return conform_null_rows(conform, job->as, job->array->length, &job->array);
}

/* Replaces runs or a dictionary by their values, or by nulls if there is no value to index. */
static colxchg_status unwrap(struct conform *conform, struct conform_job *job) {
  TRY(conform_may_copy(conform, job, COLXCHG_REASON_LAYOUT, "these values decoded"));
  if (job->type->dictionary) {
    TRY(rebase(conform, job));
    job->mask = job->array;
  }
  if (job->type->dictionary && job->array->branches[0]->length == 0) {
    TRY(check_entries(conform->scanner, job->type, job->array, 0, job->array->length, &job->reach));
    return finish_as_nulls(conform, job);
  }
  TRY(decode(conform, job, &job->array));
  job->type = type_branch(job->type, type_branch_count(job->type) - 1);
  return COLXCHG_OK;
}

/* Without COLXCHG_FLAG_CUDF_TYPES there may be other types, which cuDF itself refuses. */
static bool is_read_by_cudf(const struct type *type) {
  const enum layout layout = type->format.layout;
  if (layout == LAYOUT_LIST) return !type->format.is_map && type->format.width == sizeof(int32_t);
  if (layout == LAYOUT_BINARY || layout == LAYOUT_VIEW) return type->format.is_text;
  if (layout == LAYOUT_FIXED) return type->format.dtype.bits || type->format.is_decimal;
  return layout == LAYOUT_BOOL || layout == LAYOUT_STRUCT;
}

static colxchg_status open_job(struct conform *conform, struct conform_job *job) {
  const int64_t length = job->array->length;
  const bool is_table_or_codes = job->type->format.layout == LAYOUT_STRUCT || job->as->dictionary;
  if (length > INT32_MAX)
    return FAIL_AT(conform->work->error, &job->path, COLXCHG_UNSUPPORTED,
                   "it has %" PRId64 " rows, and cuDF stops at 2^31 - 1; export smaller slices",
                   length);
  job->is_finished = job->as == job->type && (!is_read_by_cudf(job->type) || length == 0);
  if (job->is_finished) return COLXCHG_OK;
  if (length == 0 && !is_table_or_codes) return finish_as_nulls(conform, job);
  while (!job->is_finished && (job->type->format.layout == LAYOUT_RUNS ||
                               (job->type->dictionary && !job->as->dictionary)))
    TRY(unwrap(conform, job));
  if (job->is_finished) return COLXCHG_OK;
  if (job->type->format.layout == LAYOUT_NULL) return finish_as_nulls(conform, job);
  TRY(rebase(conform, job));
  if (type_has_offsets(job->as)) return conform_open_list(conform, job);
  const struct array *values = job->type->dictionary ? job->array->branches[0] : NULL;
  if (!values || !array_validity(job->type->dictionary, values) ||
      values->null_count != NULLS_UNKNOWN)
    return COLXCHG_OK;
  TRY(conform_read(conform));
  return check_nulls(conform->scanner, values, 0, values->length, &job->null_values);
}

/* cuDF cannot have nulls among a dictionary's values. */
static colxchg_status inherit_null_values(struct conform *conform, struct conform_job *job) {
  const struct type *type = job->type->dictionary;
  const struct array *values = job->array->branches[0];
  const int64_t nulls = job->null_values == NO_TICKET || !conform->scanner
                            ? values->null_count
                            : scanner_result(conform->scanner, job->null_values)->count;
  const bool hides_nulls = type->dictionary || type->format.layout == LAYOUT_RUNS;
  if (values->length == 0 || job->array->length == 0 || (!nulls && !hides_nulls)) return COLXCHG_OK;
  TRY(conform_may_copy(conform, job, COLXCHG_REASON_NULLS,
                       "the nulls of a dictionary's values among its indices"));
  struct conform_job plain = *job;
  plain.as = job->as->dictionary;
  plain.mask = NULL;
  while (!plain.is_finished && (plain.type->dictionary || plain.type->format.layout == LAYOUT_RUNS))
    TRY(unwrap(conform, &plain));
  if (!plain.is_finished)
    TRY(layout_has_validity(plain.type->format.layout) ? rebase(conform, &plain)
                                                       : finish_as_nulls(conform, &plain));
  job->mask = plain.array;
  if (job->as->dictionary->format.layout == LAYOUT_VIEW) {
    /* The values lose their bitmap, and the view of a null may point anywhere. */
    struct conform_job views = {
        .type = job->type->dictionary, .path = job->path, .array = job->array->branches[0]};
    TRY(conform_gather(conform, &views, views.type, NULL, &views.array));
    array_set_branch(job->array, 0, views.array);
  }
  return conform_bitmaps(conform, job);
}

static colxchg_status close_job(struct conform *conform, struct conform_job *job) {
  if (conform->scanner) TRY(check_verdict(conform->scanner, job->reach, &job->path, 0));
  if (job->is_finished) return COLXCHG_OK;
  if (type_has_offsets(job->as)) return conform_close_list(conform, job);
  if (job->type->dictionary && is_read_by_cudf(job->as->dictionary))
    TRY(inherit_null_values(conform, job));
  if (job->type->format.layout == LAYOUT_FIXED) TRY(conform_values(conform, job));
  for (int64_t i = 0; i < job->array->branch_count; i++) {
    struct conform_job *branch = NULL;
    TRY(conform_queue(conform,
                      (struct conform_job){.type = type_branch(job->type, i),
                                           .as = type_branch(job->as, i),
                                           .path = path_of_branch(&job->path, job->type, i),
                                           .array = job->array->branches[i],
                                           .mask = job->type->dictionary ? NULL : job->array,
                                           .parent = job->array,
                                           .index = i,
                                           .is_dictionary = job->type->dictionary},
                      &branch));
  }
  return COLXCHG_OK;
}

static colxchg_status run_levels(struct conform *conform, struct conform_job *job) {
  while (job) {
    int64_t count = 0;
    for (struct conform_job *each = job; each; each = each->next, count++)
      TRY(open_job(conform, each));
    if (conform->scanner) TRY(scanner_run(conform->scanner));
    for (; count > 0; count--, job = job->next) {
      TRY(close_job(conform, job));
      /* cuDF reads no dictionary of a dictionary, and the index of a null may be anything. */
      if (job->is_dictionary && is_read_by_cudf(job->as) && !job->as->dictionary &&
          job->array->length) {
        job->array->buffers[0] = NULL;
        job->array->null_count = 0;
      }
      if (job->parent) array_set_branch(job->parent, job->index, job->array);
    }
  }
  return COLXCHG_OK;
}

static colxchg_status conform_column(struct work *work, colxchg_column *column,
                                     struct destination destination, void *as,
                                     colxchg_column **out) {
  struct conform_job *first = NULL, *root = NULL;
  struct conform conform = {work, column, .end = &first};
  struct array *rows = column->chunks[0];
  const int64_t length = rows->length;
  /* cuDF reads an outermost offset rightly, so it stays if dropping it might take a refused copy.
   */
  const bool keeps_offset = work->options.copy == COLXCHG_COPY_NEVER && as == column->type &&
                            column->type->format.layout != LAYOUT_STRUCT && rows->offset && length;
  const int64_t kept = keeps_offset ? rows->offset : 0;
  if (keeps_offset) {
    TRY(array_copy_node(work, rows, -kept, kept + length, &rows));
    if (rows->null_count) rows->null_count = NULLS_UNKNOWN;
  }
  TRY(conform_queue(
      &conform,
      (struct conform_job){.type = column->type, .as = as, path_of_root(column->type), rows},
      &root));
  TRY(run_levels(&conform, root));
  TRY(array_slice(work, root->array, kept, length, &rows));
  return column_of_chunks(work, as, destination.device, 1, &rows, out);
}

static enum reads conform_reads(struct work *work, const colxchg_column *column, enum intent intent,
                                const void *context) {
  (void)work, (void)column, (void)intent, (void)context;
  return READS_ROWS;
}

colxchg_status cudf_conform(struct work *work, colxchg_column *column, colxchg_column **out) {
  struct type *as = NULL;
  TRY(cudf_type(work, column->type, &as));
  *out = column;
  /* cuDF reads no other device. */
  if (as == column->type && !device_is_cpu(column->device) && !device_is_cuda(column->device))
    return COLXCHG_OK;
  if (device_has_handles(column->device)) TRY(column_read(work, column));
  return operation_run_in_place(work, (struct operation){conform_column, conform_reads, as, 1},
                                column, out);
}
