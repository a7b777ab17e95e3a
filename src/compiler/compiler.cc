#include "compiler/compiler.h"

#include "base/error.h"
#include "compiler/buffers/lowering.h"
#include "compiler/buffers/overlap.h"
#include "compiler/buffers/rematerialization.h"
#include "compiler/buffers/schedule.h"
#include "compiler/dump.h"
#include "compiler/fusion/fusion.h"
#include "compiler/hlo/fp64.h"
#include "compiler/hlo/proto/proto.h"
#include "compiler/hlo/verifier.h"
#include "compiler/passes/collectives/collectives.h"
#include "compiler/passes/offload.h"
#include "compiler/passes/passes.h"

namespace jaxe::compiler {
namespace {

class EmitterBackend : public Backend {
 public:
  explicit EmitterBackend(const Options& options)
      : emitter_(options.target, options.codegen), target_(options.target) {}

  std::vector<fusion::Alias> in_place_updates(const hlo::Instruction& fusion) override {
    return fusion::in_place_updates(fusion);
  }
  std::vector<fusion::Alias> possible_overwrites(const hlo::Instruction& fusion) override {
    if (!emitter_.may_overwrite_operands(fusion)) return {};
    return fusion::possible_overwrites(fusion);
  }
  int64_t scratch_bytes(const hlo::Instruction& fusion) override {
    return emitter_.scratch_bytes(fusion);
  }
  void append_launches(const hlo::Instruction& fusion, const codegen::FusionMemory& memory,
                       program::Sequence& thunks) override {
    emitter_.append_launches(fusion, memory, thunks);
  }
  // Below this a loop may well become one kernel, in which a copy costs next to nothing.
  int64_t smallest_costly_copy() const override { return int64_t{16} << 10; }
  int64_t largest_spaced_array() const override { return is_gpu(target_) ? 512 << 10 : 0; }
  int64_t parallel_trips() const override {
    return is_gpu(target_) ? target_.resident_work_items / kUsualGroupSize : target_.compute_units;
  }
  void finish(program::Program& program) { emitter_.finish(program); }

 private:
  codegen::Emitter emitter_;
  const Target& target_;
};

std::unique_ptr<hlo::Module> import_verified(std::string_view proto) {
  std::unique_ptr<hlo::Module> module = hlo::import_module(proto);
  hlo::verify(*module);
  module->remove_dead();
  return module;
}

Shape parameters_of(const hlo::Module& module) {
  std::vector<Shape> parameters;
  for (const hlo::Instruction* parameter : module.entry()->parameters())
    parameters.push_back(parameter->shape);
  return Shape::tuple(parameters);
}

std::string signature_of(const hlo::Module& module) {
  return concat(parameters_of(module).to_string(), " -> ",
                module.entry()->root()->shape.to_string());
}

void drop_schedules(const hlo::Module& module) {
  for (hlo::Computation* computation : module.post_order()) computation->schedule.clear();
}

// As the caller knows them, whatever their buffers hold.
void restore_shapes(std::vector<program::Port>& ports, const Shape& all,
                    const std::vector<Dims>& layouts) {
  const std::vector<Shape> shapes = all.leaves();
  for (size_t i = 0; i < ports.size(); ++i) {
    ports[i].shape = shapes[i];
    ports[i].shape.minor_to_major = i < layouts.size() ? layouts[i] : Dims();
  }
}

class Compilation {
 public:
  Compilation(std::string_view proto, const Options& options)
      : options_(options),
        module_(import_verified(proto)),
        dump_(options.dump_dir, module_->name, proto),
        backend_(options) {}

