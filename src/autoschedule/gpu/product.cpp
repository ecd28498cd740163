#include "autoschedule/gpu/product.h"

#include <algorithm>

#include "autoschedule/tile.h"

namespace tw {
namespace {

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

}  // namespace

std::optional<Product> Product::of(Kernel& kernel, const BlockName& contraction) {
  const BlockName epilogue = prepare_epilogue(kernel, contraction);
  const auto axes = find_axes(kernel, contraction);
  return axes ? std::optional(Product(kernel, contraction, epilogue, *axes)) : std::nullopt;
}

Product::Product(Kernel& kernel, BlockName contraction, BlockName last, MatrixAxes found)
    : block(std::move(contraction)),
      epilogue(std::move(last)),
      axes(std::move(found)),
      kernel_(kernel),
      original_(kernel.sch.get(block)),
      to_result_{.outputs = axes.batch} {
  const Store& store = *original_.body.as<Store>();
  to_result_.outputs.insert(to_result_.outputs.end(), {axes.row, axes.column});
  for (const Expr& index : store.indices)
    to_result_.inputs.push_back(index.as<Variable>() ? Var::from(index) : Var("unit"));
  kernel.sch.transform_layout(store.buffer, to_result_);
  IndexMap to_axes{.outputs = to_result_.outputs};
  to_axes.outputs.push_back(axes.depth);
  for (const BlockAxis& axis : original_.axes) to_axes.inputs.push_back(axis.var);
  kernel.sch.transform_block_layout(block, to_axes);
}

MatmulShape Product::shape() const {
  const std::vector<BlockAxis> all = kernel_.sch.get(block).axes;
  MatmulShape shape{1, estimate(all.end()[-3].extent), estimate(all.end()[-2].extent),
                    estimate(all.back().extent),
                    std::max(operand(0).dtype().bytes(), operand(1).dtype().bytes())};
  for (size_t n = 0; n < axes.batch.size(); ++n) shape.batch *= const_int(all[n].extent).value_or(1);
  return shape;
}

void Product::pack(const std::vector<Expr>& digits) {
  std::vector<Expr> all = axes.batch;
  all.insert(all.end(), digits.begin(), digits.end());
  pack_by_digits(kernel_, original_, *operands_of(original_)[axes.b].as<Load>(), all);
}

void Product::pad(int64_t rows, int64_t columns, int64_t depth, int64_t parts) {
  Schedule& sch = kernel_.sch;
  for (const size_t which : {0, 1}) sch.reindex(block, operand(which).as<Load>()->buffer);
  std::vector<int64_t> multiples(axes.batch.size(), 1);
  multiples.insert(multiples.end(), {rows, columns, depth * parts});
  sch.pad_einsum(block, multiples);
  // The padded result needs no copy.
  if (const BlockName next = kernel_.consumers_of(block).at(0); next != epilogue) sch.compute_inline(next);

  if (parts > 1) {
    sch.set_scope(block, 0, Scope::Global);
    block = sch.rfactor(sch.split(sch.get_loops(block).back(), {parts, Expr()})[0], 0);
    epilogue = sch.cache_write(block, Scope::Local);
    return;
  }
  const Block last = sch.get(epilogue);
  IndexMap map{.outputs = to_result_(last.body.as<Store>()->indices)};
  for (const BlockAxis& axis : last.axes) map.inputs.push_back(axis.var);
  sch.transform_block_layout(epilogue, map);
}

BlockName Product::copy_of(size_t which) {
  BlockName copy = *kernel_.producer_of(operand(which).as<Load>()->buffer);
  inline_producers(kernel_, copy);
  return copy;
}

void share_copy(Kernel& kernel, Nest& nest, const Var& lane,
                const std::vector<std::pair<LoopMode, int64_t>>& threads) {
  Var rounds = nest.fuse(without(nest.loops(), {lane}));
  std::vector<Var> loops(threads.size());
  for (size_t n = threads.size(); n-- > 0;)
    std::tie(rounds, loops[n]) = nest.split(rounds, threads[n].second);
  kernel.sch.vectorize(lane);
  kernel.sch.unroll(rounds);
  for (size_t n = 0; n < threads.size(); ++n) kernel.sch.bind(loops[n], threads[n].first);
}

}  // namespace tw
