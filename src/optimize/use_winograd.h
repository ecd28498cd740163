// Winograd's method for bytes, which `use_integer_kernels` asks for.
#pragma once

#include "optimize/rewriter.h"
#include "target/target.h"

namespace tw {

/// What `byte_conv` would give for `conv`, an `integer_conv`, if that method is faster. It is exact. `image`
/// has unsigned bytes and is padded with the int32 `zero`, and `weight` has signed ones. `has_pairs` says
/// that the direct method need not widen them.
std::optional<ValueId> winograd_of_bytes(Rewriter& out, const Binding& conv, ValueId image, ValueId zero,
                                         ValueId weight, bool has_pairs, const Target& target);

}  // namespace tw
