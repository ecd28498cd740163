// The module tilewright._compiler.
#include "bindings/compiler/bind.h"
#include "bindings/errors.h"
#include "support/error.h"

namespace tw::bindings {
namespace {

void translate_error(const std::exception_ptr& exception, void*) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    constexpr const char* kClasses[] = {"ArgumentError",  "UnsupportedError", "ScheduleError",
                                        "ExecutionError", "FileError",        "InternalError"};
    set_python_error(kClasses[static_cast<size_t>(error.kind())], error.what());
  } catch (const std::bad_alloc&) {
    set_python_error("ExecutionError", "the compiler ran out of memory");
  }
}

}  // namespace
}  // namespace tw::bindings

NB_MODULE(_compiler, module) {
  using namespace tw::bindings;
  nanobind::register_exception_translator(translate_error);
  bind_compile(module);
  bind_graph(module);
  bind_language(module);
  bind_schedule(module);
  bind_te(module);
  bind_build(module);
  bind_tuning(module);
}
