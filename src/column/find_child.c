/* Finds a child by its name. A wide type sorts its names on first use, so that taking each child in
 * turn is not quadratic. */
#include <stdlib.h>
#include <string.h>

#include "column/column.h"

/* Up to this many children, reading every name is as quick as a search. */
enum { MOST_UNSORTED = 32 };

struct named_child {
  const char *name;
  int64_t index;
};

static int by_name_then_index(const void *left, const void *right) {
  const struct named_child *a = left, *b = right;
  const int order = strcmp(a->name, b->name);
  return order ? order : (a->index > b->index) - (a->index < b->index);
}

static colxchg_status sort_children(const colxchg_column *column, struct named_child **out,
                                    colxchg_error *error) {
  struct type *type = column->type;
  if ((*out = type->by_name)) return COLXCHG_OK;
  struct named_child *sorted = heap_reserve((size_t)type->child_count * sizeof *sorted, error);
  if (!sorted) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < type->child_count; i++)
    sorted[i] = (struct named_child){colxchg_column_child_name(column, i), i};
  qsort(sorted, (size_t)type->child_count, sizeof *sorted, by_name_then_index);
  if (atomic_compare_exchange_strong(&type->by_name, out, sorted))
    *out = sorted;
  else
    heap_free(sorted);
  return COLXCHG_OK;
}

static int64_t count_before(const struct named_child *sorted, int64_t count, const char *name) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (strcmp(sorted[middle].name, name) < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

colxchg_status colxchg_column_find_child(const colxchg_column *column, const char *name,
                                         int64_t *out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, name);
  REQUIRE(error, out);
  const int64_t count = colxchg_column_child_count(column);
  struct named_child *sorted = NULL;
  if (count > MOST_UNSORTED) TRY(sort_children(column, &sorted, error));
  int64_t found = -1;
  for (int64_t at = sorted ? count_before(sorted, count, name) : 0; at < count; at++) {
    const int64_t index = sorted ? sorted[at].index : at;
    if (strcmp(colxchg_column_child_name(column, index), name) != 0) {
      if (sorted) break;
      continue;
    }
    if (found >= 0)
      return FAIL(error, COLXCHG_INVALID,
                  "children %" PRId64 " and %" PRId64
                  " are both named \"%.200s\"; choose one by its index",
                  found, index, name);
    found = index;
  }
  if (found < 0)
    return FAIL(error, COLXCHG_INVALID,
                "none of the %" PRId64 " children is named \"%.200s\"; check the schema", count,
                name);
  *out = found;
  return COLXCHG_OK;
}
