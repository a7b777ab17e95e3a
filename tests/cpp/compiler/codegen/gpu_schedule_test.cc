// What makes GPU kernels fast, read off the kernel IR.
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "compiler/codegen/fusion_kernel.h"
#include "compiler/codegen/work.h"
#include "compiler/fusion/fusion.h"
#include "compiler/hlo/builder.h"
#include "compiler/kernel/printer.h"

namespace jaxe::codegen {
namespace {

using hlo::Opcode;
using kernel::Function;
using kernel::Node;
using kernel::Op;
using Expression = std::function<hlo::Value(const hlo::Values&)>;

// An address or a loop bound, for one work-item in the first trip of every loop. Data reads as
// zero.
int64_t evaluate(const Function& function, int id, int64_t work_item) {
  const Node& node = function.nodes[id];
  const auto operand = [&](size_t i) { return evaluate(function, node.operands[i], work_item); };
  switch (node.op) {
    case Op::kConstant:
      return node.immediate;
    case Op::kId:
      return node.callee == "get_sub_group_id" ? 0 : work_item;
    case Op::kRead:
    case Op::kTaskFor:
      return 0;
    case Op::kFor:
    case Op::kConvert:
    case Op::kBitcast:
      return operand(0);
    case Op::kAdd:
      return operand(0) + operand(1);
    case Op::kSubtract:
      return operand(0) - operand(1);
    case Op::kMultiply:
      return operand(0) * operand(1);
    case Op::kDivide:
      return operand(0) / operand(1);
    case Op::kRemainder:
      return operand(0) % operand(1);
    case Op::kLess:
      return operand(0) < operand(1) ? 1 : 0;
    case Op::kSelect:
      return operand(operand(0) != 0 ? 1 : 2);
    default:
      internal("the test cannot evaluate op ", static_cast<int>(node.op));
  }
}

struct Access {
  const Node* node;
  int64_t repeats;  // for each work-item of a launch, over all its tasks
};

void find_global_accesses(const Function& function, const std::vector<int>& block, int64_t repeats,
                          std::vector<Access>& found) {
  for (const int id : block) {
    const Node& node = function.nodes[id];
    const bool touches_memory =
        node.op == Op::kRead || node.op == Op::kLoad || node.op == Op::kStore;
    if (touches_memory && function.buffers[node.immediate].space == kernel::Space::kGlobal)
      found.push_back({&node, repeats});
    int64_t trips = node.op == Op::kTaskFor ? evaluate(function, node.operands[0], 0) : 1;
    if (node.op == Op::kFor)
      trips = evaluate(function, node.operands[1], 0) - evaluate(function, node.operands[0], 0);
    find_global_accesses(function, node.body, repeats * trips, found);
  }
}

std::vector<Access> global_accesses(const Function& function) {
  std::vector<Access> found;
  find_global_accesses(function, function.body, 1, found);
  return found;
}

struct Case {
  std::string name;
  std::vector<Shape> inputs;
  Expression expression;
};

struct Compiled {
  std::vector<Function> launches;
  int64_t bytes = 0;
};

Compiled compile(const Case& example, const Target& target) {
  hlo::Module module;
  module.set_entry(module.add_computation("main"));
  hlo::Values inputs;
  for (const Shape& shape : example.inputs)
    inputs.emplace_back(module.entry()->add_parameter(shape));
  module.entry()->set_root(example.expression(inputs).get());
  fusion::fuse(module, target);
  Compiled compiled;
  for (const hlo::Instruction* instruction : module.entry()->post_order()) {
    if (instruction->opcode != Opcode::kFusion) continue;
    compiled.bytes += work_of(*instruction).bytes;
    for (Function& launch : generate_kernel(*instruction, target).launches)
      compiled.launches.push_back(std::move(launch));
  }
  return compiled;
}

Shape f32(const Dims& dims) { return Shape::array(DType::kF32, dims); }

Case matmul_of(DType dtype, int64_t left_summed, int64_t right_summed) {
  const Shape matrix = Shape::array(dtype, {2048, 2048});
  return {concat("dot_", name_of(dtype), left_summed, right_summed),
          {matrix, matrix},
          [=](const hlo::Values& x) {
            return dot(x[0], x[1], {{left_summed}, {right_summed}, {}, {}});
          }};
}

hlo::Value softmax(const hlo::Values& x) {
  const Dims& dims = x[0].dims();
  const hlo::Value most = reduce(x[0], Opcode::kMaximum, scalar(x[0], DType::kF32, 0), {1});
  const hlo::Value weights = hlo::elementwise(Opcode::kExp, {x[0] - broadcast(most, dims, {0})});
  return weights / broadcast(sum(weights, {1}), dims, {0});
}

hlo::Value cumulative_sum(hlo::Value x, int64_t dim) {
  std::vector<hlo::WindowDim> window(x.rank());
  window[dim] = {.size = x.size(dim), .padding_low = x.size(dim) - 1};
  return build(x, Opcode::kReduceWindow, {x, scalar(x, x.dtype(), 0)}, {.window = window}, {},
               sum(x, {0})->called);
}

std::vector<Case> large_cases() {
  const Shape matrix = f32({4001, 2003});
  using Inputs = const hlo::Values&;
  return {
      {"elementwise", {matrix, matrix}, [](Inputs x) { return x[0] * x[1] + 1; }},
      {"vectors",
       {f32({4096, 2048}), f32({2048})},
       [](Inputs x) { return x[0] + broadcast(x[1], x[0].dims(), {1}); }},
      {"transpose",
       {matrix},
       [](Inputs x) {
         return transpose(x[0] * 2, {1, 0}) + 1;
       }},
      {"row_sums", {matrix}, [](Inputs x) { return sum(x[0], {1}); }},
      {"column_sums", {matrix}, [](Inputs x) { return sum(x[0], {0}); }},
      {"total",
       {matrix},
       [](Inputs x) {
         return sum(x[0], {0, 1});
       }},
      {"softmax", {f32({4096, 1000})}, softmax},
      {"row_scans", {matrix}, [](Inputs x) { return cumulative_sum(x[0], 1); }},
      {"column_scans", {f32({100, 100000})}, [](Inputs x) { return cumulative_sum(x[0], 0); }},
  };
}

std::vector<Case> large_matmuls() {
  return {matmul_of(DType::kF32, 1, 0), matmul_of(DType::kF32, 0, 1), matmul_of(DType::kBF16, 1, 0),
          matmul_of(DType::kBF16, 0, 1), matmul_of(DType::kS8, 1, 1)};
}

std::vector<Case> all_cases() {
  std::vector<Case> cases = large_cases();
  std::ranges::move(large_matmuls(), std::back_inserter(cases));
  return cases;
}

int64_t work_items_of(const Function& launch) {
  return launch.max_tasks * launch.attributes.group_size;
}

// Twice the registers leave half of the threads, and XMX on dg2 takes half of each one's lanes.
int64_t work_items_to_fill(const Function& launch, const Target& target) {
  const int width = launch.attributes.sub_group_size;
  return target.resident_work_items * (width != 0 ? width : kWorkItemsPerThread) /
         kWorkItemsPerThread / (launch.attributes.features.has(Feature::kLargeRegisters) ? 2 : 1);
}

class GpuSchedule : public testing::TestWithParam<std::string> {
 protected:
  const Target target_ = emulated_gpu(GetParam());
};

TEST_P(GpuSchedule, NeighbouringWorkItemsTouchNeighbouringElements) {
  for (const Case& example : large_cases()) {
    const Function main = compile(example, target_).launches.at(0);
    for (const Access& access : global_accesses(main)) {
      const int64_t width = access.node->type.lanes;
      for (int64_t item = 1; item < 8; ++item) {
        const int position = access.node->operands[0];
        const int64_t stride = evaluate(main, position, item) - evaluate(main, position, item - 1);
        EXPECT_TRUE(stride >= 0 && stride <= width) << example.name << " has the stride " << stride;
      }
    }
  }
}

TEST_P(GpuSchedule, MatmulsTouchMemoryInAlignedVectorsAndLongRuns) {
  for (const Case& example : large_matmuls()) {
    const Function main = compile(example, target_).launches.at(0);
    for (const Access& access : global_accesses(main)) {
      const int64_t bytes = access.node->type.bytes();
      const auto address = [&](int64_t item) {
        return evaluate(main, access.node->operands[0], item) *
               byte_width(main.buffers[access.node->immediate].scalar);
      };
      EXPECT_EQ(access.node->alignment, bytes) << example.name;
      for (int64_t item = 1; item < std::min<int64_t>(8, 32 / bytes); ++item)
        EXPECT_EQ(address(item) - address(item - 1), bytes) << example.name;
    }
  }
}

TEST_P(GpuSchedule, LargeProblemsFillTheDeviceWithinItsLimits) {
  for (const Case& example : all_cases()) {
    const std::vector<Function> launches = compile(example, target_).launches;
    EXPECT_GE(work_items_of(launches.at(0)), work_items_to_fill(launches[0], target_))
        << example.name;
    for (const Function& launch : launches) {
      EXPECT_LE(launch.attributes.local_bytes, target_.local_memory_bytes) << example.name;
      EXPECT_LE(launch.attributes.group_size, target_.max_work_group_size) << example.name;
    }
  }
}

TEST_P(GpuSchedule, KernelsOfOrdinarySizeHaveNo64BitIndex) {
  for (const Case& example : all_cases()) {
    for (const Function& launch : compile(example, target_).launches) {
      const std::string text = kernel::print_function(launch).text;
      EXPECT_EQ(text.find("long"), std::string::npos) << example.name;
      EXPECT_EQ(text.find("/ tasks"), std::string::npos) << example.name;
    }
  }
}

TEST_P(GpuSchedule, AMatmulUsesEachGlobalLoadAtLeast32TimesAndWhatTheGpuOffers) {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    const Function launch = compile(matmul_of(dtype, 1, 0), target_).launches.at(0);
    int64_t bytes = 0;
    for (const Access& access : global_accesses(launch)) {
      if (access.node->op != Op::kStore)
        bytes += access.repeats * launch.attributes.group_size * access.node->type.bytes();
    }
    EXPECT_LE(32 * bytes / byte_width(dtype), 2 * int64_t{2048} * 2048 * 2048);
    const Features used = launch.attributes.features;
    EXPECT_EQ(used.has(Feature::kXmx),
              dtype == DType::kBF16 && target_.features.has(Feature::kXmx));
    EXPECT_EQ(used.has(Feature::kBlock2d), target_.features.has(Feature::kBlock2d));
    EXPECT_EQ(bytes == 0, used.has(Feature::kBlock2d));
    // The dot of hlo/builder.h asks for the highest precision.
    EXPECT_FALSE(used.has(Feature::kXmxTf32));
  }
}

TEST_P(GpuSchedule, AMatmulWithASmallResultFillsTheDeviceToo) {
  const Case deep{"deep", {f32({1 << 20, 64}), f32({1 << 20, 32})}, [](const hlo::Values& x) {
                    return dot(x[0], x[1], {{0}, {0}, {}, {}});
                  }};
  const std::vector<Function> launches = compile(deep, target_).launches;
  ASSERT_EQ(launches.size(), 2U);
  EXPECT_GE(work_items_of(launches[0]), work_items_to_fill(launches[0], target_));
}

TEST_P(GpuSchedule, LaunchesAndBytesStayNearTheCpuSchedules) {
  for (const Case& example : all_cases()) {
    const Compiled gpu = compile(example, target_);
    const Compiled cpu = compile(example, {.compute_units = 8});
    EXPECT_LE(gpu.launches.size(), cpu.launches.size() + 1) << example.name;
    EXPECT_LE(gpu.bytes, cpu.bytes + cpu.bytes / 10) << example.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Targets, GpuSchedule, testing::ValuesIn(gpu_names()));

}  // namespace
}  // namespace jaxe::codegen
