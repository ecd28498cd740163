// Operators that are one formula of the elements at one position.
#include <numbers>

#include "ir/math.h"
#include "ops/common.h"

namespace tw {
namespace {

using Operands = const std::vector<Expr>&;

enum class Takes : uint8_t { Anything, Numbers, Integers, Bits, Floats };

/// The formula gets an element of each input, broadcast, and then the attributes, all in one type.
struct Formula {
  const char* name;
  int inputs;
  Takes takes;
  std::function<Expr(Operands)> formula;
  std::vector<std::string> attribute_names = {};
};

template <Intrinsic kOp>
Expr intrinsic(Operands x) {
  return call(kOp, x);
}

template <BinaryOp kOp>
Expr arithmetic(Operands x) {
  return binary(kOp, x[0], x[1]);
}

Expr exp(const Expr& x) { return call(Intrinsic::Exp, {x}); }
Expr log(const Expr& x) { return call(Intrinsic::Log, {x}); }
Expr abs(const Expr& x) { return x.dtype().is_unsigned() ? x : call(Intrinsic::Abs, {x}); }
Expr tanh(const Expr& x) { return call(Intrinsic::Tanh, {x}); }
Expr sigmoid(const Expr& x) { return 1 / (1 + exp(-x)); }
Expr softplus(const Expr& x) { return max(x, 0) + log(1 + exp(-abs(x))); }
Expr hard_sigmoid(const Expr& x, const Expr& slope, const Expr& offset) {
  return min(max(x * slope + offset, 0), 1);
}
Expr elu(const Expr& x, const Expr& alpha) { return select(x < 0, alpha * (exp(x) - 1), x); }
Expr leaky_relu(Operands x) { return select(x[0] < 0, x[0] * x[1], x[0]); }
Expr sign(const Expr& x) {
  return select(x > 0, make_int(x.dtype(), 1), select(x < 0, make_int(x.dtype(), -1), x));
}
Expr gelu(const Expr& x) { return x * 0.5 * (1 + call(Intrinsic::Erf, {x * (1 / std::numbers::sqrt2)})); }
Expr gelu_tanh(const Expr& x) {
  return x * 0.5 * (1 + tanh(x * (1 + x * x * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)));
}
Expr hard_swish(const Expr& x) {
  return x * hard_sigmoid(x, make_float(x.dtype(), 1.0 / 6), make_float(x.dtype(), 0.5));
}
/// Integers round toward zero.
Expr divide(Operands x) {
  return binary(x[0].dtype().is_float() ? BinaryOp::Div : BinaryOp::TruncDiv, x[0], x[1]);
}

/// One of the functions that kernels call by name.
Formula named(const char* name, int inputs = 1) {
  return {name, inputs, Takes::Floats,
          [name](Operands x) { return math_function(name, {x.begin(), x.end()}).expr; }};
}

std::vector<Formula> formulas() {
  using enum Takes;
  return {
      {"negative", 1, Numbers, intrinsic<Intrinsic::Neg>},
      {"abs", 1, Numbers, [](Operands x) { return abs(x[0]); }},
      {"sign", 1, Numbers, [](Operands x) { return sign(x[0]); }},
      {"floor", 1, Floats, intrinsic<Intrinsic::Floor>},
      {"ceil", 1, Floats, intrinsic<Intrinsic::Ceil>},
      {"round", 1, Floats, intrinsic<Intrinsic::Round>},
      {"round_away", 1, Floats, [](Operands x) { return math_function("round", {x[0]}).expr; }},
      {"square", 1, Numbers, [](Operands x) { return x[0] * x[0]; }},
      {"sqrt", 1, Floats, intrinsic<Intrinsic::Sqrt>},
      {"exp", 1, Floats, intrinsic<Intrinsic::Exp>},
      {"log", 1, Floats, intrinsic<Intrinsic::Log>},
      {"erf", 1, Floats, intrinsic<Intrinsic::Erf>},
      {"tanh", 1, Floats, intrinsic<Intrinsic::Tanh>},
      {"sin", 1, Floats, intrinsic<Intrinsic::Sin>},
      {"cos", 1, Floats, intrinsic<Intrinsic::Cos>},
      named("tan"),
      named("asin"),
      named("acos"),
      named("atan"),
      named("sinh"),
      named("cosh"),
      named("asinh"),
      named("acosh"),
      named("atanh"),
      named("expm1"),
      named("log1p"),
      named("log2"),
      named("log10"),
      named("trunc"),
      named("atan2", 2),
      named("copysign", 2),
      {"reciprocal", 1, Floats, [](Operands x) { return 1 / x[0]; }},
      {"is_nan", 1, Floats, [](Operands x) -> Expr { return is_nan(x[0]); }},
      {"invert", 1, Bits, intrinsic<Intrinsic::Not>},

      {"relu", 1, Numbers, [](Operands x) { return max(x[0], 0); }},
      {"leaky_relu", 1, Floats, leaky_relu, {"alpha"}},
      {"prelu", 2, Numbers, leaky_relu},
      {"thresholded_relu", 1, Floats, [](Operands x) { return select(x[0] > x[1], x[0], 0); }, {"alpha"}},
      {"elu", 1, Floats, [](Operands x) { return elu(x[0], x[1]); }, {"alpha"}},
      {"selu", 1, Floats, [](Operands x) { return x[2] * elu(x[0], x[1]); }, {"alpha", "gamma"}},
      {"celu",
       1,
       Floats,
       [](Operands x) { return max(x[0], 0) + min(x[1] * (exp(x[0] / x[1]) - 1), 0); },
       {"alpha"}},
      {"sigmoid", 1, Floats, [](Operands x) { return sigmoid(x[0]); }},
      {"hard_sigmoid",
       1,
       Floats,
       [](Operands x) { return hard_sigmoid(x[0], x[1], x[2]); },
       {"alpha", "beta"}},
      {"swish", 1, Floats, [](Operands x) { return x[0] * sigmoid(x[0] * x[1]); }, {"alpha"}},
      {"hard_swish", 1, Floats, [](Operands x) { return hard_swish(x[0]); }},
      {"softplus", 1, Floats, [](Operands x) { return softplus(x[0]); }},
      {"softsign", 1, Floats, [](Operands x) { return x[0] / (1 + abs(x[0])); }},
      {"mish", 1, Floats, [](Operands x) { return x[0] * tanh(softplus(x[0])); }},
      {"gelu", 1, Floats, [](Operands x) { return gelu(x[0]); }},
      {"gelu_tanh", 1, Floats, [](Operands x) { return gelu_tanh(x[0]); }},
      {"shrink",
       1,
       Floats,
       [](Operands x) { return select(x[0] < -x[2], x[0] + x[1], select(x[0] > x[2], x[0] - x[1], 0)); },
       {"bias", "lambd"}},

      {"add", 2, Numbers, arithmetic<BinaryOp::Add>},
      {"subtract", 2, Numbers, arithmetic<BinaryOp::Sub>},
      {"multiply", 2, Numbers, arithmetic<BinaryOp::Mul>},
      {"divide", 2, Numbers, divide},
      {"floor_divide", 2, Integers, arithmetic<BinaryOp::Div>},
      {"floor_mod", 2, Integers, arithmetic<BinaryOp::Mod>},
      {"trunc_mod", 2, Integers, arithmetic<BinaryOp::TruncMod>},
      {"power", 2, Floats, intrinsic<Intrinsic::Pow>},
      {"minimum", 2, Numbers, arithmetic<BinaryOp::Min>},
      {"maximum", 2, Numbers, arithmetic<BinaryOp::Max>},
      {"equal", 2, Anything, arithmetic<BinaryOp::Eq>},
      {"not_equal", 2, Anything, arithmetic<BinaryOp::Ne>},
      {"less", 2, Numbers, arithmetic<BinaryOp::Lt>},
      {"less_equal", 2, Numbers, arithmetic<BinaryOp::Le>},
      {"bitwise_and", 2, Bits, arithmetic<BinaryOp::And>},
      {"bitwise_or", 2, Bits, arithmetic<BinaryOp::Or>},
      {"bitwise_xor", 2, Bits, arithmetic<BinaryOp::Xor>},
      {"shift_left", 2, Integers, arithmetic<BinaryOp::Shl>},
      {"shift_right", 2, Integers, arithmetic<BinaryOp::Shr>},
  };
}

void require_taken(Takes takes, const Tensor& x) {
  if (takes == Takes::Floats) require_float(x);
  if (takes == Takes::Numbers || takes == Takes::Integers) require_number(x);
  if (takes == Takes::Integers || takes == Takes::Bits) {
    require(!x.dtype().is_float(), "needs integers, got {}", x.dtype());
  }
}

Tensor apply(const Formula& op, ArgumentReader& reader) {
  std::vector<Tensor> inputs;
  Shape shape;
  for (int i = 0; i < op.inputs; ++i) {
    inputs.push_back(reader.next<Tensor>());
    require_taken(op.takes, inputs.back());
    require_same_dtype(inputs.front(), inputs.back());
    shape = broadcast_shapes(shape, inputs.back().shape());
  }
  const DataType dtype = inputs.front().dtype();
  // A formula of several steps rounds once, at its end.
  const DataType working = op.takes == Takes::Floats ? working_type(dtype) : dtype;
  const auto element = [&](const Index& i) {
    std::vector<Expr> operands;
    for (const Tensor& input : inputs) operands.push_back(cast(working, broadcast_load(input, i)));
    for (size_t n = op.attribute_names.size(); n > 0; --n) {
      operands.push_back(make_float(working, reader.next<double>()));
    }
    const Expr value = op.formula(operands);
    return value.dtype() == working ? cast(dtype, value) : value;
  };
  return compute(shape, element, op.name);
}

Tensor convert(const Tensor& x, DataType dtype) {
  return compute(x.shape(), [&](const Index& i) { return cast(dtype, x(i)); }, "cast");
}

/// The same bits as another type of the same size.
Tensor bit_cast(const Tensor& x, DataType dtype) {
  require(x.dtype().bits == dtype.bits, "{} and {} differ in size", x.dtype(), dtype);
  const bool has_bool = dtype.is_bool() || x.dtype().is_bool();
  return compute(
      x.shape(), [&](const Index& i) { return has_bool ? cast(dtype, x(i)) : Reinterpret{dtype, x(i)}; },
      "bit_cast");
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_same_dtype(a, b);
  const auto element = [&](const Index& i) {
    return select(broadcast_load(condition, i), broadcast_load(a, i), broadcast_load(b, i));
  };
  return compute(broadcast_shapes(condition.shape(), broadcast_shapes(a.shape(), b.shape())), element,
                 "where");
}

/// 0, 1, ..., count - 1; nothing if count is negative.
Tensor arange(const Expr& count, DataType dtype) {
  return compute({max(count, 0)}, [&](const Index& i) { return cast(dtype, i[0]); }, "arange");
}

/// Zeroes all but the upper or lower triangle of the last two axes, from the diagonal `k` on.
Tensor triangle(const Tensor& x, const Tensor& k, bool upper) {
  require(x.rank() >= 2, "needs at least two axes, got the shape {}", x.shape());
  require(k.rank() == 0 && k.dtype() == kInt64, "the diagonal must be an int64 scalar");
  const auto element = [&](const Index& i) {
    const Expr diagonal = cast(kInt64, i.back() - i[i.size() - 2]);
    return select(upper ? diagonal >= k() : diagonal <= k(), x(i), make_int(x.dtype(), 0));
  };
  return compute(x.shape(), element, "triangle");
}

}  // namespace

void add_elementwise(OperatorRegistry& registry) {
  for (const Formula& op : formulas()) {
    registry.add({op.name, op.attribute_names, [op](ArgumentReader& reader) { return apply(op, reader); }});
  }
  registry.add("cast", convert, {"dtype"});
  registry.add("bit_cast", bit_cast, {"dtype"});
  registry.add("where", where);
  registry.add("arange", arange, {"count", "dtype"});
  registry.add("triangle", triangle, {"upper"});
}

}  // namespace tw
