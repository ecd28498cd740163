// Devices and arrays, and their exchange with numpy and DLPack.
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "bindings/runtime/bind.h"
#include "runtime/error.h"

namespace tw::bindings {
namespace {

using runtime::Array;
using runtime::Device;
using runtime::require;

/// DLPack's DLManagedTensor.
struct Managed {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  TwTensor tensor;
  void* context;
  void (*release)(Managed*);
};

/// DLPack's DLManagedTensorVersioned.
struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major = 1;
  uint32_t minor = 0;
  void* context;
  void (*release)(Versioned*);
  uint64_t flags;
  TwTensor tensor;
};

template <class Record>
Record* record_in(PyObject* capsule) {
  const bool holds_one = PyCapsule_IsValid(capsule, Record::kName);
  return holds_one ? static_cast<Record*>(PyCapsule_GetPointer(capsule, Record::kName)) : nullptr;
}

template <class Record>
Array consume(nb::handle capsule, Record* record, bool is_read_only) {
  PyCapsule_SetName(capsule.ptr(), Record::kUsedName);
  const auto release = [](Record* used) {
    if (used->release) used->release(used);
  };
  return {record->tensor, std::shared_ptr<Record>(record, release), is_read_only};
}

/// Some consumers know no offset, and some need strides.
template <class Record>
nb::object to_capsule(const Array& array, Record record) {
  struct Export {
    Record record;
    Array array;
    std::vector<int64_t> strides;
  };
  array.require_alive();
  const int32_t device = array.tensor().device.type;
  require(device != TW_DEVICE_OPENCL && device != TW_DEVICE_VULKAN,
          "memory of OpenCL or Vulkan cannot be shared by DLPack");
  auto* kept = new Export{record, array, std::vector<int64_t>(array.tensor().ndim, 1)};
  TwTensor& tensor = kept->record.tensor = array.tensor();
  for (int32_t axis = tensor.ndim - 1; axis > 0; --axis)
    kept->strides[axis - 1] = kept->strides[axis] * tensor.shape[axis];
  if (!tensor.strides) tensor.strides = kept->strides.data();
  tensor.data = static_cast<char*>(tensor.data) + std::exchange(tensor.byte_offset, 0);
  kept->record.context = kept;
  kept->record.release = [](Record* self) { delete static_cast<Export*>(self->context); };
  return checked(PyCapsule_New(&kept->record, Record::kName, [](PyObject* capsule) {
    if (auto* unused = record_in<Record>(capsule)) unused->release(unused);
  }));
}

nb::object ask_for_capsule(nb::handle source) {
  try {
    // The owner has CUDA's default stream wait for its own, and the runtime's work waits for that one.
    constexpr int kDefaultStream = 1;
    nb::dict options;
    if (nb::hasattr(source, "__dlpack_device__") &&
        nb::int_(source.attr("__dlpack_device__")()[0]).equal(nb::int_(+TW_DEVICE_CUDA)))
      options["stream"] = kDefaultStream;
    try {
      return source.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0), **options);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
    }
    return source.attr("__dlpack__")(**options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw runtime::Error(TW_ERROR_ARGUMENT, std::string("the tensor cannot be shared by DLPack: ") +
                                                nb::str(error.value()).c_str());
  }
}

TwDataType dtype_of(PyArrayObject* array) {
  const PyArray_Descr* type = PyArray_DESCR(array);
  const auto bits = static_cast<uint8_t>(PyArray_ITEMSIZE(array) * 8);
  if (PyArray_ISNOTSWAPPED(array) && PyArray_ITEMSIZE(array) <= 8) {
    if (PyTypeNum_ISFLOAT(type->type_num)) return {TW_TYPE_FLOAT, bits, 1};
    if (PyTypeNum_ISSIGNED(type->type_num)) return {TW_TYPE_INT, bits, 1};
    if (PyTypeNum_ISUNSIGNED(type->type_num)) return {TW_TYPE_UINT, bits, 1};
    if (PyTypeNum_ISBOOL(type->type_num)) return {TW_TYPE_BOOL, bits, 1};
    if (std::string_view(type->typeobj->tp_name).ends_with("bfloat16")) return {TW_TYPE_BFLOAT, bits, 1};
  }
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array))));
  throw runtime::Error(TW_ERROR_ARGUMENT, std::string("the dtype ") + name.c_str() + " is not supported");
}

/// The bytes of a dense numpy array.
std::span<std::byte> bytes_of(nb::handle host) {
  auto* array = reinterpret_cast<PyArrayObject*>(host.ptr());
  require(PyArray_Check(host.ptr()) && PyArray_IS_C_CONTIGUOUS(array), "the data must be a dense array");
  return {static_cast<std::byte*>(PyArray_DATA(array)), static_cast<size_t>(PyArray_NBYTES(array))};
}

