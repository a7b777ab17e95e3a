#include "compiler/codegen/emitter.h"

#include <algorithm>
#include <unordered_map>

#include "base/hash.h"
#include "compiler/codegen/dynamic/dynamic_shape_kernel.h"
#include "compiler/codegen/fusion_kernel.h"
#include "compiler/codegen/gpu/matmul_config.h"
#include "compiler/codegen/kernel_module.h"
#include "compiler/codegen/launches/launches.h"
#include "compiler/codegen/tuning.h"
#include "compiler/codegen/work.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/memory.h"

namespace jaxe::codegen {
namespace {

using hlo::Instruction;

// Waking the other cores costs about as much as they save on a launch of this many cycles.
constexpr double kMinSharedCycles = 8'000;
// Long launches get more tasks than cores, so that one slow core does not hold the others up.
constexpr double kMinCyclesPerExtraTask = 100'000;
constexpr int64_t kMaxTasksPerCore = 4;

int64_t task_count(const kernel::Function& function, const Target& target) {
  if (is_gpu(target))
    return std::min(function.max_tasks, target.max_work_items / function.attributes.group_size);
  const double cycles = function.cycles;
  if (cycles < kMinSharedCycles || target.compute_units == 1) return 1;
  const auto affordable = [&](double cycles_each) {
    return static_cast<int64_t>(std::min(cycles / cycles_each, 1e9));
  };
  const int64_t cores = std::min<int64_t>(target.compute_units, affordable(kMinSharedCycles / 2));
  const int64_t rounds =
      std::clamp<int64_t>(affordable(kMinCyclesPerExtraTask) / cores, 1, kMaxTasksPerCore);
  return std::min(function.max_tasks, cores * rounds);
}

// A GPU's watchdog ends a launch after some seconds. These many of the estimate's cycles, for each
// work-item that the device holds, take about half of one.
constexpr double kMaxCyclesInLaunch = 9e6;

int64_t launch_count(const kernel::Function& function, int64_t tasks, const Target& target) {
  if (!is_gpu(target)) return 1;
  const int64_t group_size = function.attributes.group_size;
  const double wanted = function.cycles * static_cast<double>(group_size) /
                        (kMaxCyclesInLaunch * static_cast<double>(target.resident_work_items));
  const int64_t most = ceil_div(tasks * group_size, target.resident_work_items);
  return static_cast<int64_t>(std::min(wanted + 1, static_cast<double>(most)));
}

// Returns the numbers of the parameters that are left.
std::vector<size_t> drop_unused_parameters(kernel::Function& function) {
  std::vector<bool> is_used(function.buffers.size());
  for (const kernel::Node& node : function.nodes) {
    if (is_access(node.op)) is_used[node.immediate] = true;
  }
  std::vector<size_t> kept;
  size_t number = 0;
  for (kernel::Buffer& buffer : function.buffers) {
    if (buffer.space != kernel::Space::kGlobal) continue;
    // A private buffer that nothing allocates leaves no trace.
    if (is_used[buffer.id])
      kept.push_back(number);
    else
      buffer.space = kernel::Space::kPrivate;
    ++number;
  }
  return kept;
}

// On a GPU, all functions of a parallel loop are called from one kernel.
FusionKernel generate_for_one_core(const Instruction& fusion, const Target& target,
                                   CodegenOptions options) {
  options.edit_matmul_configs = [](std::vector<gpu::MatmulConfig>& configs) {
    std::stable_partition(configs.begin(), configs.end(), [](const gpu::MatmulConfig& each) {
      return each.group_size() == kUsualGroupSize;
    });
  };
  return generate_kernel(fusion, one_core_of(target), options);
}

uint64_t hash_structure(const hlo::Computation& computation) {
  uint64_t hash = 0;
  for (const Instruction* instruction : computation.post_order()) {
    hash = hash_combine(hash, static_cast<uint64_t>(instruction->opcode));
    for (const int64_t size : instruction->shape.dims) hash = hash_combine(hash, size);
    for (const int64_t dim : instruction->attributes.dimensions) hash = hash_combine(hash, dim);
    for (const hlo::SliceDim& slice : instruction->attributes.slice)
      hash = hash_combine(hash, slice.start);
    hash = hash_combine(hash, digest_of(instruction->attributes.literal).low);
    for (const hlo::Computation* callee : instruction->called)
      hash = hash_combine(hash, hash_structure(*callee));
  }
  return hash;
}

bool have_same_structure(const hlo::Computation& a, const hlo::Computation& b) {
  const std::vector<Instruction*> left = a.post_order();
  const std::vector<Instruction*> right = b.post_order();
  if (left.size() != right.size()) return false;
  std::vector<const Instruction*> clones(a.id_bound());
  const auto correspond = [&](const Instruction* x, const Instruction* y) {
    return clones[x->id()] == y;
  };
  const auto are_alike = [](const hlo::Computation* x, const hlo::Computation* y) {
    return have_same_structure(*x, *y);
  };
  for (size_t i = 0; i < left.size(); ++i) {
    const Instruction& x = *left[i];
    const Instruction& y = *right[i];
    if (x.opcode != y.opcode || x.shape != y.shape || x.attributes != y.attributes ||
        !std::equal(x.operands().begin(), x.operands().end(), y.operands().begin(),
                    y.operands().end(), correspond) ||
        !std::equal(x.called.begin(), x.called.end(), y.called.begin(), y.called.end(),
                    are_alike)) {
      return false;
    }
    clones[x.id()] = &y;
  }
  return correspond(a.root(), b.root());
}

}  // namespace

struct Emitter::State {
  struct Launch {
    program::KernelThunk thunk;  // with no arguments yet
    std::vector<size_t> taken;   // of the fusion's arguments; empty for all
    std::string share;           // a last argument, if the launch has only some of the tasks
  };

