#include "compiler/codegen/elemental/elemental.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/elemental/reduction.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen {

using hlo::Instruction;
using hlo::Opcode;

namespace {

int lanes_of(Builder& builder, const Indices& index) {
  int lanes = 1;
  for (const Index& part : index)
    lanes = std::max(lanes, lane_pattern(builder, resolve(part)).lanes);
  return lanes;
}

// A constant inside a combiner, where there are no parameters to bring it in through.
Number pick_constant(Builder& builder, const Instruction& constant, const Index& position) {
  const DType dtype = constant.shape.dtype;
  const auto element = [&](int64_t i) {
    return constant_number(
        builder, dtype,
        std::string_view(constant.attributes.literal).substr(i * byte_width(dtype)));
  };
  const kernel::Range range = position.range();
  Number number = element(range.lo);
  for (int64_t i = range.lo + 1; i <= range.hi; ++i) {
    number = select(within(builder, position, {i, i}).holds, element(i), number);
  }
  return number;
}

// The elementwise ops that nothing but one side of a select needs, and the values that they read.
struct Branch {
  std::vector<const Instruction*> ops;
  std::vector<const Instruction*> inputs;
};

Branch branch_of(const Instruction& select, size_t side,
                 const std::unordered_map<const Instruction*, Numbers>& bound) {
  constexpr size_t kMaxOps = 64;
  Branch branch{{&select}, {select.operand(side)}};
  const auto is_inside = [&](const Instruction* each) {
    return std::ranges::count(branch.ops, each) > 0;
  };
  const auto may_join = [&](const Instruction* each) {
    return is_elementwise(each->opcode) && !bound.contains(each) &&
           std::ranges::all_of(each->users(), is_inside) && each != select.operand(0) &&
           each != select.operand(3 - side);
  };
  while (branch.ops.size() < kMaxOps) {
    const auto found = std::ranges::find_if(branch.inputs, may_join);
    if (found == branch.inputs.end()) break;
    const Instruction* op = branch.ops.emplace_back(*found);
    std::erase(branch.inputs, op);
    branch.inputs.insert(branch.inputs.end(), op->operands().begin(), op->operands().end());
  }
  return branch;
}

bool is_one_for_all(const Instruction& value) {
  return value.opcode == Opcode::kBroadcast && value.operand(0)->shape.element_count() == 1;
}

}  // namespace

void Elemental::bind(const Instruction& parameter, const Array& array) {
  arrays_[&parameter] = array;
}

void Elemental::bind(const Instruction& instruction, const Numbers& numbers) {
  bound_[&instruction] = numbers;
}

void Elemental::remember(const Instruction& instruction, const Indices& index,
                         const Numbers& numbers) {
  const Index position = fusion::position_in(instruction, index);
  known_.emplace(hash_combine(position.hash(), instruction.id()),
                 Known{&instruction, position, numbers});
}

Numbers Elemental::all_at(const Instruction& instruction, const Indices& index) {
  if (const auto bound = bound_.find(&instruction); bound != bound_.end()) return bound->second;
  const Index position = fusion::position_in(instruction, index);
  const auto [first, last] = known_.equal_range(hash_combine(position.hash(), instruction.id()));
  for (auto entry = first; entry != last; ++entry) {
    const Known& known = entry->second;
    if (known.instruction != &instruction || known.position != position) continue;
    bool is_usable = true;
    map_parts(known.numbers, [&](Value part) {
      is_usable &= builder_.in_scope(part);
      return part;
    });
    if (is_usable) return known.numbers;
  }
  Numbers numbers = evaluate(instruction, index);
  remember(instruction, index, numbers);
  return numbers;
}

Numbers Elemental::operands_at(const Instruction& instruction, size_t first, size_t count,
                               const Indices& index) {
  Numbers numbers;
  for (size_t i = first; i < first + count; ++i)
    numbers.push_back(at(*instruction.operand(i), index));
  return numbers;
}

