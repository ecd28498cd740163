// Walking and rebuilding. A rebuild shares whatever did not change. Null children are passed over, and so are
// the variables that a statement defines and the shapes of buffers.
#pragma once

#include "ir/stmt.h"
#include "support/function_ref.h"

namespace tw {

using ExprRewriter = FunctionRef<Expr(const Expr&)>;
using StmtRewriter = FunctionRef<Stmt(const Stmt&)>;
using ExprVisitor = FunctionRef<void(const Expr&)>;
using StmtVisitor = FunctionRef<void(const Stmt&)>;
using ExprTest = FunctionRef<bool(const Expr&)>;
using StmtTest = FunctionRef<bool(const Stmt&)>;
using VarMap = NodeMap<Var, Expr>;

void for_each_child(const Expr& expr, ExprVisitor visit);
void for_each_child(const Stmt& stmt, ExprVisitor visit_expr, StmtVisitor visit_stmt);
void for_each_child(const Stmt& stmt, StmtVisitor visit);
/// The operands of a statement are the expressions among its children.
void for_each_operand(const Stmt& stmt, ExprVisitor visit);

Expr map_children(const Expr& expr, ExprRewriter rewrite);
Stmt map_children(const Stmt& stmt, ExprRewriter rewrite_expr, StmtRewriter rewrite_stmt);
Stmt map_children(const Stmt& stmt, StmtRewriter rewrite);
Stmt map_operands(const Stmt& stmt, ExprRewriter rewrite);

/// Every node, parents first.
void for_each_expr(const Expr& root, ExprVisitor visit);
void for_each_expr(const Stmt& root, ExprVisitor visit);
void for_each_stmt(const Stmt& root, StmtVisitor visit);

/// Whether some node passes the test, or is of that kind. The search ends at the first.
bool any_expr(const Expr& root, ExprTest test);
bool any_expr(const Stmt& root, ExprTest test);
bool any_stmt(const Stmt& root, StmtTest test);
bool holds_any(const Expr& root, NodeKind kind);
bool holds_any(const Stmt& root, NodeKind kind);

/// A node that is shared counts at each use.
int64_t count_nodes(const Expr& root);

/// Every node, children first. `rewrite` sees a node whose children have been rewritten.
Expr rewrite_exprs(const Expr& root, ExprRewriter rewrite);
Stmt rewrite_exprs(const Stmt& root, ExprRewriter rewrite);
Stmt rewrite_bottom_up(const Stmt& root, StmtRewriter rewrite);

/// Replaces the uses of variables, all at once.
Expr substitute(const Expr& root, const VarMap& values);
Stmt substitute(const Stmt& root, const VarMap& values);
std::vector<Expr> substitute(std::vector<Expr> roots, const VarMap& values);

bool uses(const Expr& root, const Var& var);
bool uses_any(const Expr& root, const NodeSet<Var>& vars);
/// The variables in an expression, in the order in which they first appear.
std::vector<Var> variables_in(const Expr& root);
/// The variables that a statement uses, in its allocations' shapes too, and does not define; in that order.
std::vector<Var> free_variables(const Stmt& root);
/// Adds to the scalars of `func` the free variables of its body that are none yet.
void add_free_scalars(PrimFunc& func);
/// Whether the value may depend on memory: it loads, or calls a function with an address or with effects.
bool reads_memory(const Expr& root);
/// Whether it makes a call that is not pure, apart from those that implement tensor intrinsics.
bool has_effects(const Expr& root);
bool has_effects(const Stmt& root);

/// Sends each load, store, prefetch and offset to the buffer and indices that `edit` leaves in its arguments.
/// An `Address` goes where `edit` sends the buffer's first element, and keeps its own offset.
Stmt redirect_accesses(const Stmt& root, FunctionRef<void(Buffer&, std::vector<Expr>&)> edit);
/// Gives the declarations and the accesses of each key of `replacements` to its value.
Stmt replace_buffers(const Stmt& root, const NodeMap<Buffer, Buffer>& replacements);

/// `root` with each use of a tensor intrinsic replaced by its description.
Stmt without_intrinsics(const Stmt& root);

/// The buffers that are read, or written, directly or through an address, in the order in which they first
/// appear. Tensor intrinsics count by their descriptions.
std::vector<Buffer> buffers_read(const Stmt& root);
std::vector<Buffer> buffers_written(const Stmt& root);

/// The buffers that `root` mentions in any way, and does not allocate, in that order.
std::vector<Buffer> free_buffers(const Stmt& root);

/// Whether `nodes` holds that very node.
template <class Handle>
bool contains(const std::vector<Handle>& nodes, const Node& node) {
  for (const Handle& candidate : nodes) {
    if (candidate.same_as(node)) return true;
  }
  return false;
}

}  // namespace tw
