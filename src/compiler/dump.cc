#include "compiler/dump.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/hash.h"
#include "compiler/hlo/printer.h"

namespace jaxe::compiler {
namespace {

std::string file_name_from(std::string_view text) {
  constexpr size_t kLongest = 100;
  std::string name(text.substr(0, kLongest));
  std::replace_if(
      name.begin(), name.end(), [](unsigned char letter) { return std::isalnum(letter) == 0; },
      '_');
  return name;
}

std::string text_of(const program::Slice& slice) {
  return concat('s', slice.slot, '[', slice.offset, ':', slice.offset + slice.size, ']');
}

std::string text_of(const program::Buffer& buffer) { return text_of(buffer.slice); }

template <typename Item>
std::string text_of(const std::vector<Item>& items) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const Item& item : items) parts.push_back(text_of(item));
  return join(parts, ", ");
}

class PlanPrinter {
 public:
  explicit PlanPrinter(const program::Program& program) : program_(program) {}

  std::string block(const program::Sequence& thunks) {
    std::string text = "{\n";
    indent_ += "  ";
    for (const program::Thunk& thunk : thunks) {
      const std::string action =
          std::visit([&](const auto& each) { return line(each); }, thunk.action);
      text += concat(indent_, action, "  # ", thunk.label, '\n');
    }
    indent_.resize(indent_.size() - 2);
    return concat(text, indent_, '}');
  }

 private:
  std::string line(const program::KernelThunk& launch) const {
    return concat(program_.kernels[launch.kernel].name, " <", launch.group_count, " x ",
                  program_.kernels[launch.kernel].attributes.group_size, "> (",
                  text_of(launch.arguments), ')');
  }

  static std::string line(const program::CopyThunk& copy) {
    return concat("copy ", text_of(copy.source), " to ", text_of(copy.destination));
  }

  static std::string line(const program::AssertThunk& check) {
    return concat("assert not ", text_of(check.failed));
  }

  static std::string line(const program::CustomCallThunk& call) {
    return concat("call ", call.target, " (", text_of(call.operands), ") to (",
                  text_of(call.results), ')');
  }

  static std::string line(const program::ExchangeThunk& exchange) {
    std::string text = concat(exchange.ends_later ? "start " : "", exchange.name);
    for (const Dims& group : exchange.groups) text += concat(" {", join(group, ","), '}');
    for (const program::Route& route : exchange.routes) {
      text += concat(" (", text_of(route.sources), ") to (", text_of(route.destinations), ')');
    }
    if (const auto& runs = exchange.ragged) {
      text += concat(' ', text_of(runs->input), " to ", text_of(runs->output));
    }
    return text;
  }

  static std::string line(const program::EndThunk& end) { return "end " + end.name; }

  std::string line(const program::WhileThunk& loop) {
    if (!loop.shares) return in_order(loop);
    return concat("parallel in ", loop.shares->count, " of ", text_of(loop.shares->first), ' ',
                  in_order(loop));
  }

  std::string in_order(const program::WhileThunk& loop) {
    if (loop.trip_count) return concat("repeat ", *loop.trip_count, ' ', block(loop.body));
    return concat(loop.guarded_trips > 0 ? concat("guarded ", loop.guarded_trips, " trips ") : "",
                  "while ", text_of(loop.predicate), " of ", block(loop.condition), " do ",
                  block(loop.body));
  }

  std::string line(const program::ConditionalThunk& conditional) {
    std::string text = concat("switch ", text_of(conditional.selector));
    for (const program::Sequence& branch : conditional.branches) text += concat(' ', block(branch));
    return text;
  }

  const program::Program& program_;
  std::string indent_;
};

// The slots and the thunks, one to a line.
std::string launch_plan(const program::Program& program) {
  static constexpr std::array kKinds = {"parameter", "donated",        "output",
                                        "temporary", "host temporary", "constant"};
  static_assert(kKinds.size() == static_cast<size_t>(program::Slot::Kind::kConstant) + 1);
  std::string text;
  for (size_t i = 0; i < program.slots.size(); ++i) {
    const program::Slot& slot = program.slots[i];
    text +=
        concat('s', i, ": ", kKinds[static_cast<size_t>(slot.kind)], ", ", slot.size, " bytes\n");
  }
  return concat(text, program.name, ' ', PlanPrinter(program).block(program.thunks), '\n');
}

}  // namespace

Dump::Dump(const std::string& root, const std::string& module_name, std::string_view module_proto) {
  if (root.empty()) return;
  folder_ = concat(root, '/', file_name_from(module_name), '.',
                   digest_of(module_proto).hex().substr(0, 8));
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) invalid("cannot make the dump folder ", folder_, ": ", error.message());
}

void Dump::write(std::string_view stage, const hlo::Module& module) {
  if (folder_.empty()) return;
  const int number = stage_count_++;
  write_file(concat(number < 10 ? "0" : "", number, '_', file_name_from(stage), ".hlo"),
             to_string(module));
}

void Dump::write(const program::Program& program) const {
  if (folder_.empty()) return;
  write_file("plan.txt", launch_plan(program));
  for (const program::Kernel& kernel : program.kernels)
    write_file(kernel.name + ".cl", kernel.source);
}

void Dump::write_file(const std::string& name, const std::string& text) const {
  std::ofstream file(concat(folder_, '/', name));
  if (!(file << text << std::flush))
    invalid("cannot write ", name, " in the dump folder ", folder_);
}

}  // namespace jaxe::compiler
