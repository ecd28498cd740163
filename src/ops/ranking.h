// Sorts some of the elements of a line, for the operators that take the best first.
#pragma once

#include "ops/programs.h"

namespace tw {

/// A signed integer that is ordered as the number is. NaN is the largest, and the zeros are equal.
Expr sort_key(const Expr& number);

/// A list of positions in a line, each with a key.
class Ranking {
 public:
  static constexpr int64_t kLanes = 16;
  using OfPosition = FunctionRef<Expr(const Expr&)>;

  Ranking(const Expr& length, DataType key_type);

  /// Lists the positions that `admits` holds for, with the largest key first and equals in their order, and
  /// then runs `use`. `admits` may read `count`, which is then that of the earlier vectors of positions.
  Stmt run(OfPosition key, OfPosition admits, const Stmt& use) const;

  Expr count() const { return *count_; }
  Expr operator[](const Expr& rank) const { return cast(kInt64, positions_({*side_, rank})); }

 private:
  Stmt collect(OfPosition key, OfPosition admits) const;
  Stmt sort_runs() const;
  Stmt merge_runs(const Expr& width) const;
  /// Copies an entry to the other side.
  Stmt move(const Expr& from, const Expr& to) const;

  Expr length_;
  Buffer keys_;  ///< Two sides, between which each pass of the sort moves the list.
  Buffer positions_;
  Cell side_{"side", kIndex};
  Cell count_{"count", kIndex};
};

}  // namespace tw
