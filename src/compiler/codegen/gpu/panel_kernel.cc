// The ops of hlo/panels.h, a column at a time. Each step finishes one, and takes it out of those to
// its right.
#include <algorithm>

#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/codegen/gpu/team.h"
#include "compiler/hlo/panels.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using hlo::Opcode;
using hlo::PanelOp;
using kernel::below;
using kernel::NumberVariables;
using Matrices = std::vector<TeamMatrix>;

constexpr int64_t kRightHandSides = 32;  // of a team

Number operator+(const Number& a, const Number& b) { return elementwise(Opcode::kAdd, {a, b}); }
Number operator-(const Number& a, const Number& b) {
  return elementwise(Opcode::kSubtract, {a, b});
}
Number operator*(const Number& a, const Number& b) {
  return elementwise(Opcode::kMultiply, {a, b});
}
Number operator/(const Number& a, const Number& b) { return elementwise(Opcode::kDivide, {a, b}); }

Number real(Value value) { return {value.scalar(), value}; }
Number conjugate(Number a) {
  if (is_complex(a.dtype)) a.imaginary = -a.imaginary;
  return a;
}
Number divided(const Number& a, Value by) {
  return map_parts(a, [&](Value part) { return part / by; });
}
Value absolute(Value a) { return kernel::call("fabs", {a}); }
Value square_root(Value a) { return kernel::call("sqrt", {a}); }
// What LAPACK compares when it chooses a pivot.
Value sum_of_parts(const Number& a) {
  return is_complex(a.dtype) ? absolute(a.value) + absolute(a.imaginary) : absolute(a.value);
}

class PanelEmitter {
 public:
  explicit PanelEmitter(const FusionContext& context)
      : context_(context),
        builder_(context.builder),
        dtype_(context.outputs[0].dtype),
        batch_(context.box.dims[0]),
        rows_(context.box.dims[1]),
        columns_(context.box.dims[2]),
        steps_(std::min(rows_, columns_)) {}

  // Each team factors the diagonal block for itself, above a square of the other rows.
  void cholesky() const {
    const int64_t width = columns_;
    const int64_t squares = rows_ / width;
    const int64_t own = squares > 1 ? width : 0;
    Teams teams(context_, batch_ * squares, {Shape::array(dtype_, {own + width, width})});
    teams.for_each_task([&](const Index& task, const Matrices& matrices) {
      const TeamMatrix& x = matrices[0];
      const Index first = first_row();
      const Index start = task % squares * width;
      teams.for_each_element(x.rows, width, [&](const Index& row, const Index& column) {
        const Index source = select(within(builder_, row, below(width)).holds, first + row,
                                    start + row - own, below(rows_));
        x.set(row, column, operand(0, task / squares, source, column));
      });
      teams.synchronize();
      builder_.loop(width, [&](const Index& k) {
        const Value root = square_root(x.at(k, k).value);
        teams.for_each(k + 1, x.rows,
                       [&](const Index& row) { x.set(row, k, divided(x.at(row, k), root)); });
        teams.synchronize();
        teams.for_each_beyond(x, k, k, [&](const Index& row, const Index& column) {
          x.set(row, column, x.at(row, column) - x.at(row, k) * conjugate(x.at(column, k)));
        });
        teams.synchronize();
      });
      write(teams, task * width, width, [&](const Index& row, const Index& column) {
        const Value depth = evaluate(builder_, start + row - first - column);
        const Number lower = select(evaluate(builder_, start - first) > 0, x.at(own + row, column),
                                    x.at(row, column));
        const Number diagonal = convert(real(square_root(x.at(column, column).value)), dtype_);
        return select(depth > 0, lower, select(depth == 0, diagonal, zero(builder_, dtype_)));
      });
    });
  }

  // The triangle and some right-hand sides lie side by side. An upper one is turned round.
  void solve(bool is_lower) const {
    const int64_t width = std::min(columns_, kRightHandSides);
    const int64_t shares = ceil_div(columns_, width);
    const auto turned = [&](const Index& i) { return is_lower ? i : rows_ - 1 - i; };
    Teams teams(context_, batch_ * shares,
                {Shape::array(dtype_, {rows_, width}), Shape::array(dtype_, {rows_, rows_})});
    teams.for_each_task([&](const Index& task, const Matrices& matrices) {
      const TeamMatrix& x = matrices[0];
      const TeamMatrix& a = matrices[1];
      const Index start = task % shares * width;
      teams.for_each_element(rows_, rows_, [&](const Index& row, const Index& column) {
        a.set(turned(row), turned(column), operand(0, task / shares, row, column));
      });
      teams.for_each_element(rows_, width, [&](const Index& row, const Index& column) {
        x.set(turned(row), column,
              operand(1, task / shares, row, assume(start + column, below(columns_))));
      });
      teams.synchronize();
      builder_.loop(rows_, [&](const Index& k) {
        teams.for_each(
            width, [&](const Index& column) { x.set(k, column, x.at(k, column) / a.at(k, k)); });
        teams.synchronize();
        teams.for_each_beyond(x, k, -1, [&](const Index& row, const Index& column) {
          x.set(row, column, x.at(row, column) - a.at(row, k) * x.at(k, column));
        });
        teams.synchronize();
      });
      teams.when_real([&] {
        teams.for_each_element(rows_, width, [&](const Index& row, const Index& column) {
          when_below(builder_, start + column, columns_, [&](const Index& place) {
            context_.outputs[0].store((task / shares * rows_ + row) * columns_ + place,
                                      x.at(turned(row), column));
          });
        });
      });
    });
  }

