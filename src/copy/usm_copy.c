/* A window on the host holds the image of one stretch of USM, gaps and all, and the host's engine
 * copies between that image and the other side. */
#include "copy/usm_copy.h"

#include <pthread.h>

#include "copy/host_copy.h"
#include "core/integer.h"
#include "device/access.h"
#include "plan/box.h"

enum {
  /* Large enough to spread the cost of a transfer, and small enough to stay in the cache. */
  WINDOW = 4 << 20,
  /* A gap of this size takes less time to carry along than another transfer takes to start. */
  LARGEST_GAP = 4096
};

/* Writing a stretch puts its gaps back as they were read, which must not undo another thread's
 * write to them. It is held over transfers, so it is not the library's lock. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

struct side {
  struct work *work;
  colxchg_device device;
  char *window;
};

/* Boxes whose elements on one side lie close together, within one window. */
struct stretches {
  int64_t extents[COPY_MAX_RANK];
  int64_t count;
};

colxchg_status usm_resolve(struct work *work, const void *data, colxchg_device *device) {
  if (!device_is_oneapi(*device)) return COLXCHG_OK;
  struct queue *queue = NULL;
  uint64_t kind = 0;
  TRY(work_enter(work, *device, &queue));
  TRY(queue->backend->locate(queue, data, &kind, work->error));
  if (kind != COLXCHG_FLAG_USM_DEVICE) *device = DEVICE_CPU;
  return queue->backend->synchronize(queue, work->error);
}

static void cut(const struct copy *copy, bool by_source, struct stretches *out) {
  int order[COPY_MAX_RANK];
  for (int a = 0; a < copy->rank; a++) order[a] = a;
  if (by_source) copy_source_order(copy, order);
  int64_t span = copy->word;
  for (int i = 0; i < copy->rank; i++) {
    const struct copy_axis *axis = &copy->axes[order[i]];
    const int64_t stride = by_source ? magnitude(axis->source) : axis->destination;
    int64_t extent = axis->extent;
    if (stride) extent = stride - span > LARGEST_GAP ? 1 : 1 + (WINDOW - span) / stride;
    out->extents[order[i]] = smaller(extent, axis->extent);
    span += (out->extents[order[i]] - 1) * stride;
  }
  out->count = box_count(copy, out->extents);
}

static int64_t destination_span(const struct copy *copy) {
  int64_t span = copy->word;
  for (int a = 0; a < copy->rank; a++)
    span += (copy->axes[a].extent - 1) * copy->axes[a].destination;
  return span;
}

static colxchg_status open_window(struct side *side, int64_t span) {
  return side->window
             ? COLXCHG_OK
             : work_scratch(side->work, COLXCHG_DEVICE_CPU, smaller(span, WINDOW), &side->window);
}

/* From the source's device, or from the CPU, to the CPU. */
static colxchg_status read_source(const struct side *source, const struct copy *copy) {
  if (device_is_cpu(source->device)) {
    host_copy(copy);
    return COLXCHG_OK;
  }
  struct stretches stretches;
  cut(copy, true, &stretches);
  for (int64_t index = 0; index < stretches.count; index++) {
    struct copy box;
    const char *begin = NULL, *end = NULL;
    box_at(copy, stretches.extents, NULL, index, &box);
    copy_source_span(&box, &begin, &end);
    TRY(work_transfer_now(source->work, source->device, source->window, begin, end - begin));
    box.source = source->window + (box.source - begin);
    copy_normalise(&box);
    host_copy(&box);
  }
  return COLXCHG_OK;
}

static colxchg_status write_stretch(const struct side *destination, const struct side *source,
                                    struct copy *box) {
  char *stretch = box->destination;
  const int64_t span = destination_span(box);
  if (span > copy_bytes(box))
    TRY(work_transfer_now(destination->work, destination->device, destination->window, stretch,
                          span));
  box->destination = destination->window;
  copy_normalise(box);
  TRY(read_source(source, box));
  return work_transfer_now(destination->work, destination->device, stretch, destination->window,
                           span);
}

static colxchg_status write_destination(struct side *destination, const struct side *source,
                                        const struct copy *copy) {
  struct stretches stretches;
  cut(copy, false, &stretches);
  TRY(open_window(destination, destination_span(copy)));
  colxchg_status status = COLXCHG_OK;
  for (int64_t index = 0; index < stretches.count && !status; index++) {
    struct copy box;
    box_at(copy, stretches.extents, NULL, index, &box);
    pthread_mutex_lock(&writing);
    status = write_stretch(destination, source, &box);
    pthread_mutex_unlock(&writing);
  }
  return status;
}

colxchg_status usm_copy(struct work *work, const struct copy *copy, colxchg_device to,
                        colxchg_device from) {
  if (copy_is_plain(copy) && device_is_cpu(to))
    return work_transfer_now(work, from, copy->destination, copy->source, copy_bytes(copy));
  if (copy_is_plain(copy) && (device_is_cpu(from) || device_equal(from, to))) {
    pthread_mutex_lock(&writing);
    const colxchg_status status =
        work_transfer_now(work, to, copy->destination, copy->source, copy_bytes(copy));
    pthread_mutex_unlock(&writing);
    return status;
  }
  struct side source = {work, from, NULL}, destination = {work, to, NULL};
  const char *begin = NULL, *end = NULL;
  copy_source_span(copy, &begin, &end);
  if (!device_is_cpu(from)) TRY(open_window(&source, end - begin));
  return device_is_cpu(to) ? read_source(&source, copy)
                           : write_destination(&destination, &source, copy);
}
