/* Compiles a kernel with NVRTC, unless the cache folder has it. */
#include "jit/compile.h"

#include <stdio.h>
#include <string.h>

#include "core/counters.h"
#include "core/hash.h"
#include "jit/disk_cache.h"
#include "jit/nvrtc.h"

enum { OPTION_COUNT = 6, OPTION_SIZE = 32, MOST_SOURCES = 32 };

/* One compile: the file `family`.cu, which is one of the embedded files or of `extras`. */
struct recipe {
  const char *family, *const *options;
  int option_count;
  const struct kernel_source *extras;
  int extra_count;
  char identity[CACHE_IDENTITY_SIZE];
};

const char *kernel_family_name(int32_t family) {
  static const char *const names[] = {
      [KERNEL_TILE] = "tile",    [KERNEL_SCAN] = "scan",     [KERNEL_PACK] = "pack",
      [KERNEL_MAP] = "map",      [KERNEL_MATRIX] = "matrix", [KERNEL_VALID] = "valid",
      [KERNEL_PADDED] = "padded"};
  return names[family];
}

static colxchg_status describe_failure(nvrtcProgram program, nvrtcResult result,
                                       const struct recipe *recipe, colxchg_error *error) {
  size_t size = 0;
  char *log = program && nvrtc.nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS
                  ? heap_allocate(size + 1, NULL)
                  : NULL;
  if (log) nvrtc.nvrtcGetProgramLog(program, log);
  const bool callers = recipe->extras && result == NVRTC_ERROR_COMPILATION;
  if (callers)
    error_write(error, "the row function does not compile: %s", log ? log : "");
  else
    error_write(
        error,
        "NVRTC failed with %s (it must know this GPU, and find its builtins library) on %s: %s",
        nvrtc.nvrtcGetErrorString(result), recipe->identity, log ? log : "");
  heap_free(log);
  if (callers) return COLXCHG_INVALID;
  return result == NVRTC_ERROR_OUT_OF_MEMORY ? COLXCHG_OUT_OF_MEMORY : COLXCHG_DEVICE_FAILED;
}

static colxchg_status compile(const struct recipe *recipe, struct cubin *out,
                              colxchg_error *error) {
  const char *names[MOST_SOURCES], *texts[MOST_SOURCES];
  const int count = kernel_source_count + recipe->extra_count;
  for (int i = 0; i < count && i < MOST_SOURCES; i++) {
    const struct kernel_source *file =
        i < recipe->extra_count ? &recipe->extras[i] : &kernel_sources[i - recipe->extra_count];
    names[i] = file->name;
    texts[i] = file->text;
  }
  char root[64];
  snprintf(root, sizeof root, "#include \"%s.cu\"\n", recipe->family);
  nvrtcProgram program = NULL;
  struct cubin cubin = {0};
  nvrtcResult result = nvrtc.nvrtcCreateProgram(&program, root, "colxchg.cu", count, texts, names);
  if (!result) result = nvrtc.nvrtcCompileProgram(program, recipe->option_count, recipe->options);
  if (!result) result = nvrtc.nvrtcGetCUBINSize(program, &cubin.size);
  if (!result && !(cubin.data = heap_reserve(cubin.size, NULL))) result = NVRTC_ERROR_OUT_OF_MEMORY;
  if (!result) result = nvrtc.nvrtcGetCUBIN(program, cubin.data);
  const colxchg_status status =
      result ? describe_failure(program, result, recipe, error) : COLXCHG_OK;
  if (program) nvrtc.nvrtcDestroyProgram(&program);
  if (status)
    heap_free(cubin.data);
  else
    *out = cubin;
  return status;
}

static uint64_t hash_sources(uint64_t hash, const struct kernel_source *files, int count) {
  for (int i = 0; i < count; i++) hash = hash_bytes(hash, files[i].text, strlen(files[i].text) + 1);
  return hash;
}

