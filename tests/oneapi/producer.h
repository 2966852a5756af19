/* Another SYCL library in the process. It is built apart from colxchg, and knows nothing of it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum producer_memory {
  PRODUCER_DEVICE,
  PRODUCER_SHARED,
  PRODUCER_HOST,
  PRODUCER_PRIVATE_CONTEXT,
  PRODUCER_SUB_DEVICE
};

/* On the first root device; it is never freed. NULL if that has no sub-devices to offer. */
void *producer_allocate(enum producer_memory memory, size_t size);
/* A new sycl::queue* in the default context. */
void *producer_queue(void);
/* Queues a copy, and returns its sycl::event*. */
void *producer_copy(void *queue, void *to, const void *from, size_t size);
/* The same, held back until producer_open_gate has been called. */
void *producer_copy_after_gate(void *queue, void *to, const void *from, size_t size);
/* Returns at once, and opens the gate after so long. */
void producer_open_gate(int milliseconds);
bool producer_is_done(void *event);
void producer_wait(void *event);

#ifdef __cplusplus
}
#endif
