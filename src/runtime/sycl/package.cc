#include "runtime/sycl/package.h"

#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/gate.h"
#include "runtime/driver/library.h"

namespace jaxe::runtime::sycl {
namespace {

using sycl_package::Entries;

struct Package {
  std::mutex mutex;
  std::string library;
  std::string versions;
  const Entries* entries = nullptr;
  std::map<const Device*, std::set<void*>> queues;
  Gate gate;
};

// Never destroyed, because executables may outlive static destructors.
Package& package() {
  static auto* const state = new Package;
  return *state;
}

void check(sycl_package::Message failure) {
  if (failure) fail(ErrorCode::kInternal, "jaxe-sycl: ", failure);
}

const Entries& load() {
  const std::lock_guard lock(package().mutex);
  if (package().entries) return *package().entries;
  if (package().library.empty()) {
    fail(ErrorCode::kFailedPrecondition,
         "SYCL queues, oneMKL and oneDNN come with the package jaxe-sycl, which is not installed");
  }
  const Entries* (*find_entries)() = nullptr;
  const Outcome failure = outcome_of(
      [&] { driver::Library(package().library).bind(find_entries, sycl_package::kEntriesSymbol); });
  if (failure) fail(ErrorCode::kFailedPrecondition, "jaxe-sycl does not load: ", failure->what());
  if (find_entries()->version != sycl_package::kVersion) {
    fail(ErrorCode::kFailedPrecondition,
         "jaxe-sycl was built for another version of jaxe: install both from one source");
  }
  return *(package().entries = find_entries());
}

}  // namespace

void set_package(std::string library, std::string versions) {
  const std::lock_guard lock(package().mutex);
  package().library = std::move(library);
  package().versions = std::move(versions);
}

std::string package_versions() {
  const std::lock_guard lock(package().mutex);
  return package().versions;
}

void close_package() {
  if (driver::is_forked_child()) return;
  package().gate.close();
  if (package().entries) package().entries->close();
}

void call_package(const std::function<sycl_package::Message(const Entries&)>& call) {
  const Gate::Visit visit(package().gate);
  if (!visit.is_admitted()) fail(ErrorCode::kCancelled, "the process is exiting");
  const Entries& entries = load();
  if (driver::is_forked_child()) {
    fail(ErrorCode::kFailedPrecondition, "jaxe-sycl cannot be used after fork()");
  }
  check(call(entries));
}

std::shared_ptr<void> wrap(Device& device, driver::Queue& queue) {
  const auto visit = std::make_shared<Gate::Visit>(package().gate);
  void* wrapped = nullptr;
  call_package([&](const Entries& entries) {
    const driver::DeviceInfo& info = device.info();
    if (!info.vendor.starts_with("Intel")) {
      unimplemented("jaxe-sycl serves Intel's drivers only, and not ", info.name);
    }
    const driver::NativeDevice native = device.driver().native();
    const sycl_package::Handles handles{device.native_queue(queue), native.device, native.context};
    return entries.wrap(&handles, &wrapped);
  });
  const std::lock_guard lock(package().mutex);
  package().queues[&device].insert(wrapped);
  return {visit, wrapped};
}

void unwrap_queues(const Device& device) {
  std::unique_lock lock(package().mutex);
  const auto wrapped = package().queues.extract(&device);
  lock.unlock();
  if (!wrapped) return;
  // A closed package has done it already.
  outcome_of([&] {
    call_package([&](const Entries& entries) {
      for (void* queue : wrapped.mapped()) entries.unwrap(queue);
      return nullptr;
    });
  });
}

// Works during close_package() too, which waits for whoever holds the queue.
void wait(void* sycl_queue) { check(load().wait(sycl_queue)); }

}  // namespace jaxe::runtime::sycl
