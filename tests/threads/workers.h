/* Threads that start together, and the checks that they can make. */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "producers.h"

enum { THREADS = 8, ROWS = 64 };

/* CMocka's assertions jump, which only its own thread may do. */
extern _Thread_local colxchg_error cause;
#define MUST(condition)                                                                            \
  do {                                                                                             \
    if (condition) break;                                                                          \
    fprintf(stderr, "line %d: not %s (%s)\n", __LINE__, #condition, cause.message);                \
    abort();                                                                                       \
  } while (0)
#define WORKS(call) MUST((call) == COLXCHG_OK)

extern colxchg_device place;
extern pthread_barrier_t starting_line;

struct worker {
  int index;
  /* Its own references to columns that all share. Rows count from 0 in each. */
  colxchg_column *tensor, *table, *target;
  void *stream;
};

#define ON_ITS_STREAM(...) OPTIONS(.stream = worker->stream, __VA_ARGS__)

/* Each must first wait at `starting_line`. */
void run_threads(void *(*run)(void *), struct worker *workers);
/* Releases a column of `count` int32, which must rise by one from `first`. */
void expect_rising(struct worker *worker, colxchg_column *column, int first, int count);
/* As colxchg_source's `open`, for blocks that are each the whole table. */
colxchg_status open_table(void *table, int64_t block, colxchg_stream **out,
                          colxchg_error *error_there);
