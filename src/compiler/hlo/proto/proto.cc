#include "compiler/hlo/proto/proto.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/hlo/proto/proto_fields.h"
#include "compiler/hlo/proto/schema.h"

namespace jaxe::hlo {
namespace {

using ModuleField = field::HloModuleProto;
using ComputationField = field::HloComputationProto;
using InstructionField = field::HloInstructionProto;

// Passes recurse from callers to callees.
constexpr int kDeepestCalls = 1000;
// Every call is inlined, so a few lines of calls that each call twice would fill any memory.
constexpr int64_t kMaxInstructions = 10'000'000;
// XLA's instruction ids hold the computation's id above these bits.
constexpr int kLocalIdBits = 32;

// An instruction whose edges are still numbers.
struct Record {
  std::string name;
  Opcode opcode = Opcode::kUnknown;
  Shape shape;
  Attributes attributes;
  Metadata metadata;
  std::string annotations;
  std::vector<std::string> literals;
  int64_t id = 0;
  Dims operands;
  Dims control_predecessors;
  Dims called;
};

struct Sequence {
  int64_t computation = 0;
  Dims instructions;
};

void bind_record(Codec& codec, Record& record) {
  using F = InstructionField;
  codec.bind(F::kName, record.name);
  std::string opcode = concat(name_of(record.opcode), record.attributes.unknown_opcode);
  codec.bind(F::kOpcode, opcode);
  record.opcode = opcode_from_name(opcode).value_or(Opcode::kUnknown);
  if (record.opcode == Opcode::kUnknown) record.attributes.unknown_opcode = opcode;
  bind_metadata(codec, record.metadata);
  codec.message(F::kShape, [&](Codec& inner) { bind_shape(inner, record.shape); });
  codec.bind(F::kId, record.id);
  codec.bind(F::kOperandIds, record.operands);
  codec.bind(F::kControlPredecessorIds, record.control_predecessors);
  codec.bind(F::kCalledComputationIds, record.called);
  if (record.opcode == Opcode::kConstant) {
    codec.message(F::kLiteral,
                  [&](Codec& inner) { bind_literal(inner, record.shape, record.literals); });
  }
  codec.encoded({F::kSharding, F::kParameterReplication, F::kStatisticsViz, F::kOriginalValue},
                record.annotations);
}

void bind_donation(Codec& codec, std::vector<OutputAlias>& aliases, std::vector<Donor>& donors) {
  codec.message(ModuleField::kInputOutputAlias, [&](Codec& list) {
    list.messages(field::HloInputOutputAliasProto::kEntries, aliases,
                  [](Codec& entry, OutputAlias& alias) {
                    using F = field::AliasEntryProto;
                    constexpr int64_t kMayAlias = 1;
                    constexpr int64_t kMustAlias = 2;
                    int64_t kind = alias.is_required ? kMustAlias : kMayAlias;
                    entry.bind(F::kOutputShapeIndex, alias.output_path);
                    entry.bind(F::kParameterNumber, alias.input);
                    entry.bind(F::kParameterShapeIndex, alias.input_path);
                    entry.bind(F::kKind, kind);
                    alias.is_required = kind == kMustAlias;
                  });
  });
  codec.message(ModuleField::kBufferDonor, [&](Codec& list) {
    list.messages(field::HloBufferDonorProto::kEntries, donors, [](Codec& entry, Donor& donor) {
      entry.bind(field::BufferDonorEntryProto::kParameterNumber, donor.parameter);
      entry.bind(field::BufferDonorEntryProto::kParameterShapeIndex, donor.path);
    });
  });
}

void bind_schedule(Codec& codec, std::vector<Sequence>& sequences) {
  codec.message(ModuleField::kSchedule, [&](Codec& schedule) {
    schedule.messages(
        field::HloScheduleProto::kSequences, sequences, [](Codec& entry, Sequence& sequence) {
          entry.bind(field::SequencesEntry::kKey, sequence.computation);
          entry.message(field::SequencesEntry::kValue, [&](Codec& value) {
            value.bind(field::InstructionSequence::kInstructionIds, sequence.instructions);
          });
        });
  });
}

std::vector<SourceLine> read_stack_frames(Codec& index) {
  using F = field::StackFrameIndexProto;
  const std::vector<wire::Field> files = index.take(F::kFileNames);
  std::vector<SourceLine> locations;
  index.messages(F::kFileLocations, locations, [&](Codec& codec, SourceLine& location) {
    int64_t file = 0;
    codec.bind(field::FileLocation::kFileNameId, file);
    codec.bind(field::FileLocation::kLine, location.line);
    if (file > 0 && file <= std::ssize(files)) location.file = files[file - 1].bytes();
  });
  std::vector<SourceLine> frames;
  index.messages(F::kStackFrames, frames, [&](Codec& codec, SourceLine& frame) {
    int64_t location = 0;
    codec.bind(field::StackFrame::kFileLocationId, location);
    if (location > 0 && location <= std::ssize(locations)) frame = locations[location - 1];
  });
  return frames;
}

class Importer {
 public:
  explicit Importer(Module& module) : module_(module) {}

