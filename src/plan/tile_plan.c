/* Lays out a tile: its image in shared memory, its rows on both sides, and the grid. */
#include "plan/tile_plan.h"

#include <stdlib.h>

#include "core/integer.h"
#include "plan/box.h"

#define KNOB(name, value) (getenv(name) ? atoi(getenv(name)) : (value))

enum {
  /* Larger tiles have longer runs; smaller ones let more blocks hide each other's latency. */
  TILE_BYTES = 16 << 10,
  /* Small copies shrink their tiles, down to this, to give each multiprocessor a few. */
  SMALLEST_TILE_BYTES = 4 << 10,
  TILES_PER_MULTIPROCESSOR = 4,
  /* What a block gets without asking, less the table. With bytes, table entries have 16 bits. */
  LARGEST_IMAGE = 46 << 10,
  LARGEST_BYTE_IMAGE = 32 << 10,
  /* A gap of up to a sector is fetched with its neighbours, since memory delivers it anyway. */
  LARGEST_GAP = 32,
  /* A longer period costs more to tabulate than the edges that it saves. */
  LONGEST_PERIOD = 256,
  /* Shorter misaligned rows are mostly edge, and go out word by word. */
  SHORTEST_VECTOR_RUN = 64,
  BANK_ROW = 128
};

struct layout {
  const struct copy *copy;
  int order[COPY_MAX_RANK];
  int64_t extents[COPY_MAX_RANK];
  int32_t image_strides[COPY_MAX_RANK];
  uint32_t cut_shifts[COPY_MAX_RANK];
};

static struct divisor divisor_of(int64_t value) {
  const uint32_t shift = value > 1 ? 64 - (uint32_t)__builtin_clzll((uint64_t)value - 1) : 0;
  const uint64_t excess = (UINT64_C(1) << shift) - (uint64_t)value;
  return (struct divisor){(uint32_t)value,
                          excess ? (uint32_t)((excess << 32) / (uint64_t)value + 1) : 0, shift};
}

static bool is_whole(const struct layout *layout, int axis) {
  return layout->extents[axis] == layout->copy->axes[axis].extent;
}

static void add_row_axis(const struct layout *layout, int side, int axis, struct tile_plan *plan) {
  const struct copy_axis *strides = &layout->copy->axes[axis];
  struct tile_side *rows = &plan->header.sides[side];
  plan->axes[rows->row_axes++].rows[side] =
      (struct tile_row_axis){.stride = side == TILE_SOURCE ? strides->source : strides->destination,
                             .extent = divisor_of(layout->extents[axis]),
                             .image_stride = layout->image_strides[axis],
                             .cut_shift = layout->cut_shifts[axis]};
  rows->rows *= (uint32_t)layout->extents[axis];
}

static void choose_tile(struct layout *layout, int64_t bytes) {
  box_choose(layout->copy, layout->order, bytes / layout->copy->word, layout->extents);
  uint32_t next_shift = 0;
  for (int a = 0; a < layout->copy->rank; a++) {
    const bool partial = layout->extents[a] > 1 && !is_whole(layout, a);
    layout->cut_shifts[a] = partial ? next_shift : TILE_NEVER_CUT;
    layout->image_strides[a] = 0;
    if (partial) next_shift += TILE_CUT_BITS;
  }
}

/* Takes the axes that make up the source's run, and returns how many of `order` those are. */
static int plan_source_run(struct layout *layout, struct tile_header *header) {
  const struct copy *copy = layout->copy;
  struct tile_side *side = &header->sides[TILE_SOURCE];
  *side =
      (struct tile_side){.rows = 1, .run = (uint32_t)copy->word, .run_cut_shift = TILE_NEVER_CUT};
  header->lead = header->lead_per_index = 0;
  int taken = 0;
  while (taken < copy->rank) {
    const int axis = layout->order[taken];
    const int64_t stride = copy->axes[axis].source;
    if (stride == 0 || layout->extents[axis] == 1 || magnitude(stride) > side->run + LARGEST_GAP ||
        magnitude(stride) > LARGEST_IMAGE || side->run > LARGEST_IMAGE)
      break;
    layout->image_strides[axis] = (int32_t)stride;
    side->run_per_index = (uint32_t)magnitude(stride);
    side->run_cut_shift = layout->cut_shifts[axis];
    header->lead_per_index = stride < 0 ? side->run_per_index : 0;
    side->run += side->run_per_index * (uint32_t)(layout->extents[axis] - 1);
    header->lead += header->lead_per_index * (uint32_t)(layout->extents[axis] - 1);
    taken++;
    if (!is_whole(layout, axis)) break;
  }
  return taken;
}

