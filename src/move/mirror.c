/* A buffer's image keeps every byte at its offset, so an address translates by one subtraction.
 * Only the pages that are fetched are ever touched. */
#include "move/mirror.h"

#include <stdlib.h>

#include "check/check.h"
#include "copy/usm_copy.h"
#include "core/integer.h"
#include "move/mirror_state.h"

/* Some slots of an array. `twin` is the same field in the chunk before, if there is one. */
struct part {
  const struct type *type;
  const struct array *array, *twin;
  struct array *twins_mirror;
  int64_t start, length;
  enum reads extent;
};

static void drop_mirror(void *context) {
  struct mirror *mirror = context;
  const struct image *images = mirror->images.items;
  for (int64_t i = 0; i < mirror->images.count; i++) heap_free(images[i].allocation);
  vector_free(&mirror->images);
  vector_free(&mirror->uploads);
}

colxchg_status mirror_open(struct work *work, colxchg_device device, struct mirror **out) {
  *out = work_temporary(work, 1, sizeof **out);
  if (!*out) return COLXCHG_OUT_OF_MEMORY;
  **out = (struct mirror){.work = work, .device = device};
  return work_keep(work, *out, drop_mirror);
}

/* Chunks are often slices of one buffer, and so share its image. One that is too small for the next
 * slice gives way to one of twice the size. */
static struct image *find_image(struct mirror *mirror, const char *original, int64_t size) {
  struct work *work = mirror->work;
  int64_t *recent =
      &mirror->recent[(uintptr_t)original * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS)];
  struct image *image = *recent ? (struct image *)mirror->images.items + *recent - 1 : NULL;
  if (image && image->original == original) {
    if (image->size >= size) return image;
    size = larger(size, 2 * image->size);
  }
  image = vector_grow(&mirror->images, sizeof *image, 1, work->error);
  /* It has the alignment of the original. A spare byte keeps its end apart from the start of
   * another.
   */
  char *allocation = image ? heap_reserve((size_t)size + BLOCK_ALIGNMENT, work->error) : NULL;
  if (!allocation) return NULL;
  char *host = allocation + ((uintptr_t)original - (uintptr_t)allocation) % BLOCK_ALIGNMENT;
  *image = (struct image){allocation, (uintptr_t)host, size, original};
  *recent = mirror->images.count;
  return image;
}

/* Replaces a buffer of `size` bytes by its image, in which those from `begin` to `end` are set. */
static colxchg_status add_image(struct mirror *mirror, const void **buffer, int64_t size,
                                int64_t begin, int64_t end) {
  struct image *image = find_image(mirror, *buffer, size);
  if (!image) return COLXCHG_OUT_OF_MEMORY;
  char *host = (char *)image->host;
  *buffer = host;
  if (begin >= image->begin && end <= image->end) return COLXCHG_OK;
  image->begin = begin;
  image->end = end;
  return work_transfer_now(mirror->work, mirror->device, host + begin, image->original + begin,
                           end - begin);
}

/* The same, but only for device USM. */
static colxchg_status reach(struct mirror *mirror, const void **buffer, int64_t size, int64_t begin,
                            int64_t end) {
  colxchg_device device = mirror->device;
  if (!*buffer || begin >= end) return COLXCHG_OK;
  TRY(usm_resolve(mirror->work, (const char *)*buffer + begin, &device));
  return device_is_cpu(device) ? COLXCHG_OK : add_image(mirror, buffer, size, begin, end);
}

static colxchg_status reach_offsets(struct mirror *mirror, const struct part *part,
                                    const void **buffer) {
  const struct array *array = part->array;
  const int64_t width = part->type->format.width, first = array->offset + part->start,
                last = array->declared_slots * width;
  const char *original = *buffer;
  if (part->length == 0) return COLXCHG_OK;
  TRY(reach(mirror, buffer, last + width, first * width, (first + part->length + 1) * width));
  /* The last offset of all bounds the bytes of strings. */
  if (*buffer == original || part->type->format.layout != LAYOUT_BINARY) return COLXCHG_OK;
  return work_transfer_now(mirror->work, mirror->device, (char *)*buffer + last, original + last,
                           width);
}

