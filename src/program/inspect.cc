#include "program/inspect.h"

#include "base/check_shape.h"
#include "base/error.h"
#include "base/packing.h"

namespace jaxe::program {
namespace {

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program) {}

  void run() {
    for (const int64_t count : {program_.replicas, program_.partitions}) {
      require(count > 0 && count <= INT32_MAX, "the number of devices is out of range");
    }
    for (const auto* ports : {&program_.parameters, &program_.results}) {
      for (const Port& port : *ports) check(port.shape);
    }
    for (const Slot& slot : program_.slots) check_slot(slot);
    std::vector<bool> returned(program_.slots.size());
    for (const Port& result : program_.results) {
      const Slot& slot = slot_at(result.slot);
      require(slot.kind == Slot::Kind::kOutput || slot.kind == Slot::Kind::kDonated,
              "a result is in a slot that is not returned");
      require(slot.size >= stored_size(result.shape), "a result is larger than its slot");
      require(!returned[result.slot], "two results share a slot");
      returned[result.slot] = true;
    }
    check_ends(program_.thunks);
    for_each_thunk(program_.thunks, [&](const Thunk& thunk) {
      label_ = thunk.label;
      std::visit([this](const auto& action) { this->check(action); }, thunk.action);
    });
  }

 private:
  void require(bool condition, const char* problem) const {
    if (!condition) internal("in ", program_.name, " ", label_, ": ", problem);
  }

  const Slot& slot_at(int32_t index) const {
    require(index >= 0 && index < std::ssize(program_.slots), "a slot does not exist");
    return program_.slots[index];
  }

  void check_slot(const Slot& slot) {
    if (slot.kind == Slot::Kind::kConstant) {
      require(slot.size <= std::ssize(program_.constants), "a slot is larger than the constants");
    }
    if (slot.kind != Slot::Kind::kParameter && slot.kind != Slot::Kind::kDonated) {
      return require(slot.size >= 0 && slot.parameter < 0, "a slot is malformed");
    }
    require(slot.parameter >= 0 && slot.parameter < std::ssize(program_.parameters),
            "a parameter does not exist");
    require(slot.size == stored_size(program_.parameters[slot.parameter].shape),
            "a slot differs in size from its parameter");
    require(!is_bound_[slot.parameter], "a parameter has two slots");
    is_bound_[slot.parameter] = true;
  }

  void check_ends(const Sequence& thunks) const {
    int open = 0;
    for (const Thunk& thunk : thunks) {
      if (const auto* exchange = std::get_if<ExchangeThunk>(&thunk.action)) {
        open += exchange->ends_later;
      } else if (const auto* end = std::get_if<EndThunk>(&thunk.action)) {
        require(end->still_open == --open, "an end does not match the exchanges before it");
      }
    }
    require(open == 0, "an exchange has no end");
  }

  void check(const EndThunk& thunk) const {
    require(thunk.still_open >= 0, "an exchange ends before it starts");
  }

  void check(const Shape& shape) const {
    check_shape(shape);
    require(!shape.is_tuple(), "a tuple stands for an array");
  }

  void check(const Slice& slice) const {
    require(slice.offset >= 0 && slice.size >= 0 &&
                slice.offset <= slot_at(slice.slot).size - slice.size,
            "a slice is outside its slot");
  }

  void check(const KernelThunk& thunk) const {
    require(thunk.kernel >= 0 && thunk.kernel < std::ssize(program_.kernels),
            "a kernel does not exist");
    const bool is_for_gpu = program_.kernels[thunk.kernel].attributes.group_size > 1;
    for (const Slice& argument : thunk.arguments) {
      check(argument);
      require(!is_for_gpu || argument.offset % kAlignment == 0 ||
                  argument.size == sizeof(DeviceIds::partition),
              "a GPU's kernel is given an array that is not aligned");
    }
  }

  void check(const CopyThunk& thunk) const {
    check(thunk.source);
    check(thunk.destination);
    require(thunk.source.size == thunk.destination.size, "the sides of a copy differ in size");
  }

  void check(const WhileThunk& thunk) const {
    check_ends(thunk.condition);
    check_ends(thunk.body);
    if (const auto& shares = thunk.shares) {
      const Slice& first = shares->first;
      check(first);
      require(first.size >= kAlignment && shares->count > 0 &&
                  shares->count <= (slot_at(first.slot).size - first.offset) / first.size,
              "a loop's shares are outside their slot");
    }
    if (thunk.trip_count) return;
    check(thunk.predicate);
    require(thunk.predicate.size == 1, "a loop's predicate is not one byte");
  }

