/* A thread's floating-point mode: rounding, flush-to-zero and traps. The library works in the
 * default one, whatever its caller has chosen. <fenv.h> would need libm, and lacks flush-to-zero.
 */
#pragma once

#include <stdint.h>

#if defined __x86_64__
enum { FLOAT_MODE_DEFAULT = 0x1f80, FLOAT_STATUS_BITS = 0x3f };

static inline uint64_t float_mode_get(void) {
  uint32_t mode = 0;
  __asm__ volatile("stmxcsr %0" : "=m"(mode));
  return mode & ~(uint32_t)FLOAT_STATUS_BITS;
}

static inline void float_mode_set(uint64_t mode) {
  const uint32_t word = (uint32_t)mode;
  __asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
}
#elif defined __aarch64__
enum { FLOAT_MODE_DEFAULT = 0 };

static inline uint64_t float_mode_get(void) {
  uint64_t mode = 0;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}

static inline void float_mode_set(uint64_t mode) {
  __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { FLOAT_MODE_DEFAULT = 0 };

static inline uint64_t float_mode_get(void) { return FLOAT_MODE_DEFAULT; }
static inline void float_mode_set(uint64_t mode) { (void)mode; }
#endif
