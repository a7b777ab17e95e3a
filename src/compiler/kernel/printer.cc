#include "compiler/kernel/printer.h"

#include <array>
#include <charconv>

#include "base/error.h"
#include "base/hash.h"
#include "base/mma.h"
#include "base/shape.h"

namespace jaxe::kernel {
namespace {

// All memory is accessed through the m_ types, which need no vector alignment and may alias: one
// kernel can reuse the same bytes for values of several types.
constexpr std::string_view kPrelude = R"(#ifndef JAXE_PRELUDE
#define JAXE_PRELUDE
#pragma OPENCL FP_CONTRACT OFF
#define MEMORY_TYPE(T, N) typedef T##N __attribute__((may_alias, aligned(sizeof(T)))) m_##T##N;
#define MEMORY_TYPES(T) \
  MEMORY_TYPE(T, ) MEMORY_TYPE(T, 2) MEMORY_TYPE(T, 4) MEMORY_TYPE(T, 8) MEMORY_TYPE(T, 16)
MEMORY_TYPES(char) MEMORY_TYPES(uchar) MEMORY_TYPES(short) MEMORY_TYPES(ushort) MEMORY_TYPES(int)
MEMORY_TYPES(uint) MEMORY_TYPES(long) MEMORY_TYPES(ulong) MEMORY_TYPES(float)
#ifdef cl_khr_fp64
MEMORY_TYPES(double)
#endif
#define LOAD_NEAR_EDGE(v, SPACE, T, N, p, i, count) \
  T##N v; \
  if (__builtin_expect((ulong)(long)i <= count - N, 1)) { v = *(SPACE m_##T##N*)(p + i); } else { \
    T##N window[3]; \
    near_edge_##v:; \
    const long inside = i < 0 ? 0 : count - N, shift = i - inside; \
    window[0] = window[1] = window[2] = *(SPACE m_##T##N*)(p + inside); \
    v = *(__private m_##T##N*)((__private T*)window + N + (shift < -N ? -N : shift > N ? N : shift)); \
  }
#ifdef cl_intel_vec_len_hint
#define KERNEL __kernel __attribute__((intel_vec_len_hint(1)))
#else
#define KERNEL __kernel
#endif
#endif
)";

// A pred is an int: 0 or 1 as a scalar, 0 or -1 in the lanes of a vector.
std::string scalar_name(DType scalar) {
  if (scalar == DType::kPred) return "int";
  if (is_float(scalar)) return scalar == DType::kF32 ? "float" : "double";
  const int bits = bit_width(scalar);
  const char* name = bits == 8 ? "char" : bits == 16 ? "short" : bits == 32 ? "int" : "long";
  return concat(is_unsigned(scalar) ? "u" : "", name);
}

std::string width_suffix(int lanes) { return lanes == 1 ? "" : std::to_string(lanes); }

std::string type_name(Type type) { return scalar_name(type.scalar) + width_suffix(type.lanes); }

std::string hex(uint64_t bits) {
  std::array<char, 16> digits{};
  const char* end = std::to_chars(digits.begin(), digits.end(), bits, 16).ptr;
  return concat("0x", std::string_view(digits.data(), end - digits.data()));
}

std::string literal(const Node& node) {
  const DType scalar = node.type.scalar;
  if (scalar == DType::kF32) return concat("as_float(", hex(node.immediate), "u)");
  if (scalar == DType::kF64) return concat("as_double(", hex(node.immediate), "ul)");
  const bool is_int = scalar == DType::kS32 || scalar == DType::kPred;
  if (is_int && node.immediate >= 0) return std::to_string(node.immediate);
  return concat("((", scalar_name(scalar), ')', hex(node.immediate), "ul)");
}

const char* infix_symbol(Op op) {
  switch (op) {
    case Op::kAdd:
      return " + ";
    case Op::kSubtract:
      return " - ";
    case Op::kMultiply:
      return " * ";
    case Op::kDivide:
      return " / ";
    case Op::kRemainder:
      return " % ";
    case Op::kAnd:
      return " & ";
    case Op::kOr:
      return " | ";
    case Op::kXor:
      return " ^ ";
    case Op::kShiftLeft:
      return " << ";
    case Op::kShiftRight:
      return " >> ";
    case Op::kEqual:
      return " == ";
    case Op::kNotEqual:
      return " != ";
    case Op::kLess:
      return " < ";
    case Op::kLessEqual:
      return " <= ";
    default:
      internal("kernel op ", static_cast<int>(op), " is not an expression");
  }
}

const char* fence_flags(const Node& barrier) {
  constexpr const char* kFlags[] = {"0", "CLK_LOCAL_MEM_FENCE",
                                    "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"};
  return kFlags[barrier.immediate];
}

bool is_statement(Op op) { return op == Op::kStore || op == Op::kAllocate || op >= Op::kSet; }

class Printer {
 public:
  explicit Printer(const Function& function)
      : function_(function),
        live_(function.nodes.size()),
        names_(function.nodes.size()),
        buffer_names_(function.buffers.size()) {}

  PrintedFunction print() {
    size_t buffer_count = 0;
    text_ = "(int task, int tasks";
    std::string casts;
    for (const Buffer& buffer : function_.buffers) {
      if (buffer.space != Space::kGlobal) continue;
      const std::string name = buffer_names_[buffer.id] = fresh_name('p');
      const std::string pointer = concat("__global m_", scalar_name(buffer.scalar), '*');
      text_ += concat(", __global char* raw_", name);
      ++buffer_count;
      casts += concat("  ", pointer, ' ', name, " = (", pointer, ")raw_", name, ";\n");
    }
    if (function_.attributes.local_bytes > 0) text_ += ", __local char* shared";
    text_ += ") {\n" + casts;
    mark_live(function_.body);
    print_nested("", function_.body);
    text_ += "}\n";
    if (std::string builtins = define_builtins(function_.attributes.features); !builtins.empty())
      declarations_.insert(std::move(builtins));
    return {"f" + digest_of(text_).hex(), text_, declarations_, buffer_count, function_.attributes};
  }

 private:
  // Users follow their operands, so one backward sweep finds all that the statements need.
  void mark_live(const std::vector<int>& block) {
    for (auto id = block.rbegin(); id != block.rend(); ++id) {
      const Node& node = function_.nodes[*id];
      if (!live_[*id] && !is_statement(node.op)) continue;
      live_[*id] = true;
      mark_live(node.body);
      for (const int operand : node.operands) live_[operand] = true;
    }
  }

  std::string fresh_name(char prefix) { return concat(prefix, names_made_++); }

  std::string operand(const Node& node, size_t i) const {
    const Node& source = function_.nodes[node.operands[i]];
    return source.op == Op::kConstant ? literal(source) : names_[node.operands[i]];
  }

  Type operand_type(const Node& node, size_t i) const {
    return function_.nodes[node.operands[i]].type;
  }

  std::string all_operands(const Node& node) const {
    std::vector<std::string> texts;
    for (size_t i = 0; i < node.operands.size(); ++i) texts.push_back(operand(node, i));
    return join(texts, ", ");
  }

  static std::string converted(const std::string& text, Type type) {
    if (type.lanes == 1) return concat('(', type_name(type), ')', text);
    return concat("__builtin_convertvector(", text, ", ", type_name(type), ')');
  }

  // Vector comparisons and selections take masks as wide as the values.
  static int mask_bits(DType scalar) { return scalar == DType::kPred ? 32 : bit_width(scalar); }

  std::string space_of(const Node& node) const {
    const Space space = function_.buffers[node.immediate].space;
    return space == Space::kGlobal ? "__global" : space == Space::kLocal ? "__local" : "__private";
  }

  // On a GPU, accesses that are a constant apart then share the arithmetic of one 64-bit address.
  std::string pointer(const Node& node) const {
    const Node& position = function_.nodes[node.operands[0]];
    const bool has_offset = function_.sharing != Sharing::kContiguous && position.op == Op::kAdd &&
                            function_.nodes[position.operands[1]].op == Op::kConstant;
    return concat(
        buffer_names_[node.immediate], " + ",
        has_offset ? concat(operand(position, 0), " + ", operand(position, 1)) : operand(node, 0));
  }

  std::string place(const Node& node) {
    const std::string& buffer = buffer_names_[node.immediate];
    if (node.type == Type{function_.buffers[node.immediate].scalar})
      return concat(buffer, '[', operand(node, 0), ']');
    std::string type = "m_" + type_name(node.type);
    if (node.alignment > byte_width(node.type.scalar)) {
      type += concat('_', node.alignment);
      declarations_.insert(concat("typedef ", type_name(node.type),
                                  " __attribute__((may_alias, aligned(", node.alignment, "))) ",
                                  type, ";\n"));
    }
    return concat("*(", space_of(node), ' ', type, "*)(", pointer(node), ')');
  }

  std::string infix(const Node& node) const {
    const Type type = operand_type(node, 0);
    // C promotes a ushort to int, in which a product can overflow.
    const char* widen = type == Type{DType::kU16} ? "(uint)" : "";
    std::string text = concat(widen, operand(node, 0), infix_symbol(node.op), operand(node, 1));
    const bool resizes_mask =
        node.type.scalar == DType::kPred && type.lanes > 1 && mask_bits(type.scalar) != 32;
    return resizes_mask ? converted(text, node.type) : text;
  }

  std::string selection(const Node& node) const {
    std::string condition = operand(node, 0);
    const int bits = mask_bits(node.type.scalar);
    if (operand_type(node, 0).lanes > 1 && bits != 32) {
      condition = converted(condition, {integer_type(bits, true), node.type.lanes});
    }
    return concat(condition, " ? ", operand(node, 1), " : ", operand(node, 2));
  }

  std::string pointer_type(const Node& node) const {
    return concat(space_of(node), ' ', type_name(node.type), '*');
  }

  std::string call(const Node& node) {
    if (node.callee == kFreeRegisters) {
      declarations_.insert(concat("static __attribute__((noinline)) void ", kFreeRegisters,
                                  "(void) { volatile int effect = 0; }\n"));
    }
    if (node.is_declared_here) {
      std::vector<std::string> types;
      for (const int id : node.operands) {
        const Node& argument = function_.nodes[id];
        // A function that returns something only reads through its pointer.
        types.push_back(argument.op != Op::kAddress
                            ? type_name(argument.type)
                            : concat(node.type.lanes > 0 ? "const " : "", pointer_type(argument)));
      }
      declarations_.insert(concat("__attribute__((overloadable)) ",
                                  node.type.lanes > 0 ? type_name(node.type) : "void", ' ',
                                  node.callee, '(', join(types, ", "), ");\n"));
    }
    return concat(node.callee, '(', all_operands(node), ')');
  }

  std::string expression(const Node& node) {
    const std::string type = type_name(node.type);
    const bool is_pred = node.type.scalar == DType::kPred;
    switch (node.op) {
      case Op::kSplat:
        return concat('(', type, ")(", is_pred ? "-" : "", operand(node, 0), ')');
      case Op::kVector:
        return concat(is_pred ? "-(" : "(", type, ")(", all_operands(node), ')');
      case Op::kShuffle:
        if (node.type.lanes == 1) {
          return concat(is_pred ? "-" : "", operand(node, 0), ".s", hex(node.picks[0]).substr(2));
        }
        return concat("__builtin_shufflevector(", all_operands(node), ", ", join(node.picks, ", "),
                      ')');
      case Op::kNot:
        return concat(is_pred ? '!' : '~', operand(node, 0));
      case Op::kNegate:
        return concat('-', operand(node, 0));
      case Op::kSelect:
        return selection(node);
      case Op::kConvert:
        return converted(operand(node, 0), node.type);
      case Op::kBitcast:
        // OpenCL has no such vectors, but Clang has.
        if (node.type.lanes > 16) {
          declarations_.insert(concat("typedef ", scalar_name(node.type.scalar),
                                      " __attribute__((ext_vector_type(", node.type.lanes, "))) ",
                                      type, ";\n"));
          return concat("__builtin_astype(", operand(node, 0), ", ", type, ')');
        }
        return concat("as_", type, '(', operand(node, 0), ')');
      case Op::kCall:
      case Op::kId:
      case Op::kInvoke:
        return call(node);
      case Op::kRead:
      case Op::kLoad:
        return place(node);
      case Op::kVariable:
      case Op::kGet:
        return operand(node, 0);
      default:
        return infix(node);
    }
  }

  template <typename... Parts>
  void line(const Parts&... parts) {
    text_.append(2 * depth_, ' ');
    (append(text_, parts), ...);
    text_ += '\n';
  }

  // Halves are converted through memory, which needs no extension.
  void print_half_conversion(const Node& node, const std::string& name) {
    const std::string width = width_suffix(node.type.lanes);
    const std::string address = concat("(__private half*)&", name, "_bits");
    const bool widens = node.op == Op::kHalfToFloat;
    line("m_ushort", width, ' ', name, "_bits", widens ? " = " + operand(node, 0) : "", ';');
    if (widens)
      return line("float", width, ' ', name, " = vload_half", width, "(0, ", address, ");");
    line("vstore_half", width, "_rte(", operand(node, 0), ", 0, ", address, ");");
    line("ushort", width, ' ', name, " = ", name, "_bits;");
  }

  void print_value(const Node& node, const std::string& name) {
    if (node.op == Op::kHalfToFloat || node.op == Op::kFloatToHalf) {
      print_half_conversion(node, name);
    } else if (node.op == Op::kAddress) {
      const std::string own = concat('(', pointer_type(node), ")(", pointer(node), ')');
      line(pointer_type(node), ' ', name, " = ",
           node.operands.size() == 1
               ? own
               : concat(operand(node, 1), " ? ", own, " : ", operand(node, 2)),
           ';');
    } else if (node.type.lanes == 0) {
      line(expression(node), ';');
    } else if (node.near_edge) {
      line("LOAD_NEAR_EDGE(", name, ", ", space_of(node), ", ", scalar_name(node.type.scalar), ", ",
           node.type.lanes, ", ", buffer_names_[node.immediate], ", ", operand(node, 0), ", ",
           function_.buffers[node.immediate].count, "l)");
    } else {
      line(type_name(node.type), ' ', name, " = ", expression(node), ';');
    }
  }

  std::string loop_header(const Node& node, const std::string& counter, const std::string& begin,
                          const std::string& end) {
    line("#pragma unroll ", std::max<int64_t>(node.immediate, 1));
    return concat("for (", type_name(node.type), ' ', counter, " = ", begin, ", ", counter,
                  "_end = ", end, "; ", counter, " < ", counter, "_end; ++", counter, ") ");
  }

  std::string task_loop_header(const Node& node, const std::string& counter) {
    const std::string count = operand(node, 0);
    if (function_.sharing == Sharing::kContiguous)
      return loop_header(node, counter, count + " * task / tasks", count + " * (task + 1) / tasks");
    if (function_.sharing == Sharing::kInTurn) {
      return concat("for (", type_name(node.type), ' ', counter, " = task; ", counter, " < ", count,
                    "; ", counter, " += min(", count, " - ", counter, ", (", type_name(node.type),
                    ")tasks)) ");
    }
    line(type_name(node.type), ' ', counter, " = task;");
    const Node& trips = function_.nodes[node.operands[0]];
    const bool has_all_tasks = trips.op == Op::kConstant && trips.immediate == function_.max_tasks;
    return has_all_tasks ? "" : concat("if (", counter, " < ", count, ") ");
  }

  void print_nested(const std::string& header, const std::vector<int>& block) {
    line(header, '{');
    print_block(block);
    line('}');
  }

  void print_allocation(const Buffer& buffer) {
    const std::string& name = buffer_names_[buffer.id] = fresh_name('t');
    const std::string type = "m_" + scalar_name(buffer.scalar);
    if (buffer.space == Space::kPrivate)
      return line(type, ' ', name, '[', buffer.count, "] __attribute__((aligned(64)));");
    line("__local ", type, "* ", name, " = (__local ", type, "*)(shared + ", buffer.local_offset,
         ");");
  }

  void print_node(const Node& node, std::string& name) {
    switch (node.op) {
      case Op::kConstant:
        return;
      case Op::kStore:
        return line(place(node), " = ", operand(node, 1), ';');
      case Op::kAllocate:
        return print_allocation(function_.buffers[node.immediate]);
      case Op::kBarrier:
        return line("barrier(", fence_flags(node), ");");
      case Op::kArrive:
        return line("intel_work_group_barrier_arrive(", fence_flags(node), ");");
      case Op::kWait:
        return line("intel_work_group_barrier_wait(", fence_flags(node), ");");
      case Op::kSet:
        return line(operand(node, 0), " = ", operand(node, 1), ';');
      case Op::kPrefetch:
        return line("__builtin_prefetch(", buffer_names_[node.immediate], " + ", operand(node, 0),
                    ");");
      case Op::kBreak:
        return line("if (", operand(node, 0), ") break;");
      case Op::kFor:
        name = fresh_name('i');
        return print_nested(loop_header(node, name, operand(node, 0), operand(node, 1)), node.body);
      case Op::kTaskFor:
        name = fresh_name('i');
        return print_nested(task_loop_header(node, name), node.body);
      case Op::kForever:
        return print_nested("for (;;) ", node.body);
      case Op::kIf:
        return print_nested(concat("if (", operand(node, 0), ") "), node.body);
      case Op::kScope:
        return print_nested("", node.body);
      default:
        name = fresh_name('v');
        return print_value(node, name);
    }
  }

  // Clang marks the lifetime of a variable with two calls, unless a label precedes it in its block.
  // Those calls would take a fifth of the time of a build, and only arrays gain from them.
  void print_block(const std::vector<int>& block) {
    const auto print_all = [&](bool arrays) {
      for (const int id : block) {
        const Node& node = function_.nodes[id];
        if (live_[id] && (node.op == Op::kAllocate) == arrays) print_node(node, names_[id]);
      }
    };
    ++depth_;
    print_all(true);
    line(fresh_name('l'), ":;");
    print_all(false);
    --depth_;
  }

  const Function& function_;
  std::vector<bool> live_;
  std::vector<std::string> names_;
  std::vector<std::string> buffer_names_;
  int names_made_ = 0;
  size_t depth_ = 0;
  std::string text_;
  std::set<std::string> declarations_;
};

}  // namespace

PrintedFunction print_function(const Function& function) { return Printer(function).print(); }

PrintedKernel print_kernel(std::span<const PrintedFunction* const> functions) {
  std::string source(kPrelude);
  // Kernels that are built together may share these.
  const auto define = [&](const std::string& name, const std::string& text) {
    source += concat("#ifndef HAS_", name, "\n#define HAS_", name, '\n', text, "#endif\n");
  };
  for (const PrintedFunction* function : functions) {
    for (const std::string& text : function->declarations) define(digest_of(text).hex(), text);
    define(function->name,
           concat("static __attribute__((always_inline)) void ", function->name, function->text));
  }

  const PrintedFunction& entry = *functions.back();
  const KernelAttributes& attributes = entry.attributes;
  std::vector<std::string> parameters;
  std::string body = concat("  ", entry.name, "(get_group_id(0), get_num_groups(0)");
  for (size_t i = 0; i < entry.buffer_count; ++i) {
    parameters.push_back(concat("__global char* a", i));
    body += concat(", a", i);
  }
  if (attributes.local_bytes > 0) {
    body = concat("  __local ulong2 shared[", ceil_div(attributes.local_bytes, 16), "];\n", body,
                  ", (__local char*)shared");
  }
  std::string head = attributes.group_size == 1
                         ? "KERNEL"
                         : concat("__kernel __attribute__((reqd_work_group_size(",
                                  attributes.group_size, ", 1, 1)))");
  if (attributes.sub_group_size != 0)
    head += concat(" __attribute__((intel_reqd_sub_group_size(", attributes.sub_group_size, ")))");
  // The drivers are given a build option too. This one makes a dumped kernel build alike by itself.
  if (attributes.features.has(Feature::kLargeRegisters))
    head += " __attribute__((annotate(\"num-thread-per-eu 4\")))";
  const std::string name = "k" + digest_of(source + head + body).hex();
  source += concat(head, " void ", name, '(', join(parameters, ", "), ") {\n", body, ");\n}\n");
  return {name, source};
}

}  // namespace jaxe::kernel
