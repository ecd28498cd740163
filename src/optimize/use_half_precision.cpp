#include <algorithm>
#include <map>

#include "ops/ops.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

bool is_among(const std::string& op, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, op) != names.end();
}

bool is_single(const Binding& binding) { return !binding.compound && binding.dtype() == kFloat32; }
bool is_view(const Binding& binding) {
  return binding.pattern == Pattern::Reshape || binding.pattern == Pattern::View;
}
bool multiplies(const Binding& binding) {
  return is_among(binding.op, {"matmul", "einsum", "conv", "matmul_by_levels", "coarse_matmul_by_levels"});
}

/// Whether its results lie within the range of its inputs, so that they may as well be rounded before it.
bool only_moves(const Binding& binding) {
  return is_view(binding) || is_among(binding.op, {"concat", "pad", "gather", "max_pool", "average_pool"});
}

/// Which values some product needs rounded.
std::vector<bool> find_rounded(const Graph& graph) {
  std::vector<bool> is_rounded(graph.size());
  for (ValueId value = graph.size(); value-- > 0;) {
    const Binding& binding = graph[value];
    if (!is_single(binding) || !(multiplies(binding) || (is_rounded[value] && only_moves(binding)))) continue;
    for (const ValueId input : binding.inputs) is_rounded[input] = is_single(graph[input]);
  }
  return is_rounded;
}

}  // namespace

Graph use_half_precision(const Graph& source, DataType half) {
  const std::vector<bool> is_rounded = find_rounded(source);
  std::map<ValueId, ValueId> rounded;
  Graph graph =
      Rewriter::run(source, [&](Rewriter& out, Binding& binding, ValueId old) -> std::optional<ValueId> {
        if (binding.pattern == Pattern::Result || binding.inputs.empty()) return std::nullopt;
        const bool is_narrow =
            is_single(binding) && (multiplies(binding) || (is_rounded[old] && only_moves(binding)) ||
                                   (is_view(binding) && out[binding.inputs[0]].dtype() == half));
        for (size_t n = 0; n < binding.inputs.size(); ++n) {
          if (!is_single(source[source[old].inputs[n]])) continue;
          ValueId& input = binding.inputs[n];
          // Each reader widens for itself, since that then fuses into it.
          if (is_narrow && !rounded.contains(input)) rounded[input] = out.cast(input, half);
          input = is_narrow ? rounded[input] : out.cast(input, kFloat32);
        }
        if (is_rounded[old] && binding.op == "cast" && out[binding.inputs[0]].dtype() == half)
          return binding.inputs[0];
        if (is_narrow) return out.call(binding.op, binding.inputs, binding.attributes);
        return is_rounded[old] ? std::optional(out.cast(out.graph.add(binding), half)) : std::nullopt;
      });
  for (size_t n = 0; n < graph.outputs.size(); ++n) {
    ValueId& value = graph.outputs[n].value;
    if (is_single(source[source.outputs[n].value]) && !is_single(graph[value]))
      value = graph.call(operators()["cast"], {value}, {{"dtype", to_string(kFloat32)}}, graph[value].nodes);
  }
  return graph;
}

}  // namespace tw
