#include "driver/compile.h"

#include <algorithm>

#include "codegen/backend.h"
#include "driver/lost_nodes.h"
#include "driver/report.h"
#include "graph/compound.h"
#include "graph/pattern.h"
#include "optimize/fusions.h"
#include "optimize/lower_to_host.h"
#include "optimize/passes.h"
#include "optimize/weight_passes.h"
#include "support/text.h"
#include "tilewright/runtime.hpp"

namespace tw {
namespace {

/// Applies `pass` to a graph, and then to those that are left nested in it.
Graph apply_nested(const Graph& source, FunctionRef<Graph(const Graph&)> pass) {
  Graph graph = pass(source);
  for (Binding& binding : graph.bindings) {
    if (!binding.compound || binding.compound->bodies.empty()) continue;
    Compound compound = *binding.compound;
    for (Graph& body : compound.bodies) body = apply_nested(body, pass);
    binding.compound = std::make_shared<Compound>(std::move(compound));
  }
  return graph;
}

Executable build(std::vector<GraphFunction> functions, const Target& target, const CompileOptions& options,
                 Progress progress) {
  for (GraphFunction& function : functions) {
    function.graph = apply_nested(function.graph, [&](const Graph& graph) {
      return choose_textures(chain_kernels(choose_layouts(fuse(graph), target), target), target);
    });
  }
  const Guide& guide = options.guide;
  std::vector<CompiledKernel> kernels = distinct_kernels(functions);
  compile_kernels(kernels, target, guide.records,
                  [&](int64_t done, int64_t total) { progress("compiling kernels", done, total); });

  progress("packing weights", 0, 1);
  auto [artifact, arena_bytes] = lower_to_host(functions, kernels);
  const int64_t weight_bytes = artifact.weights.size();
  std::vector<std::string> objects;
  const ExampleSizes sizes =
      guide.example ? ExampleSizes(functions[0].graph, *guide.example) : ExampleSizes();
  Unit code;
  std::vector<Unit> units;
  std::vector<Trial> trials;
  for (const CompiledKernel& kernel : kernels) {
    objects.push_back(kernel.object);
    code.append(units.emplace_back(kernel.unit));
    if (guide.wants_trials && Trial::suits(kernel, sizes)) trials.emplace_back(kernel, target, sizes);
  }
  bool reach_outside = code.reaches_outside();
  std::string header;
  if (options.ahead_of_time) {
    NativeHost host = compile_host_program(artifact, kernels, target, *options.ahead_of_time);
    objects.push_back(std::move(host.object));
    code.append(std::move(host.unit));
    header = std::move(host.header);
    reach_outside = reach_outside || options.ahead_of_time->has_c_host;
  }
  // The variant is what says that a model is for the DSP or a GPU, even one that computes nothing.
  if (objects.empty() && (target.is_hexagon() || target.is_gpu()))
    objects.push_back(generate({}, target, Output::Object));
  if (!objects.empty()) artifact.variants.push_back(link_kernels(objects, target, reach_outside));
  std::string report = artifact.report =
      write_report(target, functions, kernels, arena_bytes, weight_bytes, options.interface, sizes);
  functions.clear();  // Now each folded constant is freed as soon as it is packed.
  Executable executable{ArtifactFile(std::move(artifact)),
                        std::move(report),
                        std::move(code),
                        std::move(header),
                        std::move(units),
                        std::move(trials)};
  progress("packing weights", 1, 1);
  return executable;
}

/// Runs a static graph on this machine, compiled unless the interpreter would finish sooner.
std::vector<ConstantTensor> run_now(const Graph& graph, const std::vector<ConstantTensor>& inputs,
                                    Progress progress) {
  constexpr double kStepsWorthCompiling = 1e5;
  double steps = 0;
  for (const Binding& binding : graph.bindings) steps += *count_steps(binding.result);
  if (steps < kStepsWorthCompiling) return interpret_graph(graph, inputs);

  const Executable executable =
      build({{"main", graph}}, parse_target("cpu"), {},
            [&](std::string_view, int64_t, int64_t) { progress("optimising the graph", 0, 1); });
  std::vector<TwTensor> tensors;
  for (const auto& [dtype, shape, data] : inputs) {
    tensors.push_back({const_cast<void*>(data.get()),
                       {TW_DEVICE_CPU, 0},
                       static_cast<int32_t>(shape.size()),
                       to_abi(dtype),
                       const_cast<int64_t*>(shape.data())});
  }
  try {
    const auto outputs =
        std::make_shared<tilewright::Outputs>(tilewright::Model(executable.file.path()).run(tensors));
    std::vector<ConstantTensor> results;
    for (size_t n = 0; n < outputs->size(); ++n) {
      const TwTensor& output = (*outputs)[n];
      results.push_back({graph[graph.outputs[n].value].dtype(),
                         {output.shape, output.shape + output.ndim},
                         ConstantData(outputs, output.data)});
    }
    return results;
  } catch (const tilewright::Error& error) {
    fail(ErrorKind::Execution, "cannot compute the model's constants: {}", error.what());
  }
}

Graph simplify_graph(const Graph& source, const Target& target, const CompileOptions& options,
                     DerivedConstants& derived, Progress progress) {
  const auto run = [&](const Graph& part, const std::vector<ConstantTensor>& inputs) {
    return run_now(part, inputs, progress);
  };
  Graph graph = merge_common_subexpressions(source);
  if (options.weight_bits.first != 0) graph = quantize_weights(graph, options.weight_bits, derived, run);
  graph = use_integer_kernels(graph, target, options.winograd, run);
  graph = sink_transposes(graph);
  graph = merge_rows(graph);
  graph = simplify_operators(graph);
  graph = fold_into_convolutions(graph);
  graph = split_upsampling(graph, target);
  graph = fold_constants(graph, run);
  graph = use_grouped_products(graph, target, derived);
  if (!target.is_hexagon()) graph = fold_rescaling(graph);
  graph = multiply_lone_convolutions(graph, target);
  graph = merge_projections(graph, derived);
  graph = fuse_attention(graph, target, options.precision);
  if (options.precision) graph = use_half_precision(graph, *options.precision);
  if (options.winograd && !target.is_gpu()) graph = use_winograd(graph, target);
  return fold_constants(graph, run);
}

}  // namespace

std::optional<DataType> parse_precision(std::string_view text) {
  const std::string name = lower_case(text);
  if (name == "fp16" || name == "float16" || name == "half") return kFloat16;
  if (name == "bf16" || name == "bfloat16") return kBFloat16;
  require(name == "fp32" || name == "float32", "precision is fp16, bf16 or fp32, got {:?}", text);
  return std::nullopt;
}

Executable compile(std::vector<GraphFunction> functions, const Target& target, const CompileOptions& options,
                   Progress progress) {
  require(!functions.empty(), "there is no function to compile");
  if (options.ahead_of_time && target.is_gpu())
    fail(ErrorKind::Unsupported,
         "the AOT executor is for CPUs; on a GPU, the graph executor records its launches once");
  progress("optimising the graph", 0, 1);
  for (DerivedConstants derived; GraphFunction& function : functions) {
    require(std::ranges::count(functions, function.name, &GraphFunction::name) == 1,
            "two functions are named {:?}", function.name);
    function.graph = apply_nested(function.graph, [&](const Graph& graph) {
      return restore_lost_nodes(graph, simplify_graph(graph, target, options, derived, progress));
    });
  }
  progress("optimising the graph", 1, 1);
  return build(std::move(functions), target, options, progress);
}

}  // namespace tw
