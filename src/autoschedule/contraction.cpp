// Matrix products and convolutions, all as one product of matrices:
//
//   for chunk, panel, band:               shared among threads
//     for k...:                           the whole reduction
//       for row, vector, lane:            registers
//         C[band, row, panel, vector, lane] += A[band, row, k...] * B[panel, k..., vector, lane]
//
// The columns are the axis along which the result is contiguous, and B is the operand that has it. The rows
// are all the axes that only A has, fused: for a convolution, the pixels of every image. A panel of B stays
// in the second cache while the bands of a chunk of A pass by it. One that is too deep for that is taken in
// parts, each of which all the bands pass.
#include <algorithm>

#include "arith/layout.h"
#include "autoschedule/register_tile.h"
#include "autoschedule/rules.h"
#include "autoschedule/tile.h"
#include "ir/byte_dot.h"
#include "ir/equality.h"
#include "ir/short_dot.h"
#include "ir/visit.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Copying a panel of B at run time pays once this many rows use it.
constexpr int64_t kRowsToRepayPacking = 8;
/// An innermost loop of the reduction this short is unrolled.
constexpr int64_t kShortDepth = 4;
/// A product of matrices of bytes takes words in pairs. This many make up for one that is left over.
constexpr int64_t kWordsToRepayTail = 16;
/// With this many rows, the wait for the first fetch of small weights is lost in the work.
constexpr int64_t kRowsToRepayFetching = 512;
/// A panel is fetched again for each chunk, which the fewest bands must pay for. The most keep a thread on
/// rows of its own from one kernel to the next.
constexpr int64_t kFewestBands = 32;
constexpr int64_t kMostBands = 64;
/// The next panel is fetched at the pace of a full chunk, so one of an unknown height is kept short.
constexpr int64_t kUnknownRowsInChunk = 128;
/// Where a chunk is one task, it may be as short as this, for the threads to have so many.
constexpr int64_t kBandsInTask = 4;
constexpr int64_t kEnoughTasks = 12;
constexpr int64_t kShortSum = 128;
/// As many streams as the processor fetches ahead by itself.
constexpr int64_t kWrittenRows = 16;
/// So few rows of B are as well read where they lie. They then take up those streams.
constexpr int64_t kStreamedRows = 32;

class Contraction {
 public:
  Contraction(Kernel& kernel, const BlockName& block)
      : kernel_(kernel), block_(block), epilogue_(prepare_epilogue(kernel, block)), nest_(kernel, block) {}

