// The kernel IR: typed, structured, and close enough to OpenCL C that printing it is trivial.
// Values are assigned once. Loop-carried state lives in variables and buffers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "base/kernel_attributes.h"

namespace jaxe::kernel {

// The scalar is pred, an integer of 8 to 64 bits, f32 or f64. Other element types are bit patterns
// in these (compiler/kernel/numbers.h).
struct Type {
  DType scalar = DType::kPred;
  int lanes = 1;  // 0 for no value at all

  int64_t bytes() const { return byte_width(scalar) * lanes; }
  bool operator==(const Type&) const = default;
};

// Some work-items, from the fewest to the most.
enum class Scope : uint8_t { kWorkItem, kSubGroup, kWorkGroup };

// The memory whose earlier accesses a barrier puts before the later ones.
enum class Fence : uint8_t { kNone, kLocal, kAll };

enum class Op : uint8_t {
  // Pure: equal nodes are shared, and sit in the outermost block that their operands allow.
  kConstant,  // `immediate` holds the bits
  kSplat,
  kVector,   // one scalar operand for each lane
  kShuffle,  // lanes `picks` of two operands laid end to end; one pick gives a scalar
  kAdd,      // signed integers must not overflow
  kSubtract,
  kMultiply,
  kDivide,
  kRemainder,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRight,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kNot,
  kNegate,
  kSelect,
  kConvert,
  kBitcast,  // the count of lanes may change
  kCall,     // the function `callee`; ordered if it is collective
  kId,       // the work-item query `callee`, on which the Scope in `immediate` agrees
  kHalfToFloat,
  kFloatToHalf,
  kRead,  // a load from memory that does not change while the block runs

  // Ordered. For memory, `immediate` is the buffer and the first operand counts its elements,
  // whatever the type of the access.
  kAddress,  // a pointer to the type, for kInvoke; or the third operand, unless the second holds
  kLoad,
  kStore,
  kAllocate,  // a private or local buffer
  kVariable,
  kGet,
  kSet,
  kPrefetch,  // of the place in a buffer that a load with these operands would read
  kBreak,
  kInvoke,  // a call that may have effects, and take pointers
  // Among a work-group, with the Fence in `immediate`. The last two are the halves of one.
  kBarrier,
  kArrive,
  kWait,

  // Ordered, with a `body`. A counting loop's value is its counter.
  kFor,      // `immediate` iterations are unrolled
  kTaskFor,  // this task's share of as many iterations as the operand says
  kForever,
  kIf,
  kScope,
};

inline bool is_access(Op op) {
  return op == Op::kRead || op == Op::kLoad || op == Op::kStore || op == Op::kAddress ||
         op == Op::kPrefetch;
}

struct Node {
  Op op = Op::kConstant;
  Type type;
  std::vector<int> operands;
  int64_t immediate = 0;
  std::string callee;
  std::vector<int> picks;
  // For memory: some lanes may fall outside the buffer, and then hold unspecified values.
  bool near_edge = false;
  // For memory: bytes that the address is a multiple of, or 0 for the size of one lane.
  int alignment = 0;
  // Those that must all reach the node.
  Scope collective = Scope::kWorkItem;
  // For a built-in that old drivers have and do not declare.
  bool is_declared_here = false;
  std::vector<int> body;

  bool operator==(const Node&) const = default;
};

enum class Space : uint8_t { kGlobal, kLocal, kPrivate };

struct Buffer {
  int id = -1;
  DType scalar = DType::kU8;
  int64_t count = 0;
  Space space = Space::kGlobal;
  int64_t local_offset = 0;  // in bytes
};

// Which iterations of a kTaskFor a task takes.
enum class Sharing : uint8_t {
  kContiguous,
  kOneEach,  // there are max_tasks tasks
  kInTurn,
};

// The work of one launch, shared among any number of tasks. Its parameters are its global buffers.
struct Function {
  std::vector<Node> nodes;
  std::vector<Buffer> buffers;
  KernelAttributes attributes;
  Sharing sharing = Sharing::kContiguous;
  double cycles = 0;      // a rough estimate, for one core or work-item doing all tasks
  int64_t max_tasks = 1;  // that have work
  std::vector<int> body;
};

}  // namespace jaxe::kernel
