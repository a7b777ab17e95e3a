#include "compiler/codegen/while_kernel.h"

#include <algorithm>

#include "base/error.h"

namespace jaxe::codegen {
namespace {

using program::ConditionalThunk;
using program::CopyThunk;
using program::KernelThunk;
using program::Sequence;
using program::Slice;
using program::Thunk;
using program::WhileThunk;

constexpr int64_t kLargestCopyBytes = 16 << 10;
// The time to build a kernel grows faster than its size.
constexpr int64_t kMaxCalls = 100;
// Longer functions hide the cost of their launches.
constexpr double kMaxCyclesPerCall = 500;

// A launch makes no more calls than this, so that it ends long before a GPU's watchdog fires, and
// the host can interrupt an endless loop. A long function counts as several.
constexpr int64_t kMaxCallsInLaunch = 1 << 19;

// The source of a merged function, and the launch that runs it.
class WhileKernel {
 public:
  explicit WhileKernel(const KernelModule& module) : module_(&module) {}

  // Up to `trips` iterations of the loop. All of these return false, leaving the kernel unfit for
  // use, if some thunk must be launched by the host.
  bool add_trips(const WhileThunk& loop, int64_t trips, int64_t repeats = 1) {
    if (trips > kMaxCallsInLaunch / repeats) return false;
    repeats *= std::max<int64_t>(trips, 1);
    body_ += concat("  #pragma unroll 1\n  for (int trip = 0; trip < ", trips, "; ++trip) {\n");
    if (!loop.trip_count) {
      if (!add_all(loop.condition, repeats)) return false;
      decide_on("*" + pointer(loop.predicate));
      body_ += "  if (!decision) break;\n";
    }
    const bool is_serial = add_all(loop.body, repeats);
    body_ += "  }\n";
    return is_serial;
  }

  int64_t calls_made() const { return calls_made_; }

  bool pays(const Target& target) const {
    const bool is_tiny =
        is_gpu(target) || cycles_ <= kMaxCyclesPerCall * static_cast<double>(calls_);
    return calls_ > 0 && calls_ <= kMaxCalls && calls_made_ <= kMaxCallsInLaunch && is_tiny &&
           std::ssize(launch_.arguments) <= max_arguments(target);
  }

  KernelThunk finish(KernelModule& module) {
    std::string text = "(int task, int tasks";
    for (size_t i = 0; i < launch_.arguments.size(); ++i) text += concat(", __global char* s", i);
    if (attributes_.local_bytes > 0) text += ", __local char* shared";
    launch_.group_size = module.group_size();
    launch_.kernel = module.add(KernelModule::Function{.text = text + ") {\n" + body_ + "}\n",
                                                       .buffer_count = launch_.arguments.size(),
                                                       .attributes = attributes_,
                                                       .callees = callees_});
    return launch_;
  }

 private:
  // A slot is one argument, which grows to cover the slices that are used.
  std::string pointer(const Slice& slice) {
    std::vector<Slice>& slots = launch_.arguments;
    auto slot = std::find_if(slots.begin(), slots.end(),
                             [&](const Slice& known) { return known.slot == slice.slot; });
    if (slot == slots.end()) slot = slots.insert(slot, {slice.slot, 0, 0});
    slot->size = std::max(slot->size, slice.offset + slice.size);
    return concat("(s", slot - slots.begin(), " + ", slice.offset, ')');
  }

  bool add(const Thunk& thunk, int64_t repeats) {
    if (const auto* launch = std::get_if<KernelThunk>(&thunk.action))
      return add_call(*launch, repeats);
    if (const auto* copy = std::get_if<CopyThunk>(&thunk.action)) return add_copy(*copy);
    if (const auto* loop = std::get_if<WhileThunk>(&thunk.action))
      return loop->trip_count && add_trips(*loop, *loop->trip_count, repeats);
    const auto* conditional = std::get_if<ConditionalThunk>(&thunk.action);
    return conditional != nullptr && add_conditional(*conditional, repeats);
  }

  bool add_all(const Sequence& thunks, int64_t repeats) {
    return std::all_of(thunks.begin(), thunks.end(),
                       [&](const Thunk& thunk) { return add(thunk, repeats); });
  }

  // Returns false if one kernel cannot serve both.
  bool take_on(const kernel::Attributes& attributes) {
    attributes_.local_bytes = std::max(attributes_.local_bytes, attributes.local_bytes);
    attributes_.definitions.insert(attributes.definitions.begin(), attributes.definitions.end());
    if (attributes_.sub_group == 0) attributes_.sub_group = attributes.sub_group;
    return attributes.sub_group == 0 || attributes.sub_group == attributes_.sub_group;
  }

  void synchronize() {
    if (module_->group_size() > 1)
      body_ += "  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n";
  }

