#include "schedule/site.h"

#include <algorithm>

#include "ir/visit.h"
#include "schedule/trace.h"
#include "support/error.h"

namespace tw {
namespace {

void find_sites(const Stmt& stmt, Site around, std::vector<Site>& found) {
  around.path.push_back(stmt);
  const bool is_leaf = !stmt.as<Seq>() && !stmt.as<For>() && !stmt.as<If>() && !stmt.as<Let>() &&
                       !stmt.as<Allocate>() && !is_wrapper(stmt);
  const Stmt own = is_leaf ? stmt : map_children(stmt, [](const Stmt&) { return Stmt(); });
  for (const Buffer& buffer : buffers_read(own)) {
    if (!contains(around.reads, buffer)) around.reads.push_back(buffer);
  }
  if (is_leaf) {
    around.stmt = stmt;
    around.writes = shared_buffers_written(stmt);
    around.order = found.size();
    found.push_back(std::move(around));
    return;
  }
  if (stmt.as<For>()) around.loops.push_back(stmt);
  for_each_child(stmt, [&](const Stmt& child) { find_sites(child, around, found); });
}

}  // namespace

bool is_wrapper(const Stmt& stmt) {
  const auto* block = stmt.as<Block>();
  return block && block->axes.empty() && !block->where && !block->init &&
         holds_any(block->body, NodeKind::Block);
}

std::optional<size_t> Site::depth_of(const Var& var) const {
  for (size_t depth = 0; depth < loops.size(); ++depth) {
    if (loop(depth).var.same_as(var)) return depth;
  }
  return std::nullopt;
}

size_t Site::shared_depth(const Site& other) const {
  size_t depth = 0;
  while (depth < loops.size() && depth < other.loops.size() && loops[depth].same_as(other.loops[depth]))
    ++depth;
  return depth;
}

const Stmt& Site::statement_at(size_t depth) const {
  size_t step = 0;
  if (depth > 0) {
    while (!path[step++].same_as(loops[depth - 1])) {
    }
  }
  while (path[step].as<Seq>() || path[step].as<Allocate>()) ++step;
  return path[step];
}

std::vector<LoopRange> Site::ranges(size_t depth) const {
  std::vector<LoopRange> outer;
  for (size_t i = 0; i < depth; ++i) outer.push_back({loop(i).var, loop(i).extent});
  return outer;
}

bool Site::touches(const Buffer& buffer) const { return contains(reads, buffer) || contains(writes, buffer); }

Stmt Site::wrapper(const std::string& name) const {
  for (size_t step = path.size() - 1; step-- > 0;) {
    const auto* outer = path[step].as<Block>();
    if (outer && (name.empty() || outer->name == name)) return path[step];
  }
  return {};
}

size_t Site::depth_at(const Stmt& on_path) const {
  size_t depth = 0;
  for (size_t step = 0; !path[step].same_as(on_path); ++step) depth += path[step].as<For>() ? 1 : 0;
  return depth;
}

size_t Site::allocation_depth(const Buffer& buffer) const {
  for (const Stmt& outer : path) {
    if (outer.as<Allocate>() && contains(outer.as<Allocate>()->buffers, buffer)) return depth_at(outer);
  }
  return 0;
}

std::vector<Site> sites_of(const Stmt& body) {
  std::vector<Site> found;
  if (body) find_sites(body, {}, found);
  return found;
}

const Site& locate(const std::vector<Site>& sites, const std::string& block, const std::string& context) {
  std::vector<std::string> names;
  for (const Site& site : sites) {
    if (!block.empty() && site.wrapper(block)) return site;
    if (!site.block()) continue;
    if (site.block()->name == block) return site;
    names.push_back(site.block()->name);
  }
  std::string listed;
  for (const std::string& name : names) append_item(listed, quoted(name));
  fail(ErrorKind::Schedule, "{}there is no block {}{}; the blocks are {}", context, quoted(block),
       suggestion(block, names), listed);
}

LoopSite locate(const std::vector<Site>& sites, const Var& loop, const std::string& context) {
  for (const Site& site : sites) {
    if (const auto depth = site.depth_of(loop)) return {site, *depth};
  }
  fail(ErrorKind::Schedule,
       "{}there is no loop `{}`\nhint: split, fuse and compute_at replace the loops that they act on",
       context, loop.name());
}

Role role_of(const Var& loop, const Block& block) {
  Role role;
  for (const BlockAxis& axis : block.axes) {
    if (uses(axis.value, loop)) (axis.kind == AxisKind::Spatial ? role.spatial : role.reduce) = true;
  }
  return role;
}

std::vector<LoopRange> domain_of(const Block& block, std::optional<AxisKind> kind) {
  std::vector<LoopRange> domain;
  for (const BlockAxis& axis : block.axes) {
    if (!kind || axis.kind == kind) domain.push_back({axis.var, axis.extent});
  }
  return domain;
}

std::optional<DenseRun> as_dense_run(const Expr& value, const std::vector<LoopRange>& loops) {
  DenseRun run{value, 1, {}};
  NodeSet<Var> vars;
  for (const LoopRange& loop : loops) vars.insert(loop.var);
  for (bool found = true; found;) {
    found = false;
    for (const auto& [var, extent] : loops) {
      if (!uses(run.start, var) || uses_any(extent, vars)) continue;
      const Expr rest = simplify(run.start - var * run.extent);
      if (uses(rest, var)) continue;
      run.start = rest;
      run.extent = simplify(run.extent * extent);
      run.loops.push_back(var);
      found = true;
    }
  }
  return uses_any(run.start, vars) ? std::nullopt : std::optional(run);
}

}  // namespace tw
