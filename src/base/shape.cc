#include "base/shape.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace jaxe {

int64_t product(std::span<const int64_t> dims) {
  int64_t result = 1;
  for (const int64_t dim : dims) result *= dim;
  return result;
}

Dims row_major_strides(std::span<const int64_t> dims) {
  Dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * dims[i - 1];
  return strides;
}

Dims iota_dims(int64_t count) {
  Dims result(count);
  std::iota(result.begin(), result.end(), 0);
  return result;
}

Dims pick(std::span<const int64_t> values, std::span<const int64_t> positions) {
  Dims result;
  for (const int64_t position : positions) result.push_back(values[position]);
  return result;
}

Dims inverse_permutation(std::span<const int64_t> order) {
  Dims inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

Dims other_dims(int64_t rank, std::span<const int64_t> taken) {
  Dims result;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (!contains(taken, dim)) result.push_back(dim);
  }
  return result;
}

Dims joined(Dims first, std::span<const int64_t> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool contains(std::span<const int64_t> values, int64_t value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

std::vector<Shape> Shape::leaves() const {
  if (!is_tuple()) return {*this};
  std::vector<Shape> result;
  for (const Shape& element : elements) {
    for (Shape& leaf : element.leaves()) result.push_back(std::move(leaf));
  }
  return result;
}

std::string Shape::to_string() const {
  if (!is_tuple()) return concat(name_of(dtype), '[', join(dims, ","), ']');
  std::vector<std::string> parts;
  parts.reserve(elements.size());
  for (const Shape& element : elements) parts.push_back(element.to_string());
  return concat('(', join(parts, ", "), ')');
}

bool Shape::operator==(const Shape& other) const {
  return dtype == other.dtype && dims == other.dims && elements == other.elements;
}

}  // namespace jaxe
