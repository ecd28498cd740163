// pad_einsum.
#include <algorithm>

#include "ir/equality.h"
#include "schedule/nests.h"

namespace tw {
namespace {

/// Whether `term` is zero, whatever the data, wherever the loads that have `axis` as a subscript give zero.
/// A float factor without that axis might be infinite.
bool vanishes_past(const Expr& term, const Var& axis) {
  if (const auto* load = term.as<Load>()) return contains(load->indices, axis);
  if (const auto* conversion = term.as<Cast>()) return vanishes_past(conversion->value, axis);
  const auto* product = term.as<Binary>();
  if (!product || product->op != BinaryOp::Mul) return false;
  const bool a = vanishes_past(product->a, axis);
  const bool b = vanishes_past(product->b, axis);
  return term.dtype().is_float() ? a && b : a || b;
}

/// A buffer with a padded axis among its subscripts, and the larger one that stands in for it.
struct StandIn {
  Buffer original;
  std::vector<Expr> indices;
  Shape used;
  Buffer padded;
};

}  // namespace

void Schedule::pad_einsum(const BlockName& block, const std::vector<int64_t>& multiples) {
  Edit edit(*this, fmt::format("pad_einsum({}, [{}])", quoted(block),
                               trace_.text_of({multiples.begin(), multiples.end()})));
  const Site& site = edit.find_unwrapped(block);
  const Production production = edit.lone_production(site);
  const Block& old = *site.block();
  if (!as_computation(old))
    edit.refuse(site.stmt, "the block must be one store, whose subscripts are its axes");
  if (multiples.size() != old.axes.size() ||
      std::ranges::any_of(multiples, [](int64_t m) { return m <= 0; })) {
    edit.refuse(site.stmt,
                fmt::format("the block has {} axes, and each needs a positive multiple", old.axes.size()));
  }

  Block padded = old;
  VarMap extents;  // For the loops, and for the axes, that grow.
  NodeSet<Var> grown;
  Expr has_term = make_bool(true);
  for (size_t i = 0; i < old.axes.size(); ++i) {
    BlockAxis& axis = padded.axes[i];
    axis.extent = simplify(ceil_div(axis.extent, multiples[i]) * multiples[i]);
    if (can_prove(axis.extent == old.axes[i].extent)) continue;
    const Var loop = Var::from(axis.value);
    if (!loop || old.where)
      edit.refuse(site.statement_at(0), fmt::format("`{}` must have one loop of its own", axis.var),
                  "pad before you split or fuse");
    extents[loop] = extents[axis.var] = axis.extent;
    grown.insert(axis.var);
    if (axis.kind == AxisKind::Reduce &&
        (production.op != BinaryOp::Add || !vanishes_past(production.term, axis.var))) {
      has_term = logical_and(has_term, axis.var < old.axes[i].extent);
    }
  }
  if (holds_any(site.stmt, NodeKind::Checked) || holds_any(site.stmt, NodeKind::Extern))
    edit.refuse(site.stmt, "the block may fail on the padding");
  if (!is_const(has_term, 1)) {
    const Buffer& result = production.results[0];
    const Expr term = select(has_term, production.term, identity_of(*production.op, result->dtype));
    padded.body = Store{result, production.indices, binary(*production.op, result(production.indices), term)};
  }

  std::vector<StandIn> stand_ins;
  Stmt redirected = redirect_accesses(padded, [&](Buffer& buffer, std::vector<Expr>& indices) {
    const auto moves = [&](const Expr& index) { return uses_any(index, grown); };
    if (std::ranges::none_of(indices, moves)) return;
    auto found = std::ranges::find_if(
        stand_ins, [&](const StandIn& s) { return s.original.same_as(buffer) && equal(s.indices, indices); });
    if (found == stand_ins.end()) {
      BufferInfo larger{buffer->name + "_pad", buffer->dtype, {}, {buffer->scope.rank}};
      Shape used;
      for (const Expr& index : indices) {
        const auto axis =
            std::ranges::find_if(old.axes, [&](const BlockAxis& a) { return a.var.same_as(index); });
        if (axis == old.axes.end() && !is_const(index, 0)) {
          edit.refuse(site.stmt,
                      fmt::format("each subscript of {} must be an axis of the block", buffer->name),
                      "reindex it first");
        }
        used.push_back(axis == old.axes.end() ? 1 : axis->extent);
        larger.shape.push_back(moves(index) ? extents.at(axis->var) : used.back());
      }
      for (size_t dim = 0; dim < used.size(); ++dim) {
        if (can_prove(used[dim] <= buffer->shape[dim])) continue;
        edit.refuse(site.stmt,
                    fmt::format("the axis `{}` may run past the end of {}", indices[dim], buffer->name));
      }
      edit.require_no_address(buffer);
      found = stand_ins.insert(stand_ins.end(), {buffer, indices, used, larger});
    }
    buffer = found->padded;
  });

  const Stmt& old_nest = site.statement_at(0);
  const Stmt nest = rewrite_bottom_up(old_nest, [&](const Stmt& stmt) -> Stmt {
    if (stmt.same_as(site.stmt)) return redirected;
    if (!stmt.as<For>() || !extents.contains(stmt.as<For>()->var)) return stmt;
    For longer = *stmt.as<For>();
    longer.extent = extents.at(longer.var);
    return longer;
  });
  Stmt before;
  Stmt after;
  for (const auto& [original, unused, used, larger] : stand_ins) {
    const bool is_result = contains(site.writes, original);
    auto [copy, at] =
        block_over(edit.add_block(larger->name, Coverage::Exact), is_result ? used : larger->shape);
    const Expr is_real = facts_in(domain_of(copy)).simplify(is_within(at, used));
    copy.body = is_result
                    ? Store{original, at, larger(at)}
                    : Store{larger, at, if_then_else(is_real, original(at), make_int(larger->dtype, 0))};
    Stmt& copies = is_result ? after : before;
    copies = seq({copies, loop_nest(copy)});
  }
  edit.replace(old_nest, seq({before, nest, after}));
  for (const StandIn& stand_in : stand_ins) edit.allocate_in({}, stand_in.padded);
  edit.commit();
}

}  // namespace tw
