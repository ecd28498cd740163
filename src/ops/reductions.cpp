// Operators that combine the elements along some axes, and those that use such a result along the same axes.
#include <algorithm>
#include <numeric>

#include "ir/math.h"
#include "ops/common.h"

namespace tw {
namespace {

/// A tensor's shape seen as rows, each of which runs along the reduced axes.
class Rows {
 public:
  /// With `keep_dims`, the shape of one value a row has a 1 for each reduced axis.
  Rows(const Tensor& x, const std::vector<int64_t>& axes, bool keep_dims = false)
      : shape_(x.shape()), is_reduced_(x.rank()), keep_dims_(keep_dims) {
    for (int64_t axis : normal_axes(axes, x.rank())) is_reduced_[axis] = true;
  }

  /// The row that holds the element `index`.
  Index of(const Index& index) const { return without_reduced(index, 0); }
  Shape shape() const { return without_reduced(shape_, 1); }

  Expr length(DataType type) const {
    Expr count = 1;
    for (size_t d = 0; d < shape_.size(); ++d) count = is_reduced_[d] ? count * shape_[d] : count;
    return cast(type, count);
  }

  /// Combines `term` of each element of a row.
  Tensor reduce(BinaryOp combiner, FunctionRef<Expr(const Index&)> term, std::string name) const {
    const auto row = [&](const Index& i) {
      ReduceAxes axes;
      Index element;
      auto next = i.begin();
      for (size_t d = 0; d < shape_.size(); ++d) {
        if (is_reduced_[d]) axes.push_back(reduce_axis(shape_[d], fmt::format("k{}", axes.size())));
        element.push_back(is_reduced_[d] ? axes.back() : *next);
        if (!is_reduced_[d] || keep_dims_) ++next;
      }
      return tw::reduce(combiner, axes, term(element));
    };
    return compute(shape(), row, std::move(name));
  }

 private:
  std::vector<Expr> without_reduced(const std::vector<Expr>& list, const Expr& kept) const {
    std::vector<Expr> rest;
    for (size_t d = 0; d < list.size(); ++d) {
      if (!is_reduced_[d] || keep_dims_) rest.push_back(is_reduced_[d] ? kept : list[d]);
    }
    return rest;
  }

