/* Looks up a run of one column on the host. The keys come first, so that their slots of a large
 * table are all on their way to the cache before the first is probed. */
#include "core/integer.h"
#include "matrix/matrix.h"

/* A smaller table stays in the first cache. */
enum { MOST_CACHED_SLOTS = 512 };

__attribute__((noinline)) static uint32_t read_any_word(const struct matrix_source *column,
                                                        int64_t slot, struct word *out) {
  uint32_t loss = 0;
  const struct matrix_source *source = source_find(column, &slot, &loss);
  *out = (struct word){{0, 0}};
  return source ? source_word(source, slot, out) : loss;
}

/* A short string, with bytes after it that may be read, takes two loads and two masks. */
FOLDED void read_short_word(const uint8_t *bytes, int64_t length, size_t readable,
                            struct word *out) {
  static const uint64_t ones_then_zeros[] = {~0ULL, ~0ULL, 0, 0};
  uint64_t head[2] = {0, 0}, mask[2];
  memcpy(head, bytes, readable);
  memcpy(mask, (const char *)ones_then_zeros + sizeof mask - length, sizeof mask);
  out->head[0] = head[0] & mask[0];
  out->head[1] = (head[1] & mask[1]) | (uint64_t)length << WORD_TAG_SHIFT;
}

FOLDED int64_t load_integer(const uint8_t *at, int32_t width) {
  int32_t narrow = 0;
  int64_t wide = 0;
  memcpy(width == 4 ? (void *)&narrow : (void *)&wide, at, (size_t)width);
  return width == 4 ? narrow : wide;
}

/* `width` is that of offsets, or VIEW_SIZE, where the source is plain text; otherwise 0. */
FOLDED void read_words(const struct matrix_source *column, int64_t slot, int64_t step,
                       int32_t count, int32_t width, struct vocabulary_table table,
                       struct matrix_words *restrict out) {
  const uint8_t *values = column->values, *validity = column->validity, *text = column->text;
  const bool has_offsets = width && width != VIEW_SIZE;
  const int64_t last = has_offsets ? load_integer(values + column->entry_count * width, width) : 0;
  const uint64_t starts = last > WORD_SHORT ? (uint64_t)last - WORD_SHORT : 0;
  for (int32_t i = 0; i < count; i++, slot += step) {
    struct word *word = &out->words[i];
    const uint8_t *at = width ? values + slot * width : NULL;
    const uint64_t start = has_offsets ? (uint64_t)load_integer(at, width) : 0,
                   length = has_offsets ? (uint64_t)load_integer(at + width, width) - start
                            : width     ? (uint64_t)load_integer(at, 4)
                                        : 0;
    out->losses[i] = 0;
    if (has_offsets && length <= WORD_SHORT && start < starts && valid_at(validity, slot))
      read_short_word(text + start, (int64_t)length, sizeof word->head, word);
    else if (width == VIEW_SIZE && length <= VIEW_INLINE && valid_at(validity, slot))
      read_short_word(at + VIEW_SIZE - VIEW_INLINE, (int64_t)length, VIEW_INLINE, word);
    else
      out->losses[i] = read_any_word(column, slot, word);
    out->hashes[i] = word_hash(word->head);
    if (table.mask >= MOST_CACHED_SLOTS)
      __builtin_prefetch(&table.slots[out->hashes[i] & table.mask]);
  }
}

void matrix_read_words(const struct matrix_source *source, int64_t slot, int64_t step,
                       int32_t count, const struct vocabulary_table *table,
                       struct matrix_words *out) {
  if (!source_is_text(source) || source->levels || (source->kind == CELL_TEXT && !source->text))
    read_words(source, slot, step, count, 0, *table, out);
  else if (source->kind == CELL_VIEW)
    read_words(source, slot, step, count, VIEW_SIZE, *table, out);
  else if (source->width == 4)
    read_words(source, slot, step, count, 4, *table, out);
  else
    read_words(source, slot, step, count, 8, *table, out);
}

uint32_t matrix_code_run(const struct matrix_source *source, int64_t slot, int32_t count,
                         int32_t target, uint8_t *to) {
  const struct matrix_rule *rule = source->rule;
  const struct vocabulary_table table = rule->vocabulary;
  const int32_t size = cell_size(target);
  struct matrix_words read;
  int32_t codes[MATRIX_WORDS];
  uint32_t loss = 0;
  for (int32_t done = 0; done < count; done += MATRIX_WORDS, to += MATRIX_WORDS * size) {
    const int32_t taken = (int32_t)smaller(count - done, MATRIX_WORDS);
    int32_t any_missing = 0;
    matrix_read_words(source, slot + (int64_t)done * source->step, source->step, taken, &table,
                      &read);
    for (int32_t i = 0; i < taken; i++)
      any_missing |= codes[i] =
          read.losses[i] || !table.slots
              ? -1
              : (int32_t)vocabulary_probe(&table, &read.words[i], read.hashes[i])->number - 1;
    for (int32_t i = 0; rule->first_code && i < taken; i++)
      codes[i] += codes[i] < 0 ? 0 : rule->first_code;
    host_convert(to, (const uint8_t *)codes, taken, CELL_INT32, target, 0);
    for (int64_t i = 0; any_missing < 0 && i < taken; i++) {
      if (codes[i] >= 0) continue;
      const bool is_null = read.losses[i] & LOSS_NULL;
      integer_store(to + i * size, size, is_null ? source->fill : rule->unknown);
      loss |= (read.losses[i] & ~(uint32_t)LOSS_CATEGORY) |
              (is_null || rule->has_unknown ? 0 : LOSS_CATEGORY);
    }
  }
  return loss;
}
