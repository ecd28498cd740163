// The free choices of the rules, which are all that the tuner searches. Where a rule has worked a number out,
// and others would be as correct, it asks:
//
//   const int64_t rows = kernel.choices.choose("rows", best_rows, up_to(most_rows));
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// What a choice saves.
enum class Saves : uint8_t {
  Work,     ///< Instructions.
  Waiting,  ///< For memory or for other threads: prefetch, DMA, tasks. A count of packets does not show it.
};

struct Choice {
  std::string name;              ///< A rule's second "rows" in one kernel is "rows.2".
  std::vector<int64_t> options;  ///< Ascending. They may depend on earlier choices.
  int64_t usual;                 ///< The rule's own answer, given the earlier choices.
  int64_t taken;
  Saves saves;
};

/// Values for some of a kernel's choices, by name.
using Decisions = std::map<std::string, int64_t, std::less<>>;

class Choices {
 public:
  explicit Choices(Decisions decisions = {}) : decisions_(std::move(decisions)) {}

  /// `usual`, which need not be among `options`; or if there is a decision, the option nearest to that. Each
  /// option must give the right answer or be refused, but need not be fast.
  int64_t choose(std::string_view name, int64_t usual, std::vector<int64_t> options,
                 Saves saves = Saves::Work);
  bool whether(std::string_view name, bool usual, Saves saves = Saves::Work);

  /// Those that had several options, in order.
  const std::vector<Choice>& made() const { return made_; }

 private:
  Decisions decisions_;
  std::map<std::string, int, std::less<>> uses_of_name_;
  std::vector<Choice> made_;
};

/// step, 2 * step, ..., as far as `most`.
std::vector<int64_t> up_to(int64_t most, int64_t step = 1);
/// least, 2 * least, 4 * least, ..., as far as `most`.
std::vector<int64_t> doublings(int64_t least, int64_t most);

}  // namespace tw
