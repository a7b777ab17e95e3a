// The optional package jaxe-sycl. Its library is loaded when something first needs it, so SYCL
// never enters a process that has no use for it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "jaxe/sycl_package.h"
#include "runtime/core/device.h"

namespace jaxe::runtime::sycl {

// Says where the package is. It must come before any client.
void set_package(std::string library, std::string versions);
// Of the package and its libraries. Empty if it is not installed.
std::string package_versions();

// Waits for the calls in progress and refuses later ones, because SYCL does not survive exit().
void close_package();

// Raises an error that names the package if it is missing, or if `call` returns a message.
void call_package(const std::function<sycl_package::Message(const sycl_package::Entries&)>& call);

// The sycl::queue for a queue of `device`. The package stays open while the result is held. SYCL
// may hold work back from the native queue, so wait() must follow before that is used again.
std::shared_ptr<void> wrap(Device& device, driver::Queue& queue);
void wait(void* sycl_queue);
// Before the device's queues end.
void unwrap_queues(const Device& device);

}  // namespace jaxe::runtime::sycl
