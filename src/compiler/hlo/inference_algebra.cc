// Shape inference for products, linear algebra, transforms, normalisation and random numbers.
#include <algorithm>

#include "compiler/hlo/inference_rules.h"

namespace jaxe::hlo::inference {
namespace {

// A product may widen or narrow its operands, but cannot drop their imaginary parts.
DType product_type(const Instruction& instruction) {
  const DType dtype = instruction.shape.dtype;
  require(instruction.shape.is_array(), "its result is not an array");
  require(is_complex(dtype) || (!is_complex(array_operand(instruction, 0).dtype) &&
                                !is_complex(array_operand(instruction, 1).dtype)),
          "its operands are complex and its result is not");
  return dtype;
}

// `rhs_group` are further dimensions of the right operand that do not reach the result.
Dims dot_dims(const Instruction& instruction, const Dims& rhs_group) {
  const Shape& lhs = array_operand(instruction, 0);
  const Shape& rhs = array_operand(instruction, 1);
  const DotDims& dims = instruction.attributes.dot;
  const Dims rhs_dropped = joined(dims.rhs_contracting, rhs_group);
  require_dims(joined(dims.lhs_contracting, dims.lhs_batch), lhs.rank());
  require_dims(joined(rhs_dropped, dims.rhs_batch), rhs.rank());
  require(pick(lhs.dims, dims.lhs_contracting) == pick(rhs.dims, dims.rhs_contracting),
          "its contracted dimensions do not match");
  const Dims batch = pick(lhs.dims, dims.lhs_batch);
  require(batch == pick(rhs.dims, dims.rhs_batch), "its batch dimensions do not match");
  return joined(joined(batch, pick(lhs.dims, free_dims(lhs, dims.lhs_contracting, dims.lhs_batch))),
                pick(rhs.dims, free_dims(rhs, rhs_dropped, dims.rhs_batch)));
}

Shape of_ragged_dot(const Instruction& instruction) {
  const Attributes& a = instruction.attributes;
  Dims dims = dot_dims(instruction, a.rhs_group);
  const Shape& sizes = array_operand(instruction, 2);
  require(is_integer(sizes.dtype) && sizes.rank() > 0, "its group sizes are not an integer array");
  require(a.lhs_ragged.size() == 1, "it must have exactly one ragged dimension");
  require_dims(a.lhs_ragged, instruction.operand(0)->shape.rank());
  const bool is_contracted = contains(a.dot.lhs_contracting, a.lhs_ragged[0]);
  const bool is_free = !is_contracted && !contains(a.dot.lhs_batch, a.lhs_ragged[0]);
  require(pick(instruction.operand(1)->shape.dims, a.rhs_group) ==
              (is_free ? Dims{sizes.dims.back()} : Dims{}),
          "its group dimension does not match its group sizes");
  if (is_contracted) dims.insert(dims.begin(), sizes.dims.back());
  return Shape::array(product_type(instruction), dims);
}

Shape of_convolution(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const Shape& kernel = array_operand(instruction, 1);
  const ConvolutionDims& dims = instruction.attributes.convolution;
  const std::vector<WindowDim>& window = instruction.attributes.window;
  for (const Dims& all :
       {joined({dims.input_batch, dims.input_feature}, dims.input_spatial),
        joined({dims.kernel_input_feature, dims.kernel_output_feature}, dims.kernel_spatial),
        joined({dims.output_batch, dims.output_feature}, dims.output_spatial)}) {
    require(all.size() == input.dims.size() && all.size() == kernel.dims.size(),
            "its dimension numbers do not match the ranks");
    require_dims(all, input.rank());
  }
  const int64_t feature_groups = dims.feature_group_count;
  const int64_t batch_groups = dims.batch_group_count;
  const int64_t features_in = input.dims[dims.input_feature];
  const int64_t features_out = kernel.dims[dims.kernel_output_feature];
  require(std::min(feature_groups, batch_groups) == 1, "its group counts are invalid");
  require(features_in % feature_groups == 0 &&
              features_in / feature_groups == kernel.dims[dims.kernel_input_feature],
          "its input features do not match its kernel");
  require(features_out % (feature_groups * batch_groups) == 0 &&
              input.dims[dims.input_batch] % batch_groups == 0,
          "its groups are not of equal size");
  const Dims spatial = windowed_dims(pick(input.dims, dims.input_spatial), window);
  Dims result(input.rank());
  result[dims.output_batch] = input.dims[dims.input_batch] / batch_groups;
  result[dims.output_feature] = features_out;
  for (size_t i = 0; i < spatial.size(); ++i) {
    require(window[i].size == kernel.dims[dims.kernel_spatial[i]],
            "its window does not match its kernel");
    result[dims.output_spatial[i]] = spatial[i];
  }
  return Shape::array(product_type(instruction), result);
}

const Shape& square_operand(const Instruction& instruction) {
  const Shape& a = array_operand(instruction, 0);
  require(a.rank() >= 2 && a.dims.back() == a.dims[a.rank() - 2], "its matrix is not square");
  require(is_float(a.dtype) || is_complex(a.dtype), "its matrix is not of floats");
  return a;
}

Shape of_triangular_solve(const Instruction& instruction) {
  const Shape& a = square_operand(instruction);
  const Shape& b = array_operand(instruction, 1);
  const TriangularOptions& options = instruction.attributes.triangular;
  require(options.transposition != Transposition::kUnset, "its transposition is not set");
  require(a.rank() == b.rank(), "the ranks of its operands differ");
  Shape expected = a;
  const int64_t free = a.rank() - (options.left_side ? 1 : 2);
  expected.dims[free] = b.dims[free];
  require(b == expected, "its right-hand side does not match its matrix");
  return b;
}

Shape of_fft(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const Dims& lengths = instruction.attributes.fft_lengths;
  const FftType type = instruction.attributes.fft_type;
  require(!lengths.empty() && lengths.size() <= input.dims.size(),
          "its lengths have the wrong rank");
  require(lengths.back() >= 0, "its length is negative");
  Dims whole(input.dims.begin(), input.dims.end() - std::ssize(lengths));
  whole = joined(whole, lengths);
  Dims half = whole;
  if (half.back() > 0) half.back() = half.back() / 2 + 1;
  if (type == FftType::kRealForward) {
    require(input.dtype == DType::kF32 || input.dtype == DType::kF64, "its operand is not real");
    require(input.dims == whole, "its lengths do not match its operand");
    return Shape::array(complex_type(input.dtype), half);
  }
  require(is_complex(input.dtype), "its operand is not complex");
  if (type != FftType::kRealInverse) return input;
  require(input.dims == half || (whole.back() == 0 && input.dims.back() == 1),
          "its lengths do not match its operand");
  return Shape::array(component_type(input.dtype), whole);
}

Shape of_batch_norm(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const int64_t feature = instruction.attributes.feature_index;
  require(is_float(input.dtype), "its operand is not of floats");
  require_dims({feature}, input.rank());
  const Shape per_feature = Shape::array(input.dtype, {input.dims[feature]});
  for (size_t i = 1; i < instruction.operands().size(); ++i) {
    const bool is_gradient = instruction.opcode == Opcode::kBatchNormGrad && i == 4;
    require(instruction.operand(i)->shape == (is_gradient ? input : per_feature),
            "an operand has the wrong shape");
  }
  if (instruction.opcode == Opcode::kBatchNormInference) return input;
  return Shape::tuple({input, per_feature, per_feature});
}

Shape of_rng(const Instruction& instruction) {
  const Shape& bound = array_operand(instruction, 0);
  const Distribution distribution = instruction.attributes.distribution;
  require(bound.rank() == 0 && bound == instruction.operand(1)->shape,
          "its operands must be scalars of one type");
  require(distribution == Distribution::kNormal
              ? is_float(bound.dtype)
              : distribution == Distribution::kUniform && !is_complex(bound.dtype),
          "its distribution does not suit its type");
  return Shape::array(bound.dtype, instruction.shape.dims);
}

Shape of_rng_bit_generator(const Instruction& instruction) {
  const Shape& state = array_operand(instruction, 0);
  const bool is_three_fry = instruction.attributes.random_algorithm == RandomAlgorithm::kThreeFry;
  require(state == Shape::array(DType::kU64, {2}) ||
              (state == Shape::array(DType::kU64, {3}) && !is_three_fry),
          "its state has the wrong shape");
  const std::vector<Shape>& results = instruction.shape.elements;
  require(results.size() == 2 && (is_integer(results[1].dtype) || is_float(results[1].dtype)),
          "it must return its state and an array of numbers");
  return Shape::tuple({state, results[1]});
}

Shape of_stochastic_convert(const Instruction& instruction) {
  const Shape& input = array_operand(instruction, 0);
  const Shape& random = array_operand(instruction, 1);
  require(is_float(input.dtype) && is_unsigned(random.dtype) && input.dims == random.dims &&
              bit_width(input.dtype) == bit_width(random.dtype),
          "it needs floats, and as many random bits");
  require(is_integer(instruction.shape.dtype) || is_float(instruction.shape.dtype),
          "its result is not an array of real numbers");
  return Shape::array(instruction.shape.dtype, input.dims);
}

}  // namespace

std::optional<Shape> of_algebra(const Instruction& instruction) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      return of_batch_norm(instruction);
    case kCholesky:
      return square_operand(instruction);
    case kConvolution:
      return of_convolution(instruction);
    case kDot:
      return Shape::array(product_type(instruction), dot_dims(instruction, {}));
    case kFft:
      return of_fft(instruction);
    case kRaggedDot:
      return of_ragged_dot(instruction);
    case kRng:
      return of_rng(instruction);
    case kRngBitGenerator:
      return of_rng_bit_generator(instruction);
    case kStochasticConvert:
      return of_stochastic_convert(instruction);
    case kTriangularSolve:
      return of_triangular_solve(instruction);
    default:
      return std::nullopt;
  }
}

}  // namespace jaxe::hlo::inference
