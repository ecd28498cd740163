// The passes that quantise weights, and that multiply by them in groups.
#pragma once

#include <map>

#include "optimize/passes.h"

namespace tw {

/// The constants that have been made of others, so that functions which share weights go on doing so.
class DerivedConstants {
 public:
  /// `recipe` tells apart what is made of one `source`.
  const std::vector<Binding>& get(const Binding& source, const std::string& recipe,
                                  FunctionRef<std::vector<Binding>()> make);

 private:
  struct Entry {
    ConstantData source;  ///< Keeps its address from being used again.
    std::vector<Binding> made;
  };
  std::map<std::pair<const void*, std::string>, Entry> entries_;
};

/// Rounds each finite, constant matrix of at least 32 rows to `bits`, with a scale for each 32 of a column:
///
///   matmul(x, w)  =>  coarse_matmul_by_levels(x, levels, scales, zero)
///
/// The second of `bits`, which are 4 or 8, is for the products that reach an output with no other between.
Graph quantize_weights(const Graph& graph, std::pair<int64_t, int64_t> bits, DerivedConstants& derived,
                       GraphRunner run);

/// On a CPU with instructions for bytes, sums each group of such a product as integers. The graph's constants
/// are folded.
Graph use_grouped_products(const Graph& graph, const Target& target, DerivedConstants& derived);

}  // namespace tw
