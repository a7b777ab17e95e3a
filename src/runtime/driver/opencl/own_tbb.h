// Intel's CPU runtime needs the TBB that came with it. The dynamic linker would give it any other
// that the process has already loaded under the same name, as OpenVINO's is.
#pragma once

#include <string>

namespace jaxe::driver::opencl {

// Does nothing unless another TBB keeps `runtime` from loading. Then it loads `runtime` with the
// TBB beside it, or raises an error that names the other.
void load_with_own_tbb(const std::string& runtime);

}  // namespace jaxe::driver::opencl
