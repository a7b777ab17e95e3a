#include <gtest/gtest.h>

#include "compiler/hlo/printer.h"
#include "compiler/hlo/proto/proto.h"
#include "compiler/hlo/trip_count.h"
#include "compiler/hlo/verifier.h"
#include "modules.h"

namespace jaxe::hlo {
namespace {

Value effect(Value operand, const std::string& target) {
  return build(operand, Opcode::kCustomCall, {operand},
               {.custom_call = {target, CustomCall::kTypedFfi, true}}, f32());
}

TEST(Module, UsersFollowTheirOperands) {
  const auto module = module_of({f32(), f32()}, [](const Values& given) {
    Values squares;
    for (int i = 0; i < 40; ++i) squares.push_back(given[0] * given[0]);
    return tuple(given[0], squares);
  });
  Instruction* x = module->entry()->parameters()[0];
  Instruction* y = module->entry()->parameters()[1];
  EXPECT_EQ(x->users().size(), 40U);
  x->users()[3]->set_operand(0, y);
  EXPECT_EQ(x->users().size(), 40U);
  x->replace_uses_with(y);
  EXPECT_TRUE(x->users().empty());
  EXPECT_EQ(y->users().size(), 40U);
}

TEST(Module, SideEffectsStayAliveAndInOrder) {
  const auto module = module_of({f32()}, [](const Values& given) {
    for_loop(2, given,
             [](Value, const Values& state) { return Values{effect(state[0], "first")}; });
    elementwise(Opcode::kSin, given);
    return effect(given[0], "second");
  });
  module->remove_dead();
  const std::string text = to_string(*module->entry());
  EXPECT_LT(text.find("while"), text.find("second"));
  EXPECT_EQ(text.find("sine"), std::string::npos);
}

TEST(Module, CycleIsAnError) {
  const auto module = module_of({f32()}, [](const Values& given) { return -(given[0] + 1); });
  module->entry()->root()->operand(0)->set_operand(0, module->entry()->root());
  EXPECT_NE(error_of([&] { module->post_order(); }).find("depends on itself"), std::string::npos);
}

TEST(Printer, ShowsOperandsAndAttributes) {
  const auto module =
      module_of({f32({6})}, [](const Values& given) { return slice_in_dim(given[0], 0, 1, 6, 2); });
  EXPECT_EQ(to_string(*module->entry()->root()),
            "%slice.1 = f32[3] slice(%parameter.0), slice={[1:6:2]}");
}

TEST(Proto, KeepsWhatOnlyTheCompilerAdds) {
  const auto module = module_of({f32({2}), f32({2})}, [](const Values& given) {
    const Value first = effect(given[0], "first");
    const Value second = effect(given[1], "second");
    first->control_predecessors = {second.get()};
    return -given[0];
  });
  module->aliases = {{{}, 0, {}, true}};
  module->donors = {{1}};
  module->entry()->schedule = module->entry()->post_order();
  const auto again = import_module(export_module(*module));
  verify(*again);
  EXPECT_EQ(again->aliases, module->aliases);
  EXPECT_EQ(again->donors.at(0).parameter, 1);
  EXPECT_EQ(again->entry()->schedule.at(3)->control_predecessors.at(0),
            again->entry()->schedule[2]);
  EXPECT_EQ(export_module(*again), export_module(*module));
}

TEST(Proto, EveryTruncationIsRefusedOrWhole) {
  const auto module =
      module_of({f32({2, 3})}, [](const Values& given) { return sum(given[0] * 2, {1}); });
  const std::string proto = export_module(*module);
  for (size_t size = 0; size < proto.size(); ++size) {
    std::unique_ptr<Module> read;
    if (!error_of([&] { read = import_module(proto.substr(0, size)); }).empty()) continue;
    EXPECT_EQ(export_module(*read), proto) << size;
  }
}

int64_t trips_by_running(int first, int step, Direction direction, int bound) {
  auto counter = static_cast<int8_t>(first);
  for (int trips = 0; trips < 1000; ++trips, counter = static_cast<int8_t>(counter + step)) {
    const std::array holds = {counter == bound, counter != bound,  (counter < bound),
                              counter <= bound, (counter > bound), counter >= bound};
    if (!holds[static_cast<size_t>(direction)]) return trips;
  }
  return -1;
}

std::optional<Counter> counter_of(int first, int step, Direction direction, int bound) {
  const auto module = module_of({f32()}, [&](const Values& given) {
    return while_loop(
        {scalar(given[0], DType::kS8, first)},
        [&](const Values& state) { return compare(direction, state[0], bound); },
        [&](const Values& state) { return Values{state[0] + step}; })[0];
  });
  return find_counter(*module->entry()->root()->operand(0));
}

TEST(TripCount, IsRightWheneverItIsFound) {
  int found = 0;
  for (const int first : {-128, -3, 0, 120}) {
    for (const int step : {-5, -1, 0, 1, 3}) {
      for (const int bound : {-128, -3, 6, 127}) {
        for (size_t i = 0; i < kDirectionNames.size(); ++i) {
          const std::optional<Counter> counter =
              counter_of(first, step, static_cast<Direction>(i), bound);
          if (!counter) continue;
          ++found;
          EXPECT_EQ(counter->trip_count,
                    trips_by_running(first, step, static_cast<Direction>(i), bound));
        }
      }
    }
  }
  EXPECT_GT(found, 100);
}

}  // namespace
}  // namespace jaxe::hlo
