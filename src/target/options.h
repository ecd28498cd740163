// Reads the text of a target.
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

using Words = std::vector<std::string_view>;

Words split_words(std::string_view text, std::string_view separators = " \t\r\n");

/// The words `-name=value` after a target's kind. Its parser takes each that it knows, and then calls
/// `finish`.
class TargetOptions {
 public:
  explicit TargetOptions(std::span<const std::string_view> words);

  std::string_view take(std::string_view name, std::string_view otherwise = "");
  /// Refuses a number below `least`.
  int64_t take_number(std::string_view name, int64_t otherwise, int64_t least);
  /// Of an option that may be repeated, and whose values have commas between them.
  Words take_list(std::string_view name);

  /// Refuses an option that was not taken.
  void finish() const;

 private:
  Words take_all(std::string_view name);

  std::map<std::string_view, Words> values_;
  std::vector<std::string> known_;
};

}  // namespace tw
