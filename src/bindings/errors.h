// Raises the classes of tilewright/errors.py from C++.
#pragma once

#include <nanobind/nanobind.h>

#include <cstring>

namespace tw::bindings {

/// Sets Python's error to `tilewright.errors.<class_name>(message)`, for an exception translator.
/// The message may quote a user's bytes, so it need not be valid UTF-8.
inline void set_python_error(const char* class_name, const char* message) {
  if (PyErr_Occurred()) return;  // A signal's handler has raised, and so ended the work.
  const nanobind::object text = nanobind::steal(
      PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "backslashreplace"));
  const nanobind::object type = nanobind::module_::import_("tilewright.errors").attr(class_name);
  if (text) PyErr_SetObject(type.ptr(), text.ptr());
}

}  // namespace tw::bindings
