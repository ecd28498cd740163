// A warp takes 16 queries through the keys, a block of them at a time:
//
//   for task:                                  blocks
//     for warp:
//       for step:                              a pipeline
//         the keys and the values, into swizzled shared memory
//         scores = queries keys'; the peak of each row, by shuffles; weights = exp(scores - peak)
//         sums = sums * fade + weights values
//
// The scores, the weights and the sums are fragments, and so never leave their threads' registers.
#include <cfloat>
#include <cmath>

#include "autoschedule/gpu/intrinsics.h"
#include "ir/view.h"
#include "lower/gpu/instructions.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "ops/attention_rows.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kSide = 16;  ///< Of the tiles that the instructions take.
constexpr int64_t kPiece = 8;  ///< Elements, in one copy.
constexpr int64_t kQuad = 4;   ///< The threads that share a row of fragments.

struct Window {
  Buffer buffer;
  Index start;
};

Stmt use(const TensorIntrinsic& intrinsic, const std::vector<Window>& windows) {
  Tensorized result{intrinsic.name, lower_blocks(intrinsic.description.body),
                    intrinsic.update ? intrinsic.update : intrinsic.whole};
  for (size_t n = 0; n < windows.size(); ++n) {
    const auto& [buffer, start] = windows[n];
    result.description =
        bind_view(result.description, intrinsic.description.buffers[n], buffer, start, {0, 1});
    result.implementation = bind_view(result.implementation, intrinsic.views[n], buffer, start, {0, 1});
  }
  return result;
}

Buffer fragments(const char* name, int64_t columns, DataType dtype = kFloat32) {
  return BufferInfo{name, dtype, {kSide, columns}, kFragments};
}

/// A thread's place in a row of fragments.
struct Seat {
  Expr row;
  Expr column;  ///< The first of its own.

  Index own() const { return {row, column}; }
  Stmt each_column(const Buffer& matrix, LoopBody body, LoopMode mode = LoopMode::Unrolled) const {
    return unrolled("across", *const_int(matrix->shape[1]) / 8, [&](const Expr& across) {
      return loop("pair", 2, mode, [&](const Expr& pair) { return body(across * 8 + column + pair); });
    });
  }
  Stmt clear(const Buffer& matrix) const {
    return each_column(matrix, [&](const Expr& j) { return Store{matrix, {row, j}, real(0)}; });
  }
};

Stmt each_seat(FunctionRef<Stmt(const Seat&)> body) {
  return loop("lane", kWarpThreads, LoopMode::ThreadX, [&](const Expr& lane) {
    return unrolled("down", 2,
                    [&](const Expr& down) { return body({down * 8 + lane / kQuad, lane % kQuad * 2}); });
  });
}

/// Gives each of the four threads of a row what all their values of `parts` come to.
Stmt combine_in_rows(BinaryOp op, const Buffer& parts, const Buffer& whole) {
  const Stmt meaning = each_seat([&](const Seat& seat) {
    const auto part = [&](int64_t n) { return parts({seat.row, 2 * n}); };
    return Store{whole, seat.own(), binary(op, binary(op, part(0), part(1)), binary(op, part(2), part(3)))};
  });
  const Stmt shuffles = each_seat([&](const Seat& seat) {
    const auto step = [&](const Buffer& from, int64_t distance) {
      const Expr other = instruction_value(Instruction::Shuffle, kFloat32, {from(seat.own()), distance});
      return Store{whole, seat.own(), binary(op, from(seat.own()), other)};
    };
    return seq({step(parts, 1), step(whole, 2)});
  });
  return Tensorized{"combine_in_rows", meaning, shuffles};
}

class Task {
 public:
  Task(const Attention& attention, const TensorCoreAttention& tile, const Expr& number)
      : a_(attention), tile_(tile), rows_(attention, tile.warps * kSide, number) {}

