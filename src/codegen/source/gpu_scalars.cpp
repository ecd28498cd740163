#include "codegen/source/gpu_scalars.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "interp/scalar.h"
#include "ir/builders.h"

namespace tw::codegen {
namespace {

using Text = std::string;

// In GLSL, % is undefined for negative operands.
// clang-format off
const GpuHelper kHelpers[] = {
    {"min", "$T a, $T b", "return a < b || isnan(a) ? a : b;"},
    {"max", "$T a, $T b", "return a > b || isnan(a) ? a : b;"},
    {"negate", "$T a", "return $T($U(0) - $U(a));"},
    {"abs", "$T a", "return a < $T(0) ? $negate(a) : a;"},
    {"udiv", "$T a, $T b", "return b == $T(0) ? b : a / b;"},
    {"umod", "$T a, $T b", "return b == $T(0) ? a : a % b;"},
    {"truncdiv", "$T a, $T b", "return b == $T(0) ? b : b == $T(-1) ? $negate(a) : a / b;"},
    {"truncmod", "$T a, $T b", "return $T($U(a) - $U($truncdiv(a, b)) * $U(b));"},
    {"floordiv", "$T a, $T b", "$T q = $truncdiv(a, b);\n  return b != $T(0) && (a < $T(0)) != (b < $T(0)) && q * b != a ? q - $T(1) : q;"},
    {"floormod", "$T a, $T b", "return $T($U(a) - $U($floordiv(a, b)) * $U(b));"},
    {"shl", "$T a, $T b", "return $U(b) < $U($B) ? $T($U(a) << $U(b)) : $T(0);"},
    {"shr", "$T a, $T b", "return $U(b) < $U($B) ? a >> b : a < $T(0) ? $T(-1) : $T(0);"},
    {"popcount", "$T a", "return $T(tw_popcount($W(a)) + tw_popcount($W(a >> 32)));"},
    {"clz", "$T a", "return $T($W(a >> 32) != 0u ? tw_clz($W(a >> 32)) : 32u + tw_clz($W(a)));"},
    {"to_bfloat16", "float x", "return isnan(x) ? 0x7fc0u : (tw_bits(x) + (tw_bits(x) >> 16 & 1u) + 0x7fffu) >> 16;"},
};
// clang-format on

DataType unsigned_for(DataType type) { return type.bits == 64 ? kUInt64 : kUInt32; }

}  // namespace

DataType GpuScalars::computed(DataType type) const {
  if (type.is_index()) return has_wide_indices_ ? kInt64 : kInt32;
  if (type.is_integer() && type.bits < 32) return type.is_unsigned() ? kUInt32 : kInt32;
  return type.code == TypeCode::BFloat ? kFloat32 : type.element();
}

Text GpuScalars::type_name(DataType declared) const {
  const DataType type = computed(declared);
  if (type.is_handle()) return "void*";
  if (type.is_bool()) return "bool";
  if (type.is_float()) return type.bits == 64 ? "double" : type.bits == 32 ? "float" : "tw_half";
  return fmt::format("{}int{}", type.is_unsigned() ? "u" : "", type.bits == 64 ? "64_t" : "");
}

void GpuScalars::define_once(const Text& symbol, const Text& definition) {
  if (defined_.insert(symbol).second)
    definitions_ +=
        fmt::format("#ifndef has_{0}\n#define has_{0}\nTW_FUNCTION {1}\n#endif\n\n", symbol, definition);
}

Text GpuScalars::use(std::string_view name, DataType declared, const Text& args) {
  const DataType type = computed(declared);
  const Text symbol = fmt::format("tw_{}_{}", name, type);
  if (defined_.contains(symbol)) return fmt::format("{}({})", symbol, args);
  std::vector<GpuHelper> all(std::begin(kHelpers), std::end(kHelpers));
  all.insert(all.end(), own_helpers().begin(), own_helpers().end());
  const GpuHelper& helper = *std::ranges::find(all, name, &GpuHelper::name);
  Text text = fmt::format("$T {}({}) {{\n  {}\n}}", symbol, helper.parameters, helper.body);
  for (const GpuHelper& other : all) {
    const Text mention = fmt::format("${}(", other.name);
    if (text.find(mention) == Text::npos) continue;
    Text call = use(other.name, type, "");
    call.pop_back();
    text = replaced(text, mention, call);
  }
  for (const auto& [key, meant] :
       {std::pair<Text, DataType>("$T", type), {"$U", unsigned_for(type)}, {"$W", kUInt32}})
    text = replaced(replaced(text, key + "(", converter(type_name(meant)) + "("), key, type_name(meant));
  define_once(symbol, replaced(text, "$B", std::to_string(type.bits)));
  return fmt::format("{}({})", symbol, args);
}

Text GpuScalars::narrowed(DataType type, const Text& value) {
  if (type == kFloat16) return fmt::format("tw_round_half({})", value);
  if (type == kBFloat16) return from_memory(type, to_memory(type, value));
  if (!type.is_integer() || type.bits >= 32) return value;
  if (type.is_unsigned()) return fmt::format("({} & {}u)", value, (1 << type.bits) - 1);
  return fmt::format("({} >> {})",
                     cast(kInt32, fmt::format("{} << {}", cast(kUInt32, value), 32 - type.bits)),
                     32 - type.bits);
}

Text GpuScalars::from_memory(DataType type, const Text& stored) {
  if (type.is_bool()) return fmt::format("({} != 0u)", stored);
  if (type == kFloat16) return fmt::format("tw_from_half({})", stored);
  if (type == kBFloat16) return fmt::format("tw_float({} << 16)", stored);
  if (type.is_float()) return fmt::format("tw_float{}({})", type.bits == 64 ? "64" : "", stored);
  return type.is_unsigned() ? stored : narrowed(type, cast(type, stored));
}

Text GpuScalars::to_memory(DataType type, const Text& value) {
  if (type == kFloat16) return fmt::format("tw_to_half({})", value);
  if (type == kBFloat16) return use("to_bfloat16", kUInt32, value);
  if (type.is_float()) return fmt::format("tw_bits{}({})", type.bits == 64 ? "64" : "", value);
  const Text bits = cast(unsigned_for(type), value);
  return type.is_unsigned() || type.bits >= 32 ? bits : narrowed({TypeCode::UInt, type.bits}, bits);
}

Text GpuScalars::constant(const Expr& value) {
  const DataType type = computed(value.dtype());
  if (type.is_handle()) fail(ErrorKind::Unsupported, "a GPU's kernel has no texts or handles");
  if (const auto* real = value.as<FloatImm>()) {
    const double number = interp::float_scalar(value.dtype(), real->value).real;
    const auto single = static_cast<float>(number);
    if (!std::isfinite(number))
      return cast(type, fmt::format("tw_float({:#x}u)", std::bit_cast<uint32_t>(single)));
    const Text digits = type.bits == 64 ? decimal(number) + double_suffix() : decimal(single) + "f";
    return type.bits == 16 ? cast(type, digits) : std::signbit(number) ? "(" + digits + ")" : digits;
  }
  const int64_t number = value.as<IntImm>()->value;
  if (type.is_bool()) return number ? "true" : "false";
  if (type.is_unsigned())
    return fmt::format("{}{}", static_cast<uint64_t>(number), type.bits == 64 ? "UL" : "u");
  const char* suffix = type.bits == 64 ? "L" : "";
  if (number == (type.bits == 64 ? INT64_MIN : INT32_MIN))
    return fmt::format("({0}{1} - 1{1})", number + 1, suffix);
  return number < 0 ? fmt::format("({}{})", number, suffix) : fmt::format("{}{}", number, suffix);
}

Text GpuScalars::divide(BinaryOp op, DataType type, const Text& a, const Text& b, int64_t divisor) {
  const bool is_quotient = op == BinaryOp::Div || op == BinaryOp::TruncDiv;
  const bool is_natural = type.is_unsigned() || (type.is_index() && op >= BinaryOp::TruncDiv);
  if (std::has_single_bit<uint64_t>(divisor) && (is_natural || op < BinaryOp::TruncDiv)) {
    const int places = std::countr_zero<uint64_t>(divisor);
    // NVIDIA's assembler for Hopper gets (-x >> 1) + 1 wrong, so a signed number is shifted as an unsigned
    // one.
    if (is_quotient && !is_natural && places > 0 && type_name(type) == type_name(kInt32)) {
      const Text shifted = fmt::format("({} + 0x80000000u) >> {}", cast(kUInt32, a), places);
      return fmt::format("({} - {})", cast(kInt32, shifted), 0x80000000U >> places);
    }
    return is_quotient ? fmt::format("({} >> {})", a, places)
                       : apply(BinaryOp::And, type, a, constant(make_int(type, divisor - 1)));
  }
  return apply(op, type, a, b);
}

Text GpuScalars::apply(BinaryOp op, DataType type, const Text& a, const Text& b) {
  const auto infix = [&](const char* symbol) { return fmt::format("({} {} {})", a, symbol, b); };
  const auto helper = [&](const char* name) { return use(name, type, a + ", " + b); };
  const auto unsigned_infix = [&](const char* symbol) {
    const DataType bits = unsigned_for(computed(type));
    return cast(type, fmt::format("{} {} {}", cast(bits, a), symbol, cast(bits, b)));
  };
  const auto arithmetic = [&](const char* symbol) {
    return narrowed(type, type.code == TypeCode::Int ? unsigned_infix(symbol) : infix(symbol));
  };
  const auto division = [&](const char* natural, const char* other) {
    return narrowed(type, helper(type.is_unsigned() ? natural : other));
  };
  const auto extreme = [&](const char* name) {
    return type.is_float() ? helper(name) : fmt::format("{}({}, {})", name, cast(type, a), cast(type, b));
  };
  if (type.is_bool() && op != BinaryOp::Eq && op != BinaryOp::Ne) {
    if (op >= BinaryOp::And && op <= BinaryOp::Xor)
      return infix(op == BinaryOp::And ? "&&" : op == BinaryOp::Or ? "||" : "!=");
    const Text number = apply(op, kUInt32, cast(kUInt32, a), cast(kUInt32, b));
    return is_comparison(op) ? number : convert(kUInt32, kBool, number);
  }
  switch (op) {
    case BinaryOp::Add: return arithmetic("+");
    case BinaryOp::Sub: return arithmetic("-");
    case BinaryOp::Mul: return arithmetic("*");
    case BinaryOp::Div: {
      if (!type.is_float()) return division("udiv", "floordiv");
      const DataType wide = type.bits == 64 ? kFloat64 : kFloat32;
      return convert(wide, type,
                     library("divide", wide, convert(type, wide, a) + ", " + convert(type, wide, b)));
    }
    case BinaryOp::Mod: return division("umod", "floormod");
    case BinaryOp::TruncDiv: return type.is_index() ? unsigned_infix("/") : division("udiv", "truncdiv");
    case BinaryOp::TruncMod: return type.is_index() ? unsigned_infix("%") : division("umod", "truncmod");
    case BinaryOp::Min: return extreme("min");
    case BinaryOp::Max: return extreme("max");
    case BinaryOp::Eq: return infix("==");
    case BinaryOp::Ne: return infix("!=");
    case BinaryOp::Lt: return infix("<");
    case BinaryOp::Le: return infix("<=");
    case BinaryOp::And: return infix("&");
    case BinaryOp::Or: return infix("|");
    case BinaryOp::Xor: return infix("^");
    case BinaryOp::Shl: return narrowed(type, helper("shl"));
    case BinaryOp::Shr: return helper("shr");
  }
  TW_UNREACHABLE();
}

Text GpuScalars::apply(Intrinsic op, DataType type, const std::vector<Text>& args) {
  const Text& x = args.front();
  const auto of_floats = [&](const char* name) {
    const DataType wide = type.bits == 64 ? kFloat64 : kFloat32;
    return convert(
        wide, type,
        library(name, wide,
                convert(type, wide, x) + (args.size() == 1 ? "" : ", " + convert(type, wide, args.back()))));
  };
  const auto of_bits = [&](const char* name, int excess) {
    if (type.bits == 64) return cast(type, use(name, kUInt64, cast(kUInt64, x)));
    return cast(type, fmt::format("tw_{}({}) - {}u", name, to_memory(type, x), excess));
  };
  switch (op) {
    case Intrinsic::Not:
      return type.is_bool() ? fmt::format("(!{})", x) : narrowed(type, fmt::format("(~{})", x));
    case Intrinsic::Neg:
      return type.is_float() ? fmt::format("(-{})", x) : narrowed(type, use("negate", type, x));
    case Intrinsic::Abs: return type.is_float() ? of_floats("fabs") : narrowed(type, use("abs", type, x));
    case Intrinsic::Popcount: return of_bits("popcount", 0);
    case Intrinsic::LeadingZeros: return of_bits("clz", 32 - type.bits);
    case Intrinsic::Sqrt: return of_floats("sqrt");
    case Intrinsic::Floor: return of_floats("floor");
    case Intrinsic::Ceil: return of_floats("ceil");
    case Intrinsic::Trunc: return of_floats("trunc");
    case Intrinsic::Round: return of_floats("rint");
    case Intrinsic::Exp: return of_floats("exp");
    case Intrinsic::Log: return of_floats("log");
    case Intrinsic::Erf: return of_floats("erf");
    case Intrinsic::Tanh: return of_floats("tanh");
    case Intrinsic::Sin: return of_floats("sin");
    case Intrinsic::Cos: return of_floats("cos");
    case Intrinsic::Pow: return of_floats("pow");
  }
  TW_UNREACHABLE();
}

Text GpuScalars::saturated(DataType from, DataType to, const Text& value) {
  const DataType range = to.is_index() ? computed(to) : to;
  const Text symbol = fmt::format("tw_{}_to_{}", from, range);
  const Expr least = identity_of(BinaryOp::Max, range);
  const Expr most = identity_of(BinaryOp::Min, range);
  const double limit = std::ldexp(1.0, range.bits - (range.is_unsigned() ? 0 : 1));
  define_once(symbol,
              fmt::format("{} {}({} x) {{\n  return isnan(x) ? {} : x >= {} ? {} : x <= {} ? {} : {};\n}}",
                          type_name(range), symbol, type_name(from), constant(make_int(range, 0)),
                          constant(make_float(from, limit)), constant(most),
                          constant(make_float(from, range.is_unsigned() ? 0 : -limit)), constant(least),
                          cast(range, "x")));
  return fmt::format("{}({})", symbol, value);
}

Text GpuScalars::convert(DataType type, DataType to, const Text& value) {
  if (type == to) return value;
  if (to.is_bool()) return fmt::format("({} != {})", value, constant(make_int(type, 0)));
  if (type.is_float() && !to.is_float())
    return type.bits == 64 ? saturated(type, to, value) : saturated(kFloat32, to, cast(kFloat32, value));
  return narrowed(to, cast(to.is_short_float() ? kFloat32 : to, value));
}

std::vector<Text> GpuScalars::regroup(const std::vector<Text>& pieces, int from_bits, int bits) const {
  if (from_bits == bits) return pieces;
  const DataType word = bits == 64 ? kUInt64 : kUInt32;
  std::vector<Text> regrouped;
  for (size_t start = 0; start < pieces.size() * from_bits; start += bits) {
    const Text& piece = pieces[start / from_bits];
    if (bits < from_bits) {
      const Text shifted = cast(word, fmt::format("{} >> {}", piece, start % from_bits));
      regrouped.push_back(bits == 32 ? shifted : fmt::format("({} & {}u)", shifted, (1 << bits) - 1));
      continue;
    }
    std::vector<Text> parts;
    for (int at = 0; at < bits; at += from_bits)
      parts.push_back(fmt::format("{} << {}", cast(word, pieces[(start + at) / from_bits]), at));
    regrouped.push_back("(" + joined(parts, " | ") + ")");
  }
  return regrouped;
}

Text GpuScalars::keep_lanes(DataType type, const std::vector<Text>& lanes) {
  if (!type.is_vector()) return lanes[0];
  const Text name = temporary();
  line("{} {}[{}] = {{{}}};", type_name(type), name, type.lanes, joined(lanes));
  return lane_of(type, name);
}

std::vector<Text> GpuScalars::lanes_of(DataType type, const Text& value) {
  const Text name = keep(type, value);
  std::vector<Text> lanes;
  for (int lane = 0; lane < type.lanes; ++lane)
    lanes.push_back(type.is_vector() ? fmt::format("{}[{}]", name, lane) : name);
  return lanes;
}

Text GpuScalars::reinterpret(const Reinterpret& e) {
  const DataType from = e.value.dtype();
  const Text bits = to_memory(from.element(), print(e.value));
  std::vector<Text> lanes =
      regroup(lanes_of(unsigned_for(from).with_lanes(from.lanes), bits), from.bits, e.dtype.bits);
  for (Text& lane : lanes) lane = from_memory(e.dtype.element(), lane);
  return keep_lanes(e.dtype, lanes);
}

}  // namespace tw::codegen
