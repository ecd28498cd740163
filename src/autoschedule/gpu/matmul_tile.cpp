#include "autoschedule/gpu/matmul_tile.h"

#include <array>

#include "lower/gpu/instructions.h"
#include "support/integer.h"

namespace tw {
namespace {

// Of one unit, in cycles. They are fitted to 5,000 of the tuner's trials of 56 shapes, on an H100.
constexpr double kProductsACycle = 128;
constexpr double kOperandsACycle = 21;  ///< Of B, from shared memory. Neighbouring threads share those of A.
constexpr double kRowFetchesACycle = 4.7;
constexpr double kColumnFetchesACycle = 18;  ///< B is packed, and needs no guards.
constexpr double kSumsACycle = 2.1;          ///< Partial ones, which are written and read again.
constexpr double kFetchLatency = 750;
constexpr double kFetchOfAVector = 44;  ///< Like the next, for a thread that has its unit to itself.
constexpr double kProductOfAThread = 1.9;
constexpr double kBlockStart = 95;
constexpr double kLaunch = 2100;
constexpr int64_t kRegisters = 65536;

constexpr std::array<int64_t, 10> kParts = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32};

double cycles(const MatmulShape& shape, const MatmulTile& tile, const GpuLimits& gpu) {
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const int64_t threads = tile.row_threads * tile.column_threads;
  const int64_t blocks =
      shape.batch * tile.parts * ceil_div(shape.rows, tile.rows()) * ceil_div(shape.columns, tile.columns());
  const int64_t sums = tile.thread_rows * tile.thread_columns;
  const int64_t turns = ceil_div(blocks, gpu.units);
  const int64_t together = std::min(turns, kRegisters / (threads * (sums + 4 * tile.thread_rows + 32)));

  const double work =
      real(tile.depth) *
      (real(threads * sums) / kProductsACycle + real(threads * tile.thread_columns) / kOperandsACycle +
       real(tile.rows()) / kRowFetchesACycle + real(tile.columns()) / kColumnFetchesACycle);
  // While one block waits, the others on its unit work.
  const int64_t vectors = ceil_div((tile.rows() + tile.columns()) * tile.depth, 4 * threads);
  const double waiting =
      kFetchLatency + real(vectors) * kFetchOfAVector + real(tile.depth * sums) * kProductOfAThread;
  const double steps = real(ceil_div(shape.depth, tile.depth * tile.parts));
  const double adding = kLaunch + real(blocks * threads * sums) / kSumsACycle / real(gpu.units);
  return real(turns) * (steps * (work + waiting / real(together)) + kBlockStart) +
         (tile.parts > 1 ? adding : 0);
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
  MatmulTile best{1, 4, 4, 8, 4};
  double least = cycles(shape, best, gpu);
  const auto consider = [&](MatmulTile tile) {
    const int64_t threads = tile.row_threads * tile.column_threads;
    if (threads < kWarpThreads || threads > gpu.max_threads) return;
    const int64_t room = std::min<int64_t>(gpu.shared_bytes, 32 << 10) / shape.element_bytes;
    for (tile.depth = 8; tile.depth <= 64 && (tile.rows() + tile.columns()) * tile.depth <= room;
         tile.depth *= 2) {
      for (const int64_t parts : kParts) {
        tile.parts = parts;
        if (const double own = cycles(shape, tile, gpu); own < least)
          std::tie(best, least) = std::pair(tile, own);
      }
    }
  };
  for (const auto& [rows, columns] : {std::pair(2, 4), {4, 4}, {8, 4}, {8, 8}}) {
    for (const int64_t row_threads : {4, 8, 16}) {
      for (const int64_t column_threads : {4, 8, 16}) consider({rows, columns, row_threads, column_threads});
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
  tile.parts = choices.choose("parts", usual.parts, {kParts.begin(), kParts.end()});
  return tile;
}

}  // namespace tw
