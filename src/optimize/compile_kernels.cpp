#include "optimize/compile_kernels.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <unordered_map>

#include "graph/compound.h"
#include "graph/evaluate.h"
#include "ir/equality.h"
#include "optimize/kernel_cache.h"
#include "optimize/kernel_cost.h"
#include "optimize/parallel.h"

namespace tw {
namespace {

/// With the sizes as the graph has them.
std::vector<Buffer> buffers_of(const Binding& binding, const KernelSource& source) {
  if (binding.compound) return source.func.buffers;
  std::vector<Buffer> buffers(binding.parameters.begin(), binding.parameters.end());
  buffers.push_back(binding.result);
  return buffers;
}

/// A given kernel's name is a user's text.
std::string symbol_for(std::string name, size_t number) {
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return fmt::format("{}_{}", name, number);
}

}  // namespace

KernelSource source_of(const Graph& graph, const Binding& binding) {
  if (binding.compound) return {step_of<KernelCall>(binding)->func};
  KernelSource source{kernel_of(binding)};
  for (ValueId input : binding.inputs)
    source.storage.push_back({graph[input].layout, graph[input].is_constant(), graph[input].is_texture});
  source.storage.push_back({binding.layout, false, binding.is_texture});
  return source;
}

bool has_kernel(const Binding& binding) {
  return binding.pattern > Pattern::Reshape || step_of<KernelCall>(binding);
}

std::vector<CompiledKernel> distinct_kernels(const std::vector<GraphFunction>& functions) {
  std::vector<CompiledKernel> kernels;
  std::unordered_map<uint64_t, std::vector<size_t>> by_hash;
  const auto gather = [&](const Graph& graph) {
    for (const Binding& binding : graph.bindings) {
      if (!has_kernel(binding)) continue;
      KernelSource source = source_of(graph, binding);
      std::vector<size_t>& similar = by_hash[structural_hash(source.func)];
      auto twin = std::ranges::find_if(similar, [&](size_t n) { return kernels[n].source == source; });
      if (twin == similar.end()) {
        twin = similar.insert(twin, kernels.size());
        CompiledKernel& kernel = kernels.emplace_back();
        kernel.name = symbol_for(binding.op, *twin);
        kernel.graph = &graph;
        kernel.buffers = buffers_of(binding, source);
        kernel.source = std::move(source);
      }
      kernels[*twin].callers.push_back(&binding);
    }
  };
  for (const GraphFunction& function : functions) for_each_graph(function.graph, gather);
  return kernels;
}

void compile_kernels(std::span<CompiledKernel> kernels, const Target& target, const Records& records,
                     FunctionRef<void(int64_t, int64_t)> progress) {
  // The slowest first, so that no CPU is left with one of them at the end.
  std::vector<size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::pair<Pattern, double>> efforts;
  for (const CompiledKernel& kernel : kernels) {
    const Binding& caller = *kernel.callers.front();
    efforts.emplace_back(caller.pattern,
                         cost_of(caller, kernel.source.storage).value_or(KernelCost()).operations);
  }
  std::ranges::sort(order, std::greater(), [&](size_t n) { return std::pair(efforts[n], n); });
  const int64_t total = std::ssize(kernels);
  std::vector<std::string> refusals(kernels.size());
  const auto job = [&](int64_t n) {
    CompiledKernel& kernel = kernels[order[n]];
    try {
      static_cast<BuiltKernel&>(kernel) =
          build_or_recall({kernel.source, kernel.name, target, kernel.source.decisions_in(records)});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported)
        fail(error.kind(), "{}: {}", describe(*kernel.callers.front()), error.what());
      refusals[order[n]] = error.what();
    }
  };
  progress(0, total);
  run_in_parallel(total, job, [&](int64_t done) {
    if (done < total) progress(done, total);
  });

  std::string lines;
  for (size_t n = 0; n < kernels.size(); ++n) {
    const std::string reason = refusals[n];
    if (reason.empty()) continue;
    Binding all{.op = kernels[n].name};
    for (size_t same = n; same < kernels.size(); ++same) {
      if (refusals[same] != reason) continue;
      refusals[same].clear();
      for (const Binding* caller : kernels[same].callers)
        all.nodes.insert(all.nodes.end(), caller->nodes.begin(), caller->nodes.end());
    }
    lines += fmt::format("{}{}: {}", lines.empty() ? "" : "\n", describe(all), reason);
  }
  if (!lines.empty()) fail(ErrorKind::Unsupported, "{}", lines);
  progress(total, total);
}

}  // namespace tw
