// Cumulative reductions. A line that is contiguous is scanned by several work-items in local
// memory, a piece at a time; any other by one work-item. Few long lines are cut into chunks: a
// first launch finds the total of each, and the second starts each from the totals before it.
#include <algorithm>

#include "compiler/codegen/elemental/scan_lines.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/group_scan.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;

constexpr int64_t kLongestRun = 4;
constexpr int64_t kMaxChunks = 512;
// A shorter chunk does not pay for the second launch.
constexpr int64_t kMinPiecesInChunk = 4;
constexpr int64_t kMinStepsInChunk = 128;

struct ScanConfig {
  int64_t work_items_per_line = 1;  // a power of two, up to the size of a work-group
  int64_t run = 1;                  // neighbouring elements that each of them takes from a piece
  int64_t chunk = 1;                // whole pieces

  int64_t piece() const { return work_items_per_line * run; }
};

std::vector<ScanConfig> candidates(const FusionContext& context, const ScanLines& scan) {
  const int64_t length = scan.length();
  const int64_t lines = product(scan.lines().dims);
  ScanConfig config;
  int64_t chunks = std::min(context.target.resident_work_items / lines, length / kMinStepsInChunk);
  if (product(std::span(context.box.dims).subspan(scan.dim() + 1)) < kGroupSide) {
    const bool takes_runs = length >= kLongestRun * kGroupSide &&
                            has_registers_for_vectors(*context.analysis.computation);
    config.run = takes_runs ? kLongestRun : 1;
    config.work_items_per_line = power_of_two_above(ceil_div(length, config.run));
    chunks = std::min(groups_to_fill(context.target) / lines,
                      length / (kMinPiecesInChunk * config.piece()));
  }
  chunks = context.shares_tasks && chunks > 2 ? std::min(chunks, kMaxChunks) : 1;
  config.chunk = round_up(ceil_div(length, chunks), config.piece());
  return {config};
}

class ScanEmitter {
 public:
  ScanEmitter(const FusionContext& context, const ScanLines& scan, const ScanConfig& config)
      : context_(context),
        builder_(context.builder),
        scan_(scan),
        config_(config),
        chunks_(ceil_div(scan.length(), config.chunk)),
        lines_(product(scan.lines().dims)),
        finds_totals_(chunks_ > 1 && context.launch.number == 0) {
    if (chunks_ == 1) return;
    context.launch.count = 2;
    for (const Number& model : scan.initial())
      totals_.push_back(context.scratch.allocate(builder_, model.dtype, chunks_ * lines_));
  }

  void emit() const {
    const int64_t size = config_.work_items_per_line;
    const int64_t parts = (chunks_ - finds_totals_) * lines_;
    if (size == 1)
      return for_each_item(context_, parts, [&](const Index& part) { scan_chunk(part, parts); });
    context_.parallel_for(ceil_div(parts, kGroupSize / size), [&](const Index& group) {
      scan_chunk(group * (kGroupSize / size) + work_item(builder_) / size, parts);
    });
  }

 private:
  void scan_chunk(const Index& part, int64_t parts) const {
    const Index line = assume(part, below(parts)) % lines_;
    const Index chunk = assume(part, below(parts)) / lines_;
    const Index member = work_item(builder_) % config_.work_items_per_line;
    const kernel::NumberVariables carry(
        scan_.carry_of(finds_totals_ ? scan_.identity() : scan_.initial()), 1);
    builder_.loop(0, finds_totals_ ? 0 : chunk, chunks_ / 2, [&](const Index& earlier) {
      carry.set(scan_.advance(carry.get(), load_all(builder_, totals_, earlier * lines_ + line)));
    });
    builder_.loop(config_.chunk / config_.piece(), [&](const Index& piece) {
      const Index first = chunk * config_.chunk + piece * config_.piece() + member * config_.run;
      const std::vector<Numbers> results = scan_piece(line, first, carry);
      for (int64_t i = 0; !finds_totals_ && i < config_.run; ++i) {
        when_below(builder_, part, parts, [&](const Index&) {
          when_below(builder_, first + i, scan_.length(), [&](const Index& step) {
            context_.emit_epilogue({index_at(line, step)}, {results[i]}, {});
          });
        });
      }
    });
    if (!finds_totals_) return;
    when_below(builder_, member, 1, [&](const Index&) {
      when_below(builder_, part, parts,
                 [&](const Index& real) { store_all(totals_, real, scan_.total_of(carry.get())); });
    });
  }

  Indices index_at(const Index& line, const Index& step) const {
    return scan_.index_at(index_in(scan_.lines(), line), step);
  }

  // What lies past the end of the line comes last, and so reaches no real element.
  std::vector<Numbers> scan_piece(const Index& line, const Index& first,
                                  const kernel::NumberVariables& carry) const {
    std::vector<Numbers> totals;
    for (int64_t i = 0; i < config_.run; ++i) {
      const Numbers next =
          scan_.inputs_at(index_at(line, assume(first + i, below(scan_.length()))));
      totals.push_back(i == 0 ? next : scan_.extend(totals.back(), next));
    }
    const Numbers start = carry.get();
    Numbers own_start = start;
    Numbers piece_total = totals.back();
    if (const int64_t size = config_.work_items_per_line; size > 1) {
      const GroupScan others =
          scan_work_items(piece_total, size,
                          [&](const Numbers& a, const Numbers& b) { return scan_.extend(a, b); });
      own_start = select(within(builder_, work_item(builder_) % size, {0, 0}).holds, start,
                         scan_.advance(start, others.before));
      piece_total = others.total;
    }
    carry.set(scan_.advance(start, piece_total));
    for (Numbers& total : totals) total = scan_.total_of(scan_.advance(own_start, total));
    return totals;
  }

  const FusionContext& context_;
  Builder& builder_;
  const ScanLines& scan_;
  const ScanConfig config_;
  const int64_t chunks_;
  const int64_t lines_;
  const bool finds_totals_;
  std::vector<Array> totals_;  // by chunk and line
};

}  // namespace

void emit_scan(const FusionContext& context) {
  const ScanLines scan(context);
  ScanEmitter(context, scan, candidates(context, scan).front()).emit();
}

}  // namespace jaxe::codegen::gpu
