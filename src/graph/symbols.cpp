#include "graph/symbols.h"

#include "ir/visit.h"

namespace tw {

Expr Symbols::abbreviate(const Expr& dim) {
  constexpr int64_t kMaxNodes = 9;
  if (count_nodes(dim) <= kMaxNodes) return dim;
  Var& symbol = abbreviations_[dim];
  if (!symbol) {
    symbol = Var::size(fmt::format("derived{}", abbreviations_.size() - 1));
    if (is_late(dim)) late_.insert(symbol);
    derived_.push_back({symbol, dim});
  }
  return symbol;
}

Var Symbols::add_late(bool is_size) {
  const std::string name = fmt::format("found{}", late_.size());
  return *late_.insert(is_size ? Var::size(name) : Var(name)).first;
}

bool Symbols::is_late(const Expr& expr) const { return uses_any(expr, late_); }

Symbols Symbols::nested() const {
  Symbols inner;
  inner.abbreviations_ = abbreviations_;
  inner.late_ = late_;
  return inner;
}

void Symbols::add(Requirement requirement) {
  if (conditions_.insert(requirement.condition).second) requirements_.push_back(std::move(requirement));
}

}  // namespace tw
