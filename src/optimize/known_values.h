// What passes read of a binding at compile time: its attributes, and the elements of a constant.
#pragma once

#include "graph/graph.h"

namespace tw {

/// The elements of a constant, or nothing for any other value.
std::vector<double> numbers_of(const Binding& binding);
/// The one element of a constant.
std::optional<double> number_of(const Binding& binding);

/// A symbolic entry gives -1.
std::vector<int64_t> integers_attribute(const Binding& binding, const char* name);
int64_t integer_attribute(const Binding& binding, const char* name);
/// Whether each entry of an attribute is `value`.
bool attribute_is(const Binding& binding, const char* name, int64_t value);

}  // namespace tw
