/* Device, pinned and managed memory.
 *
 * Neither protocol orders a free, so a consumer's queued kernel may still read a block that it has
 * released. A freed block whose address has left the library is therefore only parked. Once many
 * are, a caller's thread drains the GPU, and they become idle. Idle device blocks go back to the
 * driver's pool. Idle pinned and managed blocks, which are slow to allocate and block the host to
 * free, are kept for reuse. */
#include "device/cuda_memory.h"

#include "core/counters.h"
#include "core/integer.h"
#include "core/lock.h"
#include "device/cuda_driver.h"

/* A drain stalls every thread that launches; parked blocks cost memory, of which a small GPU gives
 * them only this fraction. */
enum { PARKED_BYTES = 1 << 30, PARKED_FRACTION = 16, PARKED_BLOCKS = 1024 };
/* Idle blocks that are kept: pinning a gigabyte takes far longer than copying it. */
#define IDLE_BYTES (INT64_C(1) << 30)
enum { SMALLEST_KEPT_BLOCK = 4096, SIZES_PER_DOUBLING = 8 };

enum { PARKED, RETURNING, IDLE, SHELF_COUNT };

static struct shelf {
  struct block *first;
  int64_t bytes, count;
} shelves[MAX_GPUS][SHELF_COUNT];

static bool is_pooled(int32_t type, int32_t id) {
  const struct gpu *gpu = gpu_find(id);
  return type == COLXCHG_DEVICE_CUDA && gpu && gpu->pool;
}

/* Idle blocks of one type and size lie in a pile, so that a search passes each size only once. */
static struct block **find_pile(struct shelf *shelf, int32_t type, int64_t size) {
  struct block **link = &shelf->first;
  while (*link && ((*link)->type != type || (*link)->size != size)) link = &(*link)->next;
  return link;
}

static struct block *take_top(struct block **link) {
  struct block *block = *link;
  if (block->under) block->under->next = block->next;
  *link = block->under ? block->under : block->next;
  block->under = NULL;
  return block;
}

static void shelve(struct block *block, int state) {
  if (state == IDLE && is_pooled(block->type, block->id)) state = RETURNING;
  struct shelf *shelf = &shelves[block->id][state];
  lock_acquire();
  struct block **link = state == IDLE ? find_pile(shelf, block->type, block->size) : &shelf->first;
  block->under = state == IDLE ? *link : NULL;
  block->next = block->under ? block->under->next : *link;
  *link = block;
  shelf->bytes += block->size;
  shelf->count++;
  lock_release();
}

/* Empties a shelf that holds at least `bytes` or `count`. */
static struct block *take_all(int32_t id, int state, int64_t bytes, int64_t count) {
  struct shelf *shelf = &shelves[id][state];
  lock_acquire();
  struct block *first = shelf->bytes >= bytes || shelf->count >= count ? shelf->first : NULL;
  if (first) *shelf = (struct shelf){0};
  lock_release();
  return first;
}

static struct block *take_idle(int32_t id, int32_t type, int64_t size) {
  struct shelf *shelf = &shelves[id][IDLE];
  lock_acquire();
  struct block **link = find_pile(shelf, type, size), *block = *link ? take_top(link) : NULL;
  if (block) {
    shelf->bytes -= size;
    shelf->count--;
  }
  lock_release();
  return block;
}

void cuda_free(struct block *block) { shelve(block, block->is_exposed ? PARKED : IDLE); }

static void count_held(const struct block *block, int sign) {
  counter_add(COLXCHG_COUNTER_HELD_BYTES, sign * block->size);
  if (is_pooled(block->type, block->id)) gpu_count_pooled(block->id, sign * block->size);
}

static void give_back(struct queue *queue, struct block *blocks) {
  while (blocks) {
    struct block *block = take_top(&blocks);
    /* These fail only once the context is lost, and the memory with it. */
    if (is_pooled(block->type, block->id))
      driver.cuMemFreeAsync((CUdeviceptr)block->data, queue->stream);
    else if (block->type == COLXCHG_DEVICE_CUDA_HOST)
      driver.cuMemFreeHost(block->data);
    else
      driver.cuMemFree((CUdeviceptr)block->data);
    count_held(block, -1);
    heap_free(block);
  }
}

