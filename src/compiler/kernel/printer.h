// Prints kernel IR as OpenCL C. No other part of the compiler writes that language.
#pragma once

#include <set>
#include <span>
#include <string>

#include "compiler/kernel/ir.h"

namespace jaxe::kernel {

// A function that does nothing. A CPU keeps no vector in a register across its call.
inline constexpr const char* kFreeRegisters = "free_registers";

// A C function that takes `int task, int tasks`, a `__global char*` for each global buffer, and a
// `__local char*` if it needs local memory.
struct PrintedFunction {
  std::string name;  // from a hash of the text: equal work gives equal names
  std::string text;
  std::set<std::string> declarations;  // that must come before it
  size_t buffer_count = 0;
  KernelAttributes attributes;
};

PrintedFunction print_function(const Function& function);

struct PrintedKernel {
  std::string name;  // from a hash of the source
  std::string source;
};

// A kernel that runs the last function, which may call the others. The sources of different kernels
// can be concatenated.
PrintedKernel print_kernel(std::span<const PrintedFunction* const> functions);

}  // namespace jaxe::kernel
