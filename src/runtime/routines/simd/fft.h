// A stage of an FFT: takes lines into the lanes of vectors, transforms them in the cache, and puts
// them back.
#pragma once

#include "runtime/routines/simd/fft_passes.h"

namespace jaxe::runtime::routines::JAXE_SIMD {

// Where the line of each lane lies in one array, counted in real numbers.
template <typename T>
struct Lines {
  static constexpr int kPart = kPartLanes<T>;
  static constexpr int kLastPart = kLanes<T> - kPart;

  int64_t starts[kLanes<T>];
  int64_t stride;  // between points
  int64_t count;   // of points
  int width;       // of a point: 1 or 2

  bool are_neighbours() const {
    bool result = true;
    for (int lane = 1; lane < kLanes<T>; ++lane) result &= starts[lane] == starts[0] + lane * width;
    return result;
  }
  int64_t offset_of(int64_t number) const {
    return width == 1 ? number * stride : (number >> 1) * stride + (number & 1);
  }

  // The i-th real number of each line goes to `to[places[i]]`.
  void load(const T* array, const int32_t* places, Vector<T>* to) const {
    const int64_t numbers = count * width;
    int64_t i = 0;
    if (stride == width) {
      for (; i + kPart <= numbers; i += kPart) {
        Vector<T> rows[kPart];
        for (int row = 0; row < kPart; ++row)
          rows[row] = load_parts(array + starts[row] + i, array + starts[kLastPart + row] + i);
        unzip<T>(rows);
        for (int row = 0; row < kPart; ++row) to[places[i + row]] = rows[row];
      }
    } else if (are_neighbours()) {
      for (const T* from = array + starts[0]; i < numbers; i += width, from += stride) {
        __builtin_prefetch(from + 2 * kLanes<T> * width);
        if (width == 1) {
          to[places[i]] = load_parts(from, from + kLastPart);
          continue;
        }
        Vector<T> both[] = {load_parts(from, from + 2 * kLastPart),
                            load_parts(from + kPart, from + 2 * kLastPart + kPart)};
        unzip<T>(both);
        to[places[i]] = both[0];
        to[places[i + 1]] = both[1];
      }
    }
    for (; i < numbers; ++i) {
      Vector<T> gathered{};
      for (int lane = 0; lane < kLanes<T>; ++lane)
        gathered[lane] = array[starts[lane] + offset_of(i)];
      to[places[i]] = gathered;
    }
  }

  void store(T* array, const Vector<T>* from, T factor) const {
    const int64_t numbers = count * width;
    int64_t i = 0;
    if (stride == width) {
      for (; i + kPart <= numbers; i += kPart) {
        Vector<T> rows[kPart];
        for (int row = 0; row < kPart; ++row) rows[row] = from[i + row] * factor;
        unzip<T>(rows);
        for (int row = 0; row < kPart; ++row)
          store_parts(array + starts[row] + i, array + starts[kLastPart + row] + i, rows[row]);
      }
    } else if (width == 2 && are_neighbours()) {
      for (T* to = array + starts[0]; i < numbers; i += 2, to += stride) {
        Vector<T> low;
        Vector<T> high;
        zip(from[i] * factor, from[i + 1] * factor, low, high);
        store_parts(to, to + 2 * kLastPart, low);
        store_parts(to + kPart, to + 2 * kLastPart + kPart, high);
      }
    }
    for (; i < numbers; ++i) {
      const Vector<T> scaled = from[i] * factor;
      for (int lane = 0; lane < kLanes<T>; ++lane)
        array[starts[lane] + offset_of(i)] = scaled[lane];
    }
  }
};

// Hartley's transform is its own inverse, and is the real less the imaginary part of Fourier's. So
// this step before and after a forward transform makes the inverse of a real one.
template <typename V, typename Write>
void unfold(const Complex<V>* half, int64_t length, const Write& write) {
  write(0, half[0].re);
  for (int64_t k = 1; 2 * k < length; ++k) {
    write(k, half[k].re - half[k].im);
    write(length - k, half[k].re + half[k].im);
  }
  if (length % 2 == 0) write(length / 2, half[length / 2].re);
}

// Multiplies point k by the root for k times the lane's position, as a coarse root times a fine.
template <typename T>
void turn(const Turns& turns, const int64_t (&positions)[kLanes<T>], Point<T>* points,
          int64_t count, Point<T>* fine) {
  const auto roots_for = [&](int64_t k) {
    Point<T> roots{};
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const int64_t power = k * positions[lane];
      const std::complex<double>& a = turns.coarse[power / Turns::kFine];
      const std::complex<double>& b = turns.fine[power % Turns::kFine];
      roots.re[lane] = static_cast<T>(a.real() * b.real() - a.imag() * b.imag());
      roots.im[lane] = static_cast<T>(a.real() * b.imag() + a.imag() * b.real());
    }
    return roots;
  };
  int64_t step = 1;
  while (step * step < count) ++step;
  for (int64_t k = 0; k < step; ++k) fine[k] = roots_for(k);
  for (int64_t first = 0; first < count; first += step) {
    const Point<T> coarse = roots_for(first);
    for (int64_t k = 0; k < step && first + k < count; ++k)
      points[first + k] = points[first + k] * (coarse * fine[k]);
  }
}

