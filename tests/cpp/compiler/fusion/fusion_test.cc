#include "compiler/fusion/fusion.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/fusion/aliasing.h"
#include "compiler/fusion/block_fusion.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/verifier.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using hlo::Value;

class Fusion : public testing::Test {
 protected:
  Fusion() { module_.set_entry(module_.add_computation("main")); }

  Value input(const Dims& dims, DType dtype = DType::kF32) {
    return module_.entry()->add_parameter(Shape::array(dtype, dims));
  }

  // The kernels, producers first.
  std::vector<const Instruction*> fused(Value result) {
    module_.entry()->set_root(result.get());
    const Target target{.compute_units = 2};
    fuse(module_, target);
    hlo::verify(module_);
    std::vector<const Instruction*> kernels;
    for (const Instruction* instruction : module_.entry()->post_order()) {
      if (instruction->opcode != Opcode::kFusion) continue;
      EXPECT_TRUE(is_emittable(*instruction, target));
      kernels.push_back(instruction);
    }
    return kernels;
  }

  int64_t count(Opcode opcode) const {
    int64_t total = 0;
    for (const hlo::Computation* computation : module_.post_order()) {
      for (const Instruction* instruction : computation->post_order())
        total += instruction->opcode == opcode ? 1 : 0;
    }
    return total;
  }

  static Value exp(Value x) { return hlo::elementwise(Opcode::kExp, {x}); }
  static Value matmul(Value a, Value b) { return dot(a, b, {{1}, {0}, {}, {}}); }

 private:
  hlo::Module module_;
};

TEST_F(Fusion, ADiamondOfViewsAndArithmeticIsOneKernel) {
  const Value shared = exp(reshape(transpose(input({30, 20}), {1, 0}), {600}));
  EXPECT_EQ(fused((shared + 1) * (shared - 2)).size(), 1);
  EXPECT_EQ(count(Opcode::kExp), 1);
}

TEST_F(Fusion, AnExpensiveValueIsStoredBeforeItIsRepeated) {
  const Value column = exp(input({500}));
  EXPECT_EQ(fused(input({300, 500}) * broadcast(column, {300, 500}, {1})).size(), 2);
}

TEST_F(Fusion, SoftmaxIsOneKernelThatStoresOnlyItsResult) {
  const Dims dims{512, 1000};
  const Value x = input(dims);
  const Value most = reduce(x, Opcode::kMaximum, scalar(x, DType::kF32, 0), {1});
  const Value weights = exp(x - broadcast(most, dims, {0}));
  const auto kernels = fused(weights / broadcast(sum(weights, {1}), dims, {0}));
  ASSERT_EQ(kernels.size(), 1);
  EXPECT_TRUE(is_block_fusion(*kernels[0]));
  EXPECT_EQ(kernels[0]->shape.leaves().size(), 1);
  EXPECT_EQ(count(Opcode::kExp), 1);
}

TEST_F(Fusion, AMatmulTakesItsEpilogue) {
  const Value product = matmul(input({64, 32}), input({32, 48}));
  EXPECT_EQ(fused(transpose(exp(product + broadcast(input({48}), {64, 48}, {1})), {1, 0})).size(),
            1);
}

TEST_F(Fusion, AReshapeOfAStoredValueNeedsNoKernel) {
  EXPECT_TRUE(fused(reshape(input({6, 7}), {42})).empty());
}

TEST_F(Fusion, AnUpdateMayReadTheWindowThatItWrites) {
  const Value target = input({100, 64});
  const Value row = input({}, DType::kS32);
  const auto kernels =
      fused(dynamic_update_in_dim(target, exp(dynamic_slice_in_dim(target, 0, row, 1)), 0, row));
  ASSERT_EQ(kernels.size(), 1);
  const std::vector<Alias> aliases = in_place_updates(*kernels[0]);
  ASSERT_EQ(aliases.size(), 1);
  EXPECT_EQ(kernels[0]->operand(aliases[0].operand), target.get());
}

TEST_F(Fusion, AnUpdateThatReadsElsewhereIsComputedFirst) {
  const Value target = input({100});
  EXPECT_EQ(fused(dynamic_update_in_dim(target, slice_in_dim(target, 0, 0, 90) * 2, 0,
                                        input({}, DType::kS32)))
                .size(),
            2);
}

TEST_F(Fusion, OnlyAnOperandThatIsReadInStepMayBeOverwritten) {
  const Value straight = input({40, 40});
  const auto kernels = fused(straight + transpose(input({40, 40}), {1, 0}));
  const std::vector<Alias> aliases = possible_overwrites(*kernels.at(0));
  ASSERT_EQ(aliases.size(), 1);
  EXPECT_EQ(kernels[0]->operand(aliases[0].operand), straight.get());
}

TEST_F(Fusion, RepeatedShiftsDoNotMultiplyTheCode) {
  Value x = input({4096});
  constexpr int kSteps = 40;
  for (int step = 0; step < kSteps; ++step)
    x = slice_in_dim(x, 0, 1, x.size(0)) + reverse(slice_in_dim(x, 0, 0, x.size(0) - 1), {0});
  EXPECT_GE(fused(x).size(), kSteps / 4);
}

TEST_F(Fusion, NoKernelExceedsTheLimitOnArguments) {
  Value total = input({64});
  for (int i = 0; i < 600; ++i) total = total + input({64});
  for (const Instruction* kernel : fused(total))
    EXPECT_LT(std::ssize(kernel->operands()) * 8, Target().max_argument_bytes);
}

}  // namespace
}  // namespace jaxe::fusion
