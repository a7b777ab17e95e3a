// This process's connections to the others of its job: mailboxes on one host, and MPI beyond.
//
// After a failure in a launch that spans processes, nobody knows which messages were delivered. So
// that failure ends the job: every later exchange, in every process, fails with its cause.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "runtime/cluster/mailboxes.h"
#include "runtime/cluster/mpi_transport.h"

namespace jaxe::cluster {

class Job final : public runtime::Network {
 public:
  // Returns when all processes have made theirs. `own` are this one's devices, in the topology's
  // order. Processes that cannot reach each other learn so only when they try.
  static std::shared_ptr<Job> join(Topology topology, const Store& store,
                                   std::vector<runtime::Device*> own, const Settings& settings);
  // The one that was joined last, while it lives.
  static std::shared_ptr<Job> current();

  std::unique_ptr<Pending> start(runtime::Device& device, driver::Queue& queue,
                                 std::span<const runtime::Message> sends,
                                 std::span<const runtime::Message> receives) override;
  void abandon(const Error& error) override;

  // This process will start no more programs. Once those that it has started are over, a peer that
  // waits for it fails. Returns at once.
  void leave();

 private:
  class Exchange;

  Job(Topology topology, const Store& store, std::vector<runtime::Device*> own,
      const Settings& settings);

  void open_mailboxes(const Store& store, const Settings& settings);
  void start_mpi(const Store& store, const Settings& settings);
  bool has_mailbox_for(int process) const;
  Transport& transport_to(int process);
  void say(const Farewell& farewell);
  void check_not_ended();

  const Topology topology_;
  const int process_;
  const std::vector<runtime::Device*> own_;
  const std::chrono::duration<double> timeout_;
  std::unique_ptr<Mailboxes> mailboxes_;
  std::unique_ptr<MpiTransport> mpi_;
  std::string why_no_mpi_;
  std::mutex mutex_;
  std::atomic<bool> has_ended_ = false;
  runtime::Outcome failure_;
  std::optional<Thread> leaver_;  // last, so that it ends first
};

}  // namespace jaxe::cluster
