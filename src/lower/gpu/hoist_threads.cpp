#include <algorithm>
#include <bitset>

#include "arith/dependence.h"
#include "ir/printer.h"
#include "ir/rename.h"
#include "ir/visit.h"
#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"
#include "support/error.h"

namespace tw {
namespace {

constexpr int64_t kMostPrivateBytes = 4096;
/// In every API, on every GPU.
constexpr int64_t kMostThreadsAlongZ = 64;

using Axes = std::bitset<3>;

Axes axes_bound_in(const Stmt& root) {
  Axes axes;
  for_each_stmt(root, [&](const Stmt& stmt) {
    if (const For* loop = as_thread_loop(stmt)) axes.set(thread_axis(loop->mode));
  });
  return axes;
}

int64_t bytes_of(const Buffer& buffer) {
  return const_int(simplify(element_count(buffer->shape) * buffer->dtype.bytes())).value_or(INT64_MAX);
}

/// `body` with `buffer` in `scope`, and with a copy of it for each point of `copies`.
std::pair<Buffer, Stmt> expanded(const Buffer& buffer, const Stmt& body, const Scope& scope,
                                 const std::vector<LoopRange>& copies) {
  BufferInfo info = *buffer;
  info.scope = scope;
  std::vector<Expr> position;
  for (const auto& [var, extent] : copies) {
    info.shape.insert(info.shape.begin() + std::ssize(position), extent);
    position.push_back(var);
  }
  for (StrideRule& rule : info.stride_rules) rule.axis += std::ssize(copies);
  if (!copies.empty()) info.strides.clear();
  const Buffer larger = info;
  return {larger, redirect_accesses(body, [&](Buffer& accessed, std::vector<Expr>& indices) {
            if (!accessed.same_as(buffer)) return;
            accessed = larger;
            indices.insert(indices.begin(), position.begin(), position.end());
          })};
}

class Hoister {
 public:
  Hoister(const Stmt& kernel, const Target& target, std::vector<std::string>& notes)
      : blocks_(*kernel.as<For>()),
        target_(target),
        notes_(notes),
        counts_(thread_counts(kernel)),
        has_own_barriers_(holds_any(kernel, NodeKind::Barrier)) {
    for (size_t axis = 0; axis < counts_.size(); ++axis) launched_[axis] = counts_[axis] > 1;
    const int64_t threads = counts_[0] * counts_[1] * counts_[2];
    if (threads > target.gpu.max_threads || counts_[2] > kMostThreadsAlongZ) {
      fail(ErrorKind::Unsupported,
           "a block has {} x {} x {} threads, but the target allows {} in all, and {} along z", counts_[0],
           counts_[1], counts_[2], target.gpu.max_threads, kMostThreadsAlongZ);
    }
  }

  Stmt run() {
    Analyzer facts = Analyzer().with(blocks_.var, blocks_.extent);
    for (const auto& [var, extent] : threads_along(launched_)) facts.bind(var, extent);
    Stmt body = visit(blocks_.body, ~launched_, facts);
    for (size_t axis = 0; axis < counts_.size(); ++axis) {
      const auto mode = static_cast<LoopMode>(static_cast<size_t>(LoopMode::ThreadX) + axis);
      if (launched_[axis]) body = For{threads_[axis], counts_[axis], mode, body};
    }
    const Stmt kernel = For{blocks_.var, blocks_.extent, blocks_.mode, body};
    return unless_empty({in_global_memory_, kernel});
  }

 private:
  std::vector<LoopRange> threads_along(Axes axes) const {
    std::vector<LoopRange> ranges;
    for (size_t axis = counts_.size(); axis-- > 0;) {
      if (axes[axis] && launched_[axis]) ranges.push_back({threads_[axis], counts_[axis]});
    }
    return ranges;
  }