Numbers Elemental::evaluate(const Instruction& instruction, const Indices& index) {
  const size_t operand_count = instruction.operands().size();
  if (instruction.opcode == Opcode::kSelect && is_one_for_all(*instruction.operand(0)))
    return {choose(instruction, index)};
  if (is_elementwise(instruction.opcode))
    return {elementwise(instruction, operands_at(instruction, 0, operand_count, index))};
  if (fusion::is_view(instruction) || instruction.opcode == Opcode::kDynamicSlice ||
      instruction.opcode == Opcode::kGather) {
    return all_at(*instruction.operand(0),
                  fusion::source_index(instruction, index, start_reader()));
  }
  switch (instruction.opcode) {
    case Opcode::kParameter:
      return {arrays_.at(&instruction).read(builder_, fusion::position_in(instruction, index))};
    case Opcode::kConstant:
      return {pick_constant(builder_, instruction, fusion::position_in(instruction, index))};
    case Opcode::kIota: {
      const Value count = kernel::evaluate(builder_, index[instruction.attributes.dimensions[0]]);
      return {convert(Number{count.scalar(), count}, instruction.shape.dtype)};
    }
    case Opcode::kPad: {
      const fusion::Guarded source = fusion::pad_source(instruction, index);
      return {select(holds(source), at(*instruction.operand(0), source.index),
                     at(*instruction.operand(1), {}))};
    }
    case Opcode::kConcatenate:
      return {concatenate(instruction, index)};
    case Opcode::kBitcastConvert:
      return {reinterpret(instruction, index)};
    case Opcode::kTuple:
      return operands_at(instruction, 0, operand_count, index);
    case Opcode::kGetTupleElement:
      return {all_at(*instruction.operand(0), index).at(instruction.attributes.index)};
    case Opcode::kDot:
    case Opcode::kConvolution:
    case Opcode::kReduce:
    case Opcode::kReduceWindow:
      return Reduction(*this, instruction).unrolled({index})[0];
    default:
      unimplemented("jaxe cannot run this inside a combiner or comparator: ",
                    describe(instruction));
  }
}

// One flag decides for all elements, so a costly side is computed only if it is taken.
Number Elemental::choose(const Instruction& select, const Indices& index) {
  Numbers operands{at(*select.operand(0), index)};
  const Value flag = operands[0].value;
  for (const size_t side : {1, 2}) {
    const Branch branch = branch_of(select, side, bound_);
    const auto is_costly = [](const Instruction* op) {
      return has_flag(op->opcode, hlo::kExpensive);
    };
    if (flag.lanes() > 1 || std::ranges::none_of(branch.ops, is_costly)) {
      operands.push_back(at(*select.operand(side), index));
      continue;
    }
    int lanes = 1;
    for (const Instruction* input : branch.inputs)
      lanes = std::max(lanes, kernel::widest({at(*input, index)}));
    const kernel::NumberVariables result({zero(builder_, select.shape.dtype)},
                                         std::max(lanes, lanes_of(builder_, index)));
    builder_.when(side == 1 ? flag : ~flag, 1,
                  [&] { result.set(all_at(*select.operand(side), index)); });
    operands.push_back(result.get()[0]);
  }
  return elementwise(select, operands);
}

// A piece is computed only if some lane lies in it.
Number Elemental::concatenate(const Instruction& instruction, const Indices& index) {
  struct Piece {
    const Instruction* operand;
    Indices index;
    kernel::Condition condition;
  };
  const int64_t dim = instruction.attributes.dimensions[0];
  std::vector<Piece> pieces;
  int64_t offset = 0;
  for (const Instruction* operand : instruction.operands()) {
    const int64_t size = operand->shape.dims[dim];
    fusion::Guarded source = fusion::concatenate_source(instruction, offset, size, index);
    const kernel::Condition condition =
        within(builder_, source.constraints[0].value, source.constraints[0].range);
    if (condition.holds.constant_bits() == 1) return at(*operand, source.index);
    if (condition.holds.constant_bits() != 0)
      pieces.push_back({operand, std::move(source.index), condition});
    offset += size;
  }
  // In a combiner, the parameters can be vectors where the index is not.
  int lanes = lanes_of(builder_, index);
  for (const auto& [bound, numbers] : bound_) {
    if (bound->opcode == Opcode::kParameter) lanes = std::max(lanes, widest(numbers));
  }
  const kernel::NumberVariables result({zero(builder_, instruction.shape.dtype)}, lanes);
  for (const Piece& piece : pieces) {
    const double share =
        static_cast<double>(piece.operand->shape.dims[dim]) / static_cast<double>(offset);
    builder_.when(piece.condition.may_hold, share, [&] {
      result.set(select(piece.condition.holds, all_at(*piece.operand, piece.index), result.get()));
    });
  }
  return result.get()[0];
}

