// Small modules for tests.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "compiler/hlo/builder.h"

namespace jaxe::hlo {

inline Shape f32(Dims dims = {}) { return Shape::array(DType::kF32, std::move(dims)); }
inline Shape s32(Dims dims = {}) { return Shape::array(DType::kS32, std::move(dims)); }

inline std::unique_ptr<Module> module_of(const std::vector<Shape>& parameters,
                                         const std::function<Value(const Values&)>& root) {
  auto module = std::make_unique<Module>();
  module->set_entry(module->add_computation("main"));
  Values given;
  for (const Shape& shape : parameters) given.emplace_back(module->entry()->add_parameter(shape));
  module->entry()->set_root(root(given).get());
  return module;
}

// Empty if there is none.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace jaxe::hlo
