/* The host's kernels for x86-64 processors with AVX2. */
#include <stddef.h>

#include "copy/host_kernels.h"

#ifdef __x86_64__
#include <immintrin.h>

#include "core/integer.h"

#define AVX2 __attribute__((target("avx2")))

enum {
  PER_LINE = HOST_LINE / HOST_VECTOR,
  /* This many rows may evict each other from the first-level cache between two vectors. */
  CACHE_WAYS = 8
};

AVX2 SPECIALISED __m128i load(const void *from) { return _mm_loadu_si128(from); }

AVX2 SPECIALISED __m256i zip(__m256i a, __m256i b, int word, bool high) {
  switch (word) {
  case 1: return high ? _mm256_unpackhi_epi8(a, b) : _mm256_unpacklo_epi8(a, b);
  case 2: return high ? _mm256_unpackhi_epi16(a, b) : _mm256_unpacklo_epi16(a, b);
  case 4: return high ? _mm256_unpackhi_epi32(a, b) : _mm256_unpacklo_epi32(a, b);
  default: return high ? _mm256_unpackhi_epi64(a, b) : _mm256_unpacklo_epi64(a, b);
  }
}

/* Two square blocks, one above the other and one in each half of the registers, so that no shuffle
 * has to cross the halves. */
AVX2 SPECIALISED void transpose_pair(char *to, const int32_t *columns, int64_t column_count,
                                     const char *from, const int64_t *rows,
                                     struct host_fetch *fetch, const int word) {
  const int side = HOST_VECTOR / word;
  __m256i pair[HOST_VECTOR], zipped[HOST_VECTOR];
  UNROLLED
  for (int i = 0; i < (side + 1) / 2; i++) host_fetch_step(fetch);
  UNROLLED
  for (int i = 0; i < side; i++)
    pair[i] = _mm256_set_m128i(load(from + rows[side + i]), load(from + rows[i]));
  UNROLLED
  for (int round = 0; round < __builtin_ctz(side); round++) {
    UNROLLED
    for (int i = 0; i < side; i++) zipped[i] = zip(pair[i / 2], pair[(i + side) / 2], word, i % 2);
    UNROLLED
    for (int i = 0; i < side; i++) pair[i] = zipped[i];
  }
  UNROLLED
  for (int i = 0; i < side; i++)
    if (i < column_count) _mm256_storeu_si256((void *)(to + columns[i]), pair[i]);
}

/* A whole line of each row, read once and set aside. */
AVX2 SPECIALISED void transpose_lines(char *to, const int32_t *columns, const char *from,
                                      const int64_t *rows, struct host_fetch *fetch,
                                      const int word) {
  const int side = HOST_VECTOR / word;
  __m256i lines[2 * HOST_VECTOR][2];
  int64_t offsets[2 * HOST_VECTOR];
  UNROLLED
  for (int i = 0; i < 2 * side; i++) {
    lines[i][0] = _mm256_loadu_si256((const void *)(from + rows[i]));
    lines[i][1] = _mm256_loadu_si256((const void *)(from + rows[i] + HOST_LINE / 2));
    offsets[i] = i * HOST_LINE;
  }
#pragma GCC unroll 1
  for (int i = 0; i < PER_LINE; i++)
    transpose_pair(to, columns + i * side, side, (char *)lines + i * HOST_VECTOR, offsets, fetch,
                   word);
}

/* The last block of each side moves back to overlap its neighbour. */
AVX2 SPECIALISED void transpose_pairs(const struct host_matrix matrix, struct host_fetch *fetch,
                                      const int word) {
  const int side = HOST_VECTOR / word, line = HOST_LINE / word;
  const int64_t last = larger(matrix.column_count - side, 0);
  for (int64_t next = 0; next < matrix.row_count; next += 2 * side) {
    const int64_t row = smaller(next, matrix.row_count - 2 * side);
    char *to = matrix.to + row * word;
    const int64_t *rows = matrix.rows + row;
    int64_t column = 0;
    for (; 2 * side >= CACHE_WAYS && column + line <= matrix.column_count; column += line)
      transpose_lines(to, matrix.columns + column, matrix.from + column * word, rows, fetch, word);
    if (column == matrix.column_count) continue;
    for (; column < last; column += side)
      transpose_pair(to, matrix.columns + column, side, matrix.from + column * word, rows, fetch,
                     word);
    transpose_pair(to, matrix.columns + last, matrix.column_count, matrix.from + last * word, rows,
                   fetch, word);
  }
}

AVX2 static void transpose(const struct host_matrix *matrix, struct host_fetch *shared) {
  struct host_fetch fetch = *shared;
  switch (matrix->row_count * matrix->word < 2 * HOST_VECTOR ? 0 : matrix->word) {
  case 1: transpose_pairs(*matrix, &fetch, 1); break;
  case 2: transpose_pairs(*matrix, &fetch, 2); break;
  case 4: transpose_pairs(*matrix, &fetch, 4); break;
  case 8: transpose_pairs(*matrix, &fetch, 8); break;
  case 16: transpose_pairs(*matrix, &fetch, 16); break;
  default: host_kernels_portable.transpose(matrix, shared); return;
  }
  shared->next = fetch.next;
}

/* Whether the windows of the vector that starts at `from` lie in the span. */
static inline bool can_load(uintptr_t from, const struct host_shuffle *shuffle,
                            struct host_span span) {
  const intptr_t low = shuffle->windows[0], high = shuffle->windows[shuffle->window_count - 1];
  return (intptr_t)(from - span.begin) + low >= 0 &&
         (intptr_t)(span.end - from) >= high + HOST_VECTOR;
}

