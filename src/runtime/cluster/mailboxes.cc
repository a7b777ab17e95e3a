#include "runtime/cluster/mailboxes.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/log.h"
#include "runtime/core/peers.h"
#include "runtime/ipc/exports.h"

namespace jaxe::cluster {
namespace {

constexpr size_t kCacheLine = 64;
// A ring stays in the caches, and a slot is still worth a command to a GPU.
constexpr int64_t kSlotBytes = int64_t{256} << 10;
constexpr uint64_t kSlotCount = 4;
constexpr int64_t kDepotSlotBytes = int64_t{2} << 20;
constexpr int64_t kDepotRingBytes = kSlotCount * kDepotSlotBytes;
constexpr size_t kLongestReason = 2000;

ipc::Exports& exports() {
  static auto* const state = new ipc::Exports;
  return *state;
}

// A neighbour that has it mapped may still use it after the result is gone.
std::shared_ptr<char> allocate_shared(runtime::Device& device, size_t bytes,
                                      driver::MemoryKind kind) {
  void* base = device.driver().allocate_shareable(static_cast<int64_t>(bytes), kind);
  if (!base) fail(ErrorCode::kResourceExhausted, "cannot allocate ", bytes, " bytes to share");
  const std::shared_ptr<void> allocation(base, [driver = device.shared_driver()](void* freed) {
    exports().try_withdraw(freed);
    driver->release(freed);
  });
  return {static_cast<char*>(base), [allocation](char* freed) {
            exports().defer_release(freed, [&] { return std::shared_ptr<void>(allocation); });
          }};
}

// The rings in pinned memory serve where `work` fails.
void try_for_depot(const runtime::Device& device, const std::function<void()>& work) {
  if (const runtime::Outcome failure = runtime::outcome_of(work)) {
    log_line(LogLevel::kInfo, concat("device ", device.global_id(),
                                     " shares no device memory with a process: ", failure->what()));
  }
}

}  // namespace

// The rings follow it.
struct alignas(kCacheLine) Mailboxes::Header {
  struct Note {
    std::atomic<bool> is_written;
    char reason[kLongestReason];
  };

  void wake_owner() {
    if (is_asleep.load() == 0 || is_asleep.exchange(0) == 0) return;
    syscall(SYS_futex, &is_asleep, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }

  std::atomic<uint32_t> is_asleep;
  alignas(kCacheLine) Note notes[2];  // by Farewell::has_failed
};

struct Mailboxes::Ring {
  alignas(kCacheLine) std::atomic<uint64_t> filled;
  int64_t message_bytes[kSlotCount];
  bool is_in_depot[kSlotCount];
  bool receiver_reads_depot;  // is settled before the first message
  alignas(kCacheLine) std::atomic<uint64_t> emptied;
  alignas(kCacheLine) char slots[kSlotCount][kSlotBytes];
};

class Mailboxes::RingPassage final : public Passage {
 public:
  // `depot` is the pair's slots in the sender's, or null if this end does not use them.
  RingPassage(End own, const runtime::Message& message, bool sends, Ring& ring, Header& peer,
              char* depot)
      : own_(own), message_(message), sends_(sends), ring_(ring), peer_(peer), depot_(depot) {}

  bool advance() override {
    if (is_done()) return false;
    const uint64_t filled = ring_.filled;
    const uint64_t emptied = ring_.emptied;
    if (sends_ ? filled - emptied == kSlotCount : filled == emptied) return false;
    const uint64_t slot = (sends_ ? filled : emptied) % kSlotCount;
    if (sends_) ring_.is_in_depot[slot] = depot_ != nullptr;
    const bool is_in_depot = ring_.is_in_depot[slot];
    char* const place = is_in_depot ? depot_ + slot * kDepotSlotBytes : ring_.slots[slot];
    const int64_t size =
        std::min(is_in_depot ? kDepotSlotBytes : kSlotBytes, message_.size - moved_);
    if (sends_) {
      ring_.message_bytes[slot] = message_.size;
      copy(place, message_.data + moved_, size, is_in_depot);
      ++ring_.filled;
    } else {
      if (ring_.message_bytes[slot] != message_.size) {
        fail_as_mismatched(message_.peer, own_.device.global_id(), message_.size);
      }
      copy(message_.data + moved_, place, size, is_in_depot);
      ++ring_.emptied;
    }
    peer_.wake_owner();
    moved_ += size;
    return true;
  }

