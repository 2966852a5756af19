/* The state of one public call. */
#include "device/work.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/float_mode.h"
#include "core/integer.h"
#include "core/memo.h"
#include "core/options.h"

enum { FIRST_SLAB = 1 << 10, LARGEST_SLAB = 64 << 10 };

colxchg_status work_begin(struct work *work, const colxchg_options *options, colxchg_error *error) {
  memset(work, 0, offsetof(struct work, kept));
  work->more_kept = (struct vector){0};
  work->error = error;
  TRY(options_read(options, &work->options, error));
  const bool is_sycl = work->options.flags & COLXCHG_FLAG_SYCL_QUEUE;
  (is_sycl ? &work->sycl : &work->queue)->stream = work->options.stream;
  work->sycl.usm_kind = work->options.flags & USM_FLAGS;
  work->callers_float_mode = float_mode_get();
  if (work->callers_float_mode != FLOAT_MODE_DEFAULT) float_mode_set(FLOAT_MODE_DEFAULT);
  return COLXCHG_OK;
}

colxchg_status work_begin_copy(struct work *work, const colxchg_options *options,
                               colxchg_error *error) {
  colxchg_options own;
  TRY(options_read(options, &own, error));
  own.copy = COLXCHG_COPY_IF_NEEDED;
  return work_begin(work, &own, error);
}

colxchg_status work_begin_beside(struct work *work, const struct work *call) {
  TRY(work_begin(work, NULL, call->error));
  work->background = call->background;
  work->borrows = call->borrows;
  return COLXCHG_OK;
}

static void drop_event(void *event) { event_release(event); }

colxchg_status work_last_write(struct work *work, struct memory *memory, struct event **out) {
  *out = memory_ready(memory);
  return *out ? work_keep(work, *out, drop_event) : COLXCHG_OK;
}

colxchg_status work_install(struct work *work, struct memory *memory, struct event *after,
                            struct event **event) {
  /* Another thread may have written elsewhere in the same memory; the new event must cover that. */
  while (!memory_replace_ready(memory, after, *event)) {
    TRY(work_last_write(work, memory, &after));
    TRY(work->queue.backend->wait(&work->queue, after, work->error));
    TRY(work_record(work, &work->queue, event));
  }
  return COLXCHG_OK;
}

colxchg_status work_enter_other(const struct work *work, struct other_stream other,
                                struct queue *out) {
  *out = (struct queue){.stream = other.stream};
  return work->queue.backend->enter(out, (colxchg_device){COLXCHG_DEVICE_CUDA, other.id},
                                    work->error);
}

static colxchg_status wait_on_other(const struct work *work, struct other_stream other,
                                    struct event *event) {
  struct queue queue;
  TRY(work_enter_other(work, other, &queue));
  const colxchg_status status = queue.backend->wait(&queue, event, work->error);
  queue.backend->leave(&queue);
  return status;
}

colxchg_status work_precede(struct work *earlier, struct work *later) {
  struct queue queue;
  struct event *event = NULL;
  TRY(work_enter_other(earlier, (struct other_stream){earlier->queue.stream, earlier->queue.id},
                       &queue));
  colxchg_status status = work_record(earlier, &queue, &event);
  queue.backend->leave(&queue);
  TRY(status);
  later->busy = true;
  return wait_on_other(later, (struct other_stream){later->queue.stream, later->queue.id}, event);
}

/* Makes the streams that the work has waited for wait for it in turn. */
static colxchg_status producers_follow(struct work *work, struct event *event) {
  const struct other_stream *streams = work->producer_streams.items;
  for (int64_t i = 0; i < work->producer_streams.count; i++)
    TRY(wait_on_other(work, streams[i], event));
  return COLXCHG_OK;
}

static colxchg_status publish(struct work *work) {
  struct hold *holds = work->holds.items;
  struct event *event = NULL;
  TRY(work_record(work, &work->queue, &event));
  for (const struct hold *hold = holds; hold < holds + work->holds.count; hold++)
    if (hold->written) TRY(work_install(work, hold->memory, hold->after, &event));
  TRY(producers_follow(work, event));
  return pending_add(event, holds, work->holds.count, work->error);
}

