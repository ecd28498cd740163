// Cumulative sums and products.
#include <algorithm>
#include <bit>

#include "arith/analyzer.h"
#include "graph/pattern.h"
#include "ops/programs.h"

namespace tw {
namespace {

/// Up to this length, each result combines its own terms. That is a formula, and so fuses.
constexpr int64_t kShort = 16;
/// A long line is cut into runs of this many, which a GPU's threads take at once.
constexpr int64_t kRun = 512;
constexpr int kLevels = 2;
/// The most lines that go side by side.
constexpr int64_t kLanes = 32;
constexpr int64_t kThreads = 32;

/// Cuts each line of `x` into runs of `length`, and gives the running totals in each. They go on from the
/// `earlier` totals of the runs before, if there are those. With `only_totals`, it gives just the total of
/// each run that another follows.
Tensor walk_runs(BinaryOp combiner, const Tensor& x, int64_t axis, const Expr& length, const Tensor& earlier,
                 bool only_totals) {
  const Expr runs = max(ceil_div(x.dim(axis), length) - (only_totals ? 1 : 0), 0);
  const Shape inner = part(x.shape(), axis + 1, x.rank());
  const Expr columns = element_count(inner);
  const auto lanes =
      static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min(const_int(columns).value_or(kLanes), kLanes)));
  const Buffer totals = BufferInfo{"totals", working_type(x.dtype()), {lanes}, Scope::Local};

  const auto walk = [&](const Tensor& result, const Index& task) -> Stmt {
    const Expr& run = task[axis];
    const auto each_line = [&](const Expr& position, FunctionRef<Stmt(const Expr&, const Index&)> body) {
      return vectorized(lanes, [&](const Expr& lane) -> Stmt {
        const Expr column = task.back() * lanes + lane;
        const Index rest = index_before_reshape(inner, {columns}, {column});
        return If{column < columns, body(lane, joined({part(task, 0, axis), {position}, rest}))};
      });
    };
    const auto start = [&](const Expr& lane, const Index& i) -> Stmt {
      const Expr neutral = identity_of(combiner, totals->dtype);
      return Store{totals, {lane}, earlier ? if_then_else(run > 0, earlier(i), neutral) : neutral};
    };
    const auto keep = [&](const Expr& lane, const Index& i) -> Stmt {
      return Store{result, i, cast(result.dtype(), totals({lane}))};
    };
    const auto add = [&](const Expr& lane, const Index& i) {
      return seq({Store{totals, {lane}, binary(combiner, totals({lane}), widen(x(i)))},
                  only_totals ? Stmt() : keep(lane, i)});
    };
    const Stmt steps = repeat(min(x.dim(axis) - run * length, length),
                              [&](const Expr& n) { return each_line(run * length + n, add); });
    return Allocate{{totals},
                    seq({each_line(run - 1, start), steps, only_totals ? each_line(run, keep) : Stmt()})};
  };
  const Shape tasks = joined({part(x.shape(), 0, axis), {runs, ceil_div(columns, lanes)}});
  return program(only_totals ? with(x.shape(), axis, runs) : x.shape(),
                 only_totals ? totals->dtype : x.dtype(), "running_total", [&](const Tensor& result) {
                   return for_each_task(tasks, kThreads,
                                        [&](const Index& task) { return walk(result, task); });
                 });
}

/// The runs' totals are a line too, which is cut again, so that rounding errors do not pile up.
Tensor walk_lines(BinaryOp combiner, const Tensor& x, int64_t axis, int levels) {
  if (levels == 0 || can_prove(x.dim(axis) <= kRun))
    return walk_runs(combiner, x, axis, max(x.dim(axis), 1), {}, false);
  const Tensor totals = walk_runs(combiner, x, axis, kRun, {}, true);
  return walk_runs(combiner, x, axis, kRun, walk_lines(combiner, totals, axis, levels - 1), false);
}

template <BinaryOp kCombiner>
Tensor cumulative(const Tensor& x, int64_t axis) {
  require_number(x);
  axis = normal_axis(axis, x.rank());
  const int64_t size = const_int(x.dim(axis)).value_or(INT64_MAX);
  if (size <= kShort) {
    const Axis k = reduce_axis(size);
    const auto element = [&](const Index& i) {
      const Expr term = widen(x(with(i, axis, k)));
      return reduce(kCombiner, k, if_then_else(k <= i[axis], term, identity_of(kCombiner, term.dtype())));
    };
    return cast_to(x.dtype(), compute(x.shape(), element, "running_total"));
  }
  return walk_lines(kCombiner, x, axis, kLevels);
}

}  // namespace

void add_running_totals(OperatorRegistry& registry) {
  registry.add("cumulative_sum", cumulative<BinaryOp::Add>, {"axis"});
  registry.add("cumulative_product", cumulative<BinaryOp::Mul>, {"axis"});
}

}  // namespace tw
