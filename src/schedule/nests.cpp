#include "schedule/nests.h"

#include <algorithm>

namespace tw {

Stmt wrap(std::vector<For> loops, Stmt body) {
  for (size_t i = loops.size(); i-- > 0;) {
    loops[i].body = body;
    body = loops[i];
  }
  return body;
}

std::pair<Block, std::vector<Expr>> block_over(const BlockName& name, const Shape& shape) {
  Block block{name};
  std::vector<Expr> axes;
  for (const Expr& extent : shape) {
    block.axes.push_back({Var(fmt::format("v_ax{}", axes.size())), extent});
    axes.push_back(block.axes.back().var);
  }
  return {block, axes};
}

Expr is_within(const std::vector<Expr>& indices, const Shape& shape) {
  Expr inside = make_bool(true);
  for (size_t dim = 0; dim < shape.size(); ++dim)
    inside = logical_and(inside, indices[dim] >= 0 && indices[dim] < shape[dim]);
  return inside;
}

Stmt nest_over(Block block, const Region& ranges, Analyzer facts, bool keeps_unit_loops) {
  std::vector<For> loops;
  Expr inside;
  for (size_t i = 0; i < block.axes.size(); ++i) {
    BlockAxis& axis = block.axes[i];
    axis.value = ranges[i].start;
    if (keeps_unit_loops || !is_const(ranges[i].extent, 1)) {
      loops.push_back({loop_for(axis.var), ranges[i].extent});
      // The guards hold for the init of an empty reduction too, so they may not lean on its loops.
      if (axis.kind != AxisKind::Reduce) facts.bind(loops.back().var, ranges[i].extent);
      axis.value = facts.simplify(axis.value + loops.back().var);
    }
    if (axis.kind != AxisKind::Reduce)
      inside = logical_and(inside, axis.value >= 0 && axis.value < axis.extent);
  }
  block.where = all_of(conjuncts(facts.simplify(inside)));
  return wrap(std::move(loops), block);
}

Stmt Footprint::around(Block block) const {
  block.where = where;
  return wrap(loops, block);
}

Footprint footprint_of(const Edit& edit, const Site& site, size_t depth) {
  const Block& block = *site.block();
  Footprint footprint;
  VarMap copies;
  NodeSet<Var> reducing;
  for (size_t i = 0; i < site.loops.size(); ++i) {
    const For& loop = site.loop(i);
    const Role role = role_of(loop.var, block);
    if (role.reduce && (i < depth || role.spatial)) {
      edit.refuse(
          site.loops[i],
          fmt::format("`{}` is a loop of the reduction in {}, so {}", loop.var, quoted(block.name),
                      i < depth ? "no element is complete inside it" : "it may not move a spatial axis too"),
          "reorder, so that all the loops of the reduction are further in");
    }
    if (i < depth) continue;
    if (role.reduce) reducing.insert(loop.var);
    // Guards are upper bounds, so the first iteration of a loop that is left out runs if any does.
    copies[loop.var] = 0;
    if (!role.spatial) continue;
    footprint.loops.push_back({Var(loop.var.name()), substitute(loop.extent, copies), loop.mode});
    copies[loop.var] = footprint.loops.back().var;
  }

  Analyzer facts = facts_in(site.ranges(depth));
  for (const For& loop : footprint.loops) facts.bind(loop.var, loop.extent);
  for (const BlockAxis& axis : block.axes) {
    if (axis.kind == AxisKind::Spatial) footprint.values[axis.var] = substitute(axis.value, copies);
  }
  // Those of the reduction let its first term pass, and if it has none, its init runs all the same.
  std::vector<Expr> guards = conjuncts(block.where);
  std::erase_if(guards, [&](const Expr& guard) { return uses_any(guard, reducing); });
  footprint.where = all_of(conjuncts(facts.simplify(substitute(all_of(guards), copies))));
  return footprint;
}

Footprint as_box(Footprint footprint, const std::vector<Var>& axes) {
  std::vector<LoopRange> unused;
  for (For& loop : footprint.loops) {
    loop.mode = LoopMode::Serial;
    unused.push_back({loop.var, loop.extent});
  }
  Footprint box{.is_box = true};
  VarMap digits;
  Analyzer facts;
  for (const Var& axis : axes) {
    const auto run = as_dense_run(footprint.values.at(axis), unused);
    if (!run) return footprint;
    box.values[axis] = run->start;
    if (run->loops.empty()) continue;
    box.loops.push_back({loop_for(axis), run->extent});
    facts.bind(box.loops.back().var, run->extent);
    Expr rest = box.loops.back().var;
    box.values[axis] = simplify(run->start + rest);
    for (const Var& digit : run->loops) {
      const auto loop =
          std::ranges::find_if(unused, [&](const LoopRange& l) { return l.var.same_as(digit); });
      digits[digit] = rest % loop->extent;
      rest = rest / loop->extent;
      unused.erase(loop);
    }
  }
  NodeSet<Var> old_vars;
  for (const For& loop : footprint.loops) old_vars.insert(loop.var);
  const auto is_stale = [&](const Var& axis) { return uses_any(box.values[axis], old_vars); };
  if (!unused.empty() || std::ranges::any_of(axes, is_stale)) return footprint;
  box.where = all_of(conjuncts(facts.simplify(substitute(footprint.where, digits))));
  return box;
}

}  // namespace tw
