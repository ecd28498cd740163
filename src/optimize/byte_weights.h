// What the values of constant weights allow x86 without VNNI, whose fastest product of bytes sums each pair
// in 16 bits, and may saturate.
#pragma once

#include <map>
#include <tuple>

#include "optimize/rewriter.h"

namespace tw {

/// The elements of a constant of bytes as signed ones, which unsigned ones become by losing 128.
std::vector<int8_t> signed_levels(const Binding& constant);

/// Orders the terms of a sum so that no pair saturates. A row of weights that is too large beside its partner
/// goes to the end, where a copy of its part of the other operand meets it. With one scale for all the
/// weights there are few of those, and with 7 bits none. Products that share weights share the new ones.
class SafePairs {
 public:
  /// The unsigned bytes of `a`, and the `weights`, each in words along its axis of the sum. Gives nothing if
  /// the weights are not constant, or if the sum would grow by too much.
  std::optional<std::vector<ValueId>> words(Rewriter& out, ValueId a, int64_t a_axis, ValueId weights,
                                            int64_t axis);

 private:
  struct Order {
    ValueId weights;
    std::vector<int32_t> copies;  ///< The terms that are added at the end.
  };

  static std::optional<Order> order_of(Rewriter& out, ValueId weights, int64_t axis, double most_added);

  std::map<std::tuple<ValueId, int64_t, double>, std::optional<Order>> known_;
};

}  // namespace tw
