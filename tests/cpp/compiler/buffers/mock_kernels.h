// Fusions that stand for any kernel, and two independent ways to run a module of them: by value,
// straight from the graph, and in memory, from the thunks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/buffers/backend.h"
#include "compiler/hlo/module.h"
#include "program/program.h"

namespace jaxe::compiler {

using Arrays = std::vector<std::string>;

struct MockKernel {
  // A mixing kernel's outputs depend on every byte of its inputs.
  enum class Kind : uint8_t { kMix, kIncrement, kIsBelow };

  Kind kind = Kind::kMix;
  std::vector<fusion::Alias> in_place;
  std::vector<fusion::Alias> overwrites;
  int64_t scratch = 0;
  int bound = 0;                // for kIsBelow
  bool is_transparent = false;  // whether a counting kernel shows the compiler what it does
};

class MockBackend : public Backend {
 public:
  hlo::Instruction* add_fusion(hlo::Computation& computation, const Shape& shape,
                               const std::vector<hlo::Instruction*>& operands,
                               MockKernel kernel = {});

  std::vector<fusion::Alias> in_place_updates(const hlo::Instruction& fusion) override;
  std::vector<fusion::Alias> possible_overwrites(const hlo::Instruction& fusion) override;
  int64_t scratch_bytes(const hlo::Instruction& fusion) override;
  int64_t smallest_costly_copy() const override { return 1; }
  void append_launches(const hlo::Instruction& fusion, const codegen::FusionMemory& memory,
                       program::Sequence& thunks) override;

  program::Program compile(hlo::Module& module);
  Arrays evaluate(const hlo::Computation& computation, const Arrays& arguments) const;
  // Fails the test if a kernel is given memory that breaks its rules, or if read-only memory
  // changes.
  Arrays execute(const program::Program& program, const Arrays& arguments) const;

 private:
  class Machine;

  Arrays evaluate(const hlo::Instruction& instruction, const std::vector<Arrays>& operands) const;

  std::vector<MockKernel> kernels_;  // a fusion's `attributes.k` is its position
};

int count_overlapped_kernels(const program::Sequence& thunks);
int count_copies(const program::Sequence& thunks);

}  // namespace jaxe::compiler
