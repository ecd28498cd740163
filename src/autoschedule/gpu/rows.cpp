#include <algorithm>
#include <bit>

#include "autoschedule/gpu/rules.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kMostThreads = 256;
/// Short rows go several to a block of this many threads.
constexpr int64_t kFewestThreads = 64;
constexpr int64_t kUnrolledSteps = 8;

/// Neighbouring threads take neighbouring iterations of `loops`.
void share_among_threads(Kernel& kernel, Nest& nest, std::vector<Var> loops, const Touch& touch,
                         int64_t threads) {
  if (loops.empty()) return;
  loops = nest.by_stride(loops, touch);
  nest.order_innermost(loops);
  // Fusing past a loop of symbolic extent would cost each iteration a division by that.
  auto first = loops.end() - 1;
  while (first != loops.begin() && const_int(nest.extent(*first))) --first;
  const auto [step, thread] = nest.split(nest.fuse({first, loops.end()}), threads);
  nest.order_innermost(joined({{thread}, {loops.begin(), first}, {step}}));
  kernel.sch.bind(thread, LoopMode::ThreadX);
  if (const_int(nest.extent(step)).value_or(INT64_MAX) <= kUnrolledSteps) kernel.sch.unroll(step);
}

}  // namespace

void schedule_gpu_rows(Kernel& kernel, const BlockName& last, const std::vector<BlockName>& reductions,
                       const std::vector<Var>& rows) {
  int64_t depth = 1;
  for (const BlockName& reduction : reductions) {
    const Nest nest(kernel, reduction);
    depth = std::max(depth, nest.size(nest.reduce_loops()));
  }
  const int64_t most = std::bit_floor<uint64_t>(std::min(kMostThreads, kernel.target->gpu.max_threads));
  const int64_t threads =
      kernel.choices.choose("threads", std::min<int64_t>(std::bit_ceil<uint64_t>(ceil_div(depth, 4)), most),
                            doublings(8, std::min(depth, kernel.target->gpu.max_threads)));

  std::vector<Var> outer = rows;
  if (const std::vector<Var> loops = kernel.sch.get_loops(last); rows.empty())
    outer = {loops.empty() ? kernel.sch.add_unit_loop(last) : kernel.sch.add_unit_loop(loops[0])};
  Nest nest(kernel, last);
  outer = nest.by_stride(outer, nest.touches().back());
  const std::vector<Var> inner = without(nest.loops(), outer);
  nest.order_innermost(joined({outer, inner}));
  const auto [block, row] =
      nest.split(nest.fuse(outer), std::max<int64_t>(std::min(kFewestThreads, most) / threads, 1));
  for (auto reduction = reductions.rbegin(); reduction != reductions.rend(); ++reduction)
    kernel.sch.compute_at(*reduction, row);
  kernel.sch.bind(block, LoopMode::BlockX);
  if (nest.size(row) > 1) kernel.sch.bind(row, LoopMode::ThreadY);

  for (const BlockName& reduction : reductions) {
    Nest own(kernel, reduction, row);
    share_among_threads(kernel, own, own.reduce_loops(), own.touches().front(), threads);
  }
  Nest rest(kernel, last, row);
  share_among_threads(kernel, rest, rest.loops(), rest.touches().back(), threads);
}

}  // namespace tw
