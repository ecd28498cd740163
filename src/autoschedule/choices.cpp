#include "autoschedule/choices.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"

namespace tw {

int64_t Choices::choose(std::string_view name, int64_t usual, std::vector<int64_t> options, Saves saves) {
  const int use = ++uses_of_name_[std::string(name)];
  options.push_back(usual);
  std::ranges::sort(options);
  options.erase(std::ranges::unique(options).begin(), options.end());
  if (options.size() == 1) return usual;

  Choice& choice = made_.emplace_back(Choice{use == 1 ? std::string(name) : fmt::format("{}.{}", name, use),
                                             std::move(options), usual, usual, saves});
  if (const auto decided = decisions_.find(choice.name); decided != decisions_.end()) {
    choice.taken = *std::ranges::min_element(choice.options, {}, [&](int64_t option) {
      return std::abs(static_cast<double>(option) - static_cast<double>(decided->second));
    });
  }
  return choice.taken;
}

bool Choices::whether(std::string_view name, bool usual, Saves saves) {
  return choose(name, usual ? 1 : 0, {0, 1}, saves) != 0;
}

std::vector<int64_t> up_to(int64_t most, int64_t step) {
  std::vector<int64_t> values;
  for (int64_t value = step; value <= most; value += step) values.push_back(value);
  return values;
}

std::vector<int64_t> doublings(int64_t least, int64_t most) {
  TW_ASSERT(least > 0);
  std::vector<int64_t> values;
  for (int64_t value = least; value <= most; value *= 2) values.push_back(value);
  return values;
}

}  // namespace tw
