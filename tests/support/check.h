/* What every C test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <colxchg/colxchg.h>
#include <dlpack/dlpack.h>

#include "gpu.h"
#include "usm.h"

/* The error that every call in a test passes. */
extern colxchg_error error;

/* CMocka 2 deprecates this for a name that CMocka 1 lacks. */
#undef assert_in_range
#define assert_in_range(value, low, high)                                                          \
  do {                                                                                             \
    const int64_t value_ = (value);                                                                \
    if (value_ < (low) || value_ > (high)) fail_msg("%s is %lld", #value, (long long)value_);      \
  } while (0)

#define TEST(name) static void name(void **state __attribute__((unused)))

/* CMocka's failures do not return, but do not say so. */
#define OK(call)                                                                                   \
  do {                                                                                             \
    const colxchg_status status_ = (call);                                                         \
    if (status_ != COLXCHG_OK) {                                                                   \
      fail_msg("%s: %s", colxchg_status_name(status_), error.message);                             \
      abort();                                                                                     \
    }                                                                                              \
  } while (0)

/* The call must fail with this status, and its message must contain `words`. */
#define REFUSED(call, status, words)                                                               \
  do {                                                                                             \
    error.message[0] = 0;                                                                          \
    assert_string_equal(colxchg_status_name(call), colxchg_status_name(status));                   \
    if (!strstr(error.message, words))                                                             \
      fail_msg("\"%s\" does not mention \"%s\"", error.message, words);                            \
  } while (0)

#define NEEDS(condition)                                                                           \
  do {                                                                                             \
    if (!(condition)) {                                                                            \
      skip();                                                                                      \
      return;                                                                                      \
    }                                                                                              \
  } while (0)
#define NEEDS_GPU() NEEDS(gpu_exists())
#define NEEDS_ONEAPI() NEEDS(usm_exists())

#define OPTIONS(...) (&(colxchg_options){.size = sizeof(colxchg_options), __VA_ARGS__})
#define LIST(...) ((int64_t[]){__VA_ARGS__})

#define CPU ((colxchg_device){COLXCHG_DEVICE_CPU, 0})
#define CUDA ((colxchg_device){COLXCHG_DEVICE_CUDA, 0})
#define PINNED ((colxchg_device){COLXCHG_DEVICE_CUDA_HOST, 0})
#define MANAGED ((colxchg_device){COLXCHG_DEVICE_CUDA_MANAGED, 0})
#define ONEAPI ((colxchg_device){COLXCHG_DEVICE_ONEAPI, 0})
#define ROCM ((colxchg_device){ARROW_DEVICE_ROCM, 1})

#define INT32 ((colxchg_dtype){COLXCHG_DTYPE_INT, 32, 1})
#define BYTES(count) ((colxchg_dtype){COLXCHG_DTYPE_UINT, 8, (uint16_t)(count)})

/* Seeded, so that a failure repeats. */
void random_seed(uint64_t seed);
int64_t random_below(int64_t bound);
void random_fill(void *data, size_t size);

/* The one plain copier, in host memory, that every fast path must equal. The views do not overlap.
 */
void reference_copy(const colxchg_view *dst, const colxchg_view *src);
