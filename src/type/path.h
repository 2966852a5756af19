/* Where in a nested column something went wrong. */
#pragma once

#include "core/error.h"

enum { PATH_DICTIONARY = -1 };

struct path {
  const struct path *parent;
  const char *name;
  int64_t index; /* among its parent's children, or PATH_DICTIONARY; shown if it has no name */
};

/* Puts the path, such as `column "events.muons.item"`, before the message, and returns `status`. */
colxchg_status path_blame(const struct path *path, colxchg_status status, colxchg_error *error);

#define FAIL_AT(error, path, status, ...)                                                          \
  (error_write((error), __VA_ARGS__), path_blame((path), (status), (error)), (status))
