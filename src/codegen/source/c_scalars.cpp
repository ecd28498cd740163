#include "codegen/source/c_scalars.h"

#include <algorithm>
#include <cmath>

#include "interp/scalar.h"
#include "support/error.h"

namespace tw::codegen {
namespace {

using Text = std::string;

struct Helper {
  std::string_view name;
  std::string_view result;
  std::string_view parameters;
  std::string_view body;
  std::string_view needs = {};
};

// clang-format off
constexpr Helper kHelpers[] = {
    {"min", "$T", "$T a, $T b", "return a < b || a != a ? a : b;"},
    {"max", "$T", "$T a, $T b", "return a > b || a != a ? a : b;"},
    {"abs", "$T", "$T a", "return a < 0 ? ($T)(0 - ($U)a) : a;"},
    {"udiv", "$T", "$T a, $T b", "return b == 0 ? 0 : a / b;"},
    {"umod", "$T", "$T a, $T b", "return b == 0 ? a : a % b;"},
    {"truncdiv", "$T", "$T a, $T b", "return b == 0 || b == -1 ? ($T)(($U)a * ($U)b) : a / b;"},
    {"truncmod", "$T", "$T a, $T b", "return b == 0 ? a : b == -1 ? 0 : a % b;"},
    {"floordiv", "$T", "$T a, $T b",
     "return b == 0 || b == -1 ? ($T)(($U)a * ($U)b) : a / b - (a % b != 0 && (a < 0) != (b < 0));"},
    {"floormod", "$T", "$T a, $T b",
     "return b == 0 ? a : b == -1 ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);"},
    {"shl", "$T", "$T a, $T b", "return (uint64_t)b < $B ? ($T)(($U)a << b) : 0;"},
    {"shr", "$T", "$T a, $T b",
     "return (uint64_t)b < $B ? (a < 0 ? ~(~a >> b) : a >> b) : a < 0 ? -1 : 0;"},
    {"popcount", "$T", "$T a",
     "$T count = 0;\n  for (uint$B_t bits = (uint$B_t)a; bits != 0; bits &= bits - 1) ++count;\n  return count;"},
    {"clz", "$T", "$T a",
     "$T count = $B;\n  for (uint$B_t bits = (uint$B_t)a; bits != 0; bits >>= 1) --count;\n  return count;"},
    {"saturate", "$T", "double x",
     "return x != x ? 0 : x >= (double)INT$B_MAX ? INT$B_MAX : x <= (double)INT$B_MIN ? INT$B_MIN : ($T)x;"},
    {"usaturate", "$T", "double x", "return x >= (double)UINT$B_MAX ? UINT$B_MAX : x > 0 ? ($T)x : 0;"},
    {"bits", "uint32_t", "float x", "uint32_t bits;\n  memcpy(&bits, &x, 4);\n  return bits;"},
    {"float", "float", "uint32_t bits", "float x;\n  memcpy(&x, &bits, 4);\n  return x;"},
    {"from_bfloat16", "float", "uint16_t bits", "return tw_float((uint32_t)bits << 16);", "float"},
    {"to_bfloat16", "uint16_t", "float x",
     "return x != x ? 0x7fc0 : (tw_bits(x) + (tw_bits(x) >> 16 & 1) + 0x7fff) >> 16;", "bits"},
    {"from_float16", "float", "uint16_t bits",
     "uint32_t size = bits & 0x7fff;\n"
     "  float x = size < 0x400 ? (float)size * 0x1p-24f\n"
     "                         : tw_float((size << 13) + (size < 0x7c00 ? 0x38000000 : 0x70000000));\n"
     "  return bits == size ? x : -x;", "float"},
    {"to_float16", "uint16_t", "float x",
     "uint32_t sign = tw_bits(x) >> 16 & 0x8000, size = tw_bits(x) & 0x7fffffff;\n"
     "  if (size >= 0x47800000) return sign | (x != x ? 0x7e00 : 0x7c00);\n"
     "  if (size < 0x38800000) return sign | (tw_bits(fabsf(x) + 0.5f) - 0x3f000000);\n"
     "  return sign | (size - 0x38000000 + (size >> 13 & 1) + 0xfff) >> 13;", "bits"},
    // These two mark an inexact result in its last bit, so that rounding it again gives what rounding once would.
    {"narrow", "float", "double x",
     "float near = (float)x;\n  uint32_t bits = tw_bits(near);\n"
     "  if (fabs(near) > fabs(x)) bits = (bits - 1) | 1;\n  if (fabs(near) < fabs(x)) bits |= 1;\n"
     "  memcpy(&near, &bits, 4);\n  return near;", "bits"},
    {"shorten", "double", "$T x",
     "return fabs((double)x) < 0x1p53 ? (double)x : (double)((x | ((x & 0x7ff) + 0x7ff)) & ~($T)0x7ff);"},
};
// clang-format on

const char* unsigned_for(DataType type) { return type.bits == 64 ? "uint64_t" : "uint32_t"; }

Text float_literal(DataType type, double value) {
  if (std::isnan(value)) return type.bits == 64 ? "(double)NAN" : "NAN";
  if (std::signbit(value)) return fmt::format("(-{})", float_literal(type, -value));
  if (std::isinf(value)) return type.bits == 64 ? "(double)INFINITY" : "INFINITY";
  return type.bits == 64 ? decimal(value) : decimal(static_cast<float>(value)) + "f";
}

}  // namespace

Text CScalars::use(std::string_view name, const Text& args, DataType type) {
  const Helper& helper = *std::ranges::find(kHelpers, name, &Helper::name);
  const Text symbol = fmt::format("tw_{}{}", name, type.is_handle() ? "" : "_" + to_string(type));
  if (defined_.insert(symbol).second) {
    if (!helper.needs.empty()) use(helper.needs, "");
    const Text generic = fmt::format("static inline {} {}({}) {{\n  {}\n}}\n\n", helper.result, symbol,
                                     helper.parameters, helper.body);
    definitions_ += replaced(replaced(replaced(generic, "$T", type_name(type)), "$U", unsigned_for(type)),
                             "$B", std::to_string(type.bits));
  }
  return fmt::format("{}({})", symbol, args);
}

Text CScalars::type_name(DataType type) const {
  if (type.is_float()) return type.bits == 64 ? "double" : "float";
  if (type.is_bool() || type.is_handle()) return type.is_bool() ? "bool" : "void*";
  return fmt::format("{}int{}_t", type.is_unsigned() ? "u" : "", type.bits);
}

Text CScalars::memory_type(DataType type) const {
  return type.is_bool() ? "uint8_t" : type.is_short_float() ? "uint16_t" : type_name(type.element());
}

Text CScalars::from_memory(DataType type, const Text& stored) {
  if (type.is_bool()) return fmt::format("({} != 0)", stored);
  return type.is_short_float() ? use("from_" + to_string(type), stored) : stored;
}

Text CScalars::to_memory(DataType type, const Text& value) {
  return type.is_short_float() ? use("to_" + to_string(type), value) : value;
}

Text CScalars::rounded(DataType type, const Text& value) {
  return type.is_short_float() ? from_memory(type, to_memory(type, value)) : value;
}

Text CScalars::constant(const Expr& value) {
  const DataType type = value.dtype();
  if (const auto* text = value.as<StringImm>()) return "(void*)" + string_literal(text->value);
  if (const auto* real = value.as<FloatImm>())
    return float_literal(type, interp::float_scalar(type, real->value).real);
  const int64_t number = value.as<IntImm>()->value;
  if (type.is_bool()) return number ? "true" : "false";
  if (type.is_handle()) return fmt::format("(void*){}", number);
  if (type.is_unsigned() && type.bits >= 32)
    return fmt::format("UINT{}_C({})", type.bits, static_cast<uint64_t>(number));
  if (number == INT64_MIN) return "INT64_MIN";
  const Text digits = fmt::format("{}{}", number, type.bits == 64 ? "LL" : "");
  return number < 0 ? fmt::format("({})", digits) : digits;
}

Text CScalars::wrapped(DataType type, const Text& a, const char* op, const Text& b) const {
  return fmt::format("({0})(({1}){2} {3} ({1}){4})", type_name(type), unsigned_for(type), a, op, b);
}

Text CScalars::apply(BinaryOp op, DataType type, const Text& a, const Text& b) {
  const auto infix = [&](const char* symbol) { return fmt::format("({} {} {})", a, symbol, b); };
  const auto helper = [&](const char* name) { return use(name, a + ", " + b, type); };
  const auto arithmetic = [&](const char* symbol) {
    return type.is_float() || type.is_index() ? rounded(type, infix(symbol)) : wrapped(type, a, symbol, b);
  };
  const bool is_unsigned = type.is_unsigned();
  switch (op) {
    case BinaryOp::Add: return arithmetic("+");
    case BinaryOp::Sub: return arithmetic("-");
    case BinaryOp::Mul: return arithmetic("*");
    case BinaryOp::Div: return type.is_float() ? arithmetic("/") : helper(is_unsigned ? "udiv" : "floordiv");
    case BinaryOp::Mod: return helper(is_unsigned ? "umod" : "floormod");
    case BinaryOp::TruncDiv: return helper(is_unsigned ? "udiv" : "truncdiv");
    case BinaryOp::TruncMod: return helper(is_unsigned ? "umod" : "truncmod");
    case BinaryOp::Min: return helper("min");
    case BinaryOp::Max: return helper("max");
    case BinaryOp::Eq: return infix("==");
    case BinaryOp::Ne: return infix("!=");
    case BinaryOp::Lt: return infix("<");
    case BinaryOp::Le: return infix("<=");
    case BinaryOp::And: return infix("&");
    case BinaryOp::Or: return infix("|");
    case BinaryOp::Xor: return infix("^");
    case BinaryOp::Shl: return helper("shl");
    case BinaryOp::Shr: return helper("shr");
  }
  TW_UNREACHABLE();
}

Text CScalars::apply(Intrinsic op, DataType type, const std::vector<Text>& args) {
  const Text& x = args.front();
  const auto library = [&](const char* name) {
    const Text list = args.size() == 1 ? x : x + ", " + args.back();
    return rounded(type, fmt::format("{}{}({})", name, type.bits == 64 ? "" : "f", list));
  };
  switch (op) {
    case Intrinsic::Not:
      return type.is_bool() ? fmt::format("(!{})", x) : fmt::format("({})(~{})", type_name(type), x);
    case Intrinsic::Neg: return type.is_float() ? fmt::format("(-{})", x) : wrapped(type, "0", "-", x);
    case Intrinsic::Abs: return type.is_float() ? library("fabs") : use("abs", x, type);
    case Intrinsic::Popcount: return use("popcount", x, type);
    case Intrinsic::LeadingZeros: return use("clz", x, type);
    case Intrinsic::Sqrt: return library("sqrt");
    case Intrinsic::Floor: return library("floor");
    case Intrinsic::Ceil: return library("ceil");
    case Intrinsic::Trunc: return library("trunc");
    case Intrinsic::Round: return library("nearbyint");
    case Intrinsic::Exp: return library("exp");
    case Intrinsic::Log: return library("log");
    case Intrinsic::Erf: return library("erf");
    case Intrinsic::Tanh: return library("tanh");
    case Intrinsic::Sin: return library("sin");
    case Intrinsic::Cos: return library("cos");
    case Intrinsic::Pow: return library("pow");
  }
  TW_UNREACHABLE();
}

Text CScalars::convert(DataType type, DataType to, const Text& value) {
  if (to.is_bool()) return fmt::format("({} != 0)", value);
  if (type.is_float() && !to.is_float()) return use(to.is_unsigned() ? "usaturate" : "saturate", value, to);
  if (!to.is_short_float()) return fmt::format("({}){}", type_name(to), value);
  if (type.bits <= 16 || type == kFloat32) return rounded(to, value);
  return rounded(to,
                 use("narrow", type.bits == 64 && !type.is_float() ? use("shorten", value, type) : value));
}

Text CScalars::reinterpret(const Reinterpret& e) {
  const DataType from = e.value.dtype();
  const Text value = to_memory(from.element(), print(e.value));
  const Text name = temporary();
  line("union {{ {} from[{}]; {} to[{}]; }} {};", memory_type(from), from.lanes, memory_type(e.dtype),
       e.dtype.lanes, name);
  for_lanes(from, fmt::format("{}.from[{}] = {};", name, from.is_vector() ? kLane : "0", value));
  return from_memory(e.dtype.element(), fmt::format("{}.to[{}]", name, e.dtype.is_vector() ? kLane : "0"));
}

}  // namespace tw::codegen
