// A stable merge sort, for short lines and for any comparator. The first launch sorts blocks in
// local memory, and each further one doubles the sorted runs. A work-item finds by bisection where
// its outputs begin in both runs (the merge path), and merges from there.
#include <algorithm>
#include <bit>

#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/sort_passes.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;

constexpr int64_t kLargestBlock = 2048;
constexpr int64_t kOutputsPerSearch = 8;

// Of the first launch.
struct SortConfig {
  int64_t block = 1;  // the elements that are sorted together: a power of two
  int64_t blocks_in_group = 1;
};

int64_t length_of(const FusionContext& context) {
  return context.box.dims[context.hero().attributes.dimensions[0]];
}

std::vector<SortConfig> candidates(const FusionContext& context) {
  int64_t bytes = 0;
  for (const Array& output : context.outputs) bytes += 2 * byte_width(output.dtype);
  const int64_t room = context.target.local_memory_bytes / 2 / bytes;
  // The elements that a work-group can sort in local memory.
  const int64_t capacity =
      std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(room)), int64_t{1}, kLargestBlock);
  const int64_t block =
      std::min(capacity, static_cast<int64_t>(std::bit_ceil<uint64_t>(length_of(context))));
  return {{block, std::max<int64_t>(std::min(kGroupSize, capacity) / block, 1)}};
}

// The outputs from `position` on, when the sorted runs of `width` among `count` elements are merged
// in pairs.
class MergePath {
 public:
  // Is given any position, and must stay inside its memory.
  using Source = std::function<Numbers(Value position)>;

  MergePath(const hlo::Instruction& sort, Source peek, Value position, Value width, Value count)
      : sort_(sort),
        peek_(std::move(peek)),
        middle_(min((position & (0 - 2 * width)) + width, count)),
        end_(min(middle_ + width, count)),
        left_(max(position & (0 - 2 * width), position - (end_ - middle_)), 1) {
    Builder& builder = position.builder();
    const kernel::Variable high(min(position, middle_), 1);
    builder.forever(8, [&] {
      const Value low = left_.get();
      builder.leave_loop_if(low >= high.get());
      const Value probe = low + ((high.get() - low) >> 1);
      const Value is_past = precedes(sort_, peek_(middle_ + position - probe - 1), peek_(probe));
      high.set(select(is_past, probe, high.get()));
      left_.set(select(is_past, low, probe + 1));
    });
  }

  // For one position after another, within the pair.
  Numbers take(Value position) const {
    const Value left = left_.get();
    const Value right = middle_ + position - left;
    const Numbers first = peek_(left);
    const Numbers second = peek_(right);
    const Value takes_second =
        (left >= middle_) | ((right < end_) & precedes(sort_, second, first));
    left_.set(select(takes_second, left, left + 1));
    return select(takes_second, second, first);
  }

 private:
  const hlo::Instruction& sort_;
  Source peek_;
  Value middle_;
  Value end_;
  kernel::Variable left_;
};

class SortEmitter {
 public:
  SortEmitter(const FusionContext& context, const SortConfig& config)
      : context_(context),
        builder_(context.builder),
        passes_(context, merge_pass_count(context)),
        length_(passes_.length()),
        block_(config.block),
        blocks_in_group_(config.blocks_in_group) {}

  void emit() const {
    context_.launch.count = merge_pass_count(context_);
    context_.launch.number == 0 ? sort_blocks() : merge_runs(context_.launch.number);
  }

 private:
  Index clamped(Value position, int64_t count) const {
    return builder_.index_of(clamp(position, below(count)), below(count));
  }

  void sort_blocks() const {
    const int64_t blocks_in_line = ceil_div(length_, block_);
    const int64_t blocks = passes_.lines() * blocks_in_line;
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
        store_all(halves, slot, passes_.read(0, line, position));
      });
      const int64_t rounds = static_cast<int64_t>(std::bit_width<uint64_t>(block_ - 1));
      builder_.loop(rounds, [&](const Index& round) {
        for_each_slot([&](const Index& slot, const Index&, const Index& position) {
          const Index offset = slot % block_;
          const Index from = round % 2 * size;
          const Value count = convert(
              evaluate(builder_, min(builder_, length_ - position + offset, block_)), DType::kS32);
          const auto peek = [&](Value at) {
            return load_all(builder_, halves, from + slot - offset + clamped(at, block_));
          };
          const Value own = evaluate(builder_, offset);
          const MergePath path(context_.hero(), peek, own, 1 << evaluate(builder_, round), count);
          store_all(halves, size - from + slot, path.take(own));
        });
      });
      for_each_slot([&](const Index& slot, const Index& line, const Index& position) {
        passes_.write(0, line, position, load_all(builder_, halves, rounds % 2 * size + slot));
      });
    });
  }

  void merge_runs(int pass) const {
    const DType counter = kernel::index_type({0, 4 * length_});
    const auto value_of = [&](const Index& index) {
      return convert(evaluate(builder_, index), counter);
    };
    const int64_t outputs = std::min(kOutputsPerSearch, block_);
    const int64_t searches = ceil_div(length_, outputs);
    for_each_item(context_, passes_.lines() * searches, [&](const Index& item) {
      const Index line = item / searches;
      const Index first = item % searches * outputs;
      const auto peek = [&](Value at) { return passes_.read(pass, line, clamped(at, length_)); };
      const MergePath path(context_.hero(), peek, value_of(first), value_of(block_ << (pass - 1)),
                           value_of(length_));
      builder_.loop(outputs, [&](const Index& offset) {
        when_below(builder_, first + offset, length_, [&](const Index& position) {
          passes_.write(pass, line, position, path.take(value_of(position)));
        });
      });
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  SortPasses passes_;
  int64_t length_;
  int64_t block_;
  int64_t blocks_in_group_;
};

}  // namespace

int merge_pass_count(const FusionContext& context) {
  const int64_t blocks = ceil_div(length_of(context), candidates(context).front().block);
  return 1 + static_cast<int>(std::bit_width<uint64_t>(blocks - 1));
}

void emit_merge_sort(const FusionContext& context) {
  SortEmitter(context, candidates(context).front()).emit();
}

}  // namespace jaxe::codegen::gpu
