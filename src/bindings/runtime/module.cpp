// tilewright._runtime: the native half of tilewright.runtime.
#define TW_IMPORTS_NUMPY
#include <unistd.h>

#include <ctime>

#include "bindings/errors.h"
#include "bindings/runtime/bind.h"
#include "runtime/error.h"
#include "runtime/interruption.h"
#include "runtime/registry.h"

namespace tw::bindings {
namespace {

/// Runs Python's signal handlers, now and then. What one raises stays set as this thread's error.
bool has_handler_raised() {
  constexpr int64_t kMillisecondsApart = 100;  // Taking the GIL may mean a wait for another thread.
  thread_local int64_t due = 0;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (now < due) return false;
  due = now + kMillisecondsApart;
  if (gettid() != getpid()) return false;  // Only the main thread runs them.
  const nb::gil_scoped_acquire locked;
  return PyErr_CheckSignals() != 0;
}

}  // namespace

const char* class_for(TwStatus status) {
  switch (status) {
    case TW_ERROR_ARGUMENT: return "ArgumentError";
    case TW_ERROR_FILE: return "FileError";
    case TW_ERROR_ARTIFACT: return "ArtifactError";
    case TW_ERROR_INPUT: return "InputError";
    default: return "ExecutionError";
  }
}

}  // namespace tw::bindings

NB_MODULE(_runtime, module) {
  using namespace tw::bindings;
  if (_import_array() < 0) throw nb::python_error();
  nb::set_leak_warnings(false);  // A model that is still alive at exit is no fault.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const tw::runtime::Error& error) {
      set_python_error(class_for(error.status()), error.what());
    }
  });

  bind_models(module);
  bind_arrays(module);
  bind_functions(module);
  tw::runtime::set_fallback(call_python);
  tw::runtime::is_interrupted = has_handler_raised;
}
