// What a definition's structure says about it.
#pragma once

#include "graph/graph.h"

namespace tw {

Pattern classify(const std::vector<Tensor>& parameters, const Tensor& result);

/// The subscripts in `source` of the element that is at `index` once it is reshaped to `shape`. Only the
/// dimensions that the reshape merges need division.
Index index_before_reshape(const Shape& source, const Shape& shape, const Index& index);

/// Whether the two are surely the same.
bool same_size(const Expr& a, const Expr& b);
bool same_shape(const Shape& a, const Shape& b);

/// The loads in a stage's formula, in order.
std::vector<const Load*> loads_of(const Tensor& stage);

/// How often the formula of a stage is evaluated, unless that is symbolic.
std::optional<double> count_points(const Tensor& stage);
/// The sum of that over the stages of `result`.
std::optional<double> count_steps(const Tensor& result);

/// How the channels of a `Window` binding's result depend on those of its image.
struct ChannelGroups {
  size_t image;        ///< Which input is the image.
  int64_t count;       ///< Each result reads the channels of one of this many groups; 0 if that is symbolic.
  int64_t stride = 0;  ///< From one window to the next along the last axis; 0 if it works on patches.
  Shape terms;         ///< The extents of what each result reduces.
};
ChannelGroups channel_groups(const Binding& window);

}  // namespace tw
