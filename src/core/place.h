/* Device types: their names, and what can reach their memory. */
#pragma once

#include "core/dtype.h"

#define DEVICE_CPU ((colxchg_device){COLXCHG_DEVICE_CPU, 0})

/* Refuses an unknown type or a bad id, naming `field`. The CPU's id becomes 0, and so does a
 * negative id of pinned or managed memory. */
colxchg_status device_check(int32_t type, int64_t id, const char *field, colxchg_device *out,
                            colxchg_error *error);
struct label device_label(colxchg_device device);

static inline bool device_is_cpu(colxchg_device device) {
  return device.type == COLXCHG_DEVICE_CPU;
}

/* Device, pinned or managed memory: a kernel can reach it, and work on it is ordered by streams. */
static inline bool device_is_cuda(colxchg_device device) {
  return device.type == COLXCHG_DEVICE_CUDA || device.type == COLXCHG_DEVICE_CUDA_HOST ||
         device.type == COLXCHG_DEVICE_CUDA_MANAGED;
}

static inline bool device_is_oneapi(colxchg_device device) {
  return device.type == COLXCHG_DEVICE_ONEAPI;
}

/* Where a copy's work on this memory is ordered. The host drives every copy on oneAPI. */
static inline colxchg_device device_for_copies(colxchg_device device) {
  return device_is_oneapi(device) ? DEVICE_CPU : device;
}

static inline bool device_equal(colxchg_device a, colxchg_device b) {
  return a.type == b.type && a.id == b.id;
}

static inline bool devices_are_two_gpus(colxchg_device a, colxchg_device b) {
  return a.type == COLXCHG_DEVICE_CUDA && b.type == COLXCHG_DEVICE_CUDA && a.id != b.id;
}

/* Whether memory on `device` can be handed out, as it is, as memory on `target`. */
bool device_serves_as(colxchg_device device, colxchg_device target);

/* Whether a pointer on this device is an opaque handle, to which nothing can be added. */
bool device_has_handles(colxchg_device device);