  std::vector<BlockName> schedule() {
    if (!find_columns()) return {};
    std::vector<Var> rows = find_rows();
    if (!prepare_operands(nest_.size(rows))) return {};

    Tile tile;
    tile.tasks = without(nest_.spatial_loops(), joined({rows, {columns_}}));
    if (rows.empty()) std::tie(columns_, rows.emplace_back()) = nest_.split(columns_, 1);
    const std::vector<Var> outer_rows = take_unfusable(rows);
    const Var row = nest_.fuse(rows);
    tile.reduce = nest_.split_at_seams(nest_.reduce_loops());
    const Touch a = touch_moved_by(row, tile.reduce);
    tile.reduce = nest_.by_stride(tile.reduce, a);

    const int64_t width = kernel_.lanes_for(block_);
    const int64_t lanes = lanes_for_extent(nest_.extent(columns_), width);
    const Expr row_stride = a.stride(row);
    const auto [product, group] = choose_product(row, tile.reduce.back(), a);
    const bool has_short_group = const_int(nest_.extent(tile.reduce.back())).value_or(0) % group != 0;
    if (group > 1) {
      const auto [groups, in_group] = nest_.split(tile.reduce.back(), group);
      tile.reduce.back() = groups;
      tile.reduce.push_back(in_group);
    }
    const ProductShape shape = choose_width(
        {.rows = nest_.size(row),
         .columns = nest_.size(columns_),
         .depth = nest_.size(tile.reduce),
         .lanes = lanes,
         .vector_bytes = kernel_.target->vector_bits / 8 * lanes / width,
         .row_stride = row_stride ? const_int(row_stride * a.buffer->dtype.bytes()) : std::nullopt,
         .has_known_rows = const_int(nest_.extent(row)).has_value(),
         .has_known_columns = const_int(nest_.extent(columns_)).has_value(),
         .product = product,
         .column_stride = stride_of_b_in_place()},
        *kernel_.target, kernel_.choices);
    const RegisterTile size = choose_register_tile(shape, *kernel_.target, kernel_.choices);
    const auto [vectors, lane] = nest_.split(columns_, shape.lanes);
    const auto [panel, vector] = nest_.split(vectors, size.vectors);
    const auto [band, in_band] = nest_.split(row, size.rows);
    const bool is_streamed = !packing_ && outer_rows.empty();
    if (is_streamed && group == 1) split_depth(tile, shape, size);
    const int64_t bands = kernel_.choices.choose("bands", bands_per_chunk(shape, size, a.buffer, tile),
                                                 doublings(1, nest_.size(band)), Saves::Waiting);
    std::vector<Var> under_panel = joined({outer_rows, {band}});
    if (outer_rows.empty()) {
      const auto [chunk, in_chunk] = nest_.split_into_chunks(band, bands);
      tile.tasks.insert(tile.tasks.end() - (writes_planes(tile) ? 1 : 0), chunk);
      under_panel[0] = in_chunk;
    }
    tile.tasks.push_back(panel);
    std::ranges::copy(under_panel, std::back_inserter(packing_              ? tile.steps
                                                      : tile.passes.empty() ? tile.tasks
                                                                            : tile.passes));
    tile.unrolled = {in_band, vector};
    tile.lane = lane;

    nest_.order_innermost(tile.all());
    if (group > 1) nest_.order_innermost({tile.reduce.back()});  // For the layout of B alone.
    pack_constants(kernel_, nest_, block_);
    const auto packed = packing_ ? nest_.walking_order(b_.as<Load>()->indices) : std::nullopt;
    const Var tasks = commit_tile(kernel_, nest_, block_, epilogue_, tile);
    const bool is_short = const_int(nest_.extent(tile.reduce.back())).value_or(INT64_MAX) <= kShortDepth;
    // Unrolled taps share their loads, for which a tile that fills 16 registers has no room.
    const bool has_room = kernel_.target->vector_registers > 16 || shape.depth <= kShortDepth;
    if (group > 1 || (is_short && kernel_.choices.whether("unroll_taps", has_room)))
      kernel_.sch.unroll(tile.reduce.back());
    if (has_short_group)
      kernel_.sch.annotate(tile.reduce[tile.reduce.size() - 2], {"pragma_loop_partition_hint", {1}});
    if (is_streamed) prefetch_next_panel(tile, tasks, bands, shape);
    if (!packing_) return {block_, epilogue_};

    kernel_.sch.compute_at(*packing_, tasks);
    const Buffer copy = kernel_.result_of(*packing_);
    if (packed && is_injective(*packed, copy->shape)) kernel_.set_layout(copy, *packed);
    schedule_map(kernel_, *packing_, tasks);
    return {block_, epilogue_, *packing_};
  }

 private:
  /// Picks the columns and, with them, which operand is which. The columns of a grouped convolution are those
  /// of one group.
  bool find_columns() {
    const Block block = kernel_.sch.get(block_);
    const std::vector<Expr> operands = operands_of(block);
    const Touch result = nest_.touches().back();
    for (const BlockAxis& axis : block.axes) {
      const Var loop = Var::from(axis.value);
      if (axis.kind == AxisKind::Reduce || is_const(axis.extent, 1) || !contains(nest_.loops(), loop))
        continue;
      const auto at = [&](int64_t step) { return substitute(result.position, {{loop, step}}); };
      if (!is_const(simplify(at(1) - at(0)), 1)) continue;
      const size_t which = sharing(operands[0], axis) >= sharing(operands[1], axis) ? 0 : 1;
      const int64_t group = sharing(operands[which], axis);
      if (group == 1) return false;
      a_ = operands[which];
      b_ = operands[1 - which];
      columns_ = group == estimate(axis.extent) ? loop : nest_.split(loop, group).second;
      return true;
    }
    return false;
  }

  /// The loops along which B stays the same. With the lanes along pixels, those are the channels of one
  /// group.
  std::vector<Var> find_rows() {
    std::vector<Var> rows;
    const Block block = kernel_.sch.get(block_);
    for (const Var& loop : without(nest_.spatial_loops(), {columns_})) {
      const auto axis =
          std::ranges::find_if(block.axes, [&](const BlockAxis& a) { return a.value.same_as(loop); });
      if (nest_.size(loop) == 1 || !is_moved_by(b_, loop)) {
        rows.push_back(loop);
      } else if (axis != block.axes.end() && sharing(b_, *axis) > 1) {
        rows.push_back(nest_.split(loop, sharing(b_, *axis)).second);
      }
    }
    return rows;
  }

