/* Runs an operation on a column of any device. On one that runs no programs, such as oneAPI, an
 * operation that reads goes by way of the host. */
#pragma once

#include "move/mirror.h"
#include "move/move.h"

/* Where the results go, and whether they may share the column's memory. */
struct destination {
  colxchg_device device;
  enum intent intent;
};

struct operation {
  colxchg_status (*run)(struct work *work, colxchg_column *column, struct destination destination,
                        void *context, colxchg_column **out);
  /* How much `run` may read if its results stay on the column's device. It is asked only where no
   * programs run. NULL stands for one that announces a copy, and then reads the rows. */
  enum reads (*reads)(struct work *work, const colxchg_column *column, enum intent intent,
                      const void *context);
  void *context;
  int result_count;
};

/* The results share with the column whatever they would on the CPU. */
colxchg_status operation_run(struct work *work, struct operation operation, colxchg_column *column,
                             struct destination destination, colxchg_column **out);
/* The same, with the results on the column's device, in whatever kind of memory it has. */
colxchg_status operation_run_in_place(struct work *work, struct operation operation,
                                      colxchg_column *column, colxchg_column **out);
/* For an operation that writes all of `*into`, which it finds through its context. On the way
 * through the host, that is a temporary while it runs. */
colxchg_status operation_run_into(struct work *work, struct operation operation,
                                  colxchg_column *column, colxchg_column **into,
                                  colxchg_column **out);

/* The device that the options name, else the column's; and the copy policy's intent. */
static inline struct destination requested_destination(const struct work *work,
                                                       const colxchg_column *column) {
  return (struct destination){column_target(work, column), policy_intent(work)};
}
