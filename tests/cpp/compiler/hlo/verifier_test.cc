#include "compiler/hlo/verifier.h"

#include <gtest/gtest.h>

#include "modules.h"

namespace jaxe::hlo {
namespace {

using enum Opcode;

struct Malformed {
  std::string complaint;
  Opcode opcode;
  Shape shape;
  std::vector<Shape> operands;
  Attributes attributes = {};
  bool calls_add = false;
};

std::string verdict_on(const Malformed& bad) {
  const auto module = module_of(bad.operands, [&](const Values& given) {
    Computation& entry = *given[0]->parent();
    Instruction* op = entry.add(bad.opcode, bad.shape, entry.parameters(), bad.attributes);
    if (bad.calls_add) op->called = {make_combiner(scalar(given[0], DType::kF32, 0), kAdd)};
    op->metadata = {.op_name = "jit(f)/op", .source_file = "model.py", .source_line = 7};
    return op;
  });
  return error_of([&] { verify(*module); });
}

TEST(Verifier, NamesTheFaultAndTheUsersLine) {
  const Shape matrix = f32({2, 3});
  const IndexingDims rows = {{1}, {0}, {0}, 1};
  const std::vector<Malformed> cases = {
      {"number of operands", kAdd, matrix, {matrix}},
      {"dimensions of its operands", kAdd, matrix, {matrix, f32({3, 2})}},
      {"types of its operands", kSelect, matrix, {matrix, matrix, matrix}},
      {"element type", kSin, s32(), {s32()}},
      {"not an array", kNegate, f32(), {Shape::token()}},
      {"must have the shape pred[]", kCompare, f32(), {f32(), f32()}},
      {"changes the size", kReshape, f32({5}), {matrix}},
      {"size of a dimension", kBroadcast, matrix, {f32({3})}, {.dimensions = {0}}},
      {"repeated", kTranspose, matrix, {matrix}, {.dimensions = {1, 1}}},
      {"out of range", kReverse, matrix, {matrix}, {.dimensions = {-1}}},
      {"bounds", kSlice, f32({2}), {f32({3})}, {.slice = {{2, 4, 1}}}},
      {"out of range", kPad, f32({3}), {f32({3}), f32()}, {.padding = {{0, 0, INT64_MAX}}}},
      {"outside the joined", kConcatenate, matrix, {matrix, f32({3, 2})}, {.dimensions = {0}}},
      {"one index for each", kDynamicSlice, matrix, {matrix, s32()}, {.slice_sizes = {2, 3}}},
      {"larger than", kDynamicUpdateSlice, f32({2}), {f32({2}), f32({3}), s32()}},
      {"collapses a wide",
       kGather,
       matrix,
       {matrix, s32({2})},
       {.slice_sizes = {2, 3}, .indexing = rows}},
      {"updates do not match",
       kScatter,
       matrix,
       {matrix, s32({4}), matrix},
       {.indexing = rows},
       true},
      {"contracted", kDot, matrix, {matrix, matrix}, {.dot = {{1}, {0}}}},
      {"do not match the ranks", kConvolution, matrix, {matrix, f32({3})}},
      {"number of computations", kReduce, f32(), {f32({3}), f32()}, {.dimensions = {0}}},
      {"must take (s32[], s32[])", kReduce, s32(), {s32({3}), s32()}, {.dimensions = {0}}, true},
      {"stride", kReduceWindow, f32({3}), {f32({3}), f32()}, {.window = {{1, 0}}}, true},
      {"return pred[]", kSort, f32({3}), {f32({3})}, {.dimensions = {0}}, true},
      {"k is out of range", kTopK, matrix, {matrix}, {.k = 4}},
      {"no such element", kGetTupleElement, f32(), {Shape::tuple({f32()})}, {.index = 1}},
      {"selector", kConditional, f32(), {f32(), f32()}, {}, true},
      {"not square", kCholesky, matrix, {matrix}},
      {"lengths", kFft, matrix, {matrix}, {.fft_type = FftType::kRealForward, .fft_lengths = {4}}},
      {"aliases", kCustomCall, f32(), {matrix}, {.custom_call = {.aliases = {{}}}}},
  };
  for (const Malformed& bad : cases) {
    const std::string verdict = verdict_on(bad);
    EXPECT_NE(verdict.find(bad.complaint), std::string::npos)
        << name_of(bad.opcode) << ": " << verdict;
    EXPECT_NE(verdict.find("(jit(f)/op) at model.py:7"), std::string::npos) << verdict;
  }
}

TEST(Verifier, RefusesBadSchedulesAndAliases) {
  const auto module = module_of({f32(), f32({2})}, [](const Values& given) { return -given[0]; });
  const auto complains_of = [&](const std::string& fault) {
    return error_of([&] { verify(*module); }).find(fault) != std::string::npos;
  };
  const std::vector<Instruction*> order = module->entry()->post_order();
  module->entry()->schedule = {order[2], order[0], order[1]};
  EXPECT_TRUE(complains_of("is scheduled before"));
  module->entry()->schedule = {order[0], order[1]};
  EXPECT_TRUE(complains_of("is not scheduled"));
  module->entry()->schedule = order;
  module->aliases = {{.input = 1}};
  EXPECT_TRUE(complains_of("aliases"));
  module->aliases = {{.input = 0}};
  EXPECT_NO_THROW(verify(*module));
}

}  // namespace
}  // namespace jaxe::hlo
