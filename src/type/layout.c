/* The table of layouts, and the parser of format strings. */
#include "type/layout.h"

#include <string.h>

#include "core/integer.h"

const struct layout_facts layouts[] = {
    [LAYOUT_NULL] = {"null", 0, {BUFFER_NONE}, 0, false},
    [LAYOUT_BOOL] = {"bool", 2, {BUFFER_VALIDITY, BUFFER_BITS}, 0, false},
    [LAYOUT_FIXED] = {"fixed-width", 2, {BUFFER_VALIDITY, BUFFER_ENTRIES}, 0, false},
    [LAYOUT_BINARY] = {"string", 3, {BUFFER_VALIDITY, BUFFER_OFFSETS, BUFFER_DATA}, 0, false},
    [LAYOUT_VIEW] = {"string view", 3, {BUFFER_VALIDITY, BUFFER_ENTRIES, BUFFER_DATA}, 0, false},
    [LAYOUT_LIST] = {"list", 2, {BUFFER_VALIDITY, BUFFER_OFFSETS}, 1, false},
    [LAYOUT_LIST_VIEW] =
        {"list view", 3, {BUFFER_VALIDITY, BUFFER_ENTRIES, BUFFER_ENTRIES}, 1, false},
    [LAYOUT_FIXED_LIST] = {"fixed-size list", 1, {BUFFER_VALIDITY}, 1, true},
    [LAYOUT_STRUCT] = {"struct", 1, {BUFFER_VALIDITY}, ANY_CHILDREN, true},
    [LAYOUT_SPARSE_UNION] = {"sparse union", 1, {BUFFER_TYPE_IDS}, ANY_CHILDREN, true},
    [LAYOUT_DENSE_UNION] =
        {"dense union", 2, {BUFFER_TYPE_IDS, BUFFER_ENTRIES}, ANY_CHILDREN, false},
    [LAYOUT_RUNS] = {"run-end encoded", 0, {BUFFER_NONE}, 2, false}};

enum meaning { PLAIN, SIGNED, UNSIGNED, REAL, TIME, TEXT, MAP, WIDE, WIDE_UNSIGNED };

/* A format that ends in a colon is a prefix, which a time zone follows. */
static const struct spelling {
  const char *text;
  enum layout layout;
  int width;
  enum meaning meaning;
} spellings[] = {{"c", LAYOUT_FIXED, 1, SIGNED},
                 {"s", LAYOUT_FIXED, 2, SIGNED},
                 {"i", LAYOUT_FIXED, 4, SIGNED},
                 {"l", LAYOUT_FIXED, 8, SIGNED},
                 {"C", LAYOUT_FIXED, 1, UNSIGNED},
                 {"S", LAYOUT_FIXED, 2, UNSIGNED},
                 {"I", LAYOUT_FIXED, 4, UNSIGNED},
                 {"L", LAYOUT_FIXED, 8, UNSIGNED},
                 {"e", LAYOUT_FIXED, 2, REAL},
                 {"f", LAYOUT_FIXED, 4, REAL},
                 {"g", LAYOUT_FIXED, 8, REAL},
                 {"n", LAYOUT_NULL, 0, PLAIN},
                 {"b", LAYOUT_BOOL, 0, PLAIN},
                 {"u", LAYOUT_BINARY, 4, TEXT},
                 {"U", LAYOUT_BINARY, 8, TEXT},
                 {"z", LAYOUT_BINARY, 4, PLAIN},
                 {"Z", LAYOUT_BINARY, 8, PLAIN},
                 {"vu", LAYOUT_VIEW, VIEW_SIZE, TEXT},
                 {"vz", LAYOUT_VIEW, VIEW_SIZE, PLAIN},
                 {"+s", LAYOUT_STRUCT, 0, PLAIN},
                 {"+l", LAYOUT_LIST, 4, PLAIN},
                 {"+L", LAYOUT_LIST, 8, PLAIN},
                 {"+m", LAYOUT_LIST, 4, MAP},
                 {"+vl", LAYOUT_LIST_VIEW, 4, PLAIN},
                 {"+vL", LAYOUT_LIST_VIEW, 8, PLAIN},
                 {"+r", LAYOUT_RUNS, 0, PLAIN},
                 {"tdD", LAYOUT_FIXED, 4, TIME},
                 {"tdm", LAYOUT_FIXED, 8, TIME},
                 {"tts", LAYOUT_FIXED, 4, TIME},
                 {"ttm", LAYOUT_FIXED, 4, TIME},
                 {"ttu", LAYOUT_FIXED, 8, TIME},
                 {"ttn", LAYOUT_FIXED, 8, TIME},
                 {"tss:", LAYOUT_FIXED, 8, TIME},
                 {"tsm:", LAYOUT_FIXED, 8, TIME},
                 {"tsu:", LAYOUT_FIXED, 8, TIME},
                 {"tsn:", LAYOUT_FIXED, 8, TIME},
                 {"tDs", LAYOUT_FIXED, 8, TIME},
                 {"tDm", LAYOUT_FIXED, 8, TIME},
                 {"tDu", LAYOUT_FIXED, 8, TIME},
                 {"tDn", LAYOUT_FIXED, 8, TIME},
                 {"tiM", LAYOUT_FIXED, 4, PLAIN},
                 {"tiD", LAYOUT_FIXED, 8, PLAIN},
                 {"tin", LAYOUT_FIXED, 16, PLAIN},
                 {"_pli128", LAYOUT_FIXED, 16, WIDE},
                 {"_plu128", LAYOUT_FIXED, 16, WIDE_UNSIGNED}};

