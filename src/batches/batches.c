/* Makes the handle from a source and its options. */
#include "batches/budget.h"
#include "convert/to_arrow.h"
#include "core/hash.h"
#include "core/integer.h"
#include "core/options.h"
#include "stream/ahead.h"

#define DEFAULT_MEMORY ((int64_t)COLXCHG_BATCH_DEFAULT_MIB << 20)
/* Products of two such numbers cannot overflow. */
#define LARGEST_COUNT INT32_MAX
#define LARGEST_MEMORY (INT64_C(1) << 50)
enum { MOST_THREADS = 256 };

static colxchg_status read_options(const colxchg_batch_options *given, colxchg_batch_options *out,
                                   colxchg_error *error) {
  TRY(options_copy(given, BATCH_OPTIONS_FIRST_SIZE, sizeof *out, "colxchg_batch_options", out,
                   error));
  if (!out->world_size) out->world_size = 1;
  if (!out->memory) out->memory = DEFAULT_MEMORY;
  out->shuffle = out->shuffle != 0;
  out->drop_last = out->drop_last != 0;
  TRY(batches_check_range("batch_size", out->batch_size, 1, LARGEST_COUNT, error));
  TRY(batches_check_range("world_size", out->world_size, 1, LARGEST_COUNT, error));
  TRY(batches_check_range("rank", out->rank, 0, out->world_size - 1, error));
  out->memory = smaller(out->memory, LARGEST_MEMORY);
  return batches_check_range("memory", out->memory, 1, LARGEST_MEMORY, error);
}

static colxchg_status read_source(const colxchg_source *given, colxchg_source *out,
                                  colxchg_error *error) {
  TRY(options_copy(given, SOURCE_FIRST_SIZE, sizeof *out, "colxchg_source", out, error));
  if (!out->table == !out->open)
    return FAIL(error, COLXCHG_INVALID, "set either source.table or source.open");
  if (out->table)
    *out = (colxchg_source){.table = out->table, .context = out->context, .release = out->release};
  TRY(batches_check_range("source.block_count", out->block_count, 0, LARGEST_COUNT, error));
  TRY(batches_check_range("source.thread_count", out->thread_count, 0, INT32_MAX, error));
  TRY(batches_check_range("source.row_bytes", out->row_bytes, 0, SIZE_LIMIT, error));
  out->thread_count =
      (int32_t)smaller(larger(out->thread_count, 1), smaller(out->block_count, MOST_THREADS));
  return COLXCHG_OK;
}

static colxchg_status count_rows(colxchg_batches *batches, colxchg_error *error) {
  const colxchg_source *source = &batches->source;
  struct order *order = &batches->order;
  order->block_count = source->block_count;
  order->block_rows = batches->block_rows;
  order->rows = source->table                                ? source->table->length
                : source->block_count && !source->block_rows ? UNKNOWN
                                                             : 0;
  uint64_t digest = hash_bytes(HASH_SEED, &source->block_count, sizeof source->block_count);
  for (int64_t i = 0; source->block_rows && i < source->block_count; i++) {
    const int64_t rows = batches->block_rows[i] = source->block_rows[i];
    TRY(batches_check_range("a block's number of rows", rows, 0, SIZE_LIMIT - 1 - order->rows,
                            error));
    order->rows += rows;
    digest = hash_bytes(digest, &rows, sizeof rows);
  }
  /* Any reader of JSON holds 48 bits exactly. */
  batches->block_digest = source->table ? 0 : digest >> 16;
  return order_divide(order, error);
}

static colxchg_status prepare(struct work *work, colxchg_batches *batches,
                              colxchg_column **out_table) {
  colxchg_options later = work->options;
  colxchg_column *sample = batches->source.table ? batches->source.table : batches->source.sample;
  later.stream = NULL;
  TRY(lasting_options_read(&later, &batches->lasting, work->error));
  TRY(count_rows(batches, work->error));
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "batches are copies of their source's rows"));
  if (later.device.type) TRY(ahead_check_device(later.device, work->error));
  if (!sample && batches->source.block_count > 1 && batches->order.options.world_size > 1)
    return FAIL(work->error, COLXCHG_INVALID,
                "ranks read different blocks, and would measure different rows; set source.sample");
  if (!sample) return COLXCHG_OK;
  TRY(column_to_arrow(work, sample, sample->device, MAY_SHARE, &sample));
  TRY(batches_project(work, batches, &sample));
  if (batches->source.table) *out_table = sample;
  return budget_window_rows(work, batches, sample, batches->order.rows != UNKNOWN,
                            &batches->order.window_rows);
}

colxchg_status colxchg_batches_new(const colxchg_source *source, colxchg_encoder *encoder,
                                   const colxchg_batch_options *batch,
                                   const colxchg_options *options, colxchg_batches **out,
                                   colxchg_error *error) {
  REQUIRE(error, source);
  REQUIRE(error, batch);
  REQUIRE(error, out);
  colxchg_source own;
  colxchg_column *table = NULL;
  struct work work;
  TRY(read_source(source, &own, error));
  colxchg_batches *batches = heap_allocate(
      sizeof *batches + (own.block_rows ? (size_t)own.block_count * sizeof(int64_t) : 0), error);
  if (!batches) return COLXCHG_OUT_OF_MEMORY;
  batches->references = 1;
  batches->source = own;
  batches->encoder = encoder;
  colxchg_status status = read_options(batch, &batches->order.options, error);
  if (!status) status = work_begin(&work, options, error);
  if (!status) {
    status = prepare(&work, batches, &table);
    status = column_deliver(&work, status, table, &batches->source.table);
  }
  if (status) return heap_free(batches), status;
  colxchg_encoder_retain(encoder);
  *out = batches;
  return COLXCHG_OK;
}

int64_t colxchg_batches_count(const colxchg_batches *batches) {
  return batches ? batches->order.steps : 0;
}

void colxchg_batches_release(colxchg_batches *batches) {
  if (!batches || !reference_drop(&batches->references)) return;
  window_release(batches->resident);
  colxchg_column_release(batches->source.table);
  colxchg_encoder_release(batches->encoder);
  if (batches->source.release) batches->source.release(batches->source.context);
  heap_free(batches);
}
