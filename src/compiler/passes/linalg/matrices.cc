#include "compiler/passes/linalg/matrices.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace jaxe::passes {
namespace {

Value keep_dims(Value reduced, Value x, const Dims& dims) {
  Dims kept = x.dims();
  for (const int64_t dim : dims) kept[dim] = 1;
  return reshape(reduced, kept);
}

}  // namespace

// Two squares of that width fit in local memory.
Blocking Blocking::of(const Target& target, DType dtype) {
  if (!is_gpu(target)) return {};
  return {byte_width(dtype) <= 4 ? 64 : 32, true};
}

Axes Axes::best_for(Value matrices) {
  constexpr int64_t kWidestVector = 16;
  const int64_t columns = matrices.size(2);
  return columns < kWidestVector && matrices.size(0) > columns ? Axes{2, 0, 1} : Axes{};
}

Value Axes::from_batch_first(Value x) const { return batch == 0 ? x : transpose(x, {1, 2, 0}); }

Value Axes::to_batch_first(Value x) const { return transpose(x, {batch, row, column}); }

Value Axes::transposed(Value x) const {
  Dims order = iota_dims(3);
  std::swap(order[row], order[column]);
  return transpose(x, order);
}

Value Axes::diagonal(Value x) const {
  return sum_along(zero_unless(compare(Direction::kEq, rows(x), columns(x)), x), column);
}

Value Axes::first_row_where(Value holds) const {
  const Value none = scalar(holds, DType::kS32, static_cast<double>(holds.size(row)));
  const Value first = reduce(select(holds, rows(holds), none), Opcode::kMinimum, none, {row});
  return keep_dims(first, holds, {row});
}

Value stretch(Value x, Value like) {
  Dims places;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (x.size(dim) != 1) places.push_back(dim);
  }
  return x.dims() == like.dims()
             ? x
             : broadcast(reshape(x, without_ones(x.dims())), like.dims(), places);
}

Value sum_along(Value x, int64_t dim) { return keep_dims(sum(x, {dim}), x, {dim}); }

Value largest_along(Value magnitudes, const Dims& dims) {
  const Value zero = scalar(magnitudes, magnitudes.dtype(), 0);
  return keep_dims(reduce(magnitudes, Opcode::kMaximum, zero, dims), magnitudes, dims);
}

Value real_part(Value x) {
  return is_complex(x.dtype()) ? hlo::elementwise(Opcode::kReal, {x}) : x;
}

Value magnitude(Value x) { return hlo::elementwise(Opcode::kAbs, {x}); }

Value scale(Value x, Opcode op, Value reals) {
  const auto apply = [&](Value part) { return hlo::elementwise(op, {part, stretch(reals, x)}); };
  if (!is_complex(x.dtype())) return apply(x);
  return hlo::elementwise(Opcode::kComplex,
                          {apply(real_part(x)), apply(hlo::elementwise(Opcode::kImag, {x}))});
}

Value zero_unless(Value keep, Value x) {
  return select(stretch(keep, x), x, scalar(x, x.dtype(), 0));
}

Value nan_unless(Value keep, Value x) {
  Value nan = scalar(x, component_type(x.dtype()), std::numeric_limits<double>::quiet_NaN());
  if (is_complex(x.dtype())) nan = hlo::elementwise(Opcode::kComplex, {nan, nan});
  return select(stretch(keep, x), x, nan);
}

std::string_view lapack_routine(const Instruction& call) {
  constexpr std::pair<DType, char> kTypeLetters[] = {
      {DType::kF32, 's'}, {DType::kF64, 'd'}, {DType::kC64, 'c'}, {DType::kC128, 'z'}};
  constexpr std::string_view kSuffix = "_ffi";
  const std::string_view target = call.attributes.custom_call.target;
  if (call.operands().empty() || !target.ends_with(kSuffix)) return {};
  const Shape& matrices = call.operand(0)->shape;
  for (const auto& [dtype, letter] : kTypeLetters) {
    const std::string prefix = concat("lapack_", letter);
    if (dtype != matrices.dtype || matrices.rank() < 2 || !target.starts_with(prefix)) continue;
    return target.substr(prefix.size(), target.size() - prefix.size() - kSuffix.size());
  }
  return {};
}

Value matrix_operand(const Instruction& call, size_t operand_count) {
  const Shape shape = call.operands().size() == operand_count ? call.operand(0)->shape : Shape();
  if (shape.rank() < 2 || !is_float(component_type(shape.dtype)) || is_empty_array(shape)) {
    invalid("malformed HLO: ", describe(call), " needs ", operand_count,
            " operands, the first of them matrices of floats");
  }
  return operand_of(call, 0);
}

Value as_matrices(Value x) {
  const int64_t batch = product(std::span(x.dims()).first(x.rank() - 2));
  return reshape(bit_width(x.dtype()) < 32 ? convert(x, DType::kF32) : x,
                 {batch, x.size(-2), x.size(-1)});
}

Value from_matrices(Value x, const Shape& shape) {
  return convert(reshape(x, shape.dims), shape.dtype);
}

Value submatrix(Value x, int64_t first_row, int64_t row_limit, int64_t first_column,
                int64_t column_limit) {
  return slice(x, {{0, x.size(0)}, {first_row, row_limit}, {first_column, column_limit}});
}

Value adjoint(Value x) { return Axes().transposed(conjugate(x)); }

Value matmul(Value a, Value b) { return dot(a, b, {{2}, {1}, {0}, {0}}); }

Value identity_like(Value like) {
  return convert(compare(Direction::kEq, Axes().rows(like), Axes().columns(like)), like.dtype());
}

Value pad_to_whole_blocks(Value square, Blocking blocking) {
  const int64_t size = square.size(1);
  const int64_t extra = round_up(size, blocking.width) - size;
  if (extra == 0) return square;
  const Value padded = pad_in_dim(pad_in_dim(square, 1, 0, extra), 2, 0, extra);
  return select(compare(Direction::kLt, Axes().rows(padded), static_cast<double>(size)), padded,
                identity_like(padded));
}

Value pad_to_at_least(Value x, int64_t rows, int64_t columns) {
  return pad_in_dim(pad_in_dim(x, 1, 0, std::max<int64_t>(rows - x.size(1), 0)), 2, 0,
                    std::max<int64_t>(columns - x.size(2), 0));
}

// By selection, so that it can be a matmul's epilogue.
Value with_panel(Value others, Value panel, Value number) {
  const Dims cells{panel.size(0), panel.size(1), others.size(2) / panel.size(2), panel.size(2)};
  const Value numbers = reshape(iota(others, DType::kS32, cells, 2), others.dims());
  return select(compare(Direction::kEq, numbers, number),
                reshape(broadcast(panel, cells, {0, 1, 3}), others.dims()), others);
}

int64_t cut_point(int64_t size, int64_t whole_size, Blocking blocking) {
  const int64_t largest_loop = (blocking.has_panels ? 16 : 4) * blocking.width;
  return size <= std::max(largest_loop, whole_size / 3) ? 0 : round_up(size / 2, blocking.width);
}

}  // namespace jaxe::passes
