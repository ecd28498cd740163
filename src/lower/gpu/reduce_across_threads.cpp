#include <algorithm>

#include "arith/empty_reductions.h"
#include "ir/printer.h"
#include "lower/gpu/passes.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "schedule/nests.h"

namespace tw {
namespace {

/// One thread adds up this many parts, at most.
constexpr int64_t kPartsAtOnce = 16;

/// The first block that folds the iterations of the loop `stmt` into one element.
std::optional<Site> folding_site(const Stmt& stmt) {
  const auto* loop = stmt.as<For>();
  if (!loop || !is_thread_axis(loop->mode) || is_const(loop->extent, 1)) return std::nullopt;
  for (const Site& site : sites_of(stmt)) {
    const Role role = site.block() ? role_of(loop->var, *site.block()) : Role();
    if (role.reduce && !role.spatial) return site;
  }
  return std::nullopt;
}

/// Moves the threads outside a serial loop of their reduction, so that they combine their parts only once.
Stmt with_threads_outside(const Stmt& stmt) {
  const auto* outer = stmt.as<For>();
  const bool is_serial = outer && (outer->mode == LoopMode::Serial || outer->mode == LoopMode::Unrolled);
  const auto site = is_serial ? folding_site(outer->body) : std::nullopt;
  if (!site || role_of(outer->var, *site->block()).spatial || shared_buffers_written(stmt).size() != 1)
    return stmt;
  For threads = *outer->body.as<For>();
  if (uses(threads.extent, outer->var)) return stmt;
  threads.body = For{outer->var, outer->extent, outer->mode, threads.body, outer->annotations};
  return threads;
}

Expr subgroup_query(const char* name, DataType dtype) { return Extern{dtype, ExternKind::C, name, {}, true}; }

class Fold {
 public:
  explicit Fold(const Site& site) : site_(site), threads_(site.loop(0)), block_(*site.block()) {
    const auto production = as_production(site);
    if (!production || !production->op)
      refuse("it must fold one term at a time by +, *, min, max, and or or");
    production_ = *production;
    const auto count = const_int(simplify(threads_.extent));
    if (!count) refuse("their number must be a constant");
    count_ = *count;
    for (size_t depth = 0; depth < site.loops.size(); ++depth) {
      const For& loop = site.loop(depth);
      const Role role = role_of(loop.var, block_);
      if (role.spatial && role.reduce) refuse("a loop inside them moves both a spatial and a reduce axis");
      if (!role.spatial) at_start_[loop.var] = 0;
      if (role.spatial)
        tile_.push_back({loop.var, loop.extent, is_thread_axis(loop.mode) ? loop.mode : LoopMode::Serial});
    }
    for (For& loop : tile_) {
      if (loop.mode == LoopMode::Serial && const_int(loop.extent).value_or(INT64_MAX) <= kPartsAtOnce)
        loop.mode = LoopMode::Unrolled;
      loop.annotations = {fill_annotation()};
      shape_.push_back(loop.extent);
      at_.push_back(loop.var);
    }
  }

  Stmt lower(bool spans_block) const {
    const Buffer own = temporary("_part", {});
    const Stmt update =
        lower_blocks(Block{block_.name, block_.axes, block_.where, {}, fold(own, at_, production_.term)});
    const Stmt body =
        rewrite_bottom_up(threads_.body, [&](const Stmt& s) { return s.same_as(site_.stmt) ? update : s; });
    const Buffer parts = temporary("_parts", {count_});
    const auto gathered = [&](const Stmt& share) {
      return For{threads_.var, threads_.extent, threads_.mode,
                 Allocate{{own}, seq({wrap(tile_, Store{own, at_, identity()}), body, wrap(tile_, share)})}};
    };
    if (spans_block && production_.op == BinaryOp::Add && (dtype() == kFloat32 || dtype() == kInt32)) {
      const Var total("total", dtype());
      const Stmt share =
          Let{total, Extern{dtype(), ExternKind::C, "tw_subgroup_add", {own(at_)}},
              If{subgroup_query("tw_leads_subgroup", kBool),
                 Store{parts, at(cast(kIndex, subgroup_query("tw_subgroup", kUInt16))), total}}};
      return Allocate{
          {parts},
          seq({gathered(share), combine(parts, cast(kIndex, subgroup_query("tw_subgroups", kUInt16)))})};
    }
    const Stmt first = gathered(Store{parts, at(threads_.var), own(at_)});
    if (count_ <= kPartsAtOnce) return Allocate{{parts}, seq({first, combine(parts, count_)})};

    const Buffer fewer = temporary("_fewer", {kPartsAtOnce});
    const Var thread("t");
    const Stmt step = sum_of(
        ceil_div(count_ - thread, kPartsAtOnce),
        [&](const Expr& k) { return parts(at(k * kPartsAtOnce + thread)); },
        [&](const Expr& total) { return Store{fewer, at(thread), total}; });
    return Allocate{{parts, fewer},
                    seq({first, For{thread, kPartsAtOnce, threads_.mode, wrap(tile_, step)},
                         combine(fewer, kPartsAtOnce)})};
  }

 private:
  [[noreturn]] void refuse(std::string_view rule) const {
    fail(ErrorKind::Unsupported, "the threads of `{}` cannot share the reduction in {:?}: {}", threads_.var,
         block_.name, rule);
  }

