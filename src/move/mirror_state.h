/* What mirror_new records, so that mirror_restore can translate addresses. */
#pragma once

#include "column/column.h"
#include "run/scanner.h"

struct image {
  char *allocation;
  uintptr_t host;
  int64_t size;
  const char *original;
  int64_t begin, end; /* bytes that are known to have been fetched */
};

/* Buffers that collide in so many slots only lose the sharing of their images. */
enum { RECENT_BITS = 12 };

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
  int64_t *recent; /* by the hash of a buffer's address: one more than the index of its image */
};

/* An empty one, which belongs to the work. */
colxchg_status mirror_open(struct work *work, colxchg_device device, struct mirror **out);
