// Fourier transforms of any length on the CPU, with no kernel to build.
#pragma once

#include <functional>

#include "runtime/routines/fft_stage.h"
#include "runtime/routines/host.h"

namespace jaxe::runtime::routines {

// Along the middle dimension of [outer, length, inner]. Real lines have no inner dimension.
struct FftProblem {
  FftType type = FftType::kForward;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// A complex number is two `T`s. The output of a complex transform may be its input.
template <typename T>
using Fft = std::function<void(const T* input, T* output, Host& host)>;

template <typename T>
Fft<T> plan_fft(const FftProblem& problem, InstructionSet set = best_instruction_set());

template <typename T>
Chirp<T> make_chirp(int64_t length, bool is_inverse);

}  // namespace jaxe::runtime::routines
