#include "compiler/codegen/launches/wrapper.h"

#include <algorithm>
#include <numeric>

#include "compiler/codegen/gpu/grid.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/memory.h"

namespace jaxe::codegen {
namespace {

using kernel::Index;
using program::KernelThunk;

constexpr int64_t kMaxSerialGroups = 4;
constexpr double kMaxSerialCycles = 1000;
// Beyond this a launch is a small part of a copy's time, and the driver's copies are tuned.
constexpr int64_t kLargestCopyBytes = 4 << 20;

KernelThunk copy_launch(const program::CopyThunk& copy, const LaunchContext& context) {
  constexpr int64_t kWidestMove = 16;
  const int64_t size = copy.source.size;
  const int64_t move =
      std::gcd(std::gcd(size, kWidestMove), std::gcd(copy.source.offset, copy.destination.offset));
  const DType word = move < 4 ? DType::kU8 : DType::kU32;
  const int lanes = move < 4 ? 1 : static_cast<int>(move / 4);
  const int64_t words = size / byte_width(word);
  const int64_t groups = ceil_div(words / lanes, gpu::kGroupSize);

  kernel::Builder builder(context.target);
  const kernel::Buffer source = builder.parameter(word, words);
  const kernel::Buffer destination = builder.parameter(word, words);
  builder.task_loop(groups, [&](const Index& group) {
    gpu::when_below(builder, group * gpu::kGroupSize + builder.work_item(), words / lanes,
                    [&](const Index& item) {
                      const Index position = item * lanes + builder.lane(lanes);
                      store(destination, position, read(builder, source, position));
                    });
  });
  return {
      context.module.add(builder.finish()), {copy.source, copy.destination}, groups, 0, 2 * size};
}

}  // namespace

std::optional<KernelThunk> LaunchContext::as_callable(const program::Thunk& thunk) const {
  if (const auto* launch = std::get_if<KernelThunk>(&thunk.action))
    return function_of(*launch).is_callable ? std::optional(*launch) : std::nullopt;
  const auto* copy = std::get_if<program::CopyThunk>(&thunk.action);
  if (copy == nullptr || copy->source.size == 0 || copy->source.size > kLargestCopyBytes ||
      !is_on_device[copy->source.slot] || !is_on_device[copy->destination.slot]) {
    return std::nullopt;
  }
  return copy_launch(*copy, *this);
}

bool overlap(const program::Slice& a, const program::Slice& b) {
  return a.slot == b.slot && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

bool fits_one_group(const KernelThunk& launch, const KernelModule& module) {
  const KernelModule::Function& function = module.at(launch.kernel);
  return launch.group_count <= 1 ||
         (function.printed.attributes.group_size > 1 && launch.group_count <= kMaxSerialGroups &&
          function.cycles <= kMaxSerialCycles);
}

bool call_in_one_group(kernel::Builder& caller, const KernelModule& module,
                       const KernelThunk& launch, const std::vector<kernel::Value>& pointers) {
  const int64_t tasks = std::max<int64_t>(launch.group_count, 1);
  bool agrees = true;
  caller.loop(tasks, [&](const Index& task) {
    agrees = module.call(caller, launch.kernel, evaluate(caller, task),
                         caller.integer(DType::kS32, tasks), pointers);
    if (caller.is_gpu()) caller.barrier(kernel::Fence::kAll);
  });
  return agrees;
}

Wrapper::Wrapper(const LaunchContext& context, int64_t group_size)
    : context_(context), builder_(context.target) {
  builder_.set_group_size(group_size);
}

kernel::Buffer Wrapper::add_argument(const program::Slice& slice, bool is_written) {
  launch_.arguments.push_back(slice);
  function_.writes.push_back(is_written);
  return builder_.parameter(DType::kS8, std::max<int64_t>(slice.size, 1));
}

std::vector<kernel::Buffer> Wrapper::take_in(const KernelThunk& launch) {
  const KernelModule::Function& callee = context_.function_of(launch);
  function_.callees.push_back(launch.kernel);
  function_.cycles += callee.cycles;
  launch_.flops += launch.flops;
  launch_.bytes_accessed += launch.bytes_accessed;
  std::vector<kernel::Buffer> buffers;
  for (size_t i = 0; i < launch.arguments.size(); ++i)
    buffers.push_back(add_argument(launch.arguments[i], callee.writes[i]));
  return buffers;
}

std::vector<kernel::Value> Wrapper::pointers_to(const std::vector<kernel::Buffer>& buffers) {
  std::vector<kernel::Value> pointers;
  pointers.reserve(buffers.size());
  for (const kernel::Buffer& buffer : buffers) pointers.push_back(address(builder_, buffer, 0));
  return pointers;
}

KernelThunk Wrapper::finish(int64_t group_count) {
  function_.printed = print_function(builder_.finish());
  launch_.kernel = context_.module.add(std::move(function_));
  launch_.group_count = group_count;
  return launch_;
}

}  // namespace jaxe::codegen
