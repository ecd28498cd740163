// The part of `ExpressionEmitter` that calls what lies outside the function.
#include <algorithm>
#include <cstddef>

#include "codegen/llvm/convert.h"
#include "codegen/llvm/expressions.h"
#include "codegen/llvm/intrinsics.h"
#include "ir/abi.h"

namespace tw::codegen {
namespace {

/// A 16-bit float leaves the function in its own format, and a bool as one bit.
Value to_foreign(DataType type, Value value) {
  if (!type.is_short_float()) return value;
  const Value bits = to_memory(type, value);
  return type.code == TypeCode::BFloat ? bits : bits.as_float();
}

Value from_foreign(DataType type, Value value) {
  return type.is_short_float() ? from_memory(type, value.as_integer()) : value;
}

LLVMTypeRef foreign_type(Builder& builder, DataType type) {
  if (type.is_handle()) return builder.pointer_type();
  if (type.code == TypeCode::Float) return builder.float_type(type.bits, type.lanes);
  return builder.integer_type(type.is_bool() ? 1 : type.bits, type.lanes);
}

bool is_integer(LLVMTypeRef type) { return LLVMGetTypeKind(type) == LLVMIntegerTypeKind; }

/// Gives an integer the width that the other side of the call has for it.
Value fitted(const Extern& call, Value value, LLVMTypeRef wanted, bool is_signed) {
  if (value.type() == wanted) return value;
  require(is_integer(value.type()) && is_integer(wanted), "the call of {:?} has {} where the function has {}",
          call.name, spelling(value.type()), spelling(wanted));
  return value.resized(static_cast<int>(LLVMGetIntTypeWidth(wanted)), is_signed);
}

Value call_symbol(Builder& builder, const Extern& call, std::vector<Value> args, bool is_used) {
  require(!call.name.empty() && !call.name.starts_with("llvm.") && call.name.find('\0') == std::string::npos,
          "{:?} cannot be the name of a C function; call_llvm_intrin calls LLVM's intrinsics", call.name);
  LLVMTypeRef wanted = foreign_type(builder, call.dtype);
  LLVMTypeRef returned = wanted;
  LLVMValueRef function = LLVMGetNamedFunction(builder.module(), call.name.c_str());
  if (!function) function = LLVMAddFunction(builder.module(), call.name.c_str(), function_type(wanted, args));
  if (!LLVMIsDeclaration(function)) {
    require(LLVMCountParams(function) == args.size(), "{:?} takes {} arguments, but is called with {}",
            call.name, LLVMCountParams(function), args.size());
    for (size_t i = 0; i < args.size(); ++i) {
      args[i] =
          fitted(call, args[i], LLVMTypeOf(LLVMGetParam(function, i)), !call.args[i].dtype().is_unsigned());
    }
    returned = LLVMGetReturnType(LLVMGlobalGetValueType(function));
  }
  const Value result = builder.call(returned, builder.wrap(function), args);
  for (size_t i = 0; i < args.size(); ++i) {
    if (!is_integer(args[i].type()) || args[i].bits() >= 32) continue;
    LLVMAddCallSiteAttribute(result.ref(), i + 1,
                             builder.attribute(call.args[i].dtype().is_unsigned() ? "zeroext" : "signext"));
  }
  return is_used ? fitted(call, result, wanted, !call.dtype.is_unsigned()) : builder.zero(wanted);
}

Value describe_tensor(Frame& frame, const Extern& call, const std::vector<Value>& args) {
  Builder& builder = frame.builder();
  const auto rank = static_cast<int64_t>(args.size() / 2);
  const Value sizes = frame.array_of({args.begin() + 1, args.end()});
  const TwDataType dtype = to_abi(call.args[0].as<Address>()->buffer->dtype);
  const std::vector<Value> fields = {
      args[0],
      builder.integer(32, TW_DEVICE_CPU),
      builder.integer(32, 0),
      builder.integer(32, rank),
      builder.integer(8, dtype.code),
      builder.integer(8, dtype.bits),
      builder.integer(16, dtype.lanes),
      sizes,
      builder.offset(builder.integer_type(64), sizes, builder.integer(64, rank)),
      builder.integer(64, 0)};
  return frame.record_of(fields).second;
}

Value call_packed(Frame& frame, const Extern& call, const std::vector<Value>& args, bool is_used) {
  Builder& builder = frame.builder();
  const auto count = std::ssize(args);
  const Value values = frame.stack_slot(LLVMArrayType2(builder.integer_type(64), 2 * (count + 1)), 8);
  const auto at = [&](int64_t index, size_t field) {
    return builder.offset(builder.integer_type(8), values,
                          builder.integer(64, static_cast<int64_t>(index * sizeof(TwValue) + field)));
  };
  for (int64_t i = 0; i < count; ++i) {
    const DataType type = call.args[i].dtype();
    require(!type.is_vector(), "the packed call of {:?} takes scalars, got {}", call.name, type);
    builder.store(builder.integer(64, value_tag(call.args[i])), at(i, 0), 8);
    builder.store(type.is_handle() ? args[i] : convert(type, type.is_float() ? kFloat64 : kInt64, args[i]),
                  at(i, offsetof(TwValue, as)), 8);
  }
  require(!call.dtype.is_vector(), "the packed call of {:?} gives a scalar, not {}", call.name, call.dtype);
  builder.store(builder.integer(64, is_used ? value_tag(call.dtype) : TW_VALUE_NONE), at(count, 0), 8);
  frame.call_packed(call.name, values, count, at(count, 0));
  return frame.packed_argument(values, count, call.dtype);
}

Value static_handle(Builder& builder, const std::string& name) {
  if (LLVMValueRef data = LLVMGetNamedGlobal(builder.module(), name.c_str())) return builder.wrap(data);
  LLVMValueRef global = LLVMAddGlobal(builder.module(), builder.pointer_type(), "handle");
  LLVMSetInitializer(global, LLVMConstNull(builder.pointer_type()));
  LLVMSetLinkage(global, LLVMInternalLinkage);
  return builder.wrap(global);
}

}  // namespace

Value ExpressionEmitter::emit_extern(const Extern& e, bool is_used) {
  std::vector<Value> args;
  args.reserve(e.args.size());
  for (const Expr& arg : e.args) args.push_back(emit_whole(arg));
  switch (e.callee) {
    case ExternKind::Packed: return call_packed(frame_, e, args, is_used);
    case ExternKind::Tensor: return describe_tensor(frame_, e, args);
    case ExternKind::StaticHandle: return static_handle(builder_, e.name);
    case ExternKind::Launch:
      fail(ErrorKind::Unsupported, "a CPU target cannot launch the device kernel {:?}", e.name);
    default: break;
  }
  for (size_t i = 0; i < args.size(); ++i) args[i] = to_foreign(e.args[i].dtype(), args[i]);
  if (e.callee == ExternKind::C) return from_foreign(e.dtype, call_symbol(builder_, e, args, is_used));

  // An index has no width of its own, so it is tried as each of the two usual ones.
  LLVMTypeRef result = foreign_type(builder_, e.dtype);
  std::vector<Value> narrow = args;
  for (size_t i = 0; i < args.size(); ++i) {
    if (e.args[i].dtype().is_index()) narrow[i] = args[i].resized(32);
  }
  const Value value = call_intrinsic(builder_, e.name, result, {args, narrow}, is_used);
  return is_used ? from_foreign(e.dtype, value) : value;
}

Value ExpressionEmitter::emit(const Extern& e, Piece piece) {
  if (!e.is_pure && piece.lanes != e.dtype.lanes) {
    fail(ErrorKind::Unsupported, "{:?} gives {}, which is no whole register, so it must be pure", e.name,
         e.dtype);
  }
  return emit_extern(e, true).slice(piece.first, piece.lanes);
}

}  // namespace tw::codegen
