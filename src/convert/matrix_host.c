/* Makes a matrix on the host: runs of each column are converted into a tile that stays in the
 * first cache, and the tile is written in the output's order. */
#include "convert/matrix.h"
#include "copy/host_kernels.h"
#include "core/integer.h"
#include "core/threads.h"

enum {
  /* Longer runs spread the cost of choosing a loop; the tile must fit the cache and the stack. */
  RUN = 512,
  LINE = HOST_LINE,  /* a tile's row is one cache line */
  BLOCK_ROWS = 32,   /* transposed at once: more spread the cost of a call, and crowd the cache */
  MOST_LINES = 1024, /* fetched ahead: a tile of 8-byte values for a 4-byte matrix */
  /* The part of the matrix that a thread takes at once. Threads that write into the same new huge
   * page wait for each other. */
  LARGEST_SHARE = 2 << 20,
  FEWEST_SHARES = 64,
  /* From this size the output bypasses the caches, which spares reading it first. */
  STREAMED_BYTES = 8 << 20,
  BAND = 256 /* columns, so that a short, wide matrix still has many shares */
};

#ifdef __x86_64__
#include <emmintrin.h>
static inline void stream_line(void *to, const void *from) {
  for (int i = 0; i < LINE / 16; i++)
    _mm_stream_si128((__m128i *)to + i, ((const __m128i *)from)[i]);
}
#define END_STREAMS() _mm_sfence()
#define VECTORISED __attribute__((target("avx2")))
#define HAS_VECTORS __builtin_cpu_supports("avx2")
#else
static inline void stream_line(void *to, const void *from) { memcpy(to, from, LINE); }
#define END_STREAMS()
#define VECTORISED
#define HAS_VECTORS true
#endif

FOLDED uint64_t load(const uint8_t *from, int64_t index, int32_t size) {
  return size == 8   ? ((const uint64_t *)from)[index]
         : size == 4 ? ((const uint32_t *)from)[index]
         : size == 2 ? ((const uint16_t *)from)[index]
                     : from[index];
}

FOLDED uint64_t beyond_int32(uint64_t value) { return (value + (UINT64_C(1) << 31)) >> 32; }

FOLDED uint32_t convert_run(uint8_t *restrict to, const uint8_t *restrict from, int64_t count,
                            int32_t kind, int32_t target, uint32_t watched) {
  uint32_t loss = 0;
  /* Only an infinite result can have been out of range, and that is quicker to see. */
  if (kind == CELL_FLOAT64 && target == CELL_FLOAT32) {
    uint32_t largest = 0;
    for (int64_t i = 0; i < count; i++) {
      const uint32_t cell = float_bits((float)((const double *)from)[i]),
                     rest = cell & FLOAT_MAGNITUDE;
      integer_store(to + i * 4, 4, cell);
      largest = rest > largest ? rest : largest;
    }
    if (largest < FLOAT_INFINITY) return 0;
  }
  /* Most 64-bit integers fit 32 bits, and only those convert to floats many at a time. */
  if (kind == CELL_INT64 && cell_is_float(target) && !beyond_int32(load(from, 0, 8))) {
    uint64_t beyond = 0;
    for (int64_t i = 0; i < count; i++) {
      uint32_t lost = 0;
      beyond |= beyond_int32(load(from, i, 8));
      integer_store(to + i * cell_size(target), cell_size(target),
                    cell_of_int32((int32_t)load(from, i, 8), target, &lost));
      loss |= lost & watched;
    }
    if (!beyond) return loss;
    loss = 0;
  }
  for (int64_t i = 0; i < count; i++) {
    uint32_t lost = 0;
    integer_store(to + i * cell_size(target), cell_size(target),
                  cell_convert(load(from, i, cell_size(kind)), kind, target, &lost));
    loss |= lost & watched;
  }
  return loss;
}

FOLDED uint32_t convert_to(uint8_t *to, const uint8_t *from, int64_t count, int32_t kind,
                           int32_t target, uint32_t watched) {
#define FROM(constant)                                                                             \
  case constant: return convert_run(to, from, count, constant, target, watched);
  switch (kind) { EACH_CELL_KIND(FROM) }
  return 0;
}

