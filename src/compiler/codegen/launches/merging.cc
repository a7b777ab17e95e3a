#include "compiler/codegen/launches/merging.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/memory.h"

namespace jaxe::codegen {
namespace {

using kernel::Value;
using program::KernelThunk;
using program::Sequence;
using program::Thunk;

// Each launch is compared with all before it in a stretch.
constexpr size_t kLongestStretch = 512;
// The time to build a kernel grows faster than its size.
constexpr size_t kMaxFunctions = 12;
// Beyond these a launch is a small part of a kernel's time.
constexpr int64_t kMaxBytes = 128 << 20;
constexpr int64_t kMaxGroups = 1 << 16;
// More would keep the work-groups of its neighbours from filling a core.
constexpr int64_t kMaxLocalBytes = 16 << 10;
// Of one task that has registers to spare at any sub-group size.
constexpr double kLightCycles = 100;

struct Launch {
  Thunk thunk;  // as it is run if it stays alone
  KernelThunk callable;
  bool is_short = false;
  bool is_tiny = false;
  size_t level = 0;  // the launches of one level may run at once, but for those of one chain
  size_t chain = 0;  // the number of its first launch
};

// What the launches that are to become one need together.
struct Needs {
  int64_t arguments = 0;
  int sub_group_size = 0;
  size_t calls = 0;

  bool add(const Needs& other, const Target& target) {
    const Needs both{arguments + other.arguments, std::max(sub_group_size, other.sub_group_size),
                     calls + other.calls};
    if (both.arguments > max_arguments(target) || both.calls > kMaxFunctions ||
        (sub_group_size != other.sub_group_size && sub_group_size * other.sub_group_size != 0)) {
      return false;
    }
    *this = both;
    return true;
  }
};

class Merger {
 public:
  explicit Merger(const LaunchContext& context) : context_(context) {}

  void add(Thunk thunk, KernelThunk callable) {
    const KernelAttributes& attributes = attributes_of(callable);
    Launch launch{std::move(thunk), std::move(callable)};
    const bool is_plain = attributes.group_size == kUsualGroupSize &&
                          attributes.features == Features() &&
                          launch.callable.bytes_accessed <= kMaxBytes;
    launch.is_tiny = is_plain && fits_one_group(launch.callable, context_.module);
    launch.is_short = launch.is_tiny || (is_plain && attributes.local_bytes <= kMaxLocalBytes &&
                                         launch.callable.group_count <= kMaxGroups);
    launch.chain = launches_.size();
    chains_.push_back(needs_of(launch.callable));
    place(launch);
    launches_.push_back(std::move(launch));
  }

  size_t size() const { return launches_.size(); }

  void flush(Sequence& out) {
    std::map<size_t, std::map<size_t, std::vector<Launch>>> levels;
    for (Launch& launch : launches_)
      levels[launch.level][launch.chain].push_back(std::move(launch));
    for (const auto& [level, chains] : levels) {
      std::vector<Launch> independent;
      for (const auto& [first, chain] : chains)
        independent.push_back(chain.size() == 1 ? chain[0] : one_after_another(chain));
      append_level(independent, out);
    }
    launches_.clear();
    chains_.clear();
  }

 private:
  const KernelAttributes& attributes_of(const KernelThunk& launch) const {
    return context_.function_of(launch).printed.attributes;
  }

  Needs needs_of(const KernelThunk& launch) const {
    return {std::ssize(launch.arguments), attributes_of(launch).sub_group_size, 1};
  }

  bool conflict(const KernelThunk& a, const KernelThunk& b) const {
    const std::vector<bool>& a_writes = context_.function_of(a).writes;
    const std::vector<bool>& b_writes = context_.function_of(b).writes;
    for (size_t i = 0; i < a.arguments.size(); ++i) {
      for (size_t j = 0; j < b.arguments.size(); ++j) {
        if (overlap(a.arguments[i], b.arguments[j]) && (a_writes[i] || b_writes[j])) return true;
      }
    }
    return false;
  }

  // After the last level that it conflicts with, or within it if those launches can be one chain.
  void place(Launch& launch) {
    std::vector<const Launch*> last;
    for (const Launch& earlier : launches_) {
      if (earlier.level < launch.level || !conflict(earlier.callable, launch.callable)) continue;
      if (earlier.level > launch.level) last.clear();
      launch.level = earlier.level;
      last.push_back(&earlier);
    }
    if (last.empty()) return;
    std::vector<size_t> joined;
    Needs needs = chains_[launch.chain];
    const auto joins = [&](const Launch* earlier) {
      if (std::ranges::count(joined, earlier->chain) > 0) return true;
      joined.push_back(earlier->chain);
      return earlier->is_tiny && needs.add(chains_[earlier->chain], context_.target);
    };
    if (!launch.is_tiny || !std::ranges::all_of(last, joins)) {
      ++launch.level;
      return;
    }
    launch.chain = std::ranges::min(joined);
    chains_[launch.chain] = needs;
    for (Launch& earlier : launches_) {
      if (std::ranges::count(joined, earlier.chain) > 0) earlier.chain = launch.chain;
    }
  }

