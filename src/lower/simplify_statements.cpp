#include "ir/idioms.h"
#include "ir/rename.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

/// Longer indices keep their variables, since a chain of them would grow without bound.
constexpr int64_t kMaxInlinedNodes = 48;

/// Leaves calls with effects where they are.
Expr simplify_around_calls(const Expr& expr, const Analyzer& facts) {
  if (!has_effects(expr)) return facts.simplify(expr);
  return map_children(expr, [&](const Expr& child) { return simplify_around_calls(child, facts); });
}

bool is_short_index(const Expr& value) {
  return value.dtype().is_index() && count_nodes(value) <= kMaxInlinedNodes &&
         !holds_any(value, NodeKind::Checked) && !reads_memory(value);
}

Stmt simplify_loop(For loop, const Analyzer& facts) {
  loop.extent = simplify_around_calls(loop.extent, facts);
  if (facts.bounds(Affine::of(loop.extent)).hi <= 0) return {};
  if (is_const(loop.extent, 1) && !is_pragma(loop) && !is_block_axis(loop.mode) &&
      !is_thread_axis(loop.mode)) {
    return with_pragmas(loop.annotations,
                        simplify_statements(substitute_with_buffers(loop.body, {{loop.var, 0}}), facts));
  }
  Analyzer inside = facts.with(loop.var, loop.extent);
  if (loop.mode == LoopMode::Vectorized) inside.keep(loop.var);
  loop.body = simplify_statements(loop.body, inside);
  return loop.body || has_effects(loop.extent) ? Stmt(loop) : Stmt();
}

Stmt simplify_branch(const If& branch, const Analyzer& facts) {
  const Expr cond = simplify_around_calls(branch.cond, facts);
  if (const auto known = const_int(cond))
    return simplify_statements(*known ? branch.then_body : branch.else_body, facts);
  Stmt result =
      map_children_with_facts(If{cond, branch.then_body, branch.else_body}, facts, &simplify_statements);
  const If& sides = *result.as<If>();
  if (sides.then_body || has_effects(cond)) return result;
  return sides.else_body ? Stmt(If{facts.simplify(logical_not(cond)), sides.else_body}) : Stmt();
}

}  // namespace

Stmt simplify_statements(const Stmt& root, const Analyzer& facts) {
  if (const auto* loop = root.as<For>()) return simplify_loop(*loop, facts);
  if (const auto* branch = root.as<If>()) return simplify_branch(*branch, facts);
  if (const auto* let = root.as<Let>(); let && is_short_index(let->value)) {
    return simplify_statements(substitute_with_buffers(let->body, {{let->var, let->value}}), facts);
  }

  const Stmt own = map_operands(root, [&](const Expr& expr) { return simplify_around_calls(expr, facts); });
  const Stmt result = map_children_with_facts(own, facts, &simplify_statements);
  const auto* check = result.as<Assert>();
  const auto* allocation = result.as<Allocate>();
  return (check && is_const(check->cond, 1)) || (allocation && !allocation->body) ? Stmt() : result;
}

}  // namespace tw
