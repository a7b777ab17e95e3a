// An FFI handler that does nothing, to time the call itself.

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

static ffi::Error do_nothing(ffi::AnyBuffer /*operand*/, ffi::Result<ffi::AnyBuffer> /*result*/) {
  return ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(no_op, do_nothing,
                              ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>());
