// Brings index arithmetic, and conditions on it, to normal form. Data arithmetic wraps or rounds, so all that
// happens to it is that integer constants fold.
#include <algorithm>
#include <numeric>

#include "arith/analyzer.h"
#include "arith/rules.h"
#include "ir/equality.h"
#include "ir/visit.h"
#include "support/integer.h"

namespace tw {
namespace {

/// form = high * unit + low, where 0 <= low < unit.
struct Digits {
  Affine high;
  Affine low;
  int64_t unit;
};

class Simplifier {
 public:
  explicit Simplifier(const Analyzer& facts) : facts_(facts) {}

  Expr simplify(const Expr& expr) const {
    if (!expr || expr.as<IntImm>() || expr.as<FloatImm>()) return expr;
    return expr.dtype() == kIndex ? normalize(expr).to_expr() : simplify_node(expr);
  }

  Affine normalize(const Expr& index) const {
    Affine form = recombine(expand(index));
    if (!form.is_valid()) return Affine::atom(index);
    // Two ways to write one clamp, such as max(x, 1) - 1 and max(x - 1, 0), differ by a constant.
    if (std::ranges::count_if(form.terms(), is_clamp) < 2 || may_fail(index)) return form;
    const Interval range = facts_.bounds(form);
    return range.is_point() && !uses_kept(index) ? range.lo : form;
  }

 private:
  static bool is_clamp(const Term& term) {
    const auto* node = term.atom.as<Binary>();
    return node && (node->op == BinaryOp::Min || node->op == BinaryOp::Max);
  }

  bool uses_kept(const Expr& index) const {
    return std::ranges::any_of(variables_in(index), [&](const Var& var) { return facts_.keeps(var); });
  }

  /// The ramp that a sum, difference or multiple of ramps and broadcasts is, or null.
  Expr as_one_ramp(const Binary& node) const {
    const auto line = [](const Expr& side) -> std::optional<Ramp> {
      if (const auto* splat = side.as<Broadcast>()) return Ramp{splat->value, 0, splat->lanes};
      return side.as<Ramp>() ? std::optional(*side.as<Ramp>()) : std::nullopt;
    };
    const auto a = line(node.a);
    const auto b = line(node.b);
    if (!a || !b || node.op > BinaryOp::Mul || !node.type().is_index()) return {};
    const bool is_product = node.op == BinaryOp::Mul;
    if (is_product && node.a.as<Ramp>() && node.b.as<Ramp>()) return {};
    const Expr base = simplify(binary(node.op, a->base, b->base));
    const Expr stride = simplify(is_product ? a->stride * b->base + b->stride * a->base
                                            : binary(node.op, a->stride, b->stride));
    return is_const(stride, 0) ? broadcast(base, a->lanes) : Ramp{base, stride, a->lanes};
  }

  Affine expand(const Expr& index) const {
    if (index.as<IntImm>()) return Affine::of(index);
    const auto* node = index.as<Binary>();
    if (!node) {
      const Expr simpler = simplify_node(index);
      return simpler.kind() == index.kind() ? atom(simpler) : Affine::of(simpler);
    }
    if (node->op == BinaryOp::Add) return expand(node->a) + expand(node->b);
    if (node->op == BinaryOp::Sub) return expand(node->a) - expand(node->b);
    if (node->op == BinaryOp::Mul) return expand(node->a) * expand(node->b);
    return operate(node->op, normalize(node->a), normalize(node->b));
  }

  Affine operate(BinaryOp op, const Affine& a, const Affine& b) const {
    if (!a.is_valid() || !b.is_valid()) return a + b;
    if (a.is_constant() && b.is_constant()) {
      return Affine::of(apply_integer_op(op, kIndex, a.constant(), b.constant()));
    }
    if (op != BinaryOp::Div && op != BinaryOp::Mod) {
      const bool constant_last = (op == BinaryOp::Min || op == BinaryOp::Max) && a.is_constant();
      return constant_last ? apply(op, b, a) : apply(op, a, b);
    }
    if (!b.is_constant()) return divide_by_symbol(op, a, b);
    if (b.constant() == 0) return op == BinaryOp::Div ? 0 : a;
    if (b.constant() < 0) return operate(op, a * -1, b * -1) * (op == BinaryOp::Div ? 1 : -1);
    return op == BinaryOp::Div ? quotient(a, b.constant()) : remainder(a, b.constant());
  }

