/* What the making of a mirror leaves for the way back. */
#pragma once

#include "column/mirror.h"
#include "copy/scanner.h"

struct image {
  char *allocation;
  uintptr_t host;
  int64_t size;
  const char *original;
};

struct upload {
  const struct memory *host;
  struct memory *usm;
};

struct mirror {
  struct work *work;
  colxchg_device device;
  struct scanner *scanner;
  struct vector images; /* by rising address */
  struct vector uploads;
};

/* An empty one, which belongs to the work. */
colxchg_status mirror_open(struct work *work, colxchg_device device, struct mirror **out);
