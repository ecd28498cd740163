#include "autoschedule/nest.h"

#include <algorithm>
#include <bit>

#include "arith/layout.h"
#include "ir/equality.h"
#include "ir/visit.h"
#include "support/error.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A loop is not split into runs shorter than this, which would be of no use to a vector or a cache line.
constexpr int64_t kShortestRun = 4;

/// After how many steps of `loop` a quotient in `position` next changes, or 0.
int64_t seam_in(const Expr& position, const Var& loop, int64_t extent) {
  int64_t seam = 0;
  for_each_expr(position, [&](const Expr& expr) {
    const auto* node = expr.as<Binary>();
    if (!node || (node->op != BinaryOp::Div && node->op != BinaryOp::Mod) || !const_int(node->b)) return;
    const int64_t step = Affine::of(node->a).coefficient_of(loop);
    if (step <= 0 || *const_int(node->b) % step != 0) return;
    const int64_t run = *const_int(node->b) / step;
    if (run >= kShortestRun && run < extent && extent % run == 0) seam = std::max(seam, run);
  });
  return seam;
}

}  // namespace

Expr Touch::stride(const Var& loop) const {
  const Expr step = simplify(substitute(position, {{loop, loop + 1}}) - position);
  return uses(step, loop) ? Expr() : step;
}

bool Touch::moves_with(const Var& loop) const { return uses(position, loop); }

Nest::Nest(Kernel& kernel, BlockName block, const Var& attach)
    : kernel_(kernel), block_(std::move(block)), loops_(kernel.sch.get_loops(block_)) {
  const auto outside = std::ranges::find_if(loops_, [&](const Var& loop) { return loop.same_as(attach); });
  if (outside != loops_.end()) loops_.erase(loops_.begin(), outside + 1);
  if (!loops_.empty() && kernel.strips.loops.contains(loops_[0])) {
    strip_ = {loops_[0]};
    loops_.erase(loops_.begin());
  }
  const Block found = kernel.sch.get(block_);
  for (const Var& loop : joined({strip_, loops_})) {
    digits_[loop] = kernel.strips.digits.contains(loop) ? kernel.strips.digits.at(loop) : 0;
    if (role_of(loop, found).reduce) reducing_.insert(loop);
  }
  for (const BlockAxis& axis : found.axes) {
    if (contains(loops_, axis.value)) digits_[Var::from(axis.value)] = axis.var;
  }
}

std::vector<Var> Nest::spatial_loops() const { return without(loops_, reduce_loops()); }

std::vector<Var> Nest::reduce_loops() const {
  std::vector<Var> found = loops_;
  std::erase_if(found, [&](const Var& loop) { return !reducing_.contains(loop); });
  return found;
}

int64_t Nest::size(const std::vector<Var>& loops) const {
  Shape extents;
  for (const Var& loop : loops) extents.push_back(extent(loop));
  return estimate(element_count(extents));
}

bool Nest::wants_threads(double work) const {
  return strip_.empty() && kernel_.choices.whether("threads", is_worth_threads(work), Saves::Waiting);
}

std::vector<Touch> Nest::touches() const {
  const std::vector<Site> sites = sites_of(kernel_.sch.func().body);
  const Site& site = locate(sites, kernel_.sch.find(block_));
  Analyzer facts;
  for (const LoopRange& loop : site.ranges(site.loops.size())) facts.bind(loop.var, loop.extent);
  std::vector<Buffer> buffers = site.reads;
  buffers.push_back(site.writes[0]);

  std::vector<Touch> found;
  for (const Access& access : collect_accesses(site.stmt, facts, buffers)) {
    if (access.buffer.same_as(site.writes[0]) && !access.is_write) continue;
    const IndexMap layout = kernel_.layout_of(access.buffer);
    const Expr position = flat_index(mapped_shape(layout, access.buffer->shape), layout(access.indices));
    const Touch touch{access.buffer, access.is_write, access.facts.simplify(position)};
    std::erase_if(found, [&](const Touch& t) {
      return t.buffer.same_as(touch.buffer) && equal(t.position, touch.position);
    });
    found.push_back(touch);
  }
  return found;
}

