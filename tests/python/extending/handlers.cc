// FFI handlers as users write them, against jaxlib's own headers.

#include <cstring>
#include <numeric>

#include "jaxe/execution_context.h"
#include "jaxe/native_queue.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

using Floats = ffi::Buffer<ffi::F32>;
using Integers = ffi::Buffer<ffi::S32>;

extern "C" {
int counters_made = 0;
int counters_destroyed = 0;
int scales_destroyed = 0;
}

#define EXPORT_TYPE(name, Type)                                        \
  static const ffi::TypeInfo name##_value = ffi::MakeTypeInfo<Type>(); \
  extern "C" {                                                         \
  const void* name##_id = &Type::id;                                   \
  const void* name##_info = &name##_value;                             \
  }

namespace {

template <int kPlatform>
struct Counter {
  static inline ffi::TypeId id = {};
  explicit Counter(int start) : value(start) { ++counters_made; }
  ~Counter() { ++counters_destroyed; }
  int value;
};

struct Scale {
  static inline ffi::TypeId id = {};
  explicit Scale(float factor) : value(factor) {}
  ~Scale() { ++scales_destroyed; }
  float value;
};

struct Range {
  int32_t low;
  int32_t high;
};

}  // namespace

EXPORT_TYPE(counter, Counter<0>)
EXPORT_TYPE(cpu_counter, Counter<1>)
EXPORT_TYPE(scale, Scale)
XLA_FFI_REGISTER_STRUCT_ATTR_DECODING(Range, ffi::StructMember<int32_t>("low"),
                                      ffi::StructMember<int32_t>("high"));

