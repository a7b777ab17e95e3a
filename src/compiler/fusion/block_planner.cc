#include "compiler/fusion/block_planner.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compiler/fusion/block_fusion.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

constexpr size_t kMaxMembers = 24;
// A search for a cycle that goes further gives up, and so does the merge.
constexpr size_t kMaxSearchSteps = 400;
// Fusions that only read the same array are worth joining when it is at least this large.
constexpr int64_t kMinSharedBytes = 256 << 10;

class Planner {
 public:
  Planner(hlo::Computation& computation, const Target& target, int64_t max_operands)
      : computation_(computation),
        target_(target),
        max_operands_(max_operands),
        order_(computation.post_order()),
        rank_(computation.id_bound(), -1),
        group_of_(computation.id_bound(), -1) {}

  void run() {
    for (size_t i = 0; i < order_.size(); ++i) {
      rank_[order_[i]->id()] = static_cast<int>(i);
      visit(*order_[i]);
    }
    // Building one group rewires the operands of others, so all decisions are made first.
    for (const Group& group : groups_) {
      if (group.members.size() > 1) build(group);
    }
  }

 private:
  struct Group {
    std::vector<const BlockFusion::Member*> members;
    int64_t aligned_blocks;
  };

  int group_of(const Instruction& instruction) const {
    const size_t id = under_bitcasts(instruction).id();
    return id < group_of_.size() ? group_of_[id] : -1;
  }

  void visit(const Instruction& fusion) {
    if (fusion.opcode != Opcode::kFusion || is_block_fusion(fusion) || !fusion.shape.is_array())
      return;
    std::optional<FusionAnalysis> analysis = analyze_fusion(*fusion.called[0]);
    if (!analysis || analysis->kind > Kind::kScan) return;
    const BlockFusion::Member& member =
        members_.emplace_back(BlockFusion::Member{&fusion, std::move(*analysis)});
    group_of_[fusion.id()] = static_cast<int>(groups_.size());
    groups_.push_back({{&member}, member.analysis.aligned_blocks});

    Dims by_size = iota_dims(std::ssize(fusion.operands()));
    std::stable_sort(by_size.begin(), by_size.end(), [&](int64_t a, int64_t b) {
      return fusion.operand(a)->shape.byte_size() > fusion.operand(b)->shape.byte_size();
    });
    for (const int64_t i : by_size) try_merge(group_of(*fusion.operand(i)), group_of(fusion));
    for (const int64_t i : by_size) {
      const Instruction& input = under_bitcasts(*fusion.operand(i));
      if (input.shape.byte_size() < kMinSharedBytes || member.analysis.kind == Kind::kMatmul ||
          member.analysis.inputs[i].aligned_blocks < target_.compute_units) {
        continue;
      }
      const Instruction* sibling = std::exchange(last_reader_[&input], &fusion);
      if (sibling != nullptr) try_merge(group_of(*sibling), group_of(fusion));
    }
  }

  // Whether some instruction outside both groups lies on a path from one to the other. Only what
  // has been visited can.
  bool has_detour(int from, int to) const {
    std::vector<const Instruction*> pending;
    std::unordered_set<const Instruction*> seen;
    const auto reach = [&](const Instruction* instruction) {
      if (seen.insert(instruction).second) pending.push_back(instruction);
    };
    for (const BlockFusion::Member* member : groups_[from].members) reach(member->fusion);
    while (!pending.empty()) {
      if (seen.size() > kMaxSearchSteps) return true;
      const Instruction& instruction = *pending.back();
      pending.pop_back();
      for (const Instruction* user : instruction.users()) {
        if (rank_[user->id()] < 0) continue;
        const int group = group_of(*user);
        if (group == to && group_of(instruction) != from) return true;
        if (group == to) continue;
        reach(user);
        if (group < 0) continue;
        for (const BlockFusion::Member* member : groups_[group].members) reach(member->fusion);
      }
    }
    return false;
  }

