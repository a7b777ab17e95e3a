// Modules to and from XLA's HloModuleProto.
//
// Fields that jaxe has no use for are carried through. Only dead instructions are left out, and of
// a layout all but the order of its dimensions.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "compiler/hlo/module.h"

namespace jaxe::hlo {

// Checks that the graph is sound and has no cycle. Whether the ops make sense is for verify().
std::unique_ptr<Module> import_module(std::string_view proto);

std::string export_module(const Module& module);

}  // namespace jaxe::hlo
