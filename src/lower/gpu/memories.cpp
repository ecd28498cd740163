// The layouts of fragments and of swizzled shared memory.
#include "lower/gpu/instructions.h"
#include "lower/gpu/passes.h"
#include "lower/rewriting.h"
#include "runtime/gpu/format.h"

namespace tw {
namespace {

constexpr int64_t kTileRows = 8;
/// A warp group's rows, which are dealt out to its warps.
constexpr int64_t kBandRows = 64;
constexpr int64_t kPiecesInRow = kPanelBytes / format::kGpuVectorBytes;

/// Replaces the last two of `indices`. What tells a fragment's thread gets dimensions of its own, which then
/// shrink to nothing.
std::vector<Expr> laid_out(const Buffer& buffer, std::vector<Expr> indices) {
  const Expr row = indices.end()[-2];
  const Expr column = indices.back();
  indices.resize(indices.size() - 2);
  const int64_t width = kPanelBytes / buffer->dtype.bytes();
  if (buffer->scope == kSwizzled) {
    indices.insert(indices.end(), {column / width, row, column % width});
  } else {
    indices.insert(indices.end(),
                   {row / kBandRows, row % kBandRows / 8, column / 8, row % 8, column % 8 / 2, column % 2});
  }
  return indices;
}

Buffer with_layout(const Buffer& buffer) {
  require(buffer->shape.size() >= 2 && buffer->strides.empty() && buffer->stride_rules.empty(),
          "{} is in {}, so it needs two dimensions or more, and no strides of its own", buffer->name,
          to_string(buffer->scope));
  BufferInfo info = *buffer;
  const Expr rows = info.shape.end()[-2];
  const Expr columns = info.shape.back();
  info.shape.resize(info.shape.size() - 2);
  const int64_t width = kPanelBytes / buffer->dtype.bytes();
  if (buffer->scope == kSwizzled) {
    info.shape.insert(info.shape.end(),
                      {ceil_div(columns, width), ceil_div(rows, kTileRows) * kTileRows, width});
    info.alignment = kTileRows * kPanelBytes;
  } else {
    info.shape.insert(info.shape.end(), {ceil_div(rows, kBandRows), ceil_div(min(rows, kBandRows), 8),
                                         ceil_div(columns, 8), 8, 4, 2});
  }
  return info;
}

bool has_layout(const Buffer& buffer) { return buffer->scope == kSwizzled || buffer->scope == kFragments; }

void require_known_readers(const Stmt& body, const Buffer& buffer) {
  for_each_expr(body, [&](const Expr& expr) {
    if (as_instruction(expr)) return;
    for_each_child(expr, [&](const Expr& child) {
      const auto* load = child.as<Load>();
      if ((child.as<Address>() && child.as<Address>()->buffer.same_as(buffer)) ||
          (load && load->buffer.same_as(buffer) && child.dtype().is_vector()))
        fail(ErrorKind::Unsupported, "{} is in {}, so its elements can only be reached one by one",
             buffer->name, to_string(buffer->scope));
    });
  });
}

Expr swizzled(const Buffer& buffer, const Expr& index, const Analyzer& facts) {
  const int64_t piece = format::kGpuVectorBytes / buffer->dtype.bytes();
  const int64_t row = piece * kPiecesInRow;
  // A vector that lies within a piece stays one.
  if (const auto* ramp = index.as<Ramp>();
      ramp && piece % ramp->lanes == 0 && aligned_start(index, ramp->lanes))
    return Ramp{swizzled(buffer, ramp->base, facts), ramp->stride, ramp->lanes};
  const auto tidy = [&](const Expr& part) { return index.dtype().is_vector() ? part : facts.simplify(part); };
  const Expr place = binary(BinaryOp::Xor, tidy(index % row / piece), tidy(index / row % kPiecesInRow));
  return tidy(index / row * row + index % piece) + place * piece;
}

}  // namespace

Stmt lay_out_memories(const Stmt& root) {
  return rewrite_bottom_up(root, [](const Stmt& stmt) -> Stmt {
    if (!stmt.as<Allocate>()) return stmt;
    Allocate allocation = *stmt.as<Allocate>();
    for (Buffer& buffer : allocation.buffers) {
      if (!has_layout(buffer)) continue;
      require_known_readers(allocation.body, buffer);
      const Buffer plain = std::exchange(buffer, with_layout(buffer));
      allocation.body = redirect_accesses(allocation.body, [&](Buffer& accessed, std::vector<Expr>& indices) {
        if (accessed.same_as(plain))
          std::tie(accessed, indices) = std::pair(buffer, laid_out(plain, indices));
      });
    }
    return allocation;
  });
}

Stmt swizzle_addresses(const Stmt& root, const Analyzer& facts) {
  const auto rewrite = [&](const Expr& expr) -> Expr {
    if (const auto* load = expr.as<Load>(); load && load->buffer->scope == kSwizzled)
      return Load{load->buffer, {swizzled(load->buffer, load->indices[0], facts)}, load->mask};
    if (const auto* at = expr.as<Address>(); at && at->buffer->scope == kSwizzled)
      return Address{at->buffer, swizzled(at->buffer, at->offset, facts), at->extent, at->permission};
    return expr;
  };
  Stmt result = map_operands(map_children_with_facts(root, facts, &swizzle_addresses),
                             [&](const Expr& operand) { return rewrite_exprs(operand, rewrite); });
  const auto* store = result.as<Store>();
  if (!store || store->buffer->scope != kSwizzled) return result;
  return Store{store->buffer, {swizzled(store->buffer, store->indices[0], facts)}, store->value, store->mask};
}

}  // namespace tw
