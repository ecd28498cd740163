#include "ir/visit.h"

#include "ir/reflect.h"

namespace tw {
namespace {

template <class Handle>
void visit_fields(const Handle& handle, ExprVisitor visit_expr, StmtVisitor visit_stmt) {
  if (!handle) return;
  const auto visit = [&]<class Field>(const Field& field) {
    if constexpr (std::is_same_v<Field, Expr>) {
      if (field) visit_expr(field);
    } else if constexpr (std::is_same_v<Field, Stmt>) {
      if (field) visit_stmt(field);
    }
  };
  dispatch(handle, [&](const auto& node) { for_each_field(node, visit); });
}

template <class Handle>
Handle map_fields(const Handle& handle, ExprRewriter rewrite_expr, StmtRewriter rewrite_stmt) {
  if (!handle || handle.kind() <= NodeKind::Variable) return handle;
  bool changed = false;
  const auto update = [&](auto& field, const auto& rewrite) {
    if (!field) return;
    auto result = rewrite(field);
    changed = changed || !result.same_as(field);
    field = std::move(result);
  };
  const auto visit = [&]<class Field>(Field& field) {
    if constexpr (std::is_same_v<Field, Expr>) update(field, rewrite_expr);
    if constexpr (std::is_same_v<Field, Stmt>) update(field, rewrite_stmt);
  };
  return dispatch(handle, [&]<class T>(T node) -> Handle {
    for_each_field(node, visit);
    if (!changed) return handle;
    if constexpr (std::is_same_v<T, Seq>) {
      return seq(std::move(node.stmts));
    } else {
      return node;
    }
  });
}

constexpr auto kIgnore = [](const Node&) {};
constexpr auto kKeep = [](const auto& handle) { return handle; };

Expr replace_variable(const Expr& expr, const VarMap& values) {
  if (!expr.as<Variable>()) return expr;
  const auto found = values.find(Var::from(expr));
  return found == values.end() ? expr : found->second;
}

template <class Access, class Handle>
Handle redirect(const Handle& handle, FunctionRef<void(Buffer&, std::vector<Expr>&)> edit) {
  const auto* access = handle.template as<Access>();
  if (!access) return handle;
  Access moved = *access;
  edit(moved.buffer, moved.indices);
  return moved;
}

bool is_impure(const Node& node) { return node.as<Extern>() && !node.as<Extern>()->is_pure; }

/// Every statement and expression, parents first, but for the implementations of tensor intrinsics.
void for_each_meant(const Stmt& root, FunctionRef<void(const Node&)> visit) {
  if (const auto* intrinsic = root.as<Tensorized>()) return for_each_meant(intrinsic->description, visit);
  visit(root);
  for_each_child(
      root, [&](const Expr& child) { for_each_expr(child, visit); },
      [&](const Stmt& child) { for_each_meant(child, visit); });
}

template <class Access>
std::vector<Buffer> buffers_accessed(const Stmt& root, bool (Address::*permits)() const) {
  std::vector<Buffer> buffers;
  NodeSet<Buffer> seen;
  for_each_meant(root, [&](const Node& node) {
    const auto* access = node.as<Access>();
    const auto* address = node.as<Address>();
    if (!access && !(address && (address->*permits)())) return;
    const Buffer& buffer = access ? access->buffer : address->buffer;
    if (seen.insert(buffer).second) buffers.push_back(buffer);
  });
  return buffers;
}

}  // namespace

void for_each_child(const Expr& expr, ExprVisitor visit) { visit_fields(expr, visit, kIgnore); }

void for_each_child(const Stmt& stmt, ExprVisitor visit_expr, StmtVisitor visit_stmt) {
  visit_fields(stmt, visit_expr, visit_stmt);
}

void for_each_child(const Stmt& stmt, StmtVisitor visit) { visit_fields(stmt, kIgnore, visit); }

void for_each_operand(const Stmt& stmt, ExprVisitor visit) { visit_fields(stmt, visit, kIgnore); }

Expr map_children(const Expr& expr, ExprRewriter rewrite) { return map_fields(expr, rewrite, kKeep); }

Stmt map_children(const Stmt& stmt, ExprRewriter rewrite_expr, StmtRewriter rewrite_stmt) {
  return map_fields(stmt, rewrite_expr, rewrite_stmt);
}

Stmt map_children(const Stmt& stmt, StmtRewriter rewrite) { return map_fields(stmt, kKeep, rewrite); }

Stmt map_operands(const Stmt& stmt, ExprRewriter rewrite) { return map_fields(stmt, rewrite, kKeep); }

void for_each_expr(const Expr& root, ExprVisitor visit) {
  if (!root) return;
  visit(root);
  for_each_child(root, [&](const Expr& child) { for_each_expr(child, visit); });
}

void for_each_expr(const Stmt& root, ExprVisitor visit) {
  const auto descend = [&](const auto& child) { for_each_expr(child, visit); };
  for_each_child(root, descend, descend);
}

void for_each_stmt(const Stmt& root, StmtVisitor visit) {
  if (!root) return;
  visit(root);
  for_each_child(root, [&](const Stmt& child) { for_each_stmt(child, visit); });
}

bool any_expr(const Expr& root, ExprTest test) {
  if (!root) return false;
  if (test(root)) return true;
  bool found = false;
  for_each_child(root, [&](const Expr& child) { found = found || any_expr(child, test); });
  return found;
}

bool any_expr(const Stmt& root, ExprTest test) {
  bool found = false;
  const auto descend = [&](const auto& child) { found = found || any_expr(child, test); };
  for_each_child(root, descend, descend);
  return found;
}

bool any_stmt(const Stmt& root, StmtTest test) {
  if (!root) return false;
  if (test(root)) return true;
  bool found = false;
  for_each_child(root, [&](const Stmt& child) { found = found || any_stmt(child, test); });
  return found;
}

bool holds_any(const Expr& root, NodeKind kind) {
  return any_expr(root, [&](const Expr& e) { return e.kind() == kind; });
}

bool holds_any(const Stmt& root, NodeKind kind) {
  const auto is_of_kind = [&](const Node& node) { return node.kind() == kind; };
  return is_expression(kind) ? any_expr(root, is_of_kind) : any_stmt(root, is_of_kind);
}

int64_t count_nodes(const Expr& root) {
  int64_t nodes = 0;
  for_each_expr(root, [&](const Expr&) { ++nodes; });
  return nodes;
}

Expr rewrite_exprs(const Expr& root, ExprRewriter rewrite) {
  if (!root) return root;
  return rewrite(map_children(root, [&](const Expr& child) { return rewrite_exprs(child, rewrite); }));
}

Stmt rewrite_exprs(const Stmt& root, ExprRewriter rewrite) {
  const auto descend = [&](const auto& child) { return rewrite_exprs(child, rewrite); };
  return map_children(root, descend, descend);
}

Stmt rewrite_bottom_up(const Stmt& root, StmtRewriter rewrite) {
  const Stmt inner = map_children(root, [&](const Stmt& child) { return rewrite_bottom_up(child, rewrite); });
  return inner ? rewrite(inner) : inner;
}

Expr substitute(const Expr& root, const VarMap& values) {
  return rewrite_exprs(root, [&](const Expr& e) { return replace_variable(e, values); });
}

Stmt substitute(const Stmt& root, const VarMap& values) {
  return rewrite_exprs(root, [&](const Expr& e) { return replace_variable(e, values); });
}

std::vector<Expr> substitute(std::vector<Expr> roots, const VarMap& values) {
  for (Expr& root : roots) root = substitute(root, values);
  return roots;
}

bool uses(const Expr& root, const Var& var) {
  return any_expr(root, [&](const Expr& e) { return e.same_as(var); });
}

bool uses_any(const Expr& root, const NodeSet<Var>& vars) {
  return any_expr(root, [&](const Expr& e) { return e.as<Variable>() && vars.contains(Var::from(e)); });
}

std::vector<Var> variables_in(const Expr& root) {
  std::vector<Var> vars;
  for_each_expr(root, [&](const Expr& e) {
    if (e.as<Variable>() && !contains(vars, e)) vars.push_back(Var::from(e));
  });
  return vars;
}

std::vector<Var> free_variables(const Stmt& root) {
  std::vector<Var> vars;
  NodeSet<Var> seen;
  const auto note = [&](const Expr& e) {
    if (const Var var = Var::from(e); var && seen.insert(var).second) vars.push_back(var);
  };
  for_each_stmt(root, [&](const Stmt& stmt) {
    const auto define = [&]<class Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, Var>) seen.insert(field);
    };
    dispatch(stmt, [&](const auto& node) { for_each_field(node, define); });
    for_each_operand(stmt, [&](const Expr& operand) { for_each_expr(operand, note); });
    if (!stmt.as<Allocate>()) return;
    for (const Buffer& buffer : stmt.as<Allocate>()->buffers) {
      for (const Expr& dim : buffer->shape) for_each_expr(dim, note);
    }
  });
  return vars;
}

