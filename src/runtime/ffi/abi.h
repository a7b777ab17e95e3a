// The layouts of the XLA FFI's C API, versions 0.3 to 0.5. Handlers are compiled against the
// headers in the user's jaxlib, so the tests that build them check these.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"

namespace jaxe::runtime::ffi {

constexpr int kMinorVersion = 6;

class Invocation;
struct Future;

struct Extension {
  size_t struct_size;
  int type;
  Extension* next;
};

struct Header {
  size_t struct_size;
  Extension* extensions = nullptr;
};

struct Version {
  Header header{sizeof(Version)};
  int major = 0;
  int minor = 0;
};

enum class Stage : int { kInstantiate, kPrepare, kInitialize, kExecute };

struct ByteSpan {
  const char* data;
  size_t size;
};

struct BufferView {
  Header header{sizeof(BufferView)};
  int dtype = 0;  // a DType
  void* data = nullptr;
  int64_t rank = 0;
  const int64_t* dims = nullptr;
};

struct BufferList {
  Header header{sizeof(BufferList)};
  int64_t size = 0;
  const int* types = nullptr;
  BufferView* const* buffers = nullptr;
};

struct AttributeList {
  Header header{sizeof(AttributeList)};
  int64_t size = 0;
  const int* types = nullptr;
  const ByteSpan* const* names = nullptr;
  const void* const* values = nullptr;
};

struct CallFrame {
  // Handlers insist on exactly this size, which leaves out the last field.
  Header header{sizeof(CallFrame) - sizeof(void*)};
  const void* api = nullptr;
  Invocation* invocation = nullptr;
  Stage stage = Stage::kExecute;
  BufferList operands;
  BufferList results;
  AttributeList attributes;
  Future* future = nullptr;
};

// Returns null, or an error that the caller deletes.
using Handler = Error* (*)(CallFrame* frame);

struct Bundle {
  Handler instantiate = nullptr;
  Handler prepare = nullptr;
  Handler initialize = nullptr;
  Handler execute = nullptr;

  bool operator==(const Bundle&) const = default;
};

// Bit 0 says that a handler may be recorded in a command buffer. The top three are jaxe's own.
enum Trait : uint32_t {
  kNeedsHostMemory = 1U << 31,
  kTakesUnpackedElements = 1U << 30,
  kIsLikeAKernel = 1U << 29,  // it waits for nothing, and calls none of the user's code
};

struct Metadata {
  size_t struct_size = sizeof(Metadata);
  Version version;
  uint32_t traits = 0;
  int64_t state_type_id = 0;
};

// A frame with this extension asks the handler to describe itself, and to do nothing else.
struct MetadataRequest {
  static constexpr int kType = 1;

  Extension extension{sizeof(MetadataRequest), kType, nullptr};
  Metadata* metadata = nullptr;
};

using Deleter = void (*)(void* object);

struct TypeInfo {
  Header header{sizeof(TypeInfo)};
  Deleter deleter = nullptr;
};

// XLA_FFI_Api, through which handlers call back.
const void* api_table();

}  // namespace jaxe::runtime::ffi