  const Buffer& result() const { return production_.results[0]; }
  DataType dtype() const { return result()->dtype; }
  Expr identity() const { return identity_of(*production_.op, dtype()); }
  Stmt fold(const Buffer& buffer, const std::vector<Expr>& indices, const Expr& term) const {
    return Store{buffer, indices, binary(*production_.op, buffer(indices), term)};
  }

  /// It has a dimension for each loop of the tile, and then `more`.
  Buffer temporary(const char* suffix, const Shape& more) const {
    BufferInfo info{result()->name + suffix, dtype(), shape_, Scope::Local};
    info.shape.insert(info.shape.end(), more.begin(), more.end());
    return info;
  }
  std::vector<Expr> at(const Expr& last) const {
    std::vector<Expr> indices = at_;
    indices.push_back(last);
    return indices;
  }

  Stmt sum_of(const Expr& count, ExprRewriter term, FunctionRef<Stmt(const Expr&)> use) const {
    const Buffer total = BufferInfo{"total", dtype(), {}, Scope::Local};
    const Var k("k");
    return Allocate{{total},
                    seq({Store{total, {}, identity()},
                         For{k, count, LoopMode::Serial, fold(total, {}, term(k))}, use(total({}))})};
  }

  /// The conditions under which the block runs.
  std::vector<Expr> conditions() const {
    std::vector<Expr> all = conjuncts(block_.where);
    for (size_t n = 0; n + 1 < site_.path.size(); ++n) {
      if (site_.path[n].as<Let>() || site_.path[n].as<While>()) refuse("it is inside a let or a while loop");
      const auto* branch = site_.path[n].as<If>();
      if (!branch) continue;
      const bool is_taken = site_.path[n + 1].same_as(branch->then_body);
      std::ranges::copy(conjuncts(is_taken ? branch->cond : logical_not(branch->cond)),
                        std::back_inserter(all));
    }
    return all;
  }

  /// With a thread for each point of the tile, if there are enough.
  Stmt over_tile(const Stmt& body) const {
    const int64_t points = const_int(simplify(element_count(shape_))).value_or(0);
    if (points < 2 || points > count_ || std::ranges::any_of(tile_, is_thread_axis, &For::mode))
      return wrap(tile_, body);
    const Var thread("t");
    VarMap values;
    Expr rest = thread;
    for (auto loop = tile_.rbegin(); loop != tile_.rend(); rest = rest / loop++->extent)
      values[loop->var] = rest % loop->extent;
    return For{thread, points, threads_.mode, substitute(body, values)};
  }

  /// The block again, whose term is now the sum of `count` of `parts`.
  Stmt combine(const Buffer& parts, const Expr& count) const {
    NodeSet<Var> folded;
    for (const auto& [var, zero] : at_start_) folded.insert(var);
    Block last = block_;
    last.where = may_be_empty(block_) ? substitute(has_terms(block_), at_start_) : Expr();
    Expr starts = make_bool(true);
    for (const Expr& condition : conditions()) {
      Expr& all = uses_any(condition, folded) ? starts : last.where;
      all = logical_and(all, substitute(condition, at_start_));
    }
    if (last.init) last.init = If{starts, last.init};
    for (BlockAxis& axis : last.axes) axis.value = substitute(axis.value, at_start_);
    return over_tile(sum_of(
        count, [&](const Expr& k) { return parts(at(k)); },
        [&](const Expr& total) {
          last.body = fold(result(), production_.indices, total);
          return last;
        }));
  }

  const Site& site_;
  const For& threads_;
  const Block& block_;
  Production production_;
  int64_t count_;
  std::vector<For> tile_;  ///< The spatial loops inside the threads.
  Shape shape_;
  std::vector<Expr> at_;
  VarMap at_start_;  ///< 0 for each of the other loops.
};

/// Whether each thread of a block takes part in each loop over threads, in whole subgroups.
bool has_one_kind_of_thread_loop(const Stmt& kernel) {
  constexpr int64_t kWarp = 32;
  const For* first = nullptr;
  bool is_alike = true;
  for_each_stmt(kernel, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (!loop || !is_thread_axis(loop->mode)) return;
    first = first ? first : loop;
    const int64_t count = const_int(loop->extent).value_or(1);
    is_alike = is_alike && loop->mode == first->mode && is_const(first->extent, count) && count % kWarp == 0;
  });
  return is_alike;
}

/// `spans_block` is decided at the outermost loop over blocks.
Stmt lower_folds(const Stmt& original, const Target& target, std::optional<bool> spans_block) {
  const auto* loop = original.as<For>();
  if (loop && is_block_axis(loop->mode) && !spans_block)
    spans_block = target.has("subgroups") && has_one_kind_of_thread_loop(original);
  const Stmt stmt =
      map_children(original, [&](const Stmt& child) { return lower_folds(child, target, spans_block); });
  const auto site = folding_site(stmt);
  return site ? lower_folds(Fold(*site).lower(spans_block.value_or(false)), target, spans_block) : stmt;
}

}  // namespace

Stmt reduce_across_threads(const Stmt& root, const Target& target) {
  return lower_folds(rewrite_bottom_up(root, &with_threads_outside), target, std::nullopt);
}

}  // namespace tw
