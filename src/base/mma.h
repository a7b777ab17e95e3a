// The instructions by which a device multiplies small matrices and adds the result to another
// (MMA).
//
// `n` work-items together add the product of an m x k matrix A and a k x n matrix B to m x n sums.
// Each holds one column of B and of the sums. A is cut, in row-major order, into words that are
// dealt to the work-items in turn.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/target.h"

namespace jaxe {

struct Mma {
  enum class Kind : uint8_t {
    kXmx,        // one call of the built-in
    kBroadcast,  // a multiply-add for each word of A, which comes from its holder's register
    kPlain,      // the same without sub-groups: every work-item holds all of A
    kVector,     // a CPU's: lanes stand for the work-items, and each multiplies one word of both
  };

  Kind kind = Kind::kPlain;
  DType a = DType::kF32;
  DType b = DType::kF32;
  DType accumulator = DType::kF32;
  int m = 1;
  int n = 1;
  int k = 1;
  // How many neighbours along K share a word.
  int a_packing = 1;
  int b_packing = 1;
  std::string_view builtin;  // empty for the accumulator type's own multiply-add
  Features features;
  double speed = 1;  // at best, over that of float32 on the vector units
  double peak = 1;   // the same for a roofline; configs are chosen by `speed`

  int sub_group_size() const { return kind == Kind::kPlain ? 0 : n; }
  // It keeps only 10 bits of each operand's mantissa.
  bool is_tf32() const { return features.has(Feature::kXmxTf32); }
};

// What every GPU can do, for any type that kernels compute in.
Mma plain_multiply_add(DType dtype);
// What this device can do besides. A CPU's come fastest first.
std::vector<Mma> mma_table(const Target& target);

// OpenCL C that defines the CPU built-ins among these. Each takes sums and two vectors of words.
std::string define_builtins(Features features);

}  // namespace jaxe
