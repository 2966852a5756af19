/* Takes the place of the CUDA back end in a host-only build. CUDA columns still pass through. */
#include "device/backend.h"

static colxchg_status absent(colxchg_error *error) {
  return FAIL(error, COLXCHG_UNAVAILABLE,
              "this colxchg was built without CUDA; install the CUDA Toolkit 12.8 or newer and "
              "build it again");
}

static colxchg_status count(int32_t *out, colxchg_error *error) {
  (void)out;
  return absent(error);
}

static colxchg_status enter(struct queue *queue, colxchg_device device, colxchg_error *error) {
  (void)queue, (void)device;
  return absent(error);
}

static colxchg_status wait_for(struct queue *queue, struct event *event, colxchg_error *error) {
  (void)queue, (void)event;
  return absent(error);
}

static bool in_use(int32_t id) {
  (void)id;
  return false;
}

const struct backend cuda_backend = {
    .runs_programs = true, .count = count, .in_use = in_use, .enter = enter, .wait = wait_for};

colxchg_status colxchg_nvrtc_version(int32_t *out, colxchg_error *error) {
  (void)out;
  return absent(error);
}

colxchg_status colxchg_nvrtc_add_directory(const char *directory, colxchg_error *error) {
  REQUIRE(error, directory);
  return COLXCHG_OK;
}
