// Turns the fusions of one module into kernels and the thunks that launch them.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "base/target.h"
#include "compiler/codegen/options.h"
#include "compiler/hlo/module.h"
#include "program/program.h"

namespace jaxe::codegen {

// Where a fusion's values live. The scratch slice overlaps nothing else that the fusion touches.
struct FusionMemory {
  std::vector<program::Slice> operands;
  std::vector<program::Slice> outputs;
  program::Slice scratch;
  // Finds a place for bytes that outlive the lowering.
  std::function<program::Slice(const std::string&)> constant;
};

class Emitter {
 public:
  Emitter(const Target& target, const CodegenOptions& options);
  ~Emitter();
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;

  // False if its kernel may compute an element twice.
  bool may_overwrite_operands(const hlo::Instruction& fusion);
  // Temporary memory that the fusion needs while it runs.
  int64_t scratch_bytes(const hlo::Instruction& fusion);
  void append_launches(const hlo::Instruction& fusion, const FusionMemory& memory,
                       program::Sequence& thunks);
  // Merges the small launches in `program.thunks`, and fills `program.kernels`.
  void finish(program::Program& program);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace jaxe::codegen
