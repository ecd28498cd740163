// The submodule `schedule`: the primitives on blocks, index maps and tensor intrinsics.
#include "schedule/schedule.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arith/inverse.h"
#include "arith/layout.h"
#include "autoschedule/gpu/intrinsics.h"
#include "bindings/compiler/bind.h"
#include "bindings/compiler/casters.h"
#include "ir/visit.h"

namespace tw::bindings {
namespace {

std::optional<std::vector<Expr>> inverse_of(const IndexMap& map, const Shape& shape,
                                            const std::vector<Expr>& at) {
  std::vector<LoopRange> domain;
  for (const Var& input : map.inputs) domain.push_back({input, shape.at(domain.size())});
  const auto point = solve_for(domain, map.outputs, at);
  if (!point) return std::nullopt;
  return substitute({map.inputs.begin(), map.inputs.end()}, *point);
}

void bind_queries(nb::class_<Schedule>& schedule) {
  schedule.def(nb::init<const PrimFunc&>())
      .def("copy", [](const Schedule& sch) { return sch; })
      .def("result", &Schedule::result)
      .def("trace", [](const Schedule& sch) { return sch.trace().as_python(); })
      .def("scalars", [](const Schedule& sch) { return sch.func().scalars; })
      .def("parameters", [](const Schedule& sch) { return sch.func().buffers; })
      .def("find", &Schedule::find)
      .def("get", [](const Schedule& sch, const BlockName& block) { return Stmt(sch.get(block)); })
      .def("get", [](const Schedule& sch, const Var& loop) { return Stmt(sch.get(loop)); })
      .def("reads", [](const Schedule& sch, const BlockName& block) { return buffers_read(sch.get(block)); })
      .def("writes",
           [](const Schedule& sch, const BlockName& block) { return shared_buffers_written(sch.get(block)); })
      .def("get_loops", &Schedule::get_loops)
      .def("get_child_blocks", nb::overload_cast<const BlockName&>(&Schedule::get_child_blocks, nb::const_))
      .def("get_child_blocks", nb::overload_cast<const Var&>(&Schedule::get_child_blocks, nb::const_))
      .def("get_producers", &Schedule::get_producers)
      .def("get_consumers", &Schedule::get_consumers);
}

/// Binds a primitive that takes a block or a loop.
template <class Target>
void bind_for_either(nb::class_<Schedule>& schedule) {
  schedule.def("add_unit_loop", nb::overload_cast<const Target&>(&Schedule::add_unit_loop))
      .def("tensorize", nb::overload_cast<const Target&, const TensorIntrinsic&>(&Schedule::tensorize))
      .def("annotate", [](Schedule& sch, const Target& target,
                          nb::handle notes) { sch.annotate(target, to_annotations(notes).at(0)); })
      .def("unannotate",
           [](Schedule& sch, const Target& target, const std::string& key) { sch.annotate(target, {key}); });
}

void bind_primitives(nb::class_<Schedule>& schedule) {
  bind_for_either<BlockName>(schedule);
  bind_for_either<Var>(schedule);
  schedule
      .def("split",
           [](Schedule& sch, const Var& loop, const std::vector<std::optional<Expr>>& given) {
             std::vector<Expr> factors;
             for (const std::optional<Expr>& factor : given) factors.push_back(factor.value_or(Expr()));
             return sch.split(loop, std::move(factors));
           })
      .def("fuse", [](Schedule& sch, const std::vector<Var>& loops) { return sch.fuse(loops); })
      .def("reorder", &Schedule::reorder)
      .def("merge", &Schedule::merge)
      .def("parallel", &Schedule::parallel)
      .def("vectorize", &Schedule::vectorize)
      .def("vectorize_reduction", &Schedule::vectorize_reduction)
      .def("unroll", &Schedule::unroll)
      .def("bind", &Schedule::bind)
      .def("cache_read", &Schedule::cache_read)
      .def("cache_write", &Schedule::cache_write)
      .def("reindex", &Schedule::reindex)
      .def("pad_einsum", &Schedule::pad_einsum)
      .def("compute_at", &Schedule::compute_at)
      .def("reverse_compute_at", &Schedule::reverse_compute_at)
      .def("compute_inline", &Schedule::compute_inline)
      .def("reverse_compute_inline", &Schedule::reverse_compute_inline)
      .def("decompose_reduction", &Schedule::decompose_reduction)
      .def("rfactor", &Schedule::rfactor)
      .def("blockize", &Schedule::blockize)
      .def("transform_layout", [](Schedule& sch, const Buffer& buffer,
                                  const IndexMap& map) { sch.transform_layout(buffer, map); })
      .def("transform_layout", &Schedule::transform_layout)
      .def("transform_block_layout", &Schedule::transform_block_layout)
      .def("set_scope", &Schedule::set_scope)
      .def("storage_align",
           [](Schedule& sch, const BlockName& block, size_t position, int64_t axis, int64_t factor,
              int64_t offset) { sch.storage_align(block, position, {axis, factor, offset}); })
      .def("prefetch", &Schedule::prefetch)
      .def("prefetch_ahead", &Schedule::prefetch_ahead);
}

}  // namespace

void bind_schedule(nb::module_& compiler) {
  nb::module_ module = compiler.def_submodule("schedule");
  nb::enum_<IfUnknown>(module, "IfUnknown")
      .value("refuse", IfUnknown::Refuse)
      .value("trust", IfUnknown::Trust);
  nb::class_<IndexMap>(module, "IndexMap")
      .def(nb::init<std::vector<Var>, std::vector<Expr>>())
      .def("__call__", &IndexMap::operator())
      .def("__repr__", [](const IndexMap& map) { return to_string(map); })
      .def("shape", mapped_shape)
      .def("inverse", inverse_of);
  nb::class_<TensorIntrinsic>(module, "Intrinsic")
      .def_ro("name", &TensorIntrinsic::name)
      .def_prop_ro("description", [](const TensorIntrinsic& intrinsic) { return intrinsic.description; })
      .def("implement", [](TensorIntrinsic& intrinsic, const std::vector<nb::object>& parts) {
        intrinsic.whole = to_stmt(parts.at(0));
        intrinsic.reset = to_stmt(parts.at(1));
        intrinsic.update = to_stmt(parts.at(2));
      });
  module.def("make_intrinsic", make_intrinsic);
  module.def("find_cuda_intrinsic", [](const std::string& name) { return find_cuda_intrinsic(name); });

  nb::class_<Schedule> schedule(module, "Schedule");
  bind_queries(schedule);
  bind_primitives(schedule);
}

}  // namespace tw::bindings
