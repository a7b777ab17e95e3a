#include "runtime/driver/emulated_builtins.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/mma.h"
#include "runtime/driver/driver.h"

namespace jaxe::driver {
namespace {

// A built-in has no argument to report through, and built kernels are kept between processes. So
// the report has one address in all of them, far from where Linux maps anything.
constexpr uintptr_t kReportAddress = 0x3e7a'0000'0000;
std::atomic<std::atomic<int>*> report;

// Of the definitions below, for the caches of built kernels.
constexpr int kVersion = 1;

struct Rule {
  const char* name;
  const char* broken;
};

constexpr Rule kRules[] = {
    {"SUB_GROUP", "a sub-group that is partial, or of the wrong size"},
    {"UNIFORM", "arguments that differ within the sub-group"},
    {"LOCAL_ALIGNMENT", "a block in local memory that is not aligned to 16 bytes"},
    {"BASE", "a 2D block's base that is not aligned to 64 bytes"},
    {"WIDTH", "a 2D block's width that is not a multiple of 4 from 64 to 2^24 bytes"},
    {"HEIGHT", "a 2D block's height that is not from 1 to 2^24"},
    {"PITCH", "a 2D block's pitch that is below the width or not a multiple of 16 bytes"},
    {"COORDINATE", "a 2D block that does not start at a multiple of 4 bytes"},
};

// Inlined, the built-ins would make a kernel take several times as long to build.
constexpr std::string_view kCommon = R"(
#define APART static __attribute__((noinline))
#define OVERLOADED APART __attribute__((overloadable))
#define REQUIRE(rule, condition) if (!(condition)) *(volatile __global int*)REPORT = RULE_##rule
#define IS_UNIFORM(x) ((long)(x) == intel_sub_group_shuffle((long)(x), 0))
static void require_sub_group(int size) {
  REQUIRE(SUB_GROUP, get_max_sub_group_size() == size && sub_group_reduce_add(1) == size);
}
)";

// Lane i has words i, i + width, and so on.
constexpr std::string_view kLocalBlocks = R"(
static void check_local_block(const __local void* p) {
  require_sub_group(get_max_sub_group_size());
  REQUIRE(UNIFORM, IS_UNIFORM(p));
  REQUIRE(LOCAL_ALIGNMENT, (size_t)p % 16 == 0);
}
#define LOCAL_WORD(T, p, i) ((__local m_##T*)p)[get_sub_group_local_id() + (i) * get_max_sub_group_size()]
#define LOCAL_READ(name, T, V, N) OVERLOADED V name(const __local T* p) { \
  check_local_block(p); \
  union { V whole; T words[N]; } v; \
  _Pragma("unroll") for (int i = 0; i < N; ++i) v.words[i] = LOCAL_WORD(T, p, i); \
  return v.whole; }
#define LOCAL_WRITE(name, T, V, N) OVERLOADED void name(__local T* p, V value) { \
  check_local_block(p); \
  union { V whole; T words[N]; } v = {value}; \
  _Pragma("unroll") for (int i = 0; i < N; ++i) LOCAL_WORD(T, p, i) = v.words[i]; }
typedef uint __attribute__((may_alias)) m_uint;
typedef ushort __attribute__((may_alias)) m_ushort;
)";

