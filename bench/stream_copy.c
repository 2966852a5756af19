/* The plain copy that host copies are measured against: a loop of streaming stores, on the
 * library's own pool of threads. */
#include <string.h>

#include "core/threads.h"

enum { PIECE = 1 << 20 };

struct sides {
  char *to;
  const char *from;
};

#ifdef __x86_64__
#include <immintrin.h>

__attribute__((target("avx"))) static void stream_wide(__m256i *to, const __m256i *from) {
  for (size_t i = 0; i < PIECE / sizeof *to; i++) _mm256_stream_si256(to + i, from[i]);
}

static void stream_piece(void *to, const void *from) {
  if (__builtin_cpu_supports("avx"))
    stream_wide(to, from);
  else
    for (size_t i = 0; i < PIECE / sizeof(__m128i); i++)
      _mm_stream_si128((__m128i *)to + i, ((const __m128i *)from)[i]);
  _mm_sfence();
}
#else
/* Arm cores notice a run of whole-line stores, and stream it themselves. */
static void stream_piece(void *to, const void *from) { memcpy(to, from, PIECE); }
#endif

static void copy_piece(void *context, int64_t index) {
  const struct sides *sides = context;
  stream_piece(sides->to + index * PIECE, sides->from + index * PIECE);
}

/* Both sides start on a cache line, and the size is a multiple of 1 MiB. */
void stream_copy(char *to, const char *from, int64_t size) {
  threads_run(size / PIECE, size, copy_piece, &(struct sides){to, from});
}
