#include "mock_kernels.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

#include "base/hash.h"
#include "base/text.h"
#include "compiler/buffers/lowering.h"
#include "compiler/buffers/overlap.h"
#include "compiler/buffers/schedule.h"
#include "compiler/hlo/builder.h"
#include "program/inspect.h"

namespace jaxe::compiler {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using program::Slice;
using Slices = std::vector<Slice>;

Arrays compute(const MockKernel& kernel, const std::string& name, const Arrays& inputs,
               const Dims& sizes) {
  if (kernel.kind == MockKernel::Kind::kIsBelow)
    return {std::string(1, inputs[0][0] < kernel.bound ? 1 : 0)};
  if (kernel.kind == MockKernel::Kind::kIncrement)
    return {static_cast<char>(inputs[0][0] + 1) + inputs[0].substr(1)};
  uint64_t state = digest_of(name + join(inputs, "|")).low;
  Arrays outputs;
  for (const int64_t size : sizes) {
    std::string& output = outputs.emplace_back();
    while (std::ssize(output) < size) output += static_cast<char>(state = hash_combine(state, 1));
    // Four bytes are a selector, which should sometimes be in range.
    if (size == 4) output = std::string{static_cast<char>(state % 4), 0, 0, 0};
  }
  return outputs;
}

Arrays flattened(const std::vector<Arrays>& groups) {
  Arrays all;
  for (const Arrays& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

bool overlap(const Slice& a, const Slice& b) {
  return a.slot == b.slot &&
         std::max(a.offset, b.offset) < std::min(a.offset + a.size, b.offset + b.size);
}

bool lists(const std::vector<fusion::Alias>& aliases, int output, int operand) {
  return std::any_of(aliases.begin(), aliases.end(), [&](fusion::Alias each) {
    return each.output == output && each.operand == operand;
  });
}

void check_sharing(const MockKernel& kernel, const Slices& inputs, const Slices& outputs) {
  for (const fusion::Alias alias : kernel.in_place)
    EXPECT_EQ(outputs[alias.output], inputs[alias.operand]);
  for (int output = 0; output < std::ssize(outputs); ++output) {
    for (int other = 0; other < output; ++other)
      EXPECT_FALSE(overlap(outputs[output], outputs[other]));
    for (int input = 0; input < std::ssize(inputs); ++input) {
      if (!overlap(outputs[output], inputs[input])) continue;
      EXPECT_EQ(outputs[output], inputs[input]);
      EXPECT_TRUE(lists(kernel.in_place, output, input) || lists(kernel.overwrites, output, input));
    }
  }
}

}  // namespace

class MockBackend::Machine {
 public:
  Machine(const MockBackend& backend, const program::Program& program)
      : backend_(backend), program_(program) {
    for (const program::Slot& slot : program.slots) {
      memory.push_back(slot.kind == program::Slot::Kind::kConstant ? program.constants
                                                                   : std::string(slot.size, '?'));
    }
  }

  void run(const program::Sequence& thunks) {
    for (const program::Thunk& thunk : thunks)
      std::visit([&](const auto& each) { run(each); }, thunk.action);
  }

  Arrays memory;

 private:
  using Move = program::CopyThunk;

  std::string read(const Slice& slice) const {
    for (const Move& move : open_) EXPECT_FALSE(overlap(slice, move.destination));
    return slice.size == 0 ? "" : memory.at(slice.slot).substr(slice.offset, slice.size);
  }

  void write(const Slice& slice, const std::string& bytes) {
    if (slice.size == 0) return;
    for (const Move& move : open_)
      EXPECT_FALSE(overlap(slice, move.source) || overlap(slice, move.destination));
    const program::Slot& slot = program_.slots.at(slice.slot);
    ASSERT_TRUE(slot.kind != program::Slot::Kind::kParameter &&
                slot.kind != program::Slot::Kind::kConstant);
    ASSERT_EQ(slice.size, std::ssize(bytes));
    ASSERT_LE(slice.offset + slice.size, slot.size);
    ASSERT_EQ(slice.offset % program::kAlignment, 0);
    memory[slice.slot].replace(slice.offset, slice.size, bytes);
  }

  void launch(const MockKernel& kernel, const std::string& name, const Slices& inputs,
              const Slices& outputs) {
    check_sharing(kernel, inputs, outputs);
    Arrays values;
    Dims sizes;
    for (const Slice& input : inputs) values.push_back(read(input));
    for (const Slice& output : outputs) sizes.push_back(output.size);
    values = compute(kernel, name, values, sizes);
    for (size_t i = 0; i < outputs.size(); ++i) write(outputs[i], values[i]);
  }

  void run(const program::KernelThunk& thunk) {
    const auto first_output = thunk.arguments.begin() + thunk.group_count;
    const Slice& scratch = thunk.arguments.back();
    EXPECT_EQ(scratch.size, backend_.kernels_[thunk.kernel].scratch);
    write(scratch, std::string(scratch.size, '!'));
    launch(backend_.kernels_[thunk.kernel], concat(thunk.kernel),
           {thunk.arguments.begin(), first_output}, {first_output, thunk.arguments.end() - 1});
    EXPECT_EQ(read(scratch), std::string(scratch.size, '!'));
  }

  // The tests' custom calls alias their first operand.
  void run(const program::CustomCallThunk& thunk) {
    Slices inputs;
    for (const program::Buffer& operand : thunk.operands) inputs.push_back(operand.slice);
    launch({.in_place = {{0, 0}}}, thunk.target, inputs, {thunk.results[0].slice});
  }

  static void run(const program::AssertThunk&) { ADD_FAILURE() << "only real kernels assert"; }

  // The tests' exchanges are permutes from the one device to itself.
  void run(const program::ExchangeThunk& thunk) {
    const Move move = {thunk.routes[0].sources[1], thunk.routes[0].destinations[0]};
    run(move);
    if (thunk.ends_later) open_.push_back(move);
  }

  // Nested sequences have ended theirs.
  void run(const program::EndThunk& thunk) {
    ASSERT_GT(std::ssize(open_), thunk.still_open);
    open_.erase(open_.end() - 1 - thunk.still_open);
  }

  void run(const program::CopyThunk& thunk) {
    EXPECT_FALSE(overlap(thunk.source, thunk.destination));
    write(thunk.destination, read(thunk.source));
  }

  void run(const program::WhileThunk& thunk) {
    for (int64_t trip = 0; trip < thunk.trip_count; ++trip) run(thunk.body);
    if (thunk.trip_count) return;
    for (run(thunk.condition); read(thunk.predicate)[0] == 1 && !testing::Test::HasFailure();
         run(thunk.condition)) {
      run(thunk.body);
    }
  }

  void run(const program::ConditionalThunk& thunk) {
    run(thunk.branches[std::min<size_t>(read(thunk.selector)[0], thunk.branches.size() - 1)]);
  }

  const MockBackend& backend_;
  const program::Program& program_;
  std::deque<Move> open_;  // the exchanges under way
};

Instruction* MockBackend::add_fusion(hlo::Computation& computation, const Shape& shape,
                                     const std::vector<Instruction*>& operands, MockKernel kernel) {
  hlo::Computation* inside = computation.parent()->add_computation("mock");
  inside->set_root(inside->add(Opcode::kIota, shape));
  if (kernel.is_transparent) {
    const hlo::Value counter = inside->add_parameter(operands[0]->shape);
    const bool is_test = kernel.kind == MockKernel::Kind::kIsBelow;
    inside->set_root(
        (is_test ? compare(hlo::Direction::kLt, counter, kernel.bound) : counter + 1).get());
  }
  kernels_.push_back(std::move(kernel));
  return computation.add(Opcode::kFusion, shape, operands, {.k = std::ssize(kernels_) - 1},
                         {inside});
}

std::vector<fusion::Alias> MockBackend::in_place_updates(const Instruction& fusion) {
  return kernels_[fusion.attributes.k].in_place;
}

std::vector<fusion::Alias> MockBackend::possible_overwrites(const Instruction& fusion) {
  return kernels_[fusion.attributes.k].overwrites;
}

int64_t MockBackend::scratch_bytes(const Instruction& fusion) {
  return kernels_[fusion.attributes.k].scratch;
}

void MockBackend::append_launches(const Instruction& fusion, const codegen::FusionMemory& memory,
                                  program::Sequence& thunks) {
  program::KernelThunk launch = {static_cast<int32_t>(fusion.attributes.k), memory.operands,
                                 std::ssize(memory.operands)};
  launch.arguments.insert(launch.arguments.end(), memory.outputs.begin(), memory.outputs.end());
  launch.arguments.push_back(memory.scratch);
  thunks.push_back({launch});
}

program::Program MockBackend::compile(hlo::Module& module) {
  module.remove_dead();
  ModuleDataflow flows = analyze_dataflow(module, *this);
  schedule(module, flows);
  overlap_exchanges(module, flows);
  return lower(module, flows, *this);
}

Arrays MockBackend::evaluate(const Instruction& instruction,
                             const std::vector<Arrays>& operands) const {
  Dims sizes;
  for (const Shape& leaf : instruction.shape.leaves()) sizes.push_back(leaf.byte_size());
  const hlo::Attributes& attributes = instruction.attributes;
  switch (instruction.opcode) {
    case Opcode::kConstant:
      return {attributes.literal};
    case Opcode::kGetTupleElement:
      return {operands[0][attributes.index]};
    case Opcode::kFusion:
      return compute(kernels_[attributes.k], concat(attributes.k), flattened(operands), sizes);
    case Opcode::kCustomCall:
      return compute({}, attributes.custom_call.target, flattened(operands), sizes);
    case Opcode::kConditional: {
      const size_t branch = std::min<size_t>(operands[0][0][0], instruction.called.size() - 1);
      return evaluate(*instruction.called[branch], operands[branch + 1]);
    }
    case Opcode::kWhile: {
      Arrays state = operands[0];
      while (evaluate(*instruction.called[1], state)[0][0] == 1)
        state = evaluate(*instruction.called[0], state);
      return state;
    }
    default:
      return flattened(operands);
  }
}

Arrays MockBackend::evaluate(const hlo::Computation& computation, const Arrays& arguments) const {
  std::vector<Arrays> values(computation.id_bound());
  auto argument = arguments.begin();
  for (const Instruction* each : computation.post_order()) {
    std::vector<Arrays> operands;
    for (const Instruction* operand : each->operands()) operands.push_back(values[operand->id()]);
    if (each->opcode == Opcode::kParameter) {
      for (size_t i = each->shape.leaves().size(); i > 0; --i)
        values[each->id()].push_back(*argument++);
    } else {
      values[each->id()] = evaluate(*each, operands);
    }
  }
  return values[computation.root()->id()];
}

Arrays MockBackend::execute(const program::Program& program, const Arrays& arguments) const {
  Machine machine(*this, program);
  for (size_t i = 0; i < arguments.size(); ++i)
    machine.memory[program.parameters[i].slot] = arguments[i];
  machine.run(program.thunks);
  Arrays results;
  for (const program::Port& port : program.results) results.push_back(machine.memory[port.slot]);
  return results;
}

int count_overlapped_kernels(const program::Sequence& thunks) {
  int open = 0;
  int count = 0;
  program::for_each_thunk(thunks, [&](const program::Thunk& thunk) {
    const auto* exchange = std::get_if<program::ExchangeThunk>(&thunk.action);
    open += exchange && exchange->ends_later;
    open -= std::holds_alternative<program::EndThunk>(thunk.action);
    count += open > 0 && std::holds_alternative<program::KernelThunk>(thunk.action);
  });
  return count;
}

int count_copies(const program::Sequence& thunks) {
  int count = 0;
  for (const program::Thunk& thunk : thunks) {
    if (std::holds_alternative<program::CopyThunk>(thunk.action)) ++count;
    if (const auto* loop = std::get_if<program::WhileThunk>(&thunk.action))
      count += count_copies(loop->body);
    if (const auto* conditional = std::get_if<program::ConditionalThunk>(&thunk.action)) {
      for (const program::Sequence& branch : conditional->branches) count += count_copies(branch);
    }
  }
  return count;
}

}  // namespace jaxe::compiler
