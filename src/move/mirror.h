/* A mirror is a oneAPI column as the host can read it. Results that are made from it are restored
 * to the device. */
#pragma once

#include "column/column.h"

/* How much of a column an operation reads. */
enum reads {
  READS_NOTHING,
  READS_BITMAPS,
  READS_ROWS, /* what the visible rows reach, and whole dictionaries */
  READS_EVERYTHING
};

struct mirror;

/* Waits for the column, and replaces it by one on the CPU with the same offsets and owners. Host
 * and shared USM is read where it lies, and device USM is fetched. The copies belong to the work,
 * so no result may point into them unless it goes through mirror_restore. */
colxchg_status mirror_new(struct work *work, enum reads extent, colxchg_column **column,
                          struct mirror **out);
/* Replaces a column that was made on the CPU by the same on the oneAPI `device`. What it shares
 * with the mirror, which may be NULL, is shared with the original; its blocks of our own are
 * uploaded. */
colxchg_status mirror_restore(struct work *work, struct mirror *mirror, colxchg_device device,
                              colxchg_column **column);
