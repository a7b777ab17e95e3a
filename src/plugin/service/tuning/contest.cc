#include "plugin/service/tuning/contest.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <random>

#include "base/log.h"
#include "base/packing.h"
#include "compiler/hlo/literal.h"
#include "plugin/service/self_test.h"
#include "runtime/core/executable.h"
#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"

namespace jaxe::pjrt {
namespace {

// A run repeats a short kernel until it takes this long, which hides the cost of starting it.
constexpr double kSecondsInRun = 3e-3;
constexpr int kRounds = 3;
// The fastest then meets the default so often, and must win most of those by this margin.
constexpr int kRoundsInFinal = 7;
constexpr double kMargin = 0.97;
// Where sums may be in another order, in roundings of the results' type.
constexpr double kRoundings = 64;

std::string random_literal(const Shape& shape, std::mt19937& random) {
  constexpr int64_t kPeriod = 10'007;
  const DType part = component_type(shape.dtype);
  std::string period;
  for (int64_t i = 0; i < std::min(kPeriod, shape.byte_size()); ++i) {
    const double value = is_float(part) ? std::uniform_real_distribution(-1.0, 1.0)(random)
                                        : static_cast<double>(random() % 2);
    period += hlo::scalar_literal(part, value);
  }
  std::string literal;
  while (std::ssize(literal) < shape.byte_size()) literal += period;
  literal.resize(shape.byte_size());
  return literal;
}

bool are_close(const std::string& got, const std::string& wanted, DType dtype) {
  const DType part = component_type(dtype);
  if (!is_float(part)) return got == wanted;
  double error = 0;
  double size = 0;
  for (int64_t i = 0; i < std::ssize(got) / byte_width(part); ++i) {
    const double value = hlo::decode_real(part, hlo::read_bits(wanted, part, i));
    error += std::pow(hlo::decode_real(part, hlo::read_bits(got, part, i)) - value, 2);
    size += value * value;
  }
  const double bound = std::min(std::ldexp(kRoundings, -info(part).mantissa_bits), 0.02);
  return error <= size * bound * bound;
}

class ContestRun {
 public:
  ContestRun(const codegen::Contest& contest, runtime::Device& device,
             const std::function<void(double)>& on_progress)
      : contest_(contest), device_(device), on_progress_(on_progress) {}

  TuningResult run() {
    admit_default();
    for (int number = 1; number < contest_.count; ++number) {
      on_progress_(static_cast<double>(number) / (contest_.count + 1));
      const runtime::Outcome failure = runtime::outcome_of([&] { admit(number); });
      if (failure) left_out(number, failure->what());
    }
    for (int round = 0; round < kRounds; ++round) {
      for (Runner& each : runners_)
        each.seconds = std::min(each.seconds, seconds_of(*each.executable));
    }
    return after_final(*std::ranges::min_element(runners_, {}, &Runner::seconds));
  }

 private:
  using Executable = std::shared_ptr<runtime::Executable>;

  struct Runner {
    codegen::Winner identity;
    Executable executable;
    double seconds = HUGE_VAL;
  };

  void left_out(int number, std::string_view reason) const {
    log_line(LogLevel::kInfo,
             concat("tuning leaves out variant ", number, " of ", contest_.label, ": ", reason));
  }

  Executable load(program::Program program) const {
    if (faulty_features_in(program, device_) != Features())
      invalid("it uses what this device is not trusted with");
    if (repeats_ > 1)
      program.thunks = {{program::WhileThunk{.body = program.thunks, .trip_count = repeats_}}};
    return std::make_shared<runtime::Executable>(
        device_, std::make_shared<program::Program>(std::move(program)));
  }

  runtime::Results execute(const runtime::Executable& executable) const {
    runtime::Results results = executable.execute(pointers_, {});
    if (const runtime::Outcome& failure = results.done->wait()) throw Error(*failure);
    return results;
  }

  double seconds_of(const runtime::Executable& executable) const {
    on_progress_(contest_.count / (contest_.count + 1.0));
    const auto start = std::chrono::steady_clock::now();
    execute(executable);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    return time.count() / static_cast<double>(repeats_);
  }

