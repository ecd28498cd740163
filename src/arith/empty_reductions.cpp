#include "arith/empty_reductions.h"

#include <algorithm>
#include <span>

#include "arith/access.h"
#include "ir/rename.h"
#include "support/text.h"

namespace tw {
namespace {

/// A statement on the way down to a block.
struct Level {
  Stmt stmt;
  std::vector<Stmt> before;  ///< What is to be put ahead of it.
};

/// The variables that the axes of the last block on `path` follow: its reduce axes, or else the others.
NodeSet<Var> variables_moving(std::span<const Level> path, bool reduce) {
  NodeSet<Var> vars;
  const auto follow = [&](const Var& var, const Expr& value) {
    if (!vars.contains(var)) return;
    for (const Var& source : variables_in(value)) vars.insert(source);
  };
  for (const BlockAxis& axis : path.back().stmt.as<Block>()->axes) {
    if ((axis.kind == AxisKind::Reduce) == reduce) vars.insert(axis.var);
  }
  for (size_t n = path.size(); n-- > 0;) {
    if (const auto* let = path[n].stmt.as<Let>()) follow(let->var, let->value);
    if (const auto* block = path[n].stmt.as<Block>()) {
      for (const BlockAxis& axis : block->axes) follow(axis.var, axis.value);
    }
  }
  return vars;
}

/// Where on `path` the reduction of its last block begins: at its outermost loop, or the intrinsic around it.
size_t start_of_reduction(std::span<const Level> path, const NodeSet<Var>& reducing) {
  const std::vector<Buffer> results = shared_buffers_written(path.back().stmt.as<Block>()->init);
  const auto is_result = [&](const Buffer& buffer) { return contains(results, buffer); };
  size_t start = path.size() - 1;
  for (size_t n = start; n-- > 0;) {
    const Stmt& stmt = path[n].stmt;
    if (stmt.as<While>() || (stmt.as<Block>() && stmt.as<Block>()->init.same_as(path[n + 1].stmt)) ||
        (stmt.as<Allocate>() && std::ranges::any_of(stmt.as<Allocate>()->buffers, is_result)))
      break;
    if (stmt.as<Tensorized>() || (stmt.as<For>() && reducing.contains(stmt.as<For>()->var))) start = n;
  }
  return start;
}

/// The loops and conditions around a block, less those of its reduction. The `mixed` loops of that stay.
class SpatialNest {
 public:
  SpatialNest(std::span<const Level> path, const NodeSet<Var>& reducing, const NodeSet<Var>& mixed,
              Analyzer facts)
      : facts_(std::move(facts)) {
    for (size_t n = 0; n < path.size(); ++n) {
      const Stmt& stmt = path[n].stmt;
      if (const auto* loop = stmt.as<For>()) {
        enter(*loop, reducing.contains(loop->var), mixed.contains(loop->var));
      } else if (const auto* branch = stmt.as<If>()) {
        guard(path[n + 1].stmt.same_as(branch->then_body) ? branch->cond : logical_not(branch->cond));
      } else if (const auto* let = stmt.as<Let>()) {
        define(let->var, let->value);
      } else if (const auto* block = stmt.as<Block>()) {
        guard(block->where);
        for (const BlockAxis& axis : block->axes) define(axis.var, axis.value);
      }
    }
  }

  /// Runs `body` at each point of the spatial axes of `block`, the last of the path, that has no term.
  Stmt where_empty(const Block& block, const Stmt& body) {
    const Expr is_empty = facts_.simplify(logical_not(substitute(has_terms(block), values_)));
    if (is_const(is_empty, 0)) return {};
    const bool is_uniform = !reads_memory(is_empty) && !uses_any(is_empty, copies_);
    Expr inside = make_bool(true);
    for (const BlockAxis& axis : block.axes) {
      if (axis.kind == AxisKind::Reduce) values_[axis.var] = 0;
      if (axis.kind != AxisKind::Reduce)
        inside = logical_and(inside, axis.var >= 0 && axis.var < axis.extent);
    }
    Stmt nest = substitute_with_buffers(body, values_);
    nest = If{facts_.simplify(substitute(inside, values_)), is_uniform ? nest : If{is_empty, nest}};
    for (size_t n = frames_.size(); n-- > 0;) {
      const auto& [cond, loop] = frames_[n];
      nest = cond ? Stmt(If{cond, nest}) : For{loop.var, loop.extent, loop.mode, nest};
    }
    return is_uniform ? If{is_empty, nest} : nest;
  }

 private:
  /// A condition, or else a loop.
  struct Frame {
    Expr cond;
    For loop;
  };

  void enter(const For& loop, bool reduces, bool is_mixed) {
    if (reduces) folded_.insert(loop.var);
    if (reduces && !is_mixed) {
      values_[loop.var] = 0;
      return;
    }
    const For copy{Var(loop.var.name()), substitute(loop.extent, values_),
                   is_mixed ? LoopMode::Serial : loop.mode};
    frames_.push_back({{}, copy});
    facts_.bind(copy.var, copy.extent);
    copies_.insert(copy.var);
    values_[loop.var] = copy.var;
  }

  void guard(const Expr& cond) {
    for (const Expr& part : conjuncts(cond)) {
      if (uses_any(part, folded_)) continue;
      frames_.push_back({substitute(part, values_)});
      facts_.assume(frames_.back().cond);
    }
  }

  void define(const Var& var, const Expr& value) {
    if (uses_any(value, folded_)) folded_.insert(var);
    values_[var] = substitute(value, values_);
  }

