// The k best of each line, by selection. Each work-item of a team finds its best element, and the
// k-th of those is a bound that few others pass. These are ranked by counting. A long line is cut
// into chunks, whose k best are the next launch's line. Ties go to the lower position.
#include <algorithm>

#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;
using kernel::Variable;

constexpr int64_t kUsualShare = 8;
constexpr int64_t kLargestShare = 32;

// Of one launch.
struct Level {
  int64_t length = 0;
  int64_t team = 1;   // work-items, at least k
  int64_t share = 1;  // the elements of each

  int64_t chunks() const { return ceil_div(length, team * share); }
};

std::vector<Level> levels_for(int64_t length, int64_t k) {
  std::vector<Level> levels;
  do {
    const int64_t team = power_of_two_above(std::max(k, ceil_div(length, kUsualShare)));
    levels.push_back({length, team, std::min(ceil_div(length, team), kLargestShare)});
    length = levels.back().chunks() * k;
  } while (length > k);
  return levels;
}

// An entry is a key and a position. No two are equal.
Value is_better(const Numbers& a, const Numbers& b) {
  return (a[0].value > b[0].value) | ((a[0].value == b[0].value) & (a[1].value < b[1].value));
}

class TopKEmitter {
 public:
  explicit TopKEmitter(const FusionContext& context)
      : context_(context),
        builder_(context.builder),
        input_(*context.hero().operand(0)),
        k_(context.hero().attributes.k),
        lines_(context.box),
        levels_(levels_for(input_.shape.dims.back(), k_)),
        number_(context.launch.number),
        level_(levels_[number_]) {
    lines_.dims.back() = 1;
    for (size_t i = 1; i < levels_.size(); ++i) {
      const int64_t count = product(lines_.dims) * levels_[i].length;
      kept_.push_back(
          {context.scratch.allocate(builder_, kernel::bits_type(input_.shape.dtype), count),
           context.scratch.allocate(builder_, DType::kU32, count)});
    }
  }

  void emit() const {
    context_.launch.count = static_cast<int>(levels_.size());
    const int64_t parts = product(lines_.dims) * level_.chunks();
    const int64_t teams = kGroupSize / level_.team;
    context_.parallel_for(ceil_div(parts, teams), [&](const Index& group) {
      select_in_chunk(group * teams + work_item(builder_) / level_.team, parts);
    });
  }

 private:
  Indices index_at(const Index& line, const Index& position) const {
    Indices index = index_in(lines_, line);
    index.back() = position;
    return index;
  }

  // Past the end of the line it is worse than all that are not.
  Numbers entry_at(const Index& line, const Index& position) const {
    const Index inside = assume(position, below(level_.length));
    const Value place = convert(evaluate(builder_, position), DType::kU32);
    Numbers entry;
    if (number_ > 0) {
      entry = load_all(builder_, kept_[number_ - 1], line * level_.length + inside);
    } else {
      const Value key = sort_key(context_.values.at(input_, index_at(line, inside)));
      entry = {{key.scalar(), context_.hero().attributes.largest ? key : ~key},
               {DType::kU32, place}};
    }
    const int64_t beyond = (int64_t{1} << 31) + number_ * kGroupSize * kLargestShare;
    return select(
        within(builder_, position, below(level_.length)).holds, entry,
        {zero(builder_, entry[0].dtype), {DType::kU32, place + (beyond - level_.length)}});
  }

  Value rank_among(const std::vector<Array>& entries, const Index& first, const Index& count,
                   const Numbers& entry) const {
    const Variable rank(builder_.integer(DType::kS32, 0), 1);
    builder_.loop(0, count, level_.team, [&](const Index& other) {
      rank.set(rank.get() +
               convert(is_better(load_all(builder_, entries, first + other), entry), DType::kS32));
    });
    return rank.get();
  }

  void select_in_chunk(const Index& part, int64_t parts) const {
    const Index item = work_item(builder_);
    const Index team = item / level_.team;
    const Index member = item % level_.team;
    const int64_t teams = kGroupSize / level_.team;
    // A spare team must not see equal entries either, so it repeats some real work.
    const Index line = min(builder_, part, parts - 1) / level_.chunks();
    const Index start = part % level_.chunks() * level_.team * level_.share + member;
    const auto own = [&](const Index& i) { return entry_at(line, start + i * level_.team); };

    const Numbers worst{zero(builder_, kernel::bits_type(input_.shape.dtype)),
                        {DType::kU32, builder_.integer(DType::kU32, UINT32_MAX)}};
    const kernel::NumberVariables best(worst, 1);
    builder_.loop(level_.share, [&](const Index& i) {
      const Numbers entry = own(i);
      best.set(select(is_better(entry, best.get()), entry, best.get()));
    });
    const std::vector<Array> bests = local_arrays(builder_, worst, kGroupSize);
    const std::vector<Array> bounds = local_arrays(builder_, worst, teams);
    const kernel::Buffer counts = builder_.allocate(DType::kS32, teams, kernel::Space::kLocal);
    store_all(bests, item, best.get());
    builder_.barrier();
    const Value own_rank = rank_among(bests, item - member, level_.team, best.get());
    builder_.when(own_rank == k_ - 1, 1, [&] {
      store_all(bounds, team, best.get());
      store(counts, team, like(own_rank, 0));
    });
    builder_.barrier();

    const int64_t room = k_ * level_.share;
    const std::vector<Array> list = local_arrays(builder_, worst, teams * room);
    builder_.when(own_rank < k_, 1, [&] {
      const Numbers bound = load_all(builder_, bounds, team);
      builder_.loop(level_.share, [&](const Index& i) {
        const Numbers entry = own(i);
        builder_.when(~is_better(bound, entry), 1, [&] {
          const Value slot = atomic(kernel::Atomic::kAdd, counts, team, like(own_rank, 1));
          store_all(list, team * room + builder_.index_of(slot, below(room)), entry);
        });
      });
    });
    builder_.barrier();
    when_below(builder_, part, parts, [&](const Index& real) {
      const Index count = builder_.index_of(load(builder_, counts, team), {0, room});
      const Index turns = (count - member + (level_.team - 1)) / level_.team;
      builder_.loop(0, turns, 1, [&](const Index& turn) {
        const Numbers entry = load_all(builder_, list, team * room + turn * level_.team + member);
        const Value rank = rank_among(list, team * room, count, entry);
        builder_.when(rank < k_, 1,
                      [&] { write(real, builder_.index_of(rank, below(k_)), entry); });
      });
    });
    builder_.barrier();
  }

  void write(const Index& part, const Index& rank, const Numbers& entry) const {
    if (level_.chunks() > 1) return store_all(kept_[number_], part * k_ + rank, entry);
    const Value position = as_signed(entry[1].value);
    const Number element = context_.values.at(
        input_, index_at(part, builder_.index_of(position, below(levels_[0].length))));
    context_.emit_epilogue({index_at(part, rank)}, {{element, {DType::kS32, position}}}, {});
  }

  const FusionContext& context_;
  Builder& builder_;
  const hlo::Instruction& input_;
  int64_t k_;
  Box lines_;
  std::vector<Level> levels_;
  int number_;
  const Level& level_;
  std::vector<std::vector<Array>> kept_;  // by each level but the last
};

}  // namespace

void emit_top_k(const FusionContext& context) { TopKEmitter(context).emit(); }

}  // namespace jaxe::codegen::gpu
