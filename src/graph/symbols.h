#pragma once

#include <map>
#include <set>
#include <vector>

#include "ir/equality.h"
#include "te/require.h"

namespace tw {

/// What a graph knows of its symbolic dimensions. Each is a dimension of an input, is found as the
/// graph runs, or is derived from others.
class Symbols {
 public:
  struct Derived {
    Var symbol;
    Expr value;
  };

  /// `dim`, or if it is long, a symbol that stands for it and for its equals. An operator's result may
  /// mention its input's size several times, so without this a chain of them would grow exponentially.
  Expr abbreviate(const Expr& dim);
  /// A new symbol, whose value only running the graph gives.
  Var add_late(bool is_size);
  bool is_late(const Expr& expr) const;
  /// What a graph that is nested in this one starts with.
  Symbols nested() const;
  /// Keeps the first of equal conditions.
  void add(Requirement requirement);

  /// Each comes after those that it mentions.
  const std::vector<Derived>& derived() const { return derived_; }
  const std::vector<Requirement>& requirements() const { return requirements_; }

 private:
  std::vector<Derived> derived_;
  std::vector<Requirement> requirements_;
  std::map<Expr, Var, ByStructure> abbreviations_;
  std::set<Expr, ByStructure> conditions_;
  NodeSet<Var> late_;
};

}  // namespace tw
