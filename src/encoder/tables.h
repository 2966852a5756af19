/* Finds an encoder's columns in a table. */
#pragma once

#include "encoder/encoder.h"

/* Refuses what is not a table. */
colxchg_status table_check(const colxchg_column *table, colxchg_error *error);
/* The child that an input names. */
colxchg_status table_find_input(const colxchg_column *table, const struct encoder_input *input,
                                int64_t *out, colxchg_error *error);
/* A plan for an output's inputs, with no field yet. Its rules are the host's. */
struct matrix_plan table_plan_output(struct work *work, const colxchg_encoder *encoder,
                                     const struct encoder_output *output);
/* The encoder's binding for the table's type, which lasts at least as long as the work. */
colxchg_status table_bind(struct work *work, colxchg_encoder *encoder, enum outputs outputs,
                          const colxchg_column *table, const struct binding **out);
/* The table with only the children that the binding reads. */
colxchg_status table_project(struct work *work, const struct binding *binding,
                             colxchg_column **table);
/* Both of those. */
colxchg_status table_select(struct work *work, colxchg_encoder *encoder, enum outputs outputs,
                            colxchg_column **table);
