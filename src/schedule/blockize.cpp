// blockize, and the way between outer blocks and wrappers.
#include "arith/empty_reductions.h"
#include "schedule/edit.h"

namespace tw {
namespace {

/// Gives a wrapper around one block an axis for each of that block's whose value is a tile's number times its
/// size, plus a place in the tile. `facts` hold outside the wrapper.
Stmt with_axes(const Stmt& stmt, const Analyzer& facts) {
  const std::vector<Site> sites = sites_of(stmt);
  if (sites.size() != 1 || !sites[0].block() || !sites[0].wrapper().same_as(stmt)) return stmt;
  const std::vector<LoopRange> loops = sites[0].ranges(sites[0].loops.size());
  Block outer = *stmt.as<Block>();
  Block inner = *sites[0].block();
  for (BlockAxis& axis : inner.axes) {
    const auto run = as_dense_run(axis.value, loops);
    // A load must stay under the guard of the block, and after the writes before it.
    if (!run || reads_memory(run->start) ||
        !facts.can_prove(run->extent > 0 && run->start % run->extent == 0))
      continue;
    const BlockAxis tile{Var(axis.var.name() + "_o"), facts.simplify(ceil_div(axis.extent, run->extent)),
                         axis.kind, facts.simplify(run->start / run->extent)};
    if (!facts.can_prove(tile.value >= 0 && tile.value < tile.extent)) continue;
    if (may_be_empty(inner) && variables_in(tile.value).size() < variables_in(run->start).size()) continue;
    outer.axes.push_back(tile);
    axis.value = simplify(tile.var * run->extent + axis.value - run->start);
  }
  outer.body = rewrite_bottom_up(outer.body,
                                 [&](const Stmt& s) { return s.same_as(sites[0].stmt) ? Stmt(inner) : s; });
  return outer;
}

Stmt restore(const Stmt& stmt, const Analyzer& facts) {
  if (stmt.as<Block>() && !is_wrapper(stmt)) return stmt;
  const auto* loop = stmt.as<For>();
  const Stmt result = map_children(stmt, [&](const Stmt& child) {
    return restore(child, loop ? facts.with(loop->var, loop->extent) : facts);
  });
  return stmt.as<Block>() ? with_axes(result, facts) : result;
}

}  // namespace

Stmt to_wrappers(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    const auto* block = stmt.as<Block>();
    if (!block || is_wrapper(stmt)) return stmt;
    Block wrapper{.name = block->name, .body = block->body, .annotations = block->annotations};
    if (!is_wrapper(wrapper)) return stmt;
    VarMap values;
    for (const BlockAxis& axis : block->axes) {
      if (reads_memory(axis.value)) return stmt;
      values[axis.var] = axis.value;
    }
    wrapper.body = substitute(init_and_body(*block), values);
    return block->where ? Stmt(If{block->where, wrapper}) : wrapper;
  });
}

Stmt from_wrappers(const Stmt& root) { return restore(root, {}); }

BlockName Edit::wrap_loop(const LoopSite& found) {
  if (!found.site.block()) refuse(found.stmt(), "the loop must start with a block");
  BlockName name = add_block(found.site.block()->name + "_o", Coverage::Unknown);
  replace(found.stmt(), Block{.name = name, .body = found.stmt()});
  return name;
}

BlockName Schedule::blockize(const Var& loop) {
  Edit edit(*this, fmt::format("blockize({})", trace_.name_of(loop)));
  BlockName name = edit.wrap_loop(edit.find(loop));
  edit.commit();
  return name;
}

}  // namespace tw
