#include "compiler/codegen/cpu/loop_nest.h"

#include <algorithm>
#include <bit>

#include "compiler/kernel/arithmetic.h"
#include "compiler/kernel/index_values.h"

namespace jaxe::codegen::cpu {
namespace {

constexpr int64_t kMaxUnrolled = 4;
// With so many pieces for each core, uneven shares waste little.
constexpr int64_t kPiecesPerCore = 16;
constexpr int64_t kShortestSharedStrip = 4;

Dims slice(const Dims& dims, size_t begin, size_t end) {
  return {dims.begin() + static_cast<ptrdiff_t>(begin), dims.begin() + static_cast<ptrdiff_t>(end)};
}

void append(Indices& index, const Indices& more) {
  index.insert(index.end(), more.begin(), more.end());
}

// Into how many strips the vectors at one outer index are cut.
int64_t strip_count(int64_t outer, int64_t vectors, int64_t cores, int64_t longest_strip) {
  const int64_t needed = longest_strip > 0 ? ceil_div(vectors, longest_strip) : 1;
  const int64_t pieces = outer * needed;
  if (pieces % cores == 0 || pieces >= cores * kPiecesPerCore) return needed;
  return std::max(needed, std::min(round_up(needed, cores), vectors / kShortestSharedStrip));
}

}  // namespace

int lanes_for(int64_t extent, const Target& target) {
  return static_cast<int>(
      std::min<uint64_t>(std::min(target.vector_bytes / 4, 16), std::bit_ceil<uint64_t>(extent)));
}

std::vector<Vectorization> vectorizations(const Dims& dims, const Target& target) {
  std::vector<Vectorization> result;
  const int64_t width = target.vector_bytes / 4;
  for (size_t end = dims.size(); end > 0 && product(slice(dims, end, dims.size())) <= kMaxUnrolled;
       --end) {
    if (dims[end - 1] == 1) continue;
    // Merging more dimensions fills the vectors better, and may turn loads into gathers.
    int64_t extent = 1;
    int tried = 0;
    for (size_t first = end; first-- > 0 && tried < 3;) {
      if (dims[first] == 1) continue;
      extent *= dims[first];
      result.push_back({first, end, lanes_for(extent, target)});
      ++tried;
      if (extent >= 16 * width || (extent % width == 0 && extent >= 4 * width)) break;
    }
  }
  if (result.empty()) result.push_back({0, dims.size(), 1});
  return result;
}

VectorPosition vector_position(Builder& builder, const Index& vector, int lanes, int64_t extent) {
  VectorPosition result{assume(vector * lanes + builder.lane(lanes), kernel::below(extent)),
                        {lanes}};
  if (extent % lanes != 0) {
    const int64_t last = extent / lanes;
    result.tail = {lanes, within(builder, vector, {last, last}).holds,
                   static_cast<int>(extent % lanes)};
  }
  return result;
}

std::vector<Indices> unrolled_indices(const Dims& dims, const Vectorization& vectorization,
                                      Indices outer, const Index& position) {
  append(outer, delinearize(position, slice(dims, vectorization.first, vectorization.end)));
  const Dims unrolled = slice(dims, vectorization.end, dims.size());
  std::vector<Indices> indices(product(unrolled), outer);
  for (int64_t element = 0; element < std::ssize(indices); ++element)
    append(indices[element], delinearize(Index(element), unrolled));
  return indices;
}

void bounded_loop(Builder& builder, const Index& first, int64_t count, int64_t limit,
                  const Builder::LoopBody& body) {
  if (resolve(first).range().hi + count <= limit) return builder.loop(count, body);
  builder.loop(0, min(builder, count, limit - first), count, body);
}

void for_each_index(Builder& builder, const Dims& dims,
                    const std::function<void(const Indices&)>& body) {
  Indices index(dims.size());
  const std::function<void(size_t)> open = [&](size_t dim) {
    if (dim == dims.size()) return body(index);
    builder.loop(dims[dim], [&](const Index& counter) {
      index[dim] = counter;
      open(dim + 1);
    });
  };
  open(0);
}

void for_each_strip(const FusionContext& context, const Box& box,
                    const Vectorization& vectorization, const LoopNestOptions& options,
                    const std::function<void(const Strip&)>& body) {
  Builder& builder = context.builder;
  const Dims merged = slice(box.dims, vectorization.first, vectorization.end);
  const Dims unrolled = slice(box.dims, vectorization.end, box.dims.size());
  const int64_t vectors = ceil_div(product(merged), vectorization.lanes);
  const int64_t cores =
      options.is_parallel && context.shares_tasks ? context.target.compute_units : 1;

  size_t shared_rank = 0;
  while (cores > 1 && shared_rank < vectorization.first &&
         product(slice(box.dims, 0, shared_rank)) < cores * kPiecesPerCore) {
    ++shared_rank;
  }
  const Dims shared = slice(box.dims, 0, shared_rank);
  const int64_t strip_length =
      ceil_div(vectors, strip_count(product(shared), vectors, cores, options.longest_strip));
  const int64_t strips = ceil_div(vectors, strip_length);

  const auto iteration_at = [&](Indices index, const Index& vector, const Index& number) {
    const int width = vectorization.lanes;
    const int64_t last_start = product(merged) - width;
    const VectorPosition lanes =
        options.may_repeat && last_start >= 0
            ? VectorPosition{min(builder, vector * width, last_start) + builder.lane(width),
                             {width}}
            : vector_position(builder, vector, width, product(merged));
    Iteration iteration{unrolled_indices(box.dims, vectorization, std::move(index), lanes.position),
                        lanes.tail, number};
    for (Indices& each : iteration.indices) each = box.at(std::move(each));
    return iteration;
  };
  const Builder::LoopBody piece_body = [&](const Index& piece) {
    for_each_index(
        builder, slice(box.dims, shared_rank, vectorization.first), [&](const Indices& nested) {
          Indices outer = delinearize(piece / strips, shared);
          append(outer, nested);
          const Index begin = piece % strips * strip_length;
          const auto each_iteration =
              [&](const std::function<void(const Iteration&)>& iteration_body) {
                if (vectors % strip_length == 0) {
                  return builder.loop(strip_length, [&](const Index& number) {
                    iteration_body(iteration_at(outer, begin + number, number));
                  });
                }
                builder.loop(begin, min(builder, begin + strip_length, vectors), strip_length,
                             [&](const Index& vector) {
                               iteration_body(iteration_at(
                                   outer, vector,
                                   narrow(builder, vector - begin, kernel::below(strip_length))));
                             });
              };
          body({strip_length, product(unrolled), vectorization.lanes, each_iteration});
        });
  };
  if (options.is_parallel) return context.parallel_for(product(shared) * strips, piece_body);
  builder.loop(strips, piece_body);
}

void loop_nest(const FusionContext& context, const Box& box, const Vectorization& vectorization,
               const LoopNestOptions& options, const std::function<void(const Iteration&)>& body) {
  for_each_strip(context, box, vectorization, options,
                 [&](const Strip& strip) { strip.each_iteration(body); });
}

void cheapest_loop_nest(const FusionContext& context, const Box& box,
                        const LoopNestOptions& options,
                        const std::function<void(const Iteration&)>& body) {
  const std::vector<Vectorization> ways = vectorizations(box.dims, context.target);
  context.emit_cheapest(ways.size(),
                        [&](size_t i) { loop_nest(context, box, ways[i], options, body); });
}

}  // namespace jaxe::codegen::cpu
