// Copies an array in host memory from one set of byte strides to another. Source strides may be
// negative or zero.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/shape.h"

namespace jaxe::runtime {

// Of a dense array with the shape's own layout.
Dims byte_strides(const Shape& shape);

class TransposePlan {
 public:
  TransposePlan(const Shape& shape, std::span<const int64_t> destination_strides,
                std::span<const int64_t> source_strides);

  // Whether both sides are the same run of bytes.
  bool is_plain_copy() const { return loops_.empty(); }
  void run(void* destination, const void* source) const;

 private:
  struct Loop {
    int64_t count;
    int64_t destination_stride;
    int64_t source_stride;
  };

  void run_from(size_t depth, char* destination, const char* source) const;
  template <int64_t kBytes>
  void copy_plane(char* destination, const char* source) const;

  int64_t run_bytes_;        // copied at once, inside the loops
  std::vector<Loop> loops_;  // outermost first; none, or at least two
};

}  // namespace jaxe::runtime
