#include "arith/access.h"

#include "ir/visit.h"

namespace tw {
namespace {

/// A load that equals no other.
Expr unknown(const std::string& name, DataType type) {
  return broadcast(cast(type, Buffer(BufferInfo{name, kInt64})({})), type.lanes);
}

Expr lane_of(const Expr& vector, const Var& lane) {
  if (const auto* ramp = vector.as<Ramp>()) return ramp->base + ramp->stride * lane;
  if (const auto* splat = vector.as<Broadcast>()) return splat->value;
  if (!vector.dtype().is_vector()) return vector;
  if (!vector.as<Binary>() && !vector.as<Call>() && !vector.as<Select>())
    return unknown("_", vector.dtype().element());
  return map_children(vector, [&](const Expr& operand) { return lane_of(operand, lane); });
}

class Collector {
 public:
  Collector(const Analyzer& facts, const std::vector<Buffer>& wanted, std::vector<Access>& found)
      : wanted_(&wanted), found_(&found), facts_(facts) {}

  void visit(const Stmt& stmt) const {
    if (const auto* loop = stmt.as<For>()) {
      visit(loop->extent);
      Collector inner = *this;
      inner.loops_.push_back({loop->var, substitute(loop->extent, values_)});
      inner.facts_.bind(loop->var, inner.loops_.back().extent);
      inner.visit(loop->body);
    } else if (const auto* branch = stmt.as<If>()) {
      visit(branch->cond);
      guarded(branch->cond).visit(branch->then_body);
      if (branch->else_body) guarded(logical_not(branch->cond)).visit(branch->else_body);
    } else if (const auto* let = stmt.as<Let>()) {
      visit(let->value);
      Collector inner = *this;
      inner.define(let->var, let->value);
      inner.visit(let->body);
    } else if (const auto* block = stmt.as<Block>()) {
      Collector inner = *this;
      inner.block_ = block;
      if (block->where) {
        inner.visit(block->where);
        inner = inner.guarded(block->where);
      }
      for (const BlockAxis& axis : block->axes) {
        inner.visit(axis.value);
        inner.define(axis.var, axis.value);
      }
      inner.visit(block->init);
      inner.visit(block->body);
    } else if (const auto* intrinsic = stmt.as<Tensorized>()) {
      visit(intrinsic->description);
    } else {
      const auto descend = [&](const auto& child) { visit(child); };
      for_each_child(stmt, descend, descend);
      if (const auto* store = stmt.as<Store>()) record(store->buffer, store->indices, true, store->mask);
    }
  }

 private:
  void visit(const Expr& expr) const {
    if (const auto* choice = expr.as<Select>(); choice && choice->lazy) {
      visit(choice->cond);
      guarded(choice->cond).visit(choice->a);
      if (reads_memory(choice->b)) guarded(logical_not(choice->cond)).visit(choice->b);
      return;
    }
    for_each_child(expr, [&](const Expr& child) { visit(child); });
    if (const auto* load = expr.as<Load>()) record(load->buffer, load->indices, false, load->mask);
    if (const auto* address = expr.as<Address>()) {
      std::vector<Expr> anywhere;
      while (anywhere.size() < address->buffer->shape.size()) anywhere.push_back(unknown("_", kIndex));
      if (address->reads()) record(address->buffer, anywhere, false);
      if (address->writes()) record(address->buffer, anywhere, true);
    }
  }

  Collector guarded(const Expr& cond) const {
    Collector inner = *this;
    const Expr resolved = substitute(cond, values_);
    inner.guard_ = logical_and(guard_, resolved);
    inner.facts_.assume(resolved);
    return inner;
  }

  /// Memory may change after a value is read from it, so nothing is known of such a value.
  void define(const Var& var, const Expr& value) {
    values_[var] = reads_memory(value) ? unknown(var.name(), var.dtype()) : substitute(value, values_);
  }

  void record(const Buffer& buffer, std::vector<Expr> indices, bool is_write, const Expr& mask = {}) const {
    if (!contains(*wanted_, buffer)) return;
    if (!indices.empty() && indices.back().dtype().is_vector()) {
      Collector inner = *this;
      const LoopRange& lanes =
          inner.loops_.emplace_back(LoopRange{Var("lane"), indices.back().dtype().lanes});
      inner.facts_.bind(lanes.var, lanes.extent);
      indices.back() = lane_of(substitute(indices.back(), values_), lanes.var);
      return inner.record(buffer, std::move(indices), is_write,
                          mask ? lane_of(substitute(mask, values_), lanes.var) : mask);
    }
    if (mask) return guarded(mask).record(buffer, std::move(indices), is_write);
    for (Expr& index : indices) {
      index = facts_.simplify(substitute(index, values_));
    }
    found_->push_back({buffer, std::move(indices), is_write, loops_, guard_, facts_, block_});
  }

  const std::vector<Buffer>* wanted_;
  std::vector<Access>* found_;
  Analyzer facts_;
  std::vector<LoopRange> loops_;
  VarMap values_;
  Expr guard_;
  const Block* block_ = nullptr;
};

}  // namespace

Analyzer facts_in(const std::vector<LoopRange>& loops) {
  Analyzer facts;
  for (const LoopRange& loop : loops) facts.bind(loop.var, loop.extent);
  return facts;
}

std::vector<Access> collect_accesses(const Stmt& root, const Analyzer& facts,
                                     const std::vector<Buffer>& wanted) {
  std::vector<Access> found;
  Collector(facts, wanted, found).visit(root);
  return found;
}

std::vector<Buffer> shared_buffers_written(const Stmt& root) {
  std::vector<Buffer> buffers = buffers_written(root);
  for_each_stmt(root, [&](const Stmt& stmt) {
    if (const auto* allocation = stmt.as<Allocate>()) {
      std::erase_if(buffers, [&](const Buffer& buffer) { return contains(allocation->buffers, buffer); });
    }
  });
  return buffers;
}

}  // namespace tw
