#include "ir/verify.h"

#include <utility>

#include "ir/builders.h"
#include "ir/printer.h"
#include "ir/reflect.h"

namespace tw {
namespace {

bool is_data(DataType type) { return !type.is_index() && !type.is_handle(); }

bool accepts(BinaryOp op, DataType type) {
  if (type.is_handle()) return false;
  switch (op) {
    case BinaryOp::Add:
    case BinaryOp::Sub:
    case BinaryOp::Mul:
    case BinaryOp::Div: return !type.is_bool();
    case BinaryOp::Mod:
    case BinaryOp::TruncDiv:
    case BinaryOp::TruncMod:
    case BinaryOp::Shl:
    case BinaryOp::Shr: return type.is_integer();
    case BinaryOp::And:
    case BinaryOp::Or:
    case BinaryOp::Xor: return !type.is_float();
    default: return true;
  }
}

/// How many `{}` a message has, or -1 if it has a stray brace.
int64_t count_placeholders(std::string_view message) {
  int64_t count = 0;
  for (size_t at = message.find_first_of("{}"); at != message.npos;
       at = message.find_first_of("{}", at + 2)) {
    const std::string_view pair = message.substr(at, 2);
    if (pair != "{}" && pair != "{{" && pair != "}}") return -1;
    count += pair == "{}" ? 1 : 0;
  }
  return count;
}

class Verifier {
 public:
  explicit Verifier(const PrimFunc& func) : func_(func) {}

  void run_on(const Node& node) {
    only_ = node;
    if (node.as<BufferInfo>()) return define(Buffer::from(node));
    const auto visit_as = [&](auto handle) {
      static_cast<Node&>(handle) = node;
      visit(handle);
    };
    is_expression(node.kind()) ? visit_as(Expr()) : visit_as(Stmt());
  }

  void run() {
    for (const Var& scalar : func_.scalars) {
      define(scalar);
      expect(!scalar.dtype().is_vector(), "the parameter `{}` must be a scalar, got {}", scalar.name(),
             scalar.dtype());
    }
    for (const Buffer& buffer : func_.buffers) define(buffer);
    visit(func_.body);
  }

 private:
  template <class... Args>
  void expect(bool holds, fmt::format_string<const Args&...> rule, const Args&... args) const {
    if (!holds) refuse(fmt::vformat(rule, fmt::make_format_args(args...)));
  }

  [[noreturn]] void refuse(const std::string& rule) const {
    std::string place = expr_ ? "\n    in " + to_string(expr_) : "";
    if (stmt_) {
      const std::string text = to_string(stmt_);
      place += "\n    at " + text.substr(0, text.find('\n'));
    }
    if (only_) fail(ErrorKind::Value, "{}{}", rule, place);
    fail(ErrorKind::Value, "function {:?} is invalid: {}{}", func_.name, rule, place);
  }

  bool is_skipped(const Node& node) const { return only_ && !node.same_as(only_); }
  bool is_in_scope(const Node& node) const { return only_ || in_scope_.contains(node); }

  void define(const Var& var) {
    expect(bool{var}, "a variable is missing");
    expect(in_scope_.insert(var).second, "`{}` is defined again inside its own scope", var.name());
  }

  void define(const Buffer& buffer) {
    expect(bool{buffer}, "a buffer is missing");
    expect(is_data(buffer->dtype) && !buffer->dtype.is_vector(), "buffer `{}` cannot hold {}", buffer->name,
           buffer->dtype);
    for (const Expr& dim : buffer->shape) {
      visit(dim, kIndex, "a dimension");
      expect(const_int(dim).value_or(0) >= 0, "buffer `{}` has the negative dimension {}", buffer->name, dim);
    }
    expect(buffer->strides.empty() || buffer->strides.size() == buffer->shape.size(),
           "buffer `{}` has {} dimensions, but {} strides", buffer->name, buffer->shape.size(),
           buffer->strides.size());
    for (const Expr& stride : buffer->strides) visit(stride, kIndex, "a stride");
    if (buffer->elem_offset) visit(buffer->elem_offset, kIndex, "an offset");
    expect(in_scope_.insert(buffer).second, "buffer `{}` is defined again inside its own scope",
           buffer->name);
  }

  void define_index(const Var& var) {
    define(var);
    expect(var.dtype() == kIndex, "`{}` must be index, got {}", var.name(), var.dtype());
  }

  DataType visit(const Expr& expr) {
    expect(bool{expr}, "an operand is missing");
    if (is_skipped(expr)) return expr.dtype();
    Expr outer = std::exchange(expr_, expr);
    dispatch(expr, [&](const auto& node) { check(node); });
    expr_ = std::move(outer);
    return expr.dtype();
  }

