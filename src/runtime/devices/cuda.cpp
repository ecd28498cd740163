#include <cstring>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/recordings.h"
#include "runtime/gpu/system_library.h"

namespace tw::runtime {
namespace {

using format::GpuParameter;

/// The driver's API, as cuda.h declares it. Each function returns 0, or else an error's number.
struct CudaApi {
  using Handle = void*;
  using Address = uint64_t;

  struct LaunchAttribute {
    int id;
    alignas(8) int value[16];
  };
  struct LaunchConfig {
    unsigned blocks[3];
    unsigned threads[3];
    unsigned shared_bytes;
    Handle stream;
    const LaunchAttribute* attributes;
    unsigned attribute_count;
  };

  SystemLibrary library{"CUDA driver", {"libcuda.so.1"}};

#define TW_CU(name, version, ...) \
  int (*name)(__VA_ARGS__) = library.find<int(__VA_ARGS__)>("cu" #name version);
  TW_CU(Init, "", unsigned)
  TW_CU(GetErrorString, "", int, const char**)
  TW_CU(DriverGetVersion, "", int*)
  TW_CU(DeviceGetCount, "", int*)
  TW_CU(DeviceGet, "", int*, int)
  TW_CU(DeviceGetName, "", char*, int, int)
  TW_CU(DeviceGetAttribute, "", int*, int, int)
  TW_CU(DeviceTotalMem, "_v2", size_t*, int)
  TW_CU(DevicePrimaryCtxRetain, "", Handle*, int)
  TW_CU(CtxPushCurrent, "_v2", Handle)
  TW_CU(CtxPopCurrent, "_v2", Handle*)
  TW_CU(MemAlloc, "_v2", Address*, size_t)
  TW_CU(MemFree, "_v2", Address)
  TW_CU(MemAllocHost, "_v2", void**, size_t)
  TW_CU(MemcpyAsync, "", Address, Address, size_t, Handle)
  TW_CU(ModuleLoadData, "", Handle*, const void*)
  TW_CU(ModuleUnload, "", Handle)
  TW_CU(ModuleGetFunction, "", Handle*, Handle, const char*)
  TW_CU(FuncSetAttribute, "", Handle, int, int)
  TW_CU(LaunchKernelEx, "", const LaunchConfig*, Handle, void**, void**)
  TW_CU(TensorMapEncodeTiled, "", void*, int, unsigned, Address, const uint64_t*, const uint64_t*,
        const uint32_t*, const uint32_t*, int, int, int, int)
  TW_CU(StreamCreate, "", Handle*, unsigned)
  TW_CU(StreamSynchronize, "", Handle)
  TW_CU(StreamBeginCapture, "_v2", Handle, int)
  TW_CU(StreamEndCapture, "", Handle, Handle*)
  TW_CU(GraphInstantiateWithFlags, "", Handle*, Handle, unsigned long long)
  TW_CU(GraphDestroy, "", Handle)
  TW_CU(GraphExecDestroy, "", Handle)
  TW_CU(GraphUpload, "", Handle, Handle)
  TW_CU(GraphLaunch, "", Handle, Handle)
  TW_CU(EventCreate, "", Handle*, unsigned)
  TW_CU(EventRecordWithFlags, "", Handle, Handle, unsigned)
  TW_CU(EventElapsedTime, "", float*, Handle, Handle)
#undef TW_CU
};

using Handle = CudaApi::Handle;

constexpr int kOutOfMemory = 2;
constexpr int kNoDevice = 100;
constexpr int kNonBlockingStream = 1;
constexpr int kCaptureThisThread = 1;
constexpr int kEventAsNode = 1;
constexpr CudaApi::LaunchAttribute kStartEarly = {6, {1}};  // Programmatic stream serialisation.
constexpr int kMaxDynamicSharedBytes = 8;  // Of a function. The rest are attributes of a device.
constexpr int kMaxThreads = 1;
constexpr int kMultiprocessors = 16;
constexpr int kMajorVersion = 75;
constexpr int kMinorVersion = 76;
constexpr int kMaxSharedBytes = 97;

const CudaApi& cu() {
  static const auto* const api = new CudaApi;
  return *api;
}

void check(int code, std::string_view action) {
  if (code == 0) return;
  const char* cause = nullptr;
  cu().GetErrorString(code, &cause);
  throw Error(
      code == kOutOfMemory ? TW_ERROR_MEMORY : TW_ERROR_EXECUTION,
      "CUDA cannot " + std::string(action) + ": " + (cause ? cause : "error " + std::to_string(code)));
}

/// Makes a context this thread's, for a while.
struct Current {
  explicit Current(Handle context) { cu().CtxPushCurrent(context); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    Handle context = nullptr;
    cu().CtxPopCurrent(&context);
  }
};

struct CudaMemory final : Memory {
  ~CudaMemory() override {
    const Current current(context);
    if (address != 0) cu().MemFree(address);
  }

  Handle context = nullptr;
};

struct CudaKernel final : Pipeline {
  ~CudaKernel() override {
    const Current current(context);
    if (module) cu().ModuleUnload(module);
  }