// Elements beyond the edges read as zero.
constexpr std::string_view k2dBlocks = R"(
#define SURFACE __global void* base, int width, int height, int pitch, int2 at
static void check_surface(SURFACE, int bytes) {
  require_sub_group(16);
  REQUIRE(UNIFORM, IS_UNIFORM(base) & IS_UNIFORM(as_long(at)) & IS_UNIFORM(as_long((int2)(width, height))) & IS_UNIFORM(pitch));
  REQUIRE(BASE, (size_t)base % 64 == 0);
  REQUIRE(WIDTH, width >= 64 && width <= 1 << 24 && width % 4 == 0);
  REQUIRE(HEIGHT, height >= 1 && height <= 1 << 24);
  REQUIRE(PITCH, pitch >= width && pitch % 16 == 0);
  REQUIRE(COORDINATE, at.x * bytes % 4 == 0);
}
static uint element_2d(SURFACE, int bytes, int x, int y) {
  x = (at.x + x) * bytes;
  y += at.y;
  if (x < 0 || x >= width || y < 0 || y >= height) return 0;
  const __global uchar* p = (const __global uchar*)base + (long)y * pitch + x;
  return bytes == 1 ? *p : bytes == 2 ? *(const __global ushort*)p : *(const __global uint*)p;
}
#define ELEMENT(BYTES, x, y) element_2d(base, width, height, pitch, at, BYTES, x, y)
#define READ_2D(name, BYTES, T, WORDS, IN_WORD, x, y) APART void name(SURFACE, __private T* words) { \
  check_surface(base, width, height, pitch, at, BYTES); \
  const int lane = get_sub_group_local_id(); \
  _Pragma("unroll 1") for (int i = 0; i < WORDS; ++i) { \
    uint word = 0; \
    for (int part = 0; part < IN_WORD; ++part) word |= ELEMENT(BYTES, x, y) << 8 * BYTES * part; \
    words[i] = word; \
  } }
#define PREFETCH_2D(name, BYTES) APART void name(SURFACE) { check_surface(base, width, height, pitch, at, BYTES); }
)";

std::string guarded(std::string_view name, std::string_view text) {
  return concat("#ifndef EMULATES_", name, "\n#define EMULATES_", name, '\n', text, "\n#endif\n");
}

// The lane of an operand that is `bits` up in `word`, as the accumulator's type.
std::string widened(DType dtype, std::string_view word) {
  switch (dtype) {
    case DType::kBF16:
      return concat("as_float((uint)(", word, ") << 16)");
    case DType::kF16:
      return concat("widen_half(", word, ')');
    case DType::kF32:
      return concat("as_float((", word, ") & 0xffffe000)");
    default:
      return concat(is_signed(dtype) ? "(int)(char)(" : "(int)(uchar)(", word, ')');
  }
}

std::string xmx(const Mma& mma, const std::string& name) {
  const int bits = bit_width(mma.a);
  const int rows_in_word = mma.n * mma.a_packing / mma.k;
  const int words = mma.m / rows_in_word;
  const auto vector_type = [&](DType dtype, int word_bits, int count) {
    return concat(is_unsigned(dtype) ? "u" : "",
                  mma.is_tf32()     ? "float"
                  : word_bits == 16 ? "short"
                                    : "int",
                  count);
  };
  const std::string sums = is_float(mma.accumulator) ? "float8" : "int8";
  return guarded("HALF",
                 "static float widen_half(ushort bits) { return vload_half(0, (__private "
                 "half*)&bits); }") +
         concat("OVERLOADED ", sums, ' ', name, '(',
                vector_type(mma.a, bits * mma.a_packing, words), " a, ", vector_type(mma.b, 32, 8),
                " b, ", sums, " sums) {\n  require_sub_group(", mma.n, ");\n", "  const uint",
                words, " left = ", mma.is_tf32() ? "as_uint" : "convert_uint", words, "(a);\n",
                "  union { uint8 whole; uint words[8]; } right = {as_uint8(b)};\n",
                "  _Pragma(\"unroll 1\") for (int k = 0; k < ", mma.k, "; ++k) {\n",
                "    const uint own = right.words[k / ", mma.b_packing, "] >> k % ", mma.b_packing,
                " * ", bits, ";\n", "    _Pragma(\"unroll\") for (int m = 0; m < 8; ++m) {\n",
                "      const int unit = (m * ", mma.k, " + k) / ", mma.a_packing, ";\n",
                "      const uint word = intel_sub_group_shuffle(left[m / ", rows_in_word,
                "], unit % ", mma.n, ") >> k % ", mma.a_packing, " * ", bits, ";\n",
                "      sums[m] += ", widened(mma.a, "word"), " * ", widened(mma.b, "own"), ";\n",
                "    }\n  }\n  return sums;\n}");
}

