#include "autoschedule/gpu/matmul_tile.h"

#include "support/integer.h"

namespace tw {
namespace {

// Of one unit, in cycles.
constexpr double kProductsACycle = 128;
constexpr double kOperandsACycle = 64;  ///< From shared memory or the first cache.
constexpr double kFetchesACycle = 8;    ///< Elements from the second cache.
constexpr double kFetchLatency = 700;
constexpr double kBarriers = 100;  ///< The two of a step.
constexpr double kLaunch = 4000;
constexpr int64_t kRegisters = 65536;

double cycles(const MatmulShape& shape, const MatmulTile& tile, const GpuLimits& gpu) {
  const int64_t threads = tile.row_threads * tile.column_threads;
  const int64_t blocks =
      shape.batch * tile.parts * ceil_div(shape.rows, tile.rows()) * ceil_div(shape.columns, tile.columns());
  const int64_t registers = tile.thread_rows * tile.thread_columns + 4 * tile.thread_rows + 32;
  const int64_t turns = ceil_div(blocks, gpu.units);
  const int64_t together = std::min(turns, kRegisters / (threads * registers));

  const auto products = static_cast<double>(tile.rows() * tile.columns() * tile.depth);
  const auto operands = static_cast<double>(threads * (tile.thread_rows + tile.thread_columns) * tile.depth);
  const auto fetches = static_cast<double>((tile.rows() + tile.columns()) * tile.depth);
  const double busy =
      std::max(products / kProductsACycle + operands / kOperandsACycle / 4, operands / kOperandsACycle);
  const double work = std::max(busy, fetches / kFetchesACycle) + kBarriers;
  // While one block waits for memory, the others on its unit work.
  const double step = std::max(static_cast<double>(together) * work, work + kFetchLatency);
  const auto steps = static_cast<double>(ceil_div(shape.depth, tile.depth * tile.parts));
  const auto sums = static_cast<double>(2 * tile.parts * shape.batch * shape.rows * shape.columns);
  return static_cast<double>(turns) / static_cast<double>(together) * (steps * step + kFetchLatency) +
         (tile.parts > 1 ? kLaunch + sums / kFetchesACycle / static_cast<double>(gpu.units) : 0);
}

/// With no shared memory, a thread reads a texel for each row and four for each four columns, at each step.
MatmulTile choose_direct_tile(const MatmulShape& shape, const GpuLimits& gpu) {
  constexpr int64_t kThreadsAUnit = 512;
  MatmulTile tile{4, 8, 8, 4, 4};
  const auto threads = [&] {
    return shape.batch * ceil_div(shape.rows, tile.thread_rows) *
           ceil_div(shape.columns, tile.thread_columns);
  };
  const int64_t enough = gpu.units * kThreadsAUnit;
  if (threads() < enough || shape.columns <= 4) tile.thread_columns = 4;
  while (tile.thread_rows > 1 && (threads() < enough / 2 || shape.rows < tile.thread_rows))
    tile.thread_rows /= 2;
  if (gpu.max_threads >= 64) (shape.rows > tile.rows() ? tile.row_threads : tile.column_threads) *= 2;
  return tile;
}

}  // namespace

MatmulTile choose_matmul_tile(const MatmulShape& shape, const GpuLimits& gpu) {
  if (gpu.prefers_caches) return choose_direct_tile(shape, gpu);
  // Those that come first win a tie.
  constexpr MatmulTile kTiles[] = {{2, 4, 4, 8},  {2, 4, 8, 8},  {2, 4, 16, 8},  {4, 4, 8, 8},
                                   {4, 4, 16, 8}, {4, 4, 8, 16}, {4, 4, 16, 16}, {8, 4, 16, 16},
                                   {8, 8, 16, 8}, {8, 8, 16, 16}};
  MatmulTile best{1, 4, 4, 8, 4};
  double least = cycles(shape, best, gpu);
  for (MatmulTile tile : kTiles) {
    if (tile.row_threads * tile.column_threads > gpu.max_threads) continue;
    for (tile.depth = 8; tile.depth <= 32; tile.depth *= 2) {
      if ((tile.rows() + tile.columns()) * tile.depth * shape.element_bytes >
          std::min<int64_t>(gpu.shared_bytes, 32 << 10))
        break;
      for (const int64_t parts : {1, 2, 3, 4, 6, 8, 12, 16}) {
        tile.parts = parts;
        if (const double own = cycles(shape, tile, gpu); own < least)
          std::tie(best, least) = std::pair(tile, own);
      }
    }
  }
  return best;
}

MatmulTile vary(MatmulTile usual, const GpuLimits& gpu, Choices& choices) {
  MatmulTile tile = usual;
  tile.thread_rows = choices.choose("thread_rows", usual.thread_rows, doublings(1, 8));
  tile.thread_columns = choices.choose("thread_columns", usual.thread_columns, {4, 8});
  tile.row_threads = choices.choose("row_threads", usual.row_threads, doublings(4, 32));
  tile.column_threads =
      choices.choose("column_threads", usual.column_threads,
                     doublings(4, std::min<int64_t>(32, gpu.max_threads / tile.row_threads)));
  tile.depth = choices.choose("depth", usual.depth, doublings(4, 64));
  tile.parts = choices.choose("parts", usual.parts, {1, 2, 3, 4, 6, 8, 12, 16, 24, 32});
  return tile;
}

}  // namespace tw