  /// An operation that the normal form has no more to say about.
  Affine apply(BinaryOp op, const Affine& a, const Affine& b) const {
    if (!a.is_valid()) return a;
    const Expr node = Binary{op, a.to_expr(), b.to_expr()};
    const Expr rewritten = apply_rules(node, facts_);
    return rewritten ? expand(rewritten) : atom(node);
  }

  Affine atom(const Expr& expr) const {
    Affine form = Affine::atom(expr);
    const Interval range = facts_.bounds(form);
    return range.is_point() && !may_fail(expr) && !facts_.keeps(expr) ? range.lo : form;
  }

  static bool may_fail(const Expr& expr) { return holds_any(expr, NodeKind::Checked); }

  /// Splits `form` at `unit`, if the terms that are no multiples of it stay between two neighbouring
  /// multiples.
  std::optional<Digits> digits_at(const Affine& form, int64_t unit) const {
    const Affine multiples = form.terms_if([&](const Term& t) { return t.coefficient % unit == 0; });
    const Affine rest = form - multiples;
    const Interval carry = facts_.bounds(rest) / Interval{unit, unit};
    if (!carry.is_point() || (!rest.is_constant() && may_fail(rest.to_expr()))) return std::nullopt;
    return Digits{multiples.divided_by(unit) + carry.lo, rest - Affine(carry.lo) * unit, unit};
  }

  /// Splits `form` at the largest divisor of `limit` above 1 that allows it. Any number divides a limit of 0.
  std::optional<Digits> largest_digits(const Affine& form, int64_t limit) const {
    std::vector<int64_t> sizes{limit};
    for (const Term& term : form.terms()) sizes.push_back(std::abs(term.coefficient));
    std::sort(sizes.begin() + 1, sizes.end(), std::greater<>());
    int64_t unit = 0;
    for (const int64_t size : sizes) {
      if (std::exchange(unit, std::gcd(unit, size)) == unit || unit == 1) continue;
      if (auto digits = digits_at(form, unit)) return digits;
    }
    return std::nullopt;
  }

  Affine quotient(const Affine& form, int64_t divisor) const {
    if (divisor == 1 || !form.is_valid()) return form;
    if (const auto digits = largest_digits(form, divisor))
      return quotient(digits->high, divisor / digits->unit);
    const Affine rest = without_multiples(form, divisor);
    const Affine whole = (form - rest).divided_by(divisor);

    // (x // c + y) // d is (x + y * c) // (c * d).
    for (const auto& [inner, coefficient] : rest.terms()) {
      const auto* nested = inner.as<Binary>();
      if (coefficient != 1 || !nested || nested->op != BinaryOp::Div || !(const_int(nested->b) > 0)) continue;
      const Affine c = *const_int(nested->b);
      const Affine dividend = Affine::of(nested->a) + (rest - Affine::atom(inner)) * c;
      return whole + operate(BinaryOp::Div, dividend, c * divisor);
    }
    return whole + apply(BinaryOp::Div, rest, divisor);
  }

  Affine remainder(const Affine& form, int64_t divisor) const {
    if (!form.is_valid()) return form;
    const Congruence known = facts_.congruence(form);
    if (known.modulus % divisor == 0) return floor_mod(known.remainder, divisor);
    if (const auto digits = largest_digits(form, divisor)) {
      return remainder(digits->high, divisor / digits->unit) * digits->unit + digits->low;
    }
    const Affine rest = without_multiples(form, divisor);

    // (x % c + y) % d is (x + y) % d, if d divides c.
    for (const auto& [inner, coefficient] : rest.terms()) {
      const auto* nested = inner.as<Binary>();
      if (!nested || nested->op != BinaryOp::Mod || !(const_int(nested->b) > 0)) continue;
      if (*const_int(nested->b) % divisor != 0) continue;
      return remainder(rest + (Affine::of(nested->a) - Affine::atom(inner)) * coefficient, divisor);
    }
    return apply(BinaryOp::Mod, rest, divisor);
  }

  static Affine without_multiples(const Affine& form, int64_t divisor) {
    return form.terms_if([&](const Term& t) { return t.coefficient % divisor != 0; }) +
           floor_mod(form.constant(), divisor);
  }

