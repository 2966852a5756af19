/* Copies on the host, one cache-sized box at a time. */
#include "copy/host_copy.h"

#include <string.h>

#include "core/integer.h"
#include "core/threads.h"
#include "plan/box.h"

/* A box and its copy fit in the second-level cache together. */
enum { BOX_BYTES = 64 << 10, PLAIN_PIECE = 256 << 10 };

struct boxes {
  const struct copy *copy;
  int64_t extents[COPY_MAX_RANK];
};

static void copy_line(char *to, const char *from, struct copy_axis axis, int64_t word) {
#define COPY_WORDS(size)                                                                           \
  case size:                                                                                       \
    for (int64_t i = 0; i < axis.extent; i++)                                                      \
      memcpy(to + i * axis.destination, from + i * axis.source, size);                             \
    break;
  if (axis.source == word && axis.destination == word) {
    memcpy(to, from, (size_t)(axis.extent * word));
    return;
  }
  switch (word) { COPY_WORDS(1) COPY_WORDS(2) COPY_WORDS(4) COPY_WORDS(8) COPY_WORDS(16) }
}

static void copy_axes(char *to, const char *from, const struct copy_axis *axes, int rank,
                      int64_t word) {
  if (rank == 1) {
    copy_line(to, from, axes[0], word);
    return;
  }
  const struct copy_axis outer = axes[rank - 1];
  for (int64_t i = 0; i < outer.extent; i++)
    copy_axes(to + i * outer.destination, from + i * outer.source, axes, rank - 1, word);
}

static void copy_box(void *context, int64_t index) {
  const struct boxes *boxes = context;
  struct copy box;
  box_at(boxes->copy, boxes->extents, NULL, index, &box);
  copy_normalise(&box);
  copy_axes(box.destination, box.source, box.axes, box.rank, box.word);
}

void host_copy(const struct copy *copy) {
  struct boxes boxes;
  boxes.copy = copy;
  int order[COPY_MAX_RANK];
  copy_source_order(copy, order);
  box_choose(copy, order, (copy_is_plain(copy) ? PLAIN_PIECE : BOX_BYTES) / copy->word,
             boxes.extents);
  threads_run(box_count(copy, boxes.extents), copy_bytes(copy), copy_box, &boxes);
}

void host_copy_bytes(void *to, const void *from, int64_t size) {
  const struct copy copy = {
      .source = from, .destination = to, .word = 1, .rank = 1, .axes = {{size, 1, 1}}};
  if (size > 0) host_copy(&copy);
}