  Stmt run(const Tensor& result) const {
    return loop("warp", tile_.warps, LoopMode::ThreadY, [&](const Expr& warp) -> Stmt {
      const Var step("step");
      const Expr begin = step * tile_.keys;
      const Stmt turn = Allocate{
          {keys_, values_},
          seq({fetch(keys_, a_.key, begin, a_.depth), fetch(values_, a_.value, begin, a_.width),
               with_pragmas({{"pragma_one_step", {make_bool(true)}}}, attend(warp * kSide, begin))})};
      const Annotations pipeline = {{"software_pipeline_stage", {0, 0, tile_.lead}, true},
                                    {"software_pipeline_async_stages", {0}, true}};
      return Allocate{
          {queries_, sums_, peak_, total_, combined_},
          seq({start(warp * kSide),
               For{step, ceil_div(rows_.keys_seen(), tile_.keys), LoopMode::Serial, turn, pipeline},
               combine_in_rows(BinaryOp::Add, total_, combined_), finish(warp * kSide, result)})};
    });
  }

 private:
  /// Past the last row, that one is repeated.
  Index place(const Expr& row, const Expr& last) const {
    return rows_.place(min(row, rows_.filled() - 1), last);
  }

  Stmt start(const Expr& first) const {
    return each_seat([&](const Seat& seat) {
      const auto fetch_query = [&](const Expr& d) {
        return Store{
            queries_, {seat.row, d}, if_then_else(d < a_.depth, a_.query(place(first + seat.row, d)), zero_)};
      };
      // With a finite peak, a block of masked scores gives weights of 0, and not NaN.
      return seq({seat.each_column(queries_, fetch_query, LoopMode::Vectorized), seat.clear(sums_),
                  Store{peak_, seat.own(), real(-FLT_MAX)}, Store{total_, seat.own(), real(0)}});
    });
  }

  Stmt fetch(const Buffer& tile, const Attention::Element& operand, const Expr& begin,
             int64_t channels) const {
    const int64_t pieces = *const_int(tile->shape[1]) / kPiece;
    const Var key("key");
    const Var d("d");
    const Expr value = operand(joined({rows_.batch(), {begin + key, d}}));
    const Stmt store =
        Store{tile, {key, d}, if_then_else(begin + key < a_.keys && d < channels, value, zero_)};
    return unrolled("round", tile_.keys * pieces / (tile_.warps * kWarpThreads), [&](const Expr& round) {
      return loop("warp", tile_.warps, LoopMode::ThreadY, [&](const Expr& warp) {
        return loop("lane", kWarpThreads, LoopMode::ThreadX, [&](const Expr& lane) {
          const Expr number = (round * tile_.warps + warp) * kWarpThreads + lane;
          return loop("element", kPiece, LoopMode::Vectorized, [&](const Expr& element) {
            return Block{.name = tile->name,
                         .axes = {{key, tile_.keys, AxisKind::Spatial, number / pieces},
                                  {d, tile->shape[1], AxisKind::Spatial, number % pieces * kPiece + element}},
                         .body = store};
          });
        });
      });
    });
  }

  /// `right` has its columns first, unless it is transposed.
  Stmt multiply(const Buffer& left, const Buffer& right, bool is_transposed, const Buffer& sums) const {
    return unrolled("k", *const_int(left->shape[1]) / kSide, [&](const Expr& k) {
      return unrolled("j", *const_int(sums->shape[1]) / kSide, [&](const Expr& j) -> Stmt {
        const Buffer square = fragments("square", kSide, tile_.dtype);
        const Index from = is_transposed ? Index{k * kSide, j * kSide} : Index{j * kSide, k * kSide};
        const Stmt products = unrolled("half", 2, [&](const Expr& half) {
          return use(mma_intrinsic(tile_.dtype),
                     {{left, {0, k * kSide}}, {square, {half * 8, 0}}, {sums, {0, j * kSide + half * 8}}});
        });
        return Allocate{
            {square},
            seq({use(ldmatrix_intrinsic(tile_.dtype, is_transposed), {{right, from}, {square, {0, 0}}}),
                 products})};
      });
    });
  }

