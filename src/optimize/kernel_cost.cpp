#include "optimize/kernel_cost.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "graph/pattern.h"
#include "ir/byte_dot.h"
#include "ir/short_dot.h"

namespace tw {
namespace {

/// Of one point of a stage.
struct Count {
  double flops = 0;
  double integers = 0;
  std::optional<DataType> factors;

  void add(const Expr& e) {
    if (e.as<Load>() || e.dtype().is_index()) return;
    if (const auto dot = as_byte_dot(e)) {
      integers += 7;
      factors = kInt8;
      add(dot->a);
      return add(dot->b);
    }
    if (const auto dot = as_short_dot(e)) {
      integers += 3;
      factors = kInt8;  // It stands in for their product, and has the same limit.
      add(dot->first);
      return add(dot->second);
    }
    const auto* binary = e.as<Binary>();
    if (binary || e.as<Call>()) (e.dtype().is_float() ? flops : integers) += reads_memory(e) ? 1 : 0;
    if (binary && binary->op == BinaryOp::Mul && !factors) {
      const auto* widened = binary->a.as<Cast>();
      const bool is_narrow = widened && widened->value.dtype().is_float() && binary->b.as<Cast>();
      factors = as_byte_product(e) ? kInt8 : is_narrow ? widened->value.dtype() : e.dtype();
    }
    for_each_child(e, [&](const Expr& child) { add(child); });
  }
};

std::optional<double> volume(const Shape& shape, const ExampleSizes& sizes) {
  double product = 1;
  for (const Expr& extent : shape) {
    const auto size = sizes(extent);
    if (!size) return std::nullopt;
    product *= static_cast<double>(*size);
  }
  return product;
}

}  // namespace

ExampleSizes::ExampleSizes(const Graph& graph, const ExampleShapes& shapes) {
  for (const Port& input : graph.inputs) {
    const Shape& shape = graph[input.value].shape();
    const auto given = shapes.find(input.name);
    for (size_t d = 0; d < shape.size(); ++d) {
      if (!shape[d].as<Variable>()) continue;
      Expr& value = values_.try_emplace(Var::from(shape[d]), 1).first->second;
      if (given != shapes.end() && d < given->second.size()) value = given->second[d];
    }
  }
  for (const auto& [symbol, value] : graph.symbols.derived()) {
    if (const auto size = (*this)(value)) values_[symbol] = *size;
  }
}

std::optional<int64_t> ExampleSizes::operator()(const Expr& size) const {
  return const_int(values_.empty() ? size : simplify(substitute(size, values_)));
}

std::optional<KernelCost> cost_of(const Binding& binding, const std::vector<Storage>& storage,
                                  const ExampleSizes& sizes) {
  const auto results = binding.compound ? std::nullopt : volume(binding.shape(), sizes);
  if (!results) return std::nullopt;
  KernelCost cost{.arithmetic = binding.dtype(),
                  .bytes = *results * static_cast<double>(binding.dtype().bytes())};
  NodeMap<Buffer, double> loads;
  double busiest = 0;
  for (const Tensor& stage : stages_of({binding.result})) {
    Shape extents = stage.shape();
    for (const Axis& axis : stage.definition()->reduce_axes) extents.push_back(axis.extent);
    const auto points = volume(extents, sizes);
    if (!points) return std::nullopt;
    Count each;
    each.add(stage.definition()->value);
    if (!stage.definition()->reduce_axes.empty())
      (stage.dtype().is_float() ? each.flops : each.integers) += 1;
    const double operations = *points * (each.flops + each.integers);
    cost.flops += *points * each.flops;
    cost.operations += operations;
    if (operations > busiest) cost.arithmetic = each.factors.value_or(stage.dtype());
    busiest = std::max(busiest, operations);
    for (const Load* load : loads_of(stage)) loads[load->buffer] += *points;
  }
  for (size_t n = 0; n < binding.parameters.size(); ++n) {
    const Tensor& input = binding.parameters[n];
    const auto elements = volume(input.shape(), sizes);
    if (!elements) return std::nullopt;
    const double bytes = std::min(*elements, loads[input]) * static_cast<double>(input.dtype().bytes());
    cost.bytes += bytes;
    cost.weight_bytes += storage[n].is_constant ? bytes : 0;
  }
  return cost;
}

}  // namespace tw
