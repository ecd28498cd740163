#include "ir/builders.h"

#include <limits>

#include "ir/visit.h"
#include "support/error.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Brings two operands to one type, as far as that needs no conversion when the program runs.
void match(Expr& a, Expr& b) {
  const auto adopt = [](Expr& literal, const Expr& other) {
    const auto* constant = literal.as<IntImm>();
    if (constant && constant->dtype.is_index() && !other.dtype().is_index()) {
      literal = make_int(other.dtype().element(), constant->value);
    }
  };
  adopt(a, b);
  adopt(b, a);
  if (!a.dtype().is_vector()) a = broadcast(a, b.dtype().lanes);
  if (!b.dtype().is_vector()) b = broadcast(b, a.dtype().lanes);
  if (a.dtype() != b.dtype()) {
    fail(ErrorKind::Value, "operands must have one type, got {} and {}", to_string(a.dtype()),
         to_string(b.dtype()));
  }
}

void refuse_index_overflow(BinaryOp op, int64_t a, int64_t b) {
  int64_t result = 0;
  const bool overflows = (op == BinaryOp::Add && __builtin_add_overflow(a, b, &result)) ||
                         (op == BinaryOp::Sub && __builtin_sub_overflow(a, b, &result)) ||
                         (op == BinaryOp::Mul && __builtin_mul_overflow(a, b, &result));
  require(!overflows, "a size or index computed from {} and {} does not fit in 64 bits", a, b);
}

/// The result of an index or bool operation that needs no node, or null.
Expr fold(BinaryOp op, const Expr& a, const Expr& b) {
  const DataType type = a.dtype();
  const auto x = const_int(a);
  const auto y = const_int(b);
  if (x && y) {
    refuse_index_overflow(op, *x, *y);
    return make_int(Binary{op, a, b}.type(), apply_integer_op(op, type.element(), *x, *y));
  }
  if (type.is_bool()) {
    if (op != BinaryOp::And && op != BinaryOp::Or) return {};
    const int64_t neutral = op == BinaryOp::And ? 1 : 0;
    if (x) return *x == neutral ? b : a;
    if (y) return *y == neutral ? a : b;
    return {};
  }
  switch (op) {
    case BinaryOp::Add: return x == 0 ? b : y == 0 ? a : Expr();
    case BinaryOp::Sub: return y == 0 ? a : Expr();
    case BinaryOp::Mul: return x == 0 || y == 1 ? a : y == 0 || x == 1 ? b : Expr();
    case BinaryOp::Div: return y == 1 ? a : Expr();
    case BinaryOp::Mod: return y == 1 ? make_int(type, 0) : Expr();
    default: return {};
  }
}

Expr choose(const Expr& cond, Expr a, Expr b, bool lazy) {
  require(cond.dtype().is_bool(), "a condition must be bool, got {}", to_string(cond.dtype()));
  match(a, b);
  if (cond.dtype().is_vector()) {
    a = broadcast(a, cond.dtype().lanes);
    b = broadcast(b, cond.dtype().lanes);
  }
  if (const auto known = const_int(cond)) return *known ? a : b;
  return Select{cond, a, b, lazy};
}

int64_t divide(BinaryOp op, bool is_unsigned, int64_t a, int64_t b) {
  const bool quotient = op == BinaryOp::Div || op == BinaryOp::TruncDiv;
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  if (b == 0) return quotient ? 0 : a;
  if (is_unsigned) return static_cast<int64_t>(quotient ? ua / ub : ua % ub);
  if (b == -1) return quotient ? static_cast<int64_t>(0 - ua) : 0;
  if (op == BinaryOp::Div || op == BinaryOp::Mod) return quotient ? floor_div(a, b) : floor_mod(a, b);
  return quotient ? a / b : a % b;
}

}  // namespace

