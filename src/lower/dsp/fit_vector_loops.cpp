#include <algorithm>
#include <bit>

#include "ir/builders.h"
#include "ir/fixed_point.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "lower/dsp/passes.h"
#include "lower/passes.h"
#include "lower/rewriting.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kWordLanes = kHvxBytes / 4;
/// Fewer lanes than this are done sooner one by one.
constexpr int64_t kFewestLanes = 5;
/// Up to this stride, a load reads whole registers and shuffles them.
constexpr int64_t kLongestStride = 4;

bool has_stride_within(const Expr& index, int64_t most) {
  const auto* ramp = index.as<Ramp>();
  return !index.dtype().is_vector() || (ramp && std::abs(const_int(ramp->stride).value_or(most + 1)) <= most);
}

/// Why HVX cannot compute a vector, or nothing.
std::string obstacle_in(const Expr& expr) {
  const DataType type = expr.dtype();
  if (const auto product = as_high_product(expr)) return obstacle_in(product->a) + obstacle_in(product->b);
  if (type.is_vector()) {
    const auto* load = expr.as<Load>();
    const auto* call = expr.as<Call>();
    const auto* op = expr.as<Binary>();
    if (type.bits == 64 && !type.is_index()) return fmt::format("HVX has no {}", type.element());
    if (load && !has_stride_within(load->indices[0], kLongestStride))
      return fmt::format("the elements that it reads of {} are not neighbours", load->buffer->name);
    if (call && call->op >= Intrinsic::Sin) return "sin, cos and pow are computed in float64";
    if (op && type.is_integer() && op->op >= BinaryOp::Div && op->op <= BinaryOp::TruncMod &&
        !const_int(op->b))
      return "HVX cannot divide integers";
    if (expr.as<Checked>()) return "it checks an index in each lane";
  }
  std::string found;
  for_each_child(expr, [&](const Expr& child) { found = found.empty() ? obstacle_in(child) : found; });
  return found;
}

std::string obstacle_in(const Stmt& vectors) {
  std::string found;
  for_each_stmt(vectors, [&](const Stmt& stmt) {
    const auto* store = stmt.as<Store>();
    if (store && !has_stride_within(store->indices[0], 1))
      found = fmt::format("the elements that it writes of {} are not neighbours", store->buffer->name);
    for_each_operand(stmt, [&](const Expr& expr) { found = found.empty() ? obstacle_in(expr) : found; });
  });
  return found;
}

}  // namespace

Stmt fit_vector_loops(const Stmt& root, std::vector<std::string>& notes) {
  return rewrite_bottom_up(root, [&](const Stmt& stmt) -> Stmt {
    const auto* found = stmt.as<For>();
    if (!found || found->mode != LoopMode::Vectorized || !const_int(found->extent)) return stmt;
    For loop = *found;
    const int64_t lanes = *const_int(loop.extent);
    std::vector<std::string> unused;
    const std::string obstacle = lanes < kFewestLanes ? fmt::format("it has only {} lanes", lanes)
                                                      : obstacle_in(vectorize_loops(stmt, unused));
    if (!obstacle.empty()) {
      add_note(notes, fmt::format("the loop `{}` stays scalar, since {}", loop.var, obstacle));
      loop.mode = LoopMode::Serial;
      return loop;
    }
    const int64_t whole = lanes > kHvxBytes
                              ? round_up(lanes, kWordLanes)
                              : std::max(static_cast<int64_t>(std::bit_ceil<uint64_t>(lanes)), kWordLanes);
    if (whole == lanes) return stmt;
    loop.extent = whole;
    loop.body = If{loop.var < lanes, loop.body};
    return loop;
  });
}

}  // namespace tw
