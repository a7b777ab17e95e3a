#include "plugin/service/self_test.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/log.h"
#include "compiler/compiler.h"
#include "compiler/hlo/builder.h"
#include "compiler/hlo/proto/proto.h"
#include "runtime/core/executable.h"
#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"

namespace jaxe::pjrt {
namespace {

constexpr int64_t kSide = 128;

struct Format {
  DType dtype;
  uint16_t one;
  uint16_t quarter;  // added to the bits of a number from 1 to 2
};

constexpr Format kFormats[] = {{DType::kBF16, 0x3f80, 0x20}, {DType::kF16, 0x3c00, 0x100}};

struct Verdicts {
  std::mutex mutex;
  std::map<const driver::Builder*, bool>
      by_builder;  // true for faulty units; builders are never destroyed
};

Verdicts& verdicts() {
  static auto* const state = new Verdicts;
  return *state;
}

bool uses_xmx(const program::Program& program) {
  return std::any_of(program.kernels.begin(), program.kernels.end(), [](const auto& kernel) {
    return kernel.attributes.features.has(Feature::kXmx);
  });
}

std::string matmul_module(const Shape& operand) {
  hlo::Module module;
  module.name = "matrix_check";
  hlo::Computation* main = module.add_computation("main");
  const hlo::Values operands{main->add_parameter(operand), main->add_parameter(operand)};
  main->set_root(hlo::build(operands[0], hlo::Opcode::kDot, operands, {.dot = {{1}, {0}}},
                            Shape::array(DType::kF32))
                     .get());
  module.set_entry(main);
  return hlo::export_module(module);
}

// Numbers of three bits, so that the sums are exact in any order.
runtime::StoragePtr operand_on(runtime::Device& device, const Shape& shape, const Format& format,
                               uint64_t seed) {
  std::vector<uint16_t> elements(kSide * kSide);
  for (uint16_t& element : elements) {
    seed = hash_combine(seed, 1);
    element = (seed & 0x8000) | (format.one + seed % 8 * format.quarter);
  }
  return runtime::copy_from_host(device.default_memory(), shape, elements.data(),
                                 runtime::byte_strides(shape));
}

std::vector<float> multiply(runtime::Device& device, const Target& target, const Format& format) {
  const Shape shape = Shape::array(format.dtype, {kSide, kSide});
  const auto program = std::make_shared<program::Program>(
      compiler::compile(matmul_module(shape), {.target = target}).program);
  if (uses_xmx(*program) != target.features.has(Feature::kXmx)) {
    internal("the check's product does not use the matrix units");
  }
  runtime::Buffer lhs(shape, operand_on(device, shape, format, 2));
  runtime::Buffer rhs(shape, operand_on(device, shape, format, 3));
  runtime::Buffer* const arguments[] = {&lhs, &rhs};
  const runtime::Buffer product(
      program->results[0].shape,
      std::make_shared<runtime::Executable>(device, program)->execute(arguments, {}).outputs[0]);
  std::vector<float> values(kSide * kSide);
  const runtime::EventPtr copied =
      runtime::copy_to_host(product, values.data(), runtime::byte_strides(product.shape()));
  if (const runtime::Outcome& failure = copied->wait()) throw Error(*failure);
  return values;
}

// Empty if there is none.
std::string find_fault(runtime::Device& device) {
  Target plain = device.info().target;
  plain.features = {};
  try {
    for (const Format& format : kFormats) {
      if (multiply(device, device.info().target, format) != multiply(device, plain, format)) {
        return concat("they give wrong ", name_of(format.dtype), " products");
      }
    }
  } catch (const Error& error) {
    // Running out of memory, say, tells us nothing about them.
    if (error.code() != ErrorCode::kInternal) throw;
    return error.what();
  }
  return "";
}

}  // namespace

// No lock is held meanwhile: the check waits for the device, whose callbacks may be compiling.
bool needs_faulty_xmx(const program::Program& program, runtime::Device& device) {
  if (!uses_xmx(program)) return false;
  const driver::Builder* builder = &device.driver().builder();
  std::unique_lock lock(verdicts().mutex);
  if (verdicts().by_builder.contains(builder)) return verdicts().by_builder[builder];
  lock.unlock();
  const std::string fault = find_fault(device);
  if (!fault.empty()) {
    log_line(LogLevel::kWarning,
             concat("jaxe does not use the matrix units of ", device.info().name, ": ", fault));
  }
  lock.lock();
  return verdicts().by_builder[builder] = !fault.empty();
}

bool xmx_failed(runtime::Device& device) {
  const std::lock_guard lock(verdicts().mutex);
  const auto verdict = verdicts().by_builder.find(&device.driver().builder());
  return verdict != verdicts().by_builder.end() && verdict->second;
}

}  // namespace jaxe::pjrt
