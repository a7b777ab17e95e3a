// Collectives among one device.
#include <algorithm>

#include "base/error.h"
#include "passes/expanders.h"

namespace jaxe::passes {
namespace {

// Sends runs of rows of the input to places in the output.
Value expand_ragged_all_to_all(Instruction& instruction) {
  const Value input = operand_of(instruction, 0);
  Value output = operand_of(instruction, 1);
  const Value input_offsets = operand_of(instruction, 2);
  const Value sizes = operand_of(instruction, 3);
  const Value output_offsets = operand_of(instruction, 4);
  if (input.rank() == 0 || output->shape != instruction.shape || sizes.rank() != 1 ||
      input_offsets->shape != sizes->shape || output_offsets->shape != sizes->shape) {
    invalid("malformed HLO: the operands of ", describe(instruction), " do not match");
  }
  if (is_empty_array(input->shape)) return output;
  Dims row = input.dims();
  row[0] = 1;
  const hlo::IndexingDims whole_rows = {other_dims(input.rank(), Dims{0}), {0}, {0}, 1};
  const Value places = iota(output, sizes.dtype(), {output.size(0)}, 0);
  for (int64_t run = 0; run < sizes.size(0); ++run) {
    const auto of_run = [&](Value list) {
      return reshape(slice_in_dim(list, 0, run, run + 1), {});
    };
    const Value step = places - of_run(output_offsets);
    const Value is_sent =
        compare(Direction::kGe, step, 0) & compare(Direction::kLt, step, of_run(sizes));
    const Value rows = build(input, Opcode::kGather, {input, step + of_run(input_offsets)},
                             {.slice_sizes = row, .indexing = whole_rows});
    output = select(broadcast(is_sent, output.dims(), {0}), rows, output);
  }
  return output;
}

}  // namespace

Value expand_collective(Instruction& instruction) {
  const std::vector<Dims>& groups = instruction.attributes.replica_groups;
  const auto is_alone = [](const Dims& group) {
    return std::all_of(group.begin(), group.end(), [](int64_t member) { return member == 0; });
  };
  const bool is_ragged = instruction.opcode == Opcode::kRaggedAllToAll;
  const std::vector<Shape> shapes = instruction.shape.leaves();
  Values results = operands_of(instruction, 0, shapes.size());
  const auto has_shape = [](Value result, const Shape& shape) { return result->shape == shape; };
  if (!std::all_of(groups.begin(), groups.end(), is_alone) ||
      (!is_ragged && !std::equal(results.begin(), results.end(), shapes.begin(), has_shape))) {
    unimplemented("jaxe does not support ", describe(instruction), " among several devices");
  }
  if (is_ragged) return expand_ragged_all_to_all(instruction);
  // A device that nobody sends to receives zeros.
  if (instruction.opcode == Opcode::kCollectivePermute && groups.empty()) {
    for (Value& result : results) result = filled_like(result, 0);
  }
  return assemble(&instruction, instruction.shape, results);
}

}  // namespace jaxe::passes
