// What the families of operators share.
#pragma once

#include "graph/graph.h"
#include "graph/operator.h"
#include "te/require.h"
#include "te/tensor.h"

namespace tw {

void add_elementwise(OperatorRegistry& registry);
void add_views(OperatorRegistry& registry);
void add_indexing(OperatorRegistry& registry);
void add_resize(OperatorRegistry& registry);
void add_reductions(OperatorRegistry& registry);
void add_running_totals(OperatorRegistry& registry);
void add_contractions(OperatorRegistry& registry);
void add_windows(OperatorRegistry& registry);
void add_winograd(OperatorRegistry& registry);
void add_selection(OperatorRegistry& registry);
void add_scatter(OperatorRegistry& registry);
void add_iterative(OperatorRegistry& registry);
void add_quantization(OperatorRegistry& registry);
void add_grouped_products(OperatorRegistry& registry);

/// `axis` counted from the start. Refuses one that is out of range.
int64_t normal_axis(int64_t axis, int64_t rank);
/// Likewise, in the order given. Refuses an axis that comes twice.
std::vector<int64_t> normal_axes(std::vector<int64_t> axes, int64_t rank);

/// Refuses a size, stride or padding so large that arithmetic on it could overflow.
void require_moderate(const std::vector<Expr>& values, std::string_view what);
void require_float(const Tensor& x);
void require_number(const Tensor& x);
void require_same_dtype(const Tensor& a, const Tensor& b);
/// `what` is plural: "the updates".
void require_shape(const Tensor& x, const Shape& shape, std::string_view what);

// What gathers and scatters share.

/// A subscript that comes from data. One out of range fails the run.
Expr checked_index(const Expr& index, const Expr& extent);
/// For `indices` that pick along `axis`, each at its own position on the other axes.
void require_element_indices(const Tensor& x, const Tensor& indices, int64_t axis);
/// How many axes of `x`, after the first `batch_dims`, each row of `indices` picks along.
int64_t index_depth(const Tensor& x, const Tensor& indices, int64_t batch_dims);
/// The element of `x` for `i`, which is a row of `indices` and then a position in what that picks.
Index picked_by_row(const Tensor& x, const Tensor& indices, int64_t batch_dims, const Index& i);

/// The shape that both broadcast to, by numpy's rule. A symbolic dimension never stretches.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// The subscripts in `shape` of the element that broadcasting puts at `index`.
Index broadcast_index(const Shape& shape, const Index& index);
inline Expr broadcast_load(const Tensor& x, const Index& index) {
  return x(broadcast_index(x.shape(), index));
}

/// 16-bit floats are added up and put through formulas as float32.
DataType working_type(DataType type);
inline Expr widen(const Expr& value) { return cast(working_type(value.dtype()), value); }
inline Condition is_nan(const Expr& value) { return Condition(binary(BinaryOp::Ne, value, value)); }
/// How a contraction combines an element of each operand.
using Multiply = Expr (*)(const Expr&, const Expr&);
inline Expr widened_product(const Expr& a, const Expr& b) { return widen(a) * widen(b); }
/// `x` if it has that type, and otherwise one more stage.
Tensor cast_to(DataType type, const Tensor& x);

/// `x` with `before[d]` elements of `fill` in front of each axis, and as many behind as make up `shape`.
Tensor pad_to(const Tensor& x, const Shape& shape, const std::vector<Expr>& before, const Expr& fill);

/// The entries [begin, end) of a list.
inline std::vector<Expr> part(const std::vector<Expr>& list, int64_t begin, int64_t end) {
  return {list.begin() + begin, list.begin() + end};
}
std::vector<Expr> joined(std::initializer_list<std::vector<Expr>> lists);

}  // namespace tw
