// Many short lines take one stage, with a line in each lane. Long lines, and too few to fill the
// lanes, are cut into two factors, or else become a convolution whose length has such factors.
#include "runtime/routines/fft.h"

#include <algorithm>
#include <bit>

#include "base/root_of_unity.h"

namespace jaxe::runtime::routines {
namespace {

// A vector of such lines fills about half of the second cache.
constexpr int64_t kLongestStage = 4096;
constexpr int64_t kShortestCut = 128;
constexpr int64_t kSmallestFactor = 4;
constexpr int64_t kManyLines = 16;
constexpr int64_t kCachedPoints = int64_t{1} << 17;
constexpr int64_t kCyclesForPoint = 3;

template <typename T>
using Complex = std::complex<T>;

template <typename T>
auto* as_complex(T* numbers) {
  using Result = Complex<std::remove_const_t<T>>;
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Result, Result>*>(numbers);
}

// The operator would look for infinities in each product.
template <typename T>
Complex<T> times(Complex<T> a, Complex<T> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

template <typename T>
std::shared_ptr<T> allocate(Host& host, int64_t count) {
  return std::static_pointer_cast<T>(host.allocate(count * int64_t{sizeof(T)}));
}

// Calls body(row, first, end) until all columns of all rows have had their turn.
template <typename Body>
void share_rows(Host& host, int64_t rows, int64_t columns, const Body& body) {
  host.share(rows * columns, 1, kCyclesForPoint, [&](int64_t first, int64_t end) {
    for (int64_t row = first / columns; row * columns < end; ++row) {
      body(row, std::max<int64_t>(first - row * columns, 0),
           std::min(end - row * columns, columns));
    }
  });
}

template <typename T>
Fft<T> plan_stage(const FftProblem& problem, int64_t middle, InstructionSet set) {
  const auto stage = std::make_shared<const FftStage<T>>(make_fft_stage<T>(
      problem.type, problem.outer, problem.length / middle, middle, problem.inner));
  return [stage, kernels = kernels_for<T>(set)](const T* input, T* output, Host& host) {
    host.share(stage->outer * stage->middle * stage->inner, kernels.lanes,
               stage->tables.length * kCyclesForPoint, [&](int64_t first, int64_t end) {
                 kernels.fft(*stage, input, output, first, end,
                             scratch_for(stage->scratch_vectors()));
               });
  };
}

template <typename T>
Fft<T> plan_complex_cut(const FftProblem& problem, int64_t factor, InstructionSet set) {
  const int64_t rest = problem.length / factor;
  return [first = plan_stage<T>(problem, rest, set),
          second = plan_fft<T>({problem.type, problem.outer, rest, factor * problem.inner}, set),
          count = 2 * problem.outer * problem.length * problem.inner](const T* input, T* output,
                                                                      Host& host) {
    const std::shared_ptr<T> spare = input == output ? allocate<T>(host, count) : nullptr;
    T* between = spare ? spare.get() : output;
    first(input, between, host);
    second(between, output, host);
  };
}

// The first stage gives only half of its frequencies. Seen as rows of `factor`, the result then
// lacks the right half of each row, which mirrors the left half of a row from the other end.
template <typename T>
Fft<T> plan_real_cut(const FftProblem& problem, int64_t factor, InstructionSet set) {
  const int64_t rest = problem.length / factor;
  const int64_t half = factor / 2 + 1;
  return [=, first = plan_stage<T>(problem, rest, set),
          second = plan_fft<T>({FftType::kForward, problem.outer, rest, half}, set)](
             const T* input, T* output, Host& host) {
    const std::shared_ptr<T> halves = allocate<T>(host, 2 * problem.outer * rest * half);
    first(input, halves.get(), host);
    second(halves.get(), halves.get(), host);
    const int64_t outputs = problem.length / 2 + 1;
    share_rows(host, problem.outer, outputs, [&](int64_t line, int64_t k, int64_t end) {
      const Complex<T>* from = as_complex(halves.get()) + line * rest * half;
      Complex<T>* to = as_complex(output) + line * outputs;
      const bool has_first = k == 0;
      for (int64_t row = k / factor; k < end; ++row) {
        const int64_t start = row * factor;
        for (; k < std::min(end, start + half); ++k) to[k] = from[row * half + k - start];
        for (; k < std::min(end, start + factor); ++k)
          to[k] = std::conj(from[(rest - 1 - row) * half + factor - (k - start)]);
      }
      if (has_first) to[0].imag(0);
      if (end == outputs && problem.length % 2 == 0) to[end - 1].imag(0);
    });
  };
}

// By Hartley's transform, as in a stage.
template <typename T>
Fft<T> plan_real_inverse(const FftProblem& problem, InstructionSet set) {
  return [problem, forward = plan_fft<T>({FftType::kRealForward, problem.outer, problem.length},
                                         set)](const T* input, T* output, Host& host) {
    const int64_t length = problem.length;
    const int64_t half = length / 2 + 1;
    const auto unfold = [&](const T* spectra, T factor) {
      share_rows(host, problem.outer, half, [&](int64_t line, int64_t first, int64_t end) {
        const Complex<T>* from = as_complex(spectra) + line * half;
        T* to = output + line * length;
        if (first == 0) to[first++] = from[0].real() * factor;
        if (2 * (end - 1) == length) to[end - 1] = from[end - 1].real() * factor;
        for (int64_t k = first; k < std::min(end, (length + 1) / 2); ++k) {
          to[k] = (from[k].real() - from[k].imag()) * factor;
          to[length - k] = (from[k].real() + from[k].imag()) * factor;
        }
      });
    };
    const std::shared_ptr<T> spectra = allocate<T>(host, 2 * problem.outer * half);
    unfold(input, 1);
    forward(output, spectra.get(), host);
    unfold(spectra.get(), 1 / static_cast<T>(length));
  };
}

// The second transform is a forward one too, and so gives the convolution backwards.
template <typename T>
Fft<T> plan_convolution(const FftProblem& problem, InstructionSet set) {
  const auto chirp =
      std::make_shared<const Chirp<T>>(make_chirp<T>(problem.length, is_inverse(problem.type)));
  const int64_t size = std::ssize(chirp->spectrum);
  const int64_t lines = problem.outer * problem.inner;
  return [=, forward = plan_fft<T>({FftType::kForward, lines, size}, set)](const T* input,
                                                                           T* output, Host& host) {
    const auto [type, outer, length, inner] = problem;
    const std::shared_ptr<T> signals = allocate<T>(host, 2 * lines * size);
    const std::shared_ptr<T> spectra = allocate<T>(host, 2 * lines * size);
    const bool is_real = type == FftType::kRealForward;
    const auto start_of = [&](int64_t line, int64_t count) {
      return line / problem.inner * count * problem.inner + line % problem.inner;
    };
    share_rows(host, lines, size, [&](int64_t line, int64_t j, int64_t end) {
      Complex<T>* to = as_complex(signals.get()) + line * size;
      for (int64_t at = start_of(line, problem.length) + j * problem.inner;
           j < std::min(end, problem.length); ++j, at += problem.inner) {
        to[j] = times(is_real ? input[at] : as_complex(input)[at], chirp->line[j]);
      }
      std::fill(to + j, to + end, Complex<T>());
    });
    forward(signals.get(), spectra.get(), host);
    share_rows(host, lines, size, [&](int64_t line, int64_t k, int64_t end) {
      Complex<T>* spectrum = as_complex(spectra.get()) + line * size;
      for (; k < end; ++k) spectrum[k] = times(spectrum[k], chirp->spectrum[k]);
    });
    forward(spectra.get(), signals.get(), host);
    const int64_t outputs = output_count(type, length);
    share_rows(host, lines, outputs, [&](int64_t line, int64_t k, int64_t end) {
      const Complex<T>* from = as_complex(signals.get()) + line * size;
      for (Complex<T>* to = as_complex(output) + start_of(line, outputs); k < end; ++k) {
        const Complex<T> y = times(from[k == 0 ? 0 : size - k], chirp->line[k]);
        to[k * problem.inner] = is_real && (k == 0 || 2 * k == problem.length) ? y.real() : y;
      }
    });
  };
}

// A thread takes a line through all of its steps, while it is in the cache.
template <typename T>
Fft<T> plan_one_by_one(const FftProblem& problem, InstructionSet set) {
  const auto [type, outer, length, inner] = problem;
  return [=, one = plan_fft<T>({type, 1, length, inner}, set),
          inputs = input_count(type, length) * inner * input_width(type),
          outputs = output_count(type, length) * inner * output_width(type)](
             const T* input, T* output, Host& host) {
    host.share(problem.outer, 1, inputs * kCyclesForPoint, [&](int64_t line, int64_t end) {
      for (Host alone; line < end; ++line)
        one(input + line * inputs, output + line * outputs, alone);
    });
  };
}

// The largest that is at most the square root, and fits a stage.
int64_t factor_of(int64_t length) {
  int64_t best = 1;
  for (int64_t factor = 2; factor * factor <= length && factor <= kLongestStage; ++factor) {
    if (length % factor == 0) best = factor;
  }
  return best;
}

// Of lengths with no prime factor above five.
int64_t shortest_smooth_from(int64_t least) {
  auto best = static_cast<int64_t>(std::bit_ceil<uint64_t>(least));
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3) {
      int64_t length = odd * 8;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

}  // namespace

template <typename T>
Fft<T> plan_fft(const FftProblem& problem, InstructionSet set) {
  const bool fills_lanes = 2 * problem.outer * problem.inner >= kernels_for<T>(set).lanes;
  const int64_t factor = factor_of(problem.length);
  const int64_t longest = factor < kSmallestFactor ? 2 * kLongestStage : kLongestStage;
  if (problem.length < kShortestCut || (fills_lanes && problem.length <= longest))
    return plan_stage<T>(problem, 1, set);
  if (problem.outer >= kManyLines && problem.length * problem.inner <= kCachedPoints)
    return plan_one_by_one<T>(problem, set);
  if (problem.type == FftType::kRealInverse) return plan_real_inverse<T>(problem, set);
  if (factor < kSmallestFactor) return plan_convolution<T>(problem, set);
  return problem.type == FftType::kRealForward ? plan_real_cut<T>(problem, factor, set)
                                               : plan_complex_cut<T>(problem, factor, set);
}

template <typename T>
Chirp<T> make_chirp(int64_t length, bool is_inverse) {
  const int64_t size = shortest_smooth_from(2 * length - 1);
  const double factor =
      1 / static_cast<double>(size) / static_cast<double>(is_inverse ? length : 1);
  Chirp<T> chirp;
  std::vector<Complex<double>> kernel(size);
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k++ + 1) % (2 * length)) {
    const Complex<double> root = root_of_unity(is_inverse ? square : -square, 2 * length);
    chirp.line.emplace_back(root);
    kernel[k] = kernel[(size - k) % size] = std::conj(root) * factor;
  }
  auto* numbers = reinterpret_cast<double*>(kernel.data());
  Host host;
  plan_fft<double>({.length = size})(numbers, numbers, host);
  for (const Complex<double>& value : kernel) chirp.spectrum.emplace_back(value);
  return chirp;
}

template Fft<float> plan_fft(const FftProblem&, InstructionSet);
template Fft<double> plan_fft(const FftProblem&, InstructionSet);
template Chirp<float> make_chirp(int64_t, bool);
template Chirp<double> make_chirp(int64_t, bool);

}  // namespace jaxe::runtime::routines
