#include "ir/builders.h"
#include "ir/visit.h"
#include "lower/dsp/passes.h"
#include "runtime/core/copies.h"

namespace tw {
namespace {

const Extern* as_dma(const Expr& expr) {
  const auto* call = expr.as<Extern>();
  return call && call->callee == ExternKind::Packed && call->name == name_of(runtime::CopyCall::Start)
             ? call
             : nullptr;
}

void add_checks(const Expr& expr, const std::vector<Buffer>& watched, std::vector<Stmt>& checks) {
  if (const auto* choice = expr.as<Select>(); choice && choice->lazy) return;
  for_each_child(expr, [&](const Expr& child) { add_checks(child, watched, checks); });
  const auto* load = expr.as<Load>();
  if (!load || load->mask || !contains(watched, load->buffer)) return;
  const Expr& index = load->indices[0];
  const auto* ramp = index.as<Ramp>();
  if (index.dtype().is_vector() && !ramp) return;
  const int64_t count = ramp && is_const(ramp->stride, 1) ? ramp->lanes : 1;
  checks.emplace_back(
      Evaluate{Extern{kInt32,
                      ExternKind::Packed,
                      name_of(runtime::CopyCall::CheckRead),
                      {Address{load->buffer, ramp ? ramp->base : index, count, Permission::Read},
                       count * load->buffer->dtype.bytes(), StringImm{load->buffer->name}}}});
}

}  // namespace

bool starts_dma(const Stmt& root) { return any_expr(root, &as_dma); }

Stmt check_dma_reads(const Stmt& root) {
  std::vector<Buffer> watched;
  for_each_expr(root, [&](const Expr& expr) {
    const Extern* copy = as_dma(expr);
    if (const auto* address = copy && copy->args.size() > 1 ? copy->args[1].as<Address>() : nullptr)
      watched.push_back(address->buffer);
  });
  return rewrite_bottom_up(root, [&](const Stmt& stmt) {
    std::vector<Stmt> steps;
    for_each_operand(stmt, [&](const Expr& expr) { add_checks(expr, watched, steps); });
    steps.push_back(stmt);
    return seq(steps);
  });
}

}  // namespace tw
