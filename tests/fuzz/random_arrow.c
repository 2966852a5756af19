/* Arrow arrays that an input shapes. */
#include "random_arrow.h"

#include <string.h>

#include "core/integer.h"
#include "type/layout.h"

/* Once an array has taken this many bytes, its other buffers are NULL. */
enum { ROOM = 1 << 14, SHORT = 5, MOST_DATA_BUFFERS = 3, DATA_BUFFER_SIZE = 40 };

struct builder {
  struct arena *arena;
  struct input *input;
  int64_t room;
};

/* One array while it is built. `slots` counts from the start of its buffers. */
struct draft {
  struct ArrowArray *array;
  struct format format;
  int8_t child_of_id[UNION_IDS];
  int64_t slots;
};

static void release_schema(struct ArrowSchema *schema) { CHECK(!schema); }

struct ArrowSchema *schema_new(struct arena *arena, const char *format, int64_t child_count) {
  const struct ArrowSchema schema = {.format = format,
                                     .flags = ARROW_FLAG_NULLABLE,
                                     .n_children = child_count,
                                     .children = arena_block(arena, child_count * 8, 0),
                                     .release = release_schema};
  return arena_copy(arena, &schema, sizeof schema);
}

static char *put_text(char *at, const void *text, size_t size) {
  return mempcpy(mempcpy(at, &(int32_t){(int32_t)size}, sizeof(int32_t)), text, size);
}

void schema_set_extension(struct arena *arena, struct ArrowSchema *schema, const char *name,
                          const void *settings, size_t size) {
  static const char NAME_KEY[] = "ARROW:extension:name",
                    SETTINGS_KEY[] = "ARROW:extension:metadata";
  const size_t texts = strlen(NAME_KEY) + strlen(name) + strlen(SETTINGS_KEY) + size;
  char *at = arena_block(arena, (int64_t)(5 * sizeof(int32_t) + texts), 1);
  schema->metadata = at;
  at = mempcpy(at, &(int32_t){2}, sizeof(int32_t));
  at = put_text(put_text(at, NAME_KEY, strlen(NAME_KEY)), name, strlen(name));
  put_text(put_text(at, SETTINGS_KEY, strlen(SETTINGS_KEY)), settings, size);
}

static bool rarely(struct builder *builder) { return take_byte(builder->input) >= 240; }

static uint8_t *new_buffer(struct builder *builder, int64_t count, int64_t width) {
  int64_t size = 0;
  if (count < 0 || !multiply_within_limit(count, width, &size) || size > builder->room) return NULL;
  builder->room -= size;
  return arena_block(builder->arena, size, rarely(builder));
}

static void put(uint8_t *buffer, int64_t index, int64_t width, int64_t value) {
  memcpy(buffer + index * width, &value, (size_t)width);
}

static uint8_t *damaged(struct builder *builder, uint8_t *buffer, int64_t count, int64_t width) {
  while (buffer && count && rarely(builder)) {
    const int64_t index = take_below(builder->input, count);
    put(buffer, index, width, take_hostile(builder->input));
  }
  return buffer;
}

/* A few bytes of the input, repeated, so that a long buffer leaves some for other choices. */
static uint8_t *new_bytes(struct builder *builder, int64_t count, int64_t width) {
  uint8_t *buffer = new_buffer(builder, count, width), pattern[32];
  const int64_t period = take_below(builder->input, sizeof pattern + 1);
  take_bytes(builder->input, pattern, (size_t)period);
  for (int64_t i = 0; buffer && i < count * width; i++)
    buffer[i] = period ? pattern[i % period] : (uint8_t)(i % 127);
  return buffer;
}

/* Entries below `bound`, or, if they rise, that step by less than it. */
static uint8_t *new_entries(struct builder *builder, int64_t count, int64_t width, int64_t bound,
                            bool rise, int64_t *highest) {
  uint8_t *buffer = new_buffer(builder, count, width);
  *highest = 0;
  for (int64_t i = 0; buffer && i < count; i++) {
    const int64_t entry =
        (rise ? *highest : 0) + (take_byte(builder->input) + i) % larger(bound, 1);
    put(buffer, i, width, entry);
    *highest = larger(*highest, entry);
  }
  return damaged(builder, buffer, count, width);
}

