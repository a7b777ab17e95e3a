// Shape inference for elementwise ops, tuples, control flow and collectives.
#include <algorithm>

#include "compiler/hlo/inference_rules.h"

namespace jaxe::hlo {
namespace inference {

const Shape& array_operand(const Instruction& instruction, size_t i) {
  require(i < instruction.operands().size(), "it has too few operands");
  require(instruction.operand(i)->shape.is_array(), "an operand is not an array");
  return instruction.operand(i)->shape;
}

void require_dims(const Dims& dims, int64_t rank) {
  for (auto dim = dims.begin(); dim != dims.end(); ++dim) {
    require(*dim >= 0 && *dim < rank, "a dimension number is out of range");
    require(std::find(dims.begin(), dim, *dim) == dim, "a dimension number is repeated");
  }
}

void require_signature(const Computation& callee, const std::vector<Shape>& parameters,
                       const Shape& result) {
  const auto has_shape = [](const Instruction* parameter, const Shape& shape) {
    return parameter->shape == shape;
  };
  if (!std::equal(callee.parameters().begin(), callee.parameters().end(), parameters.begin(),
                  parameters.end(), has_shape) ||
      callee.root()->shape != result) {
    invalid(callee.name, " must take ", Shape::tuple(parameters).to_string(), " and return ",
            result.to_string());
  }
}

Shape array_or_tuple(std::vector<Shape> arrays) {
  return arrays.size() == 1 ? arrays.front() : Shape::tuple(std::move(arrays));
}

int64_t single_dim(const Instruction& instruction, int64_t rank) {
  require(instruction.attributes.dimensions.size() == 1, "it must name exactly one dimension");
  require_dims(instruction.attributes.dimensions, rank);
  return instruction.attributes.dimensions.front();
}

int64_t padded_size(int64_t size, int64_t low, int64_t high, int64_t interior) {
  constexpr int64_t kLimit = int64_t{1} << 56;
  const int64_t gaps = std::max<int64_t>(size - 1, 0);
  require(low > -kLimit && low < kLimit && high > -kLimit && high < kLimit && interior >= 0 &&
              interior < kLimit / std::max<int64_t>(gaps, 1),
          "its padding or dilation is out of range");
  return size + gaps * interior + low + high;
}

}  // namespace inference

namespace {

using inference::array_operand;
using inference::require;
using inference::require_signature;

bool accepts(Opcode opcode, DType dtype) {
  using enum Opcode;
  const bool is_inexact = is_float(dtype) || is_complex(dtype);
  switch (opcode) {
    case kAnd:
    case kOr:
    case kXor:
    case kNot:
      return !is_inexact;
    case kClz:
    case kMulhi:
    case kPopulationCount:
    case kShiftLeft:
    case kShiftRightArithmetic:
    case kShiftRightLogical:
      return is_integer(dtype);
    case kCeil:
    case kFloor:
    case kErf:
    case kIsFinite:
    case kReducePrecision:
    case kRoundNearestAfz:
    case kRoundNearestEven:
      return is_float(dtype);
    case kComplex:
      return dtype == DType::kF32 || dtype == DType::kF64;
    case kReal:
    case kImag:
      return is_inexact;
    case kRemainder:
      return is_integer(dtype) || is_float(dtype);
    case kAbs:
    case kDivide:
    case kNegate:
    case kPower:
    case kSign:
    case kSubtract:
      return dtype != DType::kPred;
    default:
      return is_inexact || !has_flag(opcode, kExpensive);
  }
}

DType elementwise_type(const Instruction& instruction, DType input) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kConvert:
      require(instruction.shape.is_array(), "its result is not an array");
      return instruction.shape.dtype;
    case kCompare:
    case kIsFinite:
      return DType::kPred;
    case kComplex:
      return complex_type(input);
    case kAbs:
    case kReal:
    case kImag:
      return component_type(input);
    case kReducePrecision:
      require(
          instruction.attributes.exponent_bits >= 1 && instruction.attributes.mantissa_bits >= 0,
          "it keeps too few bits");
      return input;
    default:
      return input;
  }
}

Shape of_elementwise(const Instruction& instruction) {
  const bool is_select = instruction.opcode == Opcode::kSelect;
  const bool is_clamp = instruction.opcode == Opcode::kClamp;
  const Shape& input = array_operand(instruction, is_select || is_clamp ? 1 : 0);
  for (size_t i = 0; i < instruction.operands().size(); ++i) {
    const Shape& operand = array_operand(instruction, i);
    const bool is_predicate = is_select && i == 0;
    const bool may_be_scalar = is_predicate || (is_clamp && i != 1);
    require(operand.dtype == (is_predicate ? DType::kPred : input.dtype),
            "the types of its operands do not match");
    require(operand.dims == input.dims || (may_be_scalar && operand.dims.empty()),
            "the dimensions of its operands do not match");
  }
  require(accepts(instruction.opcode, input.dtype), "it is not defined for this element type");
  return Shape::array(elementwise_type(instruction, input.dtype), input.dims);
}

