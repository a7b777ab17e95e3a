// The numbers of the fields that jaxe uses in XLA's messages. Each struct bears the name of a
// message, and each constant the name of a field: a test compares them with jaxlib's descriptors.
#pragma once

namespace jaxe::hlo::field {

struct HloModuleProto {
  static constexpr int kName = 1, kEntryComputationName = 2, kComputations = 3,
                       kHostProgramShape = 4, kEntryComputationId = 6, kSchedule = 7,
                       kInputOutputAlias = 8, kStackFrameIndex = 17, kBufferDonor = 18,
                       kPayloads = 22;
};

struct HloComputationProto {
  static constexpr int kName = 1, kInstructions = 2, kProgramShape = 4, kId = 5, kRootId = 6,
                       kIsFusionComputation = 7;
};

struct HloInstructionProto {
  static constexpr int kName = 1, kOpcode = 2, kShape = 3, kMetadata = 7, kLiteral = 8,
                       kParameterNumber = 9, kFusionKind = 11, kTupleIndex = 13, kDimensions = 14,
                       kWindow = 15, kConvolutionDimensionNumbers = 16, kSliceDimensions = 17,
                       kExponentBits = 18, kMantissaBits = 19, kDynamicSliceSizes = 20,
                       kPaddingConfig = 21, kDistribution = 23, kEpsilon = 24, kFeatureIndex = 25,
                       kCustomCallTarget = 28, kDotDimensionNumbers = 30, kFftType = 31,
                       kFftLength = 32, kGatherDimensionNumbers = 33, kGatherSliceSizes = 34,
                       kId = 35, kOperandIds = 36, kControlPredecessorIds = 37,
                       kCalledComputationIds = 38, kSharding = 40, kBackendConfig = 43,
                       kScatterDimensionNumbers = 48, kReplicaGroups = 49, kFeatureGroupCount = 50,
                       kPrecisionConfig = 51, kSourceTargetPairs = 52, kConstrainLayout = 56,
                       kOperandShapesWithLayout = 57, kBatchGroupCount = 58,
                       kTriangularSolveOptions = 59, kIsStable = 60, kParameterReplication = 61,
                       kCholeskyOptions = 62, kComparisonDirection = 63,
                       kCustomCallHasSideEffect = 65, kIndicesAreSorted = 67,
                       kFrontendAttributes = 68, kUniqueIndices = 69, kRngAlgorithm = 70,
                       kComparisonType = 72, kOutputOperandAliasing = 74,
                       kCustomCallApiVersion = 77, kK = 81, kStatisticsViz = 82, kLargest = 85,
                       kCollectiveDeviceList = 87, kOriginalValue = 88,
                       kRaggedDotDimensionNumbers = 90, kIsReverse = 94, kNumCarries = 95,
                       kIsAssociative = 96, kBackendConfigPayload = 99, kComparisonOrder = 102,
                       kShuffleMode = 103, kChannelId = 26, kUseGlobalDeviceIds = 71,
                       kIotaCollectiveDeviceList = 92, kMeshAxesReplicaGroupList = 93;
};

struct SliceDimensions {
  static constexpr int kStart = 1, kLimit = 2, kStride = 3;
};

struct HloScheduleProto {
  static constexpr int kSequences = 1;
};

struct SequencesEntry {
  static constexpr int kKey = 1, kValue = 2;
};

struct InstructionSequence {
  static constexpr int kInstructionIds = 1;
};

struct HloInputOutputAliasProto {
  static constexpr int kEntries = 1;
};

struct AliasEntryProto {
  static constexpr int kOutputShapeIndex = 1, kParameterNumber = 2, kParameterShapeIndex = 3,
                       kKind = 4;
};

struct HloBufferDonorProto {
  static constexpr int kEntries = 1;
};

struct BufferDonorEntryProto {
  static constexpr int kParameterNumber = 1, kParameterShapeIndex = 2;
};

struct StackFrameIndexProto {
  static constexpr int kFileNames = 1, kFileLocations = 3, kStackFrames = 4;
};

struct FileLocation {
  static constexpr int kFileNameId = 1, kLine = 3;
};

struct StackFrame {
  static constexpr int kFileLocationId = 1;
};

struct ShapeProto {
  static constexpr int kElementType = 2, kDimensions = 3, kIsDynamicDimension = 6, kTupleShapes = 4,
                       kLayout = 5;
};

struct LayoutProto {
  static constexpr int kMinorToMajor = 1;
};

struct ProgramShapeProto {
  static constexpr int kParameters = 1, kResult = 2, kParameterNames = 3;
};

struct Payload {
  static constexpr int kValue = 1, kId = 2;
};

struct OpMetadata {
  static constexpr int kOpName = 2, kSourceFile = 3, kSourceLine = 4, kStackFrameId = 15;
};

struct FrontendAttributes {
  static constexpr int kMap = 1;
};

struct MapEntry {
  static constexpr int kKey = 1, kValue = 2;
};

struct LiteralProto {
  static constexpr int kShape = 1, kPreds = 2, kS1s = 30, kS2s = 26, kS4s = 21, kS8s = 15,
                       kU1s = 31, kU2s = 27, kU4s = 22, kU8s = 3, kS32s = 4, kS64s = 5, kU32s = 6,
                       kU64s = 7, kF32s = 8, kF64s = 9, kC64s = 12, kC128s = 18,
                       kTupleLiterals = 10, kF16s = 11, kBf16s = 13, kU16s = 16, kS16s = 17,
                       kF4e2m1fns = 32, kF8e3m4s = 29, kF8e4m3b11fnuzs = 23, kF8e4m3fns = 20,
                       kF8e4m3fnuzs = 25, kF8e4m3s = 28, kF8e5m2fnuzs = 24, kF8e5m2s = 19,
                       kF8e8m0fnus = 33, kF6e3m2fns = 35, kF6e2m3fns = 36, kF8e5m3fnus = 37;
};

struct PaddingConfig {
  static constexpr int kDimensions = 1;
};

struct PaddingConfigDimension {
  static constexpr int kEdgePaddingLow = 1, kEdgePaddingHigh = 2, kInteriorPadding = 3;
};

struct Window {
  static constexpr int kDimensions = 1;
};

struct WindowDimension {
  static constexpr int kSize = 1, kStride = 2, kPaddingLow = 3, kPaddingHigh = 4,
                       kWindowDilation = 5, kBaseDilation = 6, kWindowReversal = 7;
};

struct GatherDimensionNumbers {
  static constexpr int kOffsetDims = 1, kCollapsedSliceDims = 2, kStartIndexMap = 3,
                       kIndexVectorDim = 4, kOperandBatchingDims = 5, kStartIndicesBatchingDims = 6;
};

struct ScatterDimensionNumbers {
  static constexpr int kUpdateWindowDims = 1, kInsertedWindowDims = 2,
                       kScatterDimsToOperandDims = 3, kIndexVectorDim = 4, kInputBatchingDims = 5,
                       kScatterIndicesBatchingDims = 6;
};

struct ConvolutionDimensionNumbers {
  static constexpr int kInputBatchDimension = 7, kInputFeatureDimension = 8,
                       kInputSpatialDimensions = 11, kKernelInputFeatureDimension = 3,
                       kKernelOutputFeatureDimension = 4, kKernelSpatialDimensions = 6,
                       kOutputBatchDimension = 9, kOutputFeatureDimension = 10,
                       kOutputSpatialDimensions = 12;
};

struct DotDimensionNumbers {
  static constexpr int kLhsContractingDimensions = 1, kRhsContractingDimensions = 2,
                       kLhsBatchDimensions = 3, kRhsBatchDimensions = 4;
};

struct RaggedDotDimensionNumbers {
  static constexpr int kDotDimensionNumbers = 1, kLhsRaggedDimensions = 2, kRhsGroupDimensions = 3;
};

struct ShuffleMode {
  static constexpr int kRotate = 1;
};

struct Rotate {
  static constexpr int kShifts = 1;
};

struct TriangularSolveOptions {
  static constexpr int kLeftSide = 1, kLower = 2, kUnitDiagonal = 3, kTransposeA = 4;
};

struct CholeskyOptions {
  static constexpr int kLower = 1;
};

struct PrecisionConfig {
  static constexpr int kOperandPrecision = 1, kAlgorithm = 2;
};

struct OutputOperandAliasing {
  static constexpr int kOutputShapeIndex = 1, kOperandIndex = 2, kOperandShapeIndex = 3;
};

struct CollectiveDeviceListProto {
  static constexpr int kReplicaGroups = 1;
};

struct IotaReplicaGroupListProto {
  static constexpr int kNumDevicesPerGroup = 2, kIotaReshapeDims = 3, kIotaTransposePerm = 4;
};

struct MeshAxesReplicaGroupListProto {
  static constexpr int kMesh = 1, kAxes = 2;
};

struct MeshProto {
  static constexpr int kAxes = 1, kDeviceIds = 2, kIotaTransform = 3;
};

struct MeshAxis {
  static constexpr int kSize = 2;
};

struct IotaTransform {
  static constexpr int kReshapeDims = 1, kTransposePerm = 2;
};

struct AxisRefProto {
  static constexpr int kMeshAxisIndex = 1, kSubAxisInfo = 2;
};

struct SubAxis {
  static constexpr int kPreSize = 1, kSize = 2;
};

struct ReplicaGroup {
  static constexpr int kReplicaIds = 1;
};

struct SourceTarget {
  static constexpr int kSource = 1, kTarget = 2;
};

}  // namespace jaxe::hlo::field
