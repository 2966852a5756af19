/* Schema metadata. The first byte chooses the storage, and the rest is the metadata. */
#include <string.h>

#include "core/integer.h"
#include "exercise.h"
#include "random_arrow.h"

/* Metadata has no size but what its own lengths say, so a producer's block must reach as far as a
 * reader may go: to its end, or to the first length that is to be refused. */
struct extent {
  int64_t size;
  bool acceptable;
};

static int64_t next_length(const uint8_t *data, int64_t size, int64_t *at) {
  int32_t length = 0;
  if (*at < size) memcpy(&length, data + *at, (size_t)smaller(size - *at, sizeof length));
  *at += sizeof length;
  return length;
}

/* Zeros follow the input. It stops early, with a size past `most`, where that would be long. */
static struct extent measure(const uint8_t *data, int64_t size, int64_t most) {
  int64_t at = 0;
  const int64_t pairs = next_length(data, size, &at);
  for (int64_t i = 0; i < 2 * pairs && at <= most; i++) {
    const int64_t length = next_length(data, size, &at);
    if (length < 0 || length > COLXCHG_MAX_SCHEMA_BYTES) return (struct extent){at, false};
    at += length;
  }
  return (struct extent){at, pairs >= 0};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char *const formats[] = {"c", "w:2", "+w:6", "+l", "u", "b", "+s", "f"};
  struct input input = {data, size};
  const char *format = formats[take_below(&input, COUNT_OF(formats))];
  const int64_t most = (int64_t)size + 64;
  const struct extent extent = measure(input.at, (int64_t)input.left, most);
  if (extent.size > most) return 0;

  struct arena *arena = arena_new();
  struct ArrowSchema *schema = schema_new(arena, format, *format == '+'), exported;
  if (schema->n_children) schema->children[0] = schema_new(arena, "c", 0);
  char *metadata = arena_block(arena, extent.size, 1);
  take_bytes(&input, metadata, (size_t)extent.size);
  schema->metadata = metadata;
  colxchg_column *column = random_arrow_column(schema, 2, &(struct input){data, 0});
  CHECK(!column == !extent.acceptable);
  if (column) {
    CHECK(!colxchg_column_schema(column, NULL, &exported, &last_error));
    CHECK(memcmp(exported.metadata, metadata, (size_t)extent.size) == 0);
    exported.release(&exported);
  }
  arena_free(arena);
  exercise(column, &input);
  expect_nothing_live();
  return 0;
}
