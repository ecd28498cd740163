// tilewright._rpc: the connections behind tilewright.rpc.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bytes.h"
#include "bindings/errors.h"
#include "rpc/client.h"
#include "rpc/tracker_client.h"

namespace nb = nanobind;

namespace tw::bindings {
namespace {

using namespace rpc;

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

const char* class_for(Fault fault) {
  switch (fault) {
    case Fault::Argument: return "ArgumentError";
    case Fault::File: return "FileError";
    case Fault::Artifact: return "ArtifactError";
    case Fault::Input: return "InputError";
    case Fault::Execution:
    case Fault::Memory: return "ExecutionError";
    case Fault::Unsupported: return "UnsupportedError";
    case Fault::Connection: return "RPCConnectionError";
    case Fault::Timeout: return "RPCTimeoutError";
    case Fault::Authentication: return "RPCAuthenticationError";
    case Fault::Worker: return "RPCWorkerError";
    case Fault::Closed: return "SessionClosedError";
    case Fault::Lease: return "RPCLeaseError";
    default: return "RPCProtocolError";
  }
}

/// Lets Ctrl-C end a wait.
void check_signals() {
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// A tensor is (code, bits, shape, its bytes as an array), which the caller keeps alive.
Value to_value(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::bytes>(value)) return text_of(nb::borrow<nb::bytes>(value));
  if (nb::isinstance<Handle>(value)) return nb::cast<Handle>(value);
  if (int64_t number = 0; nb::try_cast(value, number, false)) return number;
  if (uint64_t number = 0; nb::try_cast(value, number, false)) return number;
  if (!nb::isinstance<nb::tuple>(value)) throw Error(Fault::Argument, "an integer must fit in 64 bits");
  const auto data = nb::cast<nb::ndarray<nb::ro, uint8_t, nb::c_contig>>(value[3], false);
  Payload tensor{{nb::cast<uint8_t>(value[0]), nb::cast<uint8_t>(value[1]), 1},
                 nb::cast<std::vector<int64_t>>(value[2])};
  if (tensor.size() != data.size()) throw Error(Fault::Argument, "the data is not as large as its shape");
  tensor.data = {std::shared_ptr<void>(), const_cast<uint8_t*>(data.data())};
  return tensor;
}

struct ToPython {
  nb::object operator()(std::monostate) const { return nb::none(); }
  nb::object operator()(const std::string& text) const { return to_bytes(text); }
  nb::object operator()(const Payload& tensor) const {
    const nb::capsule owner(new std::shared_ptr<void>(tensor.data),
                            [](void* kept) noexcept { delete static_cast<std::shared_ptr<void>*>(kept); });
    const nb::ndarray<nb::numpy, uint8_t> data(tensor.data.get(), {tensor.size()}, owner);
    return nb::make_tuple(tensor.dtype.code, tensor.dtype.bits, tensor.shape, data);
  }
  nb::object operator()(const auto& value) const { return nb::cast(value, nb::rv_policy::copy); }
};

nb::list call(Client& client, const std::string& operation, const nb::args& arguments) {
  Values values;
  for (const nb::handle argument : arguments) values.push_back(to_value(argument));
  {
    const nb::gil_scoped_release unlocked;
    values = client.call(operation, std::move(values));
  }
  nb::list results;
  for (const Value& value : values) results.append(std::visit(ToPython(), value));
  return results;
}

void bind_clients(nb::module_& module) {
  const nb::class_<Handle> handle(module, "Handle");
  nb::class_<Key>(module, "Key")
      .def("__init__", [](Key* self, const nb::bytes& path) { new (self) Key(text_of(path)); })
      .def_prop_ro("path", [](const Key& self) { return to_bytes(self.path()); });
  nb::class_<Client>(module, "Client")
      .def("__init__",
           [](Client* self, const nb::bytes& host, int port, const Key& key, const nb::bytes& device_key,
              const nb::bytes& ticket, double session_seconds, double call_seconds, double silence) {
             const Address address{text_of(host), port};
             const ClientOptions options{text_of(device_key), text_of(ticket), session_seconds,
                                         call_seconds,        silence,         check_signals};
             const nb::gil_scoped_release unlocked;
             new (self) Client(address, key, options);
           })
      .def("call", call)
      .def("drop", &Client::drop)
      .def("close", &Client::close, Unlocked());
  nb::class_<TrackerClient>(module, "TrackerClient")
      .def("__init__",
           [](TrackerClient* self, const nb::bytes& host, int port, const Key& key, double silence) {
             const Address address{text_of(host), port};
             const nb::gil_scoped_release unlocked;
             new (self) TrackerClient(address, key, {silence, kNever, check_signals});
           })
      .def("request",
           [](TrackerClient& self, const nb::bytes& device_key, int64_t priority, double seconds) {
             const auto [server, ticket] = [&, wanted = text_of(device_key)] {
               const nb::gil_scoped_release unlocked;
               return self.request(wanted, priority, now() + seconds);
             }();
             return nb::make_tuple(server.host, server.port, to_bytes(ticket));
           })
      .def("summary", &TrackerClient::summary, Unlocked());
}

}  // namespace
}  // namespace tw::bindings

NB_MODULE(_rpc, module) {
  using namespace tw::bindings;
  nb::set_leak_warnings(false);  // A session that is still open at exit is no fault.
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const tw::rpc::Error& error) {
      set_python_error(class_for(error.fault()), error.what());
    }
  });
  bind_clients(module);
}
