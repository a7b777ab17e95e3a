#include "compiler/fusion/split_scans.h"

#include "compiler/fusion/kinds.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Value;

constexpr int64_t kRun = 1024;
constexpr int64_t kRoundingRun = 32;

Value scan_like(const Instruction& model, Value input, Value initial, const Scan& scan) {
  std::vector<hlo::WindowDim> window(input.rank());
  hlo::WindowDim& along = window[scan.dim] = {.size = input.size(scan.dim)};
  (scan.is_reverse ? along.padding_high : along.padding_low) = along.size - 1;
  return build(input, hlo::Opcode::kReduceWindow, {input, initial}, {.window = window}, {},
               model.called);
}

Value pad_with(Value input, Value filler, int64_t dim, hlo::PadDim amounts) {
  std::vector<hlo::PadDim> padding(input.rank());
  padding[dim] = amounts;
  return pad(input, filler, padding);
}

// Returns the scan of the runs' totals, or nothing.
Instruction* split(Instruction& instruction, const Target& target) {
  const std::optional<Scan> scan = as_scan(instruction);
  if (!scan || !instruction.shape.is_array() || !is_elementwise(*instruction.called[0]))
    return nullptr;
  const std::optional<hlo::Opcode> combiner = simple_combiner(*instruction.called[0]);
  const int64_t dim = scan->dim;
  const int64_t length = instruction.shape.dims[dim];
  // The kernel makes up for the rounding of sums alone.
  const bool rounds = !combiner && is_float(component_type(instruction.shape.dtype));
  const int64_t run = rounds ? kRoundingRun : kRun;
  // A GPU's kernel cuts long lines by itself.
  if (length <= run * (rounds ? 4 : 64) || (is_gpu(target) && !rounds)) return nullptr;

  const Value input = operand_of(instruction, 0);
  // A window is padded with its initial value, which must therefore change nothing.
  const Value identity = combiner ? constant(input, Shape::array(input.dtype()),
                                             *identity_of(*combiner, input.dtype()))
                                  : operand_of(instruction, 1);
  const Value padded = pad_with(input, identity, dim, {.high = round_up(length, run) - length});
  Dims dims = padded.dims();
  dims[dim] /= run;
  const Dims total_dims = dims;
  dims.insert(dims.begin() + dim + 1, run);

  const Value runs =
      scan_like(instruction, reshape(padded, dims), identity, {dim + 1, scan->is_reverse});
  const int64_t last = scan->is_reverse ? 0 : run - 1;
  const int64_t shift = scan->is_reverse ? -1 : 1;
  const Value totals = reshape(slice_in_dim(runs, dim + 1, last, last + 1), total_dims);
  const Value before = scan_like(instruction, pad_with(totals, identity, dim, {shift, -shift}),
                                 operand_of(instruction, 1), *scan);
  hlo::Values both{broadcast(before, dims, other_dims(std::ssize(dims), Dims{dim + 1})), runs};
  if (scan->is_reverse) std::swap(both[0], both[1]);
  const Value all = apply_elementwise(*instruction.called[0], both)[0];
  instruction.replace_uses_with(slice_in_dim(reshape(all, padded.dims()), dim, 0, length).get());
  return before.get();
}

}  // namespace

void split_scans(hlo::Computation& computation, const Target& target) {
  for (Instruction* instruction : computation.post_order()) {
    while (instruction != nullptr) instruction = split(*instruction, target);
  }
}

}  // namespace jaxe::fusion
