/* What the files that turn a table into a matrix share. */
#pragma once

#include "column/column.h"
#include "copy/host_convert.h"
#include "kernels/matrix.h"
#include "run/program.h"
#include "type/number_type.h"

enum { MATRIX_MOST_COLUMNS = INT32_MAX / 2 };
/* The COLXCHG_ALLOW_ flags that equal LOSS_ bits. */
enum { MATRIX_ALLOWS = 2 * COLXCHG_ALLOW_UNKNOWN - 1 };

/* A column of the table. */
struct matrix_field {
  colxchg_column *whole;
  colxchg_column *leaf; /* the values beneath any lists */
  struct path path;
  int64_t lanes; /* the matrix's columns that it fills */
  int rank;      /* of a row, whose axes are in the order of their indices */
  int64_t *shape;
  int32_t *places;     /* the slot of each from that of its row; NULL if they are in order */
  int64_t first, step; /* the slot of the first row in a chunk of `leaf`, and to the next row */
  /* For each chunk, NULL, or its lists if they have gaps or nulls; then its leaf is whole. */
  const struct list_level **levels;
  int32_t depth;
  bool is_unmeasured; /* all its lists are null, so only `whole` and `path` hold */
};

/* Whether its children are the columns, or it is a single column itself. */
bool matrix_is_table(const colxchg_column *column);
/* Finds the values of a column of an Arrow table. Blocks to measure lists. */
colxchg_status matrix_field_of_table(struct work *work, colxchg_column *table,
                                     const struct path *root, int64_t index,
                                     struct matrix_field *out);
/* Sets the shape and the lanes of a row with these axes. */
colxchg_status matrix_place_lanes(struct work *work, int rank, const int64_t *shape,
                                  const int64_t *strides, struct matrix_field *field);
/* Whether a tensor is better read where it lies than through a dense copy, and can be. */
bool matrix_reads_strides(const colxchg_column *tensor);
/* Such a tensor, as the table's only column. */
colxchg_status matrix_field_of_tensor(struct work *work, colxchg_column *tensor,
                                      struct matrix_field *out);

enum { READING_RANK = 8 };

/* How an encoder reads a column, whatever type holds its values. */
struct matrix_reading {
  int32_t role; /* a COLXCHG_VALUES_ */
  int32_t rank;
  int64_t shape[READING_RANK]; /* of a row, or of an item of lists */
  bool nan_is_null, has_fill, has_codes, has_terms;
  uint64_t fill;
  int32_t time_unit; /* a COLXCHG_UNIT_, or 0 */
  int64_t rule;      /* its first among the plan's */
};

struct matrix_plan {
  struct work *work;
  colxchg_device device; /* the table's */
  colxchg_dtype dtype;
  uint32_t allow;
  bool nan_is_null;
  bool is_mask;
  bool is_tensor; /* the table was one, so its columns have no names */
  bool is_raw;    /* the values keep their bytes, whatever their dtype, as unsigned integers */
  const struct path *root; /* NULL, or where the table lies among lists, whose items it is */
  /* An encoder has one for each field, and its rules lie where the program reaches them. */
  const struct matrix_reading *readings;
  const struct matrix_rule *rules;
  bool is_learning;     /* the rules may still change */
  bool has_slow_source; /* an encoder's, which is read a cell at a time */
  bool may_fault;
  int64_t fault; /* where the task's lies on the host */
  struct matrix_field *fields;
  struct matrix_source *sources;
  struct matrix_task task; /* its tables are on the host, and its output is not set */
};

/* Describes the chosen columns of an Arrow table, or a tensor whose strides it reads. The plan's
 * fields up to `root`, and its target, are set. */
colxchg_status matrix_plan_table(struct matrix_plan *plan, colxchg_column *table,
                                 const colxchg_matrix_options *options);
/* Its steps. The first allocates the tables, with room for a dictionary of each source of an
 * encoder; the caller sets the `starts`. The last counts the fields' lanes. */
colxchg_status matrix_plan_open(struct matrix_plan *plan, int64_t fields, int64_t chunks,
                                int64_t **out_starts);
colxchg_status matrix_plan_close(struct matrix_plan *plan);
/* Sets a source's kind and width from the type of its values. False if they are not numbers. */
bool matrix_read_numbers(const struct type *type, bool nan_is_null, struct matrix_source *out);
/* Points a source, whose kind is set, to a chunk. */
void matrix_point_at(const struct type *type, const struct array *array,
                     struct matrix_source *source);
/* The same for a chunk of a field's leaf. */
void matrix_point_at_field(const struct matrix_field *field, int64_t chunk,
                           struct matrix_source *source);