  void try_merge(int first, int second) {
    if (first < 0 || first == second) return;
    Group merged = groups_[first];
    const Group& other = groups_[second];
    merged.members.insert(merged.members.end(), other.members.begin(), other.members.end());
    merged.aligned_blocks = std::gcd(merged.aligned_blocks, other.aligned_blocks);
    if (merged.members.size() > kMaxMembers) return;
    int64_t arguments = 0;
    for (const BlockFusion::Member* member : merged.members) {
      arguments += std::ssize(member->analysis.inputs) + 1;
      for (size_t i = 0; i < member->analysis.inputs.size(); ++i) {
        const int source = group_of(*member->fusion->operand(i));
        if (source != first && source != second) continue;
        merged.aligned_blocks =
            std::gcd(merged.aligned_blocks, member->analysis.inputs[i].aligned_blocks);
        --arguments;
      }
    }
    if (arguments > max_operands_ ||
        !choose_blocks(merged.members, merged.aligned_blocks, target_) ||
        has_detour(first, second) || has_detour(second, first)) {
      return;
    }
    for (const BlockFusion::Member* member : other.members) group_of_[member->fusion->id()] = first;
    groups_[second].members.clear();
    groups_[first] = std::move(merged);
  }

  void build(const Group& group) {
    std::vector<Instruction*> members;
    for (const BlockFusion::Member* member : group.members)
      members.push_back(order_[rank_[member->fusion->id()]]);
    std::sort(members.begin(), members.end(), [&](const Instruction* a, const Instruction* b) {
      return rank_[a->id()] < rank_[b->id()];
    });

    hlo::Computation* fused = computation_.parent()->add_computation("blocks");
    std::unordered_map<const Instruction*, Instruction*> clones;
    std::vector<Instruction*> inputs;
    std::vector<Instruction*> outputs;
    std::vector<Instruction*> results;
    std::vector<Shape> shapes;
    const Instruction* heaviest = members[0];
    for (Instruction* member : members) {
      std::vector<Instruction*> operands;
      for (Instruction* operand : member->operands()) {
        Instruction* source = operand;
        while (source->opcode == Opcode::kBitcast) source = source->operand(0);
        Instruction*& clone = clones[source];
        if (clone == nullptr) {
          inputs.push_back(source);
          clone = fused->add_parameter(source->shape);
        }
        operands.push_back(
            source == operand ? clone : fused->add(Opcode::kBitcast, operand->shape, {clone}));
      }
      clones[member] = fused->add_clone(*member, std::move(operands));
      if (member->attributes.fusion_kind == "kInput") heaviest = member;
      const auto is_inside = [&](const Instruction& user) {
        return group_of(user) == group_of(*member);
      };
      if (!is_used_outside(*member, is_inside)) continue;
      outputs.push_back(member);
      results.push_back(clones[member]);
      shapes.push_back(member->shape);
    }
    const Shape shape = Shape::tuple(std::move(shapes));
    fused->set_root(fused->add(Opcode::kTuple, shape, std::move(results)));
    Instruction* fusion = computation_.add(Opcode::kFusion, shape, std::move(inputs),
                                           {.fusion_kind = std::string(kBlockFusionKind)}, {fused});
    fusion->metadata = heaviest->metadata;
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      outputs[i]->replace_uses_with(
          computation_.add(Opcode::kGetTupleElement, outputs[i]->shape, {fusion}, {.index = i}));
    }
  }

  hlo::Computation& computation_;
  const Target& target_;
  int64_t max_operands_;
  std::vector<Instruction*> order_;
  std::vector<int> rank_;      // by id: the place in order_, once visited
  std::vector<int> group_of_;  // by id
  std::deque<BlockFusion::Member> members_;
  std::vector<Group> groups_;
  std::unordered_map<const Instruction*, const Instruction*> last_reader_;
};

}  // namespace

void form_block_fusions(hlo::Computation& computation, const Target& target, int64_t max_operands) {
  Planner(computation, target, max_operands).run();
}

}  // namespace jaxe::fusion
