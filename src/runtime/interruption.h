// Lets the program around the runtime end long work on this machine's CPU, as Python does at Ctrl-C.
#pragma once

namespace tw::runtime {

/// If not null, is asked between the kernels of a model, and between timed calls, on the caller's thread. The
/// work fails if it says yes. It is set once, before any run, and must be quick.
inline bool (*is_interrupted)() = nullptr;

}  // namespace tw::runtime