std::pair<Var, Var> Nest::split(Var loop, int64_t factor) {
  const std::vector<Var> parts = kernel_.sch.split(loop, {Expr(), factor});
  const auto place = std::ranges::find_if(loops_, [&](const Var& other) { return other.same_as(loop); });
  loops_.insert(loops_.erase(place), parts.begin(), parts.end());
  digits_[parts[0]] = digit(loop) / factor;
  digits_[parts[1]] = digit(loop) % factor;
  if (reducing_.contains(loop)) reducing_.insert(parts.begin(), parts.end());
  return {parts[0], parts[1]};
}

std::pair<Var, Var> Nest::split_into_chunks(const Var& loop, int64_t factor) {
  const Expr whole = digit(loop);
  const auto [chunk, in_chunk] = split(loop, factor);
  digits_[chunk] = factor == 1 ? whole : 0;
  digits_[in_chunk] = factor == 1 ? 0 : whole;
  return {chunk, in_chunk};
}

Var Nest::fuse(const std::vector<Var>& loops) {
  if (loops.size() == 1) return loops[0];
  const auto first = std::ranges::find_if(loops_, [&](const Var& loop) { return contains(loops, loop); });
  const std::vector<Var> before(loops_.begin(), first);
  const std::vector<Var> after = without({first, loops_.end()}, loops);
  order_innermost(joined({loops, after}));

  Expr value = 0;
  for (const Var& loop : loops) value = value * extent(loop) + digit(loop);
  Var fused = kernel_.sch.fuse(loops);
  loops_ = joined({before, {fused}, after});
  digits_[fused] = value;
  if (reducing_.contains(loops[0])) reducing_.insert(fused);
  return fused;
}

void Nest::order_innermost(const std::vector<Var>& loops) {
  const std::vector<Var> order = joined({without(loops_, loops), loops});
  const auto moved = std::ranges::mismatch(order, loops_, ByIdentity()).in1;
  if (moved != order.end()) kernel_.sch.reorder({moved, order.end()});
  loops_ = order;
}

std::vector<Var> Nest::split_at_seams(std::vector<Var> loops) {
  std::vector<Touch> all = touches();
  for (auto loop = loops.begin(); loop != loops.end();) {
    const int64_t count = const_int(extent(*loop)).value_or(0);
    int64_t seam = 0;
    for (const Touch& touch : all) seam = std::max(seam, seam_in(touch.position, *loop, count));
    if (seam == 0) {
      ++loop;
      continue;
    }
    const auto [outer, inner] = split(*loop, seam);
    loop = loops.insert(loops.erase(loop), {outer, inner});
    all = touches();
  }
  return loops;
}

std::vector<Var> Nest::by_stride(std::vector<Var> loops, const Touch& touch) const {
  NodeMap<Var, std::pair<int64_t, size_t>> rank;
  for (size_t i = 0; i < loops.size(); ++i) {
    const Expr stride = touch.stride(loops[i]);
    const bool has_place = stride && !is_const(stride, 0);
    rank[loops[i]] = {size(loops[i]) == 1 ? INT64_MIN : has_place ? -estimate(stride) : INT64_MIN + 1, i};
  }
  std::ranges::sort(loops, {}, [&](const Var& loop) { return rank[loop]; });
  return loops;
}

