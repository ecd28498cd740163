#pragma once

#include <functional>

namespace tw::bindings {

/// Runs `work` on a thread of its own while other Python threads go on, and throws what it throws. LLVM
/// cannot be stopped, so Ctrl-C ends only the wait. `work` then runs on, and so must own all that it uses.
void run_interruptibly(std::function<void()> work);

}  // namespace tw::bindings
