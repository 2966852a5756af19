/* Streams that read a producer's Arrow stream, or a column's chunks. */
#include <errno.h>
#include <string.h>

#include "arrow/import.h"
#include "arrow/schema.h"
#include "convert/to_arrow.h"
#include "core/interrupt.h"
#include "stream/stream.h"

struct imported {
  colxchg_stream base;
  bool on_device;
  struct ArrowArrayStream plain;
  struct ArrowDeviceArrayStream device;
  /* A batch that could not be imported stays here, to be tried again or released with the stream.
   */
  struct ArrowDeviceArray batch;
  bool failed;
  colxchg_error failure;
};

/* A producer's text lasts only until its next call, and it must get none after a failure. */
static colxchg_status producer_result(struct imported *stream, int code, const char *call,
                                      colxchg_error *error) {
  if (code && !stream->failed) {
    const char *text = NULL;
    if (stream->on_device && stream->device.get_last_error)
      text = stream->device.get_last_error(&stream->device);
    if (!stream->on_device && stream->plain.get_last_error)
      text = stream->plain.get_last_error(&stream->plain);
    if (!text) text = "it gave no message";
    /* A traceback has its cause at the end. */
    enum { HEAD = 400, TAIL = 500 };
    const size_t size = strlen(text), skipped = size > HEAD + TAIL ? size - HEAD - TAIL : 0;
    error_write(&stream->failure, "the stream's producer failed in %s with errno %d: %.*s%s%s",
                call, code, skipped ? HEAD : 0, text, skipped ? " ... " : "",
                skipped ? text + HEAD + skipped : text);
    stream->failed = true;
  }
  return stream->failed ? FAIL(error, COLXCHG_STREAM_FAILED, "%s", stream->failure.message)
                        : COLXCHG_OK;
}

static colxchg_status read_imported(colxchg_stream *base, const colxchg_options *options,
                                    bool background, colxchg_column **out, colxchg_error *error) {
  (void)options;
  struct imported *stream = (struct imported *)base;
  TRY(producer_result(stream, 0, "", error));
  if (!stream->batch.array.release) {
    struct ArrowDeviceArray batch = {.device_type = ARROW_DEVICE_CPU};
    const int code = stream->on_device ? stream->device.get_next(&stream->device, &batch)
                                       : stream->plain.get_next(&stream->plain, &batch.array);
    if (code == EINTR) TRY(interrupt_ask(error));
    TRY(producer_result(stream, code, "get_next", error));
    if (!batch.array.release) return COLXCHG_OK;
    stream->batch = batch;
  }
  if (stream->batch.device_type != base->device_type)
    return FAIL(error, COLXCHG_INVALID,
                "a batch has device_type %d in a stream of device_type %d; fix the producer",
                stream->batch.device_type, base->device_type);
  struct work work;
  TRY(work_begin(&work, NULL, error));
  work.background = background;
  return array_import(&work, base->type, &stream->batch, out);
}

static void close_imported(colxchg_stream *base) {
  struct imported *stream = (struct imported *)base;
  if (stream->batch.array.release) stream->batch.array.release(&stream->batch.array);
  if (stream->on_device)
    stream->device.release(&stream->device);
  else
    stream->plain.release(&stream->plain);
}

static colxchg_status read_type(struct imported *stream, colxchg_error *error) {
  struct ArrowSchema schema = {0};
  const int code = stream->on_device ? stream->device.get_schema(&stream->device, &schema)
                                     : stream->plain.get_schema(&stream->plain, &schema);
  TRY(producer_result(stream, code, "get_schema", error));
  struct work work;
  struct type *type = NULL;
  TRY(work_begin(&work, NULL, error));
  const colxchg_status status = schema_import(&work, &schema, &type);
  if (!status) stream->base.type = type_retain(type);
  if (schema.release) schema.release(&schema);
  return work_end(&work, status);
}

/* Exactly one of the two sources is given. */
static colxchg_status import_stream(struct ArrowArrayStream *plain,
                                    struct ArrowDeviceArrayStream *device, colxchg_stream **out,
                                    colxchg_error *error) {
  REQUIRE(error, out);
  if (plain ? !plain->release : !device->release)
    return FAIL(error, COLXCHG_INVALID,
                "source.release is NULL, so the stream was released or moved; export it again");
  if (plain ? !plain->get_schema || !plain->get_next : !device->get_schema || !device->get_next)
    return FAIL(error, COLXCHG_INVALID, "source.get_schema or source.get_next is NULL; set both");
  colxchg_device place = DEVICE_CPU;
  if (device) TRY(device_check(device->device_type, 0, "source", &place, error));
  struct imported *stream = heap_allocate(sizeof *stream, error);
  if (!stream) return COLXCHG_OUT_OF_MEMORY;
  stream->base =
      (colxchg_stream){.device_type = place.type, .read = read_imported, .close = close_imported};
  stream->on_device = !plain;
  if (plain)
    stream->plain = *plain;
  else
    stream->device = *device;
  const colxchg_status status = read_type(stream, error);
  /* The producer may have changed its struct, so a failure hands the moved one back. */
  if (plain)
    *plain = status ? stream->plain : (struct ArrowArrayStream){0};
  else
    *device = status ? stream->device : (struct ArrowDeviceArrayStream){0};
  if (status)
    heap_free(stream);
  else
    *out = &stream->base;
  return status;
}

colxchg_status colxchg_stream_from_arrow(struct ArrowArrayStream *source, colxchg_stream **out,
                                         colxchg_error *error) {
  REQUIRE(error, source);
  return import_stream(source, NULL, out, error);
}

colxchg_status colxchg_stream_from_arrow_device(struct ArrowDeviceArrayStream *source,
                                                colxchg_stream **out, colxchg_error *error) {
  REQUIRE(error, source);
  return import_stream(NULL, source, out, error);
}

struct chunks {
  colxchg_stream base;
  colxchg_column *column;
  int64_t next;
};

static colxchg_status read_chunk(colxchg_stream *base, const colxchg_options *options,
                                 bool background, colxchg_column **out, colxchg_error *error) {
  (void)options, (void)background;
  struct chunks *stream = (struct chunks *)base;
  if (stream->next == stream->column->chunk_count) return COLXCHG_OK;
  TRY(colxchg_column_chunk(stream->column, stream->next, out, error));
  stream->next++;
  return COLXCHG_OK;
}

static void close_chunks(colxchg_stream *base) {
  colxchg_column_release(((struct chunks *)base)->column);
}

static colxchg_status stream_chunks(struct work *work, colxchg_column *column,
                                    colxchg_stream **out) {
  TRY(work_commit(work, column_to_arrow(work, column, column_target(work, column),
                                        policy_intent(work), &column)));
  struct chunks *stream = heap_allocate(sizeof *stream, work->error);
  if (!stream) return COLXCHG_OUT_OF_MEMORY;
  stream->base = (colxchg_stream){.type = type_retain(column->type),
                                  .device_type = column->device.type,
                                  .read = read_chunk,
                                  .close = close_chunks};
  colxchg_column_retain(stream->column = column);
  *out = &stream->base;
  return COLXCHG_OK;
}

colxchg_status colxchg_stream_from_column(colxchg_column *column, const colxchg_options *options,
                                          colxchg_stream **out, colxchg_error *error) {
  REQUIRE(error, column);
  REQUIRE(error, out);
  struct work work;
  TRY(work_begin(&work, options, error));
  return work_end(&work, stream_chunks(&work, column, out));
}
