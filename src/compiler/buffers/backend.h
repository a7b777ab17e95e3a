// What ordering, memory planning and lowering need to know about fusions. It is an interface so
// that they can be checked against kernels of any aliasing behaviour.
#pragma once

#include <vector>

#include "compiler/codegen/emitter.h"
#include "compiler/fusion/aliasing.h"

namespace jaxe::compiler {

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::vector<fusion::Alias> in_place_updates(const hlo::Instruction& fusion) = 0;
  virtual std::vector<fusion::Alias> possible_overwrites(const hlo::Instruction& fusion) = 0;
  virtual int64_t scratch_bytes(const hlo::Instruction& fusion) = 0;
  virtual int64_t smallest_costly_copy() const = 0;
  // Arrays up to this size share no memory with what is used a few steps before or after them. That
  // would order launches that could else be merged.
  virtual int64_t largest_spaced_array() const { return 0; }
  // How many trips of a parallel loop can be under way.
  virtual int64_t parallel_trips() const { return 1; }
  virtual void append_launches(const hlo::Instruction& fusion, const codegen::FusionMemory& memory,
                               program::Sequence& thunks) = 0;
};

}  // namespace jaxe::compiler
