#include "compiler/kernel/memory.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/shape.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::kernel {
namespace {

// Lanes that lie within this many vectors are cheaper to shuffle than to gather.
constexpr int64_t kMaxShuffledVectors = 4;
constexpr double kShortVectorChance = 0.1;

// Where bounds are checked: reports an access outside the buffer, and moves it to the start.
Value checked(const Buffer& buffer, Value position, int64_t lanes) {
  Builder& builder = position.builder();
  if (!builder.fault()) return position;
  const Value wide = convert(position, DType::kS64);
  const Value is_outside = (wide < 0) | (wide > buffer.count - lanes);
  builder.when(is_outside, 0, [&] {
    builder.ordered({Op::kStore,
                     {DType::kU8},
                     {like(position, 0).id(), builder.integer(DType::kU8, 1).id()},
                     builder.fault()->id});
  });
  return select(is_outside, 0, position);
}

// A GPU's buffers are aligned, and its compiler splits every access that it does not know to be.
int known_alignment(Builder& builder, const Buffer& buffer, const Index& position, Type type) {
  constexpr int64_t kWidestAccessBytes = 16;
  if (!builder.is_gpu() || buffer.space == Space::kPrivate) return 0;
  return static_cast<int>(std::min(
      {known_multiple(position) * byte_width(buffer.scalar), type.bytes(), kWidestAccessBytes}));
}

// Narrow lanes move as words where they can.
Type access_type(Type type, int alignment) {
  const bool is_narrow = byte_width(type.scalar) < 4;
  return is_narrow && alignment >= 4 ? Type{DType::kU32, static_cast<int>(type.bytes() / 4)} : type;
}

class Loader {
 public:
  Loader(Builder& builder, const Buffer& buffer, Op op)
      : builder_(builder), buffer_(buffer), op_(op) {}

  Value at(const Index& position) const {
    const LanePattern pattern = lane_pattern(builder_, position);
    if (pattern.lanes == 1) return scalar(position);
    if (pattern.offsets.empty()) return gather(position, pattern.lanes);

    const auto [least, most] = std::minmax_element(pattern.offsets.begin(), pattern.offsets.end());
    const int64_t vectors = ceil_div(*most - *least + 1, pattern.lanes);
    const Range first = pattern.first.range();
    const bool is_known_edge =
        pattern.first.is_constant() &&
        !below(buffer_.count)
             .contains({first.lo + *least, first.lo + *least + vectors * pattern.lanes - 1});
    if (vectors <= kMaxShuffledVectors && buffer_.count >= pattern.lanes && !is_known_edge) {
      return shuffled(pattern, *least, *most);
    }
    std::vector<Value> lanes;
    for (const int64_t offset : pattern.offsets) lanes.push_back(scalar(pattern.first + offset));
    return make_vector(lanes);
  }

 private:
  Value access(Value position, int lanes, bool near_edge) const {
    if (!near_edge) position = checked(buffer_, position, lanes);
    Node node{op_, {buffer_.scalar, lanes}, {position.id()}, buffer_.id};
    node.near_edge = near_edge;
    return add(std::move(node));
  }

  Value add(Node node) const {
    return op_ == Op::kRead ? builder_.pure(std::move(node)) : builder_.ordered(std::move(node));
  }

  Value aligned(Value position, Type type, int alignment) const {
    return add({.op = op_,
                .type = access_type(type, alignment),
                .operands = {position.id()},
                .immediate = buffer_.id,
                .alignment = alignment});
  }

  // Narrow lanes from any address, as shifted words. These hold at least one of the lanes each, so
  // none is further than a word's padding outside the buffer.
  Value shifted_words(const Index& first, Type type) const {
    const int64_t in_word = 4 / byte_width(type.scalar);
    const auto words_at = [&](const Index& position, int count) {
      Buffer padded = buffer_;
      padded.count = round_up(padded.count, in_word);
      return aligned(
          checked(padded, evaluate(builder_, position / in_word * in_word), count * in_word),
          {DType::kU32, count}, 4);
    };
    const int count = static_cast<int>(type.lanes / in_word);
    const Value low = words_at(first, count);
    std::vector<Value> next;
    for (int i = 1; i < count; ++i) next.push_back(take_lanes(low, i));
    next.push_back(words_at(first + (type.lanes - 1), 1));
    const Value shift =
        convert(evaluate(builder_, first % in_word * bit_width(type.scalar)), DType::kU32);
    const Value high = (count == 1 ? next[0] : make_vector(next)) << (32 - shift);
    return reinterpret(low >> shift | (high & select(shift == 0, 0, like(shift, ~0U))),
                       type.scalar);
  }

  // A branch, or an array to shuffle in, would cost a GPU more than the loads of single lanes.
  Value contiguous_on_gpu(const Index& first, int lanes, bool is_inside) const {
    const Type type{buffer_.scalar, lanes};
    const int alignment = known_alignment(builder_, buffer_, first, type);
    const bool is_whole = known_multiple(first) % lanes == 0 && buffer_.count % lanes == 0;
    if (!is_inside && !is_whole) {
      std::vector<Value> singles;
      for (int i = 0; i < lanes; ++i) singles.push_back(scalar(first + i));
      return make_vector(singles);
    }
    if (buffer_.space == Space::kGlobal && alignment < 4 && type.bytes() >= 4)
      return shifted_words(first, type);
    return reinterpret(aligned(checked(buffer_, inside(first, lanes), lanes), type, alignment),
                       type.scalar);
  }

