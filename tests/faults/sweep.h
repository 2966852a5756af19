/* Runs a scenario again and again, failing its first request, then its second, until none fails. */
#pragma once

#include "inject.h"

/* The columns that scenarios borrow. None has more rows than colxchg_column_describe_values shows.
 */
extern struct inputs {
  colxchg_device device;
  colxchg_column *nested[2]; /* tables of one type, with different dictionaries */
  colxchg_column *chunked;   /* both, as chunks */
  colxchg_column *layouts;   /* two chunks of the layouts that those lack */
  colxchg_column *numbers;   /* two chunks of a table that makes a matrix */
  colxchg_column *tensors;   /* two chunks of a table of lists and extensions that have shapes */
  colxchg_column *lists, *strings, *codes;
  colxchg_column *transposed, *mask; /* tensors of 2 by 3, of int32 and of bool */
  colxchg_column *indices, *lengths,
      *kept; /* three indices, two lengths that add up to 3, and four bools */
  colxchg_column *host_table, *host_tensor;
} in;

/* Whatever a call writes or takes lies here, so that a failure can be seen to leave it untouched.
 */
extern struct outputs {
  colxchg_column *column, *second, *results[2];
  colxchg_stream *stream;
  colxchg_lookup *lookup;
  colxchg_results *row_results;
  colxchg_learner *learner;
  colxchg_encoder *encoder;
  colxchg_batches *epochs;
  colxchg_epoch *epoch;
  DLManagedTensorVersioned *tensor;
  DLManagedTensor *legacy;
  struct ArrowSchema schema;
  struct ArrowDeviceArray array;
  struct ArrowArrayStream batches;
  struct ArrowDeviceArrayStream device_batches;
  colxchg_explanation explanation;
  void *values, *validity;
  int64_t count;
  char text[1024];
} out;

/* Makes the call under the armed fault. After a failure, which must be clean, it is made again with
 * the same inputs and no fault. */
#define ATTEMPT(call)                                                                              \
  do attempt_begin();                                                                              \
  while (!attempt_end((call), #call))
void attempt_begin(void);
bool attempt_end(colxchg_status status, const char *call);

/* For a call that must refuse its input, and allocates to say why. That refusal becomes success,
 * and its message a result. */
colxchg_status refusal(colxchg_status status, colxchg_status expected);

static const colxchg_scalar nine = {COLXCHG_SCALAR_INT, .integer = 9};
#define FILLED OPTIONS(.fill = &nine)

/* Releases a result, which must have the same type and values in every run. */
void result_is(colxchg_column *column);
void result_is_text(const char *text);

struct scenario {
  const char *name;
  void (*run)(void);
};
#define S(name)                                                                                    \
  { #name, name }
/* Each list is ended by one without a name. */
extern const struct scenario call_scenarios[], layout_scenarios[], training_scenarios[];
/* Fills `in`, and gives the number of producers' deleters that its release will run. */
int inputs_make(colxchg_device device);
void inputs_release(void);

/* Gives the number of runs in which a request failed. */
int64_t sweep(const struct scenario *scenario, enum fault kind);
/* Whether a fault has ever made this function fail. */
bool sweep_has_failed(const char *function);
