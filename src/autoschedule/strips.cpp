#include "autoschedule/strips.h"

#include <algorithm>

#include "autoschedule/rules.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Fewer would not share out evenly among threads.
constexpr int64_t kFewestStrips = 8;
constexpr int64_t kEnoughStrips = 16;
/// The weights are read again for each strip, which so many rows repay.
constexpr int64_t kFewestRows = 48;

bool is_step(const Kernel& kernel, const BlockName& block) {
  return kernel.is_reduction(block) || has_cases(kernel, block);
}

/// Once its loops are reordered, none of them is a loop of the reduction, and the rules need one.
bool reduces_one_term(const Kernel& kernel, const BlockName& block) {
  const auto is_unit = [](const LoopRange& axis) { return is_const(axis.extent, 1); };
  return kernel.is_reduction(block) &&
         std::ranges::all_of(domain_of(kernel.sch.get(block), AxisKind::Reduce), is_unit);
}

bool has_blocks(const Kernel& kernel) {
  return !kernel.layout_of(kernel.result_of(kernel.sch.blocks().back())).is_identity();
}

/// An axis of the last block, along which each step is sliced, and no weights are.
struct RowAxis {
  Expr extent;
  Slices slices;
  int64_t height = 1;  ///< How many of its values a strip has. It starts as the fewest that it can.
};

std::vector<RowAxis> row_axes(const Kernel& kernel) {
  const std::vector<BlockName> blocks = kernel.sch.blocks();
  std::vector<BlockAxis> candidates = kernel.sch.get(blocks.back()).axes;
  std::erase_if(candidates, [](const BlockAxis& axis) { return is_const(axis.extent, 1); });
  if (!candidates.empty() && !has_blocks(kernel)) candidates.pop_back();  // The lanes lie along it.
  std::vector<RowAxis> axes;
  for (const BlockAxis& candidate : candidates) {
    RowAxis axis{candidate.extent, slices_along(kernel, blocks, candidate.var)};
    const auto suits = [&](const BlockName& name) {
      const auto slice = axis.slices.find(kernel.result_of(name));
      if (slice == axis.slices.end()) return !is_step(kernel, name);
      axis.height = std::max(axis.height, slice->second.divisor);
      const Block block = kernel.sch.get(name);
      const Var own = Var::from(block.body.as<Store>()->indices[slice->second.dim]);
      return std::ranges::none_of(operands_of(block), [&](const Expr& operand) {
        return kernel.is_constant(operand.as<Load>()->buffer) && uses(operand, own);
      });
    };
    if (std::ranges::all_of(blocks, suits)) axes.push_back(std::move(axis));
  }
  return axes;
}

/// The bytes of the largest tensor that one step gives another, and of the weights of the contractions.
struct Traffic {
  int64_t passed = 0;
  int64_t weights = 0;

  explicit Traffic(const Kernel& kernel) {
    for (const BlockName& block : kernel.sch.blocks()) {
      const auto reduces = [&](const BlockName& consumer) { return kernel.is_reduction(consumer); };
      if (std::ranges::any_of(kernel.consumers_of(block), reduces))
        passed = std::max(passed, least_bytes(kernel.result_of(block)));
      if (!is_contraction(kernel, block)) continue;
      const std::vector<Expr> operands = operands_of(kernel.sch.get(block));
      const Buffer& second = operands[1].as<Load>()->buffer;
      // Any other operand would be packed again for each strip.
      weights += kernel.is_constant(second) ? least_bytes(second) : INT32_MAX;
    }
  }
};

/// How many of `all` lines a strip takes: near `best`, and a divisor if it can be. 0 if none will do.
int64_t choose_count(int64_t all, int64_t fewest, int64_t best, int64_t most, bool may_be_ragged) {
  best = std::max(best, fewest);
  int64_t chosen = 0;
  double least = 1e30;
  for (int64_t count = fewest; count <= std::min(most, all); ++count) {
    const double distance =
        static_cast<double>(std::max(count, best)) / static_cast<double>(std::min(count, best));
    const double cost = all % count == 0 ? distance : 2 * distance;
    if (cost < least && (all % count == 0 || may_be_ragged)) std::tie(least, chosen) = std::pair(cost, count);
  }
  return chosen;
}