  void visit(const Expr& expr, DataType wanted, const char* role) {
    const DataType type = visit(expr);
    expect(type == wanted, "{} must be {}, got {}", role, wanted, type);
  }

  void visit(const Stmt& stmt) {
    if (!stmt || is_skipped(stmt)) return;
    Stmt outer = std::exchange(stmt_, stmt);
    dispatch(stmt, [&](const auto& node) { check(node); });
    stmt_ = std::move(outer);
  }

  /// Returns the type of what is accessed.
  DataType check_access(const Buffer& buffer, const std::vector<Expr>& indices, const Expr& mask) {
    expect(is_in_scope(buffer), "buffer `{}` is used outside its scope", buffer->name);
    expect(indices.size() == buffer->shape.size(), "buffer `{}` has {} dimensions, but got {} indices",
           buffer->name, buffer->shape.size(), indices.size());
    const int64_t lanes = indices.empty() ? 1 : indices.back().dtype().lanes;
    for (const Expr& index : indices) {
      visit(index, kIndex.with_lanes(&index == &indices.back() ? lanes : 1), "this subscript");
    }
    if (mask) visit(mask, kBool.with_lanes(lanes), "the mask");
    return buffer->dtype.with_lanes(lanes);
  }

  void check_lanes(int64_t lanes) const {
    expect(lanes >= 1 && lanes <= kMaxLanes, "a vector has 1 to {} lanes, got {}", kMaxLanes, lanes);
  }

  void check(const IntImm& e) const {
    expect(!e.dtype.is_float() && !e.dtype.is_vector(), "an integer constant cannot be {}", e.dtype);
    expect(wrap_to(e.dtype, e.value) == e.value, "{} does not fit in {}", e.value, e.dtype);
  }
  void check(const FloatImm& e) const {
    expect(e.dtype.is_float() && !e.dtype.is_vector(), "a float constant cannot be {}", e.dtype);
  }
  void check(const Variable& e) const {
    expect(is_in_scope(expr_), "`{}` is used outside its scope", e.name);
  }
  void check(const Cast& e) {
    expect(visit(e.value).lanes == e.dtype.lanes, "a cast keeps its lanes, got {} to {}", e.value.dtype(),
           e.dtype);
    expect(!e.dtype.is_handle() && !e.value.dtype().is_handle(), "a cast does not take a handle");
  }
  void check(const Binary& e) {
    visit(e.b, visit(e.a), "the second operand");
    expect(accepts(e.op, e.a.dtype()), "this operator does not take {}", e.a.dtype());
  }
  void check(const Call& e) {
    const size_t count = e.op == Intrinsic::Pow ? 2 : 1;
    expect(e.args.size() == count, "this function takes {} arguments, got {}", count, e.args.size());
    const DataType type = e.type();
    for (const Expr& arg : e.args) visit(arg, type, "each argument");
    const bool fits = e.op == Intrinsic::Not        ? !type.is_float()
                      : e.op >= Intrinsic::Sqrt     ? type.is_float()
                      : e.op >= Intrinsic::Popcount ? type.is_integer() && !type.is_index()
                                                    : !type.is_bool();
    expect(fits && !type.is_handle(), "this function does not take {}", type);
  }
  void check(const Select& e) {
    visit(e.b, visit(e.a), "the second choice");
    const bool by_lane = !e.lazy && e.cond.dtype().is_vector();
    visit(e.cond, kBool.with_lanes(by_lane ? e.type().lanes : 1), "the condition");
  }
  void check(const Load& e) { check_access(e.buffer, e.indices, e.mask); }
  void check(const Checked& e) {
    visit(e.value, kIndex.with_lanes(e.type().lanes), "a checked value");
    visit(e.extent, kIndex, "the extent");
    check_message(e.message, 2);
  }
  void check(const Ramp& e) {
    visit(e.base, kIndex, "a ramp's base");
    visit(e.stride, kIndex, "a ramp's stride");
    check_lanes(e.lanes);
  }
  void check(const Broadcast& e) {
    visit(e.value, e.type().element(), "a broadcast value");
    check_lanes(e.lanes);
  }
  void check(const ReduceLanes& e) {
    const DataType type = visit(e.value);
    expect(is_reduction_op(e.op) && accepts(e.op, type), "this operator cannot combine lanes of {}", type);
  }

