// HVX, the vector unit of a Hexagon DSP.
#pragma once

#include <string>

#include "codegen/llvm/access.h"
#include "target/hexagon.h"

namespace tw::codegen {

/// Calls llvm.hexagon.V6.<name>.128B, whose vectors are all of 32-bit words.
Value hvx(std::string_view name, const std::vector<Value>& args);
/// The registers that hold a vector, as words. The last is filled with anything.
std::vector<Value> to_registers(Value vector);
/// The first `lanes` elements in some registers.
Value from_registers(const std::vector<Value>& registers, LLVMTypeRef element, int lanes);

/// Whether the next two take such an access: a vector that is too long for a pair of scalar registers.
bool suits_hvx(const Access& access);
/// Loads every `stride`th element. It touches no line of memory outside the buffer.
Value load_hvx(const Access& access, int stride);
void store_hvx(const Access& access, Value value);

/// Starts to bring so many bytes into the second cache.
void fetch_lines(Value address, int64_t bytes);

/// Rewrites the float operations that a Hexagon lacks as integer arithmetic: on vectors, all but those of the
/// next function, exactly.
void lower_float_bits(Builder& builder);
/// Rewrites additions and multiplications of float vectors, and their conversions from and to float16, in
/// qfloat. A sum takes its operands unconverted, also around a loop.
void lower_to_qfloat(Builder& builder);

/// Rewrites the conversions between integers of which one side is part of a register, which LLVM may do lane
/// by lane.
void lower_short_casts(Builder& builder);
/// Has the many vector accesses of an unrolled loop share a few addresses. LLVM would give each a register.
void share_vector_addresses(Builder& builder);

/// Whether the module calls an intrinsic for HVX floating point.
bool calls_hvx_floats(const Builder& builder);
/// Replaces those that have a model by calls of it.
void use_float_models(Builder& builder);

/// Whether the machine code in an ELF object has an instruction of HVX floating point.
bool holds_hvx_floats(const std::string& object, const Target& target);

/// Calls a pure function of src/dsp/support.
Value call_support(const std::string& name, LLVMTypeRef result, const std::vector<Value>& args);
/// In the order in which they lie.
std::vector<LLVMValueRef> instructions_of(const Builder& builder);
/// Of a call; empty for anything else.
std::string_view callee_name(LLVMValueRef instruction);
void replace_instruction(LLVMValueRef instruction, Value value);

}  // namespace tw::codegen
