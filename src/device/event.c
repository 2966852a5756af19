/* References to events, our own and those that a producer lends. */
#include "device/event.h"

colxchg_status event_borrow(colxchg_device device, void *slot, struct event **out,
                            colxchg_error *error) {
  struct event *event = heap_allocate(sizeof *event, error);
  if (!event) return COLXCHG_OUT_OF_MEMORY;
  *event = (struct event){.references = 1, .backend = backend_of(device), .slot = slot};
  *out = event;
  return COLXCHG_OK;
}

struct event *event_retain(struct event *event) {
  if (event) reference_add(&event->references);
  return event;
}

void event_release(struct event *event) {
  if (!event || !reference_drop(&event->references)) return;
  if (event->handle)
    event->backend->recycle(event);
  else
    heap_free(event);
}
