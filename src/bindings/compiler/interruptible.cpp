#include "bindings/compiler/interruptible.h"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>

#include "support/error.h"

namespace tw::bindings {
namespace {

using Task = std::packaged_task<void()>;
using Result = std::future<void>;

constexpr std::chrono::milliseconds kPatience(50);
/// Passes recurse, and a thread's usual stack may be as small as 2 MiB.
constexpr size_t kStackBytes = size_t{64} << 20;

void start(std::unique_ptr<Task> task) {
  const auto run = [](void* own) -> void* {
    (*std::unique_ptr<Task>(static_cast<Task*>(own)))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run, task.get());
  pthread_attr_destroy(&attributes);
  if (error != 0) fail(ErrorKind::Execution, "cannot start a thread for the compiler");
  [[maybe_unused]] const Task* handed_over = task.release();
}

/// `exit` would destroy LLVM's static objects under work that still runs, so the process then ends before
/// that.
void abandon(Result result) {
  const auto end_if_running = [](int status, void* own) {
    const std::unique_ptr<Result> awaited(static_cast<Result*>(own));
    if (awaited->wait_for(std::chrono::seconds(0)) == std::future_status::ready) return;
    std::fflush(nullptr);
    _exit(status);
  };
  on_exit(end_if_running, new Result(std::move(result)));
}

bool ends_soon(const Result& result) {
  const nanobind::gil_scoped_release released;
  return result.wait_for(kPatience) == std::future_status::ready;
}

}  // namespace

void run_interruptibly(std::function<void()> work) {
  auto task = std::make_unique<Task>(std::move(work));
  Result result = task->get_future();
  start(std::move(task));
  while (!ends_soon(result)) {
    if (PyErr_CheckSignals() == 0) continue;
    abandon(std::move(result));
    throw nanobind::python_error();
  }
  result.get();
}

}  // namespace tw::bindings
