#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

Expr truncate_in(const Expr& expr, const Analyzer& facts) {
  Expr result = map_children(expr, [&](const Expr& child) { return truncate_in(child, facts); });
  const auto* node = expr.as<Binary>();
  if (!node || expr.dtype() != kIndex || (node->op != BinaryOp::Div && node->op != BinaryOp::Mod))
    return result;
  if (facts.bounds(Affine::of(node->a)).lo < 0 || facts.bounds(Affine::of(node->b)).lo <= 0) return result;
  Binary division = *result.as<Binary>();
  division.op = node->op == BinaryOp::Div ? BinaryOp::TruncDiv : BinaryOp::TruncMod;
  return division;
}

}  // namespace

Stmt use_truncating_division(const Stmt& root) { return rewrite_operands_with_facts(root, {}, &truncate_in); }

}  // namespace tw
