#include <algorithm>

#include "arith/access.h"
#include "ir/printer.h"
#include "ir/rename.h"
#include "ir/view.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "support/error.h"

namespace tw {
namespace {

/// Up to this many threads, a statement is written out for each.
constexpr int64_t kMaxCopies = 16;

class Interleaver {
 public:
  explicit Interleaver(const For& loop) : loop_(loop), varying_{loop.var} {
    body_ = rewrite_exprs(loop.body, [&](const Expr& e) {
      return e.as<Extern>() && e.as<Extern>()->name == "tvm_context_id" ? cast(e.dtype(), loop.var) : e;
    });
    const bool shares_nothing = find_annotation(loop.annotations, "shares_nothing");
    for (const Buffer& buffer : shares_nothing ? buffers_written(body_) : shared_buffers_written(body_))
      varying_.insert(buffer);
    for (size_t known = 0; known != varying_.size();) {
      known = varying_.size();
      find_varying_buffers(body_);
    }
  }

  Stmt run() { return interleave(body_); }

 private:
  bool varies(const Expr& root) const {
    const auto is_varying = [&](const auto* access) { return access && varying_.contains(access->buffer); };
    return has_effects(root) || any_expr(root, [&](const Expr& e) {
             return varying_.contains(e) || is_varying(e.as<Load>()) || is_varying(e.as<Address>());
           });
  }

  /// Whether each thread must run `stmt` as a whole. With `is_whole`, any part of it counts.
  bool is_repeated(const Stmt& stmt, bool is_whole = false) const {
    const auto* loop = stmt.as<For>();
    is_whole = is_whole || stmt.as<While>() || (loop && loop->mode == LoopMode::Vectorized);
    bool found = stmt.as<Store>() && varying_.contains(stmt.as<Store>()->buffer);
    if (const auto* allocation = stmt.as<Allocate>()) {
      for (const Buffer& buffer : allocation->buffers)
        found = found || !is_flat(buffer) || varies(buffer->shape[0]);
    }
    for_each_child(
        stmt, [&](const Expr& expr) { found = found || varies(expr); },
        [&](const Stmt& child) { found = found || (is_whole && is_repeated(child, true)); });
    return found;
  }

  void find_varying_buffers(const Stmt& stmt) {
    if (!is_repeated(stmt))
      return for_each_child(stmt, [&](const Stmt& child) { find_varying_buffers(child); });
    for (const Buffer& buffer : buffers_written(stmt)) varying_.insert(buffer);
  }

  Stmt repeat(const Stmt& stmt) const {
    const Stmt own = relocate(stmt, parts_);
    const int64_t count = *const_int(loop_.extent);
    if (count > kMaxCopies) return For{loop_.var, count, LoopMode::Serial, own};
    std::vector<Stmt> copies;
    for (int64_t i = 0; i < count; ++i) copies.push_back(substitute_with_buffers(own, {{loop_.var, i}}));
    return seq(std::move(copies));
  }

  Stmt interleave(const Stmt& stmt) {
    if (is_repeated(stmt)) return repeat(stmt);
    if (!stmt.as<Allocate>()) return map_children(stmt, [&](const Stmt& child) { return interleave(child); });
    Allocate allocation = *stmt.as<Allocate>();
    for (Buffer& buffer : allocation.buffers) {
      if (!varying_.contains(buffer)) continue;
      const BufferPart part{flat_buffer(buffer, buffer->shape[0] * loop_.extent, false),
                            loop_.var * buffer->shape[0]};
      parts_[buffer] = part;
      buffer = part.buffer;
    }
    allocation.body = interleave(allocation.body);
    for (const Buffer& buffer : stmt.as<Allocate>()->buffers) parts_.erase(buffer);
    return allocation;
  }

  const For& loop_;
  Stmt body_;
  NodeSet<Node> varying_;  ///< The variable, and the buffers whose contents differ between threads.
  NodeMap<Buffer, BufferPart> parts_;
};

}  // namespace

Stmt interleave_virtual_threads(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->mode != LoopMode::VirtualThread) return stmt;
    require(const_int(loop->extent) > 0, "the virtual thread `{}` needs a positive constant extent, got {}",
            loop->var, loop->extent);
    return with_pragmas(loop->annotations, Interleaver(*loop).run());
  });
}

}  // namespace tw
