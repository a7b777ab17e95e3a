// Small systems are solved by substitution. Large ones do that with their diagonal blocks, and the
// rest with matmuls. Without a kernel for it, the blocks are inverted beforehand, all at once.
#include "compiler/hlo/panels.h"
#include "compiler/passes/expand/expanders.h"
#include "compiler/passes/linalg/matrices.h"

namespace jaxe::passes {
namespace {

// With fewer right-hand sides than this the work is in reading the matrix, and cutting saves
// little.
constexpr int64_t kFewestColumnsToCut = 16;

Value step_index(Value count, int64_t steps, bool is_forward) {
  return is_forward ? count : static_cast<double>(steps - 1) - count;
}

bool runs_forward(Triangle triangle) { return triangle.is_lower != triangle.is_transposed; }

Value as_applied(Value a, Triangle triangle) {
  return triangle.is_transposed ? Axes().transposed(a) : a;
}

// Each step finishes one row of x, and takes it out of the rows that are still to come.
Value substitute(Value a, Value b, Triangle triangle) {
  const Axes axes = Axes::best_for(b);
  const int64_t size = a.size(1);
  const bool is_forward = runs_forward(triangle);
  const auto step = [&](Value count, const Values& state) -> Values {
    const Value k = step_index(count, size, is_forward);
    const Value x = state[1];
    const Value factors = axes.column_at(state[0], k);
    Value row = axes.row_at(x, k);
    if (!triangle.has_unit_diagonal) row = row / stretch(axes.row_at(factors, k), row);
    const Value is_to_come = compare(is_forward ? Direction::kGt : Direction::kLt, axes.rows(x), k);
    const Value reduced = select(is_to_come, x - stretch(factors, x) * stretch(row, x), x);
    return {state[0], select(compare(Direction::kEq, axes.rows(x), k), stretch(row, x), reduced)};
  };
  const Values initial = {axes.from_batch_first(as_applied(a, triangle)), axes.from_batch_first(b)};
  return axes.to_batch_first(for_loop(size, initial, step)[1]);
}

Value solve_small(Value a, Value b, Triangle triangle, Blocking blocking) {
  if (!blocking.has_panels) return substitute(a, b, triangle);
  if (triangle.has_unit_diagonal)
    a = select(compare(Direction::kEq, Axes().rows(a), Axes().columns(a)), scalar(a, a.dtype(), 1),
               a);
  return panel(runs_forward(triangle) ? hlo::PanelOp::kSolveLower : hlo::PanelOp::kSolveUpper,
               as_applied(a, triangle), b);
}

// The inverses, one above the other. They are made from `a` as it is stored, so that solving with a
// matrix and with its transpose shares them.
Value invert_diagonal_blocks(Value a, Triangle triangle, int64_t width) {
  const int64_t batch = a.size(0);
  const int64_t count = a.size(1) / width;
  const Value corners = iota(a, DType::kS32, {count, 2}, 0) * static_cast<double>(width);
  const Value gathered =
      build(a, Opcode::kGather, {a, corners},
            {.slice_sizes = {batch, width, width}, .indexing = {{0, 2, 3}, {}, {1, 2}, 1}});
  const Value blocks = reshape(gathered, {batch * count, width, width});
  const Value inverses =
      substitute(blocks, identity_like(blocks), {triangle.is_lower, triangle.has_unit_diagonal});
  return reshape(inverses, {batch, count * width, width});
}

// Rows of x that are not known yet are zero, so each step can multiply by all of x. `diagonal` is
// the inverses, or `a` itself where there are panels.
Value solve_by_blocks(Value a, Value diagonal, Value b, Triangle triangle, Blocking blocking) {
  const int64_t steps = a.size(1) / blocking.width;
  const Axes axes;
  const Value inside =
      compare(triangle.is_lower ? Direction::kGt : Direction::kLt, axes.rows(a), axes.columns(a));
  const auto step = [&](Value count, Values state) {
    const Value first =
        step_index(count, steps, runs_forward(triangle)) * static_cast<double>(blocking.width);
    const auto block_of = [&](Value x, int64_t dim) {
      return dynamic_slice_in_dim(x, dim, first, blocking.width);
    };
    const Value factors = as_applied(block_of(state[0], triangle.is_transposed ? 2 : 1), triangle);
    const Value rest = block_of(state[2], 1) - matmul(factors, state[3]);
    const Value block = block_of(state[1], 1);
    const Value solved = blocking.has_panels
                             ? solve_small(block_of(block, 2), rest, triangle, blocking)
                             : matmul(as_applied(block, triangle), rest);
    state[3] = dynamic_update_in_dim(state[3], solved, 1, first);
    return state;
  };
  return for_loop(steps, {zero_unless(inside, a), diagonal, b, filled_like(b, 0)}, step)[3];
}

struct Range {
  int64_t first;
  int64_t limit;
};

// `b` holds only the rows in `range`.
Value solve_range(Value a, Value inverses, Value b, Triangle triangle, Range range,
                  Blocking blocking) {
  const int64_t cut =
      b.size(2) < kFewestColumnsToCut ? 0 : cut_point(b.size(1), a.size(1), blocking);
  if (cut == 0) {
    const Value own = submatrix(a, range.first, range.limit, range.first, range.limit);
    return solve_by_blocks(own,
                           inverses ? slice_in_dim(inverses, 1, range.first, range.limit) : own, b,
                           triangle, blocking);
  }
  const Range top = {range.first, range.first + cut};
  const Range bottom = {top.limit, range.limit};
  const Value coupling = triangle.is_lower
                             ? submatrix(a, bottom.first, bottom.limit, top.first, top.limit)
                             : submatrix(a, top.first, top.limit, bottom.first, bottom.limit);
  const auto rows_of_b = [&](Range part) {
    return slice_in_dim(b, 1, part.first - range.first, part.limit - range.first);
  };
  const bool is_forward = runs_forward(triangle);
  const Range sooner = is_forward ? top : bottom;
  const Range later = is_forward ? bottom : top;
  const Value first = solve_range(a, inverses, rows_of_b(sooner), triangle, sooner, blocking);
  const Value rest = rows_of_b(later) - matmul(as_applied(coupling, triangle), first);
  const Value second = solve_range(a, inverses, rest, triangle, later, blocking);
  return concatenate(is_forward ? Values{first, second} : Values{second, first}, 1);
}

}  // namespace

Value solve_triangular(Value a, Value b, Triangle triangle, Blocking blocking) {
  const int64_t size = a.size(1);
  if (size <= blocking.width) return solve_small(a, b, triangle, blocking);
  const Value padded = pad_to_whole_blocks(a, blocking);
  const int64_t whole = padded.size(1);
  const Value inverses =
      blocking.has_panels ? Value() : invert_diagonal_blocks(padded, triangle, blocking.width);
  const Value x = solve_range(padded, inverses, pad_in_dim(b, 1, 0, whole - size), triangle,
                              {0, whole}, blocking);
  return slice_in_dim(x, 1, 0, size);
}

Value expand_triangular_solve(Instruction& instruction, const Target& target) {
  const hlo::TriangularOptions& options = instruction.attributes.triangular;
  Value a = as_matrices(operand_of(instruction, 0));
  const Value b = as_matrices(operand_of(instruction, 1));
  if (options.transposition == hlo::Transposition::kAdjoint) a = conjugate(a);
  // x a = b is the transpose of a system with the matrix on the left.
  const auto to_left = [&](Value x) { return options.left_side ? x : Axes().transposed(x); };
  const bool is_transposed =
      (options.transposition != hlo::Transposition::kNone) == options.left_side;
  const Value x =
      solve_triangular(a, to_left(b), {options.lower, options.unit_diagonal, is_transposed},
                       Blocking::of(target, a.dtype()));
  return from_matrices(to_left(x), instruction.shape);
}

}  // namespace jaxe::passes