std::string integer_dot(const Mma& mma, const std::string& name) {
  return concat("static uint ", name, "(uint a, uint b) {\n  int sum = 0;\n",
                "  for (int bits = 0; bits < 32; bits += 8) sum += ", widened(mma.a, "a >> bits"),
                " * ", widened(mma.b, "b >> bits"), ";\n  return sum;\n}");
}

std::string block_2d(const std::string& builtin, const std::string& name) {
  const size_t sizes = builtin.find_first_of("0123456789", builtin.find("block_"));
  int bits = 0, rows = 0, columns = 0, blocks = 0;
  if (sizes == std::string::npos ||
      std::sscanf(&builtin[sizes], "%db_%dr%dx%dc", &bits, &rows, &columns, &blocks) != 4)
    return "";
  const auto is = [&](std::string_view kind) { return builtin.substr(0, sizes).ends_with(kind); };
  const auto read = [&](int word_bits, int in_block, const std::string& x, const std::string& y) {
    return concat("READ_2D(", name, ", ", bits / 8, word_bits == 16 ? ", ushort, " : ", uint, ",
                  in_block * blocks, ", ", word_bits / bits, ", i / ", in_block, " * ", columns,
                  " + ", x, ", ", y, ')');
  };
  std::string text;
  if (is("prefetch_")) text = concat("PREFETCH_2D(", name, ", ", bits / 8, ')');
  if (is("transpose_") && rows == 16) text = read(32, columns, "i", "lane");
  if (is("transform_"))
    text = read(32, rows * bits / 32, "lane",
                concat("i % ", rows * bits / 32, " * ", 32 / bits, " + part"));
  if (is("read_") && columns == 8)
    text = read(32, rows / 2, "lane % 8", concat("i % ", rows / 2, " * 2 + lane / 8"));
  if (is("read_") && columns > 8)
    text = read(bits * columns / 16, rows, concat("lane * ", columns / 16, " + part"),
                concat("i % ", rows));
  return guarded("2D_BLOCKS", k2dBlocks) + text;
}

std::string local_block(const std::string& builtin, const std::string& name) {
  const std::string count =
      std::isdigit(builtin.back()) != 0 ? builtin.substr(builtin.size() - 1) : "";
  const char* word = builtin.find("_us") != std::string::npos ? "ushort" : "uint";
  return guarded("LOCAL_BLOCKS", kLocalBlocks) +
         concat(builtin.find("read") != std::string::npos ? "LOCAL_READ(" : "LOCAL_WRITE(", name,
                ", ", word, ", ", word, count, ", ", count.empty() ? "1" : count, ')');
}

// Rounds to nearest even.
std::string to_tf32(const std::string& builtin, const std::string& name) {
  const std::string n = builtin.substr(builtin.rfind("float") + 5);
  return concat("static float", n, ' ', name, "(float", n, " x) {\n  const uint", n,
                " bits = as_uint", n, "(x);\n", "  return as_float", n,
                "((x != x ? bits | 0x400000 : bits + 0xfff + (bits >> 13 & 1)) & 0xffffe000);\n}");
}

// Waiting for the others to reach the wait is more than waiting for them to arrive. That the halves
// come in pairs is the compiler's verifier's to check.
std::string split_barrier(const std::string& builtin, const std::string& name) {
  return concat("#define ", name, "(flags) ", builtin.ends_with("wait") ? "barrier(flags)" : "");
}

struct Family {
  std::string_view prefix;
  Feature feature;
  std::string (*define)(const std::string& builtin, const std::string& name);
};

