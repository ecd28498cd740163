// Starting a schedule, and looking things up in it.
#include "schedule/schedule.h"

#include <algorithm>

#include "arith/empty_reductions.h"
#include "ir/verify.h"
#include "schedule/edit.h"

namespace tw {
namespace {

/// Gives the blocks names, and the loops variables, that no other has, and notes the loops that came with a
/// mode.
Stmt make_distinct(const Stmt& stmt, ScheduleState& state, NodeSet<Var>& loops) {
  Stmt result = stmt;
  if (const auto* found = stmt.as<For>()) {
    For loop = *found;
    if (!loops.insert(loop.var).second) {
      loop.var = Var::from(Expr(*found->var.as<Variable>()));
      loop.body = substitute(loop.body, {{found->var, loop.var}});
      result = loop;
    }
    if (loop.mode != LoopMode::Serial && loop.mode != LoopMode::Unrolled) state.trust(result);
  } else if (const auto* named = stmt.as<Block>()) {
    Block block = *named;
    for (int number = 1; !state.coverage.emplace(block.name, Coverage::Unknown).second; ++number) {
      block.name = fmt::format("{}_{}", named->name, number);
    }
    if (block.name != named->name) result = block;
  }
  return map_children(result, [&](const Stmt& child) { return make_distinct(child, state, loops); });
}

void collect_outermost(const Stmt& stmt, std::vector<BlockName>& names) {
  if (const auto* block = stmt.as<Block>()) return names.push_back(block->name);
  if (!stmt.as<Tensorized>())
    for_each_child(stmt, [&](const Stmt& child) { collect_outermost(child, names); });
}

std::vector<BlockName> outermost_blocks(const Stmt& stmt) {
  std::vector<BlockName> names;
  collect_outermost(stmt, names);
  return names;
}

bool feeds(const Stmt& writer, const Stmt& reader) {
  const std::vector<Buffer> read = buffers_read(reader);
  return std::ranges::any_of(buffers_written(writer),
                             [&](const Buffer& buffer) { return contains(read, buffer); });
}

/// The blocks in the same wrapper as `name`, or like it in none, that stand before it, or after.
std::vector<BlockName> siblings(const Schedule& sch, const BlockName& name, bool before) {
  const std::vector<Site> sites = sites_of(sch.func().body);
  Stmt scope = sch.func().body;
  for (const Stmt& outer : locate(sites, name).path) {
    if (outer.as<Block>() && outer.as<Block>()->name == name) break;
    if (outer.as<Block>()) scope = outer.as<Block>()->body;
  }
  const std::vector<BlockName> names = outermost_blocks(scope);
  const auto own = std::ranges::find(names, name);
  return before ? std::vector(names.begin(), own) : std::vector(own + 1, names.end());
}

}  // namespace

void ScheduleState::trust(const Stmt& loop) {
  std::vector<std::string>& names = trusted[loop.as<For>()->var];
  for (const Buffer& buffer : shared_buffers_written(loop)) names.push_back(buffer->name);
}

Schedule::Schedule(const PrimFunc& func) : state_{func}, trace_(func.scalars) {
  verify(func);
  Stmt& body = state_.func.body;
  // A wrapper has no init, nor axes that would show its reduction to be empty.
  const auto is_outer = [](const Stmt& stmt) { return holds_any(stmt.as<Block>()->body, NodeKind::Block); };
  body = to_wrappers(init_empty_reductions(body, {}, is_outer));
  if (const auto* root = body.as<Block>(); is_wrapper(body) && root->name == kRootBlock) {
    state_.func.attributes.insert(state_.func.attributes.end(), root->annotations.begin(),
                                  root->annotations.end());
    body = Stmt(root->body);
  }
  NodeSet<Var> loops;
  body = make_distinct(body, state_, loops);
  for (const Site& site : sites_of(body)) {
    if (site.block()) state_.coverage[site.block()->name] = infer_coverage(site);
  }
}

PrimFunc Schedule::result() const {
  PrimFunc func = with_intrinsics(state_);
  func.body = from_wrappers(func.body);
  return func;
}

std::vector<BlockName> Schedule::blocks() const {
  std::vector<BlockName> names;
  for (const Site& site : sites_of(func().body)) {
    if (site.block()) names.push_back(site.block()->name);
  }
  return names;
}

BlockName Schedule::find(const BlockName& block) const { return get(block).name; }

Block Schedule::get(const BlockName& block) const {
  if (block == kRootBlock && !state_.coverage.contains(block)) {
    return {.name = block, .body = func().body, .annotations = func().attributes};
  }
  const BlockName& name = state_.renamed.contains(block) ? state_.renamed.at(block) : block;
  const std::vector<Site> sites = sites_of(func().body);
  const Site& site = locate(sites, name);
  return site.block() && site.block()->name == name ? *site.block() : *site.wrapper(name).as<Block>();
}

For Schedule::get(const Var& loop) const { return locate(sites_of(func().body), loop).loop(); }

std::vector<Var> Schedule::get_loops(const BlockName& block) {
  const BlockName name = find(block);
  if (!state_.coverage.contains(name)) return {};
  const std::vector<Site> sites = sites_of(func().body);
  std::vector<Var> loops;
  for (const Stmt& outer : locate(sites, name).path) {
    if (outer.as<Block>() && outer.as<Block>()->name == name) break;
    if (outer.as<Block>()) loops.clear();
    if (outer.as<For>()) loops.push_back(outer.as<For>()->var);
  }
  if (!std::ranges::all_of(loops, [&](const Var& loop) { return trace_.knows(loop); })) {
    trace_.record(fmt::format("get_loops({})", quoted(block)), loops, true);
  }
  return loops;
}

std::vector<BlockName> Schedule::get_child_blocks(const BlockName& block) const {
  return outermost_blocks(get(block).body);
}

std::vector<BlockName> Schedule::get_child_blocks(const Var& loop) const {
  return outermost_blocks(get(loop).body);
}

std::vector<BlockName> Schedule::get_producers(const BlockName& block) const {
  const Block own = get(block);
  std::vector<BlockName> names = siblings(*this, own.name, true);
  std::erase_if(names, [&](const BlockName& other) { return !feeds(get(other), own); });
  return names;
}

std::vector<BlockName> Schedule::get_consumers(const BlockName& block) const {
  const Block own = get(block);
  std::vector<BlockName> names = siblings(*this, own.name, false);
  std::erase_if(names, [&](const BlockName& other) { return !feeds(own, get(other)); });
  return names;
}

}  // namespace tw
