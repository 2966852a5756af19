#include "encoder/apply.h"

#include "column/builder.h"
#include "convert/child.h"
#include "core/integer.h"
#include "encoder/resident.h"
#include "move/operation.h"
#include "ragged/from_lists.h"
#include "ragged/joined.h"

struct encoding {
  colxchg_encoder *encoder;
  const struct binding *binding;
  bool is_projected;
};

/* An input's terms as the copy engine takes them. */
static colxchg_status describe_terms(struct matrix_plan *plan, const struct encoder_input *input,
                                     const struct encoder_output *output, colxchg_scalar *numbers,
                                     colxchg_cast_options *out) {
  const colxchg_input_info *info = &input->info;
  if (info->channel_count == 1) {
    numbers[0] = scalar_of_stored(input->terms->offset);
    numbers[1] = (colxchg_scalar){COLXCHG_SCALAR_FLOAT, .real = info->scales[0]};
    *out = (colxchg_cast_options){.offset = &numbers[0], .scale = &numbers[1]};
    return COLXCHG_OK;
  }
  struct memory *borrowed = NULL;
  struct strided view = {.device = DEVICE_CPU,
                         .dtype = cell_dtype(CELL_FLOAT64),
                         .rank = (int)-output->state.channel_axis,
                         .element_size = sizeof(double)};
  for (int axis = 0; axis < view.rank; axis++) view.shape[axis] = axis ? 1 : info->channel_count;
  strided_make_dense(&view);
  TRY(work_wrap(plan->work, DEVICE_CPU, 0, &borrowed));
  view.data = view.base = (char *)info->offsets;
  TRY(column_of_tensor(plan->work, &view, borrowed, true, &out->offsets));
  view.data = view.base = (char *)info->scales;
  return column_of_tensor(plan->work, &view, borrowed, true, &out->scales);
}

/* One column of vectors goes to the copy engine, if that can apply its rules. */
static colxchg_status try_cast(struct matrix_plan *plan, const colxchg_encoder *encoder,
                               const struct encoder_output *output, const struct strided *matrix,
                               bool *out_done) {
  const struct encoder_input *input = &encoder->inputs[output->first];
  const int64_t channels = input->info.channel_count;
  colxchg_scalar numbers[2];
  colxchg_cast_options terms = {0};
  if (output->state.input_count > 1 || input->info.cell_count == 1) return COLXCHG_OK;
  for (int64_t i = 0; channels > 1 && i < channels; i++)
    if (encoder->rules[plan->readings->rule + i].long_kind != CELL_FLOAT64) return COLXCHG_OK;
  if (channels) TRY(describe_terms(plan, input, output, numbers, &terms));
  return matrix_cast(plan, matrix, channels ? &terms : NULL, out_done);
}

/* A matrix or a tensor. Its plan is checked later. */
static colxchg_status start_dense(const struct encoding *encoding,
                                  const struct encoder_output *output, struct matrix_plan *plan,
                                  colxchg_column *table, colxchg_device target,
                                  colxchg_column **out) {
  const int64_t channels = encoding->encoder->inputs[output->first].info.channel_count;
  const int rank = output->info.ndim;
  if (channels > 1) {
    plan->task.channels = (int32_t)channels;
    plan->task.channel_cells = 1;
    for (int64_t axis = rank + output->state.channel_axis + 1; axis < rank; axis++)
      plan->task.channel_cells *= (int32_t)output->shape[axis];
  }
  TRY(reading_plan_table(
      plan, table, output->state.input_count, encoding->binding->inputs + output->first,
      encoding->is_projected ? encoding->binding->places + output->first : NULL));
  if (output->state.axis_count) TRY(reading_permute(plan->work, output->axes, plan->fields));
  TRY(matrix_plan_close(plan));
  struct strided view;
  view.dtype = plan->dtype;
  view.element_size = cell_size(plan->task.target);
  view.rank = 1 + rank;
  view.shape[0] = table->length;
  memcpy(view.shape + 1, output->shape, sizeof output->shape);
  TRY(tensor_allocate(plan->work, &view, target, out));
  view.rank = 2;
  view.shape[1] = plan->task.column_count;
  strided_make_dense(&view);
  bool is_done = view.count == 0;
  if (!is_done) TRY(try_cast(plan, encoding->encoder, output, &view, &is_done));
  return is_done ? COLXCHG_OK : matrix_run(plan, &view);
}

/* A column of only nulls may have any type. With a fill, its rows are empty lists. */
static colxchg_status replace_nulls(struct work *work, const struct matrix_reading *reading,
                                    colxchg_column **column) {
  const colxchg_column *nulls = *column;
  const struct path path = path_of_root(nulls->type);
  struct type *item = NULL, *type = NULL;
  struct memory *nothing = NULL;
  struct array *items = NULL;
  if (nulls->length && !reading->has_fill)
    return FAIL_AT(work->error, &path, COLXCHG_HAS_NULLS, "row %" PRId64 " is null; give a fill",
                   work->first_row);
  TRY(type_new(work, (struct field){"n", "item"}, 0, NULL, NULL, &item));
  TRY(type_new(work, (struct field){"+w:0", nulls->type->field.name}, 1, &item, NULL, &type));
  TRY(work_wrap(work, nulls->device, 0, &nothing));
  TRY(array_new(work, item, 0, 0, nothing, &items));
  return build_column(
      work, type, nulls->device,
      (struct array_parts){.length = nulls->length, .memory = nothing, .children = &items}, column);
}

