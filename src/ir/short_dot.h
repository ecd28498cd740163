// The dot product of the two signed halves of two words. Like those of ir/byte_dot.h, it is plain arithmetic
// in the IR, which x86 recognises.
#pragma once

#include <optional>
#include <utility>

#include "ir/expr.h"

namespace tw {

/// Both are int32.
Expr short_dot(const Expr& a, const Expr& b);

/// The two words. In a vector, either may be a scalar that was broadcast on the way.
std::optional<std::pair<Expr, Expr>> as_short_dot(const Expr& expr);

}  // namespace tw
