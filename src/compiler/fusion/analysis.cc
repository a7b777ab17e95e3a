#include "compiler/fusion/analysis.h"

#include <algorithm>
#include <numeric>

#include "compiler/fusion/canonical_forms.h"
#include "compiler/fusion/contraction.h"
#include "compiler/fusion/indexing.h"
#include "compiler/fusion/tracer.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;

// Cutting a matrix into rows makes the matmul pack its other operand again for each block. That
// pays only for matrices far larger than the caches, such as the scores of a long attention.
constexpr int64_t kMinCutMatrixBytes = 16 << 20;
constexpr int64_t kMinRowsInBlock = 32;
// Fewer would use only a part of each cache line of a transposed input.
constexpr int64_t kMinTransposedRows = 16;

int64_t aligned_blocks(const Dims& dims, const Index& position, const Dims& other_dims,
                       const Index& other_position) {
  const int64_t count = product(dims);
  const int64_t other_count = product(other_dims);
  int64_t best = 1;
  for (const Dims* side : {&dims, &other_dims}) {
    int64_t leading = 1;
    for (const int64_t size : *side) {
      leading *= size;
      const int64_t blocks = std::gcd(leading, std::gcd(count, other_count));
      if (blocks > best && position / (count / blocks) == other_position / (other_count / blocks))
        best = blocks;
    }
  }
  return best;
}

void note_transposed_dims(const Dims& dims, const Access& written, const Access& read,
                          Dims& found) {
  const int64_t innermost = innermost_dim(dims);
  if (innermost < 0 || stride_along(read.position, written.index[innermost]) < kMinTransposedRows)
    return;
  for (int64_t dim = 0; dim < innermost; ++dim) {
    if (stride_along(read.position, written.index[dim]) == 1) found.push_back(dim);
  }
}

bool is_tuple_of_like_arrays(const Instruction& root) {
  return root.opcode == hlo::Opcode::kTuple && !root.operands().empty() &&
         std::ranges::all_of(root.shape.elements, [&](const Shape& each) {
           return each.is_array() && each.dims == result_dims(root);
         });
}

bool adopt_hero(FusionAnalysis& analysis, const Instruction& hero,
                const std::vector<Access>& accesses) {
  const bool is_root = &hero == analysis.computation->root();
  const bool fits = is_root || (analysis.kind == Kind::kLoop && takes_epilogue(hero) &&
                                accesses.size() == 1 && accesses[0].one_to_one);
  analysis.hero = &hero;
  analysis.kind = kind_of(hero);
  return fits;
}

bool updates_safely(const FusionAnalysis& analysis,
                    const std::vector<std::vector<Access>>& accesses) {
  const std::vector<Instruction*>& operands = analysis.hero->operands();
  for (size_t i = 0; i < in_place_count(*analysis.hero); ++i) {
    const Instruction& target = *operands[i];
    if (target.opcode != hlo::Opcode::kParameter ||
        std::count(operands.begin(), operands.end(), &target) > 1) {
      return false;
    }
    const bool is_safe = analysis.kind == Kind::kUpdate
                             ? analysis.inputs[target.attributes.index].is_read_in_step
                             : accesses[target.id()].empty();
    if (!is_safe) return false;
  }
  return true;
}

}  // namespace

