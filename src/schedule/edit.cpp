#include "schedule/edit.h"

#include <algorithm>

#include "arith/dependence.h"
#include "ir/verify.h"

namespace tw {
namespace {

constexpr size_t kLinesShown = 16;

std::string excerpt(const Stmt& place) {
  const std::string text = place ? to_string(place) : "";
  std::string shown;
  size_t start = 0;
  for (size_t line = 0; line < kLinesShown && start < text.size(); ++line) {
    const size_t end = std::min(text.find('\n', start), text.size());
    shown += "\n    " + text.substr(start, end - start);
    start = end + 1;
  }
  return start < text.size() ? shown + "\n    ..." : shown;
}

Stmt replace_in(const Stmt& root, const Stmt& old, const Stmt& replacement) {
  if (root.same_as(old)) return replacement;
  if (root.as<Block>() && !root.as<Block>()->axes.empty()) return root;
  return map_children(root, [&](const Stmt& child) { return replace_in(child, old, replacement); });
}

Stmt with_allocation(const Stmt& body, const Buffer& buffer) {
  Allocate allocation = body.as<Allocate>() ? *body.as<Allocate>() : Allocate{{}, body};
  allocation.buffers.push_back(buffer);
  return allocation;
}

Stmt without_leftovers(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    if (const auto* loop = stmt.as<For>()) return loop->body ? stmt : Stmt();
    if (const auto* block = stmt.as<Block>()) return block->body || block->init ? stmt : Stmt();
    const auto* allocation = stmt.as<Allocate>();
    if (!allocation) return stmt;
    const std::vector<Buffer> used = free_buffers(allocation->body);
    Allocate kept = *allocation;
    std::erase_if(kept.buffers, [&](const Buffer& buffer) { return !contains(used, buffer); });
    return unless_empty(kept);
  });
}

/// Whether, in one iteration of the `depth` loops around both, `writer` may write what `reader` reads of
/// `buffer`.
bool may_feed(const Site& writer, const Site& reader, const Buffer& buffer, size_t depth) {
  if (depth == 0) return true;
  const auto accesses =
      collect_accesses(reader.loop(depth - 1).body, facts_in(reader.ranges(depth)), {buffer});
  return std::ranges::any_of(accesses, [&](const Access& write) {
    if (!write.is_write || (writer.block() && write.block != writer.block())) return false;
    return std::ranges::any_of(
        accesses, [&](const Access& read) { return !read.is_write && may_overlap(write, read); });
  });
}

}  // namespace

std::string to_string(const Refusal& refusal) {
  return refusal.reason + excerpt(refusal.place) + (refusal.hint.empty() ? "" : "\nhint: " + refusal.hint);
}

Edit::Edit(Schedule& schedule, std::string call)
    : ScheduleState(schedule.state_),
      sites(sites_of(func.body)),
      schedule_(schedule),
      call_(std::move(call)) {}

Stmt Edit::find_statement(const BlockName& block) const {
  const BlockName& name = renamed.contains(block) ? renamed.at(block) : block;
  const Site& site = locate(sites, name, call_ + ": ");
  return site.block() && site.block()->name == name ? site.stmt : site.wrapper(name);
}

const Site& Edit::find(const BlockName& block) const {
  const Stmt stmt = find_statement(block);
  const Site& site = locate(sites, stmt.as<Block>()->name);
  if (!site.block() || sites_of(stmt).size() > 1) refuse(stmt, "the block must hold one block, or none");
  return site;
}

const Site& Edit::find_unwrapped(const BlockName& block) const {
  const Stmt stmt = find_statement(block);
  if (is_wrapper(stmt))
    refuse(stmt, "the block has blocks inside", "move a block before you blockize its loops");
  return find(block);
}

Coverage Edit::coverage_of(const Site& site) const {
  return site.block() ? coverage.at(site.block()->name) : Coverage::Unknown;
}

Production Edit::production(const Site& site) const {
  if (has_effects(site.stmt)) {
    refuse(site.stmt, "the block calls a function that may have effects",
           "if it has none, use call_pure_extern");
  }
  const auto found = as_production(site);
  if (!found)
    refuse(site.stmt,
           "the block must compute, or reduce into, one element for each point of its spatial axes");
  for (const Buffer& buffer : found->results) {
    for (const Site& other : sites) {
      if (other.order == site.order || !contains(other.writes, buffer)) continue;
      const bool is_decomposed = coverage_of(other) == Coverage::Init || coverage_of(site) == Coverage::Init;
      refuse(other.stmt, fmt::format("{} is also written here", buffer->name),
             is_decomposed ? "use decompose_reduction last" : "");
    }
  }
  if (found->reduces && !site.block()->init)
    refuse(site.stmt, "the reduction has no init, so it builds on earlier values");
  if (coverage_of(site) == Coverage::Unknown) {
    refuse(site.statement_at(0), "cannot prove that the loops visit each point of the block's domain once");
  }
  return *found;
}

