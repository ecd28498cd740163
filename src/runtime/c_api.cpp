#include <memory>
#include <new>
#include <span>

#include "runtime/core/failure.h"
#include "runtime/error.h"
#include "runtime/model.h"
#include "runtime/module.h"
#include "runtime/registry.h"
#include "tilewright/runtime.h"

struct TwModel {
  std::shared_ptr<const tw::runtime::Model> loaded;
  size_t entry;
};

struct TwModule : tw::runtime::Module {
  using Module::Module;
};

namespace {

using tw::runtime::Error;
using tw::runtime::require;

thread_local tw::runtime::Failure last_failure;

/// Runs `body`, and keeps its exceptions from reaching C.
template <class Body>
TwStatus guarded(Body body) noexcept {
  try {
    body();
    return TW_OK;
  } catch (const Error& error) {
    last_failure.set(error.status()) << error.what();
  } catch (const std::bad_alloc&) {
    last_failure.set(TW_ERROR_MEMORY) << "out of memory";
  } catch (const std::exception& error) {  // From a registered function, or the standard library.
    last_failure.set(TW_ERROR_EXECUTION) << error.what();
  }
  return last_failure.status;
}

const TwTensorSpec* unpack(std::span<const TwTensorSpec> specs, int32_t* count) {
  if (count) *count = static_cast<int32_t>(specs.size());
  return specs.data();
}

}  // namespace

const char* tw_last_error() { return last_failure.message.c_str(); }

TwStatus tw_model_load(const char* path, const TwLoadOptions* options, TwModel** model) {
  return guarded([&] {
    if (model) *model = nullptr;
    require(path && model, "tw_model_load: `path` and `model` must not be null");
    require(!options || options->size == sizeof *options,
            "tw_model_load: `options->size` must be this runtime's sizeof(TwLoadOptions)");
    const TwLoadOptions chosen = options ? *options : TwLoadOptions{};
    *model = new TwModel{std::make_shared<tw::runtime::Model>(path, chosen.threads, chosen.device), 0};
  });
}

TwStatus tw_model_function(const TwModel* model, const char* name, TwModel** function) {
  return guarded([&] {
    if (function) *function = nullptr;
    require(model && name && function, "tw_model_function: no argument may be null");
    *function = new TwModel{model->loaded, model->loaded->artifact().find_entry(name)};
  });
}

void tw_model_free(TwModel* model) { delete model; }

const TwTensorSpec* tw_model_inputs(const TwModel* model, int32_t* count) {
  return model ? unpack(model->loaded->artifact().inputs(model->entry), count) : unpack({}, count);
}

const TwTensorSpec* tw_model_outputs(const TwModel* model, int32_t* count) {
  return model ? unpack(model->loaded->artifact().outputs(model->entry), count) : unpack({}, count);
}

TwStatus tw_model_run(const TwModel* model, const TwTensor* inputs, int32_t input_count, TwTensor* outputs,
                      int32_t output_count) {
  return guarded([&] {
    require(model, "tw_model_run: `model` must not be null");
    require(input_count >= 0 && output_count >= 0, "tw_model_run: a count is negative");
    require((inputs || input_count == 0) && (outputs || output_count == 0),
            "tw_model_run: `inputs` and `outputs` must not be null");
    model->loaded->run(model->entry, {inputs, static_cast<size_t>(input_count)},
                       {outputs, static_cast<size_t>(output_count)});
  });
}

void tw_tensor_free(TwTensor* output) {
  if (output) tw::runtime::free_output(*output);
}

TwStatus tw_module_load(const char* path, TwModule** module) {
  return guarded([&] {
    if (module) *module = nullptr;
    require(path && module, "tw_module_load: `path` and `module` must not be null");
    *module = new TwModule(path, std::string("'") + path + "'");
  });
}

void tw_module_free(TwModule* module) { delete module; }

TwStatus tw_module_call(const TwModule* module, const char* name, const TwValue* args, int32_t count) {
  return guarded([&] {
    require(module && name && count >= 0 && (args || count == 0),
            "tw_module_call: a pointer is null, or `count` is negative");
    (*module)[name]({args, static_cast<size_t>(count)});
  });
}

TwStatus tw_register_function(const char* name, TwFunction function) {
  return guarded([&] {
    require(name, "tw_register_function: `name` must not be null");
    tw::runtime::register_function(name, function);
  });
}