// The pieces of a wider type lie along an extra last dimension, lowest bits first.
Number Elemental::reinterpret(const Instruction& instruction, const Indices& index) {
  const Instruction& operand = *instruction.operand(0);
  const DType dtype = instruction.shape.dtype;
  if (is_complex(dtype) || is_complex(operand.shape.dtype)) {
    if (dtype == operand.shape.dtype) return at(operand, index);
    unimplemented("jaxe cannot reinterpret the bits of complex numbers: ", describe(instruction));
  }
  const DType bits_type = kernel::bits_type(dtype);
  Indices source = index;
  source.resize(operand.shape.dims.size());
  if (source.size() <= index.size()) {
    Value bits = to_bits(at(operand, source));
    if (source.size() == index.size()) return from_bits(dtype, bits);
    return from_field(dtype, bits, kernel::evaluate(builder_, index.back() * bit_width(dtype)));
  }
  Value bits = builder_.integer(bits_type, 0);
  for (int64_t piece = 0; piece < operand.shape.dims.back(); ++piece) {
    source.back() = piece;
    bits = bits | convert(to_bits(at(operand, source)), bits_type)
                      << piece * bit_width(operand.shape.dtype);
  }
  return from_bits(dtype, bits);
}

std::optional<Index> Elemental::position_in_memory(const Instruction& instruction,
                                                   Indices index) const {
  const Instruction* source = &instruction;
  // A dynamic slice moves all positions alike, so its start is left out.
  const fusion::StartReader at_origin = [](const Instruction&, const Indices&, int64_t) {
    return Index(0);
  };
  for (; fusion::is_view(*source) || source->opcode == Opcode::kDynamicSlice;
       source = source->operand(0)) {
    index = fusion::source_index(*source, index, at_origin);
  }
  if (!arrays_.contains(source)) return std::nullopt;
  return fusion::position_in(*source, index);
}

std::optional<Elemental::Source> Elemental::largest_source(
    const Instruction& instruction, const Indices& index,
    const fusion::StartReader& read_start) const {
  std::optional<Source> largest;
  std::unordered_set<const Instruction*> seen;
  const std::function<void(const Instruction&, const Indices&, bool)> search =
      [&](const Instruction& each, const Indices& at, bool is_view) {
        if (!seen.insert(&each).second) return;
        if (const auto bound = arrays_.find(&each); bound != arrays_.end()) {
          if (!largest || bound->second.buffer.count > largest->array.buffer.count)
            largest = {bound->second, resolve(fusion::position_in(each, at)), is_view};
        } else if (fusion::is_view(each) || fusion::takes_piece(each)) {
          search(*each.operand(0), fusion::source_index(each, at, read_start), is_view);
        } else if (each.opcode == Opcode::kPad) {
          search(*each.operand(0), fusion::pad_source(each, at).index, false);
        } else if (is_elementwise(each.opcode)) {
          for (const Instruction* operand : each.operands()) search(*operand, at, false);
        }
      };
  search(instruction, index, true);
  return largest;
}

Value Elemental::start_at(const Instruction& source, const Indices& index) {
  const Value start = at(source, index).value;
  return bit_width(start.scalar()) < 32 ? convert(start, DType::kS32) : start;
}

fusion::StartReader Elemental::start_reader() {
  return [this](const Instruction& source, const Indices& index, int64_t limit) -> Index {
    if (limit == 0) return 0;
    const kernel::Range range{0, limit};
    const DType scalar = index_type(range);
    Value start = start_at(source, index);
    if (bit_width(start.scalar()) < bit_width(scalar)) start = convert(start, scalar);
    return builder_.index_of(convert(clamp(start, range), scalar), range);
  };
}

Value Elemental::holds(const fusion::Guarded& guarded) const {
  Value all = builder_.boolean(true);
  for (const fusion::Guarded::Constraint& constraint : guarded.constraints) {
    all = all & within(builder_, constraint.value, constraint.range).holds;
  }
  return all;
}

Numbers call(const hlo::Computation& computation, const Numbers& first, const Numbers& rest) {
  Elemental values(first[0].value.builder());
  for (size_t i = 0; i < computation.parameters().size(); ++i) {
    values.bind(*computation.parameters()[i],
                Numbers{i < first.size() ? first[i] : rest[i - first.size()]});
  }
  return values.all_at(*computation.root(), {});
}

Value precedes(const Instruction& sort, const Numbers& a, const Numbers& b) {
  Numbers pairs;
  for (size_t i = 0; i < a.size(); ++i) pairs.insert(pairs.end(), {a[i], b[i]});
  return call(*sort.called[0], pairs)[0].value;
}

}  // namespace jaxe::codegen
