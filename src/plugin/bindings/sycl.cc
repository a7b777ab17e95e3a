// Telling the core about the package jaxe-sycl.

#include "plugin/bindings/export.h"
#include "runtime/sycl/package.h"

namespace jaxe::bindings {

JAXE_BINDING void jaxe_private_set_sycl_package(const char* library, const char* versions) {
  runtime::sycl::set_package(library, versions);
}

JAXE_BINDING void jaxe_private_close_sycl_package() { runtime::sycl::close_package(); }

}  // namespace jaxe::bindings
