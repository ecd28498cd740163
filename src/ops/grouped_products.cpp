// A product of floats with weights that are quantised in groups. Each group of a row is quantised to bytes
// too, so that it is summed as integers, and scaled once:
//
//   y[m, n] = sum over g of
//       (bytes[m, g] . levels[g, n] - zero * sum(bytes[m, g])) * steps[m, g] * scale[g, n]
//
// Word j of a group of 4 w bytes holds the elements j, j + w, j + 2 w and j + 3 w, so that packing them moves
// nothing between lanes.
#include <bit>

#include "ir/byte_dot.h"
#include "ops/bits.h"

namespace tw {
namespace {

using enum BinaryOp;

/// The least size of a group's largest element, whose reciprocal is still finite.
constexpr float kLeastPeak = 1e-35F;

void require_groups(const Tensor& x) {
  require(x.dtype() == kFloat32 && x.rank() == 3 && const_int(x.dim(2)).value_or(1) % 4 == 0,
          "needs float32 of the shape (rows, groups, a multiple of 4), got {}{}", x.dtype(), x.shape());
}

/// What one level stands for, by (row, group). A NaN or an infinity in a group is passed on.
Tensor byte_steps(const Tensor& x) {
  require_groups(x);
  const Axis k = reduce_axis(x.dim(2));
  const auto size = [&](const Index& i) {
    return max_over(k, binary(And, bits_of(x(i[0], i[1], k)), INT32_MAX));
  };
  const Tensor peaks = compute({x.dim(0), x.dim(1)}, size, "peaks");
  const auto step = [&](const Index& i) {
    return Expr(Reinterpret{kFloat32, max(peaks(i), std::bit_cast<int32_t>(kLeastPeak))}) / 127.0;
  };
  return compute(peaks.shape(), step, "steps");
}

/// By (group, row, word).
Tensor byte_words(const Tensor& x, const Tensor& steps) {
  require_groups(x);
  require_shape(steps, {x.dim(0), x.dim(1)}, "the steps");
  const Expr words = x.dim(2) / 4;
  const auto element = [&](const Index& i) {
    return word_of_bytes([&](int64_t n) {
      return binary(And, bits_of(x(i[1], i[0], i[2] + words * n) * (1.0 / steps(i[1], i[0])) + kRounder),
                    255);
    });
  };
  return compute({x.dim(1), x.dim(0), words}, element, "words");
}

/// `factor` times the sum of the signed bytes along the last axis.
Tensor byte_sums(const Tensor& words, int64_t factor) {
  require(words.dtype() == kInt32 && words.rank() > 0, "needs words of four bytes, got {}{}", words.dtype(),
          words.shape());
  const Axis k = reduce_axis(words.dim(-1));
  const auto term = [&](const Index& i) {
    // With 128 added to each, two bytes at a time are summed in the halves of a word.
    const Expr raised = binary(Xor, words(joined({i, {k}})), static_cast<int32_t>(0x80808080));
    const Expr pairs = binary(And, raised, 0x00ff00ff) + binary(And, binary(Shr, raised, 8), 0x00ff00ff);
    return sum(k, binary(And, pairs, 0xffff) + binary(Shr, pairs, 16));
  };
  const Tensor raised = compute(part(words.shape(), 0, words.rank() - 1), term, "raised");
  const auto element = [&](const Index& i) {
    return (raised(i) - cast(kInt32, words.dim(-1) * 512)) * factor;
  };
  return compute(raised.shape(), element, "sums");
}

/// `words` are by (group, rows..., word), `sums` by (group, rows...) and `steps` by (rows..., group).
/// `levels` are by (group, word, column): if a group has half as many words, their low nibbles go with the
/// even ones of `words`, and the high with the odd. `scales` and `zeros` are by (group, column). With no
/// `zeros`, `sums` come multiplied by minus the zero point.
Tensor grouped_matmul(const Tensor& words, const Tensor& levels, const Tensor& steps, const Tensor& sums,
                      const Tensor& scales, const std::optional<Tensor>& zeros, bool is_signed) {
  require(words.dtype() == kInt32 && levels.dtype() == kInt32 && words.rank() >= 2 && levels.rank() == 3,
          "cannot multiply {}{} by {}{}", words.dtype(), words.shape(), levels.dtype(), levels.shape());
  const int64_t count = const_int(words.dim(-1)).value_or(0);
  const bool has_nibbles = is_const(levels.dim(1) * 2, count);
  require(count > 0 && count <= 64, "a group must have from 1 to 64 words, got {}", words.dim(-1));
  require_shape(levels, {words.dim(0), has_nibbles ? count / 2 : count, levels.dim(2)}, "the levels");
  const Shape rows = part(words.shape(), 1, words.rank() - 1);
  require_shape(sums, joined({{words.dim(0)}, rows}), "the sums");
  require_shape(steps, joined({rows, {words.dim(0)}}), "the steps");
  for (const Tensor& each : {scales, zeros.value_or(scales)})
    require_shape(each, {words.dim(0), levels.dim(2)}, "the scales and zero points");

  const Axis g = reduce_axis(words.dim(0), "g");
  const auto term = [&](const Index& i) {
    const Index group = joined({{g}, part(i, 0, std::ssize(i) - 1)});
    Expr dot = zeros ? make_int(kInt32, 0) : sums(group);
    for (int64_t k = 0; k < count; ++k) {
      const Expr x = words(joined({group, {k}}));
      Expr w = levels(g, has_nibbles ? k / 2 : k, i.back());
      if (has_nibbles) w = nibbles_of(w, k % 2 == 1);
      dot = dot + (is_signed ? signed_byte_dot(x, w) : byte_dot(w, x));
    }
    Expr total = cast(kFloat32, dot);
    if (zeros) total = total - cast(kFloat32, (*zeros)(g, i.back())) * cast(kFloat32, sums(group));
    return sum(g, total * steps(with_last(i, g)) * cast(kFloat32, scales(g, i.back())));
  };
  return compute(joined({rows, {levels.dim(2)}}), term, "product");
}

}  // namespace

void add_grouped_products(OperatorRegistry& registry) {
  registry.add("byte_steps", byte_steps);
  registry.add("byte_words", byte_words);
  registry.add("byte_sums", byte_sums, {"factor"});
  registry.add("grouped_matmul", grouped_matmul, {"is_signed"});
}

}  // namespace tw
