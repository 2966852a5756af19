/* Rewrites the nodes of an export. Values are never copied; under two flags, bitmaps may be. */
#include "convert/adapt.h"

#include "column/check.h"
#include "column/gather.h"
#include "copy/mapper.h"
#include "copy/packer.h"
#include "core/integer.h"

/* A new node that is finished once its nulls are counted. */
struct unfinished {
  struct unfinished *next;
  const struct type *type;
  struct array *array;
  int64_t ticket;
  bool repacked;
};

struct adapting {
  struct work *work;
  colxchg_column *column;
  bool counts, for_cudf, pushes;
  struct scanner *scanner;
  struct unfinished *unfinished;
};

static colxchg_status count_nulls(struct adapting *adapting, const struct array *array,
                                  int64_t *ticket) {
  if (!adapting->scanner) {
    TRY(column_read(adapting->work, adapting->column));
    TRY(scanner_new(adapting->work, adapting->column->device, &adapting->scanner));
  }
  return check_nulls(adapting->scanner, array, 0, array->length, ticket);
}

static colxchg_status finish_later(struct adapting *adapting, const struct type *type,
                                   struct array *array) {
  struct unfinished *node = work_temporary(adapting->work, 1, sizeof *node);
  if (!node) return COLXCHG_OUT_OF_MEMORY;
  *node = (struct unfinished){adapting->unfinished, type, array, NO_TICKET, false};
  adapting->unfinished = node;
  return array->null_count == NULLS_UNKNOWN ? count_nulls(adapting, array, &node->ticket)
                                            : COLXCHG_OK;
}

/* A record batch may have no offset, and DuckDB misreads a sparse union that has one. */
static bool slices_its_children(const struct adapting *adapting, const struct type *type,
                                const struct array *array, bool is_root) {
  const enum layout layout = type->format.layout;
  const bool can_advance = !device_has_handles(adapting->column->device);
  if (layout == LAYOUT_SPARSE_UNION) return array->offset > 0 && can_advance;
  if (!layouts[layout].children_follow_rows) return false;
  if (!array_validity(type, array)) {
    if (!adapting->pushes && !(is_root && layout == LAYOUT_STRUCT)) return false;
  } else if (!adapting->pushes || !can_advance ||
             (array->offset % 8 && adapting->work->options.copy == COLXCHG_COPY_NEVER)) {
    return false;
  }
  for (int64_t i = 0; i < array->branch_count; i++)
    if (array->branches[i]->length != array->length * type_slots_per_row(type)) return true;
  return array->offset > 0;
}

/* Makes a new node's first buffer start at its first row. */
static colxchg_status drop_offset(struct adapting *adapting, enum layout layout,
                                  struct array *array) {
  struct work *work = adapting->work;
  const uint8_t *first = array->buffers[0];
  const int64_t offset = array->offset, per_byte = layout == LAYOUT_SPARSE_UNION ? 1 : 8;
  const bool is_needed = layout == LAYOUT_SPARSE_UNION ? array->length > 0 : array->null_count != 0;
  array->offset = 0;
  array->buffers[0] = is_needed ? first + offset / per_byte : NULL;
  if (!is_needed || offset % per_byte == 0) return COLXCHG_OK;
  struct memory *memory = NULL;
  TRY(work_may_copy(work, COLXCHG_REASON_NULLS, "the bitmap of a slice must be shifted"));
  TRY(column_read(work, adapting->column));
  TRY(work_allocate(work, adapting->column->device, divide_up(array->length, 8), &memory));
  array->buffers[0] = memory->data;
  /* The old bitmap's owner is kept alive by the column that is being exported. */
  array_set_bitmap_memory(array, memory);
  return map_run(work, adapting->column->device,
                 (struct map_task){.kind = MAP_INHERIT,
                                   .width = 1,
                                   .items = memory->size,
                                   .output = (uint8_t *)memory->data,
                                   .more = first,
                                   .first = offset,
                                   .limit = array->length});
}

/* Without its runtime, oneAPI is a device that only passes through. */
static bool can_allocate(colxchg_device device) {
  int32_t count = 0;
  return device_is_oneapi(device) ? !oneapi_backend.count(&count, NULL)
                                  : backend_of(device) != NULL;
}