using TypeTuple = std::tuple<uint8_t, uint8_t>;

TwDataType to_dtype(TypeTuple type) { return {std::get<0>(type), std::get<1>(type), 1}; }

}  // namespace

TwTensor view_of(PyArrayObject* array, int64_t* sizes) {
  const int rank = PyArray_NDIM(array);
  TwTensor tensor{PyArray_DATA(array), {TW_DEVICE_CPU, 0}, rank, dtype_of(array), sizes};
  std::copy_n(PyArray_DIMS(array), rank, sizes);
  if (PyArray_IS_C_CONTIGUOUS(array)) return tensor;
  tensor.strides = sizes + rank;
  for (int axis = 0; axis < rank; ++axis) {
    require(PyArray_STRIDE(array, axis) % PyArray_ITEMSIZE(array) == 0, "the strides are not whole elements");
    tensor.strides[axis] = PyArray_STRIDE(array, axis) / PyArray_ITEMSIZE(array);
  }
  return tensor;
}

Array share_array(nb::handle source) {
  if (nb::isinstance<Array>(source) && nb::inst_ready(source)) return nb::cast<const Array&>(source);
  if (PyArray_Check(source.ptr())) {
    auto* array = reinterpret_cast<PyArrayObject*>(source.ptr());
    std::vector<int64_t> sizes(size_t{2} * PyArray_NDIM(array));
    const std::shared_ptr<PyObject> owner(source.inc_ref().ptr(), [](PyObject* object) {
      if (!nb::is_alive()) return;
      const nb::gil_scoped_acquire locked;
      Py_DECREF(object);
    });
    return {view_of(array, sizes.data()), owner, !PyArray_ISWRITEABLE(array)};
  }
  const nb::object capsule =
      PyCapsule_CheckExact(source.ptr()) ? nb::borrow(source) : ask_for_capsule(source);
  if (auto* record = record_in<Managed>(capsule.ptr())) return consume(capsule, record, false);
  auto* record = record_in<Versioned>(capsule.ptr());
  require(record && record->major == 1, "the capsule holds no tensor of DLPack 0 or 1, or was used already");
  return consume(capsule, record, (record->flags & Versioned::kReadOnly) != 0);
}

void bind_arrays(nb::module_& module) {
  nb::class_<Device>(module, "Device")
      .def("properties", &Device::properties)
      .def("synchronize", &Device::synchronize, nb::call_guard<nb::gil_scoped_release>());
  module.def("open_device", [](int32_t type, int32_t id) { return runtime::open_device({type, id}); });

  nb::class_<Array>(module, "Array", nb::is_weak_referenceable())
      .def("__init__", [](Array* self, nb::handle source) { new (self) Array(share_array(source)); })
      .def("__init__",
           [](Array* self, std::shared_ptr<Device> device, const std::vector<int64_t>& shape, TypeTuple dtype,
              const std::string& scope) {
             new (self) Array(std::move(device), shape, to_dtype(dtype), scope);
           })
      .def("_describe",
           [](const Array& self) {
             const TwTensor& t = self.tensor();
             const auto sizes = [&](const int64_t* first) {
               return first ? std::vector(first, first + t.ndim) : std::vector<int64_t>();
             };
             return nb::make_tuple(sizes(t.shape), sizes(t.strides), TypeTuple(t.dtype.code, t.dtype.bits),
                                   nb::make_tuple(t.device.type, t.device.id));
           })
      .def("_view", [](const Array& self, const std::vector<int64_t>& shape, TypeTuple dtype,
                       int64_t offset) { return self.view(shape, to_dtype(dtype), offset); })
      .def("_upload",
           [](const Array& self, nb::handle host) {
             const std::span<const std::byte> bytes = bytes_of(host);
             const nb::gil_scoped_release unlocked;
             self.upload(bytes);
           })
      .def("_download",
           [](const Array& self, nb::handle host) {
             const std::span<std::byte> bytes = bytes_of(host);
             const nb::gil_scoped_release unlocked;
             self.download(bytes);
           })
      .def("_capsule", [](const Array& self, bool is_versioned) {
        if (is_versioned)
          return to_capsule(self, Versioned{.flags = self.is_read_only() ? Versioned::kReadOnly : 0});
        require(!self.is_read_only(), "a read-only array can be shared only by DLPack 1.0 or later");
        return to_capsule(self, Managed{});
      });
}

}  // namespace tw::bindings
