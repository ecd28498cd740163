#include "runtime/gpu/library.h"

#include <cstring>
#include <utility>

#include "runtime/core/call.h"
#include "runtime/core/signature.h"
#include "runtime/environment.h"
#include "runtime/error.h"
#include "runtime/gpu/batch.h"
#include "runtime/gpu/laps.h"
#include "runtime/outputs.h"
#include "runtime/pages.h"

namespace tw::runtime {
namespace {

struct GpuArena {
  std::shared_ptr<char> data;
  int64_t capacity = 0;
};

int64_t bytes_of(const TwTensor& tensor) { return byte_size(tensor.dtype, tensor.shape, tensor.ndim); }
char* start_of(const TwTensor& tensor) { return static_cast<char*>(tensor.data) + tensor.byte_offset; }

/// The core checks tensors as if they were the host's.
TwTensor unlabelled(TwTensor tensor) {
  tensor.device = {TW_DEVICE_CPU, 0};
  return tensor;
}

void require_fit(const Gpu& gpu, const GpuCode& code, const std::string& name) {
  const GpuProperties& device = gpu.driver().properties;
  const auto refuse = [&](const std::string& need, const std::string& has) {
    throw Error(TW_ERROR_ARTIFACT, name + " needs " + need + ", and " + gpu.name() + " has " + has);
  };
  for (const std::string& feature : code.needs) {
    if (!device.features.contains(feature)) refuse("the feature " + feature, "not");
  }
  for (const KernelCode& kernel : code.kernels) {
    const int64_t threads = int64_t{kernel.threads[0]} * kernel.threads[1] * kernel.threads[2];
    if (threads > device.max_threads)
      refuse(std::to_string(threads) + " threads a block", std::to_string(device.max_threads));
    if (kernel.shared_bytes > device.shared_bytes)
      refuse(std::to_string(kernel.shared_bytes) + " bytes of shared memory",
             std::to_string(device.shared_bytes));
  }
}

/// What the two levels of host programs do alike.
class BatchOffload : public Offload {
 public:
  BatchOffload(Gpu& gpu, Batch& batch, std::vector<GpuArena>& arenas)
      : gpu_(gpu), batch_(batch), arenas_(arenas) {}

  char* resize_arena(uint32_t index, int64_t bytes, bool keeps_contents) override {
    GpuArena& arena = at(index);
    if (arena.data && bytes >= 0 && bytes <= arena.capacity) return arena.data.get();
    if (!keeps_contents) arena = {};
    if (bytes >= 0) bytes = std::max(bytes, 2 * arena.capacity);
    const GpuArena old = std::exchange(arena, {gpu_.allocate(bytes, true), bytes});
    batch_.copy(arena.data.get(), old.data.get(), old.capacity);
    return arena.data.get();
  }

  void swap_arenas(uint32_t a, uint32_t b) override {
    at(std::max(a, b));
    std::swap(arenas_[a], arenas_[b]);
  }

  char* allocate(int64_t bytes) override { return allocations.emplace_back(gpu_.allocate(bytes)).get(); }
  void copy(char* destination, const char* source, int64_t bytes) override {
    batch_.copy(destination, source, bytes);
  }

  void read(void* host, const char* source, int64_t bytes) override {
    batch_.download(host, source, bytes);
    batch_.finish();
  }

  std::vector<std::shared_ptr<char>> allocations;

 protected:
  ~BatchOffload() = default;

  Gpu& gpu_;
  Batch& batch_;

 private:
  GpuArena& at(size_t index) {
    arenas_.resize(std::max(arenas_.size(), index + 1));
    return arenas_[index];
  }

  std::vector<GpuArena>& arenas_;
};

/// Serves the host's side of one kernel.
class Launcher final : public BatchOffload {
 public:
  using BatchOffload::BatchOffload;

  char* weights() override { return nullptr; }
  void call(uint32_t kernel, const TwValue* args, int32_t count, const char*) override {
    batch_.launch(*pipelines[kernel], {args, static_cast<size_t>(count)}, where);
  }

  const std::unique_ptr<Pipeline>* pipelines = nullptr;
  const char* where = nullptr;
};

}  // namespace

/// The artifact on one device. Whoever has a batch of that device may use it.
struct GpuLibrary::Loaded {
  Loaded(const GpuLibrary& library, int32_t number)
      : gpu(Gpu::open({library.default_.type, number})), interpreter(library.artifact_, page_allocator()) {
    require_fit(*gpu, library.code_, library.name_);
    const Batch turn(*gpu);
    if (!library.code_.kernels.empty()) pipelines = gpu->driver().load(library.code_.kernels);
    for (size_t n = 0; n < pipelines.size(); ++n) pipelines[n]->source = &library.code_.kernels[n];
    const Table<char> constants = library.artifact_.weights;
    weights = gpu->address_of_constants(constants.data, static_cast<int64_t>(constants.size));
    for (const GpuCode::Part& part : library.code_.parts) parts.emplace_back(part.host, page_allocator());
  }

