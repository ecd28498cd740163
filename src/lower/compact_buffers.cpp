#include "arith/region.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

/// `threads` are the loops around `stmt` that are bound to a block's threads.
Stmt compact(const Stmt& stmt, const Analyzer& facts, std::vector<LoopRange> threads,
             std::optional<ScopeRank> only) {
  if (const auto* loop = stmt.as<For>(); loop && is_thread_axis(loop->mode))
    threads.push_back({loop->var, loop->extent});
  if (!stmt.as<Allocate>()) {
    return map_children_with_facts(stmt, facts, [&](const Stmt& child, const Analyzer& inside) {
      return compact(child, inside, threads, only);
    });
  }
  Allocate allocation = *stmt.as<Allocate>();
  NodeMap<Buffer, std::vector<Access>> accesses;
  for (Access& access : collect_accesses(allocation.body, facts, allocation.buffers)) {
    const ScopeRank rank = access.buffer->scope.rank;
    if (rank == ScopeRank::Shared || rank == ScopeRank::Warp)
      access.loops.insert(access.loops.begin(), threads.begin(), threads.end());
    accesses[access.buffer].push_back(std::move(access));
  }

  std::erase_if(allocation.buffers, [&](const Buffer& buffer) {
    return !accesses.contains(buffer) && !contains(free_buffers(allocation.body), buffer);
  });
  NodeMap<Buffer, std::pair<Buffer, Region>> compacted;
  for (Buffer& buffer : allocation.buffers) {
    if (!accesses.contains(buffer) || (only && only != buffer->scope.rank)) continue;
    const Region region = region_of(accesses[buffer], facts);
    BufferInfo smaller = *buffer;
    for (size_t dim = 0; dim < region.size(); ++dim) smaller.shape[dim] = region[dim].extent;
    auto& entry = compacted[buffer] = {smaller, region};
    buffer = entry.first;
  }
  allocation.body = redirect_accesses(
      compact(allocation.body, facts, threads, only), [&](Buffer& buffer, std::vector<Expr>& indices) {
        const auto found = compacted.find(buffer);
        if (found == compacted.end()) return;
        const auto& [smaller, region] = found->second;
        for (size_t dim = 0; dim < indices.size(); ++dim) {
          indices[dim] = is_const(region[dim].extent, 1) ? make_int(indices[dim].dtype(), 0)
                                                         : indices[dim] - region[dim].start;
        }
        buffer = smaller;
      });
  return unless_empty(allocation);
}

}  // namespace

Stmt compact_buffers(const Stmt& root, std::optional<ScopeRank> rank) { return compact(root, {}, {}, rank); }

}  // namespace tw
