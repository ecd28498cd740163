// Python's bytes, which carry files, paths, and any text that need not be valid UTF-8.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace tw::bindings {

inline std::string_view view_of(const nanobind::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline std::string text_of(const nanobind::bytes& bytes) { return std::string(view_of(bytes)); }
inline nanobind::bytes to_bytes(std::string_view text) { return nanobind::bytes(text.data(), text.size()); }

/// Runs `produce`, which gives a string, while other Python threads go on.
nanobind::bytes bytes_from(const auto& produce) {
  const std::string result = [&] {
    const nanobind::gil_scoped_release released;
    return produce();
  }();
  return to_bytes(result);
}

}  // namespace tw::bindings
