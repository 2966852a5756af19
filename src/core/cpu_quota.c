/* Reads the CPU quota of cgroups, versions 1 and 2. */
#include "core/cpu_quota.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/integer.h"

/* A file that cannot be read is empty. */
static char *read_text(const char *path, char *out, size_t size) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const ssize_t got = file < 0 ? 0 : read(file, out, size - 1);
  if (file >= 0) close(file);
  out[larger(got, 0)] = 0;
  return out;
}

/* Up to two numbers; those that are missing, or "max", are 0. */
static void read_numbers(const char *folder, const char *name, int64_t *out) {
  char path[PATH_MAX + 32], text[64];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  char *at = read_text(path, text, sizeof text);
  for (int i = 0; i < 2; i++) out[i] = smaller(strtoll(at, &at, 10), SIZE_LIMIT);
}

static int64_t quota_of(const char *folder, bool is_version_2) {
  int64_t quota[2], period[2];
  read_numbers(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", quota);
  period[0] = quota[1];
  if (!is_version_2) read_numbers(folder, "cpu.cfs_period_us", period);
  return quota[0] > 0 && period[0] > 0 ? divide_up(quota[0], period[0]) : INT64_MAX;
}

/* A container may mount its own group as the root, and yet be told the group's whole path. The
 * walk upward reaches it either way. */
static int64_t least_above(const char *root, const char *group, bool is_version_2) {
  char folder[PATH_MAX];
  const char *mount = is_version_2 ? "" : "/cpu";
  const char *top = folder + strlen(root) + strlen(mount);
  int64_t least = INT64_MAX;
  snprintf(folder, sizeof folder, "%s%s%s", root, mount, group);
  for (char *end = strchr(folder, 0); end && end >= top; end = strrchr(folder, '/')) {
    *end = 0;
    least = smaller(least, quota_of(folder, is_version_2));
  }
  return least;
}

static bool names_cpu(char *controllers) {
  for (const char *name; (name = strsep(&controllers, ","));)
    if (strcmp(name, "cpu") == 0) return true;
  return false;
}

int64_t cpu_quota(const char *membership, const char *root) {
  char text[2 * PATH_MAX], *rest = read_text(membership, text, sizeof text);
  int64_t least = INT64_MAX;
  /* Each line is "number:controllers:group", and version 2 names no controller. */
  for (char *group; (group = strsep(&rest, "\n"));) {
    strsep(&group, ":");
    char *controllers = strsep(&group, ":");
    if (!controllers || !group) continue;
    const bool is_version_2 = !*controllers;
    if (is_version_2 || names_cpu(controllers))
      least = smaller(least, least_above(root, group, is_version_2));
  }
  return least;
}