/* The dtypes that models take have loops of their own. */
VECTORISED static uint32_t convert(uint8_t *to, const uint8_t *from, int64_t count, int32_t kind,
                                   int32_t target, uint32_t refused) {
  /* Only times refuse LOSS_TIME, so most columns need not look for it. */
  if (target == CELL_FLOAT32 && !(refused & LOSS_TIME))
    return convert_to(to, from, count, kind, CELL_FLOAT32, ~(uint32_t)LOSS_TIME);
  switch (target) {
  case CELL_FLOAT16: return convert_to(to, from, count, kind, CELL_FLOAT16, UINT32_MAX);
  case CELL_BFLOAT16: return convert_to(to, from, count, kind, CELL_BFLOAT16, UINT32_MAX);
  case CELL_FLOAT32: return convert_to(to, from, count, kind, CELL_FLOAT32, UINT32_MAX);
  case CELL_FLOAT64: return convert_to(to, from, count, kind, CELL_FLOAT64, UINT32_MAX);
  case CELL_INT64: return convert_to(to, from, count, kind, CELL_INT64, UINT32_MAX);
  case CELL_BOOL: return convert_to(to, from, count, kind, CELL_BOOL, UINT32_MAX);
  default: return convert_to(to, from, count, kind, target, UINT32_MAX);
  }
}

static uint32_t look_up(uint8_t *restrict to, const uint8_t *from, int64_t count,
                        const struct matrix_source *source, int32_t size) {
  uint32_t loss = 0;
  for (int64_t i = 0; i < count; i++)
    integer_store(
        to + i * size, size,
        matrix_look_up(source->entries, source->entry_count, load(from, i, source->width), &loss));
  return loss;
}

/* The run's values side by side, with a byte for each bit. */
static const uint8_t *line_up(const struct matrix_source *source, int64_t slot, int32_t count,
                              uint8_t *restrict spare) {
  const int32_t width = source->width;
  if (source->kind == CELL_TRUE) return memset(spare, 1, (size_t)count);
  if (source->kind != CELL_BIT && source->step == 1) return source->values + slot * width;
  if (source->kind != CELL_BIT)
    for (int64_t i = 0; i < count; i++)
      integer_store(spare + i * width, width, load(source->values, slot + i * source->step, width));
  else if (source->step == 1)
    for (int32_t i = 0; i < count; i += 8)
      integer_store(spare + i, 8,
                    bits_at(source->values, slot + i, (int32_t)smaller(count - i, 8)) *
                            UINT64_C(0x0101010101010101) &
                        UINT64_C(0x8040201008040201));
  else
    for (int64_t i = 0; i < count; i++) spare[i] = bit_at(source->values, slot + i * source->step);
  return spare;
}

static uint32_t fill_nulls(const struct matrix_source *source, int64_t slot, int32_t count,
                           int32_t size, uint8_t *restrict to) {
  uint32_t loss = 0;
  for (int64_t i = 0, taken = 1; i < count; i += taken) {
    const int64_t at = slot + i * source->step;
    uint64_t nulls = !bit_at(source->validity, at);
    taken = source->step == 1 && at % 8 == 0 && count - i >= 64 ? 64 : 1;
    if (taken == 64) {
      memcpy(&nulls, source->validity + at / 8, sizeof nulls);
      nulls = ~nulls;
    }
    for (; nulls; nulls &= nulls - 1, loss = LOSS_NULL)
      integer_store(to + (i + __builtin_ctzll(nulls)) * size, size, source->fill);
  }
  return loss;
}

/* The fast loops convert what lies beneath nulls too, so a loss only sends the run to the plain
 * loop, which decides. */
static void make_run(const struct matrix_task *task, int64_t chunk, int32_t column, int64_t row,
                     int32_t count, uint8_t *to) {
  const struct matrix_column place = task->columns[column];
  const struct matrix_source *source = &task->sources[chunk * task->field_count + place.field];
  const int64_t slot = source->first + (row - task->starts[chunk]) * source->step + place.lane;
  const int32_t size = cell_size(task->target);
  if (source->is_plain && HAS_VECTORS) {
    uint64_t spare[RUN];
    const uint8_t *from = line_up(source, slot, count, (uint8_t *)spare);
    uint32_t loss = source->entries
                        ? look_up(to, from, count, source, size)
                        : convert(to, from, count, (int32_t)smaller(source->kind, CELL_BOOL),
                                  task->target, source->refused);
    if (source->validity) loss |= fill_nulls(source, slot, count, size, to);
    if (!(loss & source->refused)) return;
  }
  matrix_make_cells(task, source, slot, row, column, count, 1, task->target, to);
}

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
        (uintptr_t)source->values +
        (uintptr_t)((source->first + tile.row - task->starts[tile.chunk]) * source->width);
    const int64_t added = smaller(divide_up(tile.rows * source->width, LINE), MOST_LINES - count);
    for (int64_t i = 0; i < added; i++) lines[count + i] = from + (uintptr_t)(i * LINE);
    count += added;
  }
  const int64_t end = count << HOST_FETCH_SHIFT;
  return (struct host_fetch){lines, 0, end, smaller(divide_up(end, steps), 1 << HOST_FETCH_SHIFT)};
}