  Compiled run() {
    dump_.write("imported", *module_);
    const Shape parameters = parameters_of(*module_);
    const Shape results = module_->entry()->root()->shape;
    drop_schedules(*module_);
    if (options_.partitions > 1) passes::distrust_partitioned_loops(*module_);
    passes::honour_port_layouts(*module_, options_.layouts);
    expand_collectives();
    passes::make_offloads_explicit(*module_, options_.has_host_parameters);
    make_kernels(passes::Effort::kFull);
    if (grid_.size() > 1) passes::merge_all_reduces(*module_, grid_, overlaps_exchanges());
    rematerialize_fills(*module_);
    apply_transforms(Stage::kBeforeScheduling);
    ModuleDataflow flows = order();
    if (apply_transforms(Stage::kAfterScheduling)) flows = order();
    std::string optimized_module = hlo::export_module(*module_);
    if (grid_.size() > 1 && passes::split_reducing_collectives(*module_, grid_)) {
      make_kernels(passes::Effort::kLeast);
      flows = order();
    }
    if (overlaps_exchanges()) overlap_exchanges(*module_, flows);
    program::Program program = lower(*module_, flows, backend_, grid_);
    backend_.finish(program);
    restore_shapes(program.parameters, parameters, options_.layouts.parameters);
    restore_shapes(program.results, results, options_.layouts.results);
    program.emulates_fp64_arrays = !options_.target.has_fp64 && find_fp64(*module_, 2) != nullptr;
    dump_.write(program);
    return {std::move(program), std::move(optimized_module)};
  }

 private:
  // On the CPU, an exchange and a kernel would only take the cores from each other.
  bool overlaps_exchanges() const { return grid_.size() > 1 && is_gpu(options_.target); }

  // Also makes calls of the fusions that cannot be emitted, since those may hold collectives.
  void expand_collectives() {
    passes::dissolve_fusions(*module_, [&](const hlo::Instruction& each) {
      return !fusion::is_emittable(each, options_.target);
    });
    passes::expand_collectives(*module_, grid_);
  }

  // Leaves every computing op inside a fusion that can be emitted.
  void make_kernels(passes::Effort effort) {
    passes::prepare_for_fusion(
        *module_, options_.target, effort,
        [&](std::string_view pass, const hlo::Module& module) { dump_.write(pass, module); },
        options_.libraries);
    fusion::fuse(*module_, options_.target, options_.codegen.fuses);
    module_->remove_dead();
    dump_.write("fuse", *module_);
  }

  ModuleDataflow order() {
    ModuleDataflow flows = analyze_dataflow(*module_, backend_);
    schedule(*module_, flows);
    dump_.write("schedule", *module_);
    return flows;
  }

  // Returns whether the module has changed.
  bool apply_transforms(Stage stage) {
    std::string proto;
    std::vector<std::string> authors;
    for (const Transform& transform : options_.transforms) {
      if (transform.stage != stage) continue;
      if (proto.empty()) proto = hlo::export_module(*module_);
      blame({transform.name}, [&] {
        std::optional<std::string> changed = transform.apply(proto);
        if (!changed || *changed == proto) return;
        proto = std::move(*changed);
        adopt(import_verified(proto));
        dump_.write(transform.name, *module_);
        authors.push_back(transform.name);
      });
    }
    if (authors.empty()) return false;
    if (stage == Stage::kBeforeScheduling) drop_schedules(*module_);
    blame(authors, [&] {
      expand_collectives();
      make_kernels(passes::Effort::kLeast);
    });
    return true;
  }

  void adopt(std::unique_ptr<hlo::Module> module) {
    const std::string before = signature_of(*module_);
    const std::string after = signature_of(*module);
    if (before != after) invalid("it changed the program's signature from ", before, " to ", after);
    module_ = std::move(module);
  }

  static void blame(const std::vector<std::string>& transforms,
                    const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& error) {
      fail(error.code(), "the HLO transformation \"", join(transforms, "\" or \""),
           "\" failed: ", error.what());
    }
  }

  const Options& options_;
  const hlo::DeviceGrid grid_ = {options_.replicas, options_.partitions};
  std::unique_ptr<hlo::Module> module_;
  Dump dump_;
  EmitterBackend backend_;
};

}  // namespace

Compiled compile(std::string_view module_proto, const Options& options) {
  return Compilation(module_proto, options).run();
}

}  // namespace jaxe::compiler
