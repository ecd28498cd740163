// Runs of models. Only the usual case is handled here, through numpy's C API for speed. Python converts or
// refuses all other inputs.
#include <nanobind/stl/vector.h>

#include <cstdlib>
#include <utility>
#include <vector>

#include "bindings/runtime/bind.h"
#include "runtime/error.h"
#include "runtime/gpu/code.h"
#include "runtime/model.h"

namespace tw::bindings {
namespace {

nb::object numpy_dtype(TwDataType dtype) {
  if (dtype.code == TW_TYPE_BFLOAT) nb::module_::import_("ml_dtypes");  // Teaches numpy the name.
  runtime::Message name;
  name << dtype;
  return nb::module_::import_("numpy").attr("dtype")(name.c_str());
}

/// A list of (name, dtype, shape), where a symbolic dimension is its name.
nb::list describe(std::span<const TwTensorSpec> specs) {
  nb::list described;
  for (const TwTensorSpec& spec : specs) {
    nb::list shape;
    for (int32_t axis = 0; axis < spec.ndim; ++axis) {
      shape.append(spec.shape[axis] < 0 ? decode(spec.dim_names[axis]) : nb::int_(spec.shape[axis]));
    }
    described.append(nb::make_tuple(decode(spec.name), numpy_dtype(spec.dtype), nb::tuple(shape)));
  }
  return described;
}

nb::dict manifest_of(const runtime::CheckedArtifact& artifact, size_t entry = 0) {
  const runtime::ArtifactView& view = artifact.view();
  nb::list variants;
  for (const format::Variant& variant : view.variants) {
    variants.append(nb::make_tuple(decode(view.text(variant.triple)), decode(view.text(variant.features)),
                                   variant.library.size));
  }
  nb::list functions;
  for (const format::Entry& each : view.entries) functions.append(decode(view.text(each.name)));
  nb::dict manifest;
  manifest["format"] = format::kVersion;
  manifest["device_type"] = runtime::device_type_of(view);
  manifest["functions"] = functions;
  manifest["inputs"] = describe(artifact.inputs(entry));
  manifest["outputs"] = describe(artifact.outputs(entry));
  manifest["variants"] = variants;
  manifest["weight_bytes"] = view.weights.size;
  manifest["report"] = decode({view.report.data, view.report.size});
  return manifest;
}

/// An input or output, as Python sees it.
struct Port {
  explicit Port(const TwTensorSpec& spec)
      : name(decode(spec.name)),
        dtype(numpy_dtype(spec.dtype)),
        native_dtype(spec.dtype),
        overwrites(spec.overwrites) {}

  PyArray_Descr* descriptor() const { return reinterpret_cast<PyArray_Descr*>(dtype.ptr()); }

  nb::object name;
  nb::object dtype;
  TwDataType native_dtype;
  int32_t overwrites;
};

/// The tensors of one run. It holds on to the input arrays, which another thread could drop from the dict.
struct Call {
  explicit Call(size_t output_count) : outputs(output_count) {}

  std::vector<nb::object> arrays;
  std::vector<int64_t> dims;  // Copied, since another thread could also reshape an array.
  std::vector<TwTensor> inputs;
  runtime::Outputs outputs;
};

/// An array that owns the output's memory.
nb::object adopt(TwTensor& output, const Port& port) {
  const auto release = [](PyObject* capsule) { runtime::free_block(PyCapsule_GetPointer(capsule, nullptr)); };
  nb::object owner = checked(PyCapsule_New(output.shape, nullptr, release));
  const TwTensor tensor = std::exchange(output, {});
  port.dtype.inc_ref();  // The array takes this reference.
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, port.descriptor(), tensor.ndim, tensor.shape,
                                                  nullptr, tensor.data, NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

class PythonModel {
 public:
  PythonModel(const nb::bytes& path, int threads, int32_t number)
      : PythonModel(load(text_of(path), threads, number), 0) {}
  /// Another function of the same loaded model.
  PythonModel(const PythonModel& other, const nb::bytes& name)
      : PythonModel(other.model_, other.model_->artifact().find_entry(text_of(name))) {}

  int threads() const { return model_->threads(); }
  nb::dict manifest() const { return manifest_of(model_->artifact(), entry_); }

  nb::list run(nb::handle inputs, std::vector<runtime::CallTime>* profile = nullptr) const {
    Call call(outputs_.size());
    for (const Port& output : outputs_) {
      if (output.overwrites >= 0) require_writable(inputs, inputs_[output.overwrites]);
    }
    if (!bind(inputs, call)) {
      const nb::object self = nb::find(this);
      if (!profile && nb::cast<bool>(self.attr("_are_on_gpu")(inputs)))
        return nb::list(self.attr("_run_on_gpu")(inputs));
      if (!bind(self.attr("_prepare")(inputs), call))
        throw runtime::Error(TW_ERROR_INPUT, "the inputs changed while they were being read");
    }
    {
      const nb::gil_scoped_release unlocked;
      model_->run(entry_, call.inputs, call.outputs.tensors, profile);
    }
    nb::list results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const int32_t input = outputs_[i].overwrites;
      results.append(input < 0 ? adopt(call.outputs.tensors[i], outputs_[i]) : call.arrays[input]);
    }
    return results;
  }

  /// Runs on arrays of any device, by position. An output that overwrites an input is its position.
  nb::list call(const std::vector<runtime::Array>& arrays) const {
    const std::vector<runtime::Array> outputs = [&] {
      const nb::gil_scoped_release unlocked;
      return model_->run(entry_, arrays);
    }();
    nb::list results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.append(outputs_[i].overwrites < 0 ? nb::cast(outputs[i], nb::rv_policy::copy)
                                                : nb::int_(outputs_[i].overwrites));
    }
    return results;
  }

