/* Makes a matrix on the host: runs of each column are converted into a tile that stays in the
 * first cache, and the tile is written in the output's order. */
#include "copy/host_kernels.h"
#include "core/integer.h"
#include "matrix/matrix.h"

enum {
  LINE = HOST_LINE,  /* a tile's row is one cache line */
  BLOCK_ROWS = 32,   /* transposed at once: more spread the cost of a call, and crowd the cache */
  MOST_LINES = 1024, /* fetched ahead: a tile of 8-byte values for a 4-byte matrix */
  /* The part of the matrix that a thread takes at once. Threads that write into the same new huge
   * page wait for each other. */
  LARGEST_SHARE = 2 << 20,
  FEWEST_SHARES = 64,
  /* From this size the output bypasses the caches, which spares reading it first. */
  STREAMED_BYTES = 8 << 20,
  /* Below this size it stays in them: nothing is fetched ahead, and tiles go straight into place.
   */
  CACHED_BYTES = 1 << 20,
  BAND = 256 /* columns, so that a short, wide matrix still has many shares */
};

#ifdef __x86_64__
#include <emmintrin.h>
static inline void stream_line(void *to, const void *from) {
  for (int i = 0; i < LINE / 16; i++)
    _mm_stream_si128((__m128i *)to + i, ((const __m128i *)from)[i]);
}
#define END_STREAMS() _mm_sfence()
#else
static inline void stream_line(void *to, const void *from) { memcpy(to, from, LINE); }
#define END_STREAMS()
#endif

/* Some rows of up to a cache line of columns. */
struct tile {
  int64_t chunk, row, rows;
  int32_t left, width;
};

/* A run is too short for the processor to learn that it is wanted, so the lines of the next tile
 * are fetched, a few at a time, while this one is written. */
static struct host_fetch list_lines(const struct matrix_task *task, struct tile tile, int64_t steps,
                                    uintptr_t *lines) {
  int64_t count = 0;
  for (int32_t column = tile.left; column < tile.left + tile.width; column++) {
    const struct matrix_source *source =
        &task->sources[tile.chunk * task->field_count + task->columns[column].field];
    if (source->step != 1 || source->kind > CELL_DECIMAL) continue;
    const uintptr_t from =
        (uintptr_t)source->values + (uintptr_t)((source->first + task->columns[column].lane +
                                                 tile.row - task->starts[tile.chunk]) *
                                                source->width);
    const int64_t added = smaller(divide_up(tile.rows * source->width, LINE), MOST_LINES - count);
    for (int64_t i = 0; i < added; i++) lines[count + i] = from + (uintptr_t)(i * LINE);
    count += added;
  }
  const int64_t end = count << HOST_FETCH_SHIFT;
  return (struct host_fetch){lines, 0, end, smaller(divide_up(end, steps), 1 << HOST_FETCH_SHIFT)};
}

static bool is_cached(const struct matrix_task *task) {
  return (task->end - task->begin) * magnitude(task->row_stride) < CACHED_BYTES;
}

static void write_cells(const struct matrix_task *task, uint8_t *restrict to, const uint8_t *cells,
                        struct tile tile, int32_t size) {
  for (int64_t row = 0; row < tile.rows; row++)
    for (int64_t column = 0; column < tile.width; column++)
      integer_store(to + row * task->row_stride + column * task->column_stride, size,
                    unsigned_at(cells + column * (MATRIX_RUN * size + LINE), row, size));
}

