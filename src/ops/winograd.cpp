// 3x3 convolution by Winograd's minimal filtering. A tile of m by m results is
//
//   A' [(G w G') * (B' d B)] A
//
// where d is the m + 2 by m + 2 patch of the image under it, and * multiplies element by element. Summed over
// the channels, that is (m + 2)^2 matrix products, with (m + 2)^2 multiplications a tile in place of 9 m^2.
#include <bit>
#include <cmath>

#include "ir/short_dot.h"
#include "ops/common.h"

namespace tw {
namespace {

using Matrix = std::vector<std::vector<double>>;

constexpr int64_t kTaps = 3;

/// The coefficients, lowest first, of the product of x - p over the `points` other than the one at `skipped`.
std::vector<double> polynomial_with_roots(const std::vector<double>& points, size_t skipped) {
  std::vector<double> coefficients(points.size() + 1);
  coefficients[0] = 1;
  for (size_t n = 0; n < points.size(); ++n) {
    if (n == skipped) continue;
    for (size_t power = points.size(); power > 0; --power) {
      coefficients[power] = coefficients[power - 1] - points[n] * coefficients[power];
    }
    coefficients[0] *= -points[n];
  }
  return coefficients;
}

/// The matrices that come of evaluating polynomials at m + 1 points and at infinity, and interpolating.
struct Transforms {
  Matrix image;    ///< B'
  Matrix weights;  ///< G
  Matrix results;  ///< A'

  int64_t gain = 1;  ///< By which the results come out too large.

