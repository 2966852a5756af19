/* The rules by which one number becomes another. The host and the GPU run this same code. A cell is
 * the bits of a number, in the low end of 64. With constant kinds the rules fold to a few
 * instructions that a compiler can vectorise. */
#pragma once

#include "buffers.h"

/* With no optimiser nothing folds, and the copies would take minutes to compile. */
#if defined __CUDACC_RTC__ || !defined __OPTIMIZE__
#define FOLDED INLINE
#else
#define FOLDED INLINE __attribute__((always_inline))
#endif

enum cell_kind {
  CELL_INT8,
  CELL_INT16,
  CELL_INT32,
  CELL_INT64,
  CELL_UINT8,
  CELL_UINT16,
  CELL_UINT32,
  CELL_UINT64,
  CELL_FLOAT16,
  CELL_BFLOAT16,
  CELL_FLOAT32,
  CELL_FLOAT64,
  CELL_BOOL,
  /* These are only read. */
  CELL_BIT,
  CELL_DECIMAL,
  CELL_TRUE, /* 1 wherever it is valid, which makes a mask */
  CELL_NULL
};

/* The kinds of plain numbers, for a switch that makes each a constant. */
#define EACH_CELL_KIND(X)                                                                          \
  X(CELL_INT8)                                                                                     \
  X(CELL_INT16)                                                                                    \
  X(CELL_INT32)                                                                                    \
  X(CELL_INT64)                                                                                    \
  X(CELL_UINT8)                                                                                    \
  X(CELL_UINT16)                                                                                   \
  X(CELL_UINT32)                                                                                   \
  X(CELL_UINT64) X(CELL_FLOAT16) X(CELL_BFLOAT16) X(CELL_FLOAT32) X(CELL_FLOAT64) X(CELL_BOOL)

/* What can go wrong with a cell. The first four equal the COLXCHG_ALLOW_ flags. */
enum {
  LOSS_RANGE = 1,
  LOSS_FRACTION = 2,
  LOSS_TIME = 4,
  LOSS_CATEGORY = 8,
  LOSS_NULL = 16,
  LOSS_INDEX = 32,
  LOSS_CODE = 64, /* a category's code does not fit */
  LOSS_LIMIT = 128
};

enum { FLOAT_INFINITY = 0x7f800000, FLOAT_MAGNITUDE = 0x7fffffff };

FOLDED bool cell_is_float(int32_t kind) { return kind >= CELL_FLOAT16 && kind <= CELL_FLOAT64; }

FOLDED int32_t cell_size(int32_t kind) {
  if (kind <= CELL_UINT64) return 1 << (kind & 3);
  return kind <= CELL_BFLOAT16 ? 2 : kind == CELL_FLOAT32 ? 4 : kind == CELL_FLOAT64 ? 8 : 1;
}

/* The ends of an integer kind's range. */
FOLDED uint64_t cell_highest(int32_t kind) {
  return kind == CELL_BOOL ? 1 : ~0ULL >> (64 - 8 * cell_size(kind) + (kind <= CELL_INT64));
}
FOLDED int64_t cell_lowest(int32_t kind) {
  return kind <= CELL_INT64 ? -(int64_t)cell_highest(kind) - 1 : 0;
}

#define REINTERPRET(name, from_type, to_type)                                                      \
  FOLDED to_type name(from_type value) {                                                           \
    to_type result;                                                                                \
    memcpy(&result, &value, sizeof result);                                                        \
    return result;                                                                                 \
  }
REINTERPRET(float_bits, float, uint32_t)
REINTERPRET(bits_float, uint32_t, float)
REINTERPRET(double_bits, double, uint64_t)
REINTERPRET(bits_double, uint64_t, double)

FOLDED double double_magnitude(double value) { return bits_double(double_bits(value) << 1 >> 1); }

FOLDED float half_widen(uint32_t half) {
  const uint32_t rest = half & 0x7fff;
  const uint32_t small = float_bits((float)(int32_t)rest * 0x1p-24F),
                 normal = (rest << 13) + (rest >= 0x7c00 ? 224U << 23 : 112U << 23);
  return bits_float((half & 0x8000) << 16 | (rest < 0x400 ? small : normal));
}

