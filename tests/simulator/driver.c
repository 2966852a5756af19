/* A stand-in for the CUDA driver with two GPUs, so that the device paths run where there is none.
 *
 * Device memory is host memory, and streams are as lazy as CUDA allows: work runs only when
 * something waits for it, or polls it many times. So a missing wait reads stale bytes, and an early
 * free is a use after free, every time. It says nothing about a real GPU's behaviour or speed. */
#include <cuda.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { GPUS = 2, POLLS_BEFORE_PROGRESS = 24, MOST_PARAMETERS = 4, LARGEST_FILLED_BLOCK = 64 << 20 };
#define LARGEST_BLOCK (UINT64_C(8) << 30)

struct CUfunc_st {
  void (*run)(uint32_t blocks, uint32_t shared_bytes, void **parameters);
  const size_t *parameter_sizes;
};

/* A stream, and how much of its work. */
struct point {
  CUstream stream;
  int64_t count;
};

struct operation {
  struct operation *next;
  struct point after;
  void *to, *freed;
  const void *from;
  size_t size;
  CUfunction kernel;
  uint32_t blocks, shared_bytes;
  void *parameters[MOST_PARAMETERS];
};

struct CUstream_st {
  CUstream next;
  CUcontext context;
  struct operation *first, *last;
  int64_t queued, done;
  int polls;
  bool capturing;
};

struct CUctx_st {
  struct CUstream_st legacy;
  struct CUstream_st fence;
  _Atomic bool is_active;
};

struct CUevent_st {
  CUcontext context;
  struct point point;
  int polls;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[GPUS];
static CUstream created_streams, destroyed_streams;
static _Thread_local CUcontext current;
static _Atomic size_t allocated_bytes;

/* A test of exhaustion chooses how much memory there is. */
static bool has_room(size_t size) {
  const char *capacity = getenv("COLXCHG_TEST_SIMULATED_BYTES");
  return size <= LARGEST_BLOCK &&
         (!capacity || allocated_bytes + size <= strtoull(capacity, NULL, 10));
}

/* A test of interrupts keeps polls from making progress. */
static bool is_stalled(void) { return getenv("COLXCHG_TEST_SIMULATED_STALL"); }

static void free_block(void *data) {
  if (data) allocated_bytes -= malloc_usable_size(data);
  free(data);
}

static void run_until(struct point point) {
  for (CUstream stream = point.stream; stream && stream->done < point.count; stream->done++) {
    struct operation *operation = stream->first;
    run_until(operation->after);
    if (operation->size) memcpy(operation->to, operation->from, operation->size);
    if (operation->kernel)
      operation->kernel->run(operation->blocks, operation->shared_bytes, operation->parameters);
    for (int i = 0; i < MOST_PARAMETERS; i++) free(operation->parameters[i]);
    free_block(operation->freed);
    stream->first = operation->next;
    free(operation);
  }
}

static CUstream resolve(CUstream stream) {
  if (!current) return NULL;
  if (stream == NULL || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
    return &current->legacy;
  return stream->context == current ? stream : NULL;
}

static void append(CUstream stream, struct operation operation) {
  struct operation *added = malloc(sizeof *added);
  if (!added) abort();
  *added = operation;
  *(stream->first ? &stream->last->next : &stream->first) = added;
  stream->last = added;
  stream->queued++;
}

static CUresult enqueue(CUstream stream, struct operation operation) {
  if (!(stream = resolve(stream))) return CUDA_ERROR_INVALID_CONTEXT;
  pthread_mutex_lock(&mutex);
  append(stream, operation);
  pthread_mutex_unlock(&mutex);
  return CUDA_SUCCESS;
}

static CUresult finish(CUstream stream, const struct point *point) {
  pthread_mutex_lock(&mutex);
  run_until(stream ? (struct point){stream, stream->queued} : *point);
  pthread_mutex_unlock(&mutex);
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  (void)flags;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = GPUS;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult result, const char **text) {
  (void)result;
  *text = "SIMULATED";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
  *text = result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "error";
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  *context = &contexts[device];
  contexts[device].is_active = true;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  (void)mode;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
  *pool = (CUmemoryPool)&contexts[properties->location.id];
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute name, void *value) {
  (void)pool;
  (void)name;
  (void)value;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t size) {
  (void)pool;
  (void)size;
  return CUDA_SUCCESS;
}

/* Its work is left for a drain, or for an event that still points to it. */
CUresult cuStreamDestroy(CUstream stream) {
  pthread_mutex_lock(&mutex);
  CUstream *link = &created_streams;
  while (*link && *link != stream) link = &(*link)->next;
  if (!*link) abort();
  *link = stream->next;
  stream->next = destroyed_streams;
  destroyed_streams = stream;
  append(&stream->context->fence, (struct operation){.after = {stream, stream->queued}});
  pthread_mutex_unlock(&mutex);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  (void)name;
  *function = (CUfunction)module;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  (void)mode;
  stream->capturing = true;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  stream->capturing = false;
  *graph = NULL;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  *device = (CUdevice)(current - contexts);
  return CUDA_SUCCESS;
}

/* The second GPU has no memory pools, so that both ways to allocate are used. */
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: *value = device == 0; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = 9; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; break;
  case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    *value = !getenv("COLXCHG_TEST_SIMULATED_JETSON");
    break;
  default: *value = 1;
  }
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  (void)device;
  *bytes = LARGEST_BLOCK;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
  *flags = 0;
  *active = contexts[device].is_active;
  return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  *can = device != peer && !getenv("COLXCHG_TEST_SIMULATED_NO_PEERS");
  return CUDA_SUCCESS;
}

