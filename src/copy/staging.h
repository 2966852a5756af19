/* Transfers between pageable memory and a GPU, through a ring of pinned windows of bounded size.
 * The host works on one window while the bus moves another. */
#pragma once

#include "device/work.h"

struct staging {
  int64_t windows, window_size;
  /* Fills or drains window `index`, at once. */
  colxchg_status (*host)(void *context, int64_t index, char *window);
  /* Queues the work that drains or fills it. */
  colxchg_status (*device)(void *context, int64_t index, char *window);
  void *context;
};

/* The size of window that suits a transfer of `bytes`. It is a multiple of 64 KiB. */
int64_t staging_window_size(int64_t bytes);

/* Returns when the host has filled the last window. */
colxchg_status staging_upload(struct work *work, const struct staging *staging);
/* Returns when the host has drained it. */
colxchg_status staging_download(struct work *work, const struct staging *staging);
