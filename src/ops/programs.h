// For the operators that no formula can state, and that are written as statements.
#pragma once

#include "ops/common.h"

namespace tw {

using LoopBody = FunctionRef<Stmt(const Expr&)>;

Stmt loop(const char* name, const Expr& count, LoopMode mode, LoopBody body);
inline Stmt unrolled(const char* name, int64_t count, LoopBody body) {
  return loop(name, count, LoopMode::Unrolled, body);
}
inline Stmt repeat(const Expr& count, LoopBody body) { return loop("i", count, LoopMode::Serial, body); }
/// One lane needs no loop.
inline Stmt vectorized(int64_t lanes, LoopBody body) {
  return lanes == 1 ? body(0) : loop("lane", lanes, LoopMode::Vectorized, body);
}
/// A loop for each axis.
Stmt for_each_index(const Shape& shape, FunctionRef<Stmt(const Index&)> body);
/// The same for iterations that are independent. On a GPU, each has a thread, in blocks of `threads`.
Stmt for_each_task(const Shape& shape, int64_t threads, FunctionRef<Stmt(const Index&)> body);
/// Evaluates `value` once.
Stmt let(const Expr& value, FunctionRef<Stmt(const Expr&)> body);

inline Expr real(double value) { return make_float(kFloat32, value); }

/// A variable that statements assign to.
class Cell {
 public:
  Cell(std::string name, DataType type);

  Expr operator*() const { return cast(type_, buffer_({0})); }
  Stmt set(const Expr& value) const { return Store{buffer_, {0}, cast(buffer_->dtype, value)}; }
  /// Combines a vector of terms into the cell.
  Stmt fold(BinaryOp combiner, int64_t lanes, FunctionRef<Expr(const Expr&)> term) const;
  /// Runs `statements` with the cell in scope, and starting as `initial`.
  Stmt start(const Expr& initial, std::vector<Stmt> statements) const;

 private:
  DataType type_;
  Buffer buffer_;
};

/// The tensor whose elements the statements store.
Tensor program(Shape shape, DataType dtype, std::string name, FunctionRef<Stmt(const Tensor&)> body);

}  // namespace tw