static colxchg_status publish_usm(struct work *work) {
  struct memory **results = work->new_usm.items;
  struct event *event = NULL;
  for (int64_t i = 0; i < work->new_usm.count; i++) {
    struct queue *queue = NULL;
    if (i == 0 || results[i]->device.id != results[i - 1]->device.id) {
      TRY(work_enter(work, results[i]->device, &queue));
      TRY(work_record(work, queue, &event));
    }
    memory_replace_ready(results[i], NULL, event);
  }
  return COLXCHG_OK;
}

colxchg_status work_commit(struct work *work, colxchg_status status) {
  if (work->new_usm.items) {
    if (!status) status = publish_usm(work);
    vector_free(&work->new_usm);
  }
  bool is_published = false;
  if (work->busy && work->holds.count &&
      (!status || (status == COLXCHG_INTERRUPTED && !work->borrows))) {
    const colxchg_status published = publish(work);
    is_published = !published;
    if (!status) status = published;
  }
  if (is_published && !status && work->completes) status = work_synchronize(work);
  if (work->busy && status && work->queue.guarded && (!is_published || work->borrows))
    work_finish(work, NULL);
  work->busy = false;
  work->holds.count = 0;
  return status;
}

colxchg_status work_end(struct work *work, colxchg_status status) {
  status = work_commit(work, status);
  if (work->queue.backend) work->queue.backend->leave(&work->queue);
  if (work->callers_float_mode != FLOAT_MODE_DEFAULT) float_mode_set(work->callers_float_mode);
  const struct kept *more = work->more_kept.items;
  for (int64_t i = work->more_kept.count - 1; i >= 0; i--) more[i].release(more[i].object);
  for (int i = work->kept_count - 1; i >= 0; i--) work->kept[i].release(work->kept[i].object);
  if (more) vector_free(&work->more_kept);
  if (work->holds.items) vector_free(&work->holds);
  if (work->producer_streams.items) vector_free(&work->producer_streams);
  return status;
}

colxchg_status work_keep(struct work *work, void *object, void (*release)(void *object)) {
  struct kept *slot = work->kept_count < KEPT_INLINE
                          ? &work->kept[work->kept_count++]
                          : vector_grow(&work->more_kept, sizeof *slot, 1, work->error);
  if (!slot) {
    release(object);
    return COLXCHG_OUT_OF_MEMORY;
  }
  *slot = (struct kept){object, release};
  return COLXCHG_OK;
}

void *work_temporary(struct work *work, int64_t count, size_t size) {
  int64_t bytes = 0;
  if (!multiply_within_limit(count, (int64_t)size, &bytes)) bytes = SIZE_LIMIT;
  bytes = round_up(larger(bytes, 1), _Alignof(max_align_t));
  if (bytes > work->slab_room) {
    /* Slabs double, so that a small call stays small and a wide table takes few. */
    work->slab_size = smaller(larger(2 * work->slab_size, FIRST_SLAB), LARGEST_SLAB);
    const int64_t taken = larger(bytes, work->slab_size);
    char *slab = heap_reserve((size_t)taken, work->error);
    if (!slab || work_keep(work, slab, heap_free)) return NULL;
    work->slab = slab;
    work->slab_room = taken;
  }
  work->slab_room -= bytes;
  work->slab += bytes;
  return memset(work->slab - bytes, 0, (size_t)bytes);
}

colxchg_status work_may_copy(struct work *work, int32_t reason, const char *format, ...) {
  if (!work_refuses_copies(work)) {
    work->copied = true;
    return COLXCHG_OK;
  }
  colxchg_explanation explanation = {.reason = reason};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(explanation.message, sizeof explanation.message, format, arguments);
  va_end(arguments);
  if (work->probe) *work->probe = explanation;
  return FAIL(work->probe ? NULL : work->error, COLXCHG_WOULD_COPY,
              "a copy is needed, and the copy policy is \"never\": %s; allow the copy",
              explanation.message);
}