/* Returns the size of the image. */
static int64_t plan_source(struct layout *layout, struct tile_plan *plan) {
  const struct copy *copy = layout->copy;
  struct tile_header *header = &plan->header;
  struct tile_side *side = &header->sides[TILE_SOURCE];
  const int taken = plan_source_run(layout, header);

  /* The low bits in which the start of one row, in any tile, can differ from another's. */
  uint64_t varying = TILE_CHUNK | header->lead_per_index * (side->run_cut_shift != TILE_NEVER_CUT);
  for (int i = 0; i < copy->rank; i++) {
    const int axis = layout->order[i];
    if (i >= taken)
      varying |= (uint64_t)copy->axes[axis].source;
    else if (!is_whole(layout, axis))
      varying |= (uint64_t)(copy->axes[axis].source * layout->extents[axis]);
  }
  const int64_t grain = INT64_C(1) << __builtin_ctzll(varying);
  const int64_t worst_skew =
      TILE_CHUNK - grain +
      (int64_t)(((uintptr_t)copy->source - header->lead) & (uint64_t)(grain - 1));
  const int64_t chunks = (side->run + worst_skew + TILE_CHUNK - 1) / TILE_CHUNK;
  side->slots = divisor_of(chunks);

  /* Rows must not share a chunk. Those of one alignment need no more than their own. */
  int64_t size = grain == TILE_CHUNK ? chunks * TILE_CHUNK : side->run + TILE_CHUNK - 1;
  for (int i = taken; i < copy->rank && size <= LARGEST_IMAGE; i++) {
    const int axis = layout->order[i];
    if (layout->extents[axis] == 1 || copy->axes[axis].source == 0) continue;
    size += (copy->axes[axis].source - size) & (TILE_CHUNK - 1);
    layout->image_strides[axis] = (int32_t)size;
    size *= layout->extents[axis];
    add_row_axis(layout, TILE_SOURCE, axis, plan);
  }
  return size + (grain == TILE_CHUNK ? 0 : TILE_CHUNK);
}

/* Whether every row starts on a vector, if the first `taken` axes make up the run. */
static bool rows_are_aligned(const struct layout *layout, int taken, int64_t vector) {
  const struct copy *copy = layout->copy;
  uint64_t bits = (uintptr_t)copy->destination;
  for (int a = 0; a < copy->rank; a++) {
    if (a >= taken)
      bits |= (uint64_t)copy->axes[a].destination;
    else if (!is_whole(layout, a))
      bits |= (uint64_t)(copy->axes[a].destination * layout->extents[a]);
  }
  return (bits & (uint64_t)(vector - 1)) == 0;
}

static void plan_destination(const struct layout *layout, struct tile_plan *plan) {
  const struct copy *copy = layout->copy;
  struct tile_header *header = &plan->header;
  int64_t run = 1, period = 1;
  int taken = 0;
  bool has_edges = copy->word < TILE_CHUNK;
  /* The run takes further axes only to be rid of edges, since more than one needs the table. */
  while (taken < copy->rank &&
         (taken == 0 || (has_edges && run <= LONGEST_PERIOD && is_whole(layout, taken - 1))) &&
         copy->axes[taken].destination == run * copy->word && layout->extents[taken] > 1) {
    period = run;
    run *= layout->extents[taken++];
    has_edges = run * copy->word % TILE_CHUNK || !rows_are_aligned(layout, taken, TILE_CHUNK);
  }
  plan->vector =
      has_edges && run * copy->word < SHORTEST_VECTOR_RUN ? (int32_t)copy->word : TILE_CHUNK;
  header->period = divisor_of(period);
  header->period_stride = taken ? layout->image_strides[taken - 1] : 0;
  header->run_axes = taken ? (uint32_t)taken - 1 : 0;
  for (int a = 0; a + 1 < taken; a++)
    plan->axes[a].run =
        (struct tile_run_axis){divisor_of(layout->extents[a]), layout->image_strides[a]};
  if (taken > 1)
    plan->gather = TILE_GATHER_TABLE;
  else if (copy->word < 4 && plan->vector == TILE_CHUNK && header->period_stride == copy->word)
    plan->gather = TILE_GATHER_ADJACENT;
  else
    plan->gather = TILE_GATHER_STRIDED;
  if (plan->vector == TILE_CHUNK && plan->gather != TILE_GATHER_ADJACENT)
    plan->vector = (int32_t)smaller(TILE_CHUNK, larger(copy->word, KNOB("K_VECTOR", 16)));
  header->misaligned = !rows_are_aligned(layout, taken, plan->vector);

  header->sides[TILE_DESTINATION] =
      (struct tile_side){.rows = 1,
                         .slots = divisor_of(run * copy->word / plan->vector),
                         .run = (uint32_t)run,
                         .run_per_index = (uint32_t)period,
                         .run_cut_shift = taken ? layout->cut_shifts[taken - 1] : TILE_NEVER_CUT};
  for (int a = taken; a < copy->rank; a++)
    if (layout->extents[a] > 1) add_row_axis(layout, TILE_DESTINATION, a, plan);
}