std::optional<FusionAnalysis> analyze_fusion(const hlo::Computation& computation) {
  const Instruction& root = *computation.root();
  const bool has_several_outputs = is_tuple_of_like_arrays(root);
  if (kind_of(root) == Kind::kNotFusible && !has_several_outputs) return std::nullopt;
  FusionAnalysis analysis{&computation, &root};
  analysis.inputs.resize(computation.parameters().size());
  Tracer tracer;
  const Access written = tracer.start(root);
  const auto blocks_with = [&](const Instruction& instruction, const Access& access) {
    return aligned_blocks(result_dims(root), written.position, result_dims(instruction),
                          access.position);
  };

  std::vector<std::vector<Access>> accesses(computation.id_bound());
  accesses[root.id()] = {written};
  const Tracer::Visitor record = [&](Instruction& operand, Access access) {
    add_access(accesses[operand.id()], std::move(access));
  };
  int64_t size = 0;
  const std::vector<Instruction*> order = computation.post_order();
  for (auto next = order.rbegin(); next != order.rend(); ++next) {
    const Instruction& instruction = **next;
    const std::vector<Access>& needs = accesses[instruction.id()];
    if (instruction.opcode == hlo::Opcode::kParameter) {
      if (!instruction.shape.is_array()) return std::nullopt;
      FusionAnalysis::Input& input = analysis.inputs[instruction.attributes.index];
      for (const Access& access : needs) {
        input.aligned_blocks = std::gcd(input.aligned_blocks, blocks_with(instruction, access));
        input.is_read_in_step &= access.position == written.position;
        note_transposed_dims(result_dims(root), written, access, analysis.transposed_dims);
      }
      continue;
    }
    const Kind kind =
        &instruction == &root && has_several_outputs ? Kind::kLoop : kind_of(instruction);
    if (kind == Kind::kNotFusible || !is_canonical(instruction)) return std::nullopt;
    if (kind != Kind::kLoop && !adopt_hero(analysis, instruction, needs)) return std::nullopt;
    for (const Access& access : needs) {
      size += access.copies;
      if (size > 64 * kLargestFusion) return std::nullopt;
      tracer.trace(instruction, access, record);
    }
  }
  if (!updates_safely(analysis, accesses)) return std::nullopt;

  analysis.space = analysis.kind == Kind::kMatmul ? Contraction(*analysis.hero).space()
                                                  : result_dims(*analysis.hero);
  analysis.aligned_blocks = blocks_with(*analysis.hero, accesses[analysis.hero->id()][0]);
  return analysis;
}

std::optional<Dims> block_grid(const Dims& dims, int64_t blocks) {
  Dims grid;
  for (const int64_t size : dims) {
    if (blocks % size != 0 && size % blocks != 0) return std::nullopt;
    grid.push_back(std::min(blocks, size));
    blocks /= grid.back();
  }
  return blocks == 1 ? std::optional(grid) : std::nullopt;
}

Dims block_dims(Dims dims, const Dims& grid, int64_t length) {
  for (size_t dim = 0; dim < dims.size(); ++dim) dims[dim] /= grid[dim];
  if (length > 1) dims[innermost_dim(grid)] *= length;
  return dims;
}

bool FusionAnalysis::splits_into(const Blocking& blocking) const {
  const int64_t blocks = blocking.pieces;
  const std::optional<Dims> grid = block_grid(space, blocks);
  if (!grid || aligned_blocks % blocks != 0 || kind > Kind::kScan) return false;
  const Dims box = block_dims(space, *grid, blocking.length);
  if (kind == Kind::kScan) return (*grid)[as_scan(*hero)->dim] == 1;
  if (kind == Kind::kMatmul) {
    const Contraction contraction(*hero);
    using enum Contraction::Role;
    if (contraction.extent(kBatch, space) % blocks == 0) return true;
    int64_t largest = hero->shape.byte_size();
    for (const Instruction* operand : hero->operands())
      largest = std::max(largest, operand->shape.byte_size());
    const auto keeps_enough = [&](Contraction::Role role) {
      return contraction.extent(role, box) >=
             std::min(contraction.extent(role, space), kMinRowsInBlock);
    };
    return largest >= kMinCutMatrixBytes && keeps_enough(kLeft) && keeps_enough(kRight);
  }
  return kind != Kind::kLoop || std::ranges::all_of(transposed_dims, [&](int64_t dim) {
           return box[dim] >= std::min(space[dim], kMinTransposedRows);
         });
}

}  // namespace jaxe::fusion
