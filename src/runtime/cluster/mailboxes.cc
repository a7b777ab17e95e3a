#include "runtime/cluster/mailboxes.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/ipc/exports.h"

namespace jaxe::cluster {
namespace {

constexpr size_t kCacheLine = 64;
// A ring stays in the caches, and a slot is still worth a command to a GPU.
constexpr int64_t kSlotBytes = int64_t{256} << 10;
constexpr uint64_t kSlotCount = 4;
constexpr size_t kLongestReason = 2000;

ipc::Exports& exports() {
  static auto* const state = new ipc::Exports;
  return *state;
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
  alignas(kCacheLine) std::atomic<uint64_t> emptied;
  alignas(kCacheLine) char slots[kSlotCount][kSlotBytes];
};

class Mailboxes::RingPassage final : public Passage {
 public:
  RingPassage(End own, const runtime::Message& message, bool sends, Ring& ring, Header& peer)
      : own_(own), message_(message), sends_(sends), ring_(ring), peer_(peer) {}

  bool advance() override {
    if (is_done()) return false;
    const uint64_t filled = ring_.filled;
    const uint64_t emptied = ring_.emptied;
    if (sends_ ? filled - emptied == kSlotCount : filled == emptied) return false;
    const uint64_t slot = (sends_ ? filled : emptied) % kSlotCount;
    const int64_t size = std::min(kSlotBytes, message_.size - moved_);
    if (sends_) {
      ring_.message_bytes[slot] = message_.size;
      copy(ring_.slots[slot], message_.data + moved_, size);
      ++ring_.filled;
    } else {
      if (ring_.message_bytes[slot] != message_.size) {
        fail_as_mismatched(message_.peer, own_.device.global_id(), message_.size);
      }
      copy(message_.data + moved_, ring_.slots[slot], size);
      ++ring_.emptied;
    }
    peer_.wake_owner();
    moved_ += size;
    return true;
  }

  bool is_done() const override { return moved_ == message_.size; }

 private:
  void copy(char* destination, const char* source, int64_t size) const {
    if (message_.host_can_access) {
      std::memcpy(destination, source, size);
    } else {
      own_.queue.copy(destination, source, size);
      own_.queue.finish();
    }
  }

  const End own_;
  const runtime::Message message_;
  const bool sends_;
  Ring& ring_;
  Header& peer_;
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
    void* base =
        device->driver().allocate_shareable(static_cast<int64_t>(bytes), driver::MemoryKind::kHost);
    if (!base) fail(ErrorCode::kResourceExhausted, "cannot allocate ", bytes, " pinned bytes");
    const std::shared_ptr<void> allocation(base, [driver = device->shared_driver()](void* freed) {
      exports().try_withdraw(freed);
      driver->release(freed);
    });
    Own& entry = own_[device->global_id()];
    entry.device = device;
    // A neighbour that has it mapped may still write to it.
    entry.mailbox.reset(new (base) Header(), [allocation](Header* mailbox) {
      exports().defer_release(mailbox, [&] { return std::shared_ptr<void>(allocation); });
    });
    auto* first_ring = reinterpret_cast<Ring*>(entry.mailbox.get() + 1);
    for (Ring& each : std::span(first_ring, rings)) each.filled = each.emptied = 0;
    entry.handle = exports().add(device->driver(), {static_cast<char*>(base), bytes}, base);
  }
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
    all.append(reinterpret_cast<const char*>(&own.handle), sizeof own.handle);
  }
  return all;
}

void Mailboxes::map_neighbours(const std::vector<std::string>& handles) {
  for (const int id : senders_[process_]) {
    const Member& member = topology_.members[id];
    ipc::Handle handle;
    const std::string& theirs = handles[member.process];
    if (theirs.size() < (member.position + 1) * sizeof handle) {
      fail(ErrorCode::kUnavailable, "process ", member.process, " shares no memory");
    }
    theirs.copy(reinterpret_cast<char*>(&handle), sizeof handle, member.position * sizeof handle);
    for (auto& [own_id, own] : own_) {
      char* mapped = imports_.map(handle, own.device->shared_driver()).data();
      own.neighbours[id] = reinterpret_cast<Header*>(mapped);
      neighbours_[member.process] = {handle.exporter, own.neighbours[id]};
    }
  }
}

Mailboxes::Ring& Mailboxes::ring(Header& mailbox, int sender, int receiver) const {
  const std::vector<int>& senders = senders_.at(topology_.members[receiver].process);
  return reinterpret_cast<Ring*>(&mailbox +
                                 1)[std::ranges::find(senders, sender) - senders.begin()];
}

std::unique_ptr<Passage> Mailboxes::send(End own, const runtime::Message& message) {
  const int id = own.device.global_id();
  Header& peer = *own_.at(id).neighbours.at(message.peer);
  return std::make_unique<RingPassage>(own, message, true, ring(peer, id, message.peer), peer);
}

std::unique_ptr<Passage> Mailboxes::receive(End own, const runtime::Message& message) {
  const int id = own.device.global_id();
  const Own& entry = own_.at(id);
  return std::make_unique<RingPassage>(own, message, false, ring(*entry.mailbox, message.peer, id),
                                       *entry.neighbours.at(message.peer));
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
