#include <algorithm>

#include "ir/equality.h"
#include "ir/visit.h"
#include "lower/gpu/passes.h"

namespace tw {
namespace {

constexpr std::string_view kWide = "wide_indices";
/// Stands for any larger constant, so that products stay within 64 bits.
constexpr int64_t kTooLarge = int64_t{1} << 31;

/// Bounds the magnitude of each index in a kernel, by an expression that the host can evaluate.
class Magnitudes {
 public:
  explicit Magnitudes(const Stmt& kernel) { visit(kernel); }

  bool is_wide = false;
  std::vector<Expr> symbolic;  ///< The bounds that are no constants.

 private:
  void visit(const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    const auto* let = stmt.as<Let>();
    for_each_operand(stmt, [&](const Expr& e) { visit(e, false); });
    if (loop) bounds_[loop->var] = bound(loop->extent);
    if (let) bounds_[let->var] = let->var.dtype().is_index() ? bound(let->value) : kTooLarge;
    for_each_child(stmt, [&](const Stmt& child) { visit(child); });
  }

  /// The bound of a sum or a product covers its operands, and a check covers the int64 that it tests.
  void visit(const Expr& e, bool is_covered) {
    if (e.dtype().is_index() && !is_covered) {
      const Expr most = simplify(bound(e));
      is_wide = is_wide || const_int(most) >= kTooLarge;
      if (!const_int(most) &&
          std::ranges::none_of(symbolic, [&](const Expr& known) { return equal(known, most); }))
        symbolic.push_back(most);
    }
    const auto* node = e.as<Binary>();
    for_each_child(e, [&](const Expr& child) {
      const auto* conversion =
          e.as<Checked>() && child.same_as(e.as<Checked>()->value) ? child.as<Cast>() : nullptr;
      visit(child, (node && node->op <= BinaryOp::Mul) ||
                       (conversion && conversion->value.dtype().element() == kInt64));
    });
  }

  /// Whether the host knows its very value.
  bool is_known(const Expr& root) const {
    return suits_host(root) && !any_expr(root, [&](const Expr& e) {
             const bool is_given = e.as<Variable>() && !bounds_.contains(Var::from(e));
             return e.dtype() != kIndex || !(e.as<IntImm>() || e.as<Binary>() || is_given);
           });
  }

  Expr bound(const Expr& e) {
    Expr most = raw_bound(e);
    if (!const_int(most) || *const_int(most) < kTooLarge) return most;
    is_wide = true;
    return kTooLarge;
  }

  Expr raw_bound(const Expr& e) {
    if (const auto value = const_int(e)) return std::abs(std::clamp(*value, -kTooLarge, kTooLarge));
    if (is_known(e)) return can_prove(e >= 0) ? e : max(e, -e);
    if (const Var var = Var::from(e); var && bounds_.contains(var)) return bounds_.at(var);
    if (const auto* node = e.as<Binary>()) return raw_bound(*node);
    if (const auto* choice = e.as<Select>()) return max(bound(choice->a), bound(choice->b));
    if (const auto* checked = e.as<Checked>()) return bound(checked->extent);
    if (const auto* ramp = e.as<Ramp>()) return bound(ramp->base) + bound(ramp->stride) * ramp->lanes;
    if (const auto* splat = e.as<Broadcast>()) return bound(splat->value);
    if (const auto* function = e.as<Call>(); function && function->op != Intrinsic::Not)
      return bound(function->args[0]);
    const auto* conversion = e.as<Cast>();
    const DataType from = conversion ? conversion->value.dtype().element() : kInt64;
    if (conversion && conversion->value.as<Variable>() && from == kInt32 &&
        !bounds_.contains(Var::from(conversion->value)))
      return max(e, -e);
    return from == kInt32                       ? kTooLarge - 1
           : from.is_float() || from.bits >= 32 ? kTooLarge
                                                : int64_t{1} << from.bits;
  }

  Expr raw_bound(const Binary& node) {
    Expr a = bound(node.a);
    const Expr b = bound(node.b);
    switch (node.op) {
      case BinaryOp::Add:
      case BinaryOp::Sub: return a + b;
      case BinaryOp::Mul: return a * b;
      case BinaryOp::Div:
      case BinaryOp::TruncDiv: return is_known(node.b) ? a / max(b, 1) + 1 : a;
      case BinaryOp::Mod:
      case BinaryOp::TruncMod: return is_known(node.b) ? b : max(a, b);
      case BinaryOp::Min:
      case BinaryOp::Max: return max(a, b);
      case BinaryOp::Shr: return a;
      case BinaryOp::Shl: return kTooLarge;
      default: return 2 * max(a, b);
    }
  }

  VarMap bounds_;  ///< Of the variables that the kernel defines.
};

}  // namespace

bool has_wide_indices(const Stmt& kernel) {
  return find_annotation(kernel.as<For>()->annotations, kWide) != nullptr;
}

std::pair<Stmt, Stmt> choose_index_width(const Stmt& kernel) {
  const Magnitudes magnitudes(kernel);
  For marked = *kernel.as<For>();
  if (magnitudes.is_wide) marked.annotations.push_back({std::string(kWide), {make_bool(true)}});
  if (magnitudes.is_wide || magnitudes.symbolic.empty()) return {{}, marked};
  Expr most = 0;
  for (const Expr& bound : magnitudes.symbolic) most = max(most, bound);
  return {Assert{most < kTooLarge,
                 "with these sizes an index may reach {}, but the kernel computes with 32 bits; compile it "
                 "with the sizes fixed",
                 {most}},
          marked};
}

}  // namespace tw
