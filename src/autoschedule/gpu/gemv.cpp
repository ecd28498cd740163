// A matrix times a few vectors, which is bound by reading the matrix:
//
//   for batch, columns:                        blocks
//     for thread:                              threads, whose sums are combined at the end
//       for step:
//         16 bytes of each column, and the same stretch of the vectors, into registers
//         for column, row, k: C[row, column] += A[row, k] * B[column, k]
#include <algorithm>

#include "autoschedule/gpu/rules.h"
#include "autoschedule/tile.h"
#include "lower/gpu/instructions.h"
#include "runtime/gpu/format.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kMostRows = 4;
/// They share each load of the vectors, and are all under way at once.
constexpr int64_t kMostColumns = 4;
constexpr int64_t kMostThreads = 128;
constexpr int64_t kUnrolledSteps = 4;

/// Puts the dimension that `k` moves last in each constant that also has `column`. Returns how many values of
/// `k` one access covers in the densest such buffer, or 0 if that cannot be read along `k`.
int64_t lay_out_matrix(Kernel& kernel, const BlockName& block, const Var& column, const BlockAxis& k) {
  constexpr int64_t kSpan = 1024;
  int64_t most_bytes = 0;  // Of a buffer, for `kSpan` values.
  Buffer densest;
  for (const Expr& expr : loads_in(as_computation(kernel.sch.get(block))->term)) {
    const Load& load = *expr.as<Load>();
    const auto along =
        std::ranges::find_if(load.indices, [&](const Expr& index) { return uses(index, k.var); });
    if (along == load.indices.end() || !uses(expr, column)) continue;
    const auto elements =
        const_int(simplify(substitute(*along, {{k.var, kSpan}}) - substitute(*along, {{k.var, 0}})));
    if (elements.value_or(0) * load.buffer->dtype.bytes() > most_bytes)
      std::tie(most_bytes, densest) = std::pair(*elements * load.buffer->dtype.bytes(), load.buffer);
    if (!kernel.is_constant(load.buffer) || along + 1 == load.indices.end()) continue;
    kernel.set_layout(load.buffer, with_dimension_last(load.indices.size(), along - load.indices.begin()));
  }
  if (!densest) return 0;
  const std::vector<Touch> touches = Nest(kernel, block).touches();
  const bool is_along =
      kernel.is_constant(densest) || std::ranges::any_of(touches, [&](const Touch& touch) {
        return touch.buffer.same_as(densest) && starts_contiguous(touch, Var::from(k.value));
      });
  return is_along ? std::clamp<int64_t>(format::kGpuVectorBytes * kSpan / most_bytes, 1, 2 * kWarpThreads)
                  : 0;
}

/// The most threads that leave few of them idle in the last step.
int64_t thread_count(int64_t runs, int64_t limit) {
  int64_t threads = std::min(kMostThreads, limit / kWarpThreads * kWarpThreads);
  while (threads > kWarpThreads && 8 * round_up(runs, threads) > 9 * runs) threads -= kWarpThreads;
  return threads;
}

void fetch_into_registers(Kernel& kernel, const BlockName& block, const Var& step, const Var& run) {
  // Constants come first, since they need not wait for the kernel before. But levels come last: they would be
  // unpacked before that wait, into twice the registers.
  std::vector<Touch> touches = Nest(kernel, block).touches();
  std::ranges::sort(touches, {}, [&](const Touch& touch) {
    return !kernel.is_constant(touch.buffer) ? 1 : touch.buffer->dtype.is_float() ? 0 : 2;
  });
  for (const Touch& touch : touches) {
    if (touch.is_write || !touch.moves_with(run) ||
        !contains(buffers_read(kernel.sch.get(block)), touch.buffer))
      continue;
    const BlockName copy = kernel.sch.cache_read(block, touch.buffer, Scope::Local);
    kernel.sch.compute_at(copy, step);
    Nest nest(kernel, copy, step);
    const Touch source = nest.touches().front();
    const auto along =
        std::ranges::find_if(nest.loops(), [&](const Var& loop) { return starts_contiguous(source, loop); });
    unroll_around_vector(kernel, nest, along == nest.loops().end() ? Var() : *along, kMaxLanes);
  }
}

}  // namespace

