// Matrix products and convolutions, all as one product of padded matrices. The columns are the axis along
// which the result is contiguous, and B is the operand that has it. For a convolution, the rows are the
// pixels, and the copy of A finds each one's window.
#pragma once

#include "autoschedule/gpu/matmul_tile.h"
#include "autoschedule/gpu/rules.h"

namespace tw {

/// The axes of the product of matrices, in terms of the block's own.
struct MatrixAxes {
  std::vector<Expr> batch;
  Expr row = 0;
  Expr column;
  Expr depth = 0;
  size_t b = 0;  ///< Which operand has the columns.
};

class Product {
 public:
  /// Gives a contraction an epilogue, and the axes (batch..., row, column, depth). Nothing if it has no such
  /// form.
  static std::optional<Product> of(Kernel& kernel, const BlockName& contraction);

  MatmulShape shape() const;
  Expr operand(size_t which) const { return operands_of(kernel_.sch.get(block))[which]; }

  /// If B is constant, lays it out by its batch and then by `digits`, which speak of `axes`.
  void pack(const std::vector<Expr>& digits);
  /// Pads the matrices to whole tiles. Each operand gets a copy with the dimensions (batch..., row or column,
  /// depth). With several `parts` of the depth, their sum and the old epilogue are left to another rule.
  void pad(int64_t rows, int64_t columns, int64_t depth, int64_t parts);
  /// The block that makes that copy, which now reads what is in memory.
  BlockName copy_of(size_t which);

  BlockName block;
  BlockName epilogue;
  MatrixAxes axes;

 private:
  Product(Kernel& kernel, BlockName contraction, BlockName last, MatrixAxes found);

  Kernel& kernel_;
  Block original_;
  IndexMap to_result_;  ///< Where the axes put each element of the block's result.
};

/// Deals out the iterations of a nest, but for `lane`, to the threads of `threads`, which are bound loops
/// around it or their like, the outermost first.
void share_copy(Kernel& kernel, Nest& nest, const Var& lane,
                const std::vector<std::pair<LoopMode, int64_t>>& threads);

}  // namespace tw
