// Matrix products and convolutions, all as one product of padded matrices:
//
//   for batch, band, panel:                          blocks
//     for row_thread, column_thread:                 threads
//       for step:
//         the block's tiles of A and B, into shared memory, unless the target's caches do as well
//         for quad:
//           four deep of the thread's rows and columns, into registers
//           for k, row, column: C[row, column] += A[row, k] * B[k, column]
//       the epilogue
//
// The columns are the axis along which the result is contiguous, and B is the operand that has it. For a
// convolution, the rows are the pixels, and the copy of A finds each one's window.
#include <algorithm>

#include "autoschedule/gpu/matmul_tile.h"
#include "autoschedule/gpu/rules.h"
#include "autoschedule/tile.h"

namespace tw {
namespace {

constexpr int64_t kQuad = 4;

/// The axes of the product of matrices, in terms of the block's own.
struct MatrixAxes {
  std::vector<Expr> batch;
  Expr row = 0;
  Expr column;
  Expr depth = 0;
  size_t b = 0;  ///< Which operand has the columns.

  std::vector<Expr> spatial() const {
    std::vector<Expr> all = batch;
    all.insert(all.end(), {row, column});
    return all;
  }
};

/// The loops of the sum, in the order in which A lies in memory. Null if that takes a division by a symbolic
/// size.
Expr depth_of(Kernel trial, const BlockName& block, const Var& row_axis) {
  inline_producers(trial, block);
  Nest nest(trial, block);
  std::vector<Var> loops = nest.split_at_seams(nest.reduce_loops());
  std::erase_if(loops, [&](const Var& loop) { return is_const(nest.extent(loop), 1); });
  const std::vector<Touch> touches = nest.touches();
  const auto a =
      std::ranges::find_if(touches, [&](const Touch& touch) { return touch.moves_with(row_axis); });
  loops = nest.by_stride(loops, *a);
  const auto unknown =
      std::ranges::find_if(loops, [&](const Var& loop) { return !const_int(nest.extent(loop)); });
  if (unknown != loops.end()) std::rotate(loops.begin(), unknown, unknown + 1);
  Expr depth;
  for (const Var& loop : loops) {
    if (depth && !const_int(nest.extent(loop))) return {};
    depth = depth ? depth * nest.extent(loop) + nest.digit(loop) : nest.digit(loop);
  }
  return depth;
}

std::optional<MatrixAxes> find_axes(Kernel& kernel, const BlockName& name) {
  const Block block = kernel.sch.get(name);
  const std::vector<Expr> operands = operands_of(block);
  const Touch result = Nest(kernel, name).touches().back();
  std::vector<BlockAxis> spatial = block.axes;
  std::erase_if(spatial, [](const BlockAxis& axis) {
    return axis.kind == AxisKind::Reduce || is_const(axis.extent, 1);
  });
  const auto column = std::ranges::find_if(
      spatial, [&](const BlockAxis& axis) { return starts_contiguous(result, Var::from(axis.value)); });
  if (column == spatial.end()) return std::nullopt;

  MatrixAxes axes{.b = sharing(operands[0], *column) >= sharing(operands[1], *column) ? 1U : 0U};
  const int64_t group = sharing(operands[1 - axes.b], *column);
  if (group == 1) return std::nullopt;
  const bool is_grouped = group != estimate(column->extent);
  axes.column = is_grouped ? column->var % group : column->var;
  if (is_grouped) axes.batch.push_back(column->var / group);
  spatial.erase(column);

  // Only the outermost of the rows' axes may have a symbolic size.
  Expr rows = 1;
  Var innermost;
  for (auto axis = spatial.rbegin(); axis != spatial.rend(); ++axis) {
    if (uses(operands[axes.b], axis->var) || !const_int(rows)) {
      axes.batch.insert(axes.batch.begin(), axis->var);
      continue;
    }
    axes.row = axis->var * rows + axes.row;
    rows = rows * axis->extent;
    if (!innermost) innermost = Var::from(axis->value);
  }
  axes.depth = depth_of(kernel, name, innermost ? innermost : Var::from(block.axes.back().value));
  return axes.depth ? std::optional(axes) : std::nullopt;
}

class Matmul {
 public:
  Matmul(Kernel& kernel, BlockName block, BlockName epilogue, MatrixAxes axes)
      : kernel_(kernel),
        sch_(kernel.sch),
        block_(std::move(block)),
        epilogue_(std::move(epilogue)),
        axes_(std::move(axes)) {}

