#include "arith/affine.h"

#include <algorithm>
#include <limits>

#include "ir/equality.h"
#include "support/error.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A product of sums with more terms than this is left alone, so that nested products cannot explode.
constexpr size_t kMaxProductTerms = 64;

/// It has no negation, so it counts as an overflow.
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

bool add_fits(int64_t a, int64_t b, int64_t& sum) {
  return !__builtin_add_overflow(a, b, &sum) && sum != kLowest;
}

bool multiply_fits(int64_t a, int64_t b, int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product) && product != kLowest;
}

Affine product_of(std::vector<Expr> factors, int64_t coefficient) {
  if (factors.empty()) return coefficient;
  std::sort(factors.begin(), factors.end(), [](const Expr& a, const Expr& b) { return compare(a, b) < 0; });
  Expr product = factors.front();
  for (size_t i = 1; i < factors.size(); ++i) product = Binary{BinaryOp::Mul, product, factors[i]};
  return Affine::atom(product, coefficient);
}

}  // namespace

Affine Affine::atom(const Expr& atom, int64_t coefficient) {
  Affine form;
  if (coefficient != 0) form.terms_.push_back({atom, coefficient});
  return form;
}

Affine Affine::of(const Expr& expr) {
  if (const auto* constant = expr.as<IntImm>())
    return constant->value == kLowest ? atom(expr) : constant->value;
  const auto* node = expr.as<Binary>();
  if (!node || node->op > BinaryOp::Mul) return atom(expr);
  const Affine a = of(node->a);
  const Affine b = of(node->b);
  const Affine form = node->op == BinaryOp::Add ? a + b : node->op == BinaryOp::Sub ? a - b : a * b;
  return form.valid_ ? form : atom(expr);
}

int64_t Affine::coefficient_of(const Expr& atom) const {
  for (const Term& term : terms_) {
    if (term.atom.kind() == atom.kind() && equal(term.atom, atom)) return term.coefficient;
  }
  return 0;
}

Affine Affine::divided_by(int64_t divisor) const {
  Affine quotient = *this;
  for (Term& term : quotient.terms_) term.coefficient /= divisor;
  quotient.constant_ = floor_div(constant_, divisor);
  return quotient;
}

Affine Affine::scaled(int64_t factor) const {
  Affine result = *this;
  if (factor == 0) result.terms_.clear();
  for (Term& term : result.terms_) result.valid_ &= multiply_fits(term.coefficient, factor, term.coefficient);
  result.valid_ &= multiply_fits(constant_, factor, result.constant_);
  return result;
}

Affine operator+(const Affine& a, const Affine& b) {
  Affine sum;
  sum.valid_ = add_fits(a.constant_, b.constant_, sum.constant_) && a.valid_ && b.valid_;
  sum.terms_.reserve(a.terms_.size() + b.terms_.size());
  auto x = a.terms_.begin();
  auto y = b.terms_.begin();
  while (x != a.terms_.end() && y != b.terms_.end()) {
    const int order = compare(x->atom, y->atom);
    if (order != 0) {
      sum.terms_.push_back(order < 0 ? *x++ : *y++);
      continue;
    }
    int64_t coefficient = 0;
    sum.valid_ &= add_fits(x->coefficient, y->coefficient, coefficient);
    if (coefficient != 0) sum.terms_.push_back({x->atom, coefficient});
    ++x;
    ++y;
  }
  sum.terms_.insert(sum.terms_.end(), x, a.terms_.end());
  sum.terms_.insert(sum.terms_.end(), y, b.terms_.end());
  return sum;
}

Affine operator*(const Affine& a, const Affine& b) {
  Affine product = a.scaled(b.constant_);
  product.valid_ &=
      b.valid_ && (a.terms_.size() <= 1 || a.terms_.size() * b.terms_.size() <= kMaxProductTerms);
  for (const Term& y : b.terms_) {
    if (!product.valid_) break;
    product = product + Affine::atom(y.atom, y.coefficient).scaled(a.constant_);
    for (const Term& x : a.terms_) {
      std::vector<Expr> factors = factors_of(x.atom);
      for (Expr& factor : factors_of(y.atom)) factors.push_back(std::move(factor));
      product = product + product_of(std::move(factors), x.coefficient).scaled(y.coefficient);
    }
  }
  return product;
}

Expr Affine::to_expr() const {
  TW_ASSERT(valid_);
  std::vector<Term> ordered = terms_;
  std::sort(ordered.begin(), ordered.end(), [](const Term& a, const Term& b) {
    if (a.coefficient == b.coefficient) return compare(a.atom, b.atom) < 0;
    if ((a.coefficient < 0) != (b.coefficient < 0)) return b.coefficient < 0;
    return std::abs(a.coefficient) > std::abs(b.coefficient);
  });
  const bool constant_first = ordered.empty() || ordered.front().coefficient < 0;
  Expr sum = constant_first ? Expr(constant_) : Expr();
  for (const auto& [atom, coefficient] : ordered) {
    const Expr multiple =
        std::abs(coefficient) == 1 ? atom : Binary{BinaryOp::Mul, atom, std::abs(coefficient)};
    sum = sum ? Binary{coefficient < 0 ? BinaryOp::Sub : BinaryOp::Add, sum, multiple} : multiple;
  }
  if (constant_first || constant_ == 0) return sum;
  return Binary{constant_ < 0 ? BinaryOp::Sub : BinaryOp::Add, sum, std::abs(constant_)};
}

std::vector<Expr> factors_of(const Expr& atom) {
  const auto* product = atom.as<Binary>();
  if (!product || product->op != BinaryOp::Mul) return {atom};
  std::vector<Expr> factors = factors_of(product->a);
  factors.push_back(product->b);
  return factors;
}

std::optional<Affine> divide_term(const Term& term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  std::vector<Expr> factors = factors_of(term.atom);
  for (const Expr& factor : factors_of(divisor.atom)) {
    const auto found =
        std::find_if(factors.begin(), factors.end(), [&](const Expr& f) { return equal(f, factor); });
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return product_of(std::move(factors), term.coefficient / divisor.coefficient);
}

}  // namespace tw