  Affine divide_by_symbol(BinaryOp op, const Affine& form, const Affine& divisor) const {
    // (x * c + r) // (y * c) is x // y, for 0 <= r < c.
    if (op == BinaryOp::Div && divisor.terms().size() == 1 && divisor.constant() == 0 &&
        facts_.bounds(divisor).lo >= 0) {
      if (const auto digits = largest_digits(form, std::abs(divisor.terms().front().coefficient)))
        return operate(op, digits->high, divisor.divided_by(digits->unit));
    }
    if (facts_.bounds(divisor).lo <= 0) return apply(op, form, divisor);
    Affine whole;
    for (const Term& term : form.terms()) {
      if (divisor.terms().size() > 1 || divisor.constant() != 0) break;
      whole = whole + divide_term(term, divisor.terms().front()).value_or(0);
    }
    const Affine rest = form - whole * divisor;
    const bool is_small = facts_.bounds(rest).lo >= 0 && facts_.bounds(divisor - rest).lo > 0;
    if (op == BinaryOp::Div) return is_small ? whole : whole + apply(op, rest, divisor);
    return is_small ? rest : apply(op, rest, divisor);
  }

  /// Undoes a division that cut a number into digits: x // y * y + x % y is x, and x // c % d * c + x % c is
  /// x % (c * d). Flattening a tiled or fused access leaves such sums.
  Affine recombine(Affine form) const {
    for (size_t round = form.terms().size(); round > 1 && form.is_valid(); --round) {
      auto merged = merge_one_remainder(form);
      if (!merged) merged = merge_one_quotient(form);
      if (!merged) break;
      form = *merged;
    }
    return form;
  }

  /// For a remainder that has been simplified further than its quotient, as that of `x % 26 + y` by 13 is.
  std::optional<Affine> merge_one_quotient(const Affine& form) const {
    const auto is_remainder = [](const Term& t) {
      return t.atom.as<Binary>() && t.atom.as<Binary>()->op == BinaryOp::Mod;
    };
    if (std::ranges::none_of(form.terms(), is_remainder)) return std::nullopt;
    for (const auto& [atom, coefficient] : form.terms()) {
      // The atom is `high`, or its remainder by `d`.
      const int64_t d = is_remainder({atom, 1}) ? const_int(atom.as<Binary>()->b).value_or(0) : 0;
      const Affine high = d > 0 ? Affine::of(atom.as<Binary>()->a) : Affine::atom(atom);
      for (const Term& part : high.terms()) {
        const auto* div = part.atom.as<Binary>();
        const int64_t y = div && div->op == BinaryOp::Div ? const_int(div->b).value_or(0) : 0;
        if (y <= 1 || part.coefficient != 1 || coefficient % y != 0) continue;
        const Affine x = Affine::of(div->a);
        const Affine low = remainder(x, y);
        if (low.terms().size() != 1 || !is_remainder(low.terms()[0]) || low.terms()[0].coefficient != 1 ||
            form.coefficient_of(low.terms()[0].atom) != coefficient / y)
          continue;
        const Affine whole = recombine(x + (high - Affine::atom(part.atom)) * y);
        return form + ((d > 0 ? operate(BinaryOp::Mod, whole, Affine(y) * d) : whole) -
                       Affine::atom(atom) * y - low) *
                          (coefficient / y);
      }
    }
    return std::nullopt;
  }

  std::optional<Affine> merge_one_remainder(const Affine& form) const {
    for (const Term& term : form.terms()) {
      for (const Expr& factor : factors_of(term.atom)) {
        const auto* mod = factor.as<Binary>();
        if (!mod || mod->op != BinaryOp::Mod) continue;
        Affine x = Affine::of(mod->a);
        const Affine y = Affine::of(mod->b);
        const Affine scale = *divide_term(term, {factor, 1});
        const Affine high = operate(BinaryOp::Div, x, y);
        const auto replace = [&](const Affine& upper, const auto& whole) -> std::optional<Affine> {
          const Affine present = (upper * y + Affine::atom(factor)) * scale;
          const auto is_there = [&](const Term& t) { return form.coefficient_of(t.atom) == t.coefficient; };
          if (upper.is_constant() || !std::ranges::all_of(present.terms(), is_there)) return std::nullopt;
          return form - present + whole() * scale;
        };
        if (auto merged = replace(high, [&] { return x; })) return merged;

        for (const Term& other : form.terms()) {
          const auto* upper = other.atom.as<Binary>();
          if (!upper || upper->op != BinaryOp::Mod || other.atom.same_as(factor) || !y.is_constant())
            continue;
          if (!(const_int(upper->b) > 0) || y.constant() <= 0 || !scale.is_constant()) continue;
          if (other.coefficient != (y * scale).constant()) continue;
          const int64_t d = *const_int(upper->b);
          if (auto merged = replace(remainder(high, d), [&] { return operate(BinaryOp::Mod, x, y * d); })) {
            return merged;
          }
        }
      }
    }
    return std::nullopt;
  }

