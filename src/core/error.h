/* The one way to fail: the function that finds a fault describes it, and its callers pass it on. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

#include <colxchg/colxchg.h>

__attribute__((format(printf, 2, 3))) void error_write(colxchg_error *error, const char *format,
                                                       ...);
/* Puts "<text>: " before the message. */
__attribute__((format(printf, 2, 3))) void error_prefix(colxchg_error *error, const char *format,
                                                        ...);

#define FAIL(error, status, ...) (error_write((error), __VA_ARGS__), (status))

#define TRY(call)                                                                                  \
  do {                                                                                             \
    const colxchg_status tried = (call);                                                           \
    if (tried != COLXCHG_OK) return tried;                                                         \
  } while (0)

/* Refuses a NULL argument by its name. */
#define REQUIRE(error, argument)                                                                   \
  do {                                                                                             \
    if (!(argument))                                                                               \
      return FAIL(error, COLXCHG_INVALID, "%s is NULL; pass a valid pointer", #argument);          \
  } while (0)
