/* The CPU quota, from folders laid out as the kernel lays out cgroups. */
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "check.h"
#include "core/cpu_quota.h"

enum { PATH_SIZE = 256 };
static char root[PATH_SIZE / 4];

static void put(const char *name, const char *text) {
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%s/%s", root, name);
  for (char *end = path + strlen(root); (end = strchr(end + 1, '/')); *end = '/') {
    *end = 0;
    mkdir(path, S_IRWXU);
  }
  FILE *file = fopen(path, "w");
  assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int64_t quota_in(const char *groups) {
  char path[PATH_SIZE];
  snprintf(path, sizeof path, "%s/membership", root);
  if (groups) put("membership", groups);
  return cpu_quota(path, root);
}

static int make_root(void **state) {
  (void)state;
  snprintf(root, sizeof root, "/tmp/colxchg-cgroup-XXXXXX");
  return !mkdtemp(root);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

static int remove_root(void **state) {
  (void)state;
  return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(version_2_takes_the_least_of_a_group_and_its_ancestors) {
  put("pod/job/cpu.max", "max 100000\n");
  assert_int_equal(quota_in("0::/pod/job\n"), INT64_MAX);
  put("pod/job/cpu.max", "250000 100000\n");
  assert_int_equal(quota_in("0::/pod/job\n"), 3);
  put("pod/cpu.max", "1000 50000\n");
  assert_int_equal(quota_in("0::/pod/job\n"), 1);
  assert_int_equal(quota_in("0::/other\n"), INT64_MAX);
}

TEST(version_1_reads_the_cpu_controller_alone) {
  put("cpu/cpu.cfs_quota_us", "-1\n");
  put("cpu/cpu.cfs_period_us", "100000\n");
  put("cpu/job/cpu.cfs_quota_us", "200000\n");
  put("cpu/job/cpu.cfs_period_us", "50000\n");
  assert_int_equal(quota_in("5:memory:/\n4:cpuacct,cpu:/job\n0::/\n"), 4);
  assert_int_equal(quota_in("5:cpuset:/job\n4:cpu,cpuacct:/\n"), INT64_MAX);
}

TEST(a_container_finds_its_group_mounted_as_the_root) {
  put("cpu.max", "200000 100000\n");
  assert_int_equal(quota_in("0::/\n"), 2);
  assert_int_equal(quota_in("0::/system.slice/container.scope"), 2);
}

TEST(missing_or_malformed_files_set_no_quota) {
  assert_int_equal(quota_in(NULL), INT64_MAX);
  put("cpu.max", "100000 0\n");
  assert_int_equal(quota_in("\n:\nnonsense\n0::\n0::/\n"), INT64_MAX);
}

#define IN_ROOT(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void) {
  const struct CMUnitTest tests[] = {
      IN_ROOT(version_2_takes_the_least_of_a_group_and_its_ancestors),
      IN_ROOT(version_1_reads_the_cpu_controller_alone),
      IN_ROOT(a_container_finds_its_group_mounted_as_the_root),
      IN_ROOT(missing_or_malformed_files_set_no_quota),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