  void check(const ConditionalThunk& thunk) const {
    check(thunk.selector);
    require(thunk.selector.size == 1 || thunk.selector.size == 4, "a selector has a wrong size");
    require(!thunk.branches.empty(), "a conditional has no branch");
    for (const Sequence& branch : thunk.branches) check_ends(branch);
  }

  void check(const AssertThunk& thunk) const {
    check(thunk.failed);
    require(thunk.failed.size == 1, "an assertion's flag is not one byte");
  }

  void check(const CustomCallThunk& thunk) const {
    for (const auto* buffers : {&thunk.operands, &thunk.results}) {
      for (const Buffer& buffer : *buffers) {
        check(buffer.shape);
        check(buffer.slice);
        require(buffer.slice.size >= buffer.shape.byte_size(), "an array is larger than its slice");
      }
    }
  }

  void check(const ExchangeThunk& thunk) const {
    for (const Dims& group : thunk.groups) {
      for (const int64_t position : group) {
        require(position >= 0 && position < program_.replicas * program_.partitions,
                "a device does not exist");
      }
      for (const Route& route : thunk.routes) {
        require(route.sources.size() == group.size() && route.destinations.size() == group.size(),
                "a route does not fit its group");
      }
    }
    for (const Route& route : thunk.routes) {
      for (const Slice& source : route.sources) check(source);
      for (const Slice& destination : route.destinations) check(destination);
    }
    if (const auto& runs = thunk.ragged) {
      for (const Slice& slice :
           {runs->input, runs->output, runs->input_offsets, runs->sizes, runs->output_offsets}) {
        check(slice);
      }
    }
  }

  const Program& program_;
  std::vector<bool> is_bound_ = std::vector<bool>(program_.parameters.size());
  std::string_view label_;
};

}  // namespace

void for_each_thunk(const Sequence& thunks, const std::function<void(const Thunk&)>& visit) {
  for (const Thunk& thunk : thunks) {
    visit(thunk);
    if (const auto* loop = std::get_if<WhileThunk>(&thunk.action)) {
      for_each_thunk(loop->condition, visit);
      for_each_thunk(loop->body, visit);
    } else if (const auto* conditional = std::get_if<ConditionalThunk>(&thunk.action)) {
      for (const Sequence& branch : conditional->branches) for_each_thunk(branch, visit);
    }
  }
}

void verify(const Program& program) { Verifier(program).run(); }

int64_t received_bytes(const ExchangeThunk& exchange) {
  int64_t bytes = exchange.ragged ? exchange.ragged->output.size : 0;
  for (const Route& route : exchange.routes) {
    for (const Slice& destination : route.destinations) bytes += destination.size;
  }
  return bytes;
}

MemoryUse memory_use(const Program& program) {
  MemoryUse use{.code = std::ssize(program.constants)};
  for (const Kernel& kernel : program.kernels) use.code += std::ssize(kernel.source);
  for (const Port& parameter : program.parameters) use.arguments += stored_size(parameter.shape);
  for (const Port& result : program.results) use.outputs += stored_size(result.shape);
  for (const Slot& slot : program.slots) {
    if (slot.kind == Slot::Kind::kDonated) use.aliased += slot.size;
    if (slot.kind == Slot::Kind::kTemporary) use.temporaries += slot.size;
    if (slot.kind == Slot::Kind::kHostTemporary) use.host_temporaries += slot.size;
  }
  return use;
}

Cost cost(const Program& program) {
  Cost total;
  for_each_thunk(program.thunks, [&](const Thunk& thunk) {
    if (const auto* launch = std::get_if<KernelThunk>(&thunk.action)) {
      total.flops += launch->flops;
      total.bytes_accessed += launch->bytes_accessed;
    } else if (const auto* copy = std::get_if<CopyThunk>(&thunk.action)) {
      total.bytes_accessed += 2 * copy->source.size;
    } else if (const auto* exchange = std::get_if<ExchangeThunk>(&thunk.action)) {
      total.bytes_accessed += 2 * received_bytes(*exchange);
    }
  });
  return total;
}

}  // namespace jaxe::program
