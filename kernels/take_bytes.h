/* The steps of a take that copy bytes. A GPU divides them by words of the output, and the host by
 * rows. */
#pragma once

#include "take_task.h"

INLINE const uint8_t *take_row(const struct take_task *task, const uint8_t *tables, int64_t pick) {
  const uint8_t *values =
      task->picks.chunks
          ? ((const struct take_source *)(tables + task->sources))[task->picks.chunks[pick]].values
          : task->only.values;
  /* The spans of strings start at their addresses, and have no values. */
  return (const uint8_t *)((uintptr_t)values +
                           (uintptr_t)(pick_start(&task->picks, pick) * task->stride));
}

#ifdef __CUDACC__

INLINE bytes16 word_load(const uint8_t *from, int32_t word) {
  bytes16 value = {{0, 0, 0, 0}};
  if (word == 16) return *(const bytes16 *)from;
  if (word == 8) {
    const uint64_t both = *(const uint64_t *)from;
    value.parts[0] = (uint32_t)both;
    value.parts[1] = (uint32_t)(both >> 32);
  } else {
    value.parts[0] = word == 4   ? *(const uint32_t *)from
                     : word == 2 ? *(const uint16_t *)from
                                 : *from;
  }
  return value;
}

/* An index of a caller's as a row. One that is out of range reads row 0, and lowers `bad` to its
 * place. */
INLINE int64_t take_index(const struct take_task *task, int64_t index, uint32_t place,
                          uint32_t *bad) {
  const int64_t limit = task->picks.limit, row = index < 0 ? index + limit : index;
  const bool is_good = !limit || (uint64_t)row < (uint64_t)limit;
  *bad = is_good || *bad < place ? *bad : place;
  return is_good ? row : 0;
}

/* A thread loads several words before it stores any, to keep that many reads in flight. An
 * `index_width` that is not 0 is that of the picks, which lie in one chunk; then it also loads all
 * of those first, and checks them if the task has a fault. */
INLINE void take_words(const struct take_task *task, const uint8_t *tables, uint8_t *output,
                       int64_t begin, int32_t lane, int32_t word, int32_t index_width) {
  enum { MOST = TAKE_BLOCK_ITEMS / BLOCK_THREADS };
  const int32_t at_once = word == 16 ? MOST / 2 : MOST;
  const int64_t row_words = task->row_size / word,
                first_pick = row_words == 1 ? begin : begin / row_words,
                skipped = begin - first_pick * row_words, left = task->items - begin;
  /* A block's words are counted from where its first row starts, unless that is longer than a
   * block. */
  const bool is_long = row_words > TAKE_BLOCK_ITEMS;
  const int64_t base = is_long ? skipped : 0, boundary = row_words - base;
  const uint32_t last = (uint32_t)(left < TAKE_BLOCK_ITEMS ? left : TAKE_BLOCK_ITEMS) - 1,
                 period =
                     boundary < 2 * TAKE_BLOCK_ITEMS ? (uint32_t)boundary : 2 * TAKE_BLOCK_ITEMS,
                 inverse = is_long ? 0 : ((1U << 31) - 1) / period + 1;
  uint32_t bad = ~0U;
  ROLLED
  for (uint32_t first = (uint32_t)lane; first < TAKE_BLOCK_ITEMS;
       first += at_once * BLOCK_THREADS) {
    bytes16 values[MOST];
    uint32_t rows[MOST], places[MOST];
    int64_t indices[MOST];
    UNROLL
    for (int32_t i = 0; i < at_once; i++) {
      /* Past the end it reads the last word again, so that no load waits on a branch. */
      const uint32_t wanted = first + i * BLOCK_THREADS;
      places[i] = (wanted < last ? wanted : last) + (uint32_t)(skipped - base);
      rows[i] = is_long ? places[i] >= period : __umulhi(2 * places[i], inverse);
      places[i] -= rows[i] * period;
      if (index_width == 4)
        indices[i] = ((const int32_t *)task->picks.starts + first_pick)[rows[i]];
      if (index_width == 8)
        indices[i] = ((const int64_t *)task->picks.starts + first_pick)[rows[i]];
    }
    UNROLL
    for (int32_t i = 0; i < at_once; i++) {
      const uint8_t *row =
          index_width
              ? task->only.values + take_index(task, indices[i], rows[i], &bad) * task->stride
              : take_row(task, tables, first_pick + rows[i]);
      values[i] = word_load(row + ((rows[i] ? 0 : base) + places[i]) * word, word);
    }
    UNROLL
    for (int32_t i = 0; i < at_once; i++)
      if (first + i * BLOCK_THREADS <= last)
        store_once(output + begin * word + (first + i * BLOCK_THREADS) * word, values[i], word);
  }
  if (bad != ~0U && task->fault) take_report(task, first_pick + bad);
}

