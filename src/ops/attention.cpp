// A task takes a few vectors of queries through the keys, a block at a time, and keeps for each query the
// largest score so far, the total of the weights, and the weighted sum of the values. When the largest score
// grows, the other two fade by as much.
//
// The lanes lie across the queries. So keys are read where they are, an element at a time, and the softmax
// never combines lanes. An edge repeats the last row or key, and so needs no code of its own.
#include "ops/attention.h"

#include <cfloat>
#include <cmath>
#include <numeric>

#include "ops/attention_rows.h"
#include "support/integer.h"

namespace tw {
namespace {

Buffer scratch(const char* name, Shape shape, DataType dtype = kFloat32) {
  return BufferInfo{name, dtype, std::move(shape), Scope::Local};
}

class Task {
 public:
  Task(const Attention& attention, const AttentionTile& tile, const Expr& number)
      : a_(attention), tile_(tile), rows_(attention, height_, number) {}

  Stmt run(const Tensor& result) const {
    const Stmt blocks = let(rows_.keys_seen(), [&](const Expr& keys) {
      return loop("block", ceil_div(keys, tile_.block), LoopMode::Serial, [&](const Expr& block) {
        return let(min(keys - block * tile_.block, tile_.block), [&](const Expr& count) {
          return seq({each_row([&](const Expr& r) { return Store{fade_, {r}, peak_({r})}; }),
                      score(block * tile_.block, count), weigh(count),
                      add_values(block * tile_.block, count)});
        });
      });
    });
    return Allocate{{queries_, weights_, sums_, peak_, total_, fade_, last_key_},
                    seq({start(), blocks, finish(result)})};
  }

 private:
  Stmt each_lane(int64_t vectors, LoopBody body) const {
    return unrolled("vector", vectors, [&](const Expr& vector) {
      return loop("lane", tile_.lanes, LoopMode::Vectorized,
                  [&](const Expr& lane) { return body(vector * tile_.lanes + lane); });
    });
  }
  Stmt each_row(LoopBody body) const { return each_lane(tile_.vectors, body); }

  Stmt start() const {
    const Stmt clear = loop("d", a_.depth, LoopMode::Serial, [&](const Expr& d) {
      return each_row([&](const Expr& r) { return Store{queries_, {d, r}, real(0)}; });
    });
    const int64_t run = std::gcd(a_.depth, tile_.lanes);
    const auto copy = [&](const Expr& r, const Expr& outer, const Expr& inner) -> Stmt {
      return Store{queries_, {outer * run + inner, r}, a_.query(rows_.place(r, outer * run + inner))};
    };
    // The back end turns whole squares in registers, where their rows are evenly spaced.
    const Expr squares = a_.sharing == 1 ? rows_.filled() / tile_.lanes : Expr(0);
    const Stmt turn = loop("d", a_.depth / run, LoopMode::Serial, [&](const Expr& outer) {
      const Stmt whole = loop("square", squares, LoopMode::Serial, [&](const Expr& square) {
        return unrolled("d", run, [&](const Expr& inner) {
          return each_lane(1, [&](const Expr& r) { return copy(square * tile_.lanes + r, outer, inner); });
        });
      });
      return seq(
          {whole, loop("row", rows_.filled() - squares * tile_.lanes, LoopMode::Serial, [&](const Expr& r) {
             return unrolled(
                 "d", run, [&](const Expr& inner) { return copy(squares * tile_.lanes + r, outer, inner); });
           })});
    });
    const Stmt each = loop("row", height_, LoopMode::Serial, [&](const Expr& r) {
      return seq({Store{last_key_, {r}, cast(kInt32, rows_.last_key(r))},
                  each_lane(padded_width_ / tile_.lanes,
                            [&](const Expr& d) { return Store{sums_, {r, d}, real(0)}; })});
    });
    // With a finite peak, a block of masked scores gives weights of 0, and not NaN.
    return seq({If{rows_.filled() < height_, clear}, turn, each, each_row([&](const Expr& r) {
                  return seq({Store{peak_, {r}, real(-FLT_MAX)}, Store{total_, {r}, real(0)}});
                })});
  }

  Stmt score(const Expr& begin, const Expr& count) const {
    const Buffer dots = scratch("dots", {tile_.keys, height_});
    const auto each_dot = [&](FunctionRef<Stmt(const Expr&, const Expr&)> body) {
      return unrolled("key", tile_.keys,
                      [&](const Expr& k) { return each_row([&](const Expr& r) { return body(k, r); }); });
    };
    const bool is_masked = a_.reach || const_int(a_.keys).value_or(1) % tile_.keys != 0;
    return loop("keys", ceil_div(count, tile_.keys), LoopMode::Serial, [&](const Expr& group) -> Stmt {
      const auto at = [&](const Expr& k) { return group * tile_.keys + k; };
      const auto key = [&](const Expr& k) {
        return is_masked ? min(begin + at(k), a_.keys - 1) : begin + at(k);
      };
      const Stmt multiply = loop("d", a_.depth, LoopMode::Serial, [&](const Expr& d) {
        return each_dot([&](const Expr& k, const Expr& r) {
          return Store{
              dots, {k, r}, dots({k, r}) + a_.key(joined({rows_.batch(), {key(k), d}})) * queries_({d, r})};
        });
      });
      const Stmt keep = each_dot([&](const Expr& k, const Expr& r) {
        Expr score = a_.score(dots({k, r}), rows_.place(r, key(k)));
        if (is_masked) score = select(cast(kInt32, begin + at(k)) <= last_key_({r}), score, real(-INFINITY));
        const Expr kept = weights_({at(k), r});
        // A NaN need not reach the peak, since it reaches the total.
        return seq({Store{weights_, {at(k), r}, score},
                    Store{peak_, {r}, select(kept > peak_({r}), kept, peak_({r}))}});
      });
      const Stmt clear = each_dot([&](const Expr& k, const Expr& r) { return Store{dots, {k, r}, real(0)}; });
      return Allocate{{dots},
                      seq({tile_.line > 0 ? prefetch(begin + at(0)) : Stmt(), clear, multiply, keep})};
    });
  }