/// The axes that a strip does not have whole; none if strips would not pay.
std::vector<RowAxis> plan_strips(const Kernel& kernel) {
  int64_t steps = 0;
  for (const BlockName& block : kernel.sch.blocks()) {
    if (reduces_one_term(kernel, block)) return {};
    steps += is_step(kernel, block) ? 1 : 0;
  }
  if (steps < 2) return {};
  const Traffic traffic(kernel);
  if (traffic.weights == 0 || !repays_strips(traffic.passed, traffic.weights, *kernel.target)) return {};

  std::vector<RowAxis> axes = row_axes(kernel);
  int64_t all_rows = 1;
  for (const RowAxis& axis : axes) all_rows *= const_int(axis.extent).value_or(1);
  const int64_t filling = kernel.target->l2_bytes / ceil_div(traffic.passed, all_rows);
  const int64_t most_rows = std::min(all_rows / kFewestStrips, filling / 2);
  const int64_t best_rows = std::min(all_rows / kEnoughStrips, filling / 4);
  // The first axis is cut of which the fewest values make a strip that is small enough.
  int64_t rows = all_rows;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    const int64_t extent = const_int(axis->extent).value_or(1);
    const int64_t step = axis->height;
    rows = rows / extent * step;
    if (!const_int(axis->extent) || rows > most_rows) continue;
    if (!std::all_of(axis, axes.end(), [](const RowAxis& each) { return const_int(each.extent); })) return {};
    // A short last strip has masks, but only those of the last axis are decided for a whole tile.
    axis->height *= choose_count(ceil_div(extent, step), ceil_div(kFewestRows, rows), best_rows / rows,
                                 most_rows / rows, axis + 1 == axes.end());
    if (axis->height == 0) return {};
    axes.erase(axis + 1, axes.end());
    return axes;
  }
  return {};
}

void cut(Kernel& kernel, const BlockName& block, const std::vector<RowAxis>& axes) {
  const Store store = *kernel.sch.get(block).body.as<Store>();
  Nest nest(kernel, block);
  std::vector<Var> outer;
  for (const RowAxis& axis : axes) {
    const auto [dim, divisor] = axis.slices.at(store.buffer);
    const Var loop = *std::ranges::find_if(
        nest.loops(), [&](const Var& each) { return nest.digit(each).same_as(store.indices[dim]); });
    outer.push_back(axis.height == divisor ? loop : nest.split(loop, axis.height / divisor).first);
  }
  nest.order_innermost(without(nest.loops(), outer));
  kernel.strips.loops.insert(nest.fuse(outer));
  for (const Var& loop : nest.loops()) kernel.strips.digits[loop] = nest.digit(loop);
}

bool weights_stay(int64_t weights, const Target& target) { return 5 * weights <= 3 * target.l2_bytes; }

}  // namespace

int64_t least_bytes(const Buffer& buffer) {
  int64_t bytes = buffer->dtype.bytes();
  for (const Expr& size : buffer->shape) bytes *= const_int(size).value_or(1);
  return bytes;
}

bool repays_strips(int64_t passed, int64_t weights, const Target& target) {
  if (target.kind != TargetKind::Llvm || target.is_hexagon()) return false;
  return weights_stay(weights, target) ? 4 * passed >= target.l2_bytes
                                       : passed >= 4 * target.l2_bytes && passed >= 2 * weights;
}

bool runs_in_strips(const PrimFunc& func, const Target& target, const std::vector<Storage>& storage) {
  Kernel kernel(func, target, storage);
  inline_cheap_stages(kernel);
  return !plan_strips(kernel).empty();
}

bool cut_into_strips(Kernel& kernel) {
  std::vector<RowAxis> axes = plan_strips(kernel);
  if (axes.empty()) return false;
  RowAxis& last = axes.back();
  int64_t step = 1;
  for (const auto& [buffer, slice] : last.slices) step = std::max(step, slice.divisor);
  last.height = kernel.choices.choose("strip", last.height, doublings(step, *const_int(last.extent) / 2),
                                      Saves::Waiting);
  kernel.strips.keep_weights = weights_stay(Traffic(kernel).weights, *kernel.target);

  const std::vector<BlockName> blocks = kernel.sch.blocks();
  const size_t rank = kernel.result_of(blocks.back())->shape.size();
  for (const BlockName& block : blocks) {
    const Buffer result = kernel.result_of(block);
    if (!std::ranges::all_of(axes, [&](const RowAxis& axis) { return axis.slices.contains(result); }))
      continue;
    if (has_blocks(kernel) && !kernel.is_parameter(result) && result->shape.size() == rank)
      kernel.set_layout(result, usual_blocks(*kernel.target, result));
    cut(kernel, block, axes);
  }
  return true;
}

void join_strips(Kernel& kernel) {
  std::vector<Var> loops;
  for (const Site& site : sites_of(kernel.sch.func().body)) {
    const Var outermost = site.loops.empty() ? Var() : site.loop(0).var;
    if (kernel.strips.loops.contains(outermost) && !contains(loops, outermost)) loops.push_back(outermost);
  }
  kernel.sch.parallel(loops.size() == 1 ? loops[0] : kernel.sch.merge(loops));
}

}  // namespace tw
