/* The state of one public call: its options, its stream, and everything that it makes.
 *
 * Objects made during a call belong to its work, which drops them at the end; a result survives by
 * being retained. So code below the entry points returns on failure with nothing to clean up. */
#pragma once

#include "device/pending.h"

struct kept {
  void *object;
  void (*release)(void *object);
};

/* A stream other than the work's, perhaps of another GPU. */
struct other_stream {
  void *stream;
  int32_t id;
};

enum { KEPT_INLINE = 8 };

struct work {
  colxchg_options options; /* constant, once the work has begun */
  colxchg_error *error;
  struct queue queue; /* its backend is NULL until the work is bound to a device */
  struct queue sycl;  /* the same for oneAPI, which a work may use beside a GPU */
  bool busy;          /* something was queued since the stream was last known to be idle */
  bool capturable;    /* may go on under graph capture, while it only launches and transfers */
  bool background;    /* on a thread of ours, where no release may run and no GPU be drained */
  bool borrows;       /* it touches memory that it cannot keep alive after a failure */
  bool completes;     /* it touches memory of a producer whose stream is unknown */
  bool copied;        /* work_may_copy has agreed to a copy; nothing else sets it */
  bool is_import;     /* its stream is the producer's, and so on the source's GPU */
  bool on_mirror;    /* its results are temporaries, which the caller's allocator does not supply */
  int64_t first_row; /* an encoder's errors count the table's rows from this */
  colxchg_explanation *probe;     /* if set, work_may_copy stops the call and reports here */
  struct vector holds;            /* of struct hold */
  struct vector new_usm;          /* of struct memory *: the results on oneAPI */
  struct vector producer_streams; /* of struct other_stream: those that must wait for the work */
  char *slab;                     /* where the next temporary goes */
  int64_t slab_room, slab_size;
  uint64_t callers_float_mode;
  int kept_count;
  struct kept kept[KEPT_INLINE];
  struct vector more_kept;
};

/* After a failure there is nothing to end. */
colxchg_status work_begin(struct work *work, const colxchg_options *options, colxchg_error *error);
/* The same for a call that is itself the request for a copy, and so ignores the copy policy. */
colxchg_status work_begin_copy(struct work *work, const colxchg_options *options,
                               colxchg_error *error);
/* The same for a step of `call` that needs another GPU, or none. It has no options. */
colxchg_status work_begin_beside(struct work *work, const struct work *call);
/* Closes the device work. On success, what was written is ready after it, and all that it touches
 * outlives it. On failure it is waited for, since the caller still owns its input; after an
 * interrupt, only if it `borrows` that. */
colxchg_status work_commit(struct work *work, colxchg_status status);
/* Commits, drops what the work made, and returns the final status. */
colxchg_status work_end(struct work *work, colxchg_status status);

/* Hands an object to the work. If that fails, it is released at once. */
colxchg_status work_keep(struct work *work, void *object, void (*release)(void *object));
/* Zeroed bookkeeping that lasts until the end of the work, or NULL with the error described. */
void *work_temporary(struct work *work, int64_t count, size_t size);

/* Whether work_may_copy will stop the call. */
static inline bool work_refuses_copies(const struct work *work) {
  return work->probe || work->options.copy == COLXCHG_COPY_NEVER;
}
/* Every copy is announced here first, with its COLXCHG_REASON_, so that the policy can refuse it.
 */
__attribute__((format(printf, 3, 4))) colxchg_status
work_may_copy(struct work *work, int32_t reason, const char *format, ...);

/* Chooses the device that runs the work between memory on `a` and on `b`: none if both are the CPU.
 * It refuses a device that runs no programs. */
colxchg_status work_bind(struct work *work, colxchg_device a, colxchg_device b);
/* The queue for allocations, transfers and events on any device, oneAPI included. */
colxchg_status work_enter(struct work *work, colxchg_device device, struct queue **out);
/* The caller leaves the queue. */
colxchg_status work_enter_other(const struct work *work, struct other_stream other,
                                struct queue *out);
/* Refuses a stream that was not declared a SYCL queue, when the call uses no CUDA memory. */
colxchg_status work_check_sycl_queue(const struct work *work, colxchg_device other);
/* Refuses to go on under graph capture. Only a capturable work has to ask. */
colxchg_status work_guard(struct work *work);
colxchg_status work_transfer(struct work *work, void *to, const void *from, int64_t size);
colxchg_status work_synchronize(struct work *work);
/* The same for a guarded work, but no interrupt ends it. */
colxchg_status work_finish(struct work *work, colxchg_error *error);
/* Makes `later` wait for what is queued on `earlier`, which may be a work on another GPU. */
colxchg_status work_precede(struct work *earlier, struct work *later);
/* Both events belong to the work. The last write's may be NULL. */
colxchg_status work_last_write(struct work *work, struct memory *memory, struct event **out);
colxchg_status work_record(struct work *work, struct queue *queue, struct event **out);
/* Makes the memory ready after `*event`, which the work's GPU recorded once it had waited for
 * `after`. If a write has come since, `*event` is replaced by one that covers it too. */
colxchg_status work_install(struct work *work, struct memory *memory, struct event *after,
                            struct event **event);
/* Runs the releases that waited for finished work; with `wait`, for all work. */
colxchg_status work_collect(struct work *work, bool wait);
