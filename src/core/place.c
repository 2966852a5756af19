/* Device types: their names, and what can reach their memory. */
#include "core/place.h"

#include <stdio.h>

#include "core/integer.h"

static const char *const names[] = {
    [1] = "cpu",           [2] = "cuda",    [3] = "cuda_host", [4] = "opencl",     [7] = "vulkan",
    [8] = "metal",         [9] = "vpi",     [10] = "rocm",     [11] = "rocm_host", [12] = "ext_dev",
    [13] = "cuda_managed", [14] = "oneapi", [15] = "webgpu",   [16] = "hexagon",   [17] = "maia",
    [18] = "trainium",     [19] = "tpu",    [20] = "tpu_host", [21] = "ascend"};

static const char *name_of(int32_t type) {
  return type >= 0 && type < COUNT_OF(names) ? names[type] : NULL;
}

colxchg_status device_check(int32_t type, int64_t id, const char *field, colxchg_device *out,
                            colxchg_error *error) {
  if (!name_of(type))
    return FAIL(
        error, COLXCHG_UNSUPPORTED,
        "%s has the unknown device type %d; use one of DLPack's, such as 1 (CPU) or 2 (CUDA)",
        field, type);
  const bool needs_no_id = type == COLXCHG_DEVICE_CUDA_HOST || type == COLXCHG_DEVICE_CUDA_MANAGED;
  if (type == COLXCHG_DEVICE_CPU || (needs_no_id && id == -1)) id = 0;
  if (id < (type == COLXCHG_DEVICE_CUDA || needs_no_id ? 0 : -1) || id > INT32_MAX)
    return FAIL(error, COLXCHG_INVALID,
                "%s has the device id %" PRId64 "; pass the index of a %s device", field, id,
                name_of(type));
  *out = (colxchg_device){type, (int32_t)id};
  return COLXCHG_OK;
}

struct label device_label(colxchg_device device) {
  struct label label = {"cpu"};
  const char *name = name_of(device.type);
  if (!device_is_cpu(device))
    snprintf(label.text, sizeof label.text, "%s:%d", name ? name : "unknown", device.id);
  return label;
}

bool device_serves_as(colxchg_device device, colxchg_device target) {
  if (device_equal(device, target)) return true;
  if (device.type == COLXCHG_DEVICE_CUDA_HOST)
    return device_is_cpu(target) || target.type == device.type;
  return device.type == COLXCHG_DEVICE_CUDA_MANAGED &&
         (device_is_cpu(target) || target.type == COLXCHG_DEVICE_CUDA ||
          target.type == device.type);
}

bool device_has_handles(colxchg_device device) {
  return device.type == ARROW_DEVICE_OPENCL || device.type == ARROW_DEVICE_VULKAN ||
         device.type == ARROW_DEVICE_METAL || device.type == ARROW_DEVICE_WEBGPU;
}
