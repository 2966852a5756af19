/* The tests' own way to the CUDA driver, as a producer or a consumer would have. It works on GPU 0,
 * and on host memory without one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <colxchg/colxchg.h>

bool gpu_exists(void);
bool gpu_is_simulated(void);
/* Whether work on different streams can overtake; under compute-sanitizer it cannot. */
bool gpu_streams_race(void);

/* These also serve oneAPI, in the producers' kind of USM. */
void *gpu_allocate(int32_t device_type, size_t size);
void gpu_free(int32_t device_type, void *data);
/* Copies between any memory, after all queued work, and waits. */
void gpu_copy_now(void *to, const void *from, size_t size);
/* The same between the host and memory of this device type, which may be oneAPI. */
void gpu_copy_on(int32_t device_type, void *to, const void *from, size_t size);
void gpu_synchronize(void);

/* A non-blocking stream. */
void *gpu_stream(void);
void gpu_stream_destroy(void *stream);
void gpu_stream_synchronize(void *stream);
/* Holds back what follows on the stream for long enough that the host can overtake it. */
void gpu_stream_delay(void *stream);
void gpu_stream_copy(void *stream, void *to, const void *from, size_t size);
void gpu_stream_wait(void *stream, void *event);
void *gpu_event(void *stream);
void gpu_event_destroy(void *event);

void *gpu_current_context(void);
void gpu_set_context(void *context);
void gpu_capture_begin(void *stream);
/* Ends the capture, which must have stayed valid, and runs the graph. */
void gpu_capture_run(void *stream);
