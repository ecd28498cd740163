#include <algorithm>

#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "lower/own_buffers.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

/// The loop's variable, and those whose values depend on it.
NodeSet<Var> varying_in(const For& loop) {
  NodeSet<Var> varying = {loop.var};
  for_each_stmt(loop.body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>(); let && uses_any(let->value, varying)) varying.insert(let->var);
  });
  return varying;
}

/// Widens the body of one loop. A `guard` is a condition on the lane, still in its scalar form, or null:
/// lanes for which it is false may compute anything, but must not fail or touch what others can see.
class Widener {
 public:
  Widener(const For& loop, const Analyzer& facts, const OwnBuffers& own, std::vector<std::string>& notes)
      : lane_(loop.var),
        varying_(varying_in(loop)),
        lanes_(*const_int(loop.extent)),
        facts_(facts.with(lane_, lanes_)),
        own_(own),
        notes_(notes) {}

  /// If there is a guard, some lane satisfies it.
  Stmt widen(const Stmt& stmt, const Expr& guard) {
    if (const auto* store = stmt.as<Store>()) return widen_store(*store, guard);
    if (const auto* hint = stmt.as<Prefetch>()) {
      const Expr first = substitute(hint->indices[0], {{lane_, 0}});
      return varies(first) ? Stmt() : Prefetch{hint->buffer, {first}};
    }
    if (const auto* let = stmt.as<Let>(); let && varies(let->var)) {
      const Var wide(let->var.name(), let->var.dtype().with_lanes(lanes_));
      const Expr value = broadcast(widen(let->value, guard), lanes_);
      vectors_[let->var] = wide;
      return Let{wide, value, widen(let->body, guard)};
    }
    if (const auto* alone = stmt.as<Evaluate>()) return Evaluate{widen(alone->value, guard)};
    if (const auto* branch = stmt.as<If>(); branch && varies(branch->cond)) {
      return widen_where(branch->then_body, guard, branch->cond);
    }
    const Analyzer outside = facts_;
    Stmt result = map_children_with_facts(stmt, outside, [&](const Stmt& child, const Analyzer& inside) {
      facts_ = inside;
      return widen(child, guard);
    });
    facts_ = outside;
    return result;
  }

 private:
  bool varies(const Expr& expr) const { return uses_any(expr, varying_); }

  Expr mask_of(const Expr& guard) { return guard ? broadcast(widen(guard, {}), lanes_) : guard; }

  Expr any_lane(const Expr& guard) {
    if (facts_.can_prove(substitute(guard, {{lane_, 0}}))) return make_bool(true);
    return ReduceLanes{BinaryOp::Or, mask_of(guard)};
  }

  Stmt widen_where(const Stmt& body, const Expr& outer_guard, const Expr& cond) {
    const Expr guard = and_then(outer_guard, cond);
    const Expr any = any_lane(guard);
    return is_const(any, 1) ? widen(body, guard) : If{any, widen(body, guard)};
  }

  Stmt widen_store(const Store& store, const Expr& guard) {
    const Expr& index = store.indices[0];
    const auto* update = store.value.as<Binary>();
    const Expr previous = store.buffer(store.indices);
    if (!varies(index) && update && is_reduction_op(update->op)) {
      if (equal(update->a, previous) || equal(update->b, previous)) {
        Expr terms = broadcast(widen(equal(update->a, previous) ? update->b : update->a, guard), lanes_);
        if (guard) terms = select(mask_of(guard), terms, identity_of(update->op, terms.dtype()));
        return Store{store.buffer, store.indices,
                     binary(update->op, previous, ReduceLanes{update->op, terms})};
      }
    }

    const Expr indices = widen_subscript(store.buffer, index, guard, 2);
    const Expr value = broadcast(widen(store.value, guard), lanes_);
    // Blending, unlike a masked store, lets a small buffer live in registers.
    if (guard && own_.contains(store.buffer) && indices.as<Ramp>() && is_in_bounds(store.buffer, index)) {
      if (!reads_memory(guard) && own_.is_never_read(store.buffer, index, facts_.with(logical_not(guard))))
        return Store{store.buffer, {indices}, value};
      return Store{store.buffer, {indices}, select(mask_of(guard), value, store.buffer({indices}))};
    }
    return Store{store.buffer, {indices}, value, mask_of(guard)};
  }

