/* The calls into SYCL, which has only a C++ interface. No exception leaves this file. */
#include "device/oneapi_plugin.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <optional>
#include <vector>

#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

namespace {

struct root {
  sycl::device device;
  std::optional<sycl::queue> queue;
};

/* Numbered as dpctl numbers them. Never destroyed, since a deleter may run during exit. */
std::vector<root> &roots() {
  static auto *const all = [] {
    std::vector<root> found;
    for (const sycl::device &device : sycl::device::get_devices())
      if (sycl::default_selector_v(device) >= 0) found.push_back({device, std::nullopt});
    return new std::vector<root>(std::move(found));
  }();
  return *all;
}

/* The call has one name or the other, by the runtime's release. */
template <class Platform>
auto default_context(const Platform &platform, int)
    -> decltype(platform.khr_get_default_context()) {
  return platform.khr_get_default_context();
}
template <class Platform> sycl::context default_context(const Platform &platform, long) {
  return platform.ext_oneapi_get_default_context();
}

/* Without a handler of its own, a queue's asynchronous error ends the process. */
void rethrow(const sycl::exception_list &failures) {
  for (const std::exception_ptr &failure : failures) std::rethrow_exception(failure);
}

sycl::queue &queue_of(int32_t id) {
  static std::mutex mutex;
  const std::lock_guard<std::mutex> lock(mutex);
  root &root = roots().at(id);
  if (!root.queue)
    root.queue.emplace(default_context(root.device.get_platform(), 0), root.device, rethrow);
  return *root.queue;
}

template <class Action>
colxchg_status guarded(const char *what, colxchg_error *error, const Action &action) noexcept {
  const auto fail = [&](const char *cause) {
    if (error)
      std::snprintf(error->message, sizeof error->message, "SYCL failed to %s: %s", what, cause);
    return COLXCHG_DEVICE_FAILED;
  };
  try {
    action();
    return COLXCHG_OK;
  } catch (const std::exception &exception) {
    return fail(exception.what());
  } catch (...) {
    return fail("it gave no reason");
  }
}

colxchg_status count(int32_t *out, colxchg_error *error) {
  return guarded("list its devices", error, [&] { *out = static_cast<int32_t>(roots().size()); });
}

colxchg_status locate(int32_t id, const void *data, uint64_t *kind, int32_t *owner,
                      colxchg_error *error) {
  return guarded("identify a pointer", error, [&] {
    const sycl::context context = queue_of(id).get_context();
    *owner = id;
    switch (sycl::get_pointer_type(data, context)) {
    case sycl::usm::alloc::device: *kind = COLXCHG_FLAG_USM_DEVICE; break;
    case sycl::usm::alloc::shared: *kind = COLXCHG_FLAG_USM_SHARED; break;
    case sycl::usm::alloc::host: *kind = COLXCHG_FLAG_USM_HOST; return;
    default: *kind = 0; return;
    }
    const sycl::device device = sycl::get_pointer_device(data, context);
    if (device == roots()[id].device) return;
    const auto found = std::find_if(roots().begin(), roots().end(),
                                    [&](const root &root) { return root.device == device; });
    *owner = found == roots().end() ? -1 : static_cast<int32_t>(found - roots().begin());
  });
}

colxchg_status allocate(int32_t id, uint64_t kind, size_t alignment, size_t size, void **out,
                        colxchg_error *error) {
  return guarded("allocate USM", error, [&] {
    *out = sycl::aligned_alloc(alignment, size, queue_of(id),
                               kind == COLXCHG_FLAG_USM_HOST     ? sycl::usm::alloc::host
                               : kind == COLXCHG_FLAG_USM_SHARED ? sycl::usm::alloc::shared
                                                                 : sycl::usm::alloc::device);
  });
}

void free_usm(int32_t id, void *data) {
  guarded("free USM", nullptr, [&] { sycl::free(data, queue_of(id)); });
}

colxchg_status transfer(int32_t id, void *to, const void *from, size_t size, colxchg_error *error) {
  return guarded("copy", error, [&] { queue_of(id).memcpy(to, from, size).wait_and_throw(); });
}

/* A foreign queue may have no handler, so its errors are left for its owner to ask for. */
colxchg_status synchronize(void *queue, colxchg_error *error) {
  return guarded("wait for options.stream", error,
                 [&] { static_cast<sycl::queue *>(queue)->wait(); });
}

colxchg_status record(int32_t id, void *queue, void **out, colxchg_error *error) {
  return guarded("record an event", error, [&] {
    sycl::queue &chosen = queue ? *static_cast<sycl::queue *>(queue) : queue_of(id);
    *out = new sycl::event(chosen.ext_oneapi_submit_barrier());
  });
}

colxchg_status wait_for(void *queue, void *event, colxchg_error *error) {
  return guarded("wait for the data", error, [&] {
    sycl::event &awaited = *static_cast<sycl::event *>(event);
    if (queue)
      static_cast<sycl::queue *>(queue)->ext_oneapi_submit_barrier({awaited});
    else
      awaited.wait();
  });
}

void release(void *event) { delete static_cast<sycl::event *>(event); }

} // namespace

extern "C" __attribute__((visibility("default"))) const oneapi_plugin colxchg_oneapi_plugin_1 = {
    count, locate, allocate, free_usm, transfer, synchronize, record, wait_for, release};
