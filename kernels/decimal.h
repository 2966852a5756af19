/* Decimals and 128-bit integers as cells: exact in an integer, and rounded once in a float. The
 * host and the GPU run this same code. */
#pragma once

#include "cell.h"

enum {
  /* Past these scales, every decimal but 0 overflows a double, or rounds to 0 in it. */
  DECIMAL_LEAST_SCALE = -309,
  DECIMAL_MOST_SCALE = 401,
  DECIMAL_LIMBS = 8,
  WIDE_LIMBS = 48 /* ten to those powers, and 128 bits more */
};

/* How a column's digits are read. A value is its digits over ten to the `scale`. */
struct decimal_type {
  uint64_t high, low; /* the leading 128 bits of ten to minus the scale, cut toward zero */
  double power;       /* ten to the scale, where a double holds that */
  int16_t exponent;   /* the place of the last bit of `low` */
  int16_t scale;
  bool is_unsigned;
};

/* An unsigned integer, lowest limb first. */
struct wide {
  int32_t count;
  uint32_t limbs[WIDE_LIMBS];
};

/* The largest power of five, up to the `wanted` one, that fits a limb. */
INLINE uint32_t take_fives(int32_t *wanted) {
  uint32_t power = 1;
  ROLLED
  for (int32_t i = 0; i < 13 && *wanted > 0; i++, --*wanted) power *= 5;
  return power;
}

INLINE void wide_multiply_by_fives(struct wide *number, int32_t fives) {
  ROLLED
  while (fives > 0) {
    const uint64_t factor = take_fives(&fives);
    uint64_t carry = 0;
    ROLLED
    for (int32_t i = 0; i < number->count; i++, carry >>= 32)
      number->limbs[i] = (uint32_t)(carry += number->limbs[i] * factor);
    if (carry) number->limbs[number->count++] = (uint32_t)carry;
  }
}

/* Cuts toward zero, and says whether that lost anything. */
INLINE bool wide_divide_by_tens(struct wide *number, int32_t tens) {
  bool inexact = false;
  ROLLED
  while (tens > 0) {
    uint64_t divisor = 1, rest = 0;
    ROLLED
    for (int32_t i = 0; i < 9 && tens > 0; i++, tens--) divisor *= 10;
    ROLLED
    for (int32_t i = number->count - 1; i >= 0; i--) {
      rest = rest << 32 | number->limbs[i];
      number->limbs[i] = (uint32_t)(rest / divisor);
      rest %= divisor;
    }
    inexact |= rest != 0;
  }
  return inexact;
}

/* The 32 bits from `place` up, which may lie outside the number. */
INLINE uint32_t wide_bits(const struct wide *number, int32_t place) {
  const int32_t at = place >> 5;
  const uint64_t low = at >= 0 && at < number->count ? number->limbs[at] : 0,
                 high = at + 1 >= 0 && at + 1 < number->count ? number->limbs[at + 1] : 0;
  return (uint32_t)((high << 32 | low) >> (place & 31));
}

/* The sign of `a` less `b` times two to the `shift`. */
INLINE int32_t wide_compare(const struct wide *a, const struct wide *b, int32_t shift) {
  const int32_t top =
      32 * (a->count > b->count + (shift >> 5) ? a->count : b->count + (shift >> 5));
  ROLLED
  for (int32_t place = top; place > (shift < 0 ? shift : 0) - 32; place -= 32) {
    const uint32_t left = wide_bits(a, place), right = wide_bits(b, place - shift);
    if (left != right) return left > right ? 1 : -1;
  }
  return 0;
}

/* The magnitude of a decimal's digits, lowest word first. */
struct digits {
  uint64_t words[DECIMAL_LIMBS / 2];
  bool negative;
};

FOLDED struct digits digits_at(const uint8_t *at, int32_t width, bool is_unsigned) {
  struct digits digits = {{0, 0, 0, 0}, !is_unsigned && at[width - 1] >> 7};
  const uint64_t flip = 0 - (uint64_t)digits.negative;
  bool carry = digits.negative;
  UNROLL
  for (int32_t i = 0; i < DECIMAL_LIMBS / 2; i++) {
    if (8 * i >= width) break;
    const uint64_t word = width == 4 ? (uint64_t)signed_at(at, 0, 4) : unsigned_at(at, i, 8);
    digits.words[i] = (word ^ flip) + carry;
    carry = carry && digits.words[i] == 0;
  }
  return digits;
}

