// Products of 16-bit floats:
//
//   for batch, band, panel:                          blocks
//     for row_group, column_group:                   warps, or on Hopper, groups of four
//       for step:                                    a pipeline
//         the block's tiles of A and B, into swizzled shared memory, some steps ahead
//         wgmma; or for each 16 of the depth, ldmatrix and mma
//       the epilogue, in which each thread takes the fragments that it holds
#include <algorithm>
#include <numeric>

#include "autoschedule/gpu/intrinsics.h"
#include "autoschedule/gpu/product.h"
#include "autoschedule/gpu/tensor_core_tile.h"
#include "lower/gpu/instructions.h"

namespace tw {
namespace {

constexpr int64_t kStep = 16;  ///< The depth of one instruction.
constexpr int64_t kPiece = 8;  ///< Elements, in the widest copy.
/// So many bands run together, so that the blocks under way share both operands in the second cache.
constexpr int64_t kBandsTogether = 16;
/// An operand that no asynchronous copy can fetch is first written out, unless this few blocks read a tile.
constexpr int64_t kFewReaders = 2;
constexpr int64_t kQuad = 4;
constexpr int64_t kUnrolledRounds = 8;
constexpr int64_t kBanks = 32;

/// The type of both operands, if `block` sums their plain products in float32.
std::optional<DataType> narrow_operands(const Block& block) {
  const std::vector<Expr> operands = operands_of(block);
  const DataType dtype = operands[0].dtype();
  const auto* product = as_computation(block)->term.as<Binary>();
  const auto is_widened = [&](const Expr& factor) {
    const auto* conversion = factor.as<Cast>();
    return conversion && conversion->dtype == kFloat32 && conversion->value.as<Load>() &&
           conversion->value.dtype() == dtype;
  };
  return dtype.is_float() && dtype.bits == 16 && is_widened(product->a) && is_widened(product->b)
             ? std::optional(dtype)
             : std::nullopt;
}

/// How an operand's tile is read.
struct Fetch {
  bool is_transposed = false;  ///< Along its rows or columns, not its depth.
  int64_t lanes = 1;           ///< That are neighbours, and aligned.
};

Fetch plan_fetch(Kernel& kernel, const BlockName& copy) {
  const Nest nest(kernel, copy);
  const Touch source = nest.touches().front();
  Expr value = kernel.sch.get(copy).body.as<Store>()->value;
  while (value.as<Select>()) value = value.as<Select>()->a;
  const Var depth = nest.loops().back();
  const Var across = nest.loops().end()[-2];
  Analyzer facts;
  for (const Var& loop : nest.loops()) facts.bind(loop, nest.extent(loop));
  for (int64_t lanes = kPiece; lanes > 1 && value.as<Load>(); lanes /= 2) {
    for (const Var& loop : {depth, across}) {
      const Var lane("lane");
      const Expr first = substitute(source.position, {{loop, loop * lanes}});
      if (facts.with(lane, lanes)
              .can_prove(substitute(source.position, {{loop, loop * lanes + lane}}) == first + lane &&
                         first % lanes == 0))
        return {loop.same_as(across), lanes};
    }
  }
  return {starts_contiguous(source, across) && !starts_contiguous(source, depth)};
}

class TensorCores {
 public:
  TensorCores(Kernel& kernel, Product product, DataType dtype)
      : kernel_(kernel),
        sch_(kernel.sch),
        product_(std::move(product)),
        dtype_(dtype),
        shape_(product_.shape()),
        tile_(choose_tensor_core_tile(shape_, *kernel.target, kernel.choices)) {}

  void schedule() {
    const auto& [batch, row, column, depth, b] = product_.axes;
    product_.pack({column / tile_.columns, depth, column % tile_.columns});
    product_.pad(tile_.rows, tile_.columns, tile_.depth, tile_.parts);
    if (tile_.stages_results) {
      sch_.set_scope(product_.block, 0, Scope::Shared);
      staging_ = sch_.cache_write(product_.block, kFragments);
    } else {
      sch_.set_scope(product_.block, 0, kFragments);
    }
    tile_loops();
    for (const size_t side : {1, 0}) fetch(side);
    staging_.empty() ? give_threads_their_fragments(product_.epilogue) : write_whole_rows();
    give_threads_their_fragments(sch_.decompose_reduction(product_.block, step_));
    for (const Var& loop : unrolled_) sch_.unroll(loop);
    for (const auto& [loop, intrinsic] : loads_) sch_.tensorize(loop, intrinsic);
    sch_.tensorize(instruction_, tile_.uses_wgmma
                                     ? wgmma_intrinsic({dtype_, tile_.columns, tile_.depth, is_transposed_})
                                     : mma_intrinsic(dtype_));
    pipeline();
  }

