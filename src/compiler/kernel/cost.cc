#include "compiler/kernel/cost.h"

#include <algorithm>
#include <string_view>

namespace jaxe::kernel {
namespace {

constexpr std::string_view kOneInstructionCalls[] = {"fma",   "fabs", "floor",    "ceil",    "rint",
                                                     "trunc", "clz",  "copysign", "popcount"};

double call_cycles(const Node& node) {
  // A value from a known lane is only an operand of the next instruction.
  if (node.callee == "intel_sub_group_shuffle") return 0;
  if (node.callee.starts_with("dot_")) return 0.5;
  const auto* end = std::end(kOneInstructionCalls);
  return std::find(std::begin(kOneInstructionCalls), end, node.callee) != end ? 0.5 : 20;
}

}  // namespace

double estimated_cycles(const Node& node) {
  const bool is_vector = node.type.lanes > 1;
  switch (node.op) {
    case Op::kConstant:
    case Op::kSplat:
    case Op::kBitcast:
    case Op::kId:
    case Op::kAddress:
    case Op::kAllocate:
    case Op::kVariable:
    case Op::kGet:
    case Op::kSet:
    case Op::kFor:
    case Op::kTaskFor:
    case Op::kForever:
    case Op::kScope:
      return 0;
    case Op::kVector:
      return node.type.lanes;
    case Op::kShuffle:
      return 1;
    case Op::kDivide:
    case Op::kRemainder:
      return is_vector ? 8 : 2;
    case Op::kCall:
      return call_cycles(node);
    case Op::kRead:
    case Op::kLoad:
      return (is_vector ? 1 : 0.4) + (node.near_edge ? 0.5 : 0);
    case Op::kStore:
      return is_vector ? 2 : 1;
    default:
      return is_vector ? 0.5 : 0.1;
  }
}

}  // namespace jaxe::kernel
