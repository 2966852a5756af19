/* Finds and loads the plug-in that suits this process's SYCL runtime. */
#pragma once

#include "core/error.h"
#include "device/oneapi_plugin.h"

/* Fails, naming the cause, whenever SYCL must not be called. Ask before each use, since a second
 * runtime can arrive at any time. */
colxchg_status oneapi_load(const struct oneapi_plugin **out, colxchg_error *error);
/* For freeing what the plug-in made. NULL in a forked child, which leaves that to its parent. */
const struct oneapi_plugin *oneapi_loaded(void);