  Handle context = nullptr;
  Handle module = nullptr;
  Handle function = nullptr;
  bool waits_by_itself = false;  ///< For the kernel before it, and so may start before that has ended.
};

using Graph = std::unique_ptr<void, int (*)(Handle)>;

CudaApi::Address address_of(const Place& place) {
  return (place.memory ? place.memory->address : 0) + place.offset;
}

/// Room for the largest, which is a tensor map.
struct alignas(128) Argument {
  uint64_t words[16];
};

int describe_matrix(Argument& map, const GpuParameter& parameter, const Place& place) {
  constexpr uint32_t kRowBytes = 128;
  constexpr int kSwizzleRows = 3;
  constexpr int kFetchRows = 2;
  const uint32_t element = parameter.dtype.bits / 8;
  const uint64_t pitch = uint64_t{parameter.image_width} * element;
  const uint64_t sizes[] = {parameter.image_width, std::max<uint64_t>((place.bytes + pitch - 1) / pitch, 1)};
  const uint32_t box[] = {kRowBytes / element, parameter.box_rows};
  const uint32_t steps[] = {1, 1};
  // The types 0, 1 and 2 are unsigned integers of 1, 2 and 4 bytes.
  return cu().TensorMapEncodeTiled(&map, static_cast<int>(element / 2), 2, address_of(place), sizes, &pitch,
                                   box, steps, 0, kSwizzleRows, kFetchRows, 0);
}

class Cuda final : public Driver {
 public:
  explicit Cuda(int32_t number) {
    int device = 0;
    check(cu().DeviceGet(&device, number), "find a device");
    describe(device);
    const std::string action = "open " + properties.name;
    check(cu().DevicePrimaryCtxRetain(&context_, device), action);
    const Current current(context_);
    // Work waits for that of the default stream, where other libraries make their tensors.
    check(cu().StreamCreate(&stream_, 0), action);
    check(cu().StreamCreate(&capturing_stream_, kNonBlockingStream), action);
    for (Handle& event : events_) check(cu().EventCreate(&event, 0), action);
    void* data = nullptr;
    check(cu().MemAllocHost(&data, kStagingBytes), action);
    staging = std::make_shared<Memory>();
    staging->address = reinterpret_cast<uintptr_t>(data);
    staging_data = static_cast<std::byte*>(data);
  }

  std::unique_ptr<Memory> create_buffer(int64_t bytes) override {
    const Current current(context_);
    auto memory = std::make_unique<CudaMemory>();
    memory->context = context_;
    CudaApi::Address address = 0;
    check(cu().MemAlloc(&address, bytes), "allocate " + std::to_string(bytes) + " bytes");
    memory->address = address;
    return memory;
  }

  std::unique_ptr<Memory> create_image(const ImageShape&) override {
    throw Error(TW_ERROR_ARGUMENT, "textures are not used with CUDA");
  }

  std::vector<std::unique_ptr<Pipeline>> load(std::span<const KernelCode> kernels) override {
    const Current current(context_);
    std::vector<std::unique_ptr<Pipeline>> pipelines;
    for (const KernelCode& code : kernels) {
      auto kernel = std::make_unique<CudaKernel>();
      kernel->context = context_;
      if (cu().ModuleLoadData(&kernel->module, std::string(code.code).c_str()) != 0)
        kernel->module = from_ptx(std::string(code.portable_code));
      check(cu().ModuleGetFunction(&kernel->function, kernel->module, code.name.c_str()),
            "find the kernel " + code.name);
      check(cu().FuncSetAttribute(kernel->function, kMaxDynamicSharedBytes,
                                  static_cast<int>(code.shared_bytes)),
            "give shared memory to " + code.name);
      // The code itself says so, where a flag beside it could disagree.
      kernel->waits_by_itself = code.portable_code.find("griddepcontrol.wait") != std::string_view::npos;
      pipelines.push_back(std::move(kernel));
    }
    return pipelines;
  }

  /// Making a graph takes longer than a run, so a list gets one when it comes again, or is timed. The clock
  /// is read inside the graph, since the host takes longer to launch one than many kernels take to run.
  double execute(std::span<const Command> commands, bool is_timed) override {
    const Current current(context_);
    bool was_seen = false;
    std::unique_ptr<Graph>& graph = (is_timed ? timed_graphs_ : graphs_).find(commands, was_seen);
    if (!graph && (is_timed || (was_seen && commands.size() > 1))) graph = capture(commands, is_timed);
    const int code = graph ? cu().GraphLaunch(graph->get(), stream_) : enqueue(commands, stream_);
    const int outcome = cu().StreamSynchronize(stream_);
    check(code, "start its work");
    check(outcome, "finish its work");
    float milliseconds = 0;
    if (is_timed) check(cu().EventElapsedTime(&milliseconds, events_[0], events_[1]), "read its clock");
    return 1e-3 * milliseconds;
  }