static void write_cells(const struct matrix_task *task, uint8_t *restrict to, const uint8_t *cells,
                        struct tile tile, int32_t size) {
  for (int64_t row = 0; row < tile.rows; row++)
    for (int64_t column = 0; column < tile.width; column++)
      integer_store(to + row * task->row_stride + column * task->column_stride, size,
                    load(cells + column * (RUN * size + LINE), row, size));
}

/* Transposes the tile, a block at a time, into rows whose cells are adjacent. */
static void write_rows(const struct matrix_task *task, uint8_t *restrict to, const uint8_t *cells,
                       struct tile tile, int32_t size, struct host_fetch *fetch) {
  const struct host_kernels *kernels = host_kernels_best();
  const int64_t down = task->row_stride, row_size = (int64_t)tile.width * size;
  const bool streams = row_size == LINE && ((uintptr_t)to | (uintptr_t)down) % LINE == 0 &&
                       (task->end - task->begin) * down >= STREAMED_BYTES;
  _Alignas(LINE) char block[(BLOCK_ROWS + 1) * LINE];
  int64_t columns[LINE];
  int32_t rows[BLOCK_ROWS];
  for (int64_t i = 0; i < tile.width; i++) columns[i] = i * (RUN * size + LINE);
  for (int32_t i = 0; i < BLOCK_ROWS; i++) rows[i] = i * (int32_t)row_size;
  for (int64_t row = 0; row < tile.rows; row += BLOCK_ROWS, to += BLOCK_ROWS * down) {
    const int64_t count = smaller(tile.rows - row, BLOCK_ROWS);
    kernels->transpose(&(struct host_matrix){block, (const char *)cells + row * size, columns, rows,
                                             size, tile.width, count},
                       fetch);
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

struct shares {
  const struct matrix_task *task;
  int64_t rows, bands;
};

/* The tile from this corner, which stays in one chunk. It is empty at the bottom. */
static struct tile tile_at(const struct matrix_task *task, int64_t row, int64_t bottom,
                           int32_t left, int32_t right) {
  if (row == bottom) return (struct tile){0};
  const int64_t chunk = matrix_chunk_of(task, row);
  return (struct tile){chunk, row, smaller(smaller(bottom, task->starts[chunk + 1]) - row, RUN),
                       left, (int32_t)smaller(right - left, LINE / cell_size(task->target))};
}

static void make_share(void *context, int64_t index) {
  const struct shares *shares = context;
  const struct matrix_task *task = shares->task;
  const int32_t size = cell_size(task->target), first = (int32_t)(index % shares->bands) * BAND,
                last = (int32_t)smaller(first + BAND, task->column_count);
  const int64_t top = task->begin + index / shares->bands * shares->rows,
                bottom = smaller(top + shares->rows, task->end);
  const bool direct = task->row_stride == size;
  _Alignas(LINE) uint8_t cells[LINE * (RUN + LINE)];
  uintptr_t lines[MOST_LINES];
  for (struct tile tile = tile_at(task, top, bottom, first, last), next; tile.rows; tile = next) {
    next = tile.left + tile.width < last
               ? tile_at(task, tile.row, bottom, tile.left + tile.width, last)
               : tile_at(task, tile.row + tile.rows, bottom, first, last);
    uint8_t *to = task->output + (tile.row - task->begin) * task->row_stride +
                  tile.left * task->column_stride;
    for (int32_t i = 0; i < tile.width; i++)
      make_run(task, tile.chunk, tile.left + i, tile.row, (int32_t)tile.rows,
               direct ? to + i * task->column_stride : cells + i * (RUN * size + LINE));
    if (direct) continue;
    struct host_fetch fetch =
        list_lines(task, next, divide_up(tile.rows * tile.width * size, LINE), lines);
    if (task->column_stride == size)
      write_rows(task, to, cells, tile, size, &fetch);
    else
      write_cells(task, to, cells, tile, size);
  }
  END_STREAMS();
}

void matrix_run_on_host(const struct matrix_task *task) {
  const int64_t rows = task->end - task->begin, size = cell_size(task->target),
                wanted = smaller(LARGEST_SHARE / (smaller(task->column_count, BAND) * size),
                                 rows / FEWEST_SHARES);
  struct shares shares = {task, round_up(larger(wanted, 1), RUN),
                          divide_up(task->column_count, BAND)};
  threads_run(divide_up(rows, shares.rows) * shares.bands,
              rows * task->column_count * (size + (int64_t)sizeof(float)), make_share, &shares);
}