void add_free_scalars(PrimFunc& func) {
  for (const Var& var : free_variables(func.body)) {
    if (!contains(func.scalars, var)) func.scalars.push_back(var);
  }
}

bool reads_memory(const Expr& root) {
  return any_expr(root, [](const Expr& e) { return e.as<Load>() || e.as<Address>() || is_impure(e); });
}

bool has_effects(const Expr& root) { return any_expr(root, &is_impure); }

bool has_effects(const Stmt& root) {
  bool found = false;
  for_each_meant(root, [&](const Node& node) { found = found || is_impure(node); });
  return found;
}

Stmt redirect_accesses(const Stmt& root, FunctionRef<void(Buffer&, std::vector<Expr>&)> edit) {
  const Stmt loaded = rewrite_exprs(root, [&](const Expr& e) -> Expr {
    if (!e.as<Address>()) return redirect<Offset>(redirect<Load>(e, edit), edit);
    Address moved = *e.as<Address>();
    std::vector<Expr> first(moved.buffer->shape.size(), 0);
    edit(moved.buffer, first);
    return moved;
  });
  return rewrite_bottom_up(loaded,
                           [&](const Stmt& s) { return redirect<Prefetch>(redirect<Store>(s, edit), edit); });
}

Stmt replace_buffers(const Stmt& root, const NodeMap<Buffer, Buffer>& replacements) {
  const auto replace = [&](Buffer& buffer) {
    const auto found = replacements.find(buffer);
    if (found != replacements.end()) buffer = found->second;
  };
  const Stmt accessed = redirect_accesses(root, [&](Buffer& buffer, std::vector<Expr>&) { replace(buffer); });
  return rewrite_bottom_up(accessed, [&](const Stmt& stmt) -> Stmt {
    if (!stmt.as<Allocate>()) return stmt;
    Allocate allocation = *stmt.as<Allocate>();
    for (Buffer& buffer : allocation.buffers) replace(buffer);
    return allocation;
  });
}

Stmt without_intrinsics(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) {
    return stmt.as<Tensorized>() ? stmt.as<Tensorized>()->description : stmt;
  });
}

std::vector<Buffer> free_buffers(const Stmt& root) {
  std::vector<Buffer> buffers;
  NodeSet<Buffer> seen;
  for_each_stmt(root, [&](const Stmt& stmt) {
    if (const auto* own = stmt.as<Allocate>()) seen.insert(own->buffers.begin(), own->buffers.end());
  });
  const auto note = [&](const auto*... accesses) {
    ((accesses && seen.insert(accesses->buffer).second ? buffers.push_back(accesses->buffer) : void()), ...);
  };
  for_each_expr(root, [&](const Expr& e) { note(e.as<Load>(), e.as<Offset>(), e.as<Address>()); });
  for_each_stmt(root, [&](const Stmt& stmt) { note(stmt.as<Store>(), stmt.as<Prefetch>()); });
  return buffers;
}

std::vector<Buffer> buffers_read(const Stmt& root) { return buffers_accessed<Load>(root, &Address::reads); }

std::vector<Buffer> buffers_written(const Stmt& root) {
  return buffers_accessed<Store>(root, &Address::writes);
}

}  // namespace tw
