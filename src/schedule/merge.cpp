// merge: loops that follow each other become one.
#include <algorithm>

#include "arith/dependence.h"
#include "ir/rename.h"
#include "schedule/edit.h"

namespace tw {
namespace {

/// The buffers that one of `loops` writes and another touches.
std::vector<Buffer> passed_between(const std::vector<Stmt>& loops) {
  std::vector<Buffer> passed = shared_buffers_written(seq(loops));
  std::erase_if(passed, [&](const Buffer& buffer) {
    return std::ranges::count_if(loops,
                                 [&](const Stmt& loop) { return contains(free_buffers(loop), buffer); }) < 2;
  });
  return passed;
}

bool stand_in_a_row(const LoopSite& first, const std::vector<Stmt>& loops) {
  const auto own = std::ranges::find_if(first.site.path, [&](const Stmt& s) { return s.same_as(loops[0]); });
  return own != first.site.path.begin() && own[-1].as<Seq>() &&
         !std::ranges::search(own[-1].as<Seq>()->stmts, loops, ByIdentity()).empty();
}

}  // namespace

Var Schedule::merge(const std::vector<Var>& loops) {
  Edit edit(*this, fmt::format("merge({})", trace_.name_of(loops)));
  if (loops.size() < 2) edit.refuse({}, "needs at least two loops");
  const LoopSite first = edit.find(loops[0]);
  const std::vector<LoopRange> outer = first.site.ranges(first.depth);
  const Expr& extent = first.loop().extent;
  Var merged(loops[0].name() + "_merged");
  std::vector<Stmt> olds;
  std::vector<Stmt> bodies;
  for (const Var& var : loops) {
    const Stmt& stmt = olds.emplace_back(edit.find(var).stmt());
    const For& loop = *stmt.as<For>();
    edit.require_plain(stmt);
    if (reads_memory(loop.extent) || !facts_in(outer).can_prove(loop.extent == extent))
      edit.refuse(stmt,
                  fmt::format("`{}` has {} iterations, but `{}` has {}", var, loop.extent, loops[0], extent));
    if (has_effects(stmt))
      edit.refuse(stmt, "the loop calls a function whose effects may depend on the order");
    bodies.push_back(substitute_with_buffers(loop.body, {{var, merged}}));
  }
  if (!stand_in_a_row(first, olds))
    edit.refuse(first.stmt(), "the loops must follow each other in this order, with nothing between them");

  const Stmt result = For{merged, extent, LoopMode::Serial, seq(bodies)};
  const std::vector<Buffer> passed = passed_between(olds);
  std::vector<Buffer> unshared = shared_buffers_written(result);
  std::erase_if(unshared, [&](const Buffer& buffer) { return contains(passed, buffer); });
  if (const Dependence found = carried_dependence(result, outer, unshared);
      found.verdict != Verdict::Independent)
    edit.refuse(result, found.reason,
                "each iteration may use only what the same one of an earlier loop wrote");

  edit.replace(olds[0], result);
  for (size_t n = 1; n < olds.size(); ++n) edit.replace(olds[n], {});
  // No value passes from one iteration to another, so a temporary that nothing else sees is private to each.
  for (const Buffer& buffer : passed) {
    const auto is_outside = [&](const Site& site) {
      return site.touches(buffer) &&
             std::ranges::none_of(loops, [&](const Var& var) { return site.depth_of(var).has_value(); });
    };
    if (!edit.is_parameter(buffer) && first.site.allocation_depth(buffer) == first.depth &&
        std::ranges::none_of(edit.sites, is_outside))
      edit.allocate_in(merged, buffer);
  }
  edit.commit({merged});
  return merged;
}

}  // namespace tw
