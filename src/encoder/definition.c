/* Reads the outputs that a caller asks for into a new learner. */
#include "core/integer.h"
#include "core/options.h"
#include "encoder/learner.h"
#include "ragged/from_lists.h"

static struct stored_number store_number(const colxchg_scalar *number) {
  if (!number) return (struct stored_number){0};
  const bool is_real =
      number->kind == COLXCHG_SCALAR_FLOAT || number->kind == COLXCHG_SCALAR_ROUNDED;
  return (struct stored_number){number->kind ? number->kind : -1,
                                number->kind == COLXCHG_SCALAR_FLOAT ? 0 : number->integer,
                                is_real ? number->real : 0};
}

static colxchg_status read_terms(colxchg_encoder *encoder, const colxchg_input *given,
                                 int64_t channels, struct encoder_input *input,
                                 colxchg_error *error) {
  const bool has_terms = given->offset || given->scale;
  if (has_terms && given->flags & COLXCHG_INPUT_NORMALIZE)
    return FAIL(error, COLXCHG_INVALID,
                "it is normalized and has an offset or a scale; choose one");
  input->state.term_count = has_terms ? channels : 0;
  /* One that is normalized learns its term. */
  input->terms = encoder_allocate(encoder, has_terms ? channels : 1, sizeof *input->terms, error);
  if (!input->terms) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < input->state.term_count; i++) {
    struct stored_number numbers[] = {{COLXCHG_SCALAR_FLOAT}, {COLXCHG_SCALAR_FLOAT, .real = 1}};
    if (given->offset) numbers[0] = store_number(&given->offset[i]);
    if (given->scale) numbers[1] = store_number(&given->scale[i]);
    for (struct stored_number *number = numbers; number < numbers + 2; number++) {
      if (number->kind == COLXCHG_SCALAR_ROUNDED)
        *number = (struct stored_number){COLXCHG_SCALAR_FLOAT, .real = number->real};
      if (number->kind < COLXCHG_SCALAR_INT || number->kind > COLXCHG_SCALAR_FLOAT)
        return FAIL(error, COLXCHG_INVALID, "its offset or scale is no number; pass one");
    }
    const struct matrix_rule scale = encoder_rule_of((struct stored_term){numbers[1]});
    input->terms[i] = (struct stored_term){numbers[0], bits_double(scale.term.offset)};
  }
  return COLXCHG_OK;
}

static colxchg_status read_input(colxchg_encoder *encoder, const colxchg_input *given,
                                 int64_t channels, struct encoder_input *input,
                                 colxchg_error *error) {
  if (!given->name || given->reserved || given->flags >= 2 * COLXCHG_INPUT_CODES)
    return FAIL(error, COLXCHG_INVALID,
                "an input has no name, or sets `reserved` or an unknown flag; fix it, or upgrade "
                "the library");
  input->name = encoder_keep_name(encoder, given->name, (int64_t)strlen(given->name), error);
  if (!input->name) return COLXCHG_OUT_OF_MEMORY;
  input->state.flags = (int64_t)given->flags | (given->categories ? COLXCHG_INPUT_CODES : 0);
  input->state.first_code = given->first_code;
  input->state.fill = store_number(given->fill);
  input->state.unknown = store_number(given->unknown);
  const struct path path = input_path(input);
  return path_blame(&path, read_terms(encoder, given, channels, input, error), error);
}

/* A dtype of several lanes gets a code that none has. */
static int64_t code_of(colxchg_dtype dtype) { return dtype.lanes > 1 ? -1 : dtype.code; }

static colxchg_status read_state(const colxchg_output *given, struct output_state *out,
                                 colxchg_error *error) {
  colxchg_padded_options padded;
  colxchg_dtype dtype = given->dtype;
  TRY(padded_read_options(given->padded, &padded, error));
  if (padded.field_count || padded.mask_into ||
      (given->padded && given->kind != COLXCHG_OUTPUT_PADDED))
    return FAIL(error, COLXCHG_INVALID,
                "only a padded output has `padded`, and that has no fields or destination");
  if (given->channel_count < 0 || given->channel_count > MATRIX_MOST_COLUMNS)
    return FAIL(error, COLXCHG_INVALID,
                "channel_count is %d; it must be at least 0, and under 2^30", given->channel_count);
  if (given->axis_count && !given->axes)
    return FAIL(error, COLXCHG_INVALID, "axis_count is %d, and `axes` is NULL; set them",
                given->axis_count);
  if (!dtype.bits && given->kind == COLXCHG_OUTPUT_MATRIX) dtype = cell_dtype(CELL_FLOAT32);
  *out = (struct output_state){given->kind,
                               code_of(dtype),
                               dtype.bits,
                               given->allow,
                               given->time_unit,
                               given->input_count,
                               given->axis_count,
                               {0},
                               given->channel_count > 1 ? given->channel_axis : 0,
                               padded.side,
                               padded.truncate,
                               padded.has_width != 0,
                               padded.width,
                               padded.max_width,
                               padded.multiple_of,
                               code_of(padded.mask_dtype),
                               padded.mask_dtype.bits};
  for (int i = 0; i < smaller(given->axis_count, READING_RANK); i++) out->axes[i] = given->axes[i];
  return COLXCHG_OK;
}

