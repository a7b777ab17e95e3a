// Custom calls whose code is built into the runtime, for the CPU. A kernel for each of their sizes
// would take far longer to build than to run.
#pragma once

#include <string_view>

namespace jaxe::program {

// Along the middle dimension of an array of rank three. Its shapes tell a real transform from a
// complex one, and a real line has no inner dimension. The boolean attribute is `inverse`.
constexpr std::string_view kFftTarget = "jaxe.fft";

// From a batch of Hermitian matrices to their ascending eigenvalues and, if there is a second
// result, their eigenvectors. A matrix that is not finite gives NaN. The boolean attribute is
// `lower`.
constexpr std::string_view kEighTarget = "jaxe.eigh";
constexpr int kLargestEighSide = 32;

}  // namespace jaxe::program