Production Edit::lone_production(const Site& site) const {
  const Stmt& nest = site.statement_at(0);
  if (!site.block() || sites_of(nest).size() > 1)
    refuse(nest, "the nest must hold one block and nothing else");
  Production found = production(site);
  if (coverage_of(site) != Coverage::Exact) refuse(nest, "the block must run over its whole domain");
  return found;
}

std::vector<Expr> Edit::values_of(const Site& site, const Production& production) const {
  if (production.reduces) refuse(site.stmt, "a reduction has no value that could stand in an expression");
  std::vector<Expr> values;
  for (const Stmt& stmt : statements_of(site.block()->body)) {
    const auto* store = stmt.as<Store>();
    const auto is_result = [&](const Buffer& buffer) { return contains(production.results, buffer); };
    if (!store || std::ranges::any_of(buffers_read(stmt), is_result) ||
        values.size() == production.results.size()) {
      refuse(site.stmt, "the block must be one store for each buffer that it writes");
    }
    values.push_back(store->value);
  }
  return values;
}

const Buffer& Edit::result(const Site& site, size_t position) const {
  if (position >= site.writes.size()) {
    refuse(site.stmt, fmt::format("the block writes {} buffers, so there is no number {}", site.writes.size(),
                                  position));
  }
  return site.writes[position];
}

void Edit::require_plain(const Stmt& loop) const {
  const For& node = *loop.as<For>();
  if (node.mode != LoopMode::Serial) refuse(loop, fmt::format("`{}` is not a serial loop", node.var));
  if (!node.annotations.empty()) refuse(loop, fmt::format("`{}` has annotations", node.var), "annotate last");
}

void Edit::require_no_address(const Buffer& buffer) const {
  const auto is_it = [&](const auto* node) { return node && node->buffer.same_as(buffer); };
  for (const Site& site : sites) {
    for_each_expr(site.stmt, [&](const Expr& expr) {
      if (!is_it(expr.as<Address>()) && !is_it(expr.as<Offset>())) return;
      refuse(site.stmt, fmt::format("this takes the address of {}, so its elements must stay where they are",
                                    buffer->name));
    });
  }
}

void Edit::require_inputs_final(const Site& site, const Site& first, const Site& last, size_t depth,
                                const std::vector<Buffer>& except) const {
  for (const Site& other : sites) {
    const bool is_before = other.order < first.order && other.shared_depth(first) <= depth;
    const bool is_after = other.order > last.order && other.shared_depth(last) <= depth;
    if (other.order == site.order || is_before || is_after) continue;
    for (const Buffer& input : site.reads) {
      if (contains(except, input) || !contains(other.writes, input) || !may_feed(other, site, input, depth))
        continue;
      refuse(other.stmt, fmt::format("the block reads {}, which is still being written here", input->name),
             "schedule consumers before their producers");
    }
  }
}

BlockName Edit::add_block(const std::string& hint, Coverage kind) {
  BlockName name = hint;
  for (int number = 1; !coverage.emplace(name, kind).second; ++number)
    name = fmt::format("{}_{}", hint, number);
  return name;
}

void Edit::refuse(const Stmt& place, const std::string& reason, const std::string& hint) const {
  fail(ErrorKind::Schedule, "{}: {}", call_, to_string(Refusal{place, reason, hint}));
}

void Edit::replace(const Stmt& old, const Stmt& replacement) {
  const Stmt body = replace_in(func.body, old, replacement);
  TW_ASSERT(!body.same_as(func.body) || old.same_as(replacement));
  func.body = body;
}

void Edit::allocate_in(const Var& loop, const Buffer& buffer) {
  func.body = rewrite_bottom_up(func.body, [&](const Stmt& stmt) -> Stmt {
    if (const auto* allocation = stmt.as<Allocate>(); allocation && contains(allocation->buffers, buffer)) {
      Allocate rest = *allocation;
      std::erase_if(rest.buffers, [&](const Buffer& other) { return other.same_as(buffer); });
      return rest;
    }
    return stmt;
  });
  if (!loop) func.body = with_allocation(func.body, buffer);
  func.body = rewrite_bottom_up(func.body, [&](const Stmt& stmt) -> Stmt {
    const auto* found = stmt.as<For>();
    if (!found || !found->var.same_as(loop)) return stmt;
    For with_buffer = *found;
    with_buffer.body = with_allocation(found->body, buffer);
    return with_buffer;
  });
}

void Edit::commit(const std::vector<Var>& results, bool returns_list) {
  func.body = without_leftovers(func.body);
  if (const auto refusal = check_modes(*this)) refuse(refusal->place, refusal->reason, refusal->hint);
  commit_same_accesses(results, returns_list);
}

void Edit::commit_same_accesses(const std::vector<Var>& results, bool returns_list) {
  try {
    verify(func);
    if (!intrinsics.empty()) verify(with_intrinsics(*this));
  } catch (const Refusal& refusal) {
    refuse(refusal.place, refusal.reason, refusal.hint);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Value) throw;
    refuse({}, fmt::format("the result would not be valid: {}", error.what()));
  }
  schedule_.state_ = std::move(*this);
  schedule_.trace_.record(call_, results, returns_list);
}

}  // namespace tw
