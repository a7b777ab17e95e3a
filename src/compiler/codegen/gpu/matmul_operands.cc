#include "compiler/codegen/gpu/matmul_operands.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/hash.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"
#include "program/program.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;

constexpr int64_t kFar = INT64_MAX;
// With fewer, the copy would take longer than shifting each load into place does.
constexpr int64_t kMinUsesOfCopy = 1024;

// How far the position moves with the first step of a variable.
int64_t first_stride(const Index& position, const Index& variable) {
  if (variable.is_constant()) return kFar;
  const Index distance = substitute(position, variable, 1) - substitute(position, variable, 0);
  return distance.is_constant() && distance.constant() != 0 ? std::abs(distance.constant()) : kFar;
}

bool asks_for_less_precision(const hlo::Instruction& matmul) {
  const Dims& asked = matmul.attributes.precision.operands;
  return !asked.empty() && std::ranges::count(asked, hlo::Precision::kHigh) == std::ssize(asked);
}

}  // namespace

MatmulOperands::MatmulOperands(const FusionContext& context) : context_(context), view_(context) {
  kernel::IndexPool& pool = context.builder.indices();
  view_.set_batch(pool.variable(below(view_.batches())));
  const std::array own{pool.variable(below(view_.extent(0))),
                       pool.variable(below(view_.extent(1)))};
  const Index stored = context.result_position(view_.space_index(own));
  rows_ = first_stride(stored, own[0]) < first_stride(stored, own[1]) ? 1 : 0;
  problem_ = {.batches = view_.batches(),
              .extents = {view_.extent(rows_), view_.extent(1 - rows_)},
              .k = view_.k_size(),
              .accumulator = view_.scalar(),
              .allows_tf32 = context.hero().shape.dtype == DType::kF32 &&
                             asks_for_less_precision(context.hero())};
  problem_.operands = {describe(0), describe(1)};
  for (const int operand : {0, 1}) {
    if (!problem_.operands[operand].is_aligned && problem_.extents[1 - operand] >= kMinUsesOfCopy &&
        context.hero().opcode == hlo::Opcode::kDot &&
        std::ranges::min(dims(operand)) >= kMinUsesOfCopy / 4) {
      plan_copy(operand);
    }
  }
}

void MatmulOperands::plan_copy(int operand) {
  MatmulProblem::Operand& described = problem_.operands[operand];
  const int64_t bytes = byte_width(described.dtype);
  Dims padded = dims(operand);
  const int64_t pitch = padded[described.inner] =
      round_up(padded[described.inner], program::kAlignment / bytes);
  copies_[operand] = {context_.scratch.allocate(context_.builder, described.dtype,
                                                problem_.batches * product(padded)),
                      0, padded, described.inner, pitch};
  described = {described.dtype,
               described.inner,
               static_cast<int>(16 / bytes),
               true,
               true,
               copies_[operand]->allows_blocks()};
}

void MatmulOperands::emit_realignment() {
  Builder& builder = context_.builder;
  for (const int operand : {0, 1}) {
    if (!copies_[operand]) continue;
    const tile::Surface& copy = *copies_[operand];
    const int width = problem_.operands[operand].width;
    const int64_t length = dims(operand)[copy.inner];
    const Dims vectors{problem_.batches, copy.dims[1 - copy.inner], copy.pitch / width};
    for_each_item(context_, product(vectors), [&](const Index& item) {
      const Indices at = delinearize(item, vectors);
      set_batch(at[0]);
      const auto write = [&](const Index& vector) {
        Indices index(2, at[1]);
        index[copy.inner] = vector * width + builder.lane(width);
        copy.array.store(item * width + builder.lane(width),
                         select(within(builder, index[copy.inner], below(length)).holds,
                                original(operand, index), zero(builder, copy.array.dtype)));
      };
      // Only the whole vectors are known to lie inside the operand, and so are read as such.
      when_below(builder, at[2], length / width, write);
      builder.when(~within(builder, at[2], below(length / width)).holds, 0, [&] { write(at[2]); });
    });
  }
}

Dims MatmulOperands::dims(int operand) const {
  Dims dims(2, problem_.k);
  dims[operand] = problem_.extents[operand];
  return dims;
}

