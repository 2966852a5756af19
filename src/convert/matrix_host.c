/* Makes a matrix on the host: runs of each column are converted into a tile that stays in the
 * first cache, and the tile is written in the output's order. */
#include "convert/matrix.h"
#include "core/integer.h"
#include "core/threads.h"

enum {
  /* Longer runs spread the cost of choosing a loop; the tile must fit the cache and the stack. */
  RUN = 512,
  LINE = 64, /* a tile's row is one cache line */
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
#define STREAM(to, value) _mm_stream_si128((__m128i *)(to), (__m128i)(value))
#define END_STREAMS() _mm_sfence()
#define VECTORISED __attribute__((target("avx2")))
#define HAS_VECTORS __builtin_cpu_supports("avx2")
#else
#define STREAM(to, value) (*(quad *)(to) = (value))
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
                            int32_t kind, int32_t target) {
  uint32_t loss = 0;
  /* Most 64-bit integers fit 32 bits, and only those convert to floats many at a time. */
  if (kind == CELL_INT64 && cell_is_float(target) && !beyond_int32(load(from, 0, 8))) {
    uint64_t beyond = 0;
    for (int64_t i = 0; i < count; i++) {
      beyond |= beyond_int32(load(from, i, 8));
      integer_store(to + i * cell_size(target), cell_size(target),
                    cell_of_int32((int32_t)load(from, i, 8), target, &loss));
    }
    if (!beyond) return loss;
    loss = 0;
  }
  for (int64_t i = 0; i < count; i++)
    integer_store(to + i * cell_size(target), cell_size(target),
                  cell_convert(load(from, i, cell_size(kind)), kind, target, &loss));
  return loss;
}

FOLDED uint32_t convert_to(uint8_t *to, const uint8_t *from, int64_t count, int32_t kind,
                           int32_t target) {
#define FROM(constant)                                                                             \
  case constant: return convert_run(to, from, count, constant, target);
  switch (kind) { EACH_CELL_KIND(FROM) }
  return 0;
}

