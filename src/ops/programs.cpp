#include "ops/programs.h"

#include "graph/pattern.h"

namespace tw {

Stmt loop(const char* name, const Expr& count, LoopMode mode, LoopBody body) {
  const Var var(name);
  return For{var, count, mode, body(var)};
}

Stmt for_each_index(const Shape& shape, FunctionRef<Stmt(const Index&)> body) {
  std::vector<Var> axes;
  for (size_t d = 0; d < shape.size(); ++d) axes.emplace_back(fmt::format("i{}", d));
  Stmt nest = body({axes.begin(), axes.end()});
  for (size_t d = shape.size(); d-- > 0;) nest = For{axes[d], shape[d], LoopMode::Serial, nest};
  return nest;
}

Stmt for_each_task(const Shape& shape, int64_t threads, FunctionRef<Stmt(const Index&)> body) {
  const Expr count = element_count(shape);
  return loop("block", ceil_div(count, threads), LoopMode::BlockX, [&](const Expr& block) {
    return loop("thread", threads, LoopMode::ThreadX, [&](const Expr& thread) -> Stmt {
      const Expr task = block * threads + thread;
      return If{task < count, body(index_before_reshape(shape, {count}, {task}))};
    });
  });
}

Stmt let(const Expr& value, FunctionRef<Stmt(const Expr&)> body) {
  const Var var("v", value.dtype());
  return Let{var, value, body(var)};
}

Cell::Cell(std::string name, DataType type)
    : type_(type), buffer_(BufferInfo{std::move(name), type.is_index() ? kInt64 : type, {1}}) {}

Stmt Cell::fold(BinaryOp combiner, int64_t lanes, FunctionRef<Expr(const Expr&)> term) const {
  return vectorized(lanes, [&](const Expr& lane) -> Stmt {
    const Var k("k");
    return Block{.name = buffer_->name,
                 .axes = {{k, lanes, AxisKind::Reduce, lane}},
                 .body = set(binary(combiner, **this, cast(type_, term(k))))};
  });
}

Stmt Cell::start(const Expr& initial, std::vector<Stmt> statements) const {
  statements.insert(statements.begin(), set(initial));
  return Allocate{{buffer_}, seq(std::move(statements))};
}

Tensor program(Shape shape, DataType dtype, std::string name, FunctionRef<Stmt(const Tensor&)> body) {
  const Tensor result = placeholder(std::move(shape), dtype, name);
  return extern_compute({result}, body(result), std::move(name))[0];
}

}  // namespace tw
