#include <algorithm>
#include <cmath>
#include <span>

#include "graph/pattern.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"

namespace tw {
namespace {

using Replacement = std::optional<ValueId>;

/// The value of a binding's input `n`, if it is one float that leaves the shape as the other input has it.
std::optional<double> scalar_operand(const Rewriter& out, const Binding& binding, size_t n) {
  const Expr scalar = out[binding.inputs[n]].scalar();
  if (!scalar.as<FloatImm>() || out[binding.inputs[1 - n]].result.rank() != binding.result.rank()) {
    return std::nullopt;
  }
  return scalar.as<FloatImm>()->value;
}

Replacement merge_reshapes(Rewriter& out, const Binding& reshape) {
  ValueId source = reshape.inputs[0];
  if (out[source].pattern == Pattern::Reshape) source = out[source].inputs[0];
  if (same_shape(out[source].shape(), reshape.shape())) return source;
  return out.reshape(source, reshape.shape());
}

Replacement merge_transposes(Rewriter& out, const Binding& outer) {
  const Binding& inner = out[outer.inputs[0]];
  if (inner.op != "transpose") return std::nullopt;
  const auto& inner_order = std::get<Shape>(inner.attributes.at("order"));
  Shape order;
  for (const Expr& axis : std::get<Shape>(outer.attributes.at("order"))) {
    order.push_back(inner_order[(*const_int(axis) + outer.result.rank()) % outer.result.rank()]);
  }
  const ValueId merged = out.call("transpose", inner.inputs, {{"order", order}});
  return out[merged].pattern == Pattern::Reshape ? merge_reshapes(out, out[merged]) : merged;
}

/// Slices of one transpose, such as the queries, keys and values of attention, each get a transpose of their
/// own, which can then fuse with them and copies nothing.
ValueId unshare_transpose(Rewriter& out, ValueId value) {
  return out[value].op == "transpose" && !out.is_sole_use(value) ? out.graph.add(out[value]) : value;
}

Replacement gather_as_slice(Rewriter& out, const Binding& gather) {
  const int64_t axis = integer_attribute(gather, "axis");
  const auto index = const_int(out[gather.inputs[1]].scalar());
  const auto size = const_int(out[gather.inputs[0]].result.dim(axis));
  if (!index || !size || *index < -*size || *index >= *size) return std::nullopt;
  const int64_t start = (*index + *size) % *size;
  const ValueId slice = out.slice(unshare_transpose(out, gather.inputs[0]), axis, start, start + 1);
  return out.reshape(slice, gather.shape());
}

Replacement expand_power(Rewriter& out, const Binding& power) {
  const auto exponent = scalar_operand(out, power, 1);
  const ValueId x = power.inputs[0];
  if (exponent == 1) return x;
  if (exponent == 0.5) return out.call("sqrt", {x});
  if (exponent == -0.5) return out.call("reciprocal", {out.call("sqrt", {x})});
  if (exponent == -1) return out.call("reciprocal", {x});
  if (exponent != 2 && exponent != 3 && exponent != 4) return std::nullopt;
  const ValueId square = out.call("multiply", {x, x});
  return exponent == 2 ? square : out.call("multiply", {square, exponent == 3 ? x : square});
}

/// A reciprocal may be one unit in the last place off, which is harmless only where, as here, a smooth
/// function follows that is no more exact itself.
Replacement multiply_before_erf(Rewriter& out, const Binding& erf) {
  const Binding& quotient = out[erf.inputs[0]];
  if (quotient.op != "divide" || erf.dtype() != kFloat32 || !out.is_sole_use(erf.inputs[0]))
    return std::nullopt;
  const auto divisor = scalar_operand(out, quotient, 1);
  if (!divisor || !std::isnormal(static_cast<float>(1 / *divisor))) return std::nullopt;
  const ValueId product = out.call("multiply", {quotient.inputs[0], out.scalar(kFloat32, 1 / *divisor)});
  out.graph.bindings[product].nodes = quotient.nodes;
  return out.call("erf", {product});
}

Replacement merge_log_sum_exp(Rewriter& out, const Binding& log) {
  const Binding& total = out[log.inputs[0]];
  if (total.op != "sum" || out[total.inputs[0]].op != "exp" || !out.is_sole_use(log.inputs[0]))
    return std::nullopt;
  return out.call("log_sum_exp", out[total.inputs[0]].inputs, total.attributes);
}

/// Ahead of the views, the scale joins the epilogue of their source, and they can fuse into their consumer.
Replacement scale_before_views(Rewriter& out, const Binding& scaled) {
  constexpr size_t kMaxViews = 6;
  const size_t factor = scaled.op == "multiply" && scalar_operand(out, scaled, 0) ? 0 : 1;
  if (!scalar_operand(out, scaled, factor)) return std::nullopt;
  std::vector<ValueId> views;
  ValueId source = scaled.inputs[1 - factor];
  while ((out[source].op == "reshape" || out[source].op == "transpose") && out.is_sole_use(source) &&
         views.size() < kMaxViews) {
    views.push_back(source);
    source = out[source].inputs[0];
  }
  if (views.empty() || !out.is_sole_use(source) || out[source].pattern < Pattern::Elementwise)
    return std::nullopt;

  ValueId value = out.call(scaled.op, {source, out.reshape(scaled.inputs[factor], {})});
  for (; !views.empty(); views.pop_back()) {
    Binding view = out[views.back()];
    view.inputs = {value};
    value = out.graph.add(std::move(view));
  }
  return value;
}

/// The time to compile a kernel grows faster than the number of its inputs, and the groups are often alike.
Replacement concat_in_groups(Rewriter& out, const Binding& concat) {
  constexpr size_t kMaxParts = 64;
  constexpr size_t kGroup = 32;
  if (concat.inputs.size() <= kMaxParts) return std::nullopt;
  std::vector<ValueId> parts = concat.inputs;
  while (parts.size() > kMaxParts) {
    std::vector<ValueId> groups;
    for (size_t first = 0; first < parts.size(); first += kGroup) {
      const auto group = std::span(parts).subspan(first, std::min(kGroup, parts.size() - first));
      groups.push_back(out.call("concat", {group.begin(), group.end()}, concat.attributes));
    }
    parts = std::move(groups);
  }
  return out.call("concat", parts, concat.attributes);
}

}  // namespace

Graph simplify_operators(const Graph& graph) {
  return Rewriter::run(graph, [](Rewriter& out, Binding& binding, ValueId) -> Replacement {
    if (binding.compound) return std::nullopt;
    if (binding.pattern == Pattern::Reshape) return merge_reshapes(out, binding);
    if (binding.op == "transpose") return merge_transposes(out, binding);
    if (binding.op == "slice") binding.inputs[0] = unshare_transpose(out, binding.inputs[0]);
    if (binding.op == "gather") return gather_as_slice(out, binding);
    if (binding.op == "concat") return concat_in_groups(out, binding);
    if (binding.op == "power") return expand_power(out, binding);
    if (binding.op == "log") return merge_log_sum_exp(out, binding);
    if (binding.op == "erf") return multiply_before_erf(out, binding);
    if (binding.op == "multiply" || binding.op == "divide") return scale_before_views(out, binding);
    return std::nullopt;
  });
}

}  // namespace tw
