#include "codegen/source/printer.h"
#include "ir/builders.h"
#include "ir/reflect.h"
#include "ir/visit.h"

namespace tw::codegen {

using Text = std::string;

Text SourcePrinter::lane_of(DataType type, const Text& name) const {
  return type.is_vector() ? fmt::format("{}[{}]", name, lane_subscript()) : name;
}

void SourcePrinter::for_lanes(DataType type, const Text& statement) {
  if (!type.is_vector()) return line("{}", statement);
  code_ += unroll_hint();
  line("for ({1} {0} = 0; {0} < {2}; ++{0}) {3}", kLane, type_name(kIndex), type.lanes, statement);
}

void SourcePrinter::declare(DataType type, const Text& name) {
  line("{} {}{};", type_name(type.element()), name, type.is_vector() ? fmt::format("[{}]", type.lanes) : "");
}

Text SourcePrinter::keep(DataType type, const Text& value) {
  Text name = temporary();
  if (type.is_vector()) {
    declare(type, name);
    for_lanes(type, fmt::format("{} = {};", lane_of(type, name), value));
  } else {
    line("{} {} = {};", type_name(type), name, value);
  }
  return name;
}

Text SourcePrinter::once(const Expr& expr) {
  const Text value = print(expr);
  const bool is_leaf = expr.as<Variable>() || expr.as<IntImm>() || expr.as<FloatImm>();
  return is_leaf ? value : lane_of(expr.dtype(), keep(expr.dtype(), value));
}

Text SourcePrinter::print(const Expr& expr) {
  const Text value = dispatch(expr, [&]<class T>(const T& node) {
    if constexpr (std::is_same_v<T, Variable>) {
      return lane_of(node.dtype, name_of(expr));
    } else {
      return print(node);
    }
  });
  // Compilers limit how deep brackets nest. And a load must not be put off until after a call.
  constexpr size_t kLongest = 300;
  const bool is_due = (value.size() > kLongest && !expr.as<Address>()) || (has_calls_ && expr.as<Load>());
  return is_due ? lane_of(expr.dtype(), keep(expr.dtype(), value)) : value;
}

Text SourcePrinter::print(const Binary& e) {
  const DataType type = e.a.dtype().element();
  const Text a = print(e.a);
  const Text b = print(e.b);
  const bool is_division = e.op >= BinaryOp::Div && e.op <= BinaryOp::TruncMod && !type.is_float();
  const int64_t divisor = is_division ? const_int(e.b).value_or(0) : 0;
  return divisor > 0 ? divide(e.op, type, a, b, divisor) : apply(e.op, type, a, b);
}

Text SourcePrinter::divide(BinaryOp op, DataType type, const Text& a, const Text& b, int64_t) {
  if (op < BinaryOp::TruncDiv && !type.is_unsigned()) return apply(op, type, a, b);
  return fmt::format("({} {} {})", a, op == BinaryOp::Div || op == BinaryOp::TruncDiv ? '/' : '%', b);
}

Text SourcePrinter::print(const Call& e) {
  std::vector<Text> args;
  args.reserve(e.args.size());
  for (const Expr& arg : e.args) args.push_back(print(arg));
  return apply(e.op, e.type().element(), args);
}

Text SourcePrinter::print(const Select& e) {
  const DataType type = e.type();
  const Text cond = type.is_vector() && !e.cond.dtype().is_vector() ? once(e.cond) : print(e.cond);
  Text values[2];
  Text needs[2];
  for (int i = 0; i < 2; ++i) {
    const auto print_side = [&] { values[i] = print(i == 0 ? e.a : e.b); };
    e.lazy ? void(needs[i] = aside(depth_ + 1, print_side)) : print_side();
  }
  if (needs[0].empty() && needs[1].empty()) return fmt::format("({} ? {} : {})", cond, values[0], values[1]);

  const Text name = temporary();
  declare(type, name);
  for (int i = 0; i < 2; ++i) {
    block(i == 0 ? fmt::format("if ({})", cond) : "else", [&] {
      code_ += needs[i];
      for_lanes(type, fmt::format("{} = {};", lane_of(type, name), values[i]));
    });
  }
  return lane_of(type, name);
}

Text SourcePrinter::read(const Load& e) {
  return masked(e,
                from_memory(e.buffer->dtype, fmt::format("{}[{}]", name_of(e.buffer), subscript(e.indices))));
}

Text SourcePrinter::masked(const Load& e, const Text& value) {
  return e.mask ? fmt::format("({} ? {} : {})", print(e.mask), value, constant(make_int(e.buffer->dtype, 0)))
                : value;
}

Text SourcePrinter::print(const Checked& e) {
  // The test is made before an index of 32 bits drops any.
  const auto* conversion = e.value.as<Cast>();
  const bool is_wide = conversion && conversion->value.dtype().element() == kInt64;
  const Text value = once(is_wide ? conversion->value : e.value);
  const Text extent = once(e.extent);
  const Text is_outside = fmt::format("{0} >= {1} || {1} < 0 || {0} < 0 - {1}", value, extent);
  const Text failure = aside(depth_ + 1, [&] { fail_with(e.message, {value, extent}); });
  for_lanes(e.type(), fmt::format("if ({}) {{", is_outside));
  code_ += failure;
  line("}}");
  const Text index =
      fmt::format("({0} < 0 ? {0} + {1} : {0})", is_wide ? convert(kInt64, kIndex, value) : value, extent);
  return stops_on_failure() ? index : fmt::format("({} ? {} : {})", is_outside, constant(0), index);
}

Text SourcePrinter::print(const Ramp& e) {
  if (e.lanes == 1) return print(e.base);
  const Text base = once(e.base);
  if (is_const(e.stride, 1)) return fmt::format("({} + {})", base, kLane);
  return fmt::format("({} + {} * {})", base, kLane, once(e.stride));
}

Text SourcePrinter::print(const ReduceLanes& e) {
  const DataType type = e.value.dtype();
  if (!type.is_vector()) return print(e.value);
  const Text lanes = keep(type, print(e.value));
  Text total = keep(type.element(), lanes + "[0]");
  const Text next = fmt::format("{}[{} + 1]", lanes, lane_subscript());
  const Text step = apply(e.op, type.element(), total, type.lanes == 2 ? lanes + "[1]" : next);
  for_lanes(type.with_lanes(type.lanes - 1), fmt::format("{} = {};", total, step));
  return total;
}

Text SourcePrinter::print(const Shuffle& e) {
  std::vector<Text> lanes;
  for (const Expr& vector : e.vectors) {
    const DataType type = vector.dtype();
    const Text name = keep(type, print(vector));
    for (int i = 0; i < type.lanes; ++i)
      lanes.push_back(type.is_vector() ? fmt::format("{}[{}]", name, i) : name);
  }
  if (e.picks.size() == 1) return lanes[e.picks[0]];
  Text picked;
  for (const int64_t pick : e.picks) append_item(picked, lanes[pick]);
  const Text name = temporary();
  line("{} {}[] = {{{}}};", type_name(e.type().element()), name, picked);
  return lane_of(e.type(), name);
}

}  // namespace tw::codegen
