// Operators that find positions by the values there.
#include <array>

#include "ops/ranking.h"

namespace tw {
namespace {

constexpr int64_t kLanes = Ranking::kLanes;
/// Lines take different branches, so on a GPU they do not share a block.
constexpr int64_t kThreads = 1;

/// Sets `bar` to a key that at least `k` elements of a line reach, and seldom many more. It deals them into
/// about twice as many groups, and bisects for a key that `k` of the groups' peaks reach.
Stmt find_bar(const Cell& bar, const Expr& length, const Expr& k, Ranking::OfPosition key) {
  using enum BinaryOp;
  const DataType type = (*bar).dtype();
  const Expr vectors = k / (kLanes / 2) + 1;
  const Buffer peaks = BufferInfo{"peaks", type, {vectors, kLanes}};
  const auto each_peak = [&](FunctionRef<Expr(const Index&)> value) {
    return repeat(vectors, [&](const Expr& n) {
      return vectorized(kLanes,
                        [&](const Expr& lane) -> Stmt { return Store{peaks, {n, lane}, value({n, lane})}; });
    });
  };
  const auto fold_peaks = [&](const Cell& cell, BinaryOp combiner, FunctionRef<Expr(const Expr&)> term) {
    return repeat(vectors, [&](const Expr& n) {
      return cell.fold(combiner, kLanes, [&](const Expr& lane) { return term(peaks({n, lane})); });
    });
  };
  const auto deal = [&](const Expr& round) {
    return each_peak(
        [&](const Index& i) { return max(peaks(i), key((round * vectors + i[0]) * kLanes + i[1])); });
  };

  const Cell high("high", type);
  const Cell reached("reached", type);
  const Expr halfway = binary(Or, *bar, *high) - binary(Shr, binary(Xor, *bar, *high), 1);
  const Stmt bisect = let(halfway, [&](const Expr& trial) {
    const Expr spare = cast(kIndex, *reached) - k;
    return reached.start(0,
                         {fold_peaks(reached, Add, [&](const Expr& peak) { return peak >= trial; }),
                          bar.set(select(spare >= 0, trial, *bar)),
                          high.set(select(spare < 0, trial - 1, select(spare <= k / 8 + 1, trial, *high)))});
  });
  const auto lowest = [&](const Index& = {}) { return identity_of(Max, type); };
  const auto itself = [](const Expr& peak) { return peak; };
  return Allocate{{peaks},
                  high.start(lowest(), {each_peak(lowest), repeat(length / (vectors * kLanes), deal),
                                        bar.set(identity_of(Min, type)), fold_peaks(bar, Min, itself),
                                        fold_peaks(high, Max, itself), While{*bar < *high, bisect}})};
}

/// The positions of the `k` largest or smallest elements along `axis`, in that order. Of equals the earlier
/// comes first, and NaN is the largest.
Tensor top_k(const Tensor& x, const Expr& k, int64_t axis, bool largest) {
  require_number(x);
  axis = normal_axis(axis, x.rank());
  require(k >= 0 && k <= x.dim(axis), "cannot take {} elements from axis {} of {}", k, axis, x.shape());
  return program(with(x.shape(), axis, k), kInt64, "top_k", [&](const Tensor& positions) {
    return for_each_task(with(x.shape(), axis, min(k, 1)), kThreads, [&](const Index& line) {
      const auto key = [&](const Expr& position) {
        const Expr rising = sort_key(x(with(line, axis, position)));
        return largest ? rising : call(Intrinsic::Not, {rising});
      };
      const DataType type = key(0).dtype();
      const Ranking ranking(x.dim(axis), type);
      const Cell bar("bar", type);
      const auto admits = [&](const Expr& position) {
        return key(position) > *bar || (key(position) == *bar && ranking.count() < k);
      };
      const Stmt write =
          repeat(k, [&](const Expr& n) -> Stmt { return Store{positions, with(line, axis, n), ranking[n]}; });
      return bar.start(0, {find_bar(bar, x.dim(axis), k, key), ranking.run(key, admits, write)});
    });
  });
}

/// The positions of the first `count` true elements of a list, and then zeros if it has fewer.
Tensor true_positions(const Tensor& mask, const Expr& count) {
  require(mask.rank() == 1 && mask.dtype().is_bool(), "needs a list of bools, got {}{}", mask.dtype(),
          mask.shape());
  return program({count}, kInt64, "true_positions", [&](const Tensor& positions) {
    const Cell found("found", kIndex);
    const auto append = [&](const Expr& i) {
      return seq({Store{positions, {*found}, cast(kInt64, i)}, found.set(*found + 1)});
    };
    const auto visit = [&](const Expr& i) -> Stmt {
      return If{logical_and(mask(i), *found < count), append(i)};
    };
    return found.start(0, {repeat(mask.dim(0), visit), While{*found < count, append(0)}});
  });
}

/// The boxes of one class that suppression has kept so far.
class Winners {
 public:
  /// The two lower coordinates, the two higher ones, and the area.
  using Box = std::array<Expr, 5>;

