// The passes that make one operator of several, or a better one. They run on a graph whose constants are
// folded, and leave new ones to fold.
#pragma once

#include "optimize/weight_passes.h"

namespace tw {

/// Works out at compile time all the scales between one set of integers and the next bytes. A result that is
/// within a rounding error of a half may move by a step.
///
///   quantize(relu(total * scales + bias + dequantize(x)))  =>  rescale(offsets, total, factors, x, factors)
Graph fold_rescaling(const Graph& graph);

/// A transposed convolution is given as a convolution of an image that is spread out with zeros. Makes one
/// for each phase of the strides instead, with only the taps that meet the image. On a CPU, also interpolates
/// along the last axis before the others grow.
///
///   conv(spread(x, 2), w)  =>  interleave(conv(x, w[1::2]), conv(x, w[0::2]))
Graph split_upsampling(const Graph& graph, const Target& target);

/// On a CPU, a 1x1 convolution with no other window near it would put its image in blocks of channels only to
/// take them apart again. Makes it a product of matrices, with the pixels as the columns.
Graph multiply_lone_convolutions(const Graph& graph, const Target& target);

/// Makes one product of those that cut one tensor into heads, as the queries, keys and values of attention
/// do:
///
///   heads(x w + a), heads(x v * s)  =>  heads(y[..., :n]), heads(y[..., n:]),
///                                       where y = (x [w v] + [a 0]) * [1 s]
Graph merge_projections(const Graph& graph, DerivedConstants& derived);

/// On a CPU, makes a kernel with an online softmax of two float32 products and all that is between them. It
/// reads through the views before it, and writes through a transpose after it:
///
///   matmul(softmax(causal_mask(matmul(q, k) * scale + bias)), v)  =>  attention(q, k, v, bias)
///
/// On tensor cores it does so for products of 16 bits, and for float32 ones if they may be rounded to
/// `precision`.
Graph fuse_attention(const Graph& graph, const Target& target, std::optional<DataType> precision);

}  // namespace tw
