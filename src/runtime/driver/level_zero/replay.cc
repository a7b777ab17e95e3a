#include "runtime/driver/level_zero/replay.h"

#include <algorithm>

namespace jaxe::driver::level_zero {
namespace {

constexpr size_t kMaxRuns = 128;

}  // namespace

bool Replayer::has_seen(const Digest& key) {
  const auto run =
      std::find_if(runs_.begin(), runs_.end(), [&](const Run& run) { return run.key == key; });
  if (run != runs_.end()) {
    runs_.splice(runs_.begin(), runs_, run);
    return true;
  }
  if (runs_.size() == kMaxRuns) {
    wait_for(runs_.back());
    runs_.pop_back();
  }
  runs_.push_front({key});
  return false;
}

void Replayer::replay(const std::function<void(CommandList&)>& record) {
  const Api& api = context_.api;
  Run& run = runs_.front();
  wait_for(run);
  if (const uint64_t releases = context_.release_count();
      !run.recording || run.release_count != releases) {
    CommandList list = CommandList::recording(context_);
    record(list);
    list.barrier();  // before the queue's next list
    check(api.close_list(list.handle()), "close a command list");
    run.recording.emplace(std::move(list));
    run.release_count = releases;
  }
  if (!queue_) {
    const QueueDescription description{.engine = context_.compute_engine};
    queue_ = create("create a queue", api.destroy_queue, api.create_queue, context_.handle(),
                    context_.device, &description);
  }
  Handle list = run.recording->handle();
  submit("replay a command list",
         [&] { return api.execute_lists(queue_.get(), 1, &list, nullptr); });
  run.round = round_;
}

void Replayer::finish() {
  if (queue_) context_.wait(context_.api.wait_for_queue, queue_.get());
  ++round_;
}

void Replayer::wait_for(const Run& run) {
  if (run.round == round_) finish();
}

}  // namespace jaxe::driver::level_zero