/* Moves single bytes at whichever ends of a line have windows outside the span, and leaves the
 * vectors between them in [*first, *end). */
static void trim_line(char *to, const char *from, const struct host_shuffle *shuffle,
                      struct copy_axis line, struct host_span span, int64_t *first, int64_t *end) {
  for (int back = 0; back < 2; back++)
    while (*first < *end) {
      const int64_t step = (back ? *end - 1 : *first) * shuffle->steps;
      if (can_load((uintptr_t)(from + step * line.source), shuffle, span)) break;
      const int64_t bytes = smaller(shuffle->steps, line.extent - step) * shuffle->step_bytes;
      for (int64_t i = 0; i < bytes; i++)
        to[step * shuffle->step_bytes + i] = from[step * line.source + shuffle->offsets[i]];
      back ? --*end : ++*first;
    }
}

AVX2 SPECIALISED void shuffle_vector(char *to, const char *from, const int64_t *windows,
                                     const __m128i *picks, const int count) {
  __m128i bytes = _mm_setzero_si128();
  UNROLLED
  for (int w = 0; w < count; w++) bytes |= _mm_shuffle_epi8(load(from + windows[w]), picks[w]);
  _mm_storeu_si128((void *)to, bytes);
}

AVX2 SPECIALISED void shuffle_windows(char *to, const char *from,
                                      const struct host_shuffle *shuffle, struct copy_axis line,
                                      struct copy_axis lines, struct host_span span,
                                      struct host_fetch *shared, const int count) {
  struct host_fetch fetch = *shared;
  __m128i picks[HOST_MOST_WINDOWS];
  int64_t windows[HOST_MOST_WINDOWS];
  UNROLLED
  for (int w = 0; w < count; w++) {
    picks[w] = load(shuffle->picks[w]);
    windows[w] = shuffle->windows[w];
  }
  const int64_t vectors = divide_up(line.extent, shuffle->steps);
  const int64_t read = shuffle->steps * line.source, written = shuffle->steps * shuffle->step_bytes;
  const uintptr_t along = (uintptr_t)((vectors - 1) * read), start = (uintptr_t)from,
                  across = start + (uintptr_t)((lines.extent - 1) * lines.source);
  const bool inside = can_load(start, shuffle, span) && can_load(start + along, shuffle, span) &&
                      can_load(across, shuffle, span) && can_load(across + along, shuffle, span);
  for (int64_t j = 0; j < lines.extent; j++) {
    char *line_to = to + j * lines.destination;
    const char *line_from = from + j * lines.source;
    int64_t first = 0, end = vectors;
    if (!inside) trim_line(line_to, line_from, shuffle, line, span, &first, &end);
    int64_t v = first;
    for (; v + PER_LINE <= end; v += PER_LINE) {
      host_fetch_step(&fetch);
      UNROLLED
      for (int i = 0; i < PER_LINE; i++)
        shuffle_vector(line_to + (v + i) * written, line_from + (v + i) * read, windows, picks,
                       count);
    }
    for (; v < end; v++)
      shuffle_vector(line_to + v * written, line_from + v * read, windows, picks, count);
    /* The last vector spilled over the single bytes after it. */
    if (end < vectors)
      trim_line(line_to, line_from, shuffle, line, span, &end, &(int64_t){vectors});
  }
  shared->next = fetch.next;
}

AVX2 static void shuffle_lines(char *to, const char *from, const struct host_shuffle *shuffle,
                               struct copy_axis line, struct copy_axis lines, struct host_span span,
                               struct host_fetch *fetch) {
  switch (shuffle->window_count) {
  case 1: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 1); break;
  case 2: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 2); break;
  case 3: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 3); break;
  case 4: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 4); break;
  case 5: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 5); break;
  case 6: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 6); break;
  case 7: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 7); break;
  default: shuffle_windows(to, from, shuffle, line, lines, span, fetch, 8);
  }
}

AVX2 static void stream(char *to, const char *from, int64_t size, struct host_fetch *shared) {
  struct host_fetch fetch = *shared;
  for (int64_t i = 0; i < size; i += HOST_LINE) {
    host_fetch_step(&fetch);
    const __m256i low = _mm256_loadu_si256((const void *)(from + i)),
                  high = _mm256_loadu_si256((const void *)(from + i + sizeof low));
    _mm256_stream_si256((void *)(to + i), low);
    _mm256_stream_si256((void *)(to + i + sizeof low), high);
  }
  shared->next = fetch.next;
}

AVX2 static void repeat(char *to, const char *from, int64_t size) {
  const __m256i low = _mm256_loadu_si256((const void *)from),
                high = _mm256_loadu_si256((const void *)(from + sizeof low));
  for (__m256i *line = (void *)to; (char *)line < to + size; line += 2) {
    _mm256_stream_si256(line, low);
    _mm256_stream_si256(line + 1, high);
  }
}

static void fence(void) { _mm_sfence(); }

const struct host_kernels *host_kernels_avx2(void) {
  static const struct host_kernels kernels = {transpose, shuffle_lines, stream, repeat, fence};
  return __builtin_cpu_supports("avx2") ? &kernels : NULL;
}
#else
const struct host_kernels *host_kernels_avx2(void) { return NULL; }
#endif
