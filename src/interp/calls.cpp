#include "interp/calls.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "ir/abi.h"
#include "ir/builders.h"
#include "ir/printer.h"
#include "support/error.h"

namespace tw::interp {
namespace {

int64_t argument(const Operand& operand) { return defined(*operand(), "an argument of a call"); }

/// x86-64 and AArch64 pass integers and floats in separate registers, and further integers in slots of eight
/// bytes. So one signature, with these many of each, reaches any function that takes no more.
struct Registers {
  std::array<int64_t, 24> integers{};
  std::array<double, 8> reals{};

  template <class Result>
  Result call(void* symbol) const {
    const auto function = reinterpret_cast<Result (*)(int64_t, ...)>(symbol);
    return std::apply(function, std::tuple_cat(integers, reals));
  }
};

Action call_symbol(const Extern& call, std::vector<Operand> args, Scalar* out) {
  const auto reals = std::ranges::count_if(call.args, [](const Expr& arg) { return arg.dtype().is_float(); });
  const auto is_odd = [](const Expr& e) { return e.dtype().is_vector() || e.dtype().is_short_float(); };
  const Registers room;
  if (reals > std::ssize(room.reals) || std::ssize(args) - reals > std::ssize(room.integers) ||
      is_odd(call) || std::ranges::any_of(call.args, is_odd)) {
    fail(ErrorKind::Unsupported,
         "the interpreter cannot call {:?}: it passes up to {} integers and {} floats, and no vectors or "
         "16-bit floats",
         call.name, room.integers.size(), room.reals.size());
  }
  void* symbol = dlsym(RTLD_DEFAULT, call.name.c_str());
  if (!symbol) fail(ErrorKind::Execution, "this process has no function named {:?}", call.name);

  return [call, symbol, out, args = std::move(args)] {
    Registers registers;
    for (size_t i = 0, integers = 0; i < args.size(); ++i) {
      const DataType type = call.args[i].dtype();
      int64_t bits = argument(args[i]);
      if (type == kFloat32) bits = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
      if (type.is_float()) {
        registers.reals[i - integers] = std::bit_cast<double>(bits);
      } else {
        registers.integers[integers++] = bits;
      }
    }
    Scalar result;
    if (call.dtype.is_float()) {
      result.real = call.dtype.bits == 32 ? registers.call<float>(symbol) : registers.call<double>(symbol);
    } else {
      const auto bits = registers.call<int64_t>(symbol);
      result = from_payload(call.dtype, call.dtype.is_bool() ? bits & 0xff : bits);
    }
    if (out) *out = result;
  };
}

Action call_packed(const Extern& call, std::vector<Operand> args, Scalar* out, const TwEnv* env) {
  if (!env) fail(ErrorKind::Unsupported, "{:?} can be called only from a function that is built", call.name);
  return [call, env, out, args = std::move(args)] {
    std::vector<TwValue> values;
    values.reserve(args.size());
    for (size_t i = 0; i < args.size(); ++i)
      values.push_back({value_tag(call.args[i]), 0, {.int64 = argument(args[i])}});
    TwValue result{out ? value_tag(call.dtype) : TW_VALUE_NONE};
    if (env->call_packed(env, call.name.c_str(), values.data(), static_cast<int32_t>(args.size()), &result))
      fail(ErrorKind::Execution, "the call of {:?} failed", call.name);
    if (out) *out = from_payload(call.dtype, result.as.int64);
  };
}

Action describe_tensor(const Extern& call, std::vector<Operand> args, Scalar* out) {
  const auto rank = static_cast<int32_t>(args.size() / 2);
  TwTensor view{nullptr, {TW_DEVICE_CPU, 0}, rank, to_abi(call.args[0].as<Address>()->buffer->dtype)};
  std::vector<int64_t> sizes(args.size());
  return [view, out, sizes = std::move(sizes), args = std::move(args)]() mutable {
    std::ranges::transform(args, sizes.begin(), argument);
    view.data = std::bit_cast<void*>(sizes[0]);
    view.shape = sizes.data() + 1;
    view.strides = view.shape + view.ndim;
    if (out) *out = address_scalar(&view);
  };
}

}  // namespace

Scalar from_payload(DataType type, int64_t payload) {
  if (type.is_float()) return float_scalar(type, std::bit_cast<double>(payload));
  return integer_scalar(type.is_handle() ? payload : wrap_to(type, payload));
}

Action translate_call(const Extern& call, std::vector<Operand> args, Scalar* out, const TwEnv* env) {
  switch (call.callee) {
    case ExternKind::C: return call_symbol(call, std::move(args), out);
    case ExternKind::Packed: return call_packed(call, std::move(args), out, env);
    case ExternKind::Tensor: return describe_tensor(call, std::move(args), out);
    case ExternKind::StaticHandle:
      return [out, handle = std::make_shared<void*>()] {
        if (out) *out = address_scalar(handle.get());
      };
    case ExternKind::Llvm:
      fail(ErrorKind::Unsupported, "the interpreter cannot run the LLVM intrinsic {:?}; use the target llvm",
           call.name);
    case ExternKind::Launch:
      fail(ErrorKind::Unsupported, "the interpreter cannot launch {:?}; run the function before it is split",
           call.name);
  }
  TW_UNREACHABLE();
}

}  // namespace tw::interp
