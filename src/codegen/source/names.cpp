#include "codegen/source/names.h"

#include <fmt/core.h>

namespace tw::codegen {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string with_point(const std::string& digits) {
  return digits.find_first_of(".e") == digits.npos ? digits + ".0" : digits;
}

}  // namespace

std::string Names::fresh(std::string_view hint) {
  constexpr size_t kLongest = 100;
  std::string stem = !hint.empty() && is_letter(hint[0]) && !hint.starts_with("gl")
                         ? ""
                         : "v";  // GLSL keeps "gl_" to itself.
  for (const char c : hint.substr(0, kLongest)) stem += is_letter(c) || (c >= '0' && c <= '9') ? c : '_';
  std::string name = stem + "_";
  while (!taken_.insert(name).second) name = fmt::format("{}_{}_", stem, ++counts_[stem]);
  return name;
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + "\"";
}

std::string decimal(double value) { return with_point(fmt::format("{}", value)); }
std::string decimal(float value) { return with_point(fmt::format("{}", value)); }

}  // namespace tw::codegen
