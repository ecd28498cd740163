#include "lower/threads_on_cpu.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/builders.h"
#include "ir/visit.h"
#include "lower/rewriting.h"
#include "support/error.h"

namespace tw {
namespace {

/// Whether threads exchange values here. Where a schedule has placed shared memory, around blocks, each
/// thread fills all that it reads.
bool joins_threads(const Stmt& root) {
  return any_stmt(root, [](const Stmt& stmt) {
    const auto* allocation = stmt.as<Allocate>();
    return stmt.as<Barrier>() ||
           (allocation && std::ranges::any_of(allocation->buffers, is_shared_by_threads) &&
            !holds_any(stmt, NodeKind::Block));
  });
}

[[noreturn]] void refuse(std::string_view what) {
  fail(ErrorKind::Unsupported, "a CPU cannot run these threads one after another: {}", what);
}

/// `stmt` with `buffer` allocated in the innermost bound loop that holds all its uses, and of which each
/// iteration has its own memory of that scope. Null if there is no such loop.
Stmt allocated_inside(const Stmt& stmt, const Buffer& buffer) {
  const auto* loop = stmt.as<For>();
  const bool is_own =
      loop && (is_shared_by_threads(buffer) ? is_block_axis(loop->mode) : is_bound(loop->mode));
  if ((loop && !is_own) || stmt.as<While>() || stmt.as<Tensorized>()) return {};

  std::vector<Stmt> users;
  bool is_used_here = false;
  for_each_child(
      stmt, [&](const Expr& e) { is_used_here = is_used_here || touches(Evaluate{e}, buffer); },
      [&](const Stmt& child) {
        if (touches(child, buffer)) users.push_back(child);
      });
  if (is_used_here || users.size() != 1) return {};
  Stmt inner = allocated_inside(users[0], buffer);
  if (!inner && is_own) inner = Allocate{{buffer}, users[0]};
  if (!inner) return {};
  return map_children(stmt, [&](const Stmt& child) { return child.same_as(users[0]) ? inner : child; });
}

/// Keeps in memory each value that is read before a barrier and may be used after it.
Stmt spill_values(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    const auto* let = stmt.as<Let>();
    if (!let || !reads_memory(let->value) || !joins_threads(let->body)) return stmt;
    const DataType type = let->var.dtype();
    if (type.is_vector() || type == kHandle) refuse("a vector or a handle lives across a barrier");
    const Buffer cell = BufferInfo{let->var.name(), type, {1}, Scope::Local};
    return Allocate{
        {cell}, seq({Store{cell, {0}, let->value}, substitute(let->body, {{let->var, Load{cell, {0}}}})})};
  });
}

/// Gives each buffer that a thread has to itself three leading dimensions, one for each axis of threads.
class PrivateCopies {
 public:
  Stmt run(const Stmt& root) {
    for_each_stmt(root, [&](const Stmt& stmt) {
      const For* loop = as_thread_loop(stmt);
      if (!loop) return;
      if (!const_int(loop->extent)) refuse("they meet at a barrier, and their number is not a constant");
      counts_[thread_axis(loop->mode)] = std::max(counts_[thread_axis(loop->mode)], *const_int(loop->extent));
      for (const Buffer& buffer : buffers_written(loop->body)) written_by_threads_.push_back(buffer);
    });
    return rewrite(root, {});
  }

 private:
  using Position = std::array<Expr, 3>;

  Stmt rewrite(const Stmt& stmt, Position position) {
    if (const For* loop = as_thread_loop(stmt)) position[thread_axis(loop->mode)] = loop->var;
    const bool in_thread = std::ranges::any_of(position, [](const Expr& e) { return bool{e}; });
    if (const auto* original = stmt.as<Allocate>(); original && joins_threads(stmt)) {
      Allocate allocation = *original;
      for (Buffer& buffer : allocation.buffers) {
        const bool is_private =
            in_thread ? !is_shared_by_threads(buffer) : buffer->scope.rank == ScopeRank::Local;
        if (is_private && contains(written_by_threads_, buffer)) buffer = widen(buffer);
      }
      allocation.body = rewrite(allocation.body, position);
      return allocation;
    }
    if (const auto* store = stmt.as<Store>()) {
      Store moved = *map_operands(stmt, [&](const Expr& e) { return rewrite(e, position); }).as<Store>();
      if (copies_.contains(store->buffer)) relocate(moved.buffer, moved.indices, position);
      return moved;
    }
    if (const auto* hint = stmt.as<Prefetch>(); hint && copies_.contains(hint->buffer)) return {};
    return map_children(
        stmt, [&](const Expr& e) { return rewrite(e, position); },
        [&](const Stmt& child) { return rewrite(child, position); });
  }

  Expr rewrite(const Expr& root, const Position& position) const {
    return rewrite_exprs(root, [&](const Expr& e) -> Expr {
      if (const auto* address = e.as<Address>(); address && copies_.contains(address->buffer))
        refuse("the address of local memory is taken across a barrier");
      const auto* load = e.as<Load>();
      if (!load || !copies_.contains(load->buffer)) return e;
      Load moved = *load;
      relocate(moved.buffer, moved.indices, position);
      return moved;
    });
  }

