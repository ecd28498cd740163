#include "optimize/known_values.h"

#include <algorithm>

namespace tw {

std::vector<double> numbers_of(const Binding& binding) {
  std::vector<double> numbers(binding.is_constant() ? *binding.size() : 0);
  const auto read = [&]<class T>(T) {
    std::copy_n(static_cast<const T*>(binding.data.get()), numbers.size(), numbers.begin());
  };
  if (binding.dtype() == kFloat32) {
    read(float{});
  } else if (binding.dtype() == kUInt8) {
    read(uint8_t{});
  } else if (binding.dtype() == kInt8) {
    read(int8_t{});
  } else {
    for (size_t n = 0; n < numbers.size(); ++n) {
      const Expr element = binding.element(static_cast<int64_t>(n));
      numbers[n] =
          element.as<FloatImm>() ? element.as<FloatImm>()->value : static_cast<double>(*const_int(element));
    }
  }
  return numbers;
}

std::optional<double> number_of(const Binding& binding) {
  return binding.is_constant() && binding.size() == 1 ? std::optional(numbers_of(binding)[0]) : std::nullopt;
}

std::vector<int64_t> integers_attribute(const Binding& binding, const char* name) {
  std::vector<int64_t> integers;
  const Attribute& attribute = binding.attributes.at(name);
  const auto* list = std::get_if<Shape>(&attribute);
  for (const Expr& entry : list ? *list : Shape{std::get<Expr>(attribute)})
    integers.push_back(const_int(entry).value_or(-1));
  return integers;
}

int64_t integer_attribute(const Binding& binding, const char* name) {
  return integers_attribute(binding, name).at(0);
}

bool attribute_is(const Binding& binding, const char* name, int64_t value) {
  return std::ranges::all_of(integers_attribute(binding, name), [&](int64_t each) { return each == value; });
}

}  // namespace tw
