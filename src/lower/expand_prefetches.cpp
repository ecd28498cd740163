#include "ir/visit.h"
#include "lower/passes.h"
#include "schedule/nests.h"

namespace tw {
namespace {

Stmt expand(const Prefetch& box, int64_t line_bytes) {
  const Buffer& buffer = box.buffer;
  const bool is_dense = buffer->strides.empty() && buffer->stride_rules.empty();
  // From dimension `first` on, the box is one run of neighbouring elements.
  size_t first = box.extents.size() - 1;
  Expr run = box.extents[first];
  while (first > 0 && is_dense &&
         can_prove(box.indices[first] == 0 && box.extents[first] == buffer->shape[first])) {
    run = run * box.extents[--first];
  }
  const bool is_run = buffer->strides.empty() || is_const(buffer->strides.back(), 1);
  const int64_t step = is_run ? std::max<int64_t>(line_bytes / buffer->dtype.bytes(), 1) : 1;

  Prefetch hint{buffer, box.indices};
  std::vector<For> loops;
  const auto sweep = [&](Expr& index, const Expr& count, int64_t stride) {
    if (!is_const(count, 1)) index = index + loops.emplace_back(For{Var("line"), count}).var * stride;
  };
  for (size_t d = 0; d < first; ++d) sweep(hint.indices[d], box.extents[d], 1);
  sweep(hint.indices.back(), simplify(ceil_div(run, step)), step);
  return wrap(std::move(loops), hint);
}

}  // namespace

Stmt expand_prefetches(const Stmt& root, int64_t line_bytes) {
  return rewrite_bottom_up(root, [&](const Stmt& stmt) {
    const auto* box = stmt.as<Prefetch>();
    return box && !box->extents.empty() ? expand(*box, line_bytes) : stmt;
  });
}

}  // namespace tw
