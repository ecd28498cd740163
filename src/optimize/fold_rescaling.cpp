#include <algorithm>

#include "optimize/fusions.h"
#include "optimize/scaled_integers.h"

namespace tw {
namespace {

/// Past this, float32 would lose a part of a level that matters.
constexpr double kLargestOffset = 1 << 14;

std::optional<ValueId> rescaled(Rewriter& out, const Binding& quantize) {
  const auto scale = number_of(out[quantize.inputs[1]]);
  const auto zero = number_of(out[quantize.inputs[2]]);
  if (!scale || !zero || !(*scale > 1e-30 && *scale < 1e30) || quantize.dtype().bits != 8 ||
      out[quantize.inputs[1]].dtype() != kFloat32 || integer_attribute(quantize, "bits") != 8)
    return std::nullopt;
  if (out[quantize.inputs[0]].dtype() != kFloat32) return std::nullopt;
  const auto form = ScaledIntegers::of(out, quantize.inputs[0]);
  if (!form || form->terms.empty()) return std::nullopt;

  // Even what is the same for all channels is stored for each, so that layers of one shape share a kernel.
  const int64_t rank = quantize.result.rank();
  PerChannel usual{{0}, rank > 3 ? rank - 2 : 0};
  usual.values.resize(rank > 0 ? const_int(quantize.result.dim(-1 - usual.axes_after)).value_or(1) : 1);
  bool is_moderate = true;
  const auto in_levels = [&](const PerChannel& reals, double added) {
    const PerChannel& like = reals.values.size() > 1 ? reals : usual;
    const auto levels = std::make_shared<std::vector<float>>();
    for (size_t n = 0; n < like.values.size(); ++n) {
      levels->push_back(static_cast<float>(reals[n] / *scale + added));
      is_moderate = is_moderate && std::abs(levels->back()) < kLargestOffset;
    }
    const Shape shape =
        levels->size() == 1 ? Shape() : with(Shape(like.axes_after + 1, 1), 0, levels->size());
    return out.graph.add_constant(kFloat32, shape, ConstantData(levels, levels->data()));
  };
  // Halves round to even, so only an even part of the zero point may be added first.
  const int64_t odd = static_cast<int64_t>(*zero) & 1;
  std::vector<ValueId> inputs{in_levels(form->offset, *zero - static_cast<double>(odd))};
  for (const auto& [integers, factor] : form->terms)
    inputs.insert(inputs.end(), {integers, in_levels(factor, 0)});
  if (!is_moderate) return std::nullopt;

  const double least = quantize.dtype().is_unsigned() ? 0 : -128;
  const auto level = [&](double real) {
    return Expr(static_cast<int64_t>(std::clamp(std::nearbyint(real / *scale) + *zero, least, least + 255)));
  };
  return out.call("rescale", inputs,
                  {{"after", Expr(odd)},
                   {"lowest", level(form->lowest)},
                   {"highest", level(form->highest)},
                   {"dtype", to_string(quantize.dtype())}});
}

/// Levels that go straight into another `rescale`, as before a residual sum, need not become bytes on the
/// way. Only the earliest such input shares its kernel.
std::optional<ValueId> with_levels_as_floats(Rewriter& out, const Binding& rescale) {
  std::vector<ValueId> inputs = rescale.inputs;
  ValueId* earliest = nullptr;
  for (ValueId& input : inputs) {
    if (out[input].op == "rescale" && out.is_sole_use(input) && (!earliest || input < *earliest))
      earliest = &input;
  }
  if (!earliest) return std::nullopt;
  Attributes attributes = out[*earliest].attributes;
  attributes["dtype"] = to_string(kFloat32);
  *earliest = out.call("rescale", out[*earliest].inputs, attributes);
  return out.call("rescale", inputs, rescale.attributes);
}

}  // namespace

Graph fold_rescaling(const Graph& graph) {
  if (std::ranges::count(graph.bindings, "quantize", &Binding::op) == 0) return graph;
  const Graph folded = Rewriter::run(graph, [](Rewriter& out, const Binding& binding, ValueId) {
    return binding.op == "quantize" && binding.size() != 0 ? rescaled(out, binding) : std::nullopt;
  });
  return Rewriter::run(folded, [](Rewriter& out, Binding& binding, ValueId) {
    return binding.op == "rescale" ? with_levels_as_floats(out, binding) : std::nullopt;
  });
}

}  // namespace tw
