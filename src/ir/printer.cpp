#include "ir/printer.h"

#include <algorithm>

#include "ir/equality.h"
#include "ir/expr_printer.h"
#include "ir/idioms.h"
#include "ir/promote.h"
#include "ir/reflect.h"
#include "ir/view.h"
#include "ir/visit.h"
#include "support/text.h"

namespace tw {
namespace {

std::vector<Var> layout_variables(const Buffer& buffer) { return make_function("", {buffer}, {}).scalars; }

std::string type_of(const Var& var) {
  const Variable& info = *var.as<Variable>();
  if (info.dtype == kInt32 || info.dtype == kInt64) return fmt::format("T.scalar(\"{}\")", info.dtype);
  if (!info.dtype.is_index()) return "T." + to_string(info.dtype);
  return fmt::format("T.int{}{}", info.declared_bits, info.is_size ? "(is_size_var=True)" : "");
}

class Printer : script::ExprPrinter {
 public:
  using ExprPrinter::ExprPrinter;

  std::string statement(const Stmt& stmt) {
    print(stmt, Position::Whole);
    return std::move(out_);
  }

  std::string function(const PrimFunc& func) {
    std::vector<Node> parameters = func.parameters();
    // Scalars that the buffers do not imply must be passed.
    if (!std::ranges::equal(make_function("", parameters, {}).scalars, func.scalars, ByIdentity())) {
      parameters.insert(parameters.end(), func.scalars.begin() + std::ssize(func.scalar_positions),
                        func.scalars.end());
    }
    std::string header;
    std::vector<std::string> matches;
    for (const Node& parameter : parameters) append_item(header, parameter_text(parameter, matches));
    line("@T.prim_func");
    line(fmt::format("def {}({}):", script::identifier(func.name), header));
    ++depth_;

    Annotations attributes = func.attributes;
    if (script::identifier(func.name) != func.name)
      attributes.push_back({"global_symbol", {StringImm{func.name}}});
    const std::vector<Buffer> outside = declare_variables(func, parameters);
    for (const std::string& match : matches) line(match);
    if (!attributes.empty()) line("T.func_attr(" + dictionary(attributes) + ")");
    for (const Buffer& buffer : func.buffers) {
      if (!buffer->declared) continue;
      line(fmt::format("{} = T.decl_buffer({}, data={}.data)", name(buffer), declaration(buffer),
                       name(buffer->declared)));
    }
    for (const Buffer& buffer : outside)
      line(fmt::format("{} = T.Buffer({})", name(buffer), declaration(buffer)));
    return statement(func.body);
  }

 private:
  /// Where a statement stands in its suite. A definition that reaches to the end needs no `with`.
  enum class Position : uint8_t { Inner, Last, Whole };

  std::string parameter_text(const Node& parameter, std::vector<std::string>& matches) {
    if (const Var var = Var::from(parameter)) return name(var) + ": " + type_of(var);
    const Buffer buffer = as_declared(Buffer::from(parameter));
    const std::string own = name(buffer);
    if (layout_variables(buffer).empty()) return fmt::format("{}: T.Buffer({})", own, declaration(buffer));
    // An annotation cannot speak of a variable.
    const std::string& handle = name(Var(own + "_handle"));
    matches.push_back(fmt::format("{} = T.match_buffer({}, {})", own, handle, declaration(buffer)));
    return handle + ": T.handle";
  }

  /// Declares the variables that nothing else does. Returns the buffers that nothing declares.
  std::vector<Buffer> declare_variables(const PrimFunc& func, const std::vector<Node>& parameters) {
    NodeSet<Node> declared(parameters.begin(), parameters.end());
    const auto declare = [&](const std::vector<Var>& vars) {
      for (const Var& var : vars) {
        const std::string type = type_of(var);
        if (declared.insert(var).second) line(name(var) + " = " + type + (type.ends_with(')') ? "" : "()"));
      }
    };
    std::vector<Buffer> outside = free_buffers(func.body);
    std::erase_if(outside, [&](const Buffer& buffer) { return declared.contains(buffer); });
    declare(func.scalars);
    for (const Buffer& buffer : outside) declare(layout_variables(buffer));
    declare(free_variables(func.body));
    return outside;
  }

  std::string tuple(const std::vector<Expr>& exprs) {
    return fmt::format("({}{})", list(exprs), exprs.size() == 1 ? "," : "");
  }

