// The passes from graph to graph, in the order in which they run. Each takes time linear in the graph's size,
// and leaves no dead code. None enters a nested graph.
#pragma once

#include "graph/evaluate.h"
#include "graph/graph.h"
#include "target/target.h"

namespace tw {

/// Drops the bindings that no output needs, other than inputs, pinned compounds and the results of
/// compounds that stay.
Graph remove_dead_code(Graph graph);

/// Keeps one of each set of bindings that apply the same operator to the same values, and of equal small
/// constants.
Graph merge_common_subexpressions(const Graph& graph);

/// Runs a graph, as `interpret_graph` does.
using GraphRunner =
    FunctionRef<std::vector<ConstantTensor>(const Graph&, const std::vector<ConstantTensor>&)>;

/// Does on the integers what a model does on their dequantised values, and multiplies bytes four at a time:
///
///   conv(dequantize(x), dequantize(w))  =>  (byte_conv(x, w) - zero * sum(w)) * scales, and matmul alike
///   matmul(x, dequantize(w))            =>  matmul_by_levels(x, w), whose weights stay small
///   quantize(max_pool(dequantize(x)))   =>  max_pool(x)
///
/// `winograd` allows that method, which pays on x86 without VNNI.
Graph use_integer_kernels(const Graph& graph, const Target& target, bool winograd, GraphRunner run);

/// The most bits that weights may have in the target's fastest exact products of bytes: 7 or 8.
int64_t fastest_weight_bits(const Target& target);

/// In a network whose channels come last, each convolution or pooling stands between two transposes. Moves
/// the second past elementwise operators, padding and joins, until it meets the next one's first:
///
///   to_nchw(relu(to_nhwc(conv(x)) + bias))  =>  relu(conv(x) + to_nchw(bias))
Graph sink_transposes(const Graph& graph);

/// A product with the rows (batch, length) would divide by a symbolic length to place each row of a tile.
/// Gives it one axis of rows instead, and its epilogue too:
///
///   relu(matmul(x, w) + bias)  =>  reshape(relu(matmul(reshape(x, [batch * length, k]), w) + bias))
Graph merge_rows(const Graph& graph);

/// Rewrites operators into cheaper ones:
///
///   reshape(reshape(x))  =>  reshape(x)        power(x, 2)          =>  x * x
///   erf(x / c)           =>  erf(x * (1 / c))  transpose(x) * c     =>  transpose(x * c)
///   gather(x, 2)         =>  x[2], a view      log(sum(exp(x)))     =>  log_sum_exp(x)
Graph simplify_operators(const Graph& graph);

/// Moves into a convolution the zero padding before it, and the constant scales and shifts of its channels
/// after it, which is what batch normalisation comes to:
///
///   conv(pad(x), w, b) * s + t  =>  conv(x, w * s, b * s + t, pads)
Graph fold_into_convolutions(const Graph& graph);

/// Rounds the operands and the results of float32 products to `half`, which is float16 or bfloat16. Sums, and
/// all other arithmetic, stay in float32, and so do the graph's inputs and outputs:
///
///   matmul(relu(conv(x, w) + b), v)  =>  wide(matmul(half(relu(wide(conv(half(x), half(w))) + b)), half(v)))
Graph use_half_precision(const Graph& graph, DataType half);

/// Replaces what depends only on constants by its value, with one call of `run`. A large broadcast of a few
/// elements is left to fuse into its consumers.
Graph fold_constants(const Graph& graph, GraphRunner run);

/// Computes 3x3 convolutions with constant weights by Winograd's method, where that saves enough time to pay
/// for its larger weights. The new weights are left for `fold_constants` to work out.
Graph use_winograd(const Graph& graph, const Target& target);

/// Makes one binding of each group that should be one kernel. A group has one result, and at most one anchor,
/// except that reductions along the same rows count as one. It takes:
///
/// - the elementwise consumers of its anchor, as far as they keep its shape;
/// - the views that only it reads, except for the image of a window;
/// - the elementwise and injective producers that only it reads, where that computes no element twice.
///
/// Constants with one element become immediates.
Graph fuse(const Graph& graph);

/// Lays out images as (n, c // B, spatial..., c % B), from the windows that make them to whatever needs them
/// row-major, and adds the conversions at those edges.
Graph choose_layouts(const Graph& graph, const Target& target);

/// On a CPU, makes one kernel of a fused group and its only reader, if they pass each other whole rows, of
/// which there are too many for the cache: a depthwise convolution and a pointwise one, or a product and a
/// norm.
Graph chain_kernels(Graph graph, const Target& target);

/// Keeps in a texture each image in blocks of four channels that fits in one, and whose bytes no alias needs.
Graph choose_textures(Graph graph, const Target& target);

}  // namespace tw
