#include "compiler/kernel/verifier.h"

#include <algorithm>

#include "base/error.h"

namespace jaxe::kernel {
namespace {

class Verifier {
 public:
  explicit Verifier(const Function& function)
      : function_(function),
        is_defined_(function.nodes.size()),
        is_allocated_(function.buffers.size()),
        uniformity_(function.nodes.size(), Scope::kWorkGroup) {}

  void run() {
    // A variable or a loop can turn out to vary after its first uses have been seen.
    do {
      has_changed_ = false;
      check_block(function_.body, Scope::kWorkGroup, -1);
    } while (has_changed_);
  }

 private:
  static void require(bool condition, const Node& node, const char* problem) {
    if (condition) return;
    internal("malformed kernel: op ", static_cast<int>(node.op), ' ', node.callee, ' ', problem);
  }

  const Node& operand(const Node& node, size_t i) const {
    return function_.nodes[node.operands.at(i)];
  }

  void check_types(const Node& node) const {
    const auto type_of = [&](size_t i) { return operand(node, i).type; };
    for (size_t i = 0; i < node.operands.size(); ++i) {
      require(is_defined_[node.operands[i]], node, "uses a value that is not in scope");
      require(operand(node, i).op != Op::kAddress || node.op == Op::kInvoke ||
                  (node.op == Op::kAddress && i == 2),
              node, "uses a pointer as a number");
    }
    bool agree = true;
    if (node.op >= Op::kAdd && node.op <= Op::kLessEqual) {
      agree = type_of(0) == type_of(1) && type_of(0).lanes == node.type.lanes;
    } else if (node.op == Op::kSelect) {
      agree =
          type_of(0).scalar == DType::kPred && type_of(1) == node.type && type_of(2) == node.type;
    } else if (node.op == Op::kBitcast) {
      agree = type_of(0).bytes() == node.type.bytes();
    } else if (node.op == Op::kSet) {
      agree = operand(node, 0).op == Op::kVariable && type_of(0) == type_of(1);
    } else if (node.op == Op::kIf || node.op == Op::kBreak) {
      agree = type_of(0) == Type{DType::kPred};
    } else if (is_access(node.op)) {
      agree = is_integer(type_of(0).scalar) && type_of(0).lanes == 1 &&
              (node.op != Op::kStore || type_of(1) == node.type);
      require(function_.buffers.at(node.immediate).space == Space::kGlobal ||
                  is_allocated_[node.immediate],
              node, "uses a buffer that is not in scope");
    }
    require(agree, node, "has operands of the wrong types");
  }

  // The largest set of work-items that is sure to agree on the value.
  Scope uniformity_of(const Node& node) const {
    if (node.op == Op::kId) return static_cast<Scope>(node.immediate);
    const bool is_private =
        is_access(node.op) && function_.buffers[node.immediate].space == Space::kPrivate;
    if (is_private || node.op == Op::kInvoke || node.collective != Scope::kWorkItem)
      return Scope::kWorkItem;
    Scope scope = Scope::kWorkGroup;
    for (const int id : node.operands) scope = std::min(scope, uniformity_[id]);
    return scope;
  }

  void lower(int id, Scope scope, bool was_used) {
    has_changed_ |= was_used && scope < uniformity_[id];
    uniformity_[id] = std::min(uniformity_[id], scope);
  }

  // `flow` is the largest set of work-items that is sure to run the block together.
  void check_block(const std::vector<int>& block, Scope flow, int loop) {
    const Node* arrival = nullptr;
    for (const int id : block) {
      const Node& node = function_.nodes[id];
      check_types(node);
      require(node.collective <= flow, node, "is not reached by all of its work-items");
      require(node.collective != Scope::kSubGroup || function_.attributes.sub_group_size != 0, node,
              "needs a sub-group size");
      if (node.op == Op::kArrive || node.op == Op::kWait || node.op == Op::kBarrier) {
        require(awaits_ == (node.op == Op::kWait) && awaits_ == (arrival != nullptr), node,
                "is out of turn among the barriers");
        awaits_ = node.op == Op::kArrive;
        arrival = awaits_ ? &node : nullptr;
      }
      lower(id, uniformity_of(node), false);
      is_defined_[id] = true;
      if (node.op == Op::kAllocate) is_allocated_[node.immediate] = true;
      if (node.op == Op::kSet) lower(node.operands[0], std::min(flow, uniformity_[id]), true);
      if (node.op == Op::kBreak) {
        require(loop >= 0 && !awaits_, node, "has no loop that it may leave");
        lower(loop, std::min(flow, uniformity_[id]), true);
      }
      if (node.op >= Op::kFor) {
        check_block(node.body, std::min(flow, uniformity_[id]),
                    node.op <= Op::kForever ? id : loop);
        is_defined_[id] = false;
      }
    }
    if (arrival != nullptr) require(false, *arrival, "is never waited for");
    for (const int id : block) {
      is_defined_[id] = false;
      if (function_.nodes[id].op == Op::kAllocate)
        is_allocated_[function_.nodes[id].immediate] = false;
    }
  }

  const Function& function_;
  std::vector<bool> is_defined_;
  std::vector<bool> is_allocated_;
  std::vector<Scope> uniformity_;
  bool has_changed_ = false;
  bool awaits_ = false;
};

}  // namespace

void verify(const Function& function) { Verifier(function).run(); }

}  // namespace jaxe::kernel
