// FFI handlers for the examples beside this file.

#include <cmath>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using Floats = ffi::Buffer<ffi::F32>;

// tanh, cut off to a straight line between -1 and 1.
ffi::Error apply_hard_tanh(Floats x, ffi::Result<Floats> y) {
  for (size_t index = 0; index < x.element_count(); ++index) {
    y->typed_data()[index] = std::fmin(std::fmax(x.typed_data()[index], -1.0F), 1.0F);
  }
  return ffi::Error::Success();
}

struct Gain {
  static inline ffi::TypeId id = {};
  float value;
};

ffi::Error apply_gain(Gain* gain, Floats x, ffi::Result<Floats> y) {
  for (size_t index = 0; index < x.element_count(); ++index) {
    y->typed_data()[index] = gain->value * x.typed_data()[index];
  }
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(hard_tanh, apply_hard_tanh,
                              ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    amplify, apply_gain, ffi::Ffi::Bind().Ctx<ffi::UserData<Gain>>().Arg<Floats>().Ret<Floats>());

extern "C" {
void* gain_type_id = &Gain::id;
}