INLINE void wide_of_digits(struct digits digits, struct wide *out) {
  UNROLL
  for (int32_t i = 0; i < DECIMAL_LIMBS; i++)
    out->limbs[i] = (uint32_t)(digits.words[i / 2] >> (i % 2 * 32));
  for (out->count = DECIMAL_LIMBS; out->count && !out->limbs[out->count - 1];) out->count--;
}

INLINE uint64_t decimal_to_integer(struct digits digits, int32_t scale, int32_t target,
                                   uint32_t *loss) {
  struct wide number;
  wide_of_digits(digits, &number);
  if (wide_divide_by_tens(&number, scale)) *loss |= LOSS_FRACTION;
  uint64_t whole = (uint64_t)number.limbs[1] << 32 | number.limbs[0];
  bool over = false;
  for (int32_t i = 2; i < number.count; i++) over |= number.limbs[i] != 0;
  ROLLED
  for (; scale < 0; scale++, whole *= 10) over |= whole > ~0ULL / 10;
  if (over || (digits.negative && whole > 1ULL << 63)) {
    *loss |= LOSS_RANGE;
    return digits.negative ? (uint64_t)cell_lowest(target) : cell_highest(target);
  }
  return digits.negative ? cell_of_signed((int64_t)(0 - whole), target, loss)
                         : cell_of_unsigned(whole, target, loss);
}

/* The sign of a decimal's magnitude less `significand` times two to the `exponent`. */
INLINE int32_t decimal_compare(struct digits digits, int32_t scale, uint64_t significand,
                               int32_t exponent) {
  struct wide decimal, binary;
  wide_of_digits(digits, &decimal);
  binary.count = 2;
  binary.limbs[0] = (uint32_t)significand;
  binary.limbs[1] = (uint32_t)(significand >> 32);
  wide_multiply_by_fives(&decimal, -scale);
  wide_multiply_by_fives(&binary, scale);
  return wide_compare(&decimal, &binary, exponent + scale);
}

/* Multiplies the leading 128 bits of the digits and of the power of ten. That falls short by less
 * than 5 in the last place, which leaves the first 55 bits in doubt only where they all but fit. */
FOLDED uint64_t decimal_to_float(struct digits digits, const struct decimal_type *type,
                                 int32_t target, uint32_t *loss) {
  uint64_t high = digits.words[3], low = digits.words[2], next = digits.words[1];
  int32_t bits = 256;
  if (!(high | low)) high = next, low = digits.words[0], next = 0, bits = 128;
  if (!(high | low)) return 0;
  if (!high) high = low, low = next, next = bits == 256 ? digits.words[0] : 0, bits -= 64;
  const int32_t zeros = leading_zeros(high);
  high = high << zeros | low >> 1 >> (63 - zeros);
  low = low << zeros | next >> 1 >> (63 - zeros);
  bits -= zeros;

  const uint64_t first = high * type->high, second = first + multiply_high(high, type->low),
                 rest = second + multiply_high(low, type->high),
                 top = multiply_high(high, type->high) + (second < first) + (rest < second);
  const bool is_under = (top & 0xff) == 0xff && rest > ~0ULL - 5;
  const uint64_t significand = (top >> 8) + is_under;
  const int32_t exponent = bits + type->exponent + 72;
  int32_t side = 1;
  /* With few digits and a small scale, no other value comes that close to the significand. */
  if (is_under || !((top & 0xff) | rest))
    side = bits <= 120 && type->scale >= 0 && type->scale <= 27
               ? 0
               : decimal_compare(digits, type->scale, significand, exponent);
  return cell_of_binary(2 * significand + (uint64_t)side, exponent - 1, digits.negative, target,
                        loss);
}

/* A decimal of `width` bytes. */
FOLDED uint64_t cell_of_decimal(const uint8_t *at, int32_t width, const struct decimal_type *type,
                                int32_t target, uint32_t *loss) {
  const struct digits digits = digits_at(at, width, type->is_unsigned);
  if (!cell_is_float(target)) return decimal_to_integer(digits, type->scale, target, loss);
  /* A quotient of two exact doubles is rounded once. Up to the scale 11 it cannot be rounded onto
   * a tie of a narrower float, so a second rounding is right too. */
  if (digits.words[0] >> 52 | digits.words[1] | digits.words[2] | digits.words[3] ||
      (uint32_t)type->scale > (target == CELL_FLOAT64 ? 22U : 11U))
    return decimal_to_float(digits, type, target, loss);
  const double size = (double)(int64_t)digits.words[0] / type->power;
  return cell_of_double(bits_double(double_bits(size) | (uint64_t)digits.negative << 63), target,
                        loss);
}
