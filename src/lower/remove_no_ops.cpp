#include <algorithm>

#include "ir/visit.h"
#include "lower/passes.h"

namespace tw {
namespace {

bool must_be_evaluated(const Expr& expr) { return has_effects(expr) || holds_any(expr, NodeKind::Checked); }

Stmt evaluate(const Expr& expr) { return must_be_evaluated(expr) ? Stmt(Evaluate{expr}) : Stmt(); }

Stmt without_unused_buffers(Allocate allocation) {
  const std::vector<Buffer> used = free_buffers(allocation.body);
  std::erase_if(allocation.buffers, [&](const Buffer& buffer) { return !contains(used, buffer); });
  return unless_empty(allocation);
}

}  // namespace

Stmt remove_no_ops(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    if (const auto* alone = stmt.as<Evaluate>()) return evaluate(alone->value);
    if (const auto* allocation = stmt.as<Allocate>()) return without_unused_buffers(*allocation);
    if (const auto* let = stmt.as<Let>(); let && !contains(free_variables(let->body), let->var)) {
      return seq({evaluate(let->value), let->body});
    }
    if (const auto* loop = stmt.as<For>(); loop && (!loop->body || can_prove(loop->extent <= 0)))
      return evaluate(loop->extent);
    const auto* branch = stmt.as<If>();
    if (!branch || branch->then_body) return stmt;
    return branch->else_body ? If{logical_not(branch->cond), branch->else_body} : evaluate(branch->cond);
  });
}

Stmt remove_asserts(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) { return stmt.as<Assert>() ? Stmt() : stmt; });
}

}  // namespace tw
