#include "optimize/scaled_integers.h"

#include <algorithm>
#include <functional>

#include "graph/pattern.h"

namespace tw {
namespace {

constexpr int kMaxDepth = 12;

using Form = std::optional<ScaledIntegers>;

std::optional<PerChannel> per_channel(const Binding& binding) {
  if (!binding.is_constant()) return std::nullopt;
  for (int64_t d = binding.result.rank(); d-- > 0;) {
    if (is_const(binding.shape()[d], 1)) continue;
    if (const_int(binding.shape()[d]) != binding.size() || binding.size() == 0) return std::nullopt;
    return PerChannel{numbers_of(binding), binding.result.rank() - 1 - d};
  }
  return PerChannel{numbers_of(binding)};
}

/// False if the two vary along different axes.
bool combine(PerChannel& a, const PerChannel& b, FunctionRef<double(double, double)> operation) {
  if (a.values.size() > 1 && b.values.size() > 1 && a.axes_after != b.axes_after) return false;
  PerChannel result = a.values.size() > 1 ? a : b;
  for (size_t n = 0; n < result.values.size(); ++n) result.values[n] = operation(a[n], b[n]);
  a = std::move(result);
  return true;
}

bool is_plain(const Form& form) { return form && form->lowest == -INFINITY && form->highest == INFINITY; }

Form scaled(Form form, const PerChannel& factor, FunctionRef<double(double, double)> operation) {
  bool fits = is_plain(form) && combine(form->offset, factor, operation);
  for (size_t n = 0; fits && n < form->terms.size(); ++n)
    fits = combine(form->terms[n].scale, factor, operation);
  return fits ? form : std::nullopt;
}

Form added(Form a, const Form& b) {
  if (!is_plain(a) || !is_plain(b) || !combine(a->offset, b->offset, std::plus())) return std::nullopt;
  a->terms.insert(a->terms.end(), b->terms.begin(), b->terms.end());
  return a->terms.size() <= 2 ? a : std::nullopt;
}

Form clamped(Form form, double lowest, double highest) {
  if (!form || std::isnan(lowest) || std::isnan(highest)) return std::nullopt;
  form->lowest = std::clamp(form->lowest, lowest, highest);
  form->highest = std::clamp(form->highest, lowest, highest);
  return form;
}

Form of_integers(Rewriter& out, ValueId value) {
  const Binding& binding = out[value];
  if (binding.dtype() != kInt32) return std::nullopt;
  const bool has_bias = binding.op == "add" && same_shape(out[binding.inputs[0]].shape(), binding.shape());
  if (const auto bias = has_bias ? per_channel(out[binding.inputs[1]]) : std::nullopt)
    return ScaledIntegers{{{binding.inputs[0], {{1}}}}, *bias};
  return ScaledIntegers{{{value, {{1}}}}};
}

Form of_dequantized(const Rewriter& out, const Binding& binding) {
  const auto scale = number_of(out[binding.inputs[1]]);
  const auto zero = number_of(out[binding.inputs[2]]);
  if (!scale || !zero || out[binding.inputs[0]].dtype().bits != 8) return std::nullopt;
  return ScaledIntegers{{{binding.inputs[0], {{*scale}}}}, {{-*zero * *scale}}};
}

Form of_mean(Rewriter& out, const Binding& mean) {
  const Binding& source = out[mean.inputs[0]];
  Form form = source.op == "dequantize" ? of_dequantized(out, source) : std::nullopt;
  if (!form || !source.size() || !mean.size() || *source.size() > INT32_MAX / 255) return std::nullopt;
  auto& [integers, scale] = form->terms[0];
  integers = out.call("sum", {out.cast(integers, kInt32)}, mean.attributes);
  scale.values[0] *= static_cast<double>(*mean.size()) / static_cast<double>(*source.size());
  return form;
}

}  // namespace

Form ScaledIntegers::of(Rewriter& out, ValueId value, int depth) {
  const Binding& binding = out[value];
  if (const auto constant = per_channel(binding)) return ScaledIntegers{{}, *constant};
  if (binding.dtype() != kFloat32 || depth > kMaxDepth) return std::nullopt;
  const std::string& op = binding.op;
  if (op == "cast") return of_integers(out, binding.inputs[0]);
  if (op == "dequantize") return of_dequantized(out, binding);
  if (op == "mean") return of_mean(out, binding);

  const auto operand = [&](size_t n) {
    const Binding& input = out[binding.inputs[n]];
    return input.is_constant() || same_shape(input.shape(), binding.shape())
               ? of(out, binding.inputs[n], depth + 1)
               : std::nullopt;
  };
  if (op == "relu") return clamped(operand(0), 0, INFINITY);
  if (binding.inputs.size() != 2) return std::nullopt;
  if (op == "add") return added(operand(0), operand(1));
  const auto constant = per_channel(out[binding.inputs[1]]);
  if (!constant) return std::nullopt;
  if (op == "multiply") return scaled(operand(0), *constant, std::multiplies());
  if (op == "divide") return scaled(operand(0), *constant, std::divides());
  if (op == "maximum" && constant->values.size() == 1) return clamped(operand(0), (*constant)[0], INFINITY);
  if (op == "minimum" && constant->values.size() == 1) return clamped(operand(0), -INFINITY, (*constant)[0]);
  return std::nullopt;
}

}  // namespace tw
