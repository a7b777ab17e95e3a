#include "call.h"

#include <numeric>

namespace jaxe_sycl {

int64_t product(std::span<const int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

Dims row_major_strides(const Dims& dims) {
  Dims strides(dims.size());
  std::exclusive_scan(dims.rbegin(), dims.rend(), strides.rbegin(), int64_t{1}, std::multiplies());
  return strides;
}

Call::Call(const jaxe::sycl_package::Request& request) : routine_(request.routine) {
  for (const auto& array : std::span(request.arrays, request.array_count)) {
    arrays_.push_back(
        {static_cast<Type>(array.element_type), {array.dims, array.dims + array.rank}});
    if (product(arrays_.back().dims) == 0) throw std::invalid_argument("an array is empty");
  }
  for (const auto& option : std::span(request.options, request.option_count)) {
    options_[option.name].assign(option.values, option.values + option.count);
  }
}

const Array& Call::array(size_t index) const {
  if (index >= arrays_.size()) throw std::invalid_argument("there are too few arrays");
  return arrays_[index];
}

const Dims& Call::option(const std::string& name) const {
  const auto found = options_.find(name);
  if (found == options_.end()) throw std::invalid_argument("the option " + name + " is missing");
  return found->second;
}

int64_t Plan::reserve(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  const int64_t offset = (workspace_bytes + kAlignment - 1) / kAlignment * kAlignment;
  workspace_bytes = offset + bytes;
  return offset;
}

}  // namespace jaxe_sycl
