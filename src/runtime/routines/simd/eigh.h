// Hermitian eigenproblems: Householder's reflections make each matrix real and tridiagonal, and QL
// steps with Wilkinson's shift make it diagonal. A lane with nothing to do keeps its numbers.
#pragma once

#include <limits>

#include "runtime/routines/simd/kernels.h"
#include "runtime/routines/simd/vectors.h"

namespace jaxe::runtime::routines::JAXE_SIMD {

// `Element` is a vector of `T`, or a Complex of them.
template <typename T, typename Element>
class Eigensolver {
 public:
  Eigensolver(const Eigenproblems<T>& problems, void* scratch)
      : problems_(problems),
        n_(problems.side),
        matrix_(static_cast<Element*>(scratch)),
        vectors_(matrix_ + n_ * n_),
        taus_(vectors_ + n_ * n_),
        work_(taus_ + n_),
        diagonal_(reinterpret_cast<V*>(work_ + n_)),
        coupling_(diagonal_ + n_),
        order_(coupling_ + n_) {}

  void solve(int64_t first, int count) {
    load(first, count);
    for (int64_t k = 0; k < n_; ++k) reflect(k);
    if (problems_.vectors != nullptr) multiply_reflections();
    for (int64_t row = 0; row + 1 < n_; ++row) isolate(row);
    sort();
    for (int lane = 0; lane < count; ++lane) store(first + lane, lane);
  }

 private:
  using V = Vector<T>;
  using Mask = decltype(V{} < V{});
  using Limits = std::numeric_limits<T>;

  static constexpr int kWidth = std::is_same_v<Element, V> ? 1 : 2;
  static constexpr int kMaxSteps = 60;
  // Each matrix is scaled to this size, and what is below kTiny counts as zero. In between, squares
  // neither overflow nor lose digits.
  static constexpr int kTopExponent = Limits::max_exponent * 5 / 16;
  static constexpr T kTiny = sizeof(T) == sizeof(float) ? T{0x1p-48} : static_cast<T>(0x1p-384);

  static V all(T x) { return V{} + x; }
  static V squared(Element x) { return real(x * conj(x)); }
  Element* column(int64_t k) const { return matrix_ + k * n_; }

  // Only the lower triangle is kept, by columns.
  void load(int64_t first, int count) {
    V largest{};
    V zeros{};  // stays so unless an entry is not finite
    for (int64_t j = 0; j < n_; ++j) {
      for (int64_t i = j; i < n_; ++i) {
        const T* entry =
            problems_.matrices +
            (first * n_ * n_ + (problems_.reads_lower ? i * n_ + j : j * n_ + i)) * kWidth;
        V re{};
        V im{};
        for (int lane = 0; lane < count; ++lane, entry += n_ * n_ * kWidth) {
          re[lane] = entry[0];
          if (kWidth == 2 && i != j) im[lane] = entry[1];
        }
        column(j)[i] = make<Element>(re, problems_.reads_lower ? im : -im);
        const V size = abs(re) > abs(im) ? abs(re) : abs(im);
        largest = size > largest ? size : largest;
        zeros += re * T{0} + im * T{0};
      }
    }
    has_failed_ = zeros != 0;
    // The whole factor could overflow, so it is applied as a square.
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const bool is_plain = largest[lane] > 0 && !has_failed_[lane];
      scale_[lane] = static_cast<T>(
          is_plain ? __builtin_ldexp(1, (kTopExponent - __builtin_ilogb(largest[lane])) / 2) : 1);
    }
    for (int64_t j = 0; j < n_; ++j) {
      for (int64_t i = j; i < n_; ++i) {
        const Element x = column(j)[i] * scale_ * scale_;
        column(j)[i] = make<Element>(has_failed_ ? V{} : real(x), has_failed_ ? V{} : imag(x));
      }
    }
  }

