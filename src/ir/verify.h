#pragma once

#include "ir/stmt.h"

namespace tw {

/// Refuses a function that breaks a rule of expr.h or stmt.h that its text shows: scopes, types, lanes and
/// ranks. The message names the rule and prints the place.
void verify(const PrimFunc& func);

/// The same for one node, whose children are taken to be sound, and whose variables and buffers to be in
/// scope.
void verify_node(const Node& node);

}  // namespace tw
