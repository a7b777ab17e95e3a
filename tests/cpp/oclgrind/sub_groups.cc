#include "sub_groups.h"

#include <oclgrind/WorkItem.h>

#include <array>
#include <bit>
#include <cmath>
#include <regex>

#include "base/mma.h"
#include "base/text.h"
#include "runtime/driver/emulated_builtins.h"

// Of the LLVM that Oclgrind brings, whose headers are large.
extern "C" const llvm::Value* LLVMGetOperand(const llvm::CallInst* call, unsigned number);

namespace stand_in {
namespace {

using namespace jaxe;
using oclgrind::TypedValue;

// EMULATES_COMMON takes the place of the checks that JAXE_TARGET makes, which need its CPU device.
// Neither half of a split barrier is taken to order anything. Oclgrind cannot take hints.
constexpr std::string_view kDefinitions = R"(
#define EMULATES_COMMON
#define APART static
#define OVERLOADED static __attribute__((overloadable))
#define REQUIRE(rule, condition)
#define require_sub_group(size)
#define annotate(request_for_registers)
#define __builtin_expect(value, usual) (value)
#define NATIVE __attribute__((overloadable))
void set_sub_group_size(uint size);
NATIVE uint get_max_sub_group_size(void);
#define intel_sub_group_shuffle shuffle_lanes
#define get_sub_group_id() ((uint)get_local_id(0) / get_max_sub_group_size())
#define get_sub_group_local_id() ((uint)get_local_id(0) % get_max_sub_group_size())
#define EXCHANGE(x, result) ({ offer(x); barrier(0); __auto_type got = result; barrier(0); got; })
#define SHUFFLE(T) NATIVE void offer(T x); NATIVE T offered_by(uint lane, T like); \
  OVERLOADED T intel_sub_group_shuffle(T x, uint lane) { return EXCHANGE(x, offered_by(lane, x)); }
#define SHUFFLES(T) SHUFFLE(T) SHUFFLE(T##2) SHUFFLE(T##4) SHUFFLE(T##8) SHUFFLE(T##16)
SHUFFLES(int) SHUFFLES(uint) SHUFFLES(float) SHUFFLE(long) SHUFFLE(ulong) SHUFFLE(double)
SHUFFLE(short8) SHUFFLE(ushort8)
#define intel_sub_group_shuffle_xor(x, mask) intel_sub_group_shuffle(x, get_sub_group_local_id() ^ (mask))
#define intel_work_group_barrier_arrive(flags) barrier(0)
#define intel_work_group_barrier_wait(flags) barrier(0)
)";

// Only the built-ins are optimised, for speed. A kernel keeps every access that it has. The pragma
// would pass over functions that are always inlined.
constexpr std::string_view kUnoptimised = R"(
#pragma clang optimize off
#define always_inline noinline
)";

constexpr size_t kLargestGroup = 1024;
constexpr size_t kLargestVectorBytes = 64;

// A thread runs one work-group at a time.
thread_local size_t sub_group_size = 1;
thread_local std::array<std::array<unsigned char, kLargestVectorBytes>, kLargestGroup> offers;

struct Call {
  const oclgrind::WorkItem& item;
  const llvm::CallInst* instruction;
  TypedValue& result;
  const Mma* mma;

  TypedValue argument(unsigned number) const {
    return item.getOperand(LLVMGetOperand(instruction, number));
  }
  const unsigned char* offer_of(size_t lane) const {
    return offers.at(item.getLocalID().x / sub_group_size * sub_group_size + lane).data();
  }
};

void set_sub_group_size(const Call& call) { sub_group_size = call.argument(0).getUInt(); }

void get_max_sub_group_size(const Call& call) { call.result.setUInt(sub_group_size); }

void offer(const Call& call) {
  const TypedValue value = call.argument(0);
  std::memcpy(offers.at(call.item.getLocalID().x).data(), value.data, value.size * value.num);
}

void offered_by(const Call& call) {
  std::memcpy(call.result.data, call.offer_of(call.argument(0).getUInt()),
              call.result.size * call.result.num);
}