static colxchg_status reach_slots(struct mirror *mirror, const struct part *part,
                                  struct array *node) {
  const struct format *format = &part->type->format;
  const int64_t first = node->offset + part->start, slots = node->offset + node->length;
  for (int i = 0; i < layouts[format->layout].buffers; i++) {
    const enum buffer_role role = layouts[format->layout].roles[i];
    const int64_t width = role == BUFFER_TYPE_IDS ? 1 : format->width;
    if (role == BUFFER_VALIDITY || role == BUFFER_BITS) {
      /* A null count covers all of a node, whichever rows its parent shows. */
      const bool all = part->extent != READS_ROWS;
      if (node->length)
        TRY(reach(mirror, &node->buffers[i], divide_up(slots, 8),
                  part->extent == READS_BITMAPS ? 0 : (all ? node->offset : first) / 8,
                  divide_up(all ? slots : first + part->length, 8)));
    } else if (part->extent == READS_BITMAPS || role == BUFFER_DATA) {
      continue;
    } else if (role == BUFFER_OFFSETS) {
      TRY(reach_offsets(mirror, part, &node->buffers[i]));
    } else {
      TRY(reach(mirror, &node->buffers[i], slots * width, first * width,
                (first + part->length) * width));
    }
  }
  return COLXCHG_OK;
}

/* What the rows reach in their child or data, by their offsets or views. NULL if those are corrupt,
 * which the operation then finds for itself. */
static colxchg_status measure(struct mirror *mirror, const struct part *part,
                              const struct array *node, const struct scan_result **out) {
  int64_t entries = NO_TICKET, ticket = NO_TICKET;
  if (part->type->format.layout == LAYOUT_LIST)
    TRY(check_entries(mirror->scanner, part->type, node, part->start, part->length, &entries));
  TRY(check_reach(mirror->scanner, part->type, node, part->start, part->length, &ticket));
  TRY(scanner_run(mirror->scanner));
  *out = scanner_result(mirror->scanner, ticket);
  if ((*out)->fault != INT64_MAX ||
      (entries != NO_TICKET && scanner_result(mirror->scanner, entries)->fault != INT64_MAX))
    *out = NULL;
  return COLXCHG_OK;
}

static colxchg_status reach_data(struct mirror *mirror, const struct part *part,
                                 struct array *node) {
  const bool is_view = part->type->format.layout == LAYOUT_VIEW;
  const int64_t count = is_view ? node->buffer_count - FIXED_BUFFERS : 1,
                sizes = count * (int64_t)sizeof(int64_t);
  const struct scan_result *found = NULL;
  /* Producers disagree on whether the sizes are USM, and a transfer reads either. */
  if (is_view && count)
    TRY(add_image(mirror, &node->buffers[node->buffer_count - 1], sizes, 0, sizes));
  TRY(measure(mirror, part, node, &found));
  for (int64_t i = 0; found && i < count; i++) {
    const struct scan_result *bytes = found + (is_view ? 1 + i : 0);
    TRY(reach(mirror, &node->buffers[2 + i], bytes->high, bytes->low, bytes->high));
  }
  return COLXCHG_OK;
}