  bool is_in_bounds(const Buffer& buffer, const Expr& index) const {
    return !reads_memory(index) && facts_.can_prove(index >= 0 && index < buffer->shape[0]);
  }

  /// Up to `cheap_stride`, the back end has something better than an access for each lane.
  Expr widen_subscript(const Buffer& buffer, const Expr& index, const Expr& guard, int64_t cheap_stride) {
    Expr indices = broadcast(widen(index, guard), lanes_);
    const auto* ramp = indices.as<Ramp>();
    if (!ramp || std::abs(const_int(ramp->stride).value_or(kMaxLanes)) > cheap_stride) {
      add_note(notes_,
               fmt::format("{} is accessed lane by lane, since its elements along `{}` are not neighbours",
                           buffer->name, lane_));
    }
    return indices;
  }

  /// Scalar if it is the same in all lanes.
  Expr widen(const Expr& expr, const Expr& guard) {
    if (!varies(expr)) return expr;
    if (const auto found = vectors_.find(Var::from(expr)); found != vectors_.end()) return found->second;
    if (expr.dtype() == kIndex) {
      if (Expr ramp = as_ramp(expr)) return ramp;
    }
    if (const auto* load = expr.as<Load>()) {
      const bool needs_mask = guard && !is_in_bounds(load->buffer, load->indices[0]);
      const int64_t cheap_stride = load->buffer->dtype.bytes() == 1 ? 8 : 2;
      return Load{load->buffer,
                  {widen_subscript(load->buffer, load->indices[0], guard, cheap_stride)},
                  needs_mask ? mask_of(guard) : Expr()};
    }
    if (const auto* choice = expr.as<Select>()) return widen_select(*choice, guard);
    if (const auto* checked = expr.as<Checked>()) {
      const Expr value = widen(checked->value, guard);
      return Checked{guard ? select(mask_of(guard), value, 0) : value, checked->extent, checked->message};
    }
    if (const auto* bits = expr.as<Reinterpret>())
      return Reinterpret{bits->dtype.with_lanes(lanes_), widen(bits->value, guard)};
    if (const auto* conversion = expr.as<Cast>())
      return cast(conversion->dtype, widen(conversion->value, guard));
    return map_children(expr, [&](const Expr& child) { return broadcast(widen(child, guard), lanes_); });
  }

  Expr as_ramp(const Expr& index) const {
    const Affine form = Affine::of(index);
    Affine stride;
    for (const Term& term : form.terms()) {
      if (!varies(term.atom)) continue;
      const auto step = divide_term(term, {lane_, 1});
      if (!step || varies(step->to_expr())) return {};
      stride = stride + *step;
    }
    const Affine base = form.terms_if([&](const Term& term) { return !varies(term.atom); }) + form.constant();
    return Ramp{base.to_expr(), stride.to_expr(), lanes_};
  }

  Expr widen_select(const Select& choice, const Expr& guard) {
    if (!choice.lazy || !varies(choice.cond)) {
      return Select{widen(choice.cond, guard), broadcast(widen(choice.a, guard), lanes_),
                    broadcast(widen(choice.b, guard), lanes_), choice.lazy};
    }
    const auto side = [&](const Expr& value, const Expr& cond) {
      const Expr chosen = and_then(guard, cond);
      Expr wide = broadcast(widen(value, chosen), lanes_);
      return has_scalar_hazard(wide) ? if_then_else(any_lane(chosen), wide, make_int(wide.dtype(), 0)) : wide;
    };
    return select(widen(choice.cond, guard), side(choice.a, choice.cond),
                  side(choice.b, logical_not(choice.cond)));
  }

  /// Whether `expr` does something that no mask holds back, and that is valid only if some lane wants it.
  static bool has_scalar_hazard(const Expr& expr) {
    return any_expr(
        expr, [](const Expr& e) { return e.as<Checked>() || (e.as<Load>() && !e.dtype().is_vector()); });
  }

