#include "rpc/worker.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <utility>

#include "rpc/files.h"
#include "runtime/array.h"
#include "runtime/cpu.h"
#include "runtime/error.h"
#include "runtime/gpu/code.h"
#include "runtime/model.h"
#include "runtime/module.h"

namespace tw::rpc {
namespace {

using runtime::Array;

/// One function of a loaded model.
struct Entry {
  std::shared_ptr<const runtime::Model> model;
  size_t index;
};

using Kernels = std::shared_ptr<const runtime::Module>;

template <class Narrow>
Narrow narrow(int64_t value) {
  runtime::require(std::in_range<Narrow>(value), "a number is out of range");
  return static_cast<Narrow>(value);
}

TwDataType take_dtype(ValueReader& request) {
  return {narrow<uint8_t>(request.integer()), narrow<uint8_t>(request.integer()), 1};
}

/// The rest of the request.
std::vector<int64_t> take_shape(ValueReader& request) {
  std::vector<int64_t> shape;
  while (!request.rest().empty()) shape.push_back(request.integer());
  return shape;
}

std::shared_ptr<runtime::Device> find_device(ValueReader& request) {
  return runtime::find_device({narrow<int32_t>(request.integer()), narrow<int32_t>(request.integer())});
}

std::shared_ptr<runtime::Device> take_device(ValueReader& request) {
  auto device = find_device(request);
  if (!device) throw Error(Fault::Unsupported, "the server has no such device");
  return device;
}

void put_type(Values& reply, TwDataType dtype, int32_t rank) {
  reply.insert(reply.end(), {int64_t{dtype.code}, int64_t{dtype.bits}, int64_t{rank}});
}

/// The array's own elements, or null unless they are dense and in this process's memory.
std::shared_ptr<void> elements_of(const Array& array) {
  const TwTensor& tensor = array.tensor();
  if (tensor.device.type != TW_DEVICE_CPU || tensor.strides) return nullptr;
  return {std::make_shared<Array>(array), static_cast<char*>(tensor.data) + tensor.byte_offset};
}

Payload download(const Array& array) {
  const TwTensor& tensor = array.tensor();
  Payload host{tensor.dtype, {tensor.shape, tensor.shape + tensor.ndim}, elements_of(array)};
  if (!host.data) array.download(host.allocate().bytes());
  return host;
}

class Session {
 public:
  Values answer(const Values& values) {
    static const std::map<std::string_view, Values (Session::*)(ValueReader&)> kOperations = {
        {"describe", &Session::describe}, {"upload", &Session::upload},     {"download", &Session::send_file},
        {"remove", &Session::remove},     {"exists", &Session::exists},     {"sync", &Session::sync},
        {"allocate", &Session::allocate}, {"view", &Session::view},         {"write", &Session::write},
        {"read", &Session::read},         {"load", &Session::load},         {"call", &Session::call},
        {"time", &Session::time},         {"function", &Session::function}, {"run", &Session::run},
        {"time_run", &Session::time_run}, {"profile", &Session::profile},   {"dsp", &Session::dsp}};
    ValueReader request(values);
    const auto operation = kOperations.find(request.text());
    if (operation == kOperations.end()) throw Error(Fault::Protocol, "the server knows no such operation");
    const std::string& dropped = request.text();
    for (uint64_t at = 0, number = 0; at + sizeof number <= dropped.size(); at += sizeof number) {
      std::memcpy(&number, dropped.data() + at, sizeof number);
      objects_.erase(number);
    }
    return (this->*operation->second)(request);
  }

  /// What is written to an array on the CPU is received straight into it. A bad request is left to `answer`.
  void place(Values& request) const {
    if (request.size() != 4) return;
    const auto* operation = std::get_if<std::string>(request.data());
    const auto* handle = std::get_if<Handle>(&request[2]);
    auto* payload = std::get_if<Payload>(&request[3]);
    const Array* array =
        operation && *operation == "write" && handle && payload ? find<Array>(*handle) : nullptr;
    if (array && std::cmp_equal(array->bytes(), payload->size())) payload->data = elements_of(*array);
  }

 private:
  using Object = std::variant<Array, Kernels, Entry>;

  Handle keep(Object object) {
    objects_.emplace(++last_handle_, std::move(object));
    return {last_handle_};
  }

  template <class T>
  const T* find(Handle handle) const {
    const auto found = objects_.find(handle.number);
    return found == objects_.end() ? nullptr : std::get_if<T>(&found->second);
  }

  template <class T>
  const T& get(Handle handle) const {
    const T* object = find<T>(handle);
    if (!object) throw Error(Fault::Argument, "the session has no such object");
    return *object;
  }

  template <class T>
  const T& take(ValueReader& request) const {
    return get<T>(request.take<Handle>());
  }