  /// Along the `settled` axes, it is known which threads run `stmt`.
  Stmt visit(const Stmt& stmt, Axes settled, const Analyzer& facts) {
    if (stmt.as<Barrier>()) return stmt;
    if (const Axes unused = settled.all() ? Axes() : ~settled & ~axes_bound_in(stmt); unused.any()) {
      Expr is_first;
      for (const auto& [var, extent] : threads_along(unused)) is_first = logical_and(is_first, var == 0);
      return If{is_first, visit(stmt, settled | unused, facts)};
    }
    const auto* loop = stmt.as<For>();
    if (loop && is_thread_axis(loop->mode)) return visit_threads(stmt, settled, facts);
    if (const auto* allocation = stmt.as<Allocate>(); allocation && !is_trial_)
      return visit(*allocation, settled, facts);
    if (!settled.all()) require_stable_control(stmt);
    const Stmt ordered = settled.all() ? stmt : with_global_barriers(stmt);
    return map_children_with_facts(ordered, facts, [&](const Stmt& child, const Analyzer& inside) {
      return visit(child, settled, inside);
    });
  }

  Stmt visit_threads(const Stmt& stmt, Axes settled, const Analyzer& facts) {
    For loop = *stmt.as<For>();
    const size_t axis = thread_axis(loop.mode);
    if (!launched_[axis]) return visit(substitute_with_buffers(loop.body, {{loop.var, 0}}), settled, facts);
    if (settled[axis]) {
      const bool is_shared_out = !contains(free_variables(stmt), threads_[axis]) &&
                                 can_prove(loop.extent <= active_[axis]) &&
                                 std::ranges::all_of(shared_buffers_written(stmt), is_shared_by_threads);
      loop.mode = LoopMode::Serial;
      if (!is_shared_out) return visit(loop, settled, facts);
    }
    const Expr outer = std::exchange(active_[axis], loop.extent);
    const Stmt body =
        visit(substitute_with_buffers(loop.body, {{loop.var, threads_[axis]}}), settled.set(axis), facts);
    active_[axis] = outer;
    return with_pragmas(loop.annotations,
                        is_const(loop.extent, counts_[axis]) ? body : If{threads_[axis] < loop.extent, body});
  }

  Stmt visit(Allocate allocation, Axes settled, const Analyzer& facts) {
    std::vector<Buffer> kept;
    for (const Buffer& buffer : allocation.buffers) {
      const bool is_own =
          !is_shared_by_threads(buffer) && is_private(buffer, allocation.body, settled, facts);
      if (is_shared_by_threads(buffer) && bytes_of(buffer) == INT64_MAX)
        fail(ErrorKind::Unsupported, "{} is in shared memory, so its shape must be constant, got {}",
             buffer->name, buffer->shape);
      // One that only each thread's own part is used of shrinks later.
      const int64_t sharers = *const_int(count_of(threads_along(~settled)));
      const std::vector<LoopRange> around =
          is_shared_by_threads(buffer) ? std::vector<LoopRange>() : threads_along(settled);
      std::pair<Buffer, Stmt> placed;
      if (is_own && bytes_of(buffer) / sharers <= kMostPrivateBytes) {
        placed = expanded(buffer, allocation.body, Scope::Local, {});
      } else if (is_shared_by_threads(buffer) ||
                 (!is_own &&
                  bytes_of(buffer) <= target_.gpu.shared_bytes / 4 / *const_int(count_of(around)))) {
        placed =
            expanded(buffer, allocation.body, buffer->scope == kSwizzled ? kSwizzled : Scope::Shared, around);
      } else {
        std::vector<LoopRange> copies = threads_along(is_authors_own(buffer) ? launched_ : settled);
        copies.insert(copies.begin(), {blocks_.var, blocks_.extent});
        placed = expanded(buffer, allocation.body, Scope::Global, copies);
      }
      if (buffer->scope == kFragments && placed.first->scope != Scope::Local)
        add_note(notes_, fmt::format("{} is not in registers, since threads touch each other's fragments",
                                     buffer->name));
      (placed.first->scope == Scope::Global ? in_global_memory_ : kept).push_back(placed.first);
      allocation.body = placed.second;
    }
    on_chip_.insert(kept.begin(), kept.end());
    const Stmt body = visit(allocation.body, settled, facts);
    return unless_empty({kept, body});
  }

  static Expr count_of(const std::vector<LoopRange>& loops) {
    Expr count = 1;
    for (const LoopRange& loop : loops) count = count * loop.extent;
    return count;
  }

  /// An author who places barriers means plain local memory to be each thread's.
  bool is_authors_own(const Buffer& buffer) const {
    return has_own_barriers_ && buffer->scope.rank == ScopeRank::Local && buffer->scope != kFragments;
  }

