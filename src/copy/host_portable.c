/* The host's kernels for any processor, in the compiler's own 16-byte vectors. */
#include <string.h>

#include "copy/host_kernels.h"
#include "core/integer.h"

typedef uint8_t vector __attribute__((vector_size(HOST_VECTOR)));

/* A word of `piece` to twice `piece` bytes is two moves that overlap. */
SPECIALISED void move_word(char *to, const char *from, int64_t word, int64_t piece,
                           struct host_fetch *fetch) {
  if (piece == HOST_LINE)
    for (int64_t i = 0; i < word - piece; i += piece) {
      host_fetch_step(fetch);
      memcpy(to + i, from + i, (size_t)piece);
    }
  else if (word != piece)
    memcpy(to, from, (size_t)piece);
  if (2 * piece >= HOST_LINE) host_fetch_step(fetch);
  memcpy(to + word - piece, from + word - piece, (size_t)piece);
}

SPECIALISED void move_lines(char *to, const char *from, int64_t word, int64_t piece,
                            struct copy_axis line, struct copy_axis lines,
                            struct host_fetch *fetch) {
  for (int64_t j = 0; j < lines.extent; j++) {
    char *line_to = to + j * lines.destination;
    const char *line_from = from + j * lines.source;
#pragma GCC unroll 4
    for (int64_t i = 0; i < line.extent; i++)
      move_word(line_to + i * line.destination, line_from + i * line.source, word, piece, fetch);
  }
}

SPECIALISED void move_by(char *to, const char *from, int64_t word, int64_t piece,
                         struct copy_axis line, struct copy_axis lines, struct host_fetch *fetch) {
  if (word == piece)
    move_lines(to, from, piece, piece, line, lines, fetch);
  else
    move_lines(to, from, word, piece, line, lines, fetch);
}

void host_move_words(char *to, const char *from, int64_t word, struct copy_axis line,
                     struct copy_axis lines, struct host_fetch *shared) {
  struct host_fetch fetch = *shared;
  switch (63 - __builtin_clzll((uint64_t)word)) {
  case 0: move_lines(to, from, 1, 1, line, lines, &fetch); break;
  case 1: move_by(to, from, word, 2, line, lines, &fetch); break;
  case 2: move_by(to, from, word, 4, line, lines, &fetch); break;
  case 3: move_by(to, from, word, 8, line, lines, &fetch); break;
  case 4: move_by(to, from, word, 16, line, lines, &fetch); break;
  case 5: move_by(to, from, word, 32, line, lines, &fetch); break;
  default: move_lines(to, from, word, HOST_LINE, line, lines, &fetch);
  }
  shared->next = fetch.next;
}

/* Interleaves the words of the halves of two vectors that start at byte `half`. */
#define PICK(i, word, half)                                                                        \
  ((half) + (i) / (2 * (word)) * (word) + (i) % (word) + (i) / (word) % 2 * 16)
#define PICK4(i, ...)                                                                              \
  PICK(i, __VA_ARGS__), PICK(i + 1, __VA_ARGS__), PICK(i + 2, __VA_ARGS__), PICK(i + 3, __VA_ARGS__)
#define ZIP(a, b, ...)                                                                             \
  __builtin_shufflevector(a, b, PICK4(0, __VA_ARGS__), PICK4(4, __VA_ARGS__),                      \
                          PICK4(8, __VA_ARGS__), PICK4(12, __VA_ARGS__))

SPECIALISED vector zip(vector a, vector b, int word, bool high) {
  switch (word) {
  case 1: return high ? ZIP(a, b, 1, 8) : ZIP(a, b, 1, 0);
  case 2: return high ? ZIP(a, b, 2, 8) : ZIP(a, b, 2, 0);
  case 4: return high ? ZIP(a, b, 4, 8) : ZIP(a, b, 4, 0);
  default: return high ? ZIP(a, b, 8, 8) : ZIP(a, b, 8, 0);
  }
}

/* The last block of each side moves back to overlap its neighbour, so there is no edge code. */
SPECIALISED void transpose_words(const struct host_matrix matrix, struct host_fetch *fetch,
                                 const int word) {
  const int side = HOST_VECTOR / word;
  for (int64_t next_row = 0; next_row < matrix.row_count; next_row += side) {
    const int64_t row = larger(smaller(next_row, matrix.row_count - side), 0);
    const char *from[HOST_VECTOR];
    UNROLLED
    for (int i = 0; i < side; i++)
      from[i] = matrix.from + matrix.rows[smaller(row + i, matrix.row_count - 1)];
    for (int64_t next_column = 0; next_column < matrix.column_count; next_column += side) {
      const int64_t column = larger(smaller(next_column, matrix.column_count - side), 0);
      vector block[HOST_VECTOR], zipped[HOST_VECTOR];
      UNROLLED
      for (int i = 0; i < side * HOST_VECTOR / HOST_LINE; i++) host_fetch_step(fetch);
      UNROLLED
      for (int i = 0; i < side; i++) memcpy(&block[i], from[i] + column * word, HOST_VECTOR);
      UNROLLED
      for (int round = 0; round < __builtin_ctz(side); round++) {
        UNROLLED
        for (int i = 0; i < side; i++)
          zipped[i] = zip(block[i / 2], block[(i + side) / 2], word, i % 2);
        UNROLLED
        for (int i = 0; i < side; i++) block[i] = zipped[i];
      }
      UNROLLED
      for (int i = 0; i < side; i++)
        if (i < matrix.column_count)
          memcpy(matrix.to + matrix.columns[column + i] + row * word, &block[i], HOST_VECTOR);
    }
  }
}

static void transpose(const struct host_matrix *matrix, struct host_fetch *shared) {
  struct host_fetch fetch = *shared;
  switch (matrix->word) {
  case 1: transpose_words(*matrix, &fetch, 1); break;
  case 2: transpose_words(*matrix, &fetch, 2); break;
  case 4: transpose_words(*matrix, &fetch, 4); break;
  case 8: transpose_words(*matrix, &fetch, 8); break;
  default: transpose_words(*matrix, &fetch, 16);
  }
  shared->next = fetch.next;
}

/* Arm cores notice a run of whole-line stores, and stream it themselves. */
static void stream(char *to, const char *from, int64_t size, struct host_fetch *fetch) {
  int64_t done = 0;
  for (; done < size && fetch->next < fetch->end; done += HOST_LINE) {
    host_fetch_step(fetch);
    memcpy(to + done, from + done, HOST_LINE);
  }
  if (done < size) memcpy(to + done, from + done, (size_t)(size - done));
}

static void repeat(char *to, const char *from, int64_t size) {
  char line[HOST_LINE];
  memcpy(line, from, sizeof line);
  for (int64_t done = 0; done < size; done += HOST_LINE) memcpy(to + done, line, sizeof line);
}

static void fence(void) {}

const struct host_kernels host_kernels_portable = {transpose, NULL, stream, repeat, fence};
