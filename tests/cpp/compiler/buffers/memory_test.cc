#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>

#include "base/text.h"
#include "compiler/buffers/packing.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/collectives.h"
#include "mock_kernels.h"

namespace jaxe::compiler {
namespace {

using hlo::Computation;
using hlo::Instruction;
using hlo::Opcode;
using List = std::vector<Instruction*>;
using Body = std::function<List(Computation&, const List&)>;

const Shape kSmall = Shape::array(DType::kU8, {16});
const Shape kLarge = Shape::array(DType::kU8, {100});
const Shape kEmpty = Shape::array(DType::kU8, {0});
const Shape kIndex = Shape::array(DType::kS32);
const MockKernel kInPlace = {.in_place = {{0, 0}}};
const MockKernel kElementwise = {.overwrites = {{0, 0}}};

Instruction* tuple_of(Computation& computation, const List& elements) {
  std::vector<Shape> shapes;
  for (const Instruction* element : elements) shapes.push_back(element->shape);
  return computation.add(Opcode::kTuple, Shape::tuple(shapes), elements);
}

List elements_of(Instruction* tuple) {
  List elements;
  for (const hlo::Value leaf : hlo::leaves(tuple)) elements.push_back(leaf.get());
  return elements;
}

Instruction* exchange_of(Instruction* value) {
  return value->parent()->add(Opcode::kCollectivePermute, value->shape, {value},
                              hlo::among_devices({{0, 0}}));
}

struct Graph {
  List add_parameters(const std::vector<Shape>& shapes) const {
    for (const Shape& shape : shapes) entry.add_parameter(shape);
    return entry.parameters();
  }

  Computation* callee(const Shape& parameter, const Body& body) {
    Computation* made = module.add_computation("callee");
    made->set_root(tuple_of(*made, body(*made, elements_of(made->add_parameter(parameter)))));
    return made;
  }

  List loop(Computation& outer, List state, const Body& body, int trips = 3,
            bool is_counted = false) {
    state.push_back(outer.add(Opcode::kConstant, kIndex, {}, {.literal = std::string(4, 0)}));
    Instruction* initial = tuple_of(outer, state);
    Computation* step = callee(initial->shape, [&](Computation& inner, const List& given) {
      List next = body(inner, {given.begin(), given.end() - 1});
      next.push_back(backend.add_fusion(inner, kIndex, {given.back()},
                                        {.kind = MockKernel::Kind::kIncrement,
                                         .overwrites = {{0, 0}},
                                         .is_transparent = is_counted}));
      return next;
    });
    Computation* test = module.add_computation("test");
    test->set_root(backend.add_fusion(
        *test, Shape::array(DType::kPred),
        {elements_of(test->add_parameter(initial->shape)).back()},
        {.kind = MockKernel::Kind::kIsBelow, .bound = trips, .is_transparent = is_counted}));
    List results =
        elements_of(outer.add(Opcode::kWhile, initial->shape, {initial}, {}, {step, test}));
    results.pop_back();
    return results;
  }

  List conditional(Computation& outer, Instruction* selector,
                   const std::vector<std::pair<List, Body>>& branches) {
    List operands = {selector};
    std::vector<Computation*> called;
    for (const auto& [arguments, body] : branches) {
      operands.push_back(tuple_of(outer, arguments));
      called.push_back(callee(operands.back()->shape, body));
    }
    return elements_of(
        outer.add(Opcode::kConditional, called[0]->root()->shape, operands, {}, called));
  }

  program::Program compile(const List& results) {
    entry.set_root(tuple_of(entry, results));
    module.set_entry(&entry);
    return backend.compile(module);
  }

  // Compiles, and checks that the thunks compute what the graph means.
  program::Program check(const List& results) {
    program::Program program = compile(results);
    Arrays arguments;
    for (const Instruction* parameter : entry.parameters()) {
      arguments.emplace_back(parameter->shape.byte_size(), static_cast<char>(arguments.size()));
    }
    EXPECT_TRUE(backend.execute(program, arguments) == backend.evaluate(entry, arguments));
    return program;
  }

  hlo::Module module;
  Computation& entry = *module.add_computation("entry");
  MockBackend backend;
};

int64_t temporary_bytes(const program::Program& program) {
  int64_t bytes = 0;
  for (const program::Slot& slot : program.slots) {
    if (slot.kind == program::Slot::Kind::kTemporary) bytes += slot.size;
  }
  return bytes;
}

int copies_in_loop(const program::Program& program) {
  for (const program::Thunk& thunk : program.thunks) {
    if (const auto* loop = std::get_if<program::WhileThunk>(&thunk.action))
      return count_copies(loop->body);
  }
  return -1;
}

class RandomGraph : public Graph {
 public:
  explicit RandomGraph(int seed, bool has_exchanges = false)
      : random_(seed), has_exchanges_(has_exchanges) {}