  Buffer widen(const Buffer& buffer) {
    BufferInfo wide = *buffer;
    wide.shape.insert(wide.shape.begin(), counts_.begin(), counts_.end());
    wide.strides.clear();
    return copies_[buffer] = wide;
  }

  void relocate(Buffer& buffer, std::vector<Expr>& indices, Position position) const {
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (position[axis]) continue;
      if (counts_[axis] > 1) refuse("local memory is used outside the loops over the threads");
      position[axis] = 0;
    }
    indices.insert(indices.begin(), position.begin(), position.end());
    buffer = copies_.at(buffer);
  }

  std::array<int64_t, 3> counts_ = {1, 1, 1};
  std::vector<Buffer> written_by_threads_;
  NodeMap<Buffer, Buffer> copies_;
};

/// The loops over threads, and the statements between them that differ from one thread to the next.
class Threads {
 public:
  Stmt split(const Stmt& stmt) const {
    if (!joins_threads(stmt)) return wrap(stmt);
    if (stmt.as<Barrier>()) return {};
    if (const auto* sequence = stmt.as<Seq>()) return split(*sequence);
    if (as_thread_loop(stmt)) return enter(stmt, {stmt.as<For>()->var}).split(stmt.as<For>()->body);

    bool differs = false;
    const auto look_at = [&](const Expr& e) {
      if (!frames_.empty() && reads_memory(e)) refuse("a barrier is under a condition that reads memory");
      differs = differs || uses_any(e, varying_);
    };
    for_each_operand(stmt, look_at);
    if (const auto* allocation = stmt.as<Allocate>()) {
      for (const Buffer& buffer : allocation->buffers) std::ranges::for_each(buffer->shape, look_at);
    }
    if (!differs) return map_children(stmt, [&](const Stmt& child) { return split(child); });

    if (const auto* let = stmt.as<Let>()) return enter(stmt, {let->var}).split(let->body);
    if (const auto* branch = stmt.as<If>(); branch && !branch->else_body)
      return enter(stmt, {}).split(branch->then_body);
    const auto* block = stmt.as<Block>();
    if (!block || block->init) refuse("a barrier is in a loop or a branch that differs between them");
    std::vector<Var> axes;
    axes.reserve(block->axes.size());
    for (const BlockAxis& axis : block->axes) axes.push_back(axis.var);
    return enter(stmt, axes).split(block->body);
  }

 private:
  Stmt split(const Seq& sequence) const {
    std::vector<Stmt> phases;
    std::vector<Stmt> run;
    for (const Stmt& member : sequence.stmts) {
      if (joins_threads(member)) {
        phases.push_back(wrap(seq(std::exchange(run, {}))));
        phases.push_back(split(member));
      } else {
        run.push_back(member);
      }
    }
    phases.push_back(wrap(seq(std::move(run))));
    return seq(std::move(phases));
  }

  Threads enter(const Stmt& frame, const std::vector<Var>& defined) const {
    const For* loop = as_thread_loop(frame);
    for (const Stmt& outer : frames_) {
      if (loop && as_thread_loop(outer) && outer.as<For>()->mode == loop->mode)
        refuse("a barrier is in a loop that they share out");
    }
    Threads inner = *this;
    inner.frames_.push_back(frame);
    inner.varying_.insert(defined.begin(), defined.end());
    return inner;
  }

  Stmt wrap(Stmt body) const {
    for (auto frame = frames_.rbegin(); body && frame != frames_.rend(); ++frame)
      body = map_children(*frame, [&](const Stmt&) { return body; });
    return body;
  }

  std::vector<Stmt> frames_;  ///< Outermost first. Each has one child statement.
  NodeSet<Var> varying_;
};

}  // namespace

Stmt give_memory_to_threads(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    if (!stmt.as<Allocate>()) return stmt;
    Allocate allocation = *stmt.as<Allocate>();
    std::erase_if(allocation.buffers, [&](const Buffer& buffer) {
      if (buffer->scope.rank == ScopeRank::Global) return false;
      const Stmt body = allocated_inside(allocation.body, buffer);
      if (body) allocation.body = body;
      return bool{body};
    });
    return unless_empty(allocation);
  });
}

Stmt split_at_barriers(const Stmt& root) {
  const Stmt placed = give_memory_to_threads(root);
  const bool is_needed = any_stmt(placed, [](const Stmt& stmt) {
    return stmt.as<Barrier>() || (as_thread_loop(stmt) && joins_threads(stmt));
  });
  return is_needed ? Threads().split(PrivateCopies().run(spill_values(placed))) : placed;
}

Stmt unbind_threads(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    const auto* loop = stmt.as<For>();
    return loop && is_bound(loop->mode) ? as_serial(*loop) : stmt;
  });
}

}  // namespace tw
