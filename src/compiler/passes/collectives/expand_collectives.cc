#include <algorithm>

#include "base/error.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/patterns.h"
#include "compiler/passes/simplify/rules.h"

namespace jaxe::passes {
namespace {

void require(bool condition, const Instruction& collective) {
  if (!condition) {
    invalid("malformed HLO: the operands, results and groups of ", describe(collective),
            " do not match");
  }
}

bool has_chosen_root(const Instruction& collective) {
  return collective.opcode == Opcode::kCollectiveBroadcast &&
         collective.operands().size() == collective.shape.leaves().size() + 1;
}

void check_ragged(const Instruction& collective, int64_t members) {
  const Shape& input = collective.operand(0)->shape;
  const Shape& sizes = collective.operand(3)->shape;
  require(input.rank() > 0 && collective.operand(1)->shape == collective.shape &&
              std::ranges::equal(std::span(input.dims).subspan(1),
                                 std::span(collective.shape.dims).subspan(1)) &&
              is_integer(sizes.dtype) && sizes.rank() == 1 && sizes.dims[0] % members == 0 &&
              collective.operand(2)->shape == sizes && collective.operand(4)->shape == sizes,
          collective);
}

void check_shapes(const Instruction& collective, const std::vector<Dims>& groups) {
  using enum Opcode;
  const Opcode opcode = collective.opcode;
  const int64_t members = groups.empty() ? 1 : std::ssize(groups.front());
  const auto is_as_large = [&](const Dims& group) { return std::ssize(group) == members; };
  require(opcode == kAllReduce || std::ranges::all_of(groups, is_as_large), collective);
  if (opcode == kRaggedAllToAll) return check_ragged(collective, members);
  const std::vector<Shape> results = collective.shape.leaves();
  if ((collective.operands().size() != results.size() && !has_chosen_root(collective)) ||
      (opcode == kCollectiveReduce && members > 1)) {
    unimplemented("jaxe does not support this form of ", describe(collective));
  }
  const Dims& dims = collective.attributes.dimensions;
  if (opcode == kAllToAll && dims.empty()) require(std::ssize(results) == members, collective);
  for (size_t i = 0; i < results.size(); ++i) {
    Shape operand = collective.operand(i)->shape;
    Shape result = results[i];
    if (opcode == kAllGather || opcode == kReduceScatter || !dims.empty()) {
      require(dims.size() == 1 && dims[0] >= 0 && dims[0] < operand.rank(), collective);
      if (opcode == kAllGather) operand.dims[dims[0]] *= members;
      if (opcode == kReduceScatter) result.dims[dims[0]] *= members;
      require(operand.dims[dims[0]] % members == 0, collective);
    }
    require(operand == result && (opcode != kAllToAll || !dims.empty() || result == results[0]),
            collective);
  }
}

// On one device: sends runs of rows of the input to places in the output.
Value expand_ragged_all_to_all(Instruction& instruction) {
  const Value input = operand_of(instruction, 0);
  Value output = operand_of(instruction, 1);
  // The rows are counted in the type of these lists, so it must not be one that wraps early.
  const auto runs = [&](size_t i) {
    const Value list = operand_of(instruction, i);
    return bit_width(list.dtype()) < 32 ? convert(list, DType::kS32) : list;
  };
  const Value input_offsets = runs(2);
  const Value sizes = runs(3);
  const Value output_offsets = runs(4);
  const Value places = iota(output, sizes.dtype(), {output.size(0)}, 0);
  for (int64_t run = 0; run < sizes.size(0); ++run) {
    const auto of_run = [&](Value list) {
      return reshape(slice_in_dim(list, 0, run, run + 1), {});
    };
    const Value step = places - of_run(output_offsets);
    const Value is_sent =
        compare(Direction::kGe, step, 0) & compare(Direction::kLt, step, of_run(sizes));
    const Value rows = take_rows(input, step + of_run(input_offsets));
    output = select(broadcast(is_sent, output.dims(), {0}), rows, output);
  }
  return output;
}

// The op of `collective` on other operands, with other results.
Values redo(Instruction& collective, const Values& operands, const std::vector<Shape>& results,
            const Dims& dimensions) {
  hlo::Attributes attributes = collective.attributes;
  attributes.dimensions = dimensions;
  const Shape shape = collective.shape.is_tuple() ? Shape::tuple(results) : results.front();
  const Value made =
      build(&collective, collective.opcode, operands, attributes, shape, collective.called);
  made->name = collective.name;
  return leaves(made);
}

// The runtime reads these on the host, as one type.
Value widen_runs(Instruction& collective) {
  Values operands = operands_of(collective);
  if (operands[3].dtype() == DType::kS64) return {};
  for (size_t i = 2; i < operands.size(); ++i) operands[i] = convert(operands[i], DType::kS64);
  return redo(collective, operands, {collective.shape}, {}).front();
}

// Transposes the shares that are split off or joined to the front. The transposes fuse with the ops
// around the collective.
Value lead_with_shares(Instruction& collective, int64_t members) {
  const int64_t dim = collective.attributes.dimensions[0];
  const auto outer_size = [&](const Shape& shape) {
    return product(std::span(shape.dims).first(dim));
  };
  const std::vector<Shape> results = collective.shape.leaves();
  if (std::ranges::all_of(results, [&](const Shape& each) { return outer_size(each) <= 1; })) {
    return {};
  }
  const int64_t shares_in = collective.opcode == Opcode::kAllGather ? 1 : members;
  const int64_t shares_out = collective.opcode == Opcode::kReduceScatter ? 1 : members;
  Values values = operands_of(collective);
  std::vector<Shape> shapes;
  for (Value& value : values) {
    const int64_t outer = outer_size(value->shape);
    const int64_t inner = product(std::span(value.dims()).subspan(dim)) / shares_in;
    value = transpose(reshape(value, {outer, shares_in, inner}), {1, 0, 2});
    shapes.push_back(Shape::array(value.dtype(), {shares_out, outer, inner}));
  }
  values = redo(collective, values, shapes, {0});
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = reshape(transpose(values[i], {1, 0, 2}), results[i].dims);
  }
  return assemble(&collective, collective.shape, values);
}

// The last operand says, for each of the others, which member of the group is its source.
Value broadcast_from_chosen_members(Instruction& collective, const std::vector<Dims>& groups) {
  const std::vector<Shape> shapes = collective.shape.leaves();
  const Value roots = operand_of(collective, shapes.size());
  require(is_integer(roots.dtype()) && roots.dims() == Dims{std::ssize(shapes)}, collective);
  hlo::Attributes attributes = hlo::among_devices(groups);
  attributes.dimensions = {0};
  Values results = operands_of(collective, 0, shapes.size());
  for (int64_t i = 0; i < std::ssize(shapes); ++i) {
    const Dims& dims = shapes[i].dims;
    const Value all =
        build(&collective, Opcode::kAllGather, {reshape(results[i], joined({1}, dims))}, attributes,
              Shape::array(shapes[i].dtype, joined({std::ssize(groups.front())}, dims)));
    const Value root = reshape(slice_in_dim(roots, 0, i, i + 1), {});
    results[i] = reshape(dynamic_slice_in_dim(all, 0, root, 1), dims);
  }
  return assemble(&collective, collective.shape, results);
}

Value expand_collective(Instruction& collective, const hlo::DeviceGrid& grid) {
  using enum Opcode;
  const Opcode opcode = collective.opcode;
  const std::vector<Dims> groups = device_groups(collective, grid);
  check_shapes(collective, groups);
  if (const Value empty = eliminate_zero_size(collective)) return empty;
  const auto is_alone = [](const Dims& group) { return group.front() == group.back(); };
  const bool stays = std::ssize(groups) == grid.size() && std::ranges::all_of(groups, is_alone);
  if (opcode == kRaggedAllToAll) {
    if (is_empty_array(collective.operand(0)->shape) ||
        is_empty_array(collective.operand(3)->shape)) {
      return collective.operand(1);
    }
    return stays ? expand_ragged_all_to_all(collective) : widen_runs(collective);
  }
  if (stays || groups.empty()) {
    Values results = operands_of(collective, 0, collective.shape.leaves().size());
    // A device that nobody sends to receives zeros.
    for (Value& result : results) result = stays ? result : filled_like(result, 0);
    return assemble(&collective, collective.shape, results);
  }
  if (has_chosen_root(collective)) return broadcast_from_chosen_members(collective, groups);
  if (collective.attributes.dimensions.empty()) return {};
  return lead_with_shares(collective, std::ssize(groups.front()));
}

}  // namespace

void expand_collectives(Module& module, const hlo::DeviceGrid& grid) {
  rewrite_all(module, [&](Instruction& each) -> Value {
    if (has_flag(each.opcode, hlo::kCollective)) return expand_collective(each, grid);
    const bool is_zero = (each.opcode == Opcode::kPartitionId && grid.partitions == 1) ||
                         (each.opcode == Opcode::kReplicaId && grid.replicas == 1);
    return is_zero ? filled_like(&each, 0) : Value();
  });
  complete_schedules(module);
}

}  // namespace jaxe::passes
