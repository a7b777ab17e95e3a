#include <gtest/gtest.h>

#include "compiler/compiler.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/proto/proto.h"
#include "run.h"

namespace jaxe {
namespace {

TEST(LongKernel, IsSeveralLaunchesThatEachDoTheirShare) {
  constexpr int64_t kRows = 700;
  const Shape shape = Shape::array(DType::kF32, {kRows, 400});
  hlo::Module module;
  module.set_entry(module.add_computation("main"));
  const hlo::Value x = module.entry()->add_parameter(shape);
  module.entry()->set_root(dot(x, x, {{1}, {1}}).get());
  const auto devices = runtime::open_devices({.target = "generic"});
  Target tiny = devices[0]->info().target;
  tiny.resident_work_items = 4;
  const program::Program program =
      compiler::compile(hlo::export_module(module), {.target = tiny}).program;
  EXPECT_GT(program.thunks.size(), 2U);
  EXPECT_EQ(program.kernels.size(), 1U);

  std::vector<float> values;
  for (int64_t row = 0; row < kRows; ++row)
    values.insert(values.end(), shape.dims[1], static_cast<float>(row % 97));
  const std::string literal = run(
      *devices[0], program, {{reinterpret_cast<const char*>(values.data()), 4 * values.size()}});
  const std::span got(reinterpret_cast<const float*>(literal.data()), kRows * kRows);
  for (int64_t i = 0; i < std::ssize(got); ++i)
    ASSERT_EQ(got[i], shape.dims[1] * (i / kRows % 97) * (i % kRows % 97)) << i;
}

}  // namespace
}  // namespace jaxe
