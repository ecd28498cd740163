#include "arith/linear.h"
#include "ir/equality.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

struct Guarded {
  std::vector<Expr> conds;
  Stmt body;

  Stmt to_stmt() const { return conds.empty() ? body : If{all_of(conds), body}; }
};

/// Conditions that read memory stay where they are.
Guarded take_guards(const Stmt& stmt) {
  const auto* branch = stmt.as<If>();
  if (!branch || branch->else_body || reads_memory(branch->cond)) return {{}, stmt};
  Guarded inner = take_guards(branch->then_body);
  for (const Expr& cond : conjuncts(branch->cond)) inner.conds.push_back(cond);
  return inner;
}

/// The number of leading values of `var` for which `cond` holds, if it holds for no others. Otherwise null.
Expr count_while(const Expr& cond, const Var& var) {
  const auto values = solve_inequality(cond, var);
  return values && values->last ? values->last + 1 : Expr();
}

Stmt hoist_from_loop(For loop, const Analyzer& facts) {
  const Guarded inner = take_guards(loop.body);
  Guarded kept{{}, inner.body};
  Guarded outer;
  for (const Expr& cond : inner.conds) {
    const Expr count = loop.mode == LoopMode::Serial ? count_while(cond, loop.var) : Expr();
    if (count) loop.extent = facts.simplify(min(loop.extent, count));
    if (!count) (uses(cond, loop.var) ? kept : outer).conds.push_back(cond);
  }
  loop.body = kept.to_stmt();
  outer.body = loop;
  return outer.to_stmt();
}

/// Neighbours under one condition share one test. Prefetches change nothing, and so may share the next one's.
Stmt merge_neighbours(std::vector<Stmt> stmts) {
  for (size_t n = stmts.size() - 1; n-- > 0;) {
    if (stmts[n].as<Prefetch>()) stmts[n] = Guarded{take_guards(stmts[n + 1]).conds, stmts[n]}.to_stmt();
  }
  std::vector<Stmt> merged;
  for (size_t first = 0, end = 0; first < stmts.size(); first = end) {
    const std::vector<Expr> conds = take_guards(stmts[first]).conds;
    std::vector<Stmt> bodies;
    for (end = first; end < stmts.size(); ++end) {
      const Guarded next = take_guards(stmts[end]);
      if (!equal(next.conds, conds)) break;
      bodies.push_back(next.body);
    }
    merged.push_back(Guarded{conds, seq(bodies)}.to_stmt());
  }
  return seq(merged);
}

Stmt hoist(const Stmt& original, const Analyzer& facts) {
  Stmt stmt = map_children_with_facts(original, facts, &hoist);
  if (const auto* loop = stmt.as<For>()) return hoist_from_loop(*loop, facts);
  if (const auto* sequence = stmt.as<Seq>()) return merge_neighbours(sequence->stmts);
  const auto* allocation = stmt.as<Allocate>();
  if (!allocation) return stmt;
  const Guarded inner = take_guards(allocation->body);
  return Guarded{inner.conds, Allocate{allocation->buffers, inner.body}}.to_stmt();
}

}  // namespace

Stmt hoist_guards(const Stmt& root) { return hoist(root, {}); }

}  // namespace tw
