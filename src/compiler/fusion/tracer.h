// Follows a kernel's symbolic loop index from its root back through the ops fused into it.
#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "compiler/fusion/indexing.h"

namespace jaxe::fusion {

// One place in a kernel where an instruction's element is needed.
struct Access {
  Indices index;
  Index position;           // the same, in row-major order
  double evaluations = 0;   // over the whole kernel, counting a lone scalar as a full vector
  int64_t copies = 1;       // of the code, from unrolling
  int branch = 0;           // values are shared only within a branch of a concatenate
  bool one_to_one = false;  // with the root
};

// Adds an access to those that one kernel makes to one instruction, unless it is there already.
void add_access(std::vector<Access>& accesses, Access access);

class Tracer {
 public:
  explicit Tracer(bool is_gpu = false) : is_gpu_(is_gpu) {}

  using Visitor = std::function<void(hlo::Instruction& operand, Access access)>;

  // What a kernel with this root computes. For an update in place, `index` runs over the update
  // and `position` is where it is written.
  Access start(const hlo::Instruction& root);
  // Visits all that the instruction needs for one access, except the operands it updates in place.
  void trace(const hlo::Instruction& instruction, const Access& access, const Visitor& visit);

 private:
  bool is_gpu_;
  StartReader start_reader(const std::function<void(hlo::Instruction&, const Indices&)>& on_read);

  kernel::IndexPool pool_;
  std::map<std::tuple<const hlo::Instruction*, uint64_t, int64_t>, Index> starts_;
  int branches_ = 0;
};

}  // namespace jaxe::fusion
