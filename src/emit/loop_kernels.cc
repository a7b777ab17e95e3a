#include "emit/loop_kernels.h"

#include <algorithm>

#include "base/text.h"

namespace jaxe::emit {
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
constexpr int64_t kMostCalls = 100;
// Longer functions hide the cost of their launches.
constexpr double kMostCyclesPerCall = 500;

// The source of a merged function, and the launch that runs it.
class Region {
 public:
  explicit Region(const Library& library) : library_(&library) {}

  // Returns false, leaving the region unfit for use, if the thunk must be launched by the host.
  bool add(const Thunk& thunk, int64_t repeats = 1) {
    if (const auto* launch = std::get_if<KernelThunk>(&thunk.action))
      return add_call(*launch, repeats);
    if (const auto* copy = std::get_if<CopyThunk>(&thunk.action)) return add_copy(*copy);
    if (const auto* loop = std::get_if<WhileThunk>(&thunk.action)) return add_loop(*loop, repeats);
    const auto* conditional = std::get_if<ConditionalThunk>(&thunk.action);
    return conditional != nullptr && add_conditional(*conditional, repeats);
  }

  bool pays(const Target& target) const {
    const bool is_tiny =
        is_gpu(target) || cycles_ <= kMostCyclesPerCall * static_cast<double>(calls_);
    return calls_ <= kMostCalls && is_tiny &&
           std::ssize(launch_.arguments) * 8 <= target.max_argument_bytes;
  }

  KernelThunk finish(Library& library) {
    std::string text = "(int task, int tasks";
    for (size_t i = 0; i < launch_.arguments.size(); ++i) text += concat(", __global char* s", i);
    if (needs_.local_bytes > 0) text += ", __local char* shared";
    launch_.group_size = library.group_size();
    launch_.kernel = library.add(Library::Function{.text = text + ") {\n" + body_ + "}\n",
                                                   .buffer_count = launch_.arguments.size(),
                                                   .needs = needs_,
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

  bool add_all(const Sequence& thunks, int64_t repeats) {
    return std::all_of(thunks.begin(), thunks.end(),
                       [&](const Thunk& thunk) { return add(thunk, repeats); });
  }

  // Returns false if one kernel cannot serve both.
  bool take_on(const kernel::Needs& needs) {
    needs_.local_bytes = std::max(needs_.local_bytes, needs.local_bytes);
    needs_.definitions.insert(needs.definitions.begin(), needs.definitions.end());
    if (needs_.sub_group == 0) needs_.sub_group = needs.sub_group;
    return needs.sub_group == 0 || needs.sub_group == needs_.sub_group;
  }

  void synchronize() {
    if (library_->group_size() > 1)
      body_ += "  barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n";
  }

  // All work-items read the value before any can overwrite it.
  void decide_on(const std::string& value) {
    body_ += concat("  decision = ", value, ";\n");
    synchronize();
  }

  bool add_call(const KernelThunk& launch, int64_t repeats) {
    const Library::Function& callee = library_->at(launch.kernel);
    if (launch.group_count > 1 || !take_on(callee.needs)) return false;
    body_ += concat("  ", callee.name, "(0, 1");
    for (const Slice& argument : launch.arguments) body_ += ", " + pointer(argument);
    body_ += callee.needs.local_bytes > 0 ? ", shared);\n" : ");\n";
    synchronize();
    if (std::find(callees_.begin(), callees_.end(), launch.kernel) == callees_.end())
      callees_.push_back(launch.kernel);
    launch_.flops += launch.flops * repeats;
    launch_.bytes_accessed += launch.bytes_accessed * repeats;
    ++calls_;
    cycles_ += callee.cycles;
    return true;
  }

  bool add_copy(const CopyThunk& copy) {
    const std::string destination = pointer(copy.destination);
    const std::string source = pointer(copy.source);
    if (library_->group_size() == 1) {
      body_ +=
          concat("  __builtin_memcpy(", destination, ", ", source, ", ", copy.source.size, ");\n");
    } else {
      body_ +=
          concat("  for (int i = get_local_id(0); i < ", copy.source.size,
                 "; i += ", library_->group_size(), ") ", destination, "[i] = ", source, "[i];\n");
    }
    synchronize();
    return copy.source.size <= kLargestCopyBytes;
  }

  bool add_loop(const WhileThunk& loop, int64_t repeats) {
    body_ += "  #pragma unroll 1\n";
    if (loop.trip_count) {
      body_ += concat("  for (long trip = 0; trip < ", *loop.trip_count, "l; ++trip) {\n");
    } else {
      body_ += "  for (;;) {\n";
      if (!add_all(loop.condition, repeats)) return false;
      decide_on("*" + pointer(loop.predicate));
      body_ += "  if (!decision) break;\n";
    }
    const bool is_serial = add_all(loop.body, repeats * loop.trip_count.value_or(1));
    body_ += "  }\n";
    return is_serial;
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

  const Library* library_;
  std::string body_ = "  int decision;\n";
  kernel::Needs needs_;
  std::vector<int32_t> callees_;
  KernelThunk launch_;
  int64_t calls_ = 0;
  double cycles_ = 0;
};

}  // namespace

std::vector<Sequence*> inner_sequences(Thunk& thunk) {
  if (auto* loop = std::get_if<WhileThunk>(&thunk.action)) return {&loop->condition, &loop->body};
  std::vector<Sequence*> branches;
  if (auto* conditional = std::get_if<ConditionalThunk>(&thunk.action)) {
    for (Sequence& branch : conditional->branches) branches.push_back(&branch);
  }
  return branches;
}

void merge_small_loops(Sequence& thunks, Library& library, const Target& target) {
  for (Thunk& thunk : thunks) {
    Region region(library);
    if (std::holds_alternative<WhileThunk>(thunk.action) && region.add(thunk) &&
        region.pays(target)) {
      thunk.action = region.finish(library);
    }
    for (Sequence* inner : inner_sequences(thunk)) merge_small_loops(*inner, library, target);
  }
}

}  // namespace jaxe::emit
