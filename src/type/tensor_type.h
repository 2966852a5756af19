/* The mapping between Arrow's types and tensors' dtypes and axes, in both directions. */
#pragma once

#include "core/strided.h"
#include "type/type.h"

enum { LENGTH_OPEN = -1 };

/* An Arrow type, read as a tensor. */
struct tensor_type {
  int depth; /* levels of lists; `levels[depth]` holds the values */
  const struct type *levels[COLXCHG_MAX_DEPTH];
  struct path paths[COLXCHG_MAX_DEPTH];
  int first_axes[COLXCHG_MAX_DEPTH];  /* of each list level */
  int64_t lengths[COLXCHG_MAX_DEPTH]; /* of each level's lists, or LENGTH_OPEN */
  int declared;                       /* the levels whose lengths are set so far */
  int rank;
  /* In memory order. The rows and the open lengths are left for the data to give. */
  int64_t shape[COLXCHG_MAX_RANK];
  int permutation[COLXCHG_MAX_RANK]; /* axis i of the tensor is this axis in memory */
  colxchg_dtype dtype;
  int64_t element_size;
};

/* Refuses a type that has no tensor form, naming the parts that do. */
colxchg_status tensor_type_read(const struct type *type, struct tensor_type *out,
                                colxchg_error *error);

/* Its two steps. The first takes any values, and leaves the dtype zero. */
colxchg_status tensor_type_read_lists(const struct type *type, struct path path,
                                      struct tensor_type *out, colxchg_error *error);
colxchg_status tensor_type_read_values(struct tensor_type *type, colxchg_error *error);

/* The axes of one row of nested fixed-size lists, whatever they hold. Only `rank`, `shape` and
 * `permutation` are set. */
colxchg_status tensor_type_read_row(const struct type *type, struct tensor_type *out,
                                    colxchg_error *error);
/* Whether the elements lie in memory in another order than that of their indices. */
bool tensor_type_is_permuted(const struct tensor_type *type);

/* The Arrow type of a tensor. `order` lists its axes after the first as they lie in memory,
 * outermost first; NULL is row-major. */
colxchg_status tensor_type_write(struct work *work, const struct strided *view, const int *order,
                                 struct type **out);
/* The metadata that tags lists as the rows of that tensor. */
colxchg_status tensor_type_metadata(struct work *work, const struct strided *view, const int *order,
                                    struct text *out);
