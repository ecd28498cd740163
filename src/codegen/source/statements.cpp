#include <utility>

#include "codegen/source/printer.h"
#include "ir/builders.h"
#include "ir/reflect.h"
#include "ir/visit.h"

namespace tw::codegen {

using Text = std::string;

void SourcePrinter::block(const Text& head, FunctionRef<void()> body) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  ++depth_;
  body();
  --depth_;
  line("}}");
}

Text SourcePrinter::aside(int depth, FunctionRef<void()> body) {
  Text outer = std::exchange(code_, {});
  std::swap(depth, depth_);
  body();
  depth_ = depth;
  return std::exchange(code_, std::move(outer));
}

const Text& SourcePrinter::define(const Node& node) {
  const Var var = Var::from(node);
  return bound_[node] = names_.fresh(var ? var.name() : Buffer::from(node)->name);
}

void SourcePrinter::print(const Stmt& stmt) {
  if (!stmt) return;
  has_calls_ = false;
  for_each_operand(stmt, [&](const Expr& e) { has_calls_ = has_calls_ || has_effects(e); });
  dispatch(stmt, [&](const auto& node) { print(node); });
}

Text SourcePrinter::settled(const Store& s, const Expr& operand) {
  const bool is_at_risk = s.value.dtype().is_vector() && contains(buffers_read(Evaluate{operand}), s.buffer);
  return is_at_risk ? once(operand) : print(operand);
}

void SourcePrinter::write(const Store& s) {
  const Text value = to_memory(s.buffer->dtype, settled(s, s.value));
  const Text index = s.indices.empty() ? "0" : settled(s, s.indices[0]);
  const Text guard = s.mask ? fmt::format("if ({}) ", settled(s, s.mask)) : "";
  for_lanes(s.value.dtype(), fmt::format("{}{}[{}] = {};", guard, name_of(s.buffer), index, value));
}

void SourcePrinter::print(const Assert& s) {
  block(fmt::format("if (!{})", print(s.cond)), [&] {
    std::vector<Text> values;
    values.reserve(s.values.size());
    for (const Expr& value : s.values) values.push_back(print(value));
    fail_with(s.message, values);
  });
}

void SourcePrinter::print(const Evaluate& s) {
  // Whatever has an effect is printed as a statement.
  s.value.as<Extern>() ? call(*s.value.as<Extern>(), false) : print(s.value);
}

void SourcePrinter::print(const Seq& s) {
  for (const Stmt& member : s.stmts) print(member);
}

void SourcePrinter::print(const If& s) {
  block(fmt::format("if ({})", print(s.cond)), [&] { print(s.then_body); });
  if (s.else_body) block("else", [&] { print(s.else_body); });
}

void SourcePrinter::print(const For& s) {
  const Text extent = once(s.extent);
  if (s.mode == LoopMode::Unrolled) code_ += unroll_hint();
  s.mode == LoopMode::Serial || s.mode == LoopMode::Unrolled ? print_loop(s, "0", extent)
                                                             : share_out(s, extent);
}

void SourcePrinter::print_loop(const For& loop, const Text& begin, const Text& end) {
  block(fmt::format("for ({1} {0} = {2}; {0} < {3}; ++{0})", define(loop.var), type_name(kIndex), begin, end),
        [&] { print(loop.body); });
}

void SourcePrinter::print(const While& s) {
  block("for (;;)", [&] {
    line("if (!{}) break;", print(s.cond));
    print(s.body);
  });
}

void SourcePrinter::print(const Let& s) {
  const DataType type = s.var.dtype();
  const Text value = print(s.value);
  const Text& name = define(s.var);
  if (type.is_vector()) {
    declare(type, name);
    for_lanes(type, fmt::format("{} = {};", lane_of(type, name), value));
  } else {
    line("{} {} = {};", type_name(type), name, value);
  }
  print(s.body);
}

void SourcePrinter::print(const Allocate& s, size_t done) {
  if (done == s.buffers.size()) return print(s.body);
  define(s.buffers[done]);
  allocate(s.buffers[done], [&] { print(s, done + 1); });
}

}  // namespace tw::codegen
