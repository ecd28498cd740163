#include "autoschedule/kernel.h"

#include <algorithm>
#include <utility>

#include "ir/byte_dot.h"
#include "ir/equality.h"
#include "ir/fixed_point.h"
#include "ir/short_dot.h"
#include "ir/visit.h"
#include "lower/gpu/lower.h"
#include "support/error.h"

namespace tw {

Kernel::Kernel(const PrimFunc& func, const Target& machine, const std::vector<Storage>& storage)
    : sch(func), target(&machine) {
  TW_ASSERT(storage.size() == func.buffers.size());
  for (size_t i = 0; i < storage.size(); ++i) {
    layouts_[func.buffers[i]] = storage[i].layout;
    if (storage[i].is_constant) constants_.insert(func.buffers[i]);
    if (storage[i].is_texture) textures_.insert(func.buffers[i]);
  }
}

IndexMap Kernel::layout_of(const Buffer& buffer) const {
  return layouts_.contains(buffer) ? layouts_.at(buffer) : IndexMap();
}

void Kernel::set_layout(const Buffer& buffer, IndexMap layout) {
  TW_ASSERT(is_constant(buffer) || !is_parameter(buffer));
  layouts_[buffer] = std::move(layout);
}

bool Kernel::is_parameter(const Buffer& buffer) const { return contains(sch.func().buffers, buffer); }

Buffer Kernel::result_of(const BlockName& block) const { return buffers_written(sch.get(block)).at(0); }

std::optional<BlockName> Kernel::producer_of(const Buffer& buffer) const {
  for (const Site& site : sites_of(sch.func().body)) {
    if (site.block() && contains(site.writes, buffer)) return site.block()->name;
  }
  return std::nullopt;
}

std::vector<BlockName> Kernel::consumers_of(const BlockName& block) const {
  const Buffer result = result_of(block);
  std::vector<BlockName> consumers;
  for (const Site& site : sites_of(sch.func().body)) {
    if (site.block() && site.block()->name != block && contains(site.reads, result)) {
      consumers.push_back(site.block()->name);
    }
  }
  return consumers;
}

bool Kernel::is_reduction(const BlockName& block) const {
  return std::ranges::any_of(sch.get(block).axes,
                             [](const BlockAxis& a) { return a.kind == AxisKind::Reduce; });
}

int64_t Kernel::lanes_for(const BlockName& block) const {
  int64_t bits = 8;
  const auto widen = [&](const auto& self, const Expr& expr) -> void {
    const DataType type = expr.dtype();
    if (type.is_index()) return;
    if (const auto product = target->is_hexagon() ? as_high_product(expr) : std::nullopt) {
      bits = std::max<int64_t>(bits, 32);
      return self(self, product->a);
    }
    bits = std::max(bits, target->working_bits(type));
    if (!expr.as<Load>()) for_each_child(expr, [&](const Expr& child) { self(self, child); });
  };
  widen(widen, sch.get(block).body.as<Store>()->value);
  return target->vector_bits / bits;
}

double Kernel::work_of(const BlockName& block) const {
  const Block found = sch.get(block);
  auto work = static_cast<double>(1 + cost_of(found.body.as<Store>()->value));
  for (const BlockAxis& axis : found.axes) work *= static_cast<double>(estimate(axis.extent));
  return work;
}

ScheduledKernel Kernel::finish() {
  ScheduledKernel result;
  std::vector<Buffer> buffers = sch.func().buffers;
  for (const Buffer& buffer : buffers) result.layouts.push_back(layout_of(buffer));
  for (const Buffer& buffer : buffers_written(sch.func().body)) {
    if (!is_parameter(buffer)) buffers.push_back(buffer);
  }
  NodeMap<Buffer, Buffer> laid_out;
  for (const Buffer& buffer : buffers) laid_out[buffer] = sch.transform_layout(buffer, layout_of(buffer));
  for (const Buffer& buffer : buffers) {
    if (row_lanes_.contains(buffer) && laid_out[buffer]->shape.size() > 1)
      sch.storage_align(*producer_of(laid_out[buffer]), 0, {-2, row_lanes_[buffer], 0});
  }
  for (const auto& [loop, buffer, position] : hints_) sch.prefetch(loop, laid_out.at(buffer), position);
  result.func = sch.result();
  Annotation constants{std::string(kConstantBuffers), {}, true};
  for (size_t n = 0; n < result.layouts.size(); ++n) {
    if (is_constant(buffers[n])) constants.values.emplace_back(n);
    if (!is_texture(buffers[n])) continue;
    BufferInfo texture = *result.func.buffers[n];
    texture.scope.tag = ".texture";
    const Buffer plain = std::exchange(result.func.buffers[n], texture);
    result.func.body = replace_buffers(result.func.body, {{plain, result.func.buffers[n]}});
  }
  if (target->has("early_start")) result.func.attributes.push_back(constants);
  if (!textures_.empty()) result.func.attributes.push_back({std::string(kPadsTexels), {make_bool(true)}});
  result.trace = sch.trace().as_python();
  result.notes = notes;
  result.choices = choices.made();
  return result;
}

int64_t estimate(const Expr& size) {
  constexpr int64_t kTypicalSize = 128;
  VarMap typical;
  for (const Var& var : variables_in(size)) typical[var] = kTypicalSize;
  return std::abs(const_int(simplify(substitute(size, typical))).value_or(kTypicalSize));
}

int64_t cost_of(const Expr& value) {
  if (value.dtype().is_index()) return 0;
  if (value.as<Load>()) return 1;
  if (const auto dot = as_byte_dot(value)) return 1 + cost_of(dot->a) + cost_of(dot->b);
  if (const auto dot = as_short_dot(value)) return 1 + cost_of(dot->first) + cost_of(dot->second);
  if (!reads_memory(value)) return 0;  // Tests of bounds, which lowering takes out of the inner loops.
  int64_t cost = 1;
  if (const auto* call = value.as<Call>())
    cost = call->op >= Intrinsic::Exp ? 16 : call->op == Intrinsic::Sqrt ? 8 : 1;
  if (const auto* node = value.as<Binary>();
      node && node->op >= BinaryOp::Div && node->op <= BinaryOp::TruncMod)
    cost = 8;
  for_each_child(value, [&](const Expr& child) { cost += cost_of(child); });
  return cost;
}

std::vector<ByteDot> dots_in(const Expr& value) {
  if (const auto dot = as_byte_dot(value)) return {*dot};
  std::vector<ByteDot> dots;
  for_each_child(value,
                 [&](const Expr& child) { std::ranges::copy(dots_in(child), std::back_inserter(dots)); });
  return dots;
}

std::vector<Expr> loads_in(const Expr& value) {
  if (value.as<Load>()) return {value};
  std::vector<Expr> loads;
  for_each_child(value, [&](const Expr& child) {
    for (Expr& load : loads_in(child)) {
      if (std::ranges::none_of(loads, [&](const Expr& known) { return equal(known, load); }))
        loads.push_back(std::move(load));
    }
  });
  return loads;
}

}  // namespace tw
