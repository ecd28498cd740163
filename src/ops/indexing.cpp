// Operators that pick each element from one of several places.
#include <algorithm>

#include "arith/analyzer.h"
#include "ops/common.h"

namespace tw {
namespace {

Tensor concat(const std::vector<Tensor>& inputs, int64_t axis) {
  const Tensor& first = inputs.front();
  axis = normal_axis(axis, first.rank());
  std::vector<Tensor> parts;
  std::vector<Expr> starts = {0};
  for (const Tensor& input : inputs) {
    require_same_dtype(first, input);
    require(input.rank() == first.rank(), "cannot join the shapes {} and {}", first.shape(), input.shape());
    for (int64_t d = 0; d < first.rank(); ++d) {
      if (d == axis) continue;
      require(input.dim(d) == first.dim(d), "cannot join the shapes {} and {} along axis {}", first.shape(),
              input.shape(), axis);
    }
    if (is_const(input.dim(axis), 0)) continue;
    parts.push_back(input);
    starts.push_back(simplify(starts.back() + input.dim(axis)));
  }
  if (parts.empty()) parts.push_back(first);

  const auto search = [&](const auto& self, const Index& i, size_t begin, size_t end) -> Expr {
    if (end - begin == 1) return parts[begin](with(i, axis, i[axis] - starts[begin]));
    const size_t middle = (begin + end) / 2;
    return if_then_else(i[axis] < starts[middle], self(self, i, begin, middle), self(self, i, middle, end));
  };
  return compute(
      with(first.shape(), axis, starts.back()),
      [&](const Index& i) { return search(search, i, 0, parts.size()); }, "concat");
}

Shape padded_shape(const Tensor& x, const Shape& inner, const Shape& before, const Shape& after) {
  require(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(),
          "needs padding for each axis of {}, got {} and {}", x.shape(), before, after);
  require_moderate(joined({before, after}), "the padding");
  Shape shape;
  for (int64_t d = 0; d < x.rank(); ++d) {
    shape.push_back(simplify(before[d] + inner[d] + after[d]));
    require(shape.back() >= 0, "the padding {} and {} removes more than there is of {}", before, after,
            x.shape());
  }
  return shape;
}

/// Negative padding crops.
Tensor pad(const Tensor& x, const Tensor& fill, const Shape& before, const Shape& after) {
  require_same_dtype(x, fill);
  require(fill.rank() == 0, "the value to pad with must be a scalar, got the shape {}", fill.shape());
  return pad_to(x, padded_shape(x, x.shape(), before, after), before, fill());
}

/// Pads with elements of `x` itself. `mode` is "edge", "reflect" or "wrap".
Tensor extend(const Tensor& x, const Shape& before, const Shape& after, const std::string& mode) {
  require(mode == "edge" || mode == "reflect" || mode == "wrap",
          "unknown mode '{}'; the modes are edge, reflect and wrap", mode);
  const Shape shape = padded_shape(x, x.shape(), before, after);
  const auto element = [&](Index i) {
    for (int64_t d = 0; d < x.rank(); ++d) {
      if (is_const(before[d], 0) && is_const(after[d], 0)) continue;
      const Expr& size = x.dim(d);
      require(before[d] >= 0 && after[d] >= 0, "padding by {} cannot be negative, got {} and {}", mode,
              before, after);
      require(size > 0, "cannot pad the empty axis {} by {}", d, mode);
      const Expr position = i[d] - before[d];
      const Expr period = max(2 * size - 2, 1);
      const Expr outside = mode == "edge"   ? min(max(position, 0), size - 1)
                           : mode == "wrap" ? position % size
                                            : min(position % period, period - position % period);
      // Loops are cut at this test, which leaves a plain copy in the middle.
      i[d] = select(position >= 0 && position < size, position, outside);
    }
    return x(i);
  };
  return compute(shape, element, "extend");
}

/// Puts `steps[d] - 1` zeros between the neighbours along each axis, and then pads with zeros, or crops.
Tensor spread(const Tensor& x, const std::vector<int64_t>& steps, const Shape& before, const Shape& after) {
  require(std::ssize(steps) == x.rank(), "needs a step for each axis of {}", x.shape());
  Shape inner;
  for (int64_t d = 0; d < x.rank(); ++d) {
    require(steps[d] > 0, "a stride must be positive, got {}", steps[d]);
    inner.push_back((x.dim(d) - 1) * steps[d] + 1);
  }
  const auto element = [&](Index i) {
    Expr inside = make_bool(true);
    for (int64_t d = 0; d < x.rank(); ++d) {
      if (steps[d] == 1 && is_const(before[d], 0) && is_const(after[d], 0)) continue;
      const Expr position = i[d] - before[d];
      inside = logical_and(inside, position >= 0 && position < inner[d] && position % steps[d] == 0);
      i[d] = position / steps[d];
    }
    return if_then_else(inside, x(i), make_int(x.dtype(), 0));
  };
  return compute(padded_shape(x, inner, before, after), element, "spread");
}

/// Along each axis, `steps[d]` of the parts take turns. They are listed with the last axis's turn the
/// fastest, and may have more elements than `shape` takes.
Tensor interleave(const std::vector<Tensor>& parts, const std::vector<int64_t>& steps, const Shape& shape) {
  const auto is_step = [](int64_t step) { return step > 0; };
  require(steps.size() == shape.size() && std::ranges::all_of(steps, is_step) &&
              const_int(element_count({steps.begin(), steps.end()})) == std::ssize(parts),
          "the steps do not suit {} parts and the shape {}", parts.size(), shape);
  for (const Tensor& part : parts) {
    require_same_dtype(parts.front(), part);
    require(part.rank() == std::ssize(shape), "a part of the shape {} cannot fill {}", part.shape(), shape);
    for (int64_t d = 0; d < part.rank(); ++d)
      require(part.dim(d) * steps[d] >= shape[d], "a part of the shape {} cannot fill {}", part.shape(),
              shape);
  }
  const auto pick = [&](const auto& self, const Index& i, size_t d, int64_t number) -> Expr {
    if (d == steps.size()) return parts[number](i);
    const auto in_turn = [&](int64_t turn) {
      return self(self, with(i, d, i[d] / steps[d]), d + 1, number * steps[d] + turn);
    };
    Expr value = in_turn(steps[d] - 1);
    for (int64_t turn = steps[d] - 1; turn-- > 0;)
      value = if_then_else(i[d] % steps[d] <= turn, in_turn(turn), value);
    return value;
  };
  return compute(shape, [&](const Index& i) { return pick(pick, i, 0, 0); }, "interleave");
}

void require_indices(const Tensor& indices) {
  require(indices.dtype().code == TypeCode::Int, "indices must be signed integers, got {}", indices.dtype());
}

/// Replaces `axis` by the axes of `indices`.
Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) {
  require_indices(indices);
  axis = normal_axis(axis, x.rank());
  const int64_t end = axis + indices.rank();
  const auto element = [&](const Index& i) {
    const Expr picked = checked_index(indices(part(i, axis, end)), x.dim(axis));
    return x(joined({part(i, 0, axis), {picked}, part(i, end, std::ssize(i))}));
  };
  return compute(joined({part(x.shape(), 0, axis), indices.shape(), part(x.shape(), axis + 1, x.rank())}),
                 element, "gather");
}

/// Each element of `indices` picks along `axis`, at its own position on the other axes.
Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis) {
  axis = normal_axis(axis, x.rank());
  require_element_indices(x, indices, axis);
  return compute(
      indices.shape(),
      [&](const Index& i) { return x(with(i, axis, checked_index(indices(i), x.dim(axis)))); },
      "gather_elements");
}

