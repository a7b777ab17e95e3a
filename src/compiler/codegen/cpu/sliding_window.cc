#include "compiler/codegen/cpu/sliding_window.h"

#include <algorithm>
#include <utility>

#include "compiler/fusion/kinds.h"

namespace jaxe::codegen::cpu {

std::optional<SlidingWindow> SlidingWindow::of(const hlo::Instruction& hero, size_t dim) {
  if (hero.opcode != hlo::Opcode::kConvolution) return std::nullopt;
  const hlo::ConvolutionDims& dims = hero.attributes.convolution;
  for (size_t i = 0; i < dims.output_spatial.size(); ++i) {
    const hlo::WindowDim& window = hero.attributes.window[i];
    if (std::cmp_not_equal(dims.output_spatial[i], dim) || window.size > fusion::kMostSlidingTaps ||
        window.size <= window.stride)
      continue;
    // The reduced dimensions are the input's, without its batch.
    const int64_t in_input = dims.input_spatial[i];
    return SlidingWindow{static_cast<size_t>(in_input - (dims.input_batch < in_input)), window};
  }
  return std::nullopt;
}

std::vector<SlidingWindow::Product> SlidingWindow::products(int64_t neighbours) const {
  std::vector<Product> all;
  for (int64_t neighbour = 0; neighbour < neighbours; ++neighbour) {
    for (int64_t tap = 0; tap < window.size; ++tap) all.push_back({neighbour, tap});
  }
  const auto input = [&](const Product& each) {
    return each.neighbour * window.stride + each.tap * window.window_dilation;
  };
  std::stable_sort(all.begin(), all.end(),
                   [&](const Product& a, const Product& b) { return input(a) < input(b); });
  return all;
}

}  // namespace jaxe::codegen::cpu
