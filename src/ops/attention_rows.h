// How the kernels for attention share out its rows.
#pragma once

#include "ops/attention.h"
#include "ops/programs.h"

namespace tw {

/// The `height` rows of one task. They are numbered with the heads that share keys innermost.
class AttentionRows {
 public:
  AttentionRows(const Attention& attention, int64_t height, const Expr& task);

  /// Where the task's keys and values are.
  const Index& batch() const { return batch_; }
  /// How many of the rows exist.
  Expr filled() const;
  /// (batch..., row, last) for the task's row `r`.
  Index place(const Expr& r, const Expr& last) const;
  Index place_in_result(const Expr& r, const Expr& channel) const;
  /// That the row sees, or -1.
  Expr last_key(const Expr& r) const;
  /// No row of the task sees a later key. It is at least 1, so that each row gets a total.
  Expr keys_seen() const;
  /// An element of the result.
  Expr mean(const Expr& r, const Expr& sum, const Expr& total) const;

 private:
  const Attention& a_;
  int64_t height_;
  Expr first_;
  Index batch_;
};

/// The result of running `body` on the number of each task, in a loop of that mode.
Tensor attention_program(const Attention& attention, DataType dtype, int64_t height, LoopMode mode,
                         FunctionRef<Stmt(const Expr&, const Tensor&)> body);

}  // namespace tw
