// A small all-reduce costs little but the wait for the peers, and a gradient has one for each
// weight. Those that have equally many of their kind before them cannot depend on each other.
#include <algorithm>
#include <map>
#include <tuple>

#include "compiler/hlo/combiners.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {
namespace {

// All operands are in memory at once, so these bound what a merge adds to a program's peak.
constexpr int64_t kLargestOperand = int64_t{256} << 10;
constexpr int64_t kMaxMergedBytes = int64_t{4} << 20;
// The last bucket of a gradient has no kernels left to overlap, and a small one is all latency.
constexpr int64_t kBucketCount = 4;
constexpr int64_t kMinBucketBytes = int64_t{256} << 10;

using Kind = std::tuple<Opcode, DType, std::vector<Dims>>;
using Instructions = std::vector<Instruction*>;

std::map<Kind, Instructions> small_all_reduces(const Computation& computation,
                                               const hlo::DeviceGrid& grid) {
  std::map<Kind, Instructions> by_kind;
  for (Instruction* each : computation.post_order()) {
    if (each->opcode != Opcode::kAllReduce || !each->shape.is_array() ||
        each->shape.byte_size() > kLargestOperand) {
      continue;
    }
    if (const std::optional<Opcode> op = hlo::simple_combiner(*each->called[0])) {
      by_kind[{*op, each->shape.dtype, device_groups(*each, grid)}].push_back(each);
    }
  }
  return by_kind;
}

// For each instruction, the most of `counted` that are on one path up to and including it.
std::vector<int> depths_among(const Computation& computation, const Instructions& counted) {
  std::vector<int> depths(computation.id_bound());
  for (const Instruction* each : counted) depths[each->id()] = 1;
  int last_effect = 0;
  for (const Instruction* each : computation.post_order()) {
    const bool is_effect = each->has_side_effect();
    int before = is_effect ? last_effect : 0;
    for (const Instructions* earlier : {&each->operands(), &each->control_predecessors}) {
      for (const Instruction* one : *earlier) before = std::max(before, depths[one->id()]);
    }
    depths[each->id()] += before;
    if (is_effect) last_effect = depths[each->id()];
  }
  return depths;
}

// Puts first those whose operands can be ready first, and returns the size of a bucket.
int64_t sort_for_buckets(const Computation& computation, Instructions& all_reduces) {
  const std::vector<int> depths = depths_among(computation, computation.post_order());
  std::ranges::stable_sort(all_reduces, {},
                           [&](const Instruction* each) { return depths[each->id()]; });
  int64_t bytes = 0;
  for (const Instruction* each : all_reduces) bytes += each->shape.byte_size();
  return std::clamp(bytes / kBucketCount, kMinBucketBytes, kMaxMergedBytes);
}

void merge(const Instructions& parts) {
  if (parts.size() < 2) return;
  Instructions operands;
  std::vector<Shape> shapes;
  for (const Instruction* part : parts) {
    operands.push_back(part->operand(0));
    shapes.push_back(part->shape);
  }
  Instruction* merged = parts.front()->parent()->add_clone(*parts.front(), std::move(operands));
  merged->shape = Shape::tuple(std::move(shapes));
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    parts[i]->replace_uses_with(hlo::element(merged, i).get());
  }
}

}  // namespace

void merge_all_reduces(Module& module, const hlo::DeviceGrid& grid, bool in_buckets) {
  for (const Computation* computation : module.control_flow_computations()) {
    for (auto& [kind, all_reduces] : small_all_reduces(*computation, grid)) {
      const int64_t enough =
          in_buckets ? sort_for_buckets(*computation, all_reduces) : kMaxMergedBytes;
      const std::vector<int> depths = depths_among(*computation, all_reduces);
      std::map<int, std::pair<Instructions, int64_t>> open;  // by depth, with their bytes
      for (Instruction* each : all_reduces) {
        auto& [parts, bytes] = open[depths[each->id()]];
        parts.push_back(each);
        bytes += each->shape.byte_size();
        if (bytes < enough) continue;
        merge(parts);
        open.erase(depths[each->id()]);
      }
      for (const auto& [depth, rest] : open) merge(rest.first);
    }
  }
  module.remove_dead();
}

}  // namespace jaxe::passes