Expr make_int(DataType type, int64_t value) {
  if (type.is_float()) return make_float(type, static_cast<double>(value));
  return broadcast(IntImm{type.element(), wrap_to(type, value)}, type.lanes);
}

Expr make_float(DataType type, double value) {
  require(type.is_float(), "the constant {} needs a float type, got {}", value, to_string(type));
  if (type.element() == kFloat32) value = static_cast<float>(value);
  return broadcast(FloatImm{type.element(), value}, type.lanes);
}

Expr make_bool(bool value) { return IntImm{kBool, value ? 1 : 0}; }

Expr identity_of(BinaryOp op, DataType type) {
  if (op == BinaryOp::Add || op == BinaryOp::Or) return make_int(type, 0);
  if (op == BinaryOp::Mul) return make_int(type, 1);
  if (op == BinaryOp::And) return make_int(type, -1);
  TW_ASSERT(op == BinaryOp::Min || op == BinaryOp::Max);
  const bool highest = op == BinaryOp::Min;
  if (type.is_float()) return make_float(type, (highest ? 1 : -1) * std::numeric_limits<double>::infinity());
  if (type.is_unsigned()) return make_int(type, highest ? -1 : 0);
  const uint64_t sign = uint64_t{1} << (type.bits - 1U);
  return make_int(type, static_cast<int64_t>(highest ? sign - 1 : sign));
}

std::optional<int64_t> const_int(const Expr& expr) {
  if (const auto* constant = expr.as<IntImm>()) return constant->value;
  if (const auto* splat = expr.as<Broadcast>()) return const_int(splat->value);
  return std::nullopt;
}

bool is_const(const Expr& expr, int64_t value) { return const_int(expr) == value; }

const Expr& unbroadcast(const Expr& expr) {
  return expr.as<Broadcast>() ? expr.as<Broadcast>()->value : expr;
}

const Binary* as_binary(const Expr& expr, BinaryOp op) {
  const auto* node = expr.as<Binary>();
  return node && node->op == op ? node : nullptr;
}

Expr operand_of(const Expr& expr, BinaryOp op, int64_t constant) {
  const Binary* node = as_binary(unbroadcast(expr), op);
  return node && is_const(node->b, constant) ? node->a : Expr();
}

int64_t wrap_to(DataType type, int64_t value) {
  if (type.is_bool()) return value != 0 ? 1 : 0;
  const unsigned spare = 64U - type.bits;
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return type.is_unsigned() ? static_cast<int64_t>(high >> spare) : static_cast<int64_t>(high) >> spare;
}

int64_t apply_integer_op(BinaryOp op, DataType type, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  const bool less = type.is_unsigned() ? ua < ub : a < b;
  const auto wrap = [&](uint64_t bits) { return wrap_to(type, static_cast<int64_t>(bits)); };
  switch (op) {
    case BinaryOp::Add: return wrap(ua + ub);
    case BinaryOp::Sub: return wrap(ua - ub);
    case BinaryOp::Mul: return wrap(ua * ub);
    case BinaryOp::Div:
    case BinaryOp::Mod:
    case BinaryOp::TruncDiv:
    case BinaryOp::TruncMod: return wrap_to(type, divide(op, type.is_unsigned(), a, b));
    case BinaryOp::Min: return less ? a : b;
    case BinaryOp::Max: return less ? b : a;
    case BinaryOp::Eq: return a == b;
    case BinaryOp::Ne: return a != b;
    case BinaryOp::Lt: return less;
    case BinaryOp::Le: return less || a == b;
    case BinaryOp::And: return a & b;
    case BinaryOp::Or: return a | b;
    case BinaryOp::Xor: return a ^ b;
    case BinaryOp::Shl: return ub >= type.bits ? 0 : wrap(ua << ub);
    case BinaryOp::Shr:
      if (type.is_unsigned()) return ub >= type.bits ? 0 : wrap(ua >> ub);
      return a >> (ub >= type.bits ? 63 : ub);
  }
  TW_UNREACHABLE();
}

