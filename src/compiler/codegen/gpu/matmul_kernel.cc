// Dots and convolutions. A work-group owns a block of the result, and brings the elements for it
// through local memory a few steps of K at a time, so each global load serves a whole side
// of the block.
#include <algorithm>
#include <bit>

#include "compiler/codegen/elemental/elementwise.h"
#include "compiler/codegen/elemental/matmul_view.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/codegen/gpu/xmx.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::Buffer;
using kernel::Space;
using kernel::Variable;

// K steps in local memory at once, or pairs of them for the matrix units.
constexpr int64_t kStagedSteps = 16;

class MatmulEmitter {
 public:
  explicit MatmulEmitter(const FusionContext& context)
      : context_(context), builder_(context.builder), view_(context) {
    // Neighbouring work-items take neighbouring columns, which should be neighbours in the result.
    columns_ = innermost_dim(view_.own_dims(1)) > innermost_dim(view_.own_dims(0)) ? 1 : 0;
    rows_ = 1 - columns_;
    uses_xmx_ = suits_xmx(context) && std::min(view_.extent(0), view_.extent(1)) >= kGroupSide;
    for (const int operand : {0, 1}) {
      const int64_t fitting = static_cast<int64_t>(std::bit_ceil<uint64_t>(view_.extent(operand)));
      sides_[operand] =
          uses_xmx_ ? kMatmulBlockSide : std::clamp(fitting, kGroupSide, kMatmulBlockSide);
    }
  }

  void emit() {
    const Dims blocks{view_.batches(), ceil_div(view_.extent(rows_), sides_[rows_]),
                      ceil_div(view_.extent(columns_), sides_[columns_])};
    context_.parallel_for(product(blocks), [&](const Index& number) {
      const Indices block = delinearize(number, blocks);
      view_.set_batch(block[0]);
      corner_[rows_] = block[1] * sides_[rows_];
      corner_[columns_] = block[2] * sides_[columns_];
      uses_xmx_ ? multiply_on_xmx() : multiply_in_registers();
    });
  }

 private:
  // Steps past the end of K must add nothing.
  Value or_zero(const Index& step, Value value) const {
    return select(within(builder_, step, kernel::below(view_.k_size())).holds, value,
                  like(value, 0));
  }

  // Visits a side of the block by kStagedSteps, with neighbouring work-items along whichever is
  // contiguous in memory.
  void stage(int operand,
             const std::function<void(const Index& position, const Index& step)>& body) const {
    const std::optional<int64_t> along = view_.spacing(operand, true, 2);
    const std::optional<int64_t> across = view_.spacing(operand, false, 2);
    const bool follows_k = along && across ? std::abs(*along) < std::abs(*across) : operand == 0;
    const int64_t side = sides_[operand];
    for_each_in_group(builder_, side * kStagedSteps, [&](const Index& item) {
      follows_k ? body(item / kStagedSteps, item % kStagedSteps) : body(item % side, item / side);
    });
  }

  void emit_epilogue(const Index& row, const Index& column,
                     const std::function<Value()>& sum) const {
    when_below(builder_, corner_[rows_] + row, view_.extent(rows_), [&](const Index& real_row) {
      when_below(builder_, corner_[columns_] + column, view_.extent(columns_),
                 [&](const Index& real_column) {
                   std::array<Index, 2> positions;
                   positions[rows_] = real_row;
                   positions[columns_] = real_column;
                   view_.emit_epilogue(positions, sum(), {});
                 });
    });
  }