  Shape shape_;
  std::vector<bool> is_reduced_;
  bool keep_dims_;
};

template <BinaryOp kCombiner>
Tensor accumulate(const Tensor& x, const std::vector<int64_t>& axes, bool keep_dims) {
  require_number(x);
  const Rows rows(x, axes, keep_dims);
  return cast_to(x.dtype(), rows.reduce(kCombiner, [&](const Index& i) { return widen(x(i)); }, "total"));
}

template <BinaryOp kCombiner, BinaryOp kOnBools>
Tensor extremum(const Tensor& x, const std::vector<int64_t>& axes, bool keep_dims) {
  return Rows(x, axes, keep_dims)
      .reduce(x.dtype().is_bool() ? kOnBools : kCombiner, [&](const Index& i) { return x(i); }, "extremum");
}

Tensor mean(const Tensor& x, const std::vector<int64_t>& axes, bool keep_dims) {
  require_number(x);
  const Rows rows(x, axes, keep_dims);
  const DataType working = x.dtype().is_float()      ? working_type(x.dtype())
                           : x.dtype().is_unsigned() ? kUInt64
                                                     : kInt64;
  const Tensor total =
      rows.reduce(BinaryOp::Add, [&](const Index& i) { return cast(working, x(i)); }, "total");
  const BinaryOp divide = working.is_float() ? BinaryOp::Div : BinaryOp::TruncDiv;
  return compute(
      rows.shape(),
      [&](const Index& i) { return cast(x.dtype(), binary(divide, total(i), rows.length(working))); },
      "mean");
}

/// The position of the first or `last` extreme element along `axis`. NaN is the most extreme.
template <BinaryOp kCombiner>
Tensor find_extremum(const Tensor& x, int64_t axis, bool keep_dims, bool last) {
  require_number(x);
  axis = normal_axis(axis, x.rank());
  require(x.dim(axis) > 0, "axis {} of {} is empty", axis, x.shape());
  const Rows rows(x, {axis}, keep_dims);
  const Tensor best = rows.reduce(kCombiner, [&](const Index& i) { return x(i); }, "extremum");
  const BinaryOp prefer = last ? BinaryOp::Max : BinaryOp::Min;
  const auto candidate = [&](const Index& i) {
    const Condition matches = x(i) == best(rows.of(i));
    return select(x.dtype().is_float() ? matches || is_nan(x(i)) : matches, cast(kInt64, i[axis]),
                  identity_of(prefer, kInt64));
  };
  return rows.reduce(prefer, candidate, "position");
}

/// The terms that are exactly 1 are counted apart, so that tiny ones beside them are not lost.
Tensor log_of_total(const Rows& rows, FunctionRef<Expr(const Index&)> exponent) {
  const auto other = [&](const Index& i) {
    return select(exponent(i) == 0, 0, call(Intrinsic::Exp, {exponent(i)}));
  };
  const Tensor rest = rows.reduce(BinaryOp::Add, other, "rest");
  const Tensor ones = rows.reduce(
      BinaryOp::Add, [&](const Index& i) { return select(exponent(i) == 0, 1, make_int(rest.dtype(), 0)); },
      "ones");
  const auto element = [&](const Index& i) {
    return select(ones(i) == 0, call(Intrinsic::Log, {rest(i)}),
                  math_function("log1p", {rest(i) + (ones(i) - 1)}).expr);
  };
  return compute(rows.shape(), element, "log_total");
}

/// Overflows where `exp` does.
Tensor log_sum_exp(const Tensor& x, const std::vector<int64_t>& axes, bool keep_dims) {
  require_float(x);
  return cast_to(x.dtype(),
                 log_of_total(Rows(x, axes, keep_dims), [&](const Index& i) { return widen(x(i)); }));
}

template <bool kLog>
Tensor softmax(const Tensor& x, int64_t axis) {
  require_float(x);
  const Rows rows(x, {axis});
  const Tensor peak = rows.reduce(BinaryOp::Max, [&](const Index& i) { return widen(x(i)); }, "peak");
  const auto shifted = [&](const Index& i) { return widen(x(i)) - peak(rows.of(i)); };
  if (kLog) {
    const Tensor offset = log_of_total(rows, shifted);
    return compute(
        x.shape(), [&](const Index& i) { return cast(x.dtype(), shifted(i) - offset(rows.of(i))); },
        "log_softmax");
  }
  // In float16 the terms and their total are rounded, as in ONNX's definition, unless that would overflow.
  const auto rounded = [&](const Expr& value) {
    return x.dtype() == kFloat16 ? select(value < 65504, widen(cast(kFloat16, value)), value) : value;
  };
  const Tensor e =
      compute(x.shape(), [&](const Index& i) { return rounded(call(Intrinsic::Exp, {shifted(i)})); }, "exp");
  const Tensor total = rows.reduce(BinaryOp::Add, [&](const Index& i) { return e(i); }, "total");
  const Tensor scale = compute(rows.shape(), [&](const Index& i) { return 1 / rounded(total(i)); }, "scale");
  return compute(
      x.shape(), [&](const Index& i) { return cast(x.dtype(), e(i) * scale(rows.of(i))); }, "softmax");
}

/// -inf where the position on the last axis is more than `reach` past that on the one before.
Tensor causal_mask(const Tensor& x, const Expr& reach) {
  require_float(x);
  require(x.rank() >= 2, "needs a matrix of scores, got the shape {}", x.shape());
  const auto element = [&](const Index& i) {
    return select(i.back() <= i.end()[-2] + reach, x(i), identity_of(BinaryOp::Max, x.dtype()));
  };
  return compute(x.shape(), element, "masked");
}

/// Brings the axes from `axis` on to mean 0 and variance 1. `scale` and `bias` broadcast.
Tensor layer_norm(const Tensor& x, const std::optional<Tensor>& scale, const std::optional<Tensor>& bias,
                  int64_t axis, double epsilon) {
  require_float(x);
  for (const auto& factor : {scale, bias}) {
    if (!factor) continue;
    require_same_dtype(x, *factor);
    const Shape both = broadcast_shapes(x.shape(), factor->shape());
    require(
        Condition(make_bool(factor->rank() <= x.rank())) && element_count(both) == element_count(x.shape()),
        "the shape {} does not broadcast to {}", factor->shape(), x.shape());
  }
  axis = normal_axis(axis, x.rank());
  std::vector<int64_t> axes(x.rank() - axis);
  std::iota(axes.begin(), axes.end(), axis);
  const Rows rows(x, axes);
  const Expr length = rows.length(working_type(x.dtype()));

  const Tensor total = rows.reduce(BinaryOp::Add, [&](const Index& i) { return widen(x(i)); }, "total");
  const Tensor centre = compute(rows.shape(), [&](const Index& i) { return total(i) / length; }, "mean");
  const auto centred = [&](const Index& i) { return widen(x(i)) - centre(rows.of(i)); };
  const Tensor squares =
      rows.reduce(BinaryOp::Add, [&](const Index& i) { return centred(i) * centred(i); }, "squares");
  const Tensor inverse_deviation = compute(
      rows.shape(),
      [&](const Index& i) { return 1 / call(Intrinsic::Sqrt, {squares(i) / length + epsilon}); },
      "inverse_deviation");
  const auto element = [&](const Index& i) {
    Expr value = centred(i) * inverse_deviation(rows.of(i));
    if (scale) value = value * widen(broadcast_load(*scale, i));
    if (bias) value = value + widen(broadcast_load(*bias, i));
    return cast(x.dtype(), value);
  };
  return compute(x.shape(), element, "layer_norm");
}

/// Divides each element by a power of the squares of the `size` channels around it.
Tensor local_response_norm(const Tensor& x, int64_t size, double alpha, double beta, double bias) {
  require_float(x);
  require(x.rank() >= 2, "needs a channel axis, got the shape {}", x.shape());
  require(size > 0 && size <= kMaxElements, "size must be positive, got {}", size);
  const Tensor padded = pad_to(x, with(x.shape(), 1, x.dim(1) + (size - 1)),
                               with(Shape(x.rank(), 0), 1, (size - 1) / 2), make_int(x.dtype(), 0));
  const Axis k = reduce_axis(size);
  const auto square = [&](const Index& i) {
    const Expr neighbour = widen(padded(with(i, 1, i[1] + k)));
    return sum(k, neighbour * neighbour);
  };
  const Tensor squares = compute(x.shape(), square, "squares");
  const auto element = [&](const Index& i) {
    const Expr base = squares(i) * (alpha / static_cast<double>(size)) + bias;
    return cast(x.dtype(), widen(x(i)) * call(Intrinsic::Pow, {base, make_float(base.dtype(), -beta)}));
  };
  return compute(x.shape(), element, "local_response_norm");
}

}  // namespace

void add_reductions(OperatorRegistry& registry) {
  registry.add("sum", accumulate<BinaryOp::Add>, {"axes", "keep_dims"});
  registry.add("product", accumulate<BinaryOp::Mul>, {"axes", "keep_dims"});
  registry.add("max", extremum<BinaryOp::Max, BinaryOp::Or>, {"axes", "keep_dims"});
  registry.add("min", extremum<BinaryOp::Min, BinaryOp::And>, {"axes", "keep_dims"});
  registry.add("mean", mean, {"axes", "keep_dims"});
  registry.add("argmax", find_extremum<BinaryOp::Max>, {"axis", "keep_dims", "last"});
  registry.add("argmin", find_extremum<BinaryOp::Min>, {"axis", "keep_dims", "last"});
  registry.add("log_sum_exp", log_sum_exp, {"axes", "keep_dims"});
  registry.add("softmax", softmax<false>, {"axis"});
  registry.add("log_softmax", softmax<true>, {"axis"});
  registry.add("causal_mask", causal_mask, {"reach"});
  registry.add("layer_norm", layer_norm, {"axis", "epsilon"});
  registry.add("local_response_norm", local_response_norm, {"size", "alpha", "beta", "bias"});
}

}  // namespace tw
