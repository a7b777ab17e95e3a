// A stable merge sort, in which each element of a merge finds its own source by bisection. The
// first launch sorts blocks in local memory, and each further one doubles the sorted runs.
#include <algorithm>
#include <bit>

#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;

constexpr int64_t kLargestBlock = 2048;

// Of the first launch.
struct SortConfig {
  int64_t block = 1;  // the elements that are sorted together: a power of two
  int64_t blocks_in_group = 1;
};

std::vector<SortConfig> candidates(const FusionContext& context) {
  const int64_t length = context.box.dims[context.hero().attributes.dimensions[0]];
  int64_t bytes = 0;
  for (const Array& output : context.outputs) bytes += 2 * byte_width(output.dtype);
  const int64_t room = context.target.local_memory_bytes / 2 / bytes;
  // The elements that a work-group can sort in local memory.
  const int64_t capacity =
      std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(room)), int64_t{1}, kLargestBlock);
  const int64_t block = std::min(capacity, static_cast<int64_t>(std::bit_ceil<uint64_t>(length)));
  return {{block, std::max<int64_t>(std::min(kGroupSize, capacity) / block, 1)}};
}

class SortEmitter {
 public:
  SortEmitter(const FusionContext& context, const SortConfig& config)
      : context_(context),
        builder_(context.builder),
        sort_(context.hero()),
        dim_(sort_.attributes.dimensions[0]),
        length_(context.box.dims[dim_]),
        lines_(context.box),
        block_(config.block),
        blocks_in_group_(config.blocks_in_group),
        passes_(static_cast<int>(std::bit_width<uint64_t>(ceil_div(length_, block_) - 1))) {
    lines_.dims[dim_] = 1;
    if (passes_ == 0) return;
    for (const Array& output : context.outputs)
      scratch_.push_back(context.scratch.allocate(builder_, output.dtype, 2 * total()));
  }

  void emit() const {
    context_.launch.count = 1 + passes_;
    context_.launch.number == 0 ? sort_blocks() : merge_runs(context_.launch.number);
  }

 private:
  int64_t total() const { return product(context_.box.dims); }

  Indices index_at(const Index& line, const Index& position) const {
    Indices index = index_in(lines_, line);
    index[dim_] = position;
    return index;
  }

  void write(int launch, const Index& line, const Index& position, const Numbers& numbers) const {
    if (launch == passes_) return context_.emit_epilogue({index_at(line, position)}, {numbers}, {});
    store_all(scratch_, launch % 2 * total() + line * length_ + position, numbers);
  }

  // What comes to `position` when the sorted runs of `width`, among the `count` elements from
  // `base` on, are merged in pairs. No count exceeds `max_count`.
  Numbers merged(const std::vector<Array>& arrays, const Index& base, Value position, Value width,
                 Value count, int64_t max_count) const {
    const Value begin = position & (0 - 2 * width);
    const Value middle = min(begin + width, count);
    const Value end = min(middle + width, count);
    const auto peek = [&](Value at) {
      return load_all(builder_, arrays,
                      base + builder_.index_of(clamp(at, below(max_count)), below(max_count)));
    };
    const auto partner = [&](Value left) { return middle + position - left; };
    const kernel::Variable low(max(begin, position - (end - middle)), 1);
    const kernel::Variable high(min(position, middle), 1);
    builder_.forever(8, [&] {
      builder_.leave_loop_if(low.get() >= high.get());
      const Value probe = low.get() + ((high.get() - low.get()) >> 1);
      const Value is_past = precedes(sort_, peek(partner(probe) - 1), peek(probe));
      high.set(select(is_past, probe, high.get()));
      low.set(select(is_past, low.get(), probe + 1));
    });
    const Value left = low.get();
    const Numbers first = peek(left);
    const Numbers second = peek(partner(left));
    return select((left >= middle) | ((partner(left) < end) & precedes(sort_, second, first)),
                  second, first);
  }

  void sort_blocks() const {
    const int64_t blocks_in_line = ceil_div(length_, block_);
    const int64_t blocks = product(lines_.dims) * blocks_in_line;
    const int64_t size = blocks_in_group_ * block_;
    std::vector<Array> halves;
    for (const Array& output : context_.outputs)
      halves.push_back(Array::allocate(builder_, output.dtype, 2 * size, kernel::Space::kLocal));

    context_.parallel_for(ceil_div(blocks, blocks_in_group_), [&](const Index& group) {
      const auto for_each_slot = [&](const std::function<void(const Index& slot, const Index& line,
                                                              const Index& position)>& body) {
        for_each_in_group(builder_, size, [&](const Index& slot) {
          when_below(
              builder_, group * blocks_in_group_ + slot / block_, blocks, [&](const Index& block) {
                when_below(
                    builder_, block % blocks_in_line * block_ + slot % block_, length_,
                    [&](const Index& position) { body(slot, block / blocks_in_line, position); });
              });
        });
        builder_.barrier();
      };
      for_each_slot([&](const Index& slot, const Index& line, const Index& position) {
        store_all(halves, slot,
                  context_.values.operands_at(sort_, 0, halves.size(), index_at(line, position)));
      });
      const int64_t rounds = static_cast<int64_t>(std::bit_width<uint64_t>(block_ - 1));
      builder_.loop(rounds, [&](const Index& round) {
        for_each_slot([&](const Index& slot, const Index&, const Index& position) {
          const Index offset = slot % block_;
          const Index from = round % 2 * size;
          const Value count = convert(
              evaluate(builder_, min(builder_, length_ - position + offset, block_)), DType::kS32);
          store_all(halves, size - from + slot,
                    merged(halves, from + slot - offset, evaluate(builder_, offset),
                           1 << evaluate(builder_, round), count, block_));
        });
      });
      for_each_slot([&](const Index& slot, const Index& line, const Index& position) {
        write(0, line, position, load_all(builder_, halves, rounds % 2 * size + slot));
      });
    });
  }

  void merge_runs(int launch) const {
    const DType counter = kernel::index_type({0, 4 * length_});
    for_each_item(context_, total(), [&](const Index& item) {
      const Index line = item / length_;
      const Index position = item % length_;
      write(launch, line, position,
            merged(scratch_, (launch - 1) % 2 * total() + line * length_,
                   convert(evaluate(builder_, position), counter),
                   builder_.integer(counter, block_ << (launch - 1)),
                   builder_.integer(counter, length_), length_));
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  const hlo::Instruction& sort_;
  int64_t dim_;
  int64_t length_;
  Box lines_;
  int64_t block_;
  int64_t blocks_in_group_;
  int passes_;  // after the first launch
  std::vector<Array> scratch_;
};

}  // namespace

void emit_sort(const FusionContext& context) {
  SortEmitter(context, candidates(context).front()).emit();
}

}  // namespace jaxe::codegen::gpu
