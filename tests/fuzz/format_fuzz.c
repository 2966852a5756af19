/* Format strings: the parser against the grammar, and each format that it takes in a column. */
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "exercise.h"
#include "random_arrow.h"
#include "type/layout.h"

static bool is_grammatical(const char *text) {
  static regex_t grammar;
  static bool compiled;
  if (!compiled)
    CHECK(!regcomp(&grammar,
                   "^([nbcCsSiIlLefgzZuU]|v[zu]|td[Dm]|t[tD][smun]|ti[MDn]|ts[smun]:.*|"
                   "d:0*[1-9][0-9]*,-?[0-9]+(,0*(32|64|128|256))?|\\+?w:[0-9]+|"
                   "\\+([lLsmr]|v[lL])|\\+u[sd]:([0-9]+(,[0-9]+)*)?)$",
                   REG_EXTENDED | REG_NOSUB));
  compiled = true;
  return regexec(&grammar, text, 0, NULL, 0) == 0;
}

/* Beyond the grammar, numbers must fit 31 bits, and a union's ids be distinct and fit 7. */
static bool numbers_fit(const char *text) {
  const bool is_union = strncmp(text, "+u", 2) == 0;
  bool seen[UNION_IDS] = {false};
  for (char *at = (char *)text; *text != 't' && *(at += strcspn(at, "0123456789"));) {
    const long long number = strtoll(at, &at, 10);
    if (number > (is_union ? UNION_IDS - 1 : INT32_MAX) || (is_union && seen[number])) return false;
    if (is_union) seen[number] = true;
  }
  return true;
}

static struct ArrowSchema *schema_for(struct arena *arena, const char *text) {
  struct format format = {0};
  format_parse(text, &format, NULL, NULL);
  const int wanted = layouts[format.layout].children;
  struct ArrowSchema *schema =
      schema_new(arena, text, wanted == ANY_CHILDREN ? format.union_children : wanted);
  for (int64_t i = 0; i < schema->n_children; i++) schema->children[i] = schema_new(arena, "s", 0);
  if (format.is_map) {
    schema->children[0] = schema_for(arena, "+r");
    schema->children[0]->format = "+s";
  }
  return schema;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  char *text = take_text(&input);
  struct format format;
  const bool parsed = worked(format_parse(text, &format, NULL, &last_error));
  CHECK(parsed == (is_grammatical(text) && numbers_fit(text)));

  struct arena *arena = arena_new();
  colxchg_column *column = random_arrow_column(schema_for(arena, text), 3, &input);
  if (column) CHECK(parsed && strcmp(colxchg_column_format(column), text) == 0);
  arena_free(arena);
  free(text);
  exercise_fully(column);
  expect_nothing_live();
  return 0;
}
