// A matmul's steps by one of the CPU's dot-product instructions. A step is then a 32-bit word of
// each operand, which holds neighbours along K.
#pragma once

#include <optional>

#include "base/mma.h"
#include "compiler/codegen/elemental/matmul_view.h"

namespace jaxe::codegen::cpu {

class WordDot {
 public:
  // Nothing if no instruction suits the operands' types.
  static std::optional<WordDot> of(const FusionContext& context, int row_operand);

  const Mma& mma() const { return mma_; }
  // Either the position or the step may be a vector.
  Value word(const MatmulView& view, int operand, const Index& position, const Index& step) const;
  Value multiply_add(Value row, Value column, Value sums) const;
  // The instruction for bytes takes one signed and one unsigned operand. Where both are alike, the
  // rows' words have these bits flipped, and the sums are too large by a row of just these bits.
  uint32_t flipped_bits() const { return flips_ ? 0x80808080 : 0; }

 private:
  Mma mma_;
  int row_operand_ = 0;
  bool is_row_first_ = true;  // of the instruction's operands
  bool flips_ = false;
  bool is_emulated_ = false;
};

}  // namespace jaxe::codegen::cpu
