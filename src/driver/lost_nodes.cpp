#include "driver/lost_nodes.h"

#include <algorithm>
#include <map>

namespace tw {
namespace {

/// Whether each binding depends on the data of an input.
std::vector<bool> find_varying(const Graph& graph) {
  std::vector<bool> varies;
  for (const Binding& binding : graph.bindings) {
    varies.push_back(binding.pattern == Pattern::Input ||
                     std::ranges::any_of(binding.inputs, [&](ValueId input) { return varies[input]; }));
  }
  return varies;
}

}  // namespace

Graph restore_lost_nodes(const Graph& source, Graph simplified) {
  // Of the bindings that stand for a node, the first of those that do the most.
  std::map<std::string, ValueId> homes;
  for (ValueId value = 0; value < simplified.size(); ++value) {
    for (const std::string& node : simplified[value].nodes) {
      ValueId& home = homes.try_emplace(node, value).first->second;
      if (simplified[value].pattern > simplified[home].pattern) home = value;
    }
  }

  const std::vector<bool> varies = find_varying(source);
  std::vector<std::optional<ValueId>> heirs(source.size());
  std::map<ValueId, std::vector<std::string>> gained;
  for (ValueId value = source.size(); value-- > 0;) {
    std::optional<ValueId>& heir = heirs[value];
    for (const std::string& node : source[value].nodes) {
      if (heir && varies[value] && homes.emplace(node, *heir).second) gained[*heir].push_back(node);
      if (homes.contains(node)) heir = homes.at(node);
    }
    for (const ValueId input : source[value].inputs) heirs[input] = heir ? heir : heirs[input];
  }
  for (const auto& [value, nodes] : gained) {
    std::vector<std::string>& own = simplified.bindings[value].nodes;
    own.insert(own.begin(), nodes.rbegin(), nodes.rend());
  }
  return simplified;
}

}  // namespace tw