  // Clears column k below its second entry with I - tau v v*, and keeps v there.
  void reflect(int64_t k) {
    Element* v = column(k);
    diagonal_[k] = real(v[k]);
    if (k + 1 == n_) return;
    const Element alpha = v[k + 1];
    V rest = imag(alpha) * imag(alpha);
    for (int64_t i = k + 2; i < n_; ++i) rest += squared(v[i]);
    const Mask is_needed = rest > kTiny * kTiny;
    const V norm = sqrt(rest + real(alpha) * real(alpha));
    const V beta = is_needed ? (real(alpha) < 0 ? norm : -norm) : real(alpha);
    coupling_[k] = beta;
    const Element gap = alpha - make<Element>(beta, V{});
    const Element tau = taus_[k] = gap * (is_needed ? -1 / beta : V{});
    const Element inverse = conj(gap) * (is_needed ? 1 / squared(gap) : V{});
    v[k + 1] = make<Element>(all(1), V{});
    for (int64_t i = k + 2; i < n_; ++i) v[i] = v[i] * inverse;

    Element* w = work_;
    for (int64_t i = k + 1; i < n_; ++i) w[i] = Element{};
    Element overlap{};
    for (int64_t j = k + 1; j < n_; ++j) {
      const Element* a = column(j);
      const Element factor = v[j];
      Element sum = factor * real(a[j]);
      for (int64_t i = j + 1; i < n_; ++i) {
        w[i] = w[i] + a[i] * factor;
        sum = sum + conj(a[i]) * v[i];
      }
      w[j] = (w[j] + sum) * tau;
      overlap = overlap + conj(w[j]) * factor;
    }
    const Element along = overlap * tau * T{0.5};
    for (int64_t i = k + 1; i < n_; ++i) w[i] = w[i] - v[i] * along;
    for (int64_t j = k + 1; j < n_; ++j) {
      Element* a = column(j);
      const Element of_v = conj(w[j]);
      const Element of_w = conj(v[j]);
      for (int64_t i = j; i < n_; ++i) a[i] = a[i] - v[i] * of_v - w[i] * of_w;
    }
  }

  void multiply_reflections() {
    for (int64_t j = 0; j < n_; ++j) {
      Element* z = vectors_ + j * n_;
      for (int64_t i = 0; i < n_; ++i) z[i] = make<Element>(all(i == j ? 1 : 0), V{});
    }
    for (int64_t k = n_ - 2; k >= 0; --k) {
      const Element* v = column(k);
      for (int64_t j = k + 1; j < n_; ++j) {
        Element* z = vectors_ + j * n_;
        Element sum{};
        for (int64_t i = k + 1; i < n_; ++i) sum = sum + conj(v[i]) * z[i];
        sum = sum * taus_[k];
        for (int64_t i = k + 1; i < n_; ++i) z[i] = z[i] - v[i] * sum;
      }
    }
  }

  // Takes steps until the row is coupled to no later one.
  void isolate(int64_t row) {
    for (int step = 0;; ++step) {
      V end = all(static_cast<T>(n_ - 1));
      V at_end = diagonal_[n_ - 1];
      for (int64_t i = n_ - 2; i >= row; --i) {
        const V floor = (abs(diagonal_[i]) + abs(diagonal_[i + 1])) * (Limits::epsilon() / 2);
        const Mask is_apart = abs(coupling_[i]) <= floor + kTiny;
        end = is_apart ? all(static_cast<T>(i)) : end;
        at_end = is_apart ? diagonal_[i] : at_end;
      }
      const Mask is_coupled = end > static_cast<T>(row);
      if (step == kMaxSteps) has_failed_ |= is_coupled;
      if (step == kMaxSteps || !any(is_coupled)) return;
      const V slope = (diagonal_[row + 1] - diagonal_[row]) / (2 * coupling_[row]);
      const V root = sqrt(slope * slope + 1);
      const V shift = diagonal_[row] - coupling_[row] / (slope < 0 ? slope - root : slope + root);
      chase(row, end, at_end - shift);
    }
  }

