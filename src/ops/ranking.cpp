// No branch depends on how two keys compare, since a processor could not predict it.
#include "ops/ranking.h"

#include <cmath>

namespace tw {
namespace {

/// Runs of this many are sorted by comparing all pairs.
constexpr int64_t kRun = 32;

}  // namespace

Expr sort_key(const Expr& number) {
  const DataType type = number.dtype();
  const DataType bits{TypeCode::Int, type.bits};
  const DataType key = type.bits == 64 ? kInt64 : kInt32;
  if (!type.is_float()) {
    const bool wraps = type.is_unsigned() && type.bits == key.bits;
    return wraps ? cast(key, number) + identity_of(BinaryOp::Max, key) : cast(key, number);
  }
  const Expr whole = cast(key, Reinterpret{bits, number});
  const Expr size = binary(BinaryOp::And, whole, cast(key, identity_of(BinaryOp::Min, bits)));
  const Expr infinity = cast(key, Reinterpret{bits, make_float(type, HUGE_VAL)});
  return select(size > infinity, infinity + 1, select(whole < 0, -size, size));
}

Ranking::Ranking(const Expr& length, DataType key_type)
    : length_(length),
      keys_(BufferInfo{"keys", key_type, {2, (length / kRun + 1) * kRun}}),
      positions_(BufferInfo{"positions", const_int(length).value_or(INT64_MAX) <= INT32_MAX ? kInt32 : kInt64,
                            keys_->shape}) {}

Stmt Ranking::run(OfPosition key, OfPosition admits, const Stmt& use) const {
  const Cell width("width", kIndex);
  const Stmt turn = side_.set(1 - *side_);
  const Stmt pass = let(*width, [&](const Expr& w) { return seq({merge_runs(w), turn, width.set(w * 2)}); });
  const Stmt sort = seq({sort_runs(), turn, width.start(kRun, {While{*width < *count_, pass}})});
  return Allocate{{keys_, positions_}, count_.start(0, {collect(key, admits), side_.start(0, {sort, use})})};
}

Stmt Ranking::collect(OfPosition key, OfPosition admits) const {
  const Buffer own = BufferInfo{"own", keys_->dtype, {kLanes}, Scope::Local};
  const Buffer admitted = BufferInfo{"admitted", kInt32, {kLanes}, Scope::Local};
  const Cell any("any", kInt32);
  const auto scan = [&](const Expr& first, const Expr& lanes) -> Stmt {
    const auto test = [&](const Expr& lane) {
      return seq({Store{admitted, {lane}, make_int(kInt32, 0)},
                  If{lane < lanes, seq({Store{own, {lane}, key(first + lane)},
                                        Store{admitted, {lane}, cast(kInt32, admits(first + lane))}})}});
    };
    const auto append = [&](const Expr& lane) {
      return seq({Store{keys_, {0, *count_}, own({lane})},
                  Store{positions_, {0, *count_}, cast(positions_->dtype, first + lane)},
                  count_.set(*count_ + cast(kIndex, admitted({lane})))});
    };
    const Stmt look = any.fold(BinaryOp::Or, kLanes, [&](const Expr& lane) { return admitted({lane}) != 0; });
    return Allocate{{own, admitted},
                    any.start(0, {vectorized(kLanes, test), look, If{*any != 0, repeat(lanes, append)}})};
  };
  return seq({repeat(length_ / kLanes, [&](const Expr& n) { return scan(n * kLanes, kLanes); }),
              scan(length_ / kLanes * kLanes, length_ % kLanes)});
}

Stmt Ranking::sort_runs() const {
  const Buffer ranks = BufferInfo{"ranks", kInt32, {kRun}, Scope::Local};
  return repeat(ceil_div(*count_, kRun), [&](const Expr& run) -> Stmt {
    const Expr size = min(*count_ - run * kRun, kRun);
    const auto key = [&](const Expr& n) { return keys_({0, run * kRun + n}); };
    const auto count_ahead = [&](const Expr& other) {
      return vectorized(kRun, [&](const Expr& n) -> Stmt {
        const Condition is_earlier = cast(kInt32, other) < cast(kInt32, n);
        const Condition is_ahead = key(other) > key(n) || (key(other) == key(n) && is_earlier);
        return Store{ranks, {n}, select(is_ahead, ranks({n}) + 1, ranks({n}))};
      });
    };
    const auto clear = [&](const Expr& n) -> Stmt { return Store{ranks, {n}, make_int(kInt32, 0)}; };
    const auto place = [&](const Expr& n) {
      return move(run * kRun + n, run * kRun + cast(kIndex, ranks({n})));
    };
    return Allocate{{ranks}, seq({vectorized(kRun, clear), repeat(size, count_ahead), repeat(size, place)})};
  });
}

Stmt Ranking::merge_runs(const Expr& width) const {
  const Cell left("left", kIndex);
  const Cell right("right", kIndex);
  return repeat(ceil_div(*count_, 2 * width), [&](const Expr& pair) {
    const Expr begin = pair * 2 * width;
    const Expr middle = min(begin + width, *count_);
    const Expr end = min(begin + 2 * width, *count_);
    const Expr to = *left + *right - middle;
    const Expr from_right = cast(kIndex, keys_({*side_, *right}) > keys_({*side_, *left}));
    // The loser lands in the next place, which the next step fills again.
    const Stmt take = let(from_right, [&](const Expr& step) {
      return seq({move(*left, to + step), move(*right, to + 1 - step), left.set(*left + 1 - step),
                  right.set(*right + step)});
    });
    const auto rest = [&](const Cell& next, const Expr& limit) -> Stmt {
      return While{*next < limit, seq({move(*next, to), next.set(*next + 1)})};
    };
    return left.start(begin, {right.start(middle, {While{*left < middle && *right < end, take},
                                                   rest(left, middle), rest(right, end)})});
  });
}

Stmt Ranking::move(const Expr& from, const Expr& to) const {
  return seq({Store{keys_, {1 - *side_, to}, keys_({*side_, from})},
              Store{positions_, {1 - *side_, to}, positions_({*side_, from})}});
}

}  // namespace tw
