/* The kernel cache among processes that race, die, or cannot write. Each checks its own result. */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "process.h"
#include "transpose.h"

enum { PROCESSES = 8 };
/* The exit status of a process that compiled its kernel; one that read it gives 0. */
enum { COMPILED = 3 };

static const char *role = "";

static bool plays(const char *name) { return strcmp(role, name) == 0; }

/* The library writes an entry as a header and a body. Trouble comes between the two. */
ssize_t __real_writev(int file, const struct iovec *parts, int count);
ssize_t __wrap_writev(int file, const struct iovec *parts, int count) {
  const ssize_t header = __real_writev(file, parts, 1);
  if (plays("finds the disk full")) return header;
  if (plays("is killed")) raise(SIGKILL);
  if (plays("pauses")) raise(SIGSTOP);
  return header + __real_writev(file, parts + 1, count - 1);
}

/* Root writes anywhere until it gives that up. */
static void obey_permissions(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct sets[2] = {{0}};
  assert_int_equal(syscall(SYS_capget, &header, sets), 0);
  sets[0].effective &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
  assert_int_equal(syscall(SYS_capset, &header, sets), 0);
  char path[256];
  snprintf(path, sizeof path, "%s/probe", getenv("COLXCHG_CACHE_DIR"));
  assert_true(open(path, O_CREAT | O_WRONLY, S_IRUSR) < 0 && errno == EACCES);
}

static int play(void) {
  assert_true(gpu_exists());
  if (plays("may not write")) obey_permissions();
  OK(transpose_on(CUDA, &error));
  const int64_t compiles = colxchg_counter(COLXCHG_COUNTER_COMPILES);
  assert_int_equal(compiles + colxchg_counter(COLXCHG_COUNTER_DISK_HITS), 1);
  return compiles ? COMPILED : 0;
}

static void expect_run(const char *name, int status) {
  assert_int_equal(process_wait(process_start(name, NULL)), status);
}

TEST(writers_that_are_killed_leave_no_entry_and_no_pile_of_files) {
  NEEDS_GPU();
  cache_use_fresh_folder();
  for (int i = 0; i < 2; i++) {
    expect_run("is killed", SIGKILL);
    assert_int_equal(cache_each_file(NULL), 1);
  }
  expect_run("works", W_EXITCODE(COMPILED, 0));
  assert_int_equal(cache_each_file(NULL), 1);
  expect_run("works", 0);
}

TEST(eight_processes_that_write_one_entry_at_once_leave_it_whole) {
  NEEDS_GPU();
  cache_use_fresh_folder();
  pid_t children[PROCESSES];
  int stopped = 0, right = 0;
  for (int i = 0; i < PROCESSES; i++) children[i] = process_start("pauses", NULL);
  for (int i = 0; i < PROCESSES; i++) stopped += WIFSTOPPED(process_wait(children[i]));
  const int unfinished = cache_each_file(NULL);
  for (int i = 0; i < PROCESSES; i++) kill(children[i], SIGCONT);
  assert_int_equal(stopped, PROCESSES);
  for (int i = 0; i < PROCESSES; i++) right += process_wait(children[i]) == W_EXITCODE(COMPILED, 0);
  assert_int_equal(right, PROCESSES);
  /* A file that is only just created may be taken for a dead writer's, but not the last. */
  assert_in_range(unfinished, 1, PROCESSES);
  assert_int_equal(cache_each_file(NULL), 1);
  expect_run("works", 0);
}

TEST(a_full_disk_only_costs_compiles) {
  NEEDS_GPU();
  cache_use_fresh_folder();
  expect_run("finds the disk full", W_EXITCODE(COMPILED, 0));
  assert_int_equal(cache_each_file(NULL), 0);
}

TEST(a_read_only_folder_is_read_and_otherwise_only_costs_compiles) {
  NEEDS_GPU();
  const char *folder = cache_use_fresh_folder();
  assert_int_equal(chmod(folder, S_IRUSR | S_IXUSR), 0);
  expect_run("may not write", W_EXITCODE(COMPILED, 0));
  assert_int_equal(cache_each_file(NULL), 0);
  assert_int_equal(chmod(folder, S_IRWXU), 0);
  expect_run("works", W_EXITCODE(COMPILED, 0));
  assert_int_equal(chmod(folder, S_IRUSR | S_IXUSR), 0);
  expect_run("may not write", 0);
}

int main(int count, char **words) {
  if (count == 2) {
    role = words[1];
    return play();
  }
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(writers_that_are_killed_leave_no_entry_and_no_pile_of_files),
      cmocka_unit_test(eight_processes_that_write_one_entry_at_once_leave_it_whole),
      cmocka_unit_test(a_full_disk_only_costs_compiles),
      cmocka_unit_test(a_read_only_folder_is_read_and_otherwise_only_costs_compiles),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
