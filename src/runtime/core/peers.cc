#include "runtime/core/peers.h"

#include <cstring>
#include <map>

#include "base/log.h"

namespace jaxe::runtime {
namespace {

const std::string& pattern() {
  static const auto* const bytes = [] {
    auto* made = new std::string(kTrialBytes, '\0');
    for (int64_t offset = 0; offset < kTrialBytes; offset += sizeof(uint64_t)) {
      const uint64_t word = (offset + 1) * uint64_t{0x9e37'79b9'7f4a'7c15};
      std::memcpy(made->data() + offset, &word, sizeof word);
    }
    return made;
  }();
  return *bytes;
}

// From the driver itself, so that it neither waits for a pool nor shows in its statistics.
std::shared_ptr<char> trial_memory(driver::Device& device) {
  void* base = device.allocate(kTrialBytes, driver::MemoryKind::kDevice);
  if (!base) fail(ErrorCode::kResourceExhausted, "out of memory for the trial of a direct copy");
  return {static_cast<char*>(base), [&device](char* freed) { device.release(freed); }};
}

bool holds_pattern(driver::Queue& queue, const char* memory) {
  std::string contents(kTrialBytes, '\0');
  queue.copy(contents.data(), memory, kTrialBytes);
  queue.finish();
  return contents == pattern();
}

// A GPU's driver outlives clients, and so does the verdict on it.
class Verdicts {
 public:
  bool of(Device& reader, Device& owner) {
    const std::lock_guard lock(mutex_);
    const Pair pair = {reader.shared_driver(), owner.shared_driver()};
    if (const auto known = known_.find(pair); known != known_.end()) return known->second;
    try {
      const bool verdict = find(reader, owner);
      return known_[pair] = verdict;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kResourceExhausted) throw;
      return false;
    }
  }

 private:
  using Pair = std::pair<std::shared_ptr<driver::Device>, std::shared_ptr<driver::Device>>;

  static bool find(Device& reader, Device& owner) {
    if (!reader.driver().can_reach(owner.info().node_id)) return false;
    const std::shared_ptr<char> source = trial_memory(owner.driver());
    owner.with_queue([&](driver::Queue& queue) { write_trial(queue, source.get()); });
    bool passes = false;
    reader.with_queue([&](driver::Queue& queue) {
      passes = passes_trial(reader.driver(), queue, owner.driver(), source.get(),
                            concat("device ", owner.global_id()));
    });
    return passes;
  }

  std::mutex mutex_;
  std::map<Pair, bool> known_;
};

}  // namespace

void write_trial(driver::Queue& queue, char* destination) {
  queue.copy(destination, pattern().data(), kTrialBytes);
  queue.finish();
}

bool passes_trial(driver::Device& reader, driver::Queue& queue, driver::Device& owner,
                  const char* source, std::string_view owner_name) {
  const std::shared_ptr<char> copy = trial_memory(reader);
  // The memory may still hold the pattern of an earlier trial.
  const std::string zeros(kTrialBytes, '\0');
  std::string fault = "it gives wrong bytes";
  const Outcome failure = outcome_of([&] {
    queue.copy(copy.get(), zeros.data(), kTrialBytes);
    queue.copy_from(owner, copy.get(), source, kTrialBytes);
    if (holds_pattern(queue, copy.get())) return fault.clear();
    // Where a plain copy is wrong too, as when nothing executes, the path is not to blame.
    write_trial(queue, copy.get());
    if (!holds_pattern(queue, copy.get())) fault.clear();
  });
  if (failure) {
    queue.finish();
    if (failure->code() != ErrorCode::kInternal) throw Error(*failure);
    fault = failure->what();
  }
  if (!fault.empty()) {
    log_line(LogLevel::kWarning, concat("jaxe does not use the direct copy from ", owner_name,
                                        " on ", reader.info().name, ": ", fault));
  }
  return fault.empty();
}

bool reads_directly(Device& reader, Device& owner, const char* source) {
  if (reader.info().is_cpu || owner.info().backend != reader.info().backend) return false;
  // What is another library's or another process's is not in the owner's context.
  const std::optional<driver::Allocation> allocation = owner.driver().find_allocation(source);
  if (!allocation || allocation->is_imported) return false;
  static auto* const verdicts = new Verdicts;
  return verdicts->of(reader, owner);
}

}  // namespace jaxe::runtime
