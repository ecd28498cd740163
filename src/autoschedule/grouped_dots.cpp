// A group's weights take work to unpack and fill many registers, while a sum changes only once a group. So
// here the weights stay in registers, and the sums in the first cache:
//
//   for chunk, panel:                     shared among threads
//     for group:                          the panel's weights are unpacked here
//       for row:                          any number, with no code for edges
//         for vector, lane: C[chunk, row, panel, vector, lane] += scale * dots
//
// With one row, that is a single pass through the weights, from front to back.
#include <algorithm>

#include "autoschedule/rules.h"
#include "autoschedule/tile.h"
#include "ir/byte_dot.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Enough to pay for unpacking. Their sums take a quarter of the first cache.
constexpr int64_t kRowsInChunk = 64;
/// What memory delivers while it answers one request, and some to spare.
constexpr int64_t kFetchAheadBytes = 4096;

/// Lays each constant that has the columns as its last axis out a panel at a time, and fetches it ahead.
void pack_and_prefetch(Kernel& kernel, const Block& block, const Var& group, const Expr& panel,
                       int64_t width) {
  const std::vector<Site> sites = sites_of(kernel.sch.func().body);
  std::vector<std::pair<Buffer, int64_t>> streams;  // With the elements that each group takes.
  int64_t group_bytes = 0;
  const auto is_column = [](const BlockAxis& axis) { return axis.kind == AxisKind::Spatial; };
  const Var column = std::find_if(block.axes.rbegin(), block.axes.rend(), is_column)->var;
  for (const Expr& expr : loads_in(block.body.as<Store>()->value)) {
    const auto& [buffer, indices, mask] = *expr.as<Load>();
    if (!kernel.is_constant(buffer) || indices.size() < 2 || !indices.back().same_as(column) ||
        !kernel.layout_of(buffer).is_identity() ||
        std::ranges::count_if(sites, [&](const Site& site) { return site.touches(buffer); }) > 1)
      continue;
    IndexMap map;
    while (map.inputs.size() < indices.size()) map.inputs.emplace_back(fmt::format("i{}", map.inputs.size()));
    map.outputs = {map.inputs.back() / width};
    map.outputs.insert(map.outputs.end(), map.inputs.begin(), map.inputs.end() - 1);
    map.outputs.push_back(map.inputs.back() % width);
    kernel.set_layout(buffer, map);
    streams.emplace_back(
        buffer, width * estimate(element_count({buffer->shape.begin() + 1, buffer->shape.end() - 1})));
    group_bytes += streams.back().second * buffer->dtype.bytes();
  }
  if (!kernel.choices.whether("prefetch", !kernel.target->follows_streams, Saves::Waiting)) return;
  const int64_t distance =
      kernel.choices.choose("bytes ahead", kFetchAheadBytes, doublings(512, 16384), Saves::Waiting);
  for (const auto& [buffer, count] : streams) {
    const Expr ahead = panel * buffer->shape[0] + group + ceil_div(distance, group_bytes);
    for (int64_t at = 0; at < count; at += kernel.target->cache_line_bytes / buffer->dtype.bytes())
      kernel.prefetch(group, buffer, simplify(ahead * count + at));
  }
}

}  // namespace

std::vector<BlockName> schedule_grouped_dots(Kernel& kernel, const BlockName& block) {
  if (kernel.target->is_hexagon() || !kernel.is_reduction(block)) return {};
  const Block given = kernel.sch.get(block);
  const int64_t dots = std::ssize(dots_in(given.body.as<Store>()->value));
  if (dots < 2 || domain_of(given, AxisKind::Reduce).size() != 1 || given.axes.size() < 2) return {};

  const BlockName epilogue = prepare_epilogue(kernel, block);
  Nest nest(kernel, block);
  const Var group = nest.reduce_loops()[0];
  std::vector<Var> rows = nest.spatial_loops();
  Var columns = rows.back();
  rows.pop_back();
  const int64_t lanes = lanes_for_extent(nest.extent(columns), kernel.lanes_for(block));
  // Two vectors share each load of a row, if their weights leave half the registers free.
  const bool has_two = 4 * dots <= kernel.target->vector_registers && nest.size(columns) > lanes;
  const int64_t width = lanes * kernel.choices.choose("vectors", has_two ? 2 : 1, doublings(1, 4));
  if (rows.empty()) std::tie(columns, rows.emplace_back()) = nest.split(columns, 1);
  const Var row = nest.fuse(rows);
  const int64_t height = const_int(nest.extent(row)).value_or(kRowsInChunk);
  const auto [chunk, in_chunk] = nest.split(row, ceil_div(height, ceil_div(height, kRowsInChunk)));
  const auto [panel, in_panel] = nest.split(columns, width);
  const auto [vector, lane] = nest.split(in_panel, lanes);
  nest.order_innermost({chunk, panel, group, in_chunk, vector, lane});

  const Store store = *kernel.sch.get(block).body.as<Store>();
  kernel.set_layout(store.buffer, nest.walking_order(store.indices).value());
  const Expr panels = nest.extent(panel);
  const Var tasks = nest.fuse({chunk, panel});
  pack_and_prefetch(kernel, kernel.sch.get(block), group, tasks % panels, width);

  kernel.sch.reverse_compute_at(epilogue, tasks);
  schedule_map(kernel, epilogue, tasks);
  kernel.sch.vectorize(lane);
  kernel.sch.unroll(vector);
  kernel.sch.decompose_reduction(block, group);
  if (nest.size(tasks) > 1 && nest.wants_threads(kernel.work_of(block))) kernel.sch.parallel(tasks);
  return {block, epilogue};
}

}  // namespace tw