  /// Also says how many steps of `step`, the innermost loop of the reduction, one instruction takes. The back
  /// end finds Arm's instructions for bytes in a tile whose steps come in such groups, in A and in B alike.
  std::pair<Product, int64_t> choose_product(const Var& row, const Var& step, const Touch& a) const {
    const Target& target = *kernel_.target;
    const Expr term = as_computation(kernel_.sch.get(block_))->term;
    if (!target.is_arm()) {
      if (target.is_x86() && as_short_dot(term)) return {Product::ShortPairs, 1};
      const auto dot = as_byte_dot(term);
      if (!dot || !target.is_x86() || target.has("avx512vnni") || target.has("avxvnni"))
        return {Product::Plain, 1};
      return {dot->saturates ? Product::BytePairs : Product::ByteHalves, 1};
    }
    const bool has_words = as_byte_dot(term).has_value();
    const auto bytes = as_byte_product(term);
    if (!has_words && !bytes) {
      const bool is_as_stored =
          a_.dtype().bits == target.working_bits(term.dtype()) && a_.dtype() == b_.dtype();
      return {is_as_stored ? Product::Plain : Product::Converted, 1};
    }
    if (!target.has("dotprod")) return {Product::Converted, 1};
    const bool is_packed = packing_ || kernel_.is_constant(b_.as<Load>()->buffer);
    const int64_t in_word = has_words ? 1 : 4;
    if (!is_packed || const_int(a.stride(step)) != 1 || nest_.size(step) < in_word)
      return {has_words ? Product::Plain : Product::Converted, 1};
    const int64_t depth = const_int(nest_.extent(step)).value_or(1);
    const bool has_pairs =
        nest_.size(row) > 1 && (depth % (2 * in_word) == 0 || depth >= kWordsToRepayTail * in_word);
    if (target.has("i8mm") && has_pairs) return {Product::ByteMatrices, 2 * in_word};
    const bool is_mixed = bytes && bytes->first.dtype() != bytes->second.dtype();
    return {is_mixed ? Product::Converted : Product::Plain, in_word};
  }

  /// Each row of a tile would have to divide by a symbolic size to find its place. So where there is one,
  /// only the rows that follow each other in A are fused. Removes the others, and returns them.
  std::vector<Var> take_unfusable(std::vector<Var>& rows) const {
    const std::vector<Touch> touches = nest_.touches();
    const auto follows = [&](const Var& outer, const Var& inner) {
      return std::ranges::all_of(touches, [&](const Touch& touch) {
        const Expr step = touch.stride(inner);
        return touch.is_write || (step && equal(touch.stride(outer), simplify(step * nest_.extent(inner))));
      });
    };
    Var inner;
    int64_t symbolic = 0;
    for (size_t n = rows.size(); n-- > 0;) {
      if (is_const(nest_.extent(rows[n]), 1)) continue;
      if (symbolic > 1 || (symbolic == 1 && !follows(rows[n], inner))) {
        std::vector<Var> outer(rows.begin(), rows.begin() + n + 1);
        rows = without(rows, outer);
        return outer;
      }
      inner = rows[n];
      symbolic += const_int(nest_.extent(inner)) ? 0 : 1;
    }
    return {};
  }

  bool is_moved_by(const Expr& load, const Var& loop) const {
    const std::vector<Var> axes = variables_in(nest_.digit(loop));
    return uses_any(load, {axes.begin(), axes.end()});
  }

  /// The access of A: the one that the rows move, or failing that, that the columns do not.
  Touch touch_moved_by(const Var& row, const std::vector<Var>& reduce) const {
    std::vector<Touch> touches = nest_.touches();
    const auto score = [&](const Touch& touch) {
      const bool is_summed =
          std::ranges::any_of(reduce, [&](const Var& loop) { return touch.moves_with(loop); });
      return std::tuple(!touch.is_write, touch.moves_with(row), !touch.moves_with(columns_), is_summed);
    };
    return *std::ranges::max_element(touches, {}, score);
  }