static colxchg_status choose_slots(struct mirror *mirror, const struct part *parent,
                                   const struct array *node, struct part *branch) {
  const enum layout layout = parent->type->format.layout;
  /* An export copies such an empty list, to give it its one offset. */
  const bool lacks_offsets = layout == LAYOUT_LIST && !node->buffers[1];
  const struct scan_result *found = NULL;
  if (layouts[layout].children_follow_rows) {
    branch->start = (node->offset + parent->start) * type_slots_per_row(parent->type);
    branch->length = parent->length * type_slots_per_row(parent->type);
  } else if (parent->type->dictionary ? parent->extent == READS_ROWS : lacks_offsets) {
    branch->extent = READS_EVERYTHING;
  } else if (parent->extent != READS_ROWS) {
    return COLXCHG_OK;
  } else if (parent->length == 0) {
    branch->length = 0;
  } else if (layout == LAYOUT_LIST || layout == LAYOUT_LIST_VIEW) {
    TRY(measure(mirror, parent, node, &found));
    if (found) branch->length = found->low < found->high ? found->high - found->low : 0;
    if (found && branch->length) branch->start = found->low;
  }
  return COLXCHG_OK;
}

static colxchg_status mirror_array(struct mirror *mirror, const struct part *part,
                                   struct array **out) {
  const struct array *array = part->array;
  const enum layout layout = part->type->format.layout;
  TRY(array_copy_node(mirror->work, array, 0, array->length, out));
  TRY(reach_slots(mirror, part, *out));
  if (part->extent != READS_BITMAPS && part->length &&
      (layout == LAYOUT_BINARY || layout == LAYOUT_VIEW))
    TRY(reach_data(mirror, part, *out));
  for (int64_t i = 0; i < array->branch_count; i++) {
    struct part branch = {type_branch(part->type, i),
                          array->branches[i],
                          part->twin ? part->twin->branches[i] : NULL,
                          part->twin ? part->twins_mirror->branches[i] : NULL,
                          0,
                          array->branches[i]->length,
                          part->extent};
    struct array *made = branch.twins_mirror;
    /* Chunks that share a dictionary must go on sharing it. */
    if (!part->type->dictionary || !branch.twin || !array_is_same(branch.array, branch.twin)) {
      TRY(choose_slots(mirror, part, *out, &branch));
      TRY(mirror_array(mirror, &branch, &made));
    }
    array_set_branch(*out, i, made);
  }
  return COLXCHG_OK;
}

static colxchg_status mirror_tensor(struct mirror *mirror, colxchg_column **column) {
  struct strided view;
  column_strided(*column, &view);
  if (view.count) {
    const void *lowest = strided_lowest(&view);
    const int64_t below = view.data - (const char *)lowest;
    TRY(reach(mirror, &lowest, strided_span(&view), 0, strided_span(&view)));
    view.data = (char *)lowest + below;
  }
  view.device = DEVICE_CPU;
  return column_of_tensor(mirror->work, &view, (*column)->memory, (*column)->read_only, column);
}

static int compare_images(const void *a, const void *b) {
  const uintptr_t first = ((const struct image *)a)->host, second = ((const struct image *)b)->host;
  return (first > second) - (first < second);
}

colxchg_status mirror_new(struct work *work, enum reads extent, colxchg_column **column,
                          struct mirror **out) {
  const colxchg_column *original = *column;
  TRY(mirror_open(work, original->device, out));
  struct mirror *mirror = *out;
  if (!(mirror->recent = work_temporary(work, 1 << RECENT_BITS, sizeof *mirror->recent)))
    return COLXCHG_OUT_OF_MEMORY;
  TRY(column_wait(work, original, DEVICE_CPU));
  if (!original->type) return mirror_tensor(mirror, column);
  struct array **chunks = work_temporary(work, original->chunk_count, sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  TRY(scanner_new(work, DEVICE_CPU, &mirror->scanner));
  for (int64_t i = 0; i < original->chunk_count; i++)
    TRY(mirror_array(mirror,
                     &(struct part){original->type, original->chunks[i],
                                    i ? original->chunks[i - 1] : NULL, i ? chunks[i - 1] : NULL, 0,
                                    original->chunks[i]->length, extent},
                     &chunks[i]));
  if (mirror->images.count)
    qsort(mirror->images.items, (size_t)mirror->images.count, sizeof(struct image), compare_images);
  return column_of_chunks(work, original->type, DEVICE_CPU, original->chunk_count, chunks, column);
}
