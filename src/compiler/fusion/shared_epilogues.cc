#include "compiler/fusion/shared_epilogues.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/fusion/block_fusion.h"
#include "compiler/hlo/attention_fusion.h"
#include "compiler/hlo/builder.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

// A loop that is wanted many instructions later, as by a gradient, would hold its memory until
// then.
constexpr int kMaxDistance = 32;
constexpr size_t kMaxMembers = 4;

// A fusion with a hero, and then the loops that join it.
using Group = std::vector<Instruction*>;

bool contains(const Group& group, const Instruction& instruction) {
  return std::ranges::count(group, &under_bitcasts(instruction)) > 0;
}

bool is_result(const Instruction& member, const Group& group) {
  return is_used_outside(member, [&](const Instruction& user) { return contains(group, user); });
}

struct Merged {
  hlo::Computation* computation;
  std::vector<Instruction*> operands;
  std::vector<Instruction*> results;
};

Merged merge(const Group& group) {
  Merged merged{group[0]->parent()->parent()->add_computation("fused")};
  hlo::Computation& fused = *merged.computation;
  std::unordered_map<const Instruction*, Instruction*> clones;
  hlo::Values results;
  for (Instruction* member : group) {
    std::vector<Instruction*> arguments;
    for (Instruction* operand : member->operands()) {
      Instruction*& clone = clones[contains(group, *operand) ? &under_bitcasts(*operand) : operand];
      if (clone == nullptr) {
        merged.operands.push_back(operand);
        clone = fused.add_parameter(operand->shape);
      }
      arguments.push_back(reshape(hlo::Value(clone), operand->shape.dims).get());
    }
    clones[member] = clone_into(fused, *member->called[0], arguments);
    if (!is_result(*member, group)) continue;
    merged.results.push_back(member);
    results.push_back(reshape(hlo::Value(clones[member]), group[0]->shape.dims));
  }
  fused.set_root(tuple(results[0], results).get());
  return merged;
}

void replace(const Group& group) {
  const Merged merged = merge(group);
  hlo::Computation& computation = *group[0]->parent();
  Instruction* fusion =
      computation.add(Opcode::kFusion, merged.computation->root()->shape, merged.operands,
                      group[0]->attributes, {merged.computation});
  fusion->metadata = group[0]->metadata;
  for (int64_t i = 0; i < std::ssize(merged.results); ++i) {
    const Shape& shape = merged.results[i]->shape;
    Instruction* result = hlo::element(fusion, i).get();
    if (result->shape != shape) result = computation.add(Opcode::kBitcast, shape, {result});
    merged.results[i]->replace_uses_with(result);
  }
}

class Planner {
 public:
  Planner(hlo::Computation& computation, int64_t max_operands)
      : max_operands_(max_operands),
        order_(computation.post_order()),
        rank_(computation.id_bound()),
        host_(computation.id_bound(), -1),
        groups_(order_.size()) {}

  void run() {
    for (int rank = 0; rank < std::ssize(order_); ++rank) {
      rank_[order_[rank]->id()] = rank;
      visit(*order_[rank]);
    }
    for (const Group& group : groups_) {
      if (group.size() > 1) replace(group);
    }
  }

 private:
  void visit(Instruction& fusion) {
    if (fusion.opcode != Opcode::kFusion || !fusion.shape.is_array() ||
        hlo::is_attention_fusion(fusion)) {
      return;
    }
    const std::vector<Instruction*> ops = fusion.called[0]->post_order();
    if (std::ranges::any_of(ops, [](const Instruction* op) { return takes_epilogue(*op); }))
      return join(fusion, rank_[fusion.id()]);
    int host = -1;
    for (const Instruction* operand : fusion.operands()) {
      if (operand->shape.element_count() == fusion.shape.element_count())
        host = std::max(host, host_[under_bitcasts(*operand).id()]);
    }
    if (host >= 0 && may_join(fusion, host)) join(fusion, host);
  }

  void join(Instruction& fusion, int host) {
    host_[fusion.id()] = host;
    groups_[host].push_back(&fusion);
  }

  // A group thus waits only for groups before it, and there can be no cycle.
  bool is_ready_before(const Instruction& value, int host,
                       std::unordered_set<const Instruction*>& seen) const {
    if (rank_[value.id()] < host || !seen.insert(&value).second) return true;
    return host_[value.id()] < host &&
           std::ranges::all_of(value.operands(), [&](const Instruction* operand) {
             return is_ready_before(*operand, host, seen);
           });
  }

  bool may_join(Instruction& loop, int host) const {
    Group group = groups_[host];
    if (group.size() == kMaxMembers || rank_[loop.id()] - host > kMaxDistance) return false;
    std::unordered_set<const Instruction*> seen;
    for (const Instruction* operand : loop.operands()) {
      if (!contains(group, *operand) && !is_ready_before(*operand, host, seen)) return false;
    }
    group.push_back(&loop);
    // The planner has had its reasons not to make this the only epilogue.
    if (group.size() == 2 && !is_result(*group[0], group)) return false;
    const std::optional<FusionAnalysis> own = analyze_fusion(*loop.called[0]);
    if (!own || own->kind != Kind::kLoop || !own->transposed_dims.empty()) return false;
    for (size_t i = 0; i < own->inputs.size(); ++i) {
      if (contains(group, *loop.operand(i)) && !own->inputs[i].is_read_in_step) return false;
    }
    const Merged merged = merge(group);
    return std::ssize(merged.operands) + std::ssize(merged.results) <= max_operands_ &&
           merged.computation->id_bound() <= kLargestFusion && analyze_fusion(*merged.computation);
  }

  int64_t max_operands_;
  std::vector<Instruction*> order_;
  std::vector<int> rank_;      // by id
  std::vector<int> host_;      // by id: the rank of its group's first member, or -1
  std::vector<Group> groups_;  // by that rank
};

}  // namespace

void share_epilogues(hlo::Computation& computation, int64_t max_operands) {
  Planner(computation, max_operands).run();
}

}  // namespace jaxe::fusion
