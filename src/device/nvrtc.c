/* Loads NVRTC, and compiles with it. A failure to load is not remembered, so that a caller can add
 * a folder and retry. */
#include "device/nvrtc.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/integer.h"
#include "core/lock.h"
#include "device/cuda_driver.h"

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 14 };

struct nvrtc nvrtc;
static _Atomic int32_t loaded_version;

static struct directory {
  struct directory *next;
  char path[];
} * _Atomic added_directories;

colxchg_status colxchg_nvrtc_add_directory(const char *directory, colxchg_error *error) {
  REQUIRE(error, directory);
  const size_t size = strlen(directory) + 1;
  struct directory *added = heap_allocate(sizeof *added + size, error);
  if (!added) return COLXCHG_OUT_OF_MEMORY;
  memcpy(added->path, directory, size);
  lock_acquire();
  const struct directory *known = added_directories;
  while (known && strcmp(known->path, directory) != 0) known = known->next;
  if (!known) {
    added->next = added_directories;
    added_directories = added;
  }
  lock_release();
  if (known) heap_free(added);
  return COLXCHG_OK;
}

static void *open_in(const char *directory, const char *subdirectory, int major) {
  char path[PATH_MAX];
  if (!directory || snprintf(path, sizeof path, "%s%slibnvrtc.so.%d", directory, subdirectory,
                             major) >= (int)sizeof path)
    return NULL;
  return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* A driver loads the code of its own major version and of older ones. */
static void *search(void) {
  void *library = NULL;
  const int version = driver_version();
  for (int major = version ? version / 1000 : NEWEST_MAJOR; major >= OLDEST_MAJOR && !library;
       major--) {
    library = open_in("", "", major);
    for (const struct directory *added = added_directories; added && !library; added = added->next)
      library = open_in(added->path, "/", major);
    const char *const toolkits[] = {secure_getenv("CUDA_HOME"), secure_getenv("CUDA_PATH"),
                                    "/usr/local/cuda"};
    for (int i = 0; i < COUNT_OF(toolkits) && !library; i++)
      library = open_in(toolkits[i], "/lib64/", major);
  }
  return library;
}

/* NVRTC opens its builtins by their bare name, which the loader may not find in a wheel's folder.
 */
static void open_builtins(void *symbol, int major, int minor) {
  Dl_info info;
  const char *slash = dladdr(symbol, &info) && info.dli_fname ? strrchr(info.dli_fname, '/') : NULL;
  char path[PATH_MAX];
  if (slash &&
      snprintf(path, sizeof path, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - info.dli_fname),
               info.dli_fname, major, minor) < (int)sizeof path)
    dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

static colxchg_status load(colxchg_error *error) {
  const char *chosen = secure_getenv("COLXCHG_NVRTC");
  if (chosen && !*chosen) chosen = NULL;
  void *library = chosen ? dlopen(chosen, RTLD_NOW | RTLD_LOCAL) : search();
  if (!library && chosen)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "no NVRTC: %s; set COLXCHG_NVRTC to the path of libnvrtc, or unset it", dlerror());
  if (!library)
    return FAIL(
        error, COLXCHG_UNAVAILABLE,
        "no NVRTC: no libnvrtc that suits the driver was found; install the CUDA Toolkit or the "
        "nvidia-cuda-nvrtc package, or set COLXCHG_NVRTC to its path");
  struct nvrtc found;
#define NVRTC_SYMBOL(name) {#name, &found.name},
  const struct {
    const char *name;
    void *slot;
  } symbols[] = {NVRTC_FUNCTIONS(NVRTC_SYMBOL)};
  void *address = NULL;
  for (int i = 0; i < COUNT_OF(symbols); i++) {
    address = dlsym(library, symbols[i].name);
    if (!address)
      return FAIL(error, COLXCHG_UNAVAILABLE,
                  "no NVRTC: the library lacks %s; install NVRTC 12 or newer", symbols[i].name);
    memcpy(symbols[i].slot, &address, sizeof address);
  }
  int major = 0, minor = 0;
  found.nvrtcVersion(&major, &minor);
  open_builtins(address, major, minor);
  lock_acquire();
  if (!loaded_version) {
    nvrtc = found;
    loaded_version = major * 1000 + minor;
  }
  lock_release();
  return COLXCHG_OK;
}

colxchg_status colxchg_nvrtc_version(int32_t *out, colxchg_error *error) {
  REQUIRE(error, out);
  if (!loaded_version) TRY(load(error));
  *out = loaded_version;
  return COLXCHG_OK;
}

static colxchg_status describe_failure(nvrtcProgram program, nvrtcResult result,
                                       const struct compilation *compilation,
                                       colxchg_error *error) {
  size_t size = 0;
  char *log = program && nvrtc.nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS
                  ? heap_allocate(size + 1, NULL)
                  : NULL;
  if (log) nvrtc.nvrtcGetProgramLog(program, log);
  const bool callers = compilation->is_callers && result == NVRTC_ERROR_COMPILATION;
  if (callers)
    error_write(error, "the row function does not compile: %s", log ? log : "");
  else
    error_write(
        error,
        "NVRTC failed with %s (it must know this GPU, and find its builtins library) on %s: %s",
        nvrtc.nvrtcGetErrorString(result), compilation->identity, log ? log : "");
  heap_free(log);
  if (callers) return COLXCHG_INVALID;
  return result == NVRTC_ERROR_OUT_OF_MEMORY ? COLXCHG_OUT_OF_MEMORY : COLXCHG_DEVICE_FAILED;
}

colxchg_status nvrtc_compile(const struct compilation *compilation, struct machine_code *out,
                             colxchg_error *error) {
  nvrtcProgram program = NULL;
  struct machine_code cubin = {0};
  nvrtcResult result =
      nvrtc.nvrtcCreateProgram(&program, compilation->root, "colxchg.cu", compilation->count,
                               compilation->texts, compilation->names);
  if (!result)
    result = nvrtc.nvrtcCompileProgram(program, compilation->option_count, compilation->options);
  if (!result) result = nvrtc.nvrtcGetCUBINSize(program, &cubin.size);
  if (!result && !(cubin.data = heap_reserve(cubin.size, NULL))) result = NVRTC_ERROR_OUT_OF_MEMORY;
  if (!result) result = nvrtc.nvrtcGetCUBIN(program, cubin.data);
  const colxchg_status status =
      result ? describe_failure(program, result, compilation, error) : COLXCHG_OK;
  if (program) nvrtc.nvrtcDestroyProgram(&program);
  if (status)
    heap_free(cubin.data);
  else
    *out = cubin;
  return status;
}
