#include "runtime/routines/fft_stage.h"

#include <algorithm>

#include "base/root_of_unity.h"
#include "runtime/routines/fft.h"

namespace jaxe::runtime::routines {
namespace {

// Beyond this a convolution takes fewer operations than the sums of the definition.
constexpr int64_t kLargestDirectPrime = 131;

// The largest come first, where a real input has no imaginary parts yet.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (const int64_t power : {8, 4, 2}) {
    for (; length % power == 0 && (power < 8 || length % 32 != 16); length /= power)
      radices.push_back(power);
  }
  for (int64_t factor = 3; length > 1; factor += 2) {
    for (; length % factor == 0; length /= factor) radices.push_back(factor);
  }
  std::ranges::sort(radices, std::greater());
  return radices;
}

template <typename T>
std::vector<T> roots_of(int64_t radix) {
  std::vector<T> roots;
  for (int64_t first = 1; first <= radix / 2; first += kOutputsTogether) {
    for (int64_t j = 1; j <= radix / 2; ++j) {
      for (int64_t k = first; k < first + kOutputsTogether; ++k) {
        const std::complex<T> root(root_of_unity(-j * k, radix));
        roots.insert(roots.end(), {root.real(), root.imag()});
      }
    }
  }
  return roots;
}

template <typename T>
FftTables<T> make_tables(int64_t length) {
  FftTables<T> tables{.length = length, .slots = {0}};
  int64_t span = 1;
  for (const int64_t radix : radices_of(length)) {
    FftPass<T> pass{.radix = radix, .span = span};
    for (int64_t k = 0; k < span; ++k) {
      for (int64_t j = 1; j < radix; ++j)
        pass.twiddles.emplace_back(root_of_unity(-j * k, radix * span));
    }
    if (radix > kLargestDirectPrime) {
      pass.chirp = make_chirp<T>(radix, false);
      pass.convolution =
          std::make_unique<FftTables<T>>(make_tables<T>(std::ssize(pass.chirp.spectrum)));
      tables.scratch_points = std::max(tables.scratch_points, 2 * pass.convolution->length);
    } else if (radix % 2 == 1) {
      pass.roots = roots_of<T>(radix);
    }
    std::vector<int32_t> slots;
    for (const int32_t slot : tables.slots) {
      for (int64_t j = 0; j < radix; ++j) slots.push_back(static_cast<int32_t>(j * span + slot));
    }
    tables.slots = std::move(slots);
    tables.passes.push_back(std::move(pass));
    span *= radix;
  }
  return tables;
}

// A complex transform takes its input backwards to become the inverse.
template <typename T>
std::vector<int32_t> places_for(const FftStage<T>& stage) {
  const int64_t length = stage.tables.length;
  std::vector<int32_t> places;
  for (int64_t j = 0; j < stage.input.points; ++j) {
    const int64_t slot =
        stage.type == FftType::kRealInverse
            ? length + j
            : stage.tables.slots[stage.type == FftType::kInverse ? (length - j) % length : j];
    for (int part = 0; part < stage.input.width; ++part)
      places.push_back(static_cast<int32_t>(2 * slot + part));
  }
  return places;
}

Turns turns_of(int64_t whole, int sign) {
  constexpr int64_t kFine = Turns::kFine;
  Turns turns;
  for (int64_t power = 0; power < whole; power += kFine)
    turns.coarse.push_back(root_of_unity(sign * power, whole));
  for (int64_t power = 0; power < std::min(kFine, whole); ++power)
    turns.fine.push_back(root_of_unity(sign * power, whole));
  return turns;
}

}  // namespace

template <typename T>
FftStage<T> make_fft_stage(FftType type, int64_t outer, int64_t length, int64_t middle,
                           int64_t inner) {
  FftStage<T> stage{type, outer, middle, inner, make_tables<T>(length)};
  const int64_t inputs = input_count(type, length);
  const int64_t outputs = output_count(type, length);
  stage.input = {input_width(type), inputs, middle * inner, inputs * middle * inner, inner};
  stage.output = {output_width(type), outputs, inner, outputs * middle * inner, outputs * inner};
  stage.places = places_for(stage);
  if (is_inverse(type)) stage.factor = 1 / static_cast<T>(length);
  if (middle > 1) stage.turns = turns_of(length * middle, is_inverse(type) ? 1 : -1);
  return stage;
}

template FftStage<float> make_fft_stage(FftType, int64_t, int64_t, int64_t, int64_t);
template FftStage<double> make_fft_stage(FftType, int64_t, int64_t, int64_t, int64_t);

}  // namespace jaxe::runtime::routines
