// Fourier transforms, by oneMKL.

#include <mutex>
#include <oneapi/mkl/dft.hpp>
#include <unordered_map>

#include "routines.h"

namespace jaxe_sycl {
namespace {

namespace dft = oneapi::mkl::dft;

// Between a signal, of real or complex numbers, and its spectrum.
template <typename Signal>
class Transform {
 public:
  explicit Transform(const Call& call)
      : lengths_(call.option("lengths")),
        is_inverse_(call.number("inverse") != 0),
        batch_(product(call.array(is_inverse_ ? 1 : 0).dims) / product(lengths_)) {}

  // A descriptor is tied to the queue that it was committed to.
  auto& descriptor_for(sycl::queue& queue) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Descriptor>& descriptor = descriptors_[queue];
    if (!descriptor) descriptor = commit(queue);
    return *descriptor;
  }

  void run(sycl::queue& queue, const Memory& memory) {
    Descriptor& descriptor = descriptor_for(queue);
    if (is_inverse_) {
      dft::compute_backward(descriptor, memory.at<Spectrum>(0), memory.at<Signal>(1));
    } else {
      dft::compute_forward(descriptor, memory.at<Signal>(0), memory.at<Spectrum>(1));
    }
  }

 private:
  using Spectrum = std::complex<Real<Signal>>;
  using Descriptor = dft::descriptor<std::is_same_v<Real<Signal>, float> ? dft::precision::SINGLE
                                                                         : dft::precision::DOUBLE,
                                     kIsComplex<Signal> ? dft::domain::COMPLEX : dft::domain::REAL>;

  // They start with the offset of the first element.
  static Dims strides_of(const Dims& dims) {
    Dims strides = row_major_strides(dims);
    strides.insert(strides.begin(), 0);
    return strides;
  }

  std::unique_ptr<Descriptor> commit(sycl::queue& queue) const {
    using enum dft::config_param;
    Dims frequencies = lengths_;
    if (!kIsComplex<Signal>) frequencies.back() = frequencies.back() / 2 + 1;
    auto descriptor = std::make_unique<Descriptor>(lengths_);
    descriptor->set_value(PLACEMENT, dft::config_value::NOT_INPLACE);
    descriptor->set_value(DESTROY_INPUT, dft::config_value::AVOID);
    descriptor->set_value(NUMBER_OF_TRANSFORMS, batch_);
    descriptor->set_value(FWD_STRIDES, strides_of(lengths_));
    descriptor->set_value(BWD_STRIDES, strides_of(frequencies));
    descriptor->set_value(FWD_DISTANCE, product(lengths_));
    descriptor->set_value(BWD_DISTANCE, product(frequencies));
    descriptor->set_value(BACKWARD_SCALE, 1 / static_cast<double>(product(lengths_)));
    descriptor->commit(queue);
    return descriptor;
  }

  const Dims lengths_;
  const bool is_inverse_;
  const int64_t batch_;
  std::mutex mutex_;
  std::unordered_map<sycl::queue, std::unique_ptr<Descriptor>> descriptors_;
};

}  // namespace

Plan plan_fft(sycl::queue& queue, const Call& call) {
  const Array& signal = call.array(call.number("inverse") ? 1 : 0);
  return for_lapack_type(signal.type, [&]<typename Signal>(Signal) -> Plan {
    const auto transform = std::make_shared<Transform<Signal>>(call);
    transform->descriptor_for(queue);
    return {[transform](sycl::queue& on, const Memory& memory) { transform->run(on, memory); }};
  });
}

}  // namespace jaxe_sycl
