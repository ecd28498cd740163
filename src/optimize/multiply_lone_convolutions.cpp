#include <algorithm>

#include "optimize/fusions.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

/// For each value, whether a window gives its operands or takes its result, directly or through operators
/// that keep an image in blocks.
std::vector<bool> find_neighbours_of_windows(const Graph& graph) {
  std::vector<bool> is_blocked(graph.size());
  std::vector<bool> is_near(graph.size());
  for (ValueId value = graph.size(); value-- > 0;) {
    if (graph[value].pattern != Pattern::Window && !(is_near[value] && keeps_layout(graph[value].pattern)))
      continue;
    for (ValueId input : graph[value].inputs) is_near[input] = true;
  }
  for (ValueId value = 0; value < graph.size(); ++value) {
    const bool reads_blocks =
        std::ranges::any_of(graph[value].inputs, [&](ValueId x) { return is_blocked[x]; });
    is_blocked[value] =
        graph[value].pattern == Pattern::Window || (reads_blocks && keeps_layout(graph[value].pattern));
    is_near[value] = is_near[value] || reads_blocks;
  }
  return is_near;
}

bool is_pointwise(const Rewriter& out, const Binding& conv, int64_t least_pixels) {
  const Shape& weights = out[conv.inputs[1]].shape();
  const Shape pixels(conv.shape().begin() + 2, conv.shape().end());
  return attribute_is(conv, "pads", 0) && const_int(weights[0]) && const_int(weights[1]) &&
         std::all_of(weights.begin() + 2, weights.end(),
                     [](const Expr& size) { return is_const(size, 1); }) &&
         const_int(element_count(pixels)) >= least_pixels;
}

/// A window of one pixel gets a kernel of its own. A slice would join the product, and be gathered there.
ValueId every_nth_pixel(Rewriter& out, const Binding& conv) {
  Attributes window = conv.attributes;
  window.erase("groups");
  window["kernel"] = Shape(conv.shape().size() - 2, 1);
  window["ceil_mode"] = Expr(0);
  return out.call("max_pool", {conv.inputs[0]}, window);
}

}  // namespace

Graph multiply_lone_convolutions(const Graph& graph, const Target& target) {
  if (target.is_gpu() || target.is_hexagon()) return graph;
  const std::vector<bool> is_near = find_neighbours_of_windows(graph);
  return Rewriter::run(graph, [&](Rewriter& out, const Binding& conv, ValueId old) -> std::optional<ValueId> {
    if (conv.op != "conv" || is_near[old] || conv.dtype() != kFloat32 ||
        !is_pointwise(out, conv, 4 * target.lanes(kFloat32)))
      return std::nullopt;
    const Shape& shape = conv.shape();
    const int64_t groups = integer_attribute(conv, "groups");
    const Expr inputs = out[conv.inputs[1]].shape()[1];
    const Expr pixels = element_count({shape.begin() + 2, shape.end()});
    ValueId image = conv.inputs[0];
    if (!attribute_is(conv, "strides", 1)) image = every_nth_pixel(out, conv);
    ValueId y = out.call("matmul",
                         {out.reshape(conv.inputs[1], {groups, shape[1] / groups, inputs}),
                          out.reshape(image, {shape[0], groups, inputs, pixels})},
                         {{"transpose_a", Expr(0)}, {"transpose_b", Expr(0)}});
    if (conv.inputs.size() > 2)
      y = out.call("add", {y, out.reshape(conv.inputs[2], {groups, shape[1] / groups, 1})});
    return out.reshape(y, shape);
  });
}

}  // namespace tw
