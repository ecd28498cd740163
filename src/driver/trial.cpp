#include "driver/trial.h"

#include <algorithm>

#include "codegen/backend.h"
#include "graph/evaluate.h"
#include "graph/pattern.h"
#include "ir/visit.h"
#include "optimize/lower_to_host.h"
#include "optimize/pack_weights.h"

namespace tw {
namespace {

/// Whether a caller could hold the value just as the kernel does, taking its elements to be in another order.
bool is_dense(const Binding& value) {
  return !value.is_texture &&
         same_size(stored_bytes(value.result, value.layout), stored_bytes(value.result, {}));
}

ValueId add_copy(Graph& graph, ValueId value, const IndexMap& layout, bool is_texture) {
  const Tensor x = placeholder(graph[value].shape(), graph[value].dtype(), "x0");
  return graph.add({.op = "trial_copy",
                    .pattern = Pattern::Elementwise,
                    .inputs = {value},
                    .parameters = {x},
                    .result = compute(
                        x.shape(), [&](const Index& i) { return x(i); }, "copy"),
                    .layout = layout,
                    .is_texture = is_texture});
}

/// Integers that are wider than words, or that a subscript reads, can hardly take any value.
bool is_index(const Binding& binding, const Tensor& parameter) {
  bool found = !parameter.dtype().is_float() && parameter.dtype().bits > 32;
  for (const Tensor& stage : stages_of({binding.result})) {
    for (const Load* outer : loads_of(stage)) {
      for (const Expr& index : outer->indices) {
        for_each_expr(index, [&](const Expr& e) {
          found = found || (e.as<Load>() && e.as<Load>()->buffer.same_as(parameter));
        });
      }
    }
  }
  return found;
}

std::vector<Var> symbols_of(const Binding& binding) {
  std::vector<Var> symbols;
  for (const Expr& scalar : scalars_of(binding)) {
    for (const Var& symbol : variables_in(scalar)) {
      if (!contains(symbols, symbol)) symbols.push_back(symbol);
    }
  }
  return symbols;
}

}  // namespace

bool Trial::suits(const CompiledKernel& kernel, const ExampleSizes& sizes) {
  const Binding& binding = *kernel.callers.front();
  return !kernel.choices.empty() && cost_of(binding, kernel.source.storage, sizes) &&
         std::ranges::all_of(symbols_of(binding),
                             [&](const Var& symbol) { return sizes(symbol).has_value(); });
}

Trial::Trial(const CompiledKernel& kernel, const Target& target, const ExampleSizes& sizes)
    : job_{kernel.source, kernel.name, target}, usual_(static_cast<const BuiltKernel&>(kernel)) {
  Graph& graph = functions_[0].graph;
  Binding subject = *kernel.callers.front();
  Shape symbols = {0};
  std::vector<int64_t> values = {0};
  for (const Var& symbol : symbols_of(subject)) {
    symbols.push_back(symbol);
    values.push_back(*sizes(symbol));
  }
  if (symbols.size() > 1) {
    graph.add_input("sizes", kInt32, symbols);
    shapes_["sizes"] = values;
  }
  for (size_t n = 0; n < subject.inputs.size(); ++n) {
    const Binding& input = (*kernel.graph)[subject.inputs[n]];
    if (input.is_constant()) {
      subject.inputs[n] = graph.add(input);
      continue;
    }
    const std::string name = fmt::format("{}{}", is_index(subject, subject.parameters[n]) ? "index" : "x", n);
    Shape shape;
    for (const Expr& dim : input.shape()) shape.emplace_back(*sizes(dim));
    const ValueId given = graph.add_input(name, input.dtype(), shape);
    if (is_dense(input)) graph.bindings[given].layout = input.layout;
    subject.inputs[n] = is_dense(input) ? given : add_copy(graph, given, input.layout, input.is_texture);
  }
  subject_ = graph.add(std::move(subject));
  graph.outputs.push_back({"y", is_dense(graph[subject_]) ? subject_ : add_copy(graph, subject_, {}, false)});
}

ArtifactFile Trial::assemble(BuiltKernel candidate) const {
  std::vector<CompiledKernel> kernels = distinct_kernels(functions_);
  const Binding* subject = &functions_[0].graph[subject_];
  const auto own = std::ranges::find_if(
      kernels, [&](const CompiledKernel& kernel) { return std::ranges::count(kernel.callers, subject) > 0; });
  own->name = job_.symbol;
  static_cast<BuiltKernel&>(*own) = std::move(candidate);
  for (const std::span<CompiledKernel> copies :
       {std::span(kernels.begin(), own), std::span(own + 1, kernels.end())})
    compile_kernels(copies, job_.target, {}, [](int64_t, int64_t) {});

  Artifact artifact = lower_to_host(functions_, kernels).artifact;
  std::vector<std::string> objects;
  for (const CompiledKernel& kernel : kernels) objects.push_back(kernel.object);
  artifact.variants.push_back(link_kernels(objects, job_.target, own->unit.reaches_outside()));
  artifact.report = fmt::format(R"({{"target": {:?}}})", to_string(job_.target));
  return ArtifactFile(std::move(artifact));
}

}  // namespace tw
