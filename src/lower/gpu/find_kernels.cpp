#include <algorithm>
#include <functional>

#include "ir/printer.h"
#include "ir/rename.h"
#include "ir/visit.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

bool has_loop(const Stmt& root, bool (*is_wanted)(LoopMode)) {
  return any_stmt(root, [&](const Stmt& stmt) { return stmt.as<For>() && is_wanted(stmt.as<For>()->mode); });
}

/// Whether the host program's arithmetic, which is that of int64 without bitwise operations, has the node's
/// own step.
bool host_has(const Expr& e) {
  if (e.dtype().is_float() || e.dtype().is_vector() || e.dtype() == kUInt64) return false;
  if (const auto* function = e.as<Call>()) return function->op <= Intrinsic::Abs;
  const auto* op = e.as<Binary>();
  if (!op) return e.as<IntImm>() || e.as<Variable>() || e.as<Cast>() || e.as<Select>();
  if (e.dtype().is_bool()) return true;
  const bool shifts_by_constant = op->op >= BinaryOp::Shl && const_int(op->b) >= 0 && const_int(op->b) < 63;
  return e.dtype().is_index() && (op->op <= BinaryOp::Max || shifts_by_constant);
}

/// Removes the loops over blocks that hold all of `stmt`'s work, and adds them to `blocks`.
Stmt take_block_loops(const Stmt& stmt, std::vector<For>& blocks, NodeSet<Var> inner) {
  const auto* loop = stmt.as<For>();
  const auto* let = stmt.as<Let>();
  const auto* branch = stmt.as<If>();
  if (loop || let) inner.insert(loop ? loop->var : let->var);
  if (loop && is_block_axis(loop->mode) && suits_host(loop->extent) && !uses_any(loop->extent, inner)) {
    blocks.push_back(*loop);
    return with_pragmas(loop->annotations, take_block_loops(loop->body, blocks, inner));
  }
  const bool is_transparent =
      loop ? is_bound(loop->mode) || is_const(loop->extent, 1) : let || (branch && !branch->else_body);
  return is_transparent
             ? map_children(stmt, [&](const Stmt& child) { return take_block_loops(child, blocks, inner); })
             : stmt;
}

Stmt make_kernel(const Stmt& stmt, std::vector<std::string>& notes) {
  std::vector<For> blocks;
  const Stmt body = rewrite_bottom_up(take_block_loops(stmt, blocks, {}), [&](const Stmt& inner) -> Stmt {
    const auto* loop = inner.as<For>();
    if (!loop || !(is_block_axis(loop->mode) || loop->mode == LoopMode::Parallel)) return inner;
    add_note(notes, fmt::format("the loop `{}` runs serially, since {}", loop->var,
                                is_block_axis(loop->mode) ? "blocks cannot wait for each other"
                                                          : "a GPU needs bind, not parallel"));
    return as_serial(*loop);
  });
  if (blocks.empty() && !has_loop(body, is_thread_axis) && has_loop(body, [](LoopMode) { return true; }))
    add_note(notes, "some loops run on one of the GPU's threads, since they are bound to none");

  const Var block("block");
  VarMap values;
  Expr count = 1;
  for (const LoopMode axis : {LoopMode::BlockX, LoopMode::BlockY, LoopMode::BlockZ}) {
    for (const For& loop : blocks) {
      if (loop.mode != axis) continue;
      values[loop.var] = values.size() + 1 == blocks.size() ? block / count : block / count % loop.extent;
      count = count * max(loop.extent, 0);
    }
  }
  return For{block, simplify(count), LoopMode::BlockX, substitute_with_buffers(body, values)};
}

}  // namespace

bool suits_host(const Expr& root) { return !any_expr(root, std::not_fn(&host_has)); }

Stmt find_kernels(const Stmt& root, std::vector<std::string>& notes) {
  if (!root || root.as<Barrier>()) return {};
  if (const auto* let = root.as<Let>(); let && !suits_host(let->value) && !reads_memory(let->value))
    return find_kernels(substitute_with_buffers(let->body, {{let->var, let->value}}), notes);
  bool is_for_host = !root.as<While>();
  for_each_operand(root, [&](const Expr& e) { is_for_host = is_for_host && suits_host(e); });
  if (root.as<Assert>() && is_for_host) return root;

  const auto* loop = root.as<For>();
  const bool has_blocks = has_loop(root, is_block_axis);
  const auto* allocation = root.as<Allocate>();
  const bool is_on_chip = allocation && std::ranges::any_of(allocation->buffers, [](const Buffer& b) {
                            return b->scope.rank != ScopeRank::Global;
                          });
  const bool binds_nothing = !has_blocks && !has_loop(root, is_thread_axis);
  // The host allocates global memory, and checks what it can.
  const bool helps = allocation || (root.as<Seq>() && root.as<Seq>()->stmts[0].as<Assert>());
  if (!is_for_host || (loop && is_bound(loop->mode)) || (is_on_chip && !has_blocks) ||
      (binds_nothing && !helps))
    return make_kernel(root, notes);
  Stmt host = map_children(root, [&](const Stmt& child) { return find_kernels(child, notes); });
  return loop ? For{loop->var, loop->extent, LoopMode::Serial, host.as<For>()->body} : host;
}

}  // namespace tw