/* Waits for all the work that is queued on the GPU, on any stream. cuCtxSynchronize and
 * cuCtxRecordEvent would invalidate every graph capture in the context. Freeing pinned memory waits
 * for the same work, and a thread in relaxed capture mode may do that beside a capture. */
static colxchg_status drain(colxchg_error *error) {
  void *pinned = NULL;
  TRY(driver_check(driver.cuMemHostAlloc(&pinned, 1, 0), "allocate pinned memory", error));
  return driver_check(driver.cuMemFreeHost(pinned), "wait for the readers of released memory",
                      error);
}

static colxchg_status unpark(int32_t id, int64_t most_parked, colxchg_error *error) {
  const int64_t limit = smaller(PARKED_BYTES, gpu_find(id)->memory_size / PARKED_FRACTION);
  struct block *parked = take_all(id, PARKED, smaller(most_parked, limit), PARKED_BLOCKS);
  const colxchg_status status = parked ? drain(error) : COLXCHG_OK;
  while (parked) shelve(take_top(&parked), status ? PARKED : IDLE);
  return status;
}

colxchg_status cuda_reclaim(struct queue *queue, int64_t most_parked, colxchg_error *error) {
  TRY(unpark(queue->id, most_parked, error));
  if (most_parked != RECLAIM_ALL) return COLXCHG_OK;
  give_back(queue, take_all(queue->id, RETURNING, 0, 0));
  give_back(queue, take_all(queue->id, IDLE, 0, 0));
  TRY(cuda_backend.synchronize(queue, error));
  CUmemoryPool pool = gpu_find(queue->id)->pool;
  return pool ? driver_check(driver.cuMemPoolTrimTo(pool, 0), "trim its pool", error) : COLXCHG_OK;
}

static CUresult allocate_new(struct queue *queue, int32_t type, int64_t size, void **out) {
  if (type == COLXCHG_DEVICE_CUDA_HOST)
    return driver.cuMemHostAlloc(out, (size_t)size,
                                 CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  CUdeviceptr address = 0;
  CUresult result = CUDA_SUCCESS;
  if (is_pooled(type, queue->id))
    result = driver.cuMemAllocFromPoolAsync(&address, (size_t)size, gpu_find(queue->id)->pool,
                                            queue->stream);
  else if (type == COLXCHG_DEVICE_CUDA)
    result = driver.cuMemAlloc(&address, (size_t)size);
  else
    result = driver.cuMemAllocManaged(&address, (size_t)size, CU_MEM_ATTACH_GLOBAL);
  *out = (void *)address;
  return result;
}

colxchg_status cuda_allocate(struct queue *queue, int32_t type, int64_t size, struct block **out,
                             colxchg_error *error) {
  give_back(queue, take_all(queue->id, RETURNING, 0, 0));
  if (is_pooled(type, queue->id)) {
    gpu_share_pool(queue->id);
  } else {
    const int64_t power = INT64_C(1) << (63 - __builtin_clzll((uint64_t)size));
    size = round_up(size, larger(power / SIZES_PER_DOUBLING, SMALLEST_KEPT_BLOCK));
    *out = take_idle(queue->id, type, size);
    if (*out) return COLXCHG_OK;
    give_back(queue, take_all(queue->id, IDLE, IDLE_BYTES, INT64_MAX));
  }
  struct block *block = heap_allocate(sizeof *block, error);
  if (!block) return COLXCHG_OUT_OF_MEMORY;
  *block = (struct block){.size = size, .type = type, .id = queue->id};
  const colxchg_status status =
      driver_check(allocate_new(queue, type, size, &block->data), "allocate", error);
  if (status) {
    error_prefix(error, "%" PRId64 " bytes on %s", size,
                 device_label((colxchg_device){type, queue->id}).text);
    heap_free(block);
    return status;
  }
  count_held(block, 1);
  *out = block;
  return COLXCHG_OK;
}
