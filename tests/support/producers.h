/* Producers of DLPack tensors and Arrow arrays on any device. Each buffer is an allocation of its
 * exact size, so that the sanitizers see any access past it. */
#pragma once

#include "check.h"

/* The deleters and root release callbacks that have run. */
extern _Atomic int releases;

struct bytes {
  const void *data;
  size_t size;
};

#define OF(type, ...) ((struct bytes){(type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})})
#define I8(...) OF(int8_t, __VA_ARGS__)
#define U8(...) OF(uint8_t, __VA_ARGS__)
#define I32(...) OF(int32_t, __VA_ARGS__)
#define I64(...) OF(int64_t, __VA_ARGS__)
#define TEXT(literal) ((struct bytes){literal, sizeof(literal) - 1})
#define NONE ((struct bytes){NULL, 0})

/* The int32 values 0, 1, 2 and so on; at most 1024. */
struct bytes counting(int count);

/* A tensor over a copy of `bytes`. The view's `data` is ignored; its shape and strides are
 * borrowed. */
DLManagedTensorVersioned *tensor_of(colxchg_view view, struct bytes bytes);
colxchg_column *column_of_view(colxchg_view view, struct bytes bytes);
/* A tensor of int32 over counting values. */
colxchg_column *ints(colxchg_device device, int32_t rank, const int64_t *shape,
                     const int64_t *strides);

enum { MOST_BUFFERS = 5, MOST_CHILDREN = 3 };

struct node {
  const char *format;
  int64_t length;
  int64_t n_buffers;
  struct bytes buffers[MOST_BUFFERS];
  const struct node *children[MOST_CHILDREN];
  const struct node *dictionary;
  const char *name, *extension, *settings;
  int64_t offset, null_count, flags;
};

#define NODE(...) (&(struct node){__VA_ARGS__})
#define INTS(count) NODE("i", count, 2, {NONE, counting(count)})
/* Two rows of 24 values, with this metadata. */
#define TENSOR(json)                                                                               \
  NODE("+w:24", 2, 1, {NONE}, {INTS(48)}, .extension = "arrow.fixed_shape_tensor",                 \
       .settings = (json))

#define NEVER OPTIONS(.copy = COLXCHG_COPY_NEVER)
#define FILL(value) OPTIONS(.fill = &(colxchg_scalar){COLXCHG_SCALAR_INT, .integer = (value)})

/* Either output may be NULL. */
void arrow_of(const struct node *node, colxchg_device device, struct ArrowSchema *schema,
              struct ArrowDeviceArray *array);
colxchg_column *column_of_node(const struct node *node, colxchg_device device);

/* The column's tensor form must have this shape and, in row-major order, these bytes. */
void expect_tensor(colxchg_column *column, const colxchg_options *options, struct bytes shape,
                   struct bytes values);
/* The same for one of its parts. */
void expect_part(colxchg_column *column, int32_t part, struct bytes shape, struct bytes values);
/* Both release the column. */
void expect_and_release(colxchg_column *column, const colxchg_options *options, struct bytes shape,
                        struct bytes values);
void expect_no_tensor(colxchg_column *column, const colxchg_options *options, colxchg_status status,
                      const char *words);
/* The COLXCHG_REASON_ of an export. */
int32_t reason_for(colxchg_column *column, int32_t target, const colxchg_options *options);
/* Releases the column, and gives a slice of it. */
colxchg_column *sliced(colxchg_column *column, int64_t start, int64_t length);

/* Defines tests that run the body with `device` set: to the CPU, and to CUDA. */
#define TEST_ON_HOST_AND_GPU(name)                                                                 \
  static void name(colxchg_device device);                                                         \
  TEST(name##_on_the_host) { name(CPU); }                                                          \
  TEST(name##_on_the_gpu) {                                                                        \
    NEEDS_GPU();                                                                                   \
    name(CUDA);                                                                                    \
    OK(colxchg_trim(&error));                                                                      \
  }                                                                                                \
  static void name(colxchg_device device)
#define ON_HOST_AND_GPU(name)                                                                      \
  cmocka_unit_test(name##_on_the_host), cmocka_unit_test(name##_on_the_gpu)

/* The same, and also to oneAPI with each kind of USM. */
#define TEST_ON_BOTH(name)                                                                         \
  static void name(colxchg_device device);                                                         \
  TEST(name##_on_oneapi) {                                                                         \
    NEEDS_ONEAPI();                                                                                \
    for (int kind = 0; kind < USM_KINDS; kind++) {                                                 \
      producers_usm = usm_kinds[kind];                                                             \
      name(ONEAPI);                                                                                \
    }                                                                                              \
  }                                                                                                \
  TEST_ON_HOST_AND_GPU(name)
#define BOTH(name) ON_HOST_AND_GPU(name), cmocka_unit_test(name##_on_oneapi)