  std::shared_ptr<Gpu> gpu;
  std::vector<std::unique_ptr<Pipeline>> pipelines;
  std::shared_ptr<char> weights;
  Interpreter interpreter;
  std::deque<Interpreter> parts;
  std::vector<GpuArena> arenas;
  std::vector<GpuArena> scratch;  ///< The kernels' temporaries.
  Environment environment;
};

/// Serves the artifact's own host program, or a call of a public function.
class GpuLibrary::Execution final : public BatchOffload {
 public:
  Execution(const GpuLibrary& library, Loaded& loaded, Batch& batch)
      : BatchOffload(*loaded.gpu, batch, loaded.arenas),
        library_(library),
        loaded_(loaded),
        launcher_(*loaded.gpu, batch, loaded.scratch) {}

  char* weights() override { return loaded_.weights.get(); }

  void call(uint32_t kernel, const TwValue* args, int32_t count, const char* where) override {
    const auto [part, entry] = library_.code_.entries[kernel];
    launcher_.pipelines = loaded_.pipelines.data() + library_.code_.parts[part].first_kernel;
    launcher_.where = where;
    if (laps_ && calls_.empty()) batch_.lap();
    Failure failure;
    if (!loaded_.parts[part].call({.offload = &launcher_}, entry, {args, static_cast<size_t>(count)},
                                  failure))
      throw Error(failure.status, where + std::string(": ") + failure.message.c_str());
    if (!laps_) return;
    const size_t place = calls_.size() % laps_->stretch;
    calls_.push_back({library_.artifact_.text(library_.artifact_.kernels[kernel]), where,
                      place == laps_->last ? batch_.lap() : 0});
    if (place + 1 == laps_->stretch) batch_.lap();
  }

  /// Checks the inputs, and copies those that are on the host, or not aligned, to new memory on the device.
  std::vector<TwTensor> bring(size_t entry, std::span<const TwTensor> inputs) {
    const ArtifactView& artifact = library_.artifact_;
    std::vector<TwTensor> brought;
    std::ranges::transform(inputs, std::back_inserter(brought), unlabelled);
    std::vector<int64_t> dims(artifact.dims.size);
    Failure failure;
    if (!check_inputs(artifact.narrowed(artifact.entries[entry]), brought.data(), dims.data(), failure))
      throw Error(failure.status, failure.message.c_str());
    for (size_t n = 0; n < inputs.size(); ++n) {
      const bool is_on_host = inputs[n].device.type == TW_DEVICE_CPU;
      const char* source = start_of(inputs[n]);
      if (!is_on_host && reinterpret_cast<uintptr_t>(source) % TW_ALIGNMENT == 0) continue;
      const int64_t bytes = bytes_of(inputs[n]);
      char* own = allocate(bytes);
      is_on_host ? batch_.upload(own, source, bytes) : batch_.copy(own, source, bytes);
      brought[n].data = own;
      brought[n].byte_offset = 0;
    }
    return brought;
  }

  /// Times a run on inputs that were brought, drops the outputs, and leaves the inputs as they were.
  std::vector<CallTime> rehearse(size_t entry, std::vector<TwTensor> inputs, Laps laps) {
    laps_ = laps;
    const ArtifactView& artifact = library_.artifact_;
    for (const format::Tensor& output : artifact.outputs.slice(artifact.entries[entry].outputs)) {
      if (!output.overwrites) continue;
      TwTensor& input = inputs[output.overwrites - 1];
      char* own = allocate(bytes_of(input));
      batch_.copy(own, start_of(input), bytes_of(input));
      input.data = own;
      input.byte_offset = 0;
    }
    Outputs outputs(artifact.entries[entry].outputs.count);
    run(entry, inputs, outputs.tensors);
    batch_.finish();
    return std::move(calls_);
  }

  void run(size_t entry, std::span<const TwTensor> inputs, std::span<TwTensor> outputs) {
    Failure failure;
    const Platform platform{.allocate_output = allocate_output, .offload = this};
    if (!loaded_.interpreter.run(platform, entry, inputs.data(), outputs.data(), failure))
      throw Error(failure.status, failure.message.c_str());
  }

  /// Puts an output into the input that it overwrites.
  void write_back(TwTensor& output, const TwTensor& input) {
    const char* source = static_cast<char*>(std::exchange(output.data, start_of(input)));
    output.device = input.device;
    input.device.type == TW_DEVICE_CPU ? batch_.download(output.data, source, bytes_of(output))
                                       : batch_.copy(start_of(input), source, bytes_of(output));
  }

  void move_to_host(TwTensor& output) {
    TwTensor host = output;
    if (!allocate_output(host, bytes_of(output))) throw std::bad_alloc();
    std::copy_n(output.shape, output.ndim, host.shape);
    const char* source = start_of(output);
    free_output(output);
    output = host;
    batch_.download(host.data, source, bytes_of(host));
  }

