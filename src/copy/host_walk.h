/* Walking over the runs of adjacent bytes on one side of a box, and listing their cache lines. */
#pragma once

#include "core/integer.h"
#include "plan/host_plan.h"

/* The run at `address` goes with the one at `twin`, on the other side. */
struct walk {
  uintptr_t address, twin;
  int64_t run, left; /* the bytes of a run, and the runs from this one on */
  int rank;
  struct walk_axis {
    int64_t index, extent, stride, twin_stride;
  } axes[COPY_MAX_RANK];
};

static inline void walk_begin(struct walk *walk, const void *address, const void *twin,
                              int64_t run) {
  walk->address = (uintptr_t)address;
  walk->twin = (uintptr_t)twin;
  walk->run = run;
  walk->left = 1;
  walk->rank = 0;
}

static inline void walk_add(struct walk *walk, int64_t extent, int64_t stride, int64_t twin) {
  walk->axes[walk->rank++] = (struct walk_axis){0, extent, stride, twin};
  walk->left *= extent;
}

static inline void walk_next(struct walk *walk) {
  if (--walk->left == 0) return;
  struct walk_axis *axis = walk->axes;
  for (; ++axis->index == axis->extent; axis++) {
    axis->index = 0;
    walk->address -= (uintptr_t)((axis->extent - 1) * axis->stride);
    walk->twin -= (uintptr_t)((axis->extent - 1) * axis->twin_stride);
  }
  walk->address += (uintptr_t)axis->stride;
  walk->twin += (uintptr_t)axis->twin_stride;
}

/* The destination's runs in rising order, or if `twinned` those that the source has too. */
static inline void walk_destination(struct walk *walk, const struct copy *box, bool twinned) {
  walk_begin(walk, box->destination, box->source, box->word);
  for (int a = 0; a < box->rank; a++) {
    const struct copy_axis axis = box->axes[a];
    if (walk->rank == 0 && axis.destination == walk->run && (!twinned || axis.source == walk->run))
      walk->run *= axis.extent;
    else if (axis.extent > 1)
      walk_add(walk, axis.extent, axis.destination, axis.source);
  }
}

/* Lists the cache lines of a box's source, some at a time. */
struct lookahead {
  struct walk walk;
  uintptr_t line;
  int64_t lines; /* about how many the box has */
};

/* Goes by rising address, and over gaps that hold no whole line. */
static inline void lookahead_begin(struct lookahead *ahead, const struct copy *box,
                                   const int *order) {
  struct walk *walk = &ahead->walk;
  walk_begin(walk, box->source, NULL, box->word);
  for (int i = 0; i < box->rank; i++) {
    const struct copy_axis axis = box->axes[order[i]];
    const int64_t stride = magnitude(axis.source), reach = (axis.extent - 1) * stride;
    if (axis.source < 0) walk->address -= (uintptr_t)reach;
    if (walk->rank == 0 && stride < walk->run + HOST_LINE)
      walk->run += reach;
    else if (reach)
      walk_add(walk, axis.extent, stride, 0);
  }
  ahead->line = walk->address & -(uintptr_t)HOST_LINE;
  uintptr_t alignment = walk->address;
  for (int a = 0; a < walk->rank; a++) alignment |= (uintptr_t)walk->axes[a].stride;
  ahead->lines = walk->left * (divide_up(walk->run, HOST_LINE) + (alignment % HOST_LINE != 0));
}

/* Lines are listed this many at a time, so a list needs as many spare entries. */
enum { LIST_GROUP = 4 };

/* Returns how many it listed, which is less than `most` once the box is done. */
static inline int64_t lookahead_list(struct lookahead *ahead, int64_t most, uintptr_t *lines) {
  struct walk *walk = &ahead->walk;
  uintptr_t line = ahead->line;
  int64_t count = 0;
  while (walk->left) {
    const int64_t left =
        (int64_t)((walk->address + (uintptr_t)walk->run - line + HOST_LINE - 1) / HOST_LINE);
    const int64_t taken = smaller(left, most - count);
    for (int64_t i = 0; i < taken; i += LIST_GROUP)
      for (int j = 0; j < LIST_GROUP; j++)
        lines[count + i + j] = line + (uintptr_t)(i + j) * HOST_LINE;
    count += taken;
    line += (uintptr_t)taken * HOST_LINE;
    if (taken < left) break;
    walk_next(walk);
    line = walk->address & -(uintptr_t)HOST_LINE;
  }
  ahead->line = line;
  return count;
}

/* Lists the lines at the ends of the destination's runs, where other bytes share them. */
static inline int64_t list_shared_lines(struct walk *walk, int64_t most, uintptr_t *lines) {
  uintptr_t alignment = walk->address | (uintptr_t)walk->run;
  for (int a = 0; a < walk->rank; a++) alignment |= (uintptr_t)walk->axes[a].stride;
  int64_t count = 0;
  for (; alignment % HOST_LINE && walk->left && count + 2 <= most; walk_next(walk)) {
    const uintptr_t end = walk->address + (uintptr_t)walk->run;
    lines[count] = walk->address;
    count += walk->address % HOST_LINE != 0;
    lines[count] = end;
    count += end % HOST_LINE != 0;
  }
  return count;
}
