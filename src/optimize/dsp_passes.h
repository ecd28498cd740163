// The passes that keep a quantised model in integers from end to end, for a DSP, whose floats are slower and
// less exact. `use_integer_kernels` runs them, on a graph whose constants are folded.
#pragma once

#include "graph/graph.h"
#include "target/target.h"

namespace tw {

/// Requantises in fixed point, which moves a result by at most one step, and keeps images as words between
/// the convolutions, poolings and additions that do so:
///
///   quantize(relu(integer_conv(x, w) * scales + bias))  =>  unpack_words(word_conv(words of x, w, ...))
///   quantize(integer_matmul(x, w) * scales + bias)      =>  requantize(integer_matmul(x, w), ...)
Graph use_fixed_point(const Graph& graph, const Target& target);

/// Where a model allows it, quantises the floats that multiply 4-bit weights to bytes, as ONNX Runtime does.
Graph use_nibble_products(const Graph& graph, const Target& target);

}  // namespace tw
