/* Runs many scans at once where the data lies: one launch and one wait for all of them. */
#pragma once

#include "device/work.h"
#include "kernels/scan.h"

struct scanner {
  struct work *work;
  colxchg_device device;
  struct vector tasks, tables, results;
  int64_t blocks;
};

/* The scanner belongs to the work, which must already be allowed to read the data. */
colxchg_status scanner_new(struct work *work, colxchg_device device, struct scanner **out);
/* Copies the task and its table. `ticket` finds its results after the next run. */
colxchg_status scanner_add(struct scanner *scanner, struct scan_task task, const void *table,
                           size_t table_size, int64_t *ticket);
/* Runs the tasks added since the last run. Blocks, unless there are none. */
colxchg_status scanner_run(struct scanner *scanner);

/* The task's own result, followed by those of its keys. Valid until the next scanner_add. */
static inline const struct scan_result *scanner_result(const struct scanner *scanner,
                                                       int64_t ticket) {
  return (const struct scan_result *)scanner->results.items + ticket;
}
