/* The stream handle. Each kind of stream puts this struct first in its own. */
#pragma once

#include "column/column.h"

struct colxchg_stream {
  struct type *type;
  int32_t device_type;
  /* Set for a stream with a thread, which it stops. True if the thread is left to release the
   * stream when it can: it is the caller, or the wait for it was interrupted. */
  bool (*defer_release)(colxchg_stream *stream);
  /* Gives a new reference to the next batch, or NULL at the end. `options` are checked. With
   * `background` it is on a thread of ours, and must release nothing of a producer's. */
  colxchg_status (*read)(colxchg_stream *stream, const colxchg_options *options, bool background,
                         colxchg_column **out, colxchg_error *error);
  /* Frees what the kind has added, but not the struct. */
  void (*close)(colxchg_stream *stream);

  /* Batches that were read, but not yet handed out. */
  struct vector backlog;
  int64_t backlog_taken;
  bool ended;
};

/* A new reference to the next batch, where it lies, or NULL at the end. */
colxchg_status stream_take(colxchg_stream *stream, bool background, colxchg_column **out,
                           colxchg_error *error);
/* The same batch, borrowed and left in the stream until stream_drop. */
colxchg_status stream_peek(colxchg_stream *stream, const colxchg_options *options,
                           colxchg_column **out, colxchg_error *error);
void stream_drop(colxchg_stream *stream);

/* Options that outlive their call. They point into this struct, which therefore must not move. */
struct lasting_options {
  colxchg_options options;
  colxchg_allocator allocator;
};

colxchg_status lasting_options_read(const colxchg_options *options, struct lasting_options *out,
                                    colxchg_error *error);