 private:
  void tile_loops() {
    Nest nest(kernel_, product_.block);
    const std::vector<Var> loops = nest.loops();
    const size_t rank = product_.axes.batch.size();
    const auto [rows, own_rows] = nest.split(loops[rank], tile_.rows / tile_.row_groups);
    const auto [all_bands, row_group] = nest.split(rows, tile_.row_groups);
    const auto [columns, own_columns] = nest.split(loops[rank + 1], tile_.columns / tile_.column_groups);
    const auto [panel, column_group] = nest.split(columns, tile_.column_groups);
    const auto [step, own_depth] = nest.split(loops.back(), tile_.depth);
    int64_t together = kBandsTogether;
    while (!can_prove(nest.extent(all_bands) % together == 0)) --together;
    const auto [bands, band] = nest.split(all_bands, together);

    std::vector<Var> instruction = {own_rows, own_columns, own_depth};
    for (size_t n = 0; n < instruction.size() && !tile_.uses_wgmma; ++n)
      std::tie(unrolled_.emplace_back(), instruction[n]) = nest.split(instruction[n], n == 1 ? 8 : kStep);
    if (!tile_.uses_wgmma) std::ranges::rotate(unrolled_, unrolled_.end() - 1);
    const std::vector<Var> inner =
        joined({{bands, band, panel, column_group, row_group, step}, unrolled_, instruction});
    const std::vector<Var> batch = without(nest.loops(), inner);
    nest.order_innermost(inner);
    if (!staging_.empty()) sch_.reverse_compute_at(staging_, row_group, true);
    sch_.reverse_compute_at(product_.epilogue, row_group, true);
    sch_.bind(batch.empty() ? bands : sch_.fuse(joined({batch, {bands}})), LoopMode::BlockZ);
    sch_.bind(panel, LoopMode::BlockY);
    sch_.bind(band, LoopMode::BlockX);
    sch_.bind(column_group, LoopMode::ThreadZ);
    sch_.bind(row_group, LoopMode::ThreadY);
    std::tie(group_, step_, instruction_) = std::tuple(row_group, step, instruction[0]);
  }

  /// Side 0 is A, and side 1 is B.
  void fetch(size_t side) {
    const size_t which = side == 1 ? product_.axes.b : 1 - product_.axes.b;
    BlockName copy = product_.copy_of(which);
    auto [is_transposed, lanes] = plan_fetch(kernel_, copy);
    is_transposed_[side] = is_transposed;
    std::vector<BlockName> copies = {copy};
    const int64_t readers = side == 0 ? shape_.columns / tile_.columns : shape_.rows / tile_.rows;
    if (lanes == 1 && (readers > kFewReaders || shape_.depth > tile_.depth * tile_.parts)) {
      copies.push_back(copy = sch_.cache_read(product_.block, kernel_.result_of(copy), kSwizzled));
    } else {
      sch_.set_scope(copy, 0, kSwizzled);
    }
    if (!tile_.uses_wgmma) load_fragments(kernel_.result_of(copy), is_transposed);
    sch_.compute_at(copy, step_, true);

    for (const BlockName& each : is_transposed ? copies : std::vector<BlockName>())
      transpose(kernel_.result_of(each));
    is_async_[side] = lanes > 1 || copies.size() > 1;
    if (tile_.copies_in_bulk && lanes == kPiece &&
        attempt(kernel_, [&](Kernel& trial) { return copy_in_bulk(trial, copy, is_transposed_[side]); }))
      return;

    Nest nest(kernel_, copy, step_);
    const auto [pieces, lane] =
        nest.split(nest.loops().end()[is_transposed ? -2 : -1], lanes == 1 ? kPiece : lanes);
    nest.order_innermost({pieces, lane});
    share_copy(kernel_, nest, lane,
               {{LoopMode::ThreadZ, tile_.column_groups},
                {LoopMode::ThreadY, tile_.row_groups},
                {LoopMode::ThreadX, threads()}});
  }

  /// The copy engine takes whole squares of a matrix whose rows have a constant length.
  bool copy_in_bulk(Kernel& kernel, const BlockName& copy, bool is_transposed) const {
    constexpr int64_t kSide = kPanelBytes / 2;
    Nest nest(kernel, copy, step_);
    const Var all_rows = nest.loops().end()[is_transposed ? -1 : -2];
    const Var all_columns = nest.loops().end()[is_transposed ? -2 : -1];
    const Var row = nest.split(all_rows, kSide).second;
    const Var column = nest.split(all_columns, kSide).second;
    nest.order_innermost({row, column});
    const Touch source = nest.touches().front();
    const int64_t pitch = const_int(source.stride(row)).value_or(0);
    Analyzer facts;
    for (const Var& loop : kernel.sch.get_loops(copy)) facts.bind(loop, nest.extent(loop));
    if (pitch < kSide || pitch > INT32_MAX || pitch % kPiece != 0 ||
        !facts.can_prove(substitute(source.position, {{row, 0}, {column, 0}}) % pitch + kSide <= pitch))
      return false;
    const Var squares = nest.fuse(without(nest.loops(), {row, column}));
    if (nest.size(squares) % tile_.row_groups != 0) return false;
    const auto [round, group] = nest.split(squares, tile_.row_groups);
    kernel.sch.unroll(round);
    kernel.sch.bind(group, LoopMode::ThreadY);
    kernel.sch.tensorize(row, bulk_copy_intrinsic(dtype_, kSide));
    // The source must still be a matrix once it has its layout.
    Kernel(kernel).finish();
    return true;
  }

