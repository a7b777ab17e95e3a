// The kernel IR: typed, structured, and close enough to OpenCL C that printing it is trivial.
// Values are assigned once. Loop-carried state lives in variables and buffers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace jaxe::kernel {

// The scalar is pred, an integer of 8 to 64 bits, f32 or f64. Other element types are bit patterns
// in these (compiler/kernel/numbers.h).
struct Type {
  DType scalar = DType::kPred;
  int lanes = 1;

  bool operator==(const Type&) const = default;
};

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
  kBitcast,
  kCall,  // the function `callee`; ordered if a sub-group runs it together
  kHalfToFloat,
  kFloatToHalf,
  kRead,  // a load from memory that does not change while the block runs

  // Ordered. For memory, `immediate` is the buffer and the first operand counts elements.
  kLoad,
  kStore,
  kAllocate,  // a private or local buffer
  kVariable,
  kGet,
  kSet,
  kPrefetch,  // of the place in a buffer that a load with these operands would read
  kBreak,
  kBarrier,  // among a work-group, for local and global memory

  // Ordered, with a `body`. A counting loop's value is its counter.
  kFor,
  kTaskFor,  // this task's contiguous share of as many iterations as the operand says
  kForever,
  kIf,
  kScope,
};

struct Node {
  Op op = Op::kConstant;
  Type type;
  std::vector<int> operands;
  int64_t immediate = 0;
  std::string callee;
  std::vector<int> picks;
  // For memory: some lanes may fall outside the buffer, and then hold unspecified values.
  bool near_edge = false;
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

// What a function asks of the kernel that calls it.
struct Attributes {
  int64_t local_bytes = 0;
  int sub_group = 0;                               // 0 for any size
  std::map<std::string, std::string> definitions;  // OpenCL C, by the name that it defines
};

// The work of one launch, shared among any number of tasks. Its parameters are its global buffers.
struct Function {
  std::vector<Node> nodes;
  std::vector<Buffer> buffers;
  Attributes attributes;
  double cycles = 0;      // a rough estimate, for one core or work-item doing all tasks
  int64_t max_tasks = 1;  // that have work
  std::vector<int> body;
};

}  // namespace jaxe::kernel