  void read(std::string_view proto) {
    Codec codec(proto);
    codec.bind(ModuleField::kName, module_.name);
    codec.take(ModuleField::kEntryComputationName);
    codec.take(ModuleField::kHostProgramShape);
    const std::vector<wire::Field> computations = codec.take(ModuleField::kComputations);
    int64_t entry = 0;
    codec.bind(ModuleField::kEntryComputationId, entry);
    bind_donation(codec, module_.aliases, module_.donors);
    std::vector<Sequence> sequences;
    bind_schedule(codec, sequences);
    codec.rest(module_.unread);

    Codec carried(module_.unread);
    payloads_ = carried.take(ModuleField::kPayloads);
    carried.message(ModuleField::kStackFrameIndex,
                    [&](Codec& index) { module_.stack_frames = read_stack_frames(index); });
    for (const wire::Field& computation : computations) read_computation(computation.bytes());
    module_.set_entry(computation_with(entry).computation);
    for (const Sequence& sequence : sequences) {
      const Imported& owner = computation_with(sequence.computation);
      owner.computation->schedule = instructions_with(owner, sequence.instructions);
    }
  }

 private:
  struct Imported {
    Computation* computation = nullptr;
    std::unordered_map<uint32_t, Instruction*> instructions;
    int depth = 0;
    int64_t inlined_size = 0;
  };

  const Imported& computation_with(int64_t id) const {
    const auto found = computations_.find(id);
    if (found == computations_.end()) invalid("HLO uses computation ", id, " before defining it");
    return found->second;
  }

  static std::vector<Instruction*> instructions_with(const Imported& owner, const Dims& ids) {
    std::vector<Instruction*> instructions;
    for (const int64_t id : ids) {
      const auto found = owner.instructions.find(static_cast<uint32_t>(id));
      if (found == owner.instructions.end()) {
        invalid("the HLO computation ", owner.computation->name, " uses instruction ", id,
                " before defining it");
      }
      instructions.push_back(found->second);
    }
    return instructions;
  }

  Record read_record(std::string_view proto) const {
    Record record;
    try {
      Codec codec(proto);
      bind_record(codec, record);
      codec.message(InstructionField::kBackendConfigPayload, [&](Codec& payload) {
        payload.bind(field::Payload::kValue, record.attributes.backend_config);
        for (const wire::Field& id : payload.take(field::Payload::kId)) {
          if (static_cast<uint64_t>(id.integer()) >= payloads_.size()) invalid("no such payload");
          record.attributes.backend_config = payloads_[id.integer()].bytes();
        }
      });
      bind_attributes(codec, record.opcode, record.attributes);
    } catch (const Error& error) {
      fail(error.code(), error.what(), ", in ", name_of(record.opcode), ' ',
           describe_origin(module_, record.metadata, record.name));
    }
    return record;
  }

  // A tuple constant becomes a tuple of constants.
  static Instruction* add_constant(Computation& computation, const Shape& shape,
                                   std::vector<std::string>::iterator& literal) {
    if (!shape.is_tuple()) {
      return computation.add(Opcode::kConstant, Shape::array(shape.dtype, shape.dims), {},
                             {.literal = std::move(*literal++)});
    }
    std::vector<Instruction*> elements;
    for (const Shape& element : shape.elements) {
      elements.push_back(add_constant(computation, element, literal));
    }
    return computation.add(Opcode::kTuple, shape, std::move(elements));
  }