  /// The stage that computes an operand, unless that is a reduction or its epilogue, which have a rule of
  /// their own.
  std::optional<BlockName> loose_stage_of(const Buffer& operand) const {
    const auto stage = kernel_.producer_of(operand);
    if (!stage || kernel_.is_parameter(operand)) return std::nullopt;
    const std::vector<Buffer> sources = buffers_read(kernel_.sch.get(*stage));
    const auto feeds_it = [&](const BlockName& block) {
      const Buffer result = kernel_.result_of(block);
      return kernel_.is_reduction(block) && (result.same_as(operand) || contains(sources, result));
    };
    return std::ranges::any_of(kernel_.sch.blocks(), feeds_it) ? std::nullopt : stage;
  }

  /// A view is read in place. Any other stage stays, in the layout of its source.
  void settle_stage_of(const Expr& load) {
    const Buffer& buffer = load.as<Load>()->buffer;
    const auto stage = loose_stage_of(buffer);
    if (!stage) return;
    const Expr value = kernel_.sch.get(*stage).body.as<Store>()->value;
    std::vector<Expr> sources = loads_in(value);
    std::erase_if(sources, [](const Expr& source) { return source.as<Load>()->indices.empty(); });
    if (value.as<Load>()) {
      kernel_.sch.compute_inline(*stage);
    } else if (sources.size() == 1 && sources[0].as<Load>()->indices.size() == buffer->shape.size()) {
      kernel_.set_layout(buffer, kernel_.layout_of(sources[0].as<Load>()->buffer));
    }
  }

  /// Whether B has few rows, which are contiguous, and do not push each other out of the first cache.
  bool can_stream_b() const {
    const std::vector<Var> reduce = nest_.reduce_loops();
    const auto fits = [&](const Touch& touch, const Var& loop) {
      const int64_t bytes = const_int(touch.stride(loop)).value_or(0) * touch.buffer->dtype.bytes();
      return rows_that_share_cache(nest_.size(loop), bytes) == nest_.size(loop);
    };
    return nest_.size(reduce) <= kStreamedRows &&
           std::ranges::any_of(nest_.touches(), [&](const Touch& touch) {
             return touch.buffer.same_as(b_.as<Load>()->buffer) && is_const(touch.stride(columns_), 1) &&
                    std::ranges::all_of(reduce, [&](const Var& loop) { return fits(touch, loop); });
           });
  }

  /// From one column to the next, unless B is packed. A long one costs no more than a gather.
  std::optional<int64_t> stride_of_b_in_place() const {
    constexpr int64_t kLong = 4;
    const Buffer& b = b_.as<Load>()->buffer;
    if (packing_ || kernel_.is_constant(b)) return std::nullopt;
    for (const Touch& touch : nest_.touches()) {
      const Expr stride = touch.buffer.same_as(b) ? touch.stride(columns_) : Expr();
      if (stride) return std::clamp<int64_t>(estimate(stride), 1, kLong);
    }
    return 1;
  }

  /// Decides whether panels of B are copied at run time. False if B would then be read against its grain.
  bool prepare_operands(int64_t rows) {
    const Load& b = *b_.as<Load>();
    const bool is_plain = nest_.walking_order(b.indices).has_value();
    const bool is_shared = b.buffer.same_as(a_.as<Load>()->buffer);
    const auto stage = loose_stage_of(b.buffer);
    if (!is_shared) settle_stage_of(a_);
    if (kernel_.is_constant(b.buffer) && is_plain && !is_shared) return true;

    const bool is_movable = stage && kernel_.consumers_of(*stage).size() == 1;
    // What has to be computed is computed a panel at a time, however few rows use it.
    const bool is_computed = is_movable && !kernel_.sch.get(*stage).body.as<Store>()->value.as<Load>();
    const bool is_read_in_place = !stage && can_stream_b();
    if (is_plain && !is_shared &&
        (is_computed ||
         (rows >= kRowsToRepayPacking && kernel_.choices.whether("pack", !is_read_in_place)))) {
      packing_ = is_movable ? *stage : kernel_.sch.cache_read(block_, b.buffer, Scope::Global);
      return true;
    }
    settle_stage_of(b_);
    return rows >= kRowsToRepayPacking || prefers_spatial_lanes(kernel_, block_);
  }

