// What contractions and stencils share: a tile of results that stays in registers from its first term to its
// epilogue.
#pragma once

#include "autoschedule/nest.h"

namespace tw {

/// The elementwise block that alone reads the results of a reduction. If it has none, this adds a copy as
/// one. Until `commit_tile`, the results count as laid out like the epilogue's.
BlockName prepare_epilogue(Kernel& kernel, const BlockName& reduction);

/// The loops of a reduction, from the outermost to the innermost.
struct Tile {
  std::vector<Var> tasks;  ///< Fused, and shared among threads.
  std::vector<Var> steps;  ///< From tile to tile within a task.
  /// Empty, or a loop over parts of the reduction and then spatial ones. The sums wait in the cache between
  /// parts.
  std::vector<Var> passes;
  std::vector<Var> reduce;    ///< Never empty.
  std::vector<Var> unrolled;  ///< Spatial loops with a register for each point.
  Var lane;

  std::vector<Var> all() const { return joined({tasks, steps, passes, reduce, unrolled, {lane}}); }
};

/// Carries `tile` out, with the nest's loops in its order. Returns the loop that the tasks have become.
Var commit_tile(Kernel& kernel, Nest& nest, const BlockName& reduction, const BlockName& epilogue,
                const Tile& tile);

/// Lays each constant that `block` reads by plain axes in the order in which `nest` reads it.
void pack_constants(Kernel& kernel, const Nest& nest, const BlockName& block);

}  // namespace tw
