/* Finds the operations for a device. */
#include "device/backend.h"

const struct backend *backend_of(colxchg_device device) {
  if (device_is_cpu(device)) return &host_backend;
  if (device_is_oneapi(device)) return &oneapi_backend;
  return device_is_cuda(device) ? &cuda_backend : NULL;
}

bool device_needs_host(colxchg_device device) {
  const struct backend *backend = backend_of(device);
  return backend && !backend->runs_programs;
}

colxchg_status backend_require(colxchg_device device, const struct backend **out,
                               colxchg_error *error) {
  *out = backend_of(device);
  if (*out) return COLXCHG_OK;
  return FAIL(error, COLXCHG_UNSUPPORTED,
              "this needs to read, write or wait for memory on %s, which colxchg only passes "
              "through; move the data to the CPU or to CUDA with its own library",
              device_label(device).text);
}

colxchg_status colxchg_device_count(int32_t type, int32_t *out, colxchg_error *error) {
  REQUIRE(error, out);
  colxchg_device device;
  const struct backend *backend = NULL;
  TRY(device_check(type, 0, "type", &device, error));
  TRY(backend_require(device, &backend, error));
  return backend->count(out, error);
}
