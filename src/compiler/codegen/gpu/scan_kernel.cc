// Cumulative reductions. A line that is contiguous is scanned by several work-items in local
// memory, a piece at a time; any other by one work-item.
#include <bit>

#include "compiler/codegen/elemental/scan_lines.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

struct ScanConfig {
  bool in_local_memory = false;
  int64_t work_items_per_line = 1;  // there: a power of two, up to the size of a work-group
};

std::vector<ScanConfig> candidates(const FusionContext& context, const ScanLines& scan) {
  const bool lines_are_neighbours =
      product(std::span(context.box.dims).subspan(scan.dim() + 1)) >= kGroupSide;
  if (lines_are_neighbours) return {ScanConfig{}};
  const auto whole_line = static_cast<int64_t>(std::bit_ceil<uint64_t>(scan.length()));
  return {{.in_local_memory = true, .work_items_per_line = std::min(whole_line, kGroupSize)}};
}

void scan_alone(const FusionContext& context, const ScanLines& scan) {
  for_each_item(context, product(scan.lines().dims), [&](const Index& line) {
    const kernel::NumberVariables total(scan.first_carry(), 1);
    context.builder.loop(scan.length(), [&](const Index& step) {
      const Indices index = scan.index_at(index_in(scan.lines(), line), step);
      const Numbers next = scan.advance(total.get(), scan.inputs_at(index));
      total.set(next);
      context.emit_epilogue({index}, {scan.total_of(next)}, {});
    });
  });
}

void scan_in_local_memory(const FusionContext& context, const ScanLines& scan, int64_t size) {
  Builder& builder = context.builder;
  const int64_t lines_in_group = kGroupSize / size;
  const int64_t lines = product(scan.lines().dims);
  const Index item = work_item(builder);
  const Index member = item % size;
  const std::vector<Array> shared = local_arrays(builder, scan.initial(), kGroupSize);

  context.parallel_for(ceil_div(lines, lines_in_group), [&](const Index& group) {
    const Index line = group * lines_in_group + item / size;
    const kernel::NumberVariables carry(scan.initial(), 1);
    builder.loop(ceil_div(scan.length(), size), [&](const Index& piece) {
      const Index step = piece * size + member;
      const auto exchange = [&](const Numbers& numbers, const Index& source) {
        store_all(shared, item, numbers);
        builder.barrier();
        Numbers received = load_all(builder, shared, source);
        builder.barrier();
        return received;
      };
      // What lies past the end of the line comes last, and so reaches no real element.
      Numbers totals = scan.inputs_at(
          scan.index_at(index_in(scan.lines(), line), assume(step, kernel::below(scan.length()))));
      for (int64_t distance = 1; distance < size; distance *= 2) {
        const Numbers before = exchange(totals, item - distance);
        totals = select(within(builder, member, {distance, size}).holds,
                        scan.extend(before, totals), totals);
      }
      totals = scan.extend(carry.get(), totals);
      if (scan.length() > size) carry.set(exchange(totals, item - member + (size - 1)));
      when_below(builder, line, lines, [&](const Index& real_line) {
        when_below(builder, step, scan.length(), [&](const Index& real_step) {
          context.emit_epilogue({scan.index_at(index_in(scan.lines(), real_line), real_step)},
                                {totals}, {});
        });
      });
    });
  });
}

void emit(const FusionContext& context, const ScanLines& scan, const ScanConfig& config) {
  if (!config.in_local_memory) return scan_alone(context, scan);
  scan_in_local_memory(context, scan, config.work_items_per_line);
}

}  // namespace

void emit_scan(const FusionContext& context) {
  const ScanLines scan(context);
  emit(context, scan, candidates(context, scan).front());
}

}  // namespace jaxe::codegen::gpu
