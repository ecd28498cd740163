#include "ops/fixed_point.h"

#include <cmath>

#include "ir/byte_dot.h"
#include "ir/fixed_point.h"
#include "ops/bits.h"
#include "ops/products.h"

namespace tw {
namespace {

using enum BinaryOp;

constexpr int64_t kFractionBits = 23;
constexpr int64_t kInfinity = 0x7f800000;

Expr size_of(const Expr& bits) { return binary(And, bits, INT32_MAX); }
Expr exponent_of(const Expr& bits) { return binary(Shr, size_of(bits), kFractionBits); }
/// From 2^30 up.
Expr mantissa_of(const Expr& bits) { return binary(Or, size_of(binary(Shl, bits, 7)), 1 << 30); }

/// The bits of the float32 that is nearest to `integer`, times 2^power. It has no subnormal.
Expr float_bits(const Expr& integer, const Expr& power) {
  const Expr bits = bits_of(cast(kFloat32, integer));
  const Expr exponent = exponent_of(bits) + power;
  const Expr in_range = select(exponent > 254, binary(Or, binary(And, bits, INT32_MIN), kInfinity),
                               bits + binary(Shl, power, kFractionBits));
  return select(integer == 0 || exponent < 1, make_int(kInt32, 0), in_range);
}

/// The bytes that `rescaled` gives. The last three tensors are broadcast.
Tensor requantize(const Tensor& total, const Tensor& bias, const Tensor& multiplier, const Tensor& zero,
                  int64_t lowest, int64_t highest, DataType dtype) {
  const auto element = [&](const Index& i) {
    const Expr level = rescaled(total(i), broadcast_load(bias, i), broadcast_load(multiplier, i),
                                broadcast_load(zero, i), lowest, highest);
    return as_byte(min(max(level, 0), 255), dtype);
  };
  return compute(total.shape(), element, "requantize");
}

/// `dequantize` of bytes, to the last bit: the product with the scale's mantissa fits in 32 bits.
Tensor dequantize_exactly(const Tensor& q, double scale, int64_t zero) {
  int exponent = 0;
  const auto mantissa = static_cast<int64_t>(std::ldexp(std::frexp(scale, &exponent), kFractionBits + 1));
  const auto element = [&](const Index& i) -> Expr {
    const Expr steps = cast(kInt32, q(i)) - zero;
    const Expr size = cast(kUInt32, max(steps, -steps)) * mantissa;
    const Expr bits = float_bits(size, make_int(kInt32, exponent - kFractionBits - 1));
    return Reinterpret{kFloat32, binary(Or, bits, binary(And, steps, INT32_MIN))};
  };
  return compute(q.shape(), element, "dequantize");
}

/// Like `byte_matmul`, but the bytes of `a` are the signed ones.
Tensor reversed_byte_matmul(const Tensor& a, const Tensor& b) {
  return matrix_product(a, b, false, false, [](const Expr& x, const Expr& w) { return byte_dot(w, x); });
}

// A product of floats with 4-bit weights. Each group of a row is quantised to bytes, with a step that is a
// whole multiple of one unit for the row, so that the groups' sums can be added as integers:
//
//   x[m, g, k] = levels[m, g, k] * steps[m, g] * 2^(exponents[m] - kUnitShift) / 127

constexpr int64_t kUnitShift = 140;

/// The bits of the largest size in each group.
Tensor group_extremes(const Tensor& x) {
  const Axis k = reduce_axis(x.dim(2));
  return compute(
      part(x.shape(), 0, 2), [&](const Index& i) { return max_over(k, size_of(bits_of(x(i[0], i[1], k)))); },
      "extremes");
}

/// A row that is all but zero gets a unit that keeps it so.
Tensor row_exponents(const Tensor& extremes) {
  const Axis g = reduce_axis(extremes.dim(1), "g");
  return compute(
      {extremes.dim(0)}, [&](const Index& i) { return max_over(g, max(exponent_of(extremes(i[0], g)), 32)); },
      "exponents");
}

/// From 1 to 2^14.
Tensor group_steps(const Tensor& extremes, const Tensor& exponents) {
  const auto element = [&](const Index& i) {
    const Expr shift = min(exponents(i[0]) - exponent_of(extremes(i)) + 17, 31);
    return cast(kInt16, binary(Shr, mantissa_of(extremes(i)), shift) + 1);
  };
  return compute(extremes.shape(), element, "steps");
}

Tensor group_factors(const Tensor& steps) {
  return compute(
      steps.shape(), [&](const Index& i) { return bits_of(127.0 / cast(kFloat32, steps(i))); }, "factors");
}

Tensor group_levels(const Tensor& x, const Tensor& factors, const Tensor& exponents) {
  const auto element = [&](const Index& i) {
    const Expr factor = factors(i[0], i[1]);
    return scaled_to_integer(bits_of(x(i)), mantissa_of(factor),
                             exponent_of(factor) - exponents(i[0]) + (kUnitShift - 126));
  };
  return compute(x.shape(), element, "levels");
}

/// The lowest bytes of each four int32s along the last axis, as a word.
Tensor pack_low_bytes(const Tensor& x) {
  const auto element = [&](const Index& i) {
    return word_of_bytes([&](int64_t n) { return binary(And, x(with_last(i, i.back() * 4 + n)), 255); });
  };
  return compute(with_last(x.shape(), x.dim(-1) / 4), element, "words");
}

/// The result has the shape (rows, 2, columns / 2): a byte of `weights` holds a level for each half. The
/// scale of a group and a column is scales * 2^(powers - 31) * 127. `sums` are those of each group's levels.
Tensor nibble_matmul(const Tensor& words, const Tensor& weights, const Tensor& sums, const Tensor& steps,
                     const Tensor& exponents, const Tensor& zero, const Tensor& scales,
                     const Tensor& powers) {
  const int64_t per_group = *const_int(words.dim(1) / sums.dim(1));
  const Axis g = reduce_axis(sums.dim(1), "g");
  const auto term = [&](const Index& i) {
    // The dot product of whole bytes is that of the low halves, plus 16 times that of the high ones.
    Expr low;
    Expr whole;
    for (int64_t k = 0; k < per_group; ++k) {
      const Expr x = words(i[0], g * per_group + k);
      const Expr w = weights(g * per_group + k, i[2]);
      low = low ? low + byte_dot(binary(And, w, 0x0f0f0f0f), x) : byte_dot(binary(And, w, 0x0f0f0f0f), x);
      whole = whole ? whole + byte_dot(w, x) : byte_dot(w, x);
    }
    const Index place{g, i[1], i[2]};
    const Expr dot =
        select(i[1] == 0, low, binary(Shr, whole - low, 4)) - broadcast_load(zero, place) * sums(i[0], g);
    return sum(g, high_product(dot * cast(kInt32, steps(i[0], g)), scales(place)));
  };
  const Tensor total = compute({words.dim(0), 2, weights.dim(1)}, term, "total");
  const auto element = [&](const Index& i) -> Expr {
    const Expr bits = float_bits(total(i), powers(i[1], i[2]) + (exponents(i[0]) - kUnitShift));
    return Reinterpret{kFloat32, select(exponents(i[0]) == 255, make_int(kInt32, INT32_MAX), bits)};
  };
  return compute(total.shape(), element, "product");
}

}  // namespace

Expr narrowed(const Expr& level, int64_t lowest, int64_t highest) {
  const Expr raised = lowest > 0 ? max(level, lowest) : level;
  return highest < 255 ? min(raised, highest) : raised;
}

Expr rescaled(const Expr& total, const Expr& bias, const Expr& multiplier, const Expr& zero, int64_t lowest,
              int64_t highest) {
  return narrowed(high_product(total + bias, multiplier) + zero, lowest, highest);
}

Expr scaled_to_integer(const Expr& bits, const Expr& mantissa, const Expr& exponent) {
  const Expr shift = min(max((156 - exponent) - exponent_of(bits), 19), 31);
  const Expr size = binary(Shr, binary(Shr, high_product(mantissa_of(bits), mantissa), shift) + 1, 1);
  return select(bits < 0, -size, size);
}

void add_fixed_point(OperatorRegistry& registry) {
  registry.add("requantize", requantize, {"lowest", "highest", "dtype"});
  registry.add("dequantize_exactly", dequantize_exactly, {"scale", "zero"});
  registry.add("reversed_byte_matmul", reversed_byte_matmul);
  registry.add("group_extremes", group_extremes);
  registry.add("row_exponents", row_exponents);
  registry.add("group_steps", group_steps);
  registry.add("group_factors", group_factors);
  registry.add("group_levels", group_levels);
  registry.add("pack_low_bytes", pack_low_bytes);
  registry.add("nibble_matmul", nibble_matmul);
}

}  // namespace tw