static colxchg_status make_ragged(const struct encoding *encoding,
                                  const struct encoder_output *output, struct matrix_plan *plan,
                                  colxchg_column *table, colxchg_column **out) {
  const struct binding *binding = encoding->binding;
  const int64_t count = output->state.input_count;
  colxchg_column **columns = work_temporary(plan->work, count, sizeof(colxchg_column *));
  if (!columns) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0, input = output->first; i < count; i++, input++) {
    TRY(column_branch(plan->work, table,
                      encoding->is_projected ? binding->places[input]
                                             : binding->inputs[input].index,
                      &columns[i]));
    if (table->length == 0 || matrix_is_all_null(columns[i]))
      TRY(replace_nulls(plan->work, &plan->readings[i], &columns[i]));
  }
  return output->state.kind == COLXCHG_OUTPUT_PADDED
             ? lists_pad(plan, columns[0], &output->padded, out)
             : lists_join(plan, count, columns, out);
}

static int64_t count_dictionary_values(const struct type *type, const struct array *array) {
  int64_t count = type->dictionary ? array->branches[0]->length : 0;
  for (int64_t i = 0; type->dictionaries && i < type->child_count; i++)
    count += count_dictionary_values(type->children[i], array->branches[i]);
  return count;
}

/* The host's columns cross the bus as they are stored, unless their dictionaries outweigh them. */
static bool is_encoded_on_target(const colxchg_column *table, colxchg_device target) {
  if (target.type != COLXCHG_DEVICE_CUDA ||
      (!device_is_cpu(table->device) && table->device.type != COLXCHG_DEVICE_CUDA_HOST))
    return false;
  for (int64_t i = 0; table->type->dictionaries && i < table->chunk_count; i++)
    if (count_dictionary_values(table->type, table->chunks[i]) >
        table->length * table->type->child_count)
      return false;
  return true;
}

static colxchg_status encode(struct work *work, colxchg_column *table,
                             struct destination destination, void *context, colxchg_column **out) {
  const struct encoding *encoding = context;
  colxchg_encoder *encoder = encoding->encoder;
  const colxchg_device target = destination.device;
  const struct matrix_rule *rules = encoder->rules;
  TRY(work_may_copy(work, COLXCHG_REASON_LAYOUT, "an encoder's tensors are copies of its table"));
  TRY(move_within_reach(work, &table, target));
  TRY(work_bind(work, target, table->device));
  if (is_encoded_on_target(table, target)) TRY(column_move(work, table, target, MAY_SHARE, &table));
  TRY(column_read(work, table));
  if (!device_is_cpu(table->device)) TRY(resident_rules(work, encoder, &rules));
  struct matrix_plan *plans = work_temporary(work, encoder->output_count, sizeof *plans);
  if (!plans) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < encoder->output_count; i++) {
    const struct encoder_output *output = &encoder->outputs[i];
    if (!output_is_among(output, encoding->binding->outputs)) {
      out += 1 + output_has_lists(output);
      continue;
    }
    plans[i] = table_plan_output(work, encoder, output);
    plans[i].device = table->device;
    plans[i].rules = rules;
    if (!output_has_lists(output)) {
      TRY(start_dense(encoding, output, &plans[i], table, target, out++));
      continue;
    }
    TRY(make_ragged(encoding, output, &plans[i], table, out));
    for (int part = 0; part < 2; part++, out++)
      TRY(column_move(work, *out, target, MAY_SHARE, out));
  }
  /* One wait serves them all. */
  for (int64_t i = 0; i < encoder->output_count; i++)
    if (output_is_among(&encoder->outputs[i], encoding->binding->outputs & DENSE_OUTPUTS))
      TRY(matrix_check(&plans[i]));
  return COLXCHG_OK;
}

colxchg_status encoder_apply(struct work *work, colxchg_encoder *encoder, enum outputs outputs,
                             colxchg_column *table, colxchg_device target, colxchg_column ***out) {
  struct encoding encoding = {encoder};
  const struct destination destination = {target};
  if (!(*out = work_temporary(work, encoder->result_count, sizeof(colxchg_column *))))
    return COLXCHG_OUT_OF_MEMORY;
  TRY(table_bind(work, encoder, outputs, table, &encoding.binding));
  const int64_t used = encoding.binding->projected->child_count;
  encoding.is_projected = used < table->type->child_count &&
                          !(device_is_cpu(table->device) && device_is_cpu(destination.device));
  if (encoding.is_projected) TRY(table_project(work, encoding.binding, &table));
  return operation_run(work,
                       (struct operation){encode, NULL, &encoding, (int)encoder->result_count},
                       table, destination, *out);
}

colxchg_status colxchg_encoder_apply(colxchg_encoder *encoder, colxchg_column *table,
                                     const colxchg_options *options, colxchg_column **out,
                                     colxchg_error *error) {
  REQUIRE(error, encoder);
  REQUIRE(error, table);
  REQUIRE(error, out);
  struct work work;
  colxchg_column **made = NULL;
  TRY(work_begin(&work, options, error));
  const colxchg_status status = work_commit(
      &work, encoder_apply(&work, encoder, ALL_OUTPUTS, table, column_target(&work, table), &made));
  for (int64_t i = 0; !status && made && i < encoder->result_count; i++)
    colxchg_column_retain(out[i] = made[i]);
  return work_end(&work, status);
}