  Values describe(ValueReader&) {
    return {runtime::describe_cpu(), int64_t{runtime::available_cpus()}, int64_t{getpid()}};
  }

  /// The version, the bytes of VTCM and whether it is simulated; then the counters, and whether a twin has
  /// run.
  Values dsp(ValueReader&) {
    const auto dsp = hexagon::Dsp::open();
    if (!dsp) throw Error(Fault::Unsupported, "the server has no Hexagon DSP");
    const auto [version, threads, vtcm_bytes, is_simulated] = dsp->description();
    const auto [packets, instructions, hvx_instructions] = dsp->counters();
    return {int64_t{version}, int64_t{vtcm_bytes}, int64_t{is_simulated},       packets,
            instructions,     hvx_instructions,    int64_t{dsp->has_run_twin()}};
  }

  // Files.

  Values upload(ValueReader& request) {
    const std::string& name = request.text();
    const int64_t offset = request.integer();
    const bool is_last = request.integer() != 0;
    uploads_.append(name, offset, request.take<Payload>().bytes(), is_last);
    return {};
  }

  Values send_file(ValueReader& request) {
    const std::string& name = request.text();
    const int64_t offset = request.integer();
    return {read_piece(name, offset, request.integer())};
  }

  Values remove(ValueReader& request) {
    const std::string& name = checked_name(request.text());
    if (std::remove(name.c_str()) != 0) fail_with_errno(Fault::File, "cannot remove " + name);
    return {};
  }

  // Devices and arrays.

  Values exists(ValueReader& request) { return {int64_t{find_device(request) != nullptr}}; }

  Values sync(ValueReader& request) {
    take_device(request)->synchronize();
    return {};
  }

  Values allocate(ValueReader& request) {
    auto device = take_device(request);
    const std::string& scope = request.text();
    const TwDataType dtype = take_dtype(request);
    return {keep(Array(std::move(device), take_shape(request), dtype, scope))};
  }

  Values view(ValueReader& request) {
    const auto& array = take<Array>(request);
    const int64_t offset = request.integer();
    const TwDataType dtype = take_dtype(request);
    return {keep(array.view(take_shape(request), dtype, offset))};
  }

  Values write(ValueReader& request) {
    const auto& array = take<Array>(request);
    const auto& payload = request.take<Payload>();
    if (payload.data != elements_of(array)) array.upload(payload.bytes());
    return {};
  }

  Values read(ValueReader& request) { return {download(take<Array>(request))}; }

  /// For kernels, 0 and their names; for a model, 1. Then the handle.
  Values load(ValueReader& request) {
    const std::string& name = checked_name(request.text());
    const int threads = narrow<int>(request.integer());
    const auto gpu = narrow<int32_t>(request.integer());
    if (request.integer() != 0 || is_model(name)) {
      return {int64_t{1}, keep(Entry{std::make_shared<const runtime::Model>(name, threads, gpu), 0})};
    }
    const Kernels kernels = std::make_shared<const runtime::Module>(name, "'" + name + "'");
    Values reply{int64_t{0}, keep(kernels)};
    for (const runtime::Function& kernel : kernels->functions()) reply.emplace_back(kernel.name());
    return reply;
  }

  static bool is_model(const std::string& name) {
    const runtime::MappedFile file(name);
    runtime::ArtifactView artifact;
    runtime::Failure failure;
    return runtime::read_artifact(file.bytes(), artifact, failure) && artifact.functions.size == 0;
  }

  // Kernels.

  const runtime::Function& take_kernel(ValueReader& request) const {
    const runtime::Module& kernels = *take<Kernels>(request);
    return kernels[request.text()];
  }

  std::vector<TwValue> take_arguments(ValueReader& request) const {
    std::vector<TwValue> arguments;
    for (const Value& value : request.rest()) {
      TwValue& argument = arguments.emplace_back();
      if (const auto* number = std::get_if<int64_t>(&value)) argument = {TW_VALUE_INT, 0, {.int64 = *number}};
      if (const auto* number = std::get_if<uint64_t>(&value))
        argument = {TW_VALUE_INT, TW_VALUE_UNSIGNED, {.int64 = static_cast<int64_t>(*number)}};
      if (const auto* number = std::get_if<double>(&value))
        argument = {TW_VALUE_FLOAT, 0, {.float64 = *number}};
      if (const auto* handle = std::get_if<Handle>(&value)) {
        argument = {TW_VALUE_TENSOR, 0, {.tensor = const_cast<TwTensor*>(&get<Array>(*handle).tensor())}};
      }
    }
    return arguments;
  }

  static runtime::TimingPlan take_plan(ValueReader& request) {
    return {request.integer(), request.integer(), request.take<double>()};
  }

