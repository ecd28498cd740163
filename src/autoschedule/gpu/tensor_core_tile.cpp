#include "autoschedule/gpu/tensor_core_tile.h"

#include "lower/gpu/instructions.h"
#include "support/integer.h"

namespace tw {
namespace {

// Of one unit, in cycles.
constexpr double kFetchedBytesACycle = 44;  ///< From the second cache.
constexpr double kStoredBytesACycle = 16;
constexpr double kFetchLatency = 900;
constexpr double kTurn = 150;  ///< Waits, the barrier and addresses.
constexpr double kLaunch = 2500;

constexpr int64_t kWarpRows = 16;  ///< Of one instruction.
constexpr int64_t kGroupRows = 64;
constexpr int64_t kBulkSums = 2 * kGroupRows * 256;
constexpr int64_t kBulkSteps = 24;
constexpr int64_t kMostLead = 6;
constexpr int64_t kFewestThreads = 128;

int64_t bytes_a_step(const TensorCoreTile& tile) { return (tile.rows + tile.columns) * kPanelBytes; }

/// In shared memory, where either operand may be transposed, and so have whole panels.
int64_t buffer_bytes(const TensorCoreTile& tile) {
  return (round_up(tile.rows, kPanelBytes / 2) + round_up(tile.columns, kPanelBytes / 2)) * kPanelBytes;
}

int64_t steps_of(const MatmulShape& shape, const TensorCoreTile& tile) {
  return ceil_div(shape.depth, tile.depth * tile.parts);
}

int64_t blocks_of(const MatmulShape& shape, const TensorCoreTile& tile) {
  return shape.batch * tile.parts * ceil_div(shape.rows, tile.rows) * ceil_div(shape.columns, tile.columns);
}

int64_t most_lead(const TensorCoreTile& tile, int64_t shared_bytes) {
  return std::min(kMostLead, shared_bytes / buffer_bytes(tile) - (tile.overlaps_products ? 2 : 1));
}

/// A small tile leaves half of the shared memory to another block, whose products hide its epilogue.
TensorCoreTile with_pipeline(TensorCoreTile tile, const MatmulShape& shape, const Target& target) {
  const int64_t steps = steps_of(shape, tile);
  const int64_t half = target.gpu.shared_bytes / 2 - 1024;
  tile.overlaps_products = tile.uses_wgmma && steps > 2;
  const bool shares = blocks_of(shape, tile) > target.gpu.units && most_lead(tile, half) >= 2;
  tile.lead = steps == 1 ? 0 : std::min(steps, most_lead(tile, shares ? half : target.gpu.shared_bytes));
  return tile;
}

double cycles(const MatmulShape& shape, const TensorCoreTile& tile, const Target& target) {
  const int64_t turns = ceil_div(blocks_of(shape, tile), target.gpu.units);
  const int64_t buffers = tile.lead + (tile.overlaps_products ? 2 : 1);
  const auto together = static_cast<double>(std::clamp<int64_t>(
      target.gpu.shared_bytes / (buffers * buffer_bytes(tile)), 1, std::min<int64_t>(turns, 4)));
  const auto sums = static_cast<double>(tile.rows * tile.columns);
  const double products = sums * static_cast<double>(tile.depth) / (tile.uses_wgmma ? 2048 : 1024);
  const double busy = std::max(products, static_cast<double>(bytes_a_step(tile)) / kFetchedBytesACycle);
  const double step =
      std::max({together * busy, busy + kTurn, kFetchLatency / static_cast<double>(tile.lead + 1)});
  const double block = static_cast<double>(steps_of(shape, tile)) * step + 2 * kFetchLatency +
                       sums * (tile.parts > 1 ? 4 : 2) / kStoredBytesACycle;
  const auto partial_bytes = static_cast<double>(4 * tile.parts * shape.batch * shape.rows * shape.columns);
  return static_cast<double>(turns) / together * block +
         (tile.parts > 1
              ? kLaunch + partial_bytes / kStoredBytesACycle / static_cast<double>(target.gpu.units)
              : 0);
}

/// A group of four warps has 64 rows; a lone warp, up to 64 by 64.
TensorCoreTile tile_of(int64_t rows, int64_t columns, int64_t parts, const MatmulShape& shape,
                       const Target& target) {
  TensorCoreTile tile{rows, columns, target.has("wgmma") && rows >= kGroupRows};
  tile.row_groups = tile.uses_wgmma ? rows / kGroupRows : rows > kWarpRows ? 2 : 1;
  if (!tile.uses_wgmma) tile.column_groups = columns > 128 || (rows == kWarpRows && columns > 32) ? 4 : 2;
  tile.depth = std::min(tile.depth, round_up(shape.depth, 16));
  tile.parts = parts;
  // The copy engine takes most of a microsecond longer to start.
  tile.copies_in_bulk = tile.uses_wgmma && rows * columns >= kBulkSums && steps_of(shape, tile) >= kBulkSteps;
  tile.stages_results =
      tile.uses_wgmma && rows * (round_up(columns, 32) + kStagingPadding) * 4 <= target.gpu.shared_bytes;
  return with_pipeline(tile, shape, target);
}

}  // namespace

bool has_room_for_tensor_cores(const Target& target) {
  return target.has("mma") && target.gpu.max_threads >= 2 * kFewestThreads &&
         target.gpu.shared_bytes >= 48 << 10;
}

TensorCoreTile choose_tensor_core_tile(const MatmulShape& shape, const Target& target, Choices& choices) {
  const std::vector<int64_t> all_rows =
      shape.rows <= kWarpRows ? std::vector{kWarpRows} : std::vector{kGroupRows, 2 * kGroupRows};
  const std::vector<int64_t> all_columns = {32, 64, 128, 192, 256};
  const std::vector<int64_t> all_parts = {1, 2, 3, 4, 6, 8, 12, 16};
  TensorCoreTile best = tile_of(all_rows[0], all_columns[0], 1, shape, target);
  for (const int64_t rows : all_rows) {
    for (const int64_t columns : all_columns) {
      for (const int64_t parts : all_parts) {
        const TensorCoreTile tile = tile_of(rows, columns, parts, shape, target);
        if (most_lead(tile, target.gpu.shared_bytes) > 0 &&
            cycles(shape, tile, target) < cycles(shape, best, target))
          best = tile;
      }
    }
  }
  const int64_t rows = choices.choose("rows", best.rows, all_rows);
  const int64_t columns = choices.choose("columns", best.columns, all_columns);
  TensorCoreTile tile = tile_of(rows, columns, choices.choose("parts", best.parts, all_parts), shape, target);
  if (tile.lead == 0) return tile;
  if (tile.uses_wgmma) tile.copies_in_bulk = choices.whether("copies_in_bulk", tile.copies_in_bulk);
  if (tile.uses_wgmma)
    tile.overlaps_products = choices.whether("overlaps_products", tile.overlaps_products, Saves::Waiting);
  const int64_t most = std::max<int64_t>(most_lead(tile, target.gpu.shared_bytes), 1);
  tile.lead = choices.choose("lead", std::min(tile.lead, most), up_to(most), Saves::Waiting);
  return tile;
}

}  // namespace tw
