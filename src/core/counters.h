/* The counters behind colxchg_counter. */
#pragma once

#include <colxchg/colxchg.h>

void counter_add(int32_t counter, int64_t amount);
