// The planner walks from the results toward the parameters. When it reaches an op it knows every
// kernel and index that needs it, and compares computing it in each of those places with storing
// it.
#include "compiler/fusion/planner.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "compiler/fusion/analysis.h"
#include "compiler/fusion/contraction.h"
#include "compiler/fusion/interior_padding.h"
#include "compiler/fusion/kinds.h"
#include "compiler/fusion/tracer.h"
#include "compiler/hlo/fp64.h"
#include "compiler/hlo/unpacking.h"

namespace jaxe::fusion {
namespace {

using hlo::Instruction;
using hlo::Opcode;

// Costs are for one element, in units of a simple op.
constexpr double kExpensiveOpCost = 30;
constexpr double kDivideCost = 12;
constexpr double kGatherCost = 30;
constexpr double kHeroCost = 1000;
// For one more kernel, whatever its size.
constexpr double kCpuLaunchCost = 600;
constexpr double kGpuLaunchCost = 20'000;
constexpr size_t kMaxCopiesOfAnOp = 64;
// Each reshape that cuts across the one before multiplies the length of an index.
constexpr int64_t kLongestIndex = 256;
constexpr double kRowsThatPayForTranspose = 32;
constexpr double kMinWidenedReads = 1 << 18;
constexpr double kMaxButterflyOperandLoads = 2.5;

// Arrays that outgrow the caches cost more to move.
double load_cost(const Instruction& instruction) {
  constexpr int64_t kCachedBytes = 2 << 20;
  const Shape& shape = instruction.shape;
  const double bytes = static_cast<double>(std::max<int64_t>(byte_width(shape.dtype), 2));
  return shape.byte_size() > kCachedBytes ? 3 * bytes : bytes;
}

double size_of(const Instruction& instruction) {
  return static_cast<double>(product(result_dims(instruction)));
}

double own_cost(const Instruction& instruction) {
  if (is_view(instruction) || instruction.opcode == Opcode::kConstant) return 0;
  if (has_flag(instruction.opcode, hlo::kExpensive)) return kExpensiveOpCost;
  switch (instruction.opcode) {
    case Opcode::kDivide:
      return kDivideCost;
    case Opcode::kPad:
    case Opcode::kConcatenate:
      return 3;
    case Opcode::kGather:
      return instruction.attributes.slice_sizes.empty() ||
                     instruction.attributes.slice_sizes.back() == 1
                 ? kGatherCost
                 : 1;
    default:
      return 1;
  }
}

const Instruction& under_reshapes(const Instruction& instruction) {
  const Instruction* source = &instruction;
  while (is_reshape(*source)) source = source->operand(0);
  return *source;
}

// A matmul makes vectors along the innermost dimension of one operand's own. They must be
// whole vectors of the fusion's result too, or the ops after it would have to gather and scatter.
bool keeps_vectors(const Instruction& matmul, const Access& access, const Indices& written) {
  constexpr int64_t kLanes = 16;
  const auto innermost = std::find_if(written.rbegin(), written.rend(),
                                      [](const Index& index) { return !index.is_constant(); });
  const Contraction contraction(matmul);
  const Indices space_index = delinearize(access.position, contraction.space());
  for (const Contraction::Role role : {Contraction::Role::kLeft, Contraction::Role::kRight}) {
    int64_t axis = std::ssize(space_index) - 1;
    while (axis >= 0 && (contraction.roles()[axis] != role || space_index[axis].is_constant()))
      --axis;
    const Index rest = space_index.at(axis) - *innermost;
    if (!depends_on(rest, *innermost) &&
        (rest.is_constant() || (innermost->range().hi + 1) % kLanes == 0))
      return true;
  }
  return false;
}

// Directly or through padding, and only such as are matmuls.
bool feeds_only_convolutions(const Instruction& instruction) {
  return std::ranges::all_of(instruction.users(), [](const Instruction* user) {
    if (user->opcode == Opcode::kPad)
      return !user->users().empty() && feeds_only_convolutions(*user);
    return user->opcode == Opcode::kConvolution && kind_of(*user) == Kind::kMatmul;
  });
}

// Those test a pixel once for all of its channels.
bool pads_pixels_for_thin_convolutions(const Instruction& instruction) {
  constexpr int64_t kFewestChannels = 32;
  return instruction.opcode == Opcode::kPad && instruction.shape.rank() > 0 &&
         instruction.shape.dims.back() >= kFewestChannels &&
         instruction.attributes.padding.back() == hlo::PadDim{} &&
         std::ranges::all_of(instruction.users(), [&](const Instruction* user) {
           return user->opcode == Opcode::kConvolution && kind_of(*user) == Kind::kReduction &&
                  user->operand(0) == &instruction &&
                  std::ranges::all_of(
                      user->attributes.window,
                      [](const hlo::WindowDim& dim) { return dim.size <= kMostSlidingTaps; }) &&
                  user->attributes.convolution.feature_group_count == instruction.shape.dims.back();
         });
}

bool moves_innermost_dim(const Instruction& instruction) {
  const int64_t innermost = innermost_dim(instruction.shape.dims);
  return instruction.opcode == Opcode::kTranspose && innermost >= 0 &&
         instruction.attributes.dimensions[innermost] !=
             innermost_dim(instruction.operand(0)->shape.dims);
}

bool widens_a_float(const Instruction& instruction) {
  if (instruction.opcode != Opcode::kConvert) return false;
  const DType from = instruction.operand(0)->shape.dtype;
  return is_float(from) && summing_type(from) != from && instruction.shape.dtype == DType::kF32;
}

// Such a window is read again from the cache, as fast as a copy of it would be.
bool takes_long_rows(const Instruction& instruction) {
  constexpr int64_t kLongRowBytes = 1024;
  if (instruction.opcode != Opcode::kDynamicSlice) return false;
  const Dims& whole = instruction.operand(0)->shape.dims;
  int64_t bytes = byte_width(instruction.shape.dtype);
  for (size_t dim = whole.size(); dim-- > 0;) {
    bytes *= instruction.shape.dims[dim];
    if (instruction.shape.dims[dim] < whole[dim]) break;
  }
  return bytes >= kLongRowBytes;
}

class Planner {
 public:
  Planner(hlo::Computation& computation, const Target& target, int64_t max_operands, bool fuses)
      : computation_(computation),
        is_gpu_(is_gpu(target)),
        has_fp64_(target.has_fp64),
        max_operands_(max_operands),
        order_(computation.post_order()),
        facts_(computation.id_bound()) {
    for (const Instruction* instruction : order_) {
      learn(*instruction);
      facts(*instruction).is_stored |= !fuses;
    }
    facts(*computation.root()).is_stored = true;
  }

