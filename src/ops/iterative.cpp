// Elementwise arithmetic that takes a loop to get exactly right.
#include <cmath>

#include "ops/programs.h"

namespace tw {
namespace {

using Assign = FunctionRef<Stmt(const Expr&)>;

/// `steps` is given an element of each input, and a way to store the result.
Tensor map_pairs(const Tensor& a, const Tensor& b, std::string name,
                 FunctionRef<Stmt(const Expr&, const Expr&, Assign)> steps) {
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  return program(shape, a.dtype(), std::move(name), [&](const Tensor& result) {
    return for_each_index(shape, [&](const Index& i) {
      const auto assign = [&](const Expr& value) -> Stmt { return Store{result, i, cast(a.dtype(), value)}; };
      return steps(widen(broadcast_load(a, i)), widen(broadcast_load(b, i)), assign);
    });
  });
}

/// C's `fmod`, by long division in binary, in which no step rounds.
Tensor float_mod(const Tensor& a, const Tensor& b) {
  require_float(a);
  require_same_dtype(a, b);
  return map_pairs(a, b, "float_mod", [](const Expr& x, const Expr& y, Assign assign) -> Stmt {
    const Expr dividend = call(Intrinsic::Abs, {x});
    const Expr divisor = call(Intrinsic::Abs, {y});
    const Cell rest("rest", x.dtype());
    const Cell step("step", x.dtype());
    const Stmt take_away = seq({rest.set(*rest - select(*rest >= *step, *step, 0)), step.set(*step * 0.5)});
    const Stmt divide = step.start(
        divisor, {While{*step * 2 <= *rest, step.set(*step * 2)}, While{*step >= divisor, take_away}});
    const Stmt exact = If{dividend < divisor, assign(x),
                          rest.start(dividend, {divide, assign(select(x < 0, -*rest, *rest))})};
    return If{dividend < HUGE_VAL && divisor > 0, exact, assign(make_float(x.dtype(), NAN))};
  });
}

/// Wraps. A negative power is the quotient, rounded toward zero.
Tensor integer_power(const Tensor& a, const Tensor& b) {
  require(a.dtype().is_integer() && b.dtype().is_integer(), "needs integers, got {} and {}", a.dtype(),
          b.dtype());
  return map_pairs(a, b, "integer_power", [](const Expr& x, const Expr& y, Assign assign) {
    const Expr one = make_int(x.dtype(), 1);
    const Cell power("power", x.dtype());
    const Cell square("square", x.dtype());
    const Cell bits("bits", kUInt64);
    const Stmt step = seq({If{*bits % 2 == 1, power.set(*power * *square)}, square.set(*square * *square),
                           bits.set(*bits / 2)});
    // Only 1 and -1 have whole reciprocals, and for them only the exponent's last bit counts.
    const Expr base = select(y < 0, binary(BinaryOp::TruncDiv, one, x), x);
    return power.start(one, {square.start(base, {bits.start(y, {While{*bits != 0, step}})}), assign(*power)});
  });
}

}  // namespace

void add_iterative(OperatorRegistry& registry) {
  registry.add("float_mod", float_mod);
  registry.add("integer_power", integer_power);
}

}  // namespace tw
