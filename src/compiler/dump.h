// Writes the stages of one compilation into a folder of its own, for people to read.
#pragma once

#include <string>
#include <string_view>

#include "compiler/hlo/module.h"
#include "program/program.h"

namespace jaxe::compiler {

class Dump {
 public:
  // Does nothing if `root` is empty. The folder is named after the module and its content.
  Dump(const std::string& root, const std::string& module_name, std::string_view module_proto);

  void write(std::string_view stage, const hlo::Module& module);
  // The launch plan, and each kernel as a .cl file.
  void write(const program::Program& program) const;

 private:
  void write_file(const std::string& name, const std::string& text) const;

  std::string folder_;
  int stage_count_ = 0;
};

}  // namespace jaxe::compiler
