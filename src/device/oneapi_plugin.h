/* What the library asks of the plug-in that speaks to a SYCL runtime for it. `id` is the index of a
 * root device, a queue is a sycl::queue*, and an event is a sycl::event*. */
#pragma once

#include <stddef.h>

#include <colxchg/colxchg.h>

/* The plug-in's one symbol, a struct oneapi_plugin. A change to the struct needs a new name. */
#define ONEAPI_PLUGIN_SYMBOL "colxchg_oneapi_plugin_1"

/* A kind of USM is named by its COLXCHG_FLAG_USM_. `error` may be NULL. */
struct oneapi_plugin {
  colxchg_status (*count)(int32_t *out, colxchg_error *error);
  /* The kind is 0 if the device's default context does not know the pointer. The owner is the root
   * device that it was allocated for: `id` for host USM, and -1 for a sub-device. */
  colxchg_status (*locate)(int32_t id, const void *data, uint64_t *kind, int32_t *owner,
                           colxchg_error *error);
  /* Gives NULL if there is no room. */
  colxchg_status (*allocate)(int32_t id, uint64_t kind, size_t alignment, size_t size, void **out,
                             colxchg_error *error);
  void (*free)(int32_t id, void *data);
  /* Blocks. */
  colxchg_status (*transfer)(int32_t id, void *to, const void *from, size_t size,
                             colxchg_error *error);
  colxchg_status (*synchronize)(void *queue, colxchg_error *error);
  /* An event after all that is on `queue`, or, if that is NULL, on the plug-in's own for `id`. */
  colxchg_status (*record)(int32_t id, void *queue, void **out, colxchg_error *error);
  /* Makes `queue` wait, or the host if it is NULL. */
  colxchg_status (*wait)(void *queue, void *event, colxchg_error *error);
  void (*release)(void *event);
};
