#include <cmath>

#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"
#include "runtime/gpu/format.h"

namespace tw {
namespace {

bool is_zero(const Expr& value) {
  const auto* real = unbroadcast(value).as<FloatImm>();
  return real ? real->value == 0 && !std::signbit(real->value) : is_const(value, 0);
}

/// Of the first `count` lanes, how many satisfy `cond`, if those come first. Otherwise null.
Expr leading_lanes(const Expr& cond, Expr count) {
  for (const Expr& conjunct : conjuncts(cond)) {
    const Expr& part = unbroadcast(conjunct);
    const auto* test = part.as<Binary>();
    const auto* ramp = test && test->op == BinaryOp::Lt ? test->a.as<Ramp>() : nullptr;
    if (reads_memory(part)) return {};
    if (!part.dtype().is_vector()) {
      count = select(part, count, 0);
    } else if (ramp && is_const(ramp->stride, 1) && test->b.as<Broadcast>()) {
      count = min(count, max(test->b.as<Broadcast>()->value - ramp->base, 0));
    } else {
      return {};
    }
  }
  return count;
}

/// Null unless `store` moves one aligned piece from global memory that stays as it is, or zeros in its place.
Stmt as_async_copy(const Store& store, const std::vector<Buffer>& written) {
  const int64_t lanes = store.value.dtype().lanes;
  const int64_t bytes = lanes * store.buffer->dtype.bytes();
  Expr value = store.value;
  Expr count = lanes;
  while (count && value.as<Select>() && is_zero(value.as<Select>()->b)) {
    count = leading_lanes(value.as<Select>()->cond, count);
    value = value.as<Select>()->a;
  }
  const auto* load = value.as<Load>();
  if (load && count && load->mask) count = leading_lanes(load->mask, count);
  if (!load || !count || store.mask || load->buffer->scope != Scope::Global ||
      contains(written, load->buffer) || (bytes != 4 && bytes != 8 && bytes != format::kGpuVectorBytes))
    return {};
  const auto start = [&](const Expr& index) { return lanes == 1 ? index : aligned_start(index, lanes); };
  const Expr to = start(store.indices[0]);
  const Expr from = start(load->indices[0]);
  if (!to || !from || reads_memory(from)) return {};
  return instruction_call(Instruction::StartCopy, {Address{store.buffer, to, lanes, Permission::Write},
                                                   Address{load->buffer, from, lanes, Permission::Read},
                                                   count * store.buffer->dtype.bytes()});
}

}  // namespace

Stmt start_copies(const Stmt& kernel, const std::vector<Buffer>& awaited, std::vector<std::string>& notes) {
  const std::vector<Buffer> written = buffers_written(kernel);
  return rewrite_bottom_up(kernel, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    if (!store || !contains(awaited, store->buffer)) return stmt;
    Stmt copy = as_async_copy(*store, written);
    if (copy) return copy;
    add_note(notes, fmt::format(
                        "{} is filled synchronously, since that is no plain copy of 4, 8 or 16 aligned bytes",
                        store->buffer->name));
    return stmt;
  });
}

}  // namespace tw
