/* The JSON of the tensor extensions. The input is the JSON. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dlpack/dlpack.h>

#include "core/integer.h"
#include "exercise.h"
#include "random_arrow.h"
#include "type/json.h"

enum { SHAPE, PERMUTATION, CODE, BITS, LANES, MEMBERS };
enum { ROWS = 2, LARGEST_ROW = 60 };

static bool read_members(const void *data, size_t size, struct json_member *members, int first,
                         int count) {
  static const char *const keys[] = {"shape", "permutation", "code", "bits", "lanes"};
  for (int i = 0; i < MEMBERS; i++) members[i] = (struct json_member){keys[i], i < CODE};
  char *copy = exact_copy(data, size);
  const bool read = json_read((struct text){copy, (int64_t)size}, members + first, count);
  free(copy);
  return read;
}

/* What was read is the same once it is written plainly and read again. */
static void expect_round_trip(const struct json_member *members) {
  char text[MEMBERS * COLXCHG_MAX_RANK * 16] = "{\"other\":0", *at = text + strlen(text);
  struct json_member again[MEMBERS];
  for (const struct json_member *member = members; member < members + MEMBERS; member++) {
    if (!member->found) continue;
    at += sprintf(at, ",\"%s\":%s", member->key, member->is_list ? "[" : "");
    for (int i = 0; i < member->count; i++)
      at += sprintf(at, "%s%" PRId64, i ? "," : "", member->values[i]);
    if (member->is_list) *at++ = ']';
  }
  *at++ = '}';
  CHECK(read_members(text, (size_t)(at - text), again, 0, MEMBERS));
  for (int i = 0; i < MEMBERS; i++)
    CHECK(again[i].found == members[i].found && again[i].count == members[i].count &&
          !memcmp(again[i].values, members[i].values, (size_t)again[i].count * sizeof(int64_t)));
}

/* Two rows of the extension, over storage as wide as its settings say. */
static colxchg_column *column_of(const char *extension, const char *storage, int64_t width,
                                 const uint8_t *settings, size_t size) {
  char format[32];
  snprintf(format, sizeof format, "%s:%" PRId64, storage, width);
  struct arena *arena = arena_new();
  struct ArrowSchema *schema = schema_new(arena, format, *format == '+');
  if (schema->n_children) schema->children[0] = schema_new(arena, "c", 0);
  schema_set_extension(arena, schema, extension, settings, size);
  colxchg_column *column = random_arrow_column(schema, ROWS, &(struct input){settings, 0});
  arena_free(arena);
  CHECK(column);
  return column;
}

static bool is_permutation(const struct json_member *order, int count) {
  bool seen[COLXCHG_MAX_RANK] = {false};
  for (int i = 0; i < order->count; i++) {
    if (order->values[i] >= count || seen[order->values[i]]) return false;
    seen[order->values[i]] = true;
  }
  return order->count == 0 || order->count == count;
}

static void expect_axes(const DLTensor *tensor, const struct json_member *shape,
                        const struct json_member *order) {
  CHECK(tensor->ndim == shape->count + 1 && tensor->shape[0] == ROWS);
  for (int axis = 0; axis < shape->count; axis++) {
    const int64_t stored = order->count ? order->values[axis] : axis;
    int64_t stride = 1;
    CHECK(tensor->shape[axis + 1] == shape->values[stored]);
    if (!tensor->data || shape->values[stored] == 1) continue;
    for (int64_t inner = stored + 1; inner < shape->count; inner++) stride *= shape->values[inner];
    CHECK(tensor->strides[axis + 1] == stride);
  }
}

static void try_as_tensor(const uint8_t *data, size_t size) {
  struct json_member members[MEMBERS];
  const struct json_member *shape = &members[SHAPE];
  const bool described = read_members(data, size, members, SHAPE, 2) && shape->found &&
                         is_permutation(&members[PERMUTATION], shape->count);
  int64_t width = 1;
  for (int i = 0; i < shape->count; i++)
    width = smaller(width * smaller(shape->values[i], INT32_MAX), LARGEST_ROW + 1);
  colxchg_column *column =
      column_of("arrow.fixed_shape_tensor", "+w", smaller(width, LARGEST_ROW), data, size);
  DLManagedTensorVersioned *tensor = NULL;
  if (!worked(colxchg_to_dlpack_v1(column, NULL, &tensor, &last_error))) {
    /* The other extents of an empty tensor may overflow. */
    CHECK(!described || width == 0 || width > LARGEST_ROW || shape->count == COLXCHG_MAX_RANK);
    colxchg_column_release(column);
    return;
  }
  CHECK(described && width <= LARGEST_ROW);
  expect_axes(&tensor->dl_tensor, shape, &members[PERMUTATION]);
  tensor->deleter(tensor);
  exercise_fully(column);
}

static void try_as_dtype(const uint8_t *data, size_t size) {
  struct json_member members[MEMBERS];
  const bool read = read_members(data, size, members, CODE, 3);
  const int64_t bits = smaller(members[BITS].values[0], INT32_MAX),
                lanes = smaller(members[LANES].values[0], INT32_MAX);
  const int64_t width = smaller(bits * lanes % 8 ? lanes : bits * lanes / 8, LARGEST_ROW);
  colxchg_column *column = column_of("colxchg.dlpack_dtype", "w", width, data, size);
  DLManagedTensorVersioned *tensor = NULL;
  if (!worked(colxchg_to_dlpack_v1(column, NULL, &tensor, &last_error))) {
    colxchg_column_release(column);
    return;
  }
  const DLDataType dtype = tensor->dl_tensor.dtype;
  CHECK(read && dtype.code == members[CODE].values[0] && dtype.bits == bits &&
        dtype.lanes == lanes);
  tensor->deleter(tensor);
  exercise_fully(column);
}

/* The extensions of other libraries, whose shapes are bare lists or lie in each row. */
static void try_as_foreign_tensors(const uint8_t *data, size_t size) {
  static const char *const names[] = {
      "ray.data.arrow_tensor_v2", "datasets.features.features.Array2DExtensionType",
      "arrow.variable_shape_tensor", "ray.data.arrow_variable_shaped_tensor"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    struct arena *arena = arena_new();
    struct ArrowSchema *schema = i < 2 ? schema_new(arena, "+L", 1) : schema_new(arena, "+s", 2);
    for (int64_t at = 0; at < schema->n_children; at++) {
      struct ArrowSchema *child = schema->children[at] =
          i ? schema_new(arena, at && i == 2 ? "+w:2" : "+l", 1) : schema_new(arena, "c", 0);
      child->name = at ? "shape" : "data";
      if (i) child->children[0] = schema_new(arena, "i", 0);
    }
    schema_set_extension(arena, schema, names[i], data, size);
    colxchg_column *column = random_arrow_column(schema, ROWS, &(struct input){data, size});
    arena_free(arena);
    if (column) exercise_fully(column);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct json_member members[MEMBERS];
  if (read_members(data, size, members, 0, MEMBERS)) expect_round_trip(members);
  try_as_tensor(data, size);
  try_as_dtype(data, size);
  try_as_foreign_tensors(data, size);
  expect_nothing_live();
  return 0;
}
