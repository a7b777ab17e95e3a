// The static operands of HLO instructions. Names follow XLA's protos, and an instruction leaves at
// their defaults the fields that its opcode does not use.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/fft_type.h"
#include "base/shape.h"

namespace jaxe::hlo {

enum class Direction : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };
constexpr std::array<std::string_view, 6> kDirectionNames = {"EQ", "NE", "LT", "LE", "GT", "GE"};
inline std::string_view name_of(Direction direction) {
  return kDirectionNames[static_cast<size_t>(direction)];
}

struct SliceDim {
  int64_t start = 0;
  int64_t limit = 0;
  int64_t stride = 1;
  bool operator==(const SliceDim&) const = default;
};

struct PadDim {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
  bool operator==(const PadDim&) const = default;
};

struct WindowDim {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding_low = 0;
  int64_t padding_high = 0;
  int64_t window_dilation = 1;
  int64_t base_dilation = 1;
  bool reversed = false;
  bool operator==(const WindowDim&) const = default;
};

struct DotDims {
  Dims lhs_contracting;
  Dims rhs_contracting;
  Dims lhs_batch;
  Dims rhs_batch;
  bool operator==(const DotDims&) const = default;
};

struct ConvolutionDims {
  int64_t input_batch = 0;
  int64_t input_feature = 0;
  Dims input_spatial;
  int64_t kernel_input_feature = 0;
  int64_t kernel_output_feature = 0;
  Dims kernel_spatial;
  int64_t output_batch = 0;
  int64_t output_feature = 0;
  Dims output_spatial;
  int64_t feature_group_count = 1;
  int64_t batch_group_count = 1;
  bool operator==(const ConvolutionDims&) const = default;
};

// Gather and scatter are mirror images, and share this. "Windows" is gather's result or scatter's
// updates.
struct IndexingDims {
  Dims window_dims;     // of the windows: offset_dims, update_window_dims
  Dims collapsed_dims;  // of the operand: collapsed_slice_dims, inserted_window_dims
  Dims index_map;       // of the operand: start_index_map, scatter_dims_to_operand_dims
  int64_t index_vector_dim = 0;
  Dims operand_batching_dims;
  Dims indices_batching_dims;
  bool indices_are_sorted = false;
  bool unique_indices = false;
  bool operator==(const IndexingDims&) const = default;
};

// A position inside nested tuples; empty for the value as a whole.
using TuplePath = Dims;

// Says that an output lives in the memory of an operand of a custom call, or of a module's
// parameter.
struct OutputAlias {
  TuplePath output_path;
  int64_t input = 0;
  TuplePath input_path;
  bool is_required = false;  // of a module: the caller must give the parameter up
  bool operator==(const OutputAlias&) const = default;
};

struct CustomCall {
  static constexpr int64_t kTypedFfi = 4;

  std::string target;
  int64_t api_version = 0;
  bool has_side_effect = false;
  // If set, `operand_layouts` and the layouts in the result's shape bind.
  bool constrains_layout = false;
  std::vector<Shape> operand_layouts;
  std::vector<OutputAlias> aliases;
  bool operator==(const CustomCall&) const = default;
};

// The values of these enumerations are XLA's.
enum class RandomAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };
enum class Distribution : uint8_t { kUnset, kUniform, kNormal };
enum class Transposition : uint8_t { kUnset, kNone, kTranspose, kAdjoint };
enum class TriState : uint8_t { kUnset, kTrue, kFalse };

// Cholesky uses only `lower`.
struct TriangularOptions {
  bool left_side = false;
  bool lower = false;
  bool unit_diagonal = false;
  Transposition transposition = Transposition::kUnset;
  bool operator==(const TriangularOptions&) const = default;
};

struct Precision {
  static constexpr int64_t kHigh = 1;  // which JAX also calls tensorfloat32

  Dims operands;  // 0 for default, kHigh, or 2 for highest
  int64_t algorithm = 0;
  bool operator==(const Precision&) const = default;
};

struct Attributes {
  int64_t index = 0;  // a parameter's number, or the element that get-tuple-element takes
  Dims dimensions;    // also iota's one dimension
  // A constant array's elements, row-major, in the memory format of base/dtype.h.
  std::string literal;
  Direction direction = Direction::kEq;
  bool total_order = false;
  std::vector<SliceDim> slice;
  std::vector<PadDim> padding;
  std::vector<WindowDim> window;
  Dims slice_sizes;  // dynamic-slice, gather
  DotDims dot;
  ConvolutionDims convolution;
  IndexingDims indexing;
  int64_t exponent_bits = 0;
  int64_t mantissa_bits = 0;
  bool is_stable = false;
  int64_t k = 0;
  bool largest = false;
  std::string fusion_kind;
  Precision precision;
  CustomCall custom_call;
  std::string backend_config;
  FftType fft_type = FftType::kForward;
  Dims fft_lengths;
  TriangularOptions triangular;
  RandomAlgorithm random_algorithm = RandomAlgorithm::kDefault;
  Distribution distribution = Distribution::kUnset;
  // Of scan.
  int64_t carry_count = 0;
  bool is_reverse = false;
  TriState is_associative = TriState::kUnset;
  // Of the batch-norm ops.
  float epsilon = 0;
  int64_t feature_index = 0;
  // Of ragged-dot.
  Dims lhs_ragged;
  Dims rhs_group;
  Dims shifts;                       // shuffle rotates each of `dimensions` by one of these
  std::vector<Dims> replica_groups;  // for collective-permute, pairs of source and target
  std::string unknown_opcode;
  std::string unread;  // encoded fields that jaxe carries through

  bool operator==(const Attributes&) const = default;
};

}  // namespace jaxe::hlo