  void add(Imported& owner, Record record) const {
    Instruction* instruction = nullptr;
    if (record.opcode == Opcode::kParameter) {
      const auto& parameters = owner.computation->parameters();
      instruction = parameters[record.attributes.index];
      instruction->shape = std::move(record.shape);
    } else if (record.opcode == Opcode::kConstant) {
      auto literal = record.literals.begin();
      instruction = add_constant(*owner.computation, record.shape, literal);
    } else {
      instruction = owner.computation->add(record.opcode, std::move(record.shape),
                                           instructions_with(owner, record.operands),
                                           std::move(record.attributes));
    }
    instruction->name = std::move(record.name);
    instruction->metadata = std::move(record.metadata);
    instruction->annotations = std::move(record.annotations);
    instruction->control_predecessors = instructions_with(owner, record.control_predecessors);
    for (const int64_t id : record.called) {
      const Imported& callee = computation_with(id);
      instruction->called.push_back(callee.computation);
      owner.depth = std::max(owner.depth, callee.depth + 1);
      owner.inlined_size += callee.inlined_size;
    }
    if (++owner.inlined_size > kMaxInstructions) {
      unimplemented("the module has more than ", kMaxInstructions,
                    " instructions once its calls are inlined: use a loop, such as lax.scan");
    }
    // Integers have only one order, which newer versions of XLA call total.
    if (instruction->attributes.total_order && !instruction->operands().empty()) {
      instruction->attributes.total_order = is_float(instruction->operand(0)->shape.dtype);
    }
    if (!owner.instructions.emplace(static_cast<uint32_t>(record.id), instruction).second) {
      invalid("two HLO instructions have the id ", record.id);
    }
  }

  // The parameters may come in any order, and are given their shapes when they do.
  static void add_parameters(Computation& computation, const std::vector<wire::Field>& protos) {
    Dims numbers;
    for (const wire::Field& proto : protos) {
      Codec codec(proto.bytes());
      std::string opcode;
      codec.bind(InstructionField::kOpcode, opcode);
      if (opcode != name_of(Opcode::kParameter)) continue;
      codec.bind(InstructionField::kParameterNumber, numbers.emplace_back());
      computation.add_parameter({});
    }
    std::sort(numbers.begin(), numbers.end());
    if (numbers != iota_dims(std::ssize(numbers))) {
      invalid("the parameters of the HLO computation ", computation.name, " are misnumbered");
    }
  }

  void read_computation(std::string_view proto) {
    Codec codec(proto);
    Imported imported = {module_.add_computation("")};
    Computation& computation = *imported.computation;
    int64_t id = 0;
    int64_t root = 0;
    codec.bind(ComputationField::kName, computation.name);
    codec.bind(ComputationField::kId, id);
    codec.bind(ComputationField::kRootId, root);
    codec.take(ComputationField::kProgramShape);
    codec.take(ComputationField::kIsFusionComputation);
    const std::vector<wire::Field> instructions = codec.take(ComputationField::kInstructions);
    codec.rest(computation.unread);
    add_parameters(computation, instructions);
    for (const wire::Field& each : instructions) add(imported, read_record(each.bytes()));
    computation.set_root(instructions_with(imported, {root}).front());
    if (imported.depth > kDeepestCalls) {
      unimplemented("calls, loops and conditionals are nested more than ", kDeepestCalls, " deep");
    }
    if (!computations_.emplace(id, std::move(imported)).second) {
      invalid("two HLO computations have the id ", id);
    }
  }

