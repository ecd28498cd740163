#include "schedule/trace.h"

#include <algorithm>

#include "ir/printer.h"
#include "ir/visit.h"

namespace tw {

void Trace::record(const std::string& call, const std::vector<Var>& results, bool returns_list) {
  steps_.push_back({call, {}, returns_list});
  for (const Var& loop : results) steps_.back().results.push_back(assign_name(loop));
}

std::string Trace::as_python() const {
  std::string text;
  for (const auto& [call, results, returns_list] : steps_) {
    text += joined(results);
    if (!results.empty()) text += returns_list && results.size() == 1 ? ", = " : " = ";
    text += "sch." + call + "\n";
  }
  return text;
}

std::string Trace::text_of(const std::vector<Expr>& values) const {
  const auto marker = [](size_t position) { return fmt::format("scalar__{}__", position); };
  VarMap named;
  for (size_t i = 0; i < scalars_.size(); ++i) named[scalars_[i]] = Var(marker(i), scalars_[i].dtype());
  for (const Expr& value : values) {
    for (const Var& var : variables_in(value)) {
      if (knows(var) && !named.contains(var)) named[var] = Var(names_.at(var));
    }
  }
  std::string text = to_string(substitute(values, named));
  for (size_t i = 0; i < scalars_.size(); ++i) {
    const std::string& name = scalars_[i].name();
    const bool is_unique = std::ranges::count(scalars_, name, &Var::name) == 1;
    const std::string call = fmt::format("sch.get_scalar({})", is_unique ? quoted(name) : std::to_string(i));
    text = replaced(text, marker(i), call);
  }
  return text.substr(1, text.size() - 2);
}

std::string Trace::text_of(const IndexMap& map) const {
  std::vector<Expr> inputs;
  while (inputs.size() < map.inputs.size()) inputs.push_back(Var(fmt::format("i{}", inputs.size())));
  return fmt::format("lambda {}: [{}]", text_of(inputs), text_of(map(inputs)));
}

std::string Trace::name_of(const Var& loop) const { return knows(loop) ? names_.at(loop) : to_string(loop); }

std::string Trace::name_of(const std::vector<Var>& loops) const {
  std::string names;
  for (const Var& loop : loops) append_item(names, name_of(loop));
  return names;
}

const std::string& Trace::assign_name(const Var& loop) {
  if (knows(loop)) return names_.at(loop);
  const std::string hint = to_string(loop);
  std::string name = hint;
  while (uses_of_name_.contains(name)) name = fmt::format("{}_{}", hint, ++uses_of_name_[hint]);
  uses_of_name_[name] = 1;
  return names_[loop] = name;
}

}  // namespace tw
