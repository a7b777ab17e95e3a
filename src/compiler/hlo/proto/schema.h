// How shapes, literals and instructions map to XLA's messages, in both directions.
#pragma once

#include <string>
#include <vector>

#include "compiler/hlo/module.h"
#include "compiler/hlo/proto/codec.h"

namespace jaxe::hlo {

void bind_shape(Codec& codec, Shape& shape);

// Binds a LiteralProto's elements. A tuple has one string for each of its leaves.
void bind_literal(Codec& codec, const Shape& shape, std::vector<std::string>& leaves);

void bind_metadata(Codec& instruction_codec, Metadata& metadata);

// Binds the fields of an HloInstructionProto that `opcode` uses, and then all that are left.
void bind_attributes(Codec& codec, Opcode opcode, Attributes& attributes);
void bind_groups(Codec& codec, Opcode opcode, std::vector<Dims>& groups);

}  // namespace jaxe::hlo
