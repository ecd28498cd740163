#include "optimize/byte_weights.h"

#include <algorithm>

#include "graph/pattern.h"
#include "ops/common.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Times 255, a larger sum of two weights leaves 16 bits.
constexpr int kLargestPair = 128;
/// Widened bytes take about a third longer than those in pairs.
constexpr double kMostAddedDepth = 0.2;
constexpr int64_t kNoRow = -1;

/// Weights as rows, one for each term of the sum.
class Rows {
 public:
  Rows(const Binding& weights, int64_t axis)
      : levels_(signed_levels(weights)),
        shape_(weights.shape()),
        axis_(axis),
        outer_(*const_int(element_count(part(shape_, 0, axis)))),
        count_(*const_int(shape_[axis])),
        inner_(*const_int(element_count(part(shape_, axis + 1, std::ssize(shape_))))) {}

  int64_t count() const { return count_; }

  bool can_pair(int64_t a, int64_t b) const {
    bool fits = true;
    for (int64_t outer = 0; outer < outer_ && fits; ++outer) {
      for (int64_t n = 0; n < inner_; ++n)
        fits &= std::abs(at(outer, a)[n] + at(outer, b)[n]) <= kLargestPair;
    }
    return fits;
  }

  /// A constant that has these rows, with zeros for `kNoRow`.
  ValueId pick(Rewriter& out, const std::vector<int64_t>& rows) const {
    const std::shared_ptr<void> data = allocate_constant(outer_ * std::ssize(rows) * inner_);
    auto* next = static_cast<int8_t*>(data.get());
    for (int64_t outer = 0; outer < outer_; ++outer) {
      for (const int64_t row : rows)
        next = row == kNoRow ? std::fill_n(next, inner_, 0) : std::copy_n(at(outer, row), inner_, next);
    }
    return out.graph.add_constant(kInt8, with(shape_, axis_, rows.size()), data);
  }

 private:
  const int8_t* at(int64_t outer, int64_t row) const { return &levels_[(outer * count_ + row) * inner_]; }

  std::vector<int8_t> levels_;
  Shape shape_;
  int64_t axis_;
  int64_t outer_;
  int64_t count_;
  int64_t inner_;
};

}  // namespace

std::vector<int8_t> signed_levels(const Binding& constant) {
  const auto* bytes = static_cast<const uint8_t*>(constant.data.get());
  const uint8_t flip = constant.dtype().is_unsigned() ? 128 : 0;
  std::vector<int8_t> levels(*constant.size());
  std::transform(bytes, bytes + levels.size(), levels.begin(),
                 [&](uint8_t byte) { return static_cast<int8_t>(byte ^ flip); });
  return levels;
}

std::optional<SafePairs::Order> SafePairs::order_of(Rewriter& out, ValueId weights, int64_t axis,
                                                    double most_added) {
  if (!out[weights].is_constant() || out[weights].size() == 0) return std::nullopt;
  const Rows rows(out[weights], axis);
  std::vector<int64_t> order(round_up(rows.count(), 4), kNoRow);
  std::vector<int32_t> copies;
  const auto append = [&](int64_t row) {
    order.push_back(row);
    copies.push_back(static_cast<int32_t>(std::max<int64_t>(row, 0)));
  };
  for (int64_t row = 0; row < rows.count(); ++row) {
    if (row % 2 == 0 || rows.can_pair(row - 1, row)) {
      order[row] = row;
      continue;
    }
    if (order.size() % 2 != 0 && !rows.can_pair(order.back(), row)) append(kNoRow);
    append(row);
    if (static_cast<double>(round_up(std::ssize(copies), 4)) > most_added * static_cast<double>(rows.count()))
      return std::nullopt;
  }
  while (order.size() % 4 != 0) append(kNoRow);
  return Order{rows.pick(out, order), copies};
}

std::optional<std::vector<ValueId>> SafePairs::words(Rewriter& out, ValueId a, int64_t a_axis,
                                                     ValueId weights, int64_t axis) {
  // Each group of a convolution would need copies of its own.
  const bool has_groups = !same_size(out[a].result.dim(a_axis), out[weights].result.dim(axis));
  const double most_added = has_groups ? 0 : kMostAddedDepth;
  const auto [known, is_new] = known_.try_emplace({weights, axis, most_added});
  std::optional<Order>& order = known->second;
  if (is_new) order = order_of(out, weights, axis, most_added);
  if (!order) return std::nullopt;

  const std::vector<int32_t>& copies = order->copies;
  ValueId words = out.packed(a, a_axis);
  if (!copies.empty()) {
    const Attributes along{{"axis", Expr(a_axis)}};
    const ValueId copy = out.call("gather", {a, out.int32s({copies.size()}, copies)}, along);
    words = out.call("concat", {words, out.packed(copy, a_axis)}, along);
  }
  return std::vector{words, out.packed(order->weights, axis)};
}

}  // namespace tw
