#include "compiler/fusion/split_scans.h"

#include "compiler/fusion/kinds.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/combiners.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Value;

constexpr int64_t kRun = 1024;

Value scan_forward(const Instruction& model, Value input, Value initial, int64_t dim) {
  std::vector<hlo::WindowDim> window(input.rank());
  window[dim] = {.size = input.size(dim), .padding_low = input.size(dim) - 1};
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
  const std::optional<hlo::Opcode> combiner =
      scan ? simple_combiner(*instruction.called[0]) : std::nullopt;
  if (!combiner) return nullptr;
  const int64_t dim = scan->dim;
  const int64_t length = instruction.shape.dims[dim];
  if (length <= kRun * (is_gpu(target) ? 4 : 64)) return nullptr;

  const Dims flipped = scan->is_reverse ? Dims{dim} : Dims{};
  const Value input = reverse(operand_of(instruction, 0), flipped);
  const Value identity =
      constant(input, Shape::array(input.dtype()), *identity_of(*combiner, input.dtype()));
  const Value padded = pad_with(input, identity, dim, {.high = round_up(length, kRun) - length});
  Dims dims = padded.dims();
  dims[dim] /= kRun;
  const Dims total_dims = dims;
  dims.insert(dims.begin() + dim + 1, kRun);

  const Value runs = scan_forward(instruction, reshape(padded, dims), identity, dim + 1);
  const Value totals = reshape(slice_in_dim(runs, dim + 1, kRun - 1, kRun), total_dims);
  const Value before = scan_forward(instruction, pad_with(totals, identity, dim, {1, -1}),
                                    operand_of(instruction, 1), dim);
  const Value all = hlo::elementwise(
      *combiner, {broadcast(before, dims, other_dims(std::ssize(dims), Dims{dim + 1})), runs});
  instruction.replace_uses_with(
      reverse(slice_in_dim(reshape(all, padded.dims()), dim, 0, length), flipped).get());
  return before.get();
}

}  // namespace

void split_scans(hlo::Computation& computation, const Target& target) {
  for (Instruction* instruction : computation.post_order()) {
    while (instruction != nullptr) instruction = split(*instruction, target);
  }
}

}  // namespace jaxe::fusion