  std::shared_ptr<void> keep(TwTensor& output) {
    output.device = gpu_.id();
    return *std::ranges::find(allocations, output.data,
                              [](const auto& memory) -> void* { return memory.get(); });
  }

 private:
  const GpuLibrary& library_;
  Loaded& loaded_;
  Launcher launcher_;
  std::optional<Laps> laps_;
  std::vector<CallTime> calls_;  ///< So far, if there are laps.
};

GpuLibrary::GpuLibrary(const ArtifactView& artifact, std::string name, int32_t number)
    : artifact_(artifact),
      name_(std::move(name)),
      code_(artifact, name_),
      default_{device_type_of(artifact), number} {
  on(number);
}

GpuLibrary::~GpuLibrary() = default;

GpuLibrary::Loaded& GpuLibrary::on(int32_t number) {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<Loaded>& loaded = loaded_[number];
  if (!loaded) loaded = std::make_unique<Loaded>(*this, number);
  return *loaded;
}

GpuLibrary::Loaded& GpuLibrary::holder_of(std::span<const TwTensor> tensors) {
  std::optional<int32_t> number;
  for (const TwTensor& tensor : tensors) {
    if (tensor.device.type == TW_DEVICE_CPU) continue;
    if (tensor.device.type != default_.type || tensor.device.id != number.value_or(tensor.device.id))
      throw Error(TW_ERROR_INPUT,
                  "the tensors must all be on one device, of the kind that " + name_ + " is for");
    number = tensor.device.id;
  }
  return on(number.value_or(default_.id));
}

void GpuLibrary::run(size_t entry, std::span<const TwTensor> inputs, std::span<TwTensor> outputs,
                     std::vector<std::shared_ptr<void>>* kept, std::vector<CallTime>* profile) {
  Loaded& loaded = holder_of(inputs);
  Batch batch(*loaded.gpu, profile != nullptr);
  Execution execution(*this, loaded, batch);
  const std::vector<TwTensor> brought = execution.bring(entry, inputs);
  const auto rehearse = [&](Laps laps) {
    return Execution(*this, loaded, batch).rehearse(entry, brought, laps);
  };
  if (profile) std::ranges::copy(time_by_laps(rehearse), std::back_inserter(*profile));
  execution.run(entry, brought, outputs);
  const Table<format::Tensor> specs = artifact_.outputs.slice(artifact_.entries[entry].outputs);
  if (kept) kept->resize(outputs.size());
  for (size_t n = 0; n < outputs.size(); ++n) {
    if (specs[n].overwrites) {
      execution.write_back(outputs[n], inputs[specs[n].overwrites - 1]);
    } else if (kept) {
      (*kept)[n] = execution.keep(outputs[n]);
    } else {
      execution.move_to_host(outputs[n]);
    }
  }
  batch.finish();
}

std::vector<double> GpuLibrary::time(size_t entry, std::span<const TwTensor> inputs, TimingPlan plan) {
  Loaded& loaded = holder_of(inputs);
  Batch batch(*loaded.gpu, true);
  Execution transfers(*this, loaded, batch);
  const std::vector<TwTensor> brought = transfers.bring(entry, inputs);
  const auto measure = [&](int64_t number) {
    for (int64_t i = 0; i < number; ++i) {
      Execution execution(*this, loaded, batch);
      Outputs outputs(artifact_.entries[entry].outputs.count);
      execution.run(entry, brought, outputs.tensors);
    }
    return batch.lap();
  };
  return sample_times(measure, plan);
}

double GpuLibrary::call(const format::Function& function, std::span<const TwValue> args, int64_t number,
                        bool is_timed) {
  const std::string name = artifact_.text(function.name);
  const Table<format::Parameter> parameters = artifact_.parameters.slice(function.parameters);
  std::vector<TwValue> values(args.begin(), args.end());
  std::vector<TwTensor> tensors;
  tensors.reserve(args.size());
  for (size_t n = 0; n < std::min(args.size(), parameters.size); ++n) {
    if (args[n].tag != TW_VALUE_TENSOR || !args[n].as.tensor) continue;
    values[n].as.tensor = &tensors.emplace_back(*args[n].as.tensor);
    if (tensors.back().device.type == default_.type) continue;
    throw Error(TW_ERROR_INPUT, name + ": argument '" + artifact_.text(parameters[n].tensor.name) +
                                    "' is not on a device of " +
                                    artifact_.text(artifact_.variants[0].triple));
  }
  Loaded& loaded = holder_of(tensors);
  std::ranges::transform(tensors, tensors.begin(), unlabelled);
  Batch batch(*loaded.gpu, is_timed);
  for (int64_t i = 0; i < number; ++i) {
    Execution execution(*this, loaded, batch);
    Failure failure;
    if (!call_function(artifact_, function, nullptr, loaded.environment.begin(failure),
                       {values.data(), values.size()}, failure, &execution))
      throw Error(failure.status, name + ": " + failure.message.c_str());
  }
  return batch.lap();
}

}  // namespace tw::runtime