  void lu() const {
    Teams teams(context_, batch_,
                {Shape::array(dtype_, {rows_, columns_}), Shape::array(DType::kS32, {rows_, 1})});
    teams.for_each_task([&](const Index& task, const Matrices& matrices) {
      const TeamMatrix& x = matrices[0];
      const TeamMatrix& origins = matrices[1];
      teams.for_each(rows_, [&](const Index& row) { origins.set(row, 0, number_of(row)); });
      for_each_step(teams, task, x, [&](const Index& k, const Index& top) {
        const Index pivot = choose_pivot(teams, x, k, top);
        teams.synchronize();
        for (const TeamMatrix& each : matrices) {
          teams.for_each(each.columns, [&](const Index& column) {
            const Number upper = each.at(top, column);
            each.set(top, column, each.at(pivot, column));
            each.set(pivot, column, upper);
          });
        }
        write_step(teams, task, k, number_of(pivot));
        teams.synchronize();
        const Number divisor = x.at(top, k);
        teams.for_each(top + 1, rows_, [&](const Index& row) {
          const Number entry = x.at(row, k);
          x.set(row, k, select(sum_of_parts(divisor) == 0, entry, entry / divisor));
        });
        teams.synchronize();
        teams.for_each_beyond(x, top, k, [&](const Index& row, const Index& column) {
          x.set(row, column, x.at(row, column) - x.at(row, k) * x.at(top, column));
        });
      });
      teams.when_real([&] {
        teams.for_each(rows_, [&](const Index& row) {
          context_.outputs[2].store(task * rows_ + row, origins.at(row));
        });
      });
    });
  }

  void qr() const {
    Teams teams(context_, batch_, {Shape::array(dtype_, {rows_, columns_})});
    teams.for_each_task([&](const Index& task, const Matrices& matrices) {
      for_each_step(teams, task, matrices[0], [&](const Index& k, const Index& top) {
        const Number tau = make_reflector(teams, matrices[0], k, top);
        write_step(teams, task, k, tau);
        teams.synchronize();
        reflect(teams, matrices[0], k, top, conjugate(tau));
      });
    });
  }

 private:
  Number operand(size_t number, const Index& matrix, const Index& row, const Index& column) const {
    return context_.values.at(*context_.hero().operand(number), {matrix, row, column});
  }
  Index first_row() const {
    return context_.values.start_reader()(*context_.hero().operand(1), {}, rows_ - steps_);
  }
  Number number_of(const Index& row) const {
    return {DType::kS32, convert(evaluate(builder_, row), DType::kS32)};
  }

  // Some rows of the first result, counted through the whole batch.
  void write(const Teams& teams, const Index& start, int64_t rows,
             const std::function<Number(const Index&, const Index&)>& entry) const {
    teams.when_real([&] {
      teams.for_each_element(rows, columns_, [&](const Index& row, const Index& column) {
        context_.outputs[0].store((start + row) * columns_ + column, entry(row, column));
      });
    });
  }

  void write_step(const Teams& teams, const Index& task, const Index& k,
                  const Number& number) const {
    teams.when_real([&] {
      teams.for_each(1,
                     [&](const Index&) { context_.outputs[1].store(task * steps_ + k, number); });
    });
  }

  // Takes the whole panel in and out. A step is given its column, and that column's diagonal row.
  void for_each_step(const Teams& teams, const Index& task, const TeamMatrix& x,
                     const Teams::Visitor& step) const {
    teams.for_each_element(rows_, columns_, [&](const Index& row, const Index& column) {
      x.set(row, column, operand(0, task, row, column));
    });
    teams.synchronize();
    const Index first = first_row();
    builder_.loop(steps_, [&](const Index& k) {
      step(k, first + k);
      teams.synchronize();
    });
    write(teams, task * rows_, rows_,
          [&](const Index& row, const Index& column) { return x.at(row, column); });
  }

  // Over the rows from `begin` on.
  Numbers reduce_rows(const Teams& teams, const Index& begin, const Numbers& neutral,
                      const std::function<Numbers(const Index&)>& term,
                      const tile::Combiner& combine) const {
    const NumberVariables total(neutral, 1);
    teams.for_each(begin, rows_,
                   [&](const Index& row) { total.set(combine(total.get(), term(row))); });
    return teams.all_reduce(total.get(), teams.size(), combine);
  }

  // The first of the largest. A NaN is never chosen over the row that is there.
  Index choose_pivot(const Teams& teams, const TeamMatrix& x, const Index& k,
                     const Index& top) const {
    const Numbers best = reduce_rows(
        teams, top, {real(builder_.real(component_type(dtype_), -1)), number_of(top)},
        [&](const Index& row) {
          return Numbers{real(sum_of_parts(x.at(row, k))), number_of(row)};
        },
        [](const Numbers& a, const Numbers& b) {
          return select(
              (b[0].value > a[0].value) | ((b[0].value == a[0].value) & (b[1].value < a[1].value)),
              b, a);
        });
    return builder_.index_of(best[1].value, below(rows_));
  }