  struct Generated {
    const hlo::Computation* computation;
    std::vector<Launch> launches;
    Dims scratch_sizes;
    std::vector<std::string> constants;
    bool has_dynamic_shape;
  };

  State(const Target& target, const CodegenOptions& options) : target(target), options(options) {}

  program::KernelThunk clear_byte(const program::Slice& slice) {
    kernel::Builder builder(target);
    store(builder.parameter(DType::kU8, 1), 0, builder.integer(DType::kU8, 0));
    return {module.add(builder.finish()), {slice}};
  }

  // A function that does only some of the tasks of another. One more buffer holds two ints: the
  // number of its first task, and the count of all.
  int32_t add_for_share(int32_t number) {
    const kernel::PrintedFunction& whole = module.at(number).printed;
    kernel::Builder builder(target);
    builder.set_group_size(whole.attributes.group_size);
    std::vector<kernel::Value> pointers;
    for (size_t i = 0; i < whole.buffer_count; ++i)
      pointers.push_back(address(builder, builder.parameter(DType::kS8, 1), 0));
    const kernel::Buffer share = builder.parameter(DType::kS32, 2);
    module.call(builder, number, read(builder, share, 0) + builder.work_group(),
                read(builder, share, 1), pointers);
    return module.add(builder.finish(), {number});
  }

  void add_launches(const kernel::Function& function, const Work& work,
                    const std::vector<size_t>& taken, std::vector<Launch>& launches) {
    const int64_t tasks = task_count(function, target);
    const int64_t count = launch_count(function, tasks, target);
    const int32_t whole = module.add(function);
    const int32_t callee = count == 1 ? whole : add_for_share(whole);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = tasks * i / count;
      const int32_t share[] = {static_cast<int32_t>(first), static_cast<int32_t>(tasks)};
      launches.push_back(
          {{callee, {}, tasks * (i + 1) / count - first, work.flops / count, work.bytes / count},
           taken,
           {reinterpret_cast<const char*>(share), count == 1 ? 0 : sizeof share}});
    }
  }

