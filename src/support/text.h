#pragma once

#include <cctype>
#include <string>
#include <string_view>

namespace tw {

/// Doubles each brace, so that `text` stands for itself in the message of a check or of TwEnv::report_error.
inline std::string escape_braces(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  return escaped;
}

inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

}  // namespace tw