static colxchg_dtype storage_of(const struct spelling *spelling) {
  const enum meaning meaning = spelling->meaning;
  colxchg_dtype dtype = dtype_integer(spelling->width);
  if (meaning == UNSIGNED) dtype.code = COLXCHG_DTYPE_UINT;
  if (meaning == REAL) dtype.code = COLXCHG_DTYPE_FLOAT;
  return meaning >= SIGNED && meaning <= TIME ? dtype : (colxchg_dtype){0};
}

const char *format_of_dtype(colxchg_dtype dtype) {
  for (const struct spelling *spelling = spellings; spelling->layout == LAYOUT_FIXED; spelling++)
    if (dtype_equal(storage_of(spelling), dtype)) return spelling->text;
  return NULL;
}

static bool skip(const char **text, const char *prefix) {
  const size_t length = strlen(prefix);
  if (strncmp(*text, prefix, length) != 0) return false;
  *text += length;
  return true;
}

static bool read_number(const char **text, int64_t *out) {
  const char *first = *text;
  for (*out = 0; **text >= '0' && **text <= '9' && *out <= INT32_MAX; ++*text)
    *out = *out * 10 + (**text - '0');
  return *text != first && *out <= INT32_MAX;
}

static bool parse_decimal(const char *text, struct format *out) {
  int64_t precision = 0, scale = 0, bits = 128;
  if (!read_number(&text, &precision) || !skip(&text, ",")) return false;
  const int sign = skip(&text, "-") ? -1 : 1;
  if (!read_number(&text, &scale) || (skip(&text, ",") && !read_number(&text, &bits))) return false;
  *out = (struct format){.layout = LAYOUT_FIXED,
                         .width = bits / 8,
                         .is_decimal = true,
                         .scale = sign * (int32_t)scale};
  return !*text && precision > 0 && (bits == 32 || bits == 64 || bits == 128 || bits == 256);
}

static bool parse_union(const char *text, enum layout layout, struct format *out,
                        int8_t *child_of_id) {
  int8_t children[UNION_IDS];
  memset(children, -1, sizeof children);
  *out = (struct format){.layout = layout, .width = sizeof(int32_t)};
  for (int64_t id = 0; *text; children[id] = (int8_t)out->union_children++)
    if ((out->union_children && !skip(&text, ",")) || !read_number(&text, &id) || id >= UNION_IDS ||
        children[id] >= 0)
      return false;
  if (child_of_id) memcpy(child_of_id, children, sizeof children);
  return true;
}

colxchg_status format_parse(const char *text, struct format *out, int8_t *child_of_id,
                            colxchg_error *error) {
  for (const struct spelling *spelling = spellings; spelling < spellings + COUNT_OF(spellings);
       spelling++) {
    const char *rest = text;
    if (spelling->text[0] != text[0] || !skip(&rest, spelling->text) || (*rest && rest[-1] != ':'))
      continue;
    *out =
        (struct format){.layout = spelling->layout,
                        .width = spelling->width,
                        .dtype = storage_of(spelling),
                        .is_integer = spelling->meaning == SIGNED || spelling->meaning == UNSIGNED,
                        .is_text = spelling->meaning == TEXT,
                        .is_map = spelling->meaning == MAP,
                        .is_decimal = spelling->meaning >= WIDE,
                        .is_unsigned = spelling->meaning == WIDE_UNSIGNED};
    return COLXCHG_OK;
  }
  const char *rest = text;
  bool parsed = false;
  if (skip(&rest, "w:") || skip(&rest, "+w:")) {
    *out = (struct format){.layout = *text == '+' ? LAYOUT_FIXED_LIST : LAYOUT_FIXED};
    parsed = read_number(&rest, &out->width) && !*rest;
  } else if (skip(&rest, "d:")) {
    parsed = parse_decimal(rest, out);
  } else if (skip(&rest, "+us:") || skip(&rest, "+ud:")) {
    parsed = parse_union(rest, text[2] == 's' ? LAYOUT_SPARSE_UNION : LAYOUT_DENSE_UNION, out,
                         child_of_id);
  } else {
    return FAIL(
        error, COLXCHG_UNSUPPORTED,
        "the format \"%.80s\" is unknown; cast the column to a type of the Arrow C data interface",
        text);
  }
  if (parsed) return COLXCHG_OK;
  return FAIL(
      error, COLXCHG_INVALID,
      "the format \"%.80s\" has bad parameters; spell it as the Arrow C data interface does%s",
      text, text[1] == 'u' ? ", with distinct ids 0 to 127" : "");
}
