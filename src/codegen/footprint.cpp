#include "codegen/footprint.h"

#include "ir/builders.h"
#include "ir/visit.h"

namespace tw::codegen {
namespace {

void for_each_access(const Stmt& root, FunctionRef<void(const Buffer&, const std::vector<Expr>&)> visit) {
  for_each_expr(root, [&](const Expr& e) {
    if (const auto* load = e.as<Load>()) visit(load->buffer, load->indices);
    // An address, as an index, is at no constant place.
    if (const auto* address = e.as<Address>()) visit(address->buffer, {e});
  });
  for_each_stmt(root, [&](const Stmt& s) {
    if (const auto* store = s.as<Store>()) visit(store->buffer, store->indices);
    if (const auto* prefetch = s.as<Prefetch>()) visit(prefetch->buffer, prefetch->indices);
  });
}

}  // namespace

std::vector<Node> free_nodes(const Stmt& stmt) {
  std::vector<Node> nodes;
  NodeSet<Node> seen;
  for_each_stmt(stmt, [&](const Stmt& s) {
    if (const auto* loop = s.as<For>()) seen.insert(loop->var);
    if (const auto* let = s.as<Let>()) seen.insert(let->var);
    if (const auto* allocate = s.as<Allocate>())
      seen.insert(allocate->buffers.begin(), allocate->buffers.end());
  });
  const auto note = [&](const Node& node) {
    if (seen.insert(node).second) nodes.push_back(node);
  };
  const auto note_operand = [&](const Expr& e) {
    if (e.as<Variable>()) note(e);
    if (const auto* load = e.as<Load>()) note(load->buffer);
  };
  for_each_access(stmt, [&](const Buffer& buffer, const auto&) { note(buffer); });
  for_each_expr(stmt, note_operand);
  for_each_stmt(stmt, [&](const Stmt& s) {
    const auto* allocate = s.as<Allocate>();
    if (!allocate) return;
    for (const Buffer& buffer : allocate->buffers) for_each_expr(element_count(buffer->shape), note_operand);
  });
  return nodes;
}

bool is_handle_variable(const Node& node) {
  return node.as<Variable>() && node.as<Variable>()->dtype.is_handle();
}

bool takes_address(const Stmt& stmt, const Buffer& buffer) {
  return any_expr(stmt,
                  [&](const Expr& e) { return e.as<Address>() && e.as<Address>()->buffer.same_as(buffer); });
}

std::optional<Runs> fixed_footprint(const Stmt& stmt, const Buffer& buffer) {
  Runs runs;
  bool is_fixed = true;
  for_each_access(stmt, [&](const Buffer& accessed, const std::vector<Expr>& indices) {
    if (!accessed.same_as(buffer)) return;
    const Expr index = indices.empty() ? Expr(0) : indices[0];
    const auto* ramp = index.as<Ramp>();
    const auto* first = (ramp && is_const(ramp->stride, 1) ? ramp->base : index).as<IntImm>();
    is_fixed = is_fixed && first;
    if (first) runs[first->value] = std::max<int64_t>(runs[first->value], index.dtype().lanes);
  });
  const auto is_parallel = [](const Stmt& s) {
    return s.as<For>() && s.as<For>()->mode == LoopMode::Parallel;
  };
  return is_fixed && !any_stmt(stmt, is_parallel) ? std::optional(std::move(runs)) : std::nullopt;
}

}  // namespace tw::codegen
