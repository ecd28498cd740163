// Calls of kernels. The way from Python's call to the kernel has no Python frame, and allocates nothing.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include <forward_list>
#include <memory_resource>

#include "bindings/errors.h"
#include "bindings/runtime/bind.h"
#include "runtime/error.h"
#include "runtime/module.h"

namespace tw::bindings {
namespace {

/// numpy's scalars have `__dlpack__` too, since its version 2.6, but they are numbers.
bool is_tensor(PyObject* value) {
  return !PyLong_Check(value) && !PyFloat_Check(value) && !PyArray_IsScalar(value, Generic) &&
         nb::hasattr(value, "__dlpack__");
}

using runtime::Array;
using runtime::Module;

PyTypeObject* array_type = nullptr;

TwValue tensor_value(const TwTensor& tensor, bool is_read_only) {
  return {TW_VALUE_TENSOR, is_read_only ? TW_VALUE_READ_ONLY : 0, {.tensor = const_cast<TwTensor*>(&tensor)}};
}

/// A tuple of Python's values as `TwValue`s, for as long as the tuple lives.
class Arguments {
 public:
  Arguments(const runtime::Function& function, PyObject* tuple)
      : count_(PyTuple_GET_SIZE(tuple)), values_(allocate<TwValue>(count_)) {
    for (size_t i = 0; i < count_; ++i) {
      try {
        values_[i] = convert(PyTuple_GET_ITEM(tuple, i));
      } catch (const runtime::Error& error) {
        values_[i] = {};
        const char* name = function.parameter_name(i);
        if (!name) continue;  // The call refuses the count.
        throw runtime::Error(TW_ERROR_INPUT,
                             std::string(function.name()) + ": argument '" + name + "': " + error.what());
      }
    }
  }

  std::span<const TwValue> values() const { return {values_, count_}; }

 private:
  template <class T>
  T* allocate(size_t count) {
    return static_cast<T*>(memory_.allocate(count * sizeof(T), alignof(T)));
  }

  TwValue convert(PyObject* value) {
    if (PyObject_TypeCheck(value, array_type) && nb::inst_ready(value)) {
      const Array& array = *nb::inst_ptr<Array>(value);
      return tensor_value(array.tensor(), array.is_read_only());
    }
    if (PyArray_Check(value)) {
      auto* array = reinterpret_cast<PyArrayObject*>(value);
      TwTensor& tensor = *allocate<TwTensor>(1);
      tensor = view_of(array, allocate<int64_t>(size_t{2} * PyArray_NDIM(array)));
      return tensor_value(tensor, !PyArray_ISWRITEABLE(array));
    }
    if (is_tensor(value)) {
      const Array& array = imported_.emplace_front(share_array(value));
      return tensor_value(array.tensor(), array.is_read_only());
    }
    if (const std::optional<TwValue> scalar = to_scalar(value)) return *scalar;
    throw runtime::Error(TW_ERROR_INPUT,
                         std::string("expected an array or a number, got ") + Py_TYPE(value)->tp_name);
  }

  std::byte room_[2048];
  std::pmr::monotonic_buffer_resource memory_{room_, sizeof room_};
  std::forward_list<Array> imported_;
  size_t count_;
  TwValue* values_;
};

/// The base of Python's modules and functions. The first call asks `_connect` to bind it.
struct Callable {
  std::shared_ptr<const Module> module;
  const runtime::Function* function = nullptr;

  static const runtime::Function& function_of(nb::handle self) {
    runtime::require(nb::inst_ready(self), "the module was never initialised");
    const Callable& callable = *nb::inst_ptr<Callable>(self);
    if (!callable.function) self.attr("_connect")();
    return *callable.function;
  }

  static PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) noexcept {
    try {
      runtime::require(!keywords || PyDict_GET_SIZE(keywords) == 0,
                       "a kernel takes its arguments by position");
      const runtime::Function& function = function_of(self);
      const Arguments arguments(function, args);
      const nb::gil_scoped_release unlocked;
      function(arguments.values());
    } catch (nb::python_error& error) {
      error.restore();
      return nullptr;
    } catch (const runtime::Error& error) {
      set_python_error(class_for(error.status()), error.what());
      return nullptr;
    } catch (const std::exception& error) {
      set_python_error("ExecutionError", error.what());
      return nullptr;
    }
    Py_RETURN_NONE;
  }
};

}  // namespace

std::optional<TwValue> to_scalar(nb::handle value) {
  PyObject* object = value.ptr();
  if (value.is_none()) return TwValue{};
  if (PyFloat_Check(object)) return TwValue{TW_VALUE_FLOAT, 0, {.float64 = PyFloat_AS_DOUBLE(object)}};
  if (PyArray_IsScalar(object, Bool)) return TwValue{TW_VALUE_INT, 0, {.int64 = PyObject_IsTrue(object)}};
  if (PyIndex_Check(object) && !PyArray_Check(object)) {
    const nb::object number = checked(PyNumber_Index(object));
    if (int64_t small = 0; nb::try_cast(number, small)) return TwValue{TW_VALUE_INT, 0, {.int64 = small}};
    uint64_t huge = 0;
    runtime::require(nb::try_cast(number, huge), "the integer does not fit in 64 bits");
    return TwValue{TW_VALUE_INT, TW_VALUE_UNSIGNED, {.int64 = static_cast<int64_t>(huge)}};
  }
  if (nb::hasattr(value, "__float__") && !is_tensor(object))
    return to_scalar(checked(PyNumber_Float(object)));
  if (!nb::isinstance(value, nb::module_::import_("ctypes").attr("c_void_p"))) return std::nullopt;
  TwValue address = *to_scalar(value.attr("value"));
  address.tag = TW_VALUE_POINTER;
  return address;
}

void bind_functions(nb::module_& module) {
  array_type = reinterpret_cast<PyTypeObject*>(nb::type<Array>().ptr());
  module.def("function_threads", runtime::function_threads);

  nb::class_<Module>(module, "Library")
      .def("__init__", [](Module* self, const nb::bytes& path,
                          const nb::bytes& name) { new (self) Module(text_of(path), text_of(name)); })
      .def("names", [](const Module& self) {
        nb::list names;
        for (const runtime::Function& function : self.functions()) names.append(decode(function.name()));
        return names;
      });

  const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(Callable::call)}, {}};
  nb::class_<Callable>(module, "Callable", nb::type_slots(slots))
      .def(nb::init<>())
      .def("_bind",
           [](Callable& self, std::shared_ptr<Module> library, size_t index) {
             if (self.function) return;  // Another thread came first, and may be in a call.
             runtime::require(index < library->functions().size(), "the module has no such function");
             self.function = &library->functions()[index];
             self.module = std::move(library);
           })
      .def("_time",
           [](nb::handle self, const nb::tuple& args, int64_t number, int64_t repeat, double seconds) {
             const runtime::Function& function = Callable::function_of(self);
             const Arguments arguments(function, args.ptr());
             const nb::gil_scoped_release unlocked;
             return function.time(arguments.values(), {number, repeat, seconds});
           });
}

}  // namespace tw::bindings
