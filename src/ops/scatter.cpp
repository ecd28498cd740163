// Operators that write to places that data picks. Updates are applied in row-major order.
#include <map>

#include "graph/pattern.h"
#include "ops/programs.h"

namespace tw {
namespace {

/// Runs `body` for each index of `shape`, in vectors of 64 bytes of `type`. The iterations are independent.
Stmt in_vectors(const Shape& shape, DataType type, FunctionRef<Stmt(const Index&)> body) {
  const Expr count = element_count(shape);
  const int64_t lanes = is_const(count, 1) ? 1 : 64 / type.bytes();
  return repeat(ceil_div(count, lanes), [&](const Expr& n) {
    return vectorized(lanes, [&](const Expr& lane) -> Stmt {
      return If{n * lanes + lane < count, body(index_before_reshape(shape, {count}, {n * lanes + lane}))};
    });
  });
}

/// `x`, with each element of `updates` merged into the one at `target` of its index. The updates
/// have slices of `x` along their axes from `first_whole` on.
Tensor scatter(const Tensor& x, const Tensor& updates, int64_t first_whole, const std::string& reduction,
               FunctionRef<Index(const Index&)> target) {
  using enum BinaryOp;
  static const std::map<std::string, std::pair<BinaryOp, BinaryOp>> kOnNumbersAndBools = {
      {"add", {Add, Or}}, {"mul", {Mul, And}}, {"max", {Max, Or}}, {"min", {Min, And}}};
  require(reduction == "none" || kOnNumbersAndBools.contains(reduction),
          "unknown reduction '{}'; they are none, add, mul, max and min", reduction);
  require_same_dtype(x, updates);
  return program(x.shape(), x.dtype(), "scatter", [&](const Tensor& result) {
    const auto update = [&](const Index& i) -> Stmt {
      const Index place = target(i);
      if (reduction == "none") return Store{result, place, updates(i)};
      const auto [on_numbers, on_bools] = kOnNumbersAndBools.at(reduction);
      return Store{result, place,
                   binary(x.dtype().is_bool() ? on_bools : on_numbers, result(place), updates(i))};
    };
    const auto update_slice = [&](const Index& row) {
      return in_vectors(part(updates.shape(), first_whole, updates.rank()), x.dtype(),
                        [&](const Index& i) { return update(joined({row, i})); });
    };
    return seq(
        {in_vectors(x.shape(), x.dtype(), [&](const Index& i) -> Stmt { return Store{result, i, x(i)}; }),
         for_each_index(part(updates.shape(), 0, first_whole), update_slice)});
  });
}

/// The inverse of `gather_elements`.
Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
                        const std::string& reduction) {
  axis = normal_axis(axis, x.rank());
  require_element_indices(x, indices, axis);
  require_shape(updates, indices.shape(), "the updates");
  return scatter(x, updates, updates.rank(), reduction,
                 [&](const Index& i) { return with(i, axis, checked_index(indices(i), x.dim(axis))); });
}

/// The inverse of `gather_nd`.
Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates,
                  const std::string& reduction) {
  const int64_t rows = indices.rank() - 1;
  const int64_t depth = index_depth(x, indices, 0);
  require_shape(updates, joined({part(indices.shape(), 0, rows), part(x.shape(), depth, x.rank())}),
                "the updates");
  return scatter(x, updates, rows, reduction,
                 [&](const Index& i) { return picked_by_row(x, indices, 0, i); });
}

}  // namespace

void add_scatter(OperatorRegistry& registry) {
  registry.add("scatter_elements", scatter_elements, {"axis", "reduction"});
  registry.add("scatter_nd", scatter_nd, {"reduction"});
}

}  // namespace tw