static void add_validity(struct builder *builder, struct draft *draft) {
  struct ArrowArray *array = draft->array;
  const int64_t choice = take_below(builder->input, 4);
  if (choice < 2) return;
  const uint8_t *bits = array->buffers[0] = new_bytes(builder, divide_up(draft->slots, 8), 1);
  for (int64_t slot = array->offset; bits && slot < draft->slots; slot++)
    array->null_count += !bit_at(bits, slot);
  if (choice == 3) array->null_count = -1;
}

static void add_views(struct builder *builder, struct draft *draft) {
  const void **buffers = draft->array->buffers;
  const int64_t count = draft->array->n_buffers - FIXED_BUFFERS;
  uint8_t *views = new_buffer(builder, draft->slots, VIEW_SIZE);
  uint8_t *sizes = arena_block(builder->arena, count * 8, rarely(builder));
  for (int64_t i = 0; i < count; i++) {
    buffers[2 + i] = new_bytes(builder, DATA_BUFFER_SIZE, 1);
    put(sizes, i, 8,
        smaller(DATA_BUFFER_SIZE, rarely(builder) ? take_hostile(builder->input) : 99));
  }
  for (int64_t slot = 0; views && slot < draft->slots; slot++) {
    uint8_t *view = views + slot * VIEW_SIZE;
    const int64_t choice = take_byte(builder->input) + slot, which = count ? choice % count : 0;
    const char *data = count ? buffers[2 + which] : NULL;
    const int64_t size = choice % (data ? DATA_BUFFER_SIZE / 2 : VIEW_INLINE),
                  start = choice / 16 % 16;
    put(view, VIEW_LENGTH, 4, size);
    if (size <= VIEW_INLINE) {
      memset(view + VIEW_SIZE - VIEW_INLINE, 'a', (size_t)size);
    } else if (data) {
      memcpy(view + VIEW_SIZE - VIEW_INLINE, data + start, 4);
      put(view, VIEW_BUFFER, 4, which);
      put(view, VIEW_OFFSET, 4, start);
    }
  }
  buffers[1] = damaged(builder, views, views ? draft->slots * VIEW_SIZE / 4 : 0, 4);
  buffers[2 + count] = sizes;
}

static int64_t add_union(struct builder *builder, struct draft *draft) {
  uint8_t *ids = new_buffer(builder, draft->slots, 1), known[UNION_IDS];
  int64_t count = 0, highest = 0;
  for (int id = 0; id < UNION_IDS; id++)
    if (draft->child_of_id[id] >= 0) known[count++] = (uint8_t)id;
  for (int64_t slot = 0; ids && count && slot < draft->slots; slot++)
    ids[slot] = known[(take_byte(builder->input) + slot) % count];
  draft->array->buffers[0] = damaged(builder, ids, draft->slots, 1);
  if (draft->format.layout == LAYOUT_SPARSE_UNION) return draft->slots;
  draft->array->buffers[1] = new_entries(builder, draft->slots, 4, 2, true, &highest);
  return highest + 1;
}

/* Returns the length that each branch needs. */
static int64_t add_buffers(struct builder *builder, struct draft *draft, bool has_dictionary) {
  const void **buffers = draft->array->buffers;
  const int64_t slots = draft->slots, width = draft->format.width;
  int64_t reach = 0, longest = 0;
  switch (draft->format.layout) {
  case LAYOUT_BOOL: buffers[1] = new_bytes(builder, divide_up(slots, 8), 1); return 0;
  case LAYOUT_FIXED:
    buffers[1] = has_dictionary && width <= 8
                     ? new_entries(builder, slots, width, SHORT, false, &reach)
                     : new_bytes(builder, slots, width);
    return reach + 1;
  case LAYOUT_BINARY:
  case LAYOUT_LIST:
    buffers[1] = new_entries(builder, slots + 1, width, SHORT, true, &reach);
    if (buffers[1] && draft->format.layout == LAYOUT_BINARY)
      buffers[2] = new_bytes(builder, signed_at(buffers[1], slots, (int32_t)width), 1);
    return reach;
  case LAYOUT_LIST_VIEW:
    buffers[1] = new_entries(builder, slots, width, SHORT, false, &reach);
    buffers[2] = new_entries(builder, slots, width, SHORT, false, &longest);
    return reach + longest;
  case LAYOUT_VIEW: add_views(builder, draft); return 0;
  case LAYOUT_FIXED_LIST: return multiply_within_limit(slots, width, &reach) ? reach : 0;
  case LAYOUT_SPARSE_UNION:
  case LAYOUT_DENSE_UNION: return add_union(builder, draft);
  case LAYOUT_RUNS: return 1 + take_below(builder->input, smaller(slots, SHORT));
  default: return slots;
  }
}

