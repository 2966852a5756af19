/* The cache folder. An entry is a header and machine code, in a file named by the hash of its
 * identity.
 */
#include "jit/disk_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "core/hash.h"
#include "core/heap.h"

/* The default holds a few thousand kernels. */
enum { DEFAULT_LIMIT = 64 << 20, LARGEST_ENTRY = 64 << 20, NAME_SIZE = 80, HASH_DIGITS = 16 };
static const char SUFFIX[] = ".colxchg";

struct header {
  char identity[CACHE_IDENTITY_SIZE];
  uint64_t checksum;
};

struct file {
  char name[NAME_SIZE];
  int64_t size;
  struct timespec used;
};

static int64_t size_limit(void) {
  const char *setting = secure_getenv("COLXCHG_CACHE_BYTES");
  char *end = NULL;
  const int64_t limit = setting ? strtoll(setting, &end, 10) : -1;
  return limit >= 0 && end != setting && !*end ? limit : DEFAULT_LIMIT;
}

static colxchg_status choose_path(char *path, colxchg_error *error) {
  static const char *const places[][2] = {
      {"COLXCHG_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/colxchg"}, {"HOME", "/.cache/colxchg"}};
  if (size_limit() == 0)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "the kernel cache is off, since COLXCHG_CACHE_BYTES is 0");
  for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
    const char *base = secure_getenv(places[i][0]);
    if (base && *base && snprintf(path, PATH_MAX, "%s%s", base, places[i][1]) < PATH_MAX)
      return COLXCHG_OK;
  }
  return FAIL(error, COLXCHG_UNAVAILABLE, "the kernel cache has no folder; set COLXCHG_CACHE_DIR");
}

/* Entries are code, so a folder that another user can write to is not used. */
static colxchg_status open_folder(char *path, int *out, colxchg_error *error) {
  TRY(choose_path(path, error));
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
  mkdir(path, S_IRWXU);
  const int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0)
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "the kernel cache cannot use %.800s: %s; set COLXCHG_CACHE_DIR", path,
                strerror(errno));
  struct stat status;
  if (fstat(folder, &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH))) {
    close(folder);
    return FAIL(error, COLXCHG_UNAVAILABLE,
                "the kernel cache will not use %.800s, which another user can write to; chmod it "
                "to 700, or set COLXCHG_CACHE_DIR",
                path);
  }
  *out = folder;
  return COLXCHG_OK;
}

colxchg_status colxchg_cache_directory(char *out, uint64_t size, colxchg_error *error) {
  REQUIRE(error, out);
  char path[PATH_MAX];
  int folder = -1;
  TRY(open_folder(path, &folder, error));
  close(folder);
  const size_t needed = strlen(path) + 1;
  if (size < needed)
    return FAIL(error, COLXCHG_INVALID, "size is %" PRIu64 "; the path needs %zu bytes", size,
                needed);
  memcpy(out, path, needed);
  return COLXCHG_OK;
}

/* Returns the folder, or -1. */
static int locate(const char *identity, char *name) {
  char path[PATH_MAX];
  int folder = -1;
  snprintf(name, NAME_SIZE, "%016" PRIx64 "%s",
           hash_bytes(HASH_SEED, identity, CACHE_IDENTITY_SIZE), SUFFIX);
  return open_folder(path, &folder, NULL) ? -1 : folder;
}

static bool read_entry(int file, const char *identity, struct machine_code *out) {
  struct header header;
  struct stat status;
  if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size <= (off_t)sizeof header || status.st_size > LARGEST_ENTRY)
    return false;
  struct machine_code code = {.size = (size_t)status.st_size - sizeof header};
  code.data = heap_reserve(code.size, NULL);
  const struct iovec parts[] = {{&header, sizeof header}, {code.data, code.size}};
  if (code.data && readv(file, parts, 2) == status.st_size &&
      memcmp(header.identity, identity, CACHE_IDENTITY_SIZE) == 0 &&
      header.checksum == hash_bytes(HASH_SEED, code.data, code.size)) {
    *out = code;
    return true;
  }
  heap_free(code.data);
  return false;
}