// Returns the results. The input of an inverse real transform is in `spare`.
template <typename T>
const Vector<T>* transform_lines(const FftStage<T>& stage, Point<T>* points, Point<T>* spare) {
  const FftTables<T>& tables = stage.tables;
  const int64_t length = tables.length;
  if (stage.type == FftType::kRealInverse) {
    unfold(spare, length, [&](int64_t j, Vector<T> x) { points[tables.slots[j]].re = x; });
    run_passes<T, true>(tables, points, spare);
    Vector<T>* results = &spare->re;
    unfold(points, length, [&](int64_t j, Vector<T> x) { results[j] = x; });
    return results;
  }
  if (stage.type == FftType::kRealForward) {
    run_passes<T, true>(tables, points, spare);
    points[0].im = Vector<T>{};
    if (length % 2 == 0) points[length / 2].im = Vector<T>{};
  } else {
    run_passes<T, false>(tables, points, spare);
  }
  return &points->re;
}

// Spare lanes repeat the last line.
template <typename T>
void fft(const FftStage<T>& stage, const T* input, T* output, int64_t first, int64_t end,
         void* scratch) {
  auto* points = static_cast<Point<T>*>(scratch);
  Point<T>* spare = points + stage.tables.length;
  const auto lines_of = [](const FftSide& side) {
    return Lines<T>{{}, side.point_stride * side.width, side.points, side.width};
  };
  Lines<T> from = lines_of(stage.input);
  Lines<T> to = lines_of(stage.output);
  int64_t inner = first % stage.inner;
  int64_t middle = first / stage.inner % stage.middle;
  int64_t outer = first / stage.inner / stage.middle;
  const auto start_in = [&](const FftSide& side) {
    return (outer * side.outer_stride + middle * side.middle_stride + inner) * side.width;
  };
  for (int64_t line = first; line < end;) {
    int64_t positions[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      from.starts[lane] = start_in(stage.input);
      to.starts[lane] = start_in(stage.output);
      positions[lane] = middle;
      if (++line >= end || ++inner < stage.inner) continue;
      inner = 0;
      if (++middle < stage.middle) continue;
      middle = 0;
      ++outer;
    }
    from.load(input, stage.places.data(), &points->re);
    const Vector<T>* results = transform_lines(stage, points, spare);
    if (stage.middle > 1) turn<T>(stage.turns, positions, points, to.count, spare);
    to.store(output, results, stage.factor);
  }
}

}  // namespace jaxe::runtime::routines::JAXE_SIMD
