/* Compiles a kernel with the back end's compiler, unless the cache folder has it. */
#include "jit/compile.h"

#include <stdio.h>
#include <string.h>

#include "core/counters.h"
#include "core/exit.h"
#include "core/hash.h"
#include "core/heap.h"
#include "jit/disk_cache.h"

enum { MOST_OPTIONS = 11, OPTION_SIZE = 32, ROOT_SIZE = 256 };

/* One compile: `root` includes some of the embedded files and, if there is one, `source`. */
struct recipe {
  struct compiler compiler;
  char root[ROOT_SIZE];
  const char *source;
  char options[MOST_OPTIONS][OPTION_SIZE];
  int option_count;
  char identity[CACHE_IDENTITY_SIZE];
};

const char *kernel_family_name(int32_t family) {
  static const char *const names[] = {
      [KERNEL_TILE] = "tile",     [KERNEL_SCAN] = "scan",     [KERNEL_PACK] = "pack",
      [KERNEL_MAP] = "map",       [KERNEL_MATRIX] = "matrix", [KERNEL_VALID] = "valid",
      [KERNEL_PADDED] = "padded", [KERNEL_SUM] = "sum",       [KERNEL_TAKE] = "take",
      [KERNEL_LEARN] = "learn",   [KERNEL_JOIN] = "join",     [KERNEL_ROWS] = "rows"};
  return names[family];
}

static colxchg_status compile(const struct backend *backend, const struct recipe *recipe,
                              struct machine_code *out, colxchg_error *error) {
  const int count = kernel_source_count + (recipe->source != NULL);
  const char **names = heap_reserve(2 * (size_t)count * sizeof *names, error);
  if (!names) return COLXCHG_OUT_OF_MEMORY;
  const char **texts = names + count;
  for (int i = 0; i < count; i++) {
    names[i] = i < kernel_source_count ? kernel_sources[i].name : "source";
    texts[i] = i < kernel_source_count ? kernel_sources[i].text : recipe->source;
  }
  const char *options[MOST_OPTIONS];
  for (int i = 0; i < MOST_OPTIONS; i++) options[i] = recipe->options[i];
  const struct compilation compilation = {
      recipe->compiler,     recipe->root,           names,           texts, count, options,
      recipe->option_count, recipe->source != NULL, recipe->identity};
  const colxchg_status status = backend->compile(&compilation, out, error);
  heap_free((void *)names);
  return status;
}

static uint64_t hash_text(uint64_t hash, const char *text) {
  return hash_bytes(hash, text, strlen(text) + 1);
}

static void add_option(struct recipe *recipe, const char *prefix, int32_t value) {
  snprintf(recipe->options[recipe->option_count++], OPTION_SIZE, "%s%d", prefix, value);
}

/* The kernel of rows.h, after the caller's source and the type of its result. */
static void add_source(struct recipe *recipe, const struct kernel_key *key, const char *source) {
  const bool is_bool = key->variant == COLXCHG_DTYPE_BOOL;
  char integer[OPTION_SIZE];
  snprintf(integer, sizeof integer, "%sint%d_t", key->variant == COLXCHG_DTYPE_UINT ? "u" : "",
           8 * key->word);
  const char *type = is_bool ? "bool" : integer;
  if (key->variant == COLXCHG_DTYPE_FLOAT) type = key->word == 4 ? "float" : "double";
  snprintf(recipe->root, sizeof recipe->root,
           "#include <colxchg/lookup.h>\n#include \"source\"\n"
           "typedef %s colxchg_result;\n%s#include \"rows.h\"\n",
           type, is_bool ? "#define COLXCHG_RESULT_IS_BITS\n" : "");
  if (key->word == 0)
    snprintf(recipe->root, sizeof recipe->root,
             "#include <colxchg/results.h>\n#include \"source\"\n"
             "#define COLXCHG_RESULTS_ARE_NESTED\n#include \"rows_nested.h\"\n");
  recipe->source = source;
}

