// The CPU schedule's loop nest over a box: plain loops outside, explicit vectors inside. The last
// vector of a strip may be short, so the body is generated only once.
#pragma once

#include <functional>
#include <vector>

#include "compiler/codegen/fusion_context.h"

namespace jaxe::codegen::cpu {

// Dimensions from `first` up to `end` are merged and cut into vectors. Those after are unrolled.
struct Vectorization {
  size_t first = 0;
  size_t end = 0;
  int lanes = 1;
};

int lanes_for(int64_t extent, const Target& target);
// The ways worth trying, the plainest first.
std::vector<Vectorization> vectorizations(const Dims& dims, const Target& target);

// The vector number `vector` of a strip of `extent` elements.
struct VectorPosition {
  Index position;
  Tail tail;
};
VectorPosition vector_position(Builder& builder, const Index& vector, int lanes, int64_t extent);

// One index for each unrolled element, at this position among the merged dimensions.
std::vector<Indices> unrolled_indices(const Dims& dims, const Vectorization& vectorization,
                                      Indices outer, const Index& position);

// One iteration of the innermost loop.
struct Iteration {
  std::vector<Indices> indices;  // one for each unrolled element
  Tail tail;
  Index number;  // within its strip
};

// Consecutive iterations at one index of the outer dimensions.
struct Strip {
  int64_t max_iterations;
  int64_t indices_in_iteration;
  int lanes;
  std::function<void(const std::function<void(const Iteration&)>&)> each_iteration;
};

struct LoopNestOptions {
  bool is_parallel = true;
  int64_t longest_strip = 0;  // in iterations; 0 for no limit
  // If an element may be done twice, the last vector overlaps the one before and none is short.
  bool may_repeat = false;
};

void for_each_strip(const FusionContext& context, const Box& box,
                    const Vectorization& vectorization, const LoopNestOptions& options,
                    const std::function<void(const Strip&)>& body);
void loop_nest(const FusionContext& context, const Box& box, const Vectorization& vectorization,
               const LoopNestOptions& options, const std::function<void(const Iteration&)>& body);
// For a loop nest that is only a part of its kernel: takes the vectorization estimated to be best.
void cheapest_loop_nest(const FusionContext& context, const Box& box,
                        const LoopNestOptions& options,
                        const std::function<void(const Iteration&)>& body);

// Counts from 0 to `count`, stopping early if `first` plus the counter would reach `limit`.
void bounded_loop(Builder& builder, const Index& first, int64_t count, int64_t limit,
                  const Builder::LoopBody& body);
// One plain loop for each dimension.
void for_each_index(Builder& builder, const Dims& dims,
                    const std::function<void(const Indices&)>& body);

}  // namespace jaxe::codegen::cpu