  void check(const Shuffle& e) {
    int64_t lanes = 0;
    for (const Expr& vector : e.vectors) {
      visit(vector, e.type().with_lanes(vector.dtype().lanes), "each vector");
      lanes += vector.dtype().lanes;
    }
    check_lanes(std::ssize(e.picks));
    for (const int64_t pick : e.picks)
      expect(pick >= 0 && pick < lanes, "there is no lane {} among {}", pick, lanes);
  }
  void check(const Reinterpret& e) {
    const DataType from = visit(e.value);
    const bool are_numbers = is_data(from) && is_data(e.dtype) && !from.is_bool() && !e.dtype.is_bool();
    expect(are_numbers && from.bytes() == e.dtype.bytes(), "{} cannot be reinterpreted as {}", from, e.dtype);
  }
  static void check(const StringImm&) {}
  void check(const Offset& e) {
    expect(!check_access(e.buffer, e.indices, {}).is_vector(), "an offset takes scalar indices");
  }
  void check(const Address& e) {
    expect(is_in_scope(e.buffer), "buffer `{}` is used outside its scope", e.buffer->name);
    visit(e.offset, kIndex, "an offset");
    visit(e.extent, kIndex, "an extent");
  }
  void check(const Extern& e) {
    for (const Expr& arg : e.args) visit(arg);
    expect(e.callee != ExternKind::Tensor || (e.args.size() % 2 == 1 && e.args[0].as<Address>()),
           "a tensor is an address, its dimensions and its strides");
  }

  /// A message may leave values out, but cannot ask for more than there are.
  void check_message(const std::string& message, size_t values) const {
    const int64_t count = count_placeholders(message);
    expect(count >= 0, "the message {:?} has a stray brace", message);
    expect(std::cmp_less_equal(count, values), "the message {:?} needs {} values, got {}", message, count,
           values);
  }

  void check(const Store& s) {
    visit(s.value, check_access(s.buffer, s.indices, s.mask), "the stored value");
  }
  void check(const Prefetch& s) {
    expect(!check_access(s.buffer, s.indices, {}).is_vector(), "a prefetch takes scalar indices");
    if (!s.extents.empty()) check_access(s.buffer, s.extents, {});
  }
  void check(const Evaluate& s) { visit(s.value); }
  static void check(const Barrier&) {}
  void check(const While& s) {
    visit(s.cond, kBool, "the condition");
    visit(s.body);
  }
  void check(const Tensorized& s) {
    visit(s.description);
    visit(s.implementation);
  }
  void check(const Assert& s) {
    visit(s.cond, kBool, "the condition");
    for (const Expr& value : s.values) visit(value, kIndex, "a value in a message");
    check_message(s.message, s.values.size());
  }
  void check(const Seq& s) {
    expect(s.stmts.size() >= 2, "a sequence has two or more statements");
    for (const Stmt& member : s.stmts) {
      expect(member && !member.as<Seq>(), "a sequence holds no null statement and no sequence");
      visit(member);
    }
  }
  void check(const If& s) {
    visit(s.cond, kBool, "the condition");
    visit(s.then_body);
    visit(s.else_body);
  }
  void check(const For& s) {
    visit(s.extent, kIndex, "a loop's extent");
    define_index(s.var);
    visit(s.body);
    in_scope_.erase(s.var);
  }
  void check(const Let& s) {
    visit(s.value, s.var.dtype(), "the value");
    define(s.var);
    visit(s.body);
    in_scope_.erase(s.var);
  }
  void check(const Allocate& s) {
    for (const Buffer& buffer : s.buffers) define(buffer);
    visit(s.body);
    for (const Buffer& buffer : s.buffers) in_scope_.erase(buffer);
  }
  void check(const Block& s) {
    if (s.where) visit(s.where, kBool, "a block's predicate");
    for (const BlockAxis& axis : s.axes) {
      visit(axis.extent, kIndex, "an axis's extent");
      visit(axis.value, kIndex, "an axis's value");
    }
    for (const BlockAxis& axis : s.axes) define_index(axis.var);
    visit(s.init);
    visit(s.body);
    for (const BlockAxis& axis : s.axes) in_scope_.erase(axis.var);
  }

  const PrimFunc& func_;
  Node only_;  ///< If not null, the one node to check.
  NodeSet<Node> in_scope_;
  Expr expr_;  ///< The innermost expression and statement that are being checked.
  Stmt stmt_;
};

}  // namespace

void verify(const PrimFunc& func) { Verifier(func).run(); }

void verify_node(const Node& node) { Verifier(PrimFunc{}).run_on(node); }

}  // namespace tw
