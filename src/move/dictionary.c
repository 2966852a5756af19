/* Merges the dictionaries of a join. Values are compared on the host and numbered by their first
 * appearance; the merged dictionary is then copied from the originals, wherever they lie. */
#include "move/dictionary.h"

#include <string.h>

#include "check/validate.h"
#include "column/row_bytes.h"
#include "core/hash.h"
#include "core/integer.h"
#include "move/concat.h"
#include "move/concat_job.h"

/* The distinct values so far, in a hash table with open addressing. */
struct numbering {
  struct vector bytes; /* their encodings, end to end */
  struct vector runs;  /* of struct piece: where they first appeared */
  int64_t count, capacity;
  int64_t *starts; /* of each encoding, and the end of the last */
  int64_t *slots;  /* a value's number plus one */
};

/* Whether a piece's dictionary is not that of the piece before it. */
static bool starts_dictionary(const struct job *job, int64_t index) {
  return index == 0 || !array_is_same(job->pieces[index].array->branches[0],
                                      job->pieces[index - 1].array->branches[0]);
}

bool dictionaries_differ(const struct job *job) {
  for (int64_t i = 1; i < job->piece_count; i++)
    if (starts_dictionary(job, i)) return true;
  return false;
}

/* Makes room to number this many values, and for their numbers. */
static colxchg_status numbering_open(struct work *work, int64_t values, struct numbering *numbering,
                                     int64_t **numbers) {
  *numbering = (struct numbering){.capacity = 2 * values + 1};
  *numbers = work_temporary(work, values + numbering->capacity + values + 1, sizeof **numbers);
  if (!*numbers) return COLXCHG_OUT_OF_MEMORY;
  numbering->slots = *numbers + values;
  numbering->starts = numbering->slots + numbering->capacity;
  return COLXCHG_OK;
}

/* Numbers the value whose encoding was just appended. */
static int64_t number_last(struct numbering *numbering) {
  const char *bytes = numbering->bytes.items;
  const int64_t start = numbering->starts[numbering->count], size = numbering->bytes.count - start;
  for (uint64_t slot = hash_bytes(HASH_SEED, bytes + start, (size_t)size);; slot++) {
    int64_t *entry = &numbering->slots[slot % (uint64_t)numbering->capacity];
    if (*entry == 0) {
      *entry = ++numbering->count;
      numbering->starts[numbering->count] = start + size;
      return *entry - 1;
    }
    const int64_t *other = &numbering->starts[*entry - 1];
    if (other[1] - other[0] == size && memcmp(bytes + other[0], bytes + start, (size_t)size) == 0) {
      numbering->bytes.count = start;
      return *entry - 1;
    }
  }
}

static colxchg_status number_values(const struct type *type, struct numbering *numbering,
                                    const struct array *on_host, struct array *original,
                                    int64_t *numbers, colxchg_error *error) {
  for (int64_t row = 0; row < original->length; row++) {
    const int64_t known = numbering->count;
    TRY(value_encode(type, on_host, row, &numbering->bytes, error));
    numbers[row] = number_last(numbering);
    if (numbering->count == known) continue;
    struct piece *run = numbering->runs.count
                            ? (struct piece *)numbering->runs.items + numbering->runs.count - 1
                            : NULL;
    if (!run || run->array != original || run->start + run->length != row) {
      run = vector_grow(&numbering->runs, sizeof *run, 1, error);
      if (!run) return COLXCHG_OUT_OF_MEMORY;
      *run = (struct piece){.array = original, .start = row};
    }
    run->length++;
  }
  return COLXCHG_OK;
}

colxchg_status dictionary_number(struct work *work, int64_t count, const struct type *const *types,
                                 struct array *const *arrays, int64_t **out) {
  int64_t values = 0;
  for (int64_t i = 0; i < count; i++) values = smaller(values + arrays[i]->length, SIZE_LIMIT);
  struct numbering numbering;
  TRY(numbering_open(work, values, &numbering, out));
  colxchg_status status = COLXCHG_OK;
  for (int64_t i = 0, first = 0; i < count && !status; first += arrays[i++]->length)
    status = number_values(types[i], &numbering, arrays[i], arrays[i], *out + first, work->error);
  vector_free(&numbering.bytes);
  vector_free(&numbering.runs);
  return status;
}

/* A dictionary is part of the column's value, so a slice keeps all of it. Chunks that shared one
 * share its copy. */
