// Ctrl-C for programs.
//
// A cancelled program takes its donated arguments with it, and whoever interrupts a training loop
// wants to keep the weights. So only a loop that goes on for another second is stopped.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace jaxe::runtime {

// From now on SIGINT is noted on its way to the handler that it has. A later handler ends that,
// until the first is back and this is called again.
void watch_for_interrupts();

// Concerns the interrupts that come after it is made.
class Interruption {
 public:
  Interruption();
  // For each trip of a loop. Raises an error when the time is up.
  void check();

 private:
  uint32_t count_at_start_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

}  // namespace jaxe::runtime
