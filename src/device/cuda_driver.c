/* Loads the CUDA driver and opens its GPUs. */
#include "device/cuda_driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "core/lock.h"

/* The first that loads the code of NVRTC 12. */
enum { OLDEST_DRIVER = 12000 };
/* Freed device memory that the pool keeps: the cost of mapping it again, against the needs of the
 * process's other allocators. */
#define POOL_RESERVE (UINT64_C(2) << 30)

struct driver driver;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static colxchg_status load_status;
static colxchg_error load_error;
static int32_t load_generation;

static struct gpu gpus[MAX_GPUS];
static atomic_bool opened[MAX_GPUS];
static bool opening[MAX_GPUS];
/* For each GPU, a bit for each peer that it has dealt with. */
static _Atomic uint64_t pool_peers[MAX_GPUS], transfer_peers[MAX_GPUS];

colxchg_status driver_check(CUresult result, const char *action, colxchg_error *error) {
  if (result == CUDA_SUCCESS) return COLXCHG_OK;
  const char *name = NULL, *text = NULL;
  driver.cuGetErrorName(result, &name);
  driver.cuGetErrorString(result, &text);
  const char *remedy = "";
  if (result == CUDA_ERROR_OUT_OF_MEMORY) remedy = "; release columns, or work on slices";
  if (result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT)
    remedy = "; the stream and the event must be alive, and belong to the primary context of the "
             "data's GPU";
  return FAIL(error,
              result == CUDA_ERROR_OUT_OF_MEMORY ? COLXCHG_OUT_OF_MEMORY : COLXCHG_DEVICE_FAILED,
              "CUDA could not %s: %s (%s)%s", action, text ? text : "unknown error",
              name ? name : "unknown", remedy);
}

/* A failure is not remembered, since it may be a passing lack of memory or of descriptors. */
static void *open_driver(void) {
  static void *_Atomic library;
  void *found = library;
  if (!found && (found = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))) library = found;
  return found;
}

int driver_version(void) {
  void *library = open_driver();
  __typeof__(cuDriverGetVersion) *ask = NULL;
  int version = 0;
  if (library) *(void **)&ask = dlsym(library, "cuDriverGetVersion");
  return ask && ask(&version) == CUDA_SUCCESS ? version : 0;
}

static colxchg_status start_driver(colxchg_error *error) {
#define QUOTE(name) #name
#define DRIVER_SYMBOL(name) {QUOTE(name), &driver.name},
  static const struct {
    const char *name;
    void *slot;
  } symbols[] = {DRIVER_FUNCTIONS(DRIVER_SYMBOL)};
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++) {
    void *address = dlsym(open_driver(), symbols[i].name);
    if (!address)
      return FAIL(error, COLXCHG_UNAVAILABLE,
                  "the NVIDIA driver lacks %s; install one for CUDA %d.%d or newer",
                  symbols[i].name, OLDEST_DRIVER / 1000, OLDEST_DRIVER % 1000 / 10);
    memcpy(symbols[i].slot, &address, sizeof address);
  }
  CUresult result = driver.cuInit(0);
  if (result == CUDA_ERROR_NOT_INITIALIZED)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "CUDA cannot start, as in a process forked after its parent used CUDA; start "
                "workers with spawn");

  if (result == CUDA_SUCCESS) result = driver.cuDeviceGetCount(&driver.gpu_count);
  if (result != CUDA_SUCCESS || driver.gpu_count == 0)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "no GPU: the NVIDIA driver finds none (result %d); check nvidia-smi and "
                "CUDA_VISIBLE_DEVICES, or keep the data on the CPU",
                (int)result);
  if (driver.gpu_count > MAX_GPUS) driver.gpu_count = MAX_GPUS;
  return COLXCHG_OK;
}

static void load(void) {
  load_generation = fork_generation();
  load_status = start_driver(&load_error);
}

colxchg_status driver_load(colxchg_error *error) {
  if (!open_driver())
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "no GPU: %s; install the NVIDIA driver, or keep the data on the CPU", dlerror());
  pthread_once(&load_once, load);
  if (load_status) return FAIL(error, load_status, "%s", load_error.message);
  if (load_generation == fork_generation()) return COLXCHG_OK;
  return FAIL(error, COLXCHG_UNAVAILABLE,
              "CUDA cannot be used in a process forked after its parent used it; start workers "
              "with spawn, or first copy the data to the CPU with the policy \"always\"");
}