/* Transposes the tile, a block at a time, into rows whose cells are adjacent. */
static void write_rows(const struct matrix_task *task, uint8_t *restrict to, const uint8_t *cells,
                       struct tile tile, int32_t size, struct host_fetch *fetch) {
  const struct host_kernels *kernels = host_kernels_best();
  const int64_t down = task->row_stride, row_size = (int64_t)tile.width * size;
  const bool streams = row_size == LINE && ((uintptr_t)to | (uintptr_t)down) % LINE == 0 &&
                       (task->end - task->begin) * down >= STREAMED_BYTES;
  const bool in_place = row_size == LINE && is_cached(task);
  _Alignas(LINE) char block[(BLOCK_ROWS + 1) * LINE];
  int64_t columns[LINE];
  int32_t rows[BLOCK_ROWS];
  for (int64_t i = 0; i < tile.width; i++) columns[i] = i * (MATRIX_RUN * size + LINE);
  for (int32_t i = 0; i < BLOCK_ROWS; i++) rows[i] = i * (int32_t)(in_place ? down : row_size);
  for (int64_t row = 0; row < tile.rows; row += BLOCK_ROWS, to += BLOCK_ROWS * down) {
    const int64_t count = smaller(tile.rows - row, BLOCK_ROWS);
    kernels->transpose(&(struct host_matrix){in_place ? (char *)to : block,
                                             (const char *)cells + row * size, columns, rows, size,
                                             tile.width, count},
                       fetch);
    if (in_place) continue;
    if (streams)
      for (int64_t i = 0; i < count; i++) stream_line(to + i * down, block + i * LINE);
    else if (down == row_size)
      memcpy(to, block, (size_t)(count * row_size));
    else if (row_size == LINE)
      for (int64_t i = 0; i < count; i++) memcpy(to + i * down, block + i * LINE, LINE);
    else
      for (int64_t i = 0; i < count; i++)
        memcpy(to + i * down, block + i * row_size, (size_t)row_size);
  }
}

/* The tile from this corner, which stays in one chunk. It is empty at the bottom. */
static struct tile tile_at(const struct matrix_task *task, int64_t row, int64_t bottom,
                           int32_t left, int32_t right) {
  if (row == bottom) return (struct tile){0};
  const int64_t chunk = matrix_chunk_of(task, row);
  return (struct tile){chunk, row,
                       smaller(smaller(bottom, task->starts[chunk + 1]) - row, MATRIX_RUN), left,
                       (int32_t)smaller(right - left, LINE / cell_size(task->target))};
}

static void make_share(void *context, int64_t index) {
  const struct matrix_shares *shares = context;
  const struct matrix_task *task = shares->task;
  const int32_t size = cell_size(task->target), first = (int32_t)(index % shares->bands) * BAND,
                last = (int32_t)smaller(first + BAND, task->column_count);
  const int64_t top = task->begin + index / shares->bands * shares->rows,
                bottom = smaller(top + shares->rows, task->end);
  const bool direct = task->row_stride == size;
  _Alignas(LINE) uint8_t cells[LINE * (MATRIX_RUN + LINE)];
  uintptr_t lines[MOST_LINES];
  for (struct tile tile = tile_at(task, top, bottom, first, last), next; tile.rows; tile = next) {
    next = tile.left + tile.width < last
               ? tile_at(task, tile.row, bottom, tile.left + tile.width, last)
               : tile_at(task, tile.row + tile.rows, bottom, first, last);
    uint8_t *to = task->output + (tile.row - task->begin) * task->row_stride +
                  tile.left * task->column_stride;
    for (int32_t i = 0; i < tile.width; i++)
      matrix_make_run(task, tile.chunk, tile.left + i, tile.row, (int32_t)tile.rows,
                      direct ? to + i * task->column_stride
                             : cells + i * (MATRIX_RUN * size + LINE));
    if (direct) continue;
    struct host_fetch fetch = list_lines(task, is_cached(task) ? (struct tile){0} : next,
                                         divide_up(tile.rows * tile.width * size, LINE), lines);
    if (task->column_stride == size)
      write_rows(task, to, cells, tile, size, &fetch);
    else
      write_cells(task, to, cells, tile, size);
  }
  END_STREAMS();
}

void matrix_divide_for_host(const struct matrix_task *task, struct matrix_shares *shares,
                            struct program *program) {
  const int64_t rows = task->end - task->begin, size = cell_size(task->target),
                wanted = smaller(LARGEST_SHARE / (smaller(task->column_count, BAND) * size),
                                 rows / FEWEST_SHARES);
  *shares = (struct matrix_shares){task, round_up(larger(wanted, 1), MATRIX_RUN),
                                   divide_up(task->column_count, BAND)};
  program->host.block = make_share;
  program->host.context = shares;
  program->host.blocks = divide_up(rows, shares->rows) * shares->bands;
  program->host.bytes = rows * task->column_count * (size + (int64_t)sizeof(float));
}
