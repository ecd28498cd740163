// The normal form of index expressions: a constant plus multiples of atoms.
#pragma once

#include <optional>

#include "ir/builders.h"

namespace tw {

/// `atom` is anything but a constant, a sum or a multiple: a variable, `x // 4`, or a product such as `i *
/// n`.
struct Term {
  Expr atom;
  int64_t coefficient;
};

class Affine {
 public:
  Affine(int64_t constant = 0) : constant_(constant) {}
  static Affine atom(const Expr& atom, int64_t coefficient = 1);
  /// Multiplies out the sums and products at the top of a scalar index expression, and looks no deeper.
  static Affine of(const Expr& expr);

  /// Sorted by atom, with no zero coefficient.
  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  /// False once a coefficient has overflowed; such a form means nothing, and taints all that is made from it.
  bool is_valid() const { return valid_; }
  bool is_constant() const { return terms_.empty(); }
  int64_t coefficient_of(const Expr& atom) const;
  /// The terms that `keep` accepts, without the constant.
  template <class Predicate>
  Affine terms_if(const Predicate& keep) const {
    Affine kept = *this;
    kept.constant_ = 0;
    std::erase_if(kept.terms_, [&](const Term& term) { return !keep(term); });
    return kept;
  }
  /// Divides each coefficient, which must be a multiple of the positive `divisor`, and the constant, rounding
  /// down.
  Affine divided_by(int64_t divisor) const;

  /// The largest multiples come first, as in `i * 64 + j * 4 + k - 1`.
  Expr to_expr() const;

  friend Affine operator+(const Affine& a, const Affine& b);
  friend Affine operator*(const Affine& a, const Affine& b);
  friend Affine operator-(const Affine& a, const Affine& b) { return a + b * -1; }

 private:
  Affine scaled(int64_t factor) const;

  std::vector<Term> terms_;
  int64_t constant_ = 0;
  bool valid_ = true;
};

/// The factors of an atom that is a product; otherwise the atom alone.
std::vector<Expr> factors_of(const Expr& atom);

/// `term` divided by `divisor`, if its coefficient and each of its factors cancel.
std::optional<Affine> divide_term(const Term& term, const Term& divisor);

}  // namespace tw
