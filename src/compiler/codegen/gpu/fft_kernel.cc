// FFTs. A work-item does a short one in its registers. A work-group takes longer lines through all
// their stages in local memory, in Stockham's order, which leaves the outputs where they belong.
#include <algorithm>

#include "base/root_of_unity.h"
#include "compiler/codegen/elemental/butterfly.h"
#include "compiler/codegen/gpu/grid.h"
#include "compiler/codegen/gpu/kernels.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/short_fft.h"
#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::gpu {
namespace {

using kernel::below;

constexpr int64_t kMaxPointsAtAnyWidth = 8;
constexpr int64_t kUsualRadix = 8;
constexpr int64_t kUsualPointsInGroup = 8 * kGroupSize;
constexpr int64_t kBanks = 16;

// The narrowest sub-group leaves each work-item the most registers.
void spare_registers(const FusionContext& context) {
  const std::vector<int>& widths = context.target.sub_group_sizes;
  if (!widths.empty()) context.builder.require_sub_group(widths.front());
}

int64_t next_radix(int64_t rest) {
  for (int64_t radix = kUsualRadix; radix > 1; --radix) {
    if (rest % radix == 0) return radix;
  }
  int64_t prime = kUsualRadix;
  while (rest % prime != 0) ++prime;
  return prime;
}

Number times(const Number& a, const Number& b) {
  return {a.dtype, multiply_add(a.value, b.value, -(a.imaginary * b.imaginary)),
          multiply_add(a.value, b.imaginary, a.imaginary * b.value)};
}

class LocalFftEmitter {
 public:
  explicit LocalFftEmitter(const FusionContext& context)
      : context_(context),
        builder_(context.builder),
        fft_(context.hero()),
        box_(transforms_in(context)),
        length_(fft_.shape.dims.back()),
        sign_(fft_.attributes.fft_type == FftType::kInverse ? 1 : -1) {
    const Indices index = builder_.indices().variables(context.box.dims);
    const auto source = context.values.largest_source(
        *fft_.operand(0), index,
        [](const hlo::Instruction&, const Indices&, int64_t) { return Index(0); });
    reads_across_ = source && stride_along(source->position, index.back()) > 1;
    writes_across_ = stride_along(context.result_position(index), index.back()) > 1;
    const int64_t wanted =
        std::max(kUsualPointsInGroup / length_, reads_across_ || writes_across_ ? kGroupSide : 1);
    lines_ =
        std::min({wanted, hlo::longest_local_fft(fft_.shape.dtype) / length_, product(box_.dims)});
  }

  void emit() {
    spare_registers(context_);
    roots_ = context_.scratch.constant(builder_, fft_.shape.dtype, table_of_roots());
    points_ = Array::allocate(builder_, fft_.shape.dtype, round_up(lines_ * length_, kBanks),
                              kernel::Space::kLocal);
    context_.parallel_for(ceil_div(product(box_.dims), lines_), [&](const Index& group) {
      for_each_point(reads_across_, [&](const Index& line, const Index& point) {
        points_.store(slot(line, point),
                      context_.values.at(*fft_.operand(0), index_at(group * lines_ + line, point)));
      });
      for (int64_t done = 1; done < length_; done *= next_radix(length_ / done))
        emit_stage(done, next_radix(length_ / done));
      for_each_point(writes_across_, [&](const Index& line, const Index& point) {
        when_below(builder_, group * lines_ + line, product(box_.dims), [&](const Index& real) {
          const Number output =
              map_parts(points_.load(builder_, slot(line, point)), [&](Value part) {
                return sign_ == 1 ? part * (1 / static_cast<double>(length_)) : part;
              });
          context_.emit_epilogue({index_at(real, point)}, {{output}}, {});
        });
      });
    });
  }

 private:
  std::string table_of_roots() const {
    const DType part = component_type(fft_.shape.dtype);
    std::string bytes;
    for (int64_t i = 0; i < length_; ++i) {
      const std::complex<double> root = root_of_unity(sign_ * i, length_);
      for (const double real : {root.real(), root.imag()})
        hlo::append_bits(bytes, part, hlo::encode_float(part, real));
    }
    return bytes;
  }

  Indices index_at(const Index& line, const Index& point) const {
    Indices index = index_in(box_, line);
    index.back() = point;
    return index;
  }

  // The line and the place in it of an item, where neighbours have neighbouring lines or places.
  std::pair<Index, Index> split(const Index& item, int64_t places, bool is_across) const {
    if (is_across) return {item % lines_, item / lines_};
    return {item / places, item % places};
  }

  // Each row of banks is rotated, so that strides of powers of two spread over them.
  Index slot(const Index& line, const Index& point) const {
    const Index plain = reads_across_ ? point * lines_ + line : line * length_ + point;
    const Index row = plain / kBanks;
    return row * kBanks + (plain + row + row / kBanks) % kBanks;
  }

  void for_each_point(bool is_across,
                      const std::function<void(const Index&, const Index&)>& body) const {
    for_each_in_group(builder_, lines_ * length_, [&](const Index& item) {
      const auto [line, point] = split(item, length_, is_across);
      body(line, point);
    });
    builder_.barrier();
  }

  // Joins transforms of `done` points, `radix` at a time. All are read before any is written.
  void emit_stage(int64_t done, int64_t radix) const {
    const int64_t in_line = length_ / radix;
    const int64_t count = lines_ * in_line;
    std::vector<Numbers> outputs;
    for (int64_t first = 0; first < count; first += kGroupSize) {
      const Index item = min(builder_, work_item(builder_) + first, count - 1);
      const std::pair<Index, Index> at = split(item, in_line, reads_across_);
      outputs.push_back(butterfly(radix, sign_, [&](int64_t i) {
        const Number input = points_.load(builder_, slot(at.first, at.second + i * in_line));
        if (i == 0 || done == 1) return input;
        return times(input, roots_.read(builder_, at.second % done * (i * in_line / done)));
      }));
    }
    builder_.barrier();
    for (int64_t first = 0; first < count; first += kGroupSize) {
      when_below(builder_, work_item(builder_) + first, count, [&](const Index& item) {
        const auto [line, place] = split(item, in_line, reads_across_);
        for (int64_t i = 0; i < radix; ++i) {
          points_.store(slot(line, (place / done * radix + i) * done + place % done),
                        outputs[first / kGroupSize][i]);
        }
      });
    }
    builder_.barrier();
  }

  const FusionContext& context_;
  Builder& builder_;
  const hlo::Instruction& fft_;
  const Box box_;
  const int64_t length_;
  const int sign_;
  bool reads_across_;  // neighbours in memory belong to neighbouring lines
  bool writes_across_;
  int64_t lines_;  // of a work-group
  Array roots_;
  Array points_;
};

}  // namespace

void emit_fft(const FusionContext& context) {
  if (!is_short_fft(context.hero())) return LocalFftEmitter(context).emit();
  if (context.box.dims.back() > kMaxPointsAtAnyWidth) spare_registers(context);
  const Box box = transforms_in(context);
  for_each_item(context, product(box.dims),
                [&](const Index& item) { compute_butterfly(context, index_in(box, item), {}); });
}

}  // namespace jaxe::codegen::gpu
