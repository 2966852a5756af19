/* Columns that an input shapes. */
#include "random_column.h"

#include <string.h>

#include <dlpack/dlpack.h>

#include "core/integer.h"
#include "random_arrow.h"

enum { DEEPEST = 4, MOST_CHUNKS = 3, LARGEST_SPAN = 1 << 14 };

static const struct kind {
  const char *format;
  int children;
  const char *extension, *settings;
} kinds[] = {{"i"},
             {"n"},
             {"b"},
             {"c"},
             {"C"},
             {"s"},
             {"S"},
             {"I"},
             {"l"},
             {"L"},
             {"e"},
             {"f"},
             {"g"},
             {"u"},
             {"U"},
             {"z"},
             {"Z"},
             {"vu"},
             {"vz"},
             {"w:0"},
             {"w:3"},
             {"d:9,2,32"},
             {"d:18,-3,64"},
             {"d:38,10"},
             {"d:76,70,256"},
             {"tdD"},
             {"tsn:UTC"},
             {"tiM"},
             {"tin"},
             {"c", 0, "arrow.bool8", ""},
             {"w:2", 0, "colxchg.dlpack_dtype", "{\"code\":4,\"bits\":16,\"lanes\":1}"},
             {"+w:6", 1, "arrow.fixed_shape_tensor", "{\"shape\":[2,3],\"permutation\":[1,0]}"},
             {"+l", 1},
             {"+L", 1},
             {"+vl", 1},
             {"+vL", 1},
             {"+w:0", 1},
             {"+w:1", 1},
             {"+w:3", 1},
             {"+m", 1},
             {"+s", 0},
             {"+s", 1},
             {"+s", 2},
             {"+s", 3},
             {"+r", 2},
             {"+us:", 0},
             {"+us:5,0", 2},
             {"+ud:1", 1},
             {"+ud:127,3", 2}};

struct ArrowSchema *random_schema(struct arena *arena, struct input *input, int depth) {
  static const char *const names[] = {NULL, "", "a", "b", "%s%n", "\xff"};
  static const char *const integers[] = {"i", "s", "l", "c", "C", "S", "I", "L"};
  const uint8_t choice = depth < DEEPEST ? take_byte(input) : 0, detail = take_byte(input);
  const struct kind *kind = &kinds[choice % COUNT_OF(kinds)];
  const bool is_dictionary = choice >= 4 * COUNT_OF(kinds);
  struct ArrowSchema *schema = is_dictionary ? schema_new(arena, integers[choice % 8], 0)
                                             : schema_new(arena, kind->format, kind->children);
  schema->name = names[detail / 8 % COUNT_OF(names)];
  schema->flags ^= detail % 8;
  if (is_dictionary) schema->dictionary = random_schema(arena, input, depth + 1);
  if (kind->extension)
    schema_set_extension(arena, schema, kind->extension, kind->settings, strlen(kind->settings));
  struct ArrowSchema *parent = schema;
  int64_t first = 0;
  if (strcmp(schema->format, "+m") == 0) parent = schema->children[0] = schema_new(arena, "+s", 2);
  if (strcmp(schema->format, "+r") == 0)
    schema->children[first++] = schema_new(arena, integers[detail % 4], 0);
  for (int64_t i = first; i < parent->n_children; i++)
    parent->children[i] = random_schema(arena, input, depth + 1);
  return schema;
}

colxchg_column *random_chunks(const struct ArrowSchema *schema, struct input *input) {
  colxchg_column *chunks[MOST_CHUNKS], *column = NULL;
  int64_t count = 0;
  for (int64_t left = take_below(input, MOST_CHUNKS); left >= 0; left--) {
    const uint8_t choice = take_byte(input);
    chunks[count] =
        random_arrow_column(schema, choice < 224 ? choice % 8 ^ 3 : choice - 180, input);
    count += chunks[count] != NULL;
  }
  if (count) worked(colxchg_from_chunks(count, chunks, NULL, &column, &last_error));
  while (count) colxchg_column_release(chunks[--count]);
  return column;
}

colxchg_column *random_arrow(struct input *input) {
  struct arena *arena = arena_new();
  colxchg_column *column = random_chunks(random_schema(arena, input, 0), input);
  arena_free(arena);
  return column;
}

static DLDataType random_dtype(struct input *input) {
  static const DLDataType common[] = {{0, 32, 1},  {0, 8, 1},  {1, 16, 1}, {0, 64, 1},
                                      {2, 16, 1},  {2, 32, 1}, {2, 64, 1}, {4, 16, 1},
                                      {5, 128, 1}, {6, 8, 1},  {1, 8, 3},  {17, 4, 2}};
  const uint8_t choice = take_byte(input);
  DLDataType dtype = common[choice % COUNT_OF(common)];
  if (choice >= 240) take_bytes(input, &dtype, sizeof dtype);
  return dtype;
}

