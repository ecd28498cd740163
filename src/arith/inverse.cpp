#include "arith/inverse.h"

#include <algorithm>

#include "ir/equality.h"

namespace tw {
namespace {

/// Guesses; the caller proves.
class Solver {
 public:
  explicit Solver(const std::vector<LoopRange>& domain) {
    for (const LoopRange& range : domain) unknowns_.insert(range.var);
  }

  /// Takes in that `expr` equals `value`.
  void learn(const Expr& expr, const Expr& value) {
    struct Digit {
      Expr expr = 1;
      Expr step;
    };
    const Affine form = Affine::of(expr);
    const Affine varying = form.terms_if([&](const Term& t) { return uses_any(t.atom, unknowns_); });
    std::vector<Digit> digits;
    for (const Term& term : varying.terms()) {
      Digit& digit = digits.emplace_back(Digit{.step = term.coefficient});
      for (const Expr& factor : factors_of(term.atom)) {
        Expr& part = uses_any(factor, unknowns_) ? digit.expr : digit.step;
        part = part * factor;
      }
    }
    std::ranges::sort(digits, std::greater<>(), [](const Digit& digit) { return magnitude(digit.step); });
    Expr rest = value - (form - varying).to_expr();
    for (const Digit& digit : digits) {
      learn_digit(digit.expr, rest / digit.step);
      rest = rest % digit.step;
    }
  }

  /// Puts the digits of each number together, and learns from that in turn.
  VarMap finish() {
    while (!numbers_.empty()) {
      const auto largest =
          std::ranges::max_element(numbers_, {}, [](const Number& n) { return count_nodes(n.expr); });
      const Number number = std::move(*largest);
      numbers_.erase(largest);
      if (const Var var = Var::from(number.expr)) {
        known_.emplace(var, number.value);
      } else {
        learn(number.expr, number.value);
      }
    }
    return known_;
  }

 private:
  struct Number {
    Expr expr;
    Expr value;  ///< The sum of the digits that are known.
  };

  /// A symbolic step counts as larger than any constant one.
  static double magnitude(const Expr& step) {
    const Affine form = Affine::of(step);
    if (form.is_constant()) return std::abs(static_cast<double>(form.constant()));
    auto size = static_cast<double>(form.terms().front().coefficient);
    for (size_t n = factors_of(form.terms().front().atom).size(); n > 0; --n) size *= 1e12;
    return std::abs(size);
  }

  void learn_digit(Expr digit, Expr value) {
    if (const Var var = Var::from(digit)) {
      known_.emplace(var, value);
      return;
    }
    const Expr whole = digit;
    const auto strip = [&](BinaryOp op) {
      const auto* node = digit.as<Binary>();
      if (!node || node->op != op) return;
      if (op == BinaryOp::Div) value = value * node->b;
      digit = Expr(node->a);
    };
    strip(BinaryOp::Mod);
    strip(BinaryOp::Div);
    if (digit.same_as(whole)) return;
    const auto found = std::ranges::find_if(numbers_, [&](const Number& n) { return equal(n.expr, digit); });
    if (found == numbers_.end()) return numbers_.push_back({digit, value});
    found->value = found->value + value;
  }

  NodeSet<Var> unknowns_;
  VarMap known_;
  std::vector<Number> numbers_;
};

}  // namespace

std::optional<VarMap> solve_for(const std::vector<LoopRange>& domain, const std::vector<Expr>& outputs,
                                const std::vector<Expr>& values, const Expr& guard) {
  Analyzer facts = facts_in(domain);
  Solver solver(domain);
  VarMap forward;
  VarMap given;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype() != kIndex || reads_memory(outputs[i])) return std::nullopt;
    const Var value("value");
    solver.learn(facts.simplify(outputs[i]), value);
    forward[value] = outputs[i];
    given[value] = values[i];
  }
  if (guard) facts.assume(guard);
  VarMap point = solver.finish();
  for (const LoopRange& range : domain) {
    Expr& value = point.try_emplace(range.var, 0).first->second;
    if (!facts.can_prove(substitute(value, forward) == range.var)) return std::nullopt;
    value = substitute(value, given);
  }
  return point;
}

Expr is_solution(const VarMap& point, const std::vector<LoopRange>& domain, const std::vector<Expr>& outputs,
                 const std::vector<Expr>& values) {
  Expr holds = make_bool(true);
  for (const auto& [var, extent] : domain)
    holds = logical_and(holds, point.at(var) >= 0 && point.at(var) < extent);
  for (size_t i = 0; i < outputs.size(); ++i)
    holds = logical_and(holds, substitute(outputs[i], point) == values[i]);
  return holds;
}

}  // namespace tw
