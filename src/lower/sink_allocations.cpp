#include <algorithm>

#include "arith/dependence.h"
#include "arith/region.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

/// Whether no iteration touches an element that another one writes.
bool keeps_iterations_apart(const Stmt& loop, const Buffer& buffer, const Analyzer& facts) {
  const std::vector<Access> accesses = collect_accesses(loop, facts, {buffer});
  return std::ranges::all_of(accesses, [&](const Access& a) {
    return !a.is_write || std::ranges::all_of(accesses, [&](const Access& b) {
      return may_differ(a, b, {loop.as<For>()->var}).empty();
    });
  });
}

/// The box of which `write` fills all that lies in the buffer, if there is one.
std::optional<std::vector<Span>> box_filled_by(Access write, const Analyzer& facts) {
  write.facts = facts;
  std::vector<Var> vars;
  Expr points = 1;
  for (const auto& [var, extent] : write.loops) {
    if (!const_int(extent)) return std::nullopt;
    write.facts.bind(var, extent);
    vars.push_back(var);
    points = points * extent;
  }
  Analyzer in_bounds = write.facts;
  std::vector<Span> box;
  Expr volume = 1;
  for (size_t d = 0; d < write.indices.size(); ++d) {
    const Expr& index = write.indices[d];
    const auto& [first, last] = box.emplace_back(span_over(index, write.loops, write.facts));
    if (!first || !last) return std::nullopt;
    in_bounds.assume(index >= 0 && index < write.buffer->shape[d]);
    volume = volume * (last - first + 1);
  }
  const bool fills = facts.can_prove(volume == points) && may_differ(write, write, vars).empty() &&
                     (!write.guard || in_bounds.can_prove(write.guard));
  return fills ? std::optional(box) : std::nullopt;
}

/// Whether `body` first writes all that it goes on to read.
bool fills_before_reading(const Stmt& body, const Buffer& buffer, const Analyzer& facts) {
  const std::vector<Stmt> stmts = statements_of(body);
  const auto producer = std::ranges::find_if(stmts, [&](const Stmt& s) { return touches(s, buffer); });
  if (producer == stmts.end()) return false;
  // In ways that an access does not show.
  const bool is_conditional = any_stmt(
      *producer, [](const Stmt& s) { return (s.as<Block>() && s.as<Block>()->init) || s.as<While>(); });
  const std::vector<Access> first = collect_accesses(*producer, facts, {buffer});
  const auto box = first.size() == 1 && first[0].is_write && !is_conditional ? box_filled_by(first[0], facts)
                                                                             : std::nullopt;
  return box && std::ranges::all_of(collect_accesses(body, facts, {buffer}), [&](const Access& access) {
           for (size_t d = 0; d < box->size() && !access.is_write; ++d) {
             if (!access.facts.can_prove((*box)[d].first <= access.indices[d] &&
                                         access.indices[d] <= (*box)[d].last))
               return false;
           }
           return true;
         });
}

/// Whether each iteration may have its own copy of memory of this rank.
bool may_be_private(LoopMode mode, ScopeRank rank) {
  if (mode == LoopMode::Vectorized) return false;
  return rank == ScopeRank::Local || !is_bound(mode) || (rank == ScopeRank::Shared && is_block_axis(mode));
}

/// `stmt`, which holds all uses of `buffer`, with its allocation inside a loop; or null. `is_fresh` says that
/// the buffer holds nothing of value when `stmt` begins.
Stmt sink(const Stmt& stmt, const Buffer& buffer, const Analyzer& facts, bool is_fresh) {
  Stmt user;
  int users = 0;
  const auto look = [&](const Stmt& part) {
    if (users > 1 || !contains(free_buffers(part), buffer)) return;
    user = part;
    ++users;
  };
  for_each_child(stmt, [&](const Expr& expr) { look(Evaluate{expr}); }, look);
  if (users != 1 || user.as<Evaluate>() || stmt.as<While>() || stmt.as<Tensorized>()) return {};

  const auto* loop = stmt.as<For>();
  if (loop && !may_be_private(loop->mode, buffer->scope.rank)) return {};
  bool has_moved = false;
  const Stmt result =
      map_children_with_facts(stmt, facts, [&](const Stmt& child, const Analyzer& inside) -> Stmt {
        if (!child.same_as(user)) return child;
        const bool fits = loop && ((is_fresh && keeps_iterations_apart(stmt, buffer, facts)) ||
                                   fills_before_reading(child, buffer, inside));
        const Stmt deeper = sink(child, buffer, inside, loop ? fits : is_fresh);
        has_moved = deeper || fits;
        return deeper ? deeper : Allocate{{buffer}, child};
      });
  return has_moved ? result : Stmt();
}

}  // namespace

Stmt sink_allocations(const Stmt& root) {
  if (!root.as<Allocate>()) return root;
  Allocate rest{.body = sink_allocations(root.as<Allocate>()->body)};
  for (const Buffer& buffer : root.as<Allocate>()->buffers) {
    if (const Stmt moved = sink(rest.body, buffer, {}, true)) {
      rest.body = moved;
    } else {
      rest.buffers.push_back(buffer);
    }
  }
  return unless_empty(rest);
}

}  // namespace tw