bool disk_cache_read(const char *identity, struct machine_code *out) {
  char name[NAME_SIZE];
  const int folder = locate(identity, name);
  if (folder < 0) return false;
  const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  close(folder);
  if (file < 0) return false;
  const bool found = read_entry(file, identity, out);
  if (found) futimens(file, NULL);
  close(file);
  return found;
}

static int by_last_use(const void *left, const void *right) {
  const struct timespec a = ((const struct file *)left)->used,
                        b = ((const struct file *)right)->used;
  return a.tv_sec != b.tv_sec ? (a.tv_sec > b.tv_sec) - (a.tv_sec < b.tv_sec)
                              : (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Entries and temporary files. Anything else in the folder is left alone. */
static bool is_ours(const char *name) {
  return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
         strncmp(name + HASH_DIGITS, SUFFIX, strlen(SUFFIX)) == 0 && strlen(name) < NAME_SIZE;
}

/* A writer locks its temporary file, so one that can be locked was left by a writer that died. */
static bool remove_if_abandoned(int folder, const char *name) {
  if (strlen(name) == HASH_DIGITS + strlen(SUFFIX)) return false;
  const int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return false;
  const bool removed = flock(file, LOCK_SH | LOCK_NB) == 0 && unlinkat(folder, name, 0) == 0;
  close(file);
  return removed;
}

/* Removes the files that were used least recently until `room` more bytes fit. */
static void evict(int folder, int64_t room) {
  const int copy = fcntl(folder, F_DUPFD_CLOEXEC, 0);
  DIR *listing = copy < 0 ? NULL : fdopendir(copy);
  if (!listing) {
    if (copy >= 0) close(copy);
    return;
  }
  struct vector found = {0};
  int64_t excess = room - size_limit();
  for (const struct dirent *entry = NULL; (entry = readdir(listing));) {
    struct stat status;
    if (!is_ours(entry->d_name) || remove_if_abandoned(folder, entry->d_name) ||
        fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
      continue;
    struct file *file = vector_grow(&found, sizeof *file, 1, NULL);
    if (!file) break;
    memcpy(file->name, entry->d_name, strlen(entry->d_name));
    file->used = status.st_mtim;
    excess += file->size = status.st_size;
  }
  struct file *files = found.items;
  if (files && excess > 0) qsort(files, (size_t)found.count, sizeof *files, by_last_use);
  for (int64_t i = 0; files && i < found.count && excess > 0; i++) {
    unlinkat(folder, files[i].name, 0);
    excess -= files[i].size;
  }
  vector_free(&found);
  closedir(listing);
}

/* A write past the process's limit on file size raises a signal that ends it. */
static bool may_write(int64_t size) {
  struct rlimit limit;
  return size <= size_limit() &&
         (getrlimit(RLIMIT_FSIZE, &limit) != 0 || (rlim_t)size <= limit.rlim_cur);
}

void disk_cache_write(const char *identity, const struct machine_code *code) {
  char name[NAME_SIZE], temporary[NAME_SIZE];
  const int64_t size = (int64_t)(sizeof(struct header) + code->size);
  const int folder = may_write(size) ? locate(identity, name) : -1;
  if (folder < 0) return;
  /* This comes first, so that writers which all die cannot fill the folder. */
  evict(folder, size);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  snprintf(temporary, sizeof temporary, "%.32s.%x.%lx", name, (unsigned)getpid(),
           (unsigned long)now.tv_nsec);
  const int file =
      openat(folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
  if (file >= 0) {
    struct header header = {.checksum = hash_bytes(HASH_SEED, code->data, code->size)};
    memcpy(header.identity, identity, CACHE_IDENTITY_SIZE);
    const struct iovec parts[] = {{&header, sizeof header}, {code->data, code->size}};
    flock(file, LOCK_EX | LOCK_NB);
    if (writev(file, parts, 2) != size || renameat(folder, temporary, folder, name) != 0)
      unlinkat(folder, temporary, 0);
    close(file);
  }
  close(folder);
}
