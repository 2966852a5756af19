/* Takes the place of the kernels in a host-only build, where no work can be bound to a GPU. */
#include "jit/kernel.h"

static colxchg_status absent(colxchg_error *error) {
  int32_t count = 0;
  return cuda_backend.count(&count, error);
}

colxchg_status kernel_prepare(struct work *work, const struct kernel_key *key) {
  (void)key;
  return absent(work->error);
}

colxchg_status kernel_launch(struct work *work, const struct kernel_key *key, int64_t blocks,
                             int64_t shared_bytes, void **parameters) {
  (void)key, (void)blocks, (void)shared_bytes, (void)parameters;
  return absent(work->error);
}

colxchg_status kernel_prepare_source(struct work *work, const struct kernel_key *key,
                                     const char *source) {
  (void)source;
  return kernel_prepare(work, key);
}

colxchg_status kernel_launch_source(struct work *work, const struct kernel_key *key,
                                    const char *source, int64_t blocks, int64_t shared_bytes,
                                    void **parameters) {
  (void)source;
  return kernel_launch(work, key, blocks, shared_bytes, parameters);
}

colxchg_status colxchg_nvrtc_version(int32_t *out, colxchg_error *error) {
  (void)out;
  return absent(error);
}

colxchg_status colxchg_nvrtc_add_directory(const char *directory, colxchg_error *error) {
  REQUIRE(error, directory);
  return COLXCHG_OK;
}
