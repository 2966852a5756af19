/* The list of queued work, oldest first. */
#include "device/pending.h"

#include "core/lock.h"

/* Past either limit a caller waits. Higher limits let the host run further ahead, and hold more
 * memory. The bytes are those that nothing but queued work still holds. */
#define ORPHAN_BYTES (INT64_C(1) << 30)
enum { MOST_ENTRIES = 4096 };
/* Streams finish in any order, but asking about every entry at every call would be quadratic. */
enum { UNFINISHED_TO_ASK = 4 };

struct pending {
  struct pending *next;
  struct event *event;
  int64_t count;
  struct hold holds[];
};

static struct pending *oldest, **end = &oldest;
static _Atomic int64_t entries;
static int64_t held_bytes;

colxchg_status pending_add(struct event *event, const struct hold *holds, int64_t count,
                           colxchg_error *error) {
  struct pending *entry = heap_allocate(sizeof *entry + (size_t)count * sizeof *holds, error);
  if (!entry) return COLXCHG_OUT_OF_MEMORY;
  entry->event = event_retain(event);
  entry->count = count;
  lock_acquire();
  for (int64_t i = 0; i < count; i++) {
    struct memory *memory = memory_retain((entry->holds[i] = holds[i]).memory);
    if (memory->pending_holds++ == 0) held_bytes += memory->size;
  }
  *end = entry;
  end = &entry->next;
  entries++;
  lock_release();
  return COLXCHG_OK;
}

bool pending_exists(void) { return atomic_load_explicit(&entries, memory_order_relaxed) > 0; }

colxchg_status pending_events(const struct memory *memory, struct vector *events,
                              colxchg_error *error) {
  colxchg_status status = COLXCHG_OK;
  lock_acquire();
  for (struct pending *entry = memory->pending_holds ? oldest : NULL; entry && !status;
       entry = entry->next) {
    bool reads = false;
    for (int64_t i = 0; i < entry->count; i++)
      reads |= entry->holds[i].memory == memory && !entry->holds[i].written;
    if (!reads) continue;
    struct event **slot = vector_grow(events, sizeof(struct event *), 1, error);
    if (slot)
      *slot = event_retain(entry->event);
    else
      status = COLXCHG_OUT_OF_MEMORY;
  }
  lock_release();
  return status;
}

/* The event to wait for to come closer to the limits, or NULL if they are kept. */
static struct event *over_limit(void) {
  if (entries > MOST_ENTRIES) return oldest->event;
  struct event *first = NULL;
  int64_t orphaned = 0;
  for (struct pending *entry = held_bytes > ORPHAN_BYTES ? oldest : NULL; entry;
       entry = entry->next)
    for (int64_t i = 0; i < entry->count; i++) {
      const struct memory *memory = entry->holds[i].memory;
      if (memory->references != memory->pending_holds) continue;
      orphaned += memory->size / memory->pending_holds;
      if (!first) first = entry->event;
    }
  return orphaned > ORPHAN_BYTES ? first : NULL;
}

static struct pending *unlink_done(struct pending *done, int64_t patience) {
  for (struct pending **link = &oldest; *link && patience > 0;) {
    struct pending *entry = *link;
    if (!entry->event->backend->is_done(entry->event)) {
      link = &entry->next;
      patience--;
      continue;
    }
    *link = entry->next;
    if (!*link) end = link;
    entries--;
    for (int64_t i = 0; i < entry->count; i++)
      if (--entry->holds[i].memory->pending_holds == 0) held_bytes -= entry->holds[i].memory->size;
    entry->next = done;
    done = entry;
  }
  return done;
}

colxchg_status pending_take_done(bool wait_for_all, struct pending **out, colxchg_error *error) {
  bool interrupted = false;
  lock_acquire();
  struct pending *done = unlink_done(NULL, UNFINISHED_TO_ASK);
  /* Other threads may add entries meanwhile; those are theirs to wait for. */
  for (int64_t rounds = entries; rounds > 0 && oldest && !interrupted; rounds--) {
    struct event *event = event_retain(wait_for_all ? oldest->event : over_limit());
    if (!event) break;
    lock_release();
    interrupted = event->backend->wait(NULL, event, error) == COLXCHG_INTERRUPTED;
    event_release(event);
    lock_acquire();
    done =
        unlink_done(done, wait_for_all || entries > MOST_ENTRIES ? UNFINISHED_TO_ASK : INT64_MAX);
  }
  lock_release();
  *out = done;
  return interrupted ? COLXCHG_INTERRUPTED : COLXCHG_OK;
}

void pending_release(struct pending *done) {
  for (struct pending *next = NULL; done; done = next) {
    next = done->next;
    for (int64_t i = 0; i < done->count; i++) memory_release(done->holds[i].memory);
    event_release(done->event);
    heap_free(done);
  }
}
