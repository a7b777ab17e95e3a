// The transport between hosts. A message goes in pieces, straight from its memory where the library
// can reach that, and otherwise through pinned memory, one piece being copied while another
// travels.
#pragma once

#include <map>

#include "runtime/cluster/mpi.h"
#include "runtime/cluster/topology.h"
#include "runtime/cluster/transport.h"

namespace jaxe::cluster {

class MpiTransport final : public Transport {
 public:
  // Returns when all processes have made theirs.
  MpiTransport(const Topology& topology, int process, driver::Backend backend,
               const Settings& settings);
  ~MpiTransport() override;

  std::unique_ptr<Passage> send(End own, const runtime::Message& message) override;
  std::unique_ptr<Passage> receive(End own, const runtime::Message& message) override;
  void say(const Farewell& farewell) override;
  std::optional<Farewell> farewell_of(int process) override;

 private:
  class Pieces;

  const Topology& topology_;
  const int process_;
  Mpi& mpi_;
  Mpi::Communicator communicator_ = 0;  // in which a rank is a process's index
  bool takes_device_memory_ = false;
  std::mutex mutex_;
  std::map<int, Farewell> farewells_;
};

}  // namespace jaxe::cluster
