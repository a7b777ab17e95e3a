#include "compiler/hlo/trip_count.h"

#include "compiler/hlo/literal.h"

namespace jaxe::hlo {
namespace {

// Keeps the arithmetic below clear of overflow.
constexpr int64_t kLargestCount = int64_t{1} << 60;

// The instruction that computes a value, seen through tuples and the walls of fusions.
class Source {
 public:
  explicit Source(const Instruction* instruction, std::vector<const Instruction*> fusions = {})
      : instruction_(instruction), fusions_(std::move(fusions)) {
    while (step_back()) {
    }
  }

  const Instruction* operator->() const { return instruction_; }
  Source operand(size_t i) const { return Source(instruction_->operand(i), fusions_); }

  std::optional<int64_t> integer() const {
    const Shape& shape = instruction_->shape;
    if (instruction_->opcode != Opcode::kConstant || !is_integer(shape.dtype) || shape.rank() > 0) {
      return std::nullopt;
    }
    const int64_t value =
        decode_integer(shape.dtype, read_bits(instruction_->attributes.literal, shape.dtype, 0));
    if (value > kLargestCount || value < (is_signed(shape.dtype) ? -kLargestCount : 0)) {
      return std::nullopt;
    }
    return value;
  }

  // Which element of the loop's state this is.
  std::optional<int64_t> state_index() const {
    if (instruction_->opcode != Opcode::kGetTupleElement ||
        instruction_->operand(0)->opcode != Opcode::kParameter || !fusions_.empty()) {
      return std::nullopt;
    }
    return instruction_->attributes.index;
  }

 private:
  bool step_back() {
    const Instruction& at = *instruction_;
    if (at.opcode == Opcode::kFusion) {
      fusions_.push_back(&at);
      instruction_ = at.called[0]->root();
    } else if (at.opcode == Opcode::kParameter && !fusions_.empty()) {
      instruction_ = fusions_.back()->operand(at.attributes.index);
      fusions_.pop_back();
    } else if (at.opcode == Opcode::kGetTupleElement) {
      const Instruction* tuple = at.operand(0);
      const bool is_fused = tuple->opcode == Opcode::kFusion;
      const Instruction* parts = is_fused ? tuple->called[0]->root() : tuple;
      if (parts->opcode != Opcode::kTuple) return false;
      if (is_fused) fusions_.push_back(tuple);
      instruction_ = parts->operand(at.attributes.index);
    } else {
      return false;
    }
    return true;
  }

  const Instruction* instruction_;
  std::vector<const Instruction*> fusions_;
};

std::optional<int64_t> step_of(const Source& next, int64_t index) {
  const bool adds = next->opcode == Opcode::kAdd;
  if (!adds && next->opcode != Opcode::kSubtract) return std::nullopt;
  if (adds && next.operand(1).state_index() == index) return next.operand(0).integer();
  const std::optional<int64_t> amount = next.operand(1).integer();
  if (!amount || next.operand(0).state_index() != index) return std::nullopt;
  return adds ? *amount : -*amount;
}

// How often `counter direction bound` holds before it first fails.
std::optional<int64_t> count_trips(int64_t first, int64_t step, Direction direction,
                                   int64_t bound) {
  using enum Direction;
  const int64_t sign =
      direction == kGt || direction == kGe || (direction == kNe && step < 0) ? -1 : 1;
  const int64_t distance = sign * (bound - first) + (direction == kLe || direction == kGe ? 1 : 0);
  const int64_t pace = sign * step;
  if (direction == kEq || pace <= 0) return std::nullopt;
  if (direction == kNe && (distance < 0 || distance % pace != 0)) return std::nullopt;
  return distance <= 0 ? 0 : ceil_div(distance, pace);
}

Direction mirrored(Direction direction) {
  using enum Direction;
  constexpr std::array kMirrors = {kEq, kNe, kGt, kGe, kLt, kLe};
  return kMirrors[static_cast<size_t>(direction)];
}

// Whether the loop's test is a comparison, and its state can be seen entry by entry.
bool is_plain(const Instruction& loop) {
  return Source(loop.called[1]->root())->opcode == Opcode::kCompare &&
         loop.operand(0)->opcode == Opcode::kTuple &&
         loop.called[0]->root()->opcode == Opcode::kTuple;
}

}  // namespace

std::optional<Counter> find_counter(const Instruction& loop) {
  const Source test(loop.called[1]->root());
  const Instruction* initial = loop.operand(0);
  const Instruction* next = loop.called[0]->root();
  if (!is_plain(loop)) return std::nullopt;
  const size_t side = test.operand(0).state_index() ? 0 : 1;
  const std::optional<int64_t> index = test.operand(side).state_index();
  const std::optional<int64_t> bound = test.operand(1 - side).integer();
  if (!index || !bound) return std::nullopt;
  const std::optional<int64_t> first = Source(initial->operand(*index)).integer();
  const std::optional<int64_t> step = step_of(Source(next->operand(*index)), *index);
  if (!first || !step) return std::nullopt;
  const Direction direction = test->attributes.direction;
  const std::optional<int64_t> trips =
      count_trips(*first, *step, side == 0 ? direction : mirrored(direction), *bound);
  if (!trips) return std::nullopt;
  // A counter that wraps around runs for longer.
  const int64_t last = *first + *trips * *step;
  const DType dtype = initial->operand(*index)->shape.dtype;
  if (decode_integer(dtype, last) != last || (is_unsigned(dtype) && last < 0)) return std::nullopt;
  return Counter{*index, *first, *step, *trips};
}

std::optional<int64_t> find_trip_number(const Instruction& loop) {
  const Source test(loop.called[1]->root());
  const Instruction* initial = loop.operand(0);
  const Instruction* next = loop.called[0]->root();
  if (!is_plain(loop)) return std::nullopt;
  const Direction direction = test->attributes.direction;
  if (direction != Direction::kLt && direction != Direction::kGt) return std::nullopt;
  const std::optional<int64_t> index = test.operand(direction == Direction::kGt).state_index();
  if (!index || initial->operand(*index)->shape.dtype != DType::kS32 ||
      Source(initial->operand(*index)).integer() != 0 ||
      step_of(Source(next->operand(*index)), *index) != 1) {
    return std::nullopt;
  }
  return index;
}

}  // namespace jaxe::hlo
