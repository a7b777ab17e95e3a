// Runs a device's tasks, one at a time, each as soon as its inputs are ready and those submitted
// before it have had their chance.
//
// A task that calls out to the user's code may be waiting for other work on the same device, so for
// that time it gives up its turn. Such tasks keep their order among themselves.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "base/thread.h"
#include "runtime/core/event.h"

namespace jaxe::runtime {

// Is destroyed before its event completes, so whoever sees the event sees its resources free.
class Task {
 public:
  virtual ~Task() = default;
  virtual void run() = 0;

  // If `input` fails then so does the task, with the same error and without running.
  void wait_for(const EventPtr& input);

  const EventPtr done = std::make_shared<Event>();
  bool calls_host = false;
  // Takes less time than is worth a change of thread.
  bool is_brief = false;

 private:
  friend class Stream;
  bool inputs_are_ready() const;

  std::vector<EventPtr> inputs_;
};

class Stream {
 public:
  struct Options {
    const char* name = "jaxe-stream";
    int max_in_flight = 32;
    // Only where no task waits for a driver.
    bool lets_callers_run = true;
  };

  Stream() : Stream(Options()) {}
  explicit Stream(const Options& options);
  // Finishes the tasks first.
  ~Stream();

  // A brief task runs on the calling thread if the options allow that and it can start at once. So
  // does any task that comes from inside a host call. A task fails if it needs a new thread and the
  // system refuses that.
  void submit(std::unique_ptr<Task> task);
  // Keeps a caller from queueing unbounded work.
  void wait_for_room(const Task& task);
  void wait_until_idle();
  // Whether some task will end without anything more from the calling thread.
  bool is_working();
  // Whether the calling thread is one that a stream has started, or works for a host call.
  static bool owns_this_thread();

  // Makes the running task and all later ones fail, for when nobody is left to want their results.
  void cancel() { cancelled_ = true; }
  // Raises an error after that, or once the process has begun to exit. Long tasks call it as they
  // go.
  void check_not_cancelled() const;

  // Whether the calling thread is inside a HostCall.
  static bool in_host_call();

  // Marks the time that the calling thread's task spends in the user's code. Raises an error if the
  // waiting tasks need a new thread and the system refuses that.
  class HostCall {
   public:
    HostCall();
    HostCall(const HostCall&) = delete;
    ~HostCall();

   private:
    Stream* stream_;
  };

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Tasks = std::deque<std::unique_ptr<Task>>;
  // Lets an event that completes after the stream is gone find that out.
  struct Address;

  static void stop_all();
  Tasks::iterator next_task();
  void run(std::unique_ptr<Task> task, Lock& lock);
  // While tasks are pending, some thread must be outside the host calls.
  void provide_thread(int host_calls);
  void wake();
  void serve();

  const Options options_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable task_ended_;
  Tasks pending_;
  int running_ = 0;  // not counting tasks that are in a host call
  int in_host_call_ = 0;
  int idle_threads_ = 0;
  bool closing_ = false;
  std::atomic<bool> cancelled_ = false;
  std::atomic<uint64_t> wake_count_ = 0;
  std::shared_ptr<Address> address_;
  std::deque<Thread> threads_;
};

}  // namespace jaxe::runtime
