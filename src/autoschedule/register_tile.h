// The model that sizes the tile of a contraction.
#pragma once

#include <optional>

#include "autoschedule/choices.h"
#include "target/target.h"

namespace tw {

/// What one step in depth does to the accumulators.
enum class Product : uint8_t {
  Plain,         ///< One multiply-add each.
  Converted,     ///< The same, but the operands are widened or adjusted first, in registers of their own.
  ByteMatrices,  ///< Arm's `smmla`, which takes rows and steps in pairs, and so two registers a vector of B.
  BytePairs,     ///< x86 with no VNNI: three instructions that may saturate.
  ByteHalves,    ///< Or four that cannot, on the even and the odd bytes, which take a register each.
};

/// C[rows, columns] += A[rows, depth] * B[depth, columns], with the lanes along the columns.
struct ProductShape {
  int64_t rows;
  int64_t vectors;  ///< The columns, in vectors.
  int64_t depth;
  /// The bytes from one row of A to the next, if that is a constant. Otherwise each row needs its own
  /// address.
  std::optional<int64_t> row_stride;
  bool has_known_rows = true;  ///< Otherwise `rows` is a guess.
  Product product = Product::Plain;
  bool has_idle_lanes = false;  ///< In the last vector, whose old and new sums are then blended.
};

struct RegisterTile {
  int64_t rows;
  int64_t vectors;
};

/// The tile that fits the registers and takes the fewest cycles over the whole product, its edges included.
RegisterTile choose_register_tile(const ProductShape& shape, const Target& target, Choices& choices);

}  // namespace tw
