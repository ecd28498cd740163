#include "ir/index_map.h"

#include "ir/equality.h"
#include "ir/printer.h"
#include "ir/visit.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {

std::vector<Expr> IndexMap::operator()(const std::vector<Expr>& indices) const {
  if (is_identity()) return indices;
  require(indices.size() == inputs.size(), "the index map takes {} indices, got {}", inputs.size(),
          indices.size());
  VarMap values;
  for (size_t i = 0; i < inputs.size(); ++i) values[inputs[i]] = indices[i];
  return substitute(outputs, values);
}

bool equal(const IndexMap& a, const IndexMap& b) {
  return a.inputs.size() == b.inputs.size() && equal(a.outputs, b({a.inputs.begin(), a.inputs.end()}));
}

std::string to_string(const IndexMap& map) {
  if (map.is_identity()) return "lambda *indices: indices";
  std::string inputs;
  std::string outputs;
  for (const Var& input : map.inputs) append_item(inputs, to_string(input));
  for (const Expr& output : map.outputs) append_item(outputs, to_string(output));
  return fmt::format("lambda {}: ({}{})", inputs, outputs, map.outputs.size() == 1 ? "," : "");
}

}  // namespace tw