static colxchg_status read_output(struct work *work, colxchg_learner *learner,
                                  const colxchg_output *given, struct encoder_output *output) {
  colxchg_encoder *encoder = learner->encoder;
  colxchg_error *error = work->error;
  const char *name = given->name ? given->name : "";
  if (!(output->name = encoder_keep_name(encoder, name, (int64_t)strlen(name), error)))
    return COLXCHG_OUT_OF_MEMORY;
  TRY(read_state(given, &output->state, error));
  for (int64_t i = 0; i < given->input_count; i++)
    TRY(read_input(encoder, &given->inputs[i], larger(given->channel_count, 1),
                   &encoder->inputs[output->first + i], error));
  TRY(encoder_check_output(encoder, output, error));
  for (int64_t i = 0; i < given->input_count; i++) {
    struct lesson *lesson = &learner->lessons[output->first + i];
    lesson->input = &encoder->inputs[output->first + i];
    lesson->chooses_dtype = !output->state.dtype_bits;
    lesson->rule = encoder_rule_of((struct stored_term){{COLXCHG_SCALAR_FLOAT}, 1});
    if (given->inputs[i].categories)
      TRY(learner_take_categories(work, output, lesson, given->inputs[i].categories));
  }
  return COLXCHG_OK;
}

static colxchg_status define(struct work *work, int64_t count, const colxchg_output *given,
                             colxchg_learner **out) {
  colxchg_error *error = work->error;
  int64_t inputs = 0;
  if (count < 1 || count > COLXCHG_MAX_FIELDS)
    return FAIL(error, COLXCHG_INVALID,
                "there are %" PRId64 " outputs; pass one or more, and %d at most", count,
                COLXCHG_MAX_FIELDS);
  colxchg_output *outputs = work_temporary(work, count, sizeof *outputs);
  if (!outputs) return COLXCHG_OUT_OF_MEMORY;
  for (int64_t i = 0; i < count; i++) {
    TRY(options_copy((const char *)given + i * given->size, OUTPUT_FIRST_SIZE, sizeof *outputs,
                     "colxchg_output", &outputs[i], error));
    const int64_t own = outputs[i].input_count;
    if (own < 1 || own > COLXCHG_MAX_FIELDS - inputs || !outputs[i].inputs)
      return FAIL(error, COLXCHG_INVALID,
                  "output \"%.100s\" has %" PRId64
                  " columns; pass one or more, and %d at most in all",
                  outputs[i].name ? outputs[i].name : "", own, COLXCHG_MAX_FIELDS);
    inputs += own;
  }
  if (!(*out = heap_allocate(sizeof **out + (size_t)inputs *
                                                (sizeof(struct lesson) + sizeof(struct checkpoint)),
                             error)))
    return COLXCHG_OUT_OF_MEMORY;
  (*out)->checkpoints = (struct checkpoint *)((*out)->lessons + inputs);
  TRY(encoder_new(count, inputs, &(*out)->encoder, error));
  for (int64_t i = 0, first = 0; i < count; first += outputs[i++].input_count) {
    (*out)->encoder->outputs[i].first = first;
    TRY(read_output(work, *out, &outputs[i], &(*out)->encoder->outputs[i]));
  }
  return COLXCHG_OK;
}

colxchg_status colxchg_learner_new(int64_t output_count, const colxchg_output *outputs,
                                   const colxchg_options *options, colxchg_learner **out,
                                   colxchg_error *error) {
  REQUIRE(error, outputs);
  REQUIRE(error, out);
  struct work work;
  colxchg_learner *learner = NULL;
  TRY(work_begin_copy(&work, options, error));
  const colxchg_status status = work_end(&work, define(&work, output_count, outputs, &learner));
  if (status)
    colxchg_learner_release(learner);
  else
    *out = learner;
  return status;
}
