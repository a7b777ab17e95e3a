// The rules that call_libraries() applies. For each kind of op, one function says whether it is
// large enough to repay a call, and one builds what may stand for it, or returns an empty value.
//
// A call costs two waits for the device, and nothing fuses into it. The sizes are estimates of
// where that stops mattering. sycl/src/routines.h describes the routines.
#pragma once

#include <map>
#include <string>

#include "compiler/passes/libraries/libraries.h"
#include "compiler/passes/patterns.h"

namespace jaxe::passes {

constexpr int64_t kFewestMultiplications = int64_t{1} << 27;

bool is_large_matmul(const Instruction& dot);
Value offer_matmul(Instruction& dot, const Libraries& libraries);

bool is_large_convolution(const Instruction& convolution);
Value offer_convolution(Instruction& convolution, const Libraries& libraries);

bool is_large_fft(const Instruction& fft);
Value offer_fft(Instruction& fft, const Libraries& libraries);

// For the custom calls by which JAX asks for LAPACK, which would run on the host.
bool is_large_factorisation(const Instruction& call);
// Above 16 x 16, and before our own kernels or routines take it.
Value offer_larger_factorisation(Instruction& call, const Libraries& libraries);
Value offer_factorisation(Instruction& call, const Libraries& libraries);

// As the text of an attribute.
std::string dictionary_of(const std::map<std::string, Dims>& options);

// The call, or an empty value if the libraries refuse it. `options` is a dictionary's text.
Value offer(const Libraries& libraries, std::string_view routine, const Values& operands,
            const Shape& result, const std::string& options,
            std::vector<hlo::OutputAlias> aliases = {});

// The same, but a narrow float result that is refused is asked for in f32, and then rounded.
Value offer_in_any_width(const Libraries& libraries, std::string_view routine,
                         const Values& operands, const Shape& result, const std::string& options);

// Whether both operands are of one float type, and the result is of that or, if it is narrow, f32.
bool has_library_types(const Instruction& contraction);

}  // namespace jaxe::passes
