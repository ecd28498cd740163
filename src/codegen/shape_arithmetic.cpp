#include "codegen/shape_arithmetic.h"

#include "ir/builders.h"
#include "ir/printer.h"
#include "support/error.h"

namespace tw {
namespace {

[[noreturn]] void refuse(const Expr& e) {
  if (e.as<Variable>()) fail(ErrorKind::Value, "the size {} is not a dimension of any input", e);
  fail(ErrorKind::Unsupported, "a size cannot be computed as {}", e);
}

}  // namespace

HostReg ShapeArithmetic::operator()(const Expr& e) {
  if (const auto value = const_int(e)) return program_.constant(*value);
  const auto found = registers_.find(e);
  if (found != registers_.end()) return found->second;
  if (e.dtype().is_float()) refuse(e);
  const HostReg result = emit(e);
  return registers_[e] = result;
}

HostReg ShapeArithmetic::emit(const Expr& e) {
  if (const auto* op = e.as<Binary>()) return emit(*op);
  if (const auto* choice = e.as<Select>()) {
    const auto number = [](const Expr& side) { return cast(kIndex, side); };
    return (*this)(number(choice->a) * number(choice->cond) + number(choice->b) * (1 - number(choice->cond)));
  }
  if (const auto* conversion = e.as<Cast>()) {
    if (e.dtype().is_bool()) return (*this)(conversion->value != 0);
    // A register holds the number itself, so only a type that cannot hold it changes it.
    if (e.dtype().bits == 64) return (*this)(conversion->value);
    const int64_t least = *const_int(identity_of(BinaryOp::Max, e.dtype()));
    const int64_t count = int64_t{1} << e.dtype().bits;
    const Expr rest = cast(kIndex, conversion->value) % count;
    return (*this)((rest - least) % count + least);
  }
  const auto* function = e.as<Call>();
  if (!function || function->op > Intrinsic::Abs) refuse(e);
  const Expr x = cast(kIndex, function->args[0]);
  if (e.dtype().is_bool()) return (*this)(x == 0);
  const Expr result = function->op == Intrinsic::Not   ? -1 - x
                      : function->op == Intrinsic::Neg ? -x
                                                       : max(x, -x);
  return (*this)(cast(e.dtype(), result));
}

HostReg ShapeArithmetic::emit(const Binary& op) {
  static const std::map<BinaryOp, HostOp> kOps = {
      {BinaryOp::Add, HostOp::Add},      {BinaryOp::Sub, HostOp::Sub},      {BinaryOp::Mul, HostOp::Mul},
      {BinaryOp::Div, HostOp::FloorDiv}, {BinaryOp::Mod, HostOp::FloorMod}, {BinaryOp::Min, HostOp::Min},
      {BinaryOp::Max, HostOp::Max},      {BinaryOp::Eq, HostOp::Equal},     {BinaryOp::Ne, HostOp::NotEqual},
      {BinaryOp::Lt, HostOp::Less},      {BinaryOp::Le, HostOp::LessEqual}, {BinaryOp::And, HostOp::Min},
      {BinaryOp::Or, HostOp::Max},       {BinaryOp::Xor, HostOp::NotEqual},
  };
  if (op.op == BinaryOp::TruncDiv || op.op == BinaryOp::TruncMod) return (*this)(by_floor_division(op));
  if (const int64_t places = const_int(op.b).value_or(-1);
      op.op >= BinaryOp::Shl && op.type().is_index() && places >= 0 && places < 63)
    return (*this)(
        binary(op.op == BinaryOp::Shl ? BinaryOp::Mul : BinaryOp::Div, op.a, int64_t{1} << places));
  if (!kOps.contains(op.op) || (op.op >= BinaryOp::And && !op.a.dtype().is_bool())) refuse(op);
  const HostReg a = (*this)(op.a);
  const bool divides = op.op == BinaryOp::Div || op.op == BinaryOp::Mod;
  if (!divides || const_int(op.b).value_or(0) != 0) return program_.binary(kOps.at(op.op), a, (*this)(op.b));
  // In the IR, x / 0 is 0 and x % 0 is x, but the host would fail.
  if (op.op == BinaryOp::Mod) return (*this)(op.a - op.a / op.b * op.b);
  const Expr is_zero = cast(kIndex, op.b == 0);
  const HostReg quotient = program_.binary(HostOp::FloorDiv, a, (*this)(op.b + is_zero));
  return program_.binary(HostOp::Mul, quotient, (*this)(1 - is_zero));
}

}  // namespace tw
