#include <cstdlib>
#include <cstring>
#include <utility>

#include "runtime/core/signature.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/pages.h"

namespace tw::runtime {
namespace {

/// Calls `copy(address, bytes)` for each run of the tensor's elements, in row-major order.
template <class Copy>
void for_each_run(TwTensor tensor, const Copy& copy) {
  const int64_t bytes = byte_size(tensor.dtype, tensor.shape, tensor.ndim);
  if (bytes == 0) return;
  if (is_dense(tensor)) return copy(static_cast<char*>(tensor.data) + tensor.byte_offset, bytes);
  const int64_t rows = *tensor.shape++;
  const int64_t step = *tensor.strides++ * (tensor.dtype.bits / 8);
  --tensor.ndim;
  for (int64_t row = 0; row < rows; ++row) {
    TwTensor part = tensor;
    part.data = static_cast<char*>(tensor.data) + row * step;
    for_each_run(part, copy);
  }
}

class Cpu final : public Device {
 public:
  using Device::Device;

  /// A tagged global scope, such as "global.vtcm", is ordinary memory here. It starts as zeros.
  std::shared_ptr<void> allocate(const TwTensor&, int64_t bytes, const std::string& scope) override {
    if (scope != "global" && !scope.starts_with("global."))
      throw Error(TW_ERROR_ARGUMENT, "an array lives in a global memory scope, got '" + scope + "'");
    size_t room = static_cast<size_t>(bytes) + TW_ALIGNMENT;
    std::shared_ptr<void> block(std::calloc(room, 1), std::free);
    void* data = block.get();
    if (!data)
      throw Error(TW_ERROR_MEMORY, "cannot allocate " + std::to_string(bytes) + " bytes for an array");
    prefer_large_pages(data, room);
    return {std::move(block), std::align(TW_ALIGNMENT, bytes, data, room)};
  }

  void upload(const TwTensor& tensor, const void* source) override {
    for_each_run(tensor, [&](char* run, int64_t bytes) {
      std::memmove(run, source, bytes);
      source = static_cast<const char*>(source) + bytes;
    });
  }

  void download(const TwTensor& tensor, void* destination) override {
    for_each_run(tensor, [&](const char* run, int64_t bytes) {
      destination = static_cast<char*>(std::memmove(destination, run, bytes)) + bytes;
    });
  }

  void synchronize() override {}
};

}  // namespace

std::shared_ptr<Device> open_cpu(int32_t number) {
  return std::make_shared<Cpu>(TwDevice{TW_DEVICE_CPU, number});
}

}  // namespace tw::runtime