  Stmt attend(const Expr& first, const Expr& begin) const {
    const Buffer scores = fragments("scores", tile_.keys);
    const Buffer weights = fragments("weights", tile_.keys, tile_.dtype);
    const Buffer own_peak = fragments("own_peak", 2 * kQuad);
    const Stmt score = each_seat([&](const Seat& seat) {
      const Expr best = own_peak(seat.own());
      return seq(
          {Store{own_peak, seat.own(), peak_(seat.own())}, seat.each_column(scores, [&](const Expr& k) {
             const Expr kept = scores({seat.row, k});
             const Expr value = a_.score(kept, place(first + seat.row, min(begin + k, a_.keys - 1)));
             // A NaN need not reach the peak, since it reaches the total.
             return seq({Store{scores,
                               {seat.row, k},
                               select(begin + k <= rows_.last_key(first + seat.row), value, real(-INFINITY))},
                         Store{own_peak, seat.own(), select(kept > best, kept, best)}});
           })});
    });
    const Stmt weigh = each_seat([&](const Seat& seat) {
      const auto weight = [&](const Expr& value) {
        return call(Intrinsic::Exp, {value - combined_(seat.own())});
      };
      const Expr total = total_(seat.own());
      const Stmt fade = let(weight(peak_(seat.own())), [&](const Expr& factor) {
        return seq({Store{total_, seat.own(), total * factor}, seat.each_column(sums_, [&](const Expr& d) {
                      return Store{sums_, {seat.row, d}, sums_({seat.row, d}) * factor};
                    })});
      });
      return seq({fade, Store{peak_, seat.own(), combined_(seat.own())},
                  seat.each_column(scores, [&](const Expr& k) {
                    return let(weight(scores({seat.row, k})), [&](const Expr& value) {
                      return seq({Store{weights, {seat.row, k}, cast(tile_.dtype, value)},
                                  Store{total_, seat.own(), total + value}});
                    });
                  })});
    });
    return Allocate{{scores, weights, own_peak},
                    seq({each_seat([&](const Seat& seat) { return seat.clear(scores); }),
                         multiply(queries_, keys_, false, scores), score,
                         combine_in_rows(BinaryOp::Max, own_peak, combined_), weigh,
                         multiply(weights, values_, true, sums_)})};
  }

  Stmt finish(const Expr& first, const Tensor& result) const {
    return each_seat([&](const Seat& seat) {
      const auto write = [&](const Expr& d) {
        const Expr mean = rows_.mean(first + seat.row, sums_({seat.row, d}), combined_(seat.own()));
        return If{first + seat.row < rows_.filled() && d < a_.width,
                  Store{result, rows_.place_in_result(first + seat.row, d), cast(tile_.dtype, mean)}};
      };
      return seat.each_column(sums_, write, LoopMode::Vectorized);
    });
  }

  const Attention& a_;
  const TensorCoreAttention& tile_;
  const AttentionRows rows_;
  const Expr zero_ = make_int(tile_.dtype, 0);
  const Buffer queries_ = fragments("queries", round_up(a_.depth, kSide), tile_.dtype);
  const Buffer sums_ = fragments("sums", round_up(a_.width, kSide));
  const Buffer keys_ = BufferInfo{"keys", tile_.dtype, {tile_.keys, queries_->shape[1]}, kSwizzled};
  const Buffer values_ = BufferInfo{"values", tile_.dtype, {tile_.keys, sums_->shape[1]}, kSwizzled};
  // One value for each thread of a row.
  const Buffer peak_ = fragments("peak", 2 * kQuad);
  const Buffer total_ = fragments("total", 2 * kQuad);
  const Buffer combined_ = fragments("combined", 2 * kQuad);
};

}  // namespace

Tensor tensor_core_attention(const Attention& attention, const TensorCoreAttention& tile) {
  return attention_program(
      attention, tile.dtype, tile.warps * kSide, LoopMode::BlockX,
      [&](const Expr& task, const Tensor& result) { return Task(attention, tile, task).run(result); });
}

}  // namespace tw
