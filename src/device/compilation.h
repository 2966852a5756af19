/* What a back end compiles, and what it makes of it. */
#pragma once

#include "core/error.h"

/* `root` may include any of the `count` files. */
struct compilation {
  const char *root;
  const char *const *names, *const *texts;
  int count;
  const char *const *options;
  int option_count;
  /* One file is a caller's row function, so an error in the source is the caller's. */
  bool is_callers;
  const char *identity; /* for messages */
};

struct machine_code {
  char *data;
  size_t size;
};
