#include <algorithm>
#include <set>

#include "graph/pattern.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

/// The sizes of all axes but the last, without those of 1.
Shape rows_of(const Shape& shape) {
  Shape rows(shape.begin(), shape.end() - (shape.empty() ? 0 : 1));
  std::erase_if(rows, [](const Expr& size) { return is_const(size, 1); });
  return rows;
}

ValueId before_reshapes(const Rewriter& out, ValueId value) {
  while (out[value].pattern == Pattern::Reshape) value = out[value].inputs[0];
  return value;
}

/// A view would fuse with the reshape, and bring the divisions back.
bool is_stored(const Rewriter& out, ValueId value) {
  return out[before_reshapes(out, value)].pattern != Pattern::View;
}

ValueId as_matrix(Rewriter& out, ValueId value) {
  if (out[value].result.rank() < 2) return value;
  const Shape shape = {element_count(rows_of(out[value].shape())), out[value].shape().back()};
  const ValueId source = before_reshapes(out, value);
  return same_shape(out[source].shape(), shape) ? source : out.reshape(source, shape);
}

bool is_product_worth_merging(const Rewriter& out, const Binding& binding) {
  const bool is_product = binding.op.ends_with("matmul_by_levels") ||
                          (binding.op == "matmul" && attribute_is(binding, "transpose_a", 0));
  if (!is_product || out[binding.inputs[1]].result.rank() != 2) return false;
  const Shape rows = rows_of(binding.shape());
  const auto is_symbolic = [](const Expr& size) { return !const_int(size); };
  return rows.size() > 1 && std::any_of(rows.begin() + 1, rows.end(), is_symbolic) &&
         is_stored(out, binding.inputs[0]);
}

class Merging {
 public:
  explicit Merging(const Graph& graph) {
    for (const Binding& binding : graph.bindings) {
      if (binding.pattern == Pattern::Reduction) reduced_.insert(binding.inputs[0]);
    }
  }

  std::optional<ValueId> operator()(Rewriter& out, const Binding& binding, ValueId old) {
    if (binding.compound) return std::nullopt;
    std::vector<ValueId> inputs = binding.inputs;
    if (is_product_worth_merging(out, binding)) {
      inputs[0] = as_matrix(out, inputs[0]);
    } else if (continues_epilogue(out, binding, old)) {
      for (ValueId& input : inputs) input = as_matrix(out, input);
    } else {
      return std::nullopt;
    }
    const ValueId matrix = out.call(binding.op, inputs, binding.attributes);
    return *merged_.insert(out.reshape(matrix, binding.shape())).first;
  }

 private:
  bool continues_epilogue(const Rewriter& out, const Binding& binding, ValueId old) const {
    const auto is_whole = [&](ValueId input) { return same_shape(out[input].shape(), binding.shape()); };
    // The square in a normalisation of a stored value belongs with the reduction after it.
    const auto leads_here = [&](ValueId input) {
      return merged_.contains(input) && is_whole(input) &&
             (!reduced_.contains(old) || out.is_sole_use(input));
    };
    const auto suits = [&](ValueId input) {
      return rows_of(out[input].shape()).empty() || (is_whole(input) && is_stored(out, input));
    };
    return is_alike_on_all_axes(binding) && std::ranges::any_of(binding.inputs, leads_here) &&
           std::ranges::all_of(binding.inputs, suits);
  }

  std::set<ValueId> reduced_;  ///< The values of the old graph that a reduction reads.
  std::set<ValueId> merged_;   ///< The reshapes that give a matrix its axes back.
};

}  // namespace

Graph merge_rows(const Graph& graph) {
  Merging merge(graph);
  return Rewriter::run(
      graph, [&](Rewriter& out, Binding& binding, ValueId old) { return merge(out, binding, old); });
}

}  // namespace tw
