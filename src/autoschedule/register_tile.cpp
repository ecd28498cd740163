#include "autoschedule/register_tile.h"

#include <array>

namespace tw {
namespace {

constexpr double kFmaLatency = 4;
/// What the second cache and the memory behind it deliver without stalling a stream of multiply-adds.
double l2_bytes_per_cycle(const Target& target) {
  return target.vector_bits == 512 ? 20 : target.vector_bits == 256 ? 16 : 12;
}
/// Rows with addresses of their own must leave some general registers to the loops.
constexpr int64_t kMaxScatteredRows = 8;
constexpr int64_t kMaxVectors = 8;
/// Addresses this far apart compete for one set of the first cache, which has eight ways or so. B needs some.
constexpr int64_t kWayBytes = 4096;
constexpr int64_t kRowsInOneSet = 6;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kMaxRows = 32;
/// Half vectors are twice the instructions, which must be worth this much.
constexpr double kLeastGainOfHalves = 1.05;

/// The cycles of one step in depth: a load for each vector of B, a broadcast for each row of A, and their
/// products.
double step_cycles(int64_t rows, int64_t vectors, const ProductShape& shape, const Target& target) {
  if (rows == 0 || vectors == 0) return 0;
  const int64_t stride = shape.column_stride.value_or(1);
  const auto loads = static_cast<double>(rows + vectors * stride);
  const auto shuffles = static_cast<double>(vectors * (stride - 1));
  const int64_t panel_row_bytes = vectors * shape.vector_bytes;
  const double pace = target.halves_vectors && 8 * shape.vector_bytes < target.vector_bits ? 2 : 1;
  const bool is_in_l1 = panel_row_bytes * shape.depth <= target.l1_bytes / 2;
  const int64_t operations = shape.product == Product::BytePairs ? 3 * rows * vectors
                             : shape.product == Product::ByteHalves
                                 ? 4 * rows * vectors + 2 * rows + 3 * vectors
                                 : rows * vectors;
  const double bound = std::max({static_cast<double>(operations) / (pace * target.fma_per_cycle),
                                 loads / (pace * target.loads_per_cycle),
                                 is_in_l1 || !shape.has_known_rows
                                     ? 0
                                     : static_cast<double>(panel_row_bytes) / l2_bytes_per_cycle(target),
                                 kFmaLatency});
  // Loads and the loop's own instructions are never quite free.
  return bound + shuffles + 0.05 * loads + 0.2;
}

int64_t row_limit(const ProductShape& shape) {
  return shape.row_stride ? rows_that_share_cache(shape.rows, *shape.row_stride)
                          : std::min(shape.rows, kMaxScatteredRows);
}

/// x86 broadcasts one element of A at a time. On Arm, LLVM loads a step's operands early for the sake of
/// in-order cores, and would spill to do so. So there each row has a register, as in kernels written by hand.
int64_t rows_that_fit(int64_t vectors, const ProductShape& shape, const Target& target) {
  if (shape.product == Product::BytePairs) return (target.vector_registers - 4) / vectors - 1;
  if (shape.product == Product::ByteHalves) return (target.vector_registers - 4) / vectors - 2;
  const bool is_fused = target.has_fma && shape.product != Product::ShortPairs;
  const bool has_idle_lanes = !shape.has_known_columns || shape.columns % shape.lanes != 0;
  // Before AVX-512, a mask takes a vector register.
  const bool has_mask = has_idle_lanes && shape.column_stride && target.vector_registers <= 16;
  if (!target.is_arm()) return (target.vector_registers - (is_fused && !has_mask ? 1 : 2)) / vectors - 1;
  const int64_t for_b = shape.product == Product::Plain ? vectors : 2 * vectors;
  // With idle lanes, the old and new sums of the last vector are blended.
  const int64_t for_row = vectors + (shape.product == Product::Converted ? 2 : 1) + (has_idle_lanes ? 1 : 0);
  return (target.vector_registers - for_b) / for_row;
}

/// With its cycles for one step in depth of the whole product.
std::pair<RegisterTile, double> fastest_tile(const ProductShape& shape, const Target& target) {
  const bool is_paired = shape.product == Product::ByteMatrices;
  RegisterTile best{1, 1};
  double fewest = 1e300;
  for (int64_t vectors = 1; vectors <= std::min(shape.vectors(), kMaxVectors); ++vectors) {
    const int64_t most_rows = std::min(row_limit(shape), rows_that_fit(vectors, shape, target));

    // An edge whose height only a run tells costs as much as a whole band, and sizes are often round in
    // binary.
    for (int64_t rows = 1; rows <= most_rows; rows += shape.has_known_rows ? 1 : rows) {
      if (is_paired && rows % 2 != 0) continue;
      const auto band = [&](int64_t height) {
        const int64_t whole_tiles = shape.vectors() / vectors;
        return static_cast<double>(whole_tiles) * step_cycles(height, vectors, shape, target) +
               step_cycles(height, shape.vectors() % vectors, shape, target);
      };
      const int64_t whole_bands = shape.rows / rows;
      double cycles = static_cast<double>(whole_bands) * band(rows) + band(shape.rows % rows);
      // An edge is more code to compile and to fetch.
      if (shape.rows % rows != 0) cycles *= 1.002;
      if (shape.vectors() % vectors != 0) cycles *= 1.005;
      if (cycles < fewest) {
        fewest = cycles;
        best = {rows, vectors};
      }
    }
  }
  return {best, fewest};
}

}  // namespace

int64_t rows_that_share_cache(int64_t most, int64_t stride_bytes) {
  const int64_t stride = std::abs(stride_bytes);
  if (stride <= kLineBytes) return most;
  std::array<int64_t, kWayBytes / kLineBytes> in_set{};
  int64_t rows = 0;
  while (rows < std::min(most, kMaxRows) && ++in_set[rows * stride % kWayBytes / kLineBytes] <= kRowsInOneSet)
    ++rows;
  return rows;
}

ProductShape choose_width(const ProductShape& shape, const Target& target, Choices& choices) {
  if (!target.halves_vectors || 8 * shape.vector_bytes < target.vector_bits ||
      shape.product != Product::Plain)
    return shape;
  ProductShape narrow = shape;
  narrow.lanes /= 2;
  narrow.vector_bytes /= 2;
  const bool gains = shape.has_known_columns && kLeastGainOfHalves * fastest_tile(narrow, target).second <
                                                    fastest_tile(shape, target).second;
  return choices.whether("half_vectors", gains) ? narrow : shape;
}

RegisterTile choose_register_tile(const ProductShape& shape, const Target& target, Choices& choices) {
  const bool is_paired = shape.product == Product::ByteMatrices;
  const RegisterTile best = fastest_tile(shape, target).first;
  const int64_t vectors =
      choices.choose("vectors", best.vectors, up_to(std::min(shape.vectors(), kMaxVectors)));
  const int64_t fitting = std::max<int64_t>(rows_that_fit(vectors, shape, target), 2);
  const std::vector<int64_t> heights = up_to(std::min(shape.rows, fitting), is_paired ? 2 : 1);
  return {choices.choose("rows", heights.empty() ? best.rows : std::min(best.rows, heights.back()), heights),
          vectors};
}

}  // namespace tw
