#include <algorithm>
#include <bit>
#include <cmath>

#include "optimize/dsp_passes.h"
#include "optimize/passes.h"
#include "optimize/rewriter.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A group's sum of products then fits in 17 bits.
constexpr int64_t kLargestGroup = 32;

/// The constants of `nibble_matmul`, from those of `matmul_by_levels`.
class NibbleWeights {
 public:
  NibbleWeights(const Rewriter& out, const Binding& product, int64_t group, int64_t lanes)
      : depth_(*const_int(out[product.inputs[0]].result.dim(-1))),
        columns_(*const_int(product.result.dim(-1))),
        half_(round_up(ceil_div(columns_, 2), lanes)),
        group_(group),
        block_(integer_attribute(product, "block")),
        levels_(static_cast<const uint8_t*>(out[product.inputs[1]].data.get())),
        scales_(numbers_of(out[product.inputs[2]])),
        zeros_(numbers_of(out[product.inputs[3]])) {}

  bool is_usable() const {
    const size_t count = depth_ / block_ * columns_;
    return scales_.size() == count && (zeros_.size() == 1 || zeros_.size() == count) &&
           std::ranges::all_of(scales_, [](double scale) { return std::isfinite(scale); }) &&
           std::ranges::all_of(
               zeros_, [](double zero) { return zero >= 0 && zero <= 15 && zero == std::floor(zero); });
  }

  ValueId words(Rewriter& out) const {
    std::vector<int32_t> words(depth_ / 4 * half_);
    for (int64_t k = 0; k < depth_; ++k) {
      for (int64_t n = 0; n < columns_; ++n) {
        const int32_t level = levels_[k / 2 * columns_ + n] >> k % 2 * 4 & 15;
        words[k / 4 * half_ + n % half_] |= level << (k % 4 * 8 + n / half_ * 4);
      }
    }
    return out.int32s({depth_ / 4, half_}, words);
  }

  /// Appends the zero points, the scales and the powers. Each column's sum over all groups fits in 31 bits.
  void add_to(std::vector<ValueId>& inputs, Rewriter& out) const {
    const int64_t groups = depth_ / group_;
    std::vector<int32_t> zeros(groups * 2 * half_);
    std::vector<int32_t> scales(zeros.size());
    std::vector<int32_t> powers(2 * half_);
    for (int64_t n = 0; n < columns_; ++n) {
      const auto at = [&](int64_t g) { return g * group_ / block_ * columns_ + n; };
      double total = 0;
      for (int64_t g = 0; g < groups; ++g) total += std::abs(scales_[at(g)]) / 127;
      std::frexp(total * 1.001, &powers[n]);
      for (int64_t g = 0; g < groups; ++g) {
        scales[g * 2 * half_ + n] =
            static_cast<int32_t>(std::llround(std::ldexp(scales_[at(g)] / 127, 31 - powers[n])));
        zeros[g * 2 * half_ + n] = static_cast<int32_t>(zeros_[zeros_.size() == 1 ? 0 : at(g)]);
      }
    }
    const bool is_uniform = std::ranges::count(zeros_, zeros_[0]) == std::ssize(zeros_);
    inputs.push_back(is_uniform ? out.scalar(kInt32, zeros_[0]) : out.int32s({groups, 2, half_}, zeros));
    inputs.push_back(out.int32s({groups, 2, half_}, scales));
    inputs.push_back(out.int32s({2, half_}, powers));
  }

 private:
  int64_t depth_;
  int64_t columns_;
  int64_t half_;
  int64_t group_;
  int64_t block_;
  const uint8_t* levels_;
  std::vector<double> scales_;
  std::vector<double> zeros_;
};

std::optional<ValueId> nibble_product(Rewriter& out, const Binding& product, int64_t lanes) {
  const Binding& a = out[product.inputs[0]];
  const int64_t block = integer_attribute(product, "block");
  const int64_t group = std::min(block, kLargestGroup);
  const int64_t depth = const_int(a.result.dim(-1)).value_or(0);
  if (integer_attribute(product, "bits") != 4 || !out[product.inputs[1]].is_constant() ||
      a.result.rank() < 2 || group < 4 || !std::has_single_bit<uint64_t>(block) || depth == 0 ||
      depth % block != 0) {
    return std::nullopt;
  }
  const NibbleWeights weights(out, product, group, lanes);
  if (!weights.is_usable()) return std::nullopt;

  const Expr rows = element_count(with_last(a.shape(), 1));
  const ValueId x = out.reshape(out.cast(product.inputs[0], kFloat32), {rows, depth / group, group});
  const ValueId extremes = out.call("group_extremes", {x});
  const ValueId exponents = out.call("row_exponents", {extremes});
  const ValueId steps = out.call("group_steps", {extremes, exponents});
  const ValueId levels = out.call("group_levels", {x, out.call("group_factors", {steps}), exponents});
  std::vector<ValueId> inputs{
      out.call("pack_low_bytes", {out.reshape(levels, {rows, depth})}), weights.words(out),
      out.call("sum", {levels}, {{"axes", Shape{2}}, {"keep_dims", Expr(0)}}), steps, exponents};
  weights.add_to(inputs, out);
  const ValueId halves = out.call("nibble_matmul", inputs);
  ValueId y = out.reshape(halves, with_last(product.shape(), out[halves].shape()[2] * 2));
  if (const_int(out[y].result.dim(-1)) != const_int(product.result.dim(-1)))
    y = out.slice(y, -1, 0, product.result.dim(-1));
  return out.cast(y, product.dtype());
}

}  // namespace

Graph use_nibble_products(const Graph& graph, const Target& target) {
  return merge_common_subexpressions(
      Rewriter::run(graph, [&](Rewriter& out, const Binding& binding, ValueId) {
        return binding.op == "coarse_matmul_by_levels" ? nibble_product(out, binding, target.lanes(kInt32))
                                                       : std::nullopt;
      }));
}

}  // namespace tw
