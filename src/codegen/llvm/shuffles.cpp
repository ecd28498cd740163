#include "codegen/llvm/shuffles.h"

#include <algorithm>
#include <array>
#include <map>

#include "arith/analyzer.h"
#include "ir/builders.h"
#include "ir/visit.h"

namespace tw::codegen {
namespace {

/// A run costs a load and a shuffle, which is about as much as to gather this many lanes.
constexpr int64_t kLanesToRepayRun = 2;

bool is_arithmetic_on_ramps(const Expr& vector) {
  return !any_expr(vector, [](const Expr& e) {
    return e.dtype().is_vector() && !e.as<Ramp>() && !e.as<Broadcast>() && !e.as<Binary>() && !e.as<Call>() &&
           !e.as<Select>();
  });
}

Expr lane_of(const Expr& vector, int64_t lane) {
  if (!vector.dtype().is_vector()) return vector;
  if (const auto* ramp = vector.as<Ramp>()) return ramp->base + ramp->stride * lane;
  if (const auto* same = vector.as<Broadcast>()) return same->value;
  return map_children(vector, [&](const Expr& child) { return lane_of(child, lane); });
}

Expr as_shuffle(const Load& load, int64_t lanes) {
  if (!is_arithmetic_on_ramps(load.indices[0]) || (load.mask && !is_arithmetic_on_ramps(load.mask)))
    return {};
  Expr base;
  std::multimap<int64_t, int64_t> lanes_at;  // By their distance from `base`.
  for (int64_t lane = 0; lane < lanes; ++lane) {
    const Expr is_on = load.mask ? lane_of(load.mask, lane) : make_bool(true);
    const Expr index = lane_of(load.indices[0], lane);
    if (can_prove(logical_not(is_on))) continue;
    if (!base) base = simplify(index);
    const auto distance = const_int(simplify(index - base));
    if (!distance || !can_prove(is_on)) return {};
    lanes_at.emplace(*distance, lane);
  }
  Shuffle shuffle{{}, std::vector<int64_t>(lanes)};
  if (load.mask) shuffle.vectors.push_back(make_int(load.buffer->dtype, 0));
  int64_t taken = std::ssize(shuffle.vectors);
  for (auto next = lanes_at.begin(); next != lanes_at.end();) {
    const int64_t start = next->first;
    int64_t width = 0;
    for (; next != lanes_at.end() && next->first < start + lanes; ++next) {
      shuffle.picks[next->second] = taken + next->first - start;
      width = next->first - start + 1;
    }
    shuffle.vectors.push_back(load.buffer({width == 1 ? base + start : Ramp{base + start, 1, width}}));
    taken += width;
  }
  return !base || kLanesToRepayRun * std::ssize(shuffle.vectors) > lanes ? Expr() : shuffle;
}

/// The load of every fourth byte whose bits `expr` puts at byte `n` of each word, or null.
const Load* byte_in_words(const Expr& expr, int64_t n) {
  const Expr shifted = operand_of(expr, BinaryOp::Shl, 8 * n);
  const auto* widened = (shifted || n > 0 ? shifted : expr).as<Cast>();
  if (!widened || widened->value.dtype().element() != kUInt8) return nullptr;
  const auto* recast = widened->value.as<Cast>();
  const auto* load = (recast ? recast->value : widened->value).as<Load>();
  const auto* ramp = load && !load->mask && load->indices.size() == 1 ? load->indices[0].as<Ramp>() : nullptr;
  const bool has_bytes = load && (load->buffer->dtype == kUInt8 || load->buffer->dtype == kInt8);
  return has_bytes && ramp && is_const(ramp->stride, 4) ? load : nullptr;
}

Expr as_whole_words(const Expr& expr) {
  if (expr.dtype().element() != kInt32) return {};
  std::array<const Load*, 4> bytes{};
  Expr rest = expr;
  for (int64_t n = 3; n > 0; --n) {
    const Binary* both = as_binary(rest, BinaryOp::Or);
    if (!both) return {};
    bytes[n] = byte_in_words(both->b, n);
    rest = Expr(both->a);
  }
  bytes[0] = byte_in_words(rest, 0);
  const auto base = [&](int64_t n) { return bytes[n]->indices[0].as<Ramp>()->base; };
  for (int64_t n = 0; n < 4; ++n) {
    if (!bytes[n] || !bytes[n]->buffer.same_as(bytes[0]->buffer) || !is_const(simplify(base(n) - base(0)), n))
      return {};
  }
  return Reinterpret{expr.dtype(), bytes[0]->buffer({Ramp{base(0), 1, int64_t{4} * expr.dtype().lanes}})};
}

}  // namespace

Stmt use_shuffles(const Stmt& root, const Target& target) {
  if (target.is_hexagon()) return root;
  return rewrite_exprs(root, [](const Expr& expr) {
    if (const Expr words = as_whole_words(expr)) return words;
    const auto* load = expr.as<Load>();
    if (!load || load->indices.size() != 1 || !load->indices[0].dtype().is_vector() ||
        load->indices[0].as<Ramp>() || reads_memory(load->indices[0]))
      return expr;
    const Expr shuffle = as_shuffle(*load, expr.dtype().lanes);
    return shuffle ? shuffle : expr;
  });
}

}  // namespace tw::codegen
