#include "runtime/ipc/exports.h"

#include <poll.h>
#include <sys/random.h>

#include <list>
#include <thread>
#include <vector>

#include "base/error.h"

namespace jaxe::ipc {
namespace {

// When a connection cannot be accepted, for want of descriptors say, it stays ready.
constexpr std::chrono::milliseconds kPauseAfterRefusal{1};

Digest random_bits() {
  Digest bits;
  if (getrandom(&bits, sizeof bits, 0) != sizeof bits) {
    fail(ErrorCode::kUnavailable, "the system gives no random bytes");
  }
  return bits;
}

}  // namespace

Handle Exports::add(driver::Device& device, std::span<char> block, const void* pointer) {
  char* base = static_cast<char*>(device.find_allocation(block.data()).value().base);
  const Grant grant{device.export_memory(base), device.info().is_cpu,
                    static_cast<uint64_t>(block.data() - base), block.size()};
  const std::lock_guard lock(mutex_);
  if (!is_serving_) {
    name_ = random_bits();
    std::thread([this, listener = listen_at(socket_name(name_))] { serve(listener); }).detach();
    is_serving_ = true;
  }
  Entry& entry = entries_[block.data()];
  if (entry.released) invalid("the memory to export has been freed");
  if (!valid_secrets_.contains(entry.secret.hex())) {
    entry.secret = random_bits();
    entry.grant = grant;
    valid_secrets_[entry.secret.hex()] = block.data();
  }
  Handle handle{.exporter = name_,
                .secret = entry.secret,
                .offset = static_cast<uint64_t>(static_cast<const char*>(pointer) - block.data()),
                .node_id = device.info().node_id};
  handle.checksum = handle.expected_checksum();
  return handle;
}

bool Exports::defer_release(const void* block, const std::function<std::shared_ptr<void>()>& take) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(block);
  if (entry == entries_.end()) return false;
  valid_secrets_.erase(entry->second.secret.hex());
  const bool is_mapped = entry->second.importers > 0;
  if (is_mapped) {
    entry->second.released = take();
  } else {
    entries_.erase(entry);
  }
  return is_mapped;
}

bool Exports::try_withdraw(const void* block) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(block);
  if (entry == entries_.end()) return true;
  if (entry->second.importers > 0) return false;
  valid_secrets_.erase(entry->second.secret.hex());
  entries_.erase(entry);
  return true;
}

void Exports::withdraw_all() {
  const std::lock_guard lock(mutex_);
  valid_secrets_.clear();
}

void Exports::serve(const File& listener) {
  std::list<Connection> connections;
  for (;;) {
    std::vector<pollfd> watched{{listener.get(), POLLIN}};
    for (const Connection& each : connections) watched.push_back({each.socket.get(), POLLIN});
    if (poll(watched.data(), watched.size(), -1) <= 0) continue;
    auto next = connections.begin();
    for (const pollfd& state : std::span(watched).subspan(1)) {
      const auto connection = next++;
      if (state.revents != 0 && !answer(*connection)) connections.erase(connection);
    }
    if (watched.front().revents == 0) continue;
    if (File socket = accept_own_user(listener)) {
      connections.push_back({std::move(socket)});
    } else {
      std::this_thread::sleep_for(kPauseAfterRefusal);
    }
  }
}

bool Exports::answer(Connection& connection) {
  if (connection.block) {
    let_go(connection.block);
    return false;
  }
  Digest secret;
  if (!receive_message(connection.socket, &secret, sizeof secret)) return false;
  const std::lock_guard lock(mutex_);
  const auto valid = valid_secrets_.find(secret.hex());
  if (valid == valid_secrets_.end()) return false;
  Entry& entry = entries_.at(valid->second);
  const Grant& grant = entry.grant;
  if (!send_message(connection.socket, &grant, sizeof grant, grant.allocation.descriptor)) {
    return false;
  }
  ++entry.importers;
  connection.block = valid->second;
  return true;
}

void Exports::let_go(const void* block) {
  std::shared_ptr<void> released;  // after the lock: freeing it comes back here
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_.at(block);
  if (--entry.importers == 0) released.swap(entry.released);
}

}  // namespace jaxe::ipc