  std::string declaration(const Buffer& buffer) {
    std::string text = fmt::format("{}, \"{}\"", tuple(buffer->shape), buffer->dtype);
    if (!buffer->strides.empty()) text += ", strides=" + tuple(buffer->strides);
    if (buffer->elem_offset || buffer->offset_factor > 1) {
      text += ", elem_offset=" + expr(buffer->elem_offset ? buffer->elem_offset : 0);
    }
    if (buffer->scope != Scope::Global) text += ", scope=" + quoted(to_string(buffer->scope));
    if (buffer->alignment > 0) text += fmt::format(", align={}", buffer->alignment);
    if (buffer->offset_factor > 1) text += fmt::format(", offset_factor={}", buffer->offset_factor);
    std::string rules;
    for (const auto& [axis, factor, offset] : buffer->stride_rules)
      append_item(rules, tuple({axis, factor, offset}));
    if (!rules.empty()) text += ", storage_align=[" + rules + "]";
    return buffer->is_double_buffered ? text + ", double_buffer=True" : text;
  }

  std::string value_of(const Annotation& annotation) {
    return annotation.is_list ? "[" + list(annotation.values) + "]" : list(annotation.values);
  }

  std::string dictionary(const Annotations& annotations) {
    std::string items;
    for (const Annotation& annotation : annotations)
      append_item(items, quoted(annotation.key) + ": " + value_of(annotation));
    return "{" + items + "}";
  }

  void line(const std::string& text) {
    out_.append(4 * depth_, ' ');
    out_ += text;
    out_ += '\n';
  }

  void suite(const std::string& header, const Stmt& body, Position position = Position::Whole) {
    line(header + ":");
    ++depth_;
    print(body, position);
    --depth_;
  }

  void print(const Stmt& stmt, Position position) {
    if (!stmt) return line("pass");
    dispatch(stmt, [&](const auto& node) { print(node, position); });
  }

  void print(const Store& s, Position) {
    const std::string place = s.mask ? list(s.indices) : element(s.buffer, s.indices);
    const std::string value = expr(s.value);
    if (!s.mask) return line(place + " = " + value);
    line(fmt::format("{}.vstore([{}], {}, predicate={})", name(s.buffer), place, value, expr(s.mask)));
  }

  void print(const Prefetch& s, Position) {
    const std::string first = element(s.buffer, s.indices);
    line("T.prefetch(" + first + (s.extents.empty() ? "" : ", extents=" + tuple(s.extents)) + ")");
  }

  void print(const Evaluate& s, Position) {
    line(s.value.as<Extern>() ? expr(s.value) : "T.evaluate(" + expr(s.value) + ")");
  }

  void print(const Barrier& s, Position) {
    line("T.tvm_storage_sync(" + quoted(to_string(Scope{s.rank})) + ")");
  }

  void print(const While& s, Position) { suite("while " + expr(s.cond), s.body); }

  void print(const Tensorized& s, Position) {
    suite("with T.tensorized(" + quoted(s.name) + ")", s.description);
    suite("with T.implementation()", s.implementation);
  }

  void print(const Assert& s, Position) {
    const std::string head = "assert " + expr(s.cond) + ", " + quoted(s.message);
    line(s.values.empty() && s.message.find_first_of("{}") == std::string::npos
             ? head
             : head + ".format(" + list(s.values) + ")");
  }

  void print(const Seq& s, Position position) {
    for (const Stmt& member : s.stmts) {
      print(member,
            position != Position::Inner && &member == &s.stmts.back() ? Position::Last : Position::Inner);
    }
  }

  void print(const If& s, Position) {
    const If* branch = &s;
    suite("if " + expr(s.cond), s.then_body);
    while (const auto* next = branch->else_body.as<If>()) {
      branch = next;
      suite("elif " + expr(branch->cond), branch->then_body);
    }
    if (branch->else_body) suite("else", branch->else_body);
  }

