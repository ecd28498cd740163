// Every place where a statement touches memory, in terms of its loops.
#pragma once

#include "arith/analyzer.h"

namespace tw {

struct LoopRange {
  Var var;
  Expr extent;
};

Analyzer facts_in(const std::vector<LoopRange>& loops);

struct Access {
  Buffer buffer;
  std::vector<Expr> indices;  ///< Simplified, with block axes and `Let`s replaced by their values.
  bool is_write;
  std::vector<LoopRange> loops;  ///< Those between the statement's root and the access, outermost first.
  Expr guard;                    ///< The conditions between the two, or null.
  Analyzer facts;                ///< All that holds at the access.
  const Block* block;            ///< The innermost one that it is part of, or null.
};

/// The accesses in `root` of the buffers in `wanted`, in program order. `facts` hold at `root`. The lanes of
/// a vector count as one more loop. An `Address` has indices of which nothing is known, and a tensor
/// intrinsic counts by its description.
std::vector<Access> collect_accesses(const Stmt& root, const Analyzer& facts,
                                     const std::vector<Buffer>& wanted);

/// The buffers that `root` writes and does not allocate itself.
std::vector<Buffer> shared_buffers_written(const Stmt& root);

}  // namespace tw