  Analyzer facts_;
  std::vector<Frame> frames_;
  VarMap values_;
  NodeSet<Var> copies_;
  NodeSet<Var> folded_;  ///< The loops of the reduction, and what follows them.
};

/// Fails if the last block on `path` has a point with no terms. The loops in `mixed` move both kinds of axis.
Stmt refusal(std::span<const Level> path, const NodeSet<Var>& reducing, const NodeSet<Var>& mixed,
             const Analyzer& facts, std::string_view reason) {
  const Block& block = *path.back().stmt.as<Block>();
  const std::string message = escape_braces(fmt::format(
      "the reduction in {:?} has no terms, and cannot give its init's value, since {}", block.name, reason));
  const std::vector<Var> outer = free_variables(path.front().stmt);
  const auto is_known = [&](const Expr& extent) {
    return !reads_memory(extent) &&
           std::ranges::all_of(variables_in(extent), [&](const Var& var) { return contains(outer, var); });
  };
  Expr holds = has_terms(block);
  Stmt at_each_point;
  if (!is_known(holds)) {
    at_each_point =
        SpatialNest(path, reducing, mixed, facts).where_empty(block, Assert{make_bool(false), message});
    holds = make_bool(true);
    for (const Level& level : path) {
      const auto* loop = level.stmt.as<For>();
      if (loop && mixed.contains(loop->var) && is_known(loop->extent))
        holds = logical_and(holds, loop->extent > 0);
    }
  }
  for (const BlockAxis& axis : block.axes) {
    if (axis.kind != AxisKind::Reduce && is_known(axis.extent)) holds = logical_or(holds, axis.extent <= 0);
  }
  return seq({facts.can_prove(holds) ? Stmt() : Assert{holds, message}, at_each_point});
}

class Rewriter {
 public:
  Rewriter(const Analyzer& facts, StmtTest is_wanted) : facts_(facts), is_wanted_(is_wanted) {}

  Stmt rewrite(const Stmt& stmt) {
    path_.push_back({stmt});
    if (stmt.as<Block>() && may_be_empty(*stmt.as<Block>()) && is_wanted_(stmt)) add_init();
    Stmt result = stmt;
    if (const auto* intrinsic = stmt.as<Tensorized>()) {
      rewrite(intrinsic->description);
    } else {
      result = map_children(stmt, [&](const Stmt& child) { return rewrite(child); });
    }
    std::vector<Stmt> stmts = std::move(path_.back().before);
    path_.pop_back();
    if (stmts.empty()) return result;
    stmts.push_back(result);
    result = seq(std::move(stmts));
    return counts_statements() ? For{Var("once"), 1, LoopMode::Serial, result} : result;
  }

 private:
  /// Whether the innermost loop may have a note for each statement of its body, as a software pipeline does.
  bool counts_statements() const {
    for (size_t n = path_.size(); n-- > 0;) {
      if (const auto* loop = path_[n].stmt.as<For>())
        return std::ranges::any_of(loop->annotations, &Annotation::is_list);
    }
    return false;
  }

  void add_init() {
    const Block block = *path_.back().stmt.as<Block>();
    const NodeSet<Var> reducing = variables_moving(path_, true);
    const size_t start = start_of_reduction(path_, reducing);
    const std::span<const Level> inner = std::span(path_).subspan(start);
    Analyzer facts = facts_;
    for (size_t n = 0; n < start; ++n) {
      if (const auto* loop = path_[n].stmt.as<For>()) facts.bind(loop->var, loop->extent);
    }
    const NodeSet<Var> spatial = variables_moving(path_, false);
    NodeSet<Var> mixed;
    for (const Level& level : inner) {
      const auto* loop = level.stmt.as<For>();
      if (loop && reducing.contains(loop->var) && spatial.contains(loop->var)) mixed.insert(loop->var);
    }
    Stmt init = mixed.empty()
                    ? SpatialNest(inner, reducing, mixed, facts).where_empty(block, block.init)
                    : refusal(inner, reducing, mixed, facts,
                              "one of its loops moves a spatial axis too; do not fuse the two kinds");
    if (!init) return;

    std::vector<Buffer> made_inside = buffers_written(inner.front().stmt);
    const std::vector<Buffer> own = buffers_written(block);
    std::erase_if(made_inside, [&](const Buffer& buffer) { return contains(own, buffer); });
    const auto is_made_inside = [&](const Buffer& buffer) { return contains(made_inside, buffer); };
    if (mixed.empty() && std::ranges::any_of(buffers_read(init), is_made_inside))
      init = refusal(inner, reducing, mixed, facts,
                     "that reads what is computed inside its loops; compute it further out");
    path_[start].before.push_back(rewrite_bottom_up(init, [](const Stmt& stmt) -> Stmt {
      if (!stmt.as<Block>()) return stmt;
      Block copy = *stmt.as<Block>();
      copy.name += "_empty";
      return copy;
    }));
  }

  const Analyzer& facts_;
  StmtTest is_wanted_;
  std::vector<Level> path_;
};

}  // namespace

Expr has_terms(const Block& block) {
  Expr all = make_bool(true);
  for (const BlockAxis& axis : block.axes) {
    if (axis.kind == AxisKind::Reduce && !(const_int(axis.extent) > 0))
      all = logical_and(all, axis.extent > 0);
  }
  return all;
}

bool may_be_empty(const Block& block) { return block.init && !can_prove(has_terms(block)); }

Stmt init_empty_reductions(const Stmt& root, const Analyzer& facts, StmtTest is_wanted) {
  return root ? Rewriter(facts, is_wanted).rewrite(root) : root;
}

Stmt init_empty_reductions(const Stmt& root, const Analyzer& facts) {
  return init_empty_reductions(root, facts, [](const Stmt&) { return true; });
}

}  // namespace tw
