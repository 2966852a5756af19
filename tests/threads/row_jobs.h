/* Takes, builders, casts, encoders, batches and row functions, on inputs that all threads share. */
#pragma once

#include "workers.h"

/* Ended by NULL. */
extern void (*const row_jobs[])(struct worker *);
/* The inputs lie on `place`. */
void row_inputs_make(void);
void row_inputs_release(void);
