// Any of a GPU matmul's candidates gives the right sums, and not only the one that a small problem
// ranks first.
#include "compiler/codegen/gpu/matmul_config.h"

#include <algorithm>

#include "base/hash.h"
#include "compiler/compiler.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/proto/proto.h"
#include "run.h"

namespace jaxe {
namespace {

using codegen::gpu::MatmulConfig;

// No tile divides these, and the rows make several bands and a short one.
constexpr int64_t kRows = 296;
constexpr int64_t kK = 136;
constexpr int64_t kColumns = 264;

int entry(int operand, int64_t own, int64_t k) {
  return static_cast<int>(hash_combine(hash_combine(operand + 1, own), k) % 9) - 4;
}

struct Case {
  const char* name;
  const char* gpu;
  DType dtype;
  bool is_transposed;
  double (*score)(const MatmulConfig&);  // the highest is taken
};

double largest(const MatmulConfig& config) {
  return config.mma.speed * config.tiling.size(0) * config.tiling.size(1) * config.tiling.each[0] *
         config.tiling.each[1];
}

double flat_and_longest(const MatmulConfig& config) {
  return config.mma.speed * config.k_step * config.tiling.size(1) / config.tiling.size(0);
}

const Case kCases[] = {
    {"Dg2Largest", "dg2", DType::kBF16, false, largest},
    {"Dg2FlatTransposed", "dg2", DType::kF16, true, flat_and_longest},
    {"BmgLargest", "bmg", DType::kBF16, false, largest},
    {"BmgLargestTransposed", "bmg", DType::kBF16, true, largest},
    {"BmgLargestFloat32", "bmg", DType::kF32, false, largest},
    {"MtlLargestInt8", "mtl", DType::kS8, true, largest},
    {"GenericLargest", "generic", DType::kF32, true, largest},
    {"GenericFlatInt8", "generic", DType::kS8, false, flat_and_longest},
};

class MatmulConfigs : public testing::TestWithParam<Case> {};

TEST_P(MatmulConfigs, GiveExactSumsAndStayInsideTheirBuffers) {
  const Case& example = GetParam();
  const DType sum_type = is_float(example.dtype) ? DType::kF32 : DType::kS32;
  hlo::Module module;
  module.set_entry(module.add_computation("main"));
  hlo::Values operands;
  std::vector<std::string> literals(2);
  Dims k_dims;
  for (const int operand : {0, 1}) {
    const int64_t k_dim = k_dims.emplace_back((operand == 0) != example.is_transposed ? 1 : 0);
    Dims dims(2, operand == 0 ? kRows : kColumns);
    dims[k_dim] = kK;
    operands.emplace_back(module.entry()->add_parameter(Shape::array(example.dtype, dims)));
    for (int64_t i = 0; i < product(dims); ++i) {
      const Dims at{i / dims[1], i % dims[1]};
      literals[operand] +=
          hlo::scalar_literal(example.dtype, entry(operand, at[1 - k_dim], at[k_dim]));
    }
  }
  module.entry()->set_root(build(operands[0], hlo::Opcode::kDot, operands,
                                 {.dot = {{k_dims[0]}, {k_dims[1]}}}, Shape::array(sum_type))
                               .get());
  std::string expected;
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    int sum = 0;
    for (int64_t k = 0; k < kK; ++k) sum += entry(0, i / kColumns, k) * entry(1, i % kColumns, k);
    expected += hlo::scalar_literal(sum_type, sum);
  }

  const auto devices = runtime::open_devices({.target = example.gpu});
  compiler::Options options{devices[0]->info().target, {.checks_bounds = true}};
  options.codegen.edit_matmul_configs = [&](std::vector<MatmulConfig>& configs) {
    configs.front() = *std::ranges::max_element(configs, {}, example.score);
  };
  EXPECT_TRUE(run(*devices[0], compiler::compile(hlo::export_module(module), options).program,
                  literals) == expected);
}

INSTANTIATE_TEST_SUITE_P(Targets, MatmulConfigs, testing::ValuesIn(kCases),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace jaxe