/* Gives the tensor exactly the bytes that it spans; none, if they are too many. */
static void add_data(struct arena *arena, struct input *input, DLTensor *tensor, bool padded) {
  const int64_t bits = padded && tensor->dtype.bits < 8 ? 8 : tensor->dtype.bits;
  const int64_t element = bits * tensor->dtype.lanes / 8;
  int64_t below = 0, above = element, dense = 1, reach = 0;
  for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
    const int64_t extent = tensor->shape[axis];
    if (extent <= 0 ||
        !multiply_within_limit(tensor->strides ? tensor->strides[axis] : dense, extent - 1,
                               &reach) ||
        !multiply_within_limit(reach, element, &reach) || magnitude(reach) > LARGEST_SPAN ||
        !multiply_within_limit(dense, extent, &dense))
      return;
    *(reach < 0 ? &below : &above) += magnitude(reach);
  }
  const uint8_t choice = take_byte(input), step = take_byte(input);
  uint8_t *block = arena_block(arena, below + above, choice >> 7);
  for (int64_t i = 0; i < below + above; i++)
    block[i] = (uint8_t)(choice + i * (step ^ 1) + i / 251);
  tensor->byte_offset = choice & 1 ? (uint64_t)below : 0;
  tensor->data = block + below - tensor->byte_offset;
}

static DLTensor random_view(struct arena *arena, struct input *input, bool padded) {
  const uint8_t choice = take_byte(input);
  DLTensor tensor = {.device = {kDLCPU, 0}, .ndim = choice < 248 ? choice % 5 : choice - 188};
  tensor.dtype = random_dtype(input);
  tensor.shape = arena_block(arena, tensor.ndim * 8, 0);
  int64_t *strides = arena_block(arena, tensor.ndim * 8, 0), dense = 1;
  const int64_t innermost = take_below(input, tensor.ndim);
  for (int i = 0; i < tensor.ndim; i++) {
    const int64_t axis = (innermost + tensor.ndim - i) % tensor.ndim;
    const uint8_t style = i < 6 ? take_byte(input) : 0;
    tensor.shape[axis] = style & 128 ? take_hostile(input) : style % 4 + 1;
    strides[axis] =
        style & 64 ? take_hostile(input) : dense * (style & 32 ? -1 : 1) * (style & 16 ? 2 : 1);
    if (!multiply_within_limit(dense, tensor.shape[axis], &dense)) dense = 1;
  }
  if (choice % 8) tensor.strides = strides;
  add_data(arena, input, &tensor, padded);
  return tensor;
}

static void delete_tensor(DLManagedTensorVersioned *tensor) { arena_free(tensor->manager_ctx); }
static void delete_legacy(DLManagedTensor *tensor) { arena_free(tensor->manager_ctx); }

colxchg_column *random_tensor(struct input *input) {
  struct arena *arena = arena_new();
  const uint8_t choice = take_byte(input);
  const bool is_legacy = choice & 8;
  const uint64_t flags = is_legacy ? 0 : choice & 7;
  const DLTensor view =
      random_view(arena, input, flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
  const DLManagedTensor legacy = {view, arena, delete_legacy};
  const DLManagedTensorVersioned versioned = {
      {choice >= 248 ? 2 : 1, choice}, arena, delete_tensor, flags, view};
  colxchg_column *column = NULL;
  if (!worked(is_legacy ? colxchg_from_dlpack_legacy(arena_copy(arena, &legacy, sizeof legacy),
                                                     NULL, &column, &last_error)
                        : colxchg_from_dlpack(arena_copy(arena, &versioned, sizeof versioned), NULL,
                                              &column, &last_error)))
    arena_free(arena);
  else
    CHECK(colxchg_column_is_read_only(column) ==
          (is_legacy || (flags & DLPACK_FLAG_BITMASK_READ_ONLY)));
  return column;
}

colxchg_column *random_column(struct input *input) {
  return take_byte(input) < 192 ? random_arrow(input) : random_tensor(input);
}

colxchg_dtype random_number_dtype(struct input *input) {
  static const colxchg_dtype dtypes[] = {
      {2, 32, 1}, {2, 64, 1}, {2, 16, 1}, {4, 16, 1}, {0, 8, 1}, {0, 16, 1}, {0, 32, 1}, {0, 64, 1},
      {1, 8, 1},  {1, 16, 1}, {1, 32, 1}, {1, 64, 1}, {6, 8, 1}, {10, 8, 1}, {12, 8, 1}, {0}};
  const uint8_t choice = take_byte(input);
  colxchg_dtype dtype = dtypes[choice % COUNT_OF(dtypes)];
  if (choice >= 248) take_bytes(input, &dtype, sizeof dtype);
  return dtype;
}

const colxchg_scalar *random_number(struct input *input, colxchg_scalar *room) {
  const uint8_t choice = take_byte(input);
  if (choice % 4 == 0) return NULL;
  *room = (colxchg_scalar){choice < 240 ? choice % 4 : choice % 8, .integer = take_hostile(input)};
  room->real = (double)room->integer / 4;
  if (choice & 64) take_bytes(input, &room->real, sizeof room->real);
  return room;
}

colxchg_padded_options random_padding(struct input *input) {
  const uint8_t choice = take_byte(input);
  colxchg_padded_options padded = {sizeof padded, choice % 3, choice / 3 % 3, choice >> 7};
  if (choice & 128) padded.width = take_hostile(input);
  if (choice & 64) padded.max_width = take_hostile(input);
  if (choice & 32) padded.multiple_of = take_hostile(input);
  if (choice & 16) padded.mask_dtype = random_number_dtype(input);
  return padded;
}

bool is_quick_to_visit(const colxchg_column *column) {
  const colxchg_view *view = colxchg_column_view(column);
  double count = (double)colxchg_column_length(column);
  for (int axis = 1; view && axis < view->ndim; axis++)
    count *= (double)larger(view->shape[axis], 1);
  return column && count <= LARGEST_RESULT;
}