  Var lane_;
  NodeSet<Var> varying_;
  VarMap vectors_;  ///< For each varying `Let`, its new variable.
  int64_t lanes_;
  Analyzer facts_;
  const OwnBuffers& own_;
  std::vector<std::string>& notes_;
};

/// Why the body of `loop` has no vector form, or null if it has one.
const char* obstacle(const For& loop) {
  const int64_t lanes = const_int(loop.extent).value_or(0);
  if (lanes < 2 || lanes > kMaxLanes) return "its extent is not a small constant above 1";
  const NodeSet<Var> varying = varying_in(loop);
  const char* found = nullptr;
  // A user may have turned a pass off, or added one.
  if (holds_any(loop.body, NodeKind::Block) || holds_any(loop.body, NodeKind::Tensorized) ||
      !std::ranges::all_of(free_buffers(loop.body), is_flat)) {
    return "it holds a block, or a buffer that is not flat";
  }
  for_each_stmt(loop.body, [&](const Stmt& stmt) {
    if (stmt.as<Allocate>() || stmt.as<Assert>() || stmt.as<While>() || stmt.as<Barrier>())
      found = "it holds an allocation, a check, a while loop or a barrier";
    const auto* inner = stmt.as<For>();
    if (inner && (inner->mode != LoopMode::Serial || uses_any(inner->extent, varying))) {
      found = "it holds a loop that is not serial, or whose extent differs between lanes";
    }
    const auto* branch = stmt.as<If>();
    if (branch && uses_any(branch->cond, varying)) {
      // A mask is evaluated again for each access, so stores must not change it.
      const std::vector<Buffer> written = buffers_written(stmt);
      const auto is_written = [&](const Buffer& buffer) { return contains(written, buffer); };
      if (std::ranges::any_of(buffers_read(If{branch->cond}), is_written))
        found = "a branch writes what its condition reads";
    }
  });
  for_each_expr(loop.body, [&](const Expr& expr) {
    if (expr.dtype().is_vector()) found = "it already holds vectors";
    if ((expr.as<Extern>() || expr.as<Address>()) && (uses_any(expr, varying) || has_effects(expr)))
      found = "it makes a call";
  });
  return found;
}

/// Writes `if c: a else: b` as `if c: a; if not c: b` where `c` differs between lanes.
Stmt without_lane_else(const For& loop) {
  const NodeSet<Var> varying = varying_in(loop);
  return rewrite_bottom_up(loop.body, [&](const Stmt& stmt) -> Stmt {
    const auto* branch = stmt.as<If>();
    if (!branch || !branch->else_body || !uses_any(branch->cond, varying)) return stmt;
    return seq({If{branch->cond, branch->then_body}, If{logical_not(branch->cond), branch->else_body}});
  });
}

Stmt vectorize(const Stmt& stmt, const Analyzer& facts, OwnBuffers own, std::vector<std::string>& notes) {
  const auto* loop = stmt.as<For>();
  if (loop && loop->mode == LoopMode::Vectorized) {
    const char* reason = obstacle(*loop);
    if (!reason)
      return with_pragmas(loop->annotations,
                          Widener(*loop, facts, own, notes).widen(without_lane_else(*loop), {}));
    add_note(notes, fmt::format("the loop `{}` stays scalar, since {}", loop->var, reason));
    return vectorize(as_serial(*loop), facts, own, notes);
  }
  if (loop && (loop->mode == LoopMode::Parallel || is_bound(loop->mode))) own = {};
  if (const auto* allocation = stmt.as<Allocate>()) own.add(*allocation, facts);
  return map_children_with_facts(stmt, facts, [&](const Stmt& child, const Analyzer& inside) {
    return vectorize(child, inside, own, notes);
  });
}

}  // namespace

Stmt vectorize_loops(const Stmt& root, std::vector<std::string>& notes) {
  return vectorize(root, {}, {}, notes);
}

Stmt without_vector_loops(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    const auto* loop = stmt.as<For>();
    if (!loop || loop->mode != LoopMode::Vectorized) return stmt;
    return as_serial(*loop);
  });
}

}  // namespace tw
