/* Runs an operation that knows only the CPU and CUDA on oneAPI columns, by way of the host. With
 * no oneAPI in the call, these functions just run it. */
#pragma once

#include "column/mirror.h"

/* It puts its results on `target`, which is also the device of the options while it is staged. It
 * may be stopped at its first read, and run again. */
typedef colxchg_status stage_function(struct work *work, colxchg_column *column,
                                      colxchg_device target, void *context, colxchg_column **out);

struct stage {
  stage_function *run;
  void *context;
  int result_count;
};

/* The results lie on the column's device, and share with it whatever they would on the CPU. Nothing
 * is fetched, and no runtime is needed, unless the operation reads. */
colxchg_status stage_in_place(struct work *work, struct stage stage, enum mirror_extent extent,
                              colxchg_column *column, colxchg_column **out);
/* The results lie on `target`. The operation reads and shares only what the rows reach. */
colxchg_status stage_to(struct work *work, struct stage stage, colxchg_column *column,
                        colxchg_device target, colxchg_column **out);
/* stage_to, for an operation that writes all of `*into`, which it finds through its context. For
 * oneAPI that is a stand-in on the host while it runs. */
colxchg_status stage_into(struct work *work, struct stage stage, colxchg_column *column,
                          colxchg_column **into, colxchg_column **out);
