#include "base/mma.h"

#include "base/text.h"

namespace jaxe {
namespace {

using enum DType;

struct Row {
  DType a;
  DType b;
  DType accumulator;
  Feature feature;
  std::string_view builtin;
};

constexpr Row kRows[] = {
    {kBF16, kBF16, kF32, Feature::kXmx, "intel_sub_group_bf16_bf16_matrix_mad_k16"},
    {kF16, kF16, kF32, Feature::kXmx, "intel_sub_group_f16_f16_matrix_mad_k16"},
    {kS8, kS8, kS32, Feature::kXmx, "intel_sub_group_i8_i8_matrix_mad_k32"},
    {kS8, kU8, kS32, Feature::kXmx, "intel_sub_group_i8_u8_matrix_mad_k32"},
    {kU8, kS8, kS32, Feature::kXmx, "intel_sub_group_u8_i8_matrix_mad_k32"},
    {kU8, kU8, kS32, Feature::kXmx, "intel_sub_group_u8_u8_matrix_mad_k32"},
    {kF32, kF32, kF32, Feature::kXmxTf32, "intel_sub_group_tf32_tf32_matrix_mad_k8"},
    {kS8, kS8, kS32, Feature::kIntegerDot, "dot_4x8packed_ss_int"},
    {kS8, kU8, kS32, Feature::kIntegerDot, "dot_4x8packed_su_int"},
    {kU8, kS8, kS32, Feature::kIntegerDot, "dot_4x8packed_us_int"},
    {kU8, kU8, kS32, Feature::kIntegerDot, "dot_4x8packed_uu_uint"},
};

// Intel's CPU compiler takes no assembly, but calls LLVM's intrinsics by name.
struct VectorRow {
  Row row;
  int bytes;
  std::string_view element;  // of the intrinsic's vectors, in C
  std::string_view intrinsic;
  bool adds = true;  // and so takes the sums
};

constexpr VectorRow kVectorRows[] = {
    {{kBF16, kBF16, kF32, Feature::kBf16Dot512, "dot_bf16_512"},
     64,
     "__bf16",
     "avx512bf16.dpbf16ps.512"},
    {{kU8, kS8, kS32, Feature::kByteDot512, "dot_bytes_512"}, 64, "char", "avx512.vpdpbusd.512"},
    {{kU8, kS8, kS32, Feature::kByteDot256, "dot_bytes_256"}, 32, "char", "avx512.vpdpbusd.256"},
    {{kS16, kS16, kS32, Feature::kPairDot512, "dot_pairs_512"},
     64,
     "short",
     "avx512.pmaddw.d.512",
     false},
    {{kS16, kS16, kS32, Feature::kPairDot256, "dot_pairs_256"},
     32,
     "short",
     "avx2.pmadd.wd",
     false},
};

Mma in_words(const Row& row) {
  Mma mma = plain_multiply_add(row.accumulator);
  mma.a = row.a;
  mma.b = row.b;
  mma.a_packing = mma.b_packing = 4 / static_cast<int>(byte_width(row.a));
  mma.k *= mma.b_packing;
  mma.builtin = row.builtin;
  mma.features.add(row.feature);
  mma.speed = mma.peak = mma.b_packing;
  return mma;
}

std::vector<Mma> vector_table(const Target& target) {
  std::vector<Mma> table;
  for (const VectorRow& each : kVectorRows) {
    if (!target.features.has(each.row.feature)) continue;
    Mma& mma = table.emplace_back(in_words(each.row));
    mma.kind = Mma::Kind::kVector;
    mma.m = 1;
    mma.n = target.vector_bytes / 4;
    mma.k = mma.b_packing;
  }
  return table;
}

// Of a sub-group's instruction: its rows, and the 32-bit words in each.
constexpr int kRowsAtOnce = 8;
constexpr int kWordsInRow = 8;

Mma for_sub_groups(Mma mma, Mma::Kind kind, int width) {
  mma.kind = kind;
  mma.m = kRowsAtOnce;
  mma.n = width;
  mma.k = kWordsInRow * mma.b_packing;
  // XMX spreads a row of A over all work-items, in half words if there are 16.
  if (kind == Mma::Kind::kXmx) {
    mma.a_packing = std::max(1, mma.k / width);
    mma.speed = mma.peak = 4 * mma.b_packing;
  }
  return mma;
}

}  // namespace

Mma plain_multiply_add(DType dtype) {
  const int bytes = static_cast<int>(byte_width(dtype));
  return {.a = dtype,
          .b = dtype,
          .accumulator = dtype,
          .m = 2,
          .n = 16,
          .k = bytes > 4 ? 2 : 4,
          .speed = (is_float(dtype) ? 1.0 : 0.5) / (bytes > 4 ? 2 : 1),
          .peak = bytes > 4 ? 0.5 : 1};
}

std::vector<Mma> mma_table(const Target& target) {
  if (!is_gpu(target)) return vector_table(target);
  // At the narrowest width a work-item has the most registers, and XMX works at no other.
  const int width = target.sub_group_sizes.empty() ? 0 : target.sub_group_sizes.front();
  const bool has_sub_groups = width == 8 || width == 16;
  std::vector<Mma> table;
  for (const Row& row : kRows) {
    if (!target.features.has(row.feature)) continue;
    const Mma mma = in_words(row);
    const bool is_dot = row.feature == Feature::kIntegerDot;
    if (is_dot) table.push_back(mma);
    if (has_sub_groups)
      table.push_back(for_sub_groups(mma, is_dot ? Mma::Kind::kBroadcast : Mma::Kind::kXmx, width));
  }
  for (const DType dtype : {kF32, kF64}) {
    if (has_sub_groups && (dtype == kF32 || target.has_fp64))
      table.push_back(for_sub_groups(plain_multiply_add(dtype), Mma::Kind::kBroadcast, width));
  }
  // A Max has twice the others' XMX, and float64 at full rate.
  for (Mma& mma : table) {
    if (target.name == "pvc" && (mma.kind == Mma::Kind::kXmx || mma.a == kF64)) mma.peak *= 2;
  }
  return table;
}

std::string define_builtins(Features features) {
  std::string text;
  for (const auto& [row, bytes, element, intrinsic, adds] : kVectorRows) {
    if (!features.has(row.feature)) continue;
    const std::string sums = concat(row.accumulator == kF32 ? "float" : "int", bytes / 4);
    const std::string type = concat(row.builtin, "_t");
    text += concat("typedef ", element, " __attribute__((ext_vector_type(",
                   bytes / byte_width(row.a), "))) ", type, ";\n");
    text += concat(sums, ' ', row.builtin, "_call(", adds ? sums + ", " : "", type, ", ", type,
                   ") __asm(\"llvm.x86.", intrinsic, "\");\n");
    const std::string operands =
        concat("__builtin_astype(a, ", type, "), __builtin_astype(b, ", type, ")");
    // Unsigned, because sums may wrap.
    text += concat("#define ", row.builtin, "(s, a, b) ",
                   adds ? concat(row.builtin, "_call(s, ", operands, ")")
                        : concat("as_", sums, "(as_u", sums, "(s) + as_u", sums, "(", row.builtin,
                                 "_call(", operands, ")))"),
                   '\n');
  }
  return text;
}

}  // namespace jaxe
