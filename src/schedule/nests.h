// New loops for a block that is moved or made.
#pragma once

#include "schedule/edit.h"

namespace tw {

/// Loops that run `block` over `ranges`, one for each of its axes, but never outside its domain. A range of
/// one point gets a loop only if `keeps_unit_loops`, and that of a reduce axis must be whole. `facts` hold
/// where the nest will stand.
Stmt nest_over(Block block, const Region& ranges, Analyzer facts, bool keeps_unit_loops = false);

/// `body` inside `loops`, which are outermost first and have no bodies.
Stmt wrap(std::vector<For> loops, Stmt body);

/// That argument, as it stands in a trace.
inline const char* unit_loops_text(bool are_preserved) {
  return are_preserved ? ", preserve_unit_loops=True" : "";
}

/// A block with new spatial axes of the extents in `shape`, and no body; and those axes.
std::pair<Block, std::vector<Expr>> block_over(const BlockName& name, const Shape& shape);

/// Whether each of `indices` is within its dimension of `shape`.
Expr is_within(const std::vector<Expr>& indices, const Shape& shape);

/// Loops without a body, and the points of a block's spatial axes that they visit.
struct Footprint {
  std::vector<For> loops;
  VarMap values;  ///< For the variable of each spatial axis.
  Expr where;
  bool is_box = false;  ///< Each axis has at most one loop, of its own.

  /// The loops around `block`, whose axes have their values.
  Stmt around(Block block) const;
};

/// A copy of those loops of `site`, below the `depth` outermost, that move its spatial axes: it visits each
/// element that they finish, once. Refuses if they finish none, as a loop of the reduction is outside them.
Footprint footprint_of(const Edit& edit, const Site& site, size_t depth);

/// The same points in serial loops: one for each of `axes`, in that order, if they form a box.
Footprint as_box(Footprint footprint, const std::vector<Var>& axes);

}  // namespace tw