static CUresult create_pool(int32_t id, CUmemoryPool *out) {
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = id}};
  cuuint64_t reserve = POOL_RESERVE;
  const CUresult result = driver.cuMemPoolCreate(out, &properties);
  return result ? result
                : driver.cuMemPoolSetAttribute(*out, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &reserve);
}

/* The driver's threshold covers the memory that is in use too, so it follows that in steps. */
void gpu_count_pooled(int32_t id, int64_t bytes) {
  enum { STEP = 128 << 20 };
  static _Atomic int64_t in_use[MAX_GPUS];
  const int64_t before = atomic_fetch_add(&in_use[id], bytes), steps = (before + bytes) / STEP;
  cuuint64_t threshold = POOL_RESERVE + (uint64_t)steps * STEP;
  if (steps != before / STEP)
    driver.cuMemPoolSetAttribute(gpu_find(id)->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
}

static CUresult start_gpu(int32_t id, struct gpu *gpu) {
  static const CUdevice_attribute asked[] = {
      CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
      CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED};
  int answers[4] = {0};
  CUdevice device = 0;
  CUresult result = driver.cuDeviceGet(&device, id);
  for (int i = 0; i < 4 && !result; i++)
    result = driver.cuDeviceGetAttribute(&answers[i], asked[i], device);
  size_t memory_size = 0;
  if (!result) result = driver.cuDeviceTotalMem(&memory_size, device);
  if (!result && !gpu->context) result = driver.cuDevicePrimaryCtxRetain(&gpu->context, device);
  if (!result && answers[3] && !gpu->pool) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    result = create_pool(id, &gpu->pool);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
  }
  gpu->architecture = 10 * answers[0] + answers[1];
  gpu->multiprocessors = answers[2];
  gpu->memory_size = (int64_t)memory_size;
  return result;
}

const struct gpu *gpu_find(int32_t id) {
  return id < MAX_GPUS && opened[id] && load_generation == fork_generation() ? &gpus[id] : NULL;
}

colxchg_status gpu_open(int32_t id, const struct gpu **out, colxchg_error *error) {
  *out = gpu_find(id);
  if (*out) return COLXCHG_OK;
  TRY(driver_load(error));
  if (id >= driver.gpu_count)
    return FAIL(error, COLXCHG_INVALID, "there is no device cuda:%d; use an id below %d", id,
                driver.gpu_count);
  lock_acquire();
  while (opening[id]) lock_wait();
  opening[id] = true;
  lock_release();
  const CUresult result = opened[id] ? CUDA_SUCCESS : start_gpu(id, &gpus[id]);
  lock_acquire();
  opened[id] = result == CUDA_SUCCESS;
  opening[id] = false;
  lock_notify();
  lock_release();
  *out = &gpus[id];
  return driver_check(result, "open the GPU", error);
}

bool gpus_share_managed(void) {
  /* Without a driver no kernel runs. */
  if (driver_load(NULL)) return true;
  int shares = 1;
  for (CUdevice id = 0; id < driver.gpu_count && shares; id++)
    driver.cuDeviceGetAttribute(&shares, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, id);
  return shares;
}

static bool can_access(CUdevice reader, CUdevice owner) {
  int can = 0;
  return driver.cuDeviceCanAccessPeer(&can, reader, owner) == CUDA_SUCCESS && can;
}

void gpu_share_pool(int32_t id) {
  for (int32_t peer = 0; peer < driver.gpu_count; peer++) {
    unsigned flags = 0;
    int is_active = 0;
    if (peer == id || pool_peers[id] >> peer & 1 ||
        driver.cuDevicePrimaryCtxGetState(peer, &flags, &is_active) || !is_active)
      continue;
    const CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = peer},
                                    CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    if (can_access(peer, id)) driver.cuMemPoolSetAccess(gpus[id].pool, &access, 1);
    pool_peers[id] |= UINT64_C(1) << peer;
  }
}

/* Without access, or past the driver's limit on peers, the driver stages the transfer itself. */
void gpu_reach_peer(int32_t id, int32_t peer) {
  if (transfer_peers[id] >> peer & 1) return;
  if (can_access(id, peer)) driver.cuCtxEnablePeerAccess(gpus[peer].context, 0);
  transfer_peers[id] |= UINT64_C(1) << peer;
}
