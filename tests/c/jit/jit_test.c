/* NVRTC and the kernel cache. None of this needs a GPU. */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"
#include "device/nvrtc.h"
#include "jit/compile.h"
#include "jit/kernel.h"
#include "kernels/tile.h"
#include "process.h"

enum { THREADS = 8 };

static const struct queue hopper = {&cuda_backend, .architecture = 90};

static const char *folder;

static bool has_nvrtc(void) {
  int32_t version = 0;
  return colxchg_nvrtc_version(&version, NULL) == COLXCHG_OK;
}

static void use_fresh_folder(void) {
  if (!has_nvrtc()) skip();
  folder = cache_use_fresh_folder();
}

/* Bypasses the memory cache, as a new process would. Returns the number of compiles. */
static int64_t obtain(int32_t word) {
  const int64_t before = colxchg_counter(COLXCHG_COUNTER_COMPILES);
  struct machine_code cubin;
  OK(compile_or_read(&(struct kernel_key){KERNEL_TILE, word, word, 1, TILE_GATHER_STRIDED}, NULL,
                     &hopper, &cubin, &error));
  assert_memory_equal(cubin.data, "\177ELF", 4);
  heap_free(cubin.data);
  return colxchg_counter(COLXCHG_COUNTER_COMPILES) - before;
}

TEST(no_nvrtc_is_an_error_that_names_the_remedy) {
  int32_t version = 0;
  setenv("COLXCHG_NVRTC", "/nonexistent/libnvrtc.so", 1);
  REFUSED(colxchg_nvrtc_version(&version, &error), COLXCHG_UNAVAILABLE, "set COLXCHG_NVRTC");
  unsetenv("COLXCHG_NVRTC");
}

TEST(every_variant_of_a_copy_compiles) {
  use_fresh_folder();
  struct machine_code cubin;
  for (int32_t word = 0; word <= 16; word = word ? 2 * word : 1)
    OK(kernel_code(&(struct kernel_key){KERNEL_TAKE, word, .variant = true}, &hopper, &cubin,
                   &error));
  for (int32_t word = 1; word <= 16; word *= 2)
    for (int32_t gather = 0; gather <= (word < 4 ? TILE_GATHER_ADJACENT_JUMP : TILE_GATHER_TABLE);
         gather++) {
      OK(kernel_code(&(struct kernel_key){KERNEL_TILE, word, 16, 3, gather}, &hopper, &cubin,
                     &error));
      if (gather <= TILE_GATHER_TABLE)
        OK(kernel_code(&(struct kernel_key){KERNEL_TILE, word, word, 2, gather}, &hopper, &cubin,
                       &error));
      assert_memory_equal(cubin.data, "\177ELF", 4);
    }
}

TEST(a_failed_compile_reports_the_log_and_can_be_tried_again) {
  use_fresh_folder();
  struct machine_code cubin;
  for (int i = 0; i < 2; i++)
    REFUSED(kernel_code(&(struct kernel_key){KERNEL_TILE, 5, 5, 1, 0}, &hopper, &cubin, &error),
            COLXCHG_DEVICE_FAILED, "bytes5");
  assert_int_equal(cache_each_file(NULL), 0);
}

static void *race(void *cubin) {
  return kernel_code(&(struct kernel_key){KERNEL_TILE, 8, 16, 5, 0}, &hopper, cubin, NULL) ? NULL
                                                                                           : cubin;
}

TEST(threads_that_race_for_a_kernel_compile_it_once) {
  use_fresh_folder();
  const int64_t compiles = colxchg_counter(COLXCHG_COUNTER_COMPILES),
                hits = colxchg_counter(COLXCHG_COUNTER_MEMORY_HITS);
  pthread_t threads[THREADS];
  struct machine_code cubins[THREADS];
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, race, &cubins[i]), 0);
  for (int i = 0; i < THREADS; i++) {
    void *result = NULL;
    pthread_join(threads[i], &result);
    assert_non_null(result);
    assert_ptr_equal(cubins[i].data, cubins[0].data);
  }
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_COMPILES) - compiles, 1);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_MEMORY_HITS) - hits, THREADS - 1);
}

static void check_private(const char *path, off_t size) {
  struct stat status;
  assert_int_equal(stat(path, &status), 0);
  assert_int_equal(status.st_mode & 077, 0);
  assert_true(size > 0);
}