std::vector<Shape> operand_shapes(const Instruction& instruction) {
  std::vector<Shape> shapes;
  for (const Instruction* operand : instruction.operands()) shapes.push_back(operand->shape);
  return shapes;
}

Shape of_conditional(const Instruction& instruction) {
  const Shape& selector = array_operand(instruction, 0);
  const size_t count = instruction.called.size();
  require(count > 0 && instruction.operands().size() == count + 1,
          "it must have one operand for each branch");
  require(selector == Shape::array(DType::kS32) ||
              (selector == Shape::array(DType::kPred) && count == 2),
          "its selector must be an s32[], or a pred[] for two branches");
  const Shape& result = instruction.called.front()->root()->shape;
  for (size_t i = 0; i < count; ++i) {
    require_signature(*instruction.called[i], {instruction.operand(i + 1)->shape}, result);
  }
  return result;
}

// How much a collective grows or shrinks its operands depends on how many devices take part.
Shape of_collective(const Instruction& instruction) {
  const std::vector<Shape> results = instruction.shape.leaves();
  const size_t count = instruction.opcode == Opcode::kRaggedAllToAll ? 1 : results.size();
  require(count > 0 && count == results.size(), "it has the wrong number of results");
  for (size_t i = 0; i < instruction.operands().size(); ++i) {
    const Shape& operand = array_operand(instruction, i);
    if (i >= count) continue;
    require(operand.dtype == results[i].dtype && operand.rank() == results[i].rank(),
            "a result does not match its operand");
  }
  require(instruction.operands().size() >= count, "it has too few operands");
  return instruction.shape;
}

Shape of_structure(const Instruction& instruction) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kTuple:
      return Shape::tuple(operand_shapes(instruction));
    case kGetTupleElement: {
      const Shape& tuple = instruction.operand(0)->shape;
      const int64_t index = instruction.attributes.index;
      require(index >= 0 && index < std::ssize(tuple.elements), "its operand has no such element");
      return tuple.elements[index];
    }
    case kAddDependency:
      require(instruction.operand(1)->shape.is_token(), "its second operand is not a token");
      [[fallthrough]];
    case kCopy:
    case kOptimizationBarrier:
      return instruction.operand(0)->shape;
    case kAfterAll:
      return Shape::token();
    case kCall:
    case kFusion:
      require_signature(*instruction.called[0], operand_shapes(instruction), instruction.shape);
      return instruction.shape;
    case kWhile: {
      const Shape& state = instruction.operand(0)->shape;
      require_signature(*instruction.called[0], {state}, state);
      require_signature(*instruction.called[1], {state}, Shape::array(DType::kPred));
      return state;
    }
    case kConditional:
      return of_conditional(instruction);
    case kPartitionId:
    case kReplicaId:
      return Shape::array(DType::kU32);
    case kConstant:
      require(instruction.shape.is_array() &&
                  std::ssize(instruction.attributes.literal) == instruction.shape.byte_size(),
              "its literal has the wrong size");
      return instruction.shape;
    case kParameter:
    case kCustomCall:
    case kUnknown:
      return instruction.shape;
    default:
      internal("no shape is known for ", name_of(instruction.opcode));
  }
}

// Empty where any number will do.
std::optional<size_t> callee_count(Opcode opcode) {
  using enum Opcode;
  switch (opcode) {
    case kConditional:
    case kCustomCall:
    case kUnknown:
      return std::nullopt;
    case kSelectAndScatter:
    case kWhile:
      return 2;
    case kAllReduce:
    case kCall:
    case kCollectiveReduce:
    case kFusion:
    case kMap:
    case kReduce:
    case kReduceScatter:
    case kReduceWindow:
    case kScan:
    case kScatter:
    case kSort:
      return 1;
    default:
      return 0;
  }
}

Shape infer(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const auto operands = static_cast<int>(instruction.operands().size());
  const size_t callees = instruction.called.size();
  require(operand_count(opcode).value_or(operands) == operands,
          "it has the wrong number of operands");
  require(callee_count(opcode).value_or(callees) == callees,
          "it calls the wrong number of computations");
  if (is_elementwise(opcode)) return of_elementwise(instruction);
  if (has_flag(opcode, kCollective)) return of_collective(instruction);
  for (const auto family :
       {inference::of_movement, inference::of_reduction, inference::of_algebra}) {
    if (std::optional<Shape> shape = family(instruction)) return std::move(*shape);
  }
  return of_structure(instruction);
}

}  // namespace

Shape infer_shape(const Instruction& instruction) {
  try {
    return infer(instruction);
  } catch (const Error& error) {
    fail(error.code(), "malformed HLO: ", describe(instruction), " of ",
         Shape::tuple(operand_shapes(instruction)).to_string(), ": ", error.what());
  }
}

Dims free_dims(const Shape& operand, const Dims& contracting, const Dims& batch) {
  return other_dims(operand.rank(), joined(contracting, batch));
}

}  // namespace jaxe::hlo
