// How the rules for GPUs get a block's operands to it.
#include <algorithm>

#include "arith/layout.h"
#include "autoschedule/gpu/rules.h"

namespace tw {

void inline_producers(Kernel& kernel, const BlockName& block) {
  for (const BlockName& producer : kernel.sch.get_producers(block)) {
    if (kernel.is_reduction(producer) || kernel.is_parameter(kernel.result_of(producer))) continue;
    kernel.sch.compute_inline(producer);
    return inline_producers(kernel, block);
  }
}

bool starts_contiguous(const Touch& touch, const Var& loop) {
  VarMap first;
  for (const Var& var : variables_in(touch.position)) {
    if (!var.as<Variable>()->is_size) first[var] = 0;
  }
  VarMap second = first;
  second[loop] = 1;
  return is_const(simplify(substitute(touch.position, second) - substitute(touch.position, first)), 1);
}

void pack_by_digits(Kernel& kernel, const Block& block, const Load& load, const std::vector<Expr>& digits) {
  const std::vector<Site> sites = sites_of(kernel.sch.func().body);
  const std::vector<Expr> loads = loads_in(block.body.as<Store>()->value);
  if (!kernel.is_constant(load.buffer) ||
      std::ranges::count_if(sites, [&](const Site& site) { return site.touches(load.buffer); }) > 1 ||
      std::ranges::count_if(
          loads, [&](const Expr& other) { return other.as<Load>()->buffer.same_as(load.buffer); }) > 1) {
    return;
  }
  IndexMap map;
  VarMap inputs;
  for (const Expr& index : load.indices) {
    const Var axis = Var::from(index);
    if (axis ? inputs.contains(axis) : !is_const(index, 0)) return;
    map.inputs.emplace_back(fmt::format("i{}", map.inputs.size()));
    if (axis) inputs[axis] = map.inputs.back();
  }
  for (const BlockAxis& axis : block.axes) inputs.try_emplace(axis.var, 0);
  for (const Expr& digit : digits) map.outputs.push_back(simplify(substitute(digit, inputs)));
  if (map.inputs.empty() || !is_injective(map, load.buffer->shape)) return;
  kernel.set_layout(load.buffer, map);
  const Shape stored = mapped_shape(map, load.buffer->shape);
  if (!can_be_texture(*kernel.target, load.buffer->dtype, stored)) return;
  if (fits_image(*kernel.target, stored)) return kernel.make_texture(load.buffer);
  kernel.notes.push_back(
      fmt::format("the weights are in a buffer, since their texture would pass the image limit of {}",
                  kernel.target->gpu.image_limit));
}

IndexMap with_dimension_last(size_t rank, size_t dim) {
  IndexMap map;
  while (map.inputs.size() < rank) map.inputs.emplace_back(fmt::format("i{}", map.inputs.size()));
  map.outputs.assign(map.inputs.begin(), map.inputs.end());
  const auto moved = map.outputs.begin() + static_cast<int64_t>(dim);
  std::rotate(moved, moved + 1, map.outputs.end());
  return map;
}

void unroll_around_vector(Kernel& kernel, Nest& nest, const Var& along, int64_t lanes) {
  const Var lane = along && nest.size(along) > lanes ? nest.split(along, lanes).second : along;
  if (lane) nest.order_innermost({lane});
  for (const Var& loop : nest.loops())
    loop.same_as(lane) ? kernel.sch.vectorize(loop) : kernel.sch.unroll(loop);
}

}  // namespace tw
