#include "udf/results.h"

#include "arrow/schema.h"
#include "check/validate.h"
#include "column/builder.h"
#include "core/integer.h"
#include "run/mapper.h"
#include "run/prefix_sum.h"
#include "run/taker.h"
#include "udf/lookup.h"

static colxchg_result_node *nodes_of(const colxchg_results *results) {
  return (colxchg_result_node *)((char *)results->host + offsetof(colxchg_result_table, root));
}

static int64_t table_size(int64_t nodes) {
  return round_up((int64_t)offsetof(colxchg_result_table, root) +
                      nodes * (int64_t)sizeof(colxchg_result_node),
                  BLOCK_ALIGNMENT);
}

static colxchg_status add_nodes(colxchg_results *results, const struct type *type,
                                const struct path *path, int32_t level, colxchg_error *error) {
  const int64_t first = results->node_count++;
  colxchg_result_node *node = &nodes_of(results)[first];
  const int16_t kind = lookup_kind(type);
  const bool has_items = kind == COLXCHG_NODE_LIST || kind == COLXCHG_NODE_BYTES;
  const bool is_number = kind <= COLXCHG_NODE_FLOAT && *type->field.format != 'e';
  if (!is_number && !has_items && kind != COLXCHG_NODE_STRUCT)
    return FAIL_AT(
        error, path, COLXCHG_UNSUPPORTED,
        "a row function cannot give the format \"%.80s\"%s; choose among bools, integers, "
        "times, float32, float64, and plain or large strings and lists, maps and structs",
        type->field.format, type->dictionary ? " with a dictionary" : "");
  if (has_items && results->host->level_count == COLXCHG_MAX_LEVELS)
    return FAIL(error, COLXCHG_UNSUPPORTED,
                "the type has over %d lists and strings; make it in several calls",
                COLXCHG_MAX_LEVELS - 1);
  results->types[first] = type;
  results->has_text |= type->format.is_text;
  *node =
      (colxchg_result_node){.width = kind == COLXCHG_NODE_BOOL ? 0 : (int32_t)type->format.width,
                            .level = level,
                            .kind = kind,
                            .nullable = (int16_t)((type->field.flags & ARROW_FLAG_NULLABLE) ||
                                                  kind == COLXCHG_NODE_NULL)};
  if (has_items) level = (int32_t)results->host->level_count++;
  if (kind == COLXCHG_NODE_BYTES)
    nodes_of(results)[results->node_count++] =
        (colxchg_result_node){.width = 1, .size = 1, .level = level, .kind = COLXCHG_NODE_UINT};
  for (int64_t i = 0; i < type->child_count; i++) {
    const struct path child = path_of_branch(path, type, i);
    TRY(add_nodes(results, type->children[i], &child, level, error));
  }
  node->size = (int32_t)(results->node_count - first);
  return COLXCHG_OK;
}

void colxchg_results_release(colxchg_results *results) {
  if (!results || !reference_drop(&results->references)) return;
  memory_release(results->buffers);
  memory_release(results->work_area);
  type_release(results->type);
  heap_free(results);
}

static void drop_results(void *results) { colxchg_results_release(results); }

static colxchg_status send_table(struct work *work, const colxchg_results *results) {
  if (device_is_cpu(results->device)) return COLXCHG_OK;
  return work_send(work, results->device, results->work_area->data, results->host,
                   table_size(results->node_count));
}

/* Where the work area lies: only results need the column's own kind of memory. */
static colxchg_device work_device(const struct work *work, const colxchg_results *results) {
  return device_is_cpu(results->device) ? DEVICE_CPU
                                        : (colxchg_device){COLXCHG_DEVICE_CUDA, work->queue.id};
}

colxchg_status results_new(struct work *work, struct type *type, colxchg_device device,
                           int64_t rows, colxchg_results **out) {
  /* Each string has a second node. */
  const int64_t most = type->nodes + smaller(type->nodes, COLXCHG_MAX_LEVELS);
  const struct path root = path_of_root(type);
  struct memory *area = NULL;
  int64_t totals = 0;
  TRY(work_bind(work, device, device));
  colxchg_results *results = heap_allocate(sizeof *results + (size_t)table_size(most) +
                                               (size_t)most * sizeof(struct type *),
                                           work->error);
  if (!results) return COLXCHG_OUT_OF_MEMORY;
  *results = (colxchg_results){1, type_retain(type), device,
                               .host = (colxchg_result_table *)(results + 1)};
  results->types = (const struct type **)((char *)results->host + table_size(most));
  *results->host = (colxchg_result_table){rows, 1, true};
  TRY(work_keep(work, *out = results, drop_results));
  TRY(add_nodes(results, type, &root, 0, work->error));
  if (!multiply_within_limit(rows, (results->host->level_count - 1) * (int64_t)sizeof(int64_t),
                             &totals))
    return FAIL(work->error, COLXCHG_OUT_OF_MEMORY,
                "the results of %" PRId64 " rows fit no memory; work on slices", rows);
  const int64_t size = table_size(results->node_count);
  TRY(work_allocate(work, work_device(work, results), size + totals + (int64_t)sizeof(int64_t),
                    &area));
  results->work_area = memory_retain(area);
  results->host->totals = (int64_t *)(area->data + size);
  return send_table(work, results);
}

