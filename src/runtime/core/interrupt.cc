#include "runtime/core/interrupt.h"

#include <atomic>
#include <csignal>

#include "base/error.h"

namespace jaxe::runtime {
namespace {

constexpr std::chrono::seconds kTimeToFinish{1};

std::atomic<uint32_t> interrupt_count = 0;
std::atomic<void (*)(int)> next_handler = nullptr;

void note_interrupt(int number) {
  ++interrupt_count;
  next_handler.load()(number);
}

}  // namespace

void watch_for_interrupts() {
  struct sigaction action {};
  sigaction(SIGINT, nullptr, &action);
  if ((action.sa_flags & SA_SIGINFO) != 0 || action.sa_handler == SIG_DFL ||
      action.sa_handler == SIG_IGN) {
    return;
  }
  // Any other than the first is ours, or came later and may pass the signal on to ours.
  if (next_handler && action.sa_handler != next_handler) return;
  next_handler = action.sa_handler;
  action.sa_handler = note_interrupt;
  sigaction(SIGINT, &action, nullptr);
}

Interruption::Interruption() : count_at_start_(interrupt_count.load(std::memory_order_relaxed)) {}

void Interruption::check() {
  if (interrupt_count.load(std::memory_order_relaxed) == count_at_start_) return;
  const auto now = std::chrono::steady_clock::now();
  if (!deadline_) deadline_ = now + kTimeToFinish;
  if (now >= *deadline_) fail(ErrorCode::kCancelled, "the program was interrupted by Ctrl-C");
}

}  // namespace jaxe::runtime