  void schedule() {
    const Block original = sch_.get(block_);
    const Load b = *operand(axes_.b).as<Load>();
    const IndexMap to_result = become_product();
    tile_ = vary(choose_matmul_tile(shape(), kernel_.target->gpu), kernel_.target->gpu, kernel_.choices);
    pack(original, b);
    for (const size_t which : {0, 1}) sch_.reindex(block_, operand(which).as<Load>()->buffer);
    std::vector<int64_t> multiples(axes_.batch.size(), 1);
    multiples.insert(multiples.end(), {tile_.rows(), tile_.columns(), tile_.depth * tile_.parts});
    sch_.pad_einsum(block_, multiples);
    drop_unpadding();
    tile_.parts > 1 ? split_depth() : match_epilogue(to_result);
    tile_loops();
  }

 private:
  Expr operand(size_t which) const { return operands_of(sch_.get(block_))[which]; }

  /// Gives the block the axes of the matrices. Returns where they put each element of its result.
  IndexMap become_product() {
    const Block block = sch_.get(block_);
    const Store& store = *block.body.as<Store>();
    IndexMap to_result{.outputs = axes_.spatial()};
    for (const Expr& index : store.indices)
      to_result.inputs.push_back(index.as<Variable>() ? Var::from(index) : Var("unit"));
    sch_.transform_layout(store.buffer, to_result);
    IndexMap to_axes{.outputs = axes_.spatial()};
    to_axes.outputs.push_back(axes_.depth);
    for (const BlockAxis& axis : block.axes) to_axes.inputs.push_back(axis.var);
    sch_.transform_block_layout(block_, to_axes);
    return to_result;
  }

  MatmulShape shape() const {
    const std::vector<BlockAxis> all = sch_.get(block_).axes;
    MatmulShape shape{1, estimate(all.end()[-3].extent), estimate(all.end()[-2].extent),
                      estimate(all.back().extent),
                      std::max(operand(0).dtype().bytes(), operand(1).dtype().bytes())};
    for (size_t n = 0; n < axes_.batch.size(); ++n) shape.batch *= const_int(all[n].extent).value_or(1);
    return shape;
  }

  /// Constant weights lie in panels, each a row for each step in depth.
  void pack(const Block& original, const Load& b) {
    const int64_t panel =
        kernel_.target->gpu.prefers_caches || kernel_.target->gpu.uses_textures ? kTexel : tile_.columns();
    std::vector<Expr> digits = axes_.batch;
    digits.insert(digits.end(), {axes_.column / panel, axes_.depth, axes_.column % panel});
    pack_by_digits(kernel_, original, b, digits);
  }

  /// The padded result needs no copy.
  void drop_unpadding() {
    const BlockName next = kernel_.consumers_of(block_).at(0);
    if (next != epilogue_) sch_.compute_inline(next);
  }

  void match_epilogue(const IndexMap& to_result) {
    const Block epilogue = sch_.get(epilogue_);
    IndexMap map{.outputs = to_result(epilogue.body.as<Store>()->indices)};
    for (const BlockAxis& axis : epilogue.axes) map.inputs.push_back(axis.var);
    sch_.transform_block_layout(epilogue_, map);
  }

  /// The sum of the parts, and the epilogue, are left to another rule.
  void split_depth() {
    sch_.set_scope(block_, 0, Scope::Global);
    const Var part = sch_.split(sch_.get_loops(block_).back(), {tile_.parts, Expr()})[0];
    block_ = sch_.rfactor(part, 0);
    epilogue_ = sch_.cache_write(block_, Scope::Local);
  }

