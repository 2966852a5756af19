/* A plug-in serves one major version of libsycl, and its name ends as that library's does. A
 * failure is not remembered, so that a caller can load a runtime and retry. */
#include "device/oneapi_runtime.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/lock.h"

#define PLUGIN_STEM "libcolxchg_oneapi"
enum { NEWEST_MAJOR = 20, ENDING_SIZE = 32 };

static const struct oneapi_plugin *_Atomic plugin;
static _Atomic int32_t loaded_in_generation;
/* The loader's count of loads when the process was last seen to hold one runtime. */
static _Atomic unsigned long long checked_loads;

struct census {
  unsigned long long loads;
  int count;
  char endings[2][ENDING_SIZE]; /* such as ".so.8" */
};

static int note_runtime(struct dl_phdr_info *library, size_t size, void *context) {
  (void)size;
  struct census *census = context;
  census->loads = library->dlpi_adds;
  if (census->loads == checked_loads) return 1;
  const char *slash = strrchr(library->dlpi_name, '/'),
             *name = slash ? slash + 1 : library->dlpi_name;
  const bool is_preview = strncmp(name, "libsycl-preview.so", strlen("libsycl-preview.so")) == 0;
  if (!is_preview && strncmp(name, "libsycl.so", strlen("libsycl.so")) != 0) return 0;
  /* A runtime that was opened by another name than its soname still has that in its strings. */
  const char *strings = NULL;
  const ElfW(Dyn) *soname = NULL;
  for (int i = 0; i < library->dlpi_phnum; i++) {
    if (library->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    for (const ElfW(Dyn) *entry = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);
         entry->d_tag != DT_NULL; entry++) {
      if (entry->d_tag == DT_SONAME) soname = entry;
      if (entry->d_tag == DT_STRTAB && entry->d_un.d_ptr >= library->dlpi_addr)
        strings = (const char *)entry->d_un.d_ptr;
    }
  }
  if (strings && soname && strncmp(strings + soname->d_un.d_val, "libsycl", 7) == 0)
    name = strings + soname->d_un.d_val;
  snprintf(census->endings[census->count], ENDING_SIZE, "%s", name + strlen("libsycl"));
  return ++census->count == 2;
}

static colxchg_status take_census(struct census *census, colxchg_error *error) {
  census->count = 0;
  dl_iterate_phdr(note_runtime, census);
  if (census->count < 2) return COLXCHG_OK;
  return FAIL(
      error, COLXCHG_UNAVAILABLE,
      "this process has loaded two SYCL runtimes, libsycl%s and libsycl%s, whose queues and "
      "events do not mix; use libraries that share one, and import those before colxchg "
      "first uses oneAPI",
      census->endings[0], census->endings[1]);
}

/* The plug-in lies beside the library, unless the environment names a folder. */
static bool path_of(const char *ending, char *path) {
  const char *folder = secure_getenv("COLXCHG_ONEAPI_DIR");
  int length = folder ? (int)strlen(folder) : 0;
  Dl_info self;
  if (!length && dladdr((void *)&plugin, &self) && strrchr(self.dli_fname, '/')) {
    folder = self.dli_fname;
    length = (int)(strrchr(folder, '/') - folder);
  }
  const int size =
      snprintf(path, PATH_MAX, "%.*s/" PLUGIN_STEM "%s", length, length ? folder : "", ending);
  return length && size < PATH_MAX && access(path, F_OK) == 0;
}

static colxchg_status find(const struct census *census, char *path, colxchg_error *error) {
  if (census->count && path_of(census->endings[0], path)) return COLXCHG_OK;
  for (int major = NEWEST_MAJOR; major >= 0; major--) {
    char ending[ENDING_SIZE];
    snprintf(ending, sizeof ending, ".so.%d", major);
    if (!path_of(ending, path)) continue;
    if (!census->count) return COLXCHG_OK;
    return FAIL(
        error, COLXCHG_UNAVAILABLE,
        "this process uses libsycl%s, and colxchg's oneAPI plug-in was built for libsycl%s; "
        "the versions do not mix, so build colxchg against the runtime in use",
        census->endings[0], ending);
  }
  return FAIL(error, COLXCHG_UNAVAILABLE,
              "colxchg's oneAPI plug-in (" PLUGIN_STEM ") is missing, so oneAPI columns only pass "
              "through; install a SYCL runtime, such as intel-sycl-rt, and build colxchg again");
}

static colxchg_status load(const struct census *census, colxchg_error *error) {
  char path[PATH_MAX];
  TRY(find(census, path, error));
  /* Intel's math library, which the runtime brings, crashes the loader unless this came first. */
  dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  const struct oneapi_plugin *found = library ? dlsym(library, ONEAPI_PLUGIN_SYMBOL) : NULL;
  if (!found)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "no SYCL runtime: %s; install the one that colxchg was built against, or a newer "
                "one of the same major version, where the loader finds it",
                dlerror());
  loaded_in_generation = fork_generation();
  plugin = found;
  return COLXCHG_OK;
}

const struct oneapi_plugin *oneapi_loaded(void) {
  return plugin && loaded_in_generation == fork_generation() ? plugin : NULL;
}

colxchg_status oneapi_load(const struct oneapi_plugin **out, colxchg_error *error) {
  if (plugin && !oneapi_loaded())
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "SYCL does not survive fork, and the parent of this process has used it; start the "
                "process by spawn or exec");
  struct census census;
  TRY(take_census(&census, error));
  if (plugin)
    checked_loads = census.loads;
  else
    TRY(load(&census, error));
  *out = plugin;
  return COLXCHG_OK;
}