  // A work-item has a few rows by a few columns, each a sixteenth of the block apart.
  void multiply_in_registers() const {
    std::array<Buffer, 2> staged;
    std::array<int64_t, 2> pitch{};
    for (const int operand : {0, 1}) {
      pitch[operand] = sides_[operand] + 1;
      staged[operand] =
          builder_.allocate(view_.scalar(), kStagedSteps * pitch[operand], Space::kLocal);
    }
    const int64_t own_rows = sides_[rows_] / kGroupSide;
    const int64_t own_columns = sides_[columns_] / kGroupSide;
    const Index first_row = work_item(builder_) / kGroupSide;
    const Index first_column = work_item(builder_) % kGroupSide;
    std::vector<Variable> sums;
    for (int64_t i = 0; i < own_rows * own_columns; ++i)
      sums.emplace_back(builder_.constant_from_bits(view_.scalar(), 0), 1);

    builder_.loop(ceil_div(view_.k_size(), kStagedSteps), [&](const Index& round) {
      for (const int operand : {0, 1}) {
        stage(operand, [&](const Index& position, const Index& step) {
          const Index k = round * kStagedSteps + step;
          store(staged[operand], step * pitch[operand] + position,
                or_zero(k, view_.wide_element(operand, corner_[operand] + position, k)));
        });
      }
      builder_.barrier();
      builder_.loop(kStagedSteps, [&](const Index& step) {
        std::vector<Value> across;
        for (int64_t j = 0; j < own_columns; ++j)
          across.push_back(load(builder_, staged[columns_],
                                step * pitch[columns_] + first_column + j * kGroupSide));
        for (int64_t i = 0; i < own_rows; ++i) {
          const Value down =
              load(builder_, staged[rows_], step * pitch[rows_] + first_row + i * kGroupSide);
          for (int64_t j = 0; j < own_columns; ++j) {
            const Variable& sum = sums[i * own_columns + j];
            sum.set(multiply_add(down, across[j], sum.get()));
          }
        }
      });
      builder_.barrier();
    });

    // A loop that selects its sum keeps the rest of the fusion from being generated for each.
    builder_.loop(std::ssize(sums), [&](const Index& own) {
      emit_epilogue(first_row + own / own_columns * kGroupSide,
                    first_column + own % own_columns * kGroupSide, [&] {
                      Value chosen = sums[0].get();
                      for (int64_t i = 1; i < std::ssize(sums); ++i)
                        chosen = select(within(builder_, own, {i, i}).holds, sums[i].get(), chosen);
                      return chosen;
                    });
    });
  }

  // A sub-group has 16 rows, by as many columns as it has work-items.
  void multiply_on_xmx() const {
    constexpr int64_t kPitch = kStagedSteps + 1;
    constexpr int64_t kSide = kMatmulBlockSide;
    const int sub_group = context_.target.sub_group_sizes.front();
    const std::array<Buffer, 2> staged{
        builder_.allocate(DType::kU32, kSide * kPitch, Space::kLocal),
        builder_.allocate(DType::kU32, kSide * kPitch, Space::kLocal)};
    const Index column = work_item(builder_) % kSide;
    const Index first_row = work_item(builder_) / kSide * (2 * kUnitRows);
    const Index member = work_item(builder_) % sub_group;
    const Index lane = builder_.lane(kUnitRows);
    const Value nothing = builder_.real(DType::kF32, 0);
    const std::array<Variable, 2> sums{Variable(nothing, kUnitRows), Variable(nothing, kUnitRows)};

    builder_.loop(ceil_div(view_.k_size(), 2 * kStagedSteps), [&](const Index& round) {
      for (const int operand : {0, 1}) {
        stage(operand, [&](const Index& position, const Index& pair) {
          const auto half = [&](int which) {
            const Index k = (round * kStagedSteps + pair) * 2 + which;
            return or_zero(k, convert(view_.element(operand, corner_[operand] + position, k).value,
                                      DType::kU32));
          };
          store(staged[operand], position * kPitch + pair, half(0) | half(1) << 16);
        });
      }
      builder_.barrier();
      for (int64_t pair = 0; pair < kStagedSteps; pair += kUnitK / 2) {
        const Value right =
            as_signed(load(builder_, staged[columns_], column * kPitch + pair + lane));
        for (const int i : {0, 1}) {
          const Index row = first_row + i * kUnitRows + lane;
          Value left =
              load(builder_, staged[rows_], row * kPitch + pair + member / (sub_group / 8));
          if (sub_group == 16)
            left = convert(left >> as_unsigned(evaluate(builder_, member % 2 * 16)), DType::kU16);
          sums[i].set(mma(context_, as_signed(left), right, sums[i].get()));
        }
      }
      builder_.barrier();
    });

    builder_.loop(2 * kUnitRows, [&](const Index& own) {
      emit_epilogue(first_row + own, column, [&] {
        Value chosen = nothing;
        for (int i = 0; i < 2 * kUnitRows; ++i) {
          chosen = select(within(builder_, own, {i, i}).holds,
                          take_lanes(sums[i / kUnitRows].get(), i % kUnitRows), chosen);
        }
        return chosen;
      });
    });
  }

  const FusionContext& context_;
  Builder& builder_;
  MatmulView view_;
  int rows_ = 0;  // operand numbers
  int columns_ = 1;
  bool uses_xmx_ = false;
  std::array<int64_t, 2> sides_{};  // of a block, for each operand
  std::array<Index, 2> corner_;     // of the block being emitted
};

}  // namespace

void emit_matmul(const FusionContext& context) { MatmulEmitter(context).emit(); }

}  // namespace jaxe::codegen::gpu
