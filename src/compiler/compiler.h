// The compiler's entry point: a serialised HloModuleProto in, a program out. It needs no device and
// keeps no state, so any number of threads may compile at once.
#pragma once

#include <string>
#include <string_view>

#include "base/target.h"
#include "program/program.h"

namespace jaxe::compiler {

struct Options {
  Target target;
  std::string dump_dir;  // empty for no dumps
};

struct Compiled {
  program::Program program;
  std::string optimized_module;  // the HloModuleProto that the program was generated from
};

// A tuple result is returned as its leaves. Every port has the default memory kind.
Compiled compile(std::string_view module_proto, const Options& options);

}  // namespace jaxe::compiler