  void run() {
    while (!plan()) {
    }
    for (auto fusion = plans_.rbegin(); fusion != plans_.rend(); ++fusion) build(*fusion);
  }

 private:
  struct Facts {
    Kind kind = Kind::kNotFusible;
    bool is_stored = false;     // whatever the costs
    bool is_updated = false;    // in place, by some user
    bool is_butterfly = false;  // or a unary op of one
    double cost = 0;            // to compute it from the values that are likely to be stored
  };

  struct Plan {
    std::vector<Instruction*> members;  // the root first, and users before their operands
    Access written;
    Kind kind = Kind::kLoop;
    int64_t size = 0;
    int64_t inputs = 0;  // needed, and not yet taken in
  };

  using Demands = std::map<size_t, std::vector<Access>>;  // by fusion

  Facts& facts(const Instruction& instruction) { return facts_[instruction.id()]; }

  // What has other users, or follows a hero that it cannot share a kernel with, is likely stored.
  double cost_as_operand(const Instruction& operand, const Instruction& user) {
    const Facts& known = facts(operand);
    if (known.kind == Kind::kNotFusible) return load_cost(operand);
    const bool is_private =
        operand.users().size() == 1 && (known.cost < kHeroCost || is_one_to_one(user));
    return is_private ? known.cost : std::min(known.cost, load_cost(operand));
  }

  bool is_emulated(const Instruction& instruction) const {
    return !has_fp64_ && needs_fp64(instruction);
  }

  void learn(const Instruction& instruction) {
    Facts& known = facts(instruction);
    known.kind = kind_of(instruction);
    const std::vector<Instruction*>& operands = instruction.operands();
    for (size_t i = 0; i < operands.size(); ++i) {
      const bool is_updated = i < in_place_count(instruction);
      facts(*operands[i]).is_updated |= is_updated;
      facts(*operands[i]).is_stored |= is_updated || known.kind == Kind::kNotFusible;
      // Every work-item would emulate such a scalar for itself.
      facts(*operands[i]).is_stored |=
          is_emulated(*operands[i]) && size_of(*operands[i]) == 1 && !is_emulated(instruction);
    }
    // The passes of an FFT say by a transpose in which order the next one reads best.
    const bool follows_butterfly =
        operands.size() == 1 && is_one_to_one(instruction) && facts(*operands[0]).is_butterfly;
    const bool gives_order = follows_butterfly && is_view(instruction);
    known.is_butterfly = known.kind == Kind::kButterfly || (follows_butterfly && !gives_order);
    known.is_stored |= gives_order || (!is_gpu_ && makes_cells(instruction));
    if (known.kind != Kind::kLoop) {
      known.cost = takes_epilogue(instruction) ? kHeroCost : load_cost(instruction);
      return;
    }
    const double reduced_elements =
        is_reduction(instruction) ? static_cast<double>(product(reduced_dims_of(instruction))) : 1;
    known.cost = own_cost(instruction) * (is_emulated(instruction) ? kFp64EmulationCost : 1) *
                 reduced_elements;
    for (auto operand = operands.begin(); operand != operands.end(); ++operand) {
      const double share =
          std::min(1.0, size_of(**operand) / size_of(instruction) / reduced_elements);
      const bool is_repeat = operand != operands.begin() && *operand == operand[-1];
      if (!is_repeat)
        known.cost += cost_as_operand(**operand, instruction) * share * reduced_elements;
    }
  }

