#pragma once

#include "runtime/gpu/gpu.h"

namespace tw::runtime {

/// Gathers commands for a GPU, which is all its own while it lives, so that the host waits once for them all.
/// Commands that are not finished are dropped.
class Batch {
 public:
  explicit Batch(Gpu& gpu, bool is_timed = false);

  /// `host` is free to reuse on return.
  void upload(const char* destination, const void* host, int64_t bytes);
  /// `host` is written by `finish`, at the latest.
  void download(void* host, const char* source, int64_t bytes);
  void copy(const char* destination, const char* source, int64_t bytes);
  /// `args` are as `format::GpuPart` says. `where` labels a failed check.
  void launch(const Pipeline& kernel, std::span<const TwValue> args, const char* where);

  /// Runs the commands, and throws if a kernel's check failed.
  void finish();
  /// Finishes. If the batch is timed, returns the device's seconds since the last call.
  double lap();

 private:
  struct Download {
    void* host;
    int64_t offset;
    int64_t bytes;
  };
  struct Check {
    const std::string* message;
    const char* where;
  };

  /// `image` is the parameter that wants one, or null.
  Place place_of(const void* address, int64_t bytes, const format::GpuParameter* image = nullptr);
  Place constant_part(Allocation& allocation, int64_t offset, int64_t bytes,
                      const format::GpuParameter* image);
  Place arena_image(Allocation& arena, int64_t offset, int64_t bytes, const format::GpuParameter& image);
  Place argument(const format::GpuParameter& parameter, const void* address, int64_t bytes);

  void upload(const Place& destination, const void* host);
  /// Calls `transfer(piece, staged, bytes_before)` for pieces of `whole` that fit in the staging memory.
  template <class Transfer>
  void in_pieces(const Place& whole, const Transfer& transfer);

  Gpu& gpu_;
  Driver& driver_;
  std::unique_lock<std::mutex> lock_;
  bool is_timed_;
  double seconds_ = 0;
  std::vector<Command> commands_;
  std::vector<Download> downloads_;
  std::vector<Check> checks_;  ///< A ticket is one more than a position here.
  int64_t staged_;             ///< The bytes of staging memory in use.
};

}  // namespace tw::runtime
