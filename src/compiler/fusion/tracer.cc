#include "compiler/fusion/tracer.h"

#include <algorithm>

#include "compiler/fusion/contraction.h"
#include "compiler/fusion/kinds.h"
#include "compiler/hlo/short_fft.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

constexpr double kLanes = 16;
// How often a matmul is taken to evaluate an operand: once for each tile that packs it.
constexpr double kOperandEvaluations = 3;
// On a GPU, once for this many rows or columns of the other, if that is more. A computed operand is
// never free there: it cannot be read in 2D blocks, and it keeps its own operands in memory.
constexpr double kGpuTileSide = 128;

double count_of(const Dims& dims) { return static_cast<double>(product(dims)); }

// A value that stays the same along the innermost loops is computed outside them, as a scalar.
double share_after_hoisting(const Instruction& broadcast) {
  double repeats = 1;
  for (int64_t dim = broadcast.shape.rank() - 1; dim >= 0; --dim) {
    if (contains(broadcast.attributes.dimensions, dim) && broadcast.shape.dims[dim] > 1) break;
    repeats *= static_cast<double>(broadcast.shape.dims[dim]);
  }
  return std::min(1.0, kLanes / repeats);
}

}  // namespace

void add_access(std::vector<Access>& accesses, Access access) {
  for (Access& known : accesses) {
    if (known.branch != access.branch || known.position != access.position) continue;
    known.one_to_one |= access.one_to_one;
    return;
  }
  accesses.push_back(std::move(access));
}

// The same start, read twice, is the same variable: so a slice and the update that writes it back
// are seen to touch the same elements.
StartReader Tracer::start_reader(const std::function<void(Instruction&, const Indices&)>& on_read) {
  return [this, on_read](const Instruction& source, const Indices& at, int64_t limit) -> Index {
    on_read(const_cast<Instruction&>(source), at);
    const auto [entry, is_new] =
        starts_.try_emplace({&source, position_in(source, at).hash(), limit});
    if (is_new) entry->second = pool_.variable({0, limit});
    return entry->second;
  };
}

Access Tracer::start(const Instruction& root) {
  const bool in_place = in_place_count(root) > 0;
  const Dims& dims = in_place ? update_dims(root) : result_dims(root);
  Access access{.index = pool_.variables(dims),
                .evaluations = std::max(count_of(dims), kLanes),
                .one_to_one = !in_place};
  const StartReader read_start = start_reader([](Instruction&, const Indices&) {});
  access.position = position_in(
      root, in_place ? update_destination(root, access.index, read_start) : access.index);
  return access;
}

