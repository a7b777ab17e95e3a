#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compiler.h"
#include "compiler/hlo/printer.h"
#include "compiler/hlo/proto/proto.h"
#include "compiler/hlo/verifier.h"
#include "hlo/modules.h"

namespace jaxe::compiler {
namespace {

using hlo::f32;
using hlo::Instruction;
using hlo::Module;
using hlo::Opcode;
using hlo::Value;
using hlo::Values;

constexpr std::array kStages = {Stage::kBeforeScheduling, Stage::kAfterScheduling};

// Two kernels that could run in either order.
std::string program_proto() {
  return export_module(*hlo::module_of({f32({8}), f32({5, 3})}, [](const Values& x) {
    const Value wave = hlo::elementwise(Opcode::kSin, {x[0] * 2}) + 1;
    return hlo::tuple(x[0], {wave, -x[1]});
  }));
}

Transform editing(Stage stage, const std::function<void(Module&)>& edit) {
  return {"mine", stage, [edit](std::string_view proto) {
            const auto module = hlo::import_module(proto);
            verify(*module);
            edit(*module);
            return export_module(*module);
          }};
}

Instruction& sine_in(const Module& module) {
  for (const hlo::Computation* computation : module.post_order()) {
    for (Instruction* each : computation->post_order()) {
      if (each->opcode == Opcode::kSin) return *each;
    }
  }
  invalid("there is no sine");
}

Compiled compile_with(std::vector<Transform> transforms) {
  return compile(program_proto(), {.transforms = std::move(transforms)});
}

TEST(Transforms, RunByStageAndThenInTheirOrder) {
  std::string calls;
  const auto noting = [&](Stage stage, char name) {
    return editing(stage, [&, name](Module& module) {
      calls += concat(name, module.entry()->schedule.empty() ? '-' : '+');
    });
  };
  compile_with({noting(kStages[1], 'a'), noting(kStages[0], 'b'), noting(kStages[1], 'c'),
                noting(kStages[0], 'd')});
  EXPECT_EQ(calls, "b-d-a+c+");
}

TEST(Transforms, EditInsideFusionChangesTheKernel) {
  for (const Stage stage : kStages) {
    const Compiled compiled = compile_with(
        {editing(stage, [](Module& module) { sine_in(module).opcode = Opcode::kCos; })});
    const std::string text = to_string(*hlo::import_module(compiled.optimized_module));
    EXPECT_NE(text.find(" cosine("), std::string::npos);
    EXPECT_EQ(text.find(" sine("), std::string::npos);
  }
}

TEST(Transforms, CustomCallInsideFusionSplitsIt) {
  for (const Stage stage : kStages) {
    const Compiled compiled = compile_with({editing(stage, [](Module& module) {
      Instruction& sine = sine_in(module);
      sine.opcode = Opcode::kCustomCall;
      sine.attributes.custom_call = {"my_sine", hlo::CustomCall::kTypedFfi};
    })});
    verify(*hlo::import_module(compiled.optimized_module));
    const program::Sequence& thunks = compiled.program.thunks;
    const auto call = std::find_if(thunks.begin(), thunks.end(), [](const program::Thunk& thunk) {
      return std::holds_alternative<program::CustomCallThunk>(thunk.action);
    });
    ASSERT_TRUE(call > thunks.begin() && call < thunks.end() - 1);
    EXPECT_EQ(std::get<program::CustomCallThunk>(call->action).target, "my_sine");
  }
}

TEST(Transforms, ChangedOrderIsWhatRuns) {
  const auto order_of = [](const Compiled& compiled) {
    std::vector<std::string> shapes;
    const auto module = hlo::import_module(compiled.optimized_module);
    for (const Instruction* each : module->entry()->schedule) {
      if (each->opcode == Opcode::kFusion) shapes.push_back(each->shape.to_string());
    }
    return shapes;
  };
  std::vector<std::string> expected = order_of(compile_with({}));
  ASSERT_EQ(expected.size(), 2U);
  std::swap(expected[0], expected[1]);
  const Transform swap = editing(Stage::kAfterScheduling, [](Module& module) {
    std::vector<Instruction*>& schedule = module.entry()->schedule;
    schedule = module.entry()->post_order({schedule.rbegin() + 1, schedule.rend()});
  });
  EXPECT_EQ(order_of(compile_with({swap})), expected);
}

TEST(Transforms, FailureNamesThePass) {
  const std::vector<std::pair<std::string, std::function<void(Module&)>>> faults = {
      {"gave up", [](Module&) { invalid("gave up"); }},
      {"number of operands", [](Module& module) { sine_in(module).opcode = Opcode::kAdd; }},
      {"signature",
       [](Module& module) { module.entry()->set_root(module.entry()->parameters()[0]); }},
      {"does not support", [](Module& module) { sine_in(module).opcode = Opcode::kCustomCall; }},
  };
  for (const auto& fault : faults) {
    const std::string error =
        hlo::error_of([&] { compile_with({editing(Stage::kAfterScheduling, fault.second)}); });
    EXPECT_NE(error.find("\"mine\""), std::string::npos) << error;
    EXPECT_NE(error.find(fault.first), std::string::npos) << error;
  }
}

}  // namespace
}  // namespace jaxe::compiler