  bool fits(const Instruction& instruction, const Demands& demands) const {
    const int64_t operands = std::ssize(instruction.operands());
    return std::all_of(demands.begin(), demands.end(), [&](const auto& demand) {
      const Plan& fusion = plans_[demand.first];
      return operands == 0 || (fusion.size + demand.second[0].copies <= kLargestFusion &&
                               fusion.inputs + operands - 1 <= max_operands_);
    });
  }

  // A small piece that is read late, out of an array that is updated in place, would keep the old
  // array alive and force a copy of all of it.
  bool holds_back_an_update(const Instruction& instruction, const Demands& demands) {
    if (!takes_piece(instruction)) return false;
    const Instruction& whole = under_reshapes(*instruction.operand(0));
    if (!facts(whole).is_updated || size_of(whole) < 4 * size_of(instruction)) return false;
    return std::any_of(demands.begin(), demands.end(), [&](const auto& demand) {
      const Instruction& root = *plans_[demand.first].members[0];
      return in_place_count(root) == 0 || root.operand(0) != &whole;
    });
  }

  bool should_inline(const Instruction& instruction, const Demands& demands) {
    const Facts& known = facts(instruction);
    if (instruction.opcode == Opcode::kConstant) return true;
    if (known.is_stored || !instruction.shape.is_array() || !fits(instruction, demands) ||
        holds_back_an_update(instruction, demands)) {
      return false;
    }
    size_t copies = 0;
    double evaluations = 0;
    for (const auto& [fusion, accesses] : demands) {
      copies += accesses.size();
      for (const Access& access : accesses) {
        if (access.position.length() > kLongestIndex) return false;
        evaluations += access.evaluations;
      }
    }
    if (known.kind != Kind::kLoop) {
      const auto& [fusion, accesses] = *demands.begin();
      return copies == 1 && accesses[0].one_to_one && plans_[fusion].kind == Kind::kLoop &&
             takes_epilogue(instruction) &&
             (known.kind != Kind::kMatmul ||
              keeps_vectors(instruction, accesses[0], plans_[fusion].written.index));
    }
    if (copies > kMaxCopiesOfAnOp) return false;
    if (!is_gpu_ && pads_pixels_for_thin_convolutions(instruction)) return true;
    // A GPU tests the edges of an image while XMX is busy, but needs its channels in vectors.
    if (is_gpu_ && feeds_only_convolutions(instruction)) {
      if (instruction.opcode == Opcode::kPad) return true;
      if (moves_innermost_dim(instruction)) return false;
    }
    // Or a CPU would gather or widen it again for every row.
    if (!is_gpu_ &&
        (moves_innermost_dim(instruction) ||
         (widens_a_float(instruction) && evaluations >= kMinWidenedReads)) &&
        evaluations >= kRowsThatPayForTranspose * size_of(instruction) &&
        plans_[demands.begin()->first].kind == Kind::kReduction) {
      return false;
    }
    if (is_view(instruction) || instruction.opcode == Opcode::kIota || is_unpacking(instruction) ||
        takes_long_rows(instruction)) {
      return true;
    }
    const double load = load_cost(instruction);
    // A butterfly has a copy of its operand's code for each point, which is slow to build.
    if (known.cost > kMaxButterflyOperandLoads * load &&
        std::any_of(demands.begin(), demands.end(), [&](const auto& demand) {
          return plans_[demand.first].kind == Kind::kButterfly && demand.second[0].copies > 1;
        })) {
      return false;
    }
    const double stored = std::max(size_of(instruction), 16.0) * (known.cost + 1.5 * load) +
                          evaluations * load + (is_gpu_ ? kGpuLaunchCost : kCpuLaunchCost);
    return evaluations * known.cost <= stored;
  }

  void take_in(size_t fusion, Instruction& instruction, const std::vector<Access>& accesses) {
    Plan& plan = plans_[fusion];
    plan.members.push_back(&instruction);
    if (facts(instruction).kind != Kind::kLoop) plan.kind = facts(instruction).kind;
    --plan.inputs;
    for (const Access& access : accesses) {
      plan.size += access.copies;
      tracer_.trace(instruction, access, [&](Instruction& operand, Access needed) {
        std::vector<Access>& known = demands_[operand.id()][fusion];
        if (known.empty()) ++plan.inputs;
        add_access(known, std::move(needed));
      });
    }
  }

