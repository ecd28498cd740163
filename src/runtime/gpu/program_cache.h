#pragma once

#include "runtime/core/checksum.h"
#include "runtime/disk_cache.h"
#include "runtime/gpu/driver.h"

namespace tw::runtime {

/// What one device's driver made of some kernels, kept on disk for the next process.
class CachedProgram : public CacheEntry {
 public:
  CachedProgram(const GpuProperties& device, std::span<const KernelCode> kernels)
      : CacheEntry("programs", key_of(device, kernels)) {}

 private:
  static std::string key_of(const GpuProperties& device, std::span<const KernelCode> kernels) {
    std::string key = device.name + '\n' + device.driver;
    for (const KernelCode& kernel : kernels)
      key += ' ' + std::to_string(format::checksum(kernel.code.data(), kernel.code.size()));
    return key;
  }
};

}  // namespace tw::runtime
