#include "lower/rewriting.h"

#include <algorithm>

#include "ir/view.h"
#include "ir/visit.h"

namespace tw {

Stmt map_children_with_facts(const Stmt& stmt, const Analyzer& facts,
                             FunctionRef<Stmt(const Stmt&, const Analyzer&)> rewrite) {
  if (const auto* loop = stmt.as<For>()) {
    return map_children(stmt,
                        [&](const Stmt& body) { return rewrite(body, facts.with(loop->var, loop->extent)); });
  }
  if (const auto* branch = stmt.as<If>()) {
    return If{branch->cond, rewrite(branch->then_body, facts.with(branch->cond)),
              branch->else_body ? rewrite(branch->else_body, facts.with(logical_not(branch->cond))) : Stmt()};
  }
  if (const auto* block = stmt.as<Block>()) {
    Analyzer inside = facts;
    for (const BlockAxis& axis : block->axes) inside.bind(axis.var, axis.extent);
    return map_children(stmt, [&](const Stmt& child) { return rewrite(child, inside); });
  }
  return map_children(stmt, [&](const Stmt& child) { return rewrite(child, facts); });
}

Stmt rewrite_operands_with_facts(const Stmt& root, const Analyzer& facts,
                                 FunctionRef<Expr(const Expr&, const Analyzer&)> rewrite) {
  const Stmt inner = map_children_with_facts(root, facts, [&](const Stmt& child, const Analyzer& inside) {
    return rewrite_operands_with_facts(child, inside, rewrite);
  });
  return map_operands(inner, [&](const Expr& operand) { return rewrite(operand, facts); });
}

Analyzer facts_of(const PrimFunc& func) {
  Analyzer facts;
  for (const Buffer& buffer : func.buffers) {
    const Buffer declared = as_declared(buffer);
    for (const Expr& dim : declared->shape) facts.assume(dim >= 0);
  }
  return facts;
}

Stmt with_pragmas(const Annotations& annotations, Stmt body) {
  for (const Annotation& annotation : annotations) {
    if (body && annotation.key.starts_with("pragma_"))
      body = For{Var(""), 1, LoopMode::Serial, body, {annotation}};
  }
  return body;
}

void add_note(std::vector<std::string>& notes, std::string text) {
  if (std::ranges::find(notes, text) == notes.end()) notes.push_back(std::move(text));
}

const For* as_thread_loop(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  return loop && is_thread_axis(loop->mode) ? loop : nullptr;
}

bool is_shared_by_threads(const Buffer& buffer) {
  return buffer->scope.rank == ScopeRank::Shared || buffer->scope.rank == ScopeRank::Warp;
}

bool touches(const Stmt& root, const Buffer& buffer) {
  return contains(buffers_written(root), buffer) || contains(buffers_read(root), buffer);
}

std::vector<Stmt> spread(const Stmt& root, std::vector<Buffer>& buffers) {
  std::vector<Stmt> stmts;
  for (const Stmt& stmt : statements_of(root)) {
    const auto* allocation = stmt.as<Allocate>();
    if (allocation) buffers.insert(buffers.end(), allocation->buffers.begin(), allocation->buffers.end());
    for (const Stmt& inner : allocation ? spread(allocation->body, buffers) : std::vector{stmt})
      stmts.push_back(inner);
  }
  return stmts;
}

bool is_flat(const Buffer& buffer) {
  return buffer->shape.size() == 1 && buffer->strides.empty() && !buffer->elem_offset &&
         buffer->stride_rules.empty();
}

Stmt relocate(const Stmt& root, const NodeMap<Buffer, BufferPart>& parts) {
  if (parts.empty()) return root;
  const Stmt addressed = rewrite_exprs(root, [&](const Expr& e) -> Expr {
    if (const auto* offset = e.as<Offset>(); offset && parts.contains(offset->buffer))
      return offset->indices[0];
    const auto* address = e.as<Address>();
    if (!address || !parts.contains(address->buffer)) return e;
    const BufferPart& part = parts.at(address->buffer);
    return Address{part.buffer, part.offset + address->offset, address->extent, address->permission};
  });
  return redirect_accesses(addressed, [&](Buffer& buffer, std::vector<Expr>& indices) {
    const auto found = parts.find(buffer);
    if (found == parts.end()) return;
    const auto* ramp = indices[0].as<Ramp>();
    const Expr& offset = found->second.offset;
    indices[0] = ramp ? Ramp{offset + ramp->base, ramp->stride, ramp->lanes} : offset + indices[0];
    buffer = found->second.buffer;
  });
}

}  // namespace tw