static void write_recipe(const struct kernel_key *key, const char *source, struct recipe *recipe) {
  const struct compiler *compiler = &recipe->compiler;
  const char *family = kernel_family_name(key->family);
  add_option(recipe, "-std=c++", 17);
  add_option(recipe, compiler->makes_ptx ? "-arch=compute_" : "-arch=sm_", compiler->architecture);
  if (key->family == KERNEL_ROWS) {
    /* It gets no macro, since one could collide with a name of the caller's. */
    add_source(recipe, key, source);
  } else {
    snprintf(recipe->root, sizeof recipe->root, "#include \"%s.cu\"\n", family);
    add_option(recipe, "-DWORD=", key->word);
    add_option(recipe, "-DVECTOR=", key->vector);
    add_option(recipe, "-DRANK=", key->rank);
    add_option(recipe, "-DVARIANT=", key->variant);
  }
  if (key->source_word) {
    add_option(recipe, "-DSOURCE_WORD=", key->source_word);
    add_option(recipe, "-DKIND=", key->kind);
    add_option(recipe, "-DTARGET=", key->target);
    add_option(recipe, "-DTERMS=", key->terms);
    add_option(recipe, "-DCHECKS=", key->checks);
  }
  uint64_t hash = hash_text(HASH_SEED, recipe->root);
  if (recipe->source) hash = hash_text(hash, recipe->source);
  for (int i = 0; i < kernel_source_count; i++) hash = hash_text(hash, kernel_sources[i].text);
  char *identity = recipe->identity;
  size_t used = (size_t)snprintf(identity, CACHE_IDENTITY_SIZE, "%s source=%016" PRIx64 " nvrtc=%d",
                                 family, hash, compiler->version);
  for (int i = 0; i < recipe->option_count; i++)
    used +=
        (size_t)snprintf(identity + used, CACHE_IDENTITY_SIZE - used, " %s", recipe->options[i]);
}

/* A hash can collide, so the entry of a caller's source ends in that whole source. */
static bool read_entry(const struct recipe *recipe, struct machine_code *out) {
  if (!recipe->source) return disk_cache_read(recipe->identity, out);
  const size_t size = strlen(recipe->source) + 1;
  struct machine_code entry;
  if (!disk_cache_read(recipe->identity, &entry)) return false;
  if (entry.size > size && memcmp(entry.data + entry.size - size, recipe->source, size) == 0) {
    *out = (struct machine_code){entry.data, entry.size - size};
    return true;
  }
  heap_free(entry.data);
  return false;
}

static void write_entry(const struct recipe *recipe, const struct machine_code *code) {
  if (!recipe->source) {
    disk_cache_write(recipe->identity, code);
    return;
  }
  const size_t size = strlen(recipe->source) + 1;
  const struct machine_code entry = {heap_reserve(code->size + size, NULL), code->size + size};
  if (!entry.data) return;
  memcpy(mempcpy(entry.data, code->data, code->size), recipe->source, size);
  disk_cache_write(recipe->identity, &entry);
  heap_free(entry.data);
}

static colxchg_status obtain(const struct kernel_key *key, const char *source,
                             const struct queue *queue, struct machine_code *out,
                             colxchg_error *error) {
  struct recipe recipe = {0};
  TRY(queue->backend->choose_compiler(queue->architecture, &recipe.compiler, error));
  write_recipe(key, source, &recipe);
  if (read_entry(&recipe, out)) {
    counter_add(COLXCHG_COUNTER_DISK_HITS, 1);
    return COLXCHG_OK;
  }
  TRY(compile(queue->backend, &recipe, out, error));
  exit_watch();
  counter_add(COLXCHG_COUNTER_COMPILES, 1);
  write_entry(&recipe, out);
  return COLXCHG_OK;
}

colxchg_status compile_or_read(const struct kernel_key *key, const char *source,
                               const struct queue *queue, struct machine_code *out,
                               colxchg_error *error) {
  TRY(exit_defer(error));
  const colxchg_status status = obtain(key, source, queue, out, error);
  exit_allow();
  return status;
}