TEST(a_kernel_on_disk_is_private_and_not_compiled_again) {
  use_fresh_folder();
  const int64_t hits = colxchg_counter(COLXCHG_COUNTER_DISK_HITS);
  assert_int_equal(obtain(4), 1);
  assert_int_equal(obtain(4), 0);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_DISK_HITS) - hits, 1);
  assert_int_equal(cache_each_file(check_private), 1);
}

static void flip_byte_at(const char *path, off_t at) {
  const int file = open(path, O_RDWR);
  char byte = 0;
  assert_int_equal(pread(file, &byte, 1, at), 1);
  byte ^= 1;
  assert_int_equal(pwrite(file, &byte, 1, at), 1);
  close(file);
}

static void damage_code(const char *path, off_t size) { flip_byte_at(path, size / 2); }
static void damage_identity(const char *path, off_t size) { flip_byte_at(path, size % 8); }
static void cut_short(const char *path, off_t size) {
  assert_int_equal(truncate(path, size - 1), 0);
}
static void cut_to_nothing(const char *path, off_t size) { cut_short(path, size > 0); }

TEST(a_damaged_entry_costs_one_compile) {
  use_fresh_folder();
  void (*const damages[])(const char *, off_t) = {damage_code, damage_identity, cut_short,
                                                  cut_to_nothing};
  assert_int_equal(obtain(2), 1);
  for (int i = 0; i < 4; i++) {
    assert_int_equal(cache_each_file(damages[i]), 1);
    assert_int_equal(obtain(2), 1);
    assert_int_equal(obtain(2), 0);
  }
}

TEST(a_folder_that_cannot_be_made_only_costs_compiles) {
  use_fresh_folder();
  char path[256];
  setenv("COLXCHG_CACHE_DIR", "/dev/null/cache", 1);
  assert_int_equal(obtain(4) + obtain(4), 2);
  REFUSED(colxchg_cache_directory(path, sizeof path, &error), COLXCHG_UNAVAILABLE,
          "/dev/null/cache");
}

TEST(a_limit_on_file_size_only_costs_compiles) {
  use_fresh_folder();
  struct rlimit before;
  getrlimit(RLIMIT_FSIZE, &before);
  /* A write at the limit, and not merely across it, raises a signal that ends the process. */
  for (rlim_t limit = 0; limit <= 1000; limit += 1000) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, before.rlim_max});
    const int64_t compiles = obtain(4);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(compiles, 1);
    assert_int_equal(cache_each_file(NULL), 0);
  }
}

TEST(a_folder_that_others_can_write_is_not_used) {
  use_fresh_folder();
  char path[256];
  assert_int_equal(obtain(4), 1);
  OK(colxchg_cache_directory(path, sizeof path, &error));
  assert_string_equal(path, folder);
  assert_int_equal(chmod(folder, 0777), 0);
  assert_int_equal(obtain(4), 1);
  REFUSED(colxchg_cache_directory(path, sizeof path, &error), COLXCHG_UNAVAILABLE, "another user");
}

static off_t total_size;
static void add_size(const char *path, off_t size) {
  total_size += strstr(path, ".colxchg") ? size : 0;
}

TEST(the_folder_is_bounded_and_keeps_what_was_used_last) {
  use_fresh_folder();
  char text[128];
  snprintf(text, sizeof text, "%s/not-ours", folder);
  close(open(text, O_CREAT | O_WRONLY, 0600));
  assert_int_equal(obtain(4) + obtain(8), 2);
  cache_each_file(add_size);
  const off_t limit = total_size * 5 / 4;
  snprintf(text, sizeof text, "%ld", (long)limit);
  setenv("COLXCHG_CACHE_BYTES", text, 1);
  /* Longer than the tick of any file system's clock that the tests are likely to meet. */
  usleep(30000);
  assert_int_equal(obtain(4), 0);
  assert_int_equal(obtain(2), 1);
  total_size = 0;
  assert_int_equal(cache_each_file(add_size), 3);
  assert_true(total_size <= limit);
  assert_int_equal(obtain(4), 0);
  assert_int_equal(obtain(8), 1);
}

/* As `obtain`, for a caller's row function. */
static colxchg_status obtain_source(const char *source, int32_t code, int32_t word,
                                    int64_t *compiles) {
  const int64_t before = colxchg_counter(COLXCHG_COUNTER_COMPILES);
  struct machine_code cubin = {0};
  const colxchg_status status =
      compile_or_read(&(struct kernel_key){KERNEL_ROWS, .word = word, .variant = code}, source,
                      &hopper, &cubin, &error);
  heap_free(cubin.data);
  *compiles = colxchg_counter(COLXCHG_COUNTER_COMPILES) - before;
  return status;
}

