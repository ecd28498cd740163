#include "runtime/model.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "runtime/core/interpreter.h"
#include "runtime/cpu.h"
#include "runtime/environment.h"
#include "runtime/error.h"
#include "runtime/gpu/library.h"
#include "runtime/interruption.h"

namespace tw::runtime {
namespace {

std::string quoted(const std::string& path) { return "'" + path + "'"; }

int pool_size(int threads) {
  if (threads < 0 || threads > ThreadPool::kMaxSize) {
    throw Error(TW_ERROR_ARGUMENT, "threads must be from 1 to " + std::to_string(ThreadPool::kMaxSize) +
                                       ", got " + std::to_string(threads));
  }
  return threads > 0 ? threads : std::min(available_cpus(), ThreadPool::kMaxSize);
}

struct Stopwatch {
  using Clock = std::chrono::steady_clock;

  const ArtifactView& artifact;
  std::vector<CallTime>* calls;
  Clock::time_point last = calls ? Clock::now() : Clock::time_point();

  static void lap(void* observer, const format::Instruction& call) {
    auto& [artifact, calls, last] = *static_cast<Stopwatch*>(observer);
    const std::chrono::duration<double> taken = Clock::now() - last;
    calls->push_back({artifact.text(artifact.kernels[call.a]), artifact.text(call.b), taken.count()});
    last = Clock::now();
  }
};

}  // namespace

CheckedArtifact::CheckedArtifact(const std::string& path) : file_(path) {
  Failure failure;
  if (!read_artifact(file_.bytes(), view_, failure)) {
    throw Error(failure.status, quoted(path) + " " + failure.message.c_str());
  }
  for (const format::Dim& dim : view_.dims) {
    dim_sizes_.push_back(dim.size);
    dim_names_.push_back(view_.text(dim.name));
  }
  inputs_ = describe(view_.inputs);
  outputs_ = describe(view_.outputs);
}

size_t CheckedArtifact::find_entry(std::string_view name) const {
  std::string known;
  for (size_t n = 0; n < view_.entries.size; ++n) {
    if (name == view_.text(view_.entries[n].name)) return n;
    known += (n == 0 ? "" : ", ") + quoted(view_.text(view_.entries[n].name));
  }
  throw Error(TW_ERROR_ARGUMENT,
              "the model has no function " + quoted(std::string(name)) + ", only " + known);
}

std::vector<TwTensorSpec> CheckedArtifact::describe(Table<format::Tensor> tensors) const {
  std::vector<TwTensorSpec> specs;
  for (const format::Tensor& tensor : tensors) {
    specs.push_back({view_.text(tensor.name), tensor.dtype, static_cast<int32_t>(tensor.rank),
                     dim_sizes_.data() + tensor.first_dim, dim_names_.data() + tensor.first_dim,
                     static_cast<int32_t>(tensor.overwrites) - 1});
  }
  return specs;
}

/// All the memory that one run works in.
struct Model::Workspace {
  Workspace(const ArtifactView& artifact, ThreadPool& pool)
      : interpreter(artifact, page_allocator()), environment(&pool) {}

