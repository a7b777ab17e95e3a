#include "compiler/kernel/builder.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "compiler/kernel/memory.h"
#include "compiler/kernel/printer.h"

namespace jaxe::kernel {
namespace {

int64_t count_nodes(const Builder& builder, Op op, int lanes) {
  const std::vector<Node>& nodes = builder.function().nodes;
  return std::count_if(nodes.begin(), nodes.end(),
                       [&](const Node& node) { return node.op == op && node.type.lanes == lanes; });
}

TEST(Builder, SharesEqualValuesAndHoistsThemOutOfLoops) {
  Builder builder;
  const Buffer input = builder.parameter(DType::kF32, 8);
  const Buffer output = builder.parameter(DType::kF32, 8);
  Value invariant;
  Value varying;
  builder.loop(8, [&](const Index& i) {
    invariant = call("exp", {read(builder, input, 0)});
    varying = invariant * read(builder, input, i);
    EXPECT_EQ(call("exp", {read(builder, input, 0)}).id(), invariant.id());
    store(output, i, varying);
  });
  EXPECT_TRUE(builder.in_scope(invariant));
  EXPECT_FALSE(builder.in_scope(varying));
  const std::string text = print_function(builder.finish()).text;
  EXPECT_LT(text.find("exp("), text.find("for ("));
}

TEST(Builder, ATrialLeavesNothingBehind) {
  Builder builder;
  const Buffer buffer = builder.parameter(DType::kF32, 64);
  const auto fill = [&](int64_t count) {
    builder.loop(
        count, [&](const Index& i) { store(buffer, i, call("sin", {read(builder, buffer, i)})); });
  };
  EXPECT_GT(builder.trial([&] { fill(64); }), builder.trial([&] { fill(8); }));
  EXPECT_EQ(print_function(builder.finish()).text.find("sin"), std::string::npos);
}

TEST(Memory, PicksTheAccessThatFitsTheLanes) {
  const auto loads = [](int64_t stride, int lanes) {
    Builder builder;
    const Buffer buffer = builder.parameter(DType::kF32, 4096);
    builder.loop(
        4, [&](const Index& i) { read(builder, buffer, i * 512 + builder.lane(8) * stride); });
    return count_nodes(builder, Op::kRead, lanes);
  };
  EXPECT_EQ(loads(0, 1), 1);
  EXPECT_EQ(loads(1, 8), 1);
  EXPECT_EQ(loads(2, 8), 2);
  EXPECT_EQ(loads(50, 1), 8);
}

TEST(Memory, GuardsOnlyTheLoadsThatCanLeaveTheBuffer) {
  const auto is_guarded = [](int64_t count) {
    Builder builder;
    const Buffer buffer = builder.parameter(DType::kF32, count);
    bool guarded = false;
    builder.loop(4, [&](const Index& i) {
      guarded =
          read(builder, buffer, assume(i * 8 + builder.lane(8), below(count))).node().near_edge;
    });
    return guarded;
  };
  EXPECT_FALSE(is_guarded(32));
  EXPECT_TRUE(is_guarded(31));
}

TEST(Conditions, AreScalarWhereAllLanesAgree) {
  Builder builder;
  builder.loop(8, [&](const Index& i) {
    const Index position = i * 8 + builder.lane(8);
    EXPECT_EQ(within(builder, position, {16, 39}).holds.lanes(), 1);
    EXPECT_EQ(within(builder, position, {16, 40}).holds.lanes(), 8);
    EXPECT_EQ(within(builder, position, {0, 63}).holds.constant_bits(), 1);
  });
}

}  // namespace
}  // namespace jaxe::kernel
