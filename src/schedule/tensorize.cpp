// tensorize.
#include <algorithm>

#include "ir/view.h"
#include "schedule/match.h"
#include "schedule/nests.h"

namespace tw {
namespace {

bool takes_address(const Stmt& stmt, const Buffer& view) {
  const auto is_view = [&](const auto* access) { return access && access->buffer.same_as(view); };
  const auto reaches = [&](const Expr& e) {
    return is_view(e.as<Address>()) || (is_view(e.as<Load>()) && e.dtype().is_vector());
  };
  const auto stores_vector = [&](const Stmt& s) {
    return is_view(s.as<Store>()) && s.as<Store>()->value.dtype().is_vector();
  };
  return any_expr(stmt, reaches) || any_stmt(stmt, stores_vector);
}

/// Where an element of a parameter lies; for a temporary, whose shape lowering chooses, an `Offset`.
Expr offset_of(const Buffer& buffer, const std::vector<Expr>& indices, const PrimFunc& func) {
  return contains(func.buffers, buffer) ? position_in(buffer, indices) : Offset{buffer, indices};
}

class Instance {
 public:
  Instance(const Site& site, const TensorIntrinsic& intrinsic, const Analyzer& facts, const PrimFunc& func)
      : site_(site),
        intrinsic_(intrinsic),
        facts_(facts),
        func_(func),
        match_(match_description(site, intrinsic.description, facts)) {}

