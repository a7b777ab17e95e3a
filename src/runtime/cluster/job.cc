#include "runtime/cluster/job.h"

#include <algorithm>
#include <thread>

#include "base/log.h"

namespace jaxe::cluster {
namespace {

using Clock = std::chrono::steady_clock;
using runtime::Message;
using std::chrono::microseconds;

constexpr microseconds kPatience{200};
// MPI moves nothing unless it is called, and wakes nobody.
constexpr microseconds kShortestNap{20};
constexpr microseconds kLongestNap{1000};
constexpr microseconds kTimeBetweenChecks{50'000};

struct Latest {
  std::mutex mutex;
  std::weak_ptr<Job> job;
};

Latest& latest() {
  static auto* const state = new Latest;
  return *state;
}

// The first problem that any process has, or nothing.
std::string agree(const Store& store, const std::string& topic, const runtime::Outcome& own) {
  const std::vector<std::string> problems = store.gather(topic, own ? own->what() : "");
  for (size_t process = 0; process < problems.size(); ++process) {
    if (!problems[process].empty()) return concat("in process ", process, ", ", problems[process]);
  }
  return "";
}

}  // namespace

class Job::Exchange final : public Pending {
 public:
  Exchange(Job& job, Transport::End own, std::span<const Message> sends,
           std::span<const Message> receives)
      : job_(job), own_(own) {
    for (const Message& message : receives)
      lane_for(message.peer, false).messages.push_back(message);
    for (const Message& message : sends) lane_for(message.peer, true).messages.push_back(message);
  }

  // The peers must hear of a failure before the memory of unfinished sends is used again.
  template <typename Work>
  void ending_job_on_failure(Work work) {
    try {
      work();
    } catch (const Error& error) {
      job_.abandon(error);
      throw;
    }
  }

  bool advance() {
    job_.check_not_ended();
    bool has_moved = false;
    for (Lane& lane : lanes_) {
      if (lane.is_done()) continue;
      if (!lane.passage) {
        const Message& message = lane.messages[lane.next];
        lane.passage = lane.sends ? lane.transport->send(own_, message)
                                  : lane.transport->receive(own_, message);
      }
      has_moved |= lane.passage->advance();
      if (!lane.passage->is_done()) continue;
      lane.passage.reset();
      ++lane.next;
    }
    return has_moved;
  }

  void wait() override {
    ending_job_on_failure([&] {
      while (!std::ranges::all_of(lanes_, &Lane::is_done)) {
        if (!spin_until([&] { return advance(); }, kPatience)) sleep_until_progress();
      }
      // What came from a process that has failed may have been overwritten on its way.
      for (const Lane& lane : lanes_) {
        if (lane.sends) continue;
        const std::optional<Farewell> farewell = lane.transport->farewell_of(lane.process);
        if (farewell && farewell->has_failed) fail_for(lane.process, *farewell);
      }
    });
  }

 private:
  // The messages to, or from, one device.
  struct Lane {
    bool is_done() const { return next == messages.size(); }

    int peer;
    bool sends;
    int process;
    Transport* transport;
    std::vector<Message> messages;
    size_t next = 0;
    std::unique_ptr<Passage> passage;
  };

  Lane& lane_for(int peer, bool sends) {
    for (Lane& lane : lanes_) {
      if (lane.peer == peer && lane.sends == sends) return lane;
    }
    const int process = job_.topology_.members.at(peer).process;
    return lanes_.emplace_back(Lane{peer, sends, process, &job_.transport_to(process)});
  }

  [[noreturn]] static void fail_for(int process, const Farewell& farewell) {
    fail(ErrorCode::kAborted, "process ", process, farewell.has_failed ? " has failed: " : " ",
         farewell.reason);
  }

  void sleep_until_progress() {
    // The peer may be waiting for other work of this device.
    const runtime::Stream::HostCall outside;
    const bool needs_mpi = std::ranges::any_of(lanes_, [&](const Lane& lane) {
      return !lane.is_done() && !job_.has_mailbox_for(lane.process);
    });
    const Clock::time_point start = Clock::now();
    Clock::time_point next_check = start + kTimeBetweenChecks;
    for (microseconds nap = kShortestNap;; nap = std::min(nap + nap / 4, kLongestNap)) {
      if (needs_mpi) {
        std::this_thread::sleep_for(nap);
      } else if (job_.mailboxes_->advance_or_sleep(
                     own_.device, [&] { return advance(); }, kTimeBetweenChecks)) {
        return;
      }
      if (advance()) return;
      own_.device.stream().check_not_cancelled();
      if (Clock::now() < next_check) continue;
      if (check_peers(Clock::now() - start)) return;
      next_check = Clock::now() + kTimeBetweenChecks;
    }
  }

