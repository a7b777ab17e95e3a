// Which ops become calls of oneMKL or oneDNN. Their values are tested with the package, in sycl/.
#include <gtest/gtest.h>

#include "../hlo/modules.h"
#include "compiler/hlo/verifier.h"
#include "compiler/passes/passes.h"

namespace jaxe::hlo {
namespace {

using enum DType;

passes::Libraries accepting(const std::string& routine) {
  return {[routine](const Instruction& call) {
    return call.attributes.backend_config.find(routine) != std::string::npos;
  }};
}

std::string ops_after(const passes::Libraries& libraries, const std::vector<Shape>& parameters,
                      const std::function<Value(const Values&)>& root) {
  const auto module = module_of(parameters, root);
  passes::prepare_for_fusion(
      *module, {}, passes::Effort::kFull,
      [](std::string_view, const Module& each) { verify(each); }, libraries);
  std::vector<std::string_view> names;
  for (const Instruction* each : module->entry()->post_order()) {
    if (each->opcode != Opcode::kParameter && each->opcode != Opcode::kReshape) {
      names.push_back(name_of(each->opcode));
    }
  }
  return join(names, " ");
}

std::string product_ops(const passes::Libraries& libraries, DType dtype, const Dims& lhs,
                        const Dims& rhs, const DotDims& dims = {{1}, {0}}) {
  return ops_after(libraries, {Shape::array(dtype, lhs), Shape::array(dtype, rhs)},
                   [&](const Values& x) { return dot(x[0], x[1], dims); });
}

TEST(Libraries, TakeOnlyLargeMatmulsOfFloats) {
  EXPECT_EQ(product_ops(accepting("gemm"), kF32, {512, 512}, {512, 512}), "custom-call");
  EXPECT_EQ(product_ops(accepting("gemm"), kF32, {256, 256}, {256, 256}), "dot");
  EXPECT_EQ(product_ops(accepting("gemm"), kF32, {8, 8192}, {8192, 8192}), "dot");
  EXPECT_EQ(product_ops(accepting("gemm"), kS32, {512, 512}, {512, 512}), "dot");
}

TEST(Libraries, LeaveWhatTheyRefuse) {
  EXPECT_EQ(product_ops(accepting("fft"), kF32, {512, 512}, {512, 512}), "dot");
  EXPECT_EQ(product_ops({}, kF32, {512, 512}, {512, 512}), "dot");
}

TEST(Libraries, GetACopyOnlyOfWhatIsNoMatrix) {
  EXPECT_EQ(product_ops(accepting("gemm"), kF32, {512, 512}, {512, 512}, {{0}, {1}}),
            "custom-call");
  EXPECT_EQ(product_ops(accepting("gemm"), kF32, {512, 512}, {32, 512, 32}, {{1}, {1}}),
            "transpose custom-call");
}

TEST(Libraries, AreAskedForAWiderResultNext) {
  const passes::Libraries wide{[](const Instruction& call) { return call.shape.dtype == kF32; }};
  EXPECT_EQ(product_ops(wide, kBF16, {512, 512}, {512, 512}), "custom-call convert");
}

TEST(Libraries, GetAnFftBeforeItIsExpanded) {
  const auto fft = [](const Values& x) {
    return build(x[0], Opcode::kFft, x, {.fft_lengths = {1024}});
  };
  EXPECT_EQ(ops_after(accepting("fft"), {Shape::array(kC64, {64, 1024})}, fft), "custom-call");
}

}  // namespace
}  // namespace jaxe::hlo
