/* Producers of DLPack tensors and Arrow arrays. */
#include "producers.h"

_Atomic int releases;

struct bytes counting(int count) {
  static int32_t values[1024];
  for (int32_t i = 0; i < count; i++) values[i] = i;
  return (struct bytes){values, (size_t)count * sizeof *values};
}

static void *zeroed(size_t size) {
  void *data = calloc(1, size);
  if (!data) abort();
  return data;
}

/* Memory of a device that only passes through is never read, so the host's stands for it. */
static int32_t memory_type(int32_t type) {
  return type == ROCM.type || type == ARROW_DEVICE_METAL ? COLXCHG_DEVICE_CPU : type;
}

static void *place(int32_t type, struct bytes bytes) {
  if (!bytes.data) return NULL;
  void *data = gpu_allocate(memory_type(type), bytes.size ? bytes.size : 1);
  if (memory_type(type) == COLXCHG_DEVICE_CPU)
    memcpy(data, bytes.data, bytes.size);
  else
    gpu_copy_on(type, data, bytes.data, bytes.size);
  return data;
}

struct owned {
  int32_t type;
  bool is_root;
  void *allocations[MOST_BUFFERS];
  const void *buffers[MOST_BUFFERS];
  union {
    DLManagedTensorVersioned tensor;
    struct ArrowArray arrays[MOST_CHILDREN + 1];
    struct ArrowSchema schemas[MOST_CHILDREN + 1];
  };
  void *children[MOST_CHILDREN];
  char *metadata;
};

static void free_owned(struct owned *owned) {
  for (int i = 0; i < MOST_BUFFERS; i++)
    if (owned->allocations[i]) gpu_free(memory_type(owned->type), owned->allocations[i]);
  releases += owned->is_root;
  free(owned->metadata);
  free(owned);
}

static void delete_tensor(DLManagedTensorVersioned *tensor) { free_owned(tensor->manager_ctx); }

DLManagedTensorVersioned *tensor_of(colxchg_view view, struct bytes bytes) {
  struct owned *owned = zeroed(sizeof *owned);
  owned->type = view.device.type;
  owned->is_root = true;
  view.data = owned->allocations[0] = place(owned->type, bytes);
  owned->tensor = (DLManagedTensorVersioned){{1, 0}, owned, delete_tensor};
  memcpy(&owned->tensor.dl_tensor, &view, sizeof view);
  return &owned->tensor;
}

colxchg_column *column_of_view(colxchg_view view, struct bytes bytes) {
  colxchg_column *column = NULL;
  OK(colxchg_from_dlpack(tensor_of(view, bytes), NULL, &column, &error));
  return column;
}

static void release_schema(struct ArrowSchema *schema) {
  struct owned *owned = schema->private_data;
  for (int i = 0; i <= MOST_CHILDREN; i++)
    if (owned->schemas[i].release) owned->schemas[i].release(&owned->schemas[i]);
  free_owned(owned);
  schema->release = NULL;
}

static void release_array(struct ArrowArray *array) {
  struct owned *owned = array->private_data;
  for (int i = 0; i <= MOST_CHILDREN; i++)
    if (owned->arrays[i].release) owned->arrays[i].release(&owned->arrays[i]);
  free_owned(owned);
  array->release = NULL;
}

static const char *write_extension(const struct node *node, char **out) {
  if (!node->extension) return NULL;
  const char *texts[] = {"ARROW:extension:name", node->extension, "ARROW:extension:metadata",
                         node->settings ? node->settings : ""};
  size_t size = sizeof(int32_t);
  for (int i = 0; i < 4; i++) size += sizeof(int32_t) + strlen(texts[i]);
  char *at = mempcpy(*out = zeroed(size), &(int32_t){2}, sizeof(int32_t));
  for (int i = 0; i < 4; i++)
    at = mempcpy(mempcpy(at, &(int32_t){(int32_t)strlen(texts[i])}, sizeof(int32_t)), texts[i],
                 strlen(texts[i]));
  return *out;
}

static struct ArrowSchema *build_schema(const struct node *node, struct ArrowSchema *out) {
  struct owned *owned = zeroed(sizeof *owned);
  *out = (struct ArrowSchema){node->format,
                              node->name,
                              write_extension(node, &owned->metadata),
                              node->flags,
                              0,
                              (struct ArrowSchema **)owned->children,
                              NULL,
                              release_schema,
                              owned};
  for (int i = 0; i < MOST_CHILDREN && node->children[i]; i++)
    owned->children[out->n_children++] = build_schema(node->children[i], &owned->schemas[i]);
  if (node->dictionary)
    out->dictionary = build_schema(node->dictionary, &owned->schemas[MOST_CHILDREN]);
  return out;
}

