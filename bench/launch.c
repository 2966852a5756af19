/* The host's cost of a small copy beside a bare launch, and of a kernel's first use. Run it twice
 * with one COLXCHG_CACHE_DIR: the first run compiles, and the second reads the disk. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <colxchg/colxchg.h>

enum { SIDE = 32, BATCH = 200, ROUNDS = 301 };

static const char EMPTY_KERNEL[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry empty() { ret; }\n";

static colxchg_error error;

static void check(int failed) {
  if (!failed) return;
  fprintf(stderr, "failed with %d: %s\n", failed, error.message);
  exit(1);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
  qsort(times, ROUNDS, sizeof *times, by_value);
  return times[ROUNDS / 2];
}

static void time_first_uses(void) {
  static const int64_t shape[] = {63, 65, 67, 69}, reversed[] = {1, 63, 4095, 274365};
  for (int32_t rank = 2; rank <= 4; rank++)
    for (uint8_t bits = 32; bits >= 8; bits /= 4) {
      const colxchg_view dst = {
          NULL, {COLXCHG_DEVICE_CUDA, 0}, rank, {COLXCHG_DTYPE_UINT, bits, 1}, shape};
      colxchg_view src = dst;
      src.strides = reversed;
      const int64_t compiles = colxchg_counter(COLXCHG_COUNTER_COMPILES);
      const double start = seconds();
      check(colxchg_copy_prepare(&dst, &src, NULL, &error));
      printf("first use, rank %d, %2d bits: %6.1f ms, %s\n", rank, bits, (seconds() - start) * 1e3,
             colxchg_counter(COLXCHG_COUNTER_COMPILES) > compiles ? "compiled" : "from disk");
    }
}

int main(void) {
  /* NVRTC keeps a cache of its own, which would hide the compile. */
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  void *from = NULL, *to = NULL;
  cudaStream_t stream = NULL;
  cudaLibrary_t library = NULL;
  cudaKernel_t empty = NULL;
  check(cudaMalloc(&from, sizeof(float) * SIDE * SIDE) ||
        cudaMalloc(&to, sizeof(float) * SIDE * SIDE) ||
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) ||
        cudaLibraryLoadData(&library, EMPTY_KERNEL, NULL, NULL, 0, NULL, NULL, 0) ||
        cudaLibraryGetKernel(&empty, library, "empty"));
  time_first_uses();

  const int64_t shape[] = {SIDE, SIDE}, transposed[] = {1, SIDE};
  const colxchg_view dst = {to, {COLXCHG_DEVICE_CUDA, 0}, 2, {COLXCHG_DTYPE_FLOAT, 32, 1}, shape};
  const colxchg_view src = {from, dst.device, 2, dst.dtype, shape, transposed};
  const colxchg_options options = {.size = sizeof options, .stream = stream};
  static double times[2][ROUNDS];
  for (int round = 0; round < 2 * ROUNDS; round++) {
    const double start = seconds();
    for (int i = 0; i < BATCH; i++)
      check(round % 2 ? colxchg_copy(&dst, &src, &options, &error)
                      : (int)cudaLaunchKernel(empty, (dim3){1, 1, 1}, (dim3){256, 1, 1}, NULL, 0,
                                              stream));
    check((int)cudaStreamSynchronize(stream));
    times[round % 2][round / 2] = (seconds() - start) / BATCH;
  }
  const double bare = median(times[0]), copy = median(times[1]);
  printf("bare launch %.2f us; %dx%d transposed copy %.2f us: %.2fx\n", bare * 1e6, SIDE, SIDE,
         copy * 1e6, copy / bare);
  return 0;
}
