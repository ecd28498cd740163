#pragma once

#include "graph/graph.h"

namespace tw {

/// One binding that computes what `members`, which are in order, do. Its result is the last one's. Constants
/// with one element become immediates.
Binding compose(const Graph& graph, const std::vector<ValueId>& members);

}  // namespace tw
