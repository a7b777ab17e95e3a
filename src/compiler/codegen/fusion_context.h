// What the emitter of one kind of kernel is given: a fusion, its memory, and the part of it to do.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/target.h"
#include "compiler/codegen/elemental/elemental.h"
#include "compiler/codegen/options.h"
#include "compiler/fusion/analysis.h"

namespace jaxe::codegen {

using kernel::Tail;

// A box of indices.
struct Box {
  Indices origin;
  Dims dims;

  static Box whole(const Dims& dims) { return {Indices(dims.size()), dims}; }
  // The index that lies `offset` into the box.
  Indices at(Indices offset) const;
};

// Where an element goes in a user that is made of it by one-to-one ops.
Indices index_after(const hlo::Instruction& instruction, const Indices& index,
                    const hlo::Instruction& user);

// The temporary global memory of one launch, handed out as further parameters.
class Scratch {
 public:
  Array allocate(Builder& builder, DType dtype, int64_t count);
  // Elements that are known when the kernel is made. These come after all other arrays.
  Array constant(Builder& builder, DType dtype, std::string bytes);
  const Dims& sizes() const { return sizes_; }
  const std::vector<std::string>& constants() const { return constants_; }

 private:
  Dims sizes_;  // in bytes
  std::vector<std::string> constants_;
};

// Work whose steps must wait for one another is emitted once for each of several launches, which
// all allocate the same scratch memory.
struct Launch {
  int number = 0;
  int count = 1;  // the emitter raises it
  // Of the kernel. All variants give the same bits, and the first is the default.
  int variant = 0;
  int variant_count = 1;

  template <typename Config>
  const Config& choose(const std::vector<Config>& variants) {
    constexpr int kMaxVariants = 10;
    const int offered = std::min(static_cast<int>(variants.size()), kMaxVariants);
    variant_count = std::max(variant_count, offered);
    return variants[variant < offered ? variant : 0];
  }
};

struct FusionContext {
  Builder& builder;
  const Target& target;
  const CodegenOptions& options;
  const fusion::FusionAnalysis& analysis;
  Elemental& values;
  Scratch& scratch;
  Launch& launch;
  std::vector<Array> outputs;
  Box box;  // within the fusion's space
  // False inside a block fusion, where the blocks are what the tasks share.
  bool shares_tasks = true;

  const hlo::Instruction& hero() const { return *analysis.hero; }

  // Runs independent iterations, on several tasks if the fusion may.
  void parallel_for(int64_t count, const Builder::LoopBody& body) const;

  // Where in the results the hero's value at an index of the space goes.
  Index result_position(const Indices& index) const;
  // Takes the hero's values at some indices of the space through the rest of the fusion, and stores
  // the results.
  void emit_epilogue(const std::vector<Indices>& indices, const std::vector<Numbers>& results,
                     const Tail& tail) const;

  // For a fusion with no hero: computes and stores the results at some indices.
  void compute(const std::vector<Indices>& indices, const Tail& tail) const;
  // For an update in place: computes and stores its element at this index.
  void update(const Indices& index, const Tail& tail) const;

  // The one of `count` alternatives that is estimated to be fastest.
  size_t cheapest(size_t count, const std::function<void(size_t)>& emit) const;
  void emit_cheapest(size_t count, const std::function<void(size_t)>& emit) const {
    emit(cheapest(count, emit));
  }
};

}  // namespace jaxe::codegen