  Interpreter interpreter;
  Environment environment;
};

Model::Model(const std::string& path, int threads, int32_t number)
    : artifact_(path),
      on_dsp_(hexagon::Program::load_if_for_dsp(artifact_.view(), quoted(path))),
      kernels_(on_dsp_ ? ArtifactView() : artifact_.view(), quoted(path)),
      pool_(pool_size(threads)) {
  if (artifact_.view().functions.size > 0)
    throw Error(TW_ERROR_ARTIFACT, quoted(path) + " holds kernels, not a model: load it as a module");
  if (device_type_of(artifact_.view()) == TW_DEVICE_CPU) {
    MappedFile::gather_into_large_pages(artifact_.view().weights);
  } else {
    gpu_ = std::make_unique<GpuLibrary>(artifact_.view(), quoted(path), number);
  }
}

Model::~Model() {
  for (const std::atomic<Workspace*>& slot : idle_) delete slot.load();
}

void Model::require_counts(size_t entry, size_t inputs, size_t outputs) const {
  const format::Entry& own = artifact_.view().entries[entry];
  if (inputs == own.inputs.count && outputs == own.outputs.count) return;
  throw Error(TW_ERROR_ARGUMENT, "the model has " + std::to_string(own.inputs.count) + " input(s) and " +
                                     std::to_string(own.outputs.count) + " output(s), but was given " +
                                     std::to_string(inputs) + " and " + std::to_string(outputs));
}

void Model::run(size_t entry, std::span<const TwTensor> inputs, std::span<TwTensor> outputs,
                std::vector<CallTime>* profile) const {
  std::ranges::fill(outputs, TwTensor{});
  require_counts(entry, inputs.size(), outputs.size());
  if (gpu_) {
    Outputs results(outputs.size());
    gpu_->run(entry, inputs, results.tensors, nullptr, profile);
    std::ranges::swap_ranges(results.tensors, outputs);
    return;
  }

  if (on_dsp_) return run_on_dsp(entry, inputs, outputs, profile);

  std::unique_ptr<Workspace> workspace = take_workspace();
  Failure failure;
  Stopwatch stopwatch{artifact_.view(), profile};
  const Platform platform{.env = workspace->environment.begin(failure),
                          .kernels = kernels_.functions(),
                          .allocate_output = allocate_output,
                          .after_call = profile ? Stopwatch::lap : nullptr,
                          .observer = &stopwatch,
                          .is_interrupted = is_interrupted};
  const bool succeeded = workspace->interpreter.run(platform, entry, inputs.data(), outputs.data(), failure);
  keep_workspace(std::move(workspace));
  if (succeeded) return;
  std::ranges::for_each(outputs, free_output);
  throw Error(failure.status, failure.message.c_str());
}

std::vector<TwTensor> Model::tensors_of(size_t entry, std::span<const Array> inputs) const {
  const std::span<const TwTensorSpec> specs = artifact_.outputs(entry);
  require_counts(entry, inputs.size(), specs.size());
  std::vector<TwTensor> tensors;
  for (const Array& input : inputs) {
    input.require_alive();
    tensors.push_back(input.tensor());
  }
  for (const TwTensorSpec& spec : specs) {
    if (spec.overwrites < 0 || !inputs[spec.overwrites].is_read_only()) continue;
    throw Error(TW_ERROR_INPUT, "input " + quoted(artifact_.inputs(entry)[spec.overwrites].name) +
                                    " is updated in place, but its array is read-only");
  }
  return tensors;
}

std::vector<Array> Model::run(size_t entry, std::span<const Array> inputs,
                              std::vector<CallTime>* profile) const {
  const std::span<const TwTensorSpec> specs = artifact_.outputs(entry);
  const std::vector<TwTensor> tensors = tensors_of(entry, inputs);
  if (on_dsp_) return on_dsp_->run(entry, inputs, profile);
  const auto is_on_host = [](const TwTensor& tensor) { return tensor.device.type == TW_DEVICE_CPU; };
  Outputs results(specs.size());
  std::vector<std::shared_ptr<void>> owners;
  if (gpu_ && (tensors.empty() || !std::ranges::all_of(tensors, is_on_host))) {
    gpu_->run(entry, tensors, results.tensors, &owners, profile);
  } else {
    run(entry, tensors, results.tensors, profile);
  }
  std::vector<Array> outputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    const TwTensor result = std::exchange(results.tensors[i], {});
    const std::shared_ptr<void> block(result.shape, std::free);
    outputs.push_back(specs[i].overwrites < 0 ? Array(result, owners.empty() ? block : owners[i], false)
                                              : inputs[specs[i].overwrites]);
  }
  return outputs;
}

/// For callers whose tensors are in this process's memory, both ways.
void Model::run_on_dsp(size_t entry, std::span<const TwTensor> inputs, std::span<TwTensor> outputs,
                       std::vector<CallTime>* profile) const {
  std::vector<Array> arrays;
  for (const TwTensor& input : inputs) arrays.emplace_back(input, nullptr, false);
  try {
    TwTensor* output = outputs.data();
    for (const Array& result : run(entry, arrays, profile)) {
      const TwTensor& tensor = result.tensor();
      const bool is_here = tensor.device.type == TW_DEVICE_CPU;
      *output = {.device = {TW_DEVICE_CPU, 0}, .ndim = tensor.ndim, .dtype = tensor.dtype};
      if (!allocate_output(*output, is_here ? 0 : result.bytes())) throw std::bad_alloc();
      std::copy_n(tensor.shape, tensor.ndim, output->shape);
      if (is_here) {
        output->data = static_cast<char*>(tensor.data) + tensor.byte_offset;
      } else {
        result.device().download(tensor, output->data);
      }
      ++output;
    }
  } catch (...) {
    std::ranges::for_each(outputs, free_output);
    throw;
  }
}

std::vector<double> Model::time(size_t entry, std::span<const Array> inputs, TimingPlan plan) const {
  return gpu_ ? gpu_->time(entry, tensors_of(entry, inputs), plan)
              : time_calls([&] { run(entry, inputs); }, plan);
}

std::unique_ptr<Model::Workspace> Model::take_workspace() const {
  for (std::atomic<Workspace*>& slot : idle_) {
    if (Workspace* workspace = slot.exchange(nullptr)) return std::unique_ptr<Workspace>(workspace);
  }
  return std::make_unique<Workspace>(artifact_.view(), pool_);
}

void Model::keep_workspace(std::unique_ptr<Workspace> workspace) const {
  for (std::atomic<Workspace*>& slot : idle_) {
    workspace.reset(slot.exchange(workspace.release()));
    if (!workspace) return;
  }
}

}  // namespace tw::runtime
