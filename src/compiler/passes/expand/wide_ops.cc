// Sorts and reductions of more arrays than one kernel can take, as steps on whole arrays. Fusion
// then cuts those into kernels that fit.
#include <algorithm>

#include "compiler/hlo/literal.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

// Each step of a bitonic network orders the places whose numbers differ by its mask. All steps put
// the lesser first, so that the places past the end of a line need not exist.
Value network_masks(Value beside, DType dtype, int64_t length) {
  std::string masks;
  for (int64_t run = 1; run < length; run *= 2) {
    hlo::append_bits(masks, dtype, 2 * run - 1);
    for (int64_t gap = run / 2; gap > 0; gap /= 2) hlo::append_bits(masks, dtype, gap);
  }
  return constant(beside, Shape::array(dtype, {std::ssize(masks) / byte_width(dtype)}), masks);
}

// `order` holds a position in the flat `arrays` for each place, and ties go to the lower position.
Value exchange(const Instruction& sort, const Values& arrays, Value order, Value mask) {
  const int64_t dim = sort.attributes.dimensions[0];
  const Value place = iota(order, order.dtype(), order.dims(), dim);
  const Value across = place ^ mask;
  const Value partner =
      select(compare(Direction::kLt, across, static_cast<double>(order.size(dim))), across, place);
  const Value flat = reshape(order, {product(order.dims())});
  const Value own = reshape(iota(order, order.dtype(), flat.dims(), 0), order.dims());
  const auto stride = static_cast<double>(row_major_strides(order.dims())[dim]);
  const Value other = take_rows(flat, own + (partner - place) * stride);
  const Value earlier = hlo::elementwise(Opcode::kMinimum, {order, other});
  const Value later = hlo::elementwise(Opcode::kMaximum, {order, other});
  Values pairs;
  for (const Value array : arrays) {
    pairs.push_back(take_rows(array, later));
    pairs.push_back(take_rows(array, earlier));
  }
  const Value is_reversed = apply_elementwise(*sort.called[0], pairs).front();
  return select(is_reversed ^ compare(Direction::kLt, place, partner), earlier, later);
}

Value sort_by_network(Instruction& sort) {
  const Dims& dims = sort.operand(0)->shape.dims;
  const int64_t count = product(dims);
  const int64_t length = dims[sort.attributes.dimensions[0]];
  if (length <= 1) return {};
  const DType position_type = count < (int64_t{1} << 30) ? DType::kS32 : DType::kS64;
  Values arrays = operands_of(sort);
  for (Value& array : arrays) array = reshape(array, {count});
  const Value masks = network_masks(&sort, position_type, length);
  Values state{reshape(iota(&sort, position_type, {count}, 0), dims), masks};
  state.insert(state.end(), arrays.begin(), arrays.end());
  state = for_loop(masks.size(0), state, [&](Value step, Values now) {
    const Value mask = reshape(dynamic_slice_in_dim(now[1], 0, step, 1), {});
    now[0] = exchange(sort, Values(now.begin() + 2, now.end()), now[0], mask);
    return now;
  });
  for (Value& array : arrays) array = take_rows(array, state[0]);
  return array_or_tuple(arrays);
}

// Each round combines neighbouring rows, and an odd last row waits for the next.
Value reduce_by_halving(Instruction& reduce) {
  const size_t count = reduce.operands().size() / 2;
  const Dims& input = reduce.operand(0)->shape.dims;
  const Dims& reduced = reduce.attributes.dimensions;
  const Dims kept = other_dims(std::ssize(input), reduced);
  const Dims result = pick(input, kept);
  Values rows = operands_of(reduce, 0, count);
  for (size_t i = 0; i < count; ++i) {
    const Value terms = reshape(transpose(rows[i], joined(reduced, kept)),
                                joined({product(pick(input, reduced))}, result));
    rows[i] =
        hlo::concatenate({broadcast(operand_of(reduce, count + i), joined({1}, result)), terms}, 0);
  }
  while (const int64_t paired = rows[0].size(0) / 2 * 2) {
    Values halves;
    for (const int64_t first : {0, 1}) {
      for (const Value each : rows) halves.push_back(slice_in_dim(each, 0, first, paired, 2));
    }
    const Values combined = apply_elementwise(*reduce.called[0], halves);
    for (size_t i = 0; i < count; ++i)
      rows[i] =
          hlo::concatenate({combined[i], slice_in_dim(rows[i], 0, paired, rows[i].size(0))}, 0);
  }
  for (Value& each : rows) each = reshape(each, result);
  return array_or_tuple(rows);
}

// A loop over the places in a window. Its state is the results so far, then the padded inputs.
Value reduce_windows_in_loop(Instruction& reduce) {
  const size_t count = reduce.operands().size() / 2;
  const std::vector<hlo::WindowDim>& window = reduce.attributes.window;
  const Dims result = reduce.shape.leaves().front().dims;
  std::vector<hlo::PadDim> padding;
  std::vector<hlo::SliceDim> strided;
  Dims sizes;
  Dims spans;
  for (size_t dim = 0; dim < window.size(); ++dim) {
    const hlo::WindowDim& each = window[dim];
    padding.push_back({each.padding_low, each.padding_high, each.base_dilation - 1});
    sizes.push_back(each.size);
    spans.push_back((result[dim] - 1) * each.stride + 1);
    strided.push_back({0, spans.back(), each.stride});
  }
  Values state = operands_of(reduce, count);
  for (size_t i = 0; i < count; ++i) {
    state.push_back(pad(operand_of(reduce, i), state[i], padding));
    state[i] = broadcast(state[i], result);
  }
  const Dims strides = row_major_strides(sizes);
  state = for_loop(product(sizes), state, [&](Value step, Values now) {
    Value rest = convert(step, DType::kS64);
    Values starts;
    for (size_t dim = 0; dim < window.size(); ++dim) {
      const Value digit = rest / static_cast<double>(strides[dim]);
      rest = rest - digit * static_cast<double>(strides[dim]);
      starts.push_back(digit * static_cast<double>(window[dim].window_dilation));
    }
    Values arguments = now;
    for (size_t i = count; i < now.size(); ++i)
      arguments[i] = slice(dynamic_slice(now[i], starts, spans), strided);
    std::ranges::copy(apply_elementwise(*reduce.called[0], arguments), now.begin());
    return now;
  });
  state.resize(count);
  return array_or_tuple(state);
}

Rule rule_for(Opcode opcode) {
  if (opcode == Opcode::kSort) return sort_by_network;
  if (opcode == Opcode::kReduce) return reduce_by_halving;
  return opcode == Opcode::kReduceWindow ? reduce_windows_in_loop : nullptr;
}

}  // namespace

bool expand_wide_ops(Module& module, const Target& target) {
  bool changed = false;
  rewrite_all(module, [&](Instruction& instruction) -> Value {
    const Rule rule = rule_for(instruction.opcode);
    // Half of a kernel's arguments may be operands, and each result may need scratch memory too.
    if (!rule || std::ssize(instruction.shape.elements) <= max_arguments(target) / 4 ||
        !is_elementwise(*instruction.called[0])) {
      return {};
    }
    changed = true;
    return rule(instruction);
  });
  return changed;
}

}  // namespace jaxe::passes
