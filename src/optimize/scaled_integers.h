// The floats that a quantised model computes between one set of integers and the next.
#pragma once

#include <cmath>

#include "optimize/rewriter.h"

namespace tw {

/// A constant that varies along at most one axis.
struct PerChannel {
  std::vector<double> values;  ///< One, if it does not vary.
  int64_t axes_after = 0;

  double operator[](size_t channel) const { return values[values.size() == 1 ? 0 : channel]; }
};

/// offset + the sum of integers * scale, clamped. Each tensor of integers has the shape of the whole.
struct ScaledIntegers {
  struct Term {
    ValueId integers;
    PerChannel scale;
  };

  std::vector<Term> terms;
  PerChannel offset{{0}};
  double lowest = -INFINITY;
  double highest = INFINITY;

  /// Of a float32 value, if it has one with at most two terms. For a mean, this adds the sum to the graph.
  static std::optional<ScaledIntegers> of(Rewriter& out, ValueId value, int depth = 0);
};

}  // namespace tw