void Tracer::trace(const Instruction& instruction, const Access& access, const Visitor& visit) {
  const Indices& at = access.index;
  const std::vector<Instruction*>& operands = instruction.operands();
  Access next = access;
  next.one_to_one = access.one_to_one && is_one_to_one(instruction);
  const auto need = [&](Instruction& operand, const Indices& index, double factor = 1) {
    Access needed = next;
    needed.index = index;
    needed.position = position_in(operand, index);
    needed.evaluations =
        operand.shape.element_count() == 1 ? kLanes : std::max(access.evaluations * factor, kLanes);
    visit(operand, std::move(needed));
  };
  const StartReader read_start = start_reader([&](Instruction& source, const Indices& index) {
    const double vectors_per_start = count_of(source.shape.dims) * kLanes / access.evaluations;
    need(source, index, std::min(1.0, vectors_per_start));
  });
  const Kind kind = kind_of(instruction);

  switch (instruction.opcode) {
    case Opcode::kBroadcast:
      return need(*operands[0], source_index(instruction, at, read_start),
                  share_after_hoisting(instruction));
    case Opcode::kPad:
      need(*operands[1], {});
      return need(*operands[0], pad_source(instruction, at).index);
    case Opcode::kConcatenate: {
      const int64_t dim = instruction.attributes.dimensions[0];
      int64_t offset = 0;
      for (Instruction* piece : operands) {
        const int64_t size = piece->shape.dims[dim];
        next.branch = ++branches_;
        need(*piece, concatenate_source(instruction, offset, size, at).index,
             count_of(piece->shape.dims) / count_of(instruction.shape.dims));
        offset += size;
      }
      return;
    }
    case Opcode::kBitcastConvert: {
      const Dims& dims = operands[0]->shape.dims;
      Indices index = at;
      index.resize(dims.size());
      if (dims.size() > at.size()) {
        index.back() = pool_.variable(kernel::below(dims.back()));
        next.copies *= dims.back();
      }
      return need(*operands[0], index,
                  dims.size() > at.size() ? static_cast<double>(dims.back()) : 1);
    }
    case Opcode::kDot:
    case Opcode::kConvolution: {
      const Contraction contraction(instruction);
      const Indices space_index = delinearize(access.position, contraction.space());
      const Indices reduced_index = pool_.variables(contraction.reduced_dims());
      if (kind == Kind::kLoop) next.copies *= product(contraction.reduced_dims());
      for (const int side : {0, 1}) {
        double factor = count_of(contraction.reduced_dims());
        if (kind == Kind::kMatmul && is_gpu_) {
          const auto other = side == 0 ? Contraction::Role::kRight : Contraction::Role::kLeft;
          factor /= std::min<double>(kGpuTileSide, contraction.extent(other, contraction.space()));
        }
        if (kind == Kind::kMatmul && instruction.opcode == Opcode::kDot) {
          const double packed =
              kOperandEvaluations * count_of(operands[side]->shape.dims) / access.evaluations;
          factor = is_gpu_ ? std::max(factor, packed) : packed;
        }
        need(*operands[side], contraction.operand_index(side, space_index, reduced_index), factor);
      }
      return;
    }
    case Opcode::kReduce:
    case Opcode::kReduceWindow: {
      const Dims reduced_elements = reduced_dims_of(instruction);
      const Indices index =
          reduced_source(instruction, at, pool_.variables(reduced_elements)).index;
      // A hero's few results were rounded up to a vector, but it fills its vectors with reduced
      // elements.
      const double results =
          kind == Kind::kLoop ? 1 : count_of(result_dims(instruction)) / access.evaluations;
      const size_t count = operands.size() / 2;
      for (size_t i = 0; i < count; ++i) need(*operands[count + i], {});
      if (kind == Kind::kLoop) next.copies *= product(reduced_elements);
      for (size_t i = 0; i < count; ++i) {
        need(*operands[i], index, kind == Kind::kScan ? 1 : results * count_of(reduced_elements));
      }
      return;
    }
    case Opcode::kFft: {
      Indices index = at;
      index.back() = pool_.variable(kernel::below(instruction.shape.dims.back()));
      if (is_short_fft(instruction)) next.copies *= instruction.shape.dims.back();
      return need(*operands[0], index);
    }
    case Opcode::kCustomCall:
      for (Instruction* operand : operands) {
        const Dims& dims = operand->shape.dims;
        need(*operand, pool_.variables(dims), count_of(dims) / access.evaluations);
      }
      return;
    case Opcode::kSort:
    case Opcode::kTopK: {
      const Dims& dims = operands[0]->shape.dims;
      const Indices index = pool_.variables(dims);
      for (Instruction* operand : operands)
        need(*operand, index, count_of(dims) / access.evaluations);
      return;
    }
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice: {
      const bool is_update = instruction.opcode == Opcode::kDynamicUpdateSlice;
      for (size_t i = is_update ? 2 : 1; i < operands.size(); ++i)
        need(*operands[i], Indices(operands[i]->shape.rank()));
      return is_update ? need(*operands[1], at)
                       : need(*operands[0], source_index(instruction, at, read_start));
    }
    case Opcode::kScatter: {
      if (writes_all_rows(instruction)) {
        need(*operands[0], at);
        const Dims& dims = update_dims(instruction);
        const Indices index = pool_.variables(dims);
        update_destination(instruction, index, read_start);
        return need(*operands[2], index, count_of(dims) / access.evaluations);
      }
      update_destination(instruction, at, read_start);
      // Only the windows are vectors.
      const double window =
          count_of(pick(operands.back()->shape.dims, instruction.attributes.indexing.window_dims));
      for (size_t i = operands.size() / 2 + 1; i < operands.size(); ++i) {
        need(*operands[i], at, std::max(1.0, kLanes / window));
      }
      return;
    }
    default:
      if (is_elementwise(instruction.opcode) || instruction.opcode == Opcode::kTuple) {
        for (Instruction* operand : operands) visit(*operand, next);
      } else if (!operands.empty()) {
        need(*operands[0], source_index(instruction, at, read_start));
      }
  }
}

}  // namespace jaxe::fusion
