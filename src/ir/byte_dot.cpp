#include "ir/byte_dot.h"

#include <array>

#include "ir/builders.h"
#include "ir/equality.h"

namespace tw {
namespace {

constexpr int64_t kLowNibbles = 0x0f0f0f0f;

Expr byte_of(const Expr& word, int64_t n, bool is_signed) {
  if (is_signed) return binary(BinaryOp::Shr, n == 3 ? word : binary(BinaryOp::Shl, word, 24 - 8 * n), 24);
  return binary(BinaryOp::And, n == 0 ? word : binary(BinaryOp::Shr, word, 8 * n), 255);
}

/// The inverse of `byte_of`, or null.
Expr word_of(const Expr& byte, int64_t n, bool is_signed) {
  const Expr moved = is_signed ? operand_of(byte, BinaryOp::Shr, 24) : operand_of(byte, BinaryOp::And, 255);
  if (is_signed) return n == 3 ? moved : operand_of(moved, BinaryOp::Shl, 24 - 8 * n);
  return n == 0 ? moved : operand_of(moved, BinaryOp::Shr, 8 * n);
}

/// The words whose bytes number `n` the term multiplies; null where it is something else.
ByteDot words_of(const Expr& term, int64_t n) {
  const Binary* product = as_binary(term, BinaryOp::Mul);
  if (!product) return {};
  const bool is_signed = static_cast<bool>(word_of(product->a, n, true));
  return {word_of(product->a, n, is_signed), word_of(product->b, n, true), is_signed};
}

/// The byte that `expr` widens, or null.
Expr widened_byte(const Expr& expr) {
  if (const auto* splat = expr.as<Broadcast>()) return widened_byte(splat->value);
  const DataType type = expr.dtype().element();
  if (type == kInt8 || type == kUInt8) return expr;
  const auto* node = expr.as<Cast>();
  return node && (type == kInt16 || type == kInt32 || type == kUInt32) ? widened_byte(node->value) : Expr();
}

Expr formula_of(const ByteDot& dot) {
  const auto term = [&](int64_t n) { return byte_of(dot.a, n, dot.is_signed) * byte_of(dot.b, n, true); };
  const auto pair = [&](int64_t n) { return min(max(term(n) + term(n + 1), INT16_MIN), INT16_MAX); };
  return dot.saturates ? pair(0) + pair(2) : term(0) + term(1) + term(2) + term(3);
}

/// The left and right operands of a sum, or nulls.
std::pair<Expr, Expr> addends_of(const Expr& expr) {
  const Binary* sum = as_binary(expr, BinaryOp::Add);
  return sum ? std::pair(sum->a, sum->b) : std::pair<Expr, Expr>();
}

Expr before_saturation(const Expr& pair) {
  return operand_of(operand_of(pair, BinaryOp::Min, INT16_MAX), BinaryOp::Max, INT16_MIN);
}

}  // namespace

Expr byte_dot(const Expr& a, const Expr& b) { return formula_of({a, b, false}); }

Expr signed_byte_dot(const Expr& a, const Expr& b) { return formula_of({a, b, true}); }

Expr saturating_byte_dot(const Expr& a, const Expr& b) { return formula_of({a, b, false, true}); }

Expr nibbles_of(const Expr& word, bool are_high) {
  return binary(BinaryOp::And, are_high ? binary(BinaryOp::Shr, word, 4) : word, kLowNibbles);
}

bool is_nibbles(const Expr& word) { return static_cast<bool>(operand_of(word, BinaryOp::And, kLowNibbles)); }

std::optional<std::pair<Expr, Expr>> as_byte_product(const Expr& expr) {
  const Binary* product = as_binary(expr, BinaryOp::Mul);
  if (!product || expr.dtype().bits != 32) return std::nullopt;
  std::pair factors(widened_byte(product->a), widened_byte(product->b));
  if (!factors.first || !factors.second) return std::nullopt;
  return factors;
}

std::optional<ByteDot> as_byte_dot(const Expr& expr) {
  if (expr.dtype().element() != kInt32) return std::nullopt;
  const auto [left, right] = addends_of(expr);
  const bool saturates = static_cast<bool>(before_saturation(right));
  std::array<Expr, 4> terms;
  if (saturates) {
    std::tie(terms[0], terms[1]) = addends_of(before_saturation(left));
    std::tie(terms[2], terms[3]) = addends_of(before_saturation(right));
  } else {
    std::tie(terms[0], terms[1]) = addends_of(addends_of(left).first);
    std::tie(terms[2], terms[3]) = std::pair(addends_of(left).second, right);
  }
  ByteDot found = words_of(terms[0], 0);
  if (!found.a || !found.b || (saturates && found.is_signed)) return std::nullopt;
  for (int64_t n = 1; n < 4; ++n) {
    const ByteDot words = words_of(terms[n], n);
    if (!words.a || !words.b || words.is_signed != found.is_signed || !equal(found.a, words.a) ||
        !equal(found.b, words.b))
      return std::nullopt;
  }
  found.saturates = saturates;
  return found;
}

}  // namespace tw
