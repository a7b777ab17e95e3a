// A compiled program as plain data: the contract between the compiler and the runtime.
//
// Memory is a list of slots, which the runtime binds to device allocations for each execution.
// Thunks run in order, and name memory only as slices of slots.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/kernel_attributes.h"
#include "base/shape.h"

namespace jaxe::program {

// Slots that the runtime allocates, and the values that the compiler packs into them, start at a
// multiple of this. A GPU's kernels rely on it for every array of more than one element. The CPU's
// are fastest with it, but need only their elements' own alignment.
constexpr int64_t kAlignment = 64;

struct Slice {
  int32_t slot = 0;
  int64_t offset = 0;
  int64_t size = 0;

  bool operator==(const Slice&) const = default;
};

struct Slot {
  enum class Kind : uint8_t {
    kParameter,      // an argument's memory, never written
    kDonated,        // an argument's memory, written and returned; a copy if the caller keeps it
    kOutput,         // allocated for each execution and returned
    kTemporary,      // allocated for each execution and released after it
    kHostTemporary,  // the same, in pinned host memory
    kConstant,       // Program::constants, uploaded once for each device, never written
  };

  Kind kind = Kind::kTemporary;
  int64_t size = 0;
  int32_t parameter = -1;  // for kParameter and kDonated
};

// OpenCL C that defines one kernel, whose arguments are all pointers to device memory. The sources
// of any different kernels can be concatenated and built as one program.
struct Kernel {
  std::string name;  // made from a hash of the source: equal names mean equal kernels
  std::string source;
  KernelAttributes attributes;
};

struct Thunk;
using Sequence = std::vector<Thunk>;

struct KernelThunk {
  int32_t kernel = 0;
  std::vector<Slice> arguments;
  // The range is one-dimensional. A launch of one group gains nothing from other threads.
  int64_t group_count = 1;
  int64_t flops = 0;
  int64_t bytes_accessed = 0;
};

struct CopyThunk {
  Slice source;
  Slice destination;
};

// The memory of a parallel loop's trips that run at once. Thunks name only the first share, and the
// trips use those that follow it. A share starts with the number of its trip, an s32. Before the
// loop, that of the first is zero, so the loop may also run there as any other.
struct Shares {
  Slice first;
  int64_t count = 0;

  bool holds(const Slice& slice) const {
    return slice.slot == first.slot && slice.offset >= first.offset &&
           slice.offset < first.offset + first.size;
  }
};

// Runs `body` exactly `trip_count` times where that is known. Otherwise runs `condition`, which
// leaves a pred in `predicate`, before each iteration.
//
// A guarded loop runs `condition` only once. Its body ends with the condition, and does nothing
// once the predicate is false, so the host enqueues several trips for each read.
struct WhileThunk {
  Sequence condition;
  Slice predicate;
  Sequence body;
  std::optional<int64_t> trip_count;
  int64_t guarded_trips = 0;
  std::optional<Shares> shares;  // if the trips may run in any order, and at once
};

// A one-byte selector is a pred, and true takes branch 0. Otherwise it is an s32, and an index out
// of range takes the last branch.
struct ConditionalThunk {
  Slice selector;
  std::vector<Sequence> branches;

  const Sequence& branch_for(int32_t value) const {
    const size_t index = selector.size == 1 ? value == 0 : static_cast<uint32_t>(value);
    return branches[std::min(index, branches.size() - 1)];
  }
};

// Raises an internal error with `message` if the byte `failed` is not zero.
struct AssertThunk {
  Slice failed;
  std::string message;
};

// A static argument of a custom call.
struct Attribute {
  enum class Kind : uint8_t { kScalar, kArray, kString, kDictionary };

  std::string name;
  Kind kind = Kind::kDictionary;
  DType dtype = DType::kU8;        // of a scalar or an array
  std::string bytes;               // the elements in their memory format, or the string
  std::vector<Attribute> entries;  // of a dictionary, sorted by name
};

// An array or a token. The bytes are already in the layout that the handler asked for.
struct Buffer {
  Shape shape;
  Slice slice;
};

// Calls the handler that is registered as `target`. Tuples are passed as their leaves. A result
// that aliases an operand has the same slice.
struct CustomCallThunk {
  std::string target;
  std::vector<Buffer> operands;
  std::vector<Buffer> results;
  Attribute attributes;
  std::string origin;  // the op and the user's source line, for errors
};

// A handler that the runtime itself provides, for the stateful RNG op. It has no operands, and
// writes a u64[2] that no earlier call has written.
constexpr std::string_view kFreshSeedTarget = "jaxe.fresh_seed";

// A member i of a group sends `sources[j]` to member j, which keeps it in `destinations[i]`. The
// shorter of the two says how many bytes go.
struct Route {
  std::vector<Slice> sources;
  std::vector<Slice> destinations;
};

// Runs of rows whose places are known only at run time, as three arrays of s64. Each member of a
// group gets an equal number of the runs, and an output offset is a row of the receiver's.
struct RaggedRuns {
  Slice input;
  Slice output;
  int64_t row_bytes = 0;
  Slice input_offsets;
  Slice sizes;
  Slice output_offsets;
};

// Moves bytes within groups of devices, all of which run this thunk. A device is named by its
// position, `replica * partitions + partition`, and may be in any number of groups.
struct ExchangeThunk {
  std::string name;
  std::vector<Dims> groups;
  std::vector<Route> routes;
  std::optional<RaggedRuns> ragged;  // in place of routes
  bool clears_unreached = false;     // a device that receives nothing gets zeros
  // It is only started here. Until its EndThunk, no thunk writes its sources or touches its
  // destinations. Exchanges run one after the other either way.
  bool ends_later = false;
};

// Waits for the oldest exchange that its own sequence has started and not yet ended.
struct EndThunk {
  std::string name;        // of that exchange
  int32_t still_open = 0;  // how many later ones the sequence has started
};

// The constants of a program for several devices begin with these, which each device fills in.
struct DeviceIds {
  uint32_t replica = 0;
  uint32_t partition = 0;
};

struct Thunk {
  std::variant<KernelThunk, CopyThunk, WhileThunk, ConditionalThunk, CustomCallThunk, AssertThunk,
               ExchangeThunk, EndThunk>
      action;
  std::string label;   // the user's name for the op, for errors, dumps and profiles
  std::string source;  // the user's "file:line", or empty
};

// An argument or result of the program: an array or a token.
struct Port {
  Shape shape;
  int32_t slot = 0;  // holds the value and nothing else; no two results share one
  std::string memory_kind = "device";
};

struct Program {
  std::string name;
  std::vector<Port> parameters;
  std::vector<Port> results;
  std::vector<Slot> slots;
  std::string constants;
  std::vector<Kernel> kernels;
  Sequence thunks;
  int64_t replicas = 1;
  int64_t partitions = 1;
  bool emulates_fp64_arrays = false;  // scalars alone cost no time
};

}  // namespace jaxe::program