 private:
  void describe(int device) {
    const auto attribute = [&](int key) {
      int value = 0;
      check(cu().DeviceGetAttribute(&value, key, device), "describe a device");
      return value;
    };
    char name[256] = {};
    int version = 0;
    size_t bytes = 0;
    cu().DeviceGetName(name, sizeof name - 1, device);
    cu().DriverGetVersion(&version);
    cu().DeviceTotalMem(&bytes, device);
    properties = {
        .name = name,
        .driver = "CUDA " + std::to_string(version),
        .is_hardware = true,
        .features = {"fp16", "fp64", "int64", "subgroups"},
        .units = attribute(kMultiprocessors),
        .max_threads = attribute(kMaxThreads),
        .shared_bytes = attribute(kMaxSharedBytes),
        .max_buffer_bytes = static_cast<int64_t>(bytes),
        .architecture = "sm_" + std::to_string(10 * attribute(kMajorVersion) + attribute(kMinorVersion))};
  }

  Handle from_ptx(const std::string& ptx) const {
    Handle module = nullptr;
    const int code = cu().ModuleLoadData(&module, ptx.c_str());
    if (code == 0 || code == kOutOfMemory) return check(code, "load a kernel"), module;
    const size_t at = std::min(ptx.find("sm_"), ptx.size());
    throw Error(TW_ERROR_ARTIFACT,
                "the kernels are for " + ptx.substr(at, ptx.find_first_of(", \n", at) - at) +
                    ", and do not load on " + properties.name + " (" + properties.architecture + ", " +
                    properties.driver + "); compile them for it");
  }

  std::unique_ptr<Graph> capture(std::span<const Command> commands, bool is_timed) {
    constexpr std::string_view kAction = "record a graph";
    check(cu().StreamBeginCapture(capturing_stream_, kCaptureThisThread), kAction);
    if (is_timed) cu().EventRecordWithFlags(events_[0], capturing_stream_, kEventAsNode);
    const int code = enqueue(commands, capturing_stream_);
    if (is_timed) cu().EventRecordWithFlags(events_[1], capturing_stream_, kEventAsNode);
    Handle handle = nullptr;
    const int outcome = cu().StreamEndCapture(capturing_stream_, &handle);
    const Graph nodes(handle, cu().GraphDestroy);
    check(code != 0 ? code : outcome, kAction);
    check(cu().GraphInstantiateWithFlags(&handle, nodes.get(), 0), kAction);
    auto graph = std::make_unique<Graph>(handle, cu().GraphExecDestroy);
    check(cu().GraphUpload(handle, stream_), kAction);
    return graph;
  }

  static int enqueue(std::span<const Command> commands, Handle stream) {
    bool follows_kernel = false;
    for (const Command& command : commands) {
      const Place* places = command.places.data();
      const int code = command.kernel ? launch(command, follows_kernel, stream)
                                      : cu().MemcpyAsync(address_of(places[0]), address_of(places[1]),
                                                         places[0].bytes, stream);
      if (code != 0) return code;
      follows_kernel = command.kernel != nullptr;
    }
    return 0;
  }

  static int launch(const Command& command, bool follows_kernel, Handle stream) {
    const auto& kernel = static_cast<const CudaKernel&>(*command.kernel);
    const Place* place = command.places.data();
    const uint64_t* scalar = command.scalars.data();
    std::vector<Argument> values(kernel.source->parameters.size());
    std::vector<void*> pointers;
    for (const GpuParameter& parameter : kernel.source->parameters) {
      Argument& value = values[pointers.size()];
      pointers.push_back(&value);
      if (parameter.kind == GpuParameter::TensorMap) {
        if (const int code = describe_matrix(value, parameter, place[-1])) return code;
      } else {
        const bool is_scalar =
            parameter.kind == GpuParameter::Scalar || parameter.kind == GpuParameter::Ticket;
        value.words[0] = is_scalar ? *scalar++ : address_of(*place++);
      }
    }
    const auto [x, y, z] = kernel.source->threads;
    const CudaApi::LaunchConfig config{{static_cast<unsigned>(command.blocks), 1, 1},
                                       {x, y, z},
                                       kernel.source->shared_bytes,
                                       stream,
                                       &kStartEarly,
                                       follows_kernel && kernel.waits_by_itself ? 1U : 0U};
    return cu().LaunchKernelEx(&config, kernel.function, pointers.data(), nullptr);
  }

  Handle context_ = nullptr;
  Handle stream_ = nullptr;
  Handle capturing_stream_ = nullptr;
  Handle events_[2] = {};
  Recordings<Graph> graphs_;
  Recordings<Graph> timed_graphs_;
};

}  // namespace

std::unique_ptr<Driver> open_cuda(int32_t number) {
  int count = 0;
  if (const int code = cu().Init(0); code != kNoDevice) {
    check(code, "start");
    check(cu().DeviceGetCount(&count), "count its devices");
  }
  if (number < 0 || number >= count) refuse_device_number("CUDA", number, count);
  return std::make_unique<Cuda>(number);
}

}  // namespace tw::runtime
