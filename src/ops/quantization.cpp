// Integers that stand for the reals (q - zero) * scale.
#include "ir/byte_dot.h"
#include "ir/short_dot.h"
#include "ops/bits.h"
#include "ops/products.h"

namespace tw {
namespace {

void require_integers(const Tensor& x, int64_t most_bits) {
  require(x.dtype().is_integer() && x.dtype().bits <= most_bits, "needs integers of at most {} bits, got {}",
          most_bits, x.dtype());
}

/// A scale or a zero point is a scalar, or has the axes of `x`, each as long or 1. With a `block`, it has one
/// entry for each that many elements along `axis`.
Expr parameter_at(const Tensor& parameter, const Tensor& x, const Index& i, int64_t axis, int64_t block) {
  if (parameter.rank() == 0) return parameter();
  require(block >= 0, "the size of a block cannot be negative, got {}", block);
  Shape shape = block > 0 ? with(x.shape(), axis, ceil_div(x.dim(axis), block)) : x.shape();
  for (int64_t d = 0; d < std::min(x.rank(), parameter.rank()); ++d) {
    if (is_const(parameter.dim(d), 1)) shape[d] = 1;
  }
  require_shape(parameter, shape, "the scales or zero points");
  return broadcast_load(parameter, block > 0 ? with(i, axis, i[normal_axis(axis, x.rank())] / block) : i);
}

/// Divides in the type of `scale`, rounds halves to even, and saturates to `bits`. NaN gives 0.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero, int64_t axis, int64_t block,
                int64_t bits) {
  require_float(scale);
  require_integers(zero, 16);
  require(bits >= 1 && bits <= zero.dtype().bits, "{} does not have {} bits", zero.dtype(), bits);
  const int64_t lowest = zero.dtype().is_unsigned() ? 0 : -(int64_t{1} << (bits - 1));
  const auto element = [&](const Index& i) {
    const Expr steps = widen(cast(scale.dtype(), x(i)) / parameter_at(scale, x, i, axis, block));
    const Expr level =
        call(Intrinsic::Round, {steps}) + cast(steps.dtype(), parameter_at(zero, x, i, axis, block));
    return cast(zero.dtype(), cast(kInt32, min(max(level, lowest), lowest + (int64_t{1} << bits) - 1)));
  };
  return compute(x.shape(), element, "quantize");
}

Expr real_value(const Expr& level, const Expr& zero, const Expr& scale) {
  const DataType working = working_type(scale.dtype());
  return cast(scale.dtype(), (cast(working, level) - cast(working, zero)) * widen(scale));
}

Tensor dequantize(const Tensor& q, const Tensor& scale, const Tensor& zero, int64_t axis, int64_t block) {
  require_float(scale);
  require_integers(q, 32);
  require_same_dtype(q, zero);
  const auto element = [&](const Index& i) {
    return real_value(q(i), parameter_at(zero, q, i, axis, block), parameter_at(scale, q, i, axis, block));
  };
  return compute(q.shape(), element, "dequantize");
}

/// `inputs` are float32 offsets, and then pairs of integers and their float32 factors, all of which broadcast
/// and are finite. Rounds their sum, adds `after`, and clamps that. Integers in and out may be held as
/// float32.
Tensor rescale(const std::vector<Tensor>& inputs, int64_t after, int64_t lowest, int64_t highest,
               DataType dtype) {
  require(inputs.size() >= 3 && inputs.size() % 2 == 1, "needs an offset and pairs, got {} inputs",
          inputs.size());
  require((dtype.is_integer() && dtype.bits == 8) || dtype == kFloat32, "gives bytes or float32, not {}",
          dtype);
  Shape shape;
  for (const Tensor& input : inputs) shape = broadcast_shapes(shape, input.shape());
  const auto element = [&](const Index& i) {
    Expr total = broadcast_load(inputs[0], i);
    for (size_t n = 1; n < inputs.size(); n += 2)
      total = total + cast(kFloat32, broadcast_load(inputs[n], i)) * broadcast_load(inputs[n + 1], i);
    const Expr clamped = min(max(total, lowest - after), highest - after);
    return dtype.is_float() ? call(Intrinsic::Round, {clamped}) + after
                            : cast(dtype, bits_of(clamped + kRounder) + after);
  };
  return compute(shape, element, "rescale");
}

/// Only the subtraction, whose result takes 9 bits.
Tensor centred(const Tensor& q, const Tensor& zero) {
  require_integers(q, 8);
  require_same_dtype(q, zero);
  return compute(
      q.shape(),
      [&](const Index& i) { return cast(kInt16, q(i)) - cast(kInt16, parameter_at(zero, q, i, 0, 0)); },
      "centred");
}

Expr integer_product(const Expr& a, const Expr& b) { return cast(kInt32, a) * cast(kInt32, b); }

/// The product of bytes less their zero points, as int32. A zero point is the same all along the sum.
Tensor integer_matmul(const Tensor& a, const Tensor& b, const Tensor& a_zero, const Tensor& b_zero) {
  require(a_zero.rank() == 0 || is_const(a_zero.dim(-1), 1), "the first zero point {} must be one a row",
          a_zero.shape());
  require(b_zero.rank() == 0 || is_const(b_zero.dim(b_zero.rank() > 1 ? -2 : -1), 1),
          "the second zero point {} must be one a column", b_zero.shape());
  return matrix_product(centred(a, a_zero), centred(b, b_zero), false, false, integer_product);
}

/// Likewise. The image's zero point is a scalar, and the weights have at most one for each output channel.
Tensor integer_conv(const Tensor& x, const Tensor& weight, const Tensor& x_zero, const Tensor& weight_zero,
                    const std::vector<int64_t>& strides, const std::vector<int64_t>& dilations,
                    const Shape& pads, int64_t groups) {
  require(x_zero.rank() == 0, "the image needs one zero point, got the shape {}", x_zero.shape());
  require(
      weight_zero.rank() == 0 || is_const(element_count(part(weight_zero.shape(), 1, weight_zero.rank())), 1),
      "the weights' zero point {} must be one an output channel", weight_zero.shape());
  return convolution(centred(x, x_zero), centred(weight, weight_zero), make_int(kInt16, 0), strides,
                     dilations, pads, groups, integer_product);
}

/// Each four bytes along `axis` as one int32, the first lowest. The last word is filled with zeros.
Tensor pack_bytes(const Tensor& x, int64_t axis) {
  require_integers(x, 8);
  axis = normal_axis(axis, x.rank());
  const bool is_whole = const_int(x.dim(axis)).value_or(1) % 4 == 0;
  const auto element = [&](const Index& i) {
    return word_of_bytes([&](int64_t n) {
      const Expr position = i[axis] * 4 + n;
      const Expr byte = cast(kInt32, cast(kUInt8, x(with(i, axis, position))));
      return is_whole ? byte : if_then_else(position < x.dim(axis), byte, make_int(kInt32, 0));
    });
  };
  return compute(with(x.shape(), axis, ceil_div(x.dim(axis), 4)), element, "pack_bytes");
}

/// The same for each two numbers, as int16.
Tensor pack_shorts(const Tensor& x, int64_t axis) {
  require_integers(x, 16);
  axis = normal_axis(axis, x.rank());
  const bool is_whole = const_int(x.dim(axis)).value_or(1) % 2 == 0;
  const auto element = [&](const Index& i) {
    const Expr low = cast(kInt32, cast(kUInt16, x(with(i, axis, i[axis] * 2))));
    const Expr high = binary(BinaryOp::Shl, cast(kInt32, x(with(i, axis, i[axis] * 2 + 1))), 16);
    return binary(BinaryOp::Or, low,
                  is_whole ? high : if_then_else(i[axis] * 2 + 1 < x.dim(axis), high, make_int(kInt32, 0)));
  };
  return compute(with(x.shape(), axis, ceil_div(x.dim(axis), 2)), element, "pack_shorts");
}

void require_words(const Tensor& a, const Tensor& b) {
  require(a.dtype() == kInt32 && b.dtype() == kInt32, "needs words of 32 bits, got {} and {}", a.dtype(),
          b.dtype());
}

/// The functions of ir/byte_dot.h and ir/short_dot.h, by name.
Multiply dot_named(const std::string& name) {
  if (name == "short") return short_dot;
  require(name == "mixed" || name == "signed" || name == "saturating",
          "the dot products are mixed, signed, saturating and short, got {:?}", name);
  return name == "mixed" ? byte_dot : name == "signed" ? signed_byte_dot : saturating_byte_dot;
}

/// The operands are packed along the sum.
Tensor byte_matmul(const Tensor& a, const Tensor& b, const std::string& dot) {
  require_words(a, b);
  return matrix_product(a, b, false, false, dot_named(dot));
}

/// Likewise. `fill` is the word that pads the image.
Tensor byte_conv(const Tensor& x, const Tensor& weight, const Tensor& fill,
                 const std::vector<int64_t>& strides, const std::vector<int64_t>& dilations,
                 const Shape& pads, int64_t groups, const std::string& dot) {
  require_words(x, weight);
  require(fill.dtype() == kInt32 && fill.rank() == 0, "the padding must be one word");
  return convolution(x, weight, fill(), strides, dilations, pads, groups, dot_named(dot));
}

/// `a` times a matrix of quantised weights, which stay so until the kernel needs them. Each byte of `levels`
/// holds the unsigned numbers of 8 / `bits` rows, the first lowest. `scale` and `zero` have a row for each
/// `block` of rows, or are scalars.
Tensor matmul_by_levels(const Tensor& a, const Tensor& levels, const Tensor& scale, const Tensor& zero,
                        int64_t bits, int64_t block) {
  require_float(a);
  require_same_dtype(a, scale);
  require(bits == 2 || bits == 4 || bits == 8, "bits must be 2, 4 or 8, got {}", bits);
  require(a.rank() >= 1 && levels.rank() == 2 && levels.dtype() == kUInt8,
          "cannot multiply {} by the weights {}{}", a.shape(), levels.dtype(), levels.shape());
  const int64_t per_byte = 8 / bits;
  require(a.dim(-1) <= levels.dim(0) * per_byte, "the weights {} have too few rows for {}", levels.shape(),
          a.shape());
  // Rounding the weights to the type of `a` would only slow a few rows down, but lets many use tensor cores.
  const bool has_few_rows =
      const_int(element_count(part(a.shape(), 0, a.rank() - 1))).value_or(INT64_MAX) <= 4;
  const Tensor matrix = placeholder({a.dim(-1), levels.dim(1)});
  const auto weight = [&](const Index& i) {
    const Expr byte = cast(kInt32, levels(i[0] / per_byte, i[1]));
    const Expr level = binary(
        BinaryOp::And, binary(BinaryOp::Shr, byte, cast(kInt32, i[0] % per_byte * bits)), (1 << bits) - 1);
    const Expr step = parameter_at(scale, matrix, i, 0, block);
    return real_value(level, parameter_at(zero, matrix, i, 0, block), has_few_rows ? widen(step) : step);
  };
  return cast_to(a.dtype(), matrix_product(a, compute(matrix.shape(), weight, "weights"), false, false,
                                           widened_product));
}

}  // namespace

void add_quantization(OperatorRegistry& registry) {
  registry.add("quantize", quantize, {"axis", "block", "bits"});
  registry.add("dequantize", dequantize, {"axis", "block"});
  registry.add("rescale", rescale, {"after", "lowest", "highest", "dtype"});
  registry.add("integer_matmul", integer_matmul);
  registry.add("integer_conv", integer_conv, {"strides", "dilations", "pads", "groups"});
  registry.add("pack_bytes", pack_bytes, {"axis"});
  registry.add("pack_shorts", pack_shorts, {"axis"});
  registry.add("byte_matmul", byte_matmul, {"dot"});
  registry.add("byte_conv", byte_conv, {"strides", "dilations", "pads", "groups", "dot"});
  registry.add("matmul_by_levels", matmul_by_levels, {"bits", "block"});
  // The same, where the model allows `a` to be quantised to bytes.
  registry.add("coarse_matmul_by_levels", matmul_by_levels, {"bits", "block"});
}

}  // namespace tw
