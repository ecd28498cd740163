#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "optimize/kernel_job.h"

namespace tw {

/// One function of the artifact, which any number of bindings call.
struct CompiledKernel : BuiltKernel {
  std::string name;  ///< Also its symbol.
  KernelSource source;
  const Graph* graph = nullptr;         ///< Of the first of the callers.
  std::vector<const Binding*> callers;  ///< In order.
  std::vector<Buffer> buffers;          ///< The inputs, and then the results.
};

/// Whether running the binding is a call of a kernel.
bool has_kernel(const Binding& binding);
/// That kernel, before it is scheduled.
KernelSource source_of(const Graph& graph, const Binding& binding);

/// The distinct kernels, not yet built, in the order of their first calls.
std::vector<CompiledKernel> distinct_kernels(const std::vector<GraphFunction>& functions);

/// Schedules, lowers and compiles them, on all CPUs. `progress` is called on this thread with the number done
/// and the total. If the target cannot do some, the error names them all.
void compile_kernels(std::span<CompiledKernel> kernels, const Target& target, const Records& records,
                     FunctionRef<void(int64_t, int64_t)> progress);

}  // namespace tw
