#include "ir/expr_printer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ir/builders.h"
#include "ir/equality.h"
#include "ir/idioms.h"
#include "ir/printer.h"
#include "ir/promote.h"
#include "ir/reflect.h"
#include "ir/spelling.h"
#include "support/text.h"

namespace tw::script {
namespace {

/// Python's keywords, and the names that the printed text itself uses.
constexpr std::string_view kReserved[] = {
    "False",  "None",     "T",      "True", "and",   "as",     "assert", "async", "await",    "break",
    "class",  "continue", "def",    "del",  "elif",  "else",   "except", "for",   "finally",  "from",
    "global", "if",       "import", "in",   "is",    "lambda", "not",    "or",    "nonlocal", "pass",
    "raise",  "range",    "return", "try",  "while", "with",   "yield",
};

/// The shortest text that gives the constant back when it is read as a double and rounded to its type.
std::string float_literal(const FloatImm& constant) {
  const double value = constant.value;
  if (!std::isfinite(value)) return fmt::format("\"{}\"", value);
  std::string text = fmt::format("{}", value);
  if (constant.dtype == kFloat32) {
    const std::string shorter = fmt::format("{}", static_cast<float>(value));
    double read = 0;
    std::from_chars(shorter.data(), shorter.data() + shorter.size(), read);
    if (static_cast<float>(read) == value) text = shorter;
  }
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

const std::string& hint_of(const Node& node) {
  return node.as<Variable>() ? node.as<Variable>()->name : node.as<BufferInfo>()->name;
}

struct Infix {
  const char* text = nullptr;
  Level level = kAtom;
};

Infix infix_of(BinaryOp op, DataType type) {
  switch (op) {
    case BinaryOp::Add: return {"+", kSum};
    case BinaryOp::Sub: return {"-", kSum};
    case BinaryOp::Mul: return {"*", kProduct};
    case BinaryOp::Div: return {type.is_float() ? "/" : "//", kProduct};
    case BinaryOp::Mod: return {"%", kProduct};
    case BinaryOp::Eq: return {"==", kCompare};
    case BinaryOp::Ne: return {"!=", kCompare};
    case BinaryOp::Lt: return {"<", kCompare};
    case BinaryOp::Le: return {"<=", kCompare};
    case BinaryOp::And: return {type.is_bool() ? "and" : nullptr, kAnd};
    case BinaryOp::Or: return {type.is_bool() ? "or" : nullptr, kOr};
    default: return {};
  }
}

bool is_constant(const Expr& e) { return const_int(e) || e.as<FloatImm>(); }

/// Whether the operator, as Python applies it, gives this very node.
bool survives(const Binary& node) {
  if (!is_constant(node.a) && !is_constant(node.b) && node.op != BinaryOp::Shl) return true;
  if (node.a.as<IntImm>() && node.b.as<IntImm>()) return false;
  const Expr result = operate(node.op, node.a, node.b).expr;
  const auto* same = result.as<Binary>();
  return same && same->op == node.op && same->a.same_as(node.a) && same->b.same_as(node.b);
}

}  // namespace

std::string identifier(std::string name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  for (char& c : name) {
    if (!is_digit(c) && (c < 'a' || c > 'z') && (c < 'A' || c > 'Z')) c = '_';
  }
  if (name.empty() || is_digit(name[0])) name.insert(0, "v");
  return std::ranges::count(kReserved, name) ? name + "_" : name;
}

const std::string& ExprPrinter::name(const Node& node) {
  const auto [entry, is_new] = names_.try_emplace(node);
  if (!is_new) return entry->second;
  const std::string stem = identifier(hint_of(node));
  std::string text = stem;
  for (int64_t& last = suffixes_[stem]; !taken_.insert(text).second;)
    text = fmt::format("{}_{}", stem, ++last);
  return entry->second = text;
}

void ExprPrinter::release(const Node& node) {
  taken_.erase(name(node));
  names_.erase(node);
  int64_t& last = suffixes_[identifier(hint_of(node))];
  last = std::max<int64_t>(last - 1, 0);
}

std::string ExprPrinter::expr(const Expr& e, Level least) {
  if (!e) return "None";
  if (e.as<Variable>()) return name(e);
  Text result = dispatch(e, [&](const auto& node) { return text_of(node); });
  return result.level < least ? "(" + result.text + ")" : std::move(result.text);
}

std::string ExprPrinter::list(const std::vector<Expr>& exprs) {
  std::string text;
  for (const Expr& e : exprs) append_item(text, expr(e));
  return text;
}

std::string ExprPrinter::subscripts(const std::vector<Expr>& indices) {
  std::string text;
  for (const Expr& index : indices) {
    const auto* data = index.as<Cast>();
    const bool is_implied = data && data->value.dtype().is_integer() && equal(as_index(data->value), index);
    append_item(text, expr(is_implied ? data->value : index));
  }
  return text;
}

std::string ExprPrinter::element(const Buffer& buffer, const std::vector<Expr>& indices) {
  const std::string& array = name(buffer);
  return fmt::format("{}[{}]", array, indices.empty() ? "()" : subscripts(indices));
}

ExprPrinter::Text ExprPrinter::apply(std::string_view function, const std::vector<Expr>& args) {
  return {fmt::format("T.{}({})", function, list(args))};
}

ExprPrinter::Text ExprPrinter::unfolded(const char* function, std::vector<Expr> args) {
  args.insert(args.begin(), StringImm{function});
  return apply("unfolded", args);
}

ExprPrinter::Text ExprPrinter::text_of(const Variable&) { TW_UNREACHABLE(); }

ExprPrinter::Text ExprPrinter::text_of(const IntImm& e) {
  if (e.dtype.is_index()) return {std::to_string(e.value), e.value < 0 ? kUnary : kAtom};
  if (e.dtype.is_bool()) return {e.value ? "T.bool(True)" : "T.bool(False)"};
  if (e.dtype.is_unsigned()) return {fmt::format("T.{}({})", e.dtype, static_cast<uint64_t>(e.value))};
  return {fmt::format("T.{}({})", e.dtype, e.value)};
}

ExprPrinter::Text ExprPrinter::text_of(const FloatImm& e) {
  return {fmt::format("T.{}({})", e.dtype, float_literal(e))};
}

ExprPrinter::Text ExprPrinter::text_of(const Cast& e) {
  return {fmt::format("T.Cast(\"{}\", {})", e.dtype, expr(e.value))};
}

ExprPrinter::Text ExprPrinter::text_of(const Binary& e) {
  if (is_exact_ && !survives(e)) return unfolded(script_name(e.op), {e.a, e.b});
  const auto [infix, level] = infix_of(e.op, e.a.dtype());
  if (!infix) return apply(script_name(e.op), {e.a, e.b});
  const auto tighter = static_cast<Level>(level + 1);
  const std::string left = expr(e.a, level == kCompare ? tighter : level);  // Python chains comparisons.
  return {fmt::format("{} {} {}", left, infix, expr(e.b, tighter)), level};
}

ExprPrinter::Text ExprPrinter::text_of(const Call& e) {
  const Expr& x = e.args[0];
  const bool is_not = e.op == Intrinsic::Not && e.type().is_bool();
  const bool folds = is_not ? is_constant(x) || (x.as<Call>() && x.as<Call>()->op == e.op)
                            : e.op == Intrinsic::Neg && (is_constant(x) || e.type().is_index());
  if (is_exact_ && folds) return unfolded(script_name(e.op), e.args);
  if (is_not) return {"not " + expr(x, kNot), kNot};
  if (e.op == Intrinsic::Neg) return {"-" + expr(x, kAtom), kUnary};
  return apply(script_name(e.op), e.args);
}

ExprPrinter::Text ExprPrinter::text_of(const Select& e) {
  if (is_exact_ && e.lazy && is_constant(e.cond)) return unfolded("if_then_else", {e.cond, e.a, e.b});
  return apply(e.lazy ? "if_then_else" : "Select", {e.cond, e.a, e.b});
}

ExprPrinter::Text ExprPrinter::text_of(const Load& e) {
  if (!e.mask) return {element(e.buffer, e.indices)};
  const std::string indices = list(e.indices);
  return {fmt::format("{}.vload([{}], predicate={})", name(e.buffer), indices, expr(e.mask))};
}

ExprPrinter::Text ExprPrinter::text_of(const Checked& e) {
  return {fmt::format("T.checked({}, {})", list({e.value, e.extent}), quoted(e.message))};
}

ExprPrinter::Text ExprPrinter::text_of(const Ramp& e) { return apply("Ramp", {e.base, e.stride, e.lanes}); }

ExprPrinter::Text ExprPrinter::text_of(const Broadcast& e) { return apply("Broadcast", {e.value, e.lanes}); }

ExprPrinter::Text ExprPrinter::text_of(const ReduceLanes& e) {
  return {fmt::format("T.reduce_lanes(\"{}\", {})", script_name(e.op), expr(e.value))};
}

ExprPrinter::Text ExprPrinter::text_of(const Shuffle& e) {
  return {fmt::format("T.Shuffle([{}], [{}])", list(e.vectors), list({e.picks.begin(), e.picks.end()}))};
}

ExprPrinter::Text ExprPrinter::text_of(const Reinterpret& e) {
  return {fmt::format("T.reinterpret(\"{}\", {})", e.dtype, expr(e.value))};
}

ExprPrinter::Text ExprPrinter::text_of(const StringImm& e) { return {quoted(e.value)}; }

ExprPrinter::Text ExprPrinter::text_of(const Offset& e) {
  std::string args = name(e.buffer);
  if (!e.indices.empty()) append_item(args, list(e.indices));
  return {"T.offset_of(" + args + ")"};
}

ExprPrinter::Text ExprPrinter::text_of(const Address& e) {
  const std::string data = name(e.buffer) + ".data";
  if (is_data_pointer(e)) return {data};
  const auto* place = e.offset.as<Offset>();
  if (place && equal(e, address_of(e.buffer, place->indices))) {
    return {"T.address_of(" + element(e.buffer, place->indices) + ")"};
  }
  return {fmt::format("T.tvm_access_ptr(T.type_annotation(\"{}\"), {}, {})", e.buffer->dtype, data,
                      list({e.offset, e.extent, static_cast<int>(e.permission)}))};
}

ExprPrinter::Text ExprPrinter::text_of(const Extern& e) {
  const std::string type = quoted(to_string(e.dtype));
  const char* purity = e.is_pure ? "pure_" : "";
  std::string args = quoted(e.name);
  if (e.callee == ExternKind::Llvm) append_item(args, fmt::format("T.uint32({})", e.args.size()));
  if (!e.args.empty()) append_item(args, list(e.args));
  switch (e.callee) {
    case ExternKind::C: return {fmt::format("T.call_{}extern({}, {})", purity, type, args)};
    case ExternKind::Llvm: return {fmt::format("T.call_llvm_{}intrin({}, {})", purity, type, args)};
    case ExternKind::Packed:
      return {fmt::format("T.call_packed({}{})", args, e.dtype == kInt32 ? "" : ", dtype=" + type)};
    case ExternKind::Tensor: return apply("tvm_stack_make_array", e.args);
    case ExternKind::StaticHandle: return apply("tvm_static_handle", {});
    case ExternKind::Launch: return {"T.launch_kernel(" + args + ")"};
  }
  TW_UNREACHABLE();
}

}  // namespace tw::script