double element(DType dtype, const unsigned char* array, int number) {
  uint32_t bits = 0;
  std::memcpy(&bits, array + number * byte_width(dtype), byte_width(dtype));
  switch (dtype) {
    case DType::kBF16:
      return std::bit_cast<float>(bits << 16);
    case DType::kF16:  // finite ones
      return std::ldexp(std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13), 112);
    case DType::kF32:
      return std::bit_cast<float>(bits & 0xffffe000);
    case DType::kS8:
      return static_cast<int8_t>(bits);
    default:
      return bits;
  }
}

// XMX, once the lanes have offered A. Made of shuffles, it would take a hundred times as long.
void multiply_offers(const Call& call) {
  const Mma& mma = *call.mma;
  const TypedValue b = call.argument(0);
  const TypedValue sums = call.argument(1);
  for (int row = 0; row < mma.m; ++row) {
    double sum = 0;
    for (int k = 0; k < mma.k; ++k) {
      const int word = (row * mma.k + k) / mma.a_packing;
      sum += element(mma.a, call.offer_of(word % mma.n),
                     word / mma.n * mma.a_packing + k % mma.a_packing) *
             element(mma.b, b.data, k);
    }
    if (is_float(mma.accumulator)) {
      call.result.setFloat(sums.getFloat(row) + sum, row);
    } else {
      call.result.setSInt(sums.getSInt(row) + static_cast<int64_t>(sum), row);
    }
  }
}

template <void (*kFunction)(const Call&)>
void add_builtin(const std::string& name, Mma* mma = nullptr) {
  const auto adapter = [](oclgrind::WorkItem* item, const llvm::CallInst* instruction,
                          const std::string&, const std::string&, TypedValue& result, void* data) {
    kFunction({*item, instruction, result, static_cast<Mma*>(data)});
  };
  oclgrind::workItemBuiltins[name] = {adapter, mma};
}

std::vector<Mma> xmx_instructions(const Target& gpu) {
  std::vector<Mma> table = mma_table(gpu);
  std::erase_if(table, [](const Mma& mma) { return mma.kind != Mma::Kind::kXmx; });
  return table;
}

std::string xmx_definition(const Mma& mma) {
  const auto words = [&](DType dtype, int bits, int count) {
    if (mma.is_tf32()) return concat("float", count);
    return concat(is_unsigned(dtype) ? "u" : "", bits == 16 ? "short" : "int", count);
  };
  const std::string a =
      words(mma.a, bit_width(mma.a) * mma.a_packing, mma.m * mma.k / mma.a_packing / mma.n);
  const std::string sums = is_float(mma.accumulator) ? "float8" : "int8";
  const std::string rest = concat(words(mma.b, 32, 8), " b, ", sums, " sums)");
  const std::string_view name = mma.builtin;
  return concat("#define ", name, " own_", name, '\n', sums, " offers_", name, '(', rest, ";\n",
                "OVERLOADED ", sums, ' ', name, '(', a, " a, ", rest,
                " { return EXCHANGE(a, offers_", name, "(b, sums)); }\n");
}

// In these a lane touches just the memory that is its share on a GPU, so JAXE_TARGET's will do.
std::string with_emulated_builtins(const std::string& source, Target gpu) {
  gpu.features = gpu.features.without(Features::of({Feature::kSplitBarrier}));
  gpu.sub_group_sizes.clear();  // which leaves XMX out
  return driver::with_emulated_builtins(source, gpu);
}

}  // namespace

void add_builtins_to_oclgrind(const Target& gpu) {
  add_builtin<set_sub_group_size>("set_sub_group_size");
  add_builtin<get_max_sub_group_size>("get_max_sub_group_size");
  add_builtin<offer>("offer");
  add_builtin<offered_by>("offered_by");
  static auto* const instructions = new std::vector(xmx_instructions(gpu));
  for (Mma& mma : *instructions) add_builtin<multiply_offers>(concat("offers_", mma.builtin), &mma);
}

std::string with_builtins(const std::string& source, const Target& gpu) {
  std::string text(kDefinitions);
  for (const Mma& mma : xmx_instructions(gpu)) text += xmx_definition(mma);
  const std::regex kernel_head(R"(intel_reqd_sub_group_size\((\d+)\)[^{]*\{)");
  return text + with_emulated_builtins(
                    std::string(kUnoptimised) +
                        std::regex_replace(source, kernel_head, "$& set_sub_group_size($1);"),
                    gpu);
}

}  // namespace stand_in
