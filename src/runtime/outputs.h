// A model's outputs on the host. Each is one block from `allocate_block`, which starts at its `shape`.
#pragma once

#include <memory>
#include <vector>

#include "tilewright/abi.h"

#include "runtime/pages.h"

namespace tw::runtime {

/// Aligning by hand is several times faster than aligned_alloc.
inline bool allocate_output(TwTensor& output, int64_t bytes) {
  size_t room = static_cast<size_t>(bytes) + TW_ALIGNMENT;
  output.shape = static_cast<int64_t*>(allocate_block(output.ndim * sizeof(int64_t) + room));
  if (!output.shape) return false;
  output.data = output.shape + output.ndim;
  return std::align(TW_ALIGNMENT, bytes, output.data, room) != nullptr;
}

inline void free_output(TwTensor& output) {
  free_block(output.shape);
  output = {};
}

/// Frees those that nobody has taken.
struct Outputs {
  explicit Outputs(size_t count) : tensors(count) {}
  Outputs(const Outputs&) = delete;
  Outputs& operator=(const Outputs&) = delete;
  ~Outputs() {
    for (TwTensor& tensor : tensors) free_output(tensor);
  }

  std::vector<TwTensor> tensors;
};

}  // namespace tw::runtime