  // All work-items read the value before any can overwrite it.
  void decide_on(const std::string& value) {
    body_ += concat("  decision = ", value, ";\n");
    synchronize();
  }

  bool add_call(const KernelThunk& launch, int64_t repeats) {
    const KernelModule::Function& callee = module_->at(launch.kernel);
    if (launch.group_count > 1 || !callee.callees.empty() || !take_on(callee.attributes))
      return false;
    body_ += concat("  ", callee.name, "(0, 1");
    for (const Slice& argument : launch.arguments) body_ += ", " + pointer(argument);
    body_ += callee.attributes.local_bytes > 0 ? ", shared);\n" : ");\n";
    synchronize();
    if (std::find(callees_.begin(), callees_.end(), launch.kernel) == callees_.end())
      callees_.push_back(launch.kernel);
    launch_.flops += launch.flops * repeats;
    launch_.bytes_accessed += launch.bytes_accessed * repeats;
    ++calls_;
    const double weight = std::clamp(callee.cycles / kMaxCyclesPerCall, 1.0, 1e9);
    calls_made_ += repeats * static_cast<int64_t>(weight);
    cycles_ += callee.cycles;
    return true;
  }

  bool add_copy(const CopyThunk& copy) {
    const std::string destination = pointer(copy.destination);
    const std::string source = pointer(copy.source);
    if (module_->group_size() == 1) {
      body_ +=
          concat("  __builtin_memcpy(", destination, ", ", source, ", ", copy.source.size, ");\n");
    } else {
      body_ +=
          concat("  for (int i = get_local_id(0); i < ", copy.source.size,
                 "; i += ", module_->group_size(), ") ", destination, "[i] = ", source, "[i];\n");
    }
    synchronize();
    return copy.source.size <= kLargestCopyBytes;
  }

  bool add_conditional(const ConditionalThunk& conditional, int64_t repeats) {
    const bool is_pred = conditional.selector.size == 1;
    decide_on((is_pred ? "!*" : "*(__global m_int*)") + pointer(conditional.selector));
    body_ += "  switch (decision) {\n";
    for (size_t i = 0; i < conditional.branches.size(); ++i) {
      body_ +=
          i + 1 == conditional.branches.size() ? "  default:;\n" : concat("  case ", i, ":;\n");
      if (!add_all(conditional.branches[i], repeats)) return false;
      body_ += "  break;\n";
    }
    body_ += "  }\n";
    return true;
  }

  const KernelModule* module_;
  std::string body_ = "  int decision;\n";
  kernel::Attributes attributes_;
  std::vector<int32_t> callees_;
  KernelThunk launch_;
  int64_t calls_ = 0;  // in the source
  int64_t calls_made_ = 0;
  double cycles_ = 0;
};

// The host repeats a launch of `max_trips` for as long as the loop goes on.
void append_launches(const Thunk& thunk, int64_t max_trips, KernelModule& module,
                     Sequence& thunks) {
  const auto& loop = std::get<WhileThunk>(thunk.action);
  const auto launch = [&](int64_t trips) {
    WhileKernel region(module);
    if (!region.add_trips(loop, trips)) internal("a loop no longer fits in a kernel");
    return Thunk{region.finish(module), thunk.label, thunk.source};
  };
  if (!loop.trip_count || *loop.trip_count >= max_trips) {
    WhileThunk outer{loop.condition, loop.predicate, {launch(max_trips)}};
    if (loop.trip_count) outer.trip_count = *loop.trip_count / max_trips;
    thunks.push_back({std::move(outer), thunk.label, thunk.source});
  }
  if (loop.trip_count.value_or(0) % max_trips != 0)
    thunks.push_back(launch(*loop.trip_count % max_trips));
}

}  // namespace

std::vector<Sequence*> inner_sequences(Thunk& thunk) {
  if (auto* loop = std::get_if<WhileThunk>(&thunk.action)) return {&loop->condition, &loop->body};
  std::vector<Sequence*> branches;
  if (auto* conditional = std::get_if<ConditionalThunk>(&thunk.action)) {
    for (Sequence& branch : conditional->branches) branches.push_back(&branch);
  }
  return branches;
}

void form_while_kernels(Sequence& thunks, KernelModule& module, const Target& target) {
  Sequence merged;
  for (Thunk& thunk : thunks) {
    const auto* loop = std::get_if<WhileThunk>(&thunk.action);
    WhileKernel one_trip(module);
    if (loop != nullptr && one_trip.add_trips(*loop, 1) && one_trip.pays(target)) {
      append_launches(thunk, kMaxCallsInLaunch / one_trip.calls_made(), module, merged);
      continue;
    }
    for (Sequence* inner : inner_sequences(thunk)) form_while_kernels(*inner, module, target);
    merged.push_back(std::move(thunk));
  }
  thunks = std::move(merged);
}

}  // namespace jaxe::codegen