colxchg_status work_collect(struct work *work, bool wait) {
  struct pending *done = NULL;
  const colxchg_status status = pending_take_done(wait, &done, work->error);
  if (!done) return status;
  /* A producer's callback runs in the caller's own context, and may change it. */
  const struct backend *backend = work->queue.backend;
  const colxchg_device device = {COLXCHG_DEVICE_CUDA, work->queue.id};
  backend->leave(&work->queue);
  pending_release(done);
  TRY(status);
  TRY(backend->enter(&work->queue, device, work->error));
  return work_guard(work);
}

colxchg_status work_bind(struct work *work, colxchg_device a, colxchg_device b) {
  const struct backend *backend = NULL, *other = NULL;
  if (device_is_cpu(a) || (b.type == COLXCHG_DEVICE_CUDA && a.type != b.type)) {
    const colxchg_device first = b;
    b = a;
    a = first;
  }
  TRY(backend_require(a, &backend, work->error));
  TRY(backend_require(b, &other, work->error));
  if (device_is_cpu(a)) return COLXCHG_OK;
  if (!backend->runs_programs || !other->runs_programs)
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "this needs a kernel on %s, where colxchg runs none; move the column to the CPU",
                device_label(backend->runs_programs ? b : a).text);
  if (work->queue.backend) {
    if (a.type != COLXCHG_DEVICE_CUDA || a.id == work->queue.id) return COLXCHG_OK;
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "this call works on cuda:%d and cannot also reach %s; move the column first",
                work->queue.id, device_label(a).text);
  }
  TRY(backend->enter(&work->queue, a, work->error));
  if (work->capturable && (!pending_exists() || backend->guard(&work->queue, NULL)))
    return COLXCHG_OK;
  TRY(work_guard(work));
  return pending_exists() && !work->background ? work_collect(work, false) : COLXCHG_OK;
}

colxchg_status work_enter(struct work *work, colxchg_device device, struct queue **out) {
  const bool is_sycl = device_is_oneapi(device);
  *out = is_sycl ? &work->sycl : &work->queue;
  return is_sycl ? oneapi_backend.enter(*out, device, work->error)
                 : work_bind(work, device, device);
}

colxchg_status work_check_sycl_queue(const struct work *work, colxchg_device other) {
  if (!work->queue.stream || device_is_cuda(other)) return COLXCHG_OK;
  return FAIL(work->error, COLXCHG_INVALID,
              "the stream is taken for CUDA's, which cannot order memory on oneAPI; pass a SYCL "
              "queue (in C, with COLXCHG_FLAG_SYCL_QUEUE), or none");
}

colxchg_status work_guard(struct work *work) {
  return work->queue.backend ? work->queue.backend->guard(&work->queue, work->error) : COLXCHG_OK;
}

colxchg_status work_transfer(struct work *work, void *to, const void *from, int64_t size) {
  work->busy = true;
  return work->queue.backend->transfer(&work->queue, to, from, size, work->error);
}

colxchg_status work_synchronize(struct work *work) {
  TRY(work_guard(work));
  TRY(work->queue.backend->synchronize(&work->queue, work->error));
  work->busy = false;
  return COLXCHG_OK;
}

colxchg_status work_finish(struct work *work, colxchg_error *error) {
  const colxchg_interrupt *interrupt = colxchg_set_interrupt(NULL);
  const colxchg_status status = work->queue.backend->synchronize(&work->queue, error);
  colxchg_set_interrupt(interrupt);
  if (!status) work->busy = false;
  return status;
}

colxchg_status work_record(struct work *work, struct queue *queue, struct event **out) {
  TRY(queue->backend->record(queue, out, work->error));
  return work_keep(work, *out, drop_event);
}

colxchg_status colxchg_trim(colxchg_error *error) {
  for (int32_t id = 0; id < MAX_GPUS; id++) {
    if (!cuda_backend.in_use(id)) continue;
    const colxchg_device device = {COLXCHG_DEVICE_CUDA, id};
    struct work work;
    TRY(work_begin(&work, NULL, error));
    colxchg_status status = work_bind(&work, device, device);
    if (!status) status = work_collect(&work, true);
    if (!status) status = cuda_backend.reclaim(&work.queue, RECLAIM_ALL, error);
    TRY(work_end(&work, status));
  }
  memo_trim();
  host_trim();
  return COLXCHG_OK;
}