  Module& module_;
  std::vector<wire::Field> payloads_;
  std::unordered_map<int64_t, Imported> computations_;
};

// XLA wants each name only once in a module.
class UniqueNames {
 public:
  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) {
      name = concat(wanted.empty() ? "unnamed" : wanted, '.', ++suffix_);
    }
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  int64_t suffix_ = 0;
};

class Exporter {
 public:
  std::string write(const Module& module) {
    Codec codec;
    codec.writer().bytes(ModuleField::kName, module.name);
    const std::vector<Computation*> computations = module.post_order();
    for (const Computation* computation : computations) {
      for (const Instruction* instruction : computation->instructions()) {
        if (instruction->opcode == Opcode::kFusion) fused_.insert(instruction->called.at(0));
      }
    }
    std::string name;
    for (const Computation* computation : computations) {
      name = computation_names_.take(computation->name);
      codec.message(ModuleField::kComputations,
                    [&](Codec& inner) { write_computation(inner, *computation, name); });
    }
    codec.bind(ModuleField::kEntryComputationName, name);
    codec.bind(ModuleField::kEntryComputationId, computation_ids_.at(module.entry()));
    write_signature(codec, ModuleField::kHostProgramShape, *module.entry());
    std::vector<OutputAlias> aliases = module.aliases;
    std::vector<Donor> donors = module.donors;
    bind_donation(codec, aliases, donors);
    if (!module.entry()->schedule.empty()) bind_schedule(codec, sequences_);
    return codec.writer().encoded(module.unread).data();
  }

 private:
  // Of the computation that was written last.
  void write_signature(Codec& codec, int number, const Computation& computation) const {
    using F = field::ProgramShapeProto;
    codec.message(number, [&](Codec& signature) {
      for (Instruction* parameter : computation.parameters()) {
        signature.message(F::kParameters,
                          [&](Codec& inner) { bind_shape(inner, parameter->shape); });
        signature.writer().bytes(F::kParameterNames, parameter_names_[parameter->attributes.index]);
      }
      signature.message(F::kResult,
                        [&](Codec& inner) { bind_shape(inner, computation.root()->shape); });
    });
  }

  void write_computation(Codec& codec, const Computation& computation, const std::string& name) {
    const int64_t id = std::ssize(computation_ids_) + 1;
    computation_ids_.emplace(&computation, id);
    const std::vector<Instruction*> order = computation.post_order();
    Dims ids(computation.id_bound(), 0);
    for (int64_t i = 0; i < std::ssize(order); ++i) ids[order[i]->id()] = id << kLocalIdBits | i;
    const auto ids_of = [&](const std::vector<Instruction*>& instructions) {
      Dims result;
      for (const Instruction* each : instructions) {
        if (ids[each->id()] != 0) result.push_back(ids[each->id()]);
      }
      return result;
    };
    parameter_names_.clear();
    for (const Instruction* each : order) {
      Record record = {instruction_names_.take(each->name),
                       each->opcode,
                       each->shape,
                       each->attributes,
                       each->metadata,
                       each->annotations};
      if (each->opcode == Opcode::kParameter) parameter_names_.push_back(record.name);
      record.literals.push_back(std::move(record.attributes.literal));
      record.id = ids[each->id()];
      record.operands = ids_of(each->operands());
      record.control_predecessors = ids_of(each->control_predecessors);
      for (const Computation* callee : each->called) {
        record.called.push_back(computation_ids_.at(callee));
      }
      codec.message(ComputationField::kInstructions, [&](Codec& inner) {
        bind_record(inner, record);
        bind_attributes(inner, record.opcode, record.attributes);
      });
    }
    write_signature(codec, ComputationField::kProgramShape, computation);
    const bool is_fused = fused_.contains(&computation);
    codec.writer()
        .bytes(ComputationField::kName, name)
        .integer(ComputationField::kId, id)
        .integer(ComputationField::kRootId, ids[computation.root()->id()])
        .integer(ComputationField::kIsFusionComputation, is_fused ? 1 : 0)
        .encoded(computation.unread);
    // XLA wants a sequence even for combiners.
    if (is_fused) return;
    sequences_.push_back({id, ids_of(computation.schedule.empty() ? order : computation.schedule)});
  }

  std::unordered_set<const Computation*> fused_;
  std::unordered_map<const Computation*, int64_t> computation_ids_;
  std::vector<Sequence> sequences_;
  std::vector<std::string> parameter_names_;
  UniqueNames computation_names_;
  UniqueNames instruction_names_;
};

}  // namespace

std::unique_ptr<Module> import_module(std::string_view proto) {
  auto module = std::make_unique<Module>();
  Importer(*module).read(proto);
  return module;
}

std::string export_module(const Module& module) { return Exporter().write(module); }

}  // namespace jaxe::hlo
