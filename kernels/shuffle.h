/* A keyed permutation, of which any element can be computed alone. Saved states of batches depend
 * on every bit of it, so it never changes. */
#pragma once

#include "prelude.h"

/* With fewer rounds or bits, pairs of places are measurably far from uniform. */
enum { SHUFFLE_ROUNDS = 8, SHUFFLE_LEAST_BITS = 8 };

struct shuffle {
  uint64_t key;
  int64_t count;
  int32_t bits; /* 2^bits is at least `count` */
};

INLINE struct shuffle shuffle_of(uint64_t key, int64_t count) {
  struct shuffle shuffle = {key, count, SHUFFLE_LEAST_BITS};
  while (count > (int64_t)1 << shuffle.bits) shuffle.bits++;
  return shuffle;
}

/* Its high bits depend on all those of `value`. */
INLINE uint64_t shuffle_mix(uint64_t value) {
  value *= 0xbf58476d1ce4e5b9ULL;
  return (value ^ value >> 32) * 0x94d049bb133111ebULL;
}

/* A Feistel network, repeated until its result is in range. Its rounds add, since exclusive or
 * would give only even permutations. */
INLINE int64_t shuffle_at(const struct shuffle *shuffle, int64_t place) {
  const int32_t low_bits = shuffle->bits / 2, high_bits = shuffle->bits - low_bits;
  const uint32_t low_mask = (1U << low_bits) - 1, high_mask = (1U << high_bits) - 1;
  const uint64_t step = 0x9e3779b97f4a7c15ULL;
  do {
    uint32_t low = (uint32_t)place & low_mask, high = (uint32_t)(place >> low_bits);
    UNROLL
    for (int32_t round = 0; round < SHUFFLE_ROUNDS; round += 2) {
      const uint64_t key = shuffle->key + (uint64_t)round * step;
      high = (high + (uint32_t)(shuffle_mix(key + low) >> (64 - high_bits))) & high_mask;
      low = (low + (uint32_t)(shuffle_mix(key + step + high) >> (64 - low_bits))) & low_mask;
    }
    place = (int64_t)high << low_bits | low;
  } while (place >= shuffle->count);
  return place;
}
