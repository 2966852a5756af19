/* Numbers as elements of integer and binary floating-point dtypes. */
#include "convert/fill.h"

#include <math.h>
#include <string.h>

#include "core/integer.h"
#include "kernels/buffers.h"

enum { DOUBLE_FRACTION = 52, DOUBLE_BIAS = 1023 };

/* Rounds to the nearest value, ties to even, of an IEEE format narrower than a double. False if a
 * finite value is too large for it. */
static bool narrow_float(double value, int exponent_bits, int fraction_bits, uint64_t *out) {
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  const uint64_t sign = bits >> 63 << (exponent_bits + fraction_bits);
  const uint64_t infinity = ((UINT64_C(1) << exponent_bits) - 1) << fraction_bits;
  if (!isfinite(value)) {
    *out = sign | infinity | (uint64_t)(isnan(value) != 0) << (fraction_bits - 1);
    return true;
  }
  const int64_t exponent =
      (int64_t)(bits << 1 >> (DOUBLE_FRACTION + 1)) - DOUBLE_BIAS + (1 << (exponent_bits - 1)) - 1;
  const uint64_t one = UINT64_C(1) << DOUBLE_FRACTION, significand = one | (bits & (one - 1));
  const int64_t shift = smaller(DOUBLE_FRACTION - fraction_bits + larger(1 - exponent, 0), 63);
  const uint64_t rounded =
      (significand + (UINT64_C(1) << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
  /* The leading one, and any carry of the rounding, add to the exponent. */
  const uint64_t result = ((uint64_t)larger(exponent - 1, 0) << fraction_bits) + rounded;
  *out = sign | result;
  return result < infinity;
}

static bool encode_float(double value, int code, int bits, uint64_t *out) {
  if (code == COLXCHG_DTYPE_BFLOAT) return narrow_float(value, 8, 7, out);
  if (bits < 64)
    return bits == 16 ? narrow_float(value, 5, 10, out) : narrow_float(value, 8, 23, out);
  memcpy(out, &value, sizeof value);
  return true;
}

static bool encode_integer(const colxchg_scalar *fill, colxchg_dtype dtype, uint64_t *out) {
  bool negative = fill->kind == COLXCHG_SCALAR_INT && fill->integer < 0;
  *out = (uint64_t)fill->integer;
  if (fill->kind == COLXCHG_SCALAR_FLOAT) {
    if (!(fill->real >= -0x1p63 && fill->real < 0x1p64)) return false;
    negative = fill->real < 0;
    *out = negative ? (uint64_t)(int64_t)fill->real : (uint64_t)fill->real;
    if ((negative ? (double)(int64_t)*out : (double)*out) != fill->real) return false;
  }
  const bool is_signed = dtype.code == COLXCHG_DTYPE_INT;
  const int bits = dtype.code == COLXCHG_DTYPE_BOOL ? 1 : dtype.bits - is_signed;
  return (is_signed || !negative) && (bits == 64 || (negative ? ~*out : *out) >> bits == 0);
}

colxchg_status fill_encode(const colxchg_scalar *fill, colxchg_dtype dtype, int64_t size,
                           uint8_t *out, colxchg_error *error) {
  if (fill->kind < COLXCHG_SCALAR_INT || fill->kind > COLXCHG_SCALAR_BYTES)
    return FAIL(error, COLXCHG_INVALID, "options.fill.kind is %d; use a COLXCHG_SCALAR_ value",
                fill->kind);
  if (fill->kind == COLXCHG_SCALAR_BYTES) {
    if (!fill->bytes || fill->size != size)
      return FAIL(error, COLXCHG_INVALID,
                  "options.fill has %u bytes; an element of %s needs %" PRId64,
                  fill->bytes ? fill->size : 0, dtype_label(dtype).text, size);
    memcpy(out, fill->bytes, (size_t)size);
    return COLXCHG_OK;
  }
  double real = fill->real;
  if (fill->kind != COLXCHG_SCALAR_FLOAT)
    real =
        fill->kind == COLXCHG_SCALAR_INT ? (double)fill->integer : (double)(uint64_t)fill->integer;
  /* A complex fill has this real part, and an imaginary part of zero. */
  const int code = dtype.code == COLXCHG_DTYPE_COMPLEX ? COLXCHG_DTYPE_FLOAT : dtype.code;
  const int bits = dtype.code == COLXCHG_DTYPE_COMPLEX ? dtype.bits / 2 : dtype.bits;
  const bool is_word = bits == 8 || bits == 16 || bits == 32 || bits == 64;
  const bool is_float = (code == COLXCHG_DTYPE_FLOAT && is_word && bits > 8) ||
                        (code == COLXCHG_DTYPE_BFLOAT && bits == 16);
  const bool is_integer = is_word && (code == COLXCHG_DTYPE_INT || code == COLXCHG_DTYPE_UINT ||
                                      code == COLXCHG_DTYPE_BOOL);
  if (!is_float && !is_integer)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "a number cannot be turned into a fill of dtype %s; give the fill as the bytes of "
                "one element",
                dtype_label(dtype).text);
  uint64_t lane = 0;
  if (!(is_float ? encode_float(real, code, bits, &lane) : encode_integer(fill, dtype, &lane)))
    return FAIL(error, COLXCHG_INVALID,
                "the fill %.17g does not fit the dtype %s; choose one that does", real,
                dtype_label(dtype).text);
  memset(out, 0, (size_t)size);
  for (int64_t at = 0; at < size; at += size / dtype.lanes) integer_store(out + at, bits / 8, lane);
  return COLXCHG_OK;
}