/* Only checks a block of a caller's indices. */
INLINE void take_check(const struct take_task *task, int64_t begin, int32_t lane,
                       int32_t index_width) {
  enum { EACH = TAKE_BLOCK_ITEMS / BLOCK_THREADS };
  int64_t indices[EACH];
  UNROLL
  for (int32_t i = 0; i < EACH; i++) {
    const int64_t wanted = begin + lane + i * BLOCK_THREADS,
                  pick = wanted < task->items ? wanted : task->items - 1;
    indices[i] = index_width == 4 ? ((const int32_t *)task->picks.starts)[pick]
                                  : ((const int64_t *)task->picks.starts)[pick];
  }
  uint32_t bad = ~0U;
  UNROLL
  for (int32_t i = 0; i < EACH; i++)
    take_index(task, indices[i], (uint32_t)(lane + i * BLOCK_THREADS), &bad);
  if (bad != ~0U) take_report(task, begin + bad);
}

INLINE void take_values(const struct take_task *task, const uint8_t *tables, uint8_t *output,
                        int64_t begin, int64_t end, int32_t lane) {
  (void)end;
  switch (task->width) {
  case 16: take_words(task, tables, output, begin, lane, 16, 0); break;
  case 8: take_words(task, tables, output, begin, lane, 8, 0); break;
  case 4: take_words(task, tables, output, begin, lane, 4, 0); break;
  case 2: take_words(task, tables, output, begin, lane, 2, 0); break;
  default: take_words(task, tables, output, begin, lane, 1, 0);
  }
}

INLINE void take_run_of_bytes(uint8_t *to, const uint8_t *from, int64_t size) {
  if (size == sizeof(bytes16) && (uintptr_t)from % 4 == 0) {
    bytes16 vector;
    UNROLL
    for (int32_t i = 0; i < 4; i++) vector.parts[i] = ((const uint32_t *)from)[i];
    *(bytes16 *)to = vector;
  } else {
    for (int64_t at = 0; at < size; at++) to[at] = from[at];
  }
}

#else

/* How many picks ahead the host asks for a row. Further hides more latency, until the requests
 * evict each other. Past so many bytes of a row, the hardware's own prefetching has begun. */
enum { TAKE_AHEAD = 64, TAKE_ASKED = 512, TAKE_LINE = 64 };

/* The requests go to the second-level cache, which can have more of them under way. */
INLINE void take_rows_of_size(const struct take_task *shared, const uint8_t *tables,
                              uint8_t *restrict output, int64_t begin, int64_t end, int64_t size) {
  const struct take_task task = *shared;
  const uint8_t *rows[TAKE_AHEAD];
  const int64_t asked = size < TAKE_ASKED ? size : TAKE_ASKED;
  for (int64_t pick = begin; pick < end + TAKE_AHEAD; pick++) {
    const uint8_t **row = &rows[(uint64_t)pick % TAKE_AHEAD];
    if (pick >= begin + TAKE_AHEAD) memcpy(output + (pick - TAKE_AHEAD) * size, *row, (size_t)size);
    if (pick >= end) continue;
    __builtin_prefetch(*row = take_row(&task, tables, pick), 0, 2);
    if (size <= (int64_t)sizeof(bytes16)) continue;
    for (int64_t at = TAKE_LINE; at < asked; at += TAKE_LINE) __builtin_prefetch(*row + at, 0, 2);
    __builtin_prefetch(*row + asked - 1, 0, 2);
  }
}

INLINE void take_values(const struct take_task *task, const uint8_t *tables, uint8_t *output,
                        int64_t begin, int64_t end, int32_t lane) {
  (void)lane;
  switch (task->row_size) {
  case 1: take_rows_of_size(task, tables, output, begin, end, 1); break;
  case 2: take_rows_of_size(task, tables, output, begin, end, 2); break;
  case 4: take_rows_of_size(task, tables, output, begin, end, 4); break;
  case 8: take_rows_of_size(task, tables, output, begin, end, 8); break;
  case 16: take_rows_of_size(task, tables, output, begin, end, 16); break;
  default: take_rows_of_size(task, tables, output, begin, end, task->row_size);
  }
}

INLINE void take_run_of_bytes(uint8_t *to, const uint8_t *from, int64_t size) {
  memcpy(to, from, (size_t)size);
}

#endif

/* Writes the vectors from `begin` to `end`. */
INLINE void take_ranges(const struct take_task *task, const uint8_t *tables, uint8_t *output,
                        int64_t begin, int64_t end, int64_t *pick) {
  const struct picks *picks = &task->picks;
  const int64_t size = task->row_size, last = end * (int64_t)sizeof(bytes16),
                stop = last < task->size ? last : task->size;
  for (int64_t at = begin * (int64_t)sizeof(bytes16), row = size == 1 ? at : at / size;
       at < stop;) {
    *pick = pick_holding(picks, row, *pick);
    row = picks->totals[*pick + 1] - picks->base;
    const int64_t until = row * size < stop ? row * size : stop;
    take_run_of_bytes(output + at,
                      take_row(task, tables, *pick) +
                          (at - (picks->totals[*pick] - picks->base) * size),
                      until - at);
    at = until;
  }
}

INLINE void take_strided(const struct take_task *task, const uint8_t *tables, uint8_t *output,
                         int64_t item) {
  const struct take_axis *axes = (const struct take_axis *)(tables + task->table);
  int64_t rest = item, offset = 0;
  for (int64_t axis = task->length - 1; axis >= 0; axis--) {
    offset += rest % axes[axis].extent * axes[axis].stride;
    rest /= axes[axis].extent;
  }
  integer_store(output + item * task->width, task->width,
                unsigned_at(take_row(task, tables, rest) + offset, 0, task->width));
}
