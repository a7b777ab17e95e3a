#include "compiler/fusion/block_fusion.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/fusion/indexing.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;
using Members = std::vector<const BlockFusion::Member*>;

// The sizes that suit a block, in bytes of the largest array.
struct BlockLimits {
  int64_t least;
  int64_t best;
  int64_t most;
  int64_t max_in_all;  // of all the members' results
};

BlockLimits block_limits(const Target& target) {
  // A work-group keeps its blocks in local memory, beside what the fusions need there themselves.
  if (is_gpu(target)) return {128, 4 << 10, 64 << 10, target.local_memory_bytes / 2};
  // Smaller blocks spend their time entering loops, a few should fit the first cache together, and
  // private arrays live on a thread's stack.
  return {2 << 10, target.l1_cache_bytes / 4, target.l2_cache_bytes / 2, 2 << 20};
}

bool keeps_cores_busy(int64_t blocks, const Target& target) {
  constexpr double kMinBusyShare = 0.85;
  return is_gpu(target) ||
         static_cast<double>(blocks) >=
             kMinBusyShare * static_cast<double>(round_up(blocks, target.compute_units));
}

Dims divisors_of(int64_t number) {
  Dims divisors;
  for (int64_t divisor = 1; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0) continue;
    divisors.push_back(divisor);
    divisors.push_back(number / divisor);
  }
  return divisors;
}

// The largest array that the member reads or writes a block at a time. A CPU's prefetcher needs
// long runs of what a reduction reads, which need not stay in the cache for its own sake.
int64_t largest_streamed_bytes(const BlockFusion::Member& member, int64_t blocks,
                               bool prefers_runs) {
  const int64_t share = prefers_runs && member.analysis.kind == Kind::kReduction ? 16 : 1;
  int64_t largest = member.fusion->shape.byte_size();
  for (size_t i = 0; i < member.analysis.inputs.size(); ++i) {
    if (member.analysis.inputs[i].aligned_blocks % blocks != 0) continue;
    largest = std::max(largest, member.fusion->operand(i)->shape.byte_size() / share);
  }
  return largest;
}

std::optional<Blocking> best_of(const std::vector<Blocking>& candidates, const Members& members,
                                const Target& target) {
  const BlockLimits limits = block_limits(target);
  std::optional<Blocking> best;
  double min_distance = 0;
  for (const Blocking& each : candidates) {
    const auto in_block = [&](int64_t bytes) { return bytes / each.pieces * each.length; };
    int64_t largest = 0;
    int64_t cached = 0;
    int64_t total = 0;
    for (const BlockFusion::Member* member : members) {
      largest = std::max(largest, in_block(largest_streamed_bytes(*member, each.pieces, false)));
      cached =
          std::max(cached, in_block(largest_streamed_bytes(*member, each.pieces, !is_gpu(target))));
      total += in_block(member->fusion->shape.byte_size());
    }
    if (each.blocks() == 1 || !keeps_cores_busy(each.blocks(), target) || largest < limits.least ||
        largest > limits.most || total > limits.max_in_all) {
      continue;
    }
    double distance =
        std::abs(std::log2(static_cast<double>(cached) / static_cast<double>(limits.best)));
    if (largest % target.vector_bytes != 0) distance += 1;
    if (best && distance >= min_distance) continue;
    if (std::ranges::all_of(members, [&](const BlockFusion::Member* member) {
          return member->analysis.splits_into(each);
        })) {
      best = each;
      min_distance = distance;
    }
  }
  return best;
}

// The short block has a copy of all the code, which a CPU repays only on arrays beyond its cache.
void add_with_short_last_block(const Members& members, int64_t pieces, const Target& target,
                               std::vector<Blocking>& candidates) {
  int64_t line = pieces;
  int64_t largest = 0;
  for (const BlockFusion::Member* member : members) {
    const std::optional<Dims> grid = block_grid(member->analysis.space, pieces);
    if (!grid || pieces == 1) return;
    line = std::gcd(line, (*grid)[innermost_dim(*grid)]);
    largest = std::max(largest, largest_streamed_bytes(*member, pieces, false));
  }
  if (!is_gpu(target) && largest < target.l2_cache_bytes) return;
  for (int64_t length = 2; length < line; length *= 2) candidates.push_back({pieces, line, length});
}

}  // namespace

const Instruction& under_bitcasts(const Instruction& instruction) {
  const Instruction* source = &instruction;
  while (source->opcode == Opcode::kBitcast) source = source->operand(0);
  return *source;
}

bool is_used_outside(const Instruction& value,
                     const std::function<bool(const Instruction&)>& is_inside) {
  return &value == value.parent()->root() ||
         std::ranges::any_of(value.users(), [&](const Instruction* user) {
           return user->opcode == Opcode::kBitcast ? is_used_outside(*user, is_inside)
                                                   : !is_inside(*user);
         });
}

std::optional<BlockFusion> analyze_blocks(const hlo::Computation& computation) {
  const Instruction& root = *computation.root();
  if (root.opcode != Opcode::kTuple) return std::nullopt;
  for (const Instruction* result : root.operands()) {
    if (result->opcode != Opcode::kFusion ||
        std::count(root.operands().begin(), root.operands().end(), result) > 1) {
      return std::nullopt;
    }
  }
  BlockFusion block_fusion;
  for (const Instruction* instruction : computation.post_order()) {
    if (instruction == &root) continue;
    if (!instruction->shape.is_array()) return std::nullopt;
    if (instruction->opcode == Opcode::kParameter || instruction->opcode == Opcode::kBitcast)
      continue;
    if (instruction->opcode != Opcode::kFusion) return std::nullopt;
    std::optional<FusionAnalysis> analysis = analyze_fusion(*instruction->called[0]);
    if (!analysis) return std::nullopt;
    block_fusion.aligned_blocks = std::gcd(block_fusion.aligned_blocks, analysis->aligned_blocks);
    for (size_t i = 0; i < analysis->inputs.size(); ++i) {
      if (under_bitcasts(*instruction->operand(i)).opcode == Opcode::kParameter) continue;
      block_fusion.aligned_blocks =
          std::gcd(block_fusion.aligned_blocks, analysis->inputs[i].aligned_blocks);
    }
    block_fusion.members.push_back({instruction, std::move(*analysis)});
  }
  return block_fusion;
}

std::optional<Blocking> choose_blocks(const Members& members, int64_t aligned_blocks,
                                      const Target& target) {
  const auto is_matmul = [](const BlockFusion::Member* member) {
    return member->analysis.kind == Kind::kMatmul;
  };
  // A matmul needs a work-group's local memory, and many work-groups, for itself.
  if (is_gpu(target) && std::any_of(members.begin(), members.end(), is_matmul)) return std::nullopt;
  std::vector<Blocking> equal;
  for (const int64_t blocks : divisors_of(aligned_blocks)) equal.push_back({blocks});
  if (const std::optional<Blocking> best = best_of(equal, members, target)) return best;
  std::vector<Blocking> unequal;
  for (const Blocking& each : equal)
    add_with_short_last_block(members, each.pieces, target, unequal);
  return best_of(unequal, members, target);
}

std::optional<Blocking> choose_blocks(const BlockFusion& block_fusion, const Target& target) {
  Members members;
  for (const BlockFusion::Member& member : block_fusion.members) members.push_back(&member);
  return choose_blocks(members, block_fusion.aligned_blocks, target);
}

}  // namespace jaxe::fusion
