#include <algorithm>

#include "arith/linear.h"
#include "ir/equality.h"
#include "ir/rename.h"
#include "ir/visit.h"
#include "lower/passes.h"
#include "lower/rewriting.h"

namespace tw {
namespace {

/// Each cut copies a loop's body, and nested loops multiply the copies.
constexpr size_t kMaxStretches = 6;
constexpr int kMaxNestedCuts = 4;
/// A symbolic cut puts its clamped point into every index, which later cuts would clamp again.
constexpr int64_t kMaxSymbolicNodes = 20;

bool is_short(const Expr& expr) { return count_nodes(expr) <= kMaxSymbolicNodes; }

using TestRewriter = FunctionRef<Expr(const Expr& test, const std::vector<LoopRange>& loops)>;

/// Rewrites the comparisons in the conditions of branches and choices. `loops` are those around `stmt`.
Stmt map_tests(const Stmt& stmt, std::vector<LoopRange> loops, TestRewriter rewrite) {
  const auto in_condition = [&](const Expr& cond) {
    return rewrite_exprs(
        cond, [&](const Expr& e) { return e.dtype() == kBool && e.as<Binary>() ? rewrite(e, loops) : e; });
  };
  const auto in_value = [&](const Expr& value) {
    if (stmt.as<If>()) return in_condition(value);
    return rewrite_exprs(value, [&](const Expr& e) -> Expr {
      const auto* choice = e.as<Select>();
      return choice ? Select{in_condition(choice->cond), choice->a, choice->b, choice->lazy} : e;
    });
  };
  std::vector<LoopRange> inside = loops;
  if (const auto* loop = stmt.as<For>()) inside.push_back({loop->var, loop->extent});
  return map_children(stmt, in_value, [&](const Stmt& child) { return map_tests(child, inside, rewrite); });
}

struct Stretch {
  Expr begin;
  Expr end;
  Stmt body;
  std::vector<Expr> missed_edges;  ///< It lies on the undecided side of cuts at these.
};

class Cutter {
 public:
  Cutter(const For& loop, const Analyzer& facts, bool may_be_symbolic)
      : loop_(loop), facts_(facts), may_be_symbolic_(may_be_symbolic) {
    for_each_stmt(loop.body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<Let>()) inner_vars_.insert(let->var);
      if (const auto* inner = stmt.as<For>()) inner_vars_.insert(inner->var);
      if (const auto* block = stmt.as<Block>()) {
        for (const BlockAxis& axis : block->axes) inner_vars_.insert(axis.var);
      }
    });
  }

  std::vector<Stretch> cut() const {
    std::vector<Stretch> stretches = {{0, loop_.extent, loop_.body}};
    for (size_t i = 0; i < stretches.size();) {
      const std::vector<Stretch> parts = cut_once(stretches[i]);
      if (parts.empty() || stretches.size() + parts.size() - 1 > kMaxStretches) {
        ++i;
      } else {
        const auto place = stretches.erase(stretches.begin() + static_cast<int64_t>(i));
        stretches.insert(place, parts.begin(), parts.end());
      }
    }
    return stretches;
  }

 private:
  /// The iterations in which `test` is `truth`, all through `loops`.
  std::optional<Span> decided_range(const Expr& test, bool truth, const std::vector<LoopRange>& loops) const {
    const auto& [op, a, b] = *test.as<Binary>();
    if (a.dtype() != kIndex || (op != BinaryOp::Lt && op != BinaryOp::Le) || reads_memory(test))
      return std::nullopt;
    Analyzer inside = facts_.with(loop_.var, loop_.extent);
    for (const auto& [var, extent] : loops) inside.bind(var, extent);
    const Expr room = b - a - (op == BinaryOp::Lt ? 1 : 0);
    const Expr least = span_over(truth ? room : -1 - room, loops, inside).first;
    if (!least || uses_any(least, inner_vars_)) return std::nullopt;
    return solve_inequality(0 <= least, loop_.var);
  }

