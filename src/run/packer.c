/* Lays out new Arrow buffers in one allocation, and fills it. */
#include "run/packer.h"

#include "copy/usm_copy.h"
#include "core/integer.h"
#include "run/program.h"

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

/* A segment that is zero but for its place. The caller fills it in where it lies. */
static colxchg_status append(struct packer *packer, int64_t count, int64_t width,
                             struct pack_segment **out) {
  int64_t size = 0;
  if (!multiply_within_limit(count, width, &size) || packer->size + size >= SIZE_LIMIT)
    return FAIL(packer->work->error, COLXCHG_INVALID,
                "the column's lengths or offsets add up to over 2^60 bytes; validate it");
  *out = vector_grow(&packer->segments, sizeof **out, 1, packer->work->error);
  if (!*out) return COLXCHG_OUT_OF_MEMORY;
  (*out)->start = packer->size;
  (*out)->size = size;
  packer->size += size;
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
  struct pack_segment *slot = NULL;
  TRY(append(packer, count, segment.width, &slot));
  segment.start = slot->start;
  segment.size = slot->size;
  *slot = segment;
  return COLXCHG_OK;
}

colxchg_status packer_add_bytes(struct packer *packer, const void *source, int64_t first,
                                int64_t count, int64_t width) {
  if (count == 0 || width == 0) return COLXCHG_OK;
  struct pack_segment *segment = NULL;
  TRY(append(packer, count, width, &segment));
  segment->kind = PACK_BYTES;
  segment->source = (const uint8_t *)source + first * width;
  return COLXCHG_OK;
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
  struct pack_segment *segment = NULL;
  TRY(append(packer, bytes, 1, &segment));
  segment->kind = PACK_BITS;
  segment->source = source;
  segment->first_slot = first;
  segment->bit_count = count;
  segment->bits_before = borrowed;
  return COLXCHG_OK;
}

struct packing {
  struct work *work;
  colxchg_device device;
  struct pack_batch batch;
};

static void run_block(void *batch, int64_t block) { pack_block(batch, block, 0, 1); }

static colxchg_status pack_range(void *context, int64_t begin, const struct strided *bytes) {
  const struct packing *packing = context;
  struct pack_batch batch = packing->batch;
  batch.window = (uint8_t *)bytes->data;
  batch.begin = begin;
  batch.end = begin + bytes->count;
  const int64_t blocks = divide_up(bytes->count, PACK_BLOCK_BYTES);
  const struct program program = {.host = {run_block, &batch, blocks, COST_PER_BYTE * bytes->count},
                                  .gpu = {{.family = KERNEL_PACK}, &batch, blocks}};
  return program_run(packing->work, packing->device, &program);
}

static colxchg_status fill(struct packer *packer, const struct memory *memory,
                           colxchg_device from) {
  struct work *work = packer->work;
  /* With nothing to read, the host makes the zeros, and no kernel is needed. */
  struct packing packing = {work,
                            packer->segments.count ? from : DEVICE_CPU,
                            {packer->segments.items, packer->segments.count, packer->tables.items}};
  struct strided block = strided_of_bytes(memory->data, memory->device, memory->size);
  TRY(usm_resolve(work, block.data, &block.device));
  /* Pinned memory of our own is idle when we get it, so the host may write it at once. A caller's
   * allocator only orders it on the stream. */
  if (device_is_cpu(packing.device) && block.device.type == COLXCHG_DEVICE_CUDA_HOST &&
      memory->block)
    block.device = DEVICE_CPU;
  const struct program_table tables[] = {
      {&packing.batch.segments, packer->segments.count * (int64_t)sizeof(struct pack_segment)},
      {&packing.batch.tables, packer->tables.count}};
  TRY(program_upload(work, packing.device, COUNT_OF(tables), tables));
  return program_fill(work, packing.device, &block, pack_range, &packing);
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