colxchg_status compile_or_read(const struct kernel_key *key, int32_t architecture,
                               struct cubin *out, colxchg_error *error) {
  int32_t version = 0;
  TRY(colxchg_nvrtc_version(&version, error));
  static const char *const prefixes[OPTION_COUNT] = {
      "-std=c++", "-arch=sm_", "-DWORD=", "-DVECTOR=", "-DRANK=", "-DVARIANT="};
  const int32_t values[OPTION_COUNT] = {17,          architecture, key->word,
                                        key->vector, key->rank,    key->variant};
  const uint64_t source_hash = hash_sources(HASH_SEED, kernel_sources, kernel_source_count);

  char texts[OPTION_COUNT][OPTION_SIZE];
  const char *options[OPTION_COUNT];
  struct recipe recipe = {kernel_family_name(key->family), options, OPTION_COUNT};
  char *identity = recipe.identity;
  size_t used = (size_t)snprintf(identity, CACHE_IDENTITY_SIZE, "%s source=%016" PRIx64 " nvrtc=%d",
                                 kernel_family_name(key->family), source_hash, version);
  for (int i = 0; i < OPTION_COUNT; i++) {
    snprintf(texts[i], OPTION_SIZE, "%s%d", prefixes[i], values[i]);
    options[i] = texts[i];
    used += (size_t)snprintf(identity + used, CACHE_IDENTITY_SIZE - used, " %s", options[i]);
  }

  if (disk_cache_read(identity, out)) {
    counter_add(COLXCHG_COUNTER_DISK_HITS, 1);
    return COLXCHG_OK;
  }
  TRY(compile(&recipe, out, error));
  counter_add(COLXCHG_COUNTER_COMPILES, 1);
  disk_cache_write(identity, out);
  return COLXCHG_OK;
}

/* A hash can collide, so the entry of a caller's source ends in that whole source. */
static bool read_with_source(const char *identity, const char *source, struct cubin *out) {
  const size_t size = strlen(source) + 1;
  struct cubin entry;
  if (!disk_cache_read(identity, &entry)) return false;
  if (entry.size > size && memcmp(entry.data + entry.size - size, source, size) == 0) {
    *out = (struct cubin){entry.data, entry.size - size};
    return true;
  }
  heap_free(entry.data);
  return false;
}

static void write_with_source(const char *identity, const char *source, const struct cubin *cubin) {
  const size_t size = strlen(source) + 1;
  const struct cubin entry = {heap_reserve(cubin->size + size, NULL), cubin->size + size};
  if (!entry.data) return;
  memcpy(mempcpy(entry.data, cubin->data, cubin->size), source, size);
  disk_cache_write(identity, &entry);
  heap_free(entry.data);
}

colxchg_status compile_or_read_source(const struct kernel_key *key, const char *source,
                                      int32_t architecture, struct cubin *out,
                                      colxchg_error *error) {
  int32_t version = 0;
  TRY(colxchg_nvrtc_version(&version, error));
  const bool is_bool = key->variant == COLXCHG_DTYPE_BOOL;
  char integer[OPTION_SIZE], target[OPTION_SIZE], root[256];
  snprintf(integer, sizeof integer, "%sint%d_t", key->variant == COLXCHG_DTYPE_UINT ? "u" : "",
           8 * key->word);
  const char *type = is_bool ? "bool" : integer;
  if (key->variant == COLXCHG_DTYPE_FLOAT) type = key->word == 4 ? "float" : "double";
  snprintf(root, sizeof root,
           "#include <colxchg/lookup.h>\n#include \"source\"\n"
           "typedef %s colxchg_result;\n%s#include \"rows.h\"\n",
           type, is_bool ? "#define COLXCHG_RESULT_IS_BITS\n" : "");
  snprintf(target, sizeof target, "-arch=sm_%d", architecture);
  const char *const options[] = {"-std=c++17", target};
  const struct kernel_source extras[] = {{"rows.cu", root}, {"source", source}};
  struct recipe recipe = {"rows", options, 2, extras, 2};
  snprintf(recipe.identity, sizeof recipe.identity,
           "rows source=%016" PRIx64 " caller=%016" PRIx64 "+%zu %s nvrtc=%d %s %s",
           hash_sources(HASH_SEED, kernel_sources, kernel_source_count),
           hash_sources(HASH_SEED, extras, 2), strlen(source), type, version, options[0], target);

  if (read_with_source(recipe.identity, source, out)) {
    counter_add(COLXCHG_COUNTER_DISK_HITS, 1);
    return COLXCHG_OK;
  }
  TRY(compile(&recipe, out, error));
  counter_add(COLXCHG_COUNTER_COMPILES, 1);
  write_with_source(recipe.identity, source, out);
  return COLXCHG_OK;
}
