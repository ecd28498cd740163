#include "arith/analyzer.h"
#include "ir/builders.h"
#include "ir/visit.h"
#include "lower/dsp/passes.h"

namespace tw {

Stmt widen_prefetches(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    if (!stmt.as<For>()) return stmt;
    For loop = *stmt.as<For>();
    std::vector<Stmt> steps = statements_of(loop.body);
    for (Stmt& step : steps) {
      const auto* hint = step.as<Prefetch>();
      if (!hint || !hint->extents.empty()) continue;
      const auto at = [&](const Expr& turn) { return substitute(hint->indices[0], {{loop.var, turn}}); };
      const int64_t stride = const_int(simplify(at(loop.var + 1) - hint->indices[0])).value_or(0);
      const int64_t bytes = stride * hint->buffer->dtype.bytes();
      if (steps.size() == 1 && bytes == kHvxBytes && const_int(loop.extent))
        return Prefetch{hint->buffer, {simplify(at(0))}, {loop.extent * stride}};
      if (steps.size() > 1 && bytes > 0) step = Prefetch{hint->buffer, hint->indices, {stride}};
    }
    loop.body = seq(steps);
    return loop;
  });
}

}  // namespace tw
