// The loops of one block, with how they move through memory.
#pragma once

#include "autoschedule/kernel.h"
#include "ir/visit.h"

namespace tw {

/// A load or store, and its place in its buffer's layout, counted in elements.
struct Touch {
  Buffer buffer;
  bool is_write;
  Expr position;

  /// How far one step of `loop` moves it, or null if the steps differ.
  Expr stride(const Var& loop) const;
  bool moves_with(const Var& loop) const;
};

class Nest {
 public:
  /// The loops of `block` that are inside `attach`; or all of them, but one over strips.
  Nest(Kernel& kernel, BlockName block, const Var& attach = {});

  const std::vector<Var>& loops() const { return loops_; }
  std::vector<Var> spatial_loops() const;
  std::vector<Var> reduce_loops() const;
  Expr extent(const Var& loop) const { return kernel_.sch.get(loop).extent; }
  int64_t size(const Var& loop) const { return estimate(extent(loop)); }
  int64_t size(const std::vector<Var>& loops) const;
  /// A loop's variable in terms of the block's axes, for a nest that began with a loop for each axis.
  const Expr& digit(const Var& loop) const { return digits_.at(loop); }

  /// Whether the nest should share `work`, in scalar operations, among threads.
  bool wants_threads(double work) const;

  /// The store comes last.
  std::vector<Touch> touches() const;

  /// Returns the outer loop and the inner one, which has `factor` iterations.
  std::pair<Var, Var> split(Var loop, int64_t factor);
  /// The same, but `walking_order` gives both loops one dimension. That leaves the simplifier fewer quotients
  /// to see through before it can keep a tile in registers.
  std::pair<Var, Var> split_into_chunks(const Var& loop, int64_t factor);
  /// Makes the loops neighbours, in this order, and fuses them.
  Var fuse(const std::vector<Var>& loops);
  /// Puts these loops innermost, in this order.
  void order_innermost(const std::vector<Var>& loops);

  /// Splits those of `loops` that cross the blocks of a layout, or the rows of a reshaped view, so that all
  /// their steps are equal. Returns the loops that stand for them.
  std::vector<Var> split_at_seams(std::vector<Var> loops);
  /// `loops` from the largest stride in `touch` to the smallest, after those that have one iteration.
  std::vector<Var> by_stride(std::vector<Var> loops, const Touch& touch) const;
  /// Fuses `loop` with those of `candidates` that continue it in memory for every access. Returns the result.
  Var extend(Var loop, std::vector<Var> candidates);
  /// Relative time for an element if `loop` gives the lanes: its gaps in memory, and the lanes that it leaves
  /// idle.
  double vector_cost(const Var& loop, int64_t lanes) const;

  /// The layout in which the nest, as it now stands, walks through `access` (a load or the store) from front
  /// to back. Nothing if the access's indices are not plain axes.
  std::optional<IndexMap> walking_order(const std::vector<Expr>& indices) const;

 private:
  Kernel& kernel_;
  BlockName block_;
  std::vector<Var> loops_;
  std::vector<Var> strip_;  ///< The loop over strips, if they stand in one.
  NodeSet<Var> reducing_;
  VarMap digits_;
};

/// Several lists as one.
std::vector<Var> joined(std::initializer_list<std::vector<Var>> lists);
std::vector<Var> without(std::vector<Var> loops, const std::vector<Var>& unwanted);

/// A register's worth of lanes, or for a short loop, the power of two that holds it.
int64_t lanes_for_extent(const Expr& extent, int64_t lanes);

/// Whether work of this many scalar operations repays waking other threads.
inline bool is_worth_threads(double work) { return work >= 32768; }

}  // namespace tw