  // One implicit step on the rows from `row` to each lane's `end`, by rotations from the bottom up.
  void chase(int64_t row, V end, V pivot) {
    V sine = all(1);
    V cosine = all(1);
    V moved{};  // what the last rotation added to the diagonal
    for (int64_t i = n_ - 2; i >= row; --i) {
      const Mask is_on = end > static_cast<T>(i);
      if (!any(is_on)) continue;
      const V bulge = sine * coupling_[i];
      const V side = cosine * coupling_[i];
      const V square = bulge * bulge + pivot * pivot;
      const V length = sqrt(square);
      const Mask turns = is_on & (square > kTiny * kTiny);
      const V s = turns ? bulge / length : V{};
      cosine = turns ? pivot / length : all(1);
      sine = is_on ? s : sine;
      if (i + 2 < n_)
        coupling_[i + 1] = is_on ? (end > static_cast<T>(i + 1) ? length : V{}) : coupling_[i + 1];
      const V below = diagonal_[i + 1] - moved;
      const V mixed = (diagonal_[i] - below) * s + 2 * cosine * side;
      moved = s * mixed;
      diagonal_[i + 1] = below + moved;
      pivot = is_on ? cosine * mixed - side : pivot;
      if (problems_.vectors != nullptr) rotate(vectors_ + i * n_, cosine, s);
    }
    diagonal_[row] -= moved;
    coupling_[row] = end > static_cast<T>(row) ? pivot : coupling_[row];
  }

  void rotate(Element* left, V cosine, V sine) const {
    Element* right = left + n_;
    for (Element* const end = right; left < end; ++left, ++right) {
      const Element x = *left;
      const Element y = *right;
      *left = x * cosine - y * sine;
      *right = x * sine + y * cosine;
    }
  }

  void sort() {
    for (int64_t i = 0; i < n_; ++i) {
      order_[i] = all(static_cast<T>(i));
      for (int64_t j = i; j > 0; --j) {
        const Mask swaps = diagonal_[j] < diagonal_[j - 1];
        for (V* line : {diagonal_, order_}) {
          const V earlier = line[j - 1];
          line[j - 1] = swaps ? line[j] : earlier;
          line[j] = swaps ? earlier : line[j];
        }
      }
    }
  }

  // Adding zero gives all zeros one sign, whatever the other lanes made this one go through.
  void store(int64_t number, int lane) const {
    const T poison = has_failed_[lane] ? Limits::quiet_NaN() : 0;
    const T unscale = 1 / scale_[lane];
    for (int64_t j = 0; j < n_; ++j) {
      problems_.values[number * n_ + j] = diagonal_[j][lane] * unscale * unscale + poison;
      if (problems_.vectors == nullptr) continue;
      const auto* from =
          reinterpret_cast<const V*>(vectors_ + static_cast<int64_t>(order_[j][lane]) * n_);
      T* to = problems_.vectors + (number * n_ * n_ + j) * kWidth;
      for (int64_t i = 0; i < n_; ++i, to += n_ * kWidth, from += kWidth) {
        for (int part = 0; part < kWidth; ++part) to[part] = from[part][lane] + poison;
      }
    }
  }

  const Eigenproblems<T>& problems_;
  const int64_t n_;
  Element* matrix_;
  Element* vectors_;  // by columns
  Element* taus_;
  Element* work_;
  V* diagonal_;
  V* coupling_;  // of each row to the next
  V* order_;     // where each eigenvalue was before sorting
  V scale_{};
  Mask has_failed_{};
};

template <typename T>
void eigh(const Eigenproblems<T>& problems, int64_t first, int64_t end, void* scratch) {
  for (; first < end; first += kLanes<T>) {
    const int count = end - first < kLanes<T> ? static_cast<int>(end - first) : kLanes<T>;
    if (problems.is_complex) {
      Eigensolver<T, Complex<Vector<T>>>(problems, scratch).solve(first, count);
    } else {
      Eigensolver<T, Vector<T>>(problems, scratch).solve(first, count);
    }
  }
}

}  // namespace jaxe::runtime::routines::JAXE_SIMD
