/* Threads that fill a ring of slots ahead of the thread that empties it. */
#pragma once

#include <pthread.h>

#include "device/work.h"

/* The threads of one object, which stop together. */
struct crew {
  void *owner;
  void (*release)(void *owner); /* the owner's public release, which calls crew_stop first */
  int32_t generation;

  /* Under the lock. */
  int64_t running;
  bool stopping;
  /* The last thread must release the owner: that was done from within a producer, as a garbage
   * collector may do, or the wait for the threads was interrupted. */
  bool abandoned;
};

/* One thread and its ring. The owner sets the first four members, and keeps the slots. */
struct ahead {
  struct crew *crew;
  /* Fills a slot, or leaves `*out_filled` false at the end. After a failure it is called again only
   * if ahead_wait is. */
  colxchg_status (*fill)(void *context, int64_t slot, bool *out_filled, colxchg_error *error);
  void *context;
  int64_t depth;

  pthread_t thread;
  bool has_thread;
  /* Under the lock. */
  bool ended, reported;
  colxchg_status status;
  colxchg_error failure;
  int64_t filled, emptied;
};

struct crew crew_of(void *owner, void (*release)(void *owner));
/* False after fork: the threads are gone, perhaps from the middle of a call, and nothing of theirs
 * can be used or undone. */
bool crew_exists(const struct crew *crew);
/* Stops the threads, once each has filled its slot. True if they are left to release the owner. */
bool crew_stop(struct crew *crew);

/* Fails now, and not at the first batch, if the device is missing. */
colxchg_status ahead_check_device(colxchg_device device, colxchg_error *error);
colxchg_status ahead_start(struct ahead *ahead, colxchg_error *error);
/* Waits for the oldest filled slot, or gives -1 at the end. A failure comes after the slots that
 * were filled before it. Once the crew is stopping, this gives COLXCHG_INTERRUPTED. */
colxchg_status ahead_wait(struct ahead *ahead, int64_t *out_slot, colxchg_error *error);
/* Gives that slot back to the thread. */
void ahead_advance(struct ahead *ahead);
/* After crew_stop has returned false. */
void ahead_join(struct ahead *ahead);

/* A CUDA stream that does not wait for the consumer's. */
struct own_stream {
  void *stream;
  int32_t id;
};

/* Binds a work to the GPU that it needs between `target` and `source`, if any, on that stream. */
colxchg_status own_stream_use(struct own_stream *own, struct work *work, colxchg_device target,
                              colxchg_device source);
void own_stream_close(struct own_stream *own);

/* What such threads leave to the consumer's: the releases of finished work, and the backend's
 * `reclaim` with this limit. With RECLAIM_ALL it first waits for all work. */
colxchg_status ahead_keep_house(colxchg_device device, const colxchg_options *options,
                                int64_t most_parked, colxchg_error *error);