  void transpose(const Buffer& matrix) {
    const size_t rank = matrix->shape.size();
    sch_.transform_layout(matrix, with_dimension_last(rank, rank - 2));
  }

  void load_fragments(const Buffer& shared, bool is_transposed) {
    const BlockName load = sch_.cache_read(product_.block, shared, kFragments);
    sch_.compute_at(load, unrolled_[0], true);
    Nest nest(kernel_, load, unrolled_[0]);
    const auto [tiles, row] = nest.split(nest.loops().end()[-2], kStep);
    sch_.unroll(tiles);
    loads_.emplace_back(row, ldmatrix_intrinsic(dtype_, is_transposed));
  }

  /// Gives `block`, which visits a group's part of `sums`, one loop for its rows and one for its columns.
  std::pair<Var, Var> rows_and_columns(const BlockName& block, const Buffer& sums) {
    const std::vector<Access> accesses = collect_accesses(sch_.get(block), {}, {sums});
    Nest nest(kernel_, block, group_);
    const auto loop_along = [&](const Expr& index) {
      std::vector<Var> loops = nest.loops();
      std::erase_if(loops, [&](const Var& loop) { return !uses(index, loop); });
      return nest.fuse(loops);
    };
    const Var all_rows = loop_along(accesses[0].indices.end()[-2]);
    const Var all_columns = loop_along(accesses[0].indices.back());
    nest.order_innermost({all_rows, all_columns});
    return {all_rows, all_columns};
  }

  /// A thread's fragments are only two columns wide, so the sums pass through shared memory to the epilogue.
  void write_whole_rows() {
    give_threads_their_fragments(staging_);
    sch_.storage_align(staging_, 0, {-2, kBanks, kStagingPadding});
    const auto [rows, columns] = rows_and_columns(product_.epilogue, kernel_.result_of(staging_));
    const std::vector<Var> quads = sch_.split(columns, {Expr(), kQuad});
    const std::vector<Var> parts = sch_.split(sch_.fuse({rows, quads[0]}), {Expr(), threads()});
    const std::vector<Var> rounds =
        sch_.split(parts[0], {Expr(), std::gcd(*const_int(sch_.get(parts[0]).extent), kUnrolledRounds)});
    sch_.reorder({parts[1], rounds[0], rounds[1]});
    sch_.bind(parts[1], LoopMode::ThreadX);
    sch_.unroll(rounds[1]);
    sch_.vectorize(quads[1]);
  }

  void give_threads_their_fragments(const BlockName& block) {
    const auto [all_rows, all_columns] = rows_and_columns(block, kernel_.result_of(product_.block));
    const int64_t warps = threads() / kWarpThreads;
    const std::vector<Var> rows = sch_.split(all_rows, {warps, tile_.rows / tile_.row_groups / warps / 8, 8});
    const std::vector<Var> columns = sch_.split(all_columns, {Expr(), 4, 2});
    sch_.reorder({rows[0], rows[2], columns[1], rows[1], columns[0], columns[2]});
    sch_.bind(sch_.fuse({rows[0], rows[2], columns[1]}), LoopMode::ThreadX);
    sch_.unroll(rows[1]);
    sch_.unroll(columns[0]);
    sch_.vectorize(columns[2]);
  }

  /// The product starts first in each turn, and the copies are issued while it runs.
  void pipeline() {
    if (tile_.lead == 0) return;
    const auto note = [&](const std::string& key, std::vector<Expr> values) {
      sch_.annotate(step_, {"software_pipeline_" + key, std::move(values), true});
    };
    note("stage", {0, 0, tile_.lead});
    if (tile_.uses_wgmma) note("order", {1, 2, 0});
    std::vector<Expr> stages;
    if (is_async_[0] || is_async_[1]) stages.emplace_back(0);
    if (tile_.overlaps_products) stages.emplace_back(tile_.lead);
    note("async_stages", stages);
  }

  int64_t threads() const { return tile_.uses_wgmma ? 4 * kWarpThreads : kWarpThreads; }

  Kernel& kernel_;
  Schedule& sch_;
  Product product_;
  DataType dtype_;
  MatmulShape shape_;
  TensorCoreTile tile_;
  BlockName staging_;  ///< Copies the sums to shared memory, if any block does.
  Var group_;
  Var step_;
  std::vector<Var> unrolled_;  ///< Over a warp's instructions, the depth first.
  Var instruction_;            ///< The outermost loop that one does.
  std::array<bool, 2> is_transposed_{};
  std::array<bool, 2> is_async_{};
  std::vector<std::pair<Var, TensorIntrinsic>> loads_;
};

}  // namespace

bool schedule_tensor_cores(Kernel& kernel, const BlockName& block) {
  const auto dtype = narrow_operands(kernel.sch.get(block));
  if (!dtype || !has_room_for_tensor_cores(*kernel.target)) return false;
  auto product = Product::of(kernel, block);
  if (!product) fail(ErrorKind::Schedule, "its axes do not make a product of matrices");
  TensorCores(kernel, std::move(*product), *dtype).schedule();
  return true;
}

}  // namespace tw
