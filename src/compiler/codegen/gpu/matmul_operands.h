// A matmul's operands as the GPU schedule sees them: A, whose own dimension gives the rows of the
// sums, and B, which gives the columns and along which the result is stored.
#pragma once

#include "compiler/codegen/elemental/matmul_view.h"
#include "compiler/codegen/gpu/matmul_config.h"
#include "compiler/tile/block_2d.h"

namespace jaxe::codegen::gpu {

class MatmulOperands {
 public:
  explicit MatmulOperands(const FusionContext& context);

  const MatmulProblem& problem() const { return problem_; }
  void set_batch(const Index& batch) { view_.set_batch(batch_ = batch); }

  // An operand whose lines do not start at whole words, and which is read many times, is first
  // copied to aligned lines, in a launch of its own.
  bool realigns() const { return copies_[0] || copies_[1]; }
  void emit_realignment();

  // Indices past the end give unspecified values.
  Number element(int operand, const Indices& index) const;
  // Of an operand that allows blocks.
  tile::Surface surface(int operand) const;

  // The most neighbouring columns that the epilogue should take as a vector.
  int epilogue_width() const;
  void emit_epilogue(const Index& row, const Index& column, const Number& sums) const;

 private:
  int hlo_operand(int operand) const { return operand == 0 ? rows_ : 1 - rows_; }
  std::optional<Elemental::Source> source(int operand, const Indices& index,
                                          const fusion::StartReader& read_start) const;
  MatmulProblem::Operand describe(int operand) const;
  Dims dims(int operand) const;
  void plan_copy(int operand);
  Number original(int operand, const Indices& index) const;

  const FusionContext& context_;
  MatmulView view_;
  int rows_ = 0;  // the number of the hero's operand that is A
  MatmulProblem problem_;
  Index batch_;
  std::array<std::optional<tile::Surface>, 2> copies_;  // of the first batch
};

}  // namespace jaxe::codegen::gpu
