#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tw {

/// Doubles each brace, so that `text` stands for itself in the message of a check or of TwEnv::report_error.
std::string escape_braces(std::string_view text);

std::string lower_case(std::string_view text);

/// A Python string literal.
std::string quoted(const std::string& text);

std::string replaced(std::string text, std::string_view from, std::string_view to);

std::string joined(const std::vector<std::string>& items, std::string_view separator = ", ");
/// Adds to a list that is separated by commas.
void append_item(std::string& list, std::string_view item);

/// For a message: " (did you mean 'x'?)" if one of `known` is near `name`, and otherwise nothing.
std::string suggestion(std::string_view name, const std::vector<std::string>& known);

}  // namespace tw
