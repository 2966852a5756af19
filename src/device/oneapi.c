/* The table of operations for oneAPI. No kernel of ours runs there, and every transfer blocks, so
 * nothing is ever pending. A queue's stream is the caller's sycl::queue, or NULL. */
#include "core/counters.h"
#include "device/backend.h"
#include "device/oneapi_runtime.h"

static colxchg_status count(int32_t *out, colxchg_error *error) {
  const struct oneapi_plugin *sycl = NULL;
  int32_t found = 0;
  TRY(oneapi_load(&sycl, error));
  TRY(sycl->count(&found, error));
  if (found == 0)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "the SYCL runtime shows no oneAPI device; install a driver for one, such as "
                "intel-opencl-rt for the CPU, and check ONEAPI_DEVICE_SELECTOR");
  *out = found;
  return COLXCHG_OK;
}

static colxchg_status enter(struct queue *queue, colxchg_device device, colxchg_error *error) {
  int32_t devices = 0;
  const colxchg_status status = count(&devices, error);
  if (status) error_prefix(error, "%s", device_label(device).text);
  TRY(status);
  if (device.id < 0 || device.id >= devices)
    return FAIL(error, COLXCHG_INVALID,
                "there is no %s; the device id is an index among SYCL's %d root device(s)",
                device_label(device).text, devices);
  queue->backend = &oneapi_backend;
  queue->id = device.id;
  return COLXCHG_OK;
}

/* The other root device whose default context knows the pointer, or -1. */
static int32_t find_owner(int32_t id, const void *data) {
  int32_t devices = 0, owner = -1;
  uint64_t kind = 0;
  oneapi_loaded()->count(&devices, NULL);
  for (int32_t other = 0; other < devices; other++)
    if (other != id && !oneapi_loaded()->locate(other, data, &kind, &owner, NULL) && kind)
      return owner;
  return -1;
}

static colxchg_status locate(struct queue *queue, const void *data, uint64_t *out,
                             colxchg_error *error) {
  int32_t owner = -1;
  TRY(oneapi_loaded()->locate(queue->id, data, out, &owner, error));
  if (!*out) owner = find_owner(queue->id, data);
  if (owner == queue->id) return COLXCHG_OK;
  if (owner >= 0)
    return FAIL(
        error, COLXCHG_INVALID,
        "the memory at %p is said to be on oneapi:%d, but belongs to oneapi:%d; correct its "
        "device id",
        data, queue->id, owner);
  return FAIL(
      error, COLXCHG_INVALID,
      "the memory at %p is not USM of oneapi:%d in its platform's default context: it comes "
      "from a private context or a sub-device, or is not USM; allocate it for the root "
      "device in the default context",
      data, queue->id);
}

static colxchg_status allocate(struct queue *queue, int32_t type, int64_t size, struct block **out,
                               colxchg_error *error) {
  struct block *block = heap_reserve(sizeof *block, error);
  if (!block) return COLXCHG_OUT_OF_MEMORY;
  *block = (struct block){.size = size, .type = type, .id = queue->id};
  colxchg_status status = oneapi_loaded()->allocate(queue->id, queue->usm_kind, BLOCK_ALIGNMENT,
                                                    (size_t)size, &block->data, error);
  if (!status && !block->data)
    status = FAIL(error, COLXCHG_OUT_OF_MEMORY,
                  "oneapi:%d has no room for %" PRId64
                  " bytes in this kind of USM; free some, or work on slices",
                  queue->id, size);
  if (status)
    heap_free(block);
  else
    *out = block;
  return status;
}

static void free_block(struct block *block) {
  if (oneapi_loaded()) oneapi_loaded()->free(block->id, block->data);
  heap_free(block);
}

static colxchg_status transfer(struct queue *queue, void *to, const void *from, int64_t size,
                               colxchg_error *error) {
  counter_add(COLXCHG_COUNTER_TRANSFERS, 1);
  return oneapi_loaded()->transfer(queue->id, to, from, (size_t)size, error);
}

static colxchg_status synchronize(struct queue *queue, colxchg_error *error) {
  return queue->stream ? oneapi_loaded()->synchronize(queue->stream, error) : COLXCHG_OK;
}

static colxchg_status record(struct queue *queue, struct event **out, colxchg_error *error) {
  struct event *event = heap_allocate(sizeof *event, error);
  if (!event) return COLXCHG_OUT_OF_MEMORY;
  void *handle = NULL;
  const colxchg_status status = oneapi_loaded()->record(queue->id, queue->stream, &handle, error);
  *event =
      (struct event){.references = 1, .backend = &oneapi_backend, .slot = handle, .handle = handle};
  if (status)
    heap_free(event);
  else
    *out = event;
  return status;
}

static colxchg_status wait_for(struct queue *queue, struct event *event, colxchg_error *error) {
  const struct oneapi_plugin *sycl = NULL;
  TRY(oneapi_load(&sycl, error));
  return sycl->wait(queue ? queue->stream : NULL, event->slot, error);
}

static void recycle(struct event *event) {
  if (oneapi_loaded()) oneapi_loaded()->release(event->handle);
  heap_free(event);
}

const struct backend oneapi_backend = {.count = count,
                                       .allocate = allocate,
                                       .free = free_block,
                                       .locate = locate,
                                       .enter = enter,
                                       .transfer = transfer,
                                       .synchronize = synchronize,
                                       .record = record,
                                       .wait = wait_for,
                                       .recycle = recycle};
