// A dot as a batch of matmuls.
#include <algorithm>

#include "compiler/hlo/inference.h"
#include "compiler/passes/libraries/rules.h"

namespace jaxe::passes {
namespace {

// A thinner product is bound by memory, and gains more from fusion.
constexpr int64_t kShortestSide = 64;

// oneDNN is asked first, because it can round narrow results itself. It lacks complex numbers.
constexpr std::string_view kProductRoutines[] = {"matmul", "gemm"};

// An operand, and which of its dimensions play each part.
struct Matrices {
  Value value;
  Dims batch, rows, columns;

  int64_t size(const Dims& part) const { return product(pick(value.dims(), part)); }

  bool is_stored_as(const Dims& first, const Dims& second) const {
    Dims order = joined(joined(batch, first), second);
    std::erase_if(order, [&](int64_t dim) { return value.size(dim) == 1; });
    return std::is_sorted(order.begin(), order.end());
  }

  bool is_transposed() const { return !is_stored_as(rows, columns) && is_stored_as(columns, rows); }

  // Copies only if the elements lie in neither order.
  Value of_rank_three() const {
    const Dims& first = is_transposed() ? columns : rows;
    const Dims& second = is_transposed() ? rows : columns;
    const Value ordered = is_stored_as(first, second)
                              ? value
                              : transpose(value, joined(joined(batch, first), second));
    return reshape(ordered, {size(batch), size(first), size(second)});
  }
};

std::pair<Matrices, Matrices> matrices_of(const Instruction& dot) {
  const hlo::DotDims& dims = dot.attributes.dot;
  const Value lhs = operand_of(dot, 0), rhs = operand_of(dot, 1);
  // The contracted dimensions may come in any order, so they come in that of one operand.
  Dims order = iota_dims(std::ssize(dims.lhs_contracting));
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return dims.lhs_contracting[a] < dims.lhs_contracting[b];
  });
  return {{lhs, dims.lhs_batch, hlo::free_dims(lhs->shape, dims.lhs_contracting, dims.lhs_batch),
           pick(dims.lhs_contracting, order)},
          {rhs, dims.rhs_batch, pick(dims.rhs_contracting, order),
           hlo::free_dims(rhs->shape, dims.rhs_contracting, dims.rhs_batch)}};
}

}  // namespace

bool is_large_matmul(const Instruction& dot) {
  const auto [lhs, rhs] = matrices_of(dot);
  const int64_t depth = lhs.size(lhs.columns);
  return std::min({lhs.size(lhs.rows), depth, rhs.size(rhs.columns)}) >= kShortestSide &&
         dot.shape.element_count() >= kFewestMultiplications / depth;
}

Value offer_matmul(Instruction& dot, const Libraries& libraries) {
  if (!has_library_types(dot)) return {};
  const auto [lhs, rhs] = matrices_of(dot);
  const Values operands = {lhs.of_rank_three(), rhs.of_rank_three()};
  const Shape result = Shape::array(
      dot.shape.dtype, {lhs.size(lhs.batch), lhs.size(lhs.rows), rhs.size(rhs.columns)});
  const std::string options =
      dictionary_of({{"transposed", {lhs.is_transposed(), rhs.is_transposed()}}});
  for (const std::string_view routine : kProductRoutines) {
    if (const Value call = offer_in_any_width(libraries, routine, operands, result, options)) {
      return reshape(call, dot.shape.dims);
    }
  }
  return {};
}

}  // namespace jaxe::passes
