#include "driver/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "arith/layout.h"
#include "graph/compound.h"
#include "ir/visit.h"
#include "optimize/pack_weights.h"
#include "optimize/plan_memory.h"
#include "support/integer.h"
#include "tilewright/abi.h"

namespace tw {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json describe_buffer(const CompiledKernel& kernel, size_t n) {
  const Tensor tensor(kernel.buffers[n]);
  const IndexMap& layout = kernel.layouts[n];
  Json buffer = {{"type", fmt::format("{}{}", tensor.dtype(), tensor.shape())},
                 {"scope", to_string(kernel.scopes[n])},
                 {"layout", layout.is_identity() ? Json() : Json(to_string(layout))}};
  const Shape stored = mapped_shape(layout, tensor.shape());
  if (kernel.scopes[n].tag == ".texture" && stored.size() >= 3) {
    buffer["image"] = {or_null(const_int(stored.end()[-2])),
                       or_null(const_int(element_count({stored.begin(), stored.end() - 2})))};
  }
  return buffer;
}

/// The most bytes of constant size that `stmt` holds at once in each scope.
std::map<std::string, int64_t> peak_bytes(const Stmt& stmt) {
  std::map<std::string, int64_t> peaks;
  for_each_child(stmt, [&](const Stmt& child) {
    for (const auto& [scope, bytes] : peak_bytes(child)) peaks[scope] = std::max(peaks[scope], bytes);
  });
  if (const auto* allocation = stmt.as<Allocate>()) {
    for (const Buffer& buffer : allocation->buffers) {
      peaks[to_string(buffer->scope)] +=
          const_int(element_count(buffer->shape)).value_or(0) * buffer->dtype.bytes();
    }
  }
  return peaks;
}

Json describe_caller(const Binding& caller, const std::optional<KernelCost>& cost) {
  return {{"label", describe(caller)},
          {"nodes", caller.nodes},
          {"operations", cost ? Json(cost->operations) : Json()},
          {"arithmetic", cost ? Json(to_string(cost->arithmetic)) : Json()},
          {"bytes", cost ? Json(cost->bytes) : Json()},
          {"weight_bytes", cost ? Json(cost->weight_bytes) : Json()}};
}

Json describe_kernel(const CompiledKernel& kernel, const ExampleSizes& sizes) {
  std::vector<std::string> nodes;
  Json callers = Json::array();
  for (const Binding* caller : kernel.callers) {
    nodes.insert(nodes.end(), caller->nodes.begin(), caller->nodes.end());
    callers.push_back(describe_caller(*caller, cost_of(*caller, kernel.source.storage, sizes)));
  }
  Json buffers = Json::array();
  for (size_t n = 0; n < kernel.layouts.size(); ++n) buffers.push_back(describe_buffer(kernel, n));
  std::vector<Stmt> bodies;
  for (const PrimFunc& func : kernel.unit.functions) bodies.push_back(func.body);
  const Stmt body = seq(bodies);
  Json choices = Json::object();
  for (const Choice& choice : kernel.choices) choices[choice.name] = choice.taken;
  const auto cost = cost_of(*kernel.callers.front(), kernel.source.storage, sizes);
  return {
      {"name", kernel.name},
      {"key", kernel.source.key()},
      {"nodes", nodes},
      {"calls", kernel.callers.size()},
      {"callers", callers},
      {"flops", cost ? Json(cost->flops) : Json()},
      {"buffers", buffers},
      {"scratch", body ? Json(peak_bytes(body)) : Json::object()},
      {"schedule", kernel.trace},
      {"choices", choices},
      {"is_tuned", std::ranges::any_of(kernel.choices, [](const Choice& c) { return c.taken != c.usual; })},
      {"notes", kernel.notes}};
}

/// Each tensor in the arena, with the first and the last of the graph's calls that use it; or null if a run
/// decides their sizes.
Json describe_memory(const Graph& graph, const ExampleSizes& sizes) {
  const MemoryPlan plan = plan_memory(graph, Phases(graph));
  std::vector<int64_t> offsets = {0};
  for (const MemoryPlan::Slot& slot : plan.slots) {
    int64_t largest = 0;
    for (const Expr& size : slot.sizes) {
      const auto bytes = sizes(size);
      if (!bytes) return {};
      largest = std::max(largest, *bytes);
    }
    offsets.push_back(offsets.back() + round_up(largest, TW_ALIGNMENT));
  }
  Json tensors = Json::array();
  std::map<size_t, size_t> tenants;  // Of the slots.
  int64_t call = -1;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Binding& binding = graph[value];
    if (binding.compound && !binding.compound->bodies.empty()) return {};
    call += has_kernel(binding) ? 1 : 0;
    for (const ValueId input : binding.inputs) {
      const auto [space, slot] = plan.places[input];
      if (has_kernel(binding) && space == MemoryPlan::Space::Arena) tensors[tenants.at(slot)]["last"] = call;
    }
    const auto [space, slot] = plan.places[value];
    if (space != MemoryPlan::Space::Arena || binding.pattern == Pattern::Reshape) continue;
    tenants[slot] = tensors.size();
    tensors.push_back({{"type", fmt::format("{}{}", binding.dtype(), binding.shape())},
                       {"offset", offsets[slot]},
                       {"bytes", or_null(sizes(stored_bytes(binding.result, binding.layout)))},
                       {"is_texture", binding.is_texture},
                       {"first", call},
                       {"last", call}});
  }
  return tensors;
}

