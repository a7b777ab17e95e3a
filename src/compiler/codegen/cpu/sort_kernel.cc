// Stable sorts, a line to a task: by radix where the comparator has a key, and by merging around
// the comparator otherwise. Both move data between the two halves of scratch arrays.
#include <algorithm>
#include <bit>
#include <utility>

#include "compiler/codegen/cpu/kernels.h"
#include "compiler/codegen/cpu/loop_nest.h"
#include "compiler/codegen/elemental/sort_keys.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

using kernel::below;
using kernel::Variable;

// Shorter lines do not pay for the counters.
constexpr int64_t kShortestRadixLine = 48;
constexpr int kDigitBits = 8;
constexpr int64_t kDigits = 1 << kDigitBits;

struct SortConfig {
  bool by_radix = false;  // only if the comparator has a key
  int64_t workers = 1;    // the tasks that share the lines, each with scratch memory of its own
  int lanes = 1;          // for copies to and from the scratch memory
};

std::vector<SortConfig> candidates(const FusionContext& context) {
  const hlo::Instruction& sort = context.hero();
  Dims lines = context.box.dims;
  const int64_t length = std::exchange(lines[sort.attributes.dimensions[0]], 1);
  return {{.by_radix = length >= kShortestRadixLine && SortKeys::of(*sort.called[0]),
           .workers = std::min<int64_t>(product(lines), context.target.compute_units),
           .lanes = lanes_for(length, context.target)}};
}

class SortEmitter {
 public:
  SortEmitter(const FusionContext& context, const SortConfig& config)
      : context_(context),
        config_(config),
        builder_(context.builder),
        sort_(context.hero()),
        dim_(sort_.attributes.dimensions[0]),
        length_(context.box.dims[dim_]),
        counter_(kernel::index_type({0, 4 * length_})),
        line_dims_(context.box.dims) {
    line_dims_[dim_] = 1;
  }

  void emit() const {
    if (config_.by_radix) {
      const SortKeys keys = SortKeys::of(*sort_.called[0]).value();
      for_each_line({keys.dtype(), counter_}, [&](const Line& line) { radix_sort(line, keys); });
      return;
    }
    std::vector<DType> dtypes;
    for (const Array& output : context_.outputs) dtypes.push_back(output.dtype);
    for_each_line(dtypes, [&](const Line& line) { merge_sort(line); });
  }

 private:
  struct Line {
    Indices index;
    std::vector<Array> scratch;  // twice the length, for this worker
  };

  void for_each_line(const std::vector<DType>& dtypes,
                     const std::function<void(const Line&)>& body) const {
    const int64_t workers = config_.workers;
    std::vector<Array> scratch;
    for (const DType dtype : dtypes)
      scratch.push_back(context_.scratch.allocate(builder_, dtype, workers * 2 * length_));
    const int64_t lines = product(line_dims_);
    context_.parallel_for(workers, [&](const Index& worker) {
      for (Array& array : scratch) array.origin = worker * (-2 * length_);
      builder_.loop(worker * lines / workers, (worker + 1) * lines / workers, lines / workers,
                    [&](const Index& line) {
                      body({delinearize(line, line_dims_), scratch});
                    });
    });
  }

  Indices index_at(const Line& line, const Index& position) const {
    Indices index = line.index;
    index[dim_] = position;
    return index;
  }

  Numbers inputs_at(const Line& line, const Index& position) const {
    return context_.values.operands_at(sort_, 0, sort_.operands().size(), index_at(line, position));
  }

  void along_line(const std::function<void(const Index&, const Tail&)>& body) const {
    const int lanes = config_.lanes;
    builder_.loop(ceil_div(length_, lanes), [&](const Index& vector) {
      const VectorPosition next = vector_position(builder_, vector, lanes, length_);
      body(next.position, next.tail);
    });
  }

  Value count(const Index& index) const { return convert(evaluate(builder_, index), counter_); }

  // Merges the runs that start at `begin` and `width` further on.
  void merge_runs(const Line& line, const Index& from, Value begin, Value width) const {
    const Value middle = min(begin + width, like(begin, length_));
    const Value end = min(middle + width, like(begin, length_));
    const Variable left(begin, 1);
    const Variable right(middle, 1);
    const auto peek = [&](Value position) {
      const Index inside =
          builder_.index_of(min(position, like(position, length_ - 1)), below(length_));
      return load_all(builder_, line.scratch, from + inside);
    };
    builder_.loop(
        builder_.index_of(begin, below(length_)), builder_.index_of(end, {0, length_}), length_,
        [&](const Index& out) {
          const Value i = left.get();
          const Value j = right.get();
          const Numbers first = peek(i);
          const Numbers second = peek(j);
          const Value takes_right = (i >= middle) | ((j < end) & precedes(sort_, second, first));
          store_all(line.scratch, length_ - from + out, select(takes_right, second, first));
          left.set(i + convert(~takes_right, counter_));
          right.set(j + convert(takes_right, counter_));
        });
  }

