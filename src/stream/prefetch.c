/* A stream whose thread reads and moves batches ahead of the consumer.
 *
 * The thread releases nothing of a producer's and drains no GPU. It hands each source batch on with
 * its copy, and the consumer does that housekeeping when it asks for the next. */
#include "column/usm_kinds.h"
#include "core/exit.h"
#include "move/move.h"
#include "stream/ahead.h"
#include "stream/stream.h"

enum { MOST_DEPTH = 1024 };

struct batch {
  colxchg_column *source, *moved;
};

struct prefetch {
  colxchg_stream base;
  colxchg_stream *source;
  struct lasting_options lasting;
  struct crew crew;
  struct ahead ahead;

  /* The thread's own, until it has been joined. */
  struct own_stream stream;
  struct event *recent[2]; /* after the last two moves */

  /* A slot whose move failed keeps its source, to be tried again. */
  struct batch ring[];
};

static colxchg_status move_batch(struct prefetch *prefetch, struct work *work,
                                 colxchg_column *source, colxchg_column **out) {
  const colxchg_device target = column_target(work, source);
  if (work->options.copy != COLXCHG_COPY_ALWAYS && column_serves_as(work, source, target))
    return column_move(work, source, target, policy_intent(work), out);
  TRY(own_stream_use(&prefetch->stream, work, target, source->device));
  /* A consumer that only queues work would let transfers, and the batches that it has released,
   * pile up without bound. */
  if (prefetch->recent[0])
    TRY(prefetch->recent[0]->backend->wait(NULL, prefetch->recent[0], work->error));
  TRY(work_commit(work, column_move(work, source, target, policy_intent(work), out)));
  struct memory *memory = (*out)->chunks[0]->memory;
  event_release(prefetch->recent[0]);
  prefetch->recent[0] = prefetch->recent[1];
  prefetch->recent[1] = memory_ready(memory);

  return COLXCHG_OK;
}

static colxchg_status make_batch(void *context, int64_t slot, bool *out_filled,
                                 colxchg_error *error) {
  struct prefetch *prefetch = context;
  struct batch *batch = &prefetch->ring[slot];
  if (!batch->source) TRY(stream_take(prefetch->source, true, &batch->source, error));
  if (!batch->source) return COLXCHG_OK;
  struct work work;
  colxchg_column *moved = NULL;
  TRY(work_begin(&work, &prefetch->lasting.options, error));
  work.background = true;
  colxchg_status status = exit_defer(error);
  if (status) return work_end(&work, status);
  status = move_batch(prefetch, &work, batch->source, &moved);
  status = column_deliver(&work, status, moved, &batch->moved);
  exit_allow();
  *out_filled = true;
  return status;
}

static bool defer_release(colxchg_stream *base) {
  return crew_stop(&((struct prefetch *)base)->crew);
}

static void release(void *stream) { colxchg_stream_release(stream); }

static colxchg_status take_batch(struct prefetch *prefetch, const colxchg_options *options,
                                 int64_t most_parked, colxchg_column **out, colxchg_error *error) {
  const colxchg_device source = {prefetch->source->device_type, 0},
                       target = prefetch->lasting.options.device;
  int64_t slot = -1;
  TRY(ahead_keep_house(device_is_cuda(target) ? target : source, options, most_parked, error));
  TRY(ahead_wait(&prefetch->ahead, &slot, error));
  if (slot < 0) return COLXCHG_OK;
  const struct batch batch = prefetch->ring[slot];
  prefetch->ring[slot] = (struct batch){NULL, NULL};
  ahead_advance(&prefetch->ahead);
  colxchg_column_release(batch.source);
  *out = batch.moved;
  return COLXCHG_OK;
}

static colxchg_status read_prefetched(colxchg_stream *base, const colxchg_options *options,
                                      bool background, colxchg_column **out, colxchg_error *error) {
  (void)background;
  struct prefetch *prefetch = (struct prefetch *)base;
  if (!crew_exists(&prefetch->crew))
    return FAIL(
        error, COLXCHG_UNAVAILABLE,
        "a prefetching stream's thread does not survive fork; create the stream in the child");
  const colxchg_status status = take_batch(prefetch, options, RECLAIM_MANY, out, error);
  return status == COLXCHG_OUT_OF_MEMORY ? take_batch(prefetch, options, RECLAIM_ALL, out, error)
                                         : status;
}

static void close_prefetch(colxchg_stream *base) {
  struct prefetch *prefetch = (struct prefetch *)base;
  if (!crew_exists(&prefetch->crew)) return;
  ahead_join(&prefetch->ahead);
  for (int64_t i = 0; i < prefetch->ahead.depth; i++) {
    colxchg_column_release(prefetch->ring[i].moved);
    colxchg_column_release(prefetch->ring[i].source);
  }
  event_release(prefetch->recent[0]);
  event_release(prefetch->recent[1]);
  own_stream_close(&prefetch->stream);
  colxchg_stream_release(prefetch->source);
}

colxchg_status colxchg_stream_prefetch(colxchg_stream *source, int32_t depth,
                                       const colxchg_options *options, colxchg_stream **out,
                                       colxchg_error *error) {
  REQUIRE(error, source);
  REQUIRE(error, out);
  if (depth < 1 || depth > MOST_DEPTH)
    return FAIL(error, COLXCHG_INVALID, "the prefetch's depth is %d; it must be 1 to %d", depth,
                MOST_DEPTH);
  if (source->defer_release)
    return FAIL(error, COLXCHG_INVALID,
                "source already prefetches; give the first a greater depth instead");
  struct prefetch *prefetch =
      heap_allocate(sizeof *prefetch + (size_t)depth * sizeof(struct batch), error);
  if (!prefetch) return COLXCHG_OUT_OF_MEMORY;
  colxchg_status status = lasting_options_read(options, &prefetch->lasting, error);
  const colxchg_device target = prefetch->lasting.options.device;
  if (!status && target.type) status = ahead_check_device(target, error);
  prefetch->base = (colxchg_stream){.type = source->type,
                                    .device_type = target.type ? target.type : source->device_type,
                                    .defer_release = defer_release,
                                    .read = read_prefetched,
                                    .close = close_prefetch};
  prefetch->source = source;
  prefetch->crew = crew_of(prefetch, release);
  prefetch->ahead = (struct ahead){&prefetch->crew, make_batch, prefetch, depth};
  if (!status) status = ahead_start(&prefetch->ahead, error);
  if (status) {
    heap_free(prefetch);
    return status;
  }
  type_retain(prefetch->base.type);
  *out = &prefetch->base;
  return COLXCHG_OK;
}
