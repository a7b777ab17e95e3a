#include "runtime/routines/fft.h"

#include <gtest/gtest.h>

#include <random>

#include "base/root_of_unity.h"

namespace jaxe::runtime::routines {
namespace {

using Exact = std::complex<double>;

// The error at some of the outputs, from the definition, in epsilons of a typical output.
template <typename T>
double error_of(const FftProblem& problem, InstructionSet set) {
  const auto [type, outer, length, inner] = problem;
  const int64_t inputs = input_count(type, length);
  const int64_t outputs = output_count(type, length);
  std::mt19937 random(length);
  std::vector<T> input(outer * inputs * inner * input_width(type));
  for (T& number : input) number = std::uniform_real_distribution<T>(-1, 1)(random);
  std::vector<T> output(outer * outputs * inner * output_width(type), T{1e30F});
  Host host;
  plan_fft<T>(problem, set)(input.data(), output.data(), host);

  const auto point = [](const std::vector<T>& numbers, int width, int64_t place) {
    return Exact(numbers[place * width], width == 2 ? numbers[place * width + 1] : 0);
  };
  const int64_t last = outer * outputs * inner - 1;
  double worst = 0;
  for (int sample = 0; sample < 8; ++sample) {
    const int64_t place = sample < 2 ? sample * last : static_cast<int64_t>(random()) % (last + 1);
    const int64_t start = place / inner / outputs * inputs * inner + place % inner;
    std::complex<long double> sum;
    for (int64_t j = 0; j < length; ++j) {
      const Exact x =
          point(input, input_width(type), start + (j < inputs ? j : length - j) * inner);
      sum += (j < inputs ? x : std::conj(x)) *
             root_of_unity((is_inverse(type) ? j : -j) * (place / inner % outputs), length);
    }
    if (output_width(type) == 1) sum.imag(0);
    const auto size = static_cast<double>(length);
    const Exact got = point(output, output_width(type), place) * (is_inverse(type) ? size : 1);
    const double error = std::abs(got - Exact(sum)) / std::sqrt(size);
    if (!(error <= worst)) worst = error;
  }
  return worst / std::numeric_limits<T>::epsilon();
}

void check(int64_t outer, int64_t length, int64_t inner) {
  using enum FftType;
  for (const InstructionSet set : {InstructionSet::kSse2, best_instruction_set()}) {
    for (const FftType type : {kForward, kInverse, kRealForward, kRealInverse}) {
      if (inner > 1 && type >= kRealForward) continue;
      SCOPED_TRACE(testing::Message() << outer << " x " << length << " x " << inner << ", type "
                                      << static_cast<int>(type));
      EXPECT_LT(error_of<float>({type, outer, length, inner}, set), 12);
      EXPECT_LT(error_of<double>({type, outer, length, inner}, set), 12);
    }
  }
}

TEST(Fft, TakesEveryShortLength) {
  for (int64_t length = 1; length <= 64; ++length) check(9, length, 1);
}

TEST(Fft, TakesLargePrimeFactors) {
  for (const int64_t length : {131, 137, 4 * 139, 17 * 53}) check(5, length, 1);
}

TEST(Fft, CutsLinesThatAreFewOrLong) {
  for (const int64_t length : {128, 135, 211, 2 * 211, 1000, 5 * 211}) check(1, length, 1);
  check(4, 4500, 1);
  check(16, 4100, 1);
}

TEST(Fft, TakesColumns) {
  for (const int64_t inner : {2, 3, 8, 19}) {
    for (const int64_t length : {12, 157, 256}) check(inner % 2 + 1, length, inner);
  }
}

}  // namespace
}  // namespace jaxe::runtime::routines
