#include "graph/graph.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "arith/analyzer.h"
#include "graph/compound.h"
#include "graph/evaluate.h"
#include "graph/pattern.h"
#include "interp/scalar.h"
#include "ir/visit.h"

namespace tw {
namespace {

/// The most steps that `Graph::call` spends on working out a result.
constexpr double kMaxEagerSteps = 4096;

/// The one of `choices[begin..end)` that `position` picks.
Expr pick(const Expr& position, const std::vector<Expr>& choices, size_t begin, size_t end) {
  if (end - begin == 1) return choices[begin];
  const size_t middle = (begin + end) / 2;
  return select(position < middle, pick(position, choices, begin, middle),
                pick(position, choices, middle, end));
}

ValueId fold(Graph& graph, const Binding& binding) {
  std::vector<ConstantData> data;
  for (ValueId input : binding.inputs) data.push_back(graph[input].data);
  return graph.add_constant(binding.dtype(), binding.shape(), interpret_binding(binding, data));
}

bool has_program(const Tensor& result) {
  return std::ranges::any_of(stages_of({result}), [](const Tensor& t) { return !!t.definition()->program; });
}

/// No pass looks inside an operator that is written as statements: it becomes a given kernel.
ValueId add_program(Graph& graph, const Binding& binding) {
  const auto is_small = [&](ValueId input) { return graph[input].size() <= kMaxEagerSteps; };
  if (is_foldable(graph, binding) && binding.size() <= kMaxEagerSteps &&
      std::ranges::all_of(binding.inputs, is_small))
    return fold(graph, binding);
  const KernelCall call{kernel_of(binding), scalars_of(binding), {std::nullopt}};
  return add_compound(graph, {.op = binding.op, .inputs = binding.inputs, .nodes = binding.nodes},
                      {call, {placeholder(binding.shape(), binding.dtype())}})[0];
}

}  // namespace

void require_possible_shape(const Shape& shape) {
  if (std::ssize(shape) > kMaxRank) {
    fail(ErrorKind::Unsupported, "a tensor has {} dimensions, and the limit is {}", shape.size(), kMaxRank);
  }
  double count = 1;
  for (const Expr& dim : shape)
    count *= static_cast<double>(std::max<int64_t>(const_int(dim).value_or(1), 1));
  require(count <= kMaxElements, "the shape {} is too large: the limit is 2^40 elements", shape);
}

std::shared_ptr<void> allocate_constant(int64_t bytes) {
  void* memory = std::calloc(std::max<int64_t>(bytes, 1), 1);
  if (!memory) throw std::bad_alloc();
  return {memory, std::free};
}

std::optional<int64_t> Binding::size() const { return const_int(element_count(shape())); }

Expr Binding::scalar() const { return is_constant() && size() == 1 ? element(0) : Expr(); }

Expr Binding::element(int64_t position) const {
  const DataType type = dtype();
  const interp::Scalar value =
      interp::read_scalar(type, static_cast<const std::byte*>(data.get()) + position * type.bytes());
  return type.is_float() ? make_float(type, value.real) : make_int(type, value.integer);
}

Binding constant_binding(DataType dtype, Shape shape, ConstantData data) {
  return {.op = "constant",
          .pattern = Pattern::Constant,
          .result = placeholder(std::move(shape), dtype),
          .data = std::move(data)};
}

ValueId Graph::add(Binding binding) {
  bindings.push_back(std::move(binding));
  return bindings.size() - 1;
}

ValueId Graph::add_input(std::string name, DataType dtype, Shape shape) {
  require_possible_shape(shape);
  const ValueId value = add({.op = "input", .result = placeholder(std::move(shape), dtype)});
  inputs.push_back({std::move(name), value});
  return value;
}

ValueId Graph::add_constant(DataType dtype, Shape shape, ConstantData data) {
  require_possible_shape(shape);
  return add(constant_binding(dtype, std::move(shape), std::move(data)));
}

ValueId Graph::add_elements(DataType dtype, Shape shape, std::vector<Expr> elements) {
  require(!dtype.is_float() && is_const(element_count(shape), std::ssize(elements)),
          "{} integers do not make a {} tensor of shape {}", elements.size(), dtype, shape);
  if (std::ranges::all_of(elements, [](const Expr& e) { return e.as<IntImm>(); })) {
    const auto data = allocate_constant(std::ssize(elements) * dtype.bytes());
    for (size_t i = 0; i < elements.size(); ++i) {
      std::memcpy(static_cast<char*>(data.get()) + i * dtype.bytes(), &elements[i].as<IntImm>()->value,
                  dtype.bytes());
    }
    return add_constant(dtype, std::move(shape), data);
  }
  Tensor result = compute(
      shape,
      [&](const Index& i) { return cast(dtype, pick(flat_index(shape, i), elements, 0, elements.size())); },
      "elements");
  return add({.op = "elements",
              .pattern = Pattern::Elementwise,
              .attributes = {{"values", std::move(elements)}},
              .result = std::move(result)});
}

ValueId Graph::call(const Operator& op, std::vector<ValueId> arguments, Attributes attributes,
                    std::vector<std::string> nodes) {
  Binding binding{.op = op.name,
                  .inputs = std::move(arguments),
                  .attributes = std::move(attributes),
                  .nodes = std::move(nodes)};
  for (ValueId input : binding.inputs) {
    binding.parameters.push_back(placeholder((*this)[input].shape(), (*this)[input].dtype()));
  }
  RequirementScope scope;
  binding.result = op(binding.parameters, binding.attributes);
  for (const Tensor& stage : stages_of({binding.result})) {
    require_possible_shape(stage.shape());
    for (const Axis& axis : stage.definition()->reduce_axes) {
      require(axis.extent > 0 || element_count(stage.shape()) == 0 || element_count(binding.shape()) == 0,
              "cannot reduce over {} elements if that is 0", axis.extent);
    }
  }
  if (has_program(binding.result)) {
    keep_requirements(scope, binding);
    return add_program(*this, binding);
  }
  // Only a run may be able to tell that a reshape keeps the number of elements.
  binding.pattern = op.name == "reshape" ? Pattern::Reshape : classify(binding.parameters, binding.result);

  const auto steps = count_steps(binding.result);
  const bool is_small = steps && *steps <= kMaxEagerSteps;
  auto known =
      is_small && !is_foldable(*this, binding) ? evaluate_symbolically(*this, binding) : std::nullopt;
  keep_requirements(scope, binding);

  if (known) return add_elements(binding.dtype(), binding.shape(), std::move(*known));
  if (binding.size() == 0 && steps)
    return add_constant(binding.dtype(), binding.shape(), allocate_constant(0));
  // Weights stay quantised until `use_integer_kernels` has seen them.
  const bool is_eager = binding.pattern == Pattern::Reshape ||
                        (is_small && (op.name != "dequantize" || binding.result.rank() < 2));
  if (is_eager && is_foldable(*this, binding)) return fold(*this, binding);
  if (!steps) {
    binding.result =
        replace_dimensions(binding.result, [&](const Expr& dim) { return symbols.abbreviate(dim); });
  }
  return add(std::move(binding));
}

void Graph::keep_requirements(RequirementScope& scope, const Binding& binding) {
  for (Requirement& requirement : std::exchange(scope.undecided, {})) {
    requirement.message.insert(0, describe(binding) + ": ");
    symbols.add(std::move(requirement));
  }
}

std::optional<std::vector<Expr>> Graph::elements(ValueId value) const {
  const Binding& binding = (*this)[value];
  if (binding.op == "elements") return std::get<Shape>(binding.attributes.at("values"));
  if (!binding.is_constant() || binding.dtype().is_float() || binding.dtype() == kUInt64) return std::nullopt;
  std::vector<Expr> known(*binding.size());
  for (int64_t i = 0; i < std::ssize(known); ++i) {
    known[i] = cast(binding.dtype().is_bool() ? kBool : kIndex, binding.element(i));
  }
  return known;
}

std::vector<int64_t> count_uses(const Graph& graph) {
  std::vector<int64_t> uses(graph.size());
  for (const Binding& binding : graph.bindings) {
    for (ValueId input : binding.inputs) ++uses[input];
  }
  for (const Port& output : graph.outputs) ++uses[output.value];
  return uses;
}

}  // namespace tw
