/* Calls the driver by name, so that the tests also build where there is no CUDA header. */
#include "gpu.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "usm.h"

enum { DELAY_MICROSECONDS = 100000, NON_BLOCKING = 1, NO_TIMING = 2, ATTACH_GLOBAL = 1 };

static void *library;

/* Every argument of these functions is an integer or a pointer. */
static void call(const char *name, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
  int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t) = NULL;
  *(void **)&function = dlsym(library, name);
  const int result = function ? function(a, b, c, d) : -1;
  if (result == 0) return;
  fprintf(stderr, "%s failed with %d\n", name, result);
  abort();
}

#define CALL_WITH(name, a, b, c, d, ...)                                                           \
  call(name, (uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), (uintptr_t)(d))
#define CALL(...) CALL_WITH(__VA_ARGS__, 0, 0, 0, 0, 0)

bool gpu_exists(void) {
  int32_t count = 0;
  if (library) return true;
  if (colxchg_device_count(COLXCHG_DEVICE_CUDA, &count, NULL)) return false;
  library = dlopen("libcuda.so.1", RTLD_NOW);
  void *context = NULL;
  CALL("cuDevicePrimaryCtxRetain", &context, 0);
  gpu_set_context(context);
  return true;
}

bool gpu_is_simulated(void) { return gpu_exists() && dlsym(library, "nvrtcVersion"); }

bool gpu_streams_race(void) {
  return !getenv("NV_SANITIZER_INJECTION_PORT_BASE") && !getenv("COLXCHG_TEST_SERIAL_GPU");
}

void *gpu_allocate(int32_t device_type, size_t size) {
  void *data = NULL;
  if (device_type == COLXCHG_DEVICE_CPU) return posix_memalign(&data, 256, size) ? NULL : data;
  if (device_type == COLXCHG_DEVICE_ONEAPI) return usm_allocate(producers_usm, size);
  if (device_type == COLXCHG_DEVICE_CUDA)
    CALL("cuMemAlloc_v2", &data, size);
  else if (device_type == COLXCHG_DEVICE_CUDA_HOST)
    CALL("cuMemHostAlloc", &data, size);
  else
    CALL("cuMemAllocManaged", &data, size, ATTACH_GLOBAL);
  return data;
}

void gpu_free(int32_t device_type, void *data) {
  if (device_type == COLXCHG_DEVICE_CPU)
    free(data);
  else if (device_type == COLXCHG_DEVICE_ONEAPI)
    usm_free(data);
  else
    CALL(device_type == COLXCHG_DEVICE_CUDA_HOST ? "cuMemFreeHost" : "cuMemFree_v2", data);
}

void gpu_synchronize(void) {
  if (library) CALL("cuCtxSynchronize");
}

void gpu_copy_now(void *to, const void *from, size_t size) {
  gpu_synchronize();
  if (size && library)
    gpu_stream_copy(NULL, to, from, size);
  else if (size)
    memcpy(to, from, size);
  gpu_synchronize();
}

void gpu_copy_on(int32_t device_type, void *to, const void *from, size_t size) {
  (device_type == COLXCHG_DEVICE_ONEAPI ? usm_copy_now : gpu_copy_now)(to, from, size);
}

void *gpu_stream(void) {
  void *stream = NULL;
  CALL("cuStreamCreate", &stream, NON_BLOCKING);
  return stream;
}

static void sleep_a_while(void *unused) {
  (void)unused;
  usleep(DELAY_MICROSECONDS);
}

void gpu_stream_destroy(void *stream) { CALL("cuStreamDestroy_v2", stream); }
void gpu_stream_synchronize(void *stream) { CALL("cuStreamSynchronize", stream); }
void gpu_stream_delay(void *stream) { CALL("cuLaunchHostFunc", stream, sleep_a_while); }
void gpu_stream_copy(void *stream, void *to, const void *from, size_t size) {
  CALL("cuMemcpyAsync", to, from, size, stream);
}
void gpu_stream_wait(void *stream, void *event) { CALL("cuStreamWaitEvent", stream, event); }
void gpu_event_destroy(void *event) { CALL("cuEventDestroy_v2", event); }
void gpu_set_context(void *context) { CALL("cuCtxSetCurrent", context); }
void gpu_capture_begin(void *stream) { CALL("cuStreamBeginCapture_v2", stream); }

void *gpu_event(void *stream) {
  void *event = NULL;
  CALL("cuEventCreate", &event, NO_TIMING);
  CALL("cuEventRecord", event, stream);
  return event;
}

void *gpu_current_context(void) {
  void *context = NULL;
  CALL("cuCtxGetCurrent", &context);
  return context;
}

void gpu_capture_run(void *stream) {
  void *graph = NULL, *runnable = NULL;
  CALL("cuStreamEndCapture", stream, &graph);
  /* The simulator has no graphs, and has simply queued the work. */
  if (graph) {
    CALL("cuGraphInstantiateWithFlags", &runnable, graph);
    CALL("cuGraphLaunch", runnable, stream);
  }
  gpu_stream_synchronize(stream);
  if (graph) {
    CALL("cuGraphExecDestroy", runnable);
    CALL("cuGraphDestroy", graph);
  }
}
