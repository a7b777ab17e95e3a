// A compiled program as plain data: the contract between the compiler and the runtime.
//
// Memory is a list of slots, which the runtime binds to device allocations for each execution.
// Thunks run in order, and name memory only as slices of slots.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/shape.h"

namespace jaxe::program {

// Slots that the runtime allocates, and the values that the compiler packs into them, start at a
// multiple of this. Kernels are fastest with it, but need only their elements' own alignment.
constexpr int64_t kAlignment = 64;

struct Slice {
  int32_t slot = 0;
  int64_t offset = 0;
  int64_t size = 0;

  bool operator==(const Slice&) const = default;
};

struct Slot {
  enum class Kind : uint8_t {
    kParameter,  // an argument's memory, never written
    kDonated,    // an argument's memory, written and returned; a copy if the caller keeps it
    kOutput,     // allocated for each execution and returned
    kTemporary,  // allocated for each execution and released after it
    kConstant,   // Program::constants, uploaded once for each device, never written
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
};

struct Thunk;
using Sequence = std::vector<Thunk>;

struct KernelThunk {
  int32_t kernel = 0;
  std::vector<Slice> arguments;
  // The range is one-dimensional. A launch of one group gains nothing from other threads.
  int64_t group_count = 1;
  int64_t group_size = 1;
  int64_t flops = 0;
  int64_t bytes_accessed = 0;
};

struct CopyThunk {
  Slice source;
  Slice destination;
};

// Runs `body` exactly `trip_count` times where that is known. Otherwise runs `condition`, which
// leaves a pred in `predicate`, before each iteration.
struct WhileThunk {
  Sequence condition;
  Slice predicate;
  Sequence body;
  std::optional<int64_t> trip_count;
};

// A one-byte selector is a pred, and true takes branch 0. Otherwise it is an s32, and an index out
// of range takes the last branch.
struct ConditionalThunk {
  Slice selector;
  std::vector<Sequence> branches;
};

struct Thunk {
  std::variant<KernelThunk, CopyThunk, WhileThunk, ConditionalThunk> action;
  std::string label;  // the user's name for the op, for errors, dumps and profiles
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
};

}  // namespace jaxe::program
