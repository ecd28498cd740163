#include "target/options.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace tw {

Words split_words(std::string_view text, std::string_view separators) {
  Words words;
  for (size_t at = text.find_first_not_of(separators); at != text.npos;
       at = text.find_first_not_of(separators, at)) {
    words.push_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

TargetOptions::TargetOptions(std::span<const std::string_view> words) {
  for (const std::string_view word : words) {
    const size_t equals = std::min(word.find('='), word.size());
    const std::string_view name = word.substr(0, equals).substr(word.starts_with("--") ? 1 : 0);
    values_[name].push_back(word.substr(std::min(equals + 1, word.size())));
  }
}

Words TargetOptions::take_all(std::string_view name) {
  const auto found = values_.extract(known_.emplace_back(fmt::format("-{}", name)));
  if (!found) return {};
  require(std::ranges::count(found.mapped(), "") == 0,
          "the target option -{0} needs a value, as in -{0}=VALUE", name);
  return found.mapped();
}

std::string_view TargetOptions::take(std::string_view name, std::string_view otherwise) {
  const Words values = take_all(name);
  require(values.size() <= 1, "the target option -{} is given twice", name);
  return values.empty() ? otherwise : values[0];
}

int64_t TargetOptions::take_number(std::string_view name, int64_t otherwise, int64_t least) {
  const std::string_view text = take(name);
  if (text.empty()) return otherwise;
  int32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  require(error == std::errc() && end == text.end() && value >= least,
          "the target option -{} takes a number from {} to {}, got {:?}", name, least, INT32_MAX, text);
  return value;
}

Words TargetOptions::take_list(std::string_view name) {
  Words items;
  for (const std::string_view value : take_all(name))
    std::ranges::copy(split_words(value, ","), std::back_inserter(items));
  return items;
}

void TargetOptions::finish() const {
  if (values_.empty()) return;
  const std::string_view name = values_.begin()->first;
  fail(ErrorKind::Value, "unknown target option {:?}{}; the options are {}=", name, suggestion(name, known_),
       joined(known_, "=, "));
}

}  // namespace tw