  Values call(ValueReader& request) {
    const runtime::Function& kernel = take_kernel(request);
    kernel(take_arguments(request));
    return {};
  }

  Values time(ValueReader& request) {
    const runtime::Function& kernel = take_kernel(request);
    const runtime::TimingPlan plan = take_plan(request);
    const std::vector<double> samples = kernel.time(take_arguments(request), plan);
    return {samples.begin(), samples.end()};
  }

  // Models.

  /// A function of a model, by name or the first, and its manifest.
  Values function(ValueReader& request) {
    const auto model = take<Entry>(request).model;
    const runtime::CheckedArtifact& artifact = model->artifact();
    const runtime::ArtifactView& tables = artifact.view();
    const size_t index = request.rest().empty() ? 0 : artifact.find_entry(request.text());
    Values reply{keep(Entry{model, index}), int64_t{model->threads()},
                 int64_t{runtime::device_type_of(tables)},
                 std::string(tables.report.data, tables.report.size), uint64_t{tables.entries.size}};
    for (const format::Entry& entry : tables.entries) reply.emplace_back(tables.text(entry.name));
    for (const std::span<const TwTensorSpec> specs : {artifact.inputs(index), artifact.outputs(index)}) {
      reply.emplace_back(uint64_t{specs.size()});
      for (const TwTensorSpec& spec : specs) {
        reply.insert(reply.end(), {std::string(spec.name), int64_t{spec.overwrites}});
        put_type(reply, spec.dtype, spec.ndim);
        for (int32_t axis = 0; axis < spec.ndim; ++axis)
          reply.push_back(spec.shape[axis] < 0 ? Value(spec.dim_names[axis]) : spec.shape[axis]);
      }
    }
    return reply;
  }

  /// The rest of the request: each an array of the session, or one that came with it.
  std::vector<Array> take_inputs(ValueReader& request) const {
    std::vector<Array> inputs;
    while (!request.rest().empty()) {
      if (std::holds_alternative<Handle>(request.rest().front())) {
        inputs.push_back(take<Array>(request));
        continue;
      }
      Payload host = request.take<Payload>();
      const TwTensor tensor{host.data.get(),
                            {TW_DEVICE_CPU, 0},
                            static_cast<int32_t>(host.shape.size()),
                            host.dtype,
                            host.shape.data()};
      inputs.emplace_back(tensor, host.data, false);
    }
    return inputs;
  }

  /// The outputs stay on the device if the request asks for that, and otherwise travel with the reply.
  Values run(ValueReader& request) {
    const auto& [model, index] = take<Entry>(request);
    const bool keeps_outputs = request.integer() != 0;
    Values reply;
    for (const Array& output : model->run(index, take_inputs(request))) {
      const TwTensor& tensor = output.tensor();
      reply.push_back(keeps_outputs ? Value(keep(output)) : download(output));
      if (!keeps_outputs) continue;
      reply.insert(reply.end(), {int64_t{tensor.device.type}, int64_t{tensor.device.id}});
      put_type(reply, tensor.dtype, tensor.ndim);
      reply.insert(reply.end(), tensor.shape, tensor.shape + tensor.ndim);
    }
    return reply;
  }

  Values time_run(ValueReader& request) {
    const auto& entry = take<Entry>(request);
    const runtime::TimingPlan plan = take_plan(request);
    const std::vector<Array> inputs = take_inputs(request);
    const std::vector<double> samples = entry.model->time(entry.index, inputs, plan);
    return {samples.begin(), samples.end()};
  }

  Values profile(ValueReader& request) {
    const auto& [model, index] = take<Entry>(request);
    std::vector<runtime::CallTime> calls;
    model->run(index, take_inputs(request), &calls);
    Values reply;
    for (const auto& [kernel, where, seconds, packets] : calls)
      reply.insert(reply.end(), {std::string(kernel), std::string(where), seconds, packets});
    return reply;
  }

  Uploads uploads_;
  std::map<uint64_t, Object> objects_;
  uint64_t last_handle_ = 0;
};

Frame reply_to(Session& session, const Frame& request) {
  try {
    return {FrameKind::Reply, session.answer(request.values)};
  } catch (const Error& error) {
    return failure_frame(error.fault(), error.what());
  } catch (const runtime::Error& error) {
    return failure_frame(static_cast<Fault>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return failure_frame(Fault::Memory, "the server is out of memory");
  }
}

}  // namespace

void work(Stream& supervisor) {
  Session session;
  const auto place = [&](Values& request) { session.place(request); };
  try {
    while (true) {
      const Frame reply = reply_to(session, receive(supervisor, {}, place));
      std::fflush(stdout);
      send(supervisor, reply, {});
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::Connection)
      send(supervisor, failure_frame(Fault::Protocol, error.what()), {});
  }
}

}  // namespace tw::rpc
