#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/index_map.h"
#include "support/text.h"

namespace tw {

/// The primitives that a schedule has accepted, as calls on a Python `sch`.
class Trace {
 public:
  struct Step {
    std::string call;                  ///< "split(i, factors=[None, 4])"
    std::vector<std::string> results;  ///< The Python variables that receive the loops that it returns.
    bool returns_list;
  };

  explicit Trace(std::vector<Var> scalars = {}) : scalars_(std::move(scalars)) {}

  void record(const std::string& call, const std::vector<Var>& results, bool returns_list);

  /// The Python variable that holds a loop.
  std::string name_of(const Var& loop) const;
  /// The same for several, with commas between.
  std::string name_of(const std::vector<Var>& loops) const;
  /// Python for values that may speak of loops and of the function's scalars, with commas between.
  std::string text_of(const std::vector<Expr>& values) const;
  std::string text_of(const IndexMap& map) const;
  bool knows(const Var& loop) const { return names_.contains(loop); }

  const std::vector<Step>& steps() const { return steps_; }
  std::string as_python() const;

 private:
  const std::string& assign_name(const Var& loop);

  std::vector<Var> scalars_;
  std::vector<Step> steps_;
  NodeMap<Var, std::string> names_;
  std::map<std::string, int> uses_of_name_{{"sch", 1}};
};

}  // namespace tw
