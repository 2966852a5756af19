/* Its objects live as long as the process. */
#include "producer.h"

#include <atomic>
#include <chrono>
#include <deque>
#include <thread>

#include <sycl/properties/all_properties.hpp>
#include <sycl/queue.hpp>
#include <sycl/usm.hpp>

namespace {

std::atomic<bool> gate_is_open;

template <class Object> Object *keep(const Object &object) {
  static auto *const kept = new std::deque<Object>;
  return &kept->emplace_back(object);
}

sycl::device first_device() { return sycl::device::get_devices().at(0); }

} // namespace

/* A queue that is given no context takes the default one. */
void *producer_queue() {
  return keep(sycl::queue(first_device(), sycl::property::queue::in_order()));
}

void *producer_allocate(producer_memory memory, size_t size) {
  sycl::device device = first_device();
  if (memory == PRODUCER_SUB_DEVICE) {
    if (device.get_info<sycl::info::device::partition_max_sub_devices>() < 2) return nullptr;
    device = device.create_sub_devices<sycl::info::partition_property::partition_equally>(1).at(0);
  }
  const sycl::queue &queue =
      *keep(memory == PRODUCER_PRIVATE_CONTEXT || memory == PRODUCER_SUB_DEVICE
                ? sycl::queue(sycl::context(device), device)
                : sycl::queue(device));
  return sycl::malloc(size, queue,
                      memory == PRODUCER_HOST     ? sycl::usm::alloc::host
                      : memory == PRODUCER_SHARED ? sycl::usm::alloc::shared
                                                  : sycl::usm::alloc::device);
}

void *producer_copy(void *queue, void *to, const void *from, size_t size) {
  return keep(static_cast<sycl::queue *>(queue)->memcpy(to, from, size));
}

void *producer_copy_after_gate(void *queue, void *to, const void *from, size_t size) {
  gate_is_open = false;
  static_cast<sycl::queue *>(queue)->submit([](sycl::handler &handler) {
    handler.host_task([] {
      while (!gate_is_open) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  });
  return producer_copy(queue, to, from, size);
}

void producer_open_gate(int milliseconds) {
  std::thread([milliseconds] {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    gate_is_open = true;
  }).detach();
}

bool producer_is_done(void *event) {
  return static_cast<sycl::event *>(event)
             ->get_info<sycl::info::event::command_execution_status>() ==
         sycl::info::event_command_status::complete;
}

void producer_wait(void *event) { static_cast<sycl::event *>(event)->wait(); }