/// What the host program does itself, besides calling kernels.
void add_host_work(Json& lines, const Graph& graph) {
  for (const Binding& binding : graph.bindings) {
    const char* work = step_of<Branch>(binding)         ? "takes a branch"
                       : step_of<Loop>(binding)         ? "runs a loop"
                       : step_of<ReadElements>(binding) ? "waits for a tensor, and reads sizes or a condition"
                                                        : nullptr;
    if (work) lines.push_back(fmt::format("{}: {}", describe(binding), work));
  }
}

Json describe_host_work(const std::vector<GraphFunction>& functions) {
  Json lines = Json::array();
  for (const auto& [name, graph] : functions) {
    for (const Port& input : graph.inputs) {
      if (!graph[input.value].size())
        lines.push_back(fmt::format("input '{}': works out sizes from its shape", input.name));
    }
    for_each_graph(graph, [&](const Graph& each) { add_host_work(lines, each); });
    const MemoryPlan plan = plan_memory(graph, Phases(graph));
    for (size_t n = 0; n < graph.outputs.size(); ++n) {
      const Port& output = graph.outputs[n];
      if (!output.overwrites && plan.places[output.value] != MemoryPlan::Place{MemoryPlan::Space::Output, n})
        lines.push_back(fmt::format("output '{}': copies it into place", output.name));
    }
  }
  return lines;
}

Json describe_limits(const Target& target) {
  Json limits = Json::object();
  if (target.is_hexagon()) limits["global.vtcm"] = target.vtcm_bytes;
  if (target.is_gpu()) limits["shared"] = target.gpu.shared_bytes;
  if (target.gpu.uses_textures) limits["image"] = target.gpu.image_limit;
  return limits;
}

}  // namespace

std::string write_report(const Target& target, const std::vector<GraphFunction>& functions,
                         const std::vector<CompiledKernel>& kernels, std::optional<int64_t> arena,
                         int64_t weight_bytes, const std::string& interface, const ExampleSizes& sizes) {
  Json report = {{"target", to_string(target)},
                 {"arena_bytes", or_null(arena)},
                 {"weight_bytes", weight_bytes},
                 {"limits", describe_limits(target)},
                 {"host_work", describe_host_work(functions)},
                 {"memory", describe_memory(functions[0].graph, sizes)},
                 {"kernels", Json::array()}};
  for (const CompiledKernel& kernel : kernels) report["kernels"].push_back(describe_kernel(kernel, sizes));
  if (!interface.empty()) report["interface"] = Json::parse(interface);
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tw
