#include <algorithm>
#include <cstring>

#include "graph/pattern.h"
#include "optimize/fusions.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

/// A product with a constant matrix, and what is done to its columns before they are cut into heads.
struct Projection {
  ValueId product;
  ValueId last;
  std::optional<ValueId> bias;
  std::optional<ValueId> scale;
};

class Merging {
 public:
  Merging(const Graph& graph, DerivedConstants& derived)
      : graph_(graph), derived_(derived), uses_(count_uses(graph)), user_(graph.size()) {
    for (ValueId value = 0; value < graph.size(); ++value) {
      for (ValueId input : graph[value].inputs) user_[input] = value;
    }
    std::map<ValueId, std::vector<Projection>> by_source;
    for (ValueId value = 0; value < graph.size(); ++value) {
      const auto projection = as_projection(value);
      if (!projection) continue;
      ValueId source = graph[value].inputs[0];
      while (graph[source].pattern == Pattern::Reshape) source = graph[source].inputs[0];
      std::vector<Projection>& group = by_source[source];
      if (group.empty() || are_alike(graph[group[0].product], graph[value])) group.push_back(*projection);
    }
    for (auto& [source, group] : by_source) {
      if (group.size() > 1) groups_[group[0].product] = group;
    }
  }

  bool has_work() const { return !groups_.empty(); }

  std::optional<ValueId> operator()(Rewriter& out, const Binding& binding, ValueId old) {
    if (groups_.contains(old)) merge(out, binding, groups_[old]);
    return slices_.contains(old) ? std::optional(slices_[old]) : std::nullopt;
  }

 private:
  static bool is_transposed(const Binding& product) { return integer_attribute(product, "transpose_b") != 0; }

  bool are_alike(const Binding& a, const Binding& b) const {
    return is_transposed(a) == is_transposed(b) &&
           same_shape(graph_[a.inputs[0]].shape(), graph_[b.inputs[0]].shape());
  }

  /// If `op` alone follows, with a constant for each column or for all, steps past it and gives that
  /// constant.
  std::optional<ValueId> follow(ValueId& value, std::string_view op) const {
    const Binding& next = graph_[user_[value]];
    if (uses_[value] != 1 || next.op != op || user_[value] < value ||
        !same_shape(next.shape(), graph_[value].shape()))
      return std::nullopt;
    const ValueId other = next.inputs[next.inputs[0] == value ? 1 : 0];
    const Binding& constant = graph_[other];
    if (!constant.is_constant() ||
        (constant.size() != 1 && constant.size() != const_int(constant.shape().back())))
      return std::nullopt;
    value = user_[value];
    return other;
  }

  /// Any other consumer would lose its place in the product's epilogue.
  std::optional<Projection> as_projection(ValueId value) const {
    const Binding& product = graph_[value];
    if (product.op != "matmul" || !product.dtype().is_float() ||
        integer_attribute(product, "transpose_a") != 0 || !graph_[product.inputs[1]].is_constant() ||
        graph_[product.inputs[1]].result.rank() != 2)
      return std::nullopt;
    Projection found{value, value};
    found.bias = follow(found.last, "add");
    found.scale = follow(found.last, "multiply");
    for (ValueId next = found.last; uses_[next] == 1 && user_[next] > next; next = user_[next]) {
      if (graph_[user_[next]].op == "transpose") return found;
      if (graph_[user_[next]].pattern != Pattern::Reshape) break;
    }
    return std::nullopt;
  }

  /// The matrices side by side, or if they are transposed, one below the other.
  Binding joined_weights(const std::vector<Projection>& group, int64_t columns) const {
    const Binding& first = graph_[graph_[group[0].product].inputs[1]];
    const bool is_stacked = is_transposed(graph_[group[0].product]);
    const int64_t rows = is_stacked ? 1 : *const_int(first.shape()[0]);
    const Shape shape = with(first.shape(), is_stacked ? 0 : 1, columns);
    const auto data = allocate_constant(*const_int(element_count(shape)) * first.dtype().bytes());
    auto* to = static_cast<char*>(data.get());
    for (int64_t row = 0; row < rows; ++row) {
      for (const Projection& each : group) {
        const Binding& weights = graph_[graph_[each.product].inputs[1]];
        const int64_t bytes = *weights.size() / rows * weights.dtype().bytes();
        to = std::copy_n(static_cast<const char*>(weights.data.get()) + row * bytes, bytes, to);
      }
    }
    return constant_binding(first.dtype(), shape, data);
  }

  /// Applies `op` with the constants of all the group's members, and `neutral` for those that have none.
  ValueId apply(Rewriter& out, ValueId value, const std::vector<Projection>& group, const char* op,
                std::optional<ValueId> Projection::* constant, double neutral) const {
    if (std::ranges::none_of(group, [&](const Projection& each) { return (each.*constant).has_value(); }))
      return value;
    std::vector<ValueId> parts;
    for (const Projection& each : group) {
      const ValueId own = each.*constant ? out.graph.add(graph_[*(each.*constant)])
                                         : out.cast(out.scalar(kFloat32, neutral), out[value].dtype());
      parts.push_back(out.call("expand", {out.reshape(own, {-1})},
                               {{"shape", Shape{graph_[each.product].shape().back()}}}));
    }
    return out.call(op, {value, out.call("concat", parts, {{"axis", Expr(0)}})});
  }

  void merge(Rewriter& out, const Binding& first, const std::vector<Projection>& group) {
    int64_t columns = 0;
    std::string recipe = is_transposed(first) ? "stacked" : "joined";
    std::vector<std::string> nodes;
    for (const Projection& each : group) {
      const Binding& weights = graph_[graph_[each.product].inputs[1]];
      derived_.get(weights, "nothing", [] { return std::vector<Binding>(); });  // Its address now names it.
      recipe += fmt::format(" {}{}", weights.data.get(), weights.shape());
      columns += *const_int(graph_[each.product].shape().back());
      for (ValueId value = each.product; value <= each.last; value = user_[value])
        merge_nodes(nodes, graph_[value].nodes);
    }
    const auto& weights = derived_.get(out[first.inputs[1]], recipe,
                                       [&] { return std::vector{joined_weights(group, columns)}; });
    ValueId all = out.call("matmul", {first.inputs[0], out.graph.add(weights[0])}, first.attributes);
    out.graph.bindings[all].nodes = nodes;
    all = apply(out, all, group, "add", &Projection::bias, -0.0);
    all = apply(out, all, group, "multiply", &Projection::scale, 1);
    for (Expr start = 0; const Projection& each : group) {
      const Expr end = start + graph_[each.product].shape().back();
      slices_[each.last] = out.slice(all, -1, start, end);
      start = end;
    }
  }

  const Graph& graph_;
  DerivedConstants& derived_;
  std::vector<int64_t> uses_;
  std::vector<ValueId> user_;                          ///< The last of each value, or 0.
  std::map<ValueId, std::vector<Projection>> groups_;  ///< By their first product.
  std::map<ValueId, ValueId> slices_;
};

}  // namespace

Graph merge_projections(const Graph& graph, DerivedConstants& derived) {
  Merging merge(graph, derived);
  if (!merge.has_work()) return graph;
  return Rewriter::run(
      graph, [&](Rewriter& out, Binding& binding, ValueId old) { return merge(out, binding, old); });
}

}  // namespace tw
