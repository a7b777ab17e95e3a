#include "runtime/ipc/imports.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "runtime/core/memory_pool.h"
#include "runtime/ipc/channel.h"

namespace jaxe::ipc {
namespace {

// Each keeps its exporter's pages from returning to the system.
constexpr int kMaxUnusedMappings = 16;

}  // namespace

struct Imports::Mapping {
  Mapping(std::shared_ptr<driver::Device> importer, const Digest& name, Grant grant, File received)
      : device(std::move(importer)), secret(name), file(std::move(received)) {
    if (grant.is_on_cpu != device->info().is_cpu) {
      invalid("memory cannot be shared between the CPU device and a GPU");
    }
    grant.allocation.descriptor = file.get();
    base = static_cast<char*>(device->import_memory(grant.allocation));
    block = {base + grant.offset, grant.size};
  }
  ~Mapping() { device->release(base); }

  std::shared_ptr<driver::Device> device;
  Digest secret;
  File file;
  char* base = nullptr;
  std::span<char> block;
};

// The claim on the memory.
struct Imports::Lease {
  // A forked child shares the connection, and must not end it.
  ~Lease() {
    if (process == getpid()) hang_up(connection);
  }

  std::shared_ptr<Mapping> mapping;
  File connection;
  pid_t process = getpid();
};

std::span<char> Imports::map(const Handle& handle, const std::shared_ptr<driver::Device>& device) {
  std::shared_ptr<Lease> lease;
  std::unique_lock lock(mutex_);
  if (const auto entry = entry_of(handle, *device); entry != entries_.end()) {
    lease = entry->lease.lock();
  }
  lock.unlock();
  if (!lease) lease = request(handle, device);
  const std::span<char> block = lease->mapping->block;
  if (handle.offset >= block.size()) invalid("the handle points outside its memory");

  lock.lock();
  const auto known = entry_at(block.data());
  if (known == entries_.end()) {
    entries_.push_front({lease->mapping});
  } else {
    entries_.splice(entries_.begin(), entries_, known);
  }
  entries_.front().lease = lease;
  entries_.front().uses.push_back(lease);
  int unused = 0;
  entries_.remove_if([&](const Entry& entry) {
    return entry.uses.empty() && entry.lease.expired() && ++unused > kMaxUnusedMappings;
  });
  return block.subspan(handle.offset);
}

std::shared_ptr<Imports::Lease> Imports::request(const Handle& handle,
                                                 const std::shared_ptr<driver::Device>& device) {
  auto lease = std::make_shared<Lease>();
  lease->connection = connect_to(socket_name(handle.exporter));
  Grant grant;
  File file;
  const bool granted = lease->connection &&
                       send_message(lease->connection, &handle.secret, sizeof handle.secret) &&
                       receive_message(lease->connection, &grant, sizeof grant, &file);
  std::unique_lock lock(mutex_);
  const auto cached = entry_of(handle, *device);
  if (!granted) {
    if (cached != entries_.end() && cached->uses.empty()) entries_.erase(cached);
    fail(ErrorCode::kNotFound, "the handle is stale: ",
         lease->connection ? "its memory has been freed or donated"
                           : "its process has ended, or is on another machine");
  }
  if (cached != entries_.end()) lease->mapping = cached->mapping;
  lock.unlock();
  if (!lease->mapping) {
    lease->mapping = std::make_shared<Mapping>(device, handle.secret, grant, std::move(file));
  }
  return lease;
}

void Imports::unmap(const void* pointer) {
  std::shared_ptr<Lease> ended;  // after the lock: it waits for the exporter
  const std::lock_guard lock(mutex_);
  const auto entry = entry_at(pointer);
  if (entry == entries_.end() || entry->uses.empty()) invalid("the memory is not mapped");
  ended = std::move(entry->uses.back());
  entry->uses.pop_back();
}

void Imports::unmap_all() {
  Entries ended;
  const std::lock_guard lock(mutex_);
  ended.swap(entries_);
}

std::shared_ptr<void> Imports::hold(const void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto entry = entry_at(pointer);
  return entry == entries_.end() || entry->uses.empty() ? nullptr : entry->uses.back();
}

std::span<char> Imports::find(const void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto entry = entry_at(pointer);
  return entry == entries_.end() ? std::span<char>() : entry->mapping->block;
}

Imports::Entries::iterator Imports::entry_of(const Handle& handle, const driver::Device& device) {
  return std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.mapping->secret == handle.secret && entry.mapping->device.get() == &device;
  });
}

Imports::Entries::iterator Imports::entry_at(const void* pointer) {
  return std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return runtime::is_inside(pointer, entry.mapping->block);
  });
}

}  // namespace jaxe::ipc
