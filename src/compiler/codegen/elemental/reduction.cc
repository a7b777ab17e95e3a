#include "compiler/codegen/elemental/reduction.h"

#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/fusion/kinds.h"
#include "compiler/hlo/combiners.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen {

using hlo::Opcode;

DType accumulator_type(const hlo::Instruction& contraction) {
  return kernel::arithmetic_type(contraction.shape.dtype);
}

Reduction::Reduction(Elemental& values, const hlo::Instruction& instruction)
    : values_(values),
      instruction_(instruction),
      reduced_dims_(fusion::reduced_dims_of(instruction)) {
  if (instruction.called.empty()) {
    contraction_.emplace(instruction);
    simple_ = Opcode::kAdd;
  } else {
    simple_ = hlo::simple_combiner(*instruction.called[0]);
    position_input_ = fusion::position_input(instruction);
  }
}

Numbers Reduction::initial() const {
  if (contraction_) return {zero(values_.builder(), accumulator_type(instruction_))};
  const size_t count = instruction_.operands().size() / 2;
  return values_.operands_at(instruction_, count, count, {});
}

Numbers Reduction::accumulate(const Numbers& total, const Indices& at,
                              const Indices& reduced_index) const {
  if (!contraction_) {
    const fusion::Guarded source = fusion::reduced_source(instruction_, at, reduced_index);
    const hlo::Instruction& term = *instruction_.operand(0);
    const DType dtype = term.shape.dtype;
    if (instruction_.opcode == Opcode::kReduce && simple_ == Opcode::kAdd &&
        term.opcode == Opcode::kMultiply && (dtype == DType::kF32 || dtype == DType::kF64) &&
        term.operand(0)->shape.dtype == dtype && term.operand(1)->shape.dtype == dtype) {
      const Numbers factors = values_.operands_at(term, 0, 2, source.index);
      return {{dtype, multiply_add(factors[0].value, factors[1].value, total[0].value)}};
    }
    const Numbers next = values_.operands_at(instruction_, 0, total.size(), source.index);
    return select(values_.holds(source), combine(total, next), total);
  }
  const DType dtype = total[0].dtype;
  const Indices space_index =
      delinearize(fusion::position_in(instruction_, at), contraction_->space());
  Numbers operands;
  for (const int side : {0, 1}) {
    const Indices index = contraction_->operand_index(side, space_index, reduced_index);
    operands.push_back(convert(values_.at(*instruction_.operand(side), index), dtype));
  }
  if (!is_float(dtype)) return combine(total, {elementwise(Opcode::kMultiply, operands)});
  return {{dtype, multiply_add(operands[0].value, operands[1].value, total[0].value)}};
}

Numbers Reduction::combine(const Numbers& earlier, const Numbers& later) const {
  if (contraction_) return {elementwise(Opcode::kAdd, {earlier[0], later[0]})};
  return call(*instruction_.called[0], earlier, later);
}

Numbers Reduction::result(const Numbers& total) const {
  return contraction_ ? Numbers{convert(total[0], instruction_.shape.dtype)} : total;
}

std::vector<Numbers> Reduction::unrolled(const std::vector<Indices>& elements) const {
  std::vector<Numbers> totals(elements.size(), initial());
  for (int64_t step = 0; step < product(reduced_dims_); ++step) {
    for (size_t i = 0; i < elements.size(); ++i)
      totals[i] = accumulate(totals[i], elements[i], delinearize(Index(step), reduced_dims_));
  }
  for (Numbers& total : totals) total = result(total);
  return totals;
}

// A reduction that only selects is not changed by meeting its initial value many times.
Numbers Reduction::lane_initial() const {
  Numbers start = initial();
  if (!simple_) return start;
  const DType dtype = start[0].dtype;
  return {constant_number(values_.builder(), dtype, *hlo::identity_of(*simple_, dtype))};
}

Numbers Reduction::merge(const Numbers& a, const Numbers& b) const {
  if (!position_input_) return combine(a, b);
  const Value is_swapped = b[*position_input_].value < a[*position_input_].value;
  return combine(select(is_swapped, b, a), select(is_swapped, a, b));
}

Numbers Reduction::merge_halves(Numbers totals) const {
  for (int half = widest(totals) / 2; half >= 1; half /= 2) {
    const Numbers low = map_parts(totals, [&](Value part) { return take_lanes(part, 0, half); });
    const Numbers high =
        map_parts(totals, [&](Value part) { return take_lanes(part, half, half); });
    totals = merge(low, high);
  }
  return totals;
}

Numbers Reduction::merge_lanes(const Numbers& totals) const {
  const Numbers total = merge_halves(totals);
  return simple_ ? combine(initial(), total) : total;
}

bool Reduction::sums_floats() const {
  return simple_ == Opcode::kAdd && is_float(component_type(instruction_.shape.dtype));
}

void Reduction::for_each_step(const Dims& counts, int64_t terms_in_step,
                              const std::function<void(const Indices&)>& step,
                              const Builder::Body& after_block) const {
  // A block is a piece of the loop `cut`, with all the loops inside it.
  size_t cut = counts.size();
  int64_t piece = 0;
  if (sums_in_blocks(product(counts) * terms_in_step)) {
    int64_t terms = terms_in_step;
    while (cut > 1 && terms * counts[cut - 1] <= kTermsInBlock) terms *= counts[--cut];
    --cut;
    piece = ceil_div(counts[cut], ceil_div(counts[cut], ceil_div(kTermsInBlock, terms)));
  }
  Builder& builder = values_.builder();
  Indices index(counts.size());
  const std::function<void(size_t)> open = [&](size_t dim) {
    if (dim == counts.size()) return step(index);
    const auto inside = [&](const Index& counter) {
      index[dim] = counter;
      open(dim + 1);
    };
    if (dim != cut) return builder.loop(counts[dim], inside);
    builder.loop(ceil_div(counts[dim], piece), [&](const Index& block) {
      const Index first = block * piece;
      if (counts[dim] % piece == 0) {
        builder.loop(piece, [&](const Index& counter) { inside(first + counter); });
      } else {
        builder.loop(first, min(builder, first + piece, counts[dim]), piece, inside);
      }
      after_block();
    });
  };
  open(0);
}

}  // namespace jaxe::codegen
