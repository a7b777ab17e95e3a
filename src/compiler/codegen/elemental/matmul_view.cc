#include "compiler/codegen/elemental/matmul_view.h"

#include "compiler/codegen/elemental/reduction.h"

namespace jaxe::codegen {

using kernel::below;
using Role = fusion::Contraction::Role;

MatmulView::MatmulView(const FusionContext& context)
    : context_(context), contraction_(context.hero()), scalar_(accumulator_type(context.hero())) {}

Dims MatmulView::dims_with(Role role) const {
  Dims dims = context_.box.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (contraction_.roles()[axis] != role) dims[axis] = 1;
  }
  return dims;
}

Dims MatmulView::own_dims(int operand) const {
  return dims_with(operand == 0 ? Role::kLeft : Role::kRight);
}

Indices MatmulView::space_index(const std::array<Index, 2>& positions) const {
  Indices index = context_.box.origin;
  const auto add = [&](const Dims& dims, const Index& position) {
    const Indices part = delinearize(assume(position, below(product(dims))), dims);
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = index[axis] + part[axis];
  };
  add(dims_with(Role::kBatch), batch_);
  for (const int operand : {0, 1}) add(own_dims(operand), positions[operand]);
  return index;
}

Indices MatmulView::operand_index(int operand, const Index& position, const Index& step) const {
  std::array<Index, 2> positions;
  positions[operand] = position;
  return contraction_.operand_index(operand, space_index(positions),
                                    delinearize(assume(step, below(k_size())), reduced_dims()));
}

Number MatmulView::element(int operand, const Index& position, const Index& step) const {
  return context_.values.at(*context_.hero().operand(operand),
                            operand_index(operand, position, step));
}

Value MatmulView::wide_element(int operand, const Index& position, const Index& step) const {
  return convert(element(operand, position, step), scalar_).value;
}

void MatmulView::emit_epilogue(const std::array<Index, 2>& positions, Value sums,
                               const Tail& tail) const {
  context_.emit_epilogue({space_index(positions)},
                         {{convert(Number{scalar_, sums}, context_.hero().shape.dtype)}}, tail);
}

std::optional<int64_t> MatmulView::spacing(int operand, bool along_k, int64_t count) const {
  const auto at = [&](const Index& step) {
    return context_.values.position_in_memory(
        *context_.hero().operand(operand),
        operand_index(operand, along_k ? 0 : step, along_k ? step : 0));
  };
  const std::optional<Index> first = at(0);
  if (!first) return std::nullopt;
  const Index step = context_.builder.indices().variable(below(count));
  const Index distance = *at(step) - *first;
  const int64_t each = distance.is_constant() ? 0 : distance.terms()[0].scale;
  return distance == step * each ? std::optional(each) : std::nullopt;
}

}  // namespace jaxe::codegen