  /// Everything but index arithmetic.
  Expr simplify_node(const Expr& expr) const {
    if (const auto* choice = expr.as<Select>()) return simplify_select(*choice);
    if (const auto* test = expr.as<Binary>(); test && test->a.dtype() == kIndex)
      return simplify_comparison(*test);
    Expr node = map_children(expr, [&](const Expr& child) { return simplify(child); });

    if (const auto* conversion = node.as<Cast>()) {
      const auto* inner = conversion->value.as<Cast>();
      const bool round_trip = inner && inner->dtype == kInt64 && inner->value.dtype() == kIndex;
      if (round_trip && conversion->dtype == kIndex) return inner->value;
      return conversion->value.as<IntImm>() ? cast(conversion->dtype, conversion->value) : node;
    }
    if (const auto* checked = node.as<Checked>(); checked && node.dtype() == kIndex) {
      return facts_.can_prove(checked->value >= 0 && checked->value < checked->extent) ? checked->value
                                                                                       : node;
    }
    if (const auto* negation = node.as<Call>(); negation && negation->op == Intrinsic::Not) {
      if (!node.dtype().is_bool()) return node;
      const Expr rewritten = apply_rules(node, facts_);
      return rewritten ? simplify(rewritten) : logical_not(negation->args[0]);
    }
    const auto* operation = node.as<Binary>();
    if (!operation) return node;
    if (Expr ramp = as_one_ramp(*operation)) return ramp;
    const auto& [op, a, b] = *operation;
    if (a.as<IntImm>() && b.as<IntImm>()) {
      return IntImm{node.dtype(), apply_integer_op(op, a.dtype(), *const_int(a), *const_int(b))};
    }
    if (!a.dtype().is_bool() || (op != BinaryOp::And && op != BinaryOp::Or)) return node;
    return equal(a, b) ? a : binary(op, a, b);
  }

  Expr simplify_select(const Select& choice) const {
    const Expr cond = simplify(choice.cond);
    if (const auto known = const_int(cond)) return simplify(*known ? choice.a : choice.b);
    // A side of an eager select also runs when it is not chosen, so it may not lean on the condition.
    const Expr a = choice.lazy ? facts_.with(cond).simplify(choice.a) : simplify(choice.a);
    const Expr b = choice.lazy ? facts_.with(logical_not(cond)).simplify(choice.b) : simplify(choice.b);
    return equal(a, b) ? a : Select{cond, a, b, choice.lazy};
  }

  Expr simplify_comparison(const Binary& test) const {
    const bool is_order = test.op == BinaryOp::Lt || test.op == BinaryOp::Le;
    Affine gap = recombine(expand(test.b) - expand(test.a)) - (test.op == BinaryOp::Lt ? 1 : 0);
    if (!gap.is_valid()) return test;
    const Interval range = facts_.bounds(gap);
    if (!is_order) {
      const Congruence known = facts_.congruence(gap);
      const bool differs = range.lo > 0 || range.hi < 0 || known.remainder != 0;
      if (differs || range.is_point()) return make_bool(differs == (test.op == BinaryOp::Ne));
      if (gap.terms().front().coefficient > 0) gap = gap * -1;
      return Binary{test.op, side(gap, -1).to_expr(), (side(gap, 1) + gap.constant()).to_expr()};
    }

    // From here on the question is whether gap >= 0, which its low digits cannot affect.
    if (range.lo >= 0 || range.hi < 0) return make_bool(range.lo >= 0);
    if (const auto digits = largest_digits(gap, 0); digits && digits->high.is_valid()) gap = digits->high;
    const Affine left = side(gap, -1);
    const Affine right = side(gap, 1) + gap.constant() + 1;
    if (!right.is_valid()) return test;
    const Expr normal = left.is_constant() ? Binary{BinaryOp::Le, -gap.constant(), side(gap, 1).to_expr()}
                                           : Binary{BinaryOp::Lt, left.to_expr(), right.to_expr()};
    const Expr rewritten = apply_rules(normal, facts_);
    return rewritten ? simplify(rewritten) : normal;
  }

  /// The terms of one sign, made positive.
  static Affine side(const Affine& form, int64_t sign) {
    return form.terms_if([&](const Term& t) { return (t.coefficient < 0) == (sign < 0); }) * sign;
  }

  const Analyzer& facts_;
};

}  // namespace

Expr Analyzer::simplify(const Expr& expr) const { return Simplifier(*this).simplify(expr); }

Affine Analyzer::normalize(const Expr& index) const { return Simplifier(*this).normalize(index); }

}  // namespace tw
