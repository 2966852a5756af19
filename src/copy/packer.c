/* Lays out new Arrow buffers in one allocation, and fills it. */
#include "copy/packer.h"

#include "copy/host_copy.h"
#include "copy/staging.h"
#include "copy/usm_copy.h"
#include "core/integer.h"
#include "core/threads.h"
#include "jit/kernel.h"

/* Packing scattered pieces is slower than a plain copy, and so worth more threads. */
enum { COST_PER_BYTE = 4 };

struct buffer {
  const void **slot;
  int64_t start;
};

static void drop_packer(void *object) {
  struct packer *packer = object;
  vector_free(&packer->segments);
  vector_free(&packer->tables);
  vector_free(&packer->buffers);
  heap_free(packer);
}

colxchg_status packer_new(struct work *work, struct packer **out) {
  *out = heap_allocate(sizeof **out, work->error);
  if (!*out) return COLXCHG_OUT_OF_MEMORY;
  (*out)->work = work;
  return work_keep(work, *out, drop_packer);
}

colxchg_status packer_start(struct packer *packer, const void **slot) {
  struct buffer *buffer = vector_grow(&packer->buffers, sizeof *buffer, 1, packer->work->error);
  if (!buffer) return COLXCHG_OUT_OF_MEMORY;
  packer->size = round_up(packer->size, BLOCK_ALIGNMENT);
  packer->spare_bits = 0;
  *buffer = (struct buffer){slot, packer->size};
  return COLXCHG_OK;
}

static colxchg_status append(struct packer *packer, struct pack_segment segment, int64_t count,
                             int64_t width) {
  if (!multiply_within_limit(count, width, &segment.size) ||
      packer->size + segment.size >= SIZE_LIMIT)
    return FAIL(packer->work->error, COLXCHG_INVALID,
                "the column's lengths or offsets add up to over 2^60 bytes; validate it");
  struct pack_segment *slot =
      vector_grow(&packer->segments, sizeof segment, 1, packer->work->error);
  if (!slot) return COLXCHG_OUT_OF_MEMORY;
  segment.start = packer->size;
  packer->size += segment.size;
  *slot = segment;
  return COLXCHG_OK;
}

colxchg_status packer_share_table(struct packer *packer, const void *table, size_t size,
                                  int64_t *out) {
  return vector_append(&packer->tables, table, size, out, packer->work->error);
}

colxchg_status packer_add(struct packer *packer, struct pack_segment segment, int64_t count,
                          const void *table, size_t table_size) {
  if (count == 0) return COLXCHG_OK;
  if (table) TRY(packer_share_table(packer, table, table_size, &segment.table));
  return append(packer, segment, count, segment.width);
}

colxchg_status packer_add_bytes(struct packer *packer, const void *source, int64_t first,
                                int64_t count, int64_t width) {
  if (count == 0 || width == 0) return COLXCHG_OK;
  return append(
      packer,
      (struct pack_segment){.kind = PACK_BYTES, .source = (const uint8_t *)source + first * width},
      count, width);
}

colxchg_status packer_add_table(struct packer *packer, const void *table, size_t size) {
  return packer_add(packer, (struct pack_segment){.kind = PACK_TABLE, .width = 1}, (int64_t)size,
                    table, size);
}

colxchg_status packer_add_bits(struct packer *packer, const void *source, int64_t first,
                               int64_t count) {
  if (count == 0) return COLXCHG_OK;
  if (packer->spare_bits) {
    ((struct pack_segment *)packer->segments.items)[packer->segments.count - 1].continued = true;
  } else if (source && first % 8 == 0) {
    TRY(packer_add_bytes(packer, source, first / 8, count / 8, 1));
    first += count / 8 * 8;
    count %= 8;
    if (count == 0) return COLXCHG_OK;
  }
  const int64_t borrowed = smaller(packer->spare_bits, count),
                bytes = divide_up(count - borrowed, 8);
  packer->spare_bits = (int)(packer->spare_bits + 8 * bytes - count);
  return append(
      packer,
      (struct pack_segment){
          .kind = PACK_BITS, .source = source, .first = first, .count = count, .delta = borrowed},
      bytes, 1);
}

struct packing {
  struct work *work;
  struct pack_batch batch; /* its `end` is the size of the whole block */
  char *block;
  int64_t window_size;
  char *scratch;
};

static struct pack_batch window_of(const struct packing *packing, int64_t index, char *window) {
  struct pack_batch batch = packing->batch;
  batch.window = (uint8_t *)window;
  batch.begin = index * packing->window_size;
  batch.end = smaller(batch.begin + packing->window_size, batch.end);
  return batch;
}

static void run_block(void *batch, int64_t block) { pack_block(batch, block, 0, 1); }

static void pack_on_host(void *packing, int64_t index, char *window) {
  struct pack_batch batch = window_of(packing, index, window);
  threads_run(divide_up(batch.end - batch.begin, PACK_BLOCK_BYTES),
              COST_PER_BYTE * (batch.end - batch.begin), run_block, &batch);
}