Var Nest::extend(Var loop, std::vector<Var> candidates) {
  const std::vector<Touch> all = touches();
  // Conditions on a loop's variable would have to take the fused one apart again, lane by lane.
  NodeSet<Var> tested;
  const Block block = kernel_.sch.get(block_);
  VarMap values;
  for (const BlockAxis& axis : block.axes) values[axis.var] = axis.value;
  const auto add_tested = [&](const auto& self, const Expr& expr) -> void {
    if (expr.as<Variable>()) tested.insert(Var::from(expr));
    if (!expr.as<Load>()) for_each_child(expr, [&](const Expr& child) { self(self, child); });
  };
  add_tested(add_tested, substitute(block.body.as<Store>()->value, values));
  add_tested(add_tested, block.where);

  std::vector<Var> run{loop};
  Expr length = extent(loop);
  const auto continues = [&](const Var& outer) {
    const auto in_step = [&](const Touch& touch) {
      const Expr stride = touch.stride(loop);
      return stride && equal(touch.stride(outer), simplify(stride * length));
    };
    return !tested.contains(loop) && !tested.contains(outer) && !contains(run, outer) &&
           std::ranges::all_of(all, in_step);
  };
  for (auto next = std::ranges::find_if(candidates, continues); next != candidates.end();
       next = std::ranges::find_if(candidates, continues)) {
    run.insert(run.begin(), *next);
    length = length * extent(*next);
  }
  return fuse(run);
}

double Nest::vector_cost(const Var& loop, int64_t lanes) const {
  const int64_t count = size(loop);
  double cost = static_cast<double>(cost_of(kernel_.sch.get(block_).body.as<Store>()->value));
  const std::vector<Touch> all = touches();
  // The weights of a weighted sum are packed for lanes that lie across its results.
  const bool packs = !reducing_.empty() && !reducing_.contains(loop) && all.size() == 3;
  for (const Touch& touch : all) {
    const auto known_stride = const_int(touch.stride(loop));
    const int64_t stride = known_stride.value_or(lanes);
    if (stride == 0 || stride == 1 || (packs && known_stride && kernel_.is_constant(touch.buffer))) continue;
    const bool is_shuffle = !touch.is_write && std::abs(stride) <= 2;
    // HVX cannot move one lane, so the whole loop would stay scalar.
    if (kernel_.target->is_hexagon() && (touch.is_write || std::abs(stride) > 4)) return cost + 1;
    // A reduction writes once for all its terms.
    const double weight = touch.is_write ? 2 / static_cast<double>(size(reduce_loops())) : 1;
    cost += weight * static_cast<double>(is_shuffle ? 2 : std::min(count, lanes));
  }
  return (cost + 1) * static_cast<double>(ceil_div(count, lanes)) / static_cast<double>(count);
}

std::optional<IndexMap> Nest::walking_order(const std::vector<Expr>& indices) const {
  IndexMap map;
  VarMap inputs;
  for (const Expr& index : indices) {
    const Var axis = Var::from(index);
    if (axis ? inputs.contains(axis) : !is_const(index, 0)) return std::nullopt;
    map.inputs.emplace_back(fmt::format("i{}", map.inputs.size()));
    if (axis) inputs[axis] = map.inputs.back();
  }
  const Block block = kernel_.sch.get(block_);
  for (const BlockAxis& axis : block.axes) {
    if (is_const(axis.extent, 1)) inputs[axis.var] = 0;
  }
  for (const Var& loop : joined({strip_, loops_})) {
    const std::vector<Var> axes = variables_in(simplify(substitute(digit(loop), inputs)));
    const auto is_input = [&](const Var& var) { return contains(map.inputs, var); };
    const auto is_other_axis = [&](const Var& var) {
      return std::ranges::any_of(block.axes, [&](const BlockAxis& axis) { return axis.var.same_as(var); });
    };
    if (is_const(extent(loop), 1) || std::ranges::none_of(axes, is_input)) continue;
    if (std::ranges::any_of(axes, is_other_axis)) return std::nullopt;
    map.outputs.push_back(substitute(digit(loop), inputs));
  }
  return map;
}

std::vector<Var> joined(std::initializer_list<std::vector<Var>> lists) {
  std::vector<Var> all;
  for (const std::vector<Var>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

std::vector<Var> without(std::vector<Var> loops, const std::vector<Var>& unwanted) {
  std::erase_if(loops, [&](const Var& loop) { return contains(unwanted, loop); });
  return loops;
}

int64_t lanes_for_extent(const Expr& extent, int64_t lanes) {
  const auto count = const_int(extent);
  return count && *count < lanes ? static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(*count))) : lanes;
}

}  // namespace tw
