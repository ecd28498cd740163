#include "ir/math.h"

#include <cmath>
#include <numbers>

#include "ir/builders.h"
#include "ir/printer.h"
#include "ir/spelling.h"
#include "ir/visit.h"
#include "support/error.h"

namespace tw {
namespace {

using std::numbers::pi;

Expr exp(const Expr& x) { return call(Intrinsic::Exp, {x}); }
Expr log(const Expr& x) { return call(Intrinsic::Log, {x}); }
Expr sqrt(const Expr& x) { return call(Intrinsic::Sqrt, {x}); }
Expr abs(const Expr& x) { return call(Intrinsic::Abs, {x}); }
Expr number(const Expr& like, double value) { return make_float(like.dtype(), value); }

DataType bits_type(const Expr& x) { return {TypeCode::Int, x.dtype().bits, x.dtype().lanes}; }
Expr bits_of(const Expr& x) { return Reinterpret{bits_type(x), x}; }

Expr copysign(const Expr& x, const Expr& y) { return select(bits_of(y) < 0, -abs(x), abs(x)); }

Condition is_nan(const Expr& x) { return x != x; }  // NOLINT(misc-redundant-expression)

/// The rounding error of 1 + x cancels in the quotient.
Expr log1p(const Expr& x) {
  const Expr u = x + 1.0;
  return select(u == 1.0 || x == HUGE_VAL, x, log(u) * (x / (u - 1.0)));
}

Expr expm1(const Expr& x) {
  const Expr t = call(Intrinsic::Tanh, {x * 0.5});
  return select(abs(x) < 1.0, 2.0 * t / (1.0 - t), exp(x) - 1.0);
}

/// Half of e^|x|, which is finite for a little longer than e^|x| is.
Expr half_exp(const Expr& x) {
  const Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root;
}

Expr cosh(const Expr& x) { return half_exp(x) + exp(-abs(x)) * 0.5; }

/// The arctangent of 0 <= t <= 1: a rational guess, and steps that each triple the number of good digits.
Expr atan_of_fraction(const Expr& t) {
  const Expr square = t * t;
  Expr angle = t * (15.0 + 4.0 * square) / (15.0 + 9.0 * square);
  for (int step = 0; step < (t.dtype().bits == 64 ? 2 : 1); ++step) {
    const Expr sine = call(Intrinsic::Sin, {angle});
    const Expr cosine = call(Intrinsic::Cos, {angle});
    angle = angle + (t * cosine - sine) / (cosine + t * sine);
  }
  return angle;
}

Expr atan2(const Expr& y, const Expr& x) {
  const Expr low = min(abs(x), abs(y));
  const Expr high = max(abs(x), abs(y));
  const Expr ratio = select(high == 0.0, high, select(low == high, number(x, 1), low / high));
  const Expr small = atan_of_fraction(ratio);
  // The angle is `base + sign * small`, in which `small` occurs once.
  const Condition is_steep = abs(y) > abs(x);
  const Condition is_left = bits_of(x) < 0;
  const Expr base = select(is_steep, number(x, pi / 2), select(is_left, number(x, pi), number(x, 0)));
  const Expr sign = select(is_steep == is_left, number(x, 1), number(x, -1));
  return (base + sign * small) * copysign(number(x, 1), y);
}

Expr hypot(const Expr& x, const Expr& y) {
  const Expr high = max(abs(x), abs(y));
  const Expr ratio = min(abs(x), abs(y)) / high;
  return select(abs(x) == HUGE_VAL || abs(y) == HUGE_VAL, number(x, HUGE_VAL),
                select(high == 0.0, high, high * sqrt(1.0 + ratio * ratio)));
}

Expr asinh(const Expr& x) {
  const Expr a = abs(x);
  const Expr size = select(a > 1e9, log(a) + std::numbers::ln2, log1p(a + a * a / (1.0 + sqrt(1.0 + a * a))));
  return size * copysign(number(x, 1), x);
}

Expr acosh(const Expr& x) {
  return select(x > 1e9, log(x) + std::numbers::ln2, log1p(x - 1.0 + sqrt(x - 1.0) * sqrt(x + 1.0)));
}

Expr nextafter(const Expr& x, const Expr& y) {
  const Expr one = make_int(bits_type(x), 1);
  const Expr stepped = Reinterpret{x.dtype(), bits_of(x) + select((x < y) == (x > 0.0), one, 0 - one)};
  const Expr moved = select(x == 0.0, copysign(Reinterpret{x.dtype(), one}, y), stepped);
  return select(is_nan(x) || is_nan(y), x + y, select(x == y, y, moved));
}

Expr power(double base, const Expr& x) { return call(Intrinsic::Pow, {number(x, base), x}); }

/// Exact for float32, which it computes in float64, while the quotient is below 2^29.
Expr fmod(const Expr& x, const Expr& y) {
  const Expr a = cast(kFloat64, x);
  const Expr b = cast(kFloat64, y);
  return select(abs(x) < abs(y), x, cast(x.dtype(), a - call(Intrinsic::Trunc, {a / b}) * b));
}

/// Halves go away from zero. The fraction is exact, where x + 0.5 would not be.
Expr round(const Expr& x) {
  const Expr whole = call(Intrinsic::Trunc, {x});
  return select(abs(x - whole) >= 0.5, whole + copysign(number(x, 1), x), whole);
}

using X = const Expr&;

struct Composed {
  std::string_view name;
  Expr (*unary)(X) = nullptr;
  Expr (*binary)(X, X) = nullptr;
  bool widens = true;  ///< 16-bit floats are computed in float32, and rounded once.
  bool keeps_integers = false;
};

constexpr Composed kComposed[] = {
    {.name = "round", .unary = round, .keeps_integers = true},
    {"exp2", [](X x) { return power(2, x); }},
    {"exp10", [](X x) { return power(10, x); }},
    {"expm1", expm1},
    {"log2", [](X x) { return log(x) / std::numbers::ln2; }},
    {"log10", [](X x) { return log(x) / std::numbers::ln10; }},
    {"log1p", log1p},
    {"rsqrt", [](X x) { return 1.0 / sqrt(x); }},
    {"sigmoid", [](X x) { return 1.0 / (1.0 + exp(-x)); }},
    {"tan", [](X x) { return call(Intrinsic::Sin, {x}) / call(Intrinsic::Cos, {x}); }},
    {"sinh", [](X x) { return call(Intrinsic::Tanh, {x}) * cosh(x); }},
    {"cosh", cosh},
    {"asin", [](X x) { return atan2(x, sqrt((1.0 - x) * (1.0 + x))); }},
    {"acos", [](X x) { return atan2(sqrt((1.0 - x) * (1.0 + x)), x); }},
    {"atan", [](X x) { return atan2(x, number(x, 1)); }},
    {"asinh", asinh},
    {"acosh", acosh},
    {"atanh", [](X x) { return log1p(2.0 * abs(x) / (1.0 - abs(x))) * copysign(number(x, 0.5), x); }},
    {"isnan", [](X x) -> Expr { return is_nan(x); }},
    {"isinf", [](X x) -> Expr { return abs(x) == HUGE_VAL; }},
    {"isfinite", [](X x) -> Expr { return abs(x) < HUGE_VAL; }},
    {"atan2", nullptr, atan2},
    {"hypot", nullptr, hypot},
    {"fmod", nullptr, fmod},
    {"ldexp", nullptr, [](X x, X n) { return x * power(2, n); }},
    {"copysign", nullptr, copysign, false},
    {"nextafter", nullptr, nextafter, false},
};

void make_floats(std::vector<Operand>& args, std::string_view name, size_t count) {
  require(args.size() == count, "{} takes {} arguments, got {}", name, count, args.size());
  if (count == 2) promote(args[0], args[1]);
  for (Operand& arg : args) {
    arg = convert(arg.shown.is_float() ? arg.shown : kFloat32.with_lanes(arg.shown.lanes), arg);
  }
}

Operand apply_intrinsic(Intrinsic op, std::vector<Operand> args) {
  const bool rounds = op >= Intrinsic::Floor && op <= Intrinsic::Round;
  if (rounds && args.size() == 1 && !args[0].shown.is_float()) return args[0];
  if (op >= Intrinsic::Sqrt) {
    make_floats(args, script_name(op), op == Intrinsic::Pow ? 2 : 1);
    return args.size() == 1 ? call(op, {args[0].expr}) : call(op, {args[0].expr, args[1].expr});
  }
  require(args.size() == 1, "{} takes one argument, got {}", script_name(op), args.size());
  const Expr x = op >= Intrinsic::Popcount ? as_data(args[0]) : args[0].settled();
  if (op == Intrinsic::Not && x.dtype().is_bool()) return logical_not(x);
  if (op == Intrinsic::Neg && x.as<FloatImm>()) return make_float(x.dtype(), -x.as<FloatImm>()->value);
  if (op == Intrinsic::Neg && (x.dtype().is_index() || x.as<IntImm>())) {
    return operate(BinaryOp::Sub, {make_int(x.dtype(), 0), args[0].shown}, args[0]);
  }
  return {call(op, {x}), args[0].shown};
}

}  // namespace

Operand math_function(std::string_view name, std::vector<Operand> args) {
  for (int op = 0; op <= static_cast<int>(Intrinsic::Pow); ++op) {
    if (name == script_name(static_cast<Intrinsic>(op)))
      return apply_intrinsic(static_cast<Intrinsic>(op), args);
  }
  for (const Composed& function : kComposed) {
    if (name != function.name) continue;
    if (function.keeps_integers && args.size() == 1 && !args[0].shown.is_float()) return args[0];
    make_floats(args, name, function.unary ? 1 : 2);
    const DataType type = args[0].shown;
    for (Operand& arg : args) {
      require(!has_effects(arg.expr), "{} would repeat the call in {}; bind that to a variable first", name,
              arg.expr);
      if (function.widens && type.bits < 32) arg = cast(kFloat32, arg.expr);
    }
    const Expr result =
        function.unary ? function.unary(args[0].expr) : function.binary(args[0].expr, args[1].expr);
    return result.dtype().is_bool() ? result : cast(type, result);
  }
  fail(ErrorKind::Value, "there is no function {:?}", name);
}

}  // namespace tw