static colxchg_status emit_unchanged(struct concat *concat, struct job *job) {
  TRY(packer_start(concat->packer, &job->made->buffers[1]));
  for (const struct piece *piece = job->pieces; piece < job->pieces + job->piece_count; piece++)
    TRY(packer_add_bytes(concat->packer, piece->array->buffers[1], piece_slot(piece), piece->length,
                         job->type->format.width));
  struct array *dictionary = job->piece_count ? job->pieces[0].array->branches[0] : NULL;
  const bool reused = dictionary && job->twin && job->twin->piece_count == 1 &&
                      array_is_same(dictionary, job->twin->pieces[0].array->branches[0]);
  struct job *values = NULL;
  TRY(concat_branch(concat, job, 0, dictionary && !reused, &values));
  values->reuses_twin = reused;
  if (dictionary && !reused)
    values->pieces[0] = (struct piece){.array = dictionary, .length = dictionary->length};
  return COLXCHG_OK;
}

/* `numbers` holds the new index of each value of each dictionary, end to end. */
static colxchg_status emit_merged(struct concat *concat, struct job *job,
                                  const struct numbering *numbering, const int64_t *numbers) {
  const struct format *format = &job->type->format;
  const int64_t bits = 8 * format->width - (format->dtype.code == COLXCHG_DTYPE_INT);
  if (bits < 63 && numbering->count > INT64_C(1) << bits)
    return FAIL_AT(
        concat->work->error, &job->path, COLXCHG_UNSUPPORTED,
        "merged, its dictionaries have %" PRId64
        " values, which overflow indices of type %s; keep it in chunks, or widen the indices",
        numbering->count, dtype_label(format->dtype).text);
  TRY(packer_start(concat->packer, &job->made->buffers[1]));
  for (int64_t i = 0, table = 0; i < job->piece_count; i++) {
    const struct piece *piece = &job->pieces[i];
    if (starts_dictionary(job, i)) {
      const int64_t length = piece->array->branches[0]->length;
      for (int64_t row = 1;
           (job->type->field.flags & ARROW_FLAG_DICTIONARY_ORDERED) && row < length; row++)
        if (numbers[row] < numbers[row - 1])
          return FAIL_AT(concat->work->error, &job->path, COLXCHG_UNSUPPORTED,
                         "its chunks have ordered dictionaries, and merging them would change an "
                         "order; give them one dictionary, or keep the chunks");
      TRY(packer_share_table(concat->packer, numbers, (size_t)length * sizeof *numbers, &table));
      numbers += length;
    }
    TRY(packer_add(concat->packer,
                   (struct pack_segment){.kind = PACK_INDICES,
                                         .width = (int32_t)format->width,
                                         .source = piece->array->buffers[1],
                                         .validity = array_validity(job->type, piece->array),
                                         .first_slot = piece_slot(piece),
                                         .table = table},
                   piece->length, NULL, 0));
  }
  struct job *values = NULL;
  TRY(concat_branch(concat, job, 0, numbering->runs.count, &values));
  if (numbering->runs.count)
    memcpy(values->pieces, numbering->runs.items,
           (size_t)numbering->runs.count * sizeof(struct piece));
  return COLXCHG_OK;
}

colxchg_status dictionaries_emit(struct concat *concat, struct job *job) {
  if (!dictionaries_differ(job)) return emit_unchanged(concat, job);
  struct work *work = concat->work;
  const struct type *type = job->type->dictionary;
  const struct path path = path_of_branch(&job->path, job->type, 0);
  struct array **originals = work_temporary(work, 2 * job->piece_count, sizeof(struct array *));
  if (!originals) return COLXCHG_OUT_OF_MEMORY;
  int64_t count = 0, values = 0;
  for (int64_t i = 0; i < job->piece_count; i++)
    if (starts_dictionary(job, i))
      values = smaller(values + (originals[count++] = job->pieces[i].array->branches[0])->length,
                       SIZE_LIMIT);
  struct array **on_host = device_is_cpu(concat->from) ? originals : originals + count;
  TRY(validate_chunks(work, type, &path, concat->from, count, originals));
  if (on_host != originals)
    TRY(concat_chunks(work, type, &path, DEVICE_CPU, concat->from, count, originals, false,
                      on_host));

  struct numbering numbering;
  int64_t *numbers = NULL;
  TRY(numbering_open(work, values, &numbering, &numbers));
  colxchg_status status = COLXCHG_OK;
  bool all_equal = true;
  for (int64_t i = 0, first = 0; i < count && !status; first += originals[i++]->length) {
    status =
        number_values(type, &numbering, on_host[i], originals[i], numbers + first, work->error);
    all_equal =
        all_equal && originals[i]->length == originals[0]->length &&
        memcmp(numbers + first, numbers, (size_t)originals[i]->length * sizeof *numbers) == 0;
  }
  if (!status)
    status =
        all_equal ? emit_unchanged(concat, job) : emit_merged(concat, job, &numbering, numbers);
  vector_free(&numbering.bytes);
  vector_free(&numbering.runs);
  return status;
}