/* Neighbouring lanes read the image a fixed distance apart. The low bits in which their addresses
 * first differ are folded onto those that choose a chunk within a row of banks. */
static void plan_swizzle(const struct layout *layout, struct tile_plan *plan) {
  const struct copy *copy = layout->copy;
  int64_t words = plan->vector / copy->word, distance = 0;
  for (int a = 0; a < copy->rank && words; a++) {
    distance = words * layout->image_strides[a];
    words = words >= layout->extents[a] ? words / layout->extents[a] : 0;
  }
  const int low = distance ? __builtin_ctzll((uint64_t)distance) : 0;
  plan->header.swizzle_shift = (uint32_t)larger(low, 7) - 4;
  plan->header.swizzle_mask = ((1U << smaller(larger(low - 4, 0), 3)) - 1) * TILE_CHUNK;
}

static bool plan_grid(const struct layout *layout, struct tile_plan *plan) {
  const struct copy *copy = layout->copy;
  const int mode = KNOB("K_ORDER", 0);
  int64_t keys[TILE_MAX_STEPS];
  plan->blocks = 1;
  plan->header.steps = 0;
  for (int a = 0; a < copy->rank; a++) {
    if (is_whole(layout, a)) continue;
    const int64_t extent = layout->extents[a], count = divide_up(copy->axes[a].extent, extent);
    plan->blocks *= count;
    if (plan->blocks > INT32_MAX) return false;
    const struct tile_step step = {
        .source = copy->axes[a].source * extent,
        .destination = copy->axes[a].destination * extent,
        .count = divisor_of(count),
        .cut =
            (uint32_t)((uint64_t)(count * extent - copy->axes[a].extent) << layout->cut_shifts[a])};
    const int64_t key = mode == 0   ? step.destination
                        : mode == 1 ? magnitude(step.source)
                        : mode == 2 ? smaller(step.destination, 2 * magnitude(step.source))
                                    : smaller(step.destination, 16 * magnitude(step.source));
    uint32_t place = plan->header.steps++;
    for (; place > 0 && keys[place - 1] > key; place--) {
      plan->steps[place] = plan->steps[place - 1];
      keys[place] = keys[place - 1];
    }
    plan->steps[place] = step;
    keys[place] = key;
  }
  return true;
}

bool tile_plan(const struct copy *copy, int multiprocessors, struct tile_plan *plan) {
  struct layout layout;
  layout.copy = copy;
  copy_source_order(copy, layout.order);
  int64_t bytes = KNOB("K_TILE", TILE_BYTES), image = 0;
  const int64_t total = copy_bytes(copy);
  while (bytes > SMALLEST_TILE_BYTES && total < bytes * multiprocessors * TILES_PER_MULTIPROCESSOR)
    bytes /= 2;
  /* Gaps in the source make the image larger than the tile. */
  const int64_t largest = smaller(copy->word == 1 ? LARGEST_BYTE_IMAGE : LARGEST_IMAGE,
                                  larger(bytes, TILE_BYTES) * 7 / 4);
  for (;; bytes /= 2) {
    choose_tile(&layout, bytes);
    image = plan_source(&layout, plan);
    if (image <= largest) break;
  }
  plan_destination(&layout, plan);
  plan_swizzle(&layout, plan);

  struct tile_header *header = &plan->header;
  const char *begin = NULL, *end = NULL;
  copy_source_span(copy, &begin, &end);
  header->source = (const uint8_t *)copy->source;
  header->destination = (uint8_t *)copy->destination;
  header->span_begin = (const uint8_t *)begin;
  header->span_end = (const uint8_t *)end;
  /* The swizzle permutes a whole row of banks, and an adjacent gather reads one word too many. */
  header->table_offset =
      (uint32_t)round_up(image + (plan->gather == TILE_GATHER_ADJACENT ? 4 : 0), BANK_ROW);
  plan->shared_bytes = header->table_offset;
  if (plan->gather == TILE_GATHER_TABLE)
    plan->shared_bytes += (int64_t)sizeof(int32_t) * (header->period.value + TILE_CHUNK);
  plan->shared_bytes = larger(plan->shared_bytes, KNOB("K_SHARED", 0));
  return plan_grid(&layout, plan);
}
