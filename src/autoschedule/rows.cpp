// Stages that pass whole rows to each other, as in softmax and the norms. All of them run for one row, while
// it is in the first cache, before any starts on the next.
#include <algorithm>

#include "autoschedule/rules.h"
#include "ir/visit.h"

namespace tw {
namespace {

/// The most vectors of partial results, which hide the latency of combining.
constexpr int64_t kChains = 4;

/// Gives a long reduction a vector of partial results. Returns the block that computes them, if it made one.
std::optional<BlockName> factor_into_lanes(Kernel& kernel, const BlockName& block) {
  Nest nest(kernel, block);
  const int64_t width = kernel.lanes_for(block);
  const std::vector<Var> loops = nest.split_at_seams(nest.reduce_loops());
  const auto cost = [&](const Var& loop) { return nest.vector_cost(loop, width); };
  const Var along = nest.extend(*std::ranges::min_element(loops, {}, cost), loops);
  if (const_int(nest.extent(along)) && nest.size(nest.reduce_loops()) <= width) return std::nullopt;

  int64_t lanes = lanes_for_extent(nest.extent(along), width);
  while (lanes < kChains * width && nest.size(along) >= 4 * lanes) lanes *= 2;
  lanes = kernel.choices.choose("partial_sums", lanes,
                                doublings(width, std::min(kChains * width, nest.size(along))));
  const Var lane = nest.split(along, lanes).second;
  nest.order_innermost({lane});
  return kernel.sch.rfactor(lane);
}

/// Vectorises a reduction that stands in `attach`: across its results if it has several there.
void schedule_row_reduction(Kernel& kernel, const BlockName& block, const Var& attach) {
  Nest nest(kernel, block, attach);
  const std::vector<Var> reduce = nest.reduce_loops();
  if (reduce.empty()) return;
  const std::vector<Var> spatial = nest.spatial_loops();
  const auto is_vector_sized = [&](const Var& loop) {
    const int64_t count = const_int(nest.extent(loop)).value_or(0);
    return count > 1 && count <= kChains * kernel.target->lanes(kInt8);
  };
  const bool is_across = !spatial.empty() && is_vector_sized(spatial.back());
  nest.order_innermost(is_across ? joined({reduce, {spatial.back()}}) : reduce);
  if (is_across) kernel.sch.vectorize(spatial.back());
  kernel.sch.decompose_reduction(block, reduce.front());
  if (!is_across && is_vector_sized(reduce.back())) kernel.sch.vectorize_reduction(reduce.back());
}

/// Where `indices` follow `axis`, which takes one step for each `divisor` of the rows.
std::optional<Slice> slice_of(const std::vector<Expr>& indices, const Expr& axis, int64_t divisor,
                              const Analyzer& facts) {
  for (size_t dim = 0; dim < indices.size(); ++dim) {
    if (indices[dim].same_as(axis)) return Slice{dim, divisor};
    const Expr index = indices[dim].as<Binary>() ? facts.simplify(indices[dim]) : Expr();
    if (index.same_as(axis)) return Slice{dim, divisor};
    const auto* quotient = index.as<Binary>();
    if (quotient && quotient->op == BinaryOp::Div && quotient->a.same_as(axis) && const_int(quotient->b) > 0)
      return Slice{dim, divisor * *const_int(quotient->b)};
  }
  return std::nullopt;
}

}  // namespace

Slices slices_along(const Kernel& kernel, const std::vector<BlockName>& blocks, const Var& axis) {
  Slices slices;
  NodeMap<Buffer, std::optional<Slice>> asked;  // What its readers so far take of each buffer, if they agree.
  for (size_t n = blocks.size(); n-- > 0;) {
    const Block block = kernel.sch.get(blocks[n]);
    const Store& store = *block.body.as<Store>();
    std::optional<Slice> own = asked[store.buffer];
    if (n + 1 == blocks.size()) own = slice_of(store.indices, axis, 1, {});
    if (own) slices[store.buffer] = *own;
    const Analyzer facts = facts_in(domain_of(block));
    for_each_expr(store.value, [&](const Expr& expr) {
      const auto* load = expr.as<Load>();
      if (!load || kernel.is_parameter(load->buffer)) return;
      const auto slice = own ? slice_of(load->indices, store.indices[own->dim], own->divisor, facts) : own;
      if (asked.emplace(load->buffer, slice).first->second != slice) asked[load->buffer].reset();
    });
  }
  return slices;
}

bool is_row_axis(const Kernel& kernel, const std::vector<BlockName>& blocks, const Var& axis) {
  const Slices slices = slices_along(kernel, blocks, axis);
  return slices.size() == blocks.size() &&
         std::ranges::all_of(slices, [](const auto& entry) { return entry.second.divisor == 1; });
}

void schedule_rows(Kernel& kernel, std::vector<BlockName> blocks) {
  double work = 0;
  bool is_across = true;
  for (const BlockName& block : blocks) {
    work += kernel.work_of(block);
    is_across = is_across && (!kernel.is_reduction(block) || prefers_spatial_lanes(kernel, block));
  }
  if (kernel.is_reduction(blocks.back()))
    blocks.push_back(kernel.sch.cache_write(blocks.back(), Scope::Local));
  const BlockName last = blocks.back();
  Nest nest(kernel, last);
  std::vector<Var> rows;
  for (const Var& loop : nest.loops()) {
    const std::vector<Var> axes = variables_in(nest.digit(loop));
    if (!axes.empty() && is_row_axis(kernel, blocks, axes[0])) rows.push_back(loop);
  }
  rows = nest.by_stride(rows, nest.touches().back());

  // Where the reductions run across memory, as in a softmax over channels, a vector of rows goes at once.
  is_across = is_across && !rows.empty() && nest.size(rows.back()) > 1;
  if (is_across) {
    const int64_t lanes = lanes_for_extent(nest.extent(rows.back()), kernel.lanes_for(last));
    rows.back() = nest.split(rows.back(), lanes).first;
  }
  std::vector<BlockName> stages;
  for (const BlockName& block : blocks) {
    const auto partial =
        !is_across && kernel.is_reduction(block) ? factor_into_lanes(kernel, block) : std::nullopt;
    if (partial) stages.push_back(*partial);
    stages.push_back(block);
  }

  Var row;
  if (!rows.empty()) {
    nest.order_innermost(without(nest.loops(), rows));
    row = nest.fuse(rows);
    for (size_t i = stages.size() - 1; i-- > 0;) kernel.sch.compute_at(stages[i], row);
  }
  for (const BlockName& stage : stages) {
    if (kernel.is_reduction(stage)) {
      schedule_row_reduction(kernel, stage, row);
    } else {
      schedule_map(kernel, stage, row);
    }
  }
  if (!nest.wants_threads(work)) return;
  if (row && nest.size(row) > 1) {
    kernel.sch.parallel(row);
  } else {
    kernel.notes.push_back("the reductions run on one thread, since they have one row");
  }
}

}  // namespace tw
