/* Arrow's metadata: a count of pairs, then each key and value after its length. */
#pragma once

#include "device/work.h"

struct text {
  const char *data; /* not terminated */
  int64_t size;
};

/* Finds the size of a producer's metadata, refusing negative lengths and more than `limit` bytes.
 */
colxchg_status metadata_measure(const char *metadata, int64_t limit, struct text *out,
                                colxchg_error *error);

/* An extension type's name and its own metadata. The name's `data` is NULL if there is none. */
struct extension {
  struct text name, settings;
};

struct extension metadata_extension(struct text metadata);
bool text_equals(struct text a, struct text b);
struct text text_of(const char *terminated);

/* Metadata that declares an extension type. It belongs to the work. */
colxchg_status metadata_for_extension(struct work *work, const char *name, const char *settings,
                                      struct text *out);
