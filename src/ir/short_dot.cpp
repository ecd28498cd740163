#include "ir/short_dot.h"

#include "ir/builders.h"
#include "ir/equality.h"

namespace tw {
namespace {

Expr high_half(const Expr& word) { return binary(BinaryOp::Shr, word, 16); }
Expr low_half(const Expr& word) { return high_half(binary(BinaryOp::Shl, word, 16)); }

/// The word of which these are the halves, or null.
Expr word_of(const Expr& low, const Expr& high) {
  const Expr word = operand_of(high, BinaryOp::Shr, 16);
  const Expr same = operand_of(operand_of(low, BinaryOp::Shr, 16), BinaryOp::Shl, 16);
  return word && same && equal(word, same) ? word : Expr();
}

}  // namespace

Expr short_dot(const Expr& a, const Expr& b) {
  return low_half(a) * low_half(b) + high_half(a) * high_half(b);
}

std::optional<std::pair<Expr, Expr>> as_short_dot(const Expr& expr) {
  const Binary* sum = expr.dtype().element() == kInt32 ? as_binary(expr, BinaryOp::Add) : nullptr;
  const Binary* lows = sum ? as_binary(sum->a, BinaryOp::Mul) : nullptr;
  const Binary* highs = sum ? as_binary(sum->b, BinaryOp::Mul) : nullptr;
  if (!lows || !highs) return std::nullopt;
  std::pair words(word_of(lows->a, highs->a), word_of(lows->b, highs->b));
  if (!words.first || !words.second) return std::nullopt;
  return words;
}

}  // namespace tw
