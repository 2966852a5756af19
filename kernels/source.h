/* The run-time description of a column's chunk, and how one of its values is found and read. */
#pragma once

#include "cast.h"
#include "decimal.h"
#include "list_levels.h"
#include "vocabulary.h"

/* Only a kernel whose RANK is set reads the sources of encoders, which take longer to compile. */
#if defined RANK && !RANK
#define HAS_RULES false
#else
#define HAS_RULES true
#endif

/* What a value of a dictionary becomes. */
struct matrix_entry {
  uint64_t cell;
  uint64_t loss;
};

/* What an encoder does to a column's values. */
struct matrix_rule {
  struct cast_term term; /* with a float64 offset */
  uint64_t long_offset;  /* the offset for 64-bit integers, as a cell of `long_kind` */
  uint64_t unknown;      /* the cell of a value that has no code */
  struct vocabulary_table vocabulary;
  int32_t long_kind, first_code;
  bool has_terms, has_unknown;
  bool has_codes; /* numbers have them too; text always does */
};

/* One chunk of one field. Row r of lane l is slot `first + r * step + l`. With `levels`, that is
 * its position among lists that have gaps, and they give the slot. */
struct __attribute__((aligned(16))) matrix_source {
  const uint8_t *values, *validity;
  int64_t first;
  int32_t step;
  uint8_t kind, width;
  uint8_t refused; /* the LOSS_ bits that are errors */
  bool is_plain;   /* aligned numbers or bits, without `levels`, that need no more than terms */
  uint64_t fill;
  /* A float of greater magnitude is NaN, and counts as null; or NO_NAN_IS_NULL. */
  uint64_t infinity;
  const struct matrix_entry *entries; /* if set, the values index these */
  /* How many those are; or the values of a CELL_INDEX, the slots of a CELL_TEXT, or the buffers of
   * a CELL_VIEW. */
  int64_t entry_count;
  const struct list_level *levels;
  int16_t depth;
  bool has_terms;  /* as its rule says, which would cost a kernel one more load */
  int32_t through; /* a CELL_INDEX's dictionary is so many sources further on */
  const struct matrix_rule *rule;
  union {
    struct decimal_type decimal;
    const uint8_t *text;
    const struct scan_entry *buffers;
    int64_t time_factor; /* multiplies an integer, or if negative divides it; 0 does neither */
  };
};

#define NO_NAN_IS_NULL (~0ULL)

FOLDED bool matrix_is_nan(const struct matrix_source *source, uint64_t cell, int32_t width) {
  if (width == 8) return cell << 1 >> 1 > source->infinity;
  /* NOLINTNEXTLINE(*.UndefinedBinaryOperatorResult): a float has at least one byte */
  return ((uint32_t)cell & ~0U >> (33 - 8 * width)) > (uint32_t)source->infinity;
}

/* Also turns a position among lists into a slot. */
FOLDED bool source_is_null(const struct matrix_source *source, int64_t *slot) {
  return source->kind == CELL_NULL ||
         (source->levels ? !list_find_slot(source->levels, source->depth, source->step, *slot, slot)
                         : !valid_at(source->validity, *slot)) ||
         (source->infinity != NO_NAN_IS_NULL &&
          matrix_is_nan(source, unsigned_at(source->values, *slot, source->width), source->width));
}

/* The source and the slot that hold a value, which may be a dictionary's; NULL if there is none. */
FOLDED const struct matrix_source *source_find(const struct matrix_source *source, int64_t *slot,
                                               uint32_t *loss) {
  bool is_null = source_is_null(source, slot);
  if (HAS_RULES && !is_null && source->kind == CELL_INDEX) {
    const uint64_t index = unsigned_at(source->values, *slot, source->width);
    if (index >= (uint64_t)source->entry_count) {
      *loss |= LOSS_INDEX;
      return NULL;
    }
    source += source->through;
    *slot = source->first + (int64_t)index;
    is_null = source_is_null(source, slot);
  }
  if (is_null) *loss |= LOSS_NULL;
  return is_null ? NULL : source;
}

