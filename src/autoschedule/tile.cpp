#include "autoschedule/tile.h"

#include <algorithm>

#include "arith/layout.h"
#include "ir/equality.h"
#include "ir/visit.h"

namespace tw {
namespace {

/// An epilogue that costs more than this is not unrolled: it would gain little, and take long to compile.
constexpr int64_t kUnrolledEpilogueCost = 16;

bool is_epilogue_of(const Kernel& kernel, const BlockName& consumer, const BlockName& reduction) {
  const Buffer results = kernel.result_of(reduction);
  const Block block = kernel.sch.get(consumer);
  const Store& store = *block.body.as<Store>();
  if (kernel.is_reduction(consumer) || !equal(store.buffer->shape, results->shape)) return false;

  const std::vector<BlockName> order = kernel.sch.blocks();
  bool fits = true;
  for_each_expr(block.body, [&](const Expr& expr) {
    const auto* load = expr.as<Load>();
    if (!load) return;
    const auto producer = kernel.producer_of(load->buffer);
    if (producer && std::ranges::find(order, *producer) > std::ranges::find(order, reduction)) fits = false;
    for (size_t dim = 0; load->buffer.same_as(results) && dim < store.indices.size(); ++dim) {
      const bool is_only_point = is_const(results->shape[dim], 1) && is_const(load->indices[dim], 0);
      fits = fits && (is_only_point || load->indices[dim].same_as(store.indices[dim]));
    }
  });
  return fits;
}

/// `lane_axis` is the dimension of the results along which the lanes lie.
void schedule_epilogue(Kernel& kernel, const BlockName& epilogue, const Var& tile_loop, size_t lane_axis,
                       int64_t lanes, bool is_in_registers) {
  kernel.sch.reverse_compute_at(epilogue, tile_loop);
  Nest nest(kernel, epilogue, tile_loop);
  const Block block = kernel.sch.get(epilogue);
  const Store& store = *block.body.as<Store>();
  const auto axis = std::ranges::find_if(
      block.axes, [&](const BlockAxis& a) { return a.var.same_as(store.indices[lane_axis]); });
  std::vector<Var> columns = nest.loops();
  std::erase_if(columns,
                [&](const Var& loop) { return axis == block.axes.end() || !uses(axis->value, loop); });

  const std::vector<Var> rows = without(nest.loops(), columns);
  Var lane;
  if (!columns.empty()) {
    nest.order_innermost(columns);
    lane = nest.size(columns.back()) > lanes ? nest.split(columns.back(), lanes).second : columns.back();
    kernel.sch.vectorize(lane);
  }
  const bool is_light =
      kernel.choices.whether("unroll_epilogue", cost_of(store.value) <= kUnrolledEpilogueCost);
  for (const Var& loop : without(nest.loops(), {lane})) {
    if (!is_in_registers && contains(rows, loop)) continue;
    if (is_light || !loop.same_as(nest.loops().front())) kernel.sch.unroll(loop);
  }
}

}  // namespace

BlockName prepare_epilogue(Kernel& kernel, const BlockName& reduction) {
  const std::vector<BlockName> consumers = kernel.consumers_of(reduction);
  const bool has_one = !kernel.is_parameter(kernel.result_of(reduction)) && consumers.size() == 1 &&
                       is_epilogue_of(kernel, consumers[0], reduction);
  BlockName epilogue = has_one ? consumers[0] : kernel.sch.cache_write(reduction, Scope::Local);
  kernel.set_layout(kernel.result_of(reduction), kernel.layout_of(kernel.result_of(epilogue)));
  return epilogue;
}

Var commit_tile(Kernel& kernel, Nest& nest, const BlockName& reduction, const BlockName& epilogue,
                const Tile& tile) {
  nest.order_innermost(tile.all());
  const Store store = *kernel.sch.get(reduction).body.as<Store>();
  kernel.set_layout(store.buffer, nest.walking_order(store.indices).value());
  const Block sums = kernel.sch.get(reduction);
  if (sums.where && uses(sums.where, tile.lane)) kernel.pad_rows(store.buffer, nest.size(tile.lane));
  const auto lane_axis = std::ranges::find_if(store.indices, [&](const Expr& index) {
    return index.as<Variable>() && uses(nest.digit(tile.lane), Var::from(index));
  });

  const bool is_threaded = nest.size(tile.tasks) > 1 && nest.wants_threads(kernel.work_of(reduction));
  Var tasks = nest.fuse(tile.tasks);
  schedule_epilogue(kernel, epilogue, tile.steps.empty() ? tasks : tile.steps.back(),
                    static_cast<size_t>(lane_axis - store.indices.begin()), nest.size(tile.lane),
                    tile.passes.empty());
  kernel.sch.vectorize(tile.lane);
  for (const Var& loop : tile.unrolled) kernel.sch.unroll(loop);
  kernel.sch.decompose_reduction(reduction, (tile.passes.empty() ? tile.reduce : tile.passes).front());
  if (is_threaded) kernel.sch.parallel(tasks);
  return tasks;
}

void pack_constants(Kernel& kernel, const Nest& nest, const BlockName& block) {
  const std::vector<Site> sites = sites_of(kernel.sch.func().body);
  const std::vector<Expr> loads = loads_in(kernel.sch.get(block).body.as<Store>()->value);
  for (const Expr& expr : loads) {
    const Load& load = *expr.as<Load>();
    const auto reads_it = [&](const Expr& other) { return other.as<Load>()->buffer.same_as(load.buffer); };
    const auto touches_it = [&](const Site& site) { return site.touches(load.buffer); };
    if (!kernel.is_constant(load.buffer) || std::ranges::count_if(loads, reads_it) > 1) continue;
    if (std::ranges::count_if(sites, touches_it) > 1) continue;
    const auto layout = nest.walking_order(load.indices);
    if (layout && is_injective(*layout, load.buffer->shape)) kernel.set_layout(load.buffer, *layout);
  }
}

}  // namespace tw