  void merge_sort(const Line& line) const {
    along_line([&](const Index& position, const Tail& tail) {
      store_all(line.scratch, position, inputs_at(line, position), tail);
    });
    const int64_t passes = static_cast<int64_t>(std::bit_width<uint64_t>(length_ - 1));
    builder_.loop(passes, [&](const Index& pass) {
      const Value width = 1 << count(pass);
      const Variable next(like(width, 0), 1);
      builder_.forever(1, [&] {
        const Value begin = next.get();
        builder_.leave_loop_if(begin >= length_);
        merge_runs(line, pass % 2 * length_, begin, width);
        next.set(begin + 2 * width);
      });
    });
    along_line([&](const Index& position, const Tail& tail) {
      context_.emit_epilogue({index_at(line, position)},
                             {load_all(builder_, line.scratch, passes % 2 * length_ + position)},
                             tail);
    });
  }

  // Moves keys and positions, in the order of one digit, to the other half.
  void distribute(const Line& line, const Index& from, const Array& counts,
                  const Index& pass) const {
    const Variable total(count(0), 1);
    builder_.loop(kDigits, [&](const Index& digit) {
      const Value here = counts.load(builder_, pass * kDigits + digit).value;
      counts.store(pass * kDigits + digit, {counter_, total.get()});
      total.set(total.get() + here);
    });
    builder_.loop(length_, [&](const Index& position) {
      const Numbers item = load_all(builder_, line.scratch, from + position);
      const Value slot = tally(counts, item[0].value, pass);
      store_all(line.scratch, length_ - from + builder_.index_of(slot, below(length_)), item);
    });
  }

  Index counter_of(Value key, const Index& pass) const {
    const Value shifted = key >> convert(evaluate(builder_, pass * kDigitBits), key.scalar());
    return pass * kDigits +
           builder_.index_of(convert(shifted & (kDigits - 1), DType::kS32), below(kDigits));
  }

  // Adds one to the counter of the key's digit, and returns what it was.
  Value tally(const Array& counts, Value key, const Index& pass) const {
    const Index counter = counter_of(key, pass);
    const Value before = counts.load(builder_, counter).value;
    counts.store(counter, {counter_, before + 1});
    return before;
  }

  void radix_sort(const Line& line, const SortKeys& keys) const {
    along_line([&](const Index& position, const Tail& tail) {
      const Numbers item{{keys.dtype(), keys.key(inputs_at(line, position))},
                         {counter_, count(position)}};
      store_all(line.scratch, position, item, tail);
    });
    const int64_t passes = bit_width(keys.dtype()) / kDigitBits;
    const Array counts = Array::allocate(builder_, counter_, passes * kDigits);
    const int lanes = lanes_for(kDigits, context_.target);
    builder_.loop(passes * kDigits / lanes, [&](const Index& vector) {
      counts.store(vector * lanes + builder_.lane(lanes), {counter_, count(0)});
    });
    builder_.loop(length_, [&](const Index& position) {
      const Value key = line.scratch[0].load(builder_, position).value;
      for (int64_t pass = 0; pass < passes; ++pass) tally(counts, key, pass);
    });

    const Variable half(builder_.integer(DType::kS32, 0), 1);
    const auto current = [&] { return builder_.index_of(half.get(), {0, 1}) * length_; };
    builder_.loop(passes, [&](const Index& pass) {
      const Index from = current();
      const Value any_key = line.scratch[0].load(builder_, from).value;
      const Value digits_differ = counts.load(builder_, counter_of(any_key, pass)).value != length_;
      builder_.when(digits_differ, 1, [&] {
        distribute(line, from, counts, pass);
        half.set(half.get() ^ 1);
      });
    });
    const Index sorted = current();
    builder_.loop(length_, [&](const Index& position) {
      const Index source = builder_.index_of(
          line.scratch[1].load(builder_, sorted + position).value, below(length_));
      context_.emit_epilogue({index_at(line, position)}, {inputs_at(line, source)}, {});
    });
  }

  const FusionContext& context_;
  const SortConfig config_;
  Builder& builder_;
  const hlo::Instruction& sort_;
  int64_t dim_;
  int64_t length_;
  DType counter_;
  Dims line_dims_;
};

}  // namespace

void emit_sort(const FusionContext& context) {
  SortEmitter(context, candidates(context).front()).emit();
}

}  // namespace jaxe::codegen::cpu
