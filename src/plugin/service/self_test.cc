#include "plugin/service/self_test.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/log.h"
#include "compiler/codegen/gpu/matmul_config.h"
#include "compiler/compiler.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/literal.h"
#include "compiler/hlo/proto/proto.h"
#include "runtime/core/executable.h"
#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"

namespace jaxe::pjrt {
namespace {

using codegen::gpu::MatmulConfig;
using enum Feature;

// Of all three dimensions. It suits 2D blocks of any type, and leaves short last tiles.
constexpr int64_t kSide = 80;

struct Probe {
  Feature feature;
  DType dtype;
  bool is_transposed = false;  // both operands
  Features with;               // it is left out unless these are trusted
};

constexpr Features kWithXmx = Features::of({kXmx});
constexpr Probe kProbes[] = {
    {kLargeRegisters, DType::kF32},
    {kLocalBlockIo, DType::kF32},
    {kLocalBlockIo, DType::kBF16, false, kWithXmx},
    {kIntegerDot, DType::kS8},
    {kXmx, DType::kBF16},
    {kXmx, DType::kF16},
    {kXmx, DType::kS8},
    {kXmxTf32, DType::kF32},
    {kBlock2d, DType::kF32},
    {kBlock2d, DType::kBF16, false, kWithXmx},
    {kBlock2d, DType::kBF16, true, kWithXmx},
    {kBlock2d, DType::kS8, false, kWithXmx},
    {kSplitBarrier, DType::kF32, false, Features::of({kBlock2d})},
    {kEmulatedFp64, DType::kF64},
};

struct Verdicts {
  Features checked;
  Features faulty;
};

// Adds to what is known of the device's builder, and returns all of it. Builders are never
// destroyed.
Verdicts verdicts_of(runtime::Device& device, const Verdicts& added = {}) {
  static auto* const mutex = new std::mutex;
  static auto* const by_builder = new std::map<const driver::Builder*, Verdicts>;
  const std::lock_guard lock(*mutex);
  Verdicts& known = (*by_builder)[&device.driver().builder()];
  return known = {known.checked | added.checked, known.faulty | added.faulty};
}

Features features_of(const program::Program& program) {
  Features all;
  for (const program::Kernel& kernel : program.kernels) all = all | kernel.attributes.features;
  return all;
}

// Whole numbers, so that the sums are exact in any order. For float64 they are too long for
// float32.
double entry(const Probe& probe, int operand, int64_t row, int64_t column) {
  const int small = static_cast<int>(hash_combine(hash_combine(operand + 1, row), column) % 15) - 7;
  return probe.dtype == DType::kF64 ? small * 32'771 : small;
}

DType sum_type(const Probe& probe) {
  return probe.dtype == DType::kF64 ? probe.dtype
         : is_float(probe.dtype)    ? DType::kF32
                                    : DType::kS32;
}

std::string expected_sums(const Probe& probe) {
  std::string literal;
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < kSide; ++k)
      sum += entry(probe, 0, i / kSide, k) * entry(probe, 1, k, i % kSide);
    literal += hlo::scalar_literal(sum_type(probe), sum);
  }
  return literal;
}

std::string matmul_module(const Probe& probe, const Shape& operand) {
  hlo::Module module;
  module.name = "self_test";
  hlo::Computation* main = module.add_computation("main");
  const hlo::Values operands{main->add_parameter(operand), main->add_parameter(operand)};
  const int64_t turned = probe.is_transposed ? 1 : 0;
  const hlo::Attributes attributes{
      .dot = {{1 - turned}, {turned}},
      .precision = {Dims(2, probe.feature == kXmxTf32 ? hlo::Precision::kHigh : 0)}};
  main->set_root(
      build(operands[0], hlo::Opcode::kDot, operands, attributes, Shape::array(sum_type(probe)))
          .get());
  module.set_entry(main);
  return hlo::export_module(module);
}

runtime::StoragePtr operand_on(runtime::Device& device, const Probe& probe, const Shape& shape,
                               int operand) {
  std::string literal;
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    const double value = probe.is_transposed ? entry(probe, operand, i % kSide, i / kSide)
                                             : entry(probe, operand, i / kSide, i % kSide);
    literal += hlo::scalar_literal(probe.dtype, value);
  }
  return runtime::copy_from_host(device.default_memory(), shape, literal.data(),
                                 runtime::byte_strides(shape));
}

