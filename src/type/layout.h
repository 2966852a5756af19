/* The physical layouts of Arrow, and the format strings that name them. */
#pragma once

#include "core/dtype.h"
#include "kernels/buffers.h"

enum layout {
  LAYOUT_NULL,
  LAYOUT_BOOL,
  LAYOUT_FIXED, /* a dictionary's indices too */
  LAYOUT_BINARY,
  LAYOUT_VIEW,
  LAYOUT_LIST, /* a map too */
  LAYOUT_LIST_VIEW,
  LAYOUT_FIXED_LIST,
  LAYOUT_STRUCT,
  LAYOUT_SPARSE_UNION,
  LAYOUT_DENSE_UNION,
  LAYOUT_RUNS
};

enum buffer_role {
  BUFFER_NONE,
  BUFFER_VALIDITY,
  BUFFER_BITS,
  BUFFER_ENTRIES, /* `width` bytes for each slot */
  BUFFER_OFFSETS, /* the same, and one entry more */
  BUFFER_TYPE_IDS,
  BUFFER_DATA /* as large as the offsets or views say */
};

enum { ANY_CHILDREN = -1, FIXED_BUFFERS = 3 };

extern const struct layout_facts {
  const char *name;
  int buffers; /* string views have one more for each data buffer */
  enum buffer_role roles[FIXED_BUFFERS];
  int children;
  bool children_follow_rows; /* a child's slots are found from the parent's, with no offsets */
} layouts[];

static inline bool layout_has_validity(enum layout layout) {
  return layouts[layout].roles[0] == BUFFER_VALIDITY;
}

/* What a format string says. */
struct format {
  enum layout layout;
  int64_t width; /* the bytes of a value, an offset or a view; the size of a fixed-size list */
  colxchg_dtype dtype; /* the storage of a number or a time; otherwise its `bits` are 0 */
  bool is_integer, is_text, is_map;
  bool is_decimal,
      is_unsigned; /* Polars' 128-bit integers count as decimals, and may be unsigned */
  int32_t scale;
  int union_children;
};

/* For a union, also fills `child_of_id`, if given, with each type id's child, or -1. */
colxchg_status format_parse(const char *text, struct format *out, int8_t *child_of_id,
                            colxchg_error *error);
/* NULL if Arrow has no such primitive. */
const char *format_of_dtype(colxchg_dtype dtype);