  /// One of the intrinsic's implementations, on the function's buffers.
  Stmt bind(const Stmt& implementation) const {
    Stmt body = substitute(implementation, match_.values);
    std::vector<Stmt> checks;
    for (size_t i = 0; i < intrinsic_.views.size(); ++i) {
      const Buffer& view = intrinsic_.views[i];
      const auto found = match_.windows.find(intrinsic_.description.buffers[i]);
      if (found == match_.windows.end())
        refuse(fmt::format("the description does not use its buffer {}", view->name));
      const Window& window = found->second;
      const Scope& scope = window.source->scope;
      if (view->scope != Scope::Global && view->scope != scope && view->scope != Scope{scope.rank}) {
        refuse(fmt::format("{} is in the scope {}, but the intrinsic needs {}", window.source->name,
                           quoted(to_string(scope)), quoted(to_string(view->scope))));
      }
      if (takes_address(body, view)) check_layout(view, window, checks);
      body = bind_view(body, view, window.source, window.start, window.dims);
    }
    checks.push_back(body);
    return seq(std::move(checks));
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const { throw Refusal{site_.path.front(), reason}; }

  /// Code that is given an address relies on the strides and the offset that its view declares.
  void check_layout(const Buffer& view, const Window& window, std::vector<Stmt>& checks) const {
    const auto demand = [&](const Expr& holds, const std::string& what) {
      const Expr simpler = facts_.simplify(holds);
      const std::string reason =
          fmt::format("the intrinsic {} needs {} in {}", quoted(intrinsic_.name), what, window.source->name);
      if (is_const(simpler, 0)) refuse(reason);
      if (!is_const(simpler, 1)) checks.push_back(Assert{simpler, escape_braces(reason)});
    };
    const Expr first = offset_of(window.source, window.start, func_);
    if (view->offset_factor > 1) {
      demand(first % view->offset_factor == 0,
             fmt::format("an offset that is a multiple of {}", view->offset_factor));
    }
    Expr dense = 1;
    for (size_t d = view->shape.size(); d-- > 0;) {
      const Expr stride = view->strides.empty() ? dense : view->strides[d];
      const Expr extent = substitute(view->shape[d], match_.values);
      dense = dense * extent;
      if ((stride.as<Variable>() && !view->strides.empty()) || is_const(extent, 1)) continue;
      std::vector<Expr> next = window.start;
      next[window.dims[d]] = next[window.dims[d]] + 1;
      const Expr wanted = substitute(stride, match_.values);
      demand(offset_of(window.source, next, func_) - first == wanted,
             fmt::format("a stride of {} along dimension {}", wanted, window.dims[d]));
    }
  }

  const Site& site_;
  const TensorIntrinsic& intrinsic_;
  const Analyzer& facts_;
  const PrimFunc& func_;
  Match match_;
};

/// Plain loops that do the `init` of the block of `site`, for the elements that its loops touch.
Stmt plain_init(const Site& site) {
  const Block& block = *site.block();
  std::vector<For> loops;
  VarMap copies;
  for (const auto& [var, extent] : site.ranges(site.loops.size())) {
    if (role_of(var, block).spatial) loops.push_back({Var(var.name()), extent});
    copies[var] = role_of(var, block).spatial ? Expr(loops.back().var) : 0;
  }
  VarMap values;
  for (const BlockAxis& axis : block.axes) values[axis.var] = substitute(axis.value, copies);
  return wrap(loops, substitute(block.init, values));
}

Stmt use_intrinsic(const Stmt& wrapper, std::vector<LoopRange> loops, const TensorIntrinsic& intrinsic,
                   const PrimFunc& func) {
  const Stmt& nest = wrapper.as<Block>()->body;
  const std::vector<Site> sites = sites_of(nest);
  const auto is_plain = [](const Stmt& stmt) { return stmt.as<For>() || stmt.as<Block>(); };
  if (sites.size() != 1 || !as_production(sites[0]) || !std::ranges::all_of(sites[0].path, is_plain)) {
    throw Refusal{
        nest, "an intrinsic stands for loops around one block, which computes one element for each point"};
  }
  const Site& site = sites[0];
  const Block& block = *site.block();
  NodeSet<Var> inner;
  VarMap at_start;
  for (const LoopRange& loop : site.ranges(site.loops.size())) {
    inner.insert(loop.var);
    at_start[loop.var] = 0;
    loops.push_back(loop);
  }
  const Analyzer facts = facts_in(loops);
  const Expr guard = all_of(conjuncts(facts.simplify(block.where)));
  if (uses_any(guard, inner)) {
    throw Refusal{nest, fmt::format("the intrinsic does whole tiles, but this one may be cut by `{}`", guard),
                  "split by a factor of the extent, or pad_einsum first"};
  }

  Expr is_first = make_bool(true);
  for (const BlockAxis& axis : block.axes) {
    if (axis.kind == AxisKind::Reduce)
      is_first = logical_and(is_first, substitute(axis.value, at_start) == 0);
  }
  is_first = facts.simplify(is_first);
  const Instance instance(site, intrinsic, facts, func);
  Stmt code;
  if (domain_of(block, AxisKind::Reduce).empty() ||
      (block.init && intrinsic.whole && is_const(is_first, 1))) {
    if (!intrinsic.whole) throw Refusal{nest, "the intrinsic is a reduction, and the block is none"};
    code = instance.bind(intrinsic.whole);
  } else if (!intrinsic.update) {
    throw Refusal{
        nest,
        "the reduction has begun before these loops, and the intrinsic has no update that goes on with it"};
  } else if (!block.init) {
    code = instance.bind(intrinsic.update);
  } else if (intrinsic.whole && !intrinsic.reset) {
    code = If{is_first, instance.bind(intrinsic.whole), instance.bind(intrinsic.update)};
  } else {
    code = seq({If{is_first, intrinsic.reset ? instance.bind(intrinsic.reset) : plain_init(site)},
                instance.bind(intrinsic.update)});
  }
  return Tensorized{intrinsic.name, nest, guard ? Stmt(If{guard, code}) : code};
}

Stmt use_intrinsics(const Stmt& stmt, std::vector<LoopRange>& outer, const ScheduleState& state,
                    size_t& count) {
  if (const auto* block = stmt.as<Block>(); block && state.intrinsics.contains(block->name)) {
    Block used = *block;
    used.body = use_intrinsic(stmt, outer, state.intrinsics.at(block->name), state.func);
    ++count;
    return used;
  }
  if (const auto* loop = stmt.as<For>()) outer.push_back({loop->var, loop->extent});
  Stmt result =
      map_children(stmt, [&](const Stmt& child) { return use_intrinsics(child, outer, state, count); });
  if (stmt.as<For>()) outer.pop_back();
  return result;
}

}  // namespace

PrimFunc with_intrinsics(const ScheduleState& state) {
  PrimFunc func = state.func;
  if (state.intrinsics.empty()) return func;
  std::vector<LoopRange> outer;
  size_t count = 0;
  func.body = use_intrinsics(func.body, outer, state, count);
  if (count < state.intrinsics.size())
    throw Refusal{{}, "this would remove, or nest, a block that is tensorized", "tensorize last"};
  return func;
}

TensorIntrinsic make_intrinsic(std::string name, PrimFunc description, const PrimFunc& implementation) {
  const auto alike = [](const Buffer& a, const Buffer& b) {
    return a->dtype == b->dtype && a->shape.size() == b->shape.size();
  };
  require(description.scalar_positions == implementation.scalar_positions &&
              std::ranges::equal(description.buffers, implementation.buffers, alike),
          "the description and the implementation of the intrinsic {} must have parameters of the same types "
          "and ranks",
          quoted(name));
  VarMap values;
  for (size_t i = 0; i < description.scalar_positions.size(); ++i)
    values[implementation.scalars[i]] = description.scalars[i];
  TensorIntrinsic intrinsic{std::move(name), std::move(description)};
  NodeMap<Buffer, Buffer> views;
  for (size_t i = 0; i < implementation.buffers.size(); ++i) {
    BufferInfo view = *implementation.buffers[i];
    const Shape& shape = intrinsic.description.buffers[i]->shape;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      if (const Var var = Var::from(view.shape[dim])) values.emplace(var, shape[dim]);
      require(can_prove(substitute(view.shape[dim], values) == shape[dim]),
              "the description of the intrinsic {} gives {} the shape {}, and the implementation {}",
              quoted(intrinsic.name), view.name, shape, view.shape);
    }
    view.shape = shape;
    intrinsic.views.push_back(views[implementation.buffers[i]] = view);
  }

  const bool only_updates = any_stmt(intrinsic.description.body, [](const Stmt& stmt) {
    const auto* block = stmt.as<Block>();
    return block && !block->init && !domain_of(*block, AxisKind::Reduce).empty();
  });
  (only_updates ? intrinsic.update : intrinsic.whole) =
      substitute(replace_buffers(implementation.body, views), values);
  return intrinsic;
}

void Schedule::tensorize(const BlockName& block, const TensorIntrinsic& intrinsic) {
  Edit edit(*this, fmt::format("tensorize({}, {})", quoted(block), quoted(intrinsic.name)));
  const Stmt found = edit.find_statement(block);
  BlockName name = found.as<Block>()->name;
  if (!is_wrapper(found)) {
    name = edit.add_block(name + "_o", Coverage::Unknown);
    edit.replace(found, Block{.name = name, .body = found});
  }
  edit.intrinsics[name] = intrinsic;
  edit.commit();
}

void Schedule::tensorize(const Var& loop, const TensorIntrinsic& intrinsic) {
  Edit edit(*this, fmt::format("tensorize({}, {})", trace_.name_of(loop), quoted(intrinsic.name)));
  edit.intrinsics[edit.wrap_loop(edit.find(loop))] = intrinsic;
  edit.commit();
}

}  // namespace tw
