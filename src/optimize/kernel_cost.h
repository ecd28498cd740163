// The least that a kernel has to do, read off its definition.
#pragma once

#include <map>

#include "autoschedule/autoschedule.h"
#include "graph/graph.h"
#include "ir/visit.h"

namespace tw {

/// The shapes of some inputs in a typical run, by name.
using ExampleShapes = std::map<std::string, std::vector<int64_t>>;

/// What the symbolic dimensions of a graph come to in such a run. Those of the other inputs are 1.
class ExampleSizes {
 public:
  /// Knows only constants.
  ExampleSizes() = default;
  ExampleSizes(const Graph& graph, const ExampleShapes& shapes);

  /// Nothing for a size that depends on data.
  std::optional<int64_t> operator()(const Expr& size) const;

 private:
  VarMap values_;
};

struct KernelCost {
  double flops = 0;       ///< Each arithmetic operation or function on floats counts as one.
  double operations = 0;  ///< The same, with those on integers that are data. A dot of four bytes is eight.
  DataType arithmetic;  ///< Of the factors of its busiest stage, if that multiplies; otherwise of its result.
  double bytes = 0;     ///< Each element that it reads or writes, once.
  double weight_bytes = 0;  ///< Those of them that are constant.
};

/// Nothing for a kernel that a user gave, or whose sizes are not known. `storage` is that of its buffers.
std::optional<KernelCost> cost_of(const Binding& binding, const std::vector<Storage>& storage,
                                  const ExampleSizes& sizes = {});

}  // namespace tw