  List make() {
    List pool = add_parameters(shapes(1 + below(5)));
    List results = grow(entry, pool, shapes(1 + below(5)), 0);
    std::vector<bool> is_taken(results.size(), false);
    for (int64_t parameter = 0; parameter < std::ssize(pool); ++parameter) {
      const int result = below(results.size());
      if (below(3) == 0) {
        module.donors.push_back({parameter});
      } else if (!is_taken[result] && results[result]->shape == pool[parameter]->shape) {
        is_taken[result] = true;
        module.aliases.push_back({{result}, parameter});
      }
    }
    return results;
  }

  // Any order that the graph allows, as a user's pass might choose.
  void shuffle_schedules() {
    for (Computation* computation : module.control_flow_computations()) {
      List all = computation->post_order();
      std::shuffle(all.begin(), all.end(), random_);
      computation->schedule = computation->post_order(all);
    }
  }

 private:
  int below(size_t bound) { return static_cast<int>(random_() % bound); }

  std::vector<Shape> shapes(int count) {
    std::vector<Shape> made(count);
    for (Shape& shape : made) shape = below(12) == 0 ? kEmpty : below(3) == 0 ? kLarge : kSmall;
    return made;
  }

  List some_of(const List& pool, int count) {
    List chosen(count);
    // Recent values are likelier, which makes long chains.
    for (Instruction*& each : chosen)
      each = pool[std::max(below(pool.size()), below(2) * below(pool.size()))];
    return chosen;
  }

  static std::vector<Shape> shapes_of(const List& values) {
    std::vector<Shape> found;
    for (const Instruction* value : values) found.push_back(value->shape);
    return found;
  }

  List add_kernel(Computation& computation, const List& operands) {
    std::vector<Shape> outputs = shapes(1 + below(3) / 2 + below(6) / 5);
    MockKernel kernel = {.scratch = int64_t{70} * below(2)};
    const bool has_empty = std::any_of(operands.begin(), operands.end(),
                                       [](auto* each) { return each->shape == kEmpty; });
    for (int output = 0; output < std::ssize(outputs); ++output) {
      if (output < std::ssize(operands) && below(3) == 0 && !has_empty) {
        outputs[output] = operands[output]->shape;
        kernel.in_place.push_back({output, output});
        continue;
      }
      for (int operand = 0; operand < std::ssize(operands); ++operand) {
        if (below(3) > 0) kernel.overwrites.push_back({output, operand});
      }
    }
    return elements_of(backend.add_fusion(computation, Shape::tuple(outputs), operands, kernel));
  }

  List add_op(Computation& computation, const List& pool, int depth) {
    const List operands = some_of(pool, 1 + below(3));
    const Shape& shape = operands[0]->shape;
    const auto body_for = [&](const std::vector<Shape>& wanted) {
      return [this, wanted, depth](Computation& inner, const List& given) {
        return grow(inner, given, wanted, depth + 1);
      };
    };
    switch (below(depth < 3 ? 11 : 8)) {
      case 0:
        return {computation.add(
            Opcode::kConstant, shape, {},
            {.literal = std::string(shape.byte_size(), static_cast<char>(below(3)))})};
      case 1:
        return {computation.add(Opcode::kBitcast, shape, {operands[0]})};
      case 2: {
        const hlo::CustomCall call = {.target = concat("call", below(100)),
                                      .has_side_effect = below(2) == 0,
                                      .aliases = {{}}};
        return {computation.add(Opcode::kCustomCall, shape, operands, {.custom_call = call})};
      }
      case 8:
      case 9:
        return loop(computation, operands, body_for(shapes_of(operands)), below(5), below(3) > 0);
      case 10: {
        const Body body = body_for(shapes_of(operands));
        return conditional(
            computation, backend.add_fusion(computation, kIndex, some_of(pool, 1)),
            {{operands, body}, {some_of(pool, 1 + below(3)), body}, {some_of(operands, 2), body}});
      }
      default:
        return add_kernel(computation, operands);
    }
  }

  List grow(Computation& computation, List pool, const std::vector<Shape>& wanted, int depth) {
    for (int count = below(depth == 0 ? 12 : 5); count > 0; --count) {
      for (Instruction* made : add_op(computation, pool, depth)) pool.push_back(made);
      if (has_exchanges_ && below(2) == 0) pool.push_back(exchange_of(some_of(pool, 1)[0]));
    }
    List results;
    for (const Shape& shape : wanted) {
      List fitting = pool;
      std::erase_if(fitting, [&](const Instruction* each) { return each->shape != shape; });
      results.push_back(fitting.empty() ? backend.add_fusion(computation, shape, some_of(pool, 1))
                                        : some_of(fitting, 1)[0]);
    }
    return results;
  }

