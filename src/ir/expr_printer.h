// The half of the printer that names things and prints expressions.
#pragma once

#include <string>

#include "ir/stmt.h"

namespace tw::script {

/// `name`, made valid in Python.
std::string identifier(std::string name);

/// Python's precedence, loosest first.
enum Level : uint8_t { kOr, kAnd, kNot, kCompare, kSum, kProduct, kUnary, kAtom };

class ExprPrinter {
 public:
  /// Python folds `i * 1` as it reads it. An exact printer writes such a node in a form that stays.
  explicit ExprPrinter(bool is_exact = false) : is_exact_(is_exact) {}

  std::string expr(const Expr& e, Level least = kOr);
  std::string list(const std::vector<Expr>& exprs);
  /// Leaves out the casts that a subscript implies.
  std::string subscripts(const std::vector<Expr>& indices);
  std::string element(const Buffer& buffer, const std::vector<Expr>& indices);

  /// The name of a variable or buffer, which nothing else in scope has.
  const std::string& name(const Node& node);
  /// Ends its scope.
  void release(const Node& node);

 private:
  struct Text {
    std::string text;
    Level level = kAtom;
  };

  Text apply(std::string_view function, const std::vector<Expr>& args);
  Text unfolded(const char* function, std::vector<Expr> args);
#define TW_DECLARE(Name) Text text_of(const Name& e);
  TW_EXPR_NODES(TW_DECLARE)
#undef TW_DECLARE

  bool is_exact_;
  NodeMap<Node, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int64_t> suffixes_;
};

}  // namespace tw::script
