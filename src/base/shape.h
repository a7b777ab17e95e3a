// The static type of a value: an array, a token or a tuple of values.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/dtype.h"

namespace jaxe {

using Dims = std::vector<int64_t>;

int64_t product(std::span<const int64_t> dims);
Dims row_major_strides(std::span<const int64_t> dims);
// 0, 1, ... count - 1.
Dims iota_dims(int64_t count);
// The entries of `values` at `positions`.
Dims pick(std::span<const int64_t> values, std::span<const int64_t> positions);
Dims inverse_permutation(std::span<const int64_t> order);
// The numbers below `rank` that are not in `taken`, ascending.
Dims other_dims(int64_t rank, std::span<const int64_t> taken);
Dims joined(Dims first, std::span<const int64_t> second);
bool contains(std::span<const int64_t> values, int64_t value);

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

struct Shape {
  DType dtype = DType::kTuple;
  Dims dims;
  std::vector<Shape> elements;  // of a tuple
  // Empty means row-major, which is the only layout that kernels see. Others are kept so that the
  // places where a layout binds (parameters, results, custom calls) can honour it.
  Dims minor_to_major;

  static Shape array(DType dtype, Dims dims = {}) { return {dtype, std::move(dims), {}, {}}; }
  static Shape tuple(std::vector<Shape> elements) {
    return {DType::kTuple, {}, std::move(elements), {}};
  }
  static Shape token() { return array(DType::kToken); }

  bool is_tuple() const { return dtype == DType::kTuple; }
  bool is_token() const { return dtype == DType::kToken; }
  bool is_array() const { return !is_tuple() && !is_token(); }
  int64_t rank() const { return std::ssize(dims); }
  int64_t element_count() const { return product(dims); }
  // Zero for tokens and tuples.
  int64_t byte_size() const { return element_count() * byte_width(dtype); }
  // The arrays and tokens inside, depth first; an array is its own only leaf.
  std::vector<Shape> leaves() const;
  std::string to_string() const;

  // Ignores layouts.
  bool operator==(const Shape& other) const;
};

}  // namespace jaxe
