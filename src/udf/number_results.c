/* The column of a function that gives one number for each row. */
#include "column/builder.h"
#include "core/integer.h"
#include "udf/lookup.h"

colxchg_status result_type(struct work *work, colxchg_dtype dtype, struct type **out) {
  const char *format = dtype_equal(dtype, DTYPE_BOOL) ? "b" : format_of_dtype(dtype);
  if (!format || *format == 'e')
    return FAIL(work->error, COLXCHG_UNSUPPORTED,
                "a row function cannot give %s; choose bool, an integer, float32 or float64",
                dtype_label(dtype).text);
  return type_new(work, (struct field){.format = format, .name = "", .flags = ARROW_FLAG_NULLABLE},
                  0, NULL, NULL, out);
}

colxchg_status result_allocate(struct work *work, const struct type *type, colxchg_device device,
                               int64_t length, struct array **out) {
  const int64_t bitmap = round_up(divide_up(larger(length, 1), 8), BLOCK_ALIGNMENT);
  int64_t values = bitmap;
  if (type->format.width && !multiply_within_limit(length, type->format.width, &values))
    return FAIL(work->error, COLXCHG_OUT_OF_MEMORY,
                "the results of %" PRId64 " rows fit no memory; work on slices", length);
  struct memory *memory = NULL;
  TRY(work_allocate(work, device, bitmap + values, &memory));
  return build_array(work, type,
                     (struct array_parts){length, 0, length ? NULLS_UNKNOWN : 0, memory->data,
                                          memory->data + bitmap, memory},
                     out);
}

colxchg_status colxchg_lookup_allocate(const colxchg_lookup *lookup, colxchg_dtype dtype,
                                       const colxchg_options *options, colxchg_column **out,
                                       void **out_values, void **out_validity,
                                       colxchg_error *error) {
  REQUIRE(error, lookup);
  REQUIRE(error, out);
  REQUIRE(error, out_values);
  REQUIRE(error, out_validity);
  const colxchg_column *rows = lookup->column;
  struct work work;
  struct type *type = NULL;
  struct array *array = NULL;
  colxchg_column *result = NULL;
  TRY(work_begin(&work, options, error));
  colxchg_status status = result_type(&work, dtype, &type);
  if (!status) status = result_allocate(&work, type, rows->device, rows->length, &array);
  if (!status) status = column_of_chunks(&work, type, rows->device, 1, &array, &result);
  TRY(column_deliver(&work, status, result, out));
  column_expose(*out);
  *out_validity = (void *)(*out)->chunks[0]->buffers[0];
  *out_values = (void *)(*out)->chunks[0]->buffers[1];
  return COLXCHG_OK;
}
