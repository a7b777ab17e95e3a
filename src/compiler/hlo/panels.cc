#include "compiler/hlo/panels.h"

#include <algorithm>
#include <array>

namespace jaxe::hlo {
namespace {

// In the order of the enum.
constexpr std::array<std::string_view, 5> kTargets = {"jaxe.cholesky_panel", "jaxe.lu_panel",
                                                      "jaxe.qr_panel", "jaxe.solve_lower",
                                                      "jaxe.solve_upper"};

// Nothing if the operands do not suit the op.
std::optional<Shape> result_shape(PanelOp op, const Shape& first, const Shape& second) {
  if (first.rank() != 3 || first.element_count() == 0 || !is_float(component_type(first.dtype)) ||
      bit_width(first.dtype) < 32) {
    return std::nullopt;
  }
  const int64_t batch = first.dims[0];
  const int64_t rows = first.dims[1];
  const int64_t columns = first.dims[2];
  if (op >= PanelOp::kSolveLower) {
    const bool fits = rows == columns && second.rank() == 3 &&
                      second == Shape::array(first.dtype, {batch, rows, second.dims[2]});
    return fits ? std::optional(second) : std::nullopt;
  }
  if (second != Shape::array(DType::kS32)) return std::nullopt;
  if (op == PanelOp::kCholesky) return rows % columns == 0 ? std::optional(first) : std::nullopt;
  const Dims steps{batch, 1, std::min(rows, columns)};
  if (op == PanelOp::kQr) return Shape::tuple({first, Shape::array(first.dtype, steps)});
  return Shape::tuple(
      {first, Shape::array(DType::kS32, steps), Shape::array(DType::kS32, {batch, rows, 1})});
}

}  // namespace

std::optional<PanelOp> panel_op(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kCustomCall || instruction.operands().size() != 2)
    return std::nullopt;
  const auto* found = std::ranges::find(kTargets, instruction.attributes.custom_call.target);
  if (found == kTargets.end()) return std::nullopt;
  const auto op = static_cast<PanelOp>(found - kTargets.begin());
  const std::optional<Shape> shape =
      result_shape(op, instruction.operand(0)->shape, instruction.operand(1)->shape);
  return shape == instruction.shape ? std::optional(op) : std::nullopt;
}

Value panel(PanelOp op, Value first, Value second) {
  return build(first, Opcode::kCustomCall, {first, second},
               {.custom_call = {.target = std::string(kTargets.at(static_cast<size_t>(op))),
                                .api_version = CustomCall::kTypedFfi}},
               result_shape(op, first->shape, second->shape).value());
}

}  // namespace jaxe::hlo
