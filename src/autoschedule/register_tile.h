// The model that sizes the tile of a contraction.
#pragma once

#include <optional>

#include "autoschedule/choices.h"
#include "support/integer.h"
#include "target/target.h"

namespace tw {

/// What one step in depth does to the accumulators.
enum class Product : uint8_t {
  Plain,         ///< One multiply-add each.
  Converted,     ///< The same, but the operands are widened or adjusted first, in registers of their own.
  ByteMatrices,  ///< Arm's `smmla`, which takes rows and steps in pairs, and so two registers a vector of B.
  BytePairs,     ///< x86 with no VNNI: three instructions that may saturate.
  ByteHalves,    ///< Or four that cannot, on the even and the odd bytes, which take a register each.
  ShortPairs,    ///< Or two for half as many, which were widened before.
};

/// C[rows, columns] += A[rows, depth] * B[depth, columns], with the lanes along the columns.
struct ProductShape {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t lanes;         ///< Of a vector: a register's worth, unless there are fewer columns.
  int64_t vector_bytes;  ///< Of B.
  /// The bytes from one row of A to the next, if that is a constant. Otherwise each row needs its own
  /// address.
  std::optional<int64_t> row_stride;
  bool has_known_rows = true;  ///< Otherwise `rows` is a guess.
  bool has_known_columns = true;
  Product product = Product::Plain;
  /// The elements from one column of B to the next, if it is read where it lies. Then its last vector is
  /// masked.
  std::optional<int64_t> column_stride;

  int64_t vectors() const { return ceil_div(columns, lanes); }
  int64_t bytes_of_b() const { return depth * vectors() * vector_bytes; }
};

struct RegisterTile {
  int64_t rows;
  int64_t vectors;
};

/// How many rows that lie so far apart, up to `most`, stay in the first cache together.
int64_t rows_that_share_cache(int64_t most, int64_t stride_bytes);

/// `shape`, with vectors of half the width if the CPU runs those as fast, and they leave fewer lanes idle.
ProductShape choose_width(const ProductShape& shape, const Target& target, Choices& choices);

/// The tile that fits the registers and takes the fewest cycles over the whole product, its edges included.
RegisterTile choose_register_tile(const ProductShape& shape, const Target& target, Choices& choices);

}  // namespace tw
