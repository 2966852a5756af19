/* The kernels for the supported GPUs, and the choice of an NVRTC. None of this needs a GPU. */
#include <pthread.h>

#include "check.h"
#include "core/integer.h"
#include "device/nvrtc.h"
#include "jit/kernel.h"
#include "kernels/cell.h"
#include "kernels/tile.h"
#include "process.h"

/* The first ones are the newest, and the oldest for each branch on __CUDA_ARCH__. The others have
 * the same source as one of those. */
static const int32_t architectures[] = {121, 75, 80, 89, 86, 87, 90, 100, 103, 110, 120};
enum { DISTINCT = 4 };
static const struct kernel_key keys[] = {{KERNEL_TILE, 4, 16, 63, TILE_GATHER_TABLE},
                                         {KERNEL_SCAN},
                                         {KERNEL_PACK},
                                         {KERNEL_MAP},
                                         {KERNEL_MATRIX, .rank = 1},
                                         {KERNEL_VALID, 4},
                                         {KERNEL_PADDED, 8, CELL_INT32 + 1, .variant = CELL_INT64},
                                         {KERNEL_SUM, 4},
                                         {KERNEL_TAKE},
                                         {KERNEL_LEARN, .rank = 1},
                                         {KERNEL_JOIN},
                                         {KERNEL_TILE, 1, 16, 2, TILE_GATHER_ADJACENT, 1,
                                          CELL_FLOAT8_E4M3, CELL_FLOAT8_E5M2, TILE_TERMS_BY_WORD,
                                          true}};
_Static_assert(COUNT_OF(keys) == KERNEL_ROWS + 1, "each family has a key, and so do casts");

static bool has_nvrtc(void) { return !colxchg_nvrtc_version(&(int32_t){0}, NULL); }

static void *compile_half(void *first) {
  static _Thread_local colxchg_error failure;
  for (intptr_t i = (intptr_t)first; i < COUNT_OF(architectures); i += 2)
    for (int family = 0; family < COUNT_OF(keys); family++) {
      if (i >= DISTINCT && family != KERNEL_SUM) continue;
      const struct queue gpu = {&cuda_backend, .architecture = architectures[i]};
      struct machine_code code;
      if (kernel_code(&keys[family], &gpu, &code, &failure)) return strdup(failure.message);
    }
  return NULL;
}

TEST(every_variant_of_the_source_compiles_and_every_architecture_is_accepted) {
  NEEDS(has_nvrtc());
  cache_use_fresh_folder();
  const int64_t before = colxchg_counter(COLXCHG_COUNTER_COMPILES);
  pthread_t thread;
  void *failures[2] = {NULL};
  assert_int_equal(pthread_create(&thread, NULL, compile_half, (void *)1), 0);
  failures[0] = compile_half(NULL);
  pthread_join(thread, &failures[1]);
  for (int i = 0; i < 2; i++)
    if (failures[i]) fail_msg("%s", (char *)failures[i]);
  assert_int_equal(colxchg_counter(COLXCHG_COUNTER_COMPILES) - before,
                   DISTINCT * COUNT_OF(keys) + COUNT_OF(architectures) - DISTINCT);
}

TEST(a_newer_gpu_gets_ptx_and_an_older_one_is_refused) {
  NEEDS(has_nvrtc());
  struct machine_code code;
  OK(kernel_code(&keys[KERNEL_SUM], &(struct queue){&cuda_backend, .architecture = 290}, &code,
                 &error));
  assert_non_null(memmem(code.data, code.size, ".target sm_", strlen(".target sm_")));
  REFUSED(kernel_code(&keys[KERNEL_SUM], &(struct queue){&cuda_backend, .architecture = 61}, &code,
                      &error),
          COLXCHG_UNAVAILABLE, "compute capability 6.1");
}

TEST(the_nvrtc_that_knows_the_gpu_is_chosen) {
  NEEDS(has_nvrtc() && !getenv("COLXCHG_NVRTC"));
  struct compiler usual, before, after, again;
  OK(nvrtc_choose(90, &usual, &error));
  OK(nvrtc_choose(300, &before, &error));
  OK(colxchg_nvrtc_add_directory(FUTURE_NVRTC, &error));
  OK(nvrtc_choose(300, &after, &error));
  OK(nvrtc_choose(90, &again, &error));
  assert_true(before.makes_ptx && !after.makes_ptx);
  assert_ptr_not_equal(after.library, usual.library);
  assert_ptr_equal(again.library, usual.library);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_variant_of_the_source_compiles_and_every_architecture_is_accepted),
      cmocka_unit_test(a_newer_gpu_gets_ptx_and_an_older_one_is_refused),
      cmocka_unit_test(the_nvrtc_that_knows_the_gpu_is_chosen),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
