/* Paths in error messages. */
#include "type/path.h"

#include <stdio.h>
#include <string.h>

enum { PATH_TEXT = 360, LONGEST_STEP = 64 };

static void write_path(const struct path *path, char *text) {
  if (path->parent) write_path(path->parent, text);
  const size_t used = strlen(text);
  const char *dot = used ? "." : "";
  if (path->parent && path->index == PATH_DICTIONARY)
    snprintf(text + used, PATH_TEXT - used, "%s<dictionary>", dot);
  else if (path->name && *path->name)
    snprintf(text + used, PATH_TEXT - used, "%s%.*s", dot, LONGEST_STEP, path->name);
  else if (path->parent)
    snprintf(text + used, PATH_TEXT - used, "%s%" PRId64, dot, path->index);
}

colxchg_status path_blame(const struct path *path, colxchg_status status, colxchg_error *error) {
  if (!status || !error) return status;
  char text[PATH_TEXT] = "";
  write_path(path, text);
  if (*text) error_prefix(error, "column \"%s\"", text);
  return status;
}
