/* The CUDA driver, loaded on first need. Nothing links against it, so the library starts without
 * one, and runs on any driver that has these entry points. */
#pragma once

#include <cuda.h>

#include "device/backend.h"

/* cuda.h maps each name to the version of it that matches its declaration. */
// clang-format off
#define DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuGetErrorName) X(cuGetErrorString) X(cuDeviceGet) \
  X(cuDeviceGetCount) X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) \
  X(cuCtxSetCurrent) X(cuCtxGetDevice) X(cuThreadExchangeStreamCaptureMode) \
  X(cuStreamIsCapturing) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamQuery) \
  X(cuStreamWaitEvent) X(cuEventCreate) X(cuEventRecord) X(cuEventQuery) X(cuEventSynchronize) \
  X(cuMemcpyAsync) X(cuMemAlloc) X(cuMemAllocManaged) X(cuMemFree) X(cuMemHostAlloc) \
  X(cuMemFreeHost) X(cuMemPoolCreate) X(cuMemPoolSetAttribute) X(cuMemPoolTrimTo) \
  X(cuMemAllocFromPoolAsync) X(cuMemFreeAsync) X(cuModuleLoadData) X(cuModuleGetFunction) \
  X(cuModuleUnload) X(cuLaunchKernel) X(cuDeviceTotalMem) X(cuDevicePrimaryCtxGetState) \
  X(cuDeviceCanAccessPeer) X(cuCtxEnablePeerAccess) X(cuMemPoolSetAccess) X(cuMemcpyPeerAsync)
// clang-format on

#define DRIVER_MEMBER(name) __typeof__(name) *(name);
extern struct driver {
  DRIVER_FUNCTIONS(DRIVER_MEMBER)
  int gpu_count;
} driver;

struct gpu {
  CUcontext context; /* the primary one */
  CUmemoryPool pool; /* NULL if the device has no pools */
  int32_t architecture, multiprocessors;
  int64_t memory_size;
};

/* The version of CUDA that the driver supports, or 0 without one. This does not start it. */
int driver_version(void);
/* Fails, with the remedy, if there is no driver or no GPU, and in a child of a process that used
 * one. */
colxchg_status driver_load(colxchg_error *error);
colxchg_status gpu_open(int32_t id, const struct gpu **out, colxchg_error *error);
/* NULL unless this process has opened it. */
const struct gpu *gpu_find(int32_t id);

/* False if some GPU lacks concurrent managed access, as on Jetson and under WSL. */
bool gpus_share_managed(void);

/* These two need `id` to be current, and do nothing where the driver allows no peer access. The
 * first opens its pool to the other GPUs that the process is using. The second makes its transfers
 * to and from a peer, which is open, direct. */
void gpu_share_pool(int32_t id);
void gpu_reach_peer(int32_t id, int32_t peer);

/* Counts bytes that were taken from a GPU's pool, or if they are negative, given back to it. */
void gpu_count_pooled(int32_t id, int64_t bytes);

/* Describes a failed `result` of trying to `action`. */
colxchg_status driver_check(CUresult result, const char *action, colxchg_error *error);
