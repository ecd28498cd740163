#include <algorithm>

#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

constexpr std::string_view kPhase = "pragma_phase";

bool is_shared(const Buffer& buffer) { return buffer->scope.rank == ScopeRank::Shared; }

}  // namespace

bool starts_phase(const For& loop) { return find_annotation(loop.annotations, kPhase) != nullptr; }

Stmt overlay_shared_memory(const Stmt& kernel) {
  if (kernel.as<For>() && is_bound(kernel.as<For>()->mode))
    return map_children(kernel, &overlay_shared_memory);
  std::vector<Buffer> buffers;
  const std::vector<Stmt> stmts = spread(kernel, buffers);
  std::vector<std::vector<Buffer>> used;
  NodeMap<Buffer, size_t> last_use;
  for (const Stmt& stmt : stmts) {
    std::erase_if(used.emplace_back(free_buffers(stmt)), std::not_fn(is_shared));
    for (const Buffer& buffer : used.back()) last_use[buffer] = used.size() - 1;
  }

  struct Phase {
    std::vector<Buffer> buffers;
    std::vector<Stmt> stmts;
  };
  std::vector<Phase> phases(1);
  for (size_t n = 0; n < stmts.size(); ++n) {
    const std::vector<Buffer>& held = phases.back().buffers;
    // A barrier does not order a bulk copy after what threads have written.
    if (!used[n].empty() && !held.empty() &&
        !uses_instruction(seq({stmts.begin() + static_cast<int64_t>(n), stmts.end()}),
                          Instruction::StartBulkCopy) &&
        std::ranges::all_of(held, [&](const Buffer& buffer) { return last_use[buffer] < n; }))
      phases.push_back({{}, {Barrier{}}});
    Phase& phase = phases.back();
    phase.stmts.push_back(stmts[n]);
    std::ranges::copy_if(used[n], std::back_inserter(phase.buffers),
                         [&](const Buffer& buffer) { return !contains(phase.buffers, buffer); });
  }
  if (phases.size() == 1) return kernel;

  std::vector<Stmt> all;
  for (const Phase& phase : phases)
    all.push_back(with_pragmas({{std::string(kPhase), {make_bool(true)}}},
                               unless_empty({phase.buffers, seq(phase.stmts)})));
  std::erase_if(buffers, is_shared);
  return unless_empty({buffers, seq(all)});
}

}  // namespace tw
