/* The ring of pinned windows. */
#include "copy/staging.h"

#include "core/integer.h"
#include "device/access.h"

enum {
  RING = 3,
  /* Larger windows spread the cost of waking threads and of each transfer; smaller ones shorten the
   * first and last steps, which overlap with nothing. */
  SMALLEST_WINDOW = 1 << 20,
  LARGEST_WINDOW = 16 << 20,
  WANTED_WINDOWS = 8
};

struct ring {
  char *windows[RING];
  struct event *used[RING]; /* after the last device work on each */
};

int64_t staging_window_size(int64_t bytes) {
  int64_t size = SMALLEST_WINDOW;
  while (size < LARGEST_WINDOW && size * WANTED_WINDOWS < bytes) size *= 2;
  return smaller(size, round_up(larger(bytes, 1), 64 << 10));
}

static colxchg_status ring_open(struct work *work, const struct staging *staging,
                                struct ring *ring) {
  for (int64_t i = 0; i < smaller(staging->windows, RING); i++)
    TRY(work_scratch(work, COLXCHG_DEVICE_CUDA_HOST, staging->window_size, &ring->windows[i]));
  return COLXCHG_OK;
}

static colxchg_status ring_close(struct ring *ring, colxchg_status status) {
  for (int i = 0; i < RING; i++) event_release(ring->used[i]);
  return status;
}

static colxchg_status device_step(struct work *work, const struct staging *staging,
                                  struct ring *ring, int64_t index) {
  TRY(staging->device(staging->context, index, ring->windows[index % RING]));
  return work->queue.backend->record(&work->queue, &ring->used[index % RING], work->error);
}

static colxchg_status host_step(struct work *work, const struct staging *staging, struct ring *ring,
                                int64_t index) {
  struct event **used = &ring->used[index % RING];
  if (*used) TRY(work->queue.backend->wait(NULL, *used, work->error));
  event_release(*used);
  *used = NULL;
  return staging->host(staging->context, index, ring->windows[index % RING]);
}

colxchg_status staging_upload(struct work *work, const struct staging *staging) {
  struct ring ring = {0};
  colxchg_status status = ring_open(work, staging, &ring);
  for (int64_t index = 0; index < staging->windows && !status; index++) {
    status = host_step(work, staging, &ring, index);
    if (!status) status = device_step(work, staging, &ring, index);
  }
  return ring_close(&ring, status);
}

colxchg_status staging_download(struct work *work, const struct staging *staging) {
  struct ring ring = {0};
  colxchg_status status = ring_open(work, staging, &ring);
  for (int64_t index = 0, queued = 0; index < staging->windows && !status; index++) {
    while (queued < smaller(index + RING, staging->windows) && !status)
      status = device_step(work, staging, &ring, queued++);
    if (!status) status = host_step(work, staging, &ring, index);
  }
  return ring_close(&ring, status ? status : work_synchronize(work));
}