bool schedule_gpu_gemv(Kernel& kernel, const BlockName& block) {
  const Block found = kernel.sch.get(block);
  const std::vector<Expr> operands = operands_of(found);
  const BlockAxis* column = nullptr;
  const BlockAxis* k = nullptr;
  for (const BlockAxis& axis : found.axes) {
    if (is_const(axis.extent, 1)) continue;
    if (axis.kind == AxisKind::Reduce && std::exchange(k, &axis)) return false;
    const bool is_of_one =
        axis.kind == AxisKind::Spatial && uses(operands[0], axis.var) != uses(operands[1], axis.var);
    if (is_of_one && (!column || estimate(axis.extent) > estimate(column->extent))) column = &axis;
  }
  if (!column || !k || estimate(k->extent) < kWarpThreads ||
      kernel.is_texture(kernel.sch.func().buffers.back()))
    return false;
  const Expr& matrix = operands[uses(operands[0], column->var) ? 0 : 1];
  std::vector<Var> rows;
  int64_t row_count = 1;
  for (const BlockAxis& axis : found.axes) {
    if (axis.kind == AxisKind::Reduce || uses(matrix, axis.var) || !const_int(axis.extent)) continue;
    rows.push_back(Var::from(axis.value));
    row_count *= *const_int(axis.extent);
  }
  const bool has_unknown_rows = std::ranges::any_of(
      found.axes, [&](const BlockAxis& axis) { return !uses(matrix, axis.var) && !const_int(axis.extent); });
  if (row_count > kMostRows || has_unknown_rows) return false;

  const BlockName epilogue = prepare_epilogue(kernel, block);
  inline_producers(kernel, block);
  int64_t length = lay_out_matrix(kernel, block, column->var, *k);
  if (length == 0) return false;
  while (length > 1 && (!can_prove(k->extent % length == 0) || estimate(k->extent) / length < kWarpThreads))
    length /= 2;
  int64_t columns = kMostColumns;
  while (columns > 1 && estimate(column->extent) / columns < 4 * kernel.target->gpu.units) columns /= 2;
  columns = kernel.choices.choose("columns", columns, doublings(1, 2 * kMostColumns));

  Nest nest(kernel, block);
  const auto [panel, in_panel] = nest.split(Var::from(column->value), columns);
  const auto [runs, run] = nest.split(Var::from(k->value), length);
  const int64_t limit = kernel.target->gpu.max_threads;
  const auto [step, thread] =
      nest.split(runs, kernel.choices.choose("threads", thread_count(nest.size(runs), limit),
                                             up_to(std::min(4 * kMostThreads, limit), kWarpThreads)));
  const std::vector<Var> tile = joined({{run, in_panel}, rows});
  const std::vector<Var> batch = without(nest.spatial_loops(), joined({{panel}, tile}));
  const std::vector<Var> units = without(nest.reduce_loops(), {thread, step, run});
  nest.order_innermost(joined({batch, {panel, thread}, units, {step}, tile}));
  if (!batch.empty()) kernel.sch.bind(nest.fuse(batch), LoopMode::BlockY);
  kernel.sch.reverse_compute_at(epilogue, panel);
  if (length > 1) fetch_into_registers(kernel, block, step, run);
  for (const Var& loop : tile) kernel.sch.unroll(loop);
  if (const_int(nest.extent(step)).value_or(INT64_MAX) <= kUnrolledSteps) kernel.sch.unroll(step);
  kernel.sch.bind(panel, LoopMode::BlockX);
  kernel.sch.bind(thread, LoopMode::ThreadX);
  if (Nest last(kernel, epilogue, panel); !last.loops().empty())
    kernel.sch.bind(last.split(last.fuse(last.loops()), nest.size(thread)).second, LoopMode::ThreadX);
  return true;
}

}  // namespace tw
