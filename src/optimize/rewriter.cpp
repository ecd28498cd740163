#include "optimize/rewriter.h"

#include <algorithm>

#include "ops/ops.h"
#include "optimize/passes.h"

namespace tw {

ValueId Rewriter::call(std::string_view op, std::vector<ValueId> inputs, Attributes attributes) {
  return graph.call(operators()[op], std::move(inputs), std::move(attributes), nodes_);
}

ValueId Rewriter::scalar(DataType dtype, double value) {
  if (!dtype.is_float()) return graph.add_elements(dtype, {}, {static_cast<int64_t>(value)});
  if (dtype == kFloat64) return graph.add_constant(dtype, {}, std::make_shared<double>(value));
  TW_ASSERT(dtype == kFloat32);
  return graph.add_constant(dtype, {}, std::make_shared<float>(value));
}

ValueId Rewriter::int32s(Shape shape, const std::vector<int32_t>& elements) {
  const std::shared_ptr<void> data = allocate_constant(std::ssize(elements) * 4);
  std::ranges::copy(elements, static_cast<int32_t*>(data.get()));
  return graph.add_constant(kInt32, std::move(shape), data);
}

ValueId Rewriter::cast(ValueId value, DataType dtype) {
  return graph[value].dtype() == dtype ? value : call("cast", {value}, {{"dtype", to_string(dtype)}});
}

ValueId Rewriter::reshape(ValueId value, Shape shape) {
  return call("reshape", {value}, {{"shape", std::move(shape)}});
}

ValueId Rewriter::slice(ValueId value, int64_t axis, const Expr& start, const Expr& end, int64_t step) {
  return call(
      "slice", {value},
      {{"axes", Shape{axis}}, {"starts", Shape{start}}, {"ends", Shape{end}}, {"steps", Shape{step}}});
}

ValueId Rewriter::packed(ValueId value, int64_t axis, bool as_shorts) {
  return call(as_shorts ? "pack_shorts" : "pack_bytes", {value}, {{"axis", Expr(axis)}});
}

ValueId Rewriter::turned(ValueId matrix) {
  const int64_t rank = graph[matrix].result.rank();
  Shape order;
  for (int64_t d = 0; d < rank; ++d) order.emplace_back(d < rank - 2 ? d : 2 * rank - 3 - d);
  return call("transpose", {matrix}, {{"order", order}});
}

Graph Rewriter::run(const Graph& source, Rule rule) {
  const std::vector<int64_t> source_uses = count_uses(source);
  std::vector<ValueId> moved(source.size());
  Rewriter rewriter;
  Graph& graph = rewriter.graph;
  graph.symbols = source.symbols;
  for (ValueId old = 0; old < source.size(); ++old) {
    Binding binding = source[old];
    for (ValueId& input : binding.inputs) input = moved[input];
    rewriter.nodes_ = binding.nodes;
    const std::optional<ValueId> replacement = rule(rewriter, binding, old);
    const int64_t uses_given_up = replacement ? std::ranges::count(binding.inputs, *replacement) : 0;
    moved[old] = replacement ? *replacement : graph.add(std::move(binding));
    rewriter.uses_.resize(graph.size());
    rewriter.uses_[moved[old]] += source_uses[old] - uses_given_up;
  }
  graph.inputs = source.inputs;
  graph.outputs = source.outputs;
  for (Port& input : graph.inputs) input.value = moved[input.value];
  for (Port& output : graph.outputs) output.value = moved[output.value];
  return remove_dead_code(std::move(graph));
}

bool is_alike_on_all_axes(const Binding& binding) {
  const auto is_plain = [](const auto& attribute) {
    return std::holds_alternative<double>(attribute.second) || attribute.first == "dtype";
  };
  return binding.pattern == Pattern::Elementwise && std::ranges::all_of(binding.attributes, is_plain);
}

void merge_nodes(std::vector<std::string>& nodes, const std::vector<std::string>& more) {
  for (const std::string& name : more) {
    if (std::ranges::find(nodes, name) == nodes.end()) nodes.push_back(name);
  }
}

}  // namespace tw
