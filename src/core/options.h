/* Reading the caller's options, whatever release they were compiled against. */
#pragma once

#include "core/error.h"

enum { USM_FLAGS = COLXCHG_FLAG_USM_DEVICE | COLXCHG_FLAG_USM_SHARED | COLXCHG_FLAG_USM_HOST };

/* The sizes that the structs had when they were first released, which stay valid however they grow.
 */
enum {
  OPTIONS_FIRST_SIZE = 48,
  MATRIX_OPTIONS_FIRST_SIZE = 40,
  TABLE_OPTIONS_FIRST_SIZE = 32,
  PADDED_OPTIONS_FIRST_SIZE = 24,
  JAGGED_OPTIONS_FIRST_SIZE = 32,
  CAST_OPTIONS_FIRST_SIZE = 40,
  OUTPUT_FIRST_SIZE = 72,
  SOURCE_FIRST_SIZE = 72,
  BATCH_OPTIONS_FIRST_SIZE = 48
};

/* Fills `out` with the checked options; NULL gives the defaults. */
colxchg_status options_read(const colxchg_options *options, colxchg_options *out,
                            colxchg_error *error);
/* Copies any struct that starts with its size, of which this library knows `size` bytes and its
 * first release had `first_size`. Fields that the caller's lacks are zero. */
colxchg_status options_copy(const void *options, size_t first_size, size_t size, const char *type,
                            void *out, colxchg_error *error);
