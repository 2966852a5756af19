/* Numbers as elements of integer and binary floating-point dtypes. */
#include "type/fill.h"

#include <math.h>
#include <string.h>

#include "type/number_type.h"

/* The double on the same side of every narrower float's ties as the inexact value. */
static double round_to_odd(const colxchg_scalar *fill) {
  const uint64_t bits = double_bits(fill->real);
  const bool was_rounded_up = fill->real != 0 && (fill->integer < 0) != (signbit(fill->real) != 0);
  return bits_double((bits - was_rounded_up) | 1);
}

static uint64_t encode(const colxchg_scalar *fill, int32_t kind, uint32_t *loss) {
  if (fill->kind == COLXCHG_SCALAR_INT) return cell_of_signed(fill->integer, kind, loss);
  if (fill->kind == COLXCHG_SCALAR_UINT)
    return cell_of_unsigned((uint64_t)fill->integer, kind, loss);
  if (fill->kind == COLXCHG_SCALAR_FLOAT || !fill->integer)
    return cell_of_double(fill->real, kind, loss);
  if (!cell_is_float(kind) || !isfinite(fill->real)) *loss |= LOSS_RANGE;
  return cell_of_double(kind == CELL_FLOAT64 ? fill->real : round_to_odd(fill), kind, loss);
}

static colxchg_status refuse(const colxchg_scalar *fill, colxchg_dtype dtype,
                             colxchg_error *error) {
  double real = fill->real;
  if (fill->kind == COLXCHG_SCALAR_INT) real = (double)fill->integer;
  if (fill->kind == COLXCHG_SCALAR_UINT) real = (double)(uint64_t)fill->integer;
  return FAIL(error, COLXCHG_INVALID,
              "the fill %s%.17g does not fit the dtype %s; choose one that does",
              fill->kind == COLXCHG_SCALAR_ROUNDED && fill->integer ? "near " : "", real,
              dtype_label(dtype).text);
}

colxchg_status fill_encode(const colxchg_scalar *fill, colxchg_dtype dtype, int64_t size,
                           uint8_t *out, colxchg_error *error) {
  if (fill->kind < COLXCHG_SCALAR_INT || fill->kind > COLXCHG_SCALAR_ROUNDED)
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
  colxchg_dtype part = {dtype.code, dtype.bits, 1};
  /* A complex fill has this real part, and an imaginary part of zero. */
  if (dtype.code == COLXCHG_DTYPE_COMPLEX)
    part = (colxchg_dtype){COLXCHG_DTYPE_FLOAT, dtype.bits / 2, 1};
  int32_t kind = 0;
  if (!cell_kind_of(part, &kind))
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "a number cannot be turned into a fill of dtype %s; give the fill as the bytes of "
                "one element",
                dtype_label(dtype).text);
  uint32_t loss = 0;
  const uint64_t cell = encode(fill, kind, &loss);
  if (loss & (LOSS_RANGE | LOSS_FRACTION)) return refuse(fill, dtype, error);
  memset(out, 0, (size_t)size);
  for (int64_t at = 0; at < size; at += size / dtype.lanes)
    integer_store(out + at, cell_size(kind), cell);
  return COLXCHG_OK;
}