/* The LOSS_ bits that some value of the source could have without a rule, nulls aside. */
uint32_t matrix_possible_loss(const struct matrix_source *source, int32_t target);
bool matrix_may_be_null(const struct matrix_source *source);
/* Whether the column has rows or the null type, and its counts show only nulls. */
bool matrix_is_all_null(const colxchg_column *column);
colxchg_status matrix_refuse_type(const struct matrix_plan *plan, const struct path *path,
                                  const struct type *type);
/* The error for what a cell of a field lost, as LOSS_ bits. */
colxchg_status matrix_refuse_cell(const struct matrix_plan *plan, int32_t field, int64_t row,
                                  int64_t loss);
/* Whether a view may overlap some bytes of a buffer; what the plan reads; or an array's own bitmap,
 * values, offsets or sizes. */
bool matrix_overlaps(const struct strided *matrix, const void *buffer, int64_t begin, int64_t end);
bool matrix_overlaps_table(const struct matrix_plan *plan, const struct strided *matrix);
bool matrix_overlaps_node(const struct strided *matrix, const struct type *type,
                          const struct array *array);
/* Writes the matrix, wherever it lies, and may reshape that view. */
colxchg_status matrix_run(struct matrix_plan *plan, struct strided *matrix);
/* Then gives its fault as in the task, or INT64_MAX. Blocks if there can be one. */
colxchg_status matrix_find_fault(const struct matrix_plan *plan, int64_t *out);
/* The same as an error. */
colxchg_status matrix_check(const struct matrix_plan *plan);

/* Writes the matrix by the copy engine instead, if the table is one tensor or one column of plain
 * vectors. It leaves `out_done` false for any other, and for a loss, which the plan names better.
 * `terms` equal the field's rules, or are NULL. */
colxchg_status matrix_cast(const struct matrix_plan *plan, const struct strided *matrix,
                           const colxchg_cast_options *terms, bool *out_done);
/* colxchg_to_matrix inside a work. The plan has only its work, and says afterwards what the fields
 * were. */
colxchg_status matrix_make(struct matrix_plan *plan, colxchg_column *table,
                           const colxchg_matrix_options *choices, colxchg_device target,
                           colxchg_column **out);

/* The parts of a task that the host's threads take: so many rows of one band of columns. */
struct matrix_shares {
  const struct matrix_task *task;
  int64_t rows, bands;
};

/* Sets the host's half of the program, which then borrows `shares`. */
void matrix_divide_for_host(const struct matrix_task *task, struct matrix_shares *shares,
                            struct program *program);

/* A tile of such runs must fit the cache and the stack. */
enum { MATRIX_RUN = HOST_CONVERT_RUN };
/* Converts up to MATRIX_RUN cells side by side, by vectors. False if they need the plain loop. */
bool matrix_convert_run(const struct matrix_source *source, int64_t slot, int32_t count,
                        int32_t target, uint8_t *to);
/* The same for a source whose rule gives codes. Returns the losses, or at least the refused ones.
 */
uint32_t matrix_code_run(const struct matrix_source *source, int64_t slot, int32_t count,
                         int32_t target, uint8_t *to);

/* Lookups are prefetched so many at a time. */
enum { MATRIX_WORDS = 64 };

struct matrix_words {
  struct word words[MATRIX_WORDS];
  uint64_t hashes[MATRIX_WORDS];
  uint32_t losses[MATRIX_WORDS]; /* a cell that has one has no word */
};

/* The keys of up to MATRIX_WORDS cells, whose slots in the table it prefetches. */
void matrix_read_words(const struct matrix_source *source, int64_t slot, int64_t step,
                       int32_t count, const struct vocabulary_table *table,
                       struct matrix_words *out);
/* Makes up to MATRIX_RUN cells of a column side by side, from `row` on, all in one chunk. */
void matrix_make_run(const struct matrix_task *task, int64_t chunk, int32_t column, int64_t row,
                     int32_t count, uint8_t *to);

/* The distinct dictionaries of a column's chunks. */
struct dictionaries {
  colxchg_column *values; /* a chunk for each */
  int64_t *of_chunk;
};

enum { CODE_NULL = -1, CODE_UNKNOWN = -2 };

/* Reads nothing. */
colxchg_status dictionaries_find(struct work *work, const colxchg_column *column,
                                 const struct path *path, struct dictionaries *out);
/* Puts a column on the CPU, and validates it. */
colxchg_status dictionaries_fetch(struct work *work, const struct path *path,
                                  colxchg_column **column);
/* The code of each of their values, end to end: by first appearance, or its place in `given`. */
colxchg_status dictionaries_code(struct work *work, const struct dictionaries *dictionaries,
                                 colxchg_column *given, const struct path *path, int64_t **out);
