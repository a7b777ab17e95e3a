// Runs a compiled program with one result, on arrays that are given and returned as literals.
#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "runtime/core/executable.h"
#include "runtime/core/transfer.h"
#include "runtime/core/transpose_plan.h"

namespace jaxe {

inline std::string run(runtime::Device& device, const program::Program& program,
                       const std::vector<std::string>& literals) {
  std::deque<runtime::Buffer> buffers;
  std::vector<runtime::Buffer*> arguments;
  for (const program::Port& parameter : program.parameters) {
    const Shape& shape = parameter.shape;
    arguments.push_back(&buffers.emplace_back(
        shape,
        runtime::copy_from_host(device.default_memory(), shape, literals.at(buffers.size()).data(),
                                runtime::byte_strides(shape))));
  }
  const auto executable =
      std::make_shared<runtime::Executable>(device, std::make_shared<program::Program>(program));
  const runtime::Buffer result(program.results[0].shape,
                               executable->execute(arguments, {}).outputs[0]);
  std::string literal(result.shape().byte_size(), '\0');
  if (const runtime::Outcome failure =
          copy_to_host(result, literal.data(), runtime::byte_strides(result.shape()))->wait())
    ADD_FAILURE() << failure->what();
  return literal;
}

}  // namespace jaxe
