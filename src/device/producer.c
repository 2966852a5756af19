/* Calls a colxchg_producer. */
#include "device/producer.h"

static bool is_ordered(const struct work *work, const void *stream) {
  for (int64_t i = 0; i < work->producer_streams.count; i++)
    if (((void **)work->producer_streams.items)[i] == stream) return true;
  return stream == work->queue.stream;
}

static colxchg_status wait_for_stream(struct work *work, struct queue *queue) {
  struct event *event = NULL;
  TRY(work_record(work, queue, &event));
  TRY(queue->backend->wait(&work->queue, event, work->error));
  void **slot = vector_grow(&work->producer_streams, sizeof *slot, 1, work->error);
  if (slot) *slot = queue->stream;
  return slot ? COLXCHG_OK : COLXCHG_OUT_OF_MEMORY;
}

colxchg_status producer_precede(struct work *work, const colxchg_producer *producer) {
  /* The producer has no current stream for a thread of ours. */
  if (!producer->current_stream || work->background || (work->options.flags & COLXCHG_FLAG_NO_SYNC))
    return COLXCHG_OK;
  void *stream = NULL;
  colxchg_status status = producer->current_stream(
      producer->context, (colxchg_device){COLXCHG_DEVICE_CUDA, work->queue.id}, &stream);
  work->completes |= status == COLXCHG_UNSUPPORTED;
  if (status == COLXCHG_UNSUPPORTED || (!status && is_ordered(work, stream))) return COLXCHG_OK;
  if (status) return FAIL(work->error, status, "the tensor's producer could not name its stream");
  struct queue queue = work_queue_on(work, stream);
  status = queue.backend->guard(&queue, work->error);
  /* Nothing runs on a stream that is being captured. */
  if (status) return status == COLXCHG_UNSUPPORTED ? COLXCHG_OK : status;
  status = wait_for_stream(work, &queue);
  queue.backend->leave(&queue);
  return status;
}

colxchg_status producer_warn_of_write(struct work *work, const colxchg_producer *producer) {
  const colxchg_status status =
      producer->will_write ? producer->will_write(producer->context) : COLXCHG_OK;
  return status ? FAIL(work->error, status, "the tensor's producer refused a write") : COLXCHG_OK;
}
