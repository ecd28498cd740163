#include "ir/fixed_point.h"

#include "ir/builders.h"
#include "ir/equality.h"

namespace tw {
namespace {

using enum BinaryOp;

constexpr int64_t kHalfUnit = int64_t{1} << 30;

/// The int32 that an int64 was made from, or null.
Expr narrow_source(const Expr& expr) {
  if (const auto constant = const_int(expr))
    return *constant == wrap_to(kInt32, *constant) ? make_int(kInt32, *constant) : Expr();
  const auto* widened = unbroadcast(expr).as<Cast>();
  return widened && widened->value.dtype().element() == kInt32 ? widened->value : Expr();
}

}  // namespace

Expr high_product(const Expr& a, const Expr& b) {
  return cast(kInt32, min(binary(Shr, cast(kInt64, a) * cast(kInt64, b) + kHalfUnit, 31), INT32_MAX));
}

std::optional<Factors> as_high_product(const Expr& expr) {
  const auto* narrowed = expr.as<Cast>();
  if (!narrowed || narrowed->dtype.element() != kInt32 || narrowed->value.dtype().element() != kInt64)
    return std::nullopt;
  const Expr rounded = operand_of(operand_of(narrowed->value, Min, INT32_MAX), Shr, 31);
  const Expr exact = operand_of(rounded, Add, kHalfUnit);
  const Binary* product = as_binary(unbroadcast(exact), Mul);
  if (!product) return std::nullopt;
  const Factors factors{narrow_source(product->a), narrow_source(product->b)};
  return factors.a && factors.b ? std::optional(factors) : std::nullopt;
}

Expr saturated_bytes(const std::array<Expr, 4>& values) {
  Expr word = min(max(values[0], 0), 255);
  for (int64_t n = 1; n < 4; ++n) word = binary(Or, word, binary(Shl, min(max(values[n], 0), 255), 8 * n));
  return word;
}

std::optional<std::array<Expr, 4>> as_saturated_bytes(const Expr& expr) {
  if (expr.dtype().element() != kInt32) return std::nullopt;
  std::array<Expr, 4> values;
  Expr rest = expr;
  for (int64_t n = 3; n >= 0; --n) {
    const Binary* joined = as_binary(unbroadcast(rest), Or);
    if (n > 0 && !joined) return std::nullopt;
    const Expr clamped = n > 0 ? operand_of(joined->b, Shl, 8 * n) : rest;
    values[n] = operand_of(operand_of(clamped, Min, 255), Max, 0);
    if (!values[n]) return std::nullopt;
    if (n > 0) rest = joined->a;
  }
  return values;
}

}  // namespace tw