  Value inside(const Index& position, int lanes = 1) const {
    Value value = evaluate(builder_, position);
    const Range range = position.range();
    if (range.lo < 0) value = max(value, like(value, 0));
    if (range.hi > buffer_.count - lanes) value = min(value, like(value, buffer_.count - lanes));
    return value;
  }

  Value scalar(const Index& position) const { return access(inside(position), 1, false); }

  Value contiguous(const Index& first, int lanes) const {
    const bool is_inside = Range{0, buffer_.count - lanes}.contains(first.range());
    if (builder_.is_gpu()) return contiguous_on_gpu(first, lanes, is_inside);
    return access(evaluate(builder_, first), lanes, !is_inside);
  }

  Value shuffled(const LanePattern& pattern, int64_t least, int64_t most) const {
    const int lanes = pattern.lanes;
    if (pattern.is_contiguous()) return contiguous(pattern.first, lanes);
    // Lanes that repeat a few neighbours, such as the scales of groups.
    const int span = static_cast<int>(most - least + 1);
    if (!builder_.is_gpu() && span > 1 && span < lanes && std::has_single_bit<unsigned>(span)) {
      const Value source = contiguous(pattern.first + least, span);
      std::vector<int> picks(lanes);
      for (int i = 0; i < lanes; ++i) picks[i] = static_cast<int>(pattern.offsets[i] - least);
      return shuffle(source, source, std::move(picks));
    }
    // Starting at a multiple of the stride lets the fields of one record share their loads.
    const int64_t stride = pattern.offsets[1];
    if (stride > 1 && pattern.first.constant() > 0) {
      const int64_t field = pattern.first.constant() % stride;
      if (ceil_div(most - least + 1 + field, lanes) == ceil_div(most - least + 1, lanes))
        least -= field;
    }
    Value result;
    for (int64_t start = least; start <= most; start += lanes) {
      const Value source = contiguous(pattern.first + start, lanes);
      std::vector<int> picks(lanes);
      for (int i = 0; i < lanes; ++i) {
        const int64_t within = pattern.offsets[i] - start;
        picks[i] = within >= 0 && within < lanes ? lanes + static_cast<int>(within) : i;
      }
      result = shuffle(result.is_set() ? result : source, source, std::move(picks));
    }
    return result;
  }

  Value gather(const Index& position, int count) const {
    const Value positions = inside(position);
    std::vector<Value> lanes;
    lanes.reserve(count);
    for (int i = 0; i < count; ++i) lanes.push_back(access(take_lanes(positions, i), 1, false));
    return make_vector(lanes);
  }

  Builder& builder_;
  const Buffer& buffer_;
  Op op_;
};

void store_node(const Buffer& buffer, Value position, Value value, int alignment = 0) {
  position = checked(buffer, position, value.lanes());
  value = reinterpret(value, access_type(value.type(), alignment).scalar);
  value.builder().ordered({.op = Op::kStore,
                           .type = value.type(),
                           .operands = {position.id(), value.id()},
                           .immediate = buffer.id,
                           .alignment = alignment});
}

// The first `count` lanes, as pieces whose sizes are powers of two.
void store_prefix(const Buffer& buffer, const Index& first, Value value, int count) {
  for (int done = 0; done < count;) {
    const int piece = static_cast<int>(std::bit_floor(static_cast<unsigned>(count - done)));
    store_node(buffer, evaluate(value.builder(), first + done), take_lanes(value, done, piece),
               known_alignment(value.builder(), buffer, first + done, {buffer.scalar, piece}));
    done += piece;
  }
}

// Calls `store_lanes` with the number of real lanes, in one branch for each case.
void for_real_lanes(Builder& builder, const Tail& tail, int lanes,
                    const std::function<void(int)>& store_lanes) {
  if (!tail.is_short.is_set()) return store_lanes(lanes);
  builder.when(~tail.is_short, 1 - kShortVectorChance, [&] { store_lanes(lanes); });
  builder.when(tail.is_short, kShortVectorChance, [&] { store_lanes(tail.short_count); });
}

// Lane 0 of each value, then lane 1 of each, and so on, cut into vectors.
std::vector<Value> interleave(std::span<const Value> values, int lanes) {
  const int fields = static_cast<int>(values.size());
  std::vector<Value> vectors(fields);
  if (fields % lanes == 0) {
    const int squares = fields / lanes;
    for (int square = 0; square < squares; ++square) {
      std::vector<Value> rows;
      for (const Value value : values.subspan(static_cast<size_t>(square) * lanes, lanes))
        rows.push_back(splat(value, lanes));
      rows = transpose(std::move(rows));
      for (int lane = 0; lane < lanes; ++lane) vectors[lane * squares + square] = rows[lane];
    }
    return vectors;
  }
  for (int start = 0; start < lanes * fields; start += lanes) {
    Value& mixed = vectors[start / lanes] = splat(values[start % fields], lanes);
    for (int taken = 0; taken < std::min(fields, lanes); ++taken) {
      const int field = (start + taken) % fields;
      std::vector<int> picks(lanes);
      for (int i = 0; i < lanes; ++i) {
        picks[i] = (start + i) % fields == field ? lanes + (start + i) / fields : i;
      }
      mixed = shuffle(mixed, splat(values[field], lanes), std::move(picks));
    }
  }
  return vectors;
}

}  // namespace