/* Rounds to nearest, ties to even. Adding a half leaves a subnormal's bits at the low end. */
FOLDED uint32_t half_round(uint32_t bits) {
  const uint32_t rest = bits & FLOAT_MAGNITUDE;
  const uint32_t small = float_bits(bits_float(rest) + 0.5F) - float_bits(0.5F),
                 normal = (rest - (112U << 23) + 0xfff + (rest >> 13 & 1)) >> 13,
                 is_small = 0U - (rest < 113U << 23),
                 finite = (small & is_small) | (normal & ~is_small);
  return (bits >> 16 & 0x8000) | (finite < 0x7c00 ? finite : 0x7c00) |
         (rest > FLOAT_INFINITY ? 0x200 : 0);
}

FOLDED uint32_t bfloat_round(uint32_t bits) {
  return (bits & FLOAT_MAGNITUDE) > FLOAT_INFINITY ? bits >> 16 | 0x40
                                                   : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* Cuts toward zero and marks an inexact result as odd, so that a second rounding is still right. */
FOLDED uint32_t float_round_to_odd(double value) {
  const float nearest = (float)value;
  const double before = double_magnitude(value), after = double_magnitude(nearest);
  return (float_bits(nearest) - (after > before)) | (after > before) | (after < before);
}

/* The same for a 64-bit integer, signed or not, that is too large for a double: it keeps the bits
 * that a double holds. */
FOLDED uint64_t integer_round_to_odd(uint64_t value) {
  return (value | ((value & 0x7ff) + 0x7ff)) & ~0x7ffULL;
}

FOLDED uint64_t cell_of_double(double value, int32_t target, uint32_t *loss) {
  if (target == CELL_FLOAT64) return double_bits(value);
  if (cell_is_float(target)) {
    const uint32_t bits = target == CELL_FLOAT32   ? float_bits((float)value)
                          : target == CELL_FLOAT16 ? half_round(float_round_to_odd(value))
                                                   : bfloat_round(float_round_to_odd(value));
    /* The least magnitude that rounds to infinity. */
    const double limit = target == CELL_FLOAT32   ? 0x1.ffffffp127
                         : target == CELL_FLOAT16 ? 0x1.ffep15
                                                  : 0x1.ffp127;
    const double size = double_magnitude(value);
    *loss |= ((size >= limit) & (size <= 0x1.fffffffffffffp1023)) * LOSS_RANGE;
    return bits;
  }
  const double lowest = (double)cell_lowest(target);
  if (!((value >= lowest || value > lowest - 1) && value < (double)cell_highest(target) + 1)) {
    *loss |= LOSS_RANGE;
    return value > 0 ? cell_highest(target) : value < 0 ? (uint64_t)cell_lowest(target) : 0;
  }
  if (target == CELL_UINT64 && value >= 0x1p63) return (uint64_t)value;
  const int64_t whole = (int64_t)value;
  *loss |= ((double)whole != value) * LOSS_FRACTION;
  return (uint64_t)whole;
}

FOLDED uint64_t cell_of_float(float value, int32_t target, uint32_t *loss) {
  const uint32_t bits = float_bits(value), rest = bits & FLOAT_MAGNITUDE;
  if (target == CELL_FLOAT32) return bits;
  if (target != CELL_FLOAT16 && target != CELL_BFLOAT16) return cell_of_double(value, target, loss);
  const uint32_t limit = float_bits(target == CELL_FLOAT16 ? 0x1.ffep15F : 0x1.ffp127F);
  *loss |= ((rest >= limit) & (rest < FLOAT_INFINITY)) * LOSS_RANGE;
  return target == CELL_FLOAT16 ? half_round(bits) : bfloat_round(bits);
}

FOLDED uint64_t cell_of_unsigned(uint64_t value, int32_t target, uint32_t *loss) {
  if (target == CELL_FLOAT32) return float_bits((float)value);
  if (target == CELL_BFLOAT16 && value >> 53) value = integer_round_to_odd(value);
  if (cell_is_float(target)) return cell_of_double((double)value, target, loss);
  *loss |= (value > cell_highest(target)) * LOSS_RANGE;
  return value > cell_highest(target) ? cell_highest(target) : value;
}

/* Up to this magnitude, a float holds every integer. */
FOLDED int64_t cell_exact_limit(int32_t kind) {
  return 1LL << (kind == CELL_FLOAT64   ? 53
                 : kind == CELL_FLOAT32 ? 24
                 : kind == CELL_FLOAT16 ? 11
                                        : 8);
}

/* LOSS_TIME is noted for any integer; only a temporal column refuses it. */
FOLDED uint64_t cell_of_signed(int64_t value, int32_t target, uint32_t *loss) {
  if (cell_is_float(target)) {
    const uint64_t exact = (uint64_t)cell_exact_limit(target);
    *loss |= ((uint64_t)value + exact > 2 * exact) * LOSS_TIME;
    if (target == CELL_BFLOAT16 && ((uint64_t)value + (1ULL << 53)) >> 54)
      value = (int64_t)integer_round_to_odd((uint64_t)value);
    return target == CELL_FLOAT32 ? float_bits((float)value)
                                  : cell_of_double((double)value, target, loss);
  }
  const int64_t lowest = cell_lowest(target),
                highest = target == CELL_UINT64 ? INT64_MAX : (int64_t)cell_highest(target),
                held = value < lowest    ? lowest
                       : value > highest ? highest
                                         : value;
  *loss |= (held != value) * LOSS_RANGE;
  return (uint64_t)held;
}

/* `significand` times two to the `exponent`. It has 55 to 62 bits, and is odd if it is inexact. */
FOLDED uint64_t cell_of_binary(uint64_t significand, int32_t exponent, bool negative,
                               int32_t target, uint32_t *loss) {
  /* A double's last bit, counted from that of the least subnormal. */
  const int32_t normal = exponent + 11 - leading_zeros(significand) + 1074,
                place = normal < 0 ? 0 : normal, below = place - 1074 - exponent,
                dropped = below < 63 ? below : 63;
  const uint64_t half = 1ULL << (dropped - 1), cut = significand >> dropped,
                 kept = target == CELL_FLOAT64 ? (significand + half - 1 + (cut & 1)) >> dropped
                                               : cut | (cut << dropped != significand),
                 infinity = 0x7ffULL << 52;
  /* The leading one, and any carry of the rounding, add to the exponent. */
  uint64_t bits = ((uint64_t)(place < 0x7ff ? place : 0x7ff) << 52) + kept;
  if (bits >= infinity) {
    *loss |= LOSS_RANGE;
    bits = infinity;
  }
  return cell_of_double(bits_double(bits | (uint64_t)negative << 63), target, loss);
}

/* Processors convert 32-bit integers many at a time, and 64-bit ones singly. */
FOLDED uint64_t cell_of_int32(int32_t value, int32_t target, uint32_t *loss) {
  if (!cell_is_float(target)) return cell_of_signed(value, target, loss);
  if (target == CELL_FLOAT64) return double_bits(value);
  const uint32_t exact = (uint32_t)cell_exact_limit(target);
  *loss |= ((uint32_t)value + exact > 2 * exact) * LOSS_TIME;
  return target == CELL_BFLOAT16 ? cell_of_double(value, target, loss)
                                 : cell_of_float((float)value, target, loss);
}

/* Adds what is lost to `loss`. Out of range, an integer saturates and NaN becomes 0. */
FOLDED uint64_t cell_convert(uint64_t cell, int32_t kind, int32_t target, uint32_t *loss) {
  switch (kind) {
  case CELL_INT8: return cell_of_int32((int8_t)cell, target, loss);
  case CELL_INT16: return cell_of_int32((int16_t)cell, target, loss);
  case CELL_INT32:
  case CELL_UINT8:
  case CELL_UINT16: return cell_of_int32((int32_t)cell, target, loss);
  case CELL_INT64:
  case CELL_UINT32: return cell_of_signed((int64_t)cell, target, loss);
  case CELL_UINT64: return cell_of_unsigned(cell, target, loss);
  case CELL_FLOAT16: return cell_of_float(half_widen((uint32_t)cell), target, loss);
  case CELL_BFLOAT16: return cell_of_float(bits_float((uint32_t)cell << 16), target, loss);
  case CELL_FLOAT32: return cell_of_float(bits_float((uint32_t)cell), target, loss);
  case CELL_FLOAT64: return cell_of_double(bits_double(cell), target, loss);
  default: return cell_of_int32(cell != 0, target, loss);
  }
}