  // It takes the name of the part that moves most bytes.
  static Launch in_place_of(const std::vector<Launch>& parts, const KernelThunk& whole) {
    Launch launch = *std::ranges::max_element(
        parts, {}, [](const Launch& part) { return part.callable.bytes_accessed; });
    launch.thunk.action = launch.callable = whole;
    return launch;
  }

  Launch one_after_another(const std::vector<Launch>& chain) const {
    Wrapper wrapper(context_, kUsualGroupSize);
    for (const Launch& each : chain) {
      if (!call_in_one_group(wrapper.builder(), context_.module, each.callable,
                             wrapper.pointers_to(wrapper.take_in(each.callable)))) {
        internal("the launches of a chain do not agree");
      }
    }
    return in_place_of(chain, wrapper.finish(1));
  }

  // The launches of one function share one call of it.
  Launch side_by_side(std::vector<Launch> parts) const {
    std::ranges::stable_sort(parts, {}, [](const Launch& part) { return part.callable.kernel; });
    Wrapper wrapper(context_, kUsualGroupSize);
    kernel::Builder& builder = wrapper.builder();
    int64_t groups = 0;
    for (const Launch& part : parts) groups += part.callable.group_count;
    builder.task_loop(groups, [&](const kernel::Index& index) {
      const Value group = evaluate(builder, index);
      int64_t start = 0;
      for (auto first = parts.begin(); first != parts.end();) {
        const KernelThunk& model = first->callable;
        const int64_t count = model.group_count;
        const auto end = std::find_if(first, parts.end(), [&](const Launch& part) {
          return part.callable.kernel != model.kernel || part.callable.group_count != count;
        });
        const Value own = group - start;
        builder.when(as_unsigned(own) < count * (end - first), 1, [&] {
          std::vector<Value> pointers = wrapper.pointers_to(wrapper.take_in(model));
          for (auto part = first + 1; part != end; ++part) {
            const std::vector<kernel::Buffer> buffers = wrapper.take_in(part->callable);
            for (size_t i = 0; i < buffers.size(); ++i)
              pointers[i] = address_if(own >= count * (part - first), buffers[i], pointers[i]);
          }
          context_.module.call(builder, model.kernel, own % count, like(own, count), pointers);
        });
        start += count * (end - first);
        first = end;
      }
    });
    return in_place_of(parts, wrapper.finish(groups));
  }

  void append_level(const std::vector<Launch>& launches, Sequence& out) const {
    struct Bundle {
      std::vector<Launch> parts;
      Needs needs;
      bool has_heavy_part = false;  // that was built for no sub-group size
    };
    std::vector<Bundle> bundles;
    for (const Launch& launch : launches) {
      const KernelThunk& callable = launch.callable;
      const bool is_heavy = attributes_of(callable).sub_group_size == 0 &&
                            context_.function_of(callable).cycles >
                                kLightCycles * static_cast<double>(callable.group_count);
      const auto takes = [&](Bundle& bundle) {
        Needs more = needs_of(callable);
        more.calls = std::ranges::none_of(bundle.parts, [&](const Launch& part) {
          return part.callable.kernel == callable.kernel;
        });
        const bool has_size = bundle.needs.sub_group_size + more.sub_group_size > 0;
        return launch.is_short && bundle.parts[0].is_short &&
               !(has_size && (is_heavy || bundle.has_heavy_part)) &&
               bundle.needs.add(more, context_.target);
      };
      const auto found = std::find_if(bundles.begin(), bundles.end(), takes);
      Bundle& bundle = found != bundles.end()
                           ? *found
                           : bundles.emplace_back(Bundle{.needs = needs_of(callable)});
      bundle.parts.push_back(launch);
      bundle.has_heavy_part |= is_heavy;
    }
    for (const Bundle& bundle : bundles)
      out.push_back(bundle.parts.size() == 1 ? bundle.parts[0].thunk
                                             : side_by_side(bundle.parts).thunk);
  }

  const LaunchContext& context_;
  std::vector<Launch> launches_;
  std::vector<Needs> chains_;
};

}  // namespace

void merge_launches(Sequence& thunks, const LaunchContext& context) {
  Sequence out;
  Merger merger(context);
  for (Thunk& thunk : thunks) {
    std::optional<KernelThunk> callable = context.as_callable(thunk);
    if (!callable || merger.size() == kLongestStretch) merger.flush(out);
    if (callable)
      merger.add(std::move(thunk), std::move(*callable));
    else
      out.push_back(std::move(thunk));
  }
  merger.flush(out);
  thunks = std::move(out);
}

}  // namespace jaxe::codegen