/* What tests read of peer access: the contexts that have it, and the GPUs that have it to a pool.
 */
_Atomic int simulated_peer_contexts, simulated_pool_peers;

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  if (!current || peer == current || flags) return CUDA_ERROR_INVALID_CONTEXT;
  simulated_peer_contexts |= 1 << (current - contexts);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *map, size_t count) {
  (void)pool;
  for (size_t i = 0; i < count; i++) simulated_pool_peers |= 1 << map[i].location.id;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  (void)flags;
  if (!(*stream = calloc(1, sizeof **stream))) return CUDA_ERROR_OUT_OF_MEMORY;
  pthread_mutex_lock(&mutex);
  **stream = (struct CUstream_st){.next = created_streams, .context = current};
  created_streams = *stream;
  pthread_mutex_unlock(&mutex);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  *status = resolve(stream) && resolve(stream)->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                          : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  return resolve(stream) ? finish(resolve(stream), NULL) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamQuery(CUstream stream) {
  if (!(stream = resolve(stream))) return CUDA_ERROR_INVALID_CONTEXT;
  pthread_mutex_lock(&mutex);
  if (!is_stalled() && ++stream->polls % POLLS_BEFORE_PROGRESS == 0)
    run_until((struct point){stream, stream->queued});
  const bool done = stream->done == stream->queued;
  pthread_mutex_unlock(&mutex);
  return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  (void)flags;
  return enqueue(stream, (struct operation){.after = event->point});
}

/* Work is already as late as it can be, so a test's delay has nothing to add. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *argument) {
  (void)function, (void)argument;
  return enqueue(stream, (struct operation){0});
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  (void)flags;
  if (!(*event = calloc(1, sizeof **event))) return CUDA_ERROR_OUT_OF_MEMORY;
  (*event)->context = current;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  free(event);
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (!(stream = resolve(stream)) || event->context != current) return CUDA_ERROR_INVALID_HANDLE;
  pthread_mutex_lock(&mutex);
  *event = (struct CUevent_st){current, {stream, stream->queued}};
  pthread_mutex_unlock(&mutex);
  return CUDA_SUCCESS;
}

/* Waits for the work of a context, as freeing memory does. That leaves captures valid. */
static CUresult drain(CUcontext context) {
  pthread_mutex_lock(&mutex);
  append(&context->fence, (struct operation){.after = {&context->legacy, context->legacy.queued}});
  for (CUstream stream = created_streams; stream; stream = stream->next)
    if (stream->context == context)
      append(&context->fence, (struct operation){.after = {stream, stream->queued}});
  pthread_mutex_unlock(&mutex);
  return finish(&context->fence, NULL);
}

CUresult cuEventSynchronize(CUevent event) { return finish(NULL, &event->point); }

CUresult cuEventQuery(CUevent event) {
  pthread_mutex_lock(&mutex);
  if (!is_stalled() && ++event->polls > POLLS_BEFORE_PROGRESS) run_until(event->point);
  const bool done = !event->point.stream || event->point.stream->done >= event->point.count;
  pthread_mutex_unlock(&mutex);
  return done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuCtxSynchronize(void) {
  bool capturing = false;
  pthread_mutex_lock(&mutex);
  for (CUstream stream = created_streams; stream; stream = stream->next)
    capturing |= stream->capturing;
  pthread_mutex_unlock(&mutex);
  return capturing ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : drain(current);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return enqueue(stream,
                 (struct operation){.to = (void *)to, .from = (const void *)from, .size = size});
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t size, CUstream stream) {
  return to_context == from_context ? CUDA_ERROR_INVALID_VALUE
                                    : cuMemcpyAsync(to, from, size, stream);
}

CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags) {
  (void)flags;
  if (!current) return CUDA_ERROR_INVALID_CONTEXT;
  if (!has_room(size) || posix_memalign(out, 256, size) != 0) return CUDA_ERROR_OUT_OF_MEMORY;
  allocated_bytes += malloc_usable_size(*out);
  if (size <= LARGEST_FILLED_BLOCK) memset(*out, 0xcd, size);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *out, size_t size) { return cuMemHostAlloc((void **)out, size, 0); }
CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) {
  return cuMemHostAlloc((void **)out, size, flags);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
  return (CUcontext)pool == current && resolve(stream) ? cuMemAlloc(out, size)
                                                       : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemFreeHost(void *data) {
  drain(current);
  free_block(data);
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr data) { return cuMemFreeHost((void *)data); }
CUresult cuMemFreeAsync(CUdeviceptr data, CUstream stream) {
  return enqueue(stream, (struct operation){.freed = (void *)data});
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  uint64_t size = 0;
  char path[64];
  memcpy(&size, image, sizeof size);
  /* The file stays open, so that each module has a path of its own. */
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  void *library = write(file, (const char *)image + sizeof size, size) == (ssize_t)size
                      ? dlopen(path, RTLD_NOW)
                      : NULL;
  CUfunction function = library ? malloc(sizeof *function) : NULL;
  if (!function) return CUDA_ERROR_INVALID_IMAGE;
  *(void **)&function->run = dlsym(library, "run_grid");
  function->parameter_sizes = dlsym(library, "parameter_sizes");
  *module = (CUmodule)function;
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
  free(module);
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
  if (!blocks || !threads || grid_y * grid_z * block_y * block_z != 1 || shared_bytes > 48 << 10 ||
      extra)
    return CUDA_ERROR_INVALID_VALUE;
  if (!resolve(stream)) return CUDA_ERROR_INVALID_CONTEXT;
  struct operation operation = {.kernel = kernel, .blocks = blocks, .shared_bytes = shared_bytes};
  for (int i = 0; kernel->parameter_sizes[i]; i++) {
    if (!(operation.parameters[i] = malloc(kernel->parameter_sizes[i]))) abort();
    memcpy(operation.parameters[i], parameters[i], kernel->parameter_sizes[i]);
  }
  return enqueue(stream, operation);
}