/* Spreads the ends of runs evenly, up to the last slot. */
static void set_run_ends(struct builder *builder, const struct ArrowSchema *schema,
                         struct ArrowArray *ends, int64_t slots) {
  struct format format;
  /* damage_struct may have left no extent to write in. */
  if (ends->offset < 0 || ends->length < 0) return;
  if (format_parse(schema->format, &format, NULL, NULL) || !format.is_integer || !ends->buffers[1])
    return;
  uint8_t *entries = (uint8_t *)ends->buffers[1] + ends->offset * format.width;
  for (int64_t i = 0; i < ends->length; i++)
    put(entries, i, format.width, i + 1 < ends->length ? slots / ends->length * (i + 1) : slots);
  damaged(builder, entries, ends->length, format.width);
}

/* A length or an offset may only fall, since the buffers are not made again. */
static void damage_struct(struct builder *builder, struct ArrowArray *array) {
  const int64_t choice = take_below(builder->input, 8), value = take_hostile(builder->input);
  if (choice == 0) array->null_count = value;
  if (choice == 1 && value < 0) array->length = value;
  if (choice == 2 && value < 0) array->offset = value;
  if (choice == 3 && value < FIXED_BUFFERS) array->n_buffers = smaller(value, array->n_buffers);
  if (choice == 4) array->n_children = value;
  if (choice == 5 && array->n_buffers) array->buffers[(uint64_t)value % array->n_buffers] = NULL;
  if (choice == 6) array->dictionary = array->dictionary ? NULL : array;
  if (choice == 7) array->release = NULL;
}

static void release_array(struct ArrowArray *array) {
  CHECK(array->private_data);
  array->release = NULL;
  arena_free(array->private_data);
}

static struct ArrowArray *build(struct builder *builder, const struct ArrowSchema *schema,
                                int64_t length) {
  struct ArrowArray *array = arena_block(builder->arena, sizeof *array, 0);
  struct draft draft = {array};
  array->release = release_array;
  if (format_parse(schema->format, &draft.format, draft.child_of_id, NULL)) return array;
  const enum layout layout = draft.format.layout;
  const uint8_t choice = take_byte(builder->input);
  array->length =
      choice >= 248 ? smaller(larger(take_hostile(builder->input), 0), SIZE_LIMIT) : length;
  array->offset = choice < 128 ? 0 : choice % 11;
  draft.slots = array->offset + array->length;
  array->n_buffers = layouts[layout].buffers;
  if (layout == LAYOUT_VIEW) array->n_buffers += take_below(builder->input, MOST_DATA_BUFFERS + 1);
  array->buffers = arena_block(builder->arena, array->n_buffers * 8, 0);
  if (layout_has_validity(layout)) add_validity(builder, &draft);
  const int64_t needed = add_buffers(builder, &draft, schema->dictionary);

  array->n_children = schema->n_children;
  array->children = arena_block(builder->arena, array->n_children * 8, 0);
  for (int64_t i = 0; i < array->n_children; i++)
    array->children[i] = build(builder, schema->children[i], needed);
  if (schema->dictionary) array->dictionary = build(builder, schema->dictionary, needed);
  if (layout == LAYOUT_RUNS && array->n_children)
    set_run_ends(builder, schema->children[0], array->children[0], draft.slots);
  if (rarely(builder)) damage_struct(builder, array);
  return array;
}

colxchg_column *random_arrow_column(const struct ArrowSchema *schema, int64_t length,
                                    struct input *input) {
  struct builder builder = {arena_new(), input, ROOM};
  struct ArrowArray array = *build(&builder, schema, length);
  array.private_data = builder.arena;
  const struct ArrowArray before = array;
  colxchg_column *column = NULL;
  if (worked(colxchg_from_arrow(schema, &array, NULL, &column, &last_error))) {
    CHECK(!array.release && colxchg_column_length(column) == before.length);
    return column;
  }
  CHECK(!column && memcmp(&array, &before, sizeof array) == 0);
  arena_free(builder.arena);
  return NULL;
}
