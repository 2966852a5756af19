/* Slices and chunks. */
#include "column/slice.h"

#include "core/integer.h"
#include "kernels/buffers.h"

static colxchg_status slice_tensor(struct work *work, const colxchg_column *column, int64_t start,
                                   int64_t length, colxchg_column **out) {
  struct strided view;
  column_strided(column, &view);
  if (view.count && length) view.data += start * view.strides[0] * view.element_size;
  view.count = view.count / column->length * length;
  view.shape[0] = length;
  /* The one row of a 0-D tensor has no axis to shorten. */
  if (view.rank == 0) view.rank = 1;
  if (view.count == 0) strided_make_dense(&view);
  return column_of_tensor(work, &view, column->memory, column->read_only, out);
}

/* The first chunk that ends at `row` or later. */
static int64_t first_reaching(const colxchg_column *column, int64_t row) {
  return run_at((const uint8_t *)column->ends, column->chunk_count, sizeof(int64_t), row - 1);
}

colxchg_status column_slice(struct work *work, colxchg_column *column, int64_t start,
                            int64_t length, colxchg_column **out) {
  *out = column;
  if (length == column->length) return COLXCHG_OK;
  if (!column->type) return slice_tensor(work, column, start, length, out);
  /* An empty slice keeps one empty chunk. */
  const int64_t first = first_reaching(column, start + (length > 0)),
                last = first_reaching(column, start + length);
  struct array **chunks = work_temporary(work, last - first + 1, sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  int64_t count = 0;
  for (int64_t i = first; i <= last; i++) {
    struct array *chunk = column->chunks[i];
    const int64_t begin = column->ends[i] - chunk->length, from = larger(start, begin),
                  taken = smaller(start + length, column->ends[i]) - from;
    if (taken > 0 || length == 0)
      TRY(array_slice(work, chunk, from - begin, taken, &chunks[count++]));
  }
  return column_of_chunks(work, column->type, column->device, count, chunks, out);
}

colxchg_status colxchg_column_slice(colxchg_column *column, int64_t start, int64_t length,
                                    colxchg_column **out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  if (start < 0 || length < 0 || start > column->length || length > column->length - start)
    return FAIL(error, COLXCHG_INVALID,
                "start %" PRId64 " and length %" PRId64
                " leave the column; keep within its %" PRId64 " rows",
                start, length, column->length);
  struct work work;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, NULL, error));
  const colxchg_status status = column_slice(&work, column, start, length, &result);
  return column_deliver(&work, status, result, out);
}

colxchg_status colxchg_column_chunk(colxchg_column *column, int64_t index, colxchg_column **out,
                                    colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  const int64_t count = colxchg_column_chunk_count(column);
  if (index < 0 || index >= count)
    return FAIL(error, COLXCHG_INVALID, "index %" PRId64 " is no chunk; the column has %" PRId64,
                index, count);
  struct work work;
  colxchg_column *result = column;
  TRY(work_begin(&work, NULL, error));
  const colxchg_status status = count == 1 ? COLXCHG_OK
                                           : column_of_chunks(&work, column->type, column->device,
                                                              1, &column->chunks[index], &result);
  return column_deliver(&work, status, result, out);
}
