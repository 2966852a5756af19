/* Makes an encoder's outputs from a table. */
#pragma once

#include "encoder/tables.h"

/* Gives all the encoder's results, which belong to the work. Those of other outputs are NULL. */
colxchg_status encoder_apply(struct work *work, colxchg_encoder *encoder, enum outputs outputs,
                             colxchg_column *table, colxchg_device target, colxchg_column ***out);
