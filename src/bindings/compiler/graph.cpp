// Building graphs.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "arith/analyzer.h"
#include "bindings/compiler/bind.h"
#include "bindings/compiler/casters.h"
#include "graph/compound.h"
#include "graph/evaluate.h"
#include "graph/pattern.h"
#include "ops/on_tensors.h"
#include "ops/ops.h"

namespace tw::bindings {
namespace {

/// An index expression that is not a constant. Python sees a constant one as an int.
struct Dim {
  Expr expr;
};

/// The elements of a tensor, as flat bytes, since numpy and DLPack do not agree on every type.
using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::object from_size(const Expr& expr) {
  if (const auto value = const_int(expr)) return nb::int_(*value);
  return nb::cast(Dim{cast(kIndex, expr)});
}

nb::list from_size(const std::vector<Expr>& exprs) {
  nb::list list;
  for (const Expr& expr : exprs) list.append(from_size(expr));
  return list;
}

Expr to_size(nb::handle value) {
  if (nb::isinstance<Dim>(value)) return nb::cast<const Dim&>(value).expr;
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value) ? 1 : 0;
  if (nb::hasattr(value, "same_as")) return to_index(value);
  int64_t number = 0;
  if (!nb::try_cast(value, number)) {
    fail(ErrorKind::Value, "expected an integer of at most 64 bits, got {}", nb::repr(value).c_str());
  }
  return number;
}

std::vector<Expr> to_sizes(nb::handle values) {
  std::vector<Expr> exprs;
  for (nb::handle value : values) exprs.push_back(to_size(value));
  return exprs;
}

Attribute to_attribute(nb::handle value) {
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string>(value);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) return to_size(value);
  if (nb::len(value) > 0 && nb::isinstance<nb::float_>(value[0])) return nb::cast<std::vector<double>>(value);
  return to_sizes(value);
}

Attributes to_attributes(const nb::dict& attributes) {
  Attributes converted;
  for (const auto& [name, value] : attributes) converted[nb::cast<std::string>(name)] = to_attribute(value);
  return converted;
}

/// Shares the array's memory, and keeps the array alive.
ConstantTensor to_constant(std::string_view dtype, std::vector<int64_t> shape, const Bytes& bytes) {
  const DataType type = parse_dtype(dtype);
  const Expr expected = element_count(Shape(shape.begin(), shape.end())) * type.bytes();
  TW_ASSERT(is_const(expected, static_cast<int64_t>(bytes.size())));
  if (bytes.size() == 0) return {type, std::move(shape), allocate_constant(0)};
  return {type, std::move(shape), ConstantData(std::make_shared<Bytes>(bytes), bytes.data())};
}

using Array = std::tuple<std::string, std::vector<int64_t>, Bytes>;

nb::bytes bytes_of(const ConstantData& data, DataType dtype, const Shape& shape) {
  return nb::bytes(data.get(), *const_int(element_count(shape)) * dtype.bytes());
}

void bind_dim(nb::module_& module) {
  nb::class_<Dim> dim(module, "Dim");
  dim.def("__init__", [](Dim* self, std::string name) { new (self) Dim{Var::size(std::move(name))}; });
  dim.def_prop_ro("expr", [](const Dim& self) { return to_python(self.expr); });
  dim.def("__repr__", [](const Dim& self) { return to_string(self.expr); });
  for (const auto& [name, op] : {std::pair{"add", BinaryOp::Add},
                                 {"sub", BinaryOp::Sub},
                                 {"mul", BinaryOp::Mul},
                                 {"floordiv", BinaryOp::Div},
                                 {"mod", BinaryOp::Mod}}) {
    dim.def(fmt::format("__{}__", name).c_str(), [op = op](const Dim& self, nb::handle other) {
      return from_size(simplify(binary(op, self.expr, to_size(other))));
    });
    dim.def(fmt::format("__r{}__", name).c_str(), [op = op](const Dim& self, nb::handle other) {
      return from_size(simplify(binary(op, to_size(other), self.expr)));
    });
  }
  module.def("same_size", [](nb::handle a, nb::handle b) { return same_size(to_size(a), to_size(b)); });
  module.def("to_size", [](nb::handle value) { return from_size(simplify(to_size(value))); });
  module.def("maximum",
             [](nb::handle a, nb::handle b) { return from_size(simplify(max(to_size(a), to_size(b)))); });
}

void add_output(Graph& graph, std::string name, ValueId value, std::optional<size_t> overwrites) {
  const Binding& output = graph[value];
  if (overwrites) {
    const Binding& input = graph[graph.inputs.at(*overwrites).value];
    require(input.dtype() == output.dtype() && same_shape(input.shape(), output.shape()),
            "output '{}' is {}{}, and cannot overwrite an input that is {}{}", name, output.dtype(),
            output.shape(), input.dtype(), input.shape());
    require(std::ranges::count(graph.outputs, overwrites, &Port::overwrites) == 0,
            "output '{}' overwrites the same input as another", name);
  }
  graph.outputs.push_back({std::move(name), value, overwrites});
}

