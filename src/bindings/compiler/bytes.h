#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "support/function_ref.h"

namespace tw::bindings {

/// Runs `produce` while other Python threads go on.
inline nanobind::bytes bytes_from(FunctionRef<std::string()> produce) {
  const std::string result = [&] {
    const nanobind::gil_scoped_release released;
    return produce();
  }();
  return nanobind::bytes(result.data(), result.size());
}

}  // namespace tw::bindings