FOLDED uint64_t source_bits(const struct matrix_source *source, int64_t slot) {
  return source->kind == CELL_TRUE  ? 1
         : source->kind == CELL_BIT ? bit_at(source->values, slot)
                                    : unsigned_at(source->values, slot, source->width);
}

/* A cell of a kind, plus the fraction of a time that its new unit does not divide. */
struct number {
  uint64_t cell;
  int32_t kind;
  double fraction;
};

/* A decimal is read as `decimal_kind`, and a time in its new unit. */
INLINE void source_number(const struct matrix_source *source, int64_t slot, int32_t decimal_kind,
                          struct number *out, uint32_t *loss) {
  out->fraction = 0;
  out->kind = source->kind == CELL_DECIMAL ? decimal_kind : source->kind;
  if (source->kind == CELL_DECIMAL) {
    out->cell = cell_of_decimal(source->values + slot * source->width, source->width,
                                &source->decimal, decimal_kind, loss);
    return;
  }
  out->cell = source_bits(source, slot);
  const int64_t factor = source->time_factor;
  if (!factor) return;
  const int64_t time = source->width == 4 ? (int32_t)out->cell : (int64_t)out->cell;
  const double product = (double)time * (double)factor;
  out->kind = CELL_INT64;
  if (factor < 0) {
    out->cell = (uint64_t)(time / -factor);
    out->fraction = (double)(time % -factor) / (double)-factor;
  } else if (double_magnitude(product) < 0x1.ffffffffffff8p62) {
    out->cell = (uint64_t)(time * factor);
  } else {
    out->cell = double_bits(product);
    out->kind = CELL_FLOAT64;
  }
}

/* Each is false if the string lies outside its buffer. */
FOLDED bool source_offset_word(const struct matrix_source *source, int64_t slot, int32_t width,
                               struct word *out) {
  const int64_t start = signed_at(source->values, slot, width),
                end = signed_at(source->values, slot + 1, width),
                last = source->text ? signed_at(source->values, source->entry_count, width) : start;
  if (start < 0 || start > end || end > last) return false;
  /* Without a data buffer the strings must all be empty, wherever their offsets point. */
  word_of_text(source->text ? source->text + start : source->values, end - start, last - start,
               out);
  return true;
}

FOLDED bool source_view_word(const struct matrix_source *source, int64_t slot, struct word *out) {
  const int64_t length = view_word(source->values, slot, VIEW_LENGTH);
  const uint8_t *bytes = source->values + slot * VIEW_SIZE + (VIEW_SIZE - VIEW_INLINE);
  int64_t room = VIEW_INLINE;
  if (length > VIEW_INLINE) {
    const int64_t buffer = view_word(source->values, slot, VIEW_BUFFER),
                  offset = view_word(source->values, slot, VIEW_OFFSET);
    if (buffer < 0 || buffer >= source->entry_count || offset < 0) return false;
    bytes = (const uint8_t *)(uintptr_t)source->buffers[buffer].value + offset;
    room = source->buffers[buffer].length - offset;
  }
  if (length < 0 || length > room) return false;
  word_of_text(bytes, length, room, out);
  return true;
}

FOLDED bool source_is_text(const struct matrix_source *source) {
  return source->kind == CELL_TEXT || source->kind == CELL_VIEW;
}

/* The key of a value that source_find gave. Returns what keeps it from having one. */
INLINE uint32_t source_word(const struct matrix_source *source, int64_t slot, struct word *out) {
  if (source->kind == CELL_OTHER) return LOSS_TYPE;
  if (source_is_text(source))
    return (source->kind == CELL_VIEW ? source_view_word(source, slot, out)
                                      : source_offset_word(source, slot, source->width, out))
               ? 0
               : LOSS_INDEX;
  struct number number;
  uint32_t loss = 0;
  source_number(source, slot, CELL_INT64, &number, &loss);
  const bool is_unsigned = number.kind == CELL_UINT64;
  const uint64_t bits =
      is_unsigned ? number.cell : cell_convert(number.cell, number.kind, CELL_INT64, &loss);
  word_of_integer(bits, !is_unsigned && (int64_t)bits < 0, out);
  return loss || number.fraction != 0 ? LOSS_CATEGORY : 0;
}

