#include <sstream>

#include "graph/compound.h"
#include "support/text.h"

namespace tw {
namespace {

std::string print_compound(ValueId value, const Binding& binding, std::string arguments) {
  if (const auto* branch = step_of<Branch>(binding)) append_item(arguments, to_string(branch->condition));
  if (const auto* loop = step_of<Loop>(binding))
    append_item(arguments, fmt::format("{} < {}, carried={}", loop->iteration, loop->count, loop->carried));
  std::string defined = fmt::format("v{}", value);
  for (const Var& symbol : binding.compound->symbols) append_item(defined, symbol.name());
  std::string text = fmt::format("{} = {}({})\n", defined, binding.op, arguments);
  for (const Graph& body : binding.compound->bodies) {
    std::istringstream lines(to_string(body));
    for (std::string line; std::getline(lines, line);) text += "  " + line + "\n";
  }
  return text;
}

}  // namespace

std::string describe(const Binding& binding) {
  std::string names;
  for (const std::string& name : binding.nodes) append_item(names, "'" + name + "'");
  return names.empty() ? binding.op : (binding.nodes.size() == 1 ? "node " : "nodes ") + names;
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const auto& [symbol, value] : graph.symbols.derived()) text += fmt::format("{} = {}\n", symbol, value);
  for (const Requirement& requirement : graph.symbols.requirements()) {
    text += fmt::format("assert {}\n", requirement.condition);
  }
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Binding& binding = graph[value];
    std::string arguments;
    if (const Expr scalar = binding.scalar()) arguments = to_string(scalar);
    for (ValueId input : binding.inputs) append_item(arguments, fmt::format("v{}", input));
    for (const auto& [name, attribute] : binding.attributes) {
      append_item(arguments, name + "=" + to_string(attribute));
    }
    if (binding.compound) {
      text += print_compound(value, binding, arguments);
      continue;
    }
    if (!binding.layout.is_identity()) append_item(arguments, "layout=" + to_string(binding.layout));
    text +=
        fmt::format("v{}: {}{} = {}({})\n", value, binding.dtype(), binding.shape(), binding.op, arguments);
  }
  std::string outputs;
  for (const Port& output : graph.outputs) append_item(outputs, fmt::format("v{}", output.value));
  return text + "return " + outputs + "\n";
}

}  // namespace tw