TEST(a_row_function_is_cached_by_its_text_and_fails_with_the_log) {
  use_fresh_folder();
  char source[] = "COLXCHG_FUNCTION bool map_row(colxchg_item row, float *out) {\n"
                  "  *out = coshf(colxchg_float32(row)); return true; } // a";
  int64_t compiles = 0;
  for (int round = 0; round < 4; round++) {
    source[sizeof source - 2] = round % 2 ? 'b' : 'a';
    OK(obtain_source(source, COLXCHG_DTYPE_FLOAT, 4, &compiles));
    assert_int_equal(compiles, round < 2);
  }
  REFUSED(obtain_source(source, COLXCHG_DTYPE_BOOL, 1, &compiles), COLXCHG_INVALID, "float *");
  REFUSED(obtain_source("\nunknown_t x;", COLXCHG_DTYPE_INT, 8, &compiles), COLXCHG_INVALID,
          "source(2): error: identifier \"unknown_t\"");
}

TEST(a_row_function_with_nested_results_compiles) {
  use_fresh_folder();
  int64_t compiles = 0;
  OK(obtain_source("COLXCHG_FUNCTION void map_row(colxchg_item row, colxchg_slot out) {\n"
                   "  colxchg_put_float64(colxchg_append(out), colxchg_decimal(row));\n"
                   "  colxchg_put_null(colxchg_append(out)); }",
                   0, 0, &compiles));
}

static __typeof__(nvrtcCompileProgram) *real_compile;
static atomic_bool compiling;
static sem_t compile_began;

static void fail_if_compiling(void) {
  if (compiling) _exit(1);
}

/* NVRTC registers its own clean-up in the same way, and crashes only now and then. */
static nvrtcResult watched_compile(nvrtcProgram program, int count, const char *const *options) {
  compiling = true;
  atexit(fail_if_compiling);
  sem_post(&compile_began);
  const nvrtcResult result = real_compile(program, count, options);
  compiling = false;
  return result;
}

/* The compiling thread may be ending as the process does, when its storage looks leaked. */
static bool exits_beside_a_thread;
int __lsan_is_turned_off(void) { return exits_beside_a_thread; }

static int exit_during_a_compile(void) {
  exits_beside_a_thread = true;
  static struct machine_code cubin;
  pthread_t thread;
  struct compiler compiler;
  OK(nvrtc_choose(hopper.architecture, &compiler, &error));
  struct nvrtc *nvrtc = compiler.library;
  real_compile = nvrtc->nvrtcCompileProgram;
  nvrtc->nvrtcCompileProgram = watched_compile;
  sem_init(&compile_began, 0, 0);
  assert_int_equal(pthread_create(&thread, NULL, race, &cubin), 0);
  pthread_detach(thread);
  return sem_wait(&compile_began);
}

TEST(exit_waits_for_a_compile_on_another_thread) {
  use_fresh_folder();
  assert_int_equal(process_wait(process_start("exit", NULL)), 0);
  assert_int_equal(cache_each_file(NULL), 1);
}

int main(int count, char **words) {
  if (count == 2 && strcmp(words[1], "exit") == 0) return exit_during_a_compile();
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(no_nvrtc_is_an_error_that_names_the_remedy),
      cmocka_unit_test(every_variant_of_a_copy_compiles),
      cmocka_unit_test(a_failed_compile_reports_the_log_and_can_be_tried_again),
      cmocka_unit_test(threads_that_race_for_a_kernel_compile_it_once),
      cmocka_unit_test(a_kernel_on_disk_is_private_and_not_compiled_again),
      cmocka_unit_test(a_damaged_entry_costs_one_compile),
      cmocka_unit_test(a_folder_that_cannot_be_made_only_costs_compiles),
      cmocka_unit_test(a_limit_on_file_size_only_costs_compiles),
      cmocka_unit_test(a_folder_that_others_can_write_is_not_used),
      cmocka_unit_test(the_folder_is_bounded_and_keeps_what_was_used_last),
      cmocka_unit_test(a_row_function_is_cached_by_its_text_and_fails_with_the_log),
      cmocka_unit_test(a_row_function_with_nested_results_compiles),
      cmocka_unit_test(exit_waits_for_a_compile_on_another_thread),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
