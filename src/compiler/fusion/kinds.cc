#include "compiler/fusion/kinds.h"

#include <algorithm>

#include "compiler/fusion/contraction.h"
#include "compiler/fusion/indexing.h"
#include "compiler/hlo/panels.h"
#include "compiler/hlo/short_fft.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

// Reduced elements that are neighbours in memory must be shuffled apart when a reduction is
// unrolled, so fewer of them pay.
constexpr int64_t kMaxUnrolledElements = 9;
constexpr int64_t kMaxUnrolledNeighbours = 4;

bool is_unrolled(const Instruction& reduction) {
  if (reduction.attributes.backend_config == kHasOwnLoops) return false;
  const bool has_neighbours =
      reduction.opcode == Opcode::kReduce &&
      contains(reduction.attributes.dimensions, reduction.operand(0)->shape.rank() - 1);
  return product(reduced_dims_of(reduction)) <=
         (has_neighbours ? kMaxUnrolledNeighbours : kMaxUnrolledElements);
}

// Register tiles pay when both operands are reused, and one side fills most of a vector.
bool is_matmul(const Instruction& instruction) {
  if (instruction.shape.dtype == DType::kPred) return false;
  const Contraction contraction(instruction);
  const int64_t left = contraction.extent(Contraction::Role::kLeft, contraction.space());
  const int64_t right = contraction.extent(Contraction::Role::kRight, contraction.space());
  return std::min(left, right) >= 2 && std::max(left, right) >= 8 &&
         product(contraction.reduced_dims()) > 4;
}

bool is_parameter(const Instruction* instruction, size_t number) {
  return instruction->opcode == Opcode::kParameter &&
         instruction->attributes.index == static_cast<int64_t>(number);
}

bool are_parameters(const Instruction* a, const Instruction* b, size_t first, size_t second) {
  return (is_parameter(a, first) && is_parameter(b, second)) ||
         (is_parameter(a, second) && is_parameter(b, first));
}

}  // namespace

Kind kind_of(const Instruction& instruction) {
  if (is_elementwise(instruction.opcode) || is_view(instruction)) return Kind::kLoop;
  switch (instruction.opcode) {
    case Opcode::kConstant:
      return instruction.shape.is_array() && instruction.shape.element_count() == 1
                 ? Kind::kLoop
                 : Kind::kNotFusible;
    case Opcode::kConcatenate:
      return std::ssize(instruction.operands()) > kMaxPieces ? Kind::kNotFusible : Kind::kLoop;
    case Opcode::kBitcastConvert:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
    case Opcode::kIota:
    case Opcode::kPad:
      return Kind::kLoop;
    case Opcode::kDot:
    case Opcode::kConvolution:
      if (is_matmul(instruction)) return Kind::kMatmul;
      [[fallthrough]];
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      if (is_unrolled(instruction)) return Kind::kLoop;
      return as_scan(instruction) ? Kind::kScan : Kind::kReduction;
    case Opcode::kFft:
      return is_local_fft(instruction) ? Kind::kButterfly : Kind::kNotFusible;
    case Opcode::kCustomCall:
      return panel_op(instruction) ? Kind::kPanel : Kind::kNotFusible;
    case Opcode::kDynamicUpdateSlice:
      return Kind::kUpdate;
    case Opcode::kScatter:
      return Kind::kScatter;
    case Opcode::kSort:
      return Kind::kSort;
    case Opcode::kTopK:
      return Kind::kTopK;
    default:
      return Kind::kNotFusible;
  }
}

DType summing_type(DType dtype) {
  return is_float(dtype) && bit_width(dtype) < 32 ? DType::kF32 : dtype;
}

bool takes_epilogue(const Instruction& hero) {
  const Kind kind = kind_of(hero);
  return hero.shape.is_array() && kind >= Kind::kReduction && kind <= Kind::kButterfly;
}

bool needs_gpu(const Instruction& hero) {
  return kind_of(hero) == Kind::kPanel || writes_all_rows(hero) ||
         (hero.opcode == Opcode::kFft && !is_short_fft(hero));
}

size_t in_place_count(const Instruction& instruction) {
  if (instruction.opcode == Opcode::kDynamicUpdateSlice) return 1;
  return instruction.opcode == Opcode::kScatter && !writes_all_rows(instruction)
             ? instruction.operands().size() / 2
             : 0;
}

std::optional<Scan> as_scan(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kReduceWindow) return std::nullopt;
  std::optional<Scan> scan;
  for (int64_t dim = 0; dim < std::ssize(instruction.attributes.window); ++dim) {
    const hlo::WindowDim& window = instruction.attributes.window[dim];
    if (window == hlo::WindowDim{}) continue;
    const int64_t size = instruction.operand(0)->shape.dims[dim];
    const bool is_forward = window == hlo::WindowDim{.size = size, .padding_low = size - 1};
    const bool is_reverse = window == hlo::WindowDim{.size = size, .padding_high = size - 1};
    if (scan || !(is_forward || is_reverse)) return std::nullopt;
    scan = {dim, is_reverse};
  }
  return scan;
}

std::optional<size_t> position_input(const Instruction& reduce) {
  if (reduce.opcode != Opcode::kReduce || reduce.attributes.dimensions.size() != 1)
    return std::nullopt;
  const Instruction& root = *reduce.called[0]->root();
  if (root.opcode != Opcode::kTuple) return std::nullopt;
  const size_t count = root.operands().size();
  std::optional<size_t> position;
  for (size_t i = 0; i < count; ++i) {
    const Instruction& result = *root.operand(i);
    if (result.opcode != Opcode::kSelect ||
        !are_parameters(result.operand(1), result.operand(2), i, count + i)) {
      return std::nullopt;
    }
    const Instruction& input = *reduce.operand(i);
    const bool counts =
        input.opcode == Opcode::kIota ||
        (input.opcode == Opcode::kBroadcast && input.operand(0)->opcode == Opcode::kIota);
    if (counts && input.attributes.dimensions == reduce.attributes.dimensions &&
        is_integer(input.shape.dtype) && bit_width(input.shape.dtype) >= 32) {
      position = i;
    }
  }
  return position;
}

}  // namespace jaxe::fusion
