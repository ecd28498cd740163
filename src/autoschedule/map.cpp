// Elementwise work, copies and gathers.
#include <algorithm>

#include "autoschedule/rules.h"
#include "ir/visit.h"

namespace tw {
namespace {

/// Threads share a loop with at least this many iterations, where the block has so many.
constexpr int64_t kEnoughTasks = 64;
/// A DSP's few threads take equal shares, and each task has to work out where it is.
constexpr int64_t kEnoughTasksOnDsp = 12;
/// A row of so few vectors is unrolled there, so that the masks of its edges are constants.
constexpr int64_t kShortRow = 4;
/// A transpose with more work than this for each element is not unrolled.
constexpr int64_t kTurnedCost = 8;
constexpr int64_t kSquaresInRun = 16;

/// A loop along which some access is contiguous that `lane` takes in strides, as in a transpose; or null.
Var crossing_loop(const Nest& nest, const Var& lane) {
  for (const Touch& touch : nest.touches()) {
    if (std::abs(const_int(touch.stride(lane)).value_or(INT32_MAX)) <= 2) continue;
    for (const Var& loop : nest.loops()) {
      if (is_const(touch.stride(loop), 1)) return loop;
    }
  }
  return {};
}

/// Whether `loop` decides between two formulas for a subscript, as at the edges of a reflected image.
bool picks_subscripts(const Nest& nest, const Var& loop) {
  const auto is_choice = [&](const Expr& e) { return e.as<Select>() && uses(e.as<Select>()->cond, loop); };
  return std::ranges::any_of(nest.touches(),
                             [&](const Touch& touch) { return any_expr(touch.position, is_choice); });
}

/// A DSP runs in order, so light work on integers takes several vectors at once. That fills its packets, and
/// where words are made of bytes, moves a whole vector of those.
int64_t usual_lanes(const Kernel& kernel, const BlockName& block, const Expr& extent) {
  constexpr int64_t kLightCost = 24;
  const int64_t width = kernel.lanes_for(block);
  int64_t lanes = lanes_for_extent(extent, width);
  if (!kernel.target->is_hexagon()) return lanes;
  const Expr value = kernel.sch.get(block).body.as<Store>()->value;
  bool suits = cost_of(value) <= kLightCost;
  for_each_expr(value, [&](const Expr& e) { suits = suits && !e.dtype().is_float(); });
  while (suits && lanes < 4 * width && 2 * lanes <= const_int(extent).value_or(0)) lanes *= 2;
  return lanes;
}

}  // namespace

void schedule_map(Kernel& kernel, const BlockName& block, const Var& attach) {
  Nest nest(kernel, block, attach);
  if (nest.size(nest.loops()) <= 1) return;
  const int64_t width = kernel.lanes_for(block);
  nest.split_at_seams(nest.loops());
  nest.order_innermost(nest.by_stride(nest.loops(), nest.touches().back()));

  // The run that is contiguous in the result, unless the lanes do better along another loop.
  Var along = nest.extend(nest.loops().back(), nest.loops());
  for (const Var& other : nest.loops()) {
    if (nest.size(other) > 1 && nest.vector_cost(other, width) < nest.vector_cost(along, width))
      along = other;
  }
  const int64_t lanes = kernel.choices.choose("lanes", usual_lanes(kernel, block, nest.extent(along)),
                                              doublings(width, std::min(4 * width, nest.size(along))));
  const auto [vectors, lane] = nest.split(along, lanes);
  std::vector<Var> inner{lane};
  const Var crossing = crossing_loop(nest, lane);
  // The back end turns a square of vectors in registers, if it sees all their loads at once.
  const bool is_turned = crossing && kernel.target->kind == TargetKind::Llvm &&
                         !kernel.target->is_hexagon() && lanes <= kernel.target->lanes(kFloat32) &&
                         const_int(nest.extent(crossing)) && const_int(nest.extent(vectors)) &&
                         is_const(nest.touches().back().stride(lane), 1) &&
                         cost_of(kernel.sch.get(block).body.as<Store>()->value) <= kTurnedCost;
  if (is_turned) {
    std::vector<Var> others = without(nest.loops(), {vectors, lane});
    std::erase_if(others, [&](const Var& loop) { return !const_int(nest.extent(loop)); });
    const Var across = nest.extend(crossing, others);
    const auto [squares, in_square] = nest.split(across, std::min(lanes, nest.size(across)));
    inner.insert(inner.begin(), in_square);
    // Runs of squares go along the longer side, whose lines lie further apart, and use all that they bring
    // into the cache before the next run.
    const bool is_wide = nest.size(vectors) > 2 * kSquaresInRun;
    const auto [along_run, other] = is_wide ? std::pair(vectors, squares) : std::pair(squares, vectors);
    if (nest.size(along_run) > 2 * kSquaresInRun) {
      const auto [runs, in_run] = nest.split(along_run, kSquaresInRun);
      nest.order_innermost(joined({{runs, other, in_run}, inner}));
    }
  } else if (crossing) {
    // Use all of each cache line that the lanes bring in.
    const int64_t line = kernel.target->cache_line_bytes / kernel.result_of(block)->dtype.bytes();
    inner.insert(inner.begin(),
                 nest.size(crossing) > 4 * line ? nest.split(crossing, line).second : crossing);
  }
  nest.order_innermost(inner);
  kernel.sch.vectorize(lane);
  if (is_turned) kernel.sch.unroll(inner.front());
  if (picks_subscripts(nest, vectors)) kernel.sch.annotate(vectors, {"pragma_loop_partition_hint", {1}});

  const bool is_dsp = kernel.target->is_hexagon();
  if (is_dsp && const_int(nest.extent(vectors)).value_or(INT64_MAX) <= kShortRow) {
    kernel.sch.unroll(vectors);
    inner.push_back(vectors);
  }

  if (attach || !nest.wants_threads(kernel.work_of(block))) return;
  std::vector<Var> outer;
  for (const Var& loop : without(nest.loops(), inner)) {
    if (nest.size(outer) < (is_dsp ? kEnoughTasksOnDsp : kEnoughTasks)) outer.push_back(loop);
  }
  if (nest.size(outer) > 1) kernel.sch.parallel(nest.fuse(outer));
}

}  // namespace tw
