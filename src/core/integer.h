/* Small integer helpers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

/* Sizes, spans and lengths stay below this, so that sums of a few cannot overflow. */
#define SIZE_LIMIT (INT64_C(1) << 60)

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t magnitude(int64_t a) { return a < 0 ? -a : a; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

/* False if the product's magnitude reaches SIZE_LIMIT. */
static inline bool multiply_within_limit(int64_t a, int64_t b, int64_t *out) {
  return !__builtin_mul_overflow(a, b, out) && *out<SIZE_LIMIT && * out> - SIZE_LIMIT;
}
