/* Schedules a deep copy one level of nesting at a time, so that however wide the table is, a GPU is
 * asked once for each level what its rows reach. */
#include "column/gather.h"

#include "column/gather_job.h"

static colxchg_status add_job(struct gather *gather, const struct type *type, struct path path,
                              int64_t piece_count, struct job **out) {
  struct job *job = work_temporary(gather->work, 1,
                                   sizeof *job + (size_t)piece_count * sizeof(struct piece) +
                                       (size_t)type_branch_count(type) * sizeof(struct job *));
  if (!job) return COLXCHG_OUT_OF_MEMORY;
  *job = (struct job){.type = type,
                      .path = path,
                      .piece_count = piece_count,
                      .branches = (struct job **)(job->pieces + piece_count)};
  *gather->end = *out = job;
  gather->end = &job->next;
  return COLXCHG_OK;
}

colxchg_status gather_branch(struct gather *gather, struct job *parent, int64_t index,
                             int64_t piece_count, struct job **out) {
  TRY(add_job(gather, type_branch(parent->type, index),
              path_of_branch(&parent->path, parent->type, index), piece_count, out));
  (*out)->parent = parent;
  (*out)->index = index;
  (*out)->twin = parent->twin ? parent->twin->branches[index] : NULL;
  parent->branches[index] = *out;
  return COLXCHG_OK;
}

static colxchg_status ask(struct gather *gather, struct job *job) {
  const bool remaps = job->type->dictionary && dictionaries_differ(job);
  for (struct piece *piece = job->pieces; piece < job->pieces + job->piece_count; piece++)
    TRY((remaps ? check_entries : check_reach)(gather->scanner, job->type, piece->array,
                                               piece->start, piece->length, &piece->ticket));
  return COLXCHG_OK;
}

static colxchg_status answer(struct gather *gather, struct job *job) {
  for (const struct piece *piece = job->pieces; piece < job->pieces + job->piece_count; piece++)
    TRY(check_verdict(gather->scanner, piece->ticket, &job->path, piece->start));
  if (job->reuses_twin)
    job->made = job->twin->made;
  else
    TRY(gather_emit(gather, job));
  if (job->parent) array_set_branch(job->parent->made, job->index, job->made);
  return COLXCHG_OK;
}

static void adopt(struct array *array, struct memory *memory) {
  if (array->memory) return;
  array->memory = memory_retain(memory);
  for (int64_t i = 0; i < array->branch_count; i++) adopt(array->branches[i], memory);
}

colxchg_status gather_chunks(struct work *work, const struct type *type, const struct path *path,
                             colxchg_device to, colxchg_device from, int64_t count,
                             struct array *const *chunks, bool join, struct array **out) {
  struct gather gather = {.work = work, .from = from, .end = &gather.first};
  TRY(scanner_new(work, from, &gather.scanner));
  TRY(packer_new(work, &gather.packer));
  const int64_t roots = join ? 1 : count, pieces = join ? count : 1;
  if (roots == 0) return COLXCHG_OK;
  const struct job *previous = NULL;
  for (int64_t root = 0; root < roots; root++) {
    struct job *job = NULL;
    TRY(add_job(&gather, type, *path, pieces, &job));
    job->index = root;
    job->twin = previous;
    previous = job;
    for (int64_t i = 0; i < pieces; i++)
      job->pieces[i] =
          (struct piece){.array = chunks[root + i], .length = chunks[root + i]->length};
  }
  for (struct job *job = gather.first; job;) {
    int64_t level = 0;
    for (struct job *asked = job; asked; asked = asked->next, level++) TRY(ask(&gather, asked));
    TRY(scanner_run(gather.scanner));
    for (; job && level > 0; job = job->next, level--) TRY(answer(&gather, job));
  }
  struct memory *memory = NULL;
  TRY(packer_run(gather.packer, to, from, &memory));
  for (const struct job *job = gather.first; job && !job->parent; job = job->next)
    adopt(out[job->index] = job->made, memory);
  return COLXCHG_OK;
}
