#include "stream/ahead.h"

#include "core/counters.h"
#include "core/exit.h"
#include "core/lock.h"
#include "core/threads.h"

static _Thread_local struct crew *own_crew;

struct crew crew_of(void *owner, void (*release)(void *owner)) {
  return (struct crew){owner, release, fork_generation()};
}

bool crew_exists(const struct crew *crew) { return crew->generation == fork_generation(); }

bool crew_stop(struct crew *crew) {
  if (!crew_exists(crew)) return false;
  lock_acquire();
  crew->stopping = true;
  lock_notify();
  bool waits = own_crew != crew;
  for (int64_t due = 0; waits && crew->running;)
    waits = lock_wait_or_interrupt(&due, NULL) == COLXCHG_OK;
  const bool abandoned = crew->abandoned = crew->running > 0;
  if (abandoned) counter_add(COLXCHG_COUNTER_ENDING_STREAMS, 1);
  lock_release();
  return abandoned;
}

static void *run(void *context) {
  struct ahead *ahead = context;
  struct crew *crew = own_crew = ahead->crew;
  lock_acquire();
  while (!crew->stopping && !ahead->ended) {
    if (ahead->status || ahead->filled - ahead->emptied == ahead->depth) {
      lock_wait();
      continue;
    }
    lock_release();
    bool is_filled = false;
    const colxchg_status status =
        ahead->fill(ahead->context, ahead->filled % ahead->depth, &is_filled, &ahead->failure);
    lock_acquire();
    ahead->status = status;
    ahead->ended = !status && !is_filled;
    ahead->filled += !status && is_filled;
    lock_notify();
  }
  const bool releases = --crew->running == 0 && crew->abandoned;
  lock_notify();
  lock_release();
  own_crew = NULL;
  if (!releases) return NULL;
  if (exit_defer(NULL) == COLXCHG_OK) {
    crew->release(crew->owner);
    exit_allow();
  }
  counter_add(COLXCHG_COUNTER_ENDING_STREAMS, -1);
  return NULL;
}

colxchg_status ahead_check_device(colxchg_device device, colxchg_error *error) {
  struct work work;
  struct queue *queue = NULL;
  TRY(work_begin(&work, NULL, error));
  return work_end(&work, work_enter(&work, device, &queue));
}

colxchg_status ahead_start(struct ahead *ahead, colxchg_error *error) {
  lock_acquire();
  ahead->has_thread = thread_start(&ahead->thread, run, ahead);
  ahead->crew->running += ahead->has_thread;
  lock_release();
  if (ahead->has_thread) return COLXCHG_OK;
  return FAIL(error, COLXCHG_OUT_OF_MEMORY,
              "no thread could be started to read ahead; raise the process's limits");
}

colxchg_status ahead_wait(struct ahead *ahead, int64_t *out_slot, colxchg_error *error) {
  lock_acquire();
  if (ahead->reported) {
    ahead->status = COLXCHG_OK;
    ahead->reported = false;
    lock_notify();
  }
  colxchg_status status = COLXCHG_OK;
  for (int64_t due = 0; !status && !ahead->crew->stopping && ahead->filled == ahead->emptied &&
                        !ahead->ended && !ahead->status;)
    status = lock_wait_or_interrupt(&due, error);
  *out_slot = ahead->filled > ahead->emptied ? ahead->emptied % ahead->depth : -1;
  if (ahead->crew->stopping) status = FAIL(error, COLXCHG_INTERRUPTED, "the reader was released");
  if (!status && *out_slot < 0 && ahead->status) {
    status = FAIL(error, ahead->status, "%s", ahead->failure.message);
    ahead->reported = true;
  }
  lock_release();
  return status;
}

void ahead_advance(struct ahead *ahead) {
  lock_acquire();
  ahead->emptied++;
  lock_notify();
  lock_release();
}

void ahead_join(struct ahead *ahead) {
  if (!ahead->has_thread) return;
  if (pthread_equal(pthread_self(), ahead->thread))
    pthread_detach(ahead->thread);
  else
    pthread_join(ahead->thread, NULL);
}

colxchg_status own_stream_use(struct own_stream *own, struct work *work, colxchg_device target,
                              colxchg_device source) {
  const bool prefers_source =
      !device_is_cuda(target) || (source.type == COLXCHG_DEVICE_CUDA && target.type != source.type);
  const colxchg_device device = prefers_source ? source : target;
  if (!device_is_cuda(device)) return COLXCHG_OK;
  struct queue queue = {0};
  TRY(cuda_backend.enter(&queue, device, work->error));
  if (own->id != queue.id) own_stream_close(own);
  const colxchg_status status =
      own->stream ? COLXCHG_OK : cuda_backend.stream_create(&own->stream, work->error);
  own->id = queue.id;
  cuda_backend.leave(&queue);
  TRY(status);
  work->queue.stream = own->stream;
  return work_bind(work, device, device);
}

void own_stream_close(struct own_stream *own) {
  if (own->stream) cuda_backend.stream_destroy(own->stream);
  own->stream = NULL;
}

colxchg_status ahead_keep_house(colxchg_device device, const colxchg_options *options,
                                int64_t most_parked, colxchg_error *error) {
  if (!device_is_cuda(device) || !cuda_backend.in_use(device.id)) return COLXCHG_OK;
  struct work work;
  TRY(work_begin(&work, options, error));
  /* This runs the releases of finished work. */
  colxchg_status status = work_bind(&work, device, device);
  if (!status && most_parked == RECLAIM_ALL) status = work_collect(&work, true);
  if (!status) status = cuda_backend.reclaim(&work.queue, most_parked, error);
  return work_end(&work, status);
}
