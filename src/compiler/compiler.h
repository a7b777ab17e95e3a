// The compiler's entry point: a serialised HloModuleProto in, a program out. It needs no device and
// keeps no state, so any number of threads may compile at once.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.h"
#include "compiler/codegen/options.h"
#include "compiler/passes/layouts.h"
#include "compiler/passes/libraries/libraries.h"
#include "program/program.h"

namespace jaxe::compiler {

enum class Stage : uint8_t { kBeforeScheduling, kAfterScheduling };

// A user's pass over the fused module, as an HloModuleProto. It returns nothing to leave the module
// as it is, and raises an Error to fail the compilation.
struct Transform {
  std::string name;
  Stage stage = Stage::kBeforeScheduling;
  std::function<std::optional<std::string>(std::string_view module_proto)> apply;
};

struct Options {
  Target target;
  codegen::CodegenOptions codegen;
  std::string dump_dir;               // empty for no dumps
  std::vector<Transform> transforms;  // those of one stage run in this order
  // The module is one device's part, and so already partitioned.
  int64_t replicas = 1;
  int64_t partitions = 1;
  bool has_host_parameters = false;
  passes::Libraries libraries;
  passes::PortLayouts layouts;
};

struct Compiled {
  program::Program program;
  std::string optimized_module;  // the HloModuleProto that the program was generated from
};

// A tuple result is returned as its leaves. Every port has the default memory kind.
Compiled compile(std::string_view module_proto, const Options& options);

}  // namespace jaxe::compiler
