/* The sweep, and what it checks after each failure and each run. */
#include "sweep.h"

#include <stdio.h>

#include "device/work.h"
#include "producers.h"

enum { TRANSCRIPT_SIZE = 8192, MOST_FUNCTIONS = 256, NAME_SIZE = 64 };

struct inputs in;
struct outputs out;

static struct outputs before_the_call;
static int64_t failures;
static char run_name[128], transcript[TRANSCRIPT_SIZE];
static char failed_functions[MOST_FUNCTIONS][NAME_SIZE];

#define EXPECT(condition, what)                                                                    \
  if (!(condition)) fail_msg("%s: %s: not %s (%s)", run_name, what, #condition, error.message)

/* The function's place in the list, or the first free one. */
static char *place_of(const char *function) {
  int i = 0;
  while (*failed_functions[i] && strcmp(failed_functions[i], function) != 0) i++;
  return failed_functions[i];
}

bool sweep_has_failed(const char *function) { return *place_of(function); }

void attempt_begin(void) {
  memcpy(&before_the_call, &out, sizeof out);
  *error.message = 0;
  gpu_work_is_queued = false;
  faults_expose(true);
}

bool attempt_end(colxchg_status status, const char *call) {
  faults_expose(false);
  if (status == COLXCHG_OK) return true;
  faults_disarm();
  /* A prefetching thread may have met a fault of its own, which the next call reports. */
  failures++;
  EXPECT(failures <= faults_fired(), call);
  EXPECT(status == faults_status(), call);
  EXPECT(*error.message, call);
  /* The caller may now free its inputs, so work on them must be done, or hold them. A real GPU
   * may have finished it unasked. */
  EXPECT(!gpu_work_is_queued || pending_exists() || !gpu_is_simulated(), call);
  const bool untouched = !memcmp((char *)&before_the_call, (char *)&out, sizeof out);
  EXPECT(untouched, call);
  char function[NAME_SIZE];
  snprintf(function, sizeof function, "%.*s", (int)strcspn(call, "("), call);
  memcpy(place_of(function), function, NAME_SIZE);
  return false;
}

void result_is_text(const char *text) {
  const size_t used = strlen(transcript), room = TRANSCRIPT_SIZE - used;
  assert_true((size_t)snprintf(transcript + used, room, "%s\n", text) < room);
}

colxchg_status refusal(colxchg_status status, colxchg_status expected) {
  EXPECT(status != COLXCHG_OK, "a refusal");
  if (status != expected) return status;
  result_is_text(error.message);
  return COLXCHG_OK;
}

void result_is(colxchg_column *column) {
  char text[1024];
  OK(colxchg_column_describe_type(column, text, sizeof text, &error));
  result_is_text(text);
  OK(colxchg_column_describe_values(column, NULL, text, sizeof text, &error));
  result_is_text(text);
  colxchg_column_release(column);
}

/* As colxchg_trim, but it keeps the idle memory, which a real driver is slow to give again. */
static void finish_queued_work(void) {
  if (!pending_exists()) return;
  struct work work;
  OK(work_begin(&work, NULL, &error));
  OK(work_bind(&work, CUDA, CUDA));
  OK(work_end(&work, work_collect(&work, true)));
}

/* Gives the number of producers' deleters that ran. */
static int run(const struct scenario *scenario, enum fault kind, int64_t nth, bool for_good) {
  snprintf(run_name, sizeof run_name, "%s, with request %d of kind %d failing %s", scenario->name,
           (int)nth, kind, for_good ? "for good" : "once");
  /* Memory that is kept for reuse would hide requests. */
  if (kind == FAULT_DEVICE_MEMORY) OK(colxchg_trim(&error));
  finish_queued_work();
  const int released = releases;
  const int64_t live = colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES);
  memset(&out, 0xa5, sizeof out);
  *transcript = 0;
  failures = 0;
  faults_arm(kind, nth, for_good);
  scenario->run();
  faults_disarm();
  finish_queued_work();
  EXPECT(colxchg_counter(COLXCHG_COUNTER_LIVE_BYTES) == live, "a leak");
  return releases - released;
}

int64_t sweep(const struct scenario *scenario, enum fault kind) {
  static char expected[TRANSCRIPT_SIZE];
  const int deleters = run(scenario, kind, INT64_MAX, false);
  memcpy(expected, transcript, sizeof expected);
  int64_t runs = 0;
  for (int for_good = 0; for_good < 2; for_good++)
    for (int64_t nth = 0;; nth++, runs++) {
      EXPECT(run(scenario, kind, nth, for_good) == deleters, "deleters");
      if (strcmp(transcript, expected) != 0)
        fail_msg("%s gave\n%s\nin place of\n%s", run_name, transcript, expected);
      if (!faults_fired()) break;
    }
  return runs;
}
