// Each node becomes a closure, in which variables and buffers are already addresses.
#include "interp/interpreter.h"

#include <algorithm>
#include <deque>

#include "arith/empty_reductions.h"
#include "interp/access.h"
#include "interp/calls.h"
#include "ir/builders.h"
#include "ir/printer.h"
#include "ir/reflect.h"

namespace tw {
namespace interp {
namespace {

bool holds(const Operand& cond) { return defined(*cond(), "a branch") != 0; }

/// Fails as generated code would: each `{}` takes the next value, and doubled braces stand for themselves.
[[noreturn]] void report(std::string_view message, std::span<const int64_t> values) {
  std::string text;
  for (size_t at = 0, used = 0; at < message.size(); ++at) {
    const std::string_view pair = message.substr(at, 2);
    text += pair == "{}" && used < values.size() ? std::to_string(values[used++]) : std::string(1, pair[0]);
    if (pair == "{}" || pair == "{{" || pair == "}}") ++at;
  }
  throw Error(ErrorKind::Execution, text);
}

/// Translates, and owns all that the closures point to.
class Machine {
 public:
  explicit Machine(const TwEnv* env = nullptr) : env_(env) {}

  void bind(const Var& var, int64_t payload) { *define(var) = from_payload(var.dtype(), payload); }
  void bind(const Buffer& buffer, void* data) { define(buffer)->borrow(placement_of(buffer)(), data); }

  void run(const Stmt& body) {
    try {
      translate(body)();
    } catch (const PoisonUsed& use) {
      const Memory& source = memories_[use.origin >> Memory::kPositionBits];
      fail(ErrorKind::Execution, "{} depends on uninitialised memory: {} is read before it is written",
           use.role, source.element_at(use.origin & ((int64_t{1} << Memory::kPositionBits) - 1)));
    }
  }

  Operand translate(const Expr& expr) {
    if (!expr) return {};
    if (expr.as<Variable>()) {
      const auto found = variables_.find(expr);
      require(found != variables_.end(), "the variable `{}` has no value here", expr);
      return {found->second};
    }
    Scalar* out = registers(expr.dtype().lanes);
    return {out, dispatch(expr, [&](const auto& node) { return step(node, out); })};
  }

  Action translate(const Stmt& stmt) {
    if (!stmt) return [] {};
    return dispatch(stmt, [&](const auto& node) { return step(node); });
  }

 private:
  Scalar* registers(size_t count) { return registers_.emplace_back(count).data(); }
  Scalar* define(const Var& var) { return variables_[var] = registers(var.dtype().lanes); }
  Memory* define(const Buffer& buffer) {
    return buffers_[buffer] = &memories_.emplace_back(buffer, std::ssize(memories_));
  }

  std::vector<Operand> translate(const std::vector<Expr>& exprs) {
    std::vector<Operand> operands;
    operands.reserve(exprs.size());
    for (const Expr& expr : exprs) operands.push_back(translate(expr));
    return operands;
  }

  static std::vector<int64_t> values_of(const std::vector<Operand>& operands, const char* role) {
    std::vector<int64_t> values;
    values.reserve(operands.size());
    for (const Operand& operand : operands) values.push_back(defined(*operand(), role));
    return values;
  }

  std::function<Placement()> placement_of(const Buffer& buffer) {
    return [shape = translate(buffer->shape), strides = translate(buffer->strides),
            offset = translate(buffer->elem_offset ? buffer->elem_offset : 0)] {
      return Placement{values_of(shape, "a shape"), values_of(strides, "a stride"),
                       defined(*offset(), "an offset")};
    };
  }

  Memory* memory_of(const Buffer& buffer) const {
    const auto found = buffers_.find(buffer);
    require(found != buffers_.end(), "the buffer `{}` has no memory here", buffer->name);
    return found->second;
  }

  Access access(const Buffer& buffer, const std::vector<Expr>& indices, const Expr& mask) {
    return {memory_of(buffer), translate(indices), translate(mask),
            indices.empty() ? 1 : indices.back().dtype().lanes};
  }

  static Action step(const Variable&, Scalar*) { TW_UNREACHABLE(); }

  static Action step(const IntImm& e, Scalar* out) {
    *out = integer_scalar(e.value);
    return {};
  }

  static Action step(const FloatImm& e, Scalar* out) {
    *out = float_scalar(e.dtype, e.value);
    return {};
  }

  Action step(const Cast& e, Scalar* out) {
    return [out, value = translate(e.value), from = e.value.dtype(), to = e.dtype] {
      const Scalar* x = value();
      for (int i = 0; i < to.lanes; ++i) out[i] = convert(from, to, x[i]);
    };
  }

  Action step(const Binary& e, Scalar* out) {
    return [out, op = e.op, type = e.a.dtype(), a = translate(e.a), b = translate(e.b)] {
      const Scalar* x = a();
      const Scalar* y = b();
      for (int i = 0; i < type.lanes; ++i) out[i] = apply(op, type, x[i], y[i]);
    };
  }

