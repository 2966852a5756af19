/* The counters behind colxchg_counter. */
#include "core/counters.h"

#include <stdatomic.h>

#include "core/integer.h"

static _Atomic int64_t counters[COLXCHG_COUNTER_ENDING_STREAMS + 1];

void counter_add(int32_t counter, int64_t amount) {
  atomic_fetch_add_explicit(&counters[counter], amount, memory_order_relaxed);
}

int64_t colxchg_counter(int32_t counter) {
  return counter >= 0 && counter < COUNT_OF(counters) ? atomic_load(&counters[counter]) : -1;
}
