/* How a work gets memory, and orders its use of it. */
#include "device/access.h"

#include <string.h>

#include "core/counters.h"
#include "core/integer.h"
#include "device/producer.h"

static void drop_memory(void *memory) { memory_release(memory); }

colxchg_status work_keep_memory(struct work *work, struct memory *memory) {
  return work_keep(work, memory_retain(memory), drop_memory);
}

colxchg_status work_wrap(struct work *work, colxchg_device device, int64_t size,
                         struct memory **out) {
  struct memory *memory = heap_reserve(sizeof *memory, work->error);
  if (!memory) return COLXCHG_OUT_OF_MEMORY;

  *memory =
      (struct memory){.references = 1, .device = device, .size = smaller(size, LARGEST_ESTIMATE)};
  *out = memory;
  return work_keep(work, memory, drop_memory);
}

/* The memory must stay alive until the work is committed. */
static colxchg_status hold(struct work *work, struct hold use) {
  struct hold *slot = vector_grow(&work->holds, sizeof *slot, 1, work->error);
  if (!slot) return COLXCHG_OUT_OF_MEMORY;
  *slot = use;
  return COLXCHG_OK;
}

static colxchg_status allocate_block(struct work *work, struct queue *queue, struct memory *memory,
                                     bool scratch) {
  const struct backend *backend = backend_of(memory->device);
  const bool may_reclaim = backend->reclaim && !work->background;
  if (may_reclaim && !scratch) TRY(backend->reclaim(&work->queue, RECLAIM_MANY, work->error));
  colxchg_status status =
      backend->allocate(queue, memory->device.type, memory->size, &memory->block, work->error);
  if (status == COLXCHG_OUT_OF_MEMORY && may_reclaim) {
    TRY(work_collect(work, true));
    TRY(backend->reclaim(&work->queue, RECLAIM_ALL, work->error));
    status =
        backend->allocate(queue, memory->device.type, memory->size, &memory->block, work->error);
  }
  TRY(status);
  memory->data = memory->block->data;
  return COLXCHG_OK;
}

static colxchg_status ask_allocator(struct work *work, const struct queue *queue,
                                    struct memory *memory) {
  const colxchg_allocator *allocator = work->options.allocator;
  char *data = allocator->allocate(allocator->context, memory->device, (uint64_t)memory->size,
                                   queue->stream);
  if (!data)
    return FAIL(work->error, COLXCHG_OUT_OF_MEMORY,
                "options.allocator gave no memory for %" PRId64
                " bytes on %s; free some, or work on slices",
                memory->size, device_label(memory->device).text);
  if ((uintptr_t)data % BLOCK_ALIGNMENT) {
    allocator->free(allocator->context, memory->device, data, (uint64_t)memory->size);
    return FAIL(work->error, COLXCHG_INVALID,
                "options.allocator gave the address %p; align it to %d bytes", (void *)data,
                BLOCK_ALIGNMENT);
  }
  memory->allocator = *allocator;
  memory->data = data;
  return COLXCHG_OK;
}

static bool allocator_supplies(const struct work *work, colxchg_device device, bool scratch) {
  if (!work->options.allocator || work->on_mirror) return false;
  if (device.type == COLXCHG_DEVICE_CUDA) return !scratch || !work->background;
  return !scratch && !(work->options.flags & COLXCHG_FLAG_GPU_ALLOCATOR);
}

static colxchg_status allocate(struct work *work, colxchg_device device, int64_t size, bool scratch,
                               struct memory **out) {
  struct queue *queue = NULL;
  TRY(work_enter(work, device, &queue));
  if (device_is_cuda(device)) TRY(work_guard(work));
  TRY(work_wrap(work, device, 0, out));
  struct memory *memory = *out;
  memory->size = round_up(larger(size, 1), BLOCK_ALIGNMENT);
  if (allocator_supplies(work, device, scratch))
    TRY(ask_allocator(work, queue, memory));
  else
    TRY(allocate_block(work, queue, memory, scratch));
  counter_add(COLXCHG_COUNTER_LIVE_BYTES, memory->size);
  if (!scratch) counter_add(COLXCHG_COUNTER_ALLOCATIONS, 1);
  if (device_is_cpu(device)) return COLXCHG_OK;
  if (device_is_oneapi(device)) {
    struct memory **slot = vector_grow(&work->new_usm, sizeof *slot, 1, work->error);
    if (slot) *slot = memory;
    return slot ? COLXCHG_OK : COLXCHG_OUT_OF_MEMORY;
  }
  /* Even the allocation is in stream order. */
  work->busy = true;
  return hold(work, (struct hold){memory, !scratch, NULL});
}

colxchg_status work_allocate(struct work *work, colxchg_device device, int64_t size,
                             struct memory **out) {
  return allocate(work, device, size, false, out);
}

colxchg_status work_scratch(struct work *work, int32_t type, int64_t size, char **out) {
  struct memory *memory = NULL;
  TRY(allocate(work, (colxchg_device){type, type == COLXCHG_DEVICE_CPU ? 0 : work->queue.id}, size,
               true, &memory));
  *out = memory->data;
  return COLXCHG_OK;
}

