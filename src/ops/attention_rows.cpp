#include "ops/attention_rows.h"

#include "arith/analyzer.h"

namespace tw {
namespace {

Expr tiles_of(const Attention& a, int64_t height) { return ceil_div(a.rows * a.sharing, height); }

Index transposed(const Attention& a, const Index& plain) {
  Index turned;
  for (const int64_t axis : a.order) turned.push_back(plain[axis]);
  return turned;
}

}  // namespace

AttentionRows::AttentionRows(const Attention& attention, int64_t height, const Expr& task)
    : a_(attention),
      height_(height),
      first_(task % tiles_of(a_, height) * height),
      batch_(a_.batch.size(), 0) {
  Expr rest = task / tiles_of(a_, height);
  for (size_t d = batch_.size() - (a_.sharing > 1 ? 1 : 0); d-- > 0; rest = rest / a_.batch[d])
    batch_[d] = rest % a_.batch[d];
}

Expr AttentionRows::filled() const { return min(a_.rows * a_.sharing - first_, height_); }

Index AttentionRows::place(const Expr& r, const Expr& last) const {
  const Expr row = first_ + r;
  return joined({a_.sharing > 1 ? with_last(batch_, row % a_.sharing) : batch_, {row / a_.sharing, last}});
}

Index AttentionRows::place_in_result(const Expr& r, const Expr& channel) const {
  return transposed(a_, place(r, channel));
}

Expr AttentionRows::last_key(const Expr& r) const {
  return a_.reach ? max(min((first_ + r) / a_.sharing + a_.reach, a_.keys - 1), -1) : a_.keys - 1;
}

Expr AttentionRows::keys_seen() const {
  return a_.reach ? max(min(a_.keys, (first_ + filled() - 1) / a_.sharing + a_.reach + 1), 1) : a_.keys;
}

Expr AttentionRows::mean(const Expr& r, const Expr& sum, const Expr& total) const {
  const Expr quotient = sum * (1.0 / total);
  if (a_.is_blank) return select(a_.is_blank(place(r, 0)), real(0), quotient);
  return a_.clears_nans ? select(total > 0.0, quotient, real(0)) : quotient;
}

Tensor attention_program(const Attention& attention, DataType dtype, int64_t height, LoopMode mode,
                         FunctionRef<Stmt(const Expr&, const Tensor&)> body) {
  const Shape shape = transposed(attention, joined({attention.batch, {attention.rows, attention.width}}));
  const Expr heads = element_count(attention.sharing > 1 ? with_last(attention.batch, 1) : attention.batch);
  return program(shape, dtype, "attention", [&](const Tensor& result) {
    return loop("task", simplify(heads * tiles_of(attention, height)), mode,
                [&](const Expr& task) { return body(task, result); });
  });
}

}  // namespace tw