  std::vector<std::string> values_of(const runtime::Executable& executable) const {
    std::vector<std::string> literals;
    for (const runtime::StoragePtr& output : execute(executable).outputs) {
      const runtime::Buffer buffer(executable.program().results[literals.size()].shape, output);
      std::string& literal = literals.emplace_back(buffer.shape().byte_size(), '\0');
      const runtime::EventPtr copied =
          runtime::copy_to_host(buffer, literal.data(), runtime::byte_strides(buffer.shape()));
      if (const runtime::Outcome& failure = copied->wait()) throw Error(*failure);
    }
    return literals;
  }

  // Sub-byte elements have a byte each inside a program, and so travel as bytes.
  static program::Program with_whole_bytes(program::Program program) {
    for (auto* ports : {&program.parameters, &program.results}) {
      for (program::Port& port : *ports) {
        if (is_packed(port.shape.dtype)) port.shape.dtype = DType::kU8;
      }
    }
    return program;
  }

  void admit_default() {
    const program::Program program = with_whole_bytes(contest_.entrant(0).program);
    std::mt19937 random;
    for (const program::Port& port : program.parameters) {
      const auto fixed = contest_.fixed_parameters.find(pointers_.size());
      const std::string literal = fixed != contest_.fixed_parameters.end()
                                      ? fixed->second
                                      : random_literal(port.shape, random);
      pointers_.push_back(&arguments_.emplace_back(
          port.shape, runtime::copy_from_host(device_.default_memory(), port.shape, literal.data(),
                                              runtime::byte_strides(port.shape))));
    }
    const Executable once = load(program);
    wanted_ = values_of(*once);
    const auto start = std::chrono::steady_clock::now();
    execute(*once);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    repeats_ = static_cast<int64_t>(std::ceil(kSecondsInRun / std::max(time.count(), 1e-6)));
    runners_.push_back({{0, contest_.name}, load(program)});
  }

  void admit(int number) {
    codegen::Entrant entrant = contest_.entrant(number);
    const auto is_known = [&](const Runner& each) { return each.identity.name == entrant.name; };
    if (std::ranges::any_of(runners_, is_known)) return;
    const Executable executable = load(with_whole_bytes(std::move(entrant.program)));
    const std::vector<std::string> got = values_of(*executable);
    for (size_t i = 0; i < got.size(); ++i) {
      const DType dtype = executable->program().results[i].shape.dtype;
      if (contest_.has_equal_bits ? got[i] != wanted_[i] : !are_close(got[i], wanted_[i], dtype))
        return left_out(number, "its values differ");
    }
    runners_.push_back({{number, entrant.name}, executable});
  }

  // The least of many times flatters whichever was luckiest.
  TuningResult after_final(const Runner& fastest) const {
    const Runner& usual = runners_.front();
    TuningResult result{usual.identity, usual.seconds, usual.seconds, contest_.label};
    if (&fastest == &usual) return result;
    std::vector<double> ratios;
    for (int round = 0; round < kRoundsInFinal; ++round) {
      const double before = seconds_of(*usual.executable);
      ratios.push_back(seconds_of(*fastest.executable) / before);
    }
    std::ranges::sort(ratios);
    if (ratios[kRoundsInFinal * 2 / 3] > kMargin) return result;
    result.winner = fastest.identity;
    result.seconds *= ratios[kRoundsInFinal / 2];
    return result;
  }

  const codegen::Contest& contest_;
  runtime::Device& device_;
  const std::function<void(double)>& on_progress_;
  std::deque<runtime::Buffer> arguments_;
  std::vector<runtime::Buffer*> pointers_;
  std::vector<std::string> wanted_;
  int64_t repeats_ = 1;
  std::vector<Runner> runners_;  // the default first
};

}  // namespace

TuningResult run_contest(const codegen::Contest& contest, runtime::Device& device,
                         const std::function<void(double)>& on_progress) {
  return ContestRun(contest, device, on_progress).run();
}

}  // namespace jaxe::pjrt