  Action step(const Call& e, Scalar* out) {
    return [out, op = e.op, type = e.type(), args = translate(e.args)] {
      for (const Operand& arg : args) arg();
      for (int i = 0; i < type.lanes; ++i)
        out[i] = apply(op, type, args.front().lanes[i], args.back().lanes[i]);
    };
  }

  Action step(const Select& e, Scalar* out) {
    return [out, lazy = e.lazy, lanes = e.type().lanes, by_lane = e.cond.dtype().is_vector(),
            cond = translate(e.cond), a = translate(e.a), b = translate(e.b)] {
      if (lazy) {
        std::copy_n(holds(cond) ? a() : b(), lanes, out);
        return;
      }
      const Scalar* choices = cond();
      const Scalar* x = a();
      const Scalar* y = b();
      for (int i = 0; i < lanes; ++i) {
        const Scalar choice = choices[by_lane ? i : 0];
        out[i] = choice.poison ? choice : choice.integer ? x[i] : y[i];
      }
    };
  }

  Action step(const Load& e, Scalar* out) {
    return [out, from = access(e.buffer, e.indices, e.mask)] {
      if (from.mask.lanes) std::fill_n(out, from.lanes, Scalar{});
      from.for_each("reading",
                    [&](int64_t lane, int64_t position) { out[lane] = from.memory->read(position); });
    };
  }

  Action step(const Checked& e, Scalar* out) {
    return [out, lanes = e.type().lanes, message = e.message, value = translate(e.value),
            extent = translate(e.extent)] {
      const Scalar* x = value();
      const int64_t size = defined(*extent(), "an extent");
      for (int i = 0; i < lanes; ++i) {
        const int64_t index = defined(x[i], "an index");
        if (index >= size || size < 0 || index < -size) report(message, {{index, size}});
        out[i] = integer_scalar(index < 0 ? index + size : index);
      }
    };
  }

  Action step(const Ramp& e, Scalar* out) {
    return [out, lanes = e.lanes, base = translate(e.base), stride = translate(e.stride)] {
      out[0] = *base();
      const Scalar gap = *stride();
      for (int64_t i = 1; i < lanes; ++i) out[i] = apply(BinaryOp::Add, kIndex, out[i - 1], gap);
    };
  }

  Action step(const Broadcast& e, Scalar* out) {
    return [out, lanes = e.lanes, value = translate(e.value)] { std::fill_n(out, lanes, *value()); };
  }

  Action step(const ReduceLanes& e, Scalar* out) {
    return [out, op = e.op, type = e.value.dtype(), value = translate(e.value)] {
      const Scalar* x = value();
      *out = x[0];
      for (int i = 1; i < type.lanes; ++i) *out = apply(op, type, *out, x[i]);
    };
  }

  Action step(const Shuffle& e, Scalar* out) {
    std::vector<Operand> vectors = translate(e.vectors);
    std::vector<const Scalar*> lanes;
    for (size_t v = 0; v < vectors.size(); ++v) {
      for (int i = 0; i < e.vectors[v].dtype().lanes; ++i) lanes.push_back(vectors[v].lanes + i);
    }
    return [out, picks = e.picks, vectors = std::move(vectors), lanes = std::move(lanes)] {
      for (const Operand& vector : vectors) vector();
      for (size_t i = 0; i < picks.size(); ++i) out[i] = *lanes[picks[i]];
    };
  }

  Action step(const Reinterpret& e, Scalar* out) {
    return [out, from = e.value.dtype(), to = e.dtype, value = translate(e.value)] {
      reinterpret(from, to, value(), out);
    };
  }

  Action step(const StringImm& e, Scalar* out) {
    *out = address_scalar(strings_.emplace_back(e.value).c_str());
    return {};
  }

  Action step(const Offset& e, Scalar* out) {
    return [out, memory = memory_of(e.buffer), indices = translate(e.indices)] {
      int64_t position = memory->placement().offset;
      for (size_t d = 0; d < indices.size(); ++d)
        position += defined(*indices[d](), "an index") * memory->placement().strides[d];
      *out = integer_scalar(position);
    };
  }

  Action step(const Address& e, Scalar* out) {
    return [out, memory = memory_of(e.buffer), offset = translate(e.offset), writes = e.writes()] {
      *out = address_scalar(memory->expose(defined(*offset(), "an address"), writes));
    };
  }

  Action step(const Extern& e, Scalar* out) { return translate_call(e, translate(e.args), out, env_); }

  Action step(const Evaluate& s) {
    if (const auto* call = s.value.as<Extern>()) return step(*call, nullptr);
    return [value = translate(s.value)] { value(); };
  }

  static Action step(const Barrier&) {
    return [] {};
  }

  Action step(const Tensorized& s) { return translate(s.description); }

