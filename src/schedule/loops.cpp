// split, fuse, reorder and add_unit_loop.
#include <algorithm>

#include "arith/dependence.h"
#include "arith/empty_reductions.h"
#include "schedule/edit.h"

namespace tw {
namespace {

Var variable_like(const Var& model, std::string name) {
  return Var::from(Expr(Variable{std::move(name), kIndex, false, model.as<Variable>()->declared_bits}));
}

Var wrap_in_unit_loop(Edit& edit, const Stmt& stmt) {
  Var unit("u");
  edit.replace(stmt, For{unit, 1, LoopMode::Serial, stmt});
  edit.commit({unit});
  return unit;
}

/// Simplifies the bindings and the guards of `block`, which stands in `loops`.
Block tidied(Block block, const std::vector<LoopRange>& loops) {
  const Analyzer facts = facts_in(loops);
  // The init of an empty reduction runs without the loops of that. So the rest may not lean on them, and it
  // must stay plain which they are, and which guards are theirs.
  NodeSet<Var> reducing;
  NodeSet<Var> doubtful;
  std::vector<LoopRange> others;
  const bool is_at_risk = may_be_empty(block);
  for (const LoopRange& loop : loops) {
    const Role role = is_at_risk ? role_of(loop.var, block) : Role();
    if (role.reduce) reducing.insert(loop.var);
    if (role.reduce && !can_prove(loop.extent > 0)) doubtful.insert(loop.var);
    if (!role.reduce || role.spatial) others.push_back(loop);
  }
  const Analyzer outside = reducing.empty() ? facts : facts_in(others);

  std::vector<Expr> guards = conjuncts(block.where);
  for (Expr& guard : guards) {
    const bool is_theirs = uses_any(guard, reducing);
    const Expr simpler = (is_theirs ? facts : outside).simplify(guard);
    const auto stays_theirs = [&](const Expr& part) { return uses_any(part, reducing); };
    if (!is_theirs || std::ranges::all_of(conjuncts(simpler), stays_theirs)) guard = simpler;
  }
  for (BlockAxis& axis : block.axes) {
    const Expr simpler = (uses_any(axis.value, reducing) ? facts : outside).simplify(axis.value);
    const auto is_lost = [&](const Var& var) {
      return !uses(simpler, var) &&
             (doubtful.contains(var) || (reducing.contains(var) && uses(all_of(guards), var)));
    };
    if (std::ranges::none_of(variables_in(axis.value), is_lost)) axis.value = simpler;
  }
  block.where = all_of(conjuncts(all_of(guards)));
  return block;
}

/// Replaces loop variables, tidies the bindings that used them, and runs `stmt`, which stands in `loops`,
/// only where `guard` holds.
Stmt rebind(const Stmt& stmt, const VarMap& values, const Expr& guard, std::vector<LoopRange> loops) {
  const auto* loop = stmt.as<For>();
  const auto* block = stmt.as<Block>();
  if (loop && !(guard && reads_memory(loop->extent))) {
    For moved = *loop;
    moved.extent = substitute(loop->extent, values);
    loops.push_back({loop->var, moved.extent});
    moved.body = rebind(loop->body, values, guard, std::move(loops));
    return moved;
  }
  if (stmt.as<Seq>() || stmt.as<Allocate>() || is_wrapper(stmt)) {
    return map_children(stmt, [&](const Stmt& child) { return rebind(child, values, guard, loops); });
  }
  if (block && !(guard && block->where && reads_memory(block->where))) {
    Block moved = *substitute(stmt, values).as<Block>();
    moved.where = logical_and(moved.where, guard);
    return tidied(std::move(moved), loops);
  }
  return guard ? Stmt(If{guard, substitute(stmt, values)}) : substitute(stmt, values);
}

void require_steady_extent(const Edit& edit, const For& loop, const Stmt& nest) {
  const std::vector<Buffer> written = buffers_written(nest);
  for (const Buffer& buffer : buffers_read(For{loop.var, loop.extent})) {
    if (!contains(written, buffer)) continue;
    edit.refuse(nest,
                fmt::format("the extent of `{}` reads {}, which the loops write", loop.var, buffer->name));
  }
}

/// Whether all that touches `buffer` inside `nest` is one reduction, which the loops `vars` may visit in any
/// order.
bool is_free_reduction(const Edit& edit, const Stmt& nest, const Buffer& buffer,
                       const std::vector<Var>& vars) {
  std::vector<Site> users = sites_of(nest);
  std::erase_if(users, [&](const Site& site) { return !site.touches(buffer); });
  const auto production = users.size() == 1 ? as_production(users[0]) : std::nullopt;
  if (!production || !production->is_order_free()) return false;
  const Block& block = *users[0].block();
  if (block.where && reads_memory(block.where)) return false;
  // The init must stay first, as it does if each reduce axis starts at 0 along with loops of its own.
  if (block.init && edit.coverage_of(users[0]) == Coverage::Unknown) return false;
  const std::vector<Var> named = free_variables(seq({block.init, block.body}));
  return std::ranges::none_of(vars, [&](const Var& var) {
    const Role role = role_of(var, block);
    return (role.spatial && role.reduce) || contains(named, var);
  });
}

/// Two instances keep their order if the loops in which they may differ keep theirs.
void require_order_kept(const Edit& edit, const LoopSite& outermost, const std::vector<Var>& before,
                        const std::vector<Var>& after) {
  const Stmt& nest = outermost.stmt();
  if (has_effects(nest)) {
    edit.refuse(nest, "the loops call a function whose effects may depend on the order",
                "if it has none, use call_pure_extern");
  }
  std::vector<Buffer> buffers = shared_buffers_written(nest);
  std::erase_if(buffers, [&](const Buffer& buffer) { return is_free_reduction(edit, nest, buffer, before); });
  const auto accesses = collect_accesses(nest, facts_in(outermost.site.ranges(outermost.depth)), buffers);
  for (const Access& write : accesses) {
    if (!write.is_write) continue;
    for (const Access& other : accesses) {
      const std::vector<Var> open = may_differ(write, other, before);
      std::vector<Var> reordered = after;
      std::erase_if(reordered, [&](const Var& var) { return !contains(open, var); });
      const auto [old_first, new_first] = std::ranges::mismatch(open, reordered, ByIdentity());
      if (old_first == open.end()) continue;
      edit.refuse(
          nest,
          fmt::format(
              "cannot prove that swapping `{}` and `{}` keeps the write of {}{} in order with the {} of {}{}",
              *old_first, *new_first, write.buffer->name, write.indices, other.is_write ? "write" : "read",
              other.buffer->name, other.indices));
    }
  }
}

}  // namespace

std::vector<Var> Schedule::split(const Var& loop, std::vector<Expr> factors, std::vector<Var> parts) {
  Edit edit(*this, fmt::format("split({}, factors=[{}])", trace_.name_of(loop), trace_.text_of(factors)));
  const LoopSite found = edit.find(loop);
  const Expr& extent = found.loop().extent;
  edit.require_plain(found.stmt());
  require_steady_extent(edit, found.loop(), found.stmt());
  std::vector<LoopRange> around = found.site.ranges(found.depth);
  const Analyzer facts = facts_in(around);

  Expr product = 1;
  Expr* inferred = nullptr;
  for (Expr& factor : factors) {
    if (!factor && inferred) edit.refuse(found.stmt(), "only one factor may be left to infer");
    if (factor && (factor.dtype() != kIndex || reads_memory(factor) || !facts.can_prove(factor > 0))) {
      edit.refuse(found.stmt(), fmt::format("a factor must be a positive index, got {}", factor));
    }
    if (factor) product = product * factor;
    if (!factor) inferred = &factor;
  }
  if (inferred) *inferred = facts.simplify(ceil_div(extent, product));
  if (factors.empty() || (!inferred && !facts.can_prove(product >= extent))) {
    edit.refuse(found.stmt(),
                fmt::format("the factors cover {} iterations, but the loop has {}", product, extent));
  }

  while (parts.size() < factors.size())
    parts.push_back(variable_like(loop, fmt::format("{}_{}", loop.name(), parts.size())));
  for (size_t i = 0; i < parts.size(); ++i) around.push_back({parts[i], factors[i]});
  const Expr value = flat_index(factors, {parts.begin(), parts.end()});
  const bool fits =
      facts.can_prove(element_count(factors) <= extent) || facts_in(around).can_prove(value < extent);
  const Expr guard = fits ? Expr() : value < extent;
  Stmt nest = rebind(found.loop().body, {{loop, value}}, guard, around);
  for (size_t i = parts.size(); i-- > 0;) nest = For{parts[i], factors[i], LoopMode::Serial, nest};
  edit.replace(found.stmt(), nest);
  edit.commit(parts, true);
  return parts;
}

Var Schedule::fuse(const std::vector<Var>& loops, Var fused) {
  Edit edit(*this, fmt::format("fuse({})", trace_.name_of(loops)));
  if (loops.empty()) edit.refuse({}, "needs at least one loop");
  const LoopSite outermost = edit.find(loops.front());
  std::vector<LoopRange> around = outermost.site.ranges(outermost.depth);
  const Analyzer facts = facts_in(around);

  const NodeSet<Var> vars(loops.begin(), loops.end());
  Shape extents;
  std::string name;
  Stmt body = outermost.stmt();
  for (const Var& var : loops) {
    const Stmt current = body;
    const auto* loop = current.as<For>();
    if (!loop || !loop->var.same_as(var)) {
      edit.refuse(outermost.stmt(), fmt::format("`{}` must be all that is in the loop before it", var));
    }
    edit.require_plain(current);
    require_steady_extent(edit, *loop, outermost.stmt());
    if (uses_any(loop->extent, vars) || (!extents.empty() && reads_memory(loop->extent))) {
      edit.refuse(outermost.stmt(),
                  fmt::format("the extent of `{}` depends on the loops outside it, or on memory", var));
    }
    extents.push_back(facts.simplify(max(loop->extent, 0)));
    name += var.name() + "_";
    body = loop->body;
  }

  if (!fused) fused = variable_like(loops[0], name + "fused");
  const Expr total = facts.simplify(element_count(extents));
  VarMap values;
  Expr rest = fused;
  for (size_t i = loops.size(); i-- > 0; rest = rest / extents[i])
    values[loops[i]] = i == 0 ? rest : rest % extents[i];
  around.push_back({fused, total});
  edit.replace(outermost.stmt(), For{fused, total, LoopMode::Serial, rebind(body, values, {}, around)});
  edit.commit({fused});
  return fused;
}

void Schedule::reorder(const std::vector<Var>& loops) {
  Edit edit(*this, fmt::format("reorder({})", trace_.name_of(loops)));
  if (NodeSet<Var>(loops.begin(), loops.end()).size() != loops.size())
    edit.refuse({}, "a loop is named twice");
  if (loops.size() < 2) return;
  const auto by_depth = [&](const Var& var) { return edit.find(var).depth; };
  const LoopSite outermost = edit.find(*std::ranges::min_element(loops, {}, by_depth));

  std::vector<Var> before;
  std::vector<Var> after;
  Stmt body = outermost.stmt();
  for (size_t placed = 0; placed < loops.size(); body = body.as<For>()->body) {
    const auto* loop = body.as<For>();
    if (!loop)
      edit.refuse(outermost.stmt(), "the loops must be in one nest, with nothing but loops between them");
    before.push_back(loop->var);
    after.push_back(contains(loops, loop->var) ? loops[placed++] : loop->var);
  }
  if (std::ranges::equal(before, after, ByIdentity())) return;
  require_order_kept(edit, outermost, before, after);

  NodeSet<Var> inner;
  for (size_t i = after.size(); i-- > 0;) {
    For loop = edit.find(after[i]).loop();
    const bool has_moved = !after[i].same_as(before[i]);
    if (uses_any(loop.extent, inner) || (has_moved && reads_memory(loop.extent))) {
      edit.refuse(
          outermost.stmt(),
          fmt::format("the extent of `{}` depends on a loop that it would leave, or on memory", loop.var));
    }
    require_steady_extent(edit, loop, outermost.stmt());
    inner.insert(loop.var);
    loop.body = body;
    body = loop;
  }
  edit.replace(outermost.stmt(), body);
  edit.commit();
}

Var Schedule::add_unit_loop(const BlockName& block) {
  Edit edit(*this, fmt::format("add_unit_loop({})", quoted(block)));
  return wrap_in_unit_loop(edit, edit.find_statement(block));
}

Var Schedule::add_unit_loop(const Var& loop) {
  Edit edit(*this, fmt::format("add_unit_loop({})", trace_.name_of(loop)));
  return wrap_in_unit_loop(edit, edit.find(loop).stmt());
}

}  // namespace tw
