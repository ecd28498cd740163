// Rebuilds a graph one binding at a time.
#pragma once

#include "graph/graph.h"
#include "optimize/known_values.h"

namespace tw {

/// The new graph, as far as it has been built.
class Rewriter {
 public:
  Graph graph;

  const Binding& operator[](ValueId value) const { return graph[value]; }

  /// Applies a standard operator on behalf of the same nodes as the binding that is being rewritten.
  ValueId call(std::string_view op, std::vector<ValueId> inputs, Attributes attributes = {});
  /// A constant with no axes: an integer, a float32 or a float64.
  ValueId scalar(DataType dtype, double value);
  ValueId int32s(Shape shape, const std::vector<int32_t>& elements);
  ValueId cast(ValueId value, DataType dtype);
  ValueId reshape(ValueId value, Shape shape);
  ValueId slice(ValueId value, int64_t axis, const Expr& start, const Expr& end, int64_t step = 1);
  /// In words of 32 bits along `axis`: four bytes in each, or with `as_shorts`, two numbers.
  ValueId packed(ValueId value, int64_t axis, bool as_shorts = false);
  /// With its last two axes swapped.
  ValueId turned(ValueId matrix);
  /// Whether the binding that is being rewritten is the only use of `value`.
  bool is_sole_use(ValueId value) const { return value >= uses_.size() || uses_[value] <= 1; }

  /// The rule sees each binding in order, with its inputs already in the new graph, and its old position. It
  /// returns the value that replaces the binding, or nothing to have it added as the rule left it.
  using Rule = FunctionRef<std::optional<ValueId>(Rewriter&, Binding&, ValueId)>;
  static Graph run(const Graph& source, Rule rule);

 private:
  std::vector<int64_t> uses_;
  std::vector<std::string> nodes_;
};

/// Whether an operator is elementwise, and its formula sees neither positions nor an axis or a shape.
bool is_alike_on_all_axes(const Binding& binding);

/// Appends the names that `nodes` does not hold yet.
void merge_nodes(std::vector<std::string>& nodes, const std::vector<std::string>& more);

}  // namespace tw
