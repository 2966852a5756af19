/* Lays out new Arrow buffers in one allocation, and fills it from any device in a few transfers. */
#pragma once

#include "device/access.h"
#include "kernels/pack.h"

struct packer {
  struct work *work;
  struct vector segments, tables, buffers;
  int64_t size;
  int spare_bits; /* in the last byte of the bitmap being added */
};

/* The packer belongs to the work. */
colxchg_status packer_new(struct work *work, struct packer **out);
/* Starts a buffer, aligned and padded to 64 bytes. packer_run writes its address to `slot`. */
colxchg_status packer_start(struct packer *packer, const void **slot);
/* Adds `count` entries of the segment's width to the buffer. The table is copied. */
colxchg_status packer_add(struct packer *packer, struct pack_segment segment, int64_t count,
                          const void *table, size_t table_size);
/* Copies a table that several segments use. They name it by `out`, and bring none of their own. */
colxchg_status packer_share_table(struct packer *packer, const void *table, size_t size,
                                  int64_t *out);
colxchg_status packer_add_bytes(struct packer *packer, const void *source, int64_t first,
                                int64_t count, int64_t width);
/* Adds bytes that are in host memory now. */
colxchg_status packer_add_table(struct packer *packer, const void *table, size_t size);
/* Adds bits; ones if `source` is NULL. */
colxchg_status packer_add_bits(struct packer *packer, const void *source, int64_t first,
                               int64_t count);

/* Allocates on `to` and fills from sources on `from`, which the work must be allowed to read.
 * For oneAPI they must lie on the CPU. */
colxchg_status packer_run(struct packer *packer, colxchg_device to, colxchg_device from,
                          struct memory **out);
