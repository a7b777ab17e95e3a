// A request for a routine, in a form that is easy to read, and the plan that answers it.
#pragma once

#include <complex>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <sycl/sycl.hpp>
#include <vector>

#include "jaxe/sycl_package.h"

namespace jaxe_sycl {

using Dims = std::vector<int64_t>;

// The values are those of XLA's PrimitiveType.
enum class Type : uint8_t { kF16 = 10, kF32 = 11, kF64 = 12, kC64 = 15, kBF16 = 16, kC128 = 18 };

int64_t product(std::span<const int64_t> dims);
Dims row_major_strides(const Dims& dims);

struct Array {
  Type type;
  Dims dims;

  // As a batch of matrices.
  int64_t rows() const { return dims.at(dims.size() - 2); }
  int64_t columns() const { return dims.at(dims.size() - 1); }
  int64_t matrix_size() const { return rows() * columns(); }
  int64_t batch() const { return product(dims) / matrix_size(); }
};

class Call {
 public:
  explicit Call(const jaxe::sycl_package::Request& request);

  const std::string& routine() const { return routine_; }
  const Array& array(size_t index) const;
  const Dims& option(const std::string& name) const;
  int64_t number(const std::string& name) const { return option(name).at(0); }

 private:
  std::string routine_;
  std::vector<Array> arrays_;
  std::map<std::string, Dims> options_;
};

// The memory of one run.
struct Memory {
  void* const* arrays;
  char* workspace;

  template <typename T>
  T* at(size_t index) const {
    return static_cast<T*>(arrays[index]);
  }
};

struct Plan {
  // Several threads may call it at once, each with a queue of its own. It need not wait.
  std::function<void(sycl::queue&, const Memory&)> run;
  int64_t workspace_bytes = 0;
  bool allows_trial_run = true;

  // Returns the offset of that many more bytes of workspace.
  int64_t reserve(int64_t bytes);
};

// Calls `make` with a zero of the C++ type of the elements, if that is one of LAPACK's four.
template <typename Make>
Plan for_lapack_type(Type type, Make make) {
  switch (type) {
    case Type::kF32:
      return make(float{});
    case Type::kF64:
      return make(double{});
    case Type::kC64:
      return make(std::complex<float>());
    case Type::kC128:
      return make(std::complex<double>());
    default:
      throw std::invalid_argument("oneMKL lacks the routine for this type");
  }
}

template <typename T>
using Real = decltype(std::abs(T{}));
template <typename T>
constexpr bool kIsComplex = !std::is_same_v<T, Real<T>>;

// For routines that work in place. The two are normally the same array already.
template <typename T>
T* in_place(sycl::queue& queue, const Memory& memory, size_t operand, size_t result,
            int64_t count) {
  T* data = memory.at<T>(result);
  if (data != memory.at<T>(operand)) {
    queue.memcpy(data, memory.at<T>(operand), count * sizeof(T)).wait();
  }
  return data;
}

}  // namespace jaxe_sycl