  /// Whether no element passes from one thread to another.
  bool is_private(const Buffer& buffer, const Stmt& body, Axes settled, const Analyzer& facts) const {
    if (settled.all() || is_authors_own(buffer)) return true;
    Hoister trial = *this;
    trial.is_trial_ = true;
    std::vector<Access> accesses = collect_accesses(trial.visit(body, settled, facts), facts, {buffer});
    std::vector<Var> others;
    for (const LoopRange& thread : threads_along(~settled)) {
      others.push_back(thread.var);
      for (Access& access : accesses) access.loops.insert(access.loops.begin(), thread);
    }
    return std::ranges::all_of(accesses, [&](const Access& a) {
      return !a.is_write ||
             std::ranges::all_of(accesses, [&](const Access& b) { return may_differ(a, b, others).empty(); });
    });
  }

  /// All the threads evaluate what is outside their loops, each in its own time.
  static void require_stable_control(const Stmt& stmt) {
    const auto check = [&](const Expr& e) {
      for (const Buffer& buffer : buffers_read(Evaluate{e})) {
        if (contains(buffers_written(stmt), buffer))
          fail(ErrorKind::Unsupported, "`{}` is outside the loops over threads that write {}", e,
               buffer->name);
      }
    };
    for_each_operand(stmt, check);
  }

  bool conflict_in_global_memory(const Stmt& a, const Stmt& b) const {
    const auto meets = [&](const Stmt& writer, const Stmt& other) {
      return std::ranges::any_of(shared_buffers_written(writer), [&](const Buffer& buffer) {
        return !on_chip_.contains(buffer) && touches(other, buffer);
      });
    };
    return (axes_bound_in(a).any() || axes_bound_in(b).any()) && (meets(a, b) || meets(b, a));
  }

  /// One loop over threads may read what another one, or an earlier run of itself, has written.
  Stmt with_global_barriers(const Stmt& stmt) const {
    const Stmt barrier = Barrier{ScopeRank::Global};
    if (const auto* loop = stmt.as<For>(); loop && !is_bound(loop->mode) && !is_const(loop->extent, 1)) {
      return map_children(stmt, [&](const Stmt& body) {
        return conflict_in_global_memory(body, body) ? seq({body, barrier}) : body;
      });
    }
    if (!stmt.as<Seq>()) return stmt;
    std::vector<Stmt> ordered;
    std::vector<Stmt> pending;
    for (const Stmt& next : stmt.as<Seq>()->stmts) {
      if (std::ranges::any_of(
              pending, [&](const Stmt& earlier) { return conflict_in_global_memory(earlier, next); })) {
        ordered.push_back(barrier);
        pending.clear();
      }
      ordered.push_back(pending.emplace_back(next));
    }
    return seq(ordered);
  }

  const For& blocks_;
  const Target& target_;
  std::vector<std::string>& notes_;
  std::array<int64_t, 3> counts_;
  bool has_own_barriers_;
  Axes launched_;  ///< Those with more than one thread.
  std::array<Var, 3> threads_ = {Var("tx"), Var("ty"), Var("tz")};
  std::array<Expr, 3> active_ = {1, 1,
                                 1};  ///< How many threads run the statement in hand, along settled axes.
  NodeSet<Buffer> on_chip_;
  std::vector<Buffer> in_global_memory_;
  bool is_trial_ = false;
};

}  // namespace

std::array<int64_t, 3> thread_counts(const Stmt& kernel) {
  std::array<int64_t, 3> counts = {1, 1, 1};
  for_each_stmt(kernel, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (!loop || !is_thread_axis(loop->mode)) return;
    const Interval extent = Analyzer().bounds(loop->extent);
    if (!extent.has_upper()) {
      fail(ErrorKind::Unsupported,
           "`{}` is bound to {}, so a constant must bound its extent, got {}; split it first", loop->var,
           to_string(loop->mode), loop->extent);
    }
    counts[thread_axis(loop->mode)] =
        std::max(counts[thread_axis(loop->mode)], std::min<int64_t>(extent.hi, 1 << 20));
  });
  return counts;
}

Stmt hoist_threads(const Stmt& kernel, const Target& target, std::vector<std::string>& notes) {
  return Hoister(kernel, target, notes).run();
}

}  // namespace tw