void bind_compounds(nb::class_<Graph>& graph_class) {
  using Values = std::vector<ValueId>;
  graph_class.def("nested", [](const Graph& graph) { return Graph{.symbols = graph.symbols.nested()}; })
      .def("add_late_size", [](Graph& graph) { return Dim{graph.symbols.add_late(true)}; })
      .def("is_late",
           [](const Graph& graph, nb::handle size) { return graph.symbols.is_late(to_size(size)); })
      .def("copy_known",
           [](Graph& graph, const Graph& outer, ValueId value) -> std::optional<ValueId> {
             if (!outer[value].is_constant() && outer[value].op != "elements") return std::nullopt;
             return graph.add(outer[value]);
           })
      .def("read",
           [](Graph& graph, ValueId value, bool are_sizes, std::string node) {
             return from_size(read_elements(graph, value, are_sizes, {std::move(node)}));
           })
      .def("branch",
           [](Graph& graph, nb::handle condition, const Graph& a, const Graph& b, Values inputs,
              std::string node) {
             return add_branch(graph, to_size(condition), a, b, std::move(inputs), {std::move(node)});
           })
      .def("loop",
           [](Graph& graph, nb::handle count, const Dim& iteration, size_t carried, bool is_conditional,
              nb::handle varying, const Graph& body, Values inputs, std::string node) {
             Loop loop{to_size(count), Var::from(iteration.expr), carried, is_conditional};
             for (const Expr& dim : to_sizes(varying)) loop.varying.push_back(Var::from(dim));
             return add_loop(graph, std::move(loop), body, std::move(inputs), {std::move(node)});
           })
      .def("call_kernel",
           [](Graph& graph, nb::handle func, std::string name, Values inputs,
              const std::vector<std::pair<std::string, nb::list>>& types,
              std::vector<std::optional<size_t>> overwritten, nb::handle scalars, std::string node) {
             KernelCall call{to_function(func), to_sizes(scalars), std::move(overwritten)};
             call.func.name = std::move(name);
             std::vector<Tensor> results;
             results.reserve(types.size());
             for (const auto& [dtype, shape] : types)
               results.push_back(placeholder(to_sizes(shape), parse_dtype(dtype)));
             return add_kernel_call(graph, std::move(call), std::move(inputs), std::move(results),
                                    {std::move(node)});
           });
}

void bind_builder(nb::module_& module) {
  nb::class_<Graph> graph_class(module, "Graph");
  bind_compounds(graph_class);
  graph_class.def(nb::init<>())
      .def("__str__", [](const Graph& graph) { return to_string(graph); })
      .def("add_input",
           [](Graph& graph, std::string name, std::string_view dtype, nb::handle shape) {
             return graph.add_input(std::move(name), parse_dtype(dtype), to_sizes(shape));
           })
      .def("add_output", add_output, nb::arg(), nb::arg(), nb::arg().none() = nb::none())
      .def("require",
           [](Graph& graph, nb::handle slack, std::string_view message, std::string node) {
             RequirementScope scope;
             require(to_size(slack) >= 0, "{}", message);
             graph.keep_requirements(scope, {.nodes = {std::move(node)}});
           })
      .def("add_constant",
           [](Graph& graph, const Array& array) {
             const auto [dtype, shape, data] = std::apply(to_constant, array);
             return graph.add_constant(dtype, Shape(shape.begin(), shape.end()), data);
           })
      .def("add_elements",
           [](Graph& graph, std::string_view dtype, nb::handle shape, nb::handle elements) {
             return graph.add_elements(parse_dtype(dtype), to_sizes(shape), to_sizes(elements));
           })
      .def("call",
           [](Graph& graph, std::string_view op, std::vector<ValueId> inputs, const nb::dict& attributes,
              std::string node) {
             return graph.call(operators()[op], std::move(inputs), to_attributes(attributes),
                               {std::move(node)});
           })
      .def("dtype", [](const Graph& graph, ValueId value) { return to_string(graph[value].dtype()); })
      .def("shape", [](const Graph& graph, ValueId value) { return from_size(graph[value].shape()); })
      .def("elements",
           [](const Graph& graph, ValueId value) -> nb::object {
             const auto elements = graph.elements(value);
             return elements ? nb::object(from_size(*elements)) : nb::none();
           })
      .def("data",
           [](const Graph& graph, ValueId value) -> nb::object {
             const Binding& binding = graph[value];
             if (!binding.is_constant()) return nb::none();
             return bytes_of(binding.data, binding.dtype(), binding.shape());
           })
      .def("interpret", [](const Graph& graph, const std::vector<Array>& arrays) {
        std::vector<ConstantTensor> inputs;
        for (const Array& array : arrays) inputs.push_back(std::apply(to_constant, array));
        nb::list outputs;
        for (const auto& [dtype, shape, data] : interpret_graph(graph, inputs)) {
          outputs.append(
              nb::make_tuple(to_string(dtype), shape, bytes_of(data, dtype, {shape.begin(), shape.end()})));
        }
        return outputs;
      });
}

void bind_operators(nb::module_& module) {
  module.def("apply_to_tensors",
             [](std::string_view op, const std::vector<Node>& operands, const nb::dict& attributes,
                const std::string& name) -> Buffer {
               return apply_to_tensors(operators()[op], operands, to_attributes(attributes), name);
             });
  module.def("operators", [] {
    nb::dict attributes;
    for (const auto& [name, op] : operators().all()) attributes[name.c_str()] = op.attribute_names;
    return attributes;
  });
}

}  // namespace

void bind_graph(nb::module_& module) {
  bind_dim(module);
  bind_builder(module);
  bind_operators(module);
}

}  // namespace tw::bindings