  /// The parts, in one of which a test is decided that is not in `whole`; or nothing.
  std::vector<Stretch> cut_once(const Stretch& whole) const {
    std::vector<Stretch> parts;
    map_tests(whole.body, {}, [&](const Expr& test, const std::vector<LoopRange>& loops) {
      for (const bool truth : {true, false}) {
        const auto range = parts.empty() ? decided_range(test, truth, loops) : std::nullopt;
        if (range) parts = cut_at(whole, *range, truth);
      }
      return test;
    });
    return parts;
  }

  std::vector<Stretch> cut_at(const Stretch& whole, const Span& range, bool truth) const {
    const Expr edge = facts_.simplify(range.last ? range.last + 1 : range.first);

    if (!is_short(edge)) return {};
    const Expr point = facts_.simplify(max(whole.begin, min(edge, whole.end)));
    Stretch decided{range.last ? whole.begin : point, range.last ? point : whole.end};
    Stretch rest{range.last ? point : whole.begin, range.last ? whole.end : point};
    const auto is_edge = [&](const Expr& other) { return equal(other, edge); };
    if (is_empty(decided) || (!const_int(point) && !(truth && may_be_symbolic_ && is_short(point))) ||
        std::ranges::any_of(whole.missed_edges, is_edge))
      return {};
    decided.missed_edges = rest.missed_edges = whole.missed_edges;
    rest.missed_edges.push_back(edge);

    const auto decide = [&](bool in_range) {
      return map_tests(whole.body, {}, [&](const Expr& test, const std::vector<LoopRange>& loops) {
        const auto own = decided_range(test, truth, loops);
        const bool is_same = own && equal(own->first, range.first) && equal(own->last, range.last);
        return is_same && (in_range || !uses_any(test, inner_vars_)) ? make_bool(truth == in_range) : test;
      });
    };
    decided.body = decide(true);
    if (is_empty(rest)) return {decided};
    rest.body = decide(false);
    return range.last ? std::vector{decided, rest} : std::vector{rest, decided};
  }

  bool is_empty(const Stretch& stretch) const { return facts_.can_prove(stretch.end <= stretch.begin); }

  const For& loop_;
  const Analyzer& facts_;
  bool may_be_symbolic_;
  NodeSet<Var> inner_vars_;
};

bool is_chosen(const For& loop, Partition which) {
  if ((loop.mode != LoopMode::Serial && loop.mode != LoopMode::Parallel) || reads_memory(loop.extent))
    return false;
  return which == Partition::All || (which == Partition::Symbolic && !const_int(loop.extent)) ||
         find_annotation(loop.annotations, "pragma_loop_partition_hint");
}

Stmt partition(const Stmt& stmt, const Analyzer& facts, Partition which, int cuts, bool may_be_symbolic) {
  const auto* loop = stmt.as<For>();
  const std::vector<Stretch> stretches = loop && cuts < kMaxNestedCuts && is_chosen(*loop, which)
                                             ? Cutter(*loop, facts, may_be_symbolic).cut()
                                             : std::vector<Stretch>();
  may_be_symbolic = may_be_symbolic && std::ranges::all_of(stretches, [](const Stretch& part) {
                      return const_int(part.begin).has_value();
                    });
  const auto descend = [&](const Stmt& child, const Analyzer& inside) {
    return partition(child, inside, which, stretches.size() > 1 ? cuts + 1 : cuts, may_be_symbolic);
  };
  if (stretches.empty()) return map_children_with_facts(stmt, facts, descend);
  std::vector<Stmt> parts;
  for (const auto& [begin, end, body, missed_edges] : stretches) {
    For part = *loop;
    part.extent = facts.simplify(end - begin);
    part.body = simplify_statements(substitute_with_buffers(body, {{part.var, part.var + begin}}),
                                    facts.with(part.var, part.extent));
    if (part.body) parts.push_back(simplify_statements(map_children_with_facts(part, facts, descend), facts));
  }
  return seq(std::move(parts));
}

}  // namespace

Stmt partition_loops(const Stmt& root, Partition which, const Analyzer& facts) {
  const auto is_cut = [&](const Stmt& s) { return s.as<For>() && is_chosen(*s.as<For>(), which); };
  return any_stmt(root, is_cut) ? partition(root, facts, which, 0, true) : root;
}

}  // namespace tw
