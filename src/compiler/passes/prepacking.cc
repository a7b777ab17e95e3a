// A CPU's matmul copies its weights into narrow panels as it goes. Where a loop multiplies the same
// weights by a few rows each time, that copy is made once, before the loop. The dot then gets a
// view of the panels, and its emitter sees that nothing is left to pack.
#include <algorithm>
#include <map>

#include "compiler/hlo/trip_count.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/simplify/loop.h"

namespace jaxe::passes {
namespace {

// With fewer rows the weights are read in place, and with more the copy is too cheap to notice.
constexpr int64_t kFewestRows = 3;
constexpr int64_t kMostRows = 64;
constexpr int64_t kFewestTrips = 4;
constexpr int64_t kFewestWeights = 1 << 14;
// For each loop. Weights beyond the caches wait for memory, whether they are copied or not.
constexpr int64_t kBudgetBytes = 12 << 20;
constexpr int64_t kVectorsInPanel = 2;

// As [panel, k, column].
Value to_panels(Value weights, int64_t summed, DType dtype, int64_t width) {
  const Value matrix = transpose(convert(weights, dtype), {summed, 1 - summed});
  const int64_t panels = ceil_div(matrix.size(1), width);
  const Value padded = pad_in_dim(matrix, 1, 0, panels * width - matrix.size(1));
  return transpose(reshape(padded, {matrix.size(0), panels, width}), {1, 0, 2});
}

// As [k, column].
Value from_panels(Value panels, int64_t columns) {
  const Value matrix =
      reshape(transpose(panels, {1, 0, 2}), {panels.size(1), panels.size(0) * panels.size(2)});
  return slice_in_dim(matrix, 1, 0, columns);
}

class Prepacker {
 public:
  Prepacker(Instruction& loop, const Target& target) : loop_(loop), target_(target) {}

  void run() {
    for (Instruction* each : loop_.body().post_order()) {
      if (each->opcode == Opcode::kDot && !try_to_prepack(*each, 1)) try_to_prepack(*each, 0);
    }
    loop_.remove_dead_state();
  }

 private:
  bool try_to_prepack(Instruction& dot, size_t side) {
    hlo::DotDims& dims = dot.attributes.dot;
    Dims& summed = side == 0 ? dims.lhs_contracting : dims.rhs_contracting;
    const Shape& shape = dot.operand(side)->shape;
    const std::optional<size_t> entry = entry_read_by(*dot.operand(side));
    if (!entry || !loop_.is_invariant(*entry) || shape.rank() != 2 || summed.size() != 1 ||
        !dims.lhs_batch.empty() || !is_widened(shape.dtype) || !is_float(dot.shape.dtype)) {
      return false;
    }
    const DType dtype = dot.shape.dtype == DType::kF64 ? DType::kF64 : DType::kF32;
    const int64_t width = kVectorsInPanel * target_.vector_bytes / byte_width(dtype);
    const int64_t columns = shape.dims[1 - summed[0]];
    const int64_t rows = dot.shape.element_count() / columns;
    if (rows < kFewestRows || rows > std::min(kMostRows, columns) || columns < 2 * width ||
        shape.element_count() < kFewestWeights) {
      return false;
    }
    Instruction*& panels = panels_[{*entry, summed[0], dtype}];
    if (panels == nullptr) {
      const int64_t bytes = shape.element_count() * byte_width(dtype);
      if (bytes > budget_) return false;
      budget_ -= bytes;
      const Value packed = to_panels({loop_.initial(*entry), &dot}, summed[0], dtype, width);
      panels = loop_.add_invariants({packed.get()})[0];
    }
    dot.set_operand(side, from_panels({panels, &dot}, columns).get());
    summed = {0};
    return true;
  }

  // Others keep their few bits, or go to a dot-product instruction.
  bool is_widened(DType dtype) const {
    return is_float(dtype) && bit_width(dtype) >= 16 &&
           !(dtype == DType::kBF16 && target_.features.has(Feature::kBf16Dot512));
  }

  Loop loop_;
  const Target& target_;
  std::map<std::tuple<size_t, int64_t, DType>, Instruction*> panels_;
  int64_t budget_ = kBudgetBytes;
};

bool has_dot(const Computation& body) {
  return std::ranges::count(body.post_order(), Opcode::kDot, &Instruction::opcode) > 0;
}

}  // namespace

void prepack_weights(Module& module, const Target& target) {
  for (Instruction* loop : loops_of(module)) {
    if (!has_dot(*loop->called[0])) continue;
    const std::optional<hlo::Counter> counter = hlo::find_counter(*loop);
    if (!counter || counter->trip_count >= kFewestTrips) Prepacker(*loop, target).run();
  }
  module.remove_dead();
}

}  // namespace jaxe::passes