  /// With `are_whole`, each entry is an integer, and bytes stay within 16 bits as they are transformed.
  Transforms(int64_t tile, bool are_whole) : results(tile) {
    require(tile == 2 || tile == 4, "the tile must be 2 or 4, got {}", tile);
    // Pairs near 2/3 and 3/2 keep the rounding error several times smaller than 1 and 2 would. These are
    // exact in binary, and so are the entries of B' and A'.
    const std::vector<double> points = tile == 2   ? std::vector<double>{0, 1, -1}
                                       : are_whole ? std::vector<double>{0, 1, -1, 2, -2}
                                                   : std::vector{0.0, 0.625, -0.625, 1.5, -1.5};
    const int64_t denominator = !are_whole ? 1 : tile == 2 ? 2 : 24;
    gain = denominator * denominator;
    for (size_t n = 0; n <= points.size(); ++n) {
      const bool is_infinity = n == points.size();
      const auto power = [&](int64_t exponent, int64_t count) {
        return is_infinity ? static_cast<double>(exponent == count - 1) : std::pow(points[n], exponent);
      };
      double scale = 1;
      for (size_t other = 0; other < points.size() && !is_infinity; ++other)
        scale *= other == n ? 1 : points[n] - points[other];
      image.push_back(polynomial_with_roots(points, n));
      // All of the denominator would make the last row of G too large, so A' takes a part.
      const double later = denominator == 24 && is_infinity ? 8 : 1;
      scale *= later / static_cast<double>(denominator);
      const auto entry = [&](int64_t tap) {
        return are_whole ? std::round(power(tap, kTaps) / scale) : power(tap, kTaps) / scale;
      };
      weights.push_back({entry(0), entry(1), entry(2)});
      for (int64_t row = 0; row < tile; ++row) results[row].push_back(power(row, tile) * later);
    }
  }
};

/// Row `row` of `matrix` times the vector whose entries `entry` gives: a formula for each row, with no term
/// for a zero. Unrolling the loop over `row` leaves one of them.
Expr times(const Matrix& matrix, const Expr& row, FunctionRef<Expr(int64_t)> entry) {
  Expr chosen;
  for (size_t r = matrix.size(); r-- > 0;) {
    Expr total;
    for (size_t column = matrix[r].size(); column-- > 0;) {
      const double factor = matrix[r][column];
      if (factor == 0) continue;
      const Expr value = entry(static_cast<int64_t>(column));
      const Expr term = factor == 1                ? value
                        : value.dtype().is_float() ? value * factor
                                                   : value * std::llround(factor);
      total = total ? total + term : term;
    }
    chosen = chosen ? if_then_else(row == r, total, chosen) : total;
  }
  return chosen;
}

/// `matrix` times `x` along one of its axes.
Tensor transformed(const Matrix& matrix, const Tensor& x, int64_t axis, std::string name) {
  const auto element = [&](const Index& i) {
    return times(matrix, i[axis], [&](int64_t n) { return x(with(i, axis, n)); });
  };
  return compute(with(x.shape(), axis, matrix.size()), element, std::move(name));
}

/// From (output channels, input channels, 3, 3) to (tile + 2, tile + 2, input channels, output channels),
/// with one rounding. Bytes give int16s, which are scaled to be whole.
Tensor winograd_weights(const Tensor& weight, int64_t tile) {
  const bool has_bytes = weight.dtype() == kInt8;
  if (!has_bytes) require_float(weight);
  require(weight.rank() == 4 && is_const(weight.dim(2), kTaps) && is_const(weight.dim(3), kTaps),
          "needs 3x3 weights, got {}", weight.shape());
  const Matrix g = Transforms(tile, has_bytes).weights;
  const Tensor taps = compute(
      {kTaps, kTaps, weight.dim(1), weight.dim(0)},
      [&](const Index& i) { return cast(kFloat64, weight(i[3], i[2], i[0], i[1])); }, "taps");
  return cast_to(has_bytes ? kInt16 : weight.dtype(),
                 transformed(g, transformed(g, taps, 0, "columns"), 1, "rows"));
}

/// Of a multiple of `divisor`, whose odd part has an inverse modulo 2^32. So the multiple may have wrapped,
/// if it would not have without that part.
Expr divide_exactly(const Expr& multiple, int64_t divisor) {
  const int twos = std::countr_zero(static_cast<uint64_t>(divisor));
  const auto odd = static_cast<uint32_t>(divisor >> twos);
  uint32_t inverse = 1;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd;
  return binary(BinaryOp::Shr, multiple * static_cast<int32_t>(inverse), twos);
}

/// A convolution with strides and dilations of 1 and one group, given what `winograd_weights` makes of its
/// weights.
Tensor by_tiles(const Tensor& x, const Tensor& weight, const Expr& fill, const Shape& pads,
                const std::optional<Tensor>& bias) {
  const bool has_words = x.dtype() == kInt32;
  require_same_dtype(x, weight);
  require(x.rank() == 4 && weight.rank() == 4 && pads.size() == 4,
          "needs an image with two spatial axes, got {}", x.shape());
  require(x.dim(1) == weight.dim(2) && weight.dim(0) == weight.dim(1),
          "the weights {} do not suit the image {}", weight.shape(), x.shape());
  const int64_t patch = const_int(weight.dim(0)).value_or(0);
  const int64_t tile = patch - kTaps + 1;
  const Transforms transforms(tile, has_words);
  const Expr height = x.dim(2) + pads[0] + pads[2] - (kTaps - 1);
  const Expr width = x.dim(3) + pads[1] + pads[3] - (kTaps - 1);
  const Shape tiles{patch, patch, x.dim(0), ceil_div(height, tile), ceil_div(width, tile), x.dim(1)};

  const auto under_tile = [&](const Index& i) {
    const Expr h = i[3] * tile + i[0] - pads[0];
    const Expr w = i[4] * tile + i[1] - pads[1];
    return if_then_else(h >= 0 && h < x.dim(2) && w >= 0 && w < x.dim(3), x(i[2], i[5], h, w), fill);
  };
  const Tensor patches = compute(tiles, under_tile, "patches");
  const Tensor columns = transformed(transforms.image, patches, 0, "columns");
  const auto in_image = [&](const Index& i) {
    const Expr value = times(transforms.image, i[1], [&](int64_t n) { return columns(with(i, 1, n)); });
    // Words were added whole, so a negative low half has borrowed from the high one. This pays that back.
    return has_words ? binary(BinaryOp::Xor, value + 0x8000, 0x8000) : value;
  };
  const Tensor image = compute(tiles, in_image, "image");

  const Axis ic = reduce_axis(x.dim(1), "ic");
  const auto product = [&](const Index& i) {
    const Expr a = image(with_last(i, ic));
    const Expr b = weight(i[0], i[1], ic, i[5]);
    return sum(ic, has_words ? short_dot(a, b) : a * b);
  };
  const Tensor products =
      compute(with_last(tiles, weight.dim(3)), product, "products", {"a", "b", "n", "th", "tw", "c"});

  const Tensor rows = transformed(transforms.results, products, 0, "rows");
  const auto element = [&](const Index& i) {
    const auto entry = [&](int64_t b) { return rows(i[2] % tile, b, i[0], i[2] / tile, i[3] / tile, i[1]); };
    const Expr value = times(transforms.results, i[3] % tile, entry);
    return has_words ? divide_exactly(value, transforms.gain) : bias ? value + (*bias)(i[1]) : value;
  };
  return compute({x.dim(0), weight.dim(3), height, width}, element, "conv", {"n", "c", "h", "w"});
}

Tensor winograd_conv(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                     const Shape& pads) {
  require_float(x);
  return by_tiles(x, weight, make_float(x.dtype(), 0), pads, bias);
}

/// Of bytes, which `pack_shorts` has put in words along the input channels. Those of the image, and of the
/// word `fill` that pads it, are unsigned. It is exact if each result fits in 30 bits, or with a tile of 4,
/// in 26.
Tensor winograd_byte_conv(const Tensor& x, const Tensor& weight, const Tensor& fill, const Shape& pads) {
  require(x.dtype() == kInt32 && fill.dtype() == kInt32 && fill.rank() == 0,
          "needs words, and one that pads them");
  return by_tiles(x, weight, fill(), pads, std::nullopt);
}

}  // namespace

void add_winograd(OperatorRegistry& registry) {
  registry.add("winograd_weights", winograd_weights, {"tile"});
  registry.add("winograd_conv", winograd_conv, {"pads"});
  registry.add("winograd_byte_conv", winograd_byte_conv, {"pads"});
}

}  // namespace tw
