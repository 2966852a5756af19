/* The table of operations that each kind of device provides. */
#pragma once

#include "core/heap.h"
#include "core/place.h"
#include "device/compilation.h"

/* Every block is aligned to this, and its size is padded to it. */
enum { BLOCK_ALIGNMENT = 64, MAX_GPUS = 64 };

enum { RECLAIM_ALL = 0, RECLAIM_MANY = INT32_MAX };

struct backend;

/* A stream of one device, for the length of a call. */
struct queue {
  const struct backend *backend;
  int32_t id;
  int32_t architecture, multiprocessors;
  void *stream;
  uint64_t usm_kind; /* on oneAPI, the COLXCHG_FLAG_USM_ of new blocks; 0 is device USM */
  /* What `leave` restores. */
  void *callers_context;
  bool switched, guarded;
  int capture_mode;
};

/* A point in a stream. It is recorded once. */
struct event {
  reference_count references;
  const struct backend *backend; /* NULL on a device that only passes through */
  void *slot;                    /* what Arrow calls sync_event: the handle's address */
  void *handle;                  /* NULL if a producer owns it */
  int32_t id;
  struct event *next_unused;
};

/* The shape of a kernel launch. */
struct grid {
  uint32_t blocks, threads, shared_bytes;
};

struct block {
  void *data;
  int64_t size;
  int32_t type, id;
  bool is_exposed; /* as its memory was, once that is freed */
  struct block *next;
  struct block *under; /* while it is idle, the next idle block of its type and size */
};

/* What a back end cannot do is NULL. The host needs no queue, and so has only `count`, `allocate`
 * and `free`. oneAPI queues no work, and so lacks what deals with kernels, with unfinished work,
 * with contexts and with streams of our own. */
struct backend {
  /* Whether the programs of kernels/ run on its memory: on the host's threads, or by `launch`. */
  bool runs_programs;
  colxchg_status (*count)(int32_t *out, colxchg_error *error);
  colxchg_status (*allocate)(struct queue *queue, int32_t type, int64_t size, struct block **out,
                             colxchg_error *error);
  /* Runs in deleters, so it must not call the CUDA driver. */
  void (*free)(struct block *block);
  /* On oneAPI, the COLXCHG_FLAG_USM_ of a pointer. One that is not the device's is an error. */
  colxchg_status (*locate)(struct queue *queue, const void *data, uint64_t *out,
                           colxchg_error *error);
  /* Once many freed blocks, or `most_parked` bytes of them, may still have readers, waits for
   * those, so that they can be reused. RECLAIM_ALL also returns every unused block to the driver.
   */
  colxchg_status (*reclaim)(struct queue *queue, int64_t most_parked, colxchg_error *error);
  /* Whether the host may touch managed memory while a kernel runs. */
  bool (*shares_managed)(void);
  /* Whether the library has used this device. */
  bool (*in_use)(int32_t id);

  /* Makes the device current. `leave` undoes that and `guard`. */
  colxchg_status (*enter)(struct queue *queue, colxchg_device device, colxchg_error *error);
  /* Refuses a stream under capture, and keeps what follows from breaking the captures of others. */
  colxchg_status (*guard)(struct queue *queue, colxchg_error *error);
  void (*leave)(struct queue *queue);

  colxchg_status (*transfer)(struct queue *queue, void *to, const void *from, int64_t size,
                             colxchg_error *error);
  /* The same between two GPUs, of which the queue's is one. */
  colxchg_status (*transfer_peer)(struct queue *queue, void *to, int32_t to_id, const void *from,
                                  int32_t from_id, int64_t size, colxchg_error *error);
  colxchg_status (*synchronize)(struct queue *queue, colxchg_error *error);
  /* Loads the compiler that best suits an architecture, which needs no device. */
  colxchg_status (*choose_compiler)(int32_t architecture, struct compiler *out,
                                    colxchg_error *error);
  /* The caller frees the result. */
  colxchg_status (*compile)(const struct compilation *compilation, struct machine_code *out,
                            colxchg_error *error);
  /* Gives the function `name` of code that was compiled for the queue's architecture. */
  colxchg_status (*load)(const void *code, const char *name, void **out, colxchg_error *error);
  colxchg_status (*launch)(struct queue *queue, void *function, struct grid grid, void **parameters,
                           colxchg_error *error);
  colxchg_status (*stream_create)(void **out, colxchg_error *error);
  void (*stream_destroy)(void *stream);

  colxchg_status (*record)(struct queue *queue, struct event **out, colxchg_error *error);
  /* Makes the queue wait, or the host if `queue` is NULL. */
  colxchg_status (*wait)(struct queue *queue, struct event *event, colxchg_error *error);
  bool (*is_done)(struct event *event);
  /* Takes back a recorded event. Like `free`, it must not call the CUDA driver. */
  void (*recycle)(struct event *event);
};

extern const struct backend host_backend, cuda_backend, oneapi_backend;

/* Frees the blocks that the host keeps for reuse, and says whether there were any. */
bool host_trim(void);

/* NULL for a device that only passes through. */
const struct backend *backend_of(colxchg_device device);
/* Whether the library can copy this device's memory, but must compute on it by way of the host. */
bool device_needs_host(colxchg_device device);
/* backend_of, but a device that only passes through is an error that names it. */
colxchg_status backend_require(colxchg_device device, const struct backend **out,
                               colxchg_error *error);
