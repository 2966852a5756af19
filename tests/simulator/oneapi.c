/* A fake oneAPI plug-in, with two devices. SYCL's CPU device lets the host read device USM, which
 * would hide a missing transfer; here such a read crashes, as it does with a GPU. */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "device/oneapi_plugin.h"

/* No address with this bit set can be dereferenced. */
#define UNREACHABLE ((uintptr_t)1 << 55)
enum { DEVICES = 2 };

struct allocation {
  uintptr_t address;
  size_t size;
  uint64_t kind;
  int32_t id;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *allocations;

static int compare(const void *left, const void *right) {
  const struct allocation *a = left, *b = right;
  return a->address + a->size <= b->address ? -1 : a->address >= b->address + b->size;
}

static struct allocation *find(const void *data) {
  pthread_mutex_lock(&mutex);
  struct allocation **node = tfind(&(struct allocation){(uintptr_t)data, 1}, &allocations, compare);
  struct allocation *found = node ? *node : NULL;
  pthread_mutex_unlock(&mutex);
  return found;
}

static void *reachable(const void *data) { return (void *)((uintptr_t)data & ~UNREACHABLE); }

static colxchg_status count(int32_t *out, colxchg_error *error) {
  (void)error;
  *out = DEVICES;
  return COLXCHG_OK;
}

static colxchg_status locate(int32_t id, const void *data, uint64_t *kind, int32_t *owner,
                             colxchg_error *error) {
  (void)error;
  const struct allocation *found = find(data);
  *kind = found && found->id == id ? found->kind : 0;
  *owner = id;
  return COLXCHG_OK;
}

static colxchg_status allocate(int32_t id, uint64_t kind, size_t alignment, size_t size, void **out,
                               colxchg_error *error) {
  (void)error;
  struct allocation *made = malloc(sizeof *made);
  if (!made || posix_memalign(out, alignment, size)) {
    free(made);
    *out = NULL;
    return COLXCHG_OK;
  }
  *made = (struct allocation){(uintptr_t)*out, size, kind ? kind : COLXCHG_FLAG_USM_DEVICE, id};
  if (made->kind == COLXCHG_FLAG_USM_DEVICE) made->address |= UNREACHABLE;
  *out = (void *)made->address;
  pthread_mutex_lock(&mutex);
  tsearch(made, &allocations, compare);
  pthread_mutex_unlock(&mutex);
  return COLXCHG_OK;
}

static void free_usm(int32_t id, void *data) {
  struct allocation *found = find(data);
  if (!found || found->id != id) abort();
  pthread_mutex_lock(&mutex);
  tdelete(found, &allocations, compare);
  pthread_mutex_unlock(&mutex);
  free(reachable(data));
  free(found);
}

static void check_range(int32_t id, const void *data, size_t size) {
  const struct allocation *found = find(data);
  if (data != reachable(data) &&
      (!found || found->id != id || (uintptr_t)data + size > found->address + found->size))
    abort();
}

static colxchg_status transfer(int32_t id, void *to, const void *from, size_t size,
                               colxchg_error *error) {
  (void)error;
  check_range(id, to, size);
  check_range(id, from, size);
  memcpy(reachable(to), reachable(from), size);
  return COLXCHG_OK;
}

static colxchg_status synchronize(void *queue, colxchg_error *error) {
  (void)queue, (void)error;
  return COLXCHG_OK;
}

static colxchg_status record(int32_t id, void *queue, void **out, colxchg_error *error) {
  (void)id, (void)queue, (void)error;
  *out = malloc(1);
  return *out ? COLXCHG_OK : COLXCHG_OUT_OF_MEMORY;
}

static colxchg_status wait_for(void *queue, void *event, colxchg_error *error) {
  (void)event;
  return synchronize(queue, error);
}

const struct oneapi_plugin colxchg_oneapi_plugin_1 = {
    count, locate, allocate, free_usm, transfer, synchronize, record, wait_for, free};