  /// A panel shares the second cache with the next, which is being fetched, and with A.
  void split_depth(Tile& tile, const ProductShape& shape, const RegisterTile& size) {
    const int64_t bytes = shape.depth * size.vectors * shape.vector_bytes;
    const int64_t room = kernel_.target->l2_bytes;
    const auto outermost =
        std::ranges::find_if(tile.reduce, [&](const Var& loop) { return nest_.size(loop) > 1; });
    // The sums of one band and an edge would all lie at constant places, and compete for the registers.
    if (shape.rows < 2 * size.rows || bytes <= room / 8 || outermost == tile.reduce.end() ||
        !const_int(nest_.extent(*outermost)))
      return;
    const int64_t extent = nest_.size(*outermost);
    int64_t parts = bytes <= room / 3 ? 1 : std::min(ceil_div(bytes, room / 6), extent);
    parts =
        kernel_.choices.choose("parts", parts, doublings(1, std::min<int64_t>(extent, 32)), Saves::Waiting);
    if (parts == 1) return;
    int64_t length = ceil_div(extent, parts);
    for (int64_t even = length; extent % length != 0 && 2 * even > length; --even)
      length = extent % even == 0 ? even : length;
    std::tie(tile.passes.emplace_back(), *outermost) = nest_.split(*outermost, length);
  }

  /// Weights come from memory, and the first band of a panel would wait for them while the others leave the
  /// bus idle. So each step of each band asks for a little of the next panel, which after the last one is the
  /// next kernel's first.
  void prefetch_next_panel(const Tile& tile, const Var& tasks, int64_t bands, const ProductShape& shape) {
    const Buffer& b = b_.as<Load>()->buffer;
    const int64_t columns = nest_.size(tile.unrolled.back()) * nest_.size(tile.lane);
    const int64_t pace = ceil_div(columns, bands);
    const bool stays_in_cache =
        kernel_.strips.keep_weights ||
        (shape.has_known_rows && shape.rows >= kRowsToRepayFetching && has_small_b(shape));
    if (!kernel_.is_constant(b) || kernel_.layout_of(b).is_identity()) return;
    if (pace * b->dtype.bytes() > kernel_.target->cache_line_bytes) return;
    if (kernel_.sch.get(tile.reduce.back()).mode != LoopMode::Serial) return;
    if (!kernel_.choices.whether("prefetch", !stays_in_cache, Saves::Waiting)) return;

    VarMap at_start;
    for (const Var& loop : joined({tile.reduce, {tile.unrolled.back(), tile.lane}})) at_start[loop] = 0;
    Expr steps_done = tile.passes.empty() ? tasks % bands : Expr(tile.passes.back());
    for (const Var& loop : tile.reduce) steps_done = steps_done * nest_.extent(loop) + loop;
    for (const Touch& touch : nest_.touches()) {
      if (!touch.buffer.same_as(b)) continue;
      const Expr next_panel = substitute(touch.position, at_start) + nest_.size(tile.reduce) * columns;
      kernel_.prefetch(tile.reduce.back(), b, simplify(next_panel + steps_done * pace));
    }
  }

  /// Whether all of B stays in the second cache, beside A and the result.
  bool has_small_b(const ProductShape& shape) const {
    return shape.bytes_of_b() <= kernel_.target->l2_bytes / 4;
  }

  /// Short sums with a large result, whose rows are long. Then B stays in the cache, and a few rows of the
  /// result are written from end to end.
  bool is_bound_by_writing(const ProductShape& shape) const {
    const int64_t room = kernel_.target->l2_bytes;
    const Buffer result = kernel_.result_of(epilogue_);
    return kernel_.layout_of(result).is_identity() && !packing_ && shape.depth <= kShortSum &&
           shape.bytes_of_b() <= room * 3 / 4 &&
           estimate(element_count(result->shape)) * result->dtype.bytes() > room / 2;
  }

  /// Whether the columns are a line of an image that stays in the cache, and the last of the tasks picks the
  /// line. Then a few rows of the result are written from end to end too.
  bool writes_planes(const Tile& tile) const {
    if (tile.tasks.empty() || packing_ || is_moved_by(a_, tile.tasks.back())) return false;
    const Buffer& image = b_.as<Load>()->buffer;
    const int64_t others = nest_.size(std::vector(tile.tasks.begin(), tile.tasks.end() - 1));
    return estimate(element_count(image->shape)) * image->dtype.bytes() / others <=
           kernel_.target->l2_bytes / 2;
  }

