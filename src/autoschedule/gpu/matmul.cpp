// A product with a tile of sums in each thread:
//
//   for batch, band, panel:                          blocks
//     for row_thread, column_thread:                 threads
//       for step:
//         the block's tiles of A and B, into shared memory, unless the target's caches do as well
//         for quad:
//           four deep of the thread's rows and columns, into registers
//           for k, row, column: C[row, column] += A[row, k] * B[k, column]
//       the epilogue
#include <algorithm>

#include "autoschedule/gpu/product.h"

namespace tw {
namespace {

constexpr int64_t kQuad = 4;

class Matmul {
 public:
  Matmul(Kernel& kernel, Product product)
      : kernel_(kernel),
        sch_(kernel.sch),
        product_(std::move(product)),
        tile_(vary(choose_matmul_tile(product_.shape(), kernel.target->gpu), kernel.target->gpu,
                   kernel.choices)) {}

  void schedule() {
    // Constant weights lie in panels, each a row for each step in depth.
    const GpuLimits& gpu = kernel_.target->gpu;
    const int64_t panel = gpu.prefers_caches || gpu.uses_textures ? kTexel : tile_.columns();
    product_.pack({product_.axes.column / panel, product_.axes.depth, product_.axes.column % panel});
    product_.pad(tile_.rows(), tile_.columns(), tile_.depth, tile_.parts);
    tile_loops();
  }

 private:
  void tile_loops() {
    const bool is_staged = !kernel_.target->gpu.prefers_caches;
    Nest nest(kernel_, product_.block);
    const std::vector<Var> loops = nest.loops();
    const auto [rows, row] = nest.split(loops[product_.axes.batch.size()], tile_.thread_rows);
    const auto [band, row_thread] = nest.split(rows, tile_.row_threads);
    const auto [columns, column] = nest.split(loops[product_.axes.batch.size() + 1], tile_.thread_columns);
    const auto [panel, column_thread] = nest.split(columns, tile_.column_threads);
    const auto [quads, k] = nest.split(loops.back(), kQuad);
    const auto [step, quad] = nest.split(quads, tile_.depth / kQuad);
    // Neighbouring threads write neighbouring elements, or texels.
    y_ = is_staged ? row_thread : column_thread;
    x_ = is_staged ? column_thread : row_thread;
    const std::vector<Var> inner = {band, panel, y_, x_, step, quad, k, row, column};
    const std::vector<Var> batch = without(nest.loops(), inner);
    nest.order_innermost(inner);
    sch_.reverse_compute_at(product_.epilogue, x_, true);
    if (!batch.empty()) sch_.bind(batch.size() == 1 ? batch[0] : sch_.fuse(batch), LoopMode::BlockZ);
    sch_.bind(band, LoopMode::BlockY);
    sch_.bind(panel, LoopMode::BlockX);
    sch_.bind(y_, LoopMode::ThreadY);
    sch_.bind(x_, LoopMode::ThreadX);

    for (const size_t which : {0, 1}) fetch(which, step, quad, is_staged);
    Nest last(kernel_, product_.epilogue, x_);
    const Touch result = last.touches().back();
    const auto along = std::ranges::find_if(last.loops(), [&](const Var& loop) {
      return last.size(loop) > 1 && starts_contiguous(result, loop);
    });
    unroll_around_vector(kernel_, last, along == last.loops().end() ? Var() : *along, kQuad);
    for (const Var& loop : {quad, k, row, column}) sch_.unroll(loop);
    sch_.decompose_reduction(product_.block, step);
  }

  void fetch(size_t which, const Var& step, const Var& quad, bool is_staged) {
    const BlockName copy = product_.copy_of(which);
    sch_.set_scope(copy, 0, is_staged ? Scope::Shared : Scope::Local);
    const BlockName own =
        is_staged ? sch_.cache_read(product_.block, kernel_.result_of(copy), Scope::Local) : copy;
    sch_.compute_at(own, quad, true);
    Nest registers(kernel_, own, quad);
    unroll_around_vector(kernel_, registers, registers.loops().end()[which == product_.axes.b ? -2 : -1],
                         kQuad);
    if (!is_staged) return;

    sch_.compute_at(copy, step, true);
    if (which == product_.axes.b) transpose_columns(kernel_.result_of(copy));
    Nest nest(kernel_, copy, step);
    const Var across = nest.loops().end()[-2];
    const std::vector<Touch> touches = nest.touches();
    const auto is_along = [&](const Var& loop) { return starts_contiguous(touches.front(), loop); };
    const bool goes_across = which == product_.axes.b ? !is_along(nest.loops().back())
                                                      : is_along(across) && !is_along(nest.loops().back());
    const auto [vectors, lane] = nest.split(goes_across ? across : nest.loops().back(), kQuad);
    nest.order_innermost({vectors, lane});
    share_copy(kernel_, nest, lane,
               {{LoopMode::ThreadY, *const_int(sch_.get(y_).extent)},
                {LoopMode::ThreadX, *const_int(sch_.get(x_).extent)}});
  }

  /// Lays the columns last, in an order in which neighbouring threads read neighbouring vectors.
  void transpose_columns(const Buffer& shared) {
    IndexMap map = with_dimension_last(shared->shape.size(), shared->shape.size() - 2);
    const Expr column = map.outputs.back();
    map.outputs.back() = column % tile_.thread_columns / kQuad;
    map.outputs.insert(map.outputs.end() - 2, column / tile_.columns());
    map.outputs.insert(map.outputs.end(), {column % tile_.columns() / tile_.thread_columns, column % kQuad});
    kernel_.set_layout(shared, map);
  }

  Kernel& kernel_;
  Schedule& sch_;
  Product product_;
  MatmulTile tile_;
  Var y_;
  Var x_;
};

}  // namespace

bool schedule_gpu_matmul(Kernel& kernel, const BlockName& block) {
  auto product = Product::of(kernel, block);
  if (product) Matmul(kernel, std::move(*product)).schedule();
  return product.has_value();
}

}  // namespace tw