static colxchg_status send_window(void *context, int64_t index, char *window) {
  const struct packing *packing = context;
  const struct pack_batch batch = window_of(packing, index, window);
  return work_transfer(packing->work, packing->block + batch.begin, window,
                       batch.end - batch.begin);
}

static colxchg_status pack_on_gpu(const struct packing *packing, struct pack_batch batch) {
  return kernel_launch(packing->work, &(struct kernel_key){.family = KERNEL_PACK},
                       divide_up(batch.end - batch.begin, PACK_BLOCK_BYTES), 0, (void *[]){&batch});
}

static colxchg_status fetch_window(void *context, int64_t index, char *window) {
  const struct packing *packing = context;
  const struct pack_batch batch = window_of(packing, index, packing->scratch);
  TRY(pack_on_gpu(packing, batch));
  return work_transfer(packing->work, window, packing->scratch, batch.end - batch.begin);
}

static void drain_window(void *context, int64_t index, char *window) {
  const struct packing *packing = context;
  const struct pack_batch batch = window_of(packing, index, window);
  host_copy_bytes(packing->block + batch.begin, window, batch.end - batch.begin);
}

static colxchg_status upload_plan(struct packer *packer, struct pack_batch *batch) {
  int64_t segments_at = 0;
  char *uploaded = NULL;
  TRY(vector_append(&packer->tables, batch->segments,
                    (size_t)batch->count * sizeof *batch->segments, &segments_at,
                    packer->work->error));
  TRY(work_upload(packer->work, packer->tables.items, packer->tables.count, &uploaded));
  batch->tables = (const uint8_t *)uploaded;
  batch->segments = (const struct pack_segment *)(uploaded + segments_at);
  return COLXCHG_OK;
}

static colxchg_status send_to_usm(struct packing *packing, colxchg_device device) {
  const int64_t size = packing->window_size;
  char *window = NULL;
  packing->window_size = staging_window_size(size);
  TRY(work_scratch(packing->work, COLXCHG_DEVICE_CPU, packing->window_size, &window));
  for (int64_t index = 0; index < divide_up(size, packing->window_size); index++) {
    const struct pack_batch batch = window_of(packing, index, window);
    pack_on_host(packing, index, window);
    TRY(work_fetch(packing->work, device, packing->block + batch.begin, window,
                   batch.end - batch.begin));
  }
  return COLXCHG_OK;
}

static colxchg_status fill(struct packer *packer, const struct memory *memory,
                           colxchg_device from) {
  struct work *work = packer->work;
  colxchg_device to = memory->device;
  TRY(usm_resolve(work, memory->data, &to));
  /* With nothing to read, the host makes the zeros, and no kernel is needed. */
  if (packer->segments.count == 0) from = DEVICE_CPU;
  struct packing packing = {.work = work,
                            .block = memory->data,
                            .window_size = memory->size,
                            .batch = {packer->segments.items, packer->segments.count,
                                      packer->tables.items, .end = memory->size}};
  /* Pinned memory of our own is idle when we get it; a caller's allocator only orders it on the
   * stream. */
  if (device_is_cpu(from) &&
      (device_is_cpu(to) || (to.type == COLXCHG_DEVICE_CUDA_HOST && memory->block))) {
    pack_on_host(&packing, 0, packing.block);
    return COLXCHG_OK;
  }
  if (device_is_oneapi(to)) return send_to_usm(&packing, to);
  if (!device_is_cpu(from)) TRY(upload_plan(packer, &packing.batch));
  if (!device_is_cpu(from) && !device_is_cpu(to))
    return pack_on_gpu(&packing, window_of(&packing, 0, packing.block));

  packing.window_size = staging_window_size(memory->size);
  const int64_t windows = divide_up(memory->size, packing.window_size);
  if (device_is_cpu(from))
    return staging_upload(
        work, &(struct staging){windows, packing.window_size, pack_on_host, send_window, &packing});
  TRY(work_scratch(work, COLXCHG_DEVICE_CUDA, packing.window_size, &packing.scratch));
  return staging_download(
      work, &(struct staging){windows, packing.window_size, drain_window, fetch_window, &packing});
}

colxchg_status packer_run(struct packer *packer, colxchg_device to, colxchg_device from,
                          struct memory **out) {
  const struct buffer *buffers = packer->buffers.items;
  int64_t unused = 0;
  TRY(vector_append(&packer->tables, NULL, 0, &unused, packer->work->error));
  /* An empty last buffer still points into the block. */
  const int64_t last = packer->buffers.count ? buffers[packer->buffers.count - 1].start : 0;
  TRY(work_allocate(packer->work, to, larger(packer->size, last + 1), out));
  for (int64_t i = 0; i < packer->buffers.count; i++)
    *buffers[i].slot = (*out)->data + buffers[i].start;
  return fill(packer, *out, from);
}