/* Turns the rows' counts into running totals, and gives each level's. */
static colxchg_status add_up(struct work *work, colxchg_results *results, int64_t *counts) {
  const colxchg_result_table *table = results->host;
  const colxchg_device device = work_device(work, results);
  struct take_task read = {
      .kind = TAKE_TOTALS, .items = table->level_count, .totals = table->totals};
  struct taker *taker = NULL;
  if (table->level_count == 1 || table->row_count == 0) return COLXCHG_OK;
  for (int64_t level = 0; level < table->level_count; level++)
    counts[level] = level * table->row_count;
  if (results->totals != SUMMED) {
    if (results->totals == SPOILT)
      return FAIL(work->error, COLXCHG_INVALID,
                  "the counts were lost in a failure; start with new results");
    results->totals = SPOILT;
    TRY(prefix_sum(work, device, table->totals, counts[table->level_count - 1]));
    results->totals = SUMMED;
  }
  TRY(taker_new(work, device, &taker));
  TRY(taker_report(taker, table->level_count, &read.lengths));
  TRY(taker_table(taker, counts, table->level_count * (int64_t)sizeof *counts, &read.table));
  TRY(taker_add(taker, read, NULL, 0));
  TRY(taker_run(taker));
  TRY(taker_wait(taker));
  for (int64_t level = 1; level < table->level_count; level++)
    counts[level] = read.lengths[level] - read.lengths[level - 1];
  return COLXCHG_OK;
}

/* Bitmaps start as ones. Bools, and the one offset of no lists, start as zeros. */
enum region { ONES, ZEROS, UNSET, REGIONS };

/* Adds the buffers' sizes to `ends`. With `start`, it also gives the nodes their memory. */
static void lay_out(const colxchg_results *results, const int64_t *counts, uint8_t *start,
                    int64_t *ends) {
  colxchg_result_node *node = nodes_of(results);
  for (int64_t i = 0; i < results->node_count; i++, node++) {
    const int64_t length = counts[node->level], bits = divide_up(larger(length, 1), 8);
    const bool is_bool = node->kind == COLXCHG_NODE_BOOL,
               has_bitmap = node->nullable && node->kind != COLXCHG_NODE_NULL;
    const enum region region = is_bool || length == 0 ? ZEROS : UNSET;
    if (start) {
      node->validity = has_bitmap ? start + ends[ONES] : NULL;
      node->values = is_bool || node->width ? start + ends[region] : NULL;
      node->length = length;
    }
    ends[ONES] += has_bitmap ? round_up(bits, BLOCK_ALIGNMENT) : 0;
    ends[region] += round_up(is_bool ? bits : (length + 1) * node->width, BLOCK_ALIGNMENT);
  }
}

static colxchg_status check_counts(const colxchg_results *results, const int64_t *counts,
                                   colxchg_error *error) {
  const colxchg_result_node *node = nodes_of(results);
  for (int64_t i = 0; i < results->node_count; i++, node++) {
    const int64_t count = counts[node->level];
    if (count < 0 || count >= SIZE_LIMIT / 16 / results->node_count)
      return FAIL(error, count < 0 ? COLXCHG_INVALID : COLXCHG_OUT_OF_MEMORY,
                  "level %d of the results has %" PRId64 " items, which fit no memory", node->level,
                  count);
    if (colxchg_detail_has_items(node) && node->width == 4 && counts[node[1].level] > INT32_MAX)
      return FAIL(error, COLXCHG_UNSUPPORTED,
                  "the results have %" PRId64
                  " items, which overflow 32-bit offsets; choose a large list or string",
                  counts[node[1].level]);
  }
  return COLXCHG_OK;
}

static colxchg_status fill_words(struct work *work, colxchg_device device, uint8_t *start,
                                 int64_t size, bool ones) {
  return map_run(work, device,
                 (struct map_task){MAP_INTEGERS, sizeof(uint64_t), size / 8, start, .base = ones,
                                   .divisor = 1});
}

colxchg_status results_allocate(struct work *work, colxchg_results *results, const int64_t *given) {
  int64_t counts[COLXCHG_MAX_LEVELS] = {0}, sizes[REGIONS] = {0};
  struct memory *memory = NULL;
  TRY(work_bind(work, results->device, results->device));
  TRY(work_write(work, results->work_area, work_device(work, results)));
  if (given) memcpy(counts, given, (size_t)results->host->level_count * sizeof *counts);
  if (!given) TRY(add_up(work, results, counts));
  counts[0] = results->host->row_count;
  TRY(check_counts(results, counts, work->error));
  if (results->buffers) {
    /* The caller's kernels may still write the memory that this replaces. */
    TRY(work_keep_memory(work, results->buffers));
    TRY(work_read(work, results->buffers, results->device));
  }
  const int64_t spare = sizes[ZEROS] = given ? BLOCK_ALIGNMENT : 0;
  lay_out(results, counts, NULL, sizes);
  TRY(work_allocate(work, results->device, sizes[ONES] + sizes[ZEROS] + sizes[UNSET], &memory));
  uint8_t *start = (uint8_t *)memory->data;
  TRY(fill_words(work, results->device, start, sizes[ONES], true));
  TRY(fill_words(work, results->device, start + sizes[ONES], sizes[ZEROS], false));
  lay_out(results, counts, start,
          (int64_t[REGIONS]){0, sizes[ONES] + spare, sizes[ONES] + sizes[ZEROS]});
  results->zero = start + sizes[ONES];
  memory_release(results->buffers);
  results->buffers = memory_retain(memory);
  results->host->is_counting = false;
  return send_table(work, results);
}