Value Tail::mask(Builder& builder) const {
  if (!is_short.is_set()) return builder.boolean(true);
  const Value count = select(is_short, short_count, builder.integer(DType::kS32, lanes));
  return evaluate(builder, builder.lane(lanes)) < count;
}

Value read(Builder& builder, const Buffer& buffer, const Index& position) {
  return Loader(builder, buffer, Op::kRead).at(resolve(position));
}

Value load(Builder& builder, const Buffer& buffer, const Index& position) {
  return Loader(builder, buffer, Op::kLoad).at(resolve(position));
}

void store(const Buffer& buffer, const Index& position, Value value, const Tail& tail) {
  Builder& builder = value.builder();
  const Index resolved = resolve(position);
  const LanePattern pattern = lane_pattern(builder, resolved);
  // The position of a vector that is known to have one real lane.
  if (pattern.lanes == 1 && tail.short_count == 1) value = take_lanes(value, 0);
  if (pattern.is_contiguous()) {
    value = splat(value, pattern.lanes);
    for_real_lanes(builder, tail, pattern.lanes,
                   [&](int count) { store_prefix(buffer, pattern.first, value, count); });
    return;
  }
  const auto store_lanes = [&](int begin, int end) {
    for (int i = begin; i < end; ++i) {
      const Value place = pattern.offsets.empty()
                              ? take_lanes(evaluate(builder, resolved), i)
                              : evaluate(builder, pattern.first + pattern.offsets[i]);
      store_node(buffer, place, take_lanes(value, i));
    }
  };
  if (!tail.is_short.is_set()) return store_lanes(0, pattern.lanes);
  store_lanes(0, tail.short_count);
  builder.when(~tail.is_short, 1, [&] { store_lanes(tail.short_count, pattern.lanes); });
}

void store_interleaved(const Buffer& buffer, const Index& position, std::span<const Value> values,
                       const Tail& tail) {
  Builder& builder = values[0].builder();
  const int fields = static_cast<int>(values.size());
  const LanePattern pattern = lane_pattern(builder, resolve(position));
  const int lanes = pattern.lanes;
  bool is_dense = lanes > 1 && !pattern.offsets.empty();
  for (int i = 0; is_dense && i < lanes; ++i) is_dense = pattern.offsets[i] == int64_t{i} * fields;
  if (!is_dense) {
    for (int i = 0; i < fields; ++i) store(buffer, position + i, values[i], tail);
    return;
  }
  const std::vector<Value> vectors = interleave(values, lanes);
  for_real_lanes(builder, tail, lanes, [&](int count) {
    for (int start = 0; start < count * fields; start += lanes) {
      store_prefix(buffer, pattern.first + start, vectors[start / lanes],
                   std::min(lanes, count * fields - start));
    }
  });
}

Value address(Builder& builder, const Buffer& buffer, const Index& position, int64_t count,
              std::optional<DType> scalar) {
  const Value first = checked(buffer, evaluate(builder, position), count);
  return builder.ordered({Op::kAddress, {scalar.value_or(buffer.scalar)}, {first.id()}, buffer.id});
}

Value address_if(Value condition, const Buffer& buffer, Value other) {
  Builder& builder = condition.builder();
  const Value start = builder.integer(DType::kS32, 0);
  return builder.ordered(
      {Op::kAddress, {buffer.scalar}, {start.id(), condition.id(), other.id()}, buffer.id});
}

Value load_as(Builder& builder, const Buffer& buffer, const Index& position, Type type) {
  const Value first =
      checked(buffer, evaluate(builder, position), type.bytes() / byte_width(buffer.scalar));
  return builder.ordered({Op::kLoad, type, {first.id()}, buffer.id});
}

Value atomic(Atomic operation, const Buffer& buffer, const Index& position, Value value) {
  constexpr const char* kNames[] = {"atomic_add", "atomic_min", "atomic_max", "atomic_and",
                                    "atomic_or",  "atomic_xor", "atomic_xchg"};
  if (!is_integer(buffer.scalar) || bit_width(buffer.scalar) != 32 ||
      value.type() != Type{buffer.scalar})
    internal("there are atomics only for 32-bit integers");
  Builder& builder = value.builder();
  return builder.invoke(kNames[static_cast<int>(operation)],
                        {address(builder, buffer, position), value}, Scope::kWorkItem,
                        value.type());
}

}  // namespace jaxe::kernel
