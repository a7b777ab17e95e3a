// A run of windows with one destination is applied by one work-item for each element. So that a
// long run takes few steps, earlier launches join each piece of the list that lies within one run,
// and then each piece of such pieces.
#include "compiler/codegen/elemental/scatter_step.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/scatter_methods.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;
using kernel::NumberVariables;
using kernel::Variable;

constexpr int64_t kPartsInPiece = 64;

class SortedScatterEmitter {
 public:
  explicit SortedScatterEmitter(const FusionContext& context)
      : context_(context),
        builder_(context.builder),
        scatter_(context.hero()),
        windows_(scatter_),
        counter_(kernel::index_type(
            {-1, std::max(2 * windows_.count(), context.outputs[0].buffer.count)})) {
    const int64_t count = windows_.count();
    for (int64_t length = 1;
         fusion::joining_op(scatter_) && count / length > fusion::kMaxWholeRun;) {
      length *= kPartsInPiece;
      levels_.push_back({length, context.scratch.allocate(builder_, scatter_.shape.dtype,
                                                          count / length * windows_.size())});
    }
    if (fusion::writes_all_rows(scatter_))
      starts_ = context.scratch.allocate(builder_, counter_, rows() + 1).buffer;
  }

  void emit() const {
    const size_t number = context_.launch.number;
    context_.launch.count = static_cast<int>(levels_.size()) + (starts_ ? 2 : 1);
    if (number < levels_.size()) return join_pieces(number);
    if (!starts_) return apply_runs();
    number == levels_.size() ? find_starts(*starts_) : write_rows(*starts_);
  }

 private:
  struct Level {
    int64_t length;  // of a piece, in windows
    Array joined;    // by piece and element
  };

  int64_t rows() const { return scatter_.shape.element_count() / windows_.size(); }
  Value value_of(const Index& index) const { return convert(evaluate(builder_, index), counter_); }
  Index window_at(Value number) const {
    return builder_.index_of(min(number, like(number, windows_.count() - 1)),
                             below(windows_.count()));
  }

  // Where the window starts, or -1 if it is dropped.
  Value key_of(const Index& window) const {
    const Destination destination = scatter_destination(context_, windows_.index_at(window, 0));
    return select(~destination.is_inside, -1, value_of(destination.position));
  }

  Numbers combine(const Numbers& a, const Numbers& b) const {
    return call(*scatter_.called[0], a, b);
  }

  Numbers piece_at(const Level& level, const Index& piece, const Index& element) const {
    return {level.joined.load(builder_, piece * windows_.size() + element)};
  }

  void join_pieces(size_t number) const {
    const Level& level = levels_[number];
    for_each_item(
        context_, windows_.count() / level.length * windows_.size(), [&](const Index& item) {
          const Index piece = item / windows_.size();
          const Index element = item % windows_.size();
          const auto part = [&](const Index& i) {
            const Index at = piece * kPartsInPiece + i;
            if (number > 0) return piece_at(levels_[number - 1], at, element);
            return context_.values.operands_at(scatter_, 2, 1, windows_.index_at(at, element));
          };
          const Index first = piece * level.length;
          builder_.when(key_of(first) == key_of(first + (level.length - 1)), 1, [&] {
            const NumberVariables total(part(0), 1);
            builder_.loop(1, kPartsInPiece, kPartsInPiece,
                          [&](const Index& i) { total.set(combine(total.get(), part(i))); });
            level.joined.store(item, total.get()[0]);
          });
        });
  }

  // Takes in the windows from `first` on that are in the run, in the longest pieces that fit.
  Numbers apply_run(const Numbers& current, int lanes, Value first, const Index& element,
                    const std::function<Value(Value)>& is_in_run) const {
    const NumberVariables total(current, lanes);
    const Variable next(first, 1);
    builder_.forever(1, [&] {
      const Value here = next.get();
      builder_.leave_loop_if(~is_in_run(here));
      for (auto level = levels_.rbegin(); level != levels_.rend(); ++level) {
        builder_.when((next.get() == here) & ((here & (level->length - 1)) == 0), 0.01, [&] {
          builder_.when(is_in_run(here + (level->length - 1)), 1, [&] {
            total.set(
                combine(total.get(), piece_at(*level, window_at(here) / level->length, element)));
            next.set(here + level->length);
          });
        });
      }
      builder_.when(next.get() == here, 1, [&] {
        total.set(
            scatter_combine(context_, total.get(), windows_.index_at(window_at(here), element)));
        next.set(here + 1);
      });
    });
    return total.get();
  }

  void apply_runs() const {
    for_each_item(context_, windows_.count() * windows_.size(), [&](const Index& item) {
      const Index first = item / windows_.size();
      const Index element = item % windows_.size();
      const Value key = key_of(first);
      const Value leads = within(builder_, first, {0, 0}).holds | (key != key_of(first - 1));
      builder_.when(leads & (key >= 0), 1, [&] {
        const Index position =
            scatter_destination(context_, windows_.index_at(first, element)).position;
        const auto is_in_run = [&](Value window) {
          return (window < windows_.count()) & (key_of(window_at(window)) == key);
        };
        store_all(context_.outputs, position,
                  apply_run(load_all(builder_, context_.outputs, position), 1, value_of(first),
                            element, is_in_run));
      });
    });
  }

  // For each row, the first window that is not for an earlier one.
  void find_starts(const kernel::Buffer& starts) const {
    for_each_item(context_, rows() + 1, [&](const Index& row) {
      const Variable low(value_of(0), 1);
      const Variable high(value_of(windows_.count()), 1);
      builder_.forever(16, [&] {
        builder_.leave_loop_if(low.get() >= high.get());
        const Value probe = (low.get() + high.get()) >> 1;
        const Value is_earlier =
            as_unsigned(key_of(window_at(probe))) < as_unsigned(value_of(row * windows_.size()));
        low.set(select(is_earlier, probe + 1, low.get()));
        high.set(select(is_earlier, high.get(), probe));
      });
      store(starts, row, low.get());
    });
  }

  void write_rows(const kernel::Buffer& starts) const {
    const int lanes = scatter_.shape.dims.back() % 4 == 0 && windows_.size() % 4 == 0 &&
                              has_registers_for_vectors(*context_.analysis.computation, &scatter_)
                          ? 4
                          : 1;
    const int64_t vectors = windows_.size() / lanes;
    for_each_item(context_, rows() * vectors, [&](const Index& item) {
      const Index row = item / vectors;
      const Index element = item % vectors * lanes + builder_.lane(lanes);
      const Index position = row * windows_.size() + element;
      const Value end = load(builder_, starts, row + 1);
      const Numbers current =
          context_.values.operands_at(scatter_, 0, 1, delinearize(position, scatter_.shape.dims));
      store_all(context_.outputs, position,
                apply_run(current, lanes, load(builder_, starts, row), element,
                          [&](Value window) { return window < end; }));
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  const hlo::Instruction& scatter_;
  const Windows windows_;
  const DType counter_;
  std::vector<Level> levels_;
  std::optional<kernel::Buffer> starts_;
};

}  // namespace

void emit_sorted_scatter(const FusionContext& context) { SortedScatterEmitter(context).emit(); }

}  // namespace jaxe::codegen::gpu
