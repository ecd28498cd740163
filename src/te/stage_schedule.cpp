// The stages of a schedule, and the primitives that add one.
#include "te/stage_schedule.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "arith/analyzer.h"
#include "interp/interpreter.h"
#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"

namespace tw {
namespace {

void substitute_in(Operation& compute, const VarMap& values) {
  compute.values = substitute(compute.values, values);
  compute.starts = substitute(compute.starts, values);
  compute.where = substitute(compute.where, values);
  for (Axis& axis : compute.reduce_axes) axis.extent = substitute(axis.extent, values);
}

/// The part of a guard that speaks of the reduction's loops, or the rest.
Expr part_of_guard(const Stage& stage, const Expr& guard, bool of_reduction) {
  NodeSet<Var> reducing;
  for (const Var& leaf : stage.leaves()) {
    if (stage.axis(leaf).is_reduce) reducing.insert(leaf);
  }
  std::vector<Expr> parts = conjuncts(guard);
  std::erase_if(parts, [&](const Expr& part) { return uses_any(part, reducing) != of_reduction; });
  return all_of(parts);
}

std::vector<Axis> leaves_of(const Stage& stage, std::string_view primitive, bool of_reduction) {
  if (stage.operation().kind != OperationKind::Compute) stage.refuse(primitive, "the stage is no compute");
  std::vector<Axis> leaves;
  for (const Var& leaf : stage.leaves()) {
    const StageAxis& axis = stage.axis(leaf);
    if (axis.is_spatial && axis.is_reduce)
      stage.refuse(primitive, fmt::format("`{}` fuses a spatial and a reduce axis", leaf.name()));
    if (axis.is_reduce == of_reduction) leaves.push_back(axis);
  }
  return leaves;
}

bool is_close(const Expr& a, const Expr& b) {
  if (!a.as<FloatImm>()) return equal(a, b);
  const double x = a.as<FloatImm>()->value;
  const double y = b.as<FloatImm>()->value;
  return x == y || (std::isnan(x) && std::isnan(y)) ||
         std::abs(x - y) <= 1e-2 * std::max({1.0, std::abs(x), std::abs(y)});
}

/// Whether folding in two parts gives what folding in order does, on a sample of short runs with many ties. A
/// user's reducer is declared to allow that; this catches those that plainly do not, such as an argmax that
/// keeps the first of equals, or a subtraction.
bool survives_factoring(const Reducer& reducer, bool keeps_order) {
  NodeSet<Var> own(reducer.lhs.begin(), reducer.lhs.end());
  own.insert(reducer.rhs.begin(), reducer.rhs.end());
  for (const std::vector<Expr>& tuple : {reducer.results, reducer.identities}) {
    for (const Expr& part : tuple) {
      const auto is_own = [&](const Var& var) { return own.contains(var); };
      if (reads_memory(part) || !std::ranges::all_of(variables_in(part), is_own)) return false;
    }
  }
  using Tuple = std::vector<Expr>;
  const auto fold = [&](const std::vector<Tuple>& terms) {
    Tuple so_far = reducer.identities;
    for (const Tuple& term : terms) {
      so_far = reducer(so_far, term);
      for (Expr& part : so_far) part = evaluate(part);
    }
    return so_far;
  };
  std::minstd_rand random;  // Its default seed gives the same answer in every run.
  for (int trial = 0; trial < 64; ++trial) {
    std::vector<Tuple> t(4);
    for (Tuple& term : t) {
      for (const Var& part : reducer.rhs) {
        term.push_back(make_int(
            part.dtype(), static_cast<int64_t>(part.dtype().is_bool() ? random() % 2 : 1 + random() % 3)));
      }
    }
    const Tuple factored = keeps_order ? fold({fold({t[0], t[1]}), fold({t[2], t[3]})})
                                       : fold({fold({t[0], t[2]}), fold({t[1], t[3]})});
    if (!std::ranges::equal(factored, fold(t), is_close)) return false;
  }
  return true;
}

}  // namespace

StageSchedule::StageSchedule(const std::vector<Tensor>& results) {
  const auto add_placeholder = [&](const Tensor& tensor) {
    if (!tensor.definition() && !outputs_.contains(tensor)) insert(stages_.size(), tensor);
  };
  for (const Tensor& output : operations_of(results)) {
    std::ranges::for_each(operands_of(output), add_placeholder);
    insert(stages_.size(), output);
  }
  std::ranges::for_each(results, add_placeholder);
}

const StageSchedule::Output& StageSchedule::output_for(const Tensor& tensor) const {
  const auto found = outputs_.find(identity_of(tensor));
  if (found == outputs_.end()) {
    fail(ErrorKind::Schedule, "{} is not part of this schedule, whose outputs do not depend on it",
         tensor.name());
  }
  return found->second;
}

const std::shared_ptr<Stage>& StageSchedule::stage_of(const Tensor& tensor) const {
  return output_for(tensor).stage;
}

const Buffer& StageSchedule::origin_of(const Tensor& tensor) const {
  const auto& [stage, position] = output_for(tensor);
  return identity_of(stage->origins()[position]);
}

Stage& StageSchedule::insert(size_t position, const Tensor& output) {
  const auto stage =
      *stages_.insert(stages_.begin() + static_cast<int64_t>(position), std::make_shared<Stage>(output));
  for (size_t i = 0; i < stage->outputs().size(); ++i)
    outputs_[identity_of(stage->outputs()[i])] = {stage, i};
  return *stage;
}

size_t StageSchedule::position_of(const Stage& stage) const {
  return std::ranges::find(stages_, &stage, &std::shared_ptr<Stage>::get) - stages_.begin();
}

void StageSchedule::redefine(const Tensor& tensor, const std::vector<Tensor>& outputs, bool keeps_axes) {
  const std::shared_ptr<Stage> stage = stage_of(tensor);
  stage->redefine(outputs, keeps_axes);
  for (size_t i = 0; i < outputs.size(); ++i) outputs_[identity_of(outputs[i])] = {stage, i};
}

Tensor StageSchedule::cache_read(const Tensor& tensor, const Scope& scope,
                                 const std::vector<Tensor>& readers) {
  const auto handles_in = [&](const Tensor& reader) {
    const Stage& stage = *stage_of(reader);
    const OperationKind kind = stage.operation().kind;
    std::vector<Tensor> handles;
    if (kind == OperationKind::Compute || kind == OperationKind::Extern)
      handles = operands_of(stage.outputs()[0]);
    std::erase_if(handles,
                  [&](const Tensor& operand) { return !origin_of(operand).same_as(origin_of(tensor)); });
    return handles;
  };
  for (const Tensor& reader : readers) {
    if (handles_in(reader).empty())
      stage_of(reader)->refuse("cache_read", fmt::format("the stage does not read {}", tensor.name()));
  }
  Operation copy{.name = fmt::format("{}.{}", tensor.name(), to_string(scope))};
  for (const Expr& extent : tensor.shape())
    copy.axes.push_back({Var(fmt::format("ax{}", copy.axes.size())), extent});
  copy.values = {tensor(variables_of(copy.axes))};
  Tensor cache = define_compute(std::move(copy))[0];

  for (const Tensor& reader : readers) {
    NodeMap<Buffer, Buffer> replacements;
    for (const Tensor& handle : handles_in(reader)) replacements[handle] = cache;
    redefine(reader, with_operands(stage_of(reader)->outputs()[0], replacements), true);
  }
  insert(position_of(*stage_of(tensor)) + 1, cache).scope = scope;
  return cache;
}

std::vector<Tensor> StageSchedule::cache_write(const Tensor& tensor, const Scope& scope) {
  const Stage& stage = *stage_of(tensor);
  const std::vector<Axis> leaves = leaves_of(stage, "cache_write", false);
  const Stage::Mapping mapping = stage.mapping();
  Operation cached = stage.operation();
  cached.name += "." + to_string(scope);
  cached.axes.clear();
  VarMap renamed;
  Index element;
  for (const Axis& leaf : leaves) {
    cached.axes.push_back({Var(leaf.name() + "_c"), leaf.extent});
    renamed[leaf] = cached.axes.back();
    element.push_back(mapping.leaf_values.at(leaf));
  }
  VarMap values;
  for (const Axis& axis : stage.operation().axes) values[axis] = substitute(mapping.values.at(axis), renamed);
  substitute_in(cached, values);
  // The cache has room for the tiles that the tensor's edge cuts. Nothing is read to fill that.
  if (const Expr inside = substitute(part_of_guard(stage, mapping.guard, false), renamed)) {
    const auto guarded = [&](Expr& value) {
      value = if_then_else(inside, value, make_int(value.dtype(), 0));
    };
    std::ranges::for_each(cached.reducer ? cached.starts : cached.values, guarded);
    if (cached.reducer) cached.where = and_then(inside, cached.where);
    for (Axis& axis : cached.reduce_axes) {
      if (reads_memory(axis.extent)) guarded(axis.extent);
    }
  }
  std::vector<Tensor> caches = define_compute(std::move(cached));

  Operation copy{.name = stage.name(), .tag = stage.operation().tag, .axes = stage.operation().axes};
  for (const Tensor& cache : caches) copy.values.push_back(cache(element));
  redefine(tensor, define_compute(std::move(copy)), false);
  insert(position_of(stage), caches[0]).scope = scope;
  return caches;
}

std::vector<Tensor> StageSchedule::rfactor(const Tensor& tensor, const Var& leaf, int64_t factor_axis) {
  const Stage& stage = *stage_of(tensor);
  const Operation& whole = stage.operation();
  stage.position_of("rfactor", leaf);
  const std::vector<Axis> leaves = leaves_of(stage, "rfactor", true);
  if (!stage.axis(leaf).is_reduce)
    stage.refuse("rfactor", fmt::format("`{}` is not a loop of a reduction", leaf.name()));
  const auto rank = std::ssize(whole.axes);
  if (factor_axis < -rank - 1 || factor_axis > rank) {
    stage.refuse("rfactor", fmt::format("factor_axis must be from {} to {}", -rank - 1, rank));
  }
  const int64_t dim = factor_axis < 0 ? factor_axis + rank + 1 : factor_axis;
  const Stage::Mapping mapping = stage.mapping();
  VarMap values;
  for (const Axis& axis : whole.reduce_axes) values[axis] = mapping.values.at(axis);

  const auto op = whole.reducer->as_operator();
  const Expr term_number =
      flat_index(extents_of(whole.reduce_axes), substitute(variables_of(whole.reduce_axes), values));
  const bool is_in_order = can_prove(term_number == flat_index(extents_of(leaves), variables_of(leaves)));
  if (!op && !survives_factoring(*whole.reducer, is_in_order && leaves[0].same_as(leaf))) {
    stage.refuse(
        "rfactor",
        fmt::format("with the reducer {}, the result may depend on how the terms are grouped or "
                    "ordered\nhint: factor the outermost loop of the reduction, or break ties in the reducer",
                    whole.reducer->results));
  }

  Operation partial = whole;
  partial.name += ".rf";
  partial.starts.clear();
  partial.reduce_axes = leaves;
  std::erase_if(partial.reduce_axes, [&](const Axis& axis) { return axis.same_as(leaf); });
  partial.axes.insert(partial.axes.begin() + dim, stage.axis(leaf));
  substitute_in(partial, values);
  partial.where = and_then(part_of_guard(stage, mapping.guard, true), partial.where);
  if (op) partial.reducer = reducer_for(*op, tensor.dtype());
  std::vector<Tensor> partials = define_compute(std::move(partial));

  Operation rest = whole;
  rest.reduce_axes = {{Var(leaf.name() + "_v"), stage.axis(leaf).extent}};
  rest.where = {};
  Index element = variables_of(rest.axes);
  element.insert(element.begin() + dim, rest.reduce_axes[0]);
  for (size_t i = 0; i < partials.size(); ++i) rest.values[i] = partials[i](element);
  redefine(tensor, define_compute(std::move(rest)), false);
  insert(position_of(stage), partials[0]);
  return partials;
}

TensorIntrinsic describe_intrinsic(std::string name, const Tensor& output, std::vector<Buffer> views) {
  require(operation_of(output).kind == OperationKind::Compute,
          "the intrinsic {} must be described by a compute", name);
  Blueprint blueprint{.name = name, .stages = {output}};
  for (const std::vector<Tensor>& tensors : {operands_of(output), outputs_of(output)}) {
    blueprint.arguments.insert(blueprint.arguments.end(), tensors.begin(), tensors.end());
  }
  PrimFunc description = assemble(blueprint).func;
  add_free_scalars(description);
  for (size_t i = 0; i < views.size(); ++i) {
    const Buffer& tensor = description.buffers.at(i);
    require(views[i]->dtype == tensor->dtype && equal(views[i]->shape, tensor->shape),
            "in the intrinsic {}, {} is {} of shape {}, but its buffer is {} of shape {}", name, tensor->name,
            tensor->dtype, tensor->shape, views[i]->dtype, views[i]->shape);
  }
  return {std::move(name), std::move(description), std::move(views)};
}

}  // namespace tw