  std::mt19937 random_;
  bool has_exchanges_;
};

TEST(Memory, RandomGraphsKeepTheirValuesInAnyOrder) {
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomGraph graph(seed);
    const List results = graph.make();
    graph.check(results);
    graph.shuffle_schedules();
    graph.check(results);
  }
}

TEST(Overlap, NothingTouchesTheMemoryOfAnExchangeThatIsUnderWay) {
  int overlapped = 0;
  for (int seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomGraph graph(seed, true);
    const List results = graph.make();
    overlapped += count_overlapped_kernels(graph.check(results).thunks);
    graph.shuffle_schedules();
    graph.check(results);
  }
  EXPECT_GT(overlapped, 1000);
}

// Each layer of a backward pass has a gradient, whose sum updates the layer's weights in place.
program::Program compile_backward_pass(const Shape& weight, int layers, bool exchanges) {
  Graph graph;
  Instruction* error = graph.add_parameters({kSmall})[0];
  List updated;
  for (int64_t layer = 1; layer <= layers; ++layer) {
    Instruction* weights = graph.entry.add_parameter(weight);
    graph.module.donors.push_back({layer});
    Instruction* gradient = graph.backend.add_fusion(graph.entry, weight, {error});
    error = graph.backend.add_fusion(graph.entry, kSmall, {error, weights});
    updated.push_back(graph.backend.add_fusion(
        graph.entry, weight, {weights, exchanges ? exchange_of(gradient) : gradient}, kInPlace));
  }
  updated.push_back(error);
  return graph.compile(updated);
}

TEST(Overlap, GradientsAreSummedBesideTheBackwardPassWithNoCopies) {
  const program::Program program = compile_backward_pass(kLarge, 8, true);
  EXPECT_GE(count_overlapped_kernels(program.thunks), 8);
  EXPECT_EQ(count_copies(program.thunks), 0);
}

TEST(Overlap, WorkThatGoesAheadHoldsAnEighthOfThePeakAtMost) {
  constexpr int kLayers = 64;
  const Shape weight = Shape::array(DType::kU8, {int64_t{1} << 28});
  const program::Program program = compile_backward_pass(weight, kLayers, true);
  EXPECT_GT(count_overlapped_kernels(program.thunks), kLayers);
  const int64_t plain = temporary_bytes(compile_backward_pass(weight, kLayers, false));
  // One more array is the exchange's own result.
  EXPECT_LE(temporary_bytes(program), plain + (kLayers / 8 + 1) * weight.byte_size());
}

TEST(Memory, ChainIsComputedInItsResult) {
  Graph graph;
  Instruction* value = graph.add_parameters({kLarge})[0];
  for (int i = 0; i < 5; ++i)
    value = graph.backend.add_fusion(graph.entry, kLarge, {value}, kElementwise);
  const program::Program program = graph.check({value});
  EXPECT_EQ(count_copies(program.thunks), 0);
  EXPECT_EQ(temporary_bytes(program), 0);
}

TEST(Memory, AResultsMemoryHoldsOtherArraysUntilItIsWritten) {
  Graph graph;
  Instruction* value = graph.add_parameters({kLarge})[0];
  for (int i = 0; i < 5; ++i) value = graph.backend.add_fusion(graph.entry, kLarge, {value});
  EXPECT_EQ(temporary_bytes(graph.check({value})),
            round_up(kLarge.byte_size(), program::kAlignment));
}

TEST(Memory, UpdateOfParameterCopiesUnlessItIsDonated) {
  for (const bool is_donated : {false, true}) {
    Graph graph;
    const List given = graph.add_parameters({kLarge, kLarge});
    if (is_donated) graph.module.donors = {{0}, {1}};
    Instruction* updated = graph.backend.add_fusion(graph.entry, kLarge, {given[1]}, kInPlace);
    Instruction* read = graph.backend.add_fusion(graph.entry, kSmall, {given[1]});
    EXPECT_EQ(count_copies(graph.check({updated, read}).thunks), is_donated ? 0 : 1);
  }
}

TEST(Memory, LoopThatReadsItsStateBeforeWritingItHasNoCopies) {
  Graph graph;
  MockBackend& kernels = graph.backend;
  const List last = graph.loop(
      graph.entry, graph.add_parameters({kSmall, kLarge, kLarge}),
      [&](Computation& body, const List& state) {
        Instruction* carry = kernels.add_fusion(body, kSmall, {state[0], state[2]}, kElementwise);
        Instruction* history = kernels.add_fusion(body, kLarge, {state[1], state[0]}, kInPlace);
        return List{carry, history, state[2]};
      });
  const program::Program program = graph.check({last[0], last[1]});
  EXPECT_EQ(copies_in_loop(program), 0);
  // The two arrays that change, and the counter; not the invariant.
  EXPECT_EQ(count_copies(program.thunks), 3);
}

TEST(Memory, SwappedStateTakesThreeCopies) {
  Graph graph;
  const List last = graph.loop(graph.entry, graph.add_parameters({kLarge, kLarge}),
                               [](Computation&, const List& state) {
                                 return List{state[1], state[0]};
                               });
  EXPECT_EQ(copies_in_loop(graph.check(last)), 3);
}

TEST(Memory, CountedLoopIsDoubleBufferedInsteadOfCopying) {
  for (const int trips : {4, 5}) {
    Graph graph;
    const Body stencils = [&](Computation& body, const List& state) {
      return List{graph.backend.add_fusion(body, kSmall, {state[0]}), state[2],
                  graph.backend.add_fusion(body, kLarge, {state[1], state[2]}, kElementwise)};
    };
    const List last = graph.loop(graph.entry, graph.add_parameters({kSmall, kLarge, kLarge}),
                                 stencils, trips, true);
    EXPECT_EQ(copies_in_loop(graph.check(last)), 0);
  }
}

TEST(Memory, ConflictIsSettledByCopyingTheSmallerArray) {
  Graph graph;
  const List last = graph.loop(
      graph.entry, graph.add_parameters({kLarge, kSmall}),
      [&](Computation& body, const List& state) {
        return List{graph.backend.add_fusion(body, kLarge, {state[0], state[1]}, kElementwise),
                    graph.backend.add_fusion(body, kSmall, {state[1], state[0]}, kElementwise)};
      });
  const program::Program program = graph.check(last);
  ASSERT_EQ(copies_in_loop(program), 1);
  const program::Sequence& body = std::get<program::WhileThunk>(program.thunks.back().action).body;
  EXPECT_EQ(std::get<program::CopyThunk>(body.back().action).source.size, kSmall.byte_size());
}

TEST(Memory, ConditionalUpdateInsideLoopIsInPlace) {
  Graph graph;
  const Body keep = [](Computation&, const List& given) { return given; };
  const Body update = [&](Computation& branch, const List& given) {
    return List{graph.backend.add_fusion(branch, kLarge, given, kInPlace)};
  };
  const List last = graph.loop(
      graph.entry, graph.add_parameters({kLarge}), [&](Computation& body, const List& state) {
        return graph.conditional(body, graph.backend.add_fusion(body, kIndex, state),
                                 {{state, keep}, {state, update}});
      });
  EXPECT_EQ(copies_in_loop(graph.check(last)), 0);
}

TEST(Memory, SideInputsOfLongChainAreComputedWhenNeeded) {
  Graph graph;
  Instruction* given = graph.add_parameters({kLarge})[0];
  Instruction* value = given;
  for (int i = 0; i < 50'000; ++i) {
    Instruction* side = graph.backend.add_fusion(graph.entry, kLarge, {given});
    value = graph.backend.add_fusion(graph.entry, kLarge, {side, value});
  }
  EXPECT_LE(temporary_bytes(graph.compile({value})),
            4 * round_up(kLarge.byte_size(), program::kAlignment));
}

TEST(Packing, BlocksAliveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (const int count : {1, 10, 200, 2100}) {
    std::vector<Block> blocks(count);
    for (Block& block : blocks) {
      const auto first = static_cast<int>(random() % count);
      block = {static_cast<int64_t>(1 + random() % 1000), first,
               first + static_cast<int>(random() % 9)};
    }
    const Packing packing = pack(blocks);
    for (int a = 0; a < count; ++a) {
      ASSERT_LE(packing.offsets[a] + blocks[a].bytes, packing.bytes);
      for (int b = 0; b < a; ++b) {
        if (blocks[a].last < blocks[b].first || blocks[b].last < blocks[a].first) continue;
        ASSERT_TRUE(packing.offsets[a] + blocks[a].bytes <= packing.offsets[b] ||
                    packing.offsets[b] + blocks[b].bytes <= packing.offsets[a]);
      }
    }
    EXPECT_LT(packing.bytes, 20 * 1024);
  }
}

}  // namespace
}  // namespace jaxe::compiler
