// The submodule `te`: operations, and schedules of stages. Python sees a tensor as a buffer.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arith/analyzer.h"
#include "bindings/compiler/bind.h"
#include "bindings/compiler/tensor_caster.h"
#include "te/stage_schedule.h"

namespace tw::bindings {
namespace {

using AxisList = std::vector<std::pair<Var, Expr>>;
using BindList = std::vector<std::pair<Buffer, Buffer>>;

std::vector<Axis> to_axes(const AxisList& pairs) {
  std::vector<Axis> axes;
  for (const auto& [var, extent] : pairs)
    axes.push_back({var, extent.as<Variable>() ? extent : simplify(extent)});
  return axes;
}

AxisList from_axes(const std::vector<Axis>& axes) {
  AxisList pairs;
  for (const Axis& axis : axes) pairs.emplace_back(axis, axis.extent);
  return pairs;
}

NodeMap<Buffer, Buffer> to_binds(const BindList& pairs) { return {pairs.begin(), pairs.end()}; }

void bind_operations(nb::module_& module) {
  nb::enum_<OperationKind>(module, "Kind")
      .value("placeholder", OperationKind::Placeholder)
      .value("compute", OperationKind::Compute)
      .value("extern", OperationKind::Extern)
      .value("scan", OperationKind::Scan);
  nb::class_<Reducer>(module, "Reducer")
      .def(nb::init<std::vector<Var>, std::vector<Var>, std::vector<Expr>, std::vector<Expr>>())
      .def_ro("lhs", &Reducer::lhs)
      .def_ro("rhs", &Reducer::rhs)
      .def_ro("result", &Reducer::results)
      .def_ro("identity_element", &Reducer::identities);
  module.def("reducer_for", reducer_for);
  nb::class_<Operation>(module, "Operation")
      .def(
          "__init__",
          [](Operation* self, nb::handle name, nb::handle tag, const nb::dict& attributes) {
            new (self)
                Operation{OperationKind::Compute, to_text(name), to_text(tag), to_annotations(attributes)};
          },
          nb::arg().none(), nb::arg().none(), nb::arg())
      .def_ro("kind", &Operation::kind)
      .def_ro("name", &Operation::name)
      .def_ro("tag", &Operation::tag)
      .def_prop_ro("attributes", [](const Operation& self) { return to_python(self.attributes); })
      .def_prop_rw(
          "axes", [](const Operation& self) { return from_axes(self.axes); },
          [](Operation& self, const AxisList& axes) { self.axes = to_axes(axes); })
      .def_prop_rw(
          "reduce_axes", [](const Operation& self) { return from_axes(self.reduce_axes); },
          [](Operation& self, const AxisList& axes) { self.reduce_axes = to_axes(axes); })
      .def_rw("values", &Operation::values)
      .def_rw("reducer", &Operation::reducer)
      .def_rw("where", &Operation::where)
      .def_rw("starts", &Operation::starts)
      .def_rw("inits", &Operation::inits)
      .def_rw("updates", &Operation::updates)
      .def_rw("states", &Operation::states);

  module.def(
      "placeholder",
      [](const Shape& shape, nb::handle dtype, nb::handle name) {
        return placeholder(shape, to_dtype(dtype), to_text(name));
      },
      nb::arg(), nb::arg(), nb::arg().none());
  module.def("define_compute", define_compute);
  module.def("define_extern", define_extern);
  module.def("define_scan", define_scan);
  module.def("operation_of", operation_of);
  module.def("outputs_of", outputs_of);
  module.def("identity_of", [](const Buffer& tensor) { return identity_of(tensor); });
  module.def("operands_of", [](const Tensor& tensor) {
    return tensor.definition() ? operands_of(tensor) : std::vector<Tensor>();
  });
  module.def("body_of", [](const Tensor& tensor) { return tensor.definition()->program->body; });
  module.def("describe_intrinsic", describe_intrinsic);
  module.def("create_prim_func", [](const std::vector<Node>& arguments) {
    std::vector<Tensor> tensors;
    for (const Node& argument : arguments) {
      if (const Buffer buffer = Buffer::from(argument)) tensors.emplace_back(buffer);
    }
    const Blueprint blueprint{.arguments = arguments, .stages = operations_of(tensors)};
    return close_over(assemble(blueprint).func, blueprint);
  });
}

void bind_stages(nb::module_& module) {
  nb::class_<Stage>(module, "Stage")
      .def_prop_ro("origins", &Stage::origins)
      .def_prop_ro("outputs", &Stage::outputs)
      .def_prop_ro("leaves", &Stage::leaves)
      .def_prop_ro("axes",
                   [](const Stage& self) {
                     std::vector<std::pair<Var, bool>> axes;
                     for (const StageAxis& axis : self.axes()) axes.emplace_back(axis, axis.is_reduce);
                     return axes;
                   })
      .def_prop_ro("has_parent", [](const Stage& self) { return self.parent != nullptr; })
      .def_ro("is_inlined", &Stage::is_inlined)
      .def_rw("scope", &Stage::scope)
      .def_rw("is_double_buffered", &Stage::is_double_buffered)
      .def(
          "split",
          [](Stage& self, const Var& whole, const std::optional<Expr>& factor,
             const std::optional<Expr>& parts) {
            return self.split(whole, factor.value_or(Expr()), parts.value_or(Expr()));
          },
          nb::arg(), nb::arg().none(), nb::arg().none())
      .def("tile", &Stage::tile)
      .def("fuse", &Stage::fuse)
      .def("reorder", &Stage::reorder)
      .def("set_mode", &Stage::set_mode)
      .def("tensorize", &Stage::tensorize)
      .def("annotate", [](Stage& self, const Var& leaf,
                          nb::handle notes) { self.annotate(leaf, to_annotations(notes).at(0)); })
      .def("prefetch", &Stage::prefetch)
      .def("storage_align", &Stage::storage_align)
      .def("compute_root", &Stage::compute_root)
      .def("compute_inline", &Stage::compute_inline)
      .def("compute_at", &Stage::compute_at)
      .def("refuse", &Stage::refuse);
  nb::class_<StageSchedule>(module, "Schedule")
      .def(nb::init<const std::vector<Tensor>&>())
      .def("stages", &StageSchedule::stages)
      .def("stage_of", &StageSchedule::stage_of)
      .def("cache_read", &StageSchedule::cache_read)
      .def("cache_write", &StageSchedule::cache_write)
      .def("rfactor", &StageSchedule::rfactor)
      .def(
          "to_prim_func",
          [](const StageSchedule& self, nb::handle name, std::vector<Node> arguments, const BindList& binds) {
            return self.to_prim_func(to_text(name), std::move(arguments), to_binds(binds));
          },
          nb::arg().none(), nb::arg(), nb::arg())
      .def("history", [](const StageSchedule& self, std::vector<Node> arguments) {
        ReplayHistory history;
        self.to_prim_func("main", std::move(arguments), {}, &history);
        return history;
      });
}

}  // namespace

void bind_te(nb::module_& compiler) {
  nb::module_ module = compiler.def_submodule("te");
  bind_operations(module);
  bind_stages(module);
}

}  // namespace tw::bindings
