#include "optimize/compose.h"

#include <algorithm>
#include <map>

#include "ir/visit.h"
#include "optimize/rewriter.h"

namespace tw {

Binding compose(const Graph& graph, const std::vector<ValueId>& members) {
  constexpr size_t kMaxNameLength = 48;
  Binding fused;
  std::map<ValueId, Tensor> tensors;
  for (ValueId value : members) {
    const Binding& member = graph[value];
    NodeMap<Buffer, size_t> positions;
    for (size_t n = 0; n < member.parameters.size(); ++n) positions[member.parameters[n]] = n;
    const auto connect = [&](const Load& load) {
      const size_t position = positions.at(load.buffer);
      const ValueId input = member.inputs[position];
      // A contraction's factors stay loads, and so does whatever has subscripts to check.
      const bool is_factor = member.pattern >= Pattern::Contraction && position < 2;
      if (!is_factor && graph[input].scalar() && std::ranges::none_of(load.indices, reads_memory)) {
        return graph[input].scalar();
      }
      Tensor& tensor = tensors[input];
      if (!tensor) {
        const std::string name =
            fmt::format("{}{}", graph[input].is_constant() ? "w" : "x", fused.inputs.size());
        tensor = fused.parameters.emplace_back(placeholder(graph[input].shape(), graph[input].dtype(), name));
        fused.inputs.push_back(input);
      }
      return tensor(load.indices);
    };
    fused.result = tensors[value] = replace_placeholders(member.result, connect);
    fused.pattern = std::max(fused.pattern, member.pattern);
    // Views that only lead to other work are not worth a place in the name.
    const bool is_named = member.pattern > Pattern::View || value == members.back();
    if (is_named && fused.op.size() < kMaxNameLength) fused.op += (fused.op.empty() ? "" : "_") + member.op;
    merge_nodes(fused.nodes, member.nodes);
  }
  return fused;
}

}  // namespace tw
