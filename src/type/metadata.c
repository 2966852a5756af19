/* Reading and writing Arrow's metadata. Its integers are native and unaligned. */
#include "type/metadata.h"

#include <string.h>

static const char NAME_KEY[] = "ARROW:extension:name", SETTINGS_KEY[] = "ARROW:extension:metadata";

static int32_t read_length(const char **at) {
  int32_t length = 0;
  memcpy(&length, *at, sizeof length);
  *at += sizeof length;
  return length;
}

static struct text read_text(const char **at) {
  struct text text = {.size = read_length(at)};
  text.data = *at;
  *at += text.size;
  return text;
}

colxchg_status metadata_measure(const char *metadata, int64_t limit, struct text *out,
                                colxchg_error *error) {
  *out = (struct text){metadata, 0};
  if (!metadata) return COLXCHG_OK;
  const char *at = metadata;
  int64_t length = read_length(&at);
  for (int64_t texts = 2 * length; texts > 0 && length >= 0; texts--) {
    length = read_length(&at);
    if (at - metadata + length > limit)
      return FAIL(error, COLXCHG_UNSUPPORTED,
                  "schema.metadata takes the schema past its limit of %d bytes; shorten it",
                  COLXCHG_MAX_SCHEMA_BYTES);
    if (length > 0) at += length;
  }
  if (length < 0)
    return FAIL(error, COLXCHG_INVALID,
                "schema.metadata holds the count or length %" PRId64 "; none may be negative",
                length);
  out->size = at - metadata;
  return COLXCHG_OK;
}

struct text text_of(const char *terminated) {
  return (struct text){terminated, (int64_t)strlen(terminated)};
}

bool text_equals(struct text a, struct text b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, (size_t)a.size) == 0);
}

struct extension metadata_extension(struct text metadata) {
  struct extension extension = {{NULL, 0}, {NULL, 0}};
  const char *at = metadata.data;
  for (int32_t pairs = at ? read_length(&at) : 0; pairs > 0; pairs--) {
    const struct text key = read_text(&at), value = read_text(&at);
    if (text_equals(key, text_of(NAME_KEY))) extension.name = value;
    if (text_equals(key, text_of(SETTINGS_KEY))) extension.settings = value;
  }
  return extension;
}

colxchg_status metadata_for_extension(struct work *work, const char *name, const char *settings,
                                      struct text *out) {
  const struct text texts[] = {text_of(NAME_KEY), text_of(name), text_of(SETTINGS_KEY),
                               text_of(settings)};
  const int32_t pairs = 2;
  int64_t size = sizeof pairs;
  for (int i = 0; i < 2 * pairs; i++) size += (int64_t)sizeof pairs + texts[i].size;
  char *at = work_temporary(work, size, 1);
  if (!at) return COLXCHG_OUT_OF_MEMORY;
  *out = (struct text){at, size};
  at = mempcpy(at, &pairs, sizeof pairs);
  for (int i = 0; i < 2 * pairs; i++) {
    const int32_t length = (int32_t)texts[i].size;
    at = mempcpy(mempcpy(at, &length, sizeof length), texts[i].data, (size_t)length);
  }
  return COLXCHG_OK;
}
