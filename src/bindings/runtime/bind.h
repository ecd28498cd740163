// What the files of tilewright._runtime share. All of them reach numpy through one table.
#pragma once

#include <nanobind/nanobind.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL tw_numpy_api
#ifndef TW_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include <optional>
#include <string>
#include <string_view>

#include "bindings/bytes.h"
#include "runtime/array.h"
#include "tilewright/runtime.h"

namespace nb = nanobind;

namespace tw::bindings {

static_assert(std::is_same_v<npy_intp, int64_t>, "shapes pass between numpy and the runtime with no copy");

inline nb::object checked(PyObject* result) {
  if (!result) throw nb::python_error();
  return nb::steal(result);
}

inline nb::object decode(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

/// A view of a numpy array, with its shape and strides copied to `sizes`, which has room for both.
TwTensor view_of(PyArrayObject* array, int64_t* sizes);

/// A view of a numpy array, a DLPack capsule, or anything with `__dlpack__`.
runtime::Array share_array(nb::handle source);

void bind_arrays(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_models(nb::module_& module);

/// The class of tilewright/errors.py for a status.
const char* class_for(TwStatus status);

/// Calls a function that Python has registered.
int32_t call_python(const TwEnv* env, const char* name, const TwValue* args, int32_t count, TwValue* result);

/// `value` as a number or a pointer, if it is one.
std::optional<TwValue> to_scalar(nb::handle value);

}  // namespace tw::bindings
