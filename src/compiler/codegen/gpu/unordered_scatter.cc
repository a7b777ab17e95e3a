// Scatters whose updates can be combined in any order: histograms and segment sums. Each work-group
// reduces a chunk of the updates in local memory, and a second launch applies those partial
// results. Integers take atomics. Floats take an order that the data alone decides.
#include <algorithm>

#include "base/error.h"
#include "compiler/codegen/elemental/scatter_step.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/scatter_methods.h"
#include "compiler/hlo/combiners.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using fusion::kWorkItemsPerCopy;
using fusion::Unordered;
using kernel::Atomic;
using kernel::below;
using kernel::NumberVariables;

constexpr int64_t kMinTilesInChunk = 16;
// A longer sum of floats in one place would round noticeably.
constexpr int64_t kMaxTilesInChunk = 1024;

Atomic atomic_for(hlo::Opcode op) {
  using enum hlo::Opcode;
  constexpr std::pair<hlo::Opcode, Atomic> kAtomics[] = {
      {kAdd, Atomic::kAdd}, {kMinimum, Atomic::kMin}, {kMaximum, Atomic::kMax},
      {kAnd, Atomic::kAnd}, {kOr, Atomic::kOr},       {kXor, Atomic::kXor}};
  for (const auto& [each, atomic] : kAtomics) {
    if (each == op) return atomic;
  }
  internal("there is no atomic ", name_of(op));
}

class UnorderedScatterEmitter {
 public:
  UnorderedScatterEmitter(const FusionContext& context, Unordered method)
      : context_(context),
        builder_(context.builder),
        scatter_(context.hero()),
        method_(method),
        op_(fusion::joining_op(scatter_).value()),
        updates_(Box::whole(scatter_.operands().back()->shape.dims)),
        count_(product(updates_.dims)),
        bins_(scatter_.shape.element_count()) {}

  void emit() {
    if (method_ == Unordered::kGlobalAtomics) {
      return for_each_item(context_, count_,
                           [&](const Index& item) { apply_atomically(context_.outputs[0], item); });
    }
    const int64_t tiles = ceil_div(count_, kGroupSize);
    tiles_ = std::min(tiles,
                      std::clamp(ceil_div(tiles, groups_to_fill(context_.target)),
                                 std::max(kMinTilesInChunk, bins_ / kGroupSize), kMaxTilesInChunk));
    const int64_t chunks = ceil_div(tiles, tiles_);
    const Array partials =
        context_.scratch.allocate(builder_, scatter_.shape.dtype, chunks * bins_);
    context_.launch.count = 2;
    if (context_.launch.number == 0)
      return context_.parallel_for(chunks,
                                   [&](const Index& chunk) { reduce_chunk(chunk, partials); });
    for_each_item(context_, bins_, [&](const Index& bin) {
      const Array& output = context_.outputs[0];
      output.store(bin, combine(output.load(builder_, bin), fold(partials, chunks, bin)));
    });
  }

 private:
  Number combine(const Number& a, const Number& b) const {
    return call(*scatter_.called[0], {a}, {b})[0];
  }
  Number identity() const {
    const DType dtype = scatter_.shape.dtype;
    return constant_number(builder_, dtype, hlo::identity_of(op_, dtype).value());
  }
  Number update_at(const Index& number) const {
    return context_.values.at(*scatter_.operands().back(), index_in(updates_, number));
  }

  Number fold(const Array& copies, int64_t count, const Index& bin) const {
    const NumberVariables total({identity()}, 1);
    builder_.loop(count, [&](const Index& copy) {
      total.set({combine(total.get()[0], copies.load(builder_, copy * bins_ + bin))});
    });
    return total.get()[0];
  }

  void apply_atomically(const Array& array, const Index& number) const {
    const Destination destination = scatter_destination(context_, index_in(updates_, number));
    builder_.when(destination.is_inside, 1, [&] {
      atomic(atomic_for(op_), array.buffer, destination.position, update_at(number).value);
    });
  }