static struct ArrowArray *build_array(const struct node *node, int32_t type,
                                      struct ArrowArray *out) {
  struct owned *owned = zeroed(sizeof *owned);
  owned->type = type;
  *out = (struct ArrowArray){node->length,
                             node->null_count,
                             node->offset,
                             node->n_buffers,
                             0,
                             owned->buffers,
                             (struct ArrowArray **)owned->children,
                             NULL,
                             release_array,
                             owned};
  for (int i = 0; i < MOST_BUFFERS; i++)
    owned->buffers[i] = owned->allocations[i] = place(type, node->buffers[i]);
  for (int i = 0; i < MOST_CHILDREN && node->children[i]; i++)
    owned->children[out->n_children++] = build_array(node->children[i], type, &owned->arrays[i]);
  if (node->dictionary)
    out->dictionary = build_array(node->dictionary, type, &owned->arrays[MOST_CHILDREN]);
  return out;
}

void arrow_of(const struct node *node, colxchg_device device, struct ArrowSchema *schema,
              struct ArrowDeviceArray *array) {
  if (schema) build_schema(node, schema);
  if (!array) return;
  *array = (struct ArrowDeviceArray){
      .device_type = device.type, .device_id = device.id, .reserved = {1, 2, 3}};
  ((struct owned *)build_array(node, device.type, &array->array)->private_data)->is_root = true;
}

colxchg_column *column_of_node(const struct node *node, colxchg_device device) {
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  colxchg_column *column = NULL;
  arrow_of(node, device, &schema, &array);
  OK(colxchg_from_arrow_device(&schema, &array, NULL, &column, &error));
  assert_null(array.array.release);
  schema.release(&schema);
  return column;
}

void expect_tensor(colxchg_column *column, const colxchg_options *options, struct bytes shape,
                   struct bytes values) {
  DLManagedTensorVersioned *tensor = NULL;
  OK(colxchg_to_dlpack_v1(column, options, &tensor, &error));
  colxchg_view view;
  memcpy(&view, &tensor->dl_tensor, sizeof view);
  assert_int_equal(view.ndim, shape.size / sizeof(int64_t));
  size_t size = (size_t)view.dtype.bits * view.dtype.lanes / 8;
  for (int axis = 0; axis < view.ndim; axis++) {
    assert_int_equal(view.shape[axis], ((const int64_t *)shape.data)[axis]);
    size *= (size_t)view.shape[axis];
  }
  assert_int_equal(size, values.size);
  char *actual = zeroed(size + 1);
  OK(colxchg_copy(&(colxchg_view){actual, CPU, view.ndim, view.dtype, view.shape}, &view, NULL,
                  &error));
  if (size) assert_memory_equal(actual, values.data, size);
  free(actual);
  tensor->deleter(tensor);
}

void expect_and_release(colxchg_column *column, const colxchg_options *options, struct bytes shape,
                        struct bytes values) {
  expect_tensor(column, options, shape, values);
  colxchg_column_release(column);
}

void expect_no_tensor(colxchg_column *column, const colxchg_options *options, colxchg_status status,
                      const char *words) {
  DLManagedTensorVersioned *tensor = NULL;
  REFUSED(colxchg_to_dlpack_v1(column, options, &tensor, &error), status, words);
  assert_null(tensor);
  colxchg_column_release(column);
}

colxchg_column *ints(colxchg_device device, int32_t rank, const int64_t *shape,
                     const int64_t *strides) {
  return column_of_view((colxchg_view){NULL, device, rank, INT32, shape, strides}, counting(200));
}

void expect_part(colxchg_column *column, int32_t part, struct bytes shape, struct bytes values) {
  colxchg_column *result = NULL;
  OK(colxchg_column_part(column, part, NULL, &result, &error));
  expect_tensor(result, NULL, shape, values);
  colxchg_column_release(result);
}

int32_t reason_for(colxchg_column *column, int32_t target, const colxchg_options *options) {
  colxchg_explanation explanation;
  const int64_t allocations = colxchg_counter(COLXCHG_COUNTER_ALLOCATIONS);
  OK(colxchg_column_explain(column, target, options, &explanation, &error));
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_ALLOCATIONS), allocations);
  assert_true(strlen(explanation.message) > 0);
  return explanation.reason;
}

colxchg_column *sliced(colxchg_column *column, int64_t start, int64_t length) {
  colxchg_column *slice = NULL;
  OK(colxchg_column_slice(column, start, length, &slice, &error));
  colxchg_column_release(column);
  return slice;
}
