#include "autoschedule/gpu/rules.h"

#include <algorithm>

#include "arith/layout.h"
#include "ir/printer.h"
#include "support/error.h"

namespace tw {
namespace {

/// One thread adds up this many terms sooner than several could combine their parts.
constexpr int64_t kShortSum = 64;
/// A block sums this many terms in about the time that it takes to launch one more kernel.
constexpr int64_t kLongSum = 32768;

std::vector<BlockName> unbound_blocks(const Kernel& kernel) {
  std::vector<BlockName> blocks;
  for (const Site& site : sites_of(kernel.sch.func().body)) {
    const auto is_bound_loop = [](const Stmt& loop) { return is_bound(loop.as<For>()->mode); };
    if (std::ranges::none_of(site.loops, is_bound_loop)) blocks.push_back(site.block()->name);
  }
  return blocks;
}

int64_t points(const Kernel& kernel, const BlockName& block, AxisKind kind) {
  Shape extents;
  for (const LoopRange& axis : domain_of(kernel.sch.get(block), kind)) extents.push_back(axis.extent);
  return estimate(element_count(extents));
}

/// A few long sums would leave most of the GPU idle, so blocks first sum parts of them.
bool split_long_sum(Kernel& kernel, const BlockName& block) {
  const int64_t depth = points(kernel, block, AxisKind::Reduce);
  const int64_t parts =
      std::min(depth * 8 / kLongSum, 2 * kernel.target->gpu.units / points(kernel, block, AxisKind::Spatial));
  if (depth < kLongSum || parts < 4) return false;
  Nest nest(kernel, block);
  kernel.sch.rfactor(kernel.sch.split(nest.fuse(nest.reduce_loops()), {parts, Expr()})[0]);
  return true;
}

bool prefers_many_threads(Kernel& kernel, const BlockName& reduction) {
  if (points(kernel, reduction, AxisKind::Reduce) < kShortSum) return false;
  if (points(kernel, reduction, AxisKind::Spatial) < kernel.target->gpu.units * kShortSum) return true;
  const Nest nest(kernel, reduction);
  const Touch source = nest.touches().front();
  return std::ranges::any_of(nest.reduce_loops(), [&](const Var& loop) {
    return nest.size(loop) >= kShortSum / 2 && starts_contiguous(source, loop);
  });
}

/// `group` ends with the block that consumes the others, which is no reduction.
bool schedule_together(Kernel& kernel, const std::vector<BlockName>& group) {
  const BlockName& last = group.back();
  std::vector<BlockName> reductions;
  for (const BlockName& block : group) {
    if (kernel.is_reduction(block)) reductions.push_back(block);
  }
  if (reductions.empty()) return false;
  for (size_t n = group.size() - 1; n-- > 0;) {
    if (!kernel.is_reduction(group[n])) kernel.sch.compute_inline(group[n]);
  }
  std::vector<BlockName> blocks = reductions;
  blocks.push_back(last);
  const auto all_have = [&](auto suits) {
    return std::ranges::all_of(
        reductions, [&](const BlockName& block) { return suits(points(kernel, block, AxisKind::Spatial)); });
  };
  const int64_t elements = points(kernel, last, AxisKind::Spatial);
  if (reductions.size() == 1 && all_have([&](int64_t count) { return count >= elements; }) &&
      (kernel.is_texture(kernel.result_of(last)) || !prefers_many_threads(kernel, reductions[0]))) {
    schedule_gpu_threads(kernel, last, reductions);
    return true;
  }
  std::vector<Var> rows;
  Shape extents;
  for (const BlockAxis& axis : kernel.sch.get(last).axes) {
    if (!axis.value.as<Variable>() || !is_row_axis(kernel, blocks, axis.var)) continue;
    rows.push_back(Var::from(axis.value));
    extents.push_back(axis.extent);
  }
  if (kernel.is_texture(kernel.result_of(last)) ||
      !all_have([&](int64_t count) { return count == estimate(element_count(extents)); }))
    return false;
  schedule_gpu_rows(kernel, last, reductions, rows);
  return true;
}

void schedule_last(Kernel& kernel) {
  BlockName last = unbound_blocks(kernel).back();
  std::vector<BlockName> pair;
  if (kernel.is_reduction(last)) pair = {last, kernel.sch.cache_write(last, Scope::Local)};
  const std::vector<BlockName> group = stages_feeding_last(kernel, unbound_blocks(kernel));
  if (attempt(kernel, [&](Kernel& trial) { return schedule_together(trial, group); })) return;
  if (!pair.empty() && attempt(kernel, [&](Kernel& trial) { return schedule_together(trial, pair); })) return;
  schedule_gpu_threads(kernel, group.back(), {pair.begin(), pair.begin() + std::ssize(pair) / 2});
}

}  // namespace

bool attempt(Kernel& kernel, FunctionRef<bool(Kernel&)> rule, const char* loss) {
  Kernel trial = kernel;
  try {
    if (!rule(trial)) return false;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Schedule) throw;
    if (loss) kernel.notes.push_back(fmt::format("{}, since a step was refused: {}", loss, error.what()));
    return false;
  }
  kernel = std::move(trial);
  return true;
}

void apply_gpu_rules(Kernel& kernel) {
  for (const Buffer& result : buffers_written(kernel.sch.func().body)) {
    const Shape stored = mapped_shape(kernel.layout_of(result), result->shape);
    if (!kernel.layout_of(result).is_identity() && can_be_texture(*kernel.target, result->dtype, stored) &&
        !fits_image(*kernel.target, stored))
      kernel.notes.push_back(
          fmt::format("the result is in a buffer, since a texture of {} may pass the image limit of {}",
                      stored, kernel.target->gpu.image_limit));
  }
  inline_cheap_stages(kernel);
  for (const BlockName& block : kernel.sch.blocks()) {
    if (std::ranges::count(unbound_blocks(kernel), block) == 0 || !kernel.is_reduction(block)) continue;
    const auto applies = [&](bool (*rule)(Kernel&, const BlockName&), const char* loss) {
      return attempt(kernel, [&](Kernel& trial) { return rule(trial, block); }, loss);
    };
    const bool is_tiled = is_contraction(kernel, block) &&
                          (applies(schedule_gpu_gemv, nullptr) ||
                           applies(schedule_tensor_cores, "a product is not on the tensor cores") ||
                           applies(schedule_gpu_matmul, "a product is not tiled"));
    if (!is_tiled) attempt(kernel, [&](Kernel& trial) { return split_long_sum(trial, block); });
  }
  while (!unbound_blocks(kernel).empty()) schedule_last(kernel);
}

void bind_outer_loops(Kernel& kernel) {
  constexpr int64_t kThreads = 32;
  NodeSet<Var> seen;
  for (const Site& site : sites_of(kernel.sch.func().body)) {
    if (site.loops.empty() || !seen.insert(site.loop(0).var).second) continue;
    std::vector<Var> loops = {site.loop(0).var};
    while (loops.size() < site.loops.size() &&
           site.loop(loops.size() - 1).body.same_as(site.loops[loops.size()]))
      loops.push_back(site.loop(loops.size()).var);
    const auto bind_all = [&](Kernel& trial) {
      const std::vector<Var> parts = trial.sch.split(trial.sch.fuse(loops), {Expr(), kThreads});
      trial.sch.bind(parts[0], LoopMode::BlockX);
      trial.sch.bind(parts[1], LoopMode::ThreadX);
      return true;
    };
    while (!loops.empty() && !attempt(kernel, bind_all)) loops.pop_back();
  }
}

}  // namespace tw