  /// A chunk of A shares the second cache with a panel of B.
  int64_t bands_per_chunk(const ProductShape& shape, const RegisterTile& size, const Buffer& a,
                          const Tile& tile) const {
    if (!shape.has_known_rows) return kUnknownRowsInChunk / size.rows;
    const int64_t bands = ceil_div(shape.rows, size.rows);
    // There a whole chunk is one task, and its sums are in the first cache or near it.
    if (!tile.passes.empty()) {
      const int64_t others = nest_.size(tile.tasks) * ceil_div(shape.vectors(), size.vectors);
      const int64_t for_threads = std::min(ceil_div(kEnoughTasks, others), ceil_div(bands, kBandsInTask));
      return ceil_div(bands, std::max(ceil_div(bands, kFewestBands * 3 / 4), for_threads));
    }
    if (is_bound_by_writing(shape) && !kernel_.is_constant(b_.as<Load>()->buffer)) return 1;
    if (is_bound_by_writing(shape) || writes_planes(tile))
      return std::min(bands, std::max<int64_t>(kWrittenRows / size.rows, 1));
    // If all of B stays in the cache, short chunks cost little, and threads part by rows as the next kernel's
    // do.
    if (!packing_ && has_small_b(shape) && bands < kEnoughTasks * kFewestBands)
      return std::min(bands, std::max(kBandsInTask, ceil_div(bands, kEnoughTasks)));
    const int64_t element_bytes = a->dtype.bytes();
    const int64_t row_elements =
        std::min(shape.depth, ceil_div(estimate(element_count(a->shape)), shape.rows));
    const int64_t room = kernel_.target->l2_bytes / 2;
    const int64_t fitting = room / (size.rows * row_elements * element_bytes);
    return ceil_div(bands, ceil_div(bands, std::clamp<int64_t>(fitting, kFewestBands, kMostBands)));
  }

  Kernel& kernel_;
  BlockName block_;
  BlockName epilogue_;
  Nest nest_;
  Expr a_;
  Expr b_;
  Var columns_;
  std::optional<BlockName> packing_;
};

}  // namespace

std::vector<Expr> operands_of(const Block& block) {
  const auto computation = as_computation(block);
  const auto* product =
      computation && computation->op == BinaryOp::Add ? computation->term.as<Binary>() : nullptr;
  if (!product) return {};
  auto factors = as_short_dot(computation->term);
  if (const auto dot = as_byte_dot(computation->term)) factors.emplace(dot->a, dot->b);
  if (product->op == BinaryOp::Mul) factors.emplace(product->a, product->b);
  if (!factors) return {};
  const std::vector<Expr> a = loads_in(factors->first);
  const std::vector<Expr> b = loads_in(factors->second);
  if (a.size() != 1 || b.size() != 1) return {};
  return {a[0], b[0]};
}

int64_t sharing(const Expr& load, const BlockAxis& axis) {
  const Expr simple = Analyzer().with(axis.var, axis.extent).simplify(load);
  if (!uses(simple, axis.var)) return estimate(axis.extent);
  int64_t group = 1;
  const Expr rest = rewrite_exprs(simple, [&](const Expr& expr) {
    const auto* node = expr.as<Binary>();
    if (!node || node->op != BinaryOp::Div || !node->a.same_as(axis.var) || !const_int(node->b)) return expr;
    group = *const_int(node->b);
    return Expr(0);
  });
  return uses(rest, axis.var) || const_int(axis.extent).value_or(1) % group != 0 ? 1 : group;
}

bool is_contraction(const Kernel& kernel, const BlockName& name) {
  const Block block = kernel.sch.get(name);
  const std::vector<Expr> operands = operands_of(block);
  if (operands.empty()) return false;
  const auto is_shared = [&](const Expr& operand) {
    return std::ranges::any_of(block.axes, [&](const BlockAxis& axis) {
      return axis.kind == AxisKind::Spatial && sharing(operand, axis) > 1;
    });
  };
  // The weights of a depthwise convolution are shared, but its windows only overlap.
  const auto is_window = [](const Expr& operand) {
    return std::ranges::any_of(operand.as<Load>()->indices,
                               [](const Expr& index) { return variables_in(index).size() > 1; });
  };
  const bool shares_a = is_shared(operands[0]);
  const bool shares_b = is_shared(operands[1]);
  return (shares_a && (shares_b || !is_window(operands[1]))) || (shares_b && !is_window(operands[0]));
}

std::vector<BlockName> schedule_contraction(Kernel& kernel, const BlockName& block) {
  Kernel trial = kernel;
  std::vector<BlockName> scheduled = Contraction(trial, block).schedule();
  if (!scheduled.empty()) kernel = std::move(trial);
  return scheduled;
}

}  // namespace tw
