#include "graph/operator.h"

#include <algorithm>

#include "ir/printer.h"
#include "support/error.h"
#include "support/text.h"

namespace tw {

std::string to_string(const Attribute& attribute) {
  if (const auto* integer = std::get_if<Expr>(&attribute)) return to_string(*integer);
  if (const auto* number = std::get_if<double>(&attribute)) return fmt::format("{}", *number);
  if (const auto* text = std::get_if<std::string>(&attribute)) return fmt::format("\"{}\"", *text);
  if (const auto* integers = std::get_if<Shape>(&attribute)) return to_string(*integers);
  std::string list;
  for (double number : std::get<std::vector<double>>(attribute)) append_item(list, fmt::format("{}", number));
  return "[" + list + "]";
}

template <class T>
const T& ArgumentReader::next_attribute(const char* expected) {
  const std::string& name = attribute_names_.at(attributes_read_++);
  const auto found = attributes_.find(name);
  require(found != attributes_.end(), "the attribute {} is missing", name);
  require(std::holds_alternative<T>(found->second), "{} must be {}, got {}", name, expected,
          to_string(found->second));
  return std::get<T>(found->second);
}

int64_t ArgumentReader::known_now(const Expr& value) const {
  if (const auto constant = const_int(value)) return *constant;
  fail(ErrorKind::Unsupported, "{} must be known at compile time, got {}",
       attribute_names_[attributes_read_ - 1], value);
}

void ArgumentReader::read(Tensor& value) {
  require(inputs_read_ < inputs_.size(), "needs more inputs than the {} given", inputs_.size());
  value = inputs_[inputs_read_++];
}

void ArgumentReader::read(std::optional<Tensor>& value) {
  if (inputs_read_ < inputs_.size()) value = next<Tensor>();
}

void ArgumentReader::read(std::vector<Tensor>& value) {
  do {
    value.push_back(next<Tensor>());
  } while (inputs_read_ < inputs_.size());
}

void ArgumentReader::read(Expr& value) { value = next_attribute<Expr>("an integer"); }

void ArgumentReader::read(int64_t& value) { value = known_now(next<Expr>()); }

void ArgumentReader::read(bool& value) { value = next<int64_t>() != 0; }

void ArgumentReader::read(double& value) { value = next_attribute<double>("a float"); }

void ArgumentReader::read(std::string& value) { value = next_attribute<std::string>("text"); }

void ArgumentReader::read(DataType& value) {
  value = parse_dtype(next<std::string>());
  require(!value.is_index() && !value.is_vector(), "a tensor cannot hold {}", value);
}

void ArgumentReader::read(std::vector<Expr>& value) { value = next_attribute<Shape>("a list of integers"); }

void ArgumentReader::read(std::vector<int64_t>& value) {
  for (const Expr& entry : next<Shape>()) value.push_back(known_now(entry));
}

void ArgumentReader::read(std::vector<double>& value) {
  value = next_attribute<std::vector<double>>("a list of floats");
}

void ArgumentReader::finish() const {
  require(inputs_read_ == inputs_.size(), "takes {} inputs, got {}", inputs_read_, inputs_.size());
  for (const auto& attribute : attributes_) {
    require(std::ranges::count(attribute_names_, attribute.first) != 0, "has no attribute {}",
            attribute.first);
  }
}

Tensor Operator::operator()(const std::vector<Tensor>& inputs, const Attributes& attributes) const {
  ArgumentReader reader(inputs, attributes, attribute_names);
  Tensor result = define(reader);
  reader.finish();
  TW_ASSERT(result.definition());
  return result;
}

void OperatorRegistry::add(Operator op) {
  const std::string name = op.name;
  TW_ASSERT(operators_.emplace(name, std::move(op)).second);
}

const Operator& OperatorRegistry::operator[](std::string_view name) const {
  const auto found = operators_.find(name);
  if (found != operators_.end()) return found->second;
  std::vector<std::string> known;
  for (const auto& entry : operators_) known.push_back(entry.first);
  fail(ErrorKind::Value, "there is no operator '{}'{}", name, suggestion(name, known));
}

}  // namespace tw
