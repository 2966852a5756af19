/* Calls the plug-in's table as the library does. */
#include "usm.h"

#include "check.h"
#include "device/oneapi_runtime.h"

const uint64_t usm_kinds[] = {COLXCHG_FLAG_USM_DEVICE, COLXCHG_FLAG_USM_SHARED,
                              COLXCHG_FLAG_USM_HOST};
uint64_t producers_usm = COLXCHG_FLAG_USM_DEVICE;

bool usm_exists(void) {
  int32_t count = 0;
  return colxchg_device_count(COLXCHG_DEVICE_ONEAPI, &count, NULL) == COLXCHG_OK;
}

void *usm_allocate(uint64_t kind, size_t size) {
  void *data = NULL;
  OK(oneapi_loaded()->allocate(0, kind, 64, size, &data, &error));
  assert_non_null(data);
  return data;
}

void usm_free(void *data) { oneapi_loaded()->free(0, data); }

void usm_copy_now(void *to, const void *from, size_t size) {
  if (size) OK(oneapi_loaded()->transfer(0, to, from, size, &error));
}
