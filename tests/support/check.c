/* Random numbers and the reference copier. */
#include "check.h"

colxchg_error error;
static uint64_t random_state;

/* CUDA maps memory where ASan would otherwise guard it. LeakSanitizer guesses the bounds of a
 * loaded library's thread-local storage from its address, and crashes when the guess is wrong. */
const char *__asan_default_options(void) {
  return "protect_shadow_gap=0:allocator_may_return_null=1:intercept_tls_get_addr=0";
}
const char *__lsan_default_suppressions(void) {
  return "leak:libnvrtc\nleak:libcuda.so\nleak:libintelocl\n";
}

void random_seed(uint64_t seed) { random_state = seed; }

static uint64_t random_bits(void) {
  uint64_t bits = random_state += UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
  return bits ^ bits >> 31;
}

int64_t random_below(int64_t bound) {
  return bound > 1 ? (int64_t)(random_bits() % (uint64_t)bound) : 0;
}

void random_fill(void *data, size_t size) {
  for (size_t at = 0; at < size; at += 8) {
    const uint64_t bits = random_bits();
    if (size - at >= 8)
      memcpy((char *)data + at, &bits, 8);
    else
      memcpy((char *)data + at, &bits, size - at);
  }
}

static void copy_from_axis(char *to, const char *from, const colxchg_view *dst,
                           const colxchg_view *src, int axis) {
  const int64_t size = (int64_t)src->dtype.bits * src->dtype.lanes / 8;
  if (axis == src->ndim) {
    for (int64_t i = 0; i < size; i++) to[i] = from[i];
    return;
  }
  for (int64_t i = 0; i < src->shape[axis]; i++)
    copy_from_axis(to + i * dst->strides[axis] * size, from + i * src->strides[axis] * size, dst,
                   src, axis + 1);
}

void reference_copy(const colxchg_view *dst, const colxchg_view *src) {
  copy_from_axis((char *)dst->data + dst->byte_offset, (const char *)src->data + src->byte_offset,
                 dst, src, 0);
}