  std::vector<double> time(const std::vector<runtime::Array>& inputs, int64_t number, int64_t repeat,
                           double seconds) const {
    return model_->time(entry_, inputs, {number, repeat, seconds});
  }

  nb::list profile(nb::handle inputs) const {
    std::vector<runtime::CallTime> calls;
    run(inputs, &calls);
    nb::list rows;
    for (const auto& [kernel, where, seconds, packets] : calls) {
      rows.append(nb::make_tuple(decode(kernel), decode(where), seconds));
    }
    return rows;
  }

 private:
  PythonModel(std::shared_ptr<const runtime::Model> model, size_t entry)
      : model_(std::move(model)), entry_(entry) {
    for (const TwTensorSpec& spec : model_->artifact().inputs(entry)) {
      inputs_.emplace_back(spec);
      input_dims_ += spec.ndim;
    }
    for (const TwTensorSpec& spec : model_->artifact().outputs(entry)) outputs_.emplace_back(spec);
  }

  static std::shared_ptr<const runtime::Model> load(const std::string& file, int threads, int32_t number) {
    const nb::gil_scoped_release unlocked;
    return std::make_shared<runtime::Model>(file, threads, number);
  }

  /// A copy of an input that is updated in place would lose the update.
  static void require_writable(nb::handle inputs, const Port& port) {
    if (!PyMapping_HasKey(inputs.ptr(), port.name.ptr())) return;
    const nb::object value = inputs[port.name];
    if (PyArray_Check(value.ptr()) && PyArray_ISCARRAY(reinterpret_cast<PyArrayObject*>(value.ptr()))) return;
    throw runtime::Error(TW_ERROR_INPUT,
                         "input '" + std::string(nb::str(port.name).c_str()) +
                             "' is updated in place, so it must be a dense numpy array that can be written");
  }

  /// Succeeds if `inputs` is a dict of just the right names, each a dense aligned array of the right dtype.
  bool bind(nb::handle inputs, Call& call) const {
    if (!PyDict_CheckExact(inputs.ptr()) || PyDict_GET_SIZE(inputs.ptr()) != std::ssize(inputs_))
      return false;
    call.inputs.clear();
    call.dims.clear();
    call.arrays.clear();
    call.inputs.reserve(inputs_.size());
    call.arrays.reserve(inputs_.size());
    call.dims.reserve(input_dims_);
    for (const Port& port : inputs_) {
      PyObject* value = PyDict_GetItem(inputs.ptr(), port.name.ptr());
      if (!value || !PyArray_Check(value)) return false;
      auto* array = reinterpret_cast<PyArrayObject*>(value);
      if (!PyArray_ISCARRAY_RO(array) || !PyArray_EquivTypes(PyArray_DESCR(array), port.descriptor())) {
        return false;
      }
      call.arrays.push_back(nb::borrow(value));
      call.dims.insert(call.dims.end(), PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
      call.inputs.push_back(
          {PyArray_DATA(array), {TW_DEVICE_CPU, 0}, PyArray_NDIM(array), port.native_dtype});
    }
    int64_t* shape = call.dims.data();
    for (TwTensor& input : call.inputs) input.shape = std::exchange(shape, shape + input.ndim);
    return true;
  }

  std::shared_ptr<const runtime::Model> model_;
  size_t entry_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  size_t input_dims_ = 0;
};

}  // namespace

void bind_models(nb::module_& module) {
  module.attr("MAX_THREADS") = runtime::ThreadPool::kMaxSize;
  module.def("read_manifest",
             [](const nb::bytes& path) { return manifest_of(runtime::CheckedArtifact(text_of(path))); });

  nb::class_<PythonModel>(module, "Model")
      .def(nb::init<const nb::bytes&, int, int32_t>())
      .def(nb::init<const PythonModel&, const nb::bytes&>())
      .def(
          "run", [](const PythonModel& self, nb::handle inputs) { return self.run(inputs); },
          nb::arg("inputs").none(),
          "Runs the model on a dict of numpy arrays or DLPack tensors, by name.\n\n"
          "Returns new numpy arrays, in the order of `outputs`. Other Python threads run meanwhile.")
      .def_prop_ro("threads", &PythonModel::threads)
      .def("_call", &PythonModel::call)
      .def("_time_arrays", &PythonModel::time, nb::call_guard<nb::gil_scoped_release>())
      .def("_profile", &PythonModel::profile)
      .def("_manifest", &PythonModel::manifest);
}

}  // namespace tw::bindings
