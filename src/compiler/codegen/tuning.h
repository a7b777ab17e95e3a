// Choosing among the variants of a kernel by their time on a device. The compiler has no device, so
// it hands each choice to a tuner as small programs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/fusion_kernel.h"
#include "program/program.h"

namespace jaxe::codegen {

// The names are digests of the kernels. So a result can never be taken for another kernel's.
struct Entrant {
  std::string name;
  program::Program program;
};

struct Contest {
  std::string name;   // of the first entrant, which is the default
  std::string label;  // for the user
  int count = 0;
  std::function<Entrant(int)> entrant;
  std::map<size_t, std::string> fixed_parameters;  // the others may hold any small numbers
  bool has_equal_bits = true;
};

struct Winner {
  int number = 0;
  std::string name;
};

class Tuner {
 public:
  virtual ~Tuner() = default;
  virtual std::optional<Winner> winner_of(const std::string& contest) = 0;
  virtual bool holds_contests() const = 0;
  virtual void hold(const std::vector<Contest>& contests) = 0;
};

// Has the tuner decide those of the module's kernels that it has not yet.
void hold_contests(const hlo::Module& module, const Target& target, const CodegenOptions& options);

// The winning variant, if the tuner knows one, and else the default.
FusionKernel generate_tuned_kernel(const hlo::Instruction& fusion, const Target& target,
                                   const CodegenOptions& options);

}  // namespace jaxe::codegen