  void print(const For& s, Position) {
    if (is_pragma(s) && !contains(free_variables(s.body), s.var)) {
      return suite(
          fmt::format("with T.attr(0, {}, {})", quoted(s.annotations[0].key), value_of(s.annotations[0])),
          s.body);
    }
    const auto is_plain = [](const For& loop) {
      return loop.mode == LoopMode::Serial && loop.annotations.empty();
    };
    std::vector<const For*> nest = {&s};
    NodeSet<Var> outer = {s.var};
    while (const auto* inner = nest.back()->body.as<For>()) {
      if (!is_plain(s) || !is_plain(*inner) || uses_any(inner->extent, outer)) break;
      nest.push_back(inner);
      outer.insert(inner->var);
    }
    std::string vars;
    std::string extents;
    for (const For* loop : nest) append_item(extents, expr(loop->extent));
    for (const For* loop : nest) {
      append_item(vars, name(loop->var));
      loop_extents_[loop->var] = loop->extent;
    }
    constexpr const char* kModes[] = {"T.serial", "T.parallel", "T.vectorized", "T.unroll"};
    const char* range = nest.size() > 1    ? "T.grid"
                        : is_plain(s)      ? "range"
                        : is_bound(s.mode) ? "T.thread_binding"
                                           : kModes[static_cast<size_t>(s.mode)];
    if (is_bound(s.mode)) extents += fmt::format(", thread={:?}", to_string(s.mode));
    if (!s.annotations.empty()) extents += ", annotations=" + dictionary(s.annotations);
    suite(fmt::format("for {} in {}({})", vars, range, extents), nest.back()->body);
    for (const For* loop : nest) {
      release(loop->var);
      loop_extents_.erase(loop->var);
    }
  }

  void print(const Let& s, Position position) {
    const std::string value = expr(s.value);

    if (position != Position::Inner) {
      line(fmt::format("{}: T.{} = {}", name(s.var), shown_type(s.var), value));
      print(s.body, Position::Whole);
    } else {
      suite(fmt::format("with T.LetStmt({}) as {}", value, name(s.var)), s.body);
    }
    release(s.var);
  }

  void print(const Allocate& s, Position position) {
    // A line that allocates does so for its whole suite, together with any other such line.
    const bool is_flat = position == Position::Whole;
    std::string items;
    for (const Buffer& buffer : s.buffers) {
      const std::string call = "T.alloc_buffer(" + declaration(buffer) + ")";
      if (is_flat) line(name(buffer) + " = " + call);
      append_item(items, call + " as " + name(buffer));
    }
    if (is_flat || s.buffers.empty()) {
      print(s.body, is_flat ? Position::Last : position);
    } else {
      suite("with " + items, s.body, Position::Last);
    }
    for (const Buffer& buffer : s.buffers) release(buffer);
  }

  bool is_whole_loop(const BlockAxis& axis) const {
    const auto loop = loop_extents_.find(Var::from(axis.value));
    return loop != loop_extents_.end() && equal(loop->second, axis.extent);
  }

  void print_axes(const std::vector<BlockAxis>& axes) {
    for (auto axis = axes.begin(); axis != axes.end();) {
      const auto end = std::find_if_not(axis, axes.end(), [&](const BlockAxis& a) {
        return a.kind != AxisKind::Ordered && is_whole_loop(a);
      });
      if (end - axis < 2) {
        const std::string args = list({axis->extent, axis->value});
        line(fmt::format("{} = T.axis.{}({})", name(axis->var),
                         axis->kind == AxisKind::Spatial  ? "spatial"
                         : axis->kind == AxisKind::Reduce ? "reduce"
                                                          : "scan",
                         args));
        ++axis;
        continue;
      }
      std::string vars;
      std::string kinds;
      std::string loops;
      for (; axis != end; ++axis) {
        append_item(vars, name(axis->var));
        append_item(loops, expr(axis->value));
        kinds += axis->kind == AxisKind::Spatial ? 'S' : 'R';
      }
      line(fmt::format("{} = T.axis.remap(\"{}\", [{}])", vars, kinds, loops));
    }
  }

  void print(const Block& s, Position) {
    line("with T.block(" + quoted(s.name) + "):");
    ++depth_;
    print_axes(s.axes);
    if (s.where) line("T.where(" + expr(s.where) + ")");
    if (!s.annotations.empty()) line("T.block_attr(" + dictionary(s.annotations) + ")");
    if (s.init) suite("with T.init()", s.init);
    print(s.body, Position::Whole);
    --depth_;
    for (const BlockAxis& axis : s.axes) release(axis.var);
  }

  VarMap loop_extents_;
  std::string out_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_string(const Expr& expr) { return script::ExprPrinter().expr(expr); }

std::string to_string(const std::vector<Expr>& exprs) {
  return "[" + script::ExprPrinter().list(exprs) + "]";
}

std::string to_string(const Stmt& stmt) { return Printer().statement(stmt); }

std::string to_string(const PrimFunc& func) { return Printer(true).function(func); }

}  // namespace tw
