/* Cache entries: one is written, damaged and read back, beside a file that is not the cache's. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/heap.h"
#include "fuzz.h"
#include "jit/disk_cache.h"

enum { LARGEST_CUBIN = 64, LARGEST_FILE = 1024 };

struct contents {
  size_t size;
  uint8_t bytes[LARGEST_FILE];
};

static char folder_path[PATH_MAX];
static int folder = -1;

static void remove_folder(void) { rmdir(folder_path); }

static void make_folder(void) {
  const char *base = getenv("TMPDIR");
  snprintf(folder_path, sizeof folder_path, "%s/colxchg-fuzz-XXXXXX", base ? base : P_tmpdir);
  CHECK(mkdtemp(folder_path) && (folder = open(folder_path, O_RDONLY | O_DIRECTORY)) >= 0);
  setenv("COLXCHG_CACHE_DIR", folder_path, 1);
  atexit(remove_folder);
}

static bool is_entry_name(const char *name) {
  return strspn(name, "0123456789abcdef") == 16 && strncmp(name + 16, ".colxchg", 8) == 0;
}

/* Whatever its identity says, an entry is the folder's only file, and is named by a hash. */
static void find_entry(char *name) {
  DIR *listing = opendir(folder_path);
  int count = 0;
  CHECK(listing);
  for (const struct dirent *entry = NULL; (entry = readdir(listing));) {
    if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
    memcpy(name, entry->d_name, strlen(entry->d_name) + 1);
    count++;
  }
  closedir(listing);
  CHECK(count == 1 && is_entry_name(name));
}

static void load(const char *name, struct contents *out) {
  const int file = openat(folder, name, O_RDONLY);
  const ssize_t size = read(file, out->bytes, sizeof out->bytes);
  CHECK(size >= 0 && close(file) == 0);
  out->size = (size_t)size;
}

static void store(const char *name, const struct contents *contents) {
  unlinkat(folder, name, 0);
  const int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  CHECK(write(file, contents->bytes, contents->size) == (ssize_t)contents->size);
  CHECK(close(file) == 0);
}

static bool same_contents(const struct contents *a, const struct contents *b) {
  return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

static void damage(struct input *input, struct contents *contents) {
  while (input->left) {
    const size_t at = (size_t)take_below(input, LARGEST_FILE - sizeof(uint64_t));
    const int64_t kind = take_below(input, 3);
    if (kind == 0) contents->bytes[at] ^= take_byte(input);
    if (kind == 1) take_bytes(input, contents->bytes + at, sizeof(uint64_t));
    if (kind == 2) contents->size = at;
  }
}

/* With room for one entry, a write evicts every other file of the cache's, and nothing else. */
static void evict_beside(const char *stranger, const char *identity,
                         const struct machine_code *cubin, size_t room) {
  char limit[32], name[NAME_MAX + 1];
  const bool usable = *stranger && strlen(stranger) <= NAME_MAX && !strchr(stranger, '/') &&
                      strcmp(stranger, ".") != 0 && strcmp(stranger, "..") != 0;
  if (usable) store(stranger, &(struct contents){.size = 2});
  snprintf(limit, sizeof limit, "%zu", room);
  setenv("COLXCHG_CACHE_BYTES", limit, 1);
  disk_cache_write(identity, cubin);
  if (usable) CHECK(unlinkat(folder, stranger, 0) == 0 || is_entry_name(stranger));
  find_entry(name);
  CHECK(unlinkat(folder, name, 0) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct input input = {data, size};
  char identity[CACHE_IDENTITY_SIZE] = {0}, name[NAME_MAX + 1], code[LARGEST_CUBIN];
  struct contents written = {0};
  if (folder < 0) make_folder();
  char *text = take_text(&input), *stranger = take_text(&input);
  strncpy(identity, text, sizeof identity - 1);
  struct machine_code cubin = {.data = code, .size = (size_t)take_below(&input, LARGEST_CUBIN) + 1},
                      found;
  take_bytes(&input, code, cubin.size);

  unsetenv("COLXCHG_CACHE_BYTES");
  disk_cache_write(identity, &cubin);
  find_entry(name);
  load(name, &written);
  const size_t entry_size = written.size;
  struct contents damaged = written;
  damage(&input, &damaged);
  store(name, &damaged);

  const bool hit = disk_cache_read(identity, &found);
  if (same_contents(&damaged, &written))
    CHECK(hit && found.size == cubin.size && memcmp(found.data, code, cubin.size) == 0);
  if (hit) {
    /* Only a file that the cache itself could have written is a hit. */
    disk_cache_write(identity, &found);
    load(name, &written);
    CHECK(same_contents(&damaged, &written));
    heap_free(found.data);
  }
  evict_beside(stranger, identity, &cubin, entry_size);
  free(text);
  free(stranger);
  return 0;
}
