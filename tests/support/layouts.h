/* Random strided layouts, and checking a copy between two of them. */
#pragma once

#include "check.h"

struct side {
  int64_t strides[COLXCHG_MAX_RANK];
  int64_t first, size; /* in bytes: the first element, and the whole buffer */
  uint64_t usm;        /* on oneAPI, the buffer's COLXCHG_FLAG_USM_ */
};

struct layouts {
  int32_t rank;
  int64_t element_size;
  int64_t shape[COLXCHG_MAX_RANK];
  struct side source, destination;
};

/* A shape of up to about `bytes`, with each side a permuted, cropped, stepped and flipped piece of
 * a dense array, at any alignment. The source may broadcast. */
void layouts_draw(struct layouts *layouts, int64_t bytes);
/* Sets `first` and `size` so that the buffer is exactly the span, after `before` bytes. */
void side_fit(const struct layouts *layouts, struct side *side, int64_t before, int64_t after);
colxchg_view side_view(const struct layouts *layouts, const struct side *side, void *buffer,
                       colxchg_device device);

/* Copies random bytes, and compares the destination's whole buffer with the reference copier's. */
void layouts_check_copy(const struct layouts *layouts, colxchg_device to, colxchg_device from);
/* The same for random pairs of layouts within one buffer. */
void layouts_check_overlaps(colxchg_device device, int count);
