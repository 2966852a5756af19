/* The one way to run a program of kernels/: on the host's threads, on a GPU, or across the bus.
 * `device` is where its input lies, which the work must already be allowed to read. */
#pragma once

#include "core/strided.h"
#include "jit/kernel.h"

/* A task, and how each kind of device divides it into blocks. */
struct program {
  struct {
    void (*block)(void *context, int64_t index);
    void *context;
    int64_t blocks;
    int64_t bytes; /* about how many it moves, which decides the number of threads */
  } host;
  struct {
    struct kernel_key kernel;
    void *task;
    int64_t blocks, shared_bytes;
  } gpu;
};

/* On a GPU it is only queued. */
colxchg_status program_run(struct work *work, colxchg_device device, const struct program *program);

/* A member of a task that points to `size` bytes on the host, or is NULL. */
struct program_table {
  const void *member;
  int64_t size;
};

/* Points the members to where the program can reach the bytes. To a GPU they go in one transfer. */
colxchg_status program_upload(struct work *work, colxchg_device device, int count,
                              const struct program_table *tables);
/* Brings back what a program wrote to a table, from its member's value to its place on the host.
 * Blocks. */
colxchg_status program_download(struct work *work, colxchg_device device, void *table,
                                const void *member, int64_t size);
/* Memory in which programs pass values to each other. It lasts until the end of the work. */
colxchg_status program_scratch(struct work *work, colxchg_device device, int64_t size, char **out);

/* Runs the program that makes some rows of an output, from `first_row` on, into `rows`. */
typedef colxchg_status row_maker(void *context, int64_t first_row, const struct strided *rows);

/* Makes every row of a vector or matrix on any device. If the program cannot reach it, the rows are
 * made in windows of bounded size, each moved while the next is made. */
colxchg_status program_fill(struct work *work, colxchg_device device, const struct strided *output,
                            row_maker *make, void *context);
