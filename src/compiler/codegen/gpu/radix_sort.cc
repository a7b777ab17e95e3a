// A stable sort by the bytes of a key, from the lowest on. A work-group has a chunk of a line. In
// one launch it counts its digits, and in the next it moves its elements behind those with lower
// digits and those of earlier chunks. Each work-item keeps the books of one digit.
#include <algorithm>

#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/group_scan.h"
#include "compiler/codegen/gpu/sort_passes.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::Atomic;
using kernel::below;
using kernel::Buffer;
using kernel::Variable;

constexpr int kDigitBits = 8;
constexpr int64_t kDigits = 1 << kDigitBits;
static_assert(kDigits == kGroupSize);
constexpr int64_t kShortestChunk = 8 * kGroupSize;
// A set of work-items has a bit for each, in words of this many.
constexpr int64_t kWordBits = 32;
constexpr int64_t kWords = kGroupSize / kWordBits;

class RadixEmitter {
 public:
  RadixEmitter(const FusionContext& context, const SortKeys& keys)
      : context_(context),
        builder_(context.builder),
        keys_(keys),
        passes_(context, radix_pass_count(keys)),
        pass_(context.launch.number / 2),
        item_(work_item(builder_)) {
    const int64_t wanted = ceil_div(groups_to_fill(context.target), passes_.lines());
    chunk_ = round_up(std::max(ceil_div(passes_.length(), wanted), kShortestChunk), kGroupSize);
    chunks_ = ceil_div(passes_.length(), chunk_);
    counts_ =
        context.scratch.allocate(builder_, DType::kU32, passes_.lines() * chunks_ * kDigits).buffer;
  }

  void emit() const {
    context_.launch.count = 2 * radix_pass_count(keys_);
    context_.parallel_for(passes_.lines() * chunks_, [&](const Index& group) {
      context_.launch.number % 2 == 0 ? count_digits(group) : move_elements(group);
    });
  }

 private:
  Value number(int64_t value) const { return builder_.integer(DType::kU32, value); }
  Buffer local_words(int64_t count) const {
    return builder_.allocate(DType::kU32, count, kernel::Space::kLocal);
  }

  Index digit_of(const Numbers& elements) const {
    const Value byte = (keys_.key(elements) >> kDigitBits * pass_) & (kDigits - 1);
    return builder_.index_of(convert(byte, DType::kS32), below(kDigits));
  }

  // The position may lie past the end of the line.
  void for_each_tile(const Index& group, const Builder::LoopBody& body) const {
    builder_.loop(chunk_ / kGroupSize, [&](const Index& tile) {
      body(group % chunks_ * chunk_ + tile * kGroupSize + item_);
    });
  }

  void count_digits(const Index& group) const {
    const Buffer counts = local_words(kDigits);
    store(counts, item_, number(0));
    builder_.barrier();
    for_each_tile(group, [&](const Index& position) {
      when_below(builder_, position, passes_.length(), [&](const Index& real) {
        atomic(Atomic::kAdd, counts, digit_of(passes_.read(pass_, group / chunks_, real)),
               number(1));
      });
    });
    builder_.barrier();
    store(counts_, group * kDigits + item_, load(builder_, counts, item_));
  }

  // Where the first of the chunk's elements with this work-item's digit goes.
  Value first_place(const Index& group) const {
    const Variable in_line(number(0), 1);
    const Variable place(number(0), 1);
    builder_.loop(chunks_, [&](const Index& chunk) {
      const Value count =
          load(builder_, counts_, (group - group % chunks_ + chunk) * kDigits + item_);
      in_line.set(in_line.get() + count);
      const Value is_earlier = evaluate(builder_, chunk) < evaluate(builder_, group % chunks_);
      place.set(place.get() + select(is_earlier, count, number(0)));
    });
    const Numbers lower = scan_work_items({{DType::kU32, in_line.get()}}, kDigits,
                                          [](const Numbers& a, const Numbers& b) {
                                            return Numbers{{DType::kU32, a[0].value + b[0].value}};
                                          })
                              .before;
    return place.get() + select(evaluate(builder_, item_) == 0, 0, lower[0].value);
  }

  void move_elements(const Index& group) const {
    const Index line = group / chunks_;
    const Variable next_place(first_place(group), 1);
    // By word and digit: the work-items that have it, a copy of that, and the place of their first.
    const Buffer gathered = local_words(kWords * kDigits);
    const Buffer holders = local_words(kWords * kDigits);
    const Buffer places = local_words(kWords * kDigits);
    for (int64_t word = 0; word < kWords; ++word)
      store(gathered, word * kDigits + item_, number(0));
    builder_.barrier();
    const Value own_bit = number(1) << as_unsigned(evaluate(builder_, item_ % kWordBits));
    for_each_tile(group, [&](const Index& position) {
      const Value is_real = within(builder_, position, below(passes_.length())).holds;
      const Numbers elements = passes_.read(pass_, line, assume(position, below(passes_.length())));
      const Index entry = item_ / kWordBits * kDigits + digit_of(elements);
      builder_.when(is_real, 1, [&] { atomic(Atomic::kOr, gathered, entry, own_bit); });
      builder_.barrier();
      for (int64_t word = 0; word < kWords; ++word) {
        const Index own = word * kDigits + item_;
        const Value bits = load(builder_, gathered, own);
        store(gathered, own, number(0));
        store(holders, own, bits);
        store(places, own, next_place.get());
        next_place.set(next_place.get() + kernel::call("popcount", {bits}));
      }
      builder_.barrier();
      builder_.when(is_real, 1, [&] {
        const Value earlier = load(builder_, holders, entry) & (own_bit - 1);
        const Value place = load(builder_, places, entry) + kernel::call("popcount", {earlier});
        passes_.write(pass_, line, builder_.index_of(as_signed(place), below(passes_.length())),
                      elements);
      });
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  const SortKeys& keys_;
  SortPasses passes_;
  int pass_;
  Index item_;
  int64_t chunk_;
  int64_t chunks_;  // of a line
  Buffer counts_;   // by line, chunk and digit
};

}  // namespace

int radix_pass_count(const SortKeys& keys) {
  return static_cast<int>(ceil_div(keys.varying_bits(), kDigitBits));
}

void emit_radix_sort(const FusionContext& context, const SortKeys& keys) {
  RadixEmitter(context, keys).emit();
}

}  // namespace jaxe::codegen::gpu
