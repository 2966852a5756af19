/* DLPack's type codes, with the widths that each allows. */
#include "core/dtype.h"

#include <stdio.h>

#include "core/integer.h"

static const struct {
  const char *name;
  uint8_t bits; /* 0 if the width is free; then it follows the name */
} codes[] = {{"int", 0},
             {"uint", 0},
             {"float", 0},
             {"opaque", 0},
             {"bfloat", 0},
             {"complex", 0},
             {"bool", 8},
             {"float8_e3m4", 8},
             {"float8_e4m3", 8},
             {"float8_e4m3b11fnuz", 8},
             {"float8_e4m3fn", 8},
             {"float8_e4m3fnuz", 8},
             {"float8_e5m2", 8},
             {"float8_e5m2fnuz", 8},
             {"float8_e8m0fnu", 8},
             {"float6_e2m3fn", 6},
             {"float6_e3m2fn", 6},
             {"float4_e2m1fn", 4},
             {"bcomplex", 0}};

colxchg_status dtype_check(colxchg_dtype dtype, bool padded, int64_t *size, colxchg_error *error) {
  if (dtype.code >= COUNT_OF(codes))
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "dtype.code %d is unknown; use one of DLPack's codes 0 to %d", dtype.code,
                COUNT_OF(codes) - 1);
  if (dtype.bits == 0 || dtype.lanes == 0)
    return FAIL(error, COLXCHG_INVALID,
                "dtype.bits is %d and dtype.lanes is %d; both must be positive", dtype.bits,
                dtype.lanes);
  if (codes[dtype.code].bits && dtype.bits != codes[dtype.code].bits)
    return FAIL(error, COLXCHG_INVALID, "dtype.bits is %d; for %s it must be %d", dtype.bits,
                codes[dtype.code].name, codes[dtype.code].bits);
  const int64_t bits = (int64_t)(padded && dtype.bits < 8 ? 8 : dtype.bits) * dtype.lanes;
  if (bits % 8)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "an element of dtype %s is not a whole number of bytes; group elements with "
                "dtype.lanes, or pad each to a byte",
                dtype_label(dtype).text);
  *size = bits / 8;
  return COLXCHG_OK;
}

struct label dtype_label(colxchg_dtype dtype) {
  struct label label;
  const bool known = dtype.code < COUNT_OF(codes);
  int used =
      snprintf(label.text, sizeof label.text, "%s", known ? codes[dtype.code].name : "unknown");
  if (!known || !codes[dtype.code].bits)
    used += snprintf(label.text + used, sizeof label.text - (size_t)used, "%d", dtype.bits);
  if (dtype.lanes != 1)
    snprintf(label.text + used, sizeof label.text - (size_t)used, "x%d", dtype.lanes);
  return label;
}