  // Fusions that differ only in their names are generated once.
  const Generated& generate(const Instruction& fusion) {
    const Generated*& known = by_fusion[&fusion];
    if (known != nullptr) return *known;
    const hlo::Computation& computation = *fusion.called[0];
    const bool is_on_one_core = fusion.parent()->runs_on_one_core;
    const uint64_t hash = hash_combine(hash_structure(computation), is_on_one_core);
    const auto [first, last] = by_structure.equal_range(hash);
    for (auto entry = first; entry != last; ++entry) {
      if (have_same_structure(computation, *entry->second.computation))
        return *(known = &entry->second);
    }
    if (!in_crowds) {
      in_crowds = fusions_in_crowds(*computation.parent());
      if (options.tuner != nullptr && options.tuner->holds_contests())
        hold_contests(*computation.parent(), target, options);
    }
    const std::optional<FusionKernel> dynamic =
        options.shares_kernels_between_sizes && !options.checks_bounds
            ? generate_dynamic_shape_kernel(fusion, target, in_crowds->contains(&fusion))
            : std::nullopt;
    FusionKernel kernel = dynamic          ? *dynamic
                          : is_on_one_core ? generate_for_one_core(fusion, target, options)
                                           : generate_tuned_kernel(fusion, target, options);
    Generated generated{
        &computation, {}, kernel.scratch_sizes, kernel.constants, dynamic.has_value()};
    const Work work = work_of(fusion);
    const auto longest = std::ranges::max_element(kernel.launches, {}, &kernel::Function::cycles);
    for (kernel::Function& function : kernel.launches) {
      // Each of several launches needs only some of the arrays.
      const std::vector<size_t> taken =
          kernel.launches.size() > 1 ? drop_unused_parameters(function) : std::vector<size_t>();
      add_launches(function, {&function == &*longest ? work.flops : 0, work.bytes}, taken,
                   generated.launches);
    }
    return *(known = &by_structure.emplace(hash, generated)->second);
  }

  // Turns the thunks' function numbers into kernel numbers.
  void collect_kernels(program::Sequence& thunks, std::vector<program::Kernel>& kernels) {
    for (program::Thunk& thunk : thunks) {
      for (program::Sequence* inner : inner_sequences(thunk)) collect_kernels(*inner, kernels);
      auto* launch = std::get_if<program::KernelThunk>(&thunk.action);
      if (launch == nullptr) continue;
      const auto [entry, is_new] =
          kernel_numbers.try_emplace(launch->kernel, static_cast<int32_t>(kernels.size()));
      if (is_new) kernels.push_back(module.kernel(launch->kernel));
      launch->kernel = entry->second;
    }
  }

  Target target;
  CodegenOptions options;
  KernelModule module;
  std::optional<std::unordered_set<const Instruction*>> in_crowds;
  std::unordered_multimap<uint64_t, Generated> by_structure;
  std::unordered_map<const Instruction*, const Generated*> by_fusion;
  std::unordered_map<int32_t, int32_t> kernel_numbers;
};

Emitter::Emitter(const Target& target, const CodegenOptions& options)
    : state_(std::make_unique<State>(target, options)) {}

Emitter::~Emitter() = default;

bool Emitter::may_overwrite_operands(const Instruction& fusion) {
  return !state_->generate(fusion).has_dynamic_shape;
}

int64_t Emitter::scratch_bytes(const Instruction& fusion) {
  int64_t bytes = 0;
  for (const int64_t size : state_->generate(fusion).scratch_sizes)
    bytes += round_up(size, program::kAlignment);
  return bytes;
}

void Emitter::append_launches(const Instruction& fusion, const FusionMemory& memory,
                              program::Sequence& thunks) {
  const State::Generated& generated = state_->generate(fusion);
  std::vector<program::Slice> arguments = memory.operands;
  arguments.insert(arguments.end(), memory.outputs.begin(), memory.outputs.end());
  int64_t offset = memory.scratch.offset;
  for (const int64_t size : generated.scratch_sizes) {
    arguments.push_back({memory.scratch.slot, offset, size});
    offset += round_up(size, program::kAlignment);
  }
  for (const std::string& bytes : generated.constants) arguments.push_back(memory.constant(bytes));
  const std::string& label =
      fusion.metadata.op_name.empty() ? fusion.name : fusion.metadata.op_name;
  const program::Slice fault{memory.scratch.slot, memory.scratch.offset, 1};
  if (state_->options.checks_bounds) thunks.push_back({state_->clear_byte(fault), label});
  for (const auto& [thunk, taken, share] : generated.launches) {
    program::KernelThunk launch = thunk;
    if (taken.empty()) launch.arguments = arguments;
    for (const size_t number : taken) launch.arguments.push_back(arguments[number]);
    if (!share.empty()) launch.arguments.push_back(memory.constant(share));
    thunks.push_back({std::move(launch), label});
  }
  if (state_->options.checks_bounds) {
    thunks.push_back(
        {program::AssertThunk{fault, "a kernel went outside its memory in " + describe(fusion)},
         label});
  }
}

void Emitter::finish(program::Program& program) {
  save_launches(program, state_->module, state_->target, state_->options.fuses);
  state_->collect_kernels(program.thunks, program.kernels);
}

}  // namespace jaxe::codegen