  void tile_loops() {
    const bool is_staged = !kernel_.target->gpu.prefers_caches;
    Nest nest(kernel_, block_);
    const std::vector<Var> loops = nest.loops();
    const auto [rows, row] = nest.split(loops[axes_.batch.size()], tile_.thread_rows);
    const auto [band, row_thread] = nest.split(rows, tile_.row_threads);
    const auto [columns, column] = nest.split(loops[axes_.batch.size() + 1], tile_.thread_columns);
    const auto [panel, column_thread] = nest.split(columns, tile_.column_threads);
    const auto [quads, k] = nest.split(loops.back(), kQuad);
    const auto [step, quad] = nest.split(quads, tile_.depth / kQuad);
    // Neighbouring threads write neighbouring elements, or texels.
    y_ = is_staged ? row_thread : column_thread;
    x_ = is_staged ? column_thread : row_thread;
    const std::vector<Var> inner = {band, panel, y_, x_, step, quad, k, row, column};
    const std::vector<Var> batch = without(nest.loops(), inner);
    nest.order_innermost(inner);
    sch_.reverse_compute_at(epilogue_, x_, true);
    for (const Var& loop : batch) sch_.bind(loop, LoopMode::BlockZ);
    sch_.bind(band, LoopMode::BlockY);
    sch_.bind(panel, LoopMode::BlockX);
    sch_.bind(y_, LoopMode::ThreadY);
    sch_.bind(x_, LoopMode::ThreadX);

    for (const size_t which : {0, 1}) fetch(which, step, quad, is_staged);
    Nest last(kernel_, epilogue_, x_);
    const Touch result = last.touches().back();
    const auto along = std::ranges::find_if(last.loops(), [&](const Var& loop) {
      return last.size(loop) > 1 && starts_contiguous(result, loop);
    });
    unroll_around_vector(kernel_, last, along == last.loops().end() ? Var() : *along, kQuad);
    for (const Var& loop : {quad, k, row, column}) sch_.unroll(loop);
    sch_.decompose_reduction(block_, step);
  }

  /// The operand's copy has the dimensions (batch..., row or column, depth).
  void fetch(size_t which, const Var& step, const Var& quad, bool is_staged) {
    const BlockName copy = *kernel_.producer_of(operand(which).as<Load>()->buffer);
    inline_producers(kernel_, copy);
    sch_.set_scope(copy, 0, is_staged ? Scope::Shared : Scope::Local);
    const BlockName own = is_staged ? sch_.cache_read(block_, kernel_.result_of(copy), Scope::Local) : copy;
    sch_.compute_at(own, quad, true);
    Nest registers(kernel_, own, quad);
    unroll_around_vector(kernel_, registers, registers.loops().end()[which == axes_.b ? -2 : -1], kQuad);
    if (!is_staged) return;

    sch_.compute_at(copy, step, true);
    if (which == axes_.b) transpose_columns(kernel_.result_of(copy));
    Nest nest(kernel_, copy, step);
    const Var across = nest.loops().end()[-2];
    const std::vector<Touch> touches = nest.touches();
    const auto is_along = [&](const Var& loop) { return starts_contiguous(touches.front(), loop); };
    const bool goes_across = which == axes_.b ? !is_along(nest.loops().back())
                                              : is_along(across) && !is_along(nest.loops().back());
    const auto [vectors, lane] = nest.split(goes_across ? across : nest.loops().back(), kQuad);
    nest.order_innermost({vectors, lane});
    const auto [runs, x] =
        nest.split(nest.fuse(without(nest.loops(), {lane})), *const_int(sch_.get(x_).extent));
    const auto [round, y] = nest.split(runs, *const_int(sch_.get(y_).extent));
    sch_.vectorize(lane);
    sch_.unroll(round);
    sch_.bind(y, LoopMode::ThreadY);
    sch_.bind(x, LoopMode::ThreadX);
  }

  /// Lays the columns last, in an order in which neighbouring threads read neighbouring vectors.
  void transpose_columns(const Buffer& shared) {
    IndexMap map;
    while (map.inputs.size() < shared->shape.size())
      map.inputs.emplace_back(fmt::format("i{}", map.inputs.size()));
    const Var column = map.inputs.end()[-2];
    map.outputs.assign(map.inputs.begin(), map.inputs.end() - 2);
    map.outputs.insert(map.outputs.end(),
                       {column / tile_.columns(), map.inputs.back(), column % tile_.thread_columns / kQuad,
                        column % tile_.columns() / tile_.thread_columns, column % kQuad});
    kernel_.set_layout(shared, map);
  }

  Kernel& kernel_;
  Schedule& sch_;
  BlockName block_;
  BlockName epilogue_;
  MatrixAxes axes_;
  MatmulTile tile_{};
  Var y_;
  Var x_;
};

}  // namespace

bool schedule_gpu_matmul(Kernel& kernel, const BlockName& block) {
  const BlockName epilogue = prepare_epilogue(kernel, block);
  const auto axes = find_axes(kernel, block);
  if (axes) Matmul(kernel, block, epilogue, *axes).schedule();
  return axes.has_value();
}

}  // namespace tw
