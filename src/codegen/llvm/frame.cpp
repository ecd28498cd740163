#include "codegen/llvm/frame.h"

#include <llvm/Config/llvm-config.h>

#include <algorithm>
#include <cstddef>

#include "codegen/llvm/convert.h"
#include "codegen/unit.h"
#include "tilewright/abi.h"

namespace tw::codegen {
namespace {

/// The fields of `TwEnv`, as far as generated code uses them.
enum EnvField : uint8_t {
  kVersion,
  kThreads,
  kParallelFor,
  kScratchAlloc,
  kScratchFree,
  kReportError,
  kLaunch,
  kContext,
  kCallPacked,
  kVtcmAlloc,
  kVtcmFree
};

LLVMTypeRef env_type(const Builder& builder) {
  LLVMTypeRef int32 = builder.integer_type(32);
  LLVMTypeRef pointer = builder.pointer_type();
  return builder.struct_type(
      {int32, int32, pointer, pointer, pointer, pointer, pointer, pointer, pointer, pointer, pointer});
}

void set_attributes(const Builder& builder, LLVMValueRef function) {
  const auto set = [&](std::string_view key, const std::string& value) {
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        LLVMCreateStringAttribute(builder.context(), key.data(), key.size(), value.data(), value.size()));
  };
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, builder.attribute("nounwind"));
  set("no-builtins", "");
  // Otherwise a spilled vector may straddle two cache lines, and take several times as long to come back.
  if (builder.target().is_x86()) set("stackrealign", "");
  set("tune-cpu", builder.target().cpu);
  // Otherwise LLVM splits 512-bit vectors when it tunes for some CPUs.
  set("prefer-vector-width", std::to_string(builder.target().vector_bits));
  set("min-legal-vector-width", std::to_string(builder.target().vector_bits));
}

void mark_lifetime(const char* marker, Value slot, [[maybe_unused]] int64_t bytes) {
  std::vector<Value> args = {slot};
#if LLVM_VERSION_MAJOR < 22
  args.insert(args.begin(), slot.builder().integer(64, bytes));
#endif
  slot.builder().intrinsic(marker, {slot.type()}, args);
}

}  // namespace

Frame::Frame(Builder& builder, const std::string& name, std::vector<LLVMTypeRef> parameters, bool is_exported)
    : builder_(builder),
      resume_(builder.block()),
      function_(LLVMAddFunction(
          builder.module(), name.c_str(),
          LLVMFunctionType(builder.integer_type(32), parameters.data(), parameters.size(), false))) {
  if (!is_exported) LLVMSetLinkage(function_, LLVMInternalLinkage);
  set_attributes(builder, function_);
  LLVMPositionBuilderAtEnd(builder.ref(),
                           LLVMAppendBasicBlockInContext(builder.context(), function_, "entry"));
}

Frame::~Frame() {
  if (resume_) LLVMPositionBuilderAtEnd(builder_.ref(), resume_);
}

Value Frame::packed_argument(Value args, size_t index, DataType type) {
  // A `TwValue` has one layout on every target.
  const Value place =
      builder_.integer(64, static_cast<int64_t>(index * sizeof(TwValue) + offsetof(TwValue, as)));
  const Value payload = builder_.offset(builder_.integer_type(8), args, place);
  const auto alignment = static_cast<int>(builder_.target().pointer_bits / 8);
  if (type.is_handle()) return builder_.load(builder_.pointer_type(), payload, alignment);
  const DataType wide = type.is_float() ? kFloat64 : kInt64;
  return convert(wide, type, builder_.load(memory_type(builder_, wide), payload, alignment));
}

Value Frame::stack_slot(LLVMTypeRef type, int alignment) {
  LLVMBasicBlockRef here = builder_.block();
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_);
  LLVMPositionBuilder(builder_.ref(), entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef slot = LLVMBuildAlloca(builder_.ref(), type, "");
  LLVMSetAlignment(slot, alignment);
  LLVMPositionBuilderAtEnd(builder_.ref(), here);
  return builder_.wrap(slot);
}

Value Frame::array_of(const std::vector<Value>& integers) {
  LLVMTypeRef int64 = builder_.integer_type(64);
  const Value array = stack_slot(LLVMArrayType2(int64, integers.size()), 8);
  for (int64_t i = 0; i < std::ssize(integers); ++i)
    builder_.store(integers[i], builder_.offset(int64, array, builder_.integer(64, i)), 8);
  return array;
}