  // Leaves the reflector below the diagonal, and returns its scale. Squares are taken of scaled
  // values, which can neither overflow nor all vanish.
  Number make_reflector(const Teams& teams, const TeamMatrix& x, const Index& k,
                        const Index& top) const {
    const Number nothing = zero(builder_, component_type(dtype_));
    const auto over_tail = [&](Opcode op, const std::function<Value(const Number&)>& term) {
      return reduce_rows(
          teams, top + 1, {nothing},
          [&](const Index& row) { return Numbers{real(term(x.at(row, k)))}; },
          [&](const Numbers& a, const Numbers& b) {
            return Numbers{elementwise(op, {a[0], b[0]})};
          })[0];
    };
    const auto largest_part = [](const Number& a) {
      const Number first = real(absolute(a.value));
      if (!is_complex(a.dtype)) return first.value;
      return elementwise(Opcode::kMaximum, {first, real(absolute(a.imaginary))}).value;
    };
    const Number alpha = x.at(top, k);
    const Number tail_size = over_tail(Opcode::kMaximum, largest_part);
    const Value unit = elementwise(Opcode::kMaximum, {tail_size, real(largest_part(alpha))}).value;
    const auto scaled_square = [&](const Number& a) {
      return (divided(a, unit) * conjugate(divided(a, unit))).value;
    };
    const Value norm =
        unit * square_root(over_tail(Opcode::kAdd, scaled_square).value + scaled_square(alpha));
    const Value beta = select(alpha.value < 0, norm, -norm);
    const Number diagonal = convert(real(beta), dtype_);
    Value is_needed = tail_size.value != 0;
    if (is_complex(dtype_)) is_needed = is_needed | (alpha.imaginary != 0);
    teams.synchronize();
    builder_.when(is_needed, 1, [&] {
      teams.for_each(top, rows_, [&](const Index& row) {
        x.set(row, k,
              select(evaluate(builder_, row - top) == 0, diagonal,
                     x.at(row, k) / (alpha - diagonal)));
      });
    });
    return select(is_needed, divided(diagonal - alpha, beta), zero(builder_, dtype_));
  }

  // A few neighbours take each column to the right.
  void reflect(const Teams& teams, const TeamMatrix& x, const Index& k, const Index& top,
               const Number& scale) const {
    const int64_t at_once =
        std::min(power_of_two_above(columns_), std::max<int64_t>(teams.size() / kGroupSide, 1));
    const int64_t neighbours = teams.size() / at_once;
    const Number one = convert(real(builder_.real(component_type(dtype_), 1)), dtype_);
    builder_.loop(
        (k + 1) / at_once, ceil_div(columns_, at_once), ceil_div(columns_, at_once),
        [&](const Index& round) {
          const Index place = round * at_once + teams.member() / neighbours;
          const auto for_each_row =
              [&](const std::function<void(const Index&, const Index&, const Number&)>& body) {
                builder_.when(evaluate(builder_, place - k) > 0, 1, [&] {
                  when_below(builder_, place, columns_, [&](const Index& column) {
                    const int64_t turns = ceil_div(rows_, neighbours);
                    builder_.loop(
                        0, (rows_ - top + (neighbours - 1)) / neighbours, turns,
                        [&](const Index& turn) {
                          const Index depth = turn * neighbours + teams.member() % neighbours;
                          when_below(builder_, top + depth, rows_, [&](const Index& row) {
                            body(row, column,
                                 select(evaluate(builder_, depth) == 0, one, x.at(row, k)));
                          });
                        });
                  });
                });
              };
          const NumberVariables own({zero(builder_, dtype_)}, 1);
          for_each_row([&](const Index& row, const Index& column, const Number& v) {
            own.set({own.get()[0] + conjugate(v) * x.at(row, column)});
          });
          const Number overlap = teams.all_reduce(
              own.get(), neighbours,
              [](const Numbers& a, const Numbers& b) { return Numbers{a[0] + b[0]}; })[0];
          for_each_row([&](const Index& row, const Index& column, const Number& v) {
            x.set(row, column, x.at(row, column) - v * (scale * overlap));
          });
        });
  }

  const FusionContext& context_;
  Builder& builder_;
  const DType dtype_;
  // Of the first result.
  const int64_t batch_;
  const int64_t rows_;
  const int64_t columns_;
  const int64_t steps_;
};

}  // namespace

void emit_panel(const FusionContext& context) {
  const PanelEmitter emitter(context);
  switch (const PanelOp op = panel_op(context.hero()).value()) {
    case PanelOp::kCholesky:
      return emitter.cholesky();
    case PanelOp::kLu:
      return emitter.lu();
    case PanelOp::kQr:
      return emitter.qr();
    default:
      return emitter.solve(op == PanelOp::kSolveLower);
  }
}

}  // namespace jaxe::codegen::gpu