Expr binary(BinaryOp op, Expr a, Expr b) {
  match(a, b);
  if (a.dtype().is_index() || a.dtype().is_bool()) {
    if (Expr folded = fold(op, a, b)) return folded;
  }
  return Binary{op, std::move(a), std::move(b)};
}

Expr call(Intrinsic op, std::vector<Expr> args) {
  TW_ASSERT(args.size() == (op == Intrinsic::Pow ? 2U : 1U));
  if (args.size() == 2) match(args[0], args[1]);
  if (op >= Intrinsic::Sqrt && !args[0].dtype().is_float()) {
    fail(ErrorKind::Value, "this function takes a float, got {}", to_string(args[0].dtype()));
  }
  return Call{op, std::move(args)};
}

Expr cast(DataType type, const Expr& value) {
  type = type.with_lanes(value.dtype().lanes);
  if (type == value.dtype()) return value;
  if (const auto constant = const_int(value)) {
    // Going through a double would round a large integer twice.
    const bool small = *constant >= (value.dtype().is_unsigned() ? 0 : -(int64_t{1} << 53)) &&
                       *constant <= (int64_t{1} << 53);
    if (small || !type.is_float()) return make_int(type, *constant);
  }
  return Cast{type, value};
}

Expr broadcast(const Expr& value, int64_t lanes) {
  if (value.dtype().lanes == lanes) return value;
  TW_ASSERT(!value.dtype().is_vector());
  return Broadcast{value, lanes};
}

Expr select(const Expr& cond, Expr a, Expr b) { return choose(cond, std::move(a), std::move(b), false); }

Expr if_then_else(const Expr& cond, Expr a, Expr b) { return choose(cond, std::move(a), std::move(b), true); }

Expr logical_and(const Expr& a, const Expr& b) { return !a ? b : !b ? a : binary(BinaryOp::And, a, b); }

Expr logical_or(const Expr& a, const Expr& b) { return !a ? b : !b ? a : binary(BinaryOp::Or, a, b); }

Expr and_then(const Expr& first, const Expr& then) {
  return first && then && reads_memory(then) ? if_then_else(first, then, make_bool(false))
                                             : logical_and(first, then);
}

Expr logical_not(const Expr& a) {
  if (const auto known = const_int(a)) return make_int(a.dtype(), *known ? 0 : 1);
  const auto* inner = a.as<Call>();
  return inner && inner->op == Intrinsic::Not ? inner->args[0] : call(Intrinsic::Not, {a});
}

std::vector<Expr> conjuncts(const Expr& cond) {
  if (!cond || is_const(cond, 1)) return {};
  const auto* both = cond.as<Binary>();
  if (!both || both->op != BinaryOp::And) return {cond};
  std::vector<Expr> parts = conjuncts(both->a);
  for (Expr& part : conjuncts(both->b)) parts.push_back(std::move(part));
  return parts;
}

Expr all_of(const std::vector<Expr>& conds) {
  Expr all;
  for (const Expr& cond : conds) all = logical_and(all, cond);
  return all;
}

Expr ceil_div(const Expr& a, const Expr& b) { return (a + (b - 1)) / b; }

Expr by_floor_division(const Binary& truncating) {
  const auto& [op, a, b] = truncating;
  const Expr quotient = select((a < 0) == (b < 0), a / b, -(-a / b));
  return op == BinaryOp::TruncDiv ? quotient : a - quotient * b;
}

Expr element_count(const Shape& shape) {
  Expr count = 1;
  for (const Expr& dim : shape) count = count * dim;
  return count;
}

Expr flat_index(const Shape& shape, const std::vector<Expr>& indices) {
  TW_ASSERT(shape.size() == indices.size());
  Expr position = 0;
  for (size_t d = 0; d < shape.size(); ++d) position = position * shape[d] + indices[d];
  return position;
}

}  // namespace tw
