#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace tw::codegen {

/// Makes distinct identifiers of any text. Each starts with a letter and ends in an underscore, as no
/// keyword, macro or library function does.
class Names {
 public:
  std::string fresh(std::string_view hint);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> counts_;
};

/// A string literal of C that holds exactly these bytes.
std::string string_literal(std::string_view text);

/// The fewest digits that give the finite `value` back, with a point or an exponent.
std::string decimal(double value);
std::string decimal(float value);

}  // namespace tw::codegen
