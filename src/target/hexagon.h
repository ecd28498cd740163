// Qualcomm's Hexagon DSPs, with HVX vectors of 128 bytes.
#pragma once

#include <span>

#include "target/target.h"

namespace tw {

inline constexpr int kHvxBytes = 128;

/// `options` are the words that follow "hexagon" in `parse_target`'s text.
Target hexagon_target(std::span<const std::string_view> options);

std::string hexagon_text(const Target& target);

/// The first major version of LLVM that knows the DSP.
unsigned llvm_needed_for(const Target& target);

}  // namespace tw