std::optional<Elemental::Source> MatmulOperands::source(
    int operand, const Indices& index, const fusion::StartReader& read_start) const {
  const int number = hlo_operand(operand);
  return context_.values.largest_source(
      *context_.hero().operand(number),
      view_.operand_index(number, index[operand], index[k_dim(operand)]), read_start);
}

MatmulProblem::Operand MatmulOperands::describe(int operand) const {
  kernel::IndexPool& pool = context_.builder.indices();
  // Starts that are known only at run time, the same for the same place in their array.
  std::map<std::pair<const hlo::Instruction*, uint64_t>, Index> starts;
  const fusion::StartReader any_start = [&](const hlo::Instruction& start, const Indices& at,
                                            int64_t limit) {
    const auto [entry, is_new] = starts.try_emplace(
        {&start, hash_combine(resolve(fusion::position_in(start, at)).hash(), limit)});
    if (is_new) entry->second = pool.variable({0, limit});
    return entry->second;
  };
  const Dims sizes = dims(operand);
  const Indices index = pool.variables(sizes);
  MatmulProblem::Operand result{context_.hero().operand(hlo_operand(operand))->shape.dtype};
  const std::optional<Elemental::Source> found = source(operand, index, any_start);
  if (!found) return result;

  // Whether each aligned vector of that many elements is contiguous.
  int64_t multiple = 1;
  const auto is_contiguous = [&](int dim, int width) {
    Indices vector = index;
    const Index lane = pool.variable(below(width));
    vector[dim] = pool.variable(below(ceil_div(sizes[dim], width))) * width + lane;
    const Index position = source(operand, vector, any_start)->position;
    const Index start = substitute(position, lane, 0);
    if (width > sizes[dim] || position != start + lane) return false;
    multiple = known_multiple(start);
    return true;
  };
  result.inner =
      first_stride(found->position, index[0]) < first_stride(found->position, index[1]) ? 0 : 1;
  while (2 * result.width * byte_width(found->array.dtype) <= 16 &&
         is_contiguous(result.inner, 2 * result.width))
    result.width *= 2;

  result.is_aligned = result.width == 1 || multiple * byte_width(found->array.dtype) >= 4;
  result.is_stored = found->is_view;
  const Index first = source(operand, Indices(2), any_start)->position;
  const int64_t pitch = first_stride(found->position, index[1 - result.inner]);
  result.allows_blocks =
      result.is_stored && pitch != kFar &&
      found->position == first + index[result.inner] + index[1 - result.inner] * pitch &&
      tile::Surface{found->array, first, sizes, result.inner, pitch}.allows_blocks();
  return result;
}

Number MatmulOperands::element(int operand, const Indices& index) const {
  if (!copies_[operand]) return original(operand, index);
  const tile::Surface copy = surface(operand);
  return copy.array.read(context_.builder,
                         copy.first + index[1 - copy.inner] * copy.pitch + index[copy.inner]);
}

Number MatmulOperands::original(int operand, const Indices& index) const {
  return view_.element(hlo_operand(operand), index[operand], index[k_dim(operand)]);
}

tile::Surface MatmulOperands::surface(int operand) const {
  if (std::optional<tile::Surface> copy = copies_[operand]) {
    copy->first = batch_ * product(copy->dims);
    return *copy;
  }
  const int inner = problem_.operands[operand].inner;
  const fusion::StartReader read_start = context_.values.start_reader();
  Indices next_line(2);
  next_line[1 - inner] = 1;
  const Elemental::Source first = *source(operand, Indices(2), read_start);
  return {first.array, first.position, dims(operand), inner,
          (source(operand, next_line, read_start)->position - first.position).constant()};
}

int MatmulOperands::epilogue_width() const {
  const Dims own = view_.own_dims(hlo_operand(1));
  const int64_t widest =
      std::max(byte_width(view_.scalar()), byte_width(context_.outputs[0].dtype));
  return static_cast<int>(std::gcd(own[innermost_dim(own)], 16 / std::max<int64_t>(widest, 4)));
}

void MatmulOperands::emit_epilogue(const Index& row, const Index& column,
                                   const Number& sums) const {
  std::array<Index, 2> positions;
  positions[rows_] = row;
  positions[1 - rows_] = column;
  view_.emit_epilogue(positions, convert(sums, view_.scalar()).value, {});
}

}  // namespace jaxe::codegen::gpu
