// Fixed runs of commands, recorded the second time that they come and replayed from then on.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "runtime/driver/level_zero/commands.h"

namespace jaxe::driver::level_zero {

class Replayer {
 public:
  explicit Replayer(Context& context) : context_(context) {}

  // Notes the key, and says whether it has come before.
  bool has_seen(const Digest& key);
  // Starts the commands of the key last noted, after those started before. `record` appends them
  // to a list if there is no valid recording.
  void replay(const std::function<void(CommandList&)>& record);
  void finish();

 private:
  struct Run {
    Digest key;
    std::optional<CommandList> recording;
    uint64_t release_count = 0;  // of the context, when it was recorded
    uint64_t round = 0;          // in which it last started
  };

  // A list may be neither started again nor destroyed while it runs.
  void wait_for(const Run& run);

  Context& context_;
  Owned queue_;
  std::list<Run> runs_;  // the latest first
  uint64_t round_ = 1;   // ends with each finish()
};

}  // namespace jaxe::driver::level_zero
