#include <algorithm>

#include "arith/dependence.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "schedule/site.h"
#include "support/error.h"

namespace tw {
namespace {

constexpr std::string_view kFills = "fills";

struct Touch {
  Access access;
  bool is_shared_out;  ///< The threads divide its statement among them.
};

class Synchronizer {
 public:
  Synchronizer(const Stmt& root, ScopeRank rank, const std::vector<Buffer>& ordered)
      : rank_(rank), buffers_(buffers_written(root)) {
    std::erase_if(buffers_, [&](const Buffer& buffer) {
      return buffer->scope.rank != rank || contains(ordered, buffer);
    });
  }

  Stmt visit(const Stmt& stmt, const Analyzer& facts) {
    const auto* loop = stmt.as<For>();
    const bool binds_threads = loop && is_thread_axis(loop->mode);
    const bool is_launch = binds_threads || (loop && is_block_axis(loop->mode));
    if (const auto* let = stmt.as<Let>();
        let && (uses_any(let->value, per_thread_) || reads_memory(let->value)))
      per_thread_.insert(let->var);

    if (binds_threads) threads_.push_back({loop->var, loop->extent});
    if (binds_threads) per_thread_.insert(loop->var);
    launches_ += is_launch ? 1 : 0;
    const Stmt result = map_children_with_facts(stmt, facts, [&](const Stmt& child, const Analyzer& inside) {
      const Stmt body = visit(child, inside);
      const bool repeats = stmt.as<While>() || (loop && !is_launch && !is_const(loop->extent, 1) &&
                                                loop->mode != LoopMode::Vectorized &&
                                                !find_annotation(loop->annotations, kFills));
      return repeats && launches_ > 0 && carries_conflict(body, loop, inside) ? seq({Barrier{rank_}, body})
                                                                              : body;
    });
    launches_ -= is_launch ? 1 : 0;
    if (binds_threads) threads_.pop_back();
    return launches_ > 0 && result.as<Seq>() ? separate(result.as<Seq>()->stmts, facts) : result;
  }

 private:
  bool is_barrier(const Stmt& stmt) const { return stmt.as<Barrier>() && stmt.as<Barrier>()->rank <= rank_; }

  std::vector<Touch> touches_in(const Stmt& stmt, const Analyzer& facts, const For* carrier = nullptr) const {
    const bool is_shared_out = threads_.empty() || any_stmt(stmt, &as_thread_loop);
    std::vector<Touch> found;
    for (Access& access : collect_accesses(stmt, facts, buffers_)) {
      access.loops.insert(access.loops.end(), threads_.begin(), threads_.end());
      if (carrier) access.loops.push_back({carrier->var, carrier->extent});
      found.push_back({std::move(access), is_shared_out});
    }
    return found;
  }

  bool conflict(const std::vector<Touch>& earlier, const std::vector<Touch>& later) const {
    std::vector<Var> vars;
    for (const LoopRange& thread : threads_) vars.push_back(thread.var);
    for (const auto& [a, a_is_shared_out] : earlier) {
      for (const auto& [b, b_is_shared_out] : later) {
        if (!a.buffer.same_as(b.buffer) || (!a.is_write && !b.is_write)) continue;
        const auto is_derived = [&](const Expr& index) {
          return std::ranges::any_of(variables_in(index), [&](const Var& var) {
            return per_thread_.contains(var) && !contains(vars, var);
          });
        };
        if (a_is_shared_out || b_is_shared_out || std::ranges::any_of(a.indices, is_derived) ||
            std::ranges::any_of(b.indices, is_derived) || !may_differ(a, b, vars).empty())
          return true;
      }
    }
    return false;
  }

  /// Whether the end of one iteration conflicts with the start of the next.
  bool carries_conflict(const Stmt& body, const For* loop, const Analyzer& facts) const {
    std::vector<Buffer> own;
    const std::vector<Stmt> stmts = spread(body, own);
    const auto stops = [&](const Stmt& stmt) { return is_barrier(stmt); };
    const Stmt start = seq({stmts.begin(), std::ranges::find_if(stmts, stops)});
    const Stmt end = seq({std::find_if(stmts.rbegin(), stmts.rend(), stops).base(), stmts.end()});
    return conflict(touches_in(end, facts, loop), touches_in(start, facts, loop));
  }