  // Raises an error if a peer will not come. Returns true if something has moved after all.
  bool check_peers(Clock::duration waited) {
    for (const Lane& lane : lanes_) {
      if (lane.is_done()) continue;
      const bool is_dead =
          job_.has_mailbox_for(lane.process) && !job_.mailboxes_->is_alive(lane.process);
      std::optional<Farewell> farewell = lane.transport->farewell_of(lane.process);
      if (is_dead && !farewell) farewell = {false, "has died"};
      if (farewell) {
        // Its last messages may still be arriving.
        if (spin_until([&] { return advance(); }, kTimeBetweenChecks)) return true;
        fail_for(lane.process, *farewell);
      }
    }
    if (waited < job_.timeout_) return false;
    const Lane& late = *std::ranges::find_if_not(lanes_, &Lane::is_done);
    fail(ErrorCode::kDeadlineExceeded, "device ", own_.device.global_id(), " has waited ",
         std::chrono::round<std::chrono::seconds>(waited).count(), " s for device ", late.peer,
         " of process ", late.process, " in a collective. JAXE_PEER_TIMEOUT sets that limit");
  }

  Job& job_;
  const Transport::End own_;
  std::vector<Lane> lanes_;
};

std::shared_ptr<Job> Job::join(Topology topology, const Store& store,
                               std::vector<runtime::Device*> own, const Settings& settings) {
  std::shared_ptr<Job> job(new Job(std::move(topology), store, std::move(own), settings));
  const std::lock_guard lock(latest().mutex);
  latest().job = job;
  return job;
}

std::shared_ptr<Job> Job::current() {
  const std::lock_guard lock(latest().mutex);
  return latest().job.lock();
}

Job::Job(Topology topology, const Store& store, std::vector<runtime::Device*> own,
         const Settings& settings)
    : topology_(std::move(topology)),
      process_(store.process_index),
      own_(std::move(own)),
      timeout_(settings.peer_timeout) {
  open_mailboxes(store, settings);
  const auto is_with_first = [&](const Process& each) {
    return each.host == topology_.processes.front().host;
  };
  if (!mailboxes_ || !std::ranges::all_of(topology_.processes, is_with_first)) {
    start_mpi(store, settings);
  }
}

// Either all processes have them or none.
void Job::open_mailboxes(const Store& store, const Settings& settings) {
  runtime::Outcome failure = runtime::outcome_of([&] {
    if (!settings.ipc) invalid("JAXE_IPC is off");
    mailboxes_ = std::make_unique<Mailboxes>(topology_, process_, own_);
  });
  const auto handles = store.gather("mailboxes", failure ? "" : mailboxes_->handles());
  if (!failure) failure = runtime::outcome_of([&] { mailboxes_->map_neighbours(handles); });
  const std::string problem = agree(store, "mapped", failure);
  if (problem.empty()) return;
  mailboxes_.reset();
  if (settings.ipc)
    log_line(LogLevel::kInfo, "jaxe shares no memory between processes: " + problem);
}

// Starting MPI waits for all processes, so they first make sure that all can.
void Job::start_mpi(const Store& store, const Settings& settings) {
  why_no_mpi_ = agree(store, "mpi", runtime::outcome_of([&] {
                        if (!Mpi::was_launched()) invalid("there is no MPI launcher");
                        Mpi::load(settings);
                      }));
  if (!why_no_mpi_.empty()) return;
  const runtime::Outcome failure = runtime::outcome_of([&] {
    mpi_ =
        std::make_unique<MpiTransport>(topology_, process_, own_.front()->info().backend, settings);
  });
  if (failure) why_no_mpi_ = failure->what();
}

bool Job::has_mailbox_for(int process) const {
  return mailboxes_ && topology_.share_a_host(process_, process);
}

Transport& Job::transport_to(int process) {
  if (has_mailbox_for(process)) return *mailboxes_;
  if (mpi_) return *mpi_;
  fail(ErrorCode::kFailedPrecondition, "a collective with process ", process, " needs MPI, and ",
       why_no_mpi_, ". Install jaxe[mpi] and launch the job as `mpiexec -n ",
       topology_.processes.size(), " python script.py`");
}

std::unique_ptr<runtime::Network::Pending> Job::start(runtime::Device& device, driver::Queue& queue,
                                                      std::span<const Message> sends,
                                                      std::span<const Message> receives) {
  auto exchange = std::make_unique<Exchange>(*this, Transport::End{device, queue}, sends, receives);
  exchange->ending_job_on_failure([&] { exchange->advance(); });
  return exchange;
}

void Job::say(const Farewell& farewell) {
  if (mailboxes_) mailboxes_->say(farewell);
  // If MPI fails as well, the peers' time limit is left.
  if (mpi_) runtime::outcome_of([&] { mpi_->say(farewell); });
}

void Job::abandon(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (failure_) return;
  failure_ = error;
  say({true, error.what()});
  has_ended_ = true;
}

void Job::check_not_ended() {
  if (has_ended_ && failure_) throw Error(*failure_);
}

void Job::leave() {
  const std::lock_guard lock(mutex_);
  if (leaver_) return;
  leaver_.emplace("jaxe-leave", [this] {
    for (runtime::Device* device : own_) device->stream().wait_until_idle();
    say({false, "has left the job"});
  });
}

}  // namespace jaxe::cluster