  /// Asks for the values of a tile of keys, and for the keys of a later one.
  Stmt prefetch(const Expr& first) const {
    return loop("key", tile_.keys, LoopMode::Serial, [&](const Expr& k) {
      std::vector<Stmt> hints;
      const auto fetch = [&](const Attention::Element& operand, const Expr& key, int64_t channels) {
        for (int64_t d = 0; d < channels; d += tile_.line) {
          const Expr element = operand(joined({rows_.batch(), {key, d}}));
          hints.emplace_back(Prefetch{element.as<Load>()->buffer, element.as<Load>()->indices});
        }
      };
      fetch(a_.key, first + k + 2 * tile_.keys, a_.depth);
      fetch(a_.value, first + k, a_.width);
      return seq(hints);
    });
  }

  /// `fade_` comes with the peak before this block.
  Stmt weigh(const Expr& count) const {
    const auto weight = [&](const Expr& score, const Expr& r) {
      return call(Intrinsic::Exp, {score - peak_({r})});
    };
    const Stmt fade = each_row([&](const Expr& r) {
      return seq({Store{fade_, {r}, weight(fade_({r}), r)}, Store{total_, {r}, total_({r}) * fade_({r})}});
    });
    return seq({fade, loop("key", count, LoopMode::Serial, [&](const Expr& k) {
                  return each_row([&](const Expr& r) {
                    return seq({Store{weights_, {k, r}, weight(weights_({k, r}), r)},
                                Store{total_, {r}, total_({r}) + weights_({k, r})}});
                  });
                })});
  }

  Stmt add_values(const Expr& begin, const Expr& count) const {
    const int64_t span = tile_.value_vectors * tile_.lanes;
    const Buffer held = scratch("held", {tile_.value_rows, span});
    const auto each_sum = [&](FunctionRef<Stmt(const Expr&, const Expr&)> body) {
      return unrolled("row", tile_.value_rows, [&](const Expr& r) {
        return each_lane(tile_.value_vectors, [&](const Expr& d) { return body(r, d); });
      });
    };
    return loop("channels", padded_width_ / span, LoopMode::Serial, [&](const Expr& panel) {
      return loop("rows", ceil_div(rows_.filled(), tile_.value_rows), LoopMode::Serial,
                  [&](const Expr& band) -> Stmt {
                    const auto home = [&](const Expr& r, const Expr& d) {
                      return Index{band * tile_.value_rows + r, panel * span + d};
                    };
                    const Stmt fetch = each_sum([&](const Expr& r, const Expr& d) {
                      return Store{held, {r, d}, sums_(home(r, d)) * fade_({home(r, d)[0]})};
                    });
                    const Stmt multiply = loop("key", count, LoopMode::Serial, [&](const Expr& k) {
                      return each_sum([&](const Expr& r, const Expr& d) {
                        const Index at = home(r, d);
                        const Expr value = if_then_else(
                            at[1] < a_.width, a_.value(joined({rows_.batch(), {begin + k, at[1]}})), real(0));
                        return Store{held, {r, d}, held({r, d}) + weights_({k, at[0]}) * value};
                      });
                    });
                    const Stmt keep = each_sum(
                        [&](const Expr& r, const Expr& d) { return Store{sums_, home(r, d), held({r, d})}; });
                    return Allocate{{held}, seq({fetch, multiply, keep})};
                  });
    });
  }

  Stmt finish(const Tensor& result) const {
    return loop("row", rows_.filled(), LoopMode::Serial, [&](const Expr& r) {
      return each_lane(ceil_div(a_.width, tile_.lanes), [&](const Expr& d) {
        return If{d < a_.width,
                  Store{result, rows_.place_in_result(r, d), rows_.mean(r, sums_({r, d}), total_({r}))}};
      });
    });
  }

  const Attention& a_;
  const AttentionTile& tile_;
  const int64_t height_ = tile_.vectors * tile_.lanes;
  const int64_t padded_width_ = round_up(a_.width, tile_.value_vectors* tile_.lanes);
  const AttentionRows rows_;
  const Buffer queries_ = scratch("queries", {a_.depth, height_});
  const Buffer weights_ = scratch("weights", {tile_.block, height_});
  const Buffer sums_ = scratch("sums", {height_, padded_width_});
  const Buffer peak_ = scratch("peak", {height_});
  const Buffer total_ = scratch("total", {height_});
  const Buffer fade_ = scratch("fade", {height_});
  const Buffer last_key_ = scratch("last_key", {height_}, kInt32);
};

}  // namespace

Tensor online_attention(const Attention& attention, const AttentionTile& tile) {
  const LoopMode mode = tile.is_threaded ? LoopMode::Parallel : LoopMode::Serial;
  return attention_program(
      attention, kFloat32, tile.vectors * tile.lanes, mode,
      [&](const Expr& task, const Tensor& result) { return Task(attention, tile, task).run(result); });
}

}  // namespace tw
