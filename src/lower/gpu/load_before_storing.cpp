#include <algorithm>

#include "lower/gpu/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

/// Of the results that a thread holds back.
constexpr int64_t kMostHeld = 64;

/// Null unless `nest` is unrolled and vectorised loops, and guards, around one store of that kind.
Stmt split_nest(const Stmt& nest) {
  Shape extents;
  std::vector<Expr> position;
  Stmt inner = nest;
  while (!inner.as<Store>()) {
    const auto* loop = inner.as<For>();
    const auto* branch = inner.as<If>();
    if (loop && (loop->mode == LoopMode::Unrolled || loop->mode == LoopMode::Vectorized)) {
      extents.push_back(loop->extent);
      position.push_back(loop->var);
    } else if (!branch || branch->else_body || reads_memory(branch->cond)) {
      return {};
    }
    inner = loop ? loop->body : branch->then_body;
  }
  const Store& store = *inner.as<Store>();
  const std::vector<Buffer> read = buffers_read(inner);
  const auto is_global = [](const Buffer& buffer) { return buffer->scope == Scope::Global; };
  const int64_t count = const_int(simplify(element_count(extents))).value_or(INT64_MAX);
  if (count > kMostHeld || !is_global(store.buffer) || std::ranges::none_of(read, is_global) ||
      contains(read, store.buffer) || has_effects(inner) || store.value.dtype().is_vector())
    return {};

  const Buffer held = BufferInfo{"held", store.buffer->dtype, {count}, Scope::Local};
  const Expr at = flat_index(extents, position);
  const auto around = [&](const Stmt& other) {
    return rewrite_bottom_up(nest, [&](const Stmt& stmt) { return stmt.same_as(inner) ? other : stmt; });
  };
  return Allocate{
      {held},
      seq({around(Store{held, {at}, store.value}), around(Store{store.buffer, store.indices, held({at})})})};
}

}  // namespace

Stmt load_before_storing(const Stmt& root) {
  const Stmt split = root.as<For>() && root.as<For>()->mode == LoopMode::Unrolled ? split_nest(root) : Stmt();
  return split ? split : map_children(root, &load_before_storing);
}

}  // namespace tw
