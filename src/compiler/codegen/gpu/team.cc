#include "compiler/codegen/gpu/team.h"

#include "compiler/codegen/gpu/grid.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

constexpr int64_t kElementsPerMember = 8;
constexpr int64_t kBytesForReductions = 12 << 10;

// An odd one spreads a row over the banks.
int64_t pitch_of(const Shape& shape) { return shape.dims[0] | 1; }
int64_t room_for(const Shape& shape) { return pitch_of(shape) * shape.dims[1]; }

}  // namespace

Teams::Teams(const FusionContext& context, int64_t tasks, const std::vector<Shape>& shapes)
    : context_(context),
      builder_(context.builder),
      tasks_(tasks),
      shapes_(shapes),
      size_(power_of_two_above(shapes[0].element_count() / kElementsPerMember)) {
  int64_t bytes = 0;
  for (const Shape& shape : shapes) bytes += room_for(shape) * byte_width(shape.dtype);
  const int64_t budget = context.target.local_memory_bytes - kBytesForReductions;
  while (size_ < kGroupSize && kGroupSize / size_ * bytes > budget) size_ *= 2;
  is_local_ = bytes <= budget;
}

void Teams::for_each_task(
    const std::function<void(const Index&, const std::vector<TeamMatrix>&)>& body) {
  const int64_t teams = kGroupSize / size_;
  std::vector<TeamMatrix> matrices;
  for (const Shape& shape : shapes_) {
    const Array array =
        is_local_
            ? Array::allocate(builder_, shape.dtype, teams * room_for(shape), kernel::Space::kLocal)
            : context_.scratch.allocate(builder_, shape.dtype, tasks_ * room_for(shape));
    matrices.push_back({&builder_, array, 0, shape.dims[0], shape.dims[1], pitch_of(shape)});
  }
  context_.parallel_for(ceil_div(tasks_, teams), [&](const Index& group) {
    const Index team = work_item(builder_) / size_;
    task_ = group * teams + team;
    for (TeamMatrix& matrix : matrices)
      matrix.first = (is_local_ ? team : task_) * (matrix.pitch * matrix.columns);
    body(min(builder_, task_, tasks_ - 1), matrices);
    synchronize();
  });
}

void Teams::when_real(const Builder::Body& body) const {
  when_below(builder_, task_, tasks_, [&](const Index&) { body(); });
}

Index Teams::member() const { return work_item(builder_) % size_; }

void Teams::for_each(const Index& begin, int64_t end, const Builder::LoopBody& body) const {
  builder_.loop(0, (end - begin + (size_ - 1)) / size_, ceil_div(end, size_),
                [&](const Index& round) {
                  when_below(builder_, begin + round * size_ + member(), end, body);
                });
}

void Teams::for_each_element(int64_t rows, int64_t columns, const Visitor& body) const {
  for_each(rows * columns, [&](const Index& item) { body(item / columns, item % columns); });
}

void Teams::for_each_beyond(const TeamMatrix& matrix, const Index& row, const Index& column,
                            const Visitor& body) const {
  for_each((column + 1) * matrix.rows, matrix.columns * matrix.rows, [&](const Index& item) {
    builder_.when(evaluate(builder_, item % matrix.rows - row) > 0, 1,
                  [&] { body(item % matrix.rows, item / matrix.rows); });
  });
}

void Teams::synchronize() const {
  builder_.barrier(is_local_ ? kernel::Fence::kLocal : kernel::Fence::kAll);
}

// In a scope, so that all reductions use the same local memory.
Numbers Teams::all_reduce(const Numbers& own, int64_t count, const tile::Combiner& combine) const {
  const kernel::NumberVariables result(own, 1);
  builder_.scope([&] {
    result.set(tile::all_reduce(own, 1, count, usual_sub_group(context_.target), combine));
  });
  return result.get();
}

}  // namespace jaxe::codegen::gpu