  // An update in place may read its target only where it writes. If it would read elsewhere, its
  // operands are stored first. Returns whether that changed anything.
  bool separate_hazards(const Instruction& target, const Demands& demands) {
    bool changed = false;
    for (const auto& [fusion, accesses] : demands) {
      const Plan& plan = plans_[fusion];
      const std::vector<Instruction*>& operands = plan.members[0]->operands();
      const auto targets_end =
          operands.begin() + static_cast<ptrdiff_t>(in_place_count(*plan.members[0]));
      if (std::find(operands.begin(), targets_end, &target) == targets_end) continue;
      const bool is_safe = plan.members[0]->opcode != Opcode::kScatter &&
                           std::all_of(accesses.begin(), accesses.end(), [&](const Access& access) {
                             return access.position == plan.written.position;
                           });
      if (is_safe) continue;
      for (const Instruction* operand : operands)
        changed |= !std::exchange(facts(*operand).is_stored, true);
    }
    return changed;
  }

  // Returns false if it must be done again, with more values stored.
  bool plan() {
    plans_.clear();
    demands_.assign(computation_.id_bound(), {});
    bool is_final = true;
    for (auto next = order_.rbegin(); next != order_.rend(); ++next) {
      Instruction& instruction = **next;
      const Demands demands = std::move(demands_[instruction.id()]);
      const Facts& known = facts(instruction);
      if (known.is_updated && separate_hazards(instruction, demands)) is_final = false;
      if (known.kind == Kind::kNotFusible) continue;
      const bool is_inlined = !demands.empty() && should_inline(instruction, demands);
      if (is_inlined) {
        for (const auto& [fusion, accesses] : demands) take_in(fusion, instruction, accesses);
      }
      if (is_inlined || instruction.opcode == Opcode::kConstant) continue;
      // Another name for the same bytes is free, and indices are plainest in the operand's shape.
      if (is_reshape(instruction)) facts(*instruction.operand(0)).is_stored = true;
      const Access written = tracer_.start(instruction);
      plans_.push_back({.written = written, .inputs = 1});
      take_in(plans_.size() - 1, instruction, {written});
    }
    return is_final;
  }

  void build(const Plan& plan) {
    Instruction& root = *plan.members[0];
    if (std::all_of(plan.members.begin(), plan.members.end(),
                    [](const Instruction* member) { return is_reshape(*member); })) {
      Instruction* alias =
          computation_.add(Opcode::kBitcast, root.shape, {plan.members.back()->operand(0)});
      alias->metadata = root.metadata;
      return root.replace_uses_with(alias);
    }
    hlo::Computation* fused = computation_.parent()->add_computation("fused");
    std::vector<Instruction*> inputs;
    const auto add_input = [&](Instruction* input) {
      inputs.push_back(input);
      return fused->add_parameter(input->shape);
    };
    std::unordered_map<const Instruction*, Instruction*> clones;
    const Instruction* hero = &root;
    for (auto member = plan.members.rbegin(); member != plan.members.rend(); ++member) {
      const std::vector<Instruction*>& originals = (*member)->operands();
      std::vector<Instruction*> operands;
      for (size_t i = 0; i < originals.size(); ++i) {
        Instruction* original = originals[i];
        Instruction*& clone = clones[original];
        // What is updated in place is a parameter that plays no other part in the update.
        const bool needs_own = i < in_place_count(**member) &&
                               ((clone != nullptr && clone->opcode != Opcode::kParameter) ||
                                std::count(originals.begin(), originals.end(), original) > 1);
        if (!needs_own && clone == nullptr) clone = add_input(original);
        operands.push_back(needs_own ? add_input(original) : clone);
      }
      clones[*member] = fused->add_clone(**member, std::move(operands));
      if (facts(**member).kind != Kind::kLoop) hero = *member;
    }
    fused->set_root(clones[&root]);
    Instruction* fusion =
        computation_.add(Opcode::kFusion, root.shape, std::move(inputs),
                         {.fusion_kind = plan.kind == Kind::kLoop ? "kLoop" : "kInput"}, {fused});
    fusion->metadata = hero->metadata;
    root.replace_uses_with(fusion);
  }

  hlo::Computation& computation_;
  bool is_gpu_;
  bool has_fp64_;
  int64_t max_operands_;
  std::vector<Instruction*> order_;
  std::vector<Facts> facts_;
  Tracer tracer_{is_gpu_};
  std::vector<Plan> plans_;  // consumers first
  std::vector<Demands> demands_;
};

}  // namespace

void form_fusions(hlo::Computation& computation, const Target& target, int64_t max_operands,
                  bool fuses) {
  Planner(computation, target, max_operands, fuses).run();
}

}  // namespace jaxe::fusion
