#include "support/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace tw {
namespace {

/// How many characters must be added, dropped, changed or swapped with a neighbour.
size_t count_slips(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = slips[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least =
          std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1, slips[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, slips[i - 2][j - 2] + 1);
    }
  }
  return slips.back().back();
}

}  // namespace

std::string escape_braces(std::string_view text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '{' || c == '}' ? 2 : 1, c);
  return escaped;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string quoted(const std::string& text) { return fmt::format("{:?}", text); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string joined(const std::vector<std::string>& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

void append_item(std::string& list, std::string_view item) {
  list.append(list.empty() ? "" : ", ").append(item);
}

std::string suggestion(std::string_view name, const std::vector<std::string>& known) {
  constexpr size_t kLongest = 100;
  const std::string given = lower_case(name.substr(0, kLongest));
  const std::string* nearest = nullptr;
  size_t fewest = (given.size() + 1) / 3 + 1;
  for (const std::string& candidate : known) {
    const size_t slips = count_slips(given, lower_case(candidate));
    if (slips >= fewest) continue;
    nearest = &candidate;
    fewest = slips;
  }
  return nearest ? fmt::format(" (did you mean '{}'?)", *nearest) : "";
}

}  // namespace tw
