// The steps of dense linear algebra that a GPU does in one kernel, with a work-group or less for
// each matrix. They are custom calls on batches of panels: [batch, rows, a few columns].
//
// A factorisation's second operand is the row in which the panel's diagonal starts. The rows above
// it take no part.
#pragma once

#include <optional>
#include <string_view>

#include "compiler/hlo/builder.h"

namespace jaxe::hlo {

enum class PanelOp : uint8_t {
  // The factor's columns, with zeros above the diagonal. Rows come in whole squares.
  kCholesky,
  // Both factors, the row of each pivot [batch, 1, steps], and where each row came from
  // [batch, rows, 1].
  kLu,
  // R with the reflectors below it, and their scales [batch, 1, steps].
  kQr,
  // Of a triangle and right-hand sides: the solutions.
  kSolveLower,
  kSolveUpper,
};

std::optional<PanelOp> panel_op(const Instruction& instruction);
Value panel(PanelOp op, Value first, Value second);

}  // namespace jaxe::hlo
