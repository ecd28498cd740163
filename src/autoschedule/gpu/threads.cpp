// Work in which no thread needs another: elementwise, gathers, depthwise convolution, pooling, short sums.
#include <algorithm>

#include "autoschedule/gpu/rules.h"
#include "runtime/gpu/format.h"

namespace tw {
namespace {

constexpr int64_t kThreads = 128;
/// A reduction of up to this many terms is unrolled, so that all its loads are under way at once.
constexpr int64_t kUnrolledTerms = 27;

/// Of the widest access, as long as enough threads are left to fill the GPU.
int64_t most_lanes(const Kernel& kernel, const Nest& nest, const std::vector<Touch>& touches) {
  int64_t bytes = 2;
  for (const Touch& touch : touches) bytes = std::max(bytes, touch.buffer->dtype.bytes());
  int64_t lanes = format::kGpuVectorBytes / bytes;
  while (lanes * bytes > 4 && nest.size(nest.loops()) / lanes < kernel.target->gpu.units * kThreads)
    lanes /= 2;
  return lanes;
}

/// Splits the lanes off the loop along which the result is contiguous, and returns them; or null.
Var split_lanes(Kernel& kernel, Nest& nest, bool has_reductions) {
  const std::vector<Touch> touches = nest.touches();
  const auto found = std::ranges::find_if(nest.loops(), [&](const Var& loop) {
    return nest.size(loop) > 1 && starts_contiguous(touches.back(), loop);
  });
  if (found == nest.loops().end()) return {};
  Var along = *found;
  if (kernel.is_texture(touches.back().buffer)) return nest.split(along, kTexel).second;
  int64_t lanes = most_lanes(kernel, nest, touches);
  const auto divides = [&] { return can_prove(nest.extent(along) % lanes == 0); };
  // Lanes that may run from one row into the next would need both rows of a reduction whole.
  if (!divides() && !has_reductions) along = nest.extend(along, nest.loops());
  while (lanes > 1 && !divides()) lanes /= 2;
  return lanes > 1 ? nest.split(along, lanes).second : Var();
}

/// A weight for each channel and tap lies with its channels last, or for textures, in texels of them.
void pack_weights(Kernel& kernel, const BlockName& reduction) {
  const Block block = kernel.sch.get(reduction);
  for (const Expr& expr : loads_in(block.body.as<Store>()->value)) {
    const Load& load = *expr.as<Load>();
    Expr tap = 0;
    std::vector<Var> channels;
    for (const BlockAxis& axis : block.axes) {
      if (!uses(expr, axis.var) || is_const(axis.extent, 1)) continue;
      axis.kind == AxisKind::Reduce ? void(tap = tap * axis.extent + axis.var) : channels.push_back(axis.var);
    }
    if (channels.size() != 1 || is_const(tap, 0)) continue;
    const Var& c = channels[0];
    pack_by_digits(kernel, block, load,
                   kernel.target->gpu.uses_textures ? std::vector<Expr>{c / kTexel, tap, c % kTexel}
                                                    : std::vector<Expr>{tap, c});
  }
}

void schedule_own_reduction(Kernel& kernel, const BlockName& block, const Var& thread) {
  Nest nest(kernel, block, thread);
  const std::vector<Var> reduce = nest.reduce_loops();
  const std::vector<Var> spatial = nest.spatial_loops();
  if (reduce.empty()) return;
  nest.order_innermost(spatial);
  if (!spatial.empty() &&
      const_int(nest.extent(spatial.back())).value_or(INT64_MAX) <= format::kGpuVectorBytes)
    kernel.sch.vectorize(spatial.back());
  kernel.sch.decompose_reduction(block, reduce.front());
  int64_t terms = 1;
  for (auto loop = reduce.rbegin(); loop != reduce.rend(); ++loop) {
    terms *= const_int(nest.extent(*loop)).value_or(kUnrolledTerms + 1);
    if (terms > kUnrolledTerms) break;
    kernel.sch.unroll(*loop);
  }
}

}  // namespace

void schedule_gpu_threads(Kernel& kernel, const BlockName& last, const std::vector<BlockName>& reductions) {
  if (kernel.sch.get_loops(last).empty()) kernel.sch.add_unit_loop(last);
  for (const BlockName& reduction : reductions) pack_weights(kernel, reduction);
  Nest nest(kernel, last);
  nest.split_at_seams(nest.loops());
  const Var lane = split_lanes(kernel, nest, !reductions.empty());
  const std::vector<Var> outer = nest.by_stride(without(nest.loops(), {lane}), nest.touches().back());
  if (lane) nest.order_innermost(joined({outer, {lane}}));
  const int64_t most = kernel.target->gpu.max_threads;
  const auto [block, thread] = nest.split(
      nest.fuse(outer), kernel.choices.choose("threads", std::min(kThreads, most), doublings(32, most)));
  for (const BlockName& reduction : reductions) kernel.sch.compute_at(reduction, thread);
  for (const BlockName& reduction : reductions) schedule_own_reduction(kernel, reduction, thread);
  if (lane) kernel.sch.vectorize(lane);
  kernel.sch.bind(block, LoopMode::BlockX);
  kernel.sch.bind(thread, LoopMode::ThreadX);
}

}  // namespace tw
