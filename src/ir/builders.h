// Operators and helpers that build expressions. They check types, give a bare C++ number the type of the
// other operand, broadcast a scalar that meets a vector, and fold index and bool constants.
#pragma once

#include <optional>

#include "ir/stmt.h"

namespace tw {

/// A bool expression. It cannot be tested with `if`, since its value is known only when the program runs.
class Condition : public Expr {
 public:
  explicit Condition(Expr expr) : Expr(std::move(expr)) {}
  explicit operator bool() const = delete;
};

/// `value` converted to `type`, which may be a vector.
Expr make_int(DataType type, int64_t value);
Expr make_float(DataType type, double value);
Expr make_bool(bool value);
/// The value that changes nothing when it is combined by `op`: Add, Mul, Min, Max, And or Or.
Expr identity_of(BinaryOp op, DataType type);

/// The value of an integer, index or bool constant, or of a broadcast of one.
std::optional<int64_t> const_int(const Expr& expr);
bool is_const(const Expr& expr, int64_t value);

/// The scalar of a `Broadcast`; anything else as it is.
const Expr& unbroadcast(const Expr& expr);
/// The node, if `expr` is that operation; otherwise null.
const Binary* as_binary(const Expr& expr, BinaryOp op);
/// The left operand, if `expr` is `op` of something and `constant`, or a broadcast of that; otherwise null.
Expr operand_of(const Expr& expr, BinaryOp op, int64_t constant);

/// `value` reduced to the range of the integer, index or bool `type`.
int64_t wrap_to(DataType type, int64_t value);
/// `a op b` on scalars of the integer, index or bool `type`, as expr.h defines it.
int64_t apply_integer_op(BinaryOp op, DataType type, int64_t a, int64_t b);

Expr binary(BinaryOp op, Expr a, Expr b);
Expr call(Intrinsic op, std::vector<Expr> args);
/// Converts to the element type of `type`, keeping the lanes of `value`.
Expr cast(DataType type, const Expr& value);
/// `value` if it already has `lanes` lanes.
Expr broadcast(const Expr& value, int64_t lanes);
Expr select(const Expr& cond, Expr a, Expr b);
Expr if_then_else(const Expr& cond, Expr a, Expr b);

/// A null operand counts as absent, which suits guards and masks.
Expr logical_and(const Expr& a, const Expr& b);
Expr logical_or(const Expr& a, const Expr& b);
/// Like `logical_and`, but `then` reads memory only where `first` holds.
Expr and_then(const Expr& first, const Expr& then);
Expr logical_not(const Expr& a);
/// The operands of a tree of `And`s; nothing for a null or true condition.
std::vector<Expr> conjuncts(const Expr& cond);
/// The inverse of `conjuncts`: null if there are none.
Expr all_of(const std::vector<Expr>& conds);

Expr ceil_div(const Expr& a, const Expr& b);
/// A `TruncDiv` or a `TruncMod`, written with the division that rounds down.
Expr by_floor_division(const Binary& truncating);
/// The product of the dimensions.
Expr element_count(const Shape& shape);
/// The row-major position of `indices` in `shape`.
Expr flat_index(const Shape& shape, const std::vector<Expr>& indices);

// `/` and `%` round down on integers.
#define TW_OPERATOR(Result, name, op, left, right)                                                       \
  inline Result name(const Expr& a, const Expr& b) { return Result(binary(BinaryOp::op, left, right)); } \
  Result name(const Expr& a, std::floating_point auto b) { return name(a, make_float(a.dtype(), b)); }   \
  Result name(std::floating_point auto a, const Expr& b) { return name(make_float(b.dtype(), a), b); }
TW_OPERATOR(Expr, operator+, Add, a, b)
TW_OPERATOR(Expr, operator-, Sub, a, b)
TW_OPERATOR(Expr, operator*, Mul, a, b)
TW_OPERATOR(Expr, operator/, Div, a, b)
TW_OPERATOR(Expr, operator%, Mod, a, b)
TW_OPERATOR(Expr, min, Min, a, b)
TW_OPERATOR(Expr, max, Max, a, b)
TW_OPERATOR(Condition, operator==, Eq, a, b)
TW_OPERATOR(Condition, operator!=, Ne, a, b)
TW_OPERATOR(Condition, operator<, Lt, a, b)
TW_OPERATOR(Condition, operator<=, Le, a, b)
TW_OPERATOR(Condition, operator>, Lt, b, a)
TW_OPERATOR(Condition, operator>=, Le, b, a)
#undef TW_OPERATOR

inline Expr operator-(const Expr& a) { return a.dtype().is_index() ? 0 - a : call(Intrinsic::Neg, {a}); }
inline Condition operator&&(const Condition& a, const Condition& b) { return Condition(logical_and(a, b)); }
inline Condition operator||(const Condition& a, const Condition& b) { return Condition(logical_or(a, b)); }

}  // namespace tw