  Stmt separate(const std::vector<Stmt>& stmts, const Analyzer& facts) const {
    std::vector<Stmt> separated;
    std::vector<Touch> pending;
    for (const Stmt& stmt : stmts) {
      const std::vector<Touch> own = touches_in(stmt, facts);
      const bool must_wait = conflict(pending, own);
      if (must_wait) separated.emplace_back(Barrier{rank_});
      if (must_wait || is_barrier(stmt)) pending.clear();
      pending.insert(pending.end(), own.begin(), own.end());
      separated.push_back(stmt);
    }
    return seq(std::move(separated));
  }

  ScopeRank rank_;
  std::vector<Buffer> buffers_;
  std::vector<LoopRange> threads_;
  NodeSet<Var> per_thread_;
  int launches_ = 0;  ///< The loops around that are bound to blocks or threads.
};

/// `stmt` under `guard`, which may be null, with its barriers under no condition that differs between
/// threads.
Stmt lift_barriers(const Stmt& stmt, const Expr& guard, NodeSet<Var> per_thread) {
  if (!holds_any(stmt, NodeKind::Barrier)) return guard && stmt ? If{guard, stmt} : stmt;
  const auto differs = [&](const Expr& e) {
    const auto is_local = [](const Buffer& buffer) { return buffer->scope.rank == ScopeRank::Local; };
    return uses_any(e, per_thread) || std::ranges::any_of(buffers_read(Evaluate{e}), is_local);
  };
  const auto guarded = [&](const Expr& e) {
    return guard && reads_memory(e) ? if_then_else(guard, e, make_int(e.dtype(), 0)) : e;
  };
  const auto* loop = stmt.as<For>();
  if (loop && is_thread_axis(loop->mode)) per_thread.insert(loop->var);
  if (const Expr length = loop               ? loop->extent
                          : stmt.as<While>() ? stmt.as<While>()->cond
                                             : Expr();
      length && differs(length))
    fail(ErrorKind::Unsupported, "a barrier is needed in a loop over `{}`, which differs between the threads",
         length);
  if (const auto* let = stmt.as<Let>()) {
    if (differs(guarded(let->value))) per_thread.insert(let->var);
    return Let{let->var, guarded(let->value), lift_barriers(let->body, guard, per_thread)};
  }
  if (const auto* branch = stmt.as<If>(); branch && differs(branch->cond)) {
    if (reads_memory(branch->cond)) {
      const Var holds("holds", kBool);
      return lift_barriers(Let{holds, branch->cond, If{holds, branch->then_body, branch->else_body}}, guard,
                           per_thread);
    }
    return seq({lift_barriers(branch->then_body, logical_and(guard, branch->cond), per_thread),
                lift_barriers(branch->else_body, logical_and(guard, logical_not(branch->cond)), per_thread)});
  }
  return map_children(stmt, [&](const Stmt& child) { return lift_barriers(child, guard, per_thread); });
}

}  // namespace

Annotation fill_annotation() { return {std::string(kFills), {make_bool(true)}}; }

Stmt mark_fills(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    if (!stmt.as<For>()) return stmt;
    const std::vector<Site> sites = sites_of(without_intrinsics(stmt));
    const auto computation =
        sites.size() == 1 && sites[0].block() ? as_computation(*sites[0].block()) : std::nullopt;
    if (!computation || computation->op || computation->store->buffer->scope.rank != ScopeRank::Shared)
      return stmt;
    For marked = *stmt.as<For>();
    marked.annotations.push_back(fill_annotation());
    return marked;
  });
}

Stmt insert_barriers(const Stmt& root, ScopeRank rank, const std::vector<Buffer>& ordered) {
  if (rank != ScopeRank::Shared && rank != ScopeRank::Warp) {
    fail(ErrorKind::Unsupported, "threads can wait for shared or warp memory, but not for {}",
         to_string(Scope{rank}));
  }
  return lift_barriers(Synchronizer(root, rank, ordered).visit(root, {}), {}, {});
}

}  // namespace tw