// By a kernel that uses exactly these features.
std::string multiply(runtime::Device& device, const Probe& probe, Features features) {
  const Shape shape = Shape::array(probe.dtype, {kSide, kSide});
  compiler::Options options{.target = device.info().target};
  options.target.features = features;
  options.codegen.edit_matmul_configs = [&](std::vector<MatmulConfig>& configs) {
    // So small a matmul would not ask for more registers.
    if (features.has(kLargeRegisters)) configs.front().features.add(kLargeRegisters);
    const Features chosen =
        features.without(Features::of({kEmulatedFp64}));  // follows from the type
    std::erase_if(configs, [&](const MatmulConfig& config) { return config.features != chosen; });
  };
  const auto program = std::make_shared<program::Program>(
      compiler::compile(matmul_module(probe, shape), options).program);
  if (features_of(*program) != features) internal("the check's matmul does not use it");
  runtime::Buffer lhs(shape, operand_on(device, probe, shape, 0));
  runtime::Buffer rhs(shape, operand_on(device, probe, shape, 1));
  runtime::Buffer* const arguments[] = {&lhs, &rhs};
  const runtime::Buffer sums(
      program->results[0].shape,
      std::make_shared<runtime::Executable>(device, program)->execute(arguments, {}).outputs[0]);
  std::string literal(sums.shape().byte_size(), '\0');
  const runtime::EventPtr copied =
      runtime::copy_to_host(sums, literal.data(), runtime::byte_strides(sums.shape()));
  if (const runtime::Outcome& failure = copied->wait()) throw Error(*failure);
  return literal;
}

void check(Feature feature, runtime::Device& device);

// Empty if there is none.
std::string find_fault(Feature feature, runtime::Device& device) {
  if (std::string fault = device.driver().feature_fault(feature); !fault.empty()) return fault;
  for (const Probe& probe : kProbes) {
    if (probe.feature != feature) continue;
    for (const FeatureInfo& other : kFeatures) {
      if (probe.with.has(other.feature) && device.info().target.features.has(other.feature))
        check(other.feature, device);
    }
    if (!trusted_target(device).features.has(probe.with)) continue;
    try {
      // Where the plain kernel is wrong too, as when nothing executes, the feature is not to blame.
      const Probe plain = feature == kEmulatedFp64 ? Probe{feature, DType::kF32} : probe;
      if (multiply(device, probe, probe.with | Features::of({feature})) != expected_sums(probe) &&
          multiply(device, plain, {}) == expected_sums(plain))
        return concat("it gives wrong ", name_of(probe.dtype), " matmuls");
    } catch (const Error& error) {
      // Running out of memory, say, tells us nothing about it.
      if (error.code() != ErrorCode::kInternal) throw;
      return error.what();
    }
  }
  return "";
}

// No lock is held meanwhile: the check waits for the device, whose callbacks may be compiling.
void check(Feature feature, runtime::Device& device) {
  if (verdicts_of(device).checked.has(feature)) return;
  const std::string fault = find_fault(feature, device);
  if (!fault.empty()) {
    log_line(LogLevel::kWarning,
             concat("jaxe does not use ", kFeatures[static_cast<size_t>(feature)].name, " on ",
                    device.info().name, ": ", fault));
  }
  const Features checked = Features::of({feature});
  verdicts_of(device, {checked, fault.empty() ? Features() : checked});
}

}  // namespace

Features faulty_features_in(const program::Program& program, runtime::Device& device) {
  const Features used = features_of(program);
  if (used == Features()) return {};
  for (const FeatureInfo& each : kFeatures) {
    if (used.has(each.feature) && device.info().target.features.has(each.feature))
      check(each.feature, device);
  }
  return used.without(trusted_target(device).features);
}

Target trusted_target(runtime::Device& device) {
  Target target = device.info().target;
  target.features = target.features.without(verdicts_of(device).faulty);
  return target;
}

}  // namespace jaxe::pjrt