/* The dtypes that models take have loops of their own. */
VECTORISED static uint32_t convert(uint8_t *to, const uint8_t *from, int64_t count, int32_t kind,
                                   int32_t target) {
  switch (target) {
  case CELL_FLOAT16: return convert_to(to, from, count, kind, CELL_FLOAT16);
  case CELL_BFLOAT16: return convert_to(to, from, count, kind, CELL_BFLOAT16);
  case CELL_FLOAT32: return convert_to(to, from, count, kind, CELL_FLOAT32);
  case CELL_FLOAT64: return convert_to(to, from, count, kind, CELL_FLOAT64);
  case CELL_INT64: return convert_to(to, from, count, kind, CELL_INT64);
  case CELL_BOOL: return convert_to(to, from, count, kind, CELL_BOOL);
  default: return convert_to(to, from, count, kind, target);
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

/* A run is too short for the processor to learn that it is wanted. */
FOLDED void prefetch_run(const struct matrix_task *task, int64_t chunk, int32_t column, int64_t row,
                         int64_t count) {
  const struct matrix_source *source =
      &task->sources[chunk * task->field_count + task->columns[column].field];
  if (source->step != 1 || source->kind > CELL_DECIMAL) return;
  const uint8_t *from =
      source->values + (source->first + row - task->starts[chunk]) * source->width;
  for (int64_t byte = 0; byte < count * source->width; byte += LINE)
    __builtin_prefetch(from + byte, 0, 2);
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
    uint32_t loss =
        source->entries
            ? look_up(to, from, count, source, size)
            : convert(to, from, count, (int32_t)smaller(source->kind, CELL_BOOL), task->target);
    if (source->validity) loss |= fill_nulls(source, slot, count, size, to);
    if (!(loss & source->refused)) return;
  }
  matrix_make_cells(task, source, slot, row, column, count, 1, task->target, to);
}

typedef uint32_t quad __attribute__((vector_size(16), aligned(4)));

/* Transposes four rows of four cells of four bytes. Row i goes to `to[i][place]`. */
FOLDED void read_square(quad to[4][4], int64_t place, const uint8_t *from, int64_t pitch) {
  quad a[4], b[4];
  for (int i = 0; i < 4; i++) a[i] = *(const quad *)(from + i * pitch);
  for (int i = 0; i < 2; i++) {
    b[2 * i] = (quad){a[i][0], a[i + 2][0], a[i][1], a[i + 2][1]};
    b[2 * i + 1] = (quad){a[i][2], a[i + 2][2], a[i][3], a[i + 2][3]};
  }
  for (int i = 0; i < 2; i++) {
    to[2 * i][place] = (quad){b[i][0], b[i + 2][0], b[i][1], b[i + 2][1]};
    to[2 * i + 1][place] = (quad){b[i][2], b[i + 2][2], b[i][3], b[i + 2][3]};
  }
}

FOLDED void write_squares(uint8_t *to, int64_t down, const uint8_t *from, int64_t pitch,
                          int64_t count, bool streams) {
  quad lines[4][4];
  for (int64_t i = 0; i < count; i++) {
    read_square(lines, i, from + 4 * i * pitch, pitch);
    for (int row = 0; row < 4 && !streams; row++) ((quad *)(to + row * down))[i] = lines[row][i];
  }
  for (int row = 0; row < 4 && streams; row++)
    for (int64_t i = 0; i < count; i++) STREAM((quad *)(to + row * down) + i, lines[row][i]);
}

FOLDED void write_tile(const struct matrix_task *task, uint8_t *restrict to, const uint8_t *tile,
                       int64_t rows, int64_t width, int32_t size) {
  const int64_t pitch = RUN * size + LINE, down = task->row_stride, across = task->column_stride;
  const int64_t squared = size == 4 && across == 4 ? width / 4 * 4 : 0, even = rows / 4 * 4;
  const bool streams = squared * size == LINE && ((uintptr_t)to | (uintptr_t)down) % LINE == 0 &&
                       (task->end - task->begin) * down >= STREAMED_BYTES;
  for (int64_t row = 0; row < even; row += 4)
    if (streams)
      write_squares(to + row * down, down, tile + row * 4, pitch, 4, true);
    else
      write_squares(to + row * down, down, tile + row * 4, pitch, squared / 4, false);
  for (int64_t row = squared == width ? even : 0; row < rows; row++)
    for (int64_t column = row < even ? squared : 0; column < width; column++)
      integer_store(to + row * down + column * across, size,
                    load(tile + column * pitch, row, size));
}

struct shares {
  const struct matrix_task *task;
  int64_t rows, bands;
};

static void make_share(void *context, int64_t index) {
  const struct shares *shares = context;
  const struct matrix_task *task = shares->task;
  const int32_t size = cell_size(task->target), first = (int32_t)(index % shares->bands) * BAND,
                last = (int32_t)smaller(first + BAND, task->column_count);
  const int64_t top = task->begin + index / shares->bands * shares->rows,
                bottom = smaller(top + shares->rows, task->end);
  const bool direct = task->row_stride == size;
  _Alignas(LINE) uint8_t tile[LINE * (RUN + LINE)];
  for (int64_t row = top, count = 0; row < bottom; row += count) {
    const int64_t chunk = matrix_chunk_of(task, row);
    count = smaller(smaller(bottom, task->starts[chunk + 1]) - row, RUN);
    for (int32_t left = first; left < last; left += LINE / size) {
      const int64_t width = smaller(last - left, LINE / size);
      uint8_t *to =
          task->output + (row - task->begin) * task->row_stride + left * task->column_stride;
      for (int32_t i = 0; i < width; i++) {
        if (left + i + 1 < last) prefetch_run(task, chunk, left + i + 1, row, count);
        make_run(task, chunk, left + i, row, (int32_t)count,
                 direct ? to + i * task->column_stride : tile + i * (RUN * size + LINE));
      }
      if (direct) continue;
      if (size == 4)
        write_tile(task, to, tile, count, width, 4);
      else if (size == 2)
        write_tile(task, to, tile, count, width, 2);
      else
        write_tile(task, to, tile, count, width, size);
    }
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