constexpr Family kFamilies[] = {
    {"intel_sub_group_2d_block_", Feature::kBlock2d, block_2d},
    {"intel_sub_group_block_", Feature::kLocalBlockIo, local_block},
    {"intel_convert_tfloat32", Feature::kXmxTf32, to_tf32},
    {"intel_work_group_barrier_", Feature::kSplitBarrier, split_barrier},
};

std::set<std::string> names_in(std::string_view source, std::string_view prefix) {
  std::set<std::string> names;
  for (size_t at = source.find(prefix); at != std::string_view::npos;
       at = source.find(prefix, at + 1))
    names.emplace(source.substr(
        at, source.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789", at) - at));
  return names;
}

// Those that the target lacks stay undefined.
std::string definitions_for(std::string_view source, const Target& target) {
  std::string text;
  const auto add = [&](std::string_view prefix, const auto& define) {
    for (const std::string& builtin : names_in(source, prefix)) {
      const std::string name = "emulated_" + builtin;
      text += guarded(builtin, concat(define(builtin, name), "\n#define ", builtin, ' ', name));
    }
  };
  for (const Family& family : kFamilies) {
    if (target.features.has(family.feature)) add(family.prefix, family.define);
  }
  for (const Mma& mma : mma_table(target)) {
    if (mma.builtin.empty()) continue;
    add(mma.builtin, [&](const std::string&, const std::string& name) {
      return (mma.kind == Mma::Kind::kXmx ? xmx : integer_dot)(mma, name);
    });
  }
  if (text.empty()) return text;
  std::string common = concat("#define REPORT ", kReportAddress, "ul\n");
  for (size_t i = 0; i < std::size(kRules); ++i)
    common += concat("#define RULE_", kRules[i].name, ' ', i + 1, '\n');
  return guarded("COMMON", concat(common, kCommon)) + text;
}

class EmulatingBuilder final : public Builder {
 public:
  EmulatingBuilder(Builder& builder, Target target)
      : builder_(builder), target_(std::move(target)) {
    static void* const page =
        mmap(reinterpret_cast<void*>(kReportAddress), sizeof(int), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (reinterpret_cast<uintptr_t>(page) == kReportAddress)
      report = static_cast<std::atomic<int>*>(page);
  }

  std::string binary_format() const override {
    return concat(builder_.binary_format(), "\nemulating ", target_.features.bits, ' ',
                  join(target_.sub_group_sizes, " "), ' ', kVersion);
  }

  std::shared_ptr<const Module> build(std::span<const KernelSource> sources) override {
    std::vector<KernelSource> extended(sources.begin(), sources.end());
    std::vector<std::string> texts(sources.size());
    for (size_t i = 0; i < texts.size(); ++i) {
      texts[i] = definitions_for(sources[i].text, target_);
      if (!texts[i].empty() && report == nullptr)
        fail(ErrorCode::kUnavailable,
             "JAXE_TARGET needs an address that something else in the process has taken");
      extended[i].text = texts[i] += sources[i].text;
    }
    return builder_.build(extended);
  }

  std::shared_ptr<const Module> load(std::string_view binary) override {
    return builder_.load(binary);
  }

 private:
  Builder& builder_;
  const Target target_;
};

}  // namespace

std::string with_emulated_builtins(const std::string& source, const Target& target) {
  return definitions_for(source, target) + source;
}

Builder& emulating_builder(Builder& builder, const Target& target) {
  static auto* const mutex = new std::mutex;
  static auto* const builders = new std::map<std::pair<Builder*, std::string>, EmulatingBuilder>;
  const std::lock_guard lock(*mutex);
  return builders->try_emplace({&builder, target.name}, builder, target).first->second;
}

void check_emulated_builtins() {
  std::atomic<int>* const word = report;
  if (const int rule = word != nullptr ? word->exchange(0) : 0)
    internal("a kernel gave a GPU built-in ", kRules[rule - 1].broken, ", which is undefined");
}

}  // namespace jaxe::driver
