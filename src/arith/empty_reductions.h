// The `init` of a reduction that has no terms, which no iteration of its loops would reach.
#pragma once

#include "arith/analyzer.h"
#include "ir/visit.h"

namespace tw {

/// Whether each reduce axis of `block` has a value.
Expr has_terms(const Block& block);

/// Whether `block` has an `init`, and cannot be proved to have terms.
bool may_be_empty(const Block& block);

/// Spells out what `Block` says of an empty reduction, so that the rest may take each `init` to run with a
/// first term:
///
///   for i in range(m):                    for i in range(m):
///     for k in range(n):                    if n <= 0: C[i] = 0
///       with T.block("C"):          =>      for k in range(n):
///         with T.init(): C[i] = 0             with T.block("C"): ...
///
/// Where the loops do not allow that, it puts an assertion that the reduction has terms. Blocks that surely
/// have some are left alone, and so are those that `is_wanted` rejects. `facts` hold at `root`.
Stmt init_empty_reductions(const Stmt& root, const Analyzer& facts, StmtTest is_wanted);
Stmt init_empty_reductions(const Stmt& root, const Analyzer& facts = {});

}  // namespace tw
