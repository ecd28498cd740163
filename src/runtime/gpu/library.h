#pragma once

#include "runtime/core/interpreter.h"
#include "runtime/gpu/code.h"
#include "runtime/gpu/gpu.h"
#include "runtime/timing.h"

namespace tw::runtime {

/// Runs a GPU's artifact. Work goes to the device that holds its arguments, or else to the default one. Any
/// number of threads may call it, and take turns on a device.
class GpuLibrary {
 public:
  /// Loads the code on device `number`, the default. `name` is what errors call the artifact.
  GpuLibrary(const ArtifactView& artifact, std::string name, int32_t number);
  ~GpuLibrary();

  /// Like `Model::run`. Inputs are on the device or the host. With `kept`, outputs stay on the device, and
  /// that gets the memory of each.
  void run(size_t entry, std::span<const TwTensor> inputs, std::span<TwTensor> outputs,
           std::vector<std::shared_ptr<void>>* kept, std::vector<CallTime>* profile);
  /// By the device's clock, and with no transfers.
  std::vector<double> time(size_t entry, std::span<const TwTensor> inputs, TimingPlan plan);

  /// Calls a public function `number` times, and returns the device's seconds if `is_timed`.
  double call(const format::Function& function, std::span<const TwValue> args, int64_t number, bool is_timed);

 private:
  class Execution;
  struct Loaded;

  Loaded& on(int32_t number);
  /// Where those of `tensors` are that are not on the host.
  Loaded& holder_of(std::span<const TwTensor> tensors);

  const ArtifactView& artifact_;
  const std::string name_;
  const GpuCode code_;
  const TwDevice default_;
  std::mutex mutex_;
  std::map<int32_t, std::unique_ptr<Loaded>> loaded_;
};

}  // namespace tw::runtime
