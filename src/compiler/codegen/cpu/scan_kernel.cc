// Cumulative reductions in linear time, for any associative combiner.
#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/cpu/running_totals.h"
#include "compiler/codegen/elemental/scan_lines.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

struct ScanConfig {
  enum class Lanes : uint8_t { kSteps, kLines };

  Lanes lanes = Lanes::kSteps;  // what the lanes of a vector hold
  int steps_in_vector = 1;
  // Of the lines: their vectors, and how many of those advance together.
  Vectorization vectorization;
  int64_t longest_strip = kLongestStripOfTotals;
};

std::vector<ScanConfig> candidates(const ScanLines& scan, const Target& target) {
  std::vector<ScanConfig> configs{{.steps_in_vector = lanes_for(scan.length(), target)}};
  for (const Vectorization& each : vectorizations(scan.lines().dims, target))
    configs.push_back({.lanes = ScanConfig::Lanes::kLines, .vectorization = each});
  return configs;
}

void scan_across_lines(const FusionContext& context, const ScanLines& scan,
                       const ScanConfig& config) {
  for_each_strip(context, scan.lines(), config.vectorization,
                 {.longest_strip = config.longest_strip}, [&](const Strip& strip) {
                   const RunningTotals totals(context.builder, strip, scan.first_carry());
                   context.builder.loop(scan.length(), [&](const Index& count) {
                     strip.each_iteration([&](Iteration iteration) {
                       std::vector<Numbers> results;
                       for (size_t i = 0; i < iteration.indices.size(); ++i) {
                         iteration.indices[i] = scan.index_at(iteration.indices[i], count);
                         const Numbers carry = scan.advance(totals.get(iteration, i),
                                                            scan.inputs_at(iteration.indices[i]));
                         totals.set(iteration, i, carry);
                         results.push_back(scan.total_of(carry));
                       }
                       context.emit_epilogue(iteration.indices, results, iteration.tail);
                     });
                   });
                 });
}

// Each lane takes in the lane 1, 2, 4, ... before it.
Numbers scan_vector(Builder& builder, const ScanLines& scan, Numbers totals, int lanes) {
  const Value lane = evaluate(builder, builder.lane(lanes));
  for (int distance = 1; distance < lanes; distance *= 2) {
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i) picks[i] = std::max(i - distance, 0);
    const Numbers before = map_parts(
        totals, [&](Value part) { return shuffle(splat(part, lanes), splat(part, lanes), picks); });
    totals = select(lane >= distance, scan.extend(before, totals), totals);
  }
  return totals;
}

void scan_along_lines(const FusionContext& context, const ScanLines& scan, int lanes) {
  Builder& builder = context.builder;
  const size_t rank = scan.lines().dims.size();
  loop_nest(context, scan.lines(), {rank, rank, 1}, {}, [&](const Iteration& line) {
    const kernel::NumberVariables carry(scan.first_carry(), 1);
    builder.loop(ceil_div(scan.length(), lanes), [&](const Index& vector) {
      const VectorPosition next = vector_position(builder, vector, lanes, scan.length());
      const Indices index = scan.index_at(line.indices[0], next.position);
      const Numbers totals =
          scan.advance(carry.get(), scan_vector(builder, scan, scan.inputs_at(index), lanes));
      carry.set(map_parts(totals, [&](Value part) { return take_lanes(part, lanes - 1); }));
      context.emit_epilogue({index}, {scan.total_of(totals)}, next.tail);
    });
  });
}

void emit(const FusionContext& context, const ScanLines& scan, const ScanConfig& config) {
  if (config.lanes == ScanConfig::Lanes::kLines) return scan_across_lines(context, scan, config);
  scan_along_lines(context, scan, config.steps_in_vector);
}

}  // namespace

void emit_scan(const FusionContext& context) {
  const ScanLines scan(context);
  const std::vector<ScanConfig> configs = candidates(scan, context.target);
  context.emit_cheapest(configs.size(), [&](size_t i) { emit(context, scan, configs[i]); });
}

}  // namespace jaxe::codegen::cpu
