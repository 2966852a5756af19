#include "batches/budget.h"

#include "convert/child.h"
#include "core/integer.h"
#include "encoder/tables.h"
#include "move/move.h"
#include "rows/take.h"

/* Larger groups spread the cost of launches and of waking threads. Smaller ones stay in the host's
 * cache, and less memory is kept by one batch that is held. */
enum { LARGEST_GPU_GROUP = 256 << 20, LARGEST_HOST_GROUP = 16 << 20 };

static bool varies(const struct type *type) {
  const enum layout layout = type->format.layout;
  if (!layouts[layout].children_follow_rows)
    return layout != LAYOUT_NULL && layout != LAYOUT_BOOL && layout != LAYOUT_FIXED;
  for (int64_t i = 0; i < type->child_count; i++)
    if (varies(type->children[i])) return true;
  return false;
}

static double data_bytes(const struct type *type, const struct array *array) {
  const uint8_t *entries = array->length && array->buffer_count > 1 ? array->buffers[1] : NULL;
  double bytes = 0;
  if (entries && type->format.layout == LAYOUT_BINARY)
    bytes = (double)signed_at(entries, array->length, (int32_t)type->format.width);
  for (int64_t i = 0; entries && type->format.layout == LAYOUT_VIEW && i < array->length; i++)
    if (view_word(entries, i, VIEW_LENGTH) > VIEW_INLINE)
      bytes += (double)view_word(entries, i, VIEW_LENGTH);
  return bytes;
}

/* Of so many rows, with a validity bitmap at every level, and without dictionaries. `array` is
 * NULL, or those rows as a gather gives them. */
static double stored_bytes(const struct type *type, const struct array *array, double rows) {
  const struct layout_facts *layout = &layouts[type->format.layout];
  double bytes = array ? data_bytes(type, array) : 0;
  for (int i = 0; i < FIXED_BUFFERS; i++) {
    const enum buffer_role role = layout->roles[i];
    if (role == BUFFER_VALIDITY || role == BUFFER_BITS) bytes += rows / 8;
    if (role == BUFFER_TYPE_IDS) bytes += rows;
    if (role == BUFFER_ENTRIES || role == BUFFER_OFFSETS)
      bytes += rows * (double)type->format.width;
  }
  for (int64_t i = 0; i < type->child_count; i++) {
    const struct array *child = array ? array->branches[i] : NULL;
    if (layout->children_follow_rows)
      bytes += stored_bytes(type->children[i], child, rows * (double)type_slots_per_row(type));
    else if (child)
      bytes += stored_bytes(type->children[i], child, (double)child->length);
  }
  return bytes;
}

static colxchg_status stored_row_bytes(struct work *work, colxchg_column *table, double *out) {
  const int64_t count = smaller(table->length, COLXCHG_BATCH_SAMPLE_ROWS);
  *out = stored_bytes(table->type, NULL, 1);
  if (count == 0 || !varies(table->type)) return COLXCHG_OK;
  /* Field by field, since a take would merge the dictionaries of those that do not vary. */
  if (table->type->format.layout == LAYOUT_STRUCT) {
    *out = 1.0 / 8;
    for (int64_t i = 0; i < table->type->child_count; i++) {
      colxchg_column *field = NULL;
      double bytes = 0;
      TRY(column_branch(work, table, i, &field));
      TRY(stored_row_bytes(work, field, &bytes));
      *out += bytes;
    }
    return COLXCHG_OK;
  }
  /* Evenly spaced rows could fall in step with the data. */
  const struct shuffle shuffle = shuffle_of(0, table->length);
  struct strided view = {.dtype = {COLXCHG_DTYPE_INT, 64, 1},
                         .rank = 1,
                         .element_size = sizeof(int64_t),
                         .shape = {count}};
  struct selection selection = {0};
  TRY(tensor_allocate(work, &view, DEVICE_CPU, &selection.indices));
  for (int64_t i = 0; i < count; i++) ((int64_t *)view.data)[i] = shuffle_at(&shuffle, i);
  TRY(column_take(work, table, &selection, (struct destination){DEVICE_CPU}, &table));
  *out = stored_bytes(table->type, table->chunks[0], (double)count) / (double)count;
  return COLXCHG_OK;
}

static double dense_row_bytes(const colxchg_encoder *encoder) {
  double bytes = 0;
  for (int64_t i = 0; encoder && i < encoder->output_count; i++) {
    const colxchg_output_info *info = &encoder->outputs[i].info;
    double row = output_has_lists(&encoder->outputs[i]) ? 0 : info->dtype.bits / 8.0;
    for (int32_t axis = 0; axis < info->ndim; axis++) row *= (double)info->shape[axis];
    bytes += row;
  }
  return bytes;
}

colxchg_status budget_window_rows(struct work *work, const colxchg_batches *batches,
                                  colxchg_column *sample, bool may_reside, int64_t *out) {
  const colxchg_batch_options *options = &batches->order.options;
  double stored = 0, kept = 0;
  TRY(stored_row_bytes(work, sample, &stored));
  const double unseen =
      (double)batches->source.row_bytes > stored ? (double)batches->source.row_bytes - stored : 0;
  stored += unseen;
  if (batches->encoder && encoder_has(batches->encoder, LIST_OUTPUTS)) {
    TRY(table_select(work, batches->encoder, LIST_OUTPUTS, &sample));
    TRY(stored_row_bytes(work, sample, &kept));
    kept += unseen;
  }
  kept = batches->encoder ? kept + dense_row_bytes(batches->encoder) : stored;
  if (!batches->encoder) stored = 0;
  const double room = 0.75 * (double)options->memory;
  const int64_t rows = batches->order.rows,
                batch = rows == UNKNOWN ? options->batch_size : smaller(options->batch_size, rows);
  if (kept * (double)batch > (double)options->memory)
    return FAIL(work->error, COLXCHG_INVALID,
                "memory is %" PRId64 " bytes, and one batch takes about %.0f; raise it, or use "
                "smaller batches",
                options->memory, kept * (double)batch);
  const double window_rows = room / (stored + WINDOWS_AHEAD * kept + 1.0 / 8);
  *out = larger((int64_t)window_rows, options->batch_size);
  if (may_reside && (stored + kept) * (double)rows <= room) *out = COLXCHG_RESIDENT;
  return COLXCHG_OK;
}

int64_t budget_group_batches(const colxchg_batches *batches, const struct window *window) {
  const colxchg_batch_options *options = &batches->order.options;
  const colxchg_column *table = window->table;
  /* Each batch of lists has its own width, and rows whose size varies could overfill a group. */
  if (table && (batches->encoder || varies(table->type))) return 1;
  const double row = table ? stored_bytes(table->type, NULL, 1) : dense_row_bytes(batches->encoder);
  const int64_t bytes =
      smaller(options->memory / 8 / (GROUPS_AHEAD + 1),
              window->target.type == COLXCHG_DEVICE_CUDA ? LARGEST_GPU_GROUP : LARGEST_HOST_GROUP);
  return larger((int64_t)((double)bytes / (row + sizeof(int64_t))) / options->batch_size, 1);
}
