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

}  // namespace

bool is_row_axis(const Kernel& kernel, const std::vector<BlockName>& blocks, const Var& axis) {
  NodeSet<Buffer> stages;
  for (const BlockName& block : blocks) stages.insert(kernel.result_of(block));
  NodeMap<Buffer, size_t> sliced_dim;
  bool is_sliced = true;
  for (size_t i = blocks.size(); i-- > 0 && is_sliced;) {
    const Block block = kernel.sch.get(blocks[i]);
    const Store& store = *block.body.as<Store>();
    const Var own = i + 1 == blocks.size() ? axis : Var::from(store.indices.at(sliced_dim.at(store.buffer)));
    for_each_expr(store.value, [&](const Expr& expr) {
      const auto* load = expr.as<Load>();
      if (!load || !stages.contains(load->buffer) || load->buffer.same_as(store.buffer)) return;
      const auto found =
          std::ranges::find_if(load->indices, [&](const Expr& index) { return index.same_as(own); });
      const auto dim = static_cast<size_t>(found - load->indices.begin());
      is_sliced = is_sliced && found != load->indices.end() &&
                  sliced_dim.emplace(load->buffer, dim).first->second == dim;
    });
  }
  return is_sliced;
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
  for (const BlockAxis& axis : kernel.sch.get(last).axes) {
    if (axis.value.as<Variable>() && is_row_axis(kernel, blocks, axis.var))
      rows.push_back(Var::from(axis.value));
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
  if (!kernel.choices.whether("threads", is_worth_threads(work), Saves::Waiting)) return;
  if (row && nest.size(row) > 1) {
    kernel.sch.parallel(row);
  } else {
    kernel.notes.push_back("the reductions run on one thread, since they have one row");
  }
}

}  // namespace tw
