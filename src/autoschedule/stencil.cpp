// Reductions whose lanes lie across their results: depthwise convolution, pooling, sums of columns.
#include <algorithm>

#include "autoschedule/rules.h"
#include "autoschedule/tile.h"
#include "ir/visit.h"
#include "support/integer.h"

namespace tw {
namespace {

/// The widest window whose taps are unrolled, so that neighbouring results share their loads.
constexpr int64_t kUnrolledTaps = 11;

/// Enough accumulators to hide the latency of an addition.
constexpr int64_t kChains = 4;

/// The packets in which HVX combines the lanes of a register, by turning it.
constexpr int64_t kTurnsOfRegister = 12;

/// The largest tile up to `limit` that leaves the least of the last one empty.
int64_t even_tile(int64_t extent, int64_t limit) { return ceil_div(extent, ceil_div(extent, limit)); }

/// The best of `loops` to lay the lanes along, and its cost.
std::pair<Var, double> best_lanes(const Nest& nest, const std::vector<Var>& loops, int64_t lanes) {
  std::pair<Var, double> best{Var(), 1e30};
  for (const Var& loop : loops) {
    const double cost = nest.vector_cost(loop, lanes);
    if (nest.size(loop) > 1 && cost <= best.second) best = {loop, cost};
  }
  return best;
}

}  // namespace

bool prefers_spatial_lanes(const Kernel& kernel, const BlockName& block) {
  Kernel trial = kernel;
  Nest nest(trial, block);
  const int64_t lanes = kernel.lanes_for(block);
  nest.split_at_seams(nest.loops());
  const auto [along, unused] = best_lanes(nest, nest.reduce_loops(), lanes);
  const auto [across, across_cost] = best_lanes(nest, nest.spatial_loops(), lanes);
  if (!along || !across) return static_cast<bool>(across);

  // Lanes along the reduction must be combined at the end.
  const double combining = static_cast<double>(kernel.target->is_hexagon() ? kTurnsOfRegister : lanes) /
                           static_cast<double>(nest.size(nest.reduce_loops()));
  const Var run = nest.extend(along, nest.reduce_loops());
  // Each line of a small window would be a masked vector, which waits for the one before.
  const bool is_window =
      nest.size(run) < std::min(lanes, nest.size(nest.reduce_loops())) && !kernel.target->is_hexagon();
  return across_cost <= nest.vector_cost(run, lanes) * (is_window ? 2 : 1) + combining;
}

std::vector<BlockName> schedule_stencil(Kernel& kernel, const BlockName& block) {
  const BlockName epilogue = prepare_epilogue(kernel, block);
  Nest nest(kernel, block);
  const int64_t width = kernel.lanes_for(block);
  nest.split_at_seams(nest.loops());
  const std::vector<Touch> touches = nest.touches();
  std::vector<Var> spatial = nest.by_stride(nest.spatial_loops(), touches.back());
  const Var along = best_lanes(nest, spatial, width).first;
  spatial = without(spatial, {along});

  Tile tile;
  tile.reduce = nest.by_stride(nest.reduce_loops(), touches.front());
  const auto [vectors, lane] = nest.split(along, lanes_for_extent(nest.extent(along), width));
  tile.lane = lane;
  const auto slides = [&](const Var& taps) {
    const Expr step = spatial.empty() ? Expr() : touches.front().stride(spatial.back());
    const Expr tap = touches.front().stride(taps);
    return step && tap && nest.size(spatial.back()) > 1 && estimate(step) < estimate(tap) * nest.size(taps);
  };
  // With the lanes along a line, it is the windows of neighbouring lines that share their loads.
  if (tile.reduce.size() > 1 && !slides(tile.reduce.back()) && slides(tile.reduce.end()[-2]) &&
      !kernel.target->is_hexagon() && kernel.choices.whether("slide_down", true))
    std::swap(tile.reduce.back(), tile.reduce.end()[-2]);
  if (slides(tile.reduce.back())) {
    // Windows overlap along this loop: a register for each result, and one for each value under them.
    const int64_t limit = std::min<int64_t>(8, (kernel.target->vector_registers - 2) / 2);
    const int64_t results = nest.size(spatial.back());
    const auto [outer, inner] = nest.split(
        spatial.back(),
        kernel.choices.choose("results", even_tile(results, limit), up_to(std::min(results, 2 * limit))));
    spatial.pop_back();
    tile.steps = {outer, vectors};
    tile.unrolled = {inner};
  } else if (!spatial.empty() && const_int(nest.extent(vectors)).value_or(kChains) <= kChains / 2 &&
             const_int(nest.extent(spatial.back())) > 1 && !kernel.target->is_hexagon()) {
    // A line is too short to fill the chains, so a few go at once.
    const int64_t lines = nest.size(spatial.back());
    const int64_t limit = 2 * kChains / nest.size(vectors);
    const auto [outer, inner] = nest.split(
        spatial.back(),
        kernel.choices.choose("lines", even_tile(lines, limit), up_to(std::min(lines, 2 * limit))));
    spatial.pop_back();
    tile.steps = {outer};
    tile.unrolled = {inner, vectors};
  } else {
    const auto [outer, inner] =
        nest.split(vectors, kernel.choices.choose("vectors", even_tile(nest.size(vectors), kChains),
                                                  up_to(std::min(nest.size(vectors), 3 * kChains))));
    tile.steps = {outer};
    tile.unrolled = {inner};
  }
  tile.tasks = spatial;
  while (!tile.steps.empty() && (tile.tasks.empty() || nest.size(tile.tasks) < kChains)) {
    tile.tasks.push_back(tile.steps.front());
    tile.steps.erase(tile.steps.begin());
  }

  nest.order_innermost(tile.all());
  pack_constants(kernel, nest, block);
  commit_tile(kernel, nest, block, epilogue, tile);
  if (const_int(nest.extent(tile.reduce.back())).value_or(INT64_MAX) <= kUnrolledTaps &&
      kernel.choices.whether("unroll_taps", true))
    kernel.sch.unroll(tile.reduce.back());
  return {block, epilogue};
}

}  // namespace tw
