#include "workers.h"

_Thread_local colxchg_error cause;
colxchg_device place;
pthread_barrier_t starting_line;

void run_threads(void *(*run)(void *), struct worker *workers) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&starting_line, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) MUST(pthread_create(&threads[i], NULL, run, &workers[i]) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  pthread_barrier_destroy(&starting_line);
}

void expect_rising(struct worker *worker, colxchg_column *column, int first, int count) {
  struct ArrowArray array;
  WORKS(colxchg_to_arrow(column, ON_ITS_STREAM(), NULL, &array, &cause));
  colxchg_column_release(column);
  const struct ArrowArray *leaf = &array;
  while (leaf->n_children) leaf = leaf->children[0];
  MUST(array.length == count);
  for (int i = 0; i < count; i++)
    MUST(((const int32_t *)leaf->buffers[1])[leaf->offset + i] == first + i);
  array.release(&array);
}

colxchg_status open_table(void *table, int64_t block, colxchg_stream **out,
                          colxchg_error *error_there) {
  (void)block;
  return colxchg_stream_from_column(table, NULL, out, error_there);
}
