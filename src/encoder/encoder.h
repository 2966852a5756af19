/* The encoder: its state, which a learner or stored bytes fill in, and what follows from that. */
#pragma once

#include "encoder/vocabulary.h"
#include "matrix/reading.h"

/* The next four structs are stored as they are, so changing one makes a new version of the format
 * in docs/encoders.md. */

/* A colxchg_scalar that is a number. Its kind is 0 if there is none. */
struct stored_number {
  int64_t kind, integer;
  double real;
};

struct stored_term {
  struct stored_number offset;
  double scale;
};

/* Beside the COLXCHG_INPUT_ flags: some of its text was not declared UTF-8. */
enum { INPUT_BINARY = 256 };

struct input_state {
  int64_t role, flags;
  int64_t rank, shape[READING_RANK];
  struct stored_number fill, unknown;
  int64_t first_code, term_count;
};

struct output_state {
  int64_t kind, dtype_code, dtype_bits, allow, time_unit, input_count;
  int64_t axis_count, axes[READING_RANK], channel_axis;
  int64_t side, truncate, has_width, width, max_width, multiple_of, mask_code, mask_bits;
};

struct encoder_input {
  struct input_state state;
  const char *name;
  struct stored_term *terms;
  struct vocabulary vocabulary;
  colxchg_input_info info;
};

struct encoder_output {
  struct output_state state;
  const char *name;
  int64_t first; /* of its inputs, among the encoder's */
  colxchg_output_info info;
  int32_t target, axes[READING_RANK];
  int64_t shape[READING_RANK];
  colxchg_padded_options padded;
};

/* A pipeline has few schemas. Any further ones are checked at each call. */
enum { MOST_BINDINGS = 16 };

struct colxchg_encoder {
  reference_count references;
  struct vector blocks; /* of pointers to all that it allocated */
  int64_t output_count, input_count;
  struct encoder_output *outputs;
  struct encoder_input *inputs;

  int64_t result_count, rule_count;
  struct matrix_reading *readings; /* for each input */
  struct matrix_rule *rules;

  /* The only members that change once it is complete. Each entry is set once. */
  struct binding *_Atomic bindings[MOST_BINDINGS];
  struct memory *_Atomic on_gpu[MAX_GPUS]; /* the rules, and then their vocabularies */
};

enum outputs { DENSE_OUTPUTS = 1, LIST_OUTPUTS = 2, ALL_OUTPUTS = DENSE_OUTPUTS | LIST_OUTPUTS };

/* Where a table's type has the inputs of some outputs. It is one allocation. */
struct binding {
  enum outputs outputs;
  struct type *table, *projected; /* the second has only the children that are read */
  int64_t *children;              /* the index of each of those in the first */
  int64_t *places;                /* the index of each input in the second */
  struct reading_binding inputs[];
};

/* With zeroed outputs and inputs. */
colxchg_status encoder_new(int64_t output_count, int64_t input_count, colxchg_encoder **out,
                           colxchg_error *error);
/* Zeroed memory that lasts as long as the encoder, or NULL with the error described. */
void *encoder_allocate(colxchg_encoder *encoder, int64_t count, size_t size, colxchg_error *error);
/* A copy of some bytes, with a zero after them. */
const char *encoder_keep_name(colxchg_encoder *encoder, const char *text, int64_t length,
                              colxchg_error *error);
void binding_release(void *object);

static inline bool output_has_lists(const struct encoder_output *output) {
  return output->state.kind >= COLXCHG_OUTPUT_PADDED;
}

static inline bool output_is_among(const struct encoder_output *output, enum outputs outputs) {
  return outputs & (output_has_lists(output) ? LIST_OUTPUTS : DENSE_OUTPUTS);
}

static inline bool encoder_has(const colxchg_encoder *encoder, enum outputs outputs) {
  for (int64_t i = 0; i < encoder->output_count; i++)
    if (output_is_among(&encoder->outputs[i], outputs)) return true;
  return false;
}

static inline bool input_has_codes(const struct encoder_input *input) {
  return input->state.role == COLXCHG_VALUES_TEXT || input->state.flags & COLXCHG_INPUT_CODES;
}

static inline struct path input_path(const struct encoder_input *input) {
  return (struct path){NULL, input->name, 0};
}

static inline colxchg_scalar scalar_of_stored(struct stored_number number) {
  return (colxchg_scalar){(int32_t)number.kind, .integer = number.integer, .real = number.real};
}

/* Refuses choices that no table could suit. The dtype may still be zero. */
colxchg_status encoder_check_output(colxchg_encoder *encoder, struct encoder_output *output,
                                    colxchg_error *error);
/* Checks the whole state, and sets all that follows from it. */
colxchg_status encoder_complete(colxchg_encoder *encoder, colxchg_error *error);
/* The rule that applies a term, with no vocabulary. */
struct matrix_rule encoder_rule_of(struct stored_term term);
