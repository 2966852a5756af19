/* Reading the caller's options, whatever release they were compiled against. */
#pragma once

#include "core/error.h"

/* Fills `out` with the checked options; NULL gives the defaults. */
colxchg_status options_read(const colxchg_options *options, colxchg_options *out,
                            colxchg_error *error);
