#include <algorithm>

#include "compiler/hlo/proto/proto_fields.h"
#include "compiler/hlo/proto/schema.h"

namespace jaxe::hlo {
namespace {

using Top = field::HloInstructionProto;

void bind_comparison(Codec& codec, Attributes& a) {
  std::string direction(codec.is_reading() ? "" : name_of(a.direction));
  // Older versions of XLA use the first of these two fields, and newer ones the second.
  std::string type = a.total_order ? "TOTALORDER" : "";
  std::string order = a.total_order ? "TOTAL" : "";
  codec.bind(Top::kComparisonDirection, direction);
  codec.bind(Top::kComparisonType, type);
  codec.bind(Top::kComparisonOrder, order);
  if (!codec.is_reading()) return;
  const auto* found = std::find(kDirectionNames.begin(), kDirectionNames.end(), direction);
  if (found == kDirectionNames.end()) invalid("unknown comparison direction \"", direction, '"');
  if (!order.empty() && order != "TOTAL" && order != "PARTIAL") {
    unimplemented("the comparison order \"", order, "\" is not supported");
  }
  a.direction = static_cast<Direction>(found - kDirectionNames.begin());
  a.total_order = type == "TOTALORDER" || order == "TOTAL";
}

void bind_slice(Codec& codec, Attributes& a) {
  codec.messages(Top::kSliceDimensions, a.slice, [](Codec& inner, SliceDim& dim) {
    inner.bind(field::SliceDimensions::kStart, dim.start);
    inner.bind(field::SliceDimensions::kLimit, dim.limit);
    inner.bind(field::SliceDimensions::kStride, dim.stride);
  });
}

void bind_padding(Codec& codec, Attributes& a) {
  codec.message(Top::kPaddingConfig, [&](Codec& config) {
    config.messages(field::PaddingConfig::kDimensions, a.padding, [](Codec& inner, PadDim& dim) {
      using F = field::PaddingConfigDimension;
      inner.bind(F::kEdgePaddingLow, dim.low);
      inner.bind(F::kEdgePaddingHigh, dim.high);
      inner.bind(F::kInteriorPadding, dim.interior);
    });
  });
}

void bind_window(Codec& codec, Attributes& a) {
  codec.message(Top::kWindow, [&](Codec& window) {
    window.messages(field::Window::kDimensions, a.window, [](Codec& inner, WindowDim& dim) {
      using F = field::WindowDimension;
      inner.bind(F::kSize, dim.size);
      inner.bind(F::kStride, dim.stride);
      inner.bind(F::kPaddingLow, dim.padding_low);
      inner.bind(F::kPaddingHigh, dim.padding_high);
      inner.bind(F::kWindowDilation, dim.window_dilation);
      inner.bind(F::kBaseDilation, dim.base_dilation);
      inner.bind(F::kWindowReversal, dim.reversed);
    });
  });
}

void bind_precision(Codec& codec, Attributes& a) {
  codec.message(Top::kPrecisionConfig, [&](Codec& inner) {
    inner.bind(field::PrecisionConfig::kOperandPrecision, a.precision.operands);
    inner.bind(field::PrecisionConfig::kAlgorithm, a.precision.algorithm);
  });
}

void bind_dot_dims(Codec& codec, int number, DotDims& dims) {
  codec.message(number, [&](Codec& inner) {
    using F = field::DotDimensionNumbers;
    inner.bind(F::kLhsContractingDimensions, dims.lhs_contracting);
    inner.bind(F::kRhsContractingDimensions, dims.rhs_contracting);
    inner.bind(F::kLhsBatchDimensions, dims.lhs_batch);
    inner.bind(F::kRhsBatchDimensions, dims.rhs_batch);
  });
}

void bind_ragged_dot(Codec& codec, Attributes& a) {
  codec.message(Top::kRaggedDotDimensionNumbers, [&](Codec& inner) {
    using F = field::RaggedDotDimensionNumbers;
    bind_dot_dims(inner, F::kDotDimensionNumbers, a.dot);
    inner.bind(F::kLhsRaggedDimensions, a.lhs_ragged);
    inner.bind(F::kRhsGroupDimensions, a.rhs_group);
  });
}

void bind_convolution(Codec& codec, ConvolutionDims& dims) {
  codec.message(Top::kConvolutionDimensionNumbers, [&](Codec& inner) {
    using F = field::ConvolutionDimensionNumbers;
    inner.bind(F::kInputBatchDimension, dims.input_batch);
    inner.bind(F::kInputFeatureDimension, dims.input_feature);
    inner.bind(F::kInputSpatialDimensions, dims.input_spatial);
    inner.bind(F::kKernelInputFeatureDimension, dims.kernel_input_feature);
    inner.bind(F::kKernelOutputFeatureDimension, dims.kernel_output_feature);
    inner.bind(F::kKernelSpatialDimensions, dims.kernel_spatial);
    inner.bind(F::kOutputBatchDimension, dims.output_batch);
    inner.bind(F::kOutputFeatureDimension, dims.output_feature);
    inner.bind(F::kOutputSpatialDimensions, dims.output_spatial);
  });
  codec.bind(Top::kFeatureGroupCount, dims.feature_group_count);
  codec.bind(Top::kBatchGroupCount, dims.batch_group_count);
  if (dims.feature_group_count == 0) dims.feature_group_count = 1;
  if (dims.batch_group_count == 0) dims.batch_group_count = 1;
}

void bind_gather(Codec& codec, IndexingDims& dims) {
  codec.message(Top::kGatherDimensionNumbers, [&](Codec& inner) {
    using F = field::GatherDimensionNumbers;
    inner.bind(F::kOffsetDims, dims.window_dims);
    inner.bind(F::kCollapsedSliceDims, dims.collapsed_dims);
    inner.bind(F::kStartIndexMap, dims.index_map);
    inner.bind(F::kIndexVectorDim, dims.index_vector_dim);
    inner.bind(F::kOperandBatchingDims, dims.operand_batching_dims);
    inner.bind(F::kStartIndicesBatchingDims, dims.indices_batching_dims);
  });
  codec.bind(Top::kIndicesAreSorted, dims.indices_are_sorted);
}

void bind_scatter(Codec& codec, IndexingDims& dims) {
  codec.message(Top::kScatterDimensionNumbers, [&](Codec& inner) {
    using F = field::ScatterDimensionNumbers;
    inner.bind(F::kUpdateWindowDims, dims.window_dims);
    inner.bind(F::kInsertedWindowDims, dims.collapsed_dims);
    inner.bind(F::kScatterDimsToOperandDims, dims.index_map);
    inner.bind(F::kIndexVectorDim, dims.index_vector_dim);
    inner.bind(F::kInputBatchingDims, dims.operand_batching_dims);
    inner.bind(F::kScatterIndicesBatchingDims, dims.indices_batching_dims);
  });
  codec.bind(Top::kIndicesAreSorted, dims.indices_are_sorted);
  codec.bind(Top::kUniqueIndices, dims.unique_indices);
}

void bind_custom_call(Codec& codec, CustomCall& call) {
  codec.bind(Top::kCustomCallTarget, call.target);
  codec.bind(Top::kCustomCallApiVersion, call.api_version);
  codec.bind(Top::kCustomCallHasSideEffect, call.has_side_effect);
  codec.bind(Top::kConstrainLayout, call.constrains_layout);
  codec.messages(Top::kOperandShapesWithLayout, call.operand_layouts, bind_shape);
  codec.messages(Top::kOutputOperandAliasing, call.aliases, [](Codec& inner, OutputAlias& alias) {
    using F = field::OutputOperandAliasing;
    inner.bind(F::kOutputShapeIndex, alias.output_path);
    inner.bind(F::kOperandIndex, alias.input);
    inner.bind(F::kOperandShapeIndex, alias.input_path);
  });
}

void bind_triangular_solve(Codec& codec, TriangularOptions& options) {
  codec.message(Top::kTriangularSolveOptions, [&](Codec& inner) {
    using F = field::TriangularSolveOptions;
    inner.bind(F::kLeftSide, options.left_side);
    inner.bind(F::kLower, options.lower);
    inner.bind(F::kUnitDiagonal, options.unit_diagonal);
    inner.bind(F::kTransposeA, options.transposition, Transposition::kAdjoint);
  });
}

void bind_by_opcode(Codec& codec, Opcode opcode, Attributes& a) {
  using enum Opcode;
  switch (opcode) {
    case kParameter:
      return codec.bind(Top::kParameterNumber, a.index);
    case kGetTupleElement:
      return codec.bind(Top::kTupleIndex, a.index);
    case kCompare:
      return bind_comparison(codec, a);
    case kSlice:
      return bind_slice(codec, a);
    case kPad:
      return bind_padding(codec, a);
    case kDynamicSlice:
      return codec.bind(Top::kDynamicSliceSizes, a.slice_sizes);
    case kReduceWindow:
    case kSelectAndScatter:
      return bind_window(codec, a);
    case kConvolution:
      bind_window(codec, a);
      bind_convolution(codec, a.convolution);
      return bind_precision(codec, a);
    case kDot:
      bind_dot_dims(codec, Top::kDotDimensionNumbers, a.dot);
      return bind_precision(codec, a);
    case kRaggedDot:
      bind_ragged_dot(codec, a);
      return bind_precision(codec, a);
    case kGather:
      bind_gather(codec, a.indexing);
      return codec.bind(Top::kGatherSliceSizes, a.slice_sizes);
    case kScatter:
      return bind_scatter(codec, a.indexing);
    case kReducePrecision:
      codec.bind(Top::kExponentBits, a.exponent_bits);
      return codec.bind(Top::kMantissaBits, a.mantissa_bits);
    case kTopK:
      codec.bind(Top::kK, a.k);
      codec.bind(Top::kLargest, a.largest);
      [[fallthrough]];
    case kSort:
      return codec.bind(Top::kIsStable, a.is_stable);
    case kFusion:
      return codec.bind(Top::kFusionKind, a.fusion_kind);
    case kCustomCall:
      return bind_custom_call(codec, a.custom_call);
    case kFft:
      codec.bind(Top::kFftType, a.fft_type, FftType::kRealInverse);
      return codec.bind(Top::kFftLength, a.fft_lengths);
    case kTriangularSolve:
      return bind_triangular_solve(codec, a.triangular);
    case kCholesky:
      return codec.message(Top::kCholeskyOptions, [&](Codec& inner) {
        inner.bind(field::CholeskyOptions::kLower, a.triangular.lower);
      });
    case kRng:
      return codec.bind(Top::kDistribution, a.distribution, Distribution::kNormal);
    case kRngBitGenerator:
      return codec.bind(Top::kRngAlgorithm, a.random_algorithm, RandomAlgorithm::kPhilox);
    case kScan:
      codec.bind(Top::kNumCarries, a.carry_count);
      codec.bind(Top::kIsReverse, a.is_reverse);
      return codec.bind(Top::kIsAssociative, a.is_associative, TriState::kFalse);
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
      codec.bind(Top::kEpsilon, a.epsilon);
      return codec.bind(Top::kFeatureIndex, a.feature_index);
    case kShuffle:
      return codec.message(Top::kShuffleMode, [&](Codec& mode) {
        mode.message(field::ShuffleMode::kRotate,
                     [&](Codec& inner) { inner.bind(field::Rotate::kShifts, a.shifts); });
      });
    default:
      if (has_flag(opcode, hlo::kCollective)) bind_groups(codec, opcode, a.replica_groups);
  }
}

}  // namespace

void bind_attributes(Codec& codec, Opcode opcode, Attributes& attributes) {
  codec.bind(Top::kDimensions, attributes.dimensions);
  codec.bind(Top::kBackendConfig, attributes.backend_config);
  bind_by_opcode(codec, opcode, attributes);
  // An empty field means nothing, and would make equal instructions look different.
  if (opcode != Opcode::kUnknown) codec.drop_empty();
  codec.rest(attributes.unread);
}

}  // namespace jaxe::hlo