namespace {

// Copies `bytes` bytes, or else all, of each operand to its result.
ffi::Error copy_all(ffi::Dictionary attributes, ffi::RemainingArgs operands,
                    ffi::RemainingRets results) {
  for (size_t index = 0; index < operands.size(); ++index) {
    const ffi::AnyBuffer from = operands.get<ffi::AnyBuffer>(index).value();
    auto to = results.get<ffi::AnyBuffer>(index).value();
    const auto bytes = attributes.get<int64_t>("bytes");
    if (from.element_type() == ffi::DataType::TOKEN) continue;
    std::memcpy(to->untyped_data(), from.untyped_data(), bytes ? *bytes : from.size_bytes());
  }
  return ffi::Error::Success();
}

ffi::Error read_attributes(bool flag, int8_t small, uint64_t large, double real,
                           std::string_view text, ffi::Span<const float> array, Range range,
                           ffi::Dictionary nested, ffi::Result<Floats> result) {
  const float values[] = {static_cast<float>(flag),
                          static_cast<float>(small),
                          static_cast<float>(large >> 60),
                          static_cast<float>(real),
                          static_cast<float>(text == "two \"words\""),
                          std::accumulate(array.begin(), array.end(), 0.0F),
                          static_cast<float>(range.high - range.low),
                          nested.get<ffi::Dictionary>("inner").value().get<float>("value").value()};
  std::memcpy(result->typed_data(), values, sizeof values);
  return ffi::Error::Success();
}

ffi::Error increment_in_place(Floats operand, ffi::Result<Floats> result) {
  if (operand.typed_data() != result->typed_data()) return ffi::Error::Internal("not aliased");
  for (size_t index = 0; index < operand.element_count(); ++index) result->typed_data()[index] += 1;
  return ffi::Error::Success();
}

ffi::Error use_services(ffi::ScratchAllocator scratch, int32_t ordinal, ffi::RunId run,
                        jaxe::NativeQueue* queue, ffi::Result<Integers> result) {
  const auto memory = scratch.Allocate(1 << 20, 4096);
  if (!memory) return ffi::Error::Internal("no scratch memory");
  std::memset(*memory, 1, 1 << 20);
  // An OpenCL object starts with its dispatch table, where clFinish is at 47.
  const auto finish = (*static_cast<int (***)(void*)>(queue->handle))[47];
  const int32_t values[] = {static_cast<int32_t>(reinterpret_cast<uintptr_t>(*memory) % 4096),
                            ordinal, static_cast<int32_t>(queue->api), finish(queue->handle),
                            static_cast<int32_t>(run.run_id)};
  std::memcpy(result->typed_data(), values, sizeof values);
  return ffi::Error::Success();
}

// One task for each element. A negative one fails.
ffi::Future square_in_pool(ffi::ThreadPool pool, Floats operand, ffi::Result<Floats> result) {
  ffi::CountDownPromise promise(operand.element_count());
  ffi::Future future(promise);
  for (size_t index = 0; index < operand.element_count(); ++index) {
    pool.Schedule([=, from = operand.typed_data(), to = result->typed_data()]() mutable {
      to[index] = from[index] * from[index];
      promise.CountDown(from[index] < 0 ? ffi::Error::InvalidArgument("a negative element")
                                        : ffi::Error::Success());
    });
  }
  return future;
}

template <int kPlatform>
ffi::ErrorOr<std::unique_ptr<Counter<kPlatform>>> make_counter(int32_t start) {
  if (start < 0) return ffi::Unexpected(ffi::Error::InvalidArgument("a negative start"));
  return std::make_unique<Counter<kPlatform>>(start);
}

template <int kPlatform>
ffi::Error count_up(Counter<kPlatform>* counter, int32_t /*start*/, ffi::Result<Integers> result) {
  *result->typed_data() = counter->value++;
  return ffi::Error::Success();
}

ffi::ErrorOr<std::unique_ptr<Counter<0>>> follow(Counter<0>* earlier) {
  return std::make_unique<Counter<0>>(earlier->value * 10);
}

ffi::Error apply_scale(Scale* scale, Floats operand, ffi::Result<Floats> result) {
  if (scale->value < 0) return ffi::Error::InvalidArgument("a negative scale");
  *result->typed_data() = *operand.typed_data() * scale->value;
  return ffi::Error::Success();
}

ffi::Error sum_scales(jaxe::ExecutionContext* context, ffi::Result<Floats> result) {
  *result->typed_data() = 0;
  context->for_each([&](int64_t type_id, void* data) {
    if (type_id == Scale::id.type_id || type_id < 100)
      *result->typed_data() += *static_cast<float*>(data);
  });
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(copy, copy_all,
                              ffi::Ffi::Bind().Attrs().RemainingArgs().RemainingRets(),
                              {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(attributes, read_attributes,
                              ffi::Ffi::Bind()
                                  .Attr<bool>("flag")
                                  .Attr<int8_t>("small")
                                  .Attr<uint64_t>("large")
                                  .Attr<double>("real")
                                  .Attr<std::string_view>("text")
                                  .Attr<ffi::Span<const float>>("array")
                                  .Attr<Range>("range")
                                  .Attr<ffi::Dictionary>("nested")
                                  .Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(increment, increment_in_place,
                              ffi::Ffi::Bind().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(services, use_services,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Ctx<ffi::DeviceOrdinal>()
                                  .Ctx<ffi::RunId>()
                                  .Ctx<ffi::UserData<jaxe::NativeQueue>>()
                                  .Ret<Integers>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(square, square_in_pool,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    scaled, apply_scale, ffi::Ffi::Bind().Ctx<ffi::UserData<Scale>>().Arg<Floats>().Ret<Floats>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    summed, sum_scales,
    ffi::Ffi::Bind().Ctx<ffi::UserData<jaxe::ExecutionContext>>().Ret<Floats>());

#define DEFINE_COUNTER(name, kPlatform)                                              \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name##_instantiate, make_counter<kPlatform>,         \
                                ffi::Ffi::BindInstantiate().Attr<int32_t>("start")); \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(name, count_up<kPlatform>,                           \
                                ffi::Ffi::Bind()                                     \
                                    .Ctx<ffi::State<Counter<kPlatform>>>()           \
                                    .Attr<int32_t>("start")                          \
                                    .Ret<Integers>())
DEFINE_COUNTER(count, 0);
DEFINE_COUNTER(cpu_count, 1);

// Each stage makes its state from the one before.
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged_instantiate, make_counter<0>,
                              ffi::Ffi::BindInstantiate().Attr<int32_t>("start"));
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged_prepare, follow,
                              ffi::Ffi::BindPrepare().Ctx<ffi::State<Counter<0>>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(staged_initialize, follow,
                              ffi::Ffi::BindInitialize().Ctx<ffi::Prepared<Counter<0>>>());
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    staged, count_up<0>,
    ffi::Ffi::Bind().Ctx<ffi::Initialized<Counter<0>>>().Attr<int32_t>("start").Ret<Integers>());

extern "C" XLA_FFI_Error* from_the_future(XLA_FFI_CallFrame* frame) {
  XLA_FFI_Error* error = copy(frame);
  if (frame->extension_start) {
    reinterpret_cast<XLA_FFI_Metadata_Extension*>(frame->extension_start)
        ->metadata->api_version.minor_version = 999;
  }
  return error;
}

extern "C" bool emplace_scale(jaxe::ExecutionContext* context, float factor) {
  return context->emplace<Scale>(factor).ok();
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    wants_stream,
    [](void* /*stream*/, ffi::Result<Integers> /*unused*/) { return ffi::Error::Success(); },
    ffi::Ffi::Bind().Ctx<ffi::PlatformStream<void*>>().Ret<Integers>());

// By position in the table, since the headers before FFI 0.6 do not have this entry.
extern "C" XLA_FFI_Error* logical_device(XLA_FFI_CallFrame* frame) {
  struct Args {
    size_t size;
    void* extension;
    void* context;
    int32_t answers[4];
  } args{sizeof(Args), nullptr, frame->ctx, {}};
  static const auto handler = ffi::Ffi::Bind().Ret<Integers>().To(
      [](ffi::Result<Integers>) { return ffi::Error::Success(); });
  if (frame->extension_start != nullptr) return handler->Call(frame);
  const auto* entries =
      reinterpret_cast<XLA_FFI_Error* (*const*)(Args*)>(&frame->api->XLA_FFI_Error_Create);
  if (XLA_FFI_Error* error = entries[20](&args)) return error;
  std::memcpy(static_cast<XLA_FFI_Buffer*>(frame->rets.rets[0])->data, args.answers,
              sizeof args.answers);
  return nullptr;
}
