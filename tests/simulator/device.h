/* Lets a kernel compile as C. Its threads run one after another: all of them up to the first
 * barrier, then all of them again up to the next, and so on. What a kernel does before a barrier
 * must bear repeating. */
#pragma once

#include <stdint.h>
#include <string.h>

#define __CUDACC__ 1
#define KERNEL void
#define CROWDED_KERNEL(blocks) void
#define PARAMETER const

static struct { uint32_t x; } threadIdx, blockIdx;
static uint8_t *block_memory;
static int barriers_open, barriers_passed, waiting;

#define shared_finish()                                                                            \
  if (barriers_passed++ == barriers_open) {                                                        \
    waiting = 1;                                                                                   \
    return;                                                                                        \
  }

static inline uint8_t *shared_memory(void) { return block_memory; }

static inline void shared_fetch(uint8_t *shared, const uint8_t *global) {
  typedef struct __attribute__((aligned(16))) {
    uint8_t bytes[16];
  } chunk;
  *(chunk *)shared = *(const chunk *)global;
}

static inline uint32_t __umulhi(uint32_t a, uint32_t b) {
  return (uint32_t)((uint64_t)a * b >> 32);
}

static inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint32_t)(((uint64_t)high << 32 | low) >> (shift & 31));
}

#ifdef FAMILY_rows
#include <math.h>

static const struct { uint32_t x; } blockDim = {256};

/* Only the last lane of a warp sees every vote. */
#define __ballot_sync(lanes, vote)                                                                 \
  ({                                                                                               \
    static uint32_t votes;                                                                         \
    votes = votes >> 1 | (uint32_t)(vote) << 31;                                                   \
  })

static inline void atomicMin(uint64_t *least, uint64_t value) {
  if (value < *least) *least = value;
}
#endif
