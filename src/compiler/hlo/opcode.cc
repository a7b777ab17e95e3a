#include "compiler/hlo/opcode.h"

#include <array>
#include <unordered_map>

namespace jaxe::hlo {
namespace {

struct Row {
  Opcode opcode;
  std::string_view name;
  int operands;
  int flags;
};

#define JAXE_ROW(enumerator, name, operands, flags) Row{Opcode::enumerator, name, operands, flags},
constexpr std::array<Row, static_cast<size_t>(Opcode::kUnknown) + 1> kRows = {
    JAXE_HLO_OPCODES(JAXE_ROW)};
#undef JAXE_ROW

const Row& row(Opcode opcode) { return kRows[static_cast<size_t>(opcode)]; }

}  // namespace

std::string_view name_of(Opcode opcode) { return row(opcode).name; }

std::optional<Opcode> opcode_from_name(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, Opcode> map;
    for (const Row& entry : kRows) {
      if (entry.opcode != Opcode::kUnknown) map.emplace(entry.name, entry.opcode);
    }
    return map;
  }();
  const auto found = by_name.find(name);
  if (found == by_name.end()) return std::nullopt;
  return found->second;
}

std::optional<int> operand_count(Opcode opcode) {
  if (row(opcode).operands < 0) return std::nullopt;
  return row(opcode).operands;
}

bool has_flag(Opcode opcode, OpcodeFlag flag) { return (row(opcode).flags & flag) != 0; }

}  // namespace jaxe::hlo