std::pair<LLVMTypeRef, Value> Frame::record_of(const std::vector<Value>& fields) {
  std::vector<LLVMTypeRef> types(fields.size());
  std::ranges::transform(fields, types.begin(), &Value::type);
  LLVMTypeRef record = builder_.struct_type(types);
  const Value slot = stack_slot(record, 8);
  for (size_t i = 0; i < fields.size(); ++i) builder_.store(fields[i], builder_.field(record, slot, i), 1);
  return {record, slot};
}

void Frame::with_stack(int64_t bytes, FunctionRef<void(Value)> use) {
  const Value slot = stack_slot(LLVMArrayType2(builder_.integer_type(8), bytes), TW_ALIGNMENT);
  // The markers let slots share space, and tell that nothing is carried from one iteration to the next.
  mark_lifetime("llvm.lifetime.start", slot, bytes);
  stack_bytes_ += bytes;
  use(slot);
  stack_bytes_ -= bytes;
  mark_lifetime("llvm.lifetime.end", slot, bytes);
}

Value Frame::allocate(unsigned field, const std::vector<Value>& args) {
  const Value memory = call_env(field, builder_.pointer_type(), args);
  LLVMAddCallSiteAttribute(memory.ref(), LLVMAttributeReturnIndex, builder_.attribute("noalias"));
  LLVMAddCallSiteAttribute(memory.ref(), LLVMAttributeReturnIndex, builder_.attribute("align", TW_ALIGNMENT));
  return_unless(memory != builder_.zero(memory.type()), [&] { return builder_.integer(32, 1); });
  return memory;
}

void Frame::with_vtcm(Value bytes, const std::string& name, FunctionRef<void(Value)> use) {
  const Value memory = allocate(kVtcmAlloc, {bytes, builder_.text(name)});
  use(memory);
  call_env(kVtcmFree, LLVMVoidTypeInContext(builder_.context()), {memory});
}

void Frame::with_scratch(Value bytes, FunctionRef<void(Value)> use) {
  const Value memory = allocate(kScratchAlloc, {bytes});
  const Value outer = outermost_scratch_;
  if (!outer) outermost_scratch_ = memory;
  use(memory);
  outermost_scratch_ = outer;
  call_env(kScratchFree, LLVMVoidTypeInContext(builder_.context()), {memory});
}

void Frame::parallel_for(Value task, Value closure, Value count) {
  const Value status = call_env(kParallelFor, builder_.integer_type(32), {task, closure, count});
  return_unless(status == 0, [&] { return status; });
}

void Frame::call_packed(const std::string& name, Value args, int64_t count, Value result) {
  std::vector<Value> given = {args, builder_.integer(32, count), result};
  LLVMTypeRef int32 = builder_.integer_type(32);
  Value status;
  if (name.starts_with(kLinked)) {
    const char* symbol = name.c_str() + kLinked.size();
    given.insert(given.begin(), env());
    LLVMValueRef callee = LLVMGetNamedFunction(builder_.module(), symbol);
    if (!callee) callee = LLVMAddFunction(builder_.module(), symbol, function_type(int32, given));
    status = builder_.call(int32, builder_.wrap(callee), given);
  } else {
    given.insert(given.begin(), builder_.text(name));
    status = call_env(kCallPacked, int32, given);
  }
  return_unless(status == 0, [&] { return status; });
}

void Frame::check(Value holds, const std::string& message, FunctionRef<std::vector<Value>()> values) {
  return_unless(holds, [&] {
    const std::vector<Value> numbers = values();
    const Value call =
        call_env(kReportError, LLVMVoidTypeInContext(builder_.context()),
                 {builder_.text(message), array_of(numbers), builder_.integer(32, std::ssize(numbers))});
    LLVMAddCallSiteAttribute(call.ref(), LLVMAttributeFunctionIndex, builder_.attribute("cold"));
    return builder_.integer(32, 1);
  });
}

Value Frame::call_env(unsigned field, LLVMTypeRef result, std::vector<Value> args) {
  const Value function =
      builder_.load(builder_.pointer_type(), builder_.field(env_type(builder_), env(), field),
                    static_cast<int>(builder_.target().pointer_bits / 8));
  args.insert(args.begin(), env());
  return builder_.call(result, function, args);
}

void Frame::return_unless(Value holds, FunctionRef<Value()> on_failure) {
  LLVMBasicBlockRef failed = builder_.new_block("failed");
  LLVMBasicBlockRef passed = builder_.new_block("passed");
  builder_.branch(holds, passed, failed);
  builder_.enter(failed);
  const Value status = on_failure();
  if (outermost_scratch_)
    call_env(kScratchFree, LLVMVoidTypeInContext(builder_.context()), {outermost_scratch_});
  finish(status);
  builder_.enter(passed);
}

}  // namespace tw::codegen