  Winners(const Expr& limit, DataType type) : boxes_(BufferInfo{"winners", type, {5, limit + kAtOnce}}) {}

  Expr count() const { return *count_; }
  Stmt start(const Stmt& body) const { return Allocate{{boxes_}, count_.start(0, {body})}; }

  /// Unless `box` overlaps one of them by more than `threshold`, runs `on_win` and adds it.
  Stmt challenge(const Box& box, const Expr& threshold, const Stmt& on_win) const {
    std::vector<Stmt> steps;
    for (size_t n = 0; n < box.size(); ++n) steps.emplace_back(Store{boxes_, {n, *count_}, box[n]});
    const Cell first("first", kIndex);
    const Cell beaten("beaten", kInt32);
    const auto beats = [&](const Expr& lane) {
      const auto own = [&](int64_t n) { return boxes_({n, *count_}); };
      const auto other = [&](int64_t n) { return boxes_({n, *first + lane}); };
      const auto side = [&](int64_t n) {
        return max(min(own(n + 2), other(n + 2)) - max(own(n), other(n)), 0);
      };
      const Expr shared = side(0) * side(1);
      return *first + lane < *count_ && shared / (own(4) + other(4) - shared) > threshold;
    };
    const Stmt compare = seq({beaten.fold(BinaryOp::Or, kAtOnce, beats), first.set(*first + kAtOnce)});
    steps.push_back(beaten.start(0, {first.start(0, {While{*beaten == 0 && *first < *count_, compare}}),
                                     If{*beaten == 0, seq({on_win, count_.set(*count_ + 1)})}}));
    return seq(std::move(steps));
  }

 private:
  /// So few lanes stay scalar on a DSP, whose vectors would round an overlap differently.
  static constexpr int64_t kAtOnce = 4;

  Buffer boxes_;
  Cell count_{"kept", kIndex};
};

/// Greedy suppression. `boxes` is (batch, n, 4): two opposite corners, or if `centred`, the centre and the
/// sizes. `scores` is (batch, classes, n). For each class, it gives the positions of up to `limit` boxes, the
/// best first, and then -1. A box is kept if its score is above `floor`, and its intersection over union with
/// each better one that is kept is at most `threshold`.
Tensor distinct_boxes(const Tensor& boxes, const Tensor& scores, const Tensor& threshold,
                      const std::optional<Tensor>& floor, const Expr& limit, bool centred) {
  require_float(boxes);
  require_number(scores);
  require_same_dtype(boxes, threshold);
  if (floor) require_same_dtype(scores, *floor);
  require(scores.rank() == 3 && threshold.rank() == 0 && (!floor || floor->rank() == 0),
          "needs scores with three axes, and thresholds that are scalars");
  require_shape(boxes, {scores.dim(0), scores.dim(2), 4}, "the boxes");
  require(limit >= 0, "the limit cannot be negative, got {}", limit);

  const auto box_at = [&](const Expr& image, const Expr& position) {
    Winners::Box box;
    for (size_t d = 0; d < 2; ++d) {
      const Expr a = boxes(image, position, d);
      const Expr b = boxes(image, position, d + 2);
      const auto [one, other] = centred ? std::pair(a - b * 0.5, a + b * 0.5) : std::pair(a, b);
      box[d] = min(one, other);
      box[d + 2] = max(one, other);
    }
    box[4] = (box[2] - box[0]) * (box[3] - box[1]);
    return box;
  };
  return program(with_last(scores.shape(), limit), kInt64, "distinct_boxes", [&](const Tensor& kept) {
    return for_each_task(with_last(scores.shape(), 1), kThreads, [&](const Index& line) {
      const auto score = [&](const Expr& position) { return scores(with_last(line, position)); };
      const auto key = [&](const Expr& position) { return sort_key(score(position)); };
      const auto admits = [&](const Expr& position) {
        return floor ? score(position) > (*floor)() : make_bool(true);
      };
      const Ranking ranking(scores.dim(2), key(0).dtype());
      const Winners winners(limit, boxes.dtype());
      const Cell next("next", kIndex);
      const Stmt judge = winners.challenge(box_at(line[0], cast(kIndex, ranking[*next])), threshold(),
                                           Store{kept, with_last(line, winners.count()), ranking[*next]});
      const Stmt judge_all =
          While{*next < ranking.count() && winners.count() < limit, seq({judge, next.set(*next + 1)})};
      const auto clear = [&](const Expr& n) -> Stmt {
        return Store{kept, with_last(line, n), make_int(kInt64, -1)};
      };
      return seq({repeat(limit, clear), ranking.run(key, admits, winners.start(next.start(0, {judge_all})))});
    });
  });
}

}  // namespace

void add_selection(OperatorRegistry& registry) {
  registry.add("top_k", top_k, {"k", "axis", "largest"});
  registry.add("true_positions", true_positions, {"count"});
  registry.add("distinct_boxes", distinct_boxes, {"limit", "centred"});
}

}  // namespace tw
