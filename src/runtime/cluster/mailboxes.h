// The transport between the processes of one host.
//
// Each device has a mailbox in pinned memory, which the others map through an IPC handle. It holds
// a ring of slots for each of them: the sender's queue fills a slot while the receiver's empties an
// earlier one. So arrays need not be shareable.
//
// A GPU also has a depot in its own memory, with a second set of slots for each neighbour. A
// neighbour that can read it is sent arrays through those, and only the counters are on the host.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "runtime/cluster/topology.h"
#include "runtime/cluster/transport.h"
#include "runtime/ipc/imports.h"

namespace jaxe::cluster {

class Mailboxes final : public Transport {
 public:
  // Makes the mailboxes of `own`, this process's devices in the topology's order.
  Mailboxes(const Topology& topology, int process, std::span<runtime::Device* const> own);

  // What the others need to map them.
  std::string handles() const;
  // Takes the handles of each process.
  void map_neighbours(const std::vector<std::string>& handles);

  std::unique_ptr<Passage> send(End own, const runtime::Message& message) override;
  std::unique_ptr<Passage> receive(End own, const runtime::Message& message) override;
  void say(const Farewell& farewell) override;
  std::optional<Farewell> farewell_of(int process) override;

  // Takes a system call or two.
  bool is_alive(int process) const;
  // Unless `advance` moves something, sleeps until a neighbour does, or for `limit`.
  bool advance_or_sleep(const runtime::Device& device, const std::function<bool()>& advance,
                        std::chrono::microseconds limit);

 private:
  struct Header;
  struct Ring;
  class RingPassage;

  struct Handles {
    ipc::Handle mailbox;
    std::optional<ipc::Handle> depot;
  };

  struct Own {
    runtime::Device* device = nullptr;
    std::shared_ptr<Header> mailbox;
    std::shared_ptr<char> depot;
    Handles handles;
    std::map<int, Header*> neighbours;  // by device id, as this device's queues can reach them
    std::map<int, char*> depots;        // of those neighbours whose memory it can read
  };

  struct Neighbour {
    Digest exporter;
    const Header* mailbox = nullptr;
  };

  // The devices that have a ring in the mailboxes of `process`, in the order of the rings.
  std::vector<int> senders_to(int process) const;
  // The place of `other` among the neighbours of `device`.
  int64_t index_of(int other, int device) const;
  Ring& ring(Header& mailbox, int sender, int receiver) const;
  void open_depot(Own& own) const;
  void map_depot(Own& own, int sender, const ipc::Handle& handle);

  const Topology& topology_;
  const int process_;
  ipc::Imports imports_;
  std::map<int, Own> own_;                   // by device id
  std::map<int, Neighbour> neighbours_;      // by process
  std::map<int, std::vector<int>> senders_;  // by process
};

}  // namespace jaxe::cluster