/// Each row of `indices` picks along the axes that follow the first `batch_dims`.
Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_dims) {
  const int64_t depth = index_depth(x, indices, batch_dims);
  return compute(
      joined({part(indices.shape(), 0, indices.rank() - 1), part(x.shape(), batch_dims + depth, x.rank())}),
      [&](const Index& i) { return x(picked_by_row(x, indices, batch_dims, i)); }, "gather_nd");
}

}  // namespace

Expr checked_index(const Expr& index, const Expr& extent) {
  return Checked{cast(kIndex, index), extent, "index {} is out of range for an axis of size {}"};
}

void require_element_indices(const Tensor& x, const Tensor& indices, int64_t axis) {
  require_indices(indices);
  require(indices.rank() == x.rank(), "the indices {} need as many axes as the data {}", indices.shape(),
          x.shape());
  for (int64_t d = 0; d < x.rank(); ++d) {
    if (d == axis) continue;
    require(indices.dim(d) <= x.dim(d), "the indices {} reach past the data {}", indices.shape(), x.shape());
  }
}

int64_t index_depth(const Tensor& x, const Tensor& indices, int64_t batch_dims) {
  require_indices(indices);
  require(batch_dims >= 0 && batch_dims < indices.rank(),
          "batch_dims is {}, but the indices have the shape {}", batch_dims, indices.shape());
  const int64_t depth = const_int(indices.dim(-1)).value_or(-1);
  require(depth >= 0 && batch_dims + depth <= x.rank(),
          "the last axis of the indices {} does not suit the data {}", indices.shape(), x.shape());
  for (int64_t d = 0; d < batch_dims; ++d) {
    require(indices.dim(d) == x.dim(d), "the batch axes of {} and {} differ", x.shape(), indices.shape());
  }
  return depth;
}

Index picked_by_row(const Tensor& x, const Tensor& indices, int64_t batch_dims, const Index& i) {
  const int64_t rows = indices.rank() - 1;
  Index element = part(i, 0, batch_dims);
  for (int64_t n = 0; n < const_int(indices.dim(-1)); ++n)
    element.push_back(checked_index(indices(joined({part(i, 0, rows), {n}})), x.dim(batch_dims + n)));
  return joined({element, part(i, rows, std::ssize(i))});
}

void add_indexing(OperatorRegistry& registry) {
  registry.add("concat", concat, {"axis"});
  registry.add("pad", pad, {"before", "after"});
  registry.add("extend", extend, {"before", "after", "mode"});
  registry.add("interleave", interleave, {"steps", "shape"});
  registry.add("spread", spread, {"steps", "before", "after"});
  registry.add("gather", gather, {"axis"});
  registry.add("gather_elements", gather_elements, {"axis"});
  registry.add("gather_nd", gather_nd, {"batch_dims"});
}

}  // namespace tw