static colxchg_status adapt(struct adapting *adapting, const struct type *type,
                            const struct path *path, struct array *array, struct array **out) {
  struct work *work = adapting->work;
  const enum layout layout = type->format.layout;
  const colxchg_device device = adapting->column->device;
  if (layouts[layout].roles[1] == BUFFER_OFFSETS && !array->buffers[1] && can_allocate(device)) {
    /* An empty array may come without its one offset, but may not leave so. */
    TRY(column_read(work, adapting->column));
    TRY(gather_chunks(work, type, path, device, device, 1, &array, true, &array));
  }
  if (adapting->for_cudf && array->offset + array->length > INT32_MAX)
    return FAIL_AT(work->error, path, COLXCHG_UNSUPPORTED,
                   "it reaches row %" PRId64
                   ", and cuDF stops at 2^31 - 1; export copies of smaller slices",
                   array->offset + array->length);
  const bool pushes = slices_its_children(adapting, type, array, !path->parent);
  const bool unfinished =
      layout_has_validity(layout) &&
      (adapting->for_cudf || (adapting->counts && array->null_count == NULLS_UNKNOWN));
  *out = array;
  if (pushes || unfinished) TRY(array_copy_node(work, array, 0, array->length, out));
  if (pushes) TRY(drop_offset(adapting, layout, *out));
  if (unfinished) TRY(finish_later(adapting, type, *out));
  for (int64_t i = 0; i < array->branch_count; i++) {
    const struct path branch_path = path_of_branch(path, type, i);
    struct array *branch = array->branches[i];
    const int64_t slots = type_slots_per_row(type);
    if (pushes)
      TRY(array_slice(work, branch, array->offset * slots, array->length * slots, &branch));
    TRY(adapt(adapting, type_branch(type, i), &branch_path, branch, &branch));
    if (branch == array->branches[i]) continue;
    if (*out == array) TRY(array_copy_node(work, array, 0, array->length, out));
    array_set_branch(*out, i, branch);
  }
  return COLXCHG_OK;
}

/* Only in memory that we laid out is a bitmap known to be aligned and padded. */
static bool needs_padding(const struct array *array, int buffer) {
  const struct memory *owner =
      buffer == 0 && array->bitmap_memory ? array->bitmap_memory : array->memory;
  return array->buffers[buffer] && array->length &&
         (!owner->data || (uintptr_t)array->buffers[buffer] % BLOCK_ALIGNMENT);
}

static colxchg_status pad_bitmaps(struct adapting *adapting) {
  struct work *work = adapting->work;
  struct packer *packer = NULL;
  for (struct unfinished *node = adapting->unfinished; node; node = node->next) {
    struct array *array = node->array;
    const bool holds_bits = node->type->format.layout == LAYOUT_BOOL;
    if (array->null_count == 0) array->buffers[0] = NULL;
    node->repacked = needs_padding(array, 0) || (holds_bits && needs_padding(array, 1));
    if (node->repacked && !packer) {
      TRY(work_may_copy(
          work, COLXCHG_REASON_PADDING,
          "cuDF reads bitmaps in whole words, and a producer's are not known to be padded"));
      TRY(column_read(work, adapting->column));
      TRY(packer_new(work, &packer));
    }
    for (int buffer = 0; node->repacked && buffer <= holds_bits; buffer++) {
      if (!array->buffers[buffer]) continue;
      TRY(packer_start(packer, &array->buffers[buffer]));
      TRY(packer_add_bits(packer, array->buffers[buffer], 0, array->offset + array->length));
    }
  }
  if (!packer) return COLXCHG_OK;
  struct memory *memory = NULL;
  TRY(packer_run(packer, adapting->column->device, adapting->column->device, &memory));
  for (const struct unfinished *node = adapting->unfinished; node; node = node->next)
    if (node->repacked) array_set_bitmap_memory(node->array, memory);
  return COLXCHG_OK;
}

/* Whether a root struct has nulls decides where its offset goes, so it is counted first. */
static colxchg_status count_root(struct adapting *adapting, struct array **root) {
  int64_t ticket = NO_TICKET;
  TRY(count_nulls(adapting, *root, &ticket));
  TRY(scanner_run(adapting->scanner));
  TRY(array_copy_node(adapting->work, *root, 0, (*root)->length, root));
  (*root)->null_count = scanner_result(adapting->scanner, ticket)->count;
  return COLXCHG_OK;
}

colxchg_status adapt_for_consumers(struct work *work, colxchg_column *column,
                                   colxchg_column **out) {
  const uint64_t flags = work->options.flags;
  struct adapting adapting = {.work = work,
                              .column = column,
                              .counts = flags & (COLXCHG_FLAG_COUNT_NULLS | COLXCHG_FLAG_CUDF),
                              .for_cudf = flags & COLXCHG_FLAG_CUDF,
                              .pushes = flags & COLXCHG_FLAG_PUSH_OFFSETS};
  const struct path path = path_of_root(column->type);
  const bool is_table = column->type->format.layout == LAYOUT_STRUCT;
  struct array *root = column->chunks[0];
  if (is_table && adapting.counts && root->null_count == NULLS_UNKNOWN)
    TRY(count_root(&adapting, &root));
  if (is_table && adapting.for_cudf && root->null_count)
    return FAIL(work->error, COLXCHG_HAS_NULLS,
                "the root struct has %" PRId64
                " nulls, which cuDF would ignore; make it a child of a table",
                root->null_count);
  TRY(adapt(&adapting, column->type, &path, root, &root));
  if (adapting.scanner) TRY(scanner_run(adapting.scanner));
  for (const struct unfinished *node = adapting.unfinished; node; node = node->next)
    if (adapting.scanner && node->ticket != NO_TICKET)
      node->array->null_count = scanner_result(adapting.scanner, node->ticket)->count;
  if (adapting.for_cudf) TRY(pad_bitmaps(&adapting));
  *out = column;
  return root == column->chunks[0]
             ? COLXCHG_OK
             : column_of_chunks(work, column->type, column->device, 1, &root, out);
}
