// Small dense transforms, as in Winograd's convolution: stages that have a formula for each value of a short
// axis,
//
//   if_then_else(i == 0, x[0] - x[2], if_then_else(i == 1, x[1] + x[2], ...))
//
// Unrolling those axes decides every test, and leaves a tile of straight-line vector code.
#include <algorithm>

#include "autoschedule/rules.h"

namespace tw {
namespace {

constexpr int64_t kMaxCases = 8;

/// A loop that picks the formula: by its value, or if there is a `period`, by its remainder.
struct CaseLoop {
  Var loop;
  int64_t period = 0;
};

/// What the chain of cases in a block tests, in terms of its axes; or null.
Expr selector_of(const Block& block) {
  Analyzer domain;
  for (const BlockAxis& axis : block.axes) domain.bind(axis.var, axis.extent);
  Expr selector;
  for_each_expr(block.body, [&](const Expr& expr) {
    const auto* choice = expr.as<Select>();
    const auto* test = choice && choice->lazy ? choice->cond.as<Binary>() : nullptr;
    if (!test || test->op != BinaryOp::Eq || test->a.dtype() != kIndex || !const_int(test->b)) return;
    const Interval values = domain.bounds(test->a);
    if (values.lo == 0 && values.hi < kMaxCases && !reads_memory(test->a)) selector = test->a;
  });
  return selector;
}

/// Adds the loops that pick the formulas of `name` and of the `stages` under it, when its axes have `values`.
void find_case_loops(const Kernel& kernel, const BlockName& name, const std::vector<BlockName>& stages,
                     const VarMap& values, std::vector<CaseLoop>& found) {
  const Block block = kernel.sch.get(name);
  const Expr given = substitute(selector_of(block), values);
  const Expr selector = given ? simplify(given) : given;
  const auto* mod = selector.as<Binary>();
  const bool is_periodic = mod && mod->op == BinaryOp::Mod && const_int(mod->b);
  const Var loop = Var::from(is_periodic ? mod->a : selector);
  if (loop && std::ranges::none_of(found, [&](const CaseLoop& known) { return known.loop.same_as(loop); })) {
    found.insert(found.begin(), {loop, is_periodic ? *const_int(mod->b) : 0});
  }

  NodeSet<Buffer> followed;
  for (const Expr& expr : loads_in(block.body.as<Store>()->value)) {
    const Load& load = *expr.as<Load>();
    const auto producer =
        followed.insert(load.buffer).second ? kernel.producer_of(load.buffer) : std::nullopt;
    if (!producer || std::ranges::count(stages, *producer) == 0) continue;
    const Store store = *kernel.sch.get(*producer).body.as<Store>();
    VarMap passed;
    for (size_t dim = 0; dim < store.indices.size(); ++dim) {
      if (const Var axis = Var::from(store.indices[dim]))
        passed[axis] = substitute(load.indices[dim], values);
    }
    find_case_loops(kernel, *producer, stages, passed, found);
  }
}

/// Vectorises a stage that stands in `attach` along its last axis, and unrolls the rest.
void unroll_stage(Kernel& kernel, const BlockName& stage, const Var& attach) {
  const Nest nest(kernel, stage, attach);
  const Block block = kernel.sch.get(stage);
  const auto is_short = [&](const Var& loop) {
    return const_int(nest.extent(loop)).value_or(INT64_MAX) <= kMaxCases;
  };
  if (nest.loops().empty() || !const_int(nest.extent(nest.loops().back()))) return;
  for (const Var& loop : nest.loops()) {
    if (loop.same_as(nest.loops().back()) && uses(block.axes.back().value, loop) &&
        nest.size(loop) <= kMaxLanes) {
      kernel.sch.vectorize(loop);
    } else if (is_short(loop)) {
      kernel.sch.unroll(loop);
    }
  }
}

}  // namespace

bool has_cases(const Kernel& kernel, const BlockName& block) {
  return static_cast<bool>(selector_of(kernel.sch.get(block)));
}

bool schedule_cases(Kernel& kernel, const std::vector<BlockName>& blocks) {
  const BlockName& last = blocks.back();
  Nest nest(kernel, last);
  VarMap bindings;
  for (const BlockAxis& axis : kernel.sch.get(last).axes) bindings[axis.var] = axis.value;
  std::vector<CaseLoop> case_loops;
  find_case_loops(kernel, last, blocks, bindings, case_loops);
  const auto is_free = [&](const Var& loop) {
    return nest.size(loop) > 1 &&
           std::ranges::none_of(case_loops, [&](const CaseLoop& c) { return c.loop.same_as(loop); });
  };
  const auto is_short = [&](const CaseLoop& c) { return c.period > 0 || const_int(nest.extent(c.loop)); };
  if (case_loops.empty() || !std::ranges::all_of(case_loops, is_short) ||
      std::ranges::none_of(nest.loops(), is_free))
    return false;

  std::vector<Var> tile;
  for (const auto& [loop, period] : case_loops)
    tile.push_back(period > 0 ? nest.split(loop, period).second : loop);
  std::vector<Var> outer = nest.split_at_seams(without(nest.loops(), tile));
  const int64_t width = kernel.lanes_for(last);
  const Var along =
      *std::ranges::min_element(outer, {}, [&](const Var& loop) { return nest.vector_cost(loop, width); });
  const Var lane = nest.split(along, lanes_for_extent(nest.extent(along), width)).second;

  tile.push_back(lane);
  outer = nest.by_stride(without(nest.loops(), tile), nest.touches().back());
  nest.order_innermost(joined({outer, tile}));
  const Var attach = nest.fuse(outer);
  for (size_t i = blocks.size() - 1; i-- > 0;) {
    kernel.sch.compute_at(blocks[i], attach);
    has_cases(kernel, blocks[i]) ? unroll_stage(kernel, blocks[i], attach)
                                 : schedule_map(kernel, blocks[i], attach);
  }
  for (const Var& loop : tile) loop.same_as(lane) ? kernel.sch.vectorize(loop) : kernel.sch.unroll(loop);
  if (nest.wants_threads(kernel.work_of(last))) kernel.sch.parallel(attach);
  return true;
}

}  // namespace tw
