#include "autoschedule/strips.h"
#include "graph/pattern.h"
#include "optimize/compile_kernels.h"
#include "optimize/compose.h"
#include "optimize/passes.h"

namespace tw {
namespace {

/// Whether the rules would keep what `first` gives as it is kept now, were it a stage of `second`. Images in
/// planes would have too many short runs in a strip, and Winograd's method has strips of its own.
bool can_chain(const Binding& first, const Binding& second, const Target& target) {
  if (first.result.definition()->program || second.result.definition()->program) return false;
  if (first.pattern != Pattern::Window)
    return second.pattern != Pattern::Window && first.layout.is_identity() && second.layout.is_identity();
  return channel_groups(first).stride != 0 && !second.layout.is_identity() &&
         first.result.rank() == second.result.rank() &&
         equal(first.layout, usual_blocks(target, first.result));
}

}  // namespace

Graph chain_kernels(Graph graph, const Target& target) {
  const std::vector<int64_t> uses = count_uses(graph);
  std::vector<bool> is_chain(graph.size());
  for (ValueId value = 0; value < graph.size(); ++value) {
    if (!is_anchor(graph[value].pattern) || graph[value].inputs.empty()) continue;
    const ValueId source = graph[value].inputs[0];
    const Binding& first = graph[source];
    if (first.pattern < Pattern::Contraction || uses[source] != 1 || is_chain[source] ||
        !repays_strips(least_bytes(first.result), 0, target) || !can_chain(first, graph[value], target))
      continue;
    Binding chain = compose(graph, {source, value});
    chain.layout = graph[value].layout;
    const KernelSource kernel = source_of(graph, chain);
    if (!runs_in_strips(kernel.func, target, kernel.storage)) continue;
    graph.bindings[value] = std::move(chain);
    is_chain[value] = true;
  }
  return remove_dead_code(std::move(graph));
}

}  // namespace tw
