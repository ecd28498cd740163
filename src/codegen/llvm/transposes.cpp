#include "codegen/llvm/transposes.h"

#include <algorithm>
#include <bit>
#include <map>

#include "arith/affine.h"
#include "ir/builders.h"
#include "ir/equality.h"
#include "ir/visit.h"

namespace tw::codegen {
namespace {

/// Up to this, a load is shuffled already.
constexpr int64_t kShortStride = 4;

/// Loads with one stride, by their distance from the first that was found.
struct Columns {
  Buffer buffer;
  Ramp first;
  std::multimap<int64_t, Expr> loads;
};

void add_column(std::vector<Columns>& matrices, const Expr& expr, const Target& target) {
  const auto* load = expr.as<Load>();
  const auto* ramp = load && !load->mask && !load->indices.empty() ? load->indices[0].as<Ramp>() : nullptr;
  if (!ramp || reads_memory(load->indices[0]) ||
      const_int(ramp->stride).value_or(INT64_MAX) <= kShortStride || ramp->lanes < 4 ||
      ramp->lanes > target.lanes(kFloat32) || !std::has_single_bit<uint64_t>(ramp->lanes))
    return;
  for (auto& [buffer, first, loads] : matrices) {
    if (!buffer.same_as(load->buffer) || first.lanes != ramp->lanes || !equal(first.stride, ramp->stride))
      continue;
    if (const Affine gap = Affine::of(ramp->base - first.base); gap.terms().empty()) {
      loads.emplace(gap.constant(), expr);
      return;
    }
  }
  matrices.push_back({load->buffer, *ramp, {{0, expr}}});
}

class Turning {
 public:
  void add(const Columns& matrix) {
    const int64_t lanes = matrix.first.lanes;
    const int64_t left = matrix.loads.begin()->first;
    int64_t width = 0;
    while (width < lanes && matrix.loads.contains(left + width)) ++width;
    if (width <= std::max<int64_t>(lanes / 4, 2)) return;

    std::vector<Expr> rows(lanes);
    std::vector<int64_t> picks(lanes);
    for (int64_t n = 0; n < lanes; ++n) picks[n] = std::min(n, width - 1);
    for (int64_t n = 0; n < lanes; ++n) {
      const Expr start = matrix.first.base + matrix.first.stride * n + left;
      rows[n] = named(Shuffle{{matrix.buffer({Ramp{start, 1, width}})}, picks});
    }
    // Each round exchanges the corners of squares of half the size.
    for (int64_t half = lanes / 2; half > 0; half /= 2) {
      const std::vector<Expr> old = rows;
      for (int64_t n = 0; n < lanes; ++n) {
        for (int64_t lane = 0; lane < lanes; ++lane)
          picks[lane] = ((lane & half) != 0 ? lanes : 0) + (lane & ~half) + (n & half);
        rows[n] = named(Shuffle{{old[n & ~half], old[n | half]}, picks});
      }
    }
    for (const auto& [place, load] : matrix.loads) {
      if (place < left + width) columns_[load] = rows[place - left];
    }
  }

  Stmt apply(const Stmt& stores) const {
    if (columns_.empty()) return stores;
    Stmt body =
        rewrite_exprs(stores, [&](const Expr& e) { return columns_.contains(e) ? columns_.at(e) : e; });
    for (auto each = lets_.rbegin(); each != lets_.rend(); ++each)
      body = Let{each->first, each->second, body};
    return body;
  }

 private:
  Expr named(const Expr& value) { return lets_.emplace_back(Var("turned", value.dtype()), value).first; }

  std::vector<std::pair<Var, Expr>> lets_;
  NodeMap<Expr, Expr> columns_;
};

}  // namespace

Stmt use_transposes(const Stmt& root, const Target& target) {
  if (target.is_hexagon()) return root;
  return rewrite_bottom_up(root, [&](const Stmt& stmt) {
    const auto* run = stmt.as<Seq>();
    if (!run || !std::ranges::all_of(run->stmts, [](const Stmt& s) { return s.as<Store>() != nullptr; }))
      return stmt;
    std::vector<Columns> matrices;
    bool is_guarded = false;  // Then a load may be valid only where it stands.
    for_each_expr(stmt, [&](const Expr& e) {
      is_guarded =
          is_guarded || (e.as<Select>() && e.as<Select>()->lazy) || e.as<Checked>() || e.as<Extern>();
      add_column(matrices, e, target);
    });
    if (is_guarded || matrices.empty()) return stmt;
    const std::vector<Buffer> written = buffers_written(stmt);
    Turning turning;
    for (const Columns& matrix : matrices) {
      if (!contains(written, matrix.buffer)) turning.add(matrix);
    }
    return turning.apply(stmt);
  });
}

}  // namespace tw::codegen