  Action step(const While& s) {
    return [cond = translate(s.cond), body = translate(s.body)] {
      while (holds(cond)) body();
    };
  }

  Action step(const Store& s) {
    return [to = access(s.buffer, s.indices, s.mask), value = translate(s.value)] {
      const Scalar* x = value();
      to.for_each("writing", [&](int64_t lane, int64_t position) {
        if (x[lane].poison && to.memory->is_borrowed())
          throw PoisonUsed{"the value written to " + to.element(lane), x[lane].integer};
        to.memory->write(position, x[lane]);
      });
    };
  }

  Action step(const Prefetch& s) {
    return [indices = translate(s.indices)] {
      for (const Operand& index : indices) index();
    };
  }

  Action step(const Assert& s) {
    return [message = s.message, cond = translate(s.cond), values = translate(s.values)] {
      if (!holds(cond)) report(message, values_of(values, "a message"));
    };
  }

  Action step(const Seq& s) {
    std::vector<Action> members;
    members.reserve(s.stmts.size());
    for (const Stmt& member : s.stmts) members.push_back(translate(member));
    return [members = std::move(members)] {
      for (const Action& member : members) member();
    };
  }

  Action step(const If& s) {
    return [cond = translate(s.cond), then_body = translate(s.then_body),
            else_body = translate(s.else_body)] { (holds(cond) ? then_body : else_body)(); };
  }

  Action step(const For& s) {
    Scalar* var = define(s.var);
    return [var, extent = translate(s.extent), body = translate(s.body)] {
      const int64_t count = defined(*extent(), "a loop's extent");
      for (var->integer = 0; var->integer < count; ++var->integer) body();
    };
  }

  Action step(const Let& s) {
    Scalar* var = define(s.var);
    return [var, lanes = s.var.dtype().lanes, value = translate(s.value), body = translate(s.body)] {
      std::copy_n(value(), lanes, var);
      body();
    };
  }

  Action step(const Allocate& s) {
    std::vector<std::pair<Memory*, std::function<Placement()>>> arrays;
    arrays.reserve(s.buffers.size());
    for (const Buffer& buffer : s.buffers) arrays.emplace_back(define(buffer), placement_of(buffer));
    return [arrays = std::move(arrays), body = translate(s.body)] {
      for (const auto& [memory, placement] : arrays) memory->allocate(placement());
      body();
      for (const auto& array : arrays) array.first->release();
    };
  }

  struct BoundAxis {
    Operand value;
    Operand extent;
    Scalar* var;
    BlockAxis source;
  };

  Action step(const Block& s) {
    std::vector<BoundAxis> axes;
    axes.reserve(s.axes.size());
    for (const BlockAxis& axis : s.axes)
      axes.push_back({translate(axis.value), translate(axis.extent), define(axis.var), axis});
    return [name = s.name, axes = std::move(axes), where = translate(s.where), init = translate(s.init),
            body = translate(s.body)] {
      if (where.lanes && !holds(where)) return;
      bool is_first = true;
      for (const BoundAxis& axis : axes) {
        const int64_t value = axis.var->integer = defined(*axis.value(), "an index");
        const int64_t extent = defined(*axis.extent(), "an extent");
        if (value < 0 || value >= extent) {
          fail(ErrorKind::Execution, "axis `{}` of block {:?} is {}, outside [0, {})", axis.source.var, name,
               value, extent);
        }
        is_first = is_first && (axis.source.kind == AxisKind::Spatial || value == 0);
      }
      if (is_first) init();
      body();
    };
  }

  const TwEnv* env_;
  std::deque<std::string> strings_;
  std::deque<std::vector<Scalar>> registers_;
  std::deque<Memory> memories_;
  NodeMap<Expr, Scalar*> variables_;
  NodeMap<Buffer, Memory*> buffers_;
};

}  // namespace
}  // namespace interp

void interpret(const PrimFunc& func, std::span<void* const> buffers, std::span<const int64_t> scalars,
               const TwEnv* env) {
  require(buffers.size() == func.buffers.size() && scalars.size() == func.scalars.size(),
          "{:?} takes {} buffers and {} scalars, got {} and {}", func.name, func.buffers.size(),
          func.scalars.size(), buffers.size(), scalars.size());
  interp::Machine machine(env);
  for (size_t i = 0; i < scalars.size(); ++i) machine.bind(func.scalars[i], scalars[i]);
  for (size_t i = 0; i < buffers.size(); ++i) machine.bind(func.buffers[i], buffers[i]);
  machine.run(init_empty_reductions(func.body));
}

Expr evaluate(const Expr& closed) {
  const DataType type = closed.dtype();
  require(!type.is_vector(), "only a scalar can be evaluated, got {}", type);
  interp::Machine machine;
  const interp::Scalar value = *machine.translate(closed)();
  return type.is_float() ? Expr(FloatImm{type, value.real}) : Expr(IntImm{type, value.integer});
}

}  // namespace tw
