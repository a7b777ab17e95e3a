#include "runtime/core/transpose_plan.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace jaxe::runtime {

Dims byte_strides(const Shape& shape) {
  Dims strides(shape.dims.size());
  int64_t stride = byte_width(shape.dtype);
  for (int64_t position = 0; position < shape.rank(); ++position) {
    const int64_t dim =
        shape.minor_to_major.empty() ? shape.rank() - 1 - position : shape.minor_to_major[position];
    strides[dim] = stride;
    stride *= shape.dims[dim];
  }
  return strides;
}

TransposePlan::TransposePlan(const Shape& shape, std::span<const int64_t> destination_strides,
                             std::span<const int64_t> source_strides)
    : run_bytes_(shape.byte_size() == 0 ? 0 : byte_width(shape.dtype)) {
  if (std::ssize(destination_strides) != shape.rank() ||
      std::ssize(source_strides) != shape.rank()) {
    invalid("an array of shape ", shape.to_string(), " needs ", shape.rank(), " strides");
  }
  if (run_bytes_ == 0) return;
  std::vector<Loop> inner_first;
  for (int64_t dim = 0; dim < shape.rank(); ++dim) {
    if (shape.dims[dim] == 1) continue;
    inner_first.push_back({shape.dims[dim], destination_strides[dim], source_strides[dim]});
  }
  std::sort(inner_first.begin(), inner_first.end(), [](const Loop& a, const Loop& b) {
    return std::abs(a.destination_stride) < std::abs(b.destination_stride);
  });
  for (const Loop& loop : inner_first) {
    if (loops_.empty() && loop.destination_stride == run_bytes_ &&
        loop.source_stride == run_bytes_) {
      run_bytes_ *= loop.count;
    } else if (!loops_.empty() &&
               loop.destination_stride == loops_[0].count * loops_[0].destination_stride &&
               loop.source_stride == loops_[0].count * loops_[0].source_stride) {
      loops_[0].count *= loop.count;
    } else {
      loops_.insert(loops_.begin(), loop);
    }
  }
  if (loops_.empty()) return;
  if (loops_.size() == 1) loops_.insert(loops_.begin(), {1, 0, 0});
  // The innermost loop writes neighbours. Pair it with the one that comes closest to reading them.
  const auto closest =
      std::min_element(loops_.begin(), loops_.end() - 1, [](const Loop& a, const Loop& b) {
        return std::abs(a.source_stride) < std::abs(b.source_stride);
      });
  std::rotate(closest, closest + 1, loops_.end() - 1);
}

// The two innermost loops, in strips narrow enough for the cache to hold a line of each column.
// `kBytes` is the run's size where that is known at compile time, and otherwise 0.
template <int64_t kBytes>
void TransposePlan::copy_plane(char* destination, const char* source) const {
  constexpr int64_t kStrip = 32;
  const Loop rows = loops_[loops_.size() - 2];
  const Loop columns = loops_.back();
  const int64_t bytes = kBytes ? kBytes : run_bytes_;
  const bool transposes = std::abs(rows.source_stride) < std::abs(columns.source_stride);
  const int64_t strip = transposes ? kStrip : columns.count;
  for (int64_t first = 0; first < columns.count; first += strip) {
    const int64_t end = std::min(first + strip, columns.count);
    for (int64_t row = 0; row < rows.count; ++row) {
      char* to = destination + row * rows.destination_stride;
      const char* from = source + row * rows.source_stride;
      for (int64_t column = first; column < end; ++column) {
        std::memcpy(to + column * columns.destination_stride, from + column * columns.source_stride,
                    bytes);
      }
    }
  }
}

void TransposePlan::run_from(size_t depth, char* destination, const char* source) const {
  if (depth + 2 < loops_.size()) {
    const Loop& loop = loops_[depth];
    for (int64_t index = 0; index < loop.count; ++index) {
      run_from(depth + 1, destination + index * loop.destination_stride,
               source + index * loop.source_stride);
    }
    return;
  }
  switch (run_bytes_) {
    case 1:
      return copy_plane<1>(destination, source);
    case 2:
      return copy_plane<2>(destination, source);
    case 4:
      return copy_plane<4>(destination, source);
    case 8:
      return copy_plane<8>(destination, source);
    default:
      return copy_plane<0>(destination, source);
  }
}

void TransposePlan::run(void* destination, const void* source) const {
  if (!is_plain_copy()) {
    run_from(0, static_cast<char*>(destination), static_cast<const char*>(source));
  } else if (run_bytes_ > 0) {
    std::memcpy(destination, source, run_bytes_);
  }
}

}  // namespace jaxe::runtime
