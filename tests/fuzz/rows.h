/* A plain reader of values, as a consumer would write it. It trusts what it is given, so ASan also
 * sees data that validation should have refused. */
#pragma once

#include "fuzz.h"

enum { MOST_ROWS = 160 };

/* A hash of each row's value. */
struct rows {
  int64_t count; /* -1 if there was too much to read */
  uint64_t hashes[MOST_ROWS];
};

/* The column is a tensor, or valid. */
void rows_read(colxchg_column *column, struct rows *out);
/* Checks that `column` is valid, and that its rows are those of `expected` from `start`. */
void rows_expect(colxchg_column *column, const struct rows *expected, int64_t start);
