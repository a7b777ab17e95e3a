// The table of HLO operations.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace jaxe::hlo {

// X(enumerator, name in HLO, operand count or -1 for any, flags)
#define JAXE_HLO_OPCODES(X)                                                       \
  X(kAbs, "abs", 1, kElementwise)                                                 \
  X(kAcos, "acos", 1, kElementwise | kExpensive)                                  \
  X(kAcosh, "acosh", 1, kElementwise | kExpensive)                                \
  X(kAdd, "add", 2, kElementwise | kCommutative)                                  \
  X(kAnd, "and", 2, kElementwise | kCommutative)                                  \
  X(kAsin, "asin", 1, kElementwise | kExpensive)                                  \
  X(kAsinh, "asinh", 1, kElementwise | kExpensive)                                \
  X(kAtan2, "atan2", 2, kElementwise | kExpensive)                                \
  X(kAtanh, "atanh", 1, kElementwise | kExpensive)                                \
  X(kCbrt, "cbrt", 1, kElementwise | kExpensive)                                  \
  X(kCeil, "ceil", 1, kElementwise)                                               \
  X(kClamp, "clamp", 3, kElementwise)                                             \
  X(kClz, "count-leading-zeros", 1, kElementwise)                                 \
  X(kCompare, "compare", 2, kElementwise)                                         \
  X(kComplex, "complex", 2, kElementwise)                                         \
  X(kConvert, "convert", 1, kElementwise)                                         \
  X(kCos, "cosine", 1, kElementwise | kExpensive)                                 \
  X(kCosh, "cosh", 1, kElementwise | kExpensive)                                  \
  X(kDivide, "divide", 2, kElementwise)                                           \
  X(kErf, "erf", 1, kElementwise | kExpensive)                                    \
  X(kExp, "exponential", 1, kElementwise | kExpensive)                            \
  X(kExp2, "exp2", 1, kElementwise | kExpensive)                                  \
  X(kExpm1, "exponential-minus-one", 1, kElementwise | kExpensive)                \
  X(kFloor, "floor", 1, kElementwise)                                             \
  X(kFma, "fma", 3, kElementwise)                                                 \
  X(kImag, "imag", 1, kElementwise)                                               \
  X(kIsFinite, "is-finite", 1, kElementwise)                                      \
  X(kLog, "log", 1, kElementwise | kExpensive)                                    \
  X(kLog1p, "log-plus-one", 1, kElementwise | kExpensive)                         \
  X(kLog2, "log2", 1, kElementwise | kExpensive)                                  \
  X(kLogistic, "logistic", 1, kElementwise | kExpensive)                          \
  X(kMaximum, "maximum", 2, kElementwise | kCommutative)                          \
  X(kMinimum, "minimum", 2, kElementwise | kCommutative)                          \
  X(kMulhi, "mulhi", 2, kElementwise | kCommutative)                              \
  X(kMultiply, "multiply", 2, kElementwise | kCommutative)                        \
  X(kNegate, "negate", 1, kElementwise)                                           \
  X(kNot, "not", 1, kElementwise)                                                 \
  X(kOr, "or", 2, kElementwise | kCommutative)                                    \
  X(kPopulationCount, "popcnt", 1, kElementwise)                                  \
  X(kPower, "power", 2, kElementwise | kExpensive)                                \
  X(kReal, "real", 1, kElementwise)                                               \
  X(kReducePrecision, "reduce-precision", 1, kElementwise)                        \
  X(kRemainder, "remainder", 2, kElementwise | kExpensive)                        \
  X(kRoundNearestAfz, "round-nearest-afz", 1, kElementwise)                       \
  X(kRoundNearestEven, "round-nearest-even", 1, kElementwise)                     \
  X(kRsqrt, "rsqrt", 1, kElementwise | kExpensive)                                \
  X(kSelect, "select", 3, kElementwise)                                           \
  X(kShiftLeft, "shift-left", 2, kElementwise)                                    \
  X(kShiftRightArithmetic, "shift-right-arithmetic", 2, kElementwise)             \
  X(kShiftRightLogical, "shift-right-logical", 2, kElementwise)                   \
  X(kSign, "sign", 1, kElementwise)                                               \
  X(kSin, "sine", 1, kElementwise | kExpensive)                                   \
  X(kSinh, "sinh", 1, kElementwise | kExpensive)                                  \
  X(kSqrt, "sqrt", 1, kElementwise | kExpensive)                                  \
  X(kSubtract, "subtract", 2, kElementwise)                                       \
  X(kTan, "tan", 1, kElementwise | kExpensive)                                    \
  X(kTanh, "tanh", 1, kElementwise | kExpensive)                                  \
  X(kXor, "xor", 2, kElementwise | kCommutative)                                  \
  X(kBitcast, "bitcast", 1, 0)                                                    \
  X(kBitcastConvert, "bitcast-convert", 1, 0)                                     \
  X(kBroadcast, "broadcast", 1, 0)                                                \
  X(kConcatenate, "concatenate", -1, 0)                                           \
  X(kConstant, "constant", 0, 0)                                                  \
  X(kCopy, "copy", 1, 0)                                                          \
  X(kDynamicSlice, "dynamic-slice", -1, 0)                                        \
  X(kDynamicUpdateSlice, "dynamic-update-slice", -1, 0)                           \
  X(kGather, "gather", 2, 0)                                                      \
  X(kIota, "iota", 0, 0)                                                          \
  X(kPad, "pad", 2, 0)                                                            \
  X(kReshape, "reshape", 1, 0)                                                    \
  X(kReverse, "reverse", 1, 0)                                                    \
  X(kSlice, "slice", 1, 0)                                                        \
  X(kTranspose, "transpose", 1, 0)                                                \
  X(kConvolution, "convolution", 2, 0)                                            \
  X(kDot, "dot", 2, 0)                                                            \
  X(kReduce, "reduce", -1, 0)                                                     \
  X(kReduceWindow, "reduce-window", -1, 0)                                        \
  X(kScan, "scan", -1, kHasNoKernel)                                              \
  X(kScatter, "scatter", -1, 0)                                                   \
  X(kSelectAndScatter, "select-and-scatter", 3, 0)                                \
  X(kSort, "sort", -1, 0)                                                         \
  X(kTopK, "topk", 1, 0)                                                          \
  X(kCall, "call", -1, kHasNoKernel)                                              \
  X(kConditional, "conditional", -1, 0)                                           \
  X(kCustomCall, "custom-call", -1, kHasNoKernel)                                 \
  X(kFusion, "fusion", -1, 0)                                                     \
  X(kGetTupleElement, "get-tuple-element", 1, 0)                                  \
  X(kParameter, "parameter", 0, 0)                                                \
  X(kTuple, "tuple", -1, 0)                                                       \
  X(kWhile, "while", 1, 0)                                                        \
  X(kAddDependency, "add-dependency", 2, kHasNoKernel)                            \
  X(kAfterAll, "after-all", -1, kHasNoKernel)                                     \
  X(kAllGather, "all-gather", -1, kCollective | kHasNoKernel)                     \
  X(kAllReduce, "all-reduce", -1, kCollective | kHasNoKernel)                     \
  X(kAllToAll, "all-to-all", -1, kCollective | kHasNoKernel)                      \
  X(kCollectiveBroadcast, "collective-broadcast", -1, kCollective | kHasNoKernel) \
  X(kCollectivePermute, "collective-permute", -1, kCollective | kHasNoKernel)     \
  X(kCollectiveReduce, "collective-reduce", -1, kCollective | kHasNoKernel)       \
  X(kRaggedAllToAll, "ragged-all-to-all", 6, kCollective | kHasNoKernel)          \
  X(kReduceScatter, "reduce-scatter", -1, kCollective | kHasNoKernel)             \
  X(kPartitionId, "partition-id", 0, kHasNoKernel)                                \
  X(kReplicaId, "replica-id", 0, kHasNoKernel)                                    \
  X(kBatchNormGrad, "batch-norm-grad", 5, kHasNoKernel)                           \
  X(kBatchNormInference, "batch-norm-inference", 5, kHasNoKernel)                 \
  X(kBatchNormTraining, "batch-norm-training", 3, kHasNoKernel)                   \
  X(kCholesky, "cholesky", 1, kHasNoKernel)                                       \
  X(kFft, "fft", 1, kHasNoKernel)                                                 \
  X(kGetDimensionSize, "get-dimension-size", 1, kHasNoKernel)                     \
  X(kMap, "map", -1, kHasNoKernel)                                                \
  X(kOptimizationBarrier, "opt-barrier", 1, kHasNoKernel)                         \
  X(kRaggedDot, "ragged-dot", 3, kHasNoKernel)                                    \
  X(kRng, "rng", 2, kHasNoKernel)                                                 \
  X(kRngBitGenerator, "rng-bit-generator", 1, kHasNoKernel)                       \
  X(kShuffle, "shuffle", 1, kHasNoKernel)                                         \
  X(kStochasticConvert, "stochastic-convert", 2, kHasNoKernel)                    \
  X(kTriangularSolve, "triangular-solve", 2, kHasNoKernel)                        \
  X(kUnknown, "", -1, kHasNoKernel)

enum class Opcode : uint8_t {
#define JAXE_ENUMERATOR(enumerator, name, operands, flags) enumerator,
  JAXE_HLO_OPCODES(JAXE_ENUMERATOR)
#undef JAXE_ENUMERATOR
};

enum OpcodeFlag : uint8_t {
  kElementwise = 1,  // every operand has the result's dimensions
  kExpensive = 2,    // costs many instructions for each element
  kCommutative = 4,
  kCollective = 8,
  kHasNoKernel = 16,  // a user's fusion of it is undone: passes expand it, or the runtime does it
};

std::string_view name_of(Opcode opcode);
std::optional<Opcode> opcode_from_name(std::string_view name);
// Empty where any number will do.
std::optional<int> operand_count(Opcode opcode);
bool has_flag(Opcode opcode, OpcodeFlag flag);
inline bool is_elementwise(Opcode opcode) { return has_flag(opcode, kElementwise); }

}  // namespace jaxe::hlo
