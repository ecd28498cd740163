// Qualcomm's Hexagon DSPs, with HVX vectors of 128 bytes.
#pragma once

#include "target/options.h"
#include "target/target.h"

namespace tw {

inline constexpr int kHvxBytes = 128;

Target hexagon_target(TargetOptions& options);

std::string hexagon_text(const Target& target);

/// The first major version of LLVM that knows the DSP.
unsigned llvm_needed_for(const Target& target);

}  // namespace tw
