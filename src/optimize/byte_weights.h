// What the values of constant weights allow x86 without VNNI, whose fastest product of bytes sums each pair
// in 16 bits, and may saturate.
#pragma once

#include "optimize/rewriter.h"

namespace tw {

/// The elements of a constant of bytes as signed ones, which unsigned ones become by losing 128.
std::vector<int8_t> signed_levels(const Binding& constant);

/// Packs the unsigned bytes of `a` and the `weights` along the axes of their sum, in words whose pairs cannot
/// saturate. A row of weights that is too large beside its partner goes to the end of the sum, where a copy
/// of its part of `a` meets it. With one scale for all the weights there are few of those, and with 7 bits
/// none. Gives nothing if the weights are not constant, or if more than `most_added` of the depth would be
/// added.
std::optional<std::vector<ValueId>> words_in_safe_pairs(Rewriter& out, ValueId a, int64_t a_axis,
                                                        const Binding& weights, int64_t axis,
                                                        double most_added);

}  // namespace tw