static colxchg_status build_node(struct work *work, const colxchg_results *results, int64_t index,
                                 const int64_t *counts, struct array **out) {
  const colxchg_result_node *node = &nodes_of(results)[index];
  const struct type *type = results->types[index];
  const int64_t length = counts && node->level ? counts[node->level] : node->length;
  if (length < 0 || length > node->length)
    return FAIL(work->error, COLXCHG_INVALID,
                "counts[%d] is %" PRId64 ", and %" PRId64 " were allocated; allocate more",
                node->level, length, node->length);
  TRY(array_new(work, type, length, layouts[type->format.layout].buffers, results->buffers, out));
  struct array *array = *out;
  array->null_count = node->kind == COLXCHG_NODE_NULL ? length
                      : node->validity && length      ? NULLS_UNKNOWN
                                                      : 0;
  if (array->buffer_count > 0) array->buffers[0] = node->validity;
  if (array->buffer_count > 1)
    array->buffers[1] = length == 0 && node->length ? results->zero : node->values;
  if (array->buffer_count > 2) array->buffers[2] = node[1].values;
  for (int64_t i = 0, child = index + 1; i < type->child_count;
       i++, child += nodes_of(results)[child].size) {
    struct array *branch = NULL;
    TRY(build_node(work, results, child, counts, &branch));
    array_set_branch(array, i, branch);
  }
  return COLXCHG_OK;
}

colxchg_status results_finish(struct work *work, const colxchg_results *results,
                              const int64_t *counts, struct array **out) {
  const struct path root = path_of_root(results->type);
  if (!results->buffers)
    return FAIL(work->error, COLXCHG_INVALID,
                "the results have no memory; allocate and write them first");
  TRY(work_bind(work, results->device, results->device));
  TRY(work_read(work, results->work_area, work_device(work, results)));
  TRY(work_write(work, results->buffers, results->device));
  /* The caller's kernels stand for our own. */
  work->busy |= !device_is_cpu(results->device);
  TRY(build_node(work, results, 0, counts, out));
  /* A slice of a string may have cut a character in two. */
  return results->has_text ? validate_chunks(work, results->type, &root, results->device, 1, out)
                           : COLXCHG_OK;
}

static colxchg_status start(struct work *work, const colxchg_column *rows,
                            const struct ArrowSchema *schema, colxchg_results **out) {
  struct type *type = NULL;
  TRY(schema_import(work, schema, &type));
  return results_new(work, type, rows->device, rows->length, out);
}

colxchg_status colxchg_results_new(const colxchg_lookup *lookup, const struct ArrowSchema *schema,
                                   const colxchg_options *options, colxchg_results **out,
                                   colxchg_error *error) {
  REQUIRE(error, lookup);
  REQUIRE(error, schema);
  REQUIRE(error, out);
  struct work work;
  colxchg_results *results = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = work_commit(&work, start(&work, lookup->column, schema, &results));
  if (!status && results) reference_add(&(*out = results)->references);
  return work_end(&work, status);
}

const colxchg_result_table *colxchg_results_table(const colxchg_results *results) {
  if (!results) return NULL;
  return device_is_cpu(results->device) ? results->host
                                        : (const colxchg_result_table *)results->work_area->data;
}

const colxchg_result_node *colxchg_results_node(const colxchg_results *results, int64_t index,
                                                const char **out_name) {
  if (!results || index < 0 || index >= results->node_count) return NULL;
  const struct type *type = results->types[index];
  if (out_name) *out_name = type && type->field.name ? type->field.name : "";
  return &nodes_of(results)[index];
}

colxchg_status colxchg_results_allocate(colxchg_results *results, const int64_t *counts,
                                        const colxchg_options *options, colxchg_error *error) {
  REQUIRE(error, results);
  struct work work;
  TRY(work_begin(&work, options, error));
  return work_end(&work, results_allocate(&work, results, counts));
}

colxchg_status colxchg_results_finish(colxchg_results *results, const int64_t *counts,
                                      const colxchg_options *options, colxchg_column **out,
                                      colxchg_error *error) {
  REQUIRE(error, results);
  REQUIRE(error, out);
  struct work work;
  struct array *array = NULL;
  colxchg_column *column = NULL;
  TRY(work_begin(&work, options, error));
  colxchg_status status = results_finish(&work, results, counts, &array);
  if (!status) status = column_of_chunks(&work, results->type, results->device, 1, &array, &column);
  return column_deliver(&work, status, column, out);
}
