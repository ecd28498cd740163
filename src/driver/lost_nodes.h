#pragma once

#include "graph/graph.h"

namespace tw {

/// A pass that makes one binding of several keeps only the last one's nodes. This gives each node of `source`
/// that `simplified` has lost to the binding that does its work, so that reports and errors name it:
///
///   quantize(conv(dequantize(x)))  =>  one integer convolution, which stands for all three
Graph restore_lost_nodes(const Graph& source, Graph simplified);

}  // namespace tw
