// The shape of what the passes leave. That values are kept is for the Python tests, where XLA runs
// the module before and after.
#include "compiler/passes/passes.h"

#include <gtest/gtest.h>

#include "../hlo/modules.h"
#include "compiler/hlo/verifier.h"

namespace jaxe::hlo {
namespace {

using enum Opcode;

void prepare(Module& module, const Target& target = {}) {
  passes::prepare_for_fusion(module, target, passes::Effort::kFull,
                             [](std::string_view, const Module& each) { verify(each); });
}

// Without parameters, constants and tuples.
std::string ops_of(const Computation& computation) {
  std::vector<std::string_view> names;
  for (const Instruction* each : computation.post_order()) {
    const Opcode opcode = each->opcode;
    if (opcode == kParameter || opcode == kConstant || opcode == kTuple ||
        opcode == kGetTupleElement)
      continue;
    names.push_back(name_of(opcode));
  }
  return join(names, " ");
}

std::string ops_left(const std::vector<Shape>& parameters,
                     const std::function<Value(const Values&)>& root) {
  const auto module = module_of(parameters, root);
  prepare(*module);
  return ops_of(*module->entry());
}

Value floor_of(Value x) { return elementwise(kFloor, {x}); }

TEST(Simplify, MergesChainsOfViews) {
  EXPECT_EQ(ops_left({f32({2, 3})},
                     [](const Values& x) {
                       return transpose(transpose(x[0], {1, 0}), {1, 0});
                     }),
            "");
  EXPECT_EQ(
      ops_left({f32({3})},
               [](const Values& x) {
                 return transpose(broadcast(reshape(x[0], {3, 1}), {4, 3, 1}, {1, 2}), {1, 2, 0});
               }),
      "broadcast");
  EXPECT_EQ(ops_left({f32({3}), f32({9})},
                     [](const Values& x) {
                       return slice_in_dim(
                           slice_in_dim(pad_in_dim(concatenate(x, 0), 0, 2, 2), 0, 1, 14), 0, 5, 12,
                           2);
                     }),
            "slice");
}

TEST(Expand, MapsOfOneFunctionDoNotShareItsLoop) {
  const auto module = module_of({f32({3}), f32({3})}, [](const Values& x) {
    Computation* function = make_computation(x[0], "function", {f32({})}, [](const Values& given) {
      return for_loop(5, {given[0], given[0]}, [](Value, const Values& state) -> Values {
        return {floor_of(state[0] * 1.5), state[1] * 2};
      })[0];
    });
    const auto map = [&](Value array) {
      return build(array, kMap, {array}, {.dimensions = {0}}, {}, {function});
    };
    return map(x[0]) - map(x[1]);
  });
  prepare(*module);
  // The entry, and for each map a body and a condition of two loops.
  EXPECT_EQ(module->control_flow_computations().size(), 9U);
}

TEST(Simplify, ComputesBeforeBroadcasting) {
  const auto module = module_of({f32({3})}, [](const Values& x) {
    return floor_of(broadcast(x[0], {5, 3}, {1}) * 3);
  });
  prepare(*module);
  EXPECT_EQ(ops_of(*module->entry()), "broadcast multiply floor broadcast");
  EXPECT_EQ(module->entry()->root()->operand(0)->shape, f32({3}));
}

TEST(Simplify, SharesEqualWorkWhateverItsCombiner) {
  EXPECT_EQ(ops_left({f32({3}), f32({3})},
                     [](const Values& x) { return sum(x[0] * x[1], {0}) - sum(x[1] * x[0], {0}); }),
            "multiply reduce subtract");
}

TEST(Simplify, RewritesKeepTheUsersLine) {
  const auto module = module_of({f32({3})}, [](const Values& x) {
    const Value quotient = x[0] / 3;
    quotient->metadata = {.source_file = "model.py", .source_line = 7};
    return quotient;
  });
  prepare(*module);
  EXPECT_EQ(describe(*module->entry()->root()), "multiply f32[3] (multiply) at model.py:7");
}

TEST(Simplify, LongChainNeedsNoDeepStack) {
  EXPECT_EQ(ops_left({s32()},
                     [](const Values& x) {
                       Value count = scalar(x[0], DType::kS32, 0);
                       const Value one = count + 1;
                       for (int i = 0; i < 30'000; ++i) count = count + one;
                       return x[0] * (count - 29'999);
                     }),
            "");
}

TEST(Loops, HoistOnlyWhatTakesNoMoreMemory) {
  const auto module = module_of({f32({100, 100}), f32({100})}, [](const Values& x) {
    return for_loop(5, x, [](Value, const Values& state) {
      const Value line = floor_of(state[1]);
      const Value table = broadcast(line, {100, 100}, {0}) * broadcast(line, {100, 100}, {1});
      return Values{state[0] - table, state[1]};
    })[0];
  });
  prepare(*module);
  EXPECT_EQ(ops_of(*module->entry()), "floor while");
  EXPECT_EQ(ops_of(*module->entry()->root()->operand(0)->called[0]),
            "broadcast broadcast multiply subtract add");
}

TEST(Loops, StateOfAnyStructureBecomesAFlatTuple) {
  const Shape nested = Shape::tuple({Shape::tuple({f32()}), Shape::tuple({})});
  const auto module = module_of({nested}, [&](const Values& x) {
    Computation* body = make_computation(x[0], "body", {nested}, [&](const Values& state) {
      return assemble(state[0], nested, {leaves(state[0])[0] * 2});
    });
    Computation* test = make_computation(x[0], "test", {nested}, [](const Values& state) {
      return compare(Direction::kLt, leaves(state[0])[0], 9);
    });
    return build(x[0], kWhile, x, {}, {}, {body, test});
  });
  prepare(*module);
  EXPECT_EQ(module->entry()->root()->shape, nested);
  EXPECT_EQ(module->control_flow_computations().front()->root()->shape, Shape::tuple({f32()}));
}

TEST(Loops, FillIsSkippedOnlyIfEveryRowIsWritten) {
  for (const int trips : {4, 3}) {
    const std::string ops = ops_left({f32({1, 2})}, [&](const Values& x) {
      return for_loop(
          trips, {filled(x[0], f32({4, 2}), 0), x[0]}, [](Value i, const Values& state) {
            return Values{dynamic_update_in_dim(state[0], state[1], 0, 3 - i), state[1]};
          })[0];
    });
    EXPECT_EQ(ops, trips == 4 ? "custom-call while" : "broadcast while");
  }
}

TEST(CustomCalls, LayoutsBecomeTransposesOnlyOnce) {
  Shape by_columns = f32({2, 3});
  by_columns.minor_to_major = {0, 1};
  const auto module = module_of({f32({2, 3})}, [&](const Values& x) {
    return build(x[0], kCustomCall, x,
                 {.custom_call = {"f", CustomCall::kTypedFfi, false, true, {by_columns}}},
                 by_columns);
  });
  prepare(*module);
  prepare(*module);
  EXPECT_EQ(ops_of(*module->entry()), "transpose reshape custom-call reshape transpose");
}

TEST(DoublePrecision, IsRefusedUnlessItFoldsAway) {
  const Target target = {.name = "dg2", .has_fp64 = false};
  const auto narrowed = module_of({f32({2})}, [](const Values& x) {
    const Value wide = filled(x[0], Shape::array(DType::kF64, {2}), 0.1) * 3;
    return x[0] + convert(build(wide, kOptimizationBarrier, {wide}), DType::kF32);
  });
  EXPECT_NO_THROW(prepare(*narrowed, target));
  const auto widened =
      module_of({f32({2})}, [](const Values& x) { return floor_of(convert(x[0], DType::kF64)); });
  const std::string error = error_of([&] { prepare(*widened, target); });
  EXPECT_NE(error.find("floor f64[2]"), std::string::npos) << error;
  EXPECT_NE(error.find("has no fp64"), std::string::npos) << error;
}

}  // namespace
}  // namespace jaxe::hlo