  // The number may lie past the last update.
  void for_each_tile(const Index& chunk, const Builder::LoopBody& body) const {
    builder_.loop(tiles_, [&](const Index& tile) {
      body((chunk * tiles_ + tile) * kGroupSize + work_item(builder_));
    });
  }

  void reduce_chunk(const Index& chunk, const Array& partials) const {
    const int64_t count = method_ == Unordered::kLocalCopies ? kGroupSize / kWorkItemsPerCopy : 1;
    const Array copies =
        Array::allocate(builder_, scatter_.shape.dtype, count * bins_, kernel::Space::kLocal);
    for_each_in_group(builder_, count * bins_,
                      [&](const Index& i) { copies.store(i, identity()); });
    builder_.barrier();
    if (method_ == Unordered::kLocalCopies) {
      apply_in_turns(chunk, copies, count);
    } else {
      for_each_tile(chunk, [&](const Index& number) {
        when_below(builder_, number, count_,
                   [&](const Index& real) { apply_atomically(copies, real); });
      });
    }
    builder_.barrier();
    for_each_in_group(builder_, bins_, [&](const Index& bin) {
      partials.store(chunk * bins_ + bin, fold(copies, count, bin));
    });
    builder_.barrier();
  }

  // The work-items of a copy each set their bit in a word for their bin. The first in a word
  // applies the updates of all.
  void apply_in_turns(const Index& chunk, const Array& copies, int64_t count) const {
    const Index item = work_item(builder_);
    const Index member = item % kWorkItemsPerCopy;
    const kernel::Buffer words =
        builder_.allocate(DType::kU32, count * bins_, kernel::Space::kLocal);
    const Array offered =
        Array::allocate(builder_, copies.dtype, kGroupSize, kernel::Space::kLocal);
    const Value own_bit = 1 << as_unsigned(evaluate(builder_, member));
    for_each_in_group(builder_, count * bins_,
                      [&](const Index& i) { store(words, i, like(own_bit, 0)); });
    builder_.barrier();
    for_each_tile(chunk, [&](const Index& number) {
      const Destination destination = scatter_destination(context_, index_in(updates_, number));
      const Value takes_part =
          destination.is_inside & within(builder_, number, below(count_)).holds;
      const Index entry = item / kWorkItemsPerCopy * bins_ + destination.position;
      const auto flip_own_bit = [&] {
        builder_.when(takes_part, 1, [&] { atomic(Atomic::kXor, words, entry, own_bit); });
      };
      offered.store(item, update_at(number));
      flip_own_bit();
      builder_.barrier();
      const Value word = load(builder_, words, entry);
      builder_.when(takes_part & ((word & (own_bit - 1)) == 0), 1, [&] {
        const NumberVariables total({identity()}, 1);
        const kernel::Variable left(word, 1);
        builder_.forever(1, [&] {
          const Value bits = left.get();
          builder_.leave_loop_if(bits == 0);
          const Value lowest = as_signed(kernel::call("popcount", {~bits & (bits - 1)}));
          const Index source = item - member + builder_.index_of(lowest, below(kWorkItemsPerCopy));
          total.set({combine(total.get()[0], offered.load(builder_, source))});
          left.set(bits & (bits - 1));
        });
        copies.store(entry, combine(copies.load(builder_, entry), total.get()[0]));
      });
      builder_.barrier();
      flip_own_bit();
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  const hlo::Instruction& scatter_;
  const Unordered method_;
  const hlo::Opcode op_;
  const Box updates_;
  const int64_t count_;
  const int64_t bins_;
  int64_t tiles_ = 1;  // of a chunk, each with an update for every work-item
};

}  // namespace

void emit_unordered_scatter(const FusionContext& context, Unordered method) {
  UnorderedScatterEmitter(context, method).emit();
}

}  // namespace jaxe::codegen::gpu