/* Whether a float kind has enough digits for an integer. */
FOLDED bool rule_holds_exactly(struct number number, int32_t target) {
  uint32_t unused = 0;
  const int64_t value = (int64_t)cell_convert(number.cell, number.kind, CELL_INT64, &unused);
  const uint64_t size = number.kind == CELL_UINT64 ? number.cell
                        : value < 0                ? 0 - (uint64_t)value
                                                   : (uint64_t)value;
  return !size || size / (uint64_t)cell_exact_limit(target) < (size & (0 - size));
}

/* The terms for numbers of a kind. The offset is a cell of `*out_kind`. */
FOLDED struct cast_term rule_term(const struct matrix_rule *rule, int32_t kind, int32_t *out_kind) {
  struct cast_term term = rule->term;
  *out_kind = cell_is_long(kind) ? rule->long_kind : (int32_t)CELL_FLOAT64;
  if (cell_is_long(kind)) term.offset = rule->long_offset;
  return term;
}

INLINE uint64_t rule_scale(const struct matrix_rule *rule, struct number number, int32_t target,
                           uint32_t *loss) {
  int32_t offset_kind = 0;
  struct cast_term term = rule_term(rule, number.kind, &offset_kind);
  if (number.fraction != 0) term.scale = 1;
  double result = cast_apply(number.cell, number.kind, term, offset_kind, loss);
  if (number.fraction != 0) {
    /* The offset may be this very time, rounded, as the mean of a constant column is. */
    const double offset = bits_double(rule->term.offset);
    const bool is_offset = (double)(int64_t)number.cell + number.fraction == offset && result != 0;
    result = cast_scale(0, is_offset ? 0 : result + number.fraction, rule->term.scale, loss);
  }
  return cast_finish(result, target, loss);
}

/* The cell of a value that source_find gave. */
INLINE uint64_t rule_apply(const struct matrix_rule *rule, const struct matrix_source *source,
                           int64_t slot, int32_t target, uint32_t *loss) {
  uint32_t lost = 0;
  if (rule->has_codes || source_is_text(source) || source->kind == CELL_OTHER) {
    struct word word;
    lost = source_word(source, slot, &word);
    const int64_t code = lost ? -1 : vocabulary_code(&rule->vocabulary, &word);
    if (code >= 0) return cell_of_int32((int32_t)code + rule->first_code, false, target, &lost);
    *loss |= (lost & ~(uint32_t)LOSS_CATEGORY) | (rule->has_unknown ? 0 : LOSS_CATEGORY);
    return rule->unknown;
  }
  struct number number;
  source_number(source, slot, CELL_FLOAT64, &number, loss);
  if (rule->has_terms) return rule_scale(rule, number, target, loss);
  if (number.fraction != 0 && cell_is_float(target)) {
    const double time = (double)(int64_t)number.cell + number.fraction;
    const uint64_t rounded = cell_of_double(time, target, &lost);
    *loss |= lost ? lost : (double_magnitude(time) > (double)cell_exact_limit(target)) * LOSS_TIME;
    return rounded;
  }
  /* A time before 1970 lies in the unit that starts before it. */
  const uint64_t cell =
      cell_convert(number.cell - (number.fraction < 0), number.kind, target, &lost);
  *loss |= (lost & ~(uint32_t)LOSS_TIME) | (number.fraction != 0 ? LOSS_FRACTION : 0);
  if (cell_is_float(target) && number.kind <= CELL_UINT64 && !(lost & LOSS_RANGE) &&
      !rule_holds_exactly(number, target))
    *loss |= LOSS_TIME;
  return cell;
}
