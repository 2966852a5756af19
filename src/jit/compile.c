/* Compiles a kernel with NVRTC, unless the cache folder has it. */
#include "jit/compile.h"

#include <stdio.h>
#include <string.h>

#include "core/counters.h"
#include "core/hash.h"
#include "jit/disk_cache.h"
#include "jit/nvrtc.h"

enum { OPTION_COUNT = 6, OPTION_SIZE = 32, MOST_SOURCES = 32 };

const char *kernel_family_name(int32_t family) {
  static const char *const names[] = {
      [KERNEL_TILE] = "tile",    [KERNEL_SCAN] = "scan",     [KERNEL_PACK] = "pack",
      [KERNEL_MAP] = "map",      [KERNEL_MATRIX] = "matrix", [KERNEL_VALID] = "valid",
      [KERNEL_PADDED] = "padded"};
  return names[family];
}

static colxchg_status describe_failure(nvrtcProgram program, nvrtcResult result,
                                       const char *identity, colxchg_error *error) {
  size_t size = 0;
  char *log = program && nvrtc.nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS
                  ? heap_allocate(size + 1, NULL)
                  : NULL;
  if (log) nvrtc.nvrtcGetProgramLog(program, log);
  error_write(
      error,
      "NVRTC failed with %s (it must know this GPU, and find its builtins library) on %s: %s",
      nvrtc.nvrtcGetErrorString(result), identity, log ? log : "");
  heap_free(log);
  return result == NVRTC_ERROR_OUT_OF_MEMORY ? COLXCHG_OUT_OF_MEMORY : COLXCHG_DEVICE_FAILED;
}

static colxchg_status compile(int32_t family, const char *const *options, const char *identity,
                              struct cubin *out, colxchg_error *error) {
  const char *names[MOST_SOURCES], *texts[MOST_SOURCES];
  for (int i = 0; i < kernel_source_count && i < MOST_SOURCES; i++) {
    names[i] = kernel_sources[i].name;
    texts[i] = kernel_sources[i].text;
  }
  char root[64];
  snprintf(root, sizeof root, "#include \"%s.cu\"\n", kernel_family_name(family));
  nvrtcProgram program = NULL;
  struct cubin cubin = {0};
  nvrtcResult result =
      nvrtc.nvrtcCreateProgram(&program, root, "colxchg.cu", kernel_source_count, texts, names);
  if (!result) result = nvrtc.nvrtcCompileProgram(program, OPTION_COUNT, options);
  if (!result) result = nvrtc.nvrtcGetCUBINSize(program, &cubin.size);
  if (!result && !(cubin.data = heap_reserve(cubin.size, NULL))) result = NVRTC_ERROR_OUT_OF_MEMORY;
  if (!result) result = nvrtc.nvrtcGetCUBIN(program, cubin.data);
  const colxchg_status status =
      result ? describe_failure(program, result, identity, error) : COLXCHG_OK;
  if (program) nvrtc.nvrtcDestroyProgram(&program);
  if (status)
    heap_free(cubin.data);
  else
    *out = cubin;
  return status;
}

colxchg_status compile_or_read(const struct kernel_key *key, int32_t architecture,
                               struct cubin *out, colxchg_error *error) {
  int32_t version = 0;
  TRY(colxchg_nvrtc_version(&version, error));
  static const char *const prefixes[OPTION_COUNT] = {
      "-std=c++", "-arch=sm_", "-DWORD=", "-DVECTOR=", "-DRANK=", "-DVARIANT="};
  const int32_t values[OPTION_COUNT] = {17,          architecture, key->word,
                                        key->vector, key->rank,    key->variant};
  uint64_t source_hash = HASH_SEED;
  for (int i = 0; i < kernel_source_count; i++)
    source_hash =
        hash_bytes(source_hash, kernel_sources[i].text, strlen(kernel_sources[i].text) + 1);

  char texts[OPTION_COUNT][OPTION_SIZE], identity[CACHE_IDENTITY_SIZE] = "";
  const char *options[OPTION_COUNT];
  size_t used = (size_t)snprintf(identity, sizeof identity, "%s source=%016" PRIx64 " nvrtc=%d",
                                 kernel_family_name(key->family), source_hash, version);
  for (int i = 0; i < OPTION_COUNT; i++) {
    snprintf(texts[i], OPTION_SIZE, "%s%d", prefixes[i], values[i]);
    options[i] = texts[i];
    used += (size_t)snprintf(identity + used, sizeof identity - used, " %s", options[i]);
  }

  if (disk_cache_read(identity, out)) {
    counter_add(COLXCHG_COUNTER_DISK_HITS, 1);
    return COLXCHG_OK;
  }
  TRY(compile(key->family, options, identity, out, error));
  counter_add(COLXCHG_COUNTER_COMPILES, 1);
  disk_cache_write(identity, out);
  return COLXCHG_OK;
}
