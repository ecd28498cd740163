#include <algorithm>

#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

bool must_wait(const Stmt& stmt, const std::vector<Buffer>& constants) {
  const bool may_fail = holds_any(stmt, NodeKind::Assert) || any_expr(stmt, [](const Expr& e) {
                          return e.as<Checked>() || (e.as<Extern>() && !as_instruction(e));
                        });
  return may_fail || std::ranges::any_of(free_buffers(stmt), [&](const Buffer& buffer) {
           return buffer->scope.rank == ScopeRank::Global && !contains(constants, buffer);
         });
}

/// Every thread reaches the wait, or else the kernel could end before the earlier one.
Stmt with_wait(const Stmt& stmt, const Expr& is_first, const std::vector<Buffer>& constants) {
  const auto* loop = stmt.as<For>();
  if (stmt.as<Allocate>() || (loop && (is_bound(loop->mode) || const_int(loop->extent) > 0))) {
    const Expr inside = !loop || is_bound(loop->mode) ? is_first : logical_and(is_first, loop->var == 0);
    return map_children(stmt, [&](const Stmt& body) { return with_wait(body, inside, constants); });
  }
  if (stmt.as<Seq>()) {
    std::vector<Stmt> stmts = stmt.as<Seq>()->stmts;
    Stmt& first =
        *std::find_if(stmts.begin(), stmts.end() - 1, [&](const Stmt& s) { return must_wait(s, constants); });
    first = with_wait(first, is_first, constants);
    return seq(stmts);
  }
  const Stmt wait = instruction_call(Instruction::AwaitEarlierKernel, {});
  return seq({is_first ? If{is_first, wait} : wait, stmt});
}

}  // namespace

Stmt await_earlier_kernel(const Stmt& kernel, const std::vector<Buffer>& constants) {
  return with_wait(kernel, {}, constants);
}

}  // namespace tw