  bool is_done() const override { return moved_ == message_.size; }

 private:
  void copy(char* destination, const char* source, int64_t size, bool is_in_depot) const {
    if (message_.host_can_access && !is_in_depot) {
      std::memcpy(destination, source, size);
      return;
    }
    if (is_in_depot && !sends_ && !message_.host_can_access) {
      own_.queue.copy_from(own_.device.driver(), destination, source, size);
    } else {
      own_.queue.copy(destination, source, size);
    }
    own_.queue.finish();
  }

  const End own_;
  const runtime::Message message_;
  const bool sends_;
  Ring& ring_;
  Header& peer_;
  char* const depot_;
  int64_t moved_ = 0;
};

Mailboxes::Mailboxes(const Topology& topology, int process, std::span<runtime::Device* const> own)
    : topology_(topology), process_(process) {
  for (int other = 0; other < std::ssize(topology.processes); ++other) {
    if (topology.share_a_host(process, other)) senders_[other] = senders_to(other);
  }
  const size_t rings = senders_[process].size();
  if (rings == 0) return;
  const size_t bytes = sizeof(Header) + rings * sizeof(Ring);
  for (runtime::Device* device : own) {
    const std::shared_ptr<char> memory = allocate_shared(*device, bytes, driver::MemoryKind::kHost);
    Own& entry = own_[device->global_id()];
    entry.device = device;
    entry.mailbox = {memory, new (memory.get()) Header()};
    auto* first_ring = reinterpret_cast<Ring*>(entry.mailbox.get() + 1);
    for (Ring& each : std::span(first_ring, rings)) {
      each.filled = each.emptied = 0;
      each.receiver_reads_depot = false;
    }
    entry.handles.mailbox = exports().add(device->driver(), {memory.get(), bytes}, memory.get());
    try_for_depot(*device, [&] { open_depot(entry); });
  }
}

void Mailboxes::open_depot(Own& own) const {
  runtime::Device& device = *own.device;
  const std::vector<int>& neighbours = senders_.at(process_);
  const auto is_in_reach = [&](int id) {
    return device.driver().can_reach(topology_.members[id].hardware.node_id);
  };
  if (std::ranges::none_of(neighbours, is_in_reach)) return;
  const size_t bytes = neighbours.size() * kDepotRingBytes;
  const std::shared_ptr<char> depot = allocate_shared(device, bytes, driver::MemoryKind::kDevice);
  static_assert(runtime::kTrialBytes <= kDepotRingBytes);
  device.run_and_wait([&](driver::Queue& queue) { runtime::write_trial(queue, depot.get()); });
  own.handles.depot = exports().add(device.driver(), {depot.get(), bytes}, depot.get());
  own.depot = depot;
}

void Mailboxes::map_depot(Own& own, int sender, const ipc::Handle& handle) {
  runtime::Device& device = *own.device;
  if (!device.driver().can_reach(handle.node_id)) return;
  char* depot = imports_.map(handle, device.shared_driver()).data();
  device.run_and_wait([&](driver::Queue& queue) {
    if (!runtime::passes_trial(device.driver(), queue, device.driver(), depot,
                               concat("device ", sender))) {
      return;
    }
    own.depots[sender] = depot + index_of(device.global_id(), sender) * kDepotRingBytes;
    ring(*own.mailbox, sender, device.global_id()).receiver_reads_depot = true;
  });
}

std::vector<int> Mailboxes::senders_to(int process) const {
  std::vector<int> senders;
  for (const Member& member : topology_.members) {
    if (member.process != process && topology_.share_a_host(member.process, process)) {
      senders.push_back(member.id);
    }
  }
  return senders;
}

std::string Mailboxes::handles() const {
  std::string all;
  for (const auto& [id, own] : own_) {
    all.append(reinterpret_cast<const char*>(&own.handles), sizeof own.handles);
  }
  return all;
}

void Mailboxes::map_neighbours(const std::vector<std::string>& handles) {
  for (const int id : senders_[process_]) {
    const Member& member = topology_.members[id];
    Handles given;
    const std::string& theirs = handles[member.process];
    if (theirs.size() < (member.position + 1) * sizeof given) {
      fail(ErrorCode::kUnavailable, "process ", member.process, " shares no memory");
    }
    theirs.copy(reinterpret_cast<char*>(&given), sizeof given, member.position * sizeof given);
    for (auto& entry : own_) {
      Own& own = entry.second;
      char* mapped = imports_.map(given.mailbox, own.device->shared_driver()).data();
      own.neighbours[id] = reinterpret_cast<Header*>(mapped);
      neighbours_[member.process] = {given.mailbox.exporter, own.neighbours[id]};
      if (given.depot) try_for_depot(*own.device, [&] { map_depot(own, id, *given.depot); });
    }
  }
}

int64_t Mailboxes::index_of(int other, int device) const {
  const std::vector<int>& neighbours = senders_.at(topology_.members[device].process);
  return std::ranges::find(neighbours, other) - neighbours.begin();
}

Mailboxes::Ring& Mailboxes::ring(Header& mailbox, int sender, int receiver) const {
  return reinterpret_cast<Ring*>(&mailbox + 1)[index_of(sender, receiver)];
}

std::unique_ptr<Passage> Mailboxes::send(End own, const runtime::Message& message) {
  const int id = own.device.global_id();
  const Own& entry = own_.at(id);
  Header& peer = *entry.neighbours.at(message.peer);
  Ring& theirs = ring(peer, id, message.peer);
  char* depot = theirs.receiver_reads_depot && !message.host_can_access
                    ? entry.depot.get() + index_of(message.peer, id) * kDepotRingBytes
                    : nullptr;
  return std::make_unique<RingPassage>(own, message, true, theirs, peer, depot);
}

std::unique_ptr<Passage> Mailboxes::receive(End own, const runtime::Message& message) {
  const int id = own.device.global_id();
  const Own& entry = own_.at(id);
  const auto depot = entry.depots.find(message.peer);
  return std::make_unique<RingPassage>(own, message, false, ring(*entry.mailbox, message.peer, id),
                                       *entry.neighbours.at(message.peer),
                                       depot == entry.depots.end() ? nullptr : depot->second);
}

void Mailboxes::say(const Farewell& farewell) {
  for (const auto& [id, own] : own_) {
    Header::Note& note = own.mailbox->notes[farewell.has_failed];
    farewell.reason.copy(note.reason, kLongestReason - 1);
    note.is_written = true;
  }
}

std::optional<Farewell> Mailboxes::farewell_of(int process) {
  for (const bool has_failed : {true, false}) {
    const Header::Note& note = neighbours_.at(process).mailbox->notes[has_failed];
    if (note.is_written) {
      return Farewell{has_failed, {note.reason, strnlen(note.reason, kLongestReason)}};
    }
  }
  return {};
}

bool Mailboxes::is_alive(int process) const {
  return static_cast<bool>(ipc::connect_to(ipc::socket_name(neighbours_.at(process).exporter)));
}

bool Mailboxes::advance_or_sleep(const runtime::Device& device,
                                 const std::function<bool()>& advance,
                                 std::chrono::microseconds limit) {
  std::atomic<uint32_t>& is_asleep = own_.at(device.global_id()).mailbox->is_asleep;
  // A neighbour moves a counter and then reads this, so one of us sees the other.
  is_asleep = 1;
  const bool has_moved = advance();
  if (!has_moved) {
    const timespec time{0, std::chrono::nanoseconds(limit).count()};
    syscall(SYS_futex, &is_asleep, FUTEX_WAIT, 1, &time, nullptr, 0);
  }
  is_asleep = 0;
  return has_moved;
}

}  // namespace jaxe::cluster
