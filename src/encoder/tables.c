#include "encoder/tables.h"

#include <stdio.h>

#include "column/builder.h"

colxchg_status table_check(const colxchg_column *table, colxchg_error *error) {
  if (matrix_is_table(table)) return COLXCHG_OK;
  return FAIL(error, COLXCHG_UNSUPPORTED,
              "an encoder reads named columns, and this is %s; pass a table",
              table->type ? "a single column" : "a tensor");
}

colxchg_status table_find_input(const colxchg_column *table, const struct encoder_input *input,
                                int64_t *out, colxchg_error *error) {
  const colxchg_status status = colxchg_column_find_child(table, input->name, out, error);
  for (int64_t i = 0; status == COLXCHG_INVALID && i < table->type->child_count; i++)
    if (strcmp(colxchg_column_child_name(table, i), input->name) == 0)
      return FAIL(error, status, "several columns are named \"%.200s\"; rename all but one",
                  input->name);
  if (status != COLXCHG_INVALID) return status;
  /* Its names show a header that was read with the wrong separator, or spelt another way. */
  char names[256] = "";
  int used = 0;
  for (int64_t i = 0; i < table->type->child_count && used < (int)sizeof names; i++)
    used += snprintf(names + used, sizeof names - (size_t)used, "%s\"%s\"", i ? ", " : "",
                     colxchg_column_child_name(table, i));
  return FAIL(error, COLXCHG_OUT_OF_RANGE,
              "the table has no column \"%.100s\"; add it, as nulls if it has a `fill`, or rename "
              "one of [%s%s]",
              input->name, names, used < (int)sizeof names ? "" : "...");
}

struct matrix_plan table_plan_output(struct work *work, const colxchg_encoder *encoder,
                                     const struct encoder_output *output) {
  const uint32_t allow = (uint32_t)output->state.allow;
  return (struct matrix_plan){work,
                              DEVICE_CPU,
                              output->info.dtype,
                              (allow & MATRIX_ALLOWS) |
                                  (allow & COLXCHG_ALLOW_ROUND ? (uint32_t)LOSS_TIME : 0),
                              .readings = encoder->readings + output->first,
                              .rules = encoder->rules,
                              .task.target = output->target};
}

static colxchg_status bind_inputs(struct work *work, const colxchg_encoder *encoder,
                                  const colxchg_column *table, struct binding *binding) {
  const struct type *type = table->type;
  struct type **children = work_temporary(work, encoder->input_count, sizeof(struct type *)),
              *projected = NULL;
  /* The place of each child, counted from 1. */
  int64_t *places = work_temporary(work, type->child_count, sizeof *places), count = 0;
  if (!children || !places) return COLXCHG_OUT_OF_MEMORY;
  for (const struct encoder_output *output = encoder->outputs;
       output < encoder->outputs + encoder->output_count; output++) {
    if (!output_is_among(output, binding->outputs)) continue;
    const struct matrix_plan plan = table_plan_output(work, encoder, output);
    for (int32_t field = 0; field < output->state.input_count; field++) {
      const int64_t i = output->first + field;
      int64_t index = 0;
      TRY(table_find_input(table, &encoder->inputs[i], &index, work->error));
      binding->inputs[i].index = index;
      if (!output_has_lists(output))
        TRY(reading_bind(&plan, field, type, index, &binding->inputs[i]));
      if (!places[index]) {
        children[count] = type->children[index];
        binding->children[count] = index;
        places[index] = ++count;
      }
      binding->places[i] = places[index] - 1;
    }
  }
  TRY(type_new(work, (struct field){"+s", ""}, count, children, NULL, &projected));
  binding->projected = type_retain(projected);
  return COLXCHG_OK;
}

colxchg_status table_bind(struct work *work, colxchg_encoder *encoder, enum outputs outputs,
                          const colxchg_column *table, const struct binding **out) {
  int slot = 0;
  TRY(table_check(table, work->error));
  for (; slot < MOST_BINDINGS && (*out = encoder->bindings[slot]); slot++)
    if ((*out)->outputs == outputs && type_matches((*out)->table, table->type)) return COLXCHG_OK;
  const size_t count = (size_t)encoder->input_count;
  struct binding *binding = heap_allocate(
      sizeof *binding + count * (sizeof *binding->inputs + 2 * sizeof(int64_t)), work->error);
  if (!(*out = binding)) return COLXCHG_OUT_OF_MEMORY;
  binding->outputs = outputs;
  binding->table = type_retain(table->type);
  binding->children = (int64_t *)(binding->inputs + count);
  binding->places = binding->children + count;
  const colxchg_status status = bind_inputs(work, encoder, table, binding);
  if (!status && slot < MOST_BINDINGS &&
      atomic_compare_exchange_strong(&encoder->bindings[slot], &(struct binding *){NULL}, binding))
    return COLXCHG_OK;
  TRY(work_keep(work, binding, binding_release));
  return status;
}

colxchg_status table_project(struct work *work, const struct binding *binding,
                             colxchg_column **table) {
  const colxchg_column *whole = *table;
  const int64_t count = binding->projected->child_count;
  struct array **chunks = work_temporary(work, whole->chunk_count + count, sizeof(struct array *));
  if (!chunks) return COLXCHG_OUT_OF_MEMORY;
  struct array **children = chunks + whole->chunk_count;
  for (int64_t i = 0; i < whole->chunk_count; i++) {
    const struct array *rows = whole->chunks[i];
    for (int64_t child = 0; child < count; child++)
      children[child] = rows->branches[binding->children[child]];
    TRY(build_array(work, binding->projected,
                    (struct array_parts){rows->length, rows->offset, rows->null_count,
                                         rows->buffers[0], NULL, rows->memory, rows->bitmap_memory,
                                         children},
                    &chunks[i]));
  }
  return column_of_chunks(work, binding->projected, whole->device, whole->chunk_count, chunks,
                          table);
}

colxchg_status table_select(struct work *work, colxchg_encoder *encoder, enum outputs outputs,
                            colxchg_column **table) {
  const struct binding *binding = NULL;
  TRY(table_bind(work, encoder, outputs, *table, &binding));
  return table_project(work, binding, table);
}
