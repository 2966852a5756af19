/* Child processes, and the kernel cache that they share. */
#include "process.h"

#include <dirent.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { MOST_WORDS = 12 };

/* The words that run a program of another architecture, each with its comma. */
#ifndef EMULATOR
#define EMULATOR
#endif
enum { EMULATOR_WORDS = sizeof((const char *[]){EMULATOR NULL}) / sizeof(char *) - 1 };

static char folder[64];

bool process_is_emulated(void) { return EMULATOR_WORDS > 0; }

pid_t process_start(const char *first, ...) {
  char self[PATH_MAX] = "";
  const char *words[MOST_WORDS] = {EMULATOR self, first};
  va_list arguments;
  va_start(arguments, first);
  for (int i = EMULATOR_WORDS + 2; i < MOST_WORDS - 1 && words[i - 1]; i++)
    words[i] = va_arg(arguments, const char *);
  va_end(arguments);
  assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
  pid_t child = 0;
  /* Outside a running test, CMocka prints a failure only on its way to an abort. */
  setenv("CMOCKA_TEST_ABORT", "1", 1);
  const int result = posix_spawn(&child, words[0], NULL, NULL, (char **)words, environ);
  unsetenv("CMOCKA_TEST_ABORT");
  assert_int_equal(result, 0);
  return child;
}

int process_wait(pid_t child) {
  int status = -1;
  assert_int_equal(waitpid(child, &status, WUNTRACED), child);
  return status;
}

int cache_each_file(void (*visit)(const char *path, off_t size)) {
  DIR *listing = opendir(folder);
  int count = 0;
  for (const struct dirent *entry = NULL; listing && (entry = readdir(listing));) {
    char path[400];
    struct stat status;
    snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) continue;
    count++;
    if (visit) visit(path, status.st_size);
  }
  if (listing) closedir(listing);
  return count;
}

static void remove_file(const char *path, off_t size) {
  (void)size;
  unlink(path);
}

static void remove_folder(void) {
  chmod(folder, S_IRWXU);
  cache_each_file(remove_file);
  rmdir(folder);
}

const char *cache_use_fresh_folder(void) {
  if (!*folder) atexit(remove_folder);
  remove_folder();
  snprintf(folder, sizeof folder, "/tmp/colxchg-cache-XXXXXX");
  assert_non_null(mkdtemp(folder));
  setenv("COLXCHG_CACHE_DIR", folder, 1);
  unsetenv("COLXCHG_CACHE_BYTES");
  return folder;
}
