#include "graph/evaluate.h"

#include <algorithm>

#include "interp/interpreter.h"
#include "ir/rename.h"
#include "ir/visit.h"
#include "te/create_prim_func.h"

namespace tw {
namespace {

struct PlainKernel {
  PrimFunc func;
  std::vector<Expr> values;

  explicit PlainKernel(const Binding& binding) {
    std::vector<Tensor> arguments = binding.parameters;
    arguments.push_back(binding.result);
    func = create_prim_func(arguments, binding.op);
    for (const Tensor& argument : arguments) {
      for (const Expr& dim : argument.shape()) {
        if (!dim.as<IntImm>() && !dim.as<Variable>())
          sizes_.try_emplace(dim, Var::size(fmt::format("size{}", sizes_.size())));
      }
    }
    VarMap formulas;
    for (const auto& [formula, size] : sizes_) formulas[size] = formula;
    if (!sizes_.empty()) replace_formulas();
    values = substitute({func.scalars.begin(), func.scalars.end()}, formulas);
  }

 private:
  Expr plain(const Expr& e) const {
    if (e.dtype() == kIndex && sizes_.contains(e)) return sizes_.at(e);
    return map_children(e, [&](const Expr& child) { return plain(child); });
  }

  Stmt plain(const Stmt& stmt) const {
    return map_children(
        stmt, [&](const Expr& e) { return plain(e); }, [&](const Stmt& s) { return plain(s); });
  }

  void replace_formulas() {
    NodeMap<Buffer, Buffer> resized;
    const auto resize = [&](const Buffer& buffer) {
      return resized[buffer] = map_layout(buffer, [&](const Expr& e) { return plain(e); });
    };
    std::vector<Node> parameters;
    for (const Buffer& buffer : func.buffers) parameters.push_back(resize(buffer));
    for_each_stmt(func.body, [&](const Stmt& stmt) {
      if (const auto* allocation = stmt.as<Allocate>()) std::ranges::for_each(allocation->buffers, resize);
    });
    func = make_function(func.name, parameters, replace_buffers(plain(func.body), resized));
    add_free_scalars(func);
  }

  std::map<Expr, Var, ByStructure> sizes_;
};

}  // namespace

int64_t value_of(const Expr& expr, const VarMap& symbols) {
  return *const_int(evaluate(substitute(expr, symbols)));
}

PrimFunc kernel_of(const Binding& binding) { return PlainKernel(binding).func; }

std::vector<Expr> scalars_of(const Binding& binding) { return PlainKernel(binding).values; }

bool is_static(const Binding& binding) { return kernel_of(binding).scalars.empty(); }

bool is_foldable(const Graph& graph, const Binding& binding) {
  return std::ranges::all_of(binding.inputs, [&](ValueId input) { return graph[input].is_constant(); }) &&
         is_static(binding);
}

ConstantData interpret_binding(const Binding& binding, const std::vector<ConstantData>& inputs,
                               const VarMap& symbols) {
  if (binding.pattern == Pattern::Reshape) return inputs.front();
  const PlainKernel kernel(binding);
  const auto result =
      allocate_constant(value_of(element_count(binding.shape()), symbols) * binding.dtype().bytes());
  std::vector<void*> buffers;
  for (const ConstantData& input : inputs) buffers.push_back(const_cast<void*>(input.get()));
  buffers.push_back(result.get());
  std::vector<int64_t> scalars;
  for (const Expr& scalar : kernel.values) scalars.push_back(value_of(scalar, symbols));
  interpret(kernel.func, buffers, scalars);
  return result;
}

}  // namespace tw