colxchg_status work_pin(struct work *work, const void *bytes, int64_t size, struct memory **out) {
  TRY(allocate(work, (colxchg_device){COLXCHG_DEVICE_CUDA_HOST, work->queue.id}, size, true, out));
  memcpy((*out)->data, bytes, (size_t)size);
  return COLXCHG_OK;
}

colxchg_status work_send(struct work *work, colxchg_device device, void *to, const void *from,
                         int64_t size) {
  if (!device_is_cuda(device)) return work_transfer_now(work, device, to, from, size);
  struct memory *pinned = NULL;
  TRY(work_pin(work, from, size, &pinned));
  return work_transfer(work, to, pinned->data, size);
}

/* The driver would wait for a transfer to pageable memory where no interrupt reaches. So a small
 * one lands in pinned memory, and a large one starts once the stream is idle. */
static colxchg_status download(struct work *work, void *to, const void *from, int64_t size) {
  enum { LARGEST_PINNED = 4096 };
  char *pinned = NULL;
  if (size > LARGEST_PINNED) {
    TRY(work_synchronize(work));
    TRY(work_transfer(work, to, from, size));
    return work_finish(work, work->error);
  }
  TRY(work_scratch(work, COLXCHG_DEVICE_CUDA_HOST, size, &pinned));
  TRY(work_transfer(work, pinned, from, size));
  TRY(work_synchronize(work));
  memcpy(to, pinned, (size_t)size);
  return COLXCHG_OK;
}

colxchg_status work_transfer_now(struct work *work, colxchg_device device, void *to,
                                 const void *from, int64_t size) {
  if (size == 0) return COLXCHG_OK;
  if (device_is_oneapi(device)) {
    struct queue *queue = NULL;
    TRY(work_enter(work, device, &queue));
    return queue->backend->transfer(queue, to, from, size, work->error);
  }
  if (!device_is_cpu(device)) return download(work, to, from, size);
  memcpy(to, from, (size_t)size);
  return COLXCHG_OK;
}

static colxchg_status wait_for(struct work *work, struct event *event, colxchg_device device) {
  /* Neither runtime can queue a wait for the other's event. */
  if (device_is_cpu(device) || device_is_oneapi(device) != (event->backend == &oneapi_backend))
    return event->backend->wait(NULL, event, work->error);
  struct queue *queue = NULL;
  TRY(work_enter(work, device, &queue));
  return queue->backend->wait(queue, event, work->error);
}

colxchg_status work_wait(struct work *work, struct memory *memory, colxchg_device device) {
  if (memory->follows_default_stream && work->options.stream)
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "a stream of %s, which colxchg only passes through, cannot be made to wait for the "
                "tensor; order it yourself, and set COLXCHG_FLAG_NO_SYNC (in Python, stream=-1)",
                device_label(memory->device).text);
  /* This work's own kernels, which may write the memory, have no event yet. */
  if (work->busy && device_is_cpu(device) && device_is_cuda(memory->device))
    TRY(work_synchronize(work));
  struct event *ready = memory_ready(memory);
  const colxchg_status status = ready ? wait_for(work, ready, device) : COLXCHG_OK;
  event_release(ready);
  return status;
}

static colxchg_status use(struct work *work, struct memory *memory, colxchg_device device,
                          bool written) {
  TRY(work_bind(work, device, device));
  struct event *last = NULL;
  TRY(work_last_write(work, memory, &last));
  if (last) TRY(wait_for(work, last, device));
  if (device_is_cpu(device)) return COLXCHG_OK;
  TRY(producer_precede(work, memory));
  return hold(work, (struct hold){memory, written, last});
}

colxchg_status work_read(struct work *work, struct memory *memory, colxchg_device device) {
  return use(work, memory, device, false);
}

colxchg_status work_adopt_writes(struct work *work, struct memory *memory, colxchg_device device) {
  TRY(work_bind(work, device, device));
  struct event *last = NULL, *event = NULL;
  TRY(work_last_write(work, memory, &last));
  if (last) TRY(wait_for(work, last, device));
  TRY(work_record(work, &work->queue, &event));
  return work_install(work, memory, last, &event);
}

colxchg_status work_write(struct work *work, struct memory *memory, colxchg_device device) {
  TRY(use(work, memory, device, true));
  TRY(producer_warn_of_write(work, &memory->producer));
  /* Nothing else would keep a late write from overtaking that producer's next. */
  work->borrows |= work->completes;
  if (device_is_cpu(memory->device)) return COLXCHG_OK;
  struct vector earlier = {0};
  colxchg_status status = pending_events(memory, &earlier, work->error);
  struct event **events = earlier.items;
  for (int64_t i = 0; i < earlier.count; i++) {
    if (!status) status = wait_for(work, events[i], device);
    event_release(events[i]);
  }
  vector_free(&earlier);
  return status;
}
